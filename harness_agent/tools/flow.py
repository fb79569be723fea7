"""Optical flow through a whole clip, with how far it can be trusted."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array, Image, Spool
from harness_agent.tools.flow_models import load_flow
from harness_agent.tools.workbench import Workbench

CELL = 4
"""Flow is kept as one value for each square of this many pixels."""
_BATCH = 8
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

    @property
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
    _steps: Spool

    def __len__(self) -> int:
        return len(self._steps)

    def __getitem__(self, step: int) -> FlowStep:
        planes = self._steps[step]
        return FlowStep(planes[..., :2], planes[..., 2], planes[..., 3], planes[..., 4], planes[..., 5] > 0.99)

    def step_at(self, index: int) -> int:
        """The position in `indices` nearest to a frame."""
        return int(np.abs(np.array(self.indices) - index).argmin())

    def carry(self, points: Array, step: int) -> Array:
        """Where an N×2 array of pixel positions is one step later."""
        cells = ((points + 0.5) / CELL - 0.5).astype(np.float32)[None]
        moves = cv2.remap(self[step].flow.copy(), cells, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        moved: Array = points + moves[0]
        return moved

    @property
    def confidence(self) -> float:
        return float(self.followed.mean()) if len(self) else 0.0

    def summary(self) -> dict[str, Any]:
        return {"steps": len(self), "mean_speed": self.speed.mean() if len(self) else 0, "followed": self.confidence}


def optical_flow(bench: Workbench) -> Flow:
    """Dense optical flow between successive sampled frames."""
    clip, indices = bench.clip, bench.clip.sample(bench.rate)
    pairs, steps = list(pairwise(indices)), Spool()
    for start in range(0, len(pairs), _BATCH):
        frames = [(clip.frames[first], clip.frames[second]) for first, second in pairs[start : start + _BATCH]]
        for (first, second), field in zip(frames, flow_between(bench, frames), strict=True):
            steps.append(_assess(first, second, field))
    count = len(steps)
    flow = Flow(indices, clip.times[indices], np.zeros(count), np.ones(count), steps)
    for number, seconds in enumerate(np.diff(flow.times)):
        step = flow[number]
        if (textured := step.textured).any():
            flow.speed[number] = np.hypot(*step.flow[textured].T).mean() / np.hypot(*clip.size) / seconds
            flow.followed[number] = step.followed.sum() / textured.sum()
    return flow


def flow_between(bench: Workbench, pairs: list[tuple[Image, Image]]) -> list[Array]:
    """Full-size flow for any pairs of frames, by the plan's model."""
    with bench.models.use("flow", load_flow) as model:
        return model(pairs)


@cache
def pixel_grid(width: int, height: int) -> Array:
    return np.dstack(np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)))


def pull_back(image: Array, field: Array) -> Array:
    """The second frame of a pair, moved back along a full-size flow field to lie over the first."""
    targets = pixel_grid(*field.shape[1::-1]) + field
    pulled: Array = cv2.remap(image, targets, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return pulled


def to_cells(plane: Array) -> Array:
    cells: Array = cv2.resize(plane, None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA)
    return cells


def to_lab(rgb: Array) -> Array:
    """L* from 0 to 100, with a* and b* on the same scale."""
    lab: Array = cv2.cvtColor(rgb.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
    return lab


def _assess(first: Image, second: Image, field: Array) -> Array:
    height, width = first.shape[:2]
    pulled = pull_back(second, field)
    before, after = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY).astype(np.float32) for frame in (first, pulled))
    dx, dy = (cv2.Sobel(before, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    xx, xy, yy = to_cells(dx * dx), to_cells(dx * dy), to_cells(dy * dy)
    corner = np.sqrt(np.maximum((xx + yy) / 2 - np.hypot((xx - yy) / 2, xy), 0))
    cells = to_cells(field)
    targets = (pixel_grid(width // CELL, height // CELL) + 0.5) * CELL + cells
    inside = (
        (targets[..., 0] > 1) & (targets[..., 0] < width - 1) & (targets[..., 1] > 1) & (targets[..., 1] < height - 1)
    )
    gain = (cv2.mean(before)[0] + 1) / (cv2.mean(after)[0] + 1)
    mismatch = to_cells(cv2.absdiff(before, after * gain))
    return np.dstack([cells, mismatch, np.sqrt(xx + yy), corner, inside]).astype(np.float32)
