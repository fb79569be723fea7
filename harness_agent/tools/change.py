"""What has changed since the first frame, before a nearly fixed camera."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array, Box, Image, Spool
from harness_agent.tools.align import align_initial_image, to_pixels
from harness_agent.tools.steady import RATE, relight, steadied
from harness_agent.tools.workbench import Workbench

_CONTRAST = 20
"""Grey levels. The shimmer of a generated still and heavy grain stay below this, once smoothed."""
_THINNEST = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
"""Anything that this doesn't fit in is a glint or a wavering edge, not a thing."""
_PARALLAX, _MOST_SLACK = 0.6, 4
"""When the camera moves, near and far things part by about this share of the shift. More pixels would hide a thing."""
_UNREST = 3
"""Where the whole picture is repainted, a change must exceed this many times its median difference as well."""
_REACH = 9
"""Pixels. Changes closer than this belong to one event."""


class Look:
    """A picture, with the range of colours near each pixel: an edge that wavers by `slack` pixels is no change."""

    def __init__(self, image: Image, slack: int = 1) -> None:
        self.smooth, near = cv2.GaussianBlur(image, (5, 5), 1), np.ones((2 * slack + 1,) * 2, np.uint8)
        self.low, self.high = cv2.erode(self.smooth, near), cv2.dilate(self.smooth, near)

    def excess(self, other: "Look") -> Image:
        """Grey levels by which either picture leaves the other's range, in the colour that differs most."""
        above = cv2.max(cv2.subtract(self.smooth, other.high), cv2.subtract(other.smooth, self.high))
        below = cv2.max(cv2.subtract(other.low, self.smooth), cv2.subtract(self.low, other.smooth))
        return strongest(cv2.max(above, below))

    def stands_out(self, other: "Look") -> Image:
        """The excess, less what the whole picture differs by."""
        unrest = np.median(cv2.absdiff(self.smooth[::5, ::5], other.smooth[::5, ::5]))
        excess: Image = cv2.subtract(self.excess(other), _UNREST * max(float(unrest) - 1, 0))
        return excess


def strongest(image: Image) -> Image:
    """The largest of each pixel's three colours."""
    red, green, blue = cv2.split(image)
    largest: Image = cv2.max(cv2.max(red, green), blue)
    return largest


def _things(excess: Image) -> Array:
    mask: Array = cv2.morphologyEx((excess > _CONTRAST).astype(np.uint8), cv2.MORPH_OPEN, _THINNEST) > 0
    return mask


@dataclass(frozen=True)
class Change:
    indices: list[int]
    times: Array
    masks: Spool
    """For each sample, the pixels that differ from the first frame."""
    area: Array
    """For each sample, their share of the frame."""
    step: Array
    """For each sample, the share of the frame that differs from the sample before."""
    swept: Array
    """The pixels that differ at any time."""
    confidence: float

    @cached_property
    def events(self) -> list[Array]:
        """The swept pixels as separate places, largest first."""
        joined = cv2.dilate(self.swept.astype(np.uint8), np.ones((_REACH, _REACH), np.uint8))
        count, labels = cv2.connectedComponents(joined)
        return sorted((self.swept & (labels == label) for label in range(1, count)), key=lambda mask: -mask.sum())

    @property
    def main_event(self) -> Array:
        return self.events[0] if self.events else self.swept

    def area_in(self, region: Array) -> Array:
        """For each sample, the share of the frame that differs inside a region."""
        return np.array([np.count_nonzero(self.masks[n] & region) for n in range(len(self.masks))]) / region.size

    def onset(self, region: Array) -> float:
        """The last time before a tenth of the change in a region had happened."""
        area = self.area_in(region)
        return self.just_before(int(np.argmax(area > area.max() / 10)))

    def just_before(self, sample: int) -> float:
        """When the step to a sample began. A held picture is sampled once, so the sample before may be long past."""
        return float(max(self.times[max(sample - 1, 0)], self.times[sample] - 1 / RATE))

    def summary(self) -> dict[str, Any]:
        return {"peak_area": self.area.max(), "final_area": self.area[-1], "swept_area": self.swept.mean()}


def scene_change(bench: Workbench) -> Change:
    """The pixels of each sampled frame that differ from the first, allowing for shake, grain and light."""
    steady, masks = bench.call(steadied), Spool()
    last = Look(bench.clip.frames[0])
    swept, areas, steps, clear = np.zeros(last.smooth.shape[:2], bool), [], [], []
    slacks = np.clip(1 + _PARALLAX * steady.shift * np.hypot(*bench.clip.size), 1, _MOST_SLACK).astype(int)
    firsts = {slack: Look(bench.clip.frames[0], slack) for slack in set(slacks)}
    for index, slack in zip(steady.indices, slacks, strict=True):
        look = Look(steady.view(index), slack)
        excess = look.stands_out(firsts[slack])
        masks.append(mask := _things(excess))
        areas.append(mask.mean())
        steps.append(_things(look.stands_out(last)).mean())
        clear.append(_clarity(excess))
        swept, last = swept | mask, look
    return Change(steady.indices, steady.times, masks, np.array(areas), np.array(steps), swept, float(np.mean(clear)))


@dataclass(frozen=True)
class HeadStart:
    mask: Array
    confidence: float

    def summary(self) -> dict[str, Any]:
        return {"area": self.mask.mean()}


def head_start(bench: Workbench) -> HeadStart:
    """The pixels of the first frame that already differ from the case's initial image."""
    frame, size = bench.clip.frames[0], bench.clip.size
    given = cv2.resize(bench.initial_image, size, interpolation=cv2.INTER_AREA)
    opening = Look(frame)
    excess = Look(relight(given, frame)).stands_out(opening)
    if _things(excess).any() and (homography := bench.call(align_initial_image).homography) is not None:
        warp = to_pixels(*size) @ homography @ np.linalg.inv(to_pixels(*size))
        laid = cv2.warpPerspective(given, warp, size, frame.copy(), borderMode=cv2.BORDER_TRANSPARENT)
        excess = min(excess, Look(relight(laid, frame)).stands_out(opening), key=np.sum)
    return HeadStart(_things(excess), _clarity(excess))


def _clarity(excess: Image) -> float:
    """The share of pixels that are well to one side of the threshold."""
    doubtful: int = cv2.countNonZero(cv2.inRange(excess, _CONTRAST // 2, _CONTRAST * 3 // 2))
    return 1 - doubtful / excess.size


def boxes_of(*masks: Array) -> list[Box]:
    """The box around each mask that isn't empty."""
    boxes = []
    for mask in filter(np.any, masks):
        (left, top, across, down), (height, width) = cv2.boundingRect(mask.astype(np.uint8)), mask.shape
        boxes.append((left / width, top / height, (left + across) / width, (top + down) / height))
    return boxes


def mask_of(box: Box, size: tuple[int, int]) -> Array:
    mask = np.zeros(size[::-1], bool)
    left, top, right, bottom = np.round(np.clip(box, 0, 1) * (*size, *size)).astype(int)
    mask[top : max(bottom, top + 1), left : max(right, left + 1)] = True
    return mask
