"""Cases that the simulator renders, each with the means to film its true rollout."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np

from harness_agent.arrays import Array, Image
from harness_agent.cases.drafts import Draft, Seen, draw_route, pick
from harness_agent.cases.layout import Layout
from harness_agent.simulator import lab
from harness_agent.simulator.journeys import CHUNK_FRAMES, FPS, processes
from harness_agent.simulator.meshes import Mesh
from harness_agent.simulator.motions import FLOOR, MOTIONS, Motion
from harness_agent.simulator.render import Block, Camera, Texture, Vector
from harness_agent.simulator.stage import Stage, Thing
from harness_agent.simulator.world import GROUND, ORBIT_RADIUS, ahead_of, drive
from harness_agent.taxonomy import Family
from harness_agent.tools.boxes import area, clipped

SOURCE = "simulator"
_LEAST_AREA, _LEAST_SHOWING = 0.003, 0.6
"""An anchor fills this share of the frame, and this much of it is neither hidden nor cut off."""
_CHANGE_FRAMES = 57
_SCREEN = 1.1


@dataclass(frozen=True)
class Shot:
    draft: Draft
    film: Callable[[], Iterator[Image]]
    """The true rollout, frame by frame. The first is the initial image."""
    fps: int = FPS


def shoot(layout: Layout, scene: str, family: Family) -> Shot:
    rng = layout.rng
    swing = 0.06 if layout.scene.moves != "walk" else 0.3 if layout.scene.half_width else 0.55
    start = Camera((0, 0, 0), rng.uniform(-swing, swing), rng.uniform(-0.12, -0.02), math.radians(rng.uniform(62, 78)))
    maker = {Family.INTENTIONAL: _change, Family.PHYSICAL: _experiment}.get(family, _journey)
    return maker(layout, start, Draft(family, scene, SOURCE, ()))


def _journey(layout: Layout, start: Camera, draft: Draft) -> Shot:
    rng, scene, moves = layout.rng, layout.scene, layout.catalogue.moves[layout.scene.moves]
    route = draw_route(rng, moves, draft.family)
    avatar = layout.thing(scene.avatar) if scene.avatar and draft.family == Family.EXPLORATORY else None
    start = replace(start, pitch=start.pitch - 0.12) if avatar else start
    turn = start.field_of_view * rng.uniform(0.44, 0.5)
    cameras = drive(start, route, CHUNK_FRAMES, rng.uniform(*moves.step), turn, bool(avatar))
    clear = [camera.position[::2] for camera in cameras[::5]]
    clear += [ahead_of(camera, way) for camera in cameras[::5] for way in (1.5, ORBIT_RADIUS)[: 1 + bool(avatar)]]
    process = _process(layout, start) if draft.family == Family.OFFSCREEN else None
    stage = layout.stage(start, clear + (_wedge(start, math.hypot(*process(0).place), 0.25) if process else []))

    def extras(index: int) -> list[Thing]:
        if avatar:
            camera = cameras[index]
            return [replace(avatar, mesh=avatar.mesh.moved(_before(camera, ORBIT_RADIUS), camera.yaw))]
        return [process(index / FPS)] if process else []

    opening = extras(0)
    target = next((Seen(thing.name, thing.screen.box_in(start)) for thing in opening if thing.screen), None)
    draft = replace(
        draft, anchors=_anchors(stage, start, opening), target=target, route=route, third_person=bool(avatar)
    )
    return Shot(draft, lambda: (stage.view(camera, *extras(index)) for index, camera in enumerate(cameras)))


def _process(layout: Layout, camera: Camera) -> Callable[[float], Thing]:
    rng, kind = layout.rng, pick(layout.rng, layout.scene.processes)
    x, y, z = foot = _before(camera, rng.uniform(3.7, 4.3), rng.uniform(-0.3, 0.3))
    housing, backing = layout.thing(kind.thing).mesh, np.full((128, 128, 3), 38, np.uint8)
    for top in range(8, 128, 16):
        cv2.line(backing, (0, top), (10 + top % 32, top), (120, 120, 120), 2)
    picture, front = processes(rng, backing)[kind.shows], np.abs(housing.quads[0, :, 2]).max()
    centre = (x - front * math.sin(camera.yaw), y - 0.3 - _SCREEN / 2, z - front * math.cos(camera.yaw))
    placed = housing.moved(foot, camera.yaw)
    return lambda time: Thing(
        kind.name, placed, Block(centre, (_SCREEN, _SCREEN, 0.01), Texture(picture(time)), camera.yaw)
    )


def _change(layout: Layout, start: Camera, draft: Draft) -> Shot:
    rng, scene = layout.rng, layout.scene
    change, side = layout.catalogue.changes[pick(rng, scene.changes)], pick(rng, (-1, 1))
    kinds = [scene.targets[n] for n in rng.permutation(len(scene.targets))[:2]]
    target, *others = map(layout.thing, kinds)
    distance = rng.uniform(1.25, 1.4) if scene.table else rng.uniform(3.7, 4.2)
    camera = replace(start, pitch=-rng.uniform(0.2, 0.26) if scene.table else -rng.uniform(0.1, 0.16))
    fixed, ground = [], GROUND
    if scene.table:
        table = layout.thing(scene.table)
        ground += table.mesh.bounds[0][1]
        fixed.append(replace(table, mesh=table.mesh.moved(_before(camera, distance), camera.yaw)))
    foot = _before(camera, distance, side * distance * rng.uniform(-0.04, 0.08), ground)
    apart = _before(camera, distance * 1.1, -side * distance * rng.uniform(0.33, 0.42), ground)
    fixed += [replace(other, mesh=other.mesh.moved(apart, camera.yaw)) for other in others]
    stage = layout.stage(camera, _wedge(camera, distance, 0.45))
    stage = replace(stage, things=[*stage.things, *fixed])
    backdrop, box = stage.view(camera), np.reshape(target.mesh.moved(foot, camera.yaw).box_in(camera), (2, 2))
    covered = np.dstack(np.meshgrid(*np.linspace(box[0], box[1], 8).T)) * camera.size
    target = layout.thing(kinds[0], pick(rng, _standing_out(layout, backdrop, covered)))
    actor = layout.thing(scene.actor).mesh.moved((0, target.mesh.bounds[0][1], 0)) if scene.actor else None
    began, seconds = rng.uniform(0.3, 0.7), rng.uniform(1.3, 1.9)

    def posed(progress: float) -> list[Mesh]:
        by, roll = _moved(target.mesh, change.motion, side, progress)
        return [mesh.moved(by, roll=roll).moved(foot, camera.yaw) for mesh in (target.mesh, actor) if mesh]

    def film() -> Iterator[Image]:
        for spent in np.clip((np.arange(_CHANGE_FRAMES) / FPS - began) / seconds, 0, 1):
            frame = backdrop.copy()
            for mesh in posed((1 - math.cos(math.pi * spent)) / 2):
                mesh.paint(frame, camera, camera.projection)
            yield frame

    standing = [replace(target, mesh=mesh) for mesh in posed(0)]
    seen, anchors = Seen(target.name, standing[0].mesh.box_in(camera)), _anchors(stage, camera, standing)
    return Shot(replace(draft, anchors=anchors, target=seen, wording=change, way=_way(side)), film)


def _moved(mesh: Mesh, motion: str, side: int, progress: float) -> tuple[Vector, float]:
    """The shift and roll of a thing that is part of the way through a change."""
    low, high = mesh.bounds
    if motion == "tip":  # About the edge that it stands on.
        edge, angle = (high if side > 0 else low)[0], side * progress * math.pi / 2
        return (edge * (1 - math.cos(angle)), -edge * math.sin(angle), 0), angle
    return (-side * low[1] * 1.2 * progress, 0, 0) if motion == "slide" else (0, low[1] * 0.95 * progress, 0), 0


def _experiment(layout: Layout, start: Camera, draft: Draft) -> Shot:
    """The laws' paths are drawn in a plane square to the camera, which meets the ground or a table at `FLOOR`."""
    rng, scene, camera = layout.rng, layout.scene, replace(start, pitch=0)
    law, size, side = pick(rng, scene.laws), rng.uniform(14, 19), pick(rng, (-1, 1))
    motion = MOTIONS[law](rng, np.linspace(0, 1, int(rng.integers(60, 85))), size)
    motion = motion if side > 0 else _mirrored(motion, camera.size[0])
    table = layout.thing(scene.table) if scene.table else None
    drop = GROUND + (table.mesh.bounds[0][1] if table else 0)
    distance = drop * camera.size[0] / 2 / math.tan(camera.field_of_view / 2) / (FLOOR - camera.size[1] / 2)
    stage = layout.stage(camera, _wedge(camera, distance, 0.55))
    if table:
        wide = table.mesh.moved(_before(camera, distance), camera.yaw, scale=(0.72 * distance, 1, 0.8))
        stage = replace(stage, things=[*stage.things, replace(table, mesh=wide)])
    backdrop = stage.view(camera)
    _draw_apparatus(backdrop, motion, side)
    around = size * np.array(list(product((-1.2, 0, 1.2), repeat=2)))
    paints = _standing_out(layout, backdrop, motion.paths[..., None, :] + around)
    colours = [layout.catalogue.colours[paint] for paint in paints]

    def film() -> Iterator[Image]:
        return (lab.draw_bodies(backdrop.copy(), motion, at, size, colours) for at in motion.paths.swapaxes(0, 1))

    (left, top), (right, bottom) = ((motion.paths[0, 0] + np.array([[-size], [size]])) / camera.size).tolist()
    wording = layout.catalogue.laws[law]
    target = Seen(f"{paints[0]} {wording.body}", (left, top, right, bottom))
    draft = replace(draft, anchors=_anchors(stage, camera, []), target=target, wording=wording, way=_way(side), law=law)
    return Shot(draft, film, lab.FPS)


