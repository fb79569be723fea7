"""The shape of each law, fitted to tracked paths. Time runs from 0 to 1 over the clip, and length has no unit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from harness_agent.arrays import Array
from harness_agent.taxonomy import Law
from harnesseval_skills.curves import Curve, fit_curve

_RELEASE = (-0.05, 0.0, 0.15, 0.35, 0.7)
"""When the motion may begin: a generated clip often holds its first picture for a while."""
_ARRIVAL = (0.15, 0.45, 0.7, 0.95, 1.05)
_STOPPING = (0.02, 0.25, 0.8, 50.0)
"""How long friction may take to stop a body. The longest is as good as no friction."""
_TINY = 1e-9

TraitName = Literal["sag", "rebound", "upright", "slowing", "contact", "energy", "exchange", "solidity", "same_fall"]


@dataclass(frozen=True)
class Paths:
    times: Array
    places: Array
    """Samples × (x, y) of each body in turn, with y down."""
    trust: Array
    width: float
    """Of the largest body."""

    def first(self, count: int) -> "Paths":
        kept = slice(count)
        return replace(self, times=self.times[kept], places=self.places[kept], trust=self.trust[kept])


class Trait(NamedTuple):
    """Something that the law demands and a small residual doesn't prove. More is better."""

    name: TraitName
    measured: float
    text: str


@dataclass(frozen=True)
class Fit:
    times: Array
    trust: Array
    measured: Array
    """Samples × coordinates: those that the law speaks of."""
    curve: Curve
    traits: list[Trait]


def _fitted(paths: Paths, measured: Array, curve: Curve, *traits: Trait) -> Fit:
    return Fit(paths.times, paths.trust, measured, curve, list(traits))


def _spent(times: Array, start: float, end: float = np.inf) -> Array:
    spent: Array = np.maximum(np.minimum(times, end) - start, 0)
    return spent


def _braking(spent: Array, stopping: float) -> Array:
    """Distance from a speed of 1, under friction that takes so long to stop it."""
    sliding = np.minimum(spent, stopping)
    distance: Array = sliding - sliding**2 / (2 * stopping)
    return distance


def _straightened(points: Array) -> Array:
    """Along and across the line that the points lie nearest to."""
    centred = points - points.mean(axis=0)
    straightened: Array = centred @ np.linalg.svd(centred, full_matrices=False)[2].T
    return straightened


def _unrolled(points: Array) -> Array:
    """Along and across the circle that the points lie nearest to, or the line if they hardly bend."""
    along, across = (flat := _straightened(points)).T
    terms = np.column_stack([np.ones_like(along), along, along**2 + across**2])
    _, tilt, bend = np.linalg.lstsq(terms, across, rcond=None)[0]
    if abs(bend) * np.ptp(along) < 0.01:
        return flat
    sideways, outwards = along + tilt / (2 * bend), np.sign(bend) * (1 / (2 * bend) - across)
    radii, angles = np.hypot(sideways, outwards), np.arctan2(sideways, outwards)
    is_loop = np.ptp(angles) > 1.1 * np.pi
    return flat if is_loop else np.column_stack([radii.mean() * angles, radii])


def _first_flight(paths: Paths) -> Paths:
    """Until just before the last body's landing. How it then bounces or rolls is another law's business."""
    landings = []
    for depth in paths.places[:, 1::2].T:
        landed = (depth >= depth.min() + 0.85 * np.ptp(depth)) & (
            np.diff(depth, append=-np.inf) <= 0.003 * np.ptp(depth)
        )
        landings.append(next((int(n) for n in np.flatnonzero(landed) if n > depth.argmin()), len(depth)))
    return paths.first(max(*landings, 8))


def _rebound(course: Array) -> Trait:
    back = float(np.abs(np.diff(course)).sum() / (np.ptp(course) + _TINY)) - 1
    return Trait("rebound", back, f"it comes back over {back:.2f} times its range")


def _upright(points: Array, towards: float = 1.0) -> Trait:
    across, down = np.ptp(points, axis=0)
    steepness = float(np.sign(towards) * down / np.hypot(across, down + _TINY))
    return Trait("upright", steepness, f"gravity's direction accounts for {steepness:.0%} of its range")


def _slowing(spent: float, stopping: float) -> Trait:
    lost = min(spent / stopping, 1)
    return Trait("slowing", lost, f"friction takes {lost:.0%} of its speed")


