"""A pinhole camera over textured boxes. Axes are OpenCV's: x right, y down, z forward, in metres."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from harness_agent.arrays import Array, Box, Image

Vector = tuple[float, float, float]
NEAR = 0.15
# Each face of a unit box: its top-left corner, its way across, its way down, and its brightness.
_FACES = [
    ((-1, -1, -1), (2, 0, 0), (0, 2, 0), 1.0),
    ((1, -1, -1), (0, 0, 2), (0, 2, 0), 0.8),
    ((1, -1, 1), (-2, 0, 0), (0, 2, 0), 0.9),
    ((-1, -1, 1), (0, 0, -2), (0, 2, 0), 0.7),
    ((-1, -1, 1), (2, 0, 0), (0, 0, -2), 1.1),
    ((-1, 1, -1), (2, 0, 0), (0, 0, 2), 0.6),
]


class Texture:
    def __init__(self, image: Image) -> None:
        self.levels = [image]
        while min(self.levels[-1].shape[:2]) > 8:
            self.levels.append(cv2.resize(self.levels[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
        self._softer = [cv2.GaussianBlur(level, (0, 0), 0.8) for level in self.levels]

    def seen_at(self, texels_per_pixel: float, brightness: float) -> Array:
        """Smoothed just enough not to shimmer, by degrees so that nothing pops as the camera nears."""
        fraction, level = math.modf(min(math.log2(max(texels_per_pixel, 1)), len(self.levels) - 1))
        sharp, soft = self.levels[int(level)], self._softer[int(level)]
        blended: Array = cv2.addWeighted(sharp, brightness * (1 - fraction), soft, brightness * fraction, 0)
        return blended


@dataclass(frozen=True)
class Camera:
    position: Vector = (0, 0, 0)
    yaw: float = 0
    """Radians to the right."""
    pitch: float = 0
    """Radians up."""
    field_of_view: float = math.radians(70)
    size: tuple[int, int] = (640, 360)

    @property
    def pose(self) -> Array:
        """The 3×4 camera-to-world matrix."""
        return np.column_stack([Rotation.from_euler("YX", [self.yaw, self.pitch]).as_matrix(), self.position])

    @property
    def projection(self) -> Array:
        (width, height), pose = self.size, self.pose
        focal = width / 2 / math.tan(self.field_of_view / 2)
        lens = np.array([[focal, 0, (width - 1) / 2], [0, focal, (height - 1) / 2], [0, 0, 1]])
        projection: Array = lens @ np.column_stack([pose[:, :3].T, -pose[:, :3].T @ pose[:, 3]])
        return projection


@dataclass(frozen=True)
class Block:
    centre: Vector
    size: Vector
    texture: Texture
    yaw: float = 0
    roll: float = 0

    def faces(self) -> Iterator[tuple[Array, float]]:
        """For each face, its brightness and the 4×3 matrix from (across, down, 1) to the world."""
        axes = Rotation.from_euler("YZ", [self.yaw, self.roll]).as_matrix() * self.size / 2
        for corner, across, down, brightness in _FACES:
            plane = np.column_stack([axes @ across, axes @ down, axes @ corner + self.centre])
            yield np.vstack([plane, [0, 0, 1]]), brightness

    def box_in(self, camera: Camera) -> Box:
        corners = np.hstack([camera.projection @ plane @ _UNIT_SQUARE for plane, _ in self.faces()])
        points = np.clip((corners[:2] / corners[2]).T / camera.size, 0, 1)
        (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
        return left, top, right, bottom


@dataclass(frozen=True)
class Sheet:
    """An endless level surface: the ground, a ceiling or the clouds."""

    height: float
    texture: Texture
    tile_metres: float


_UNIT_SQUARE = np.array([[0, 1, 1, 0], [0, 0, 1, 1], [1, 1, 1, 1]], float)


def render(camera: Camera, sheets: Sequence[Sheet], walls: Sequence[Block], props: Sequence[Block]) -> Image:
    """Walls are painted before props, and far before near."""
    canvas, projection = np.full((*camera.size[::-1], 3), 205, np.uint8), camera.projection
    for sheet in sheets:
        _paint_sheet(canvas, projection, sheet)
    for layer in (walls, props):
        for block in sorted(layer, key=lambda block: -math.dist(block.centre[::2], camera.position[::2])):
            for plane, brightness in block.faces():
                paint_face(canvas, projection @ plane, block.texture, brightness)
    return canvas


def _paint_sheet(canvas: Image, projection: Array, sheet: Sheet) -> None:
    height, width = canvas.shape[:2]
    to_tiles = np.linalg.inv(
        projection @ [[sheet.tile_metres, 0, 0], [0, 0, sheet.height], [0, sheet.tile_metres, 0], [0, 0, 1]]
    )
    # The camera never rolls, so each row of pixels lies at one distance.
    middles = to_tiles @ np.vstack([np.full(height + 1, width / 2), np.arange(height + 1) - 0.5, np.ones(height + 1)])
    rows = np.flatnonzero((middles[2, :-1] > 0) & (middles[2, 1:] > 0))
    if not len(rows):
        return
    tiles_per_row = np.hypot(*np.diff(middles[:2] / (middles[2] + 1e-12)))[rows]
    levels = np.clip(np.log2(0.7 * tiles_per_row * len(sheet.texture.levels[0])), 0, len(sheet.texture.levels) - 1)
    painted = np.zeros((len(rows), width, 3), np.float32)
    for level, texels in enumerate(sheet.texture.levels):
        shares = np.maximum(0, 1 - np.abs(levels - level)).astype(np.float32)
        if len(band := np.flatnonzero(shares)):
            start, end, side = band[0], band[-1] + 1, len(texels)
            warp = [[side, 0, -0.5], [0, side, -0.5], [0, 0, 1]] @ to_tiles @ _shift(0, rows[start])
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            strip = cv2.warpPerspective(texels, warp, (width, end - start), flags=flags, borderMode=cv2.BORDER_WRAP)
            painted[start:end] += strip * shares[start:end, None, None]
    canvas[rows] = painted


def paint_face(canvas: Image, homography: Array, texture: Texture, brightness: float) -> None:
    if np.linalg.det(homography) <= 0 or len(outline := in_front((homography @ _UNIT_SQUARE).T)) < 3:
        return
    left, top = np.maximum(np.floor(outline.min(axis=0)) - 1, 0).astype(int)
    right, bottom = np.minimum(np.ceil(outline.max(axis=0)) + 2, canvas.shape[1::-1]).astype(int)
    if left >= right or top >= bottom:
        return
    area = max(cv2.contourArea(outline.astype(np.float32)), 1)
    texels = texture.seen_at(math.sqrt(texture.levels[0][..., 0].size / area), brightness)
    rows, columns = texels.shape[:2]
    warp = _shift(-left, -top) @ homography @ np.diag([1 / columns, 1 / rows, 1]) @ _shift(0.5, 0.5)
    face = cv2.warpPerspective(texels, warp, (right - left, bottom - top), borderMode=cv2.BORDER_REPLICATE)
    mask = np.zeros(face.shape[:2], np.uint8)
    cv2.fillConvexPoly(mask, np.round((outline - (left, top)) * 16).astype(np.int32), 255, cv2.LINE_AA, 4)
    cover, behind = mask.astype(np.float32) / 255, canvas[top:bottom, left:right]
    behind[:] = cv2.blendLinear(face, behind, cover, 1 - cover)


def in_front(corners: Array) -> Array:
    """The pixel outline of the part of a polygon that is in front of the camera."""
    kept = []
    for here, there in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        if here[2] >= NEAR:
            kept.append(here[:2] / here[2])
        if (here[2] >= NEAR) != (there[2] >= NEAR):
            kept.append((here + (there - here) * (NEAR - here[2]) / (there[2] - here[2]))[:2] / NEAR)
    return np.array(kept)


def _shift(x: float, y: float) -> Array:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)
