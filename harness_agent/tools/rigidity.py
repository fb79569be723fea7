"""Whether solid things keep their shape: the scene as a whole, and each textured surface in it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array, Box
from harness_agent.tools.flow import CELL, in_frame, lengths, optical_flow, pixel_grid, sample
from harness_agent.tools.following import SHRINK, Film, film_of, thinned
from harness_agent.tools.patches import Patch, lost_patches
from harness_agent.tools.workbench import Workbench

_CORNER = 1.5
"""Grey levels a pixel in the weakest direction. Below it, the flow's shape is a guess."""
_WINDOW_SECONDS = 0.75
_POINTS = 120
_LEAST_TEXTURED = 0.12
"""Of the frame. With less, a few moving bodies would be taken for the scene."""
_SCENE_PERCENTILE = 60
"""Whatever moves by itself may hold the rest of the points."""
_MEMORY_SECONDS = 0.5
_SURFACE = (7, 7)
"""Cells. Over this much of a rigid surface, the flow is nearly planar."""
_REACH = 5
"""Cells. Wobble is averaged this far around a place."""
_BODY_THICKNESS = 3.0


@dataclass(frozen=True)
class SceneStrain:
    spans: Array
    """The start and end of each window that has enough to follow."""
    errors: Array
    """How far points stray from where any rigid scene could put them, in frame diagonals a second."""
    confidence: float

    def summary(self) -> dict[str, Any]:
        return {"windows": len(self.errors), "mean_error": self.errors.mean() if len(self.errors) else None}


def scene_strain(bench: Workbench) -> SceneStrain:
    """How far the flow breaks the epipolar geometry of a rigid scene, window by window."""
    flow, film, spans, errors = bench.call(optical_flow), bench.call(film_of), [], []
    marks = np.linspace(0, film.times[-1], max(round(film.times[-1] / _WINDOW_SECONDS), 1) + 1)
    for start, end in pairwise(dict.fromkeys(map(film.at, marks))):
        moves = film.motion_over(start, end)
        here = (pixel_grid(*moves.shape[1::-1]) + 0.5) * (CELL / SHRINK) - 0.5
        usable = (flow[start].corner > _CORNER) & in_frame(here + moves, film.size, 2)
        if usable.mean() >= _LEAST_TEXTURED:
            error = _epipolar_error(thinned(here[usable], _POINTS), thinned((here + moves)[usable], _POINTS))
            spans.append(film.times[[start, end]])
            errors.append(error / np.hypot(*film.size) / max(np.ptp(spans[-1]), _WINDOW_SECONDS))
    return SceneStrain(np.reshape(spans, (-1, 2)), np.array(errors), film.confidence)


def _epipolar_error(here: Array, there: Array) -> float:
    still = float(np.percentile(np.hypot(*(there - here).T), _SCENE_PERCENTILE))
    if still < 0.05:  # Pixels. A still picture has no epipolar geometry, and needs none.
        return 0.0
    fundamental, _ = cv2.findFundamentalMat(
        here, there, cv2.FM_LMEDS, maxIters=100, ransacReprojThreshold=1, confidence=0.99
    )
    if fundamental is None:  # Exactly planar motion fits too many.
        return 0.0
    lines = cv2.computeCorrespondEpilines(here, 1, fundamental[:3])[:, 0]
    distances = np.abs((lines[:, :2] * there).sum(axis=1) + lines[:, 2])
    return min(float(np.percentile(distances, _SCENE_PERCENTILE)), still)


@dataclass(frozen=True)
class Wobble:
    times: Array
    amounts: Array
    """At each time, the most bending that any surface has lately done and undone, in frame diagonals."""
    boxes: list[Box]
    overall: Array
    """At each time, the same on average over the frame."""
    confidence: float

    def summary(self) -> dict[str, Any]:
        return {"most": self.amounts.max(initial=0)}


def surface_wobble(bench: Workbench) -> Wobble:
    """Bending that comes and goes in surfaces whose texture the flow follows all the while."""
    flow, film = bench.call(optical_flow), bench.call(film_of)
    amounts, boxes, overall, history = [], [], [], np.zeros(1, np.float32)
    bodies = _moving_bodies(film, bench.call(lost_patches).patches)
    new_commands = {int(np.searchsorted(film.times, start + 1e-6)) - 1 for start, _ in bench.chunks[1:]}
    for number, seconds in enumerate(np.diff(film.times)):
        step = flow[number]
        trusted = (step.followed & (step.corner > _CORNER)).astype(np.float32)
        for left, top, right, bottom in bodies[number]:
            trusted[top:bottom, left:right] = 0
        bend = _bend(film.motion(number, number + 1), step.gradient)
        if number in new_commands:  # Parallax reverses with the camera, and that is no wobble.
            history, bend = history * 0, bend * 0
        latest = cv2.merge([bend, lengths(bend)])
        history = (history * np.float32(np.exp(-seconds / _MEMORY_SECONDS)) + latest) * cv2.merge([trusted] * 3)
        undone = cv2.medianBlur(history[..., 2] - lengths(history[..., :2]), 5)
        _, most, _, (x, y) = cv2.minMaxLoc(cv2.blur(undone, (2 * _REACH + 1,) * 2, borderType=cv2.BORDER_CONSTANT))
        rows, columns = undone.shape
        overall.append(undone.mean() / np.hypot(*film.size))
        amounts.append(most / np.hypot(*film.size))
        boxes.append(((x - _REACH) / columns, (y - _REACH) / rows, (x + _REACH + 1) / columns, (y + _REACH + 1) / rows))
        history = sample(history, pixel_grid(columns, rows) + film.motion(number + 1, number) * (SHRINK / CELL))
    return Wobble(film.times[1:], np.array(amounts), boxes, np.array(overall), film.confidence)


def _bend(moves: Array, gradient: Array) -> Array:
    """How the flow departs from a plane. Beside a body on a plain ground it is a guess, so contrast gets a say."""
    weights = cv2.merge([gradient**2] * 2)
    plain = moves - cv2.blur(moves, _SURFACE)
    weighted = moves - cv2.blur(moves * weights, _SURFACE) / (cv2.blur(weights, _SURFACE) + 0.01)
    return np.where(np.abs(plain) < np.abs(weighted), plain, weighted)


def _moving_bodies(film: Film, patches: list[Patch]) -> list[list[Array]]:
    """For each step, boxes of cells where something covers and uncovers its ground: it swings, and doesn't wobble."""
    bodies: list[list[Array]] = [[] for _ in film.times]
    for patch in patches:
        if patch.thickness >= _BODY_THICKNESS:
            places = np.vstack([patch.points, patch.points + patch.shift]) * (SHRINK / CELL)
            box = np.maximum([*places.min(axis=0) - _REACH, *places.max(axis=0) + _REACH], 0).astype(int)
            start, end = sorted(film.times[[patch.start, patch.end]])
            for step in range(film.at(start - _MEMORY_SECONDS / 2), film.at(end + _MEMORY_SECONDS / 2) + 1):
                bodies[step].append(box)
    return bodies
