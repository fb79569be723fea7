"""Following the same surfaces through a clip, so that what the camera newly finds isn't taken for change."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array, Box
from harness_agent.tools.features import Features, features_of, frame_features
from harness_agent.tools.flow import from_cells, optical_flow, pixel_grid, to_cells, to_lab
from harness_agent.tools.shots import shots
from harness_agent.tools.workbench import Workbench

_GRID = (24, 14)
_SAME_PLACE = 0.03
"""Of the frame. A thing that has moved less is still inside its old box."""
_SMALLEST_CROP = 24
_COVERED = 8.0
"""Grey levels, beyond the cell's own contrast. A larger mismatch means that something else is there now."""


@dataclass(frozen=True)
class ColourDrift:
    shift: Array
    """For each of the flow's frames, how far the surfaces have moved in L*, a* and b* since the first."""
    confidence: float

    def summary(self) -> dict[str, Any]:
        return {"last_shift_lab": self.shift[-1]}


def colour_drift(bench: Workbench) -> ColourDrift:
    """How the colours of the same surfaces change since the first frame."""
    flow, size = bench.call(optical_flow), bench.clip.size
    grid = _centres(*_GRID) * size
    cut_steps = set(np.searchsorted(flow.indices, [cut.index for cut in bench.call(shots).cuts]) - 1)

    def colours(position: int, points: Array) -> Array:
        cells = to_cells(bench.clip.frames[flow.indices[position]]).astype(np.float32)
        return to_lab(from_cells(cells, points)[None]).reshape(-1, 3)

    # Adding up the steps would add up their errors, so each surface is compared with itself for as long as it lasts.
    points, origin, shifts, kept = grid, colours(0, grid), [np.zeros(3)], [1.0]
    for number in range(len(flow)):
        step = flow[number]
        uncovered = step.inside & (step.mismatch < _COVERED + step.gradient)
        lasting = from_cells(uncovered.astype(np.float32), points) > 0.5
        kept.append(lasting.mean())
        if lasting.mean() > 0.5 and number not in cut_steps:
            points, origin = flow.carry(points[lasting], number), origin[lasting]
            shifts.append(np.median(colours(number + 1, points) - origin, axis=0))
        else:  # Across a cut, no surface is the same.
            points = points[:0]
            shifts.append(shifts[-1])
        if len(points) < 0.6 * len(grid):
            points, origin = grid, colours(number + 1, grid) - shifts[-1]
    return ColourDrift(np.array(shifts), float(np.mean(kept)))


@dataclass(frozen=True)
class Recognition:
    """One value in each array for each patch of the earlier frame."""

    likeness: Array
    """The cosine between its DINOv2 features and those of the most alike patch in the later frame."""
    in_view: Array
    """Whether the flow keeps it in the picture all the way."""
    confidence: float

    def summary(self) -> dict[str, Any]:
        return {"mean_likeness": self.likeness.mean(), "share_in_view": self.in_view.mean()}


def recognition(bench: Workbench, earlier: int, later: int) -> Recognition:
    """Which parts of one frame should still be in view in a later one, and how well they can be found there."""
    before, after = bench.call(frame_features, earlier), bench.call(frame_features, later)
    likeness = before.best_matches(after)
    _, in_view = _carried(bench, _centres(*likeness.shape[::-1]), earlier, later)
    return Recognition(likeness.ravel(), in_view, 0.5 + 0.5 * before.confidence)


@dataclass(frozen=True)
class Resemblance:
    likeness: float
    """The mean cosine between the thing's DINOv2 patches and their best matches in the later close-up."""
    box: Box
    in_view: bool
    """Whether the flow keeps most of it in the picture all the way."""
    confidence: float

    def summary(self) -> dict[str, Any]:
        return {"likeness": self.likeness, "box": self.box, "in_view": self.in_view}


def resemblance(bench: Workbench, box: Box, later: int, followed: bool) -> Resemblance:
    """How like itself a thing in the first frame looks later, in its old place or where the flow has taken it.

    A thing that the camera has `followed` keeps its place and stays in view, whatever the flow around it does.
    """
    points = box[:2] + _centres(5, 5) * np.subtract(box[2:], box[:2])
    moved, in_view = _carried(bench, points, 0, later)
    right, down = np.median(moved - points, axis=0).tolist()
    places = [box]
    if not followed and in_view.mean() > 0.5 and np.hypot(right, down) > _SAME_PLACE:
        places.append((box[0] + right, box[1] + down, box[2] + right, box[3] + down))
    first = bench.call(close_up, 0, box)
    likeness, place = max((first.best_matches(bench.call(close_up, later, place)).mean(), place) for place in places)
    return Resemblance(float(likeness), place, followed or bool(in_view.mean() > 0.5), 0.5 + 0.5 * first.confidence)


def close_up(bench: Workbench, index: int, box: Box) -> Features:
    """DINOv2 features of one part of a frame."""
    frame, scale = bench.clip.frames[index], bench.clip.size * 2
    left, top, right, bottom = np.multiply(box, scale)
    size = max(round(right - left), _SMALLEST_CROP), max(round(bottom - top), _SMALLEST_CROP)
    return features_of(bench, cv2.getRectSubPix(frame, size, ((left + right) / 2, (top + bottom) / 2)))


def _carried(bench: Workbench, places: Array, earlier: int, later: int) -> tuple[Array, Array]:
    """Where the flow takes some places, in fractions, and which of them stay in the picture all the way."""
    flow, size = bench.call(optical_flow), bench.clip.size
    points, in_view = places * size, np.ones(len(places), bool)
    for step in range(flow.step_at(earlier), flow.step_at(later)):
        points = flow.carry(points, step)
        in_view &= ((points >= 0) & (points < size)).all(axis=1)
        if not in_view.any():
            break
    return points / size, in_view


def _centres(columns: int, rows: int) -> Array:
    centres: Array = (pixel_grid(columns, rows).reshape(-1, 2) + 0.5) / (columns, rows)
    return centres