def _draw_apparatus(backdrop: Image, motion: Motion, side: int) -> None:
    """A stand for what hangs, or else the rails, each with a leg."""
    if motion.pivot:
        x, top = motion.pivot[0], motion.pivot[1] - 2
        post = x + side * (90 if motion.boxes else 175)
        lab.line(backdrop, [(x - side * 20, top), (post, top), (post, FLOOR)], 5, lab.INK)
        lab.line(backdrop, [(post - 25, FLOOR), (post + 25, FLOOR)], 7, lab.INK)
        return
    for start, end in motion.rails:
        lab.line(backdrop, [start, end, (end[0], FLOOR)], 5, lab.INK)


def _mirrored(motion: Motion, width: int) -> Motion:
    pivot = motion.pivot and (width - motion.pivot[0], motion.pivot[1])
    rails = [((width - x0, y0), (width - x1, y1)) for (x0, y0), (x1, y1) in motion.rails]
    return replace(motion, paths=motion.paths * (-1, 1) + (width, 0), pivot=pivot, rails=rails)


def _standing_out(layout: Layout, backdrop: Image, pixels: Array) -> list[str]:
    """The two paints that are least like the backdrop at some (x, y) pixels, where a tracker could lose them."""
    columns, rows = np.clip(pixels.reshape(-1, 2), 0, np.array(backdrop.shape[1::-1]) - 1).astype(int).T
    behind, colours = backdrop[rows, columns].astype(float), layout.catalogue.colours
    paints = layout.catalogue.paints
    ranked = sorted(paints, key=lambda paint: np.exp(-np.linalg.norm(behind - colours[paint], axis=1) / 30).sum())
    return (ranked * 2)[:2]


