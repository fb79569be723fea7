"""Splitting one flow field into the camera's turn and its travel.

A turn moves near and far things alike. Travel moves each point along a line through the point it is heading for,
by an amount that falls with distance. That difference, parallax, is what tells them apart.
Positions are measured from the centre, and all lengths are fractions of the frame's longer side.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from harness_agent.arrays import Array

FOCAL_LENGTH = 0.75
"""The lens is unknown. This one, 67° wide, converts image motion to angles."""
_LENSES = (0.45, 0.6, 0.75, 1.1, 3.0)
"""Tried for a pure turn, whose curved flow a wrong lens would leave looking like parallax."""
_NOISE_SHARE = 0.06
"""Of the typical flow: generated video is never exactly rigid."""
_PARALLAX_SHARE = 0.1
"""Of the points, that only travel explains. Fewer may be one moving object."""
_MIXED_GAIN = 0.7
"""A turn on top of travel is believed only if it leaves less than this share of the misfit."""


@dataclass(frozen=True)
class Egomotion:
    """Each part is the image motion that it causes: forward, to the right and up are positive."""

    forward: float = 0
    sideways: float = 0
    rise: float = 0
    yaw: float = 0
    pitch: float = 0
    roll: float = 0
    zoom: float = 0
    """Growth of the picture with no parallax."""
    heading: tuple[float, float, float] = (0, 0, 0)
    """Travel along the camera's x, y and z, in multiples of the scene's typical distance."""
    inliers: float = 1
    parallax: float = 0
    """The share of points that travel explains and a turn doesn't."""


@dataclass(frozen=True)
class _Fit:
    turn: Array
    misfit: Array
    """For each point, in units of the noise."""
    direction: Array | None = None

    @property
    def cost(self) -> float:
        return float(_cost(self.misfit))

    @property
    def agrees(self) -> Array:
        return self.misfit < 1.5


def egomotion(points: Array, flow: Array, noise: float) -> Egomotion:
    """From N×2 positions and their motions, whose error is about `noise`."""
    noise += _NOISE_SHARE * float(np.median(np.hypot(*flow.T)))
    turning = min((_fit_turn(points, flow, noise, lens) for lens in _LENSES), key=lambda fit: fit.cost)
    if turning.agrees.mean() < 1 - _PARALLAX_SHARE:
        straight, mixed = (_fit_travel(points, flow, noise, with_turn) for with_turn in (False, True))
        travel = mixed if mixed.cost < _MIXED_GAIN * straight.cost else straight
        parallax = float(travel.agrees.mean() - turning.agrees.mean())
        if parallax >= _PARALLAX_SHARE:
            return _split(points, flow, travel, parallax)
    yaw, pitch, roll, zoom = turning.turn
    reach = float(np.hypot(*points.T).mean())
    # Growth is a zoom only where it is large enough for parallax to have shown.
    zoom, forward = (zoom * reach, 0) if abs(zoom) * reach > 3.5 * noise else (0, zoom * reach)
    inliers = float(turning.agrees.mean())
    return Egomotion(forward, 0, 0, yaw, pitch, roll * reach, zoom, (0, 0, forward / reach), inliers)


def _cost(misfit: Array) -> Array:
    cost: Array = (misfit**2 / (1 + misfit**2 / 4)).mean(axis=-1)
    return cost


def _weights(misfit: Array) -> Array:
    return 1 / (1 + misfit**2 / 4) ** 2


def _turn_fields(points: Array, lens: float) -> Array:
    """N×2×4: the flow of one unit of yaw, pitch, roll and zoom."""
    x, y, bend = *points.T, 1 / lens**2
    fields = np.array([[-1 - bend * x * x, bend * x * y, y, x], [-bend * x * y, 1 + bend * y * y, -x, y]])
    return fields.transpose(2, 0, 1)


def _fit_turn(points: Array, flow: Array, noise: float, lens: float) -> _Fit:
    fields, weights = _turn_fields(points, lens).reshape(-1, 4), np.ones(len(points))
    for _ in range(5):
        weighted = fields.T * weights.repeat(2)
        turn = np.linalg.solve(weighted @ fields + 1e-9 * np.eye(4), weighted @ flow.ravel())
        misfit = np.hypot(*(flow - (fields @ turn).reshape(-1, 2)).T) / noise
        weights = _weights(misfit)
    return _Fit(turn, misfit)


