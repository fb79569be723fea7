"""A furnished scene: its surfaces, its named things, and what rides with the camera."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from harness_agent.arrays import Array, Image
from harness_agent.simulator.meshes import Mesh
from harness_agent.simulator.render import Block, Camera, Sheet, in_front, paint_face, render
from harness_agent.simulator.textures import Colour
from harness_agent.simulator.world import GROUND

_SHADOW = 70
"""Of 255: the light that the ground loses under a thing."""
_SHADOW_OUTLINE = np.array([(-1, -0.6), (-0.6, -1), (0.6, -1), (1, -0.6), (1, 0.6), (0.6, 1), (-0.6, 1), (-1, 0.6)])


@dataclass(frozen=True)
class Thing:
    name: str
    mesh: Mesh
    screen: Block | None = None
    """A picture on its front."""

    @property
    def place(self) -> tuple[float, float]:
        x, _, z = np.mean(self.mesh.bounds, axis=0).tolist()
        return x, z


@dataclass(frozen=True)
class Stage:
    sheets: Sequence[Sheet]
    walls: Sequence[Block]
    things: Sequence[Thing]
    overlay: Sequence[tuple[Array, Colour]]
    """Polygons in fractions of the frame, such as a car's bonnet."""

    def view(self, camera: Camera, *extras: Thing) -> Image:
        canvas, projection = render(camera, self.sheets, self.walls, ()), camera.projection
        things = _far_to_near([*self.things, *extras], camera)
        _paint_shadows(canvas, projection, things)
        for thing in things:
            thing.mesh.paint(canvas, camera, projection)
            if thing.screen:
                plane, brightness = next(iter(thing.screen.faces()))
                paint_face(canvas, projection @ plane, thing.screen.texture, brightness)
        for points, colour in self.overlay:
            cv2.fillPoly(canvas, [np.round(points * camera.size * 16).astype(np.int32)], colour, cv2.LINE_AA, 4)
        return canvas

    def showing(self, camera: Camera, *extras: Thing) -> list[tuple[Thing, float, float]]:
        """Each thing in view, with the share of the frame that shows it, and the share of it that nothing hides."""
        things, projection = _far_to_near([*self.things, *extras], camera), camera.projection
        owners, whole = np.zeros(camera.size[::-1], np.uint8), []
        for number, thing in enumerate(things, 1):
            outlines = [corners for corners, _ in thing.mesh.outlines(camera, projection)]
            for corners in outlines:
                cv2.fillConvexPoly(owners, corners, number, cv2.LINE_8, 4)
            whole.append(np.count_nonzero(owners == number) if outlines else 0)
        for points, _ in self.overlay:
            cv2.fillPoly(owners, [np.round(points * camera.size).astype(np.int32)], 0)
        seen = np.bincount(owners.ravel(), minlength=len(things) + 1)[1:].tolist()
        return [(thing, n / owners.size, n / most) for thing, n, most in zip(things, seen, whole, strict=True) if n]


def _far_to_near(things: Sequence[Thing], camera: Camera) -> list[Thing]:
    """Those that may be in view. A thing on a table comes after the table."""
    (x, _, z), ranked = camera.position, []
    for thing in things:
        (low, high), (there_x, there_z) = thing.mesh.bounds, thing.place
        distance, radius = math.hypot(there_x - x, there_z - z), math.dist(low[::2], high[::2]) / 2
        bearing = abs(math.remainder(math.atan2(there_x - x, there_z - z) - camera.yaw, math.tau))
        if distance < 2 * radius or bearing < 0.7 * camera.field_of_view + math.asin(radius / distance):
            ranked.append(((high[1] < GROUND - 0.01, -distance), thing))
    return [thing for _, thing in sorted(ranked, key=lambda pair: pair[0])]


def _paint_shadows(canvas: Image, projection: Array, things: Sequence[Thing]) -> None:
    shade, ground = np.zeros(canvas.shape[:2], np.uint8), projection @ [[1, 0, 0], [0, 0, GROUND], [0, 1, 0], [0, 0, 1]]
    for thing in things:
        low, high = thing.mesh.bounds
        if high[1] > GROUND - 0.01:
            rim = thing.place + _SHADOW_OUTLINE * (high - low)[::2] * 0.5
            if len(outline := in_front(rim @ ground[:, :2].T + ground[:, 2])) > 2:
                cv2.fillConvexPoly(shade, np.round(outline * 16).astype(np.int32), _SHADOW, cv2.LINE_AA, 4)
    cv2.multiply(canvas, cv2.cvtColor(255 - cv2.blur(shade, (7, 3)), cv2.COLOR_GRAY2RGB), canvas, 1 / 255)
