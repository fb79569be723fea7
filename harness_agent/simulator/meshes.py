"""Furniture, vehicles and other things, as flat-shaded solids. Axes are the renderer's, so up is -y."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise, product
from typing import Literal, NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from harness_agent.arrays import Array, Box, Image
from harness_agent.simulator.render import NEAR, Camera, Vector, in_front
from harness_agent.simulator.textures import Colour

Shape = Literal["box", "taper", "drum", "cone", "ball", "wheel", "front", "side"]
"""`front` and `side` are flat marks on the solid listed before them, facing the viewer and the right."""
_LIGHT = np.array([-0.45, -0.75, -0.48])
# The number of sides, and the width at each height from the bottom (0) to the top (1).
_PROFILES: dict[str, tuple[int, list[tuple[float, float]]]] = {
    "box": (4, [(0, 1), (1, 1)]),
    "taper": (4, [(0, 1), (1, 0.72)]),
    "drum": (12, [(0, 1), (1, 1)]),
    "cone": (12, [(0, 1), (1, 0.25)]),
    "ball": (10, [(0, 0.3), (0.15, 0.75), (0.38, 1), (0.62, 1), (0.85, 0.75), (1, 0.3)]),
}


class Part(NamedTuple):
    shape: Shape
    foot: Vector
    """The middle of its underside, in metres to the right of, above and behind the thing's own."""
    size: Vector
    colour: str
    mirror: Literal["", "x", "z", "xz"] = ""


@dataclass(frozen=True)
class Mesh:
    quads: Array
    """Faces × 4 corners × 3."""
    colours: Array
    starts: Array
    """The first face of each convex solid."""

    def moved(self, by: Vector, yaw: float = 0, roll: float = 0, scale: float | Vector = 1) -> "Mesh":
        turn = Rotation.from_euler("YZ", [yaw, roll]).as_matrix()
        return replace(self, quads=(self.quads * scale) @ turn.T + by)

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        return self.quads.min(axis=(0, 1)), self.quads.max(axis=(0, 1))

    def box_in(self, camera: Camera) -> Box:
        """Not clipped to the frame."""
        points = self._projected(camera.projection).reshape(-1, 3)
        points = (points[:, :2] / np.maximum(points[:, 2:], NEAR) + 0.5) / camera.size
        (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
        return left, top, right, bottom

    def outlines(self, camera: Camera, projection: Array) -> Iterator[tuple[Array, list[float]]]:
        """The faces that show, in the order to paint them: corners in sixteenths of a pixel, and a colour."""
        points, (normals, shades, low, high) = self._projected(projection), self._faces
        ahead, eye = points[..., 2] >= NEAR, np.array(camera.position)
        pixels = points[..., :2] / np.maximum(points[..., 2:], NEAR)
        whole: Array = np.asarray(ahead.all(axis=1))
        framed = ((pixels.max(axis=1) > 0) & (pixels.min(axis=1) < camera.size)).all(axis=1)
        facing = ((eye - self.quads[:, 0]) * normals).sum(axis=1) > 0
        if not (shows := facing & ahead.any(axis=1) & (framed | ~whole)).any():
            return
        # Things are stacks of layers, and the layer nearest to eye level hides the others.
        gap = np.maximum(np.maximum(low[:, 1] - eye[1], eye[1] - high[:, 1]), 0).round(3)
        order = np.lexsort((-np.hypot(*((low + high) / 2 - eye).T[::2]), -gap))
        corners = np.round(pixels * 16).astype(np.int32)
        for face in order[shows[order]].tolist():
            yield corners[face] if whole[face] else np.round(in_front(points[face]) * 16).astype(np.int32), shades[face]

    def paint(self, canvas: Image, camera: Camera, projection: Array) -> None:
        for corners, colour in self.outlines(camera, projection):
            cv2.fillConvexPoly(canvas, corners, colour, cv2.LINE_AA, 4)

    def _projected(self, projection: Array) -> Array:
        return self.quads @ projection[:, :3].T + projection[:, 3]

    @cached_property
    def _faces(self) -> tuple[Array, list[list[float]], Array, Array]:
        """For each face: its outward normal, its lit colour, and the bounds of its solid."""
        normals = np.cross(self.quads[:, 2] - self.quads[:, 0], self.quads[:, 3] - self.quads[:, 1])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        counts = np.diff(self.starts, append=len(self.quads))
        low = np.minimum.reduceat(self.quads.min(axis=1), self.starts).repeat(counts, axis=0)
        high = np.maximum.reduceat(self.quads.max(axis=1), self.starts).repeat(counts, axis=0)
        normals *= np.sign(((self.quads.mean(axis=1) - (low + high) / 2) * normals).sum(axis=1, keepdims=True))
        return normals, np.clip(self.colours * (0.8 + 0.28 * normals @ _LIGHT)[:, None], 0, 255).tolist(), low, high


def assemble(parts: Sequence[Part], colours: Sequence[Colour]) -> Mesh:
    """A thing that stands at the origin and faces a viewer who looks along z."""
    pieces: list[Array] = []
    painted: list[Colour] = []
    starts = []
    for part, colour in zip(parts, colours, strict=True):
        for across, along in product(*((1, -1) if axis in part.mirror else (1,) for axis in "xz")):
            if part.shape not in ("front", "side"):
                starts.append(len(painted))
            pieces.append((_unit(part.shape) * part.size + part.foot) * (across, -1, along))
            painted += [colour] * len(pieces[-1])
    return Mesh(np.concatenate(pieces), np.array(painted), np.array(starts))


@cache
def _unit(shape: Shape) -> Array:
    """One wide and deep, from 0 to 1 high."""
    if shape in ("front", "side"):
        flat = np.array([[(-0.5, 0, 0), (0.5, 0, 0), (0.5, 1, 0), (-0.5, 1, 0)]])
        return flat if shape == "front" else flat[..., ::-1]
    if shape == "wheel":
        return _unit("drum")[..., [1, 0, 2]] + (-0.5, 0.5, 0)
    sides, profile = _PROFILES[shape]
    angles = (np.arange(sides) + 0.5) * math.tau / sides
    circle = np.column_stack([np.cos(angles), np.zeros(sides), np.sin(angles)]) / 2 / math.cos(math.pi / sides)
    rings = [circle * width + (0, height, 0) for height, width in profile]
    walls = [[low[n - 1], low[n], high[n], high[n - 1]] for low, high in pairwise(rings) for n in range(sides)]
    caps = [ring[[0, n, n + 1, n + 2]] for ring in (rings[0], rings[-1]) for n in range(1, sides - 2, 2)]
    return np.array([*walls, *caps])
