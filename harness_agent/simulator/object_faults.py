"""Faults that befall one thing, to plant in any clip: the most striking thing that stays in view is picked."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from harness_agent.arrays import Array, Image
from harness_agent.simulator.faults import Fault, onset
from harness_agent.simulator.specimen import Planted, Specimen

_SEARCH_HEIGHT = 180
_RADII = (0.06, 0.09, 0.13, 0.17)
"""Of the frame's height."""
_LEAST_CONTRAST = 15
_COMMON = 0.02
"""A colour that fills this share of the frame marks no one thing."""
_SHORTEST_SECONDS, _WATCHED_SECONDS = 0.9, 1.0
_LEAST_DISTINCTNESS = 14
_LEAST_LIKENESS = 0.8
_CLEARANCE = 0.17
"""From the edges, as a share of the frame's height."""
_LEAST_CORNER = 4e-4
"""In the units of OpenCV's corner measure."""
_FADE_SECONDS = 0.5
_PAINTS = np.array([(255, 0, 200), (0, 255, 60), (0, 60, 255), (255, 230, 0)], np.float32)


class Thing(NamedTuple):
    centre: Array
    radius: float

    def moved(self, radii: float, frame: Image) -> "Thing":
        """The place some radii to one side, toward the middle of the frame."""
        way = 1 if self.centre[0] < frame.shape[1] / 2 else -1
        return Thing(self.centre + np.array([way * radii * self.radius, 0]), self.radius)


Spoil = Callable[[Image, Thing, Thing, float], Image]
"""From a frame, the thing in it, the thing at the onset, and the seconds since then."""


def _plant(specimen: Specimen, spoil: Spoil, textured: bool = False) -> Planted | None:
    start = onset(specimen)
    if specimen.duration < _SHORTEST_SECONDS or not (track := _pick_thing(specimen, start, textured)):
        return None
    spoiled = [
        spoil(frame, thing, track[0], count / specimen.fps)
        for count, (frame, thing) in enumerate(zip(specimen.frames[start:], track, strict=False))
    ]
    return Planted([*specimen.frames[:start], *spoiled, *specimen.frames[start + len(track) :]], start / specimen.fps)


def _pick_thing(specimen: Specimen, start: int, textured: bool) -> list[Thing]:
    """Where it is in each frame from the onset until it leaves. It stays clear of the edges and the case's target."""
    scale = _SEARCH_HEIGHT / specimen.frames[0].shape[0]
    small = [cv2.resize(frame, None, None, scale, scale, cv2.INTER_AREA) for frame in specimen.frames[start:]]
    (height, width), watched = small[0].shape[:2], round(_WATCHED_SECONDS * specimen.fps)
    left, top, right, bottom = np.array(specimen.case.expected.target_box or (-1,) * 4) * (width, height, width, height)
    for thing in _striking_things(small[0]):
        (x, y), radius = thing
        if left - radius < x < right + radius and top - radius < y < bottom + radius:
            continue
        if _distinctness(small[0], thing) < _LEAST_DISTINCTNESS:
            continue
        if textured and not _on_texture(small[0], thing):
            continue
        early = list(_track(small[:watched], thing))
        looks = [_cut_out(frame, seen).astype(np.float32) for frame, seen in zip(small, early, strict=False)]
        likeness = min(cv2.matchTemplate(look, looks[0], cv2.TM_CCOEFF_NORMED).item() for look in looks)
        clear = all(min(*seen.centre, *((width, height) - seen.centre)) > _CLEARANCE * height for seen in early)
        if clear and likeness > _LEAST_LIKENESS:
            return [Thing(seen.centre / scale, radius / scale) for seen in _track(small, thing)]
    return []


