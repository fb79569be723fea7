"""Following the bodies that move before a nearly fixed camera, to a fraction of a pixel."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array, Box, Image, Spool
from harness_agent.tools.change import Look, scene_change
from harness_agent.tools.steady import steadied
from harness_agent.tools.templates import Template, templates
from harness_agent.tools.workbench import Workbench

_RATE = 30.0
_SEED_FRAMES = 11
_TRIES = 3
"""Templates tried for each body wanted: the others are shadows, and pieces of bodies that touch."""
_LOST, _FOUND = 0.5, 0.2
"""Shares of the body's contrast left unexplained: above the first it is lost, and below the second found again."""
_FAIR_MISMATCH = 0.07
"""A whole body matches better than this throughout. A piece of two bodies, or of the gap between them, does not."""
_EDGE = 10
"""Grey levels between a floor and the wall behind it, at least."""
_LEAST_TRAVEL = 3.0
"""Pixels. Less is the wavering of something that stands still."""


@dataclass(frozen=True)
class Body:
    places: Array
    """For each sample, its centre in pixels; NaN where it isn't seen."""
    mismatch: Array
    """For each sample, the share of its contrast that the best match leaves unexplained."""
    size: tuple[int, int]

    @property
    def seen(self) -> Array:
        seen: Array = np.isfinite(self.places[:, 0])
        return seen

    @property
    def travel(self) -> float:
        """The diagonal of the box around its path, in pixels."""
        return float(np.hypot(*np.ptp(self.places[self.seen], axis=0))) if self.seen.any() else 0.0

    @property
    def match(self) -> float:
        return float(1 - self.mismatch[self.seen].mean())

    def box(self, sample: int, frame_size: tuple[int, int]) -> Box:
        centre, half = self.places[sample] + 0.5, np.array(self.size) / 2
        left, top, right, bottom = (np.concatenate([centre - half, centre + half]) / np.tile(frame_size, 2)).tolist()
        return left, top, right, bottom


@dataclass(frozen=True)
class Bodies:
    indices: list[int]
    times: Array
    bodies: list[Body]
    confidence: float

    def summary(self) -> dict[str, Any]:
        return {
            "samples": len(self.indices),
            "travel_pixels": [body.travel for body in self.bodies],
            "seen_share": [body.seen.mean() for body in self.bodies],
        }


def moving_bodies(bench: Workbench, count: int) -> Bodies:
    """The paths of the most distinct things that move, up to `count` of them."""
    clip, steady, change = bench.clip, bench.call(steadied), bench.call(scene_change)
    indices = clip.sample(_RATE)
    if not change.swept.any():
        return Bodies(indices, clip.stamps[indices], [], change.confidence)
    views = Spool()
    for index in indices:
        views.append(cv2.GaussianBlur(steady.view(index), (3, 3), 0.7))
    # Evenly spaced frames could all catch an oscillation at one phase.
    spacing = np.cumsum([0, *np.random.default_rng(0).uniform(0.6, 1.4, _SEED_FRAMES - 1)])
    seeds = np.unique(np.round(spacing / spacing[-1] * (len(indices) - 1)).astype(int))
    unswept = cv2.distanceTransform((~change.swept).astype(np.uint8), cv2.DIST_L2, 3)
    found: list[tuple[float, Body]] = []
    tries = 0
    for template in templates({int(seed): views[seed] for seed in seeds}, change.swept):
        if any(_accounts_for(body, template) for _, body in found):
            continue
        body = _follow(template, views, unswept)
        if body.travel >= _LEAST_TRAVEL:
            found.append((template.merit * body.seen.mean() * np.exp((body.match - 1) / _FAIR_MISMATCH), body))
        if (tries := tries + 1) == _TRIES * count:
            break
    bodies = list(_distinct([body for _, body in sorted(found, key=lambda pair: -pair[0])]))[:count]
    confidence = float(np.mean([body.match for body in bodies])) if bodies else change.confidence
    return Bodies(indices, clip.stamps[indices], bodies, confidence)


def _accounts_for(body: Body, template: Template) -> bool:
    """Whether a template shows a body that is already followed well."""
    inside = np.abs(body.places[template.sample] - template.centre) <= np.array(body.size) / 2
    return bool(inside.all() and np.quantile(body.mismatch[body.seen], 0.75) < _FOUND)