def projectile(paths: Paths) -> Fit:
    def shapes(times: Array, start: float) -> list[list[Array]]:
        flown = _spent(times, start)
        return [[flown], [flown, flown**2]]

    paths = _first_flight(paths)
    curve = fit_curve(shapes, paths.times, paths.places, paths.trust, _RELEASE)
    flight = np.ptp(_spent(paths.times, *curve.parameters))
    sag = float(curve.weights[1][1] * flight**2 / 4 / (np.hypot(*np.ptp(paths.places, axis=0)) + _TINY))
    return _fitted(paths, paths.places, curve, Trait("sag", sag, f"gravity bends the path by {sag:.1%} of its range"))


def drop_and_launch(paths: Paths) -> Fit:
    def shapes(times: Array, start: float) -> list[list[Array]]:
        flown = _spent(times, start)
        return [[flown], [flown**2]] * 2

    paths = _first_flight(paths)
    curve = fit_curve(shapes, paths.times, paths.places, paths.trust, _RELEASE)
    slower, faster = sorted(weights[0] for weights in curve.weights[1::2])
    alike = float(slower / (abs(faster) + _TINY))
    trait = Trait("same_fall", alike, f"one body falls {alike:.0%} as fast as the other")
    return _fitted(paths, paths.places, curve, trait)


def _oscillation(paths: Paths, measured: Array, *traits: Trait) -> Fit:
    def shapes(times: Array, start: float, cycles: float, damping: float, quickening: float) -> list[list[Array]]:
        spent = _spent(times, start)
        fading = np.exp(-damping * spent)
        # A wide swing is slower than a narrow one, by the square of its width.
        phase = 2 * np.pi * cycles * (spent - quickening * (1 - fading**2) / (2 * damping))
        return [[fading * np.cos(phase), fading * np.sin(phase)], []]

    even = np.interp(np.linspace(0, 1, len(paths.times)), paths.times, measured[:, 0])
    peak = max(np.abs(np.fft.rfft(even - even.mean(), 8 * len(even))).argmax() / 8, 0.7)
    cycles = (0.2, peak - 0.3, peak, peak + 0.3, 1.5 * peak, 3 * peak + 3)
    ranges = _RELEASE, cycles, (1e-3, 0.3, 3, 40), (0, 1e-4, 0.08)
    curve = fit_curve(shapes, paths.times, measured, paths.trust, *ranges)
    return _fitted(paths, measured, curve, _rebound(curve.at(paths.times)[:, 0]), *traits)


def pendulum(paths: Paths) -> Fit:
    return _oscillation(paths, _unrolled(paths.places))


def spring(paths: Paths) -> Fit:
    return _oscillation(paths, _straightened(paths.places), _upright(paths.places))


def bounce(paths: Paths) -> Fit:
    def shapes(times: Array, start: float, fall: float, restitution: float) -> list[list[Array]]:
        spent, speeds = _spent(times, start), restitution ** np.arange(40)
        landings = fall * (2 * np.cumsum(speeds) - 1)
        hop = np.minimum(np.searchsorted(landings, spent), len(speeds) - 1)
        apex = landings[hop] - fall * speeds[hop]
        return [[spent], [-np.maximum(speeds[hop] ** 2 - ((spent - apex) / fall) ** 2, 0)]]

    landing = max(_first_flight(paths).times[-1], 0.02)
    falls = (0.005, *np.linspace(0.6, 1.1, 6) * landing, 1.2)
    starts = (-0.3, *np.array([0, 0.2, 0.4]) * landing, 0.7)
    restitutions = (0, *np.linspace(0.25, 0.95, 8), 1)
    curve = fit_curve(shapes, paths.times, paths.places, paths.trust, starts, falls, restitutions)
    traits = _rebound(curve.at(paths.times)[:, 1]), _upright(paths.places * (0, 1), curve.weights[1][0])
    return _fitted(paths, paths.places, curve, *traits)


def incline(paths: Paths) -> Fit:
    def shapes(times: Array, start: float, foot: float, stopping: float) -> list[list[Array]]:
        descent = _spent(times, start, foot) ** 2
        return [[descent, _braking(_spent(times, foot), stopping)], [descent]]

    curve = fit_curve(shapes, paths.times, paths.places, paths.trust, _RELEASE, _ARRIVAL, _STOPPING)
    sag = float((paths.places[-1, 1] - paths.places[0, 1]) / (np.hypot(*np.ptp(paths.places, axis=0)) + _TINY))
    return _fitted(paths, paths.places, curve, Trait("sag", sag, f"it descends by {sag:.0%} of its range"))


def skid(paths: Paths) -> Fit:
    def shapes(times: Array, start: float, stopping: float) -> list[list[Array]]:
        return [[_braking(_spent(times, start), stopping)], []]

    measured = _straightened(paths.places)
    curve = fit_curve(shapes, paths.times, measured, paths.trust, _RELEASE, _STOPPING)
    start, stopping = curve.parameters
    return _fitted(paths, measured, curve, _slowing(paths.times[-1] - max(start, paths.times[0]), stopping))


