"""Optical flow through a whole clip, with how far it can be trusted."""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array, Image, Spool
from harness_agent.tools.flow_models import load_flow
from harness_agent.tools.workbench import Workbench

CELL = 4
"""Flow is kept as one value for each square of this many pixels."""
_CPU_BATCH, _GPU_BATCH = 8, 64
_TEXTURED = 2.0
"""Grey levels a pixel. Below this gradient, compression noise decides the flow."""


@dataclass(frozen=True)
class FlowStep:
    """The motion from one sampled frame to the next, on the grid of cells."""

    flow: Array
    """Rows × columns × (x, y), in pixels of the working size."""
    mismatch: Array
    """Grey levels that still differ after following the flow, a change of overall brightness aside."""
    gradient: Array
    """Contrast in the first frame, in grey levels a pixel."""
    corner: Array
    """The same in its weakest direction: flow along a plain edge is a guess."""
    inside: Array
    """Whether the cell is still in the picture in the second frame."""

    @cached_property
    def textured(self) -> Array:
        return self.inside & (self.gradient > _TEXTURED)

    @property
    def followed(self) -> Array:
        """Textured cells that the flow explains to within about half a pixel."""
        return self.textured & (self.mismatch < 2 + 0.6 * self.gradient)


@dataclass(frozen=True)
class Flow:
    indices: list[int]
    """Step `k` goes from frame `indices[k]` to frame `indices[k + 1]`."""
    times: Array
    speed: Array
    """For each step, the mean motion of textured cells, in frame diagonals a second."""
    followed: Array
    """For each step, the share of textured cells that the flow explains."""
    _moves: Spool
    _planes: Spool

    def __len__(self) -> int:
        return len(self._moves)

    def __getitem__(self, step: int) -> FlowStep:
        mismatch, gradient, corner, inside = self._planes[step]
        return FlowStep(self._moves[step], mismatch, gradient, corner, inside > 0)

    def step_at(self, index: int) -> int:
        """The position in `indices` nearest to a frame."""
        return int(np.abs(np.array(self.indices) - index).argmin())

    def carry(self, points: Array, step: int) -> Array:
        """Where an N×2 array of pixel positions is one step later."""
        moved: Array = points + from_cells(self._moves[step], points)
        return moved

    @property
    def confidence(self) -> float:
        return float(self.followed.mean()) if len(self) else 0.0

    def summary(self) -> dict[str, Any]:
        return {"steps": len(self), "mean_speed": self.speed.mean() if len(self) else 0, "followed": self.confidence}


def optical_flow(bench: Workbench) -> Flow:
    """Dense optical flow between successive sampled frames."""
    clip, indices = bench.clip, bench.clip.sample(bench.rate)
    pairs, moves, planes = list(pairwise(indices)), Spool(), Spool()
    batch = _CPU_BATCH if bench.models.device == "cpu" else _GPU_BATCH
    for start in range(0, len(pairs), batch):
        frames = [(clip.frames[first], clip.frames[second]) for first, second in pairs[start : start + batch]]
        for (first, second), field in zip(frames, flow_between(bench, frames), strict=True):
            moves.append(cells := to_cells(field))
            planes.append(np.array([*_assess(first, second, field), _stays_inside(cells)]))
    flow = Flow(indices, clip.times[indices], np.zeros(len(pairs)), np.ones(len(pairs)), moves, planes)
    for number, seconds in enumerate(np.diff(flow.times)):
        step = flow[number]
        if textured := np.count_nonzero(step.textured):
            flow.speed[number] = lengths(step.flow)[step.textured].mean() / np.hypot(*clip.size) / seconds
            flow.followed[number] = np.count_nonzero(step.followed) / textured
    return flow


def flow_between(bench: Workbench, pairs: list[tuple[Image, Image]]) -> list[Array]:
    """Full-size flow for any pairs of frames, by the plan's model."""
    with bench.models.use("flow", load_flow) as model:
        return model(pairs)


@cache
def pixel_grid(width: int, height: int) -> Array:
    return np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))


def sample(image: Array, points: Array) -> Array:
    """An image's values at a list or a grid of float32 pixel positions."""
    grid = points if points.ndim == 3 else points[None]
    values: Array = cv2.remap(image, grid, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return values if points.ndim == 3 else values[0]


def in_frame(points: Array, size: tuple[int, int], margin: float = 0) -> Array:
    """Which of a list or a grid of pixel positions are in a picture, and at least `margin` from its edges."""
    far = size[0] - 1.0 - margin, size[1] - 1.0 - margin
    inside: Array = cv2.inRange(points.reshape(1, -1, 2), (margin, margin), far).reshape(points.shape[:-1]) > 0
    return inside


def pull_back(image: Array, field: Array) -> Array:
    """The second frame of a pair, moved back along a full-size flow field to lie over the first."""
    return sample(image, pixel_grid(*field.shape[1::-1]) + field)


def lengths(field: Array) -> Array:
    """Of each vector in a float32 flow field."""
    magnitudes: Array = cv2.magnitude(*cv2.split(field))
    return magnitudes


def halved(image: Array) -> Array:
    """Each square of four pixels, averaged. OpenCV does this twice faster than it averages sixteen."""
    half: Array = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return half


def to_cells(plane: Array) -> Array:
    return halved(halved(plane))


def from_cells(cells: Array, points: Array) -> Array:
    """The values of a grid of cells at an N×2 array of pixel positions."""
    return sample(cells, ((points + 0.5) / CELL - 0.5).astype(np.float32))


def to_lab(rgb: Array) -> Array:
    """L* from 0 to 100, with a* and b* on the same scale."""
    lab: Array = cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    return lab


def _assess(first: Image, second: Image, field: Array) -> tuple[Array, Array, Array]:
    """The mismatch, gradient and corner of a `FlowStep`."""
    before, after = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY).astype(np.float32) for frame in (first, second))
    after = pull_back(after, field)
    after *= (cv2.mean(before)[0] + 1) / (cv2.mean(after)[0] + 1)
    dx, dy = (cv2.Sobel(before, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    xx, xy, yy = to_cells(dx * dx), to_cells(dx * dy), to_cells(dy * dy)
    corner = np.sqrt(np.maximum((xx + yy) / 2 - cv2.magnitude((xx - yy) / 2, xy), 0))
    return to_cells(cv2.absdiff(before, after)), np.sqrt(xx + yy), corner


def _stays_inside(cells: Array) -> Array:
    rows, columns = cells.shape[:2]
    return in_frame((pixel_grid(columns, rows) + 0.5) * CELL + cells, (columns * CELL + 1, rows * CELL + 1), 1)
