"""Leaps: a thing that is suddenly somewhere else, with nothing like that speed before or after."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array, Box, Span
from harness_agent.tools.flow import CELL, in_frame, lengths, pixel_grid, sample
from harness_agent.tools.following import SHRINK, Film, Trail, difference, film_of, follow, thinned
from harness_agent.tools.patches import lost_patches, standing_out, stirred
from harness_agent.tools.workbench import Workbench

_LEAST_PIXELS = 2.5
"""A smaller step out of line is an error of the flow."""
_LEAST_AREA = 12
_LEAST_THICKNESS = 2.0
_NEIGHBOURHOOD = 4
_SPIKE = 1.1
"""How many times more of its neighbourhood must change in a leap than in the steps beside it."""
_AROUND = 2
"""Steps that are compared on each side."""
_UNSEEN_CHANGE = 25.0
"""Grey levels. A thing that goes must leave its place changed by this much."""


@dataclass(frozen=True)
class Leap:
    span: Span
    frames: tuple[int, int]
    boxes: tuple[Box, Box]
    distance: float
    """In frame diagonals, beyond the motion of the picture as a whole."""
    suddenness: float
    """How many times farther it goes than at its greatest speed just before or after."""
    likeness: float
    """1 if what arrives is just what left, and 0 if it is as unlike as what is left behind."""


@dataclass(frozen=True)
class Leaps:
    leaps: list[Leap]
    """Several may be views of one event."""
    confidence: float

    def summary(self) -> dict[str, Any]:
        return {"leaps": len(self.leaps), "longest": max((leap.distance for leap in self.leaps), default=0)}


def find_leaps(bench: Workbench) -> Leaps:
    """Things that cover far more ground in one step than in the steps before and after."""
    film, lost = bench.call(film_of), bench.call(lost_patches).patches
    long = [(it.start, it.points) for it in lost if it.end == it.start + 1 and it.thickness >= _LEAST_THICKNESS]
    suspects = [*long, *_flow_spikes(film)]
    return Leaps([leap for start, points in suspects if (leap := _examine(film, start, points))], film.confidence)


def _flow_spikes(film: Film) -> Iterator[tuple[int, Array]]:
    """Short leaps, which the flow follows."""
    for step in range(1, len(film) - 2):
        moves = film.motion(step, step + 1)
        if np.ptp(moves[..., 0]) + np.ptp(moves[..., 1]) < _LEAST_PIXELS:
            continue
        cells, seconds = pixel_grid(*moves.shape[1::-1]), np.diff(film.times[step - 1 : step + 3]).tolist()
        before = -film.motion(step, step - 1) * (seconds[1] / seconds[0])
        after = sample(film.motion(step + 1, step + 2), cells + moves * (SHRINK / CELL)) * (seconds[1] / seconds[2])
        spike = moves - np.clip(moves, np.minimum(before, after), np.maximum(before, after))
        far = cv2.erode((lengths(spike) > _LEAST_PIXELS).view(np.uint8), None)
        if not 0 < far.mean() < 0.3:  # If everything leaps, it is the camera.
            continue
        _, labels, sizes, _ = cv2.connectedComponentsWithStats(far)
        region = cv2.resize((labels == 1 + sizes[1:, cv2.CC_STAT_AREA].argmax()).view(np.uint8), film.size)
        points = pixel_grid(*film.size)[region > 0]
        points = points[_vacated(film, step, points) > _UNSEEN_CHANGE]
        if len(points) >= _LEAST_AREA:
            yield step, thinned(points, 100)


def _vacated(film: Film, step: int, points: Array) -> Array:
    """How much the scene changes at some points, if they are taken to move with the picture."""
    later = sample(film.frames[step + 1], points + film.drift(step, step + 1))
    return difference(sample(film.frames[step], points).astype(np.float32), later)


def _examine(film: Film, start: int, points: Array) -> Leap | None:
    if not 0 < start < len(film) - 2:
        return None
    stirring = [stirred(film, step, points, _NEIGHBOURHOOD).sum() for step in (start - 1, start, start + 1)]
    if stirring[1] <= _SPIKE * max(stirring[0], stirring[2]):
        return None
    # Otherwise it is a piece of background, which turns up again where a moving thing was.
    if standing_out(film.frames[start], points) < standing_out(
        film.frames[start + 1], points + film.drift(start, start + 1)
    ):
        return None
    onward = follow(film, points, start, start + 1)
    if len(onward.positions) < 2 or not in_frame(onward.points, film.size, 1).all():
        return None
    vacated = float(_vacated(film, start, points).mean())
    likeness = _likeness(onward, vacated)
    distance = _travel(film, onward.points, onward.positions)[0]
    if vacated < _UNSEEN_CHANGE or likeness < 0.5 or distance < _LEAST_PIXELS:
        return None
    if _vacated(film, start, onward.points[1] - film.drift(start, start + 1)).mean() < vacated / 3:
        return None  # Nothing has arrived: a place that was covered merely looks like another.
    halfway = [sample(film.frames[position], onward.points.mean(axis=0)) for position in onward.positions]
    if max(difference(onward.colours[0], seen).mean() for seen in halfway) < vacated / 2:
        return None  # A plain body that slides loses a strip behind and gains one in front.
    seconds, usual = film.times[start + 1] - film.times[start], [0.5]
    for side, (position, way) in enumerate(((start, -1), (start + 1, 1))):
        end = int(np.clip(position + way * _AROUND, 0, len(film) - 1))
        trail = follow(film, onward.points[side], position, end)
        if len(trail.positions) < 2:
            return None
        usual += list(
            _travel(film, trail.points, trail.positions) * seconds / np.abs(np.diff(film.times[trail.positions]))
        )
        likeness = min(likeness, _likeness(trail, vacated))
    return Leap(
        span=(float(film.times[start]), float(film.times[start + 1])),
        frames=(film.indices[start], film.indices[start + 1]),
        boxes=(film.box_of(onward.points[0]), film.box_of(onward.points[1])),
        distance=float(distance / np.hypot(*film.size)),
        suddenness=float(distance / max(usual)),
        likeness=likeness,
    )


def _likeness(trail: Trail, vacated: float) -> float:
    """Over a trail's first step. The median, since a thing's rim never lands on the same fraction of a pixel."""
    return 1 - float(np.median(difference(*trail.colours[:2]))) / max(vacated, 1)


def _travel(film: Film, points: Array, positions: list[int]) -> Array:
    """For each step of a trail, how far it goes against the picture as a whole."""
    drifts = [film.drift(*pair) for pair in pairwise(positions)]
    travelled: Array = np.hypot(*(np.median(np.diff(points, axis=0), axis=1) - drifts).T)
    return travelled
