"""Finding an ongoing process, such as a fire, and cutting it out of the frames before and after it was out of view."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array, Box
from harness_agent.tools.align import align_frames
from harness_agent.tools.boxes import area
from harness_agent.tools.change import Look
from harness_agent.tools.flow import CELL, flow_between, optical_flow, pixel_grid, pull_back
from harness_agent.tools.steady import relight
from harness_agent.tools.views import largest_region, lay_over
from harness_agent.tools.workbench import Workbench

_CHANGED = 14.0
"""Grey levels, beyond what a slip of one pixel explains. Generated stills shimmer by less."""
_LEAST_AREA = 0.0008
_LEAST_VISIBLE = 0.3
_PATCH = 48


@dataclass(frozen=True)
class Activity:
    box: Box | None
    """In the reference frame: the largest region that changes by itself."""
    confidence: float

    def summary(self) -> dict[str, Any]:
        return {"box": self.box}


def own_motion(bench: Workbench, reference: int, indices: tuple[int, ...]) -> Activity:
    """Where successive frames differ once the camera's motion is undone."""
    alignments = [bench.call(align_frames, reference, index) for index in indices]
    views = [
        lay_over(bench.clip.frames[i], found) for i, found in zip(indices, alignments, strict=True) if found.matches
    ]
    changed = np.zeros(bench.clip.frames[0].shape[:2], np.float32)
    for (first, first_covers), (second, second_covers) in pairwise(views):
        # Median-filtered flow follows the parallax of large surfaces, and not the process's own motion.
        coarse = cv2.resize(
            flow_between(bench, [(first, second)])[0], None, fx=1 / 16, fy=1 / 16, interpolation=cv2.INTER_AREA
        )
        field = cv2.resize(cv2.medianBlur(coarse, 5), first.shape[1::-1])
        shared = cv2.erode((first_covers & second_covers).astype(np.uint8), np.ones((9, 9), np.uint8))
        look = Look(first)
        gap = np.minimum(*(look.excess(Look(relight(view, first))) for view in (second, pull_back(second, field))))
        changed += (cv2.blur(gap, (3, 3)) > _CHANGED) & (shared > 0)
    often = (changed >= max(1, 0.3 * (len(views) - 1))).astype(np.uint8)
    regions = largest_region(cv2.morphologyEx(often, cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8)))
    large = [box for box in regions if area(box) >= _LEAST_AREA]
    return Activity(large[0] if large else None, max(found.confidence for found in alignments))


@dataclass(frozen=True)
class Visibility:
    indices: list[int]
    times: Array
    share: Array
    """How much of the region is in the frame."""
    confidence: float

    def summary(self) -> dict[str, Any]:
        return {"least_share": self.share.min(), "at": self.times[self.share.argmin()]}


def region_visibility(bench: Workbench, reference: int, box: Box) -> Visibility:
    """Carries a region along with the scenery around it, until it has left the frame."""
    flow, size = bench.call(optical_flow), np.array(bench.clip.size)
    corners, first, shares = np.reshape(box, (2, 2)) * size, flow.step_at(reference), [1.0]
    for number in range(first, len(flow)):
        step = flow[number]
        places = ((pixel_grid(*step.inside.shape[::-1]) + 0.5) * CELL)[step.followed]
        if len(places) > 20:
            for corner in corners:
                nearest = np.argsort(np.hypot(*(places - corner).T))[: max(20, len(places) // 12)]
                corner += np.median(step.flow[step.followed][nearest], axis=0)
        inside, whole = np.diff(np.clip(corners, 0, size), axis=0), np.diff(corners, axis=0)
        shares.append(float(np.clip(inside / np.maximum(whole, 1), 0, 1).prod()) if (whole > 0).all() else shares[-1])
        if not shares[-1]:
            break
    seen = slice(first, first + len(shares))
    followed = flow.followed[seen]
    return Visibility(
        flow.indices[seen], flow.times[seen], np.array(shares), float(followed.mean()) if len(followed) else 0
    )


@dataclass(frozen=True)
class Glimpse:
    index: int
    time: float
    box: Box
    patch: Array
    """The region with its surroundings, as the reference frame would see it. NaN where it is out of the frame."""
    visible: float


@dataclass(frozen=True)
class Glimpses:
    seen: list[Glimpse]
    confidence: float

    def summary(self) -> dict[str, Any]:
        return {"times": [glimpse.time for glimpse in self.seen]}


def glimpses(bench: Workbench, reference: int, box: Box, indices: tuple[int, ...]) -> Glimpses:
    """A region in each frame where landmarks place it in view."""
    size, corners = np.array(bench.clip.size), np.reshape(box, (2, 2))
    (left, top), extent = (1.5 * corners[0] - 0.5 * corners[1]) * size, 2 * (corners[1] - corners[0]) * size
    to_frame = np.array([[extent[0] / _PATCH, 0, left], [0, extent[1] / _PATCH, top]])
    seen, confidences = [], []
    for index in indices:
        alignment = bench.call(align_frames, reference, index)
        confidences.append(alignment.confidence)
        if alignment.matches:
            view, covered = lay_over(bench.clip.frames[index], alignment)
            soft = cv2.GaussianBlur(view, (0, 0), max(1.0, extent.max() / _PATCH / 2)).astype(np.float32)
            soft[~covered] = np.nan
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            patch = cv2.warpAffine(soft, to_frame, (_PATCH, _PATCH), flags=flags, borderValue=[np.nan] * 3)
            if (visible := float(np.isfinite(patch[_middle()]).mean())) >= _LEAST_VISIBLE:
                seen.append(Glimpse(index, float(bench.clip.times[index]), alignment.move_box(box), patch, visible))
    return Glimpses(seen, max(confidences, default=0.0))


def _middle() -> Array:
    return np.pad(np.ones((_PATCH // 2, _PATCH // 2), bool), _PATCH // 4)


def state_distance(first: Glimpse, second: Glimpse) -> float:
    """How much more the region differs than its still surroundings do, in grey levels; NaN if they share too little."""
    squares = ((first.patch - second.patch) ** 2).mean(axis=2)
    inner, outer = (squares[part & np.isfinite(squares)] for part in (_middle(), ~_middle()))
    if len(inner) < 0.8 * _LEAST_VISIBLE * _middle().sum():
        return np.nan
    return float(np.sqrt(max(inner.mean() - (2 * np.median(outer) if len(outer) else 0), 0)))
