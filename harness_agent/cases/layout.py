"""Laying a scene of the taxonomy out around a camera's path."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from harness_agent.arrays import Array
from harness_agent.cases.catalogue import OWN, Catalogue, Prop, Scene
from harness_agent.cases.drafts import pick
from harness_agent.simulator import surfaces
from harness_agent.simulator.meshes import assemble
from harness_agent.simulator.render import Block, Camera, Sheet
from harness_agent.simulator.stage import Stage, Thing
from harness_agent.simulator.world import GROUND

_ELBOW_ROOM = 0.9
"""Metres between a thing and any place that is kept clear."""
_TRIES = 6


@dataclass(frozen=True)
class Layout:
    catalogue: Catalogue
    scene: Scene
    rng: np.random.Generator

    def thing(self, kind: str, paint: str | None = None) -> Thing:
        """At the origin, and named with its colour if it has one of its own."""
        parts, paint = self.catalogue.things[kind], paint or pick(self.rng, self.catalogue.paints)
        mesh = assemble(parts, [self.catalogue.colours[paint if part.colour == OWN else part.colour] for part in parts])
        return Thing(f"{paint} {kind}" if any(part.colour == OWN for part in parts) else kind, mesh)

    def stage(self, start: Camera, clear: Sequence[tuple[float, float]]) -> Stage:
        """Walls around the `clear` places, and props that keep off them."""
        scene, rng, places = self.scene, self.rng, np.array(clear)
        margins = np.array(scene.margin) * rng.uniform(0.9, 1.15, (2, 2))
        room = np.array([places.min(axis=0) - margins[0], places.max(axis=0) + margins[1]])
        if scene.half_width:
            room[:, 0] = np.minimum(-scene.half_width, room[0, 0]), np.maximum(scene.half_width, room[1, 0])
        floor, above, style = rng.integers(surfaces.STYLES, size=3).tolist()
        sheets = [
            Sheet(GROUND, surfaces.floor(scene.floor, floor), scene.floor_tile),
            Sheet(GROUND - min(scene.wall_height), surfaces.floor("ceiling", above), 5)
            if scene.roofed
            else Sheet(-150, surfaces.floor("sky", above), 1500),
        ]
        colours = self.catalogue.colours | {OWN: self.catalogue.colours[pick(rng, self.catalogue.paints)]}
        overlay = [(np.array(polygon.points), colours[polygon.colour]) for polygon in scene.overlay]
        return Stage(sheets, list(self._walls(room, style)), list(self._props(start, room, places)), overlay)

    def _walls(self, room: Array, style: int) -> Iterator[Block]:
        (left, near), (right, far) = room.tolist()
        corners, panel = np.array([(left, far), (right, far), (right, near), (left, near)]), 0
        order, thickness = self.rng.permutation(surfaces.PANELS), 0.1 if self.scene.roofed else 3
        for side, (start, end) in enumerate(zip(corners, np.roll(corners, -1, axis=0), strict=True)):
            length, yaw = math.dist(start, end), side * math.pi / 2
            count = max(1, round(length / np.mean(self.scene.wall_height)))
            outward = np.array([math.sin(yaw), math.cos(yaw)]) * thickness / 2
            for share in (np.arange(count) + 0.5) / count:
                (x, z), height = start + (end - start) * share + outward, self.rng.uniform(*self.scene.wall_height)
                look = style if self.scene.roofed else int(self.rng.integers(surfaces.STYLES))
                texture = surfaces.wall(self.scene.walls, look, int(order[(panel := panel + 1) % len(order)]))
                yield Block((x, GROUND - height / 2, z), (length / count + 0.02, height, thickness), texture, yaw)

    def _props(self, start: Camera, room: Array, clear: Array) -> Iterator[Thing]:
        taken = np.hstack([clear - _ELBOW_ROOM, clear + _ELBOW_ROOM])
        copies = [(number, prop) for prop in self.scene.props for number in range(prop.count)]
        for number, prop in sorted(copies, key=lambda copy: copy[0]):
            thing = self.thing(prop.thing)
            reach = np.abs(thing.mesh.bounds).max(axis=0)[::2]
            for attempt in range(3 * _TRIES):
                place, quarter = self._place(prop, room, reach)
                # The first copies are tried in the opening view, so that it shows what kind of place this is.
                bearing = math.atan2(*(place - start.position[::2])) - start.yaw
                if number < prop.count / 2 and attempt < 2 * _TRIES and abs(bearing) > start.field_of_view / 2:
                    continue
                half = reach[::-1] if quarter % 2 else reach
                low, high = place - half, place + half
                inside = (low >= room[0]).all() and (high <= room[1]).all()
                if inside and not ((low < taken[:, 2:]) & (high > taken[:, :2])).all(axis=1).any():
                    taken = np.vstack([taken, [*low - 0.25, *high + 0.25]])
                    yield Thing(thing.name, thing.mesh.moved((place[0], GROUND, place[1]), quarter * math.pi / 2))
                    break

    def _place(self, prop: Prop, room: Array, reach: Array) -> tuple[Array, int]:
        """Where a prop might stand, and how many quarter turns to the right its back points."""
        place = room[0] + (room[1] - room[0]) * self.rng.random(2)
        if prop.at:
            place[0] = math.copysign(pick(self.rng, prop.at), place[0])
            return place, 0 if prop.along else 1 if place[0] > 0 else 3
        if prop.by_wall:
            side = int(self.rng.integers(4))
            axis, end = 1 - side % 2, int(side < 2)
            place[axis] = room[end, axis] + (1 - 2 * end) * (reach[1] + 0.05)
            return place, side
        return place, 0 if prop.along else round(math.atan2(*place) / (math.pi / 2)) % 4
