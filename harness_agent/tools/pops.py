"""Pops: patches of the picture that change all at once and for good, while what is around them stays.

Motion and covering change a place one edge at a time and leave its colours nearby, and flames never settle. A thing
that vanishes or becomes another changes all its pixels on one clock, whether in an instant or by fading. Appearing
is vanishing played backwards, so one search runs in both directions.
"""

from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harness_agent.arrays import Array, Box, Image, Span
from harness_agent.tools.boxes import area, intersection
from harness_agent.tools.flow import sample
from harness_agent.tools.following import VISIBLE_CHANGE, Film, Trail, difference, film_of, follow, window_around
from harness_agent.tools.hiding import went_out_of_sight
from harness_agent.tools.palette import NEARBY, novelty_of
from harness_agent.tools.patches import Patch, lost_patches, standing_out
from harness_agent.tools.workbench import Workbench

_SETTLE_SECONDS = 0.3
"""A patch is watched for this long before and after."""
_LEAST_SETTLED_SECONDS = 0.11
_FULL_THICKNESS = 6.0
_STEADIEST, _FLOW_UNREST = 0.1, 0.1
"""The unrest that is always allowed for, and the least that following a patch by flow leaves."""
_VIVID = 35.0
"""Grey levels. At this novelty, no unrest counts for more than the change itself."""


@dataclass(frozen=True)
class Pop:
    span: Span
    frames: tuple[int, int]
    """The last frame before it and the first after it."""
    boxes: tuple[Box, Box]
    size: float
    """Its share of the frame."""
    contrast: float
    """Grey levels between before and after."""
    clarity: float
    """How plainly a solid thing is gone from one of the two frames, over the square of the unrest."""
    unrest: float
    """The change that doesn't follow one clock or goes on outside the span, as a share of the change."""
    standing_out: tuple[float, float]
    """Grey levels between the patch and what its surroundings suggest, before and after."""
    twin: float
    """The correlation of what is there afterwards with the most alike other place beforehand."""

    def overlaps(self, box: Box) -> bool:
        return any(area(intersection(own, box)) > 0.3 * min(area(own), area(box)) for own in self.boxes)


@dataclass(frozen=True)
class Pops:
    pops: list[Pop]
    """One for each event, clearest first."""
    confidence: float

    def summary(self) -> dict[str, Any]:
        clearest = [{"span": pop.span, "box": pop.boxes[0], "clarity": pop.clarity} for pop in self.pops[:5]]
        return {"pops": len(self.pops), "clearest": clearest}


def find_pops(bench: Workbench, least_clarity: float) -> Pops:
    """Patches that change all at once and for good, which no motion explains."""
    film, events = bench.call(film_of), list[list[Pop]]()
    found = (_examine(film, patch, least_clarity) for patch in bench.call(lost_patches).patches)
    for pop in sorted(filter(None, found), key=lambda pop: -pop.clarity):
        if views := next((views for views in events if _same_event(views[0], pop)), None):
            views.append(pop)
        else:
            events.append([pop])
    return Pops([_fullest(views) for views in events], film.confidence)


def _same_event(first: Pop, second: Pop) -> bool:
    apart = max(first.span[0], second.span[0]) - min(first.span[1], second.span[1])
    (left, top, *_), (*_, right, bottom) = np.min(second.boxes, axis=0), np.max(second.boxes, axis=0)
    return apart < _SETTLE_SECONDS and first.overlaps((left, top, right, bottom))


def _fullest(views: list[Pop]) -> Pop:
    """Several pairs of frames show one event. Of those that show it well, this one shows the most of it."""
    clear = (pop for pop in views if pop.clarity > views[0].clarity / 4)
    return replace(max(clear, key=lambda pop: pop.size * pop.contrast), clarity=views[0].clarity)


