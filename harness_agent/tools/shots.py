"""Cuts, and which of the shots between them belong to the opening scene."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from harness_agent.tools.features import frame_features
from harness_agent.tools.flow import optical_flow
from harness_agent.tools.smoothness import smoothness
from harness_agent.tools.workbench import Workbench

_SPIKE = 1.2
"""A cut changes one frame by this many times more than the two beside it. A whip pan changes many frames alike."""
_LEAST_BROKEN, _FOLLOWED = 0.6, 0.85
_SAME_PLACE = 0.65
"""A cosine between DINOv2 patches. Two views of one place are more alike than this."""


@dataclass(frozen=True)
class Cut:
    index: int
    """The first frame of the new shot."""
    broken: float
    """The share of what the flow was following that it loses here."""
    returns: bool
    """Whether it goes back to the opening scene from another."""


@dataclass(frozen=True)
class Shots:
    cuts: list[Cut]
    confidence: float

    def summary(self) -> dict[str, Any]:
        return {"cuts": len(self.cuts), "first_at_frames": [cut.index for cut in self.cuts[:10]]}


def shots(bench: Workbench) -> Shots:
    """Frames at which the picture changes all at once, and the flow loses what it was following."""
    clip, flow, smooth = bench.clip, bench.call(optical_flow), bench.call(smoothness)
    fresh = np.flatnonzero(~clip.repeats)[1:]
    cuts: list[Cut] = []
    if not len(flow):
        return Shots(cuts, 0.0)
    spike, change = np.zeros(len(clip)), np.pad(clip.change[fresh], 1)
    spike[fresh] = change[1:-1] / (np.maximum(change[:-2], change[2:]) + 1)
    for step in np.flatnonzero(smooth.broken > _LEAST_BROKEN):
        first, last = flow.indices[step] + 1, flow.indices[step + 1]
        # In a fast turn every frame changes much, but the flow still follows the steps on each side of a cut.
        alone = flow.followed[step] < 1 - _FOLLOWED and (np.pad(flow.followed, 1)[[step, step + 2]] > _FOLLOWED).all()
        if spike[index := first + int(spike[first : last + 1].argmax())] > _SPIKE or alone:
            away = bool(cuts) and not cuts[-1].returns
            returns = away and _shows_opening(bench, index, cuts[0].index - 1)
            cuts.append(Cut(index, float(smooth.broken[step]), returns))
    return Shots(cuts, smooth.confidence)


def _shows_opening(bench: Workbench, index: int, opening: int) -> bool:
    new = bench.call(frame_features, index)
    earlier = [key for key in bench.clip.keyframes if key < opening][-4:]
    like_last, *like_opening = (
        new.best_matches(bench.call(frame_features, old)).mean() for old in (index - 1, opening, *earlier)
    )
    return bool(max(like_opening) > min(_SAME_PLACE, like_last))
