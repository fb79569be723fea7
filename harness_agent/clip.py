"""A decoded rollout, at the sizes that the tools work on."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from harness_agent.arrays import Array, Image, Span, Spool

WORKING_PIXELS = 320 * 184
DETAIL_RATE = 3.0
"""Frames a second that are also kept in detail."""
_REPEAT_RATIO = 0.25
_CODEC_NOISE = 0.3
"""Grey levels. Once a run has begun, a repeat may differ by this much, however slow the motion before it."""
_REPEAT_DRIFT = 3.0
"""Grey levels. Slow motion between two fast stretches adds up to more than this, and compression doesn't."""
_LONGEST_REPEAT, _LONGEST_LAST_REPEAT = 1.0, 0.15
"""Seconds. Nothing follows the last run to show that the motion went on, so it is more likely a rest."""


def working_size(aspect: float) -> tuple[int, int]:
    """Width and height for a given shape: the same area for every video, in multiples of 8."""
    width = math.sqrt(WORKING_PIXELS * aspect)
    return max(8, round(width / 8)) * 8, max(8, round(width / aspect / 8)) * 8


@dataclass(frozen=True, eq=False)
class Clip:
    frames: Spool
    """Every frame, upright, RGB, at the working size."""
    stamps: Array
    """When each frame is shown, in seconds from the first."""
    change: Array
    """Each frame's root-mean-square difference from the one before, in grey levels."""
    details: Spool
    """A few frames a second, RGB, at twice the working size."""
    native_crops: Spool
    """The middle of the same frames, grey and unscaled, starting on the codec's 16-pixel grid."""
    detail_indices: Array
    """The frame that each detail was taken from."""
    native_size: tuple[int, int]

    def __len__(self) -> int:
        return len(self.frames)

    @property
    def size(self) -> tuple[int, int]:
        height, width = self.frames[0].shape[:2]
        return width, height

    @property
    def duration(self) -> float:
        """Seconds from the first frame to the last."""
        return float(self.stamps[-1])

    def gray(self, index: int) -> Image:
        gray: Image = cv2.cvtColor(self.frames[index], cv2.COLOR_RGB2GRAY)
        return gray

    def distance(self, first: int, second: int) -> float:
        """How much any two frames differ, on the scale of `change`."""
        return float(cv2.pyrDown(cv2.subtract(self.gray(first), self.gray(second), dtype=cv2.CV_32F)).std())

    def index_at(self, time: float) -> int:
        return int(np.abs(self.stamps - time).argmin())

    def detail_near(self, index: int) -> int:
        """The position in `details` of the one closest to a frame."""
        return int(np.abs(self.detail_indices - index).argmin())

    @cached_property
    def period(self) -> float:
        """The usual time from one frame to the next."""
        return float(np.median(np.diff(self.stamps))) if len(self) > 1 else 1.0

    @cached_property
    def held(self) -> Array:
        """Which frames only show the one before again, in the midst of change.

        Compression makes such a frame differ a little, so a run of them is told by how much more changes on each side.
        """
        change, held = self.change.copy(), np.zeros(len(self), bool)
        change[0] = change[self.stamps <= 0.3].max()
        start = 1
        while start < len(self):
            end = start
            while end < len(self) and change[end] < max(
                _REPEAT_RATIO * change[start - 1], _CODEC_NOISE * (end > start)
            ):
                end += 1
            if start < end and (end == len(self) or change[start:end].max() < _REPEAT_RATIO * change[end]):
                held[start:end] = self.distance(start - 1, end - 1) < _REPEAT_DRIFT
            # Slow motion may have repeats of its own inside it, but a stretch of mere noise has none.
            settled = start < end and (held[start] or change[start:end].max() < _CODEC_NOISE)
            start = end if settled else start + 1
        return held

    @cached_property
    def repeats(self) -> Array:
        """The held frames that are the picture sticking. In a longer run, it is the world that stands still."""
        repeats = self.held.copy()
        for start, end in np.flatnonzero(np.diff(repeats, prepend=False, append=False)).reshape(-1, 2):
            longest = _LONGEST_REPEAT if end < len(self) else _LONGEST_LAST_REPEAT
            repeats[start:end] = self.stamps[end - 1] - self.stamps[start - 1] <= longest
        return repeats

    @cached_property
    def times(self) -> Array:
        """The moment that each frame depicts. Use these to measure speed.

        Converting 16 to 24 frames a second shows frames early and late in turn; this restores their even clock.
        """
        fresh = np.flatnonzero(~self.repeats)
        if self.repeats.mean() < 0.12 or len(fresh) < 7:
            return self.stamps
        shown, slack = self.stamps[fresh], self.period / 2
        even = np.convolve(
            np.pad(shown, 3, "reflect", reflect_type="odd"), np.array([1, 2, 2, 2, 2, 2, 1]) / 12, "valid"
        )
        times: Array = self.stamps + np.interp(self.stamps, shown, np.clip(even - shown, -slack, slack))
        return times

    def sample(self, rate: float, span: Span | None = None) -> list[int]:
        """Indices of frames that are not repeats, at most about `rate` a second, from the first to the last."""
        start, end = span or (0.0, self.duration)
        first, last = self.index_at(start), self.index_at(end)
        fresh = [first, *(index for index in range(first + 1, last + 1) if not self.repeats[index])]
        chosen = [first]
        for index in fresh[1:]:
            if self.times[index] - self.times[chosen[-1]] >= 0.92 / rate or index == fresh[-1]:
                chosen.append(index)
        return chosen

    @cached_property
    def keyframes(self) -> list[int]:
        """The few frames that costly tools look at: both ends, and about one every two seconds."""
        count = max(3, round(self.duration / 2) + 1)
        return list(dict.fromkeys(self.index_at(time) for time in np.linspace(0, self.duration, count)))
