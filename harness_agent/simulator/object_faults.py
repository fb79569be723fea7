"""Faults that befall one thing, to plant in any clip.

The thing is a prop that is pinned to the scene from the start, so it moves with the camera and its truth is known.
It is larger for a stronger fault.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, product

import cv2
import numpy as np

from harness_agent.arrays import Array, Image
from harness_agent.simulator.faults import Fault, onset
from harness_agent.simulator.specimen import Planted, Specimen

_TRACKING_HEIGHT = 180
_SHORTEST_SECONDS, _WATCHED_SECONDS, _FADE_SECONDS = 0.9, 0.9, 0.5
_CLEARANCE = 0.2
"""From the edges and the case's target, in frame heights."""
_ASIDE = 0.4
"""How far off a double stands, in frame heights."""
_LEAST_CORNER = 4e-4
"""In the units of OpenCV's corner measure."""
_PAINTS = np.array([(255, 0, 200), (0, 255, 60), (0, 60, 255), (255, 230, 0), (0, 240, 255), (255, 20, 0)])


class _Stage:
    """A clip, with a place in its scene and the paints that are least like the scene."""

    def __init__(self, specimen: Specimen, places: Array, strength: float) -> None:
        frame = specimen.frames[onset(specimen)]
        self._height, self._half_side = len(frame), (0.02 + 0.06 * strength) * len(frame)
        self._inward = 1 if places[onset(specimen), 0] < frame.shape[1] / 2 else -1
        colours = cv2.resize(frame, (64, 36), interpolation=cv2.INTER_AREA).reshape(-1, 1, 3)
        self._paints = _PAINTS[np.argsort(-np.abs(colours - _PAINTS).max(axis=-1).min(axis=0))]

    def prop(self, frame: Image, place: Array, opacity: float = 1, aside: float = 0, paint: int = 0) -> Image:
        """Draw a box with a dark spot, some frame heights inward of a place."""
        centre, drawn = place + np.array([self._inward * aside * self._height, 0]), frame.copy()
        corners = centre + self._half_side * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
        colour = self._paints[paint]
        cv2.fillConvexPoly(drawn, (corners * 16).astype(np.int32), colour.tolist(), cv2.LINE_AA, 4)
        spot = (centre * 16).astype(int).tolist()
        cv2.circle(drawn, spot, round(7 * self._half_side), (colour // 2).tolist(), -1, cv2.LINE_AA, 4)
        blended: Image = cv2.addWeighted(drawn, opacity, frame, 1 - opacity, 0)
        return blended


Scene = Callable[[_Stage, Image, Array, float], Image]
"""From a frame, the place in it, and the seconds since the onset, which are negative before it."""


def _plant(specimen: Specimen, strength: float, scene: Scene, textured: bool = False) -> Planted | None:
    if specimen.duration < _SHORTEST_SECONDS or (places := _pin(specimen, textured)) is None:
        return None
    stage, start = _Stage(specimen, places, strength), onset(specimen)
    frames = [
        scene(stage, frame, place, (index - start) / specimen.fps)
        for index, (frame, place) in enumerate(zip(specimen.frames, places, strict=True))
    ]
    return Planted(frames, start / specimen.fps)


def _pin(specimen: Specimen, textured: bool) -> Array | None:
    """Where, in each frame, the calmest place is that stays in view around the onset."""
    scale, start = _TRACKING_HEIGHT / len(specimen.frames[0]), onset(specimen)
    small = [cv2.resize(frame, None, None, scale, scale, cv2.INTER_AREA) for frame in specimen.frames]
    grays, size = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in small], np.array(small[0].shape[1::-1])
    starts = np.array([*product(np.linspace(0.25, 0.75, 7), np.linspace(0.25, 0.75, 4))]) * size
    earlier = list(_track(grays[start::-1], starts))
    paths = np.array([*earlier[:0:-1], *_track(grays[start:], starts)])
    reach, margin = round(_WATCHED_SECONDS * specimen.fps), _CLEARANCE * _TRACKING_HEIGHT
    watched = slice(max(start - reach // 2, 0), start + reach)
    usable = (np.minimum(paths[watched], size - paths[watched]) > margin).all(axis=(0, 2))
    if target := specimen.case.expected.target_box:
        corner, opposite = np.reshape(target, (2, 2)) * size
        usable &= ((starts < corner - margin) | (starts > opposite + margin)).any(axis=1)

    def looks(number: int) -> Array:
        views = zip(grays[watched], paths[watched, number].tolist(), strict=True)
        return np.array([cv2.getRectSubPix(gray, (49, 49), place) for gray, place in views])

    if textured:
        corners = [np.median(cv2.cornerMinEigenVal(looks(it)[0], 5)) if usable[it] else 0 for it in range(len(starts))]
        return paths[:, np.argmax(corners)] / scale if max(corners) > _LEAST_CORNER else None
    calmest = min(np.flatnonzero(usable).tolist(), key=lambda number: looks(number).std(axis=0).mean(), default=None)
    return None if calmest is None else paths[:, calmest] / scale


def _track(grays: Sequence[Image], points: Array) -> Iterator[Array]:
    """Points by Lucas-Kanade. Those that it loses, as outside the frame, move as most of the others do."""
    yield (points := points.astype(np.float32))
    for gray, following in pairwise(grays):
        moved, found, _ = cv2.calcOpticalFlowPyrLK(gray, following, points, None, winSize=(41, 41))
        moves, found = moved - points, found.ravel() > 0
        found &= (np.minimum(points, gray.shape[::-1] - points) > 10).all(axis=1)
        moves[~found] = np.median(moves[found], axis=0) if found.any() else 0
        yield (points := points + moves)


def vanishing_object(specimen: Specimen, strength: float) -> Planted | None:
    return _plant(specimen, strength, lambda stage, frame, place, time: stage.prop(frame, place, float(time < 0)))


def fading_object(specimen: Specimen, strength: float) -> Planted | None:
    def fade(stage: _Stage, frame: Image, place: Array, time: float) -> Image:
        return stage.prop(frame, place, float(np.clip(1 - time / _FADE_SECONDS, 0, 1)))

    return _plant(specimen, strength, fade)


def appearing_object(specimen: Specimen, strength: float) -> Planted | None:
    return _plant(specimen, strength, lambda stage, frame, place, time: stage.prop(frame, place, float(time >= 0)))


def doubled_object(specimen: Specimen, strength: float) -> Planted | None:
    def double(stage: _Stage, frame: Image, place: Array, time: float) -> Image:
        return stage.prop(stage.prop(frame, place, aside=_ASIDE), place, float(time >= 0))

    return _plant(specimen, strength, double)


def changed_identity(specimen: Specimen, strength: float) -> Planted | None:
    return _plant(specimen, strength, lambda stage, frame, place, time: stage.prop(frame, place, paint=int(time >= 0)))


def teleporting_object(specimen: Specimen, strength: float) -> Planted | None:
    """It also leaps farther for a stronger fault."""

    def leap(stage: _Stage, frame: Image, place: Array, time: float) -> Image:
        return stage.prop(frame, place, aside=0 if time < 0 else 0.1 + 0.3 * strength)

    return _plant(specimen, strength, leap)


def wobbling_object(specimen: Specimen, strength: float) -> Planted | None:
    """A part of the scene itself sways like jelly. A plain surface looks the same however it bends, so gives None."""

    def wobble(_: _Stage, frame: Image, place: Array, time: float) -> Image:
        if time < 0:
            return frame
        y, x = np.indices(frame.shape[:2], np.float32)
        across, down = (x - float(place[0])) / len(frame), (y - float(place[1])) / len(frame)
        reach = np.exp(-(((across**2 + down**2) / (0.15 + 0.2 * strength) ** 2) ** 2))
        sway = 0.014 * len(frame) * reach * math.sin(2 * math.pi * 1.7 * time)
        sources = x + sway * np.sin(25 * down), y + sway * np.cos(25 * across)
        bent: Image = cv2.remap(frame, *sources, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        return bent

    return _plant(specimen, strength, wobble, textured=True)


OBJECT_FAULTS: dict[str, Fault] = {
    fault.__name__: fault
    for fault in (
        vanishing_object,
        fading_object,
        appearing_object,
        doubled_object,
        changed_identity,
        teleporting_object,
        wobbling_object,
    )
}
