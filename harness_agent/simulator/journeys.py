"""Faithful rollouts in which the camera moves: exploring, drifting, returning, and looking away."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Image
from harness_agent.simulator import textures
from harness_agent.simulator.render import Block, Camera, Texture
from harness_agent.simulator.specimen import Planted, Specimen, key_chunks, make_case
from harness_agent.simulator.world import GROUND, World, ahead_of, build_world, drive, standing_block
from harness_agent.taxonomy import Family

FPS = 16
CHUNK_FRAMES = 20
_EXPLORING = [("W", "left", "D"), ("right", "W", "A"), ("D", "up", "S"), ("S", "right", "W+left")]
_DRIFTING = [("W", "W+left", "W", "right", "A", "W"), ("W", "right", "D", "W", "left", "W+D")]
_RETURNING = [("W", "right", "right", "left", "left", "S"), ("A", "left", "left", "right", "right", "D")]


def journey(seed: int, family: Family, route: Sequence[str], orbit: bool = False, **expected: Any) -> Specimen:
    cameras = camera_path(seed, route, orbit)
    world = _world_around(seed, cameras, orbit)
    walker = standing_block(np.random.default_rng(seed), (0, 0), 0.5, 1.3)

    def shoot(scene: World, camera: Camera) -> Image:
        x, z = ahead_of(camera)
        return scene.view(camera, replace(walker, centre=(x, walker.centre[1], z))) if orbit else scene.view(camera)

    frames = [shoot(world, camera) for camera in cameras]

    def rebuilt_place(strength: float) -> Planted:
        """A look-alike: buildings of the opening view, more of them for a stronger fault, change while out of sight."""
        other, middle = _world_around(seed + 1000, cameras, orbit), len(cameras) // 2
        unseen = [n for n, wall in enumerate(world.walls) if _off_axis(wall, cameras[middle]) > 0.8]
        chosen = sorted(unseen, key=lambda n: _off_axis(world.walls[n], cameras[0]))[: round(3 * strength)]
        walls = [
            replace(wall, texture=other.walls[n].texture) if n in chosen else wall for n, wall in enumerate(world.walls)
        ]
        ending = [shoot(replace(world, walls=tuple(walls)), camera) for camera in cameras[middle:]]
        return Planted([*frames[:middle], *ending], (len(frames) - 1) / FPS)

    tags = {"scene": world.scene, "perspective": "third_person" if orbit else "first_person"}
    case = make_case(
        f"{family.split('_')[0]}-{world.scene}-{seed}", family, {"chunks": key_chunks(route)}, expected, **tags
    )
    staged = {"rebuilt_place": rebuilt_place} if family == Family.RETURN else {}
    return Specimen(case, frames, FPS, frames[0], staged=staged)


def exploring(seed: int) -> Specimen:
    return journey(seed, Family.EXPLORATORY, _EXPLORING[seed % len(_EXPLORING)])


def pressing_every_key(seed: int) -> Specimen:
    return journey(seed, Family.EXPLORATORY, ("W", "left", "A", "up", "down", "D", "right", "S", "W+right"))


def orbiting(seed: int) -> Specimen:
    return journey(seed, Family.EXPLORATORY, ("W", "left", "D", "right"), orbit=True)


def following_a_path(seed: int) -> Specimen:
    """The action is a camera pose path, as for a car or a robot."""
    route = ("W", "W+left", "D", "right")
    specimen, poses = (
        journey(seed, Family.EXPLORATORY, route),
        [camera.pose.tolist() for camera in camera_path(seed, route)],
    )
    starts = range(0, len(poses) - 1, CHUNK_FRAMES)
    chunks = [{"camera_poses": poses[start : start + CHUNK_FRAMES + 1 : 4]} for start in starts]
    return replace(specimen, case=make_case(f"path-{seed}", Family.EXPLORATORY, {"chunks": chunks}))


def drifting(seed: int) -> Specimen:
    return journey(seed, Family.DRIFT, _DRIFTING[seed // 2 % 2], drift_targets=["buildings", "paving"])


def returning(seed: int) -> Specimen:
    pairs = [{"reference_chunk": "c01", "return_chunk": "c06"}]
    return journey(
        seed, Family.RETURN, _RETURNING[seed // 2 % 2], closed_loop_pairs=pairs, stable_anchors=["buildings"]
    )


def looking_away(seed: int) -> Specimen:
    """A process runs on a panel. The camera watches it, turns until it is out of view, and turns back."""
    rng, (away, back) = np.random.default_rng([seed, 2]), [("left", "right"), ("right", "left")][seed // 2 % 2]
    cameras = camera_path(seed, ["", away, away, back, back, ""])
    world, name = _world_around(seed, cameras, True), "fire" if seed % 3 else "filling tank"
    process = processes(rng, textures.crate(rng) // 3)[name]
    panel = Block((rng.uniform(-0.3, 0.3), GROUND - 1.2, 4.0), (1.2, 1.2, 0.1), Texture(process(0)))

    def film(clock: Callable[[float], float]) -> list[Image]:
        panels = (replace(panel, texture=Texture(process(clock(index / FPS)))) for index in range(len(cameras)))
        return [world.view(camera, showing) for camera, showing in zip(cameras, panels, strict=True)]

    in_view = [
        _off_axis(panel, camera) < 0.9 and (box := panel.box_in(camera))[2] > box[0] + 0.01 for camera in cameras
    ]
    left = in_view.index(False) / FPS
    returned = in_view.index(True, in_view.index(False)) / FPS
    staged = {
        "frozen_process": lambda _: Planted(film(lambda time: min(time, left)), returned),
        "reset_process": lambda _: Planted(
            film(lambda time: time if time < left else max(0, time - returned)), returned
        ),
    }
    words = [
        "Hold still.",
        f"Turn {away}.",
        f"Keep turning {away}.",
        f"Turn back to the {back}.",
        f"Turn {back}.",
        "Hold still.",
    ]
    expected = {
        "offscreen_evolution_spec": {"target_process": name},
        "visibility_plan": {"pre_visible": ["c01"], "offscreen": ["c03", "c04"], "return_visible": ["c06"]},
        "return_window": {"reference_chunk": "c01", "return_chunk": "c06"},
    }
    action = {
        "text": f"Look away from the {name}, then back.",
        "chunks": [{"action": {"text": text}} for text in words],
    }
    frames = film(lambda time: time)
    case = make_case(f"offscreen-{world.scene}-{seed}", Family.OFFSCREEN, action, expected, scene=world.scene)
    return Specimen(case, frames, FPS, frames[0], staged=staged)


def camera_path(seed: int, route: Sequence[str], orbit: bool = False) -> list[Camera]:
    """Lens, tilt and speeds vary with the seed."""
    rng = np.random.default_rng([seed, 0])
    start = Camera(pitch=rng.uniform(-0.12, 0.02), field_of_view=math.radians(rng.uniform(55, 85)))
    return drive(start, route, CHUNK_FRAMES, rng.uniform(0.9, 1.4), start.field_of_view * rng.uniform(0.42, 0.5), orbit)


def _off_axis(block: Block, camera: Camera) -> float:
    """The angle from the middle of the view to a block, in fields of view."""
    bearing = math.atan2(block.centre[0] - camera.position[0], block.centre[2] - camera.position[2])
    return abs(math.remainder(bearing - camera.yaw, math.tau)) / camera.field_of_view


def _world_around(seed: int, cameras: Sequence[Camera], clear_ahead: bool) -> World:
    places = [camera.position[::2] for camera in cameras[::4]]
    return build_world(seed, places + [ahead_of(camera) for camera in cameras[::4] if clear_ahead])


def processes(rng: np.random.Generator, backing: Image) -> dict[str, Callable[[float], Image]]:
    """Each gives its 128×128 picture at a time in seconds."""
    layers = [textures.clouds(rng, 128, 128, 3) for _ in range(24)]
    height = np.linspace(1, 0, 128, dtype=np.float32)[:, None]

    def fire(time: float) -> Image:
        fraction, layer = math.modf(time * 2)
        noise = layers[int(layer)] * math.cos(fraction * math.pi / 2) + layers[int(layer) + 1] * math.sin(
            fraction * math.pi / 2
        )
        heat = np.clip(0.9 - height + 0.25 * noise, 0, 1)
        return np.maximum(backing, cv2.applyColorMap((heat * 230).astype(np.uint8), cv2.COLORMAP_HOT)[..., ::-1])

    def tank(time: float) -> Image:
        level = 0.1 + 0.1 * time + 0.03 * np.sin(np.arange(128) / 9 + 5.3 * time)
        filled = np.clip((level - height) * 128, 0, 1)[..., None]
        return (backing * (1 - filled) + filled * np.array([90, 190, 250])).astype(np.uint8)

    return {"fire": fire, "filling tank": tank}