def _on_one_track(paths: Paths) -> tuple[Array, tuple[float, ...]]:
    """Along and across the track for each body, and the range of times for the impact."""
    measured = _straightened(paths.places.reshape(-1, 2)).reshape(-1, 4)
    gaps = np.abs(measured[:, 0] - measured[:, 2])
    touching = float(np.clip(paths.times[np.argmax(gaps <= gaps.min() + 0.02 * np.ptp(gaps))], 0.06, 0.94))
    return measured, (0.02, touching - 0.02, touching + 0.02, 0.98)


def _impact(curve: Curve, time: float, width: float) -> list[Trait]:
    """The masses are unknown, so momentum demands only that one body gains what way the other loses."""
    first, second = curve.at(np.array([time]))[0, ::2]
    before, after = (curve.velocity(time, side)[::2] * np.sign(second - first) for side in (-1, 1))
    restitution = float((after[1] - after[0]) / max(before[0] - before[1], 0.01 * np.abs(after).max(), _TINY))
    lost, gained = before[0] - after[0], after[1] - before[1]
    exchange = float(min(lost, gained) / max(abs(lost), abs(gained), _TINY))
    apart = float(abs(second - first) / width)
    parting = f"they part at {restitution:.2f} times the speed they met at"
    return [
        Trait("contact", 1 / max(apart, 1), f"their centres are {apart:.1f} widths apart at the impact"),
        Trait("energy", 1 / max(restitution, 1), parting),
        Trait("solidity", 1 + min(restitution, 0), parting),
        Trait("exchange", exchange, f"one body's change of speed is {exchange:.2f} of the other's, and opposite"),
    ]


def carts(paths: Paths) -> Fit:
    def shapes(times: Array, impact: float, start: float, *ends: float) -> list[list[Array]]:
        first, second = ([_spent(times, start, impact), _spent(times, impact, end)] for end in ends)
        return [first, [], second, []]

    measured, impacts = _on_one_track(paths)
    buffer = (0.7, 0.85, 1.0, 1.05)  # A cart may reach the end of its track, late in the clip.
    curve = fit_curve(shapes, paths.times, measured, paths.trust, impacts, _RELEASE, buffer, buffer)
    return _fitted(paths, measured, curve, *_impact(curve, curve.parameters[0], paths.width))


def blocks(paths: Paths) -> Fit:
    def shapes(times: Array, impact: float, start: float, approach: float, *stoppings: float) -> list[list[Array]]:
        before = _braking(_spent(times, start, impact), approach)
        first, second = ([before, _braking(_spent(times, impact), stopping)] for stopping in stoppings)
        return [first, [], second, []]

    measured, impacts = _on_one_track(paths)
    ranges = impacts, _RELEASE, (0.1, 2, 50), _STOPPING, _STOPPING
    curve = fit_curve(shapes, paths.times, measured, paths.trust, *ranges)
    impact, faster = curve.parameters[0], np.abs(curve.velocity(curve.parameters[0], 1)[::2]).argmax()
    slowing = _slowing(paths.times[-1] - impact, curve.parameters[3 + faster])
    return _fitted(paths, measured, curve, slowing, *_impact(curve, impact, paths.width))


class Rule(NamedTuple):
    fit: Callable[[Paths], Fit]
    bodies: int
    shape: str
    lands: bool = False
    """Whether the shape may end in a dead stop."""
    coordinates: tuple[str, ...] = ("Place along the path",)
    """What the fit's first coordinates are, for a plot."""


_IN_THE_PICTURE = ("Place across the picture", "Height")


RULES = {
    Law.PROJECTILE: Rule(projectile, 1, "a parabola, at a steady sideways speed", True, _IN_THE_PICTURE),
    Law.PENDULUM: Rule(pendulum, 1, "a swing along an arc, with one period, that never grows"),
    Law.SPRING: Rule(spring, 1, "an upright oscillation, with one period, that never grows"),
    Law.BOUNCE: Rule(
        bounce, 1, "free falls, each keeping the same share of the last one's height", False, _IN_THE_PICTURE
    ),
    Law.INCLINE: Rule(
        incline, 1, "steady acceleration down a slope, and steady slowing on the level", True, _IN_THE_PICTURE
    ),
    Law.SKID: Rule(skid, 1, "steady slowing along a line"),
    Law.CARTS: Rule(carts, 2, "steady speeds before and after one impact"),
    Law.BLOCKS: Rule(blocks, 2, "steady slowing before and after one impact", lands=True),
    Law.DROP_AND_LAUNCH: Rule(
        drop_and_launch, 2, "two free falls that keep level with each other", True, _IN_THE_PICTURE
    ),
}
