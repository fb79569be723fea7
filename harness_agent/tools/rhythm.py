"""What happens from each frame to the very next, which the sampled flow skips over: light, holds and movement."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array
from harness_agent.clip import Clip
from harness_agent.tools.flow import halved, to_cells
from harness_agent.tools.following import difference
from harness_agent.tools.workbench import Workbench

_SWING_SECONDS = 0.5
"""Light that rises and falls back within this time flickers. Anything slower is the scene changing."""
_DARKEST = 30.0
"""Grey levels. Flicker is a share of the brightness, which means little in a black frame."""
_MOVED = 24
"""Grey levels: more than compression or shimmer changes a cell by."""
_MOVEMENT_RATE = 4.0
_VISIBLE_STEP = 1.0
"""Grey levels. A codec refreshes a nearly still picture in smaller steps, and nobody sees them as motion."""
_CADENCE = 11
"""Pictures. A change of frame rate keeps this many within one frame of an even beat, and chance seldom does."""


@dataclass(frozen=True)
class Light:
    level: Array
    """For each frame, the brightness in red, green and blue, as a share of the clip's average."""
    swing: Array
    """For each frame, the amplitude of the rises and falls around it, in the channel where it is largest."""

    @property
    def confidence(self) -> float:
        return len(self.swing) / (len(self.swing) + 3)

    def summary(self) -> dict[str, Any]:
        return {"frames": len(self.swing), "largest_swing": self.swing.max()}


def frame_light(bench: Workbench) -> Light:
    """How the light of the whole picture rises and falls, in every frame."""
    clip = bench.clip
    previous = _thumbnail(clip, 0)
    whole, middle, brightness = np.zeros((3, len(clip), 3))
    for index in range(len(clip)):
        current = _thumbnail(clip, index)
        changes, quarter = np.sort(current - previous), current.shape[1] // 4
        whole[index], middle[index] = changes.mean(axis=1), changes[:, quarter:-quarter].mean(axis=1)
        brightness[index], previous = current.mean(), current
    # A passing object moves the mean, and a fast turn the middle half. A change of light moves both.
    steps = np.median([whole, middle, np.zeros_like(whole)], axis=0)
    level = 1 + np.cumsum(steps, axis=0) / max(brightness.mean(), _DARKEST)
    window = np.ones((2 * max(1, round(_SWING_SECONDS / 2 / clip.period)) + 1, 1), np.uint8)
    # Closing and opening agree wherever the light only climbs or only sinks, as it does in a fade or at a cut.
    padded = np.pad(level, ((len(window),) * 2, (0, 0)), "edge")
    above, below = (cv2.morphologyEx(padded, operation, window) for operation in (cv2.MORPH_CLOSE, cv2.MORPH_OPEN))
    return Light(level, (above - below)[len(window) : -len(window)].max(axis=1) / 2)


@dataclass(frozen=True)
class Movement:
    share: float
    """The largest share of the picture that differs from the first frame, a change of light aside."""
    index: int
    """The frame in which it does."""
    confidence: float

    def summary(self) -> dict[str, Any]:
        return {"share": self.share, "frame": self.index}


def movement(bench: Workbench) -> Movement:
    """How much of the picture ever differs from the first frame."""
    clip, shares = bench.clip, []
    first, indices = to_cells(clip.frames[0]).astype(np.float32), clip.sample(_MOVEMENT_RATE)
    for index in indices:
        cells = to_cells(clip.frames[index]).astype(np.float32)
        gain = np.median((cells[::3, ::3] + 1) / (first[::3, ::3] + 1), axis=(0, 1))
        shares.append(np.mean(difference(cells, np.minimum(first * gain, 255)) > _MOVED))
    return Movement(float(max(shares)), indices[int(np.argmax(shares))], len(clip) / (len(clip) + 3))


@dataclass(frozen=True)
class Holds:
    """One entry for each different picture but the last, which the end of the clip may have cut short."""

    starts: Array
    seconds: Array
    """How long it stays on show."""
    pace: Array
    """The average of that for the pictures around it."""
    uneven: Array
    """Whether it is repeated, among pictures that come less regularly than a change of frame rate would bring them."""
    in_motion: Array
    """From 0, where the motion slows, rests or turns round by itself, to 1, where it is in full flow on both sides."""
    leap: Array
    """How many times larger the change that ends it is than that of two steps before or after."""

    @property
    def confidence(self) -> float:
        return (len(self.starts) + 1) / (len(self.starts) + 3)

    def summary(self) -> dict[str, Any]:
        return {"pictures": len(self.starts) + 1, "longest_hold": self.seconds.max(initial=0)}


def frame_holds(bench: Workbench) -> Holds:
    """How long each different picture is held."""
    clip = bench.clip
    fresh = np.flatnonzero(~clip.held)
    shown, change = clip.stamps[fresh], clip.change[fresh]
    seconds = np.diff(shown)
    pace, uneven = seconds.copy(), np.zeros(len(seconds), bool)
    in_motion, leap = np.ones((2, len(seconds)))
    for hold in np.flatnonzero(np.diff(fresh) > 1).tolist():
        # The pictures up to it or from it may be even: a swing's turning point upsets the count on one side only.
        firsts = np.clip([hold + 2 - _CADENCE, hold], 0, max(len(shown) - _CADENCE, 0))
        wobble, pace[hold] = min(_cadence(shown[first : first + _CADENCE]) for first in firsts)
        uneven[hold] = wobble > 1.05 * clip.period
        # The first frame has no change of its own.
        before, after = change[max(1, hold - 2) : max(hold, 1) + 1], change[hold + 1 : hold + 4]
        sides = (before[-1] / (np.median(before) + 1e-6), after[0] / (np.median(after) + 1e-6))
        in_motion[hold] = np.clip((min(sides) - 0.6) / 0.3, 0, 1)
        in_motion[hold] *= np.clip(after[0] / _VISIBLE_STEP * 2 - 1, 0, 1)
        # Change stops growing with distance once the pictures no longer overlap, so two real steps are the yardstick.
        strides = ((max(hold - 2, 0), hold), (hold + 1, min(hold + 3, len(fresh) - 1)))
        doubles = [clip.distance(fresh[first], fresh[last]) for first, last in strides]
        leap[hold] = after[0] / max([_VISIBLE_STEP, before[-1], *after[1:2], *doubles])
        if hold and clip.distance(fresh[hold - 1], fresh[hold + 1]) < 0.7 * min(before[-1], after[0]):
            in_motion[hold] = 0  # It came back the way it went.
    return Holds(shown[:-1], seconds, pace, uneven, in_motion, leap)


def _cadence(shown: Array) -> tuple[float, float]:
    """How widely some moments stray from an even beat, and the length of that beat."""
    beats = np.arange(len(shown))
    beat = float(np.polyfit(beats, shown, 1)[0])
    return float(np.ptp(shown - beat * beats)), beat


def _thumbnail(clip: Clip, index: int) -> Array:
    """Red, green and blue, each as a row of block averages."""
    return halved(to_cells(clip.frames[index])).reshape(-1, 3).T.astype(np.float32, order="C")
