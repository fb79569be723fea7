"""How evenly the picture moves, and how much of its change no motion explains."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harness_agent.arrays import Array
from harness_agent.tools.flow import FlowStep, lengths, optical_flow
from harness_agent.tools.workbench import Workbench

REGIONS = (4, 3)
"""Columns and rows. A region is large enough for its mean flow to be the camera's, not an object's."""
_LEAST_TEXTURE = 0.3
"""In a plainer picture, the few textured cells count for no more than their area."""
_JUDDER = 2.0
"""Dropping frames to lower the frame rate makes some steps up to this many times as long as others."""
_SMEAR = 0.15
"""Pixels of error that a flow model is allowed for each pixel of motion."""


@dataclass(frozen=True)
class Smoothness:
    """One value in each array for each step of the flow."""

    stray: Array
    """How far the typical region strays from the course that the steps around it keep, in frame diagonals."""
    unexplained: Array
    """The share of the picture that changes in a way that its flow doesn't account for."""
    unexplained_regions: Array
    """The same for each of the `REGIONS`."""
    broken: Array
    """The share of what is followed in the steps around that is lost in this one: near 1 at a cut."""
    confidence: float

    def summary(self) -> dict[str, Any]:
        series = {"stray": self.stray, "unexplained": self.unexplained, "broken": self.broken}
        return {f"largest_{name}": values.max(initial=0) for name, values in series.items()}


def smoothness(bench: Workbench) -> Smoothness:
    """Shake, jumps and unexplained change, from the optical flow."""
    flow = bench.call(optical_flow)
    if not len(flow):
        nothing = np.zeros(0)
        return Smoothness(nothing, nothing, nothing, nothing, 0.0)
    moves, regions, mismatch = map(np.array, zip(*(_regions(flow[step]) for step in range(len(flow))), strict=True))
    seconds = np.diff(flow.times)
    velocity = moves.reshape(len(flow), -1, 2) / seconds[:, None, None] / np.hypot(*bench.clip.size)
    # A median keeps to a sudden change of course, such as a new key or a bounce.
    course = np.median(sliding_window_view(np.pad(velocity, ((1, 1), (0, 0), (0, 0)), "edge"), 3, axis=0), axis=-1)
    pace = (velocity * course).sum(axis=-1, keepdims=True) / ((course**2).sum(axis=-1, keepdims=True) + 1e-12)
    off_course = velocity - course * np.clip(pace, 1 / _JUDDER, _JUDDER)
    stray = np.median(np.linalg.norm(off_course, axis=-1), axis=1) * seconds
    broken = np.clip(1 - (flow.followed + 0.01) / (_either_side(flow.followed).mean(axis=0) + 0.01), 0, 1)
    # In a plain drawing, the flow can lose everything that it follows while hardly anything changes.
    broken *= np.clip((mismatch - _either_side(mismatch).min(axis=0)) / 4, 0, 1)
    confidence = len(flow) / (len(flow) + 1) * (0.5 + 0.5 * flow.confidence)
    return Smoothness(stray, regions.mean(axis=(1, 2)), regions, broken, confidence)


def _regions(step: FlowStep) -> tuple[Array, Array, float]:
    allowed = 3 + step.gradient * (0.6 + _SMEAR * lengths(step.flow))
    across, down = cv2.split(step.flow)
    planes = across * step.textured, down * step.textured, step.textured, step.inside & (step.mismatch > allowed)
    means = cv2.resize(cv2.merge(list(np.array(planes))), REGIONS, interpolation=cv2.INTER_AREA)
    return means[..., :2] / np.maximum(means[..., 2:3], _LEAST_TEXTURE), means[..., 3], float(step.mismatch.mean())


def _either_side(values: Array) -> Array:
    """The median of the three values before each one, and of the three after."""
    medians = np.median(sliding_window_view(np.pad(values, 3, "reflect"), 3), axis=-1)
    return np.array([medians[:-4], medians[4:]])