def _anchors(stage: Stage, camera: Camera, extras: Sequence[Thing]) -> list[Seen]:
    """The things that plainly show, largest first. Of several with one name, the largest stands for them."""
    names, anchors = {extra.name for extra in extras}, []
    for thing, share, unhidden in sorted(stage.showing(camera, *extras), key=lambda seen: -seen[1]):
        box = thing.mesh.box_in(camera)
        if (
            share >= _LEAST_AREA
            and unhidden * area(clipped(box)) >= _LEAST_SHOWING * area(box)
            and thing.name not in names
        ):
            names.add(thing.name)
            anchors.append(Seen(thing.name, box))
    return anchors


def _before(camera: Camera, distance: float, across: float = 0, level: float = GROUND) -> Vector:
    x, z = ahead_of(camera, distance)
    return x + across * math.cos(camera.yaw), level, z - across * math.sin(camera.yaw)


def _wedge(camera: Camera, distance: float, spread: float) -> list[tuple[float, float]]:
    """Places to keep clear, so that nothing comes between the camera and what it watches."""
    steps = [(way, across * way) for way in np.linspace(0, distance, 7) for across in np.linspace(-spread, spread, 5)]
    return [_before(camera, way, across)[::2] for way, across in steps]


def _way(side: int) -> str:
    return "right" if side > 0 else "left"
