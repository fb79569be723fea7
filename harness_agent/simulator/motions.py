"""The nine laws as paths in a 640×360 drawing, each with smooth motions that break it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from harness_agent.arrays import Array
from harness_agent.taxonomy import Law

FLOOR = 300.0
Point = tuple[float, float]


@dataclass(frozen=True)
class Motion:
    paths: Array
    """Bodies × frames × (x, y): the centres, in pixels."""
    unlawful: dict[str, Array]
    boxes: bool = False
    """Whether the bodies are boxes rather than balls."""
    pivot: Point | None = None
    """Where the first body hangs from."""
    rails: list[tuple[Point, Point]] = field(default_factory=list)


def _paths(*bodies: tuple[Array | float, Array | float]) -> Array:
    return np.array([np.column_stack(np.broadcast_arrays(x, y)) for x, y in bodies], float)


def _zigzag(phase: Array) -> Array:
    """A cosine with straight sides."""
    return np.asarray(1 - 2 / math.pi * np.arccos(np.cos(phase)))


def _braking(time: Array, stop: float) -> Array:
    """The share of the stopping distance covered under steady friction."""
    return np.asarray(1 - (1 - np.clip(time / stop, 0, 1)) ** 2)


def projectile(rng: np.random.Generator, time: Array, size: float) -> Motion:
    flown, reach, height = np.minimum(time / rng.uniform(0.85, 1), 1), rng.uniform(300, 500), rng.uniform(50, 220)

    def arc(along: Array, up: Array) -> Array:
        return _paths((70 + reach * along, FLOOR - size - height * up))

    unlawful = {
        "straight_sided_arc": arc(flown, 1 - np.abs(2 * flown - 1)),
        "arc_that_speeds_up": arc(flown**2, 4 * flown * (1 - flown)),
    }
    return Motion(arc(flown, 4 * flown * (1 - flown)), unlawful)


def pendulum(rng: np.random.Generator, time: Array, size: float) -> Motion:
    length, start, phase = rng.uniform(150, 220), rng.uniform(0.25, 0.7), 2 * math.pi * rng.uniform(1.2, 3) * time
    x, fading = rng.uniform(270, 370), np.exp(-rng.uniform(0, 0.5) * time)

    def swing(share: Array) -> Array:
        return _paths((x + length * np.sin(start * share), 40 + length * np.cos(start * share)))

    unlawful = {
        "constant_speed_swing": swing(fading * _zigzag(phase)),
        "swing_that_grows": swing(np.exp(1.1 * (time - 1)) * np.cos(phase)),
    }
    return Motion(swing(fading * np.cos(phase)), unlawful, pivot=(x, 40), rails=[((x - 70, 38), (x + 70, 38))])


def spring(rng: np.random.Generator, time: Array, size: float) -> Motion:
    reach, phase = rng.uniform(40, 75), 2 * math.pi * rng.uniform(2, 5) * time
    x, fading = rng.uniform(220, 420), np.exp(-rng.uniform(0.1, 0.9) * time)

    def bob(share: Array) -> Array:
        return _paths((x, 180 + reach * share))

    unlawful = {
        "constant_speed_bobbing": bob(fading * _zigzag(phase)),
        "bobbing_that_grows": bob(np.exp(1.1 * (time - 1)) * np.cos(phase)),
    }
    return Motion(bob(fading * np.cos(phase)), unlawful, True, (x, 30), [((x - 70, 28), (x + 70, 28))])


def bounce(rng: np.random.Generator, time: Array, size: float) -> Motion:
    drop, fall, kept = rng.uniform(170, 240), rng.uniform(0.16, 0.26), rng.uniform(0.55, 0.85)
    x = rng.uniform(200, 400) + rng.choice([0, 110]) * time

    def hops(first: float, restitution: float, power: float = 2) -> Array:
        heights, apex = np.zeros_like(time), 0.0
        for speed in restitution ** np.arange(30):
            heights = np.maximum(heights, first * speed**2 * (1 - (np.abs(time - apex) / (fall * speed)) ** power))
            apex += fall * speed * (1 + restitution)
        return _paths((x, FLOOR - size - heights))

    unlawful = {"bounce_that_gains_height": hops(drop / 2.5, 1.2), "constant_speed_bounce": hops(drop, kept, 1)}
    return Motion(hops(drop, kept), unlawful)


def incline(rng: np.random.Generator, time: Array, size: float) -> Motion:
    """Down a ramp; half of the set-ups go on along the floor, where friction slows the ball."""
    slope, length, runs_out = rng.uniform(0.25, 0.55), rng.uniform(250, 320), rng.random() < 0.5
    foot, arrival = 50 + length * math.cos(slope), rng.uniform(0.6, 0.7) if runs_out else rng.uniform(0.85, 1)
    beyond = runs_out * length * 0.4 / arrival * _braking(time - arrival, 0.4)

    def roll(share: Array) -> Array:
        left = length * (1 - share)
        return _paths((foot - left * math.cos(slope) + beyond, FLOOR - size - left * math.sin(slope)))

    spent = np.minimum(time / arrival, 1)
    ramp = ((foot - size * math.tan(slope / 2), FLOOR), (30, FLOOR - (foot - 30 - size / 4) * math.tan(slope)))
    unlawful = {"constant_speed_descent": roll(spent), "descent_that_slows": roll(_braking(spent, 1))}
    return Motion(roll(spent**2), unlawful, rails=[ramp])


def skid(rng: np.random.Generator, time: Array, size: float) -> Motion:
    reach, stop = rng.uniform(280, 480), rng.uniform(0.7, 1.05)

    def slide(share: Array) -> Array:
        return _paths((70 + reach * share, FLOOR - size))

    spent = np.minimum(time / stop, 1)
    unlawful = {"constant_speed_skid": slide(spent), "skid_that_speeds_up": slide(spent**2)}
    return Motion(slide(_braking(time, stop)), unlawful, boxes=True)


def _collision(size: float, approach: Array, first: Array, second: Array) -> Array:
    """The first body closes a gap, given from 1 to 0, and then each goes on by its own distance."""
    return _paths((270 - 200 * approach + first, FLOOR - size), (270 + 2 * size + second, FLOOR - size))


def carts(rng: np.random.Generator, time: Array, size: float) -> Motion:
    impact, restitution, mass_ratio = rng.uniform(0.45, 0.55), rng.choice([0, 1]), rng.uniform(0.8, 2)
    gap, coasted = np.maximum(1 - time / impact, 0), 200 * np.maximum(time / impact - 1, 0)
    second = coasted * (1 + restitution) / (1 + mass_ratio)
    first = second - restitution * coasted
    unlawful = {
        "carts_that_gain_energy": _collision(size, gap, -0.7 * coasted, 1.15 * coasted),
        "cart_that_speeds_up": _collision(size, 1 - (1 - gap) ** 2.5, first, second),
    }
    return Motion(_collision(size, gap, first, second), unlawful, boxes=True)


def blocks(rng: np.random.Generator, time: Array, size: float) -> Motion:
    impact, restitution, left = rng.uniform(0.25, 0.35), rng.uniform(0.2, 0.9), rng.uniform(0.65, 0.8)
    stop = impact / (1 - left)
    reach = 200 / (1 - left**2)
    gap, after = np.maximum(1 - reach * _braking(time, stop) / 200, 0), np.maximum(time - impact, 0)
    first, second = (
        reach * speed**2 * _braking(after, stop * speed)
        for speed in (left * (1 - restitution) / 2, left * (1 + restitution) / 2)
    )
    unlawful = {"block_that_speeds_up": _collision(size, gap, first, 250 * (after / after[-1]) ** 2)}
    return Motion(_collision(size, gap, first, second), unlawful, boxes=True)


def drop_and_launch(rng: np.random.Generator, time: Array, size: float) -> Motion:
    top, reach, spent = rng.uniform(50, 120), rng.uniform(180, 380), np.minimum(time / rng.uniform(0.75, 0.95), 1)

    def pair(dropped: Array, launched: Array) -> Array:
        height = FLOOR - size - top
        return _paths((110, top + height * dropped), (190 + reach * spent, top + height * launched))

    unlawful = {
        "constant_speed_fall": pair(spent, spent),
        "launched_ball_lands_late": pair(np.minimum(spent / 0.7, 1) ** 2, spent**2),
    }
    return Motion(pair(spent**2, spent**2), unlawful, rails=[((135, top + size), (195, top + size))])


MOTIONS: dict[Law, Callable[[np.random.Generator, Array, float], Motion]] = {
    Law.PROJECTILE: projectile,
    Law.PENDULUM: pendulum,
    Law.SPRING: spring,
    Law.BOUNCE: bounce,
    Law.INCLINE: incline,
    Law.SKID: skid,
    Law.CARTS: carts,
    Law.BLOCKS: blocks,
    Law.DROP_AND_LAUNCH: drop_and_launch,
}
"""Each takes the frames' times from 0 to 1, and half a body's width in pixels."""