def _striking_things(frame: Image) -> Iterator[Thing]:
    """Blobs that differ from their surroundings on all sides but one, which may be what they stand on."""
    radii, contrasts = [share * len(frame) for share in _RADII], []
    for radius in radii:
        soft = cv2.GaussianBlur(frame, (0, 0), 0.3 * radius)
        ways = [1.3 * radius * np.array([math.cos(turn), math.sin(turn)]) for turn in np.arange(8) * math.pi / 4]
        gaps = [cv2.absdiff(soft, np.roll(soft, way.round().astype(int), (0, 1))).max(axis=-1) for way in ways]
        contrasts.append(np.sort(gaps, axis=0)[1])
    _, kinds, counts = np.unique(cv2.blur(frame, (7, 7)) // 40 @ (49, 7, 1), return_inverse=True, return_counts=True)
    contrast = np.array(contrasts) * (1 - 0.7 * np.minimum(counts[kinds] / kinds.size / _COMMON, 1))
    for _ in range(80):
        size, y, x = np.unravel_index(contrast.argmax(), contrast.shape)
        if contrast[size, y, x] < _LEAST_CONTRAST:
            return
        yield Thing(np.array([x, y], float), radii[size])
        for plane in contrast:
            cv2.circle(plane, (int(x), int(y)), round(radii[size]), 0, -1)


def _distinctness(frame: Image, thing: Thing) -> float:
    """Grey levels from its colours to any left near it once it is erased: low for a piece of something larger."""
    own = _cut_out(frame, thing, 0.6).reshape(-1, 1, 3)[::5].astype(np.int16)
    left = _cut_out(_erase(frame, thing), thing, 3)[::2, ::2].reshape(-1, 3)
    return float(np.abs(own - left).max(axis=-1).min(axis=1).mean())


def _on_texture(frame: Image, thing: Thing) -> bool:
    """A plain surface looks the same however it bends."""
    around = cv2.cvtColor(_cut_out(frame, Thing(thing.centre, 0.15 * len(frame))), cv2.COLOR_RGB2GRAY)
    return bool(np.median(cv2.cornerMinEigenVal(around, 5)) > _LEAST_CORNER)


def _track(frames: list[Image], thing: Thing) -> Iterator[Thing]:
    """By Lucas-Kanade, and at its last speed once it is at the edge, until it is wholly outside."""
    yield thing
    size, speed = np.array(frames[0].shape[1::-1]), np.zeros(2)
    grid = np.array([(x, y) for x in (-0.5, 0, 0.5) for y in (-0.5, 0, 0.5)]) * thing.radius
    for frame, following in pairwise(frames):
        if (clearance := min(*thing.centre, *(size - thing.centre))) < -2 * thing.radius:
            return
        points = (thing.centre + grid).astype(np.float32)
        moved, found, _ = cv2.calcOpticalFlowPyrLK(frame, following, points, None)
        if clearance > thing.radius and found.any():
            speed = np.median((moved - points)[found.ravel() > 0], axis=0)
        yield (thing := Thing(thing.centre + speed, thing.radius))


def _cut_out(frame: Image, thing: Thing, radii: float = 1.3) -> Image:
    side = 2 * math.ceil(radii * thing.radius) + 1
    patch: Image = cv2.getRectSubPix(frame, (side, side), np.clip(thing.centre, 0, np.array(frame.shape[1::-1]) - 1))
    return patch


def _paste(frame: Image, patch: Array, place: Thing, opacity: float = 1, radii: float = 1.3) -> Image:
    """Lay the disc in the middle of a patch over a place."""
    middle = (len(patch) - 1) / 2
    y, x = np.indices(patch.shape[:2]) - middle
    cover = (np.clip(radii * place.radius - np.hypot(x, y), 0, 1) * opacity).astype(np.float32)
    shift = np.column_stack([np.eye(2), place.centre - middle])
    layer, cover = (cv2.warpAffine(plane, shift, frame.shape[1::-1]) for plane in (patch.astype(np.uint8), cover))
    pasted: Image = cv2.blendLinear(layer, np.ascontiguousarray(frame), cover, 1 - cover)
    return pasted


def _erase(frame: Image, thing: Thing, opacity: float = 1) -> Image:
    patch, hole = _cut_out(frame, thing, 1.6), np.zeros((33, 33), np.uint8)
    cv2.circle(hole, (16, 16), 13, 1, -1)
    filled = cv2.inpaint(cv2.resize(patch, hole.shape, interpolation=cv2.INTER_AREA), hole, 3, cv2.INPAINT_TELEA)
    return _paste(frame, cv2.resize(filled, patch.shape[:2]), thing, opacity)


def _paint_unlike(frame: Image, thing: Thing) -> Array:
    colours = _cut_out(frame, thing, 3).reshape(-1, 1, 3)[::7]
    paint: Array = _PAINTS[np.abs(colours - _PAINTS).max(axis=-1).min(axis=0).argmax()]
    return paint


def vanishing_object(specimen: Specimen, strength: float) -> Planted | None:
    """It goes at once, and more completely for a stronger fault."""
    return _plant(specimen, lambda frame, thing, *_: _erase(frame, thing, 0.5 + 0.5 * strength))


def fading_object(specimen: Specimen, strength: float) -> Planted | None:
    def fade(frame: Image, thing: Thing, _: Thing, seconds: float) -> Image:
        return _erase(frame, thing, (0.5 + 0.5 * strength) * min(seconds / _FADE_SECONDS, 1))

    return _plant(specimen, fade)


def appearing_object(specimen: Specimen, strength: float) -> Planted | None:
    """A ball, larger for a stronger fault, pops up on the thing."""

    def add(frame: Image, thing: Thing, first: Thing, _: float) -> Image:
        ball = np.broadcast_to(_paint_unlike(specimen.frames[onset(specimen)], first), _cut_out(frame, thing).shape)
        return _paste(frame, ball, thing, radii=0.3 + 0.7 * strength)

    return _plant(specimen, add)


def doubled_object(specimen: Specimen, strength: float) -> Planted | None:
    """A copy stands beside it, more solid for a stronger fault."""

    def double(frame: Image, thing: Thing, first: Thing, _: float) -> Image:
        beside = Thing(thing.centre + first.moved(5, frame).centre - first.centre, thing.radius)
        return _paste(frame, _cut_out(frame, thing), beside, 0.5 + 0.5 * strength)

    return _plant(specimen, double)


def changed_identity(specimen: Specimen, strength: float) -> Planted | None:
    """It keeps its place and its markings, and takes another colour."""

    def repaint(frame: Image, thing: Thing, first: Thing, _: float) -> Image:
        patch, paint = _cut_out(frame, thing), _paint_unlike(specimen.frames[onset(specimen)], first)
        return _paste(frame, 0.3 * patch + 0.7 * paint, thing, 0.4 + 0.6 * strength, radii=1)

    return _plant(specimen, repaint)


def teleporting_object(specimen: Specimen, strength: float) -> Planted | None:
    """It is somewhere else from one frame to the next, and farther off for a stronger fault."""

    def move(frame: Image, thing: Thing, first: Thing, _: float) -> Image:
        leap = first.moved(1 + 3 * strength, frame).centre - first.centre
        return _paste(_erase(frame, thing), _cut_out(frame, thing), Thing(thing.centre + leap, thing.radius))

    return _plant(specimen, move)


def wobbling_object(specimen: Specimen, strength: float) -> Planted | None:
    """It and what is around it sway like jelly, over a wider area for a stronger fault."""

    def wobble(frame: Image, thing: Thing, _: Thing, seconds: float) -> Image:
        y, x = np.indices(frame.shape[:2], np.float32)
        across, down = (x - float(thing.centre[0])) / len(frame), (y - float(thing.centre[1])) / len(frame)
        reach = 0.014 * len(frame) * np.exp(-(((across**2 + down**2) / (0.15 + 0.2 * strength) ** 2) ** 2))
        sway = reach * math.sin(2 * math.pi * 1.7 * seconds)
        bent: Image = cv2.remap(
            frame,
            x + sway * np.sin(25 * down),
            y + sway * np.cos(25 * across),
            cv2.INTER_LINEAR,
            None,
            cv2.BORDER_REFLECT,
        )
        return bent

    return _plant(specimen, wobble, textured=True)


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