@cache
def _hemisphere(count: int = 60) -> Array:
    """Evenly spread directions of travel. Their opposites give the same lines."""
    depth, around = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - 5**0.5)
    radius = np.sqrt(1 - depth**2)
    return np.vstack([np.eye(3), np.column_stack([radius * np.cos(around), radius * np.sin(around), depth])])


def _travel_lines(points: Array, directions: Array) -> tuple[Array, Array]:
    """For each direction and point, the flow across and down of unit travel past a point at unit distance."""
    across, down = (points[:, axis] * directions[:, 2:] - FOCAL_LENGTH * directions[:, axis, None] for axis in (0, 1))
    return across, down


def _fit_travel(points: Array, flow: Array, noise: float, with_turn: bool) -> _Fit:
    """Search directions from coarse to fine. For each, the turn that leaves flow along its lines is linear."""
    fields, directions = _turn_fields(points, FOCAL_LENGTH)[..., :3], _hemisphere()
    for spacing in (0.16, 0.06, 0.02, 0):
        across, down = _travel_lines(points, directions)
        length = np.sqrt(across**2 + down**2) + 1e-9
        across, down = across / length, down / length
        off_line, along = down * flow[:, 0] - across * flow[:, 1], across * flow[:, 0] + down * flow[:, 1]
        turns = np.zeros((len(directions), 3))
        if with_turn:
            turns, off_line = _best_turns(
                down[..., None] * fields[:, 0] - across[..., None] * fields[:, 1], off_line, noise
            )
            along -= across * (turns @ fields[:, 0].T) + down * (turns @ fields[:, 1].T)
        # Nothing lies beyond infinity: flow against the line is a misfit too.
        signs = np.where(np.median(along, axis=1) < 0, -1.0, 1.0)[:, None]
        misfit = np.hypot(off_line, np.minimum(along * signs, 0)) / noise
        best = int(_cost(misfit).argmin())
        fit = _Fit(turns[best], misfit[best], directions[best] * signs[best])
        directions = _around(directions[best], spacing)
    return fit


def _best_turns(effects: Array, off_line: Array, noise: float) -> tuple[Array, Array]:
    weights = np.ones_like(off_line)
    for _ in range(3):
        weighted = (effects * weights[..., None]).transpose(0, 2, 1)
        turns = np.linalg.solve(weighted @ effects + 1e-4 * np.eye(3), weighted @ off_line[..., None])
        left = off_line - (effects @ turns)[..., 0]
        weights = _weights(left / noise)
    return turns[..., 0], left


def _around(direction: Array, spacing: float) -> Array:
    tangents = np.linalg.svd(direction[None])[2][1:]
    nearby = direction + spacing * np.mgrid[-1:2, -1:2].reshape(2, -1).T @ tangents
    unit: Array = nearby / np.linalg.norm(nearby, axis=1, keepdims=True)
    return unit


def _split(points: Array, flow: Array, fit: _Fit, parallax: float) -> Egomotion:
    assert fit.direction is not None
    points, flow = points[fit.agrees], flow[fit.agrees]
    lines = np.stack(_travel_lines(points, fit.direction[None]), axis=-1)[0]
    travel = flow - _turn_fields(points, FOCAL_LENGTH)[..., :3] @ fit.turn
    # Near the point that the camera heads for, flow says nothing of distance.
    nearness = np.maximum((travel * lines).sum(axis=1) / ((lines**2).sum(axis=1) + 0.003), 0)
    far, near = np.percentile(nearness, [5, 95])
    # A sideways drift shared by every point could as well be a turn. Only what parallax vouches for is travel.
    shared = max(0.0, far - (0.4 if fit.turn.any() else 3.0) * (near - far))
    typical, reach = float(nearness.mean()), np.hypot(*points.T)
    (x, y, z), (yaw, pitch, roll) = fit.direction.tolist(), fit.turn.tolist()
    return Egomotion(
        forward=z * float((nearness * reach).mean()),
        sideways=x * FOCAL_LENGTH * (typical - shared),
        rise=-y * FOCAL_LENGTH * (typical - shared),
        yaw=yaw + x * FOCAL_LENGTH * shared,
        pitch=pitch - y * FOCAL_LENGTH * shared,
        roll=roll * float(reach.mean()),
        heading=(x * (typical - shared), y * (typical - shared), z * typical),
        inliers=float(fit.agrees.mean()),
        parallax=parallax,
    )
