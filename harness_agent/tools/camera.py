"""The camera's motion through a clip, from optical flow."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from harness_agent.arrays import Array, Span
from harness_agent.tools.egomotion import FOCAL_LENGTH, Egomotion, egomotion
from harness_agent.tools.flow import CELL, Flow, optical_flow, pixel_grid
from harness_agent.tools.workbench import Workbench

AXES = ("forward", "sideways", "rise", "yaw", "pitch", "roll", "zoom")
_WINDOW_SECONDS = 0.45
"""Long enough for shake to cancel and parallax to show, short enough to hold one move."""
_BLOCK = 3
"""One point is taken from each square of this many cells, so that busy texture doesn't outvote the rest."""
_NOISE_PIXELS = 0.15
_LEAST_MOVING_SHARE = 0.12
"""Of the frame. If less of it moves, that is an object, not the camera."""
_EDGE_GAIN = 2
"""Advancing moves the edge of the view about twice as far as its average point."""


@dataclass(frozen=True)
class CameraTrack:
    times: Array
    """The edges of the windows, in seconds."""
    moves: Array
    """Windows × `AXES`: the image motion that each causes, in fractions of the frame's longer side."""
    headings: Array
    """Windows × (x, y, z): travel in the camera's own axes, in multiples of the scene's typical distance."""
    support: Array
    """For each window, the geometric mean of the shares that flow follows and that one rigid motion explains."""

    def within(self, span: Span) -> Array:
        """Which windows have their middle in a span."""
        middles = (self.times[:-1] + self.times[1:]) / 2
        return np.flatnonzero((middles >= span[0]) & (middles < span[1]))

    def net(self, span: Span) -> dict[str, float]:
        return dict(zip(AXES, self.moves[self.within(span)].sum(axis=0).tolist(), strict=True))

    def support_in(self, span: Span) -> float:
        windows = self.within(span)
        return float(self.support[windows].mean()) if len(windows) else 0.0

    def displacement(self, since: float) -> Array:
        """At each of `times`, how far the view has shifted from where it was at an earlier time."""
        path = np.vstack([np.zeros(len(AXES)), self.moves.cumsum(axis=0)])
        return _view_shift(path - path[np.abs(self.times - since).argmin()])

    @property
    def distance(self) -> float:
        """The length of the whole path, in the same unit."""
        return float(_view_shift(self.moves).sum())

    def poses(self, span: Span) -> tuple[Array, Array, Array]:
        """Times, camera-to-world rotations and positions through a span, from its start, at an unknown scale."""
        from scipy.spatial.transform import Rotation

        windows = self.within(span)
        rotations, positions = [Rotation.identity()], [np.zeros(3)]
        for window in windows:
            yaw, pitch, roll = self.moves[window, 3:6]
            half_turn = Rotation.from_rotvec(np.array([pitch / FOCAL_LENGTH, yaw / FOCAL_LENGTH, roll / 0.3]) / 2)
            positions.append(positions[-1] + (rotations[-1] * half_turn).apply(self.headings[window]))
            rotations.append(rotations[-1] * half_turn * half_turn)
        times = self.times[windows[0] : windows[-1] + 2] if len(windows) else np.array(span[:1])
        return times, Rotation.concatenate(rotations).as_matrix(), np.array(positions)

    @property
    def confidence(self) -> float:
        return float(self.support.mean()) if len(self.support) else 0.0

    def summary(self) -> dict[str, Any]:
        return {"windows": len(self.moves), "distance": dict(zip(AXES, np.abs(self.moves).sum(axis=0), strict=True))}


def _view_shift(moves: Array) -> Array:
    forward, sideways, rise, yaw, pitch, _, zoom = moves.T
    # A turn and a step the same way add up. Opposed, they orbit, which changes the view as well.
    across = np.maximum.reduce([np.abs(yaw + sideways), np.abs(yaw), np.abs(sideways)])
    shift: Array = np.sqrt(across**2 + (pitch + rise) ** 2 + (_EDGE_GAIN * (forward + zoom)) ** 2)
    return shift


def camera_track(bench: Workbench) -> CameraTrack:
    """How the camera turned and travelled, from a robust fit to the optical flow."""
    flow = bench.call(optical_flow)
    bounds = [int(np.abs(flow.times - time).argmin()) for span in bench.chunks for time in span]
    edges = [0]
    for first, last in pairwise(sorted({0, *bounds, len(flow)})):
        count = min(max(round((flow.times[last] - flow.times[first]) / _WINDOW_SECONDS), 1), last - first)
        edges += np.linspace(first, last, count + 1).round().astype(int).tolist()[1:]
    estimates = [_estimate(flow, range(first, last), bench.clip.size) for first, last in pairwise(edges)]
    return CameraTrack(
        flow.times[edges],
        np.reshape([[getattr(motion, axis) for axis in AXES] for motion, _ in estimates], (-1, len(AXES))),
        np.reshape([motion.heading for motion, _ in estimates], (-1, 3)),
        np.array([math.sqrt(motion.inliers * followed) for motion, followed in estimates]),
    )


def _estimate(flow: Flow, numbers: range, size: tuple[int, int]) -> tuple[Egomotion, float]:
    """Flow summed at fixed places obeys the same equations as one step's, with far less noise."""
    steps = [flow[number] for number in numbers]
    total = np.sum([step.flow for step in steps], axis=0)
    followed = np.array([step.followed for step in steps])
    quality = np.mean([step.corner for step in steps], axis=0) * (followed.mean(axis=0) >= 0.75)
    rows, columns = quality.shape[0] // _BLOCK, quality.shape[1] // _BLOCK

    def blocks(plane: Array) -> Array:
        tiled = plane[: rows * _BLOCK, : columns * _BLOCK].reshape(rows, _BLOCK, columns, _BLOCK, -1)
        return tiled.swapaxes(1, 2).reshape(rows * columns, _BLOCK**2, -1)

    places = (pixel_grid(*quality.shape[::-1]) + 0.5) * CELL - np.divide(size, 2) + total / len(steps) / 2
    candidates = blocks(np.dstack([places, total, quality]))
    best = candidates[np.arange(len(candidates)), candidates[..., 4].argmax(axis=1)]
    chosen = best[best[:, 4] > 0.5]
    noise, share_followed = _NOISE_PIXELS * math.sqrt(len(steps)), float(flow.followed[numbers].mean())
    if (np.hypot(*chosen[:, 2:4].T) > noise).sum() < max(_LEAST_MOVING_SHARE * len(best), 12):
        return Egomotion(), share_followed
    points, motions = chosen[:, :2] / max(size), chosen[:, 2:4] / max(size)
    return egomotion(points, motions, noise / max(size)), share_followed
