"""Lost patches: parts of one frame whose colours are not where the flow takes them in another."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array, Image
from harness_agent.tools.flow import in_frame, pixel_grid, sample
from harness_agent.tools.following import VISIBLE_CHANGE, Film, difference, film_of, thinned, window_around
from harness_agent.tools.palette import foreign
from harness_agent.tools.workbench import Workbench

_FADE_SECONDS = 0.5
"""Frames this far apart are compared too, since a fade changes little in one step."""
_LEAST_PIXELS = 7
_LARGEST_SHARE = 0.35
"""Of the frame. A larger change is a cut or a change of light."""
_THINNEST = 1.5
"""Pixels. Anything thinner is an edge that moved."""
_LEAST_ISOLATION = 0.55
_PER_PAIR = 4
_CLUTTER = 200
"""Lost pixels in one pair of frames."""
_MOST_POINTS = 120
_SPECK, _GAP = np.ones((2, 2), np.uint8), np.ones((5, 5), np.uint8)


@dataclass(frozen=True)
class Patch:
    start: int
    end: int
    """Positions in the film. The patch is in the first, which may be the later one."""
    points: Array
    outlined: Array
    """Points of the patch and of a narrow rim, which gives its shape."""
    shift: Array
    """How far the flow takes it."""
    pixels: int
    contrast: float
    """Grey levels between the patch and what takes its place."""
    thickness: float
    """The radius of the largest disc that fits in it, in pixels."""
    isolation: float
    """1 if nothing around it changes, and 0 if that changes as much."""
    at_edge: float
    """How long a stretch it shares with the edge of either frame, against its own width."""


@dataclass(frozen=True)
class Patches:
    patches: list[Patch]
    confidence: float

    def summary(self) -> dict[str, Any]:
        return {"patches": len(self.patches)}


def lost_patches(bench: Workbench) -> Patches:
    """Patches that the flow can't account for, forwards and backwards, over one step and over half a second."""
    film = bench.call(film_of)
    starts = np.arange(0, film.times[-1] - _FADE_SECONDS / 2, _FADE_SECONDS / (4 if bench.closer else 2))
    pairs = [(position, position + 1) for position in range(len(film) - 1)]
    pairs += [(film.at(start), film.at(start + _FADE_SECONDS)) for start in starts]
    both_ways = (pair[::way] for pair in dict.fromkeys(pairs) if pair[0] != pair[1] for way in (1, -1))
    return Patches([patch for start, end in both_ways for patch in _lost(film, start, end)], film.confidence)


def _lost(film: Film, start: int, end: int) -> Iterator[Patch]:
    targets = pixel_grid(*film.size) + cv2.resize(film.motion_over(start, end), film.size)
    frame, later = film.frames[start], sample(film.frames[end], targets)
    lost = cv2.erode(_out_of_place(frame, later), _SPECK)
    if not cv2.countNonZero(lost):
        return
    lost = cv2.dilate(lost, _SPECK, anchor=(0, 0)) & in_frame(targets, film.size)
    masks = [lost]
    if cv2.countNonZero(lost) > _CLUTTER:  # A thing may then merge with others, and only its colours set it apart.
        masks.append(lost & foreign(frame, film.frames[end]))
    for mask in masks:
        yield from _patches_in(mask, frame, later, targets, (start, end))


def _patches_in(lost: Array, frame: Image, later: Image, targets: Array, pair: tuple[int, int]) -> Iterator[Patch]:
    size = frame.shape[1], frame.shape[0]
    grid = pixel_grid(*size)
    outlines = cv2.findContours(cv2.dilate(lost, _GAP), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    for outline in sorted(outlines, key=cv2.contourArea, reverse=True)[:_PER_PAIR]:
        left, top, width, height = cv2.boundingRect(outline)
        left, top = max(left - 2, 0), max(top - 2, 0)
        window = np.s_[top : top + height + 4, left : left + width + 4]
        shape = cv2.drawContours(np.zeros_like(lost[window]), [outline], 0, 1, -1, offset=(-left, -top))
        inside = shape & lost[window]
        if not _LEAST_PIXELS <= (pixels := cv2.countNonZero(inside)) <= _LARGEST_SHARE * lost.size:
            continue
        body = cv2.erode(cv2.dilate(inside, _GAP), _GAP, borderValue=0)
        if (thickness := float(cv2.distanceTransform(body, cv2.DIST_L2, 3).max())) < _THINNEST:
            continue
        change = difference(frame[window].astype(np.float32), later[window])
        contrast = cv2.mean(change, inside)[0]
        if (isolation := 1 - cv2.mean(change, cv2.dilate(shape, _GAP) - shape)[0] / contrast) < _LEAST_ISOLATION:
            continue
        here, there = grid[window][shape > 0], targets[window][shape > 0]
        touching = ~(in_frame(here, size, 1) & in_frame(there, size, 1))
        yield Patch(
            *pair,
            points=thinned(grid[window][inside > 0], _MOST_POINTS),
            outlined=thinned(here, _MOST_POINTS // 2),
            shift=(there - here).mean(axis=0),
            pixels=pixels,
            contrast=contrast,
            thickness=thickness,
            isolation=isolation,
            at_edge=float(np.count_nonzero(touching) / np.sqrt(len(here))),
        )


def _out_of_place(frame: Image, other: Image) -> Array:
    """Pixels whose colour is not even among their neighbours' in the other frame, which forgives misalignment."""
    gap = cv2.max(cv2.subtract(frame, cv2.dilate(other, None)), cv2.subtract(cv2.erode(other, None), frame))
    red, green, blue = cv2.split(gap)
    visible: Array = (cv2.max(cv2.max(red, green), blue) > VISIBLE_CHANGE).view(np.uint8)
    return visible


def stirred(film: Film, step: int, points: Array, margin: int) -> Array:
    """Which pixels around some points change in one step, beyond the motion of the picture as a whole."""
    window = window_around(points, film.frames[step], margin)
    later = sample(film.frames[step + 1], pixel_grid(*film.size)[window] + film.drift(step, step + 1))
    return _out_of_place(film.frames[step][window], later)


def standing_out(frame: Image, points: Array) -> float:
    """Grey levels between a patch and what its surroundings suggest is there."""
    rows, columns = window = window_around(points, frame, 5)
    crop = np.ascontiguousarray(frame[window])
    outline = cv2.convexHull((points - (columns.start, rows.start)).round().astype(np.int32))
    inside = cv2.fillConvexPoly(np.zeros(crop.shape[:2], np.uint8), outline, 1)
    expected = cv2.inpaint(crop, cv2.dilate(inside, None, iterations=2), 2, cv2.INPAINT_TELEA)
    return float(cv2.mean(difference(crop.astype(np.float32), expected), inside)[0])