def _distinct(bodies: list[Body]) -> Iterator[Body]:
    """Those that don't just ride on an earlier one."""
    for number, body in enumerate(bodies):
        gaps = [(body.places - other.places)[body.seen & other.seen] for other in bodies[:number]]
        spreads = [np.hypot(*np.subtract(*np.quantile(gap, [0.9, 0.1], axis=0))) for gap in gaps if len(gap)]
        if all(spread > _LEAST_TRAVEL for spread in spreads):
            yield body


def _follow(template: Template, views: Spool, unswept: Array) -> Body:
    """Both ways from the template's own frame, looking near where the body is heading, and then further."""
    places, mismatch = np.full((len(views), 2), np.nan), np.ones(len(views))
    for samples in (range(template.sample, len(views)), range(template.sample, -1, -1)):
        last, velocity, held = template.centre, np.zeros(2), True
        for sample in samples:
            view, reach = views[sample], 6 + max(template.size) / 2 + 2 * np.hypot(*velocity)
            place, error = _search(template, view, unswept, last + velocity, reach) if held else (last, 1.0)
            if error > _FOUND:
                far, far_error = _search(template, view, unswept, last + velocity, max(view.shape) / 3)
                if far_error < min(_FOUND, error - 0.1) and _is_swept(far, unswept):
                    place, error = far, far_error
            if held := error < (_LOST if _is_swept(place, unswept) else _FAIR_MISMATCH):
                velocity = np.clip(place - last, -reach / 2, reach / 2)
                places[sample], mismatch[sample], last = place, error, place
    return Body(places, mismatch, template.size)


def _is_swept(place: Array, unswept: Array) -> bool:
    """Whether anything ever moves there. Elsewhere a fair match is a floor of a like colour, not the body."""
    x, y = np.clip(place.round(), 0, np.subtract(unswept.shape[::-1], 1)).astype(int)
    return bool(unswept[y, x] < _LEAST_TRAVEL)


def _search(template: Template, view: Image, unswept: Array, expected: Array, reach: float) -> tuple[Array, float]:
    shape = np.array(template.weights.shape[::-1])
    corner = np.clip(expected - template.offset, 0, view.shape[1::-1] - shape)
    left, top = np.maximum(corner - reach, 0).astype(int)
    right, bottom = (corner + reach + shape + 1).astype(int)
    errors = template.errors(view[top:bottom, left:right])
    rows, columns = errors.shape
    across, down = np.arange(columns) + left, np.arange(rows) + top
    x, y = np.round(template.offset).astype(int)
    # A look-alike that never moves, or that is far from where the body was heading, must match much better to win.
    idle = 0.4 * np.minimum(unswept[top + y : top + y + rows, left + x : left + x + columns] / min(shape), 1)
    doubt = idle + 0.2 * np.hypot(across - corner[0], down[:, None] - corner[1]) / reach
    row, column = np.unravel_index((errors + doubt).argmin(), errors.shape)
    while 0 < row < rows - 1 and 0 < column < columns - 1:
        near = errors[row - 1 : row + 2, column - 1 : column + 2]
        if near[1, 1] <= near.min():
            place = np.add((across[column] + _vertex(near[1]), down[row] + _vertex(near[:, 1])), template.offset)
            return place, max(float(near[1, 1]), 0)
        row, column = np.add((row - 1, column - 1), np.unravel_index(near.argmin(), near.shape))
    return expected, 1.0  # The best match lies beyond the edge.


def _vertex(errors: Array) -> float:
    """Where the parabola through three values is lowest, from the middle one."""
    return float((errors[0] - errors[2]) / (2 * (errors[0] - 2 * errors[1] + errors[2]) + 1e-9))


@dataclass(frozen=True)
class Obstacle:
    share: float
    """How much of the backdrop ahead of the place differs from the backdrop behind it."""
    confidence: float
    """The share of that backdrop which is inside the picture."""

    def summary(self) -> dict[str, Any]:
        return {"differing_share": self.share}


def obstacle_at(bench: Workbench, box: Box, heading: tuple[float, float]) -> Obstacle:
    """Whether the first frame shows anything that could stop a body at a place, given its unit heading."""
    frame, size = bench.clip.frames[0], np.array(bench.clip.size)
    low, high = np.reshape(box, (2, 2)) * size
    side = int(max(high - low)) + 2
    ahead, behind = ((low + high) / 2 + way * side * np.array(heading) for way in (0.8, -0.4))
    front, back = (Look(cv2.getRectSubPix(frame, (side, side), tuple(centre.tolist()))) for centre in (ahead, behind))
    inside = np.clip(np.minimum(ahead, size - ahead) / side + 0.5, 0, 1).prod()
    return Obstacle(float(np.mean(front.excess(back) > _EDGE)), float(inside))
