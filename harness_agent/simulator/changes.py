"""Faithful rollouts in which one prop is changed on request, before a fixed camera."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from harness_agent.arrays import Array, Image
from harness_agent.simulator.render import Block, Camera
from harness_agent.simulator.specimen import Planted, Specimen, make_case
from harness_agent.simulator.world import GROUND, build_world, standing_block
from harness_agent.taxonomy import Family

FPS = 16
_FRAMES = 57
Move = Callable[[Block, float, float], Block]
"""From a block, the side it goes to (-1 or 1) and its progress from 0 to 1, to the block as it then stands."""


def _tipped(block: Block, side: float, progress: float) -> Block:
    (x, _, z), (width, height, _), angle = block.centre, block.size, progress * math.pi / 2
    across = width / 2 * (1 - math.cos(angle)) + height / 2 * math.sin(angle)
    up = width / 2 * math.sin(angle) + height / 2 * math.cos(angle)
    return replace(block, centre=(x + side * across, GROUND - up, z), roll=side * angle)


def _slid(block: Block, side: float, progress: float) -> Block:
    x, y, z = block.centre
    return replace(block, centre=(x + side * 0.9 * progress, y, z))


def _lifted(block: Block, side: float, progress: float) -> Block:
    x, y, z = block.centre
    return replace(block, centre=(x, y - 0.8 * progress, z))


def _turned(block: Block, side: float, progress: float) -> Block:
    return replace(block, yaw=block.yaw + side * 1.1 * progress)


_REQUESTS: list[tuple[str, str, Move]] = [
    ("Tip the crate over.", "The crate lies on its side.", _tipped),
    ("Slide the crate aside.", "The crate stands to one side of where it was.", _slid),
    ("Lift the crate off the ground.", "The crate is held in the air.", _lifted),
    ("Turn the crate where it stands.", "The crate shows another face.", _turned),
    ("Push the crate over.", "The crate lies on its side.", _tipped),
]


def changing(seed: int) -> Specimen:
    """Two crates stand apart, and the one in `target_box` is moved. Its staged faults move the wrong one, or badly."""
    rng, (text, outcome, move) = np.random.default_rng([seed, 3]), _REQUESTS[seed % len(_REQUESTS)]
    camera = Camera(pitch=rng.uniform(-0.2, -0.1), field_of_view=math.radians(rng.uniform(65, 80)))
    side = float(rng.choice([-1, 1]))
    places = [(way * rng.uniform(0.8, 1.1), rng.uniform(4.2, 5)) for way in (side, -side)]
    target, other = (standing_block(rng, place, rng.uniform(0.45, 0.7), rng.uniform(0.8, 1.2)) for place in places)
    world = build_world(seed, [(0, 0), (0, 2), *places, *((2 * x, z) for x, z in places)])
    start, seconds = rng.uniform(0.3, 0.7), rng.uniform(1.3, 1.9)
    spent = np.clip((np.arange(_FRAMES) / FPS - start) / seconds, 0, 1)
    eased, never = (1 - np.cos(math.pi * spent)) / 2, np.zeros(_FRAMES)

    def film(asked: Array, unasked: Array) -> list[Image]:
        states = list(zip(asked.tolist(), unasked.tolist(), strict=True))
        views = {(a, b): world.view(camera, move(target, side, a), move(other, -side, b)) for a, b in set(states)}
        return [views[state] for state in states]

    staged: dict[str, Callable[[float], Planted]] = {
        "change_away_from_target": lambda _: Planted(film(never, eased), start),
        "extra_event": lambda _: Planted(film(eased, eased), start),
        "sudden_change": lambda _: Planted(film(eased.round(), never), start + seconds / 2),
        "undone_change": lambda _: Planted(film(np.minimum(eased, eased[::-1]), never), (_FRAMES - 1) / FPS / 2),
    }
    expected = {
        "target_entity": "crate",
        "target_box": target.box_in(camera),
        "protected_anchors": ["other crate", "paving", "walls"],
        "expected_outcome": outcome,
    }
    action = {"text": f"{text} Keep the camera fixed."}
    frames = film(eased, never)
    case = make_case(f"intentional-{world.scene}-{seed}", Family.INTENTIONAL, action, expected, scene=world.scene)
    return Specimen(case, frames, FPS, frames[0], staged=staged)