def _examine(film: Film, patch: Patch, least_clarity: float) -> Pop | None:
    """The cheap cues come first, since most patches are edges that moved."""
    roundness = min(2 * patch.thickness / np.sqrt(patch.pixels), 1)
    solidity = min(patch.thickness, _FULL_THICKNESS) * roundness * patch.isolation**2 / (1 + patch.at_edge)
    colours = sample(film.frames[patch.start], patch.points)
    novelty = novelty_of(colours, film.frames[patch.end], np.vstack([patch.points, patch.points + patch.shift]))
    if _clarity(solidity, novelty, _FLOW_UNREST) < least_clarity:
        return None
    if _clarity(solidity := solidity * _missing(film, patch) ** 2, novelty, _FLOW_UNREST) < least_clarity:
        return None
    # The search for a fast thing is costly, and matters only if the flow alone suggests a pop or can't be trusted.
    for search in (True,) if novelty > VISIBLE_CHANGE else (False, True):
        if not (watched := _watch(film, patch, search)) or not (change := _transition(film, watched)):
            return None
        trail, (first, last, unrest) = watched, change
        if _clarity(solidity, novelty, unrest) < least_clarity:
            return None
    for step in (last, min(last + 2, len(trail.positions) - 1)):
        frame, places = film.frames[trail.positions[step]], trail.points[[first, step]].reshape(-1, 2)
        novelty = min(novelty, novelty_of(trail.colours[first], frame, places))
    if (clarity := _clarity(solidity, novelty, unrest)) < least_clarity:
        return None
    if went_out_of_sight(film, trail, first, last, patch.thickness):
        return None
    early, late = sorted((first, last), key=trail.positions.__getitem__)
    before, after = trail.positions[early], trail.positions[late]
    return Pop(
        span=(float(film.times[before]) + film.held(before), float(film.times[after])),
        frames=(film.indices[before], film.indices[after]),
        boxes=(film.box_of(trail.points[early]), film.box_of(trail.points[late])),
        size=float(patch.pixels / np.prod(film.size)),
        contrast=float(difference(trail.colours[0], trail.colours[-1]).mean()),
        clarity=float(clarity),
        unrest=unrest,
        standing_out=(
            standing_out(film.frames[before], trail.points[early]),
            standing_out(film.frames[after], trail.points[late]),
        ),
        twin=_twin(film.frames[before], film.frames[after], trail.points[late]),
    )


def _clarity(solidity: float, novelty: float, unrest: float) -> float:
    """A thing of a colour all its own is plainly gone, however restless its surroundings are."""
    return solidity * novelty / (_STEADIEST + min(unrest, _VIVID / novelty)) ** 2


def _missing(film: Film, patch: Patch) -> float:
    """How badly the patch fits the best place nearby, as a share of how badly it fits where the flow takes it."""
    pixels, side = patch.outlined.astype(int), 2 * NEARBY + 1
    low, high = pixels.min(axis=0), pixels.max(axis=0)
    # Every point moves by the same fraction of a pixel, so one resampling serves for all the places.
    around = cv2.getRectSubPix(film.frames[patch.end], high - low + side, (low + high) / 2 + patch.shift)
    x, y = (pixels - low).T
    seen = sliding_window_view(np.array(cv2.split(around)), (side, side), axis=(1, 2))[:, y, x]
    colours = sample(film.frames[patch.start], patch.outlined).T[..., None, None]
    misfits = (np.maximum(seen, colours) - np.minimum(seen, colours)).max(axis=0).mean(axis=0, dtype=np.float32).ravel()
    return float(misfits.min() / max(misfits[len(misfits) // 2], 1))


def _watch(film: Film, patch: Patch, search: bool) -> Trail | None:
    """The patch's trail from before it is lost until after, unless it leaves the frame or keeps its colours."""
    start, end = film.times[patch.start], film.times[patch.end]
    margin = np.sign(end - start) * _SETTLE_SECONDS + (end - start) / 2
    onward = follow(film, patch.points, patch.start, film.at(end + margin), search)
    if patch.end not in onward.positions or difference(*onward.colours[[0, -1]]).mean() < VISIBLE_CHANGE:
        return None
    return onward.after(follow(film, patch.points, patch.start, film.at(start - margin), search))


def _transition(film: Film, trail: Trail) -> tuple[int, int, float] | None:
    """Fit one clock to all the points' changes. Gives where on the trail it starts and stops, and the unrest."""
    moved = trail.colours - trail.colours[0]
    power = (moved[-1] ** 2).sum(axis=-1) + 1
    progress = np.median((moved * moved[-1]).sum(axis=-1) / power, axis=1)
    if progress[-1] < 0.9:  # Most points end as they began.
        return None
    first = int(np.flatnonzero(progress[: np.argmax(progress > 0.5)] < 0.1)[-1])
    last = first + int(np.argmax(progress[first:] > 0.85))
    for edge, end in ((first, 0), (last, -1)):
        settled = abs(film.times[trail.positions[edge]] - film.times[trail.positions[end]])
        settled += film.held(trail.positions[edge])
        if settled <= (_LEAST_SETTLED_SECONDS if 0 < trail.positions[end] < len(film) - 1 else 0):
            return None
    misfit = np.sqrt(((moved - progress[:, None, None] * moved[-1]) ** 2).sum(axis=-1) / power).max(axis=0)
    steps = difference(moved[1:], moved[:-1]).mean(axis=1)
    beyond = max([*steps[max(first - 2, 0) : first], *steps[last : last + 2]], default=0)
    return first, last, float(np.median(misfit) + beyond / (difference(moved[first], moved[last]).mean() + 1))


def _twin(before: Image, after: Image, points: Array) -> float:
    rows, columns = window = window_around(points, after, 1)
    likeness = cv2.matchTemplate(before, after[window], cv2.TM_CCOEFF_NORMED)
    height, width = after[window].shape[:2]
    cv2.ellipse(likeness, (int(columns.start), int(rows.start)), (width, height), 0, 0, 360, 0, -1)
    return float(likeness.max())
