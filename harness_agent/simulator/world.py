"""Seeded streets and rooms, and the paths that keys drive a camera along."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness_agent.arrays import Image
from harness_agent.simulator import textures
from harness_agent.simulator.render import Block, Camera, Sheet, Texture, render
from harness_agent.taxonomy import KEYS, parse_keys

GROUND = 1.5
"""Metres below the camera."""
ORBIT_RADIUS = 3.0


@dataclass(frozen=True)
class World:
    scene: str
    sheets: tuple[Sheet, ...]
    walls: tuple[Block, ...]
    props: tuple[Block, ...]

    def view(self, camera: Camera, *extras: Block) -> Image:
        return render(camera, self.sheets, self.walls, (*self.props, *extras))


def build_world(seed: int, keep_clear: Sequence[tuple[float, float]] = ((0, 0),)) -> World:
    """A town square for an even seed and a hall for an odd one, with no prop near the given (x, z) places."""
    rng, indoors = np.random.default_rng([seed, 1]), bool(seed % 2)
    floor = Sheet(GROUND, Texture(textures.paving(rng, rng.uniform(0.03, 0.15))), rng.uniform(5, 8))
    if indoors:
        above, radius = Sheet(GROUND - 4, Texture(textures.paving(rng, rng.random())), 14), rng.uniform(8.5, 10)
    else:
        above, radius = Sheet(-150, Texture(textures.sky(rng)), 1500), rng.uniform(14, 20)
    walls, count = [], 12 if indoors else 18
    for angle in np.arange(count) * 2 * math.pi / count + rng.random():
        distance, height = (radius, 4.0) if indoors else (radius * rng.uniform(1, 1.2), rng.uniform(5, 10))
        width = 2 * math.tan(math.pi / count) * distance
        texture = Texture(textures.facade(rng, 320, int(320 * height / width) // 8 * 8))
        centre = (distance * math.sin(angle), GROUND - height / 2, distance * math.cos(angle))
        walls.append(Block(centre, (width, height, 0.2 if indoors else 2), texture, angle))
    props: list[Block] = []
    for angle, reach in zip(rng.uniform(0, 2 * math.pi, 34), rng.uniform(0.25, 0.85, 34) * radius, strict=True):
        place = (reach * math.sin(angle), reach * math.cos(angle))
        taken = [*keep_clear, *(prop.centre[::2] for prop in props)]
        if min(math.dist(place, other) for other in taken) > 1.9:
            props.append(standing_block(rng, place, rng.uniform(0.5, 1.1), rng.uniform(0.6, 2.2), rng.uniform(0, 3)))
    return World("hall" if indoors else "town_square", (floor, above), tuple(walls), tuple(props))


def standing_block(
    rng: np.random.Generator, place: tuple[float, float], width: float, height: float, yaw: float = 0
) -> Block:
    return Block((place[0], GROUND - height / 2, place[1]), (width, height, width), Texture(textures.crate(rng)), yaw)


def drive(
    start: Camera, route: Sequence[str], frames_per_chunk: int, step: float, turn: float, orbit: bool = False
) -> list[Camera]:
    """The camera at each frame. A chunk moves it `step` metres or `turn` radians; an empty chunk is a pause."""
    cameras = [start]
    for keys in route:
        drives = dict(KEYS[key] for key in parse_keys(keys)) if keys else {}
        forward, sideways = (drives.get(axis, 0) * step / frames_per_chunk for axis in ("forward", "sideways"))
        for _ in range(frames_per_chunk):
            last = cameras[-1]
            yaw = last.yaw + drives.get("yaw", 0) * turn / frames_per_chunk
            pitch = last.pitch + drives.get("pitch", 0) * 0.6 * turn / frames_per_chunk
            heading, (x, y, z) = (yaw + last.yaw) / 2, last.position
            x += forward * math.sin(heading) + sideways * math.cos(heading)
            z += forward * math.cos(heading) - sideways * math.sin(heading)
            if orbit:
                x += ORBIT_RADIUS * (math.sin(last.yaw) - math.sin(yaw))
                z += ORBIT_RADIUS * (math.cos(last.yaw) - math.cos(yaw))
            cameras.append(replace(last, position=(x, y, z), yaw=yaw, pitch=pitch))
    return cameras


def ahead_of(camera: Camera, distance: float = ORBIT_RADIUS) -> tuple[float, float]:
    x, _, z = camera.position
    return x + distance * math.sin(camera.yaw), z + distance * math.cos(camera.yaw)
