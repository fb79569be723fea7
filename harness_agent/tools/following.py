"""Following the pixels of a thing through a clip, forwards or backwards, and noting their colours on the way."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array, Box, Image, Spool
from harness_agent.tools.flow import CELL, halved, in_frame, optical_flow, pixel_grid, pull_back, sample
from harness_agent.tools.workbench import Workbench

SHRINK = 2
"""Things are followed at this fraction of the working size, which also averages grain away."""
VISIBLE_CHANGE = 18.0
"""Grey levels in any one channel. Compression and errors of flow stay below it."""
_LONGEST_STEP = 0.15
"""Seconds, unless repeats are skipped."""
_SEARCH_POINTS = 16
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Film:
    """The frames that flow was measured on, small, with the motion between them in both directions."""

    indices: list[int]
    times: Array
    confidence: float
    frames: Spool
    motions: Spool
    """For each step, the forward and the backward flow on the grid of cells, in pixels of these frames."""

    def __len__(self) -> int:
        return len(self.indices)

    @cached_property
    def size(self) -> tuple[int, int]:
        height, width = self.frames[0].shape[:2]
        return width, height

    def at(self, time: float) -> int:
        return int(np.abs(self.times - time).argmin())

    def held(self, position: int) -> float:
        """For how many seconds the frames that are skipped after a position only repeat it."""
        return max(float(np.ptp(self.times[position : position + 2])) - _LONGEST_STEP, 0)

    def motion(self, start: int, end: int) -> Array:
        """The flow from one position in the film to the one before or after."""
        field: Array = self.motions[min(start, end)][int(end < start)]
        return field

    def motion_over(self, start: int, end: int) -> Array:
        """The same between any two positions."""
        way = 1 if end > start else -1
        moves = self.motion(start, start + way)
        cells = pixel_grid(*moves.shape[1::-1])
        for position in range(start + way, end, way):
            moves = moves + sample(self.motion(position, position + way), cells + moves * (SHRINK / CELL))
        return moves

    def drift(self, start: int, end: int) -> Array:
        """How most of the picture moves in one step."""
        typical: Array = np.median(self.motion(start, end)[::4, ::4].reshape(-1, 2), axis=0)
        return typical

    def carry(self, points: Array, start: int, end: int) -> Array:
        """Where the flow takes pixel positions in one step."""
        scale = SHRINK / CELL
        moved: Array = points + sample(self.motion(start, end), points * scale + (scale - 1) / 2)
        return moved

    def box_of(self, points: Array) -> Box:
        (left, top), (right, bottom) = (points.min(axis=0) / self.size), ((points.max(axis=0) + 1) / self.size)
        return float(left), float(top), float(right), float(bottom)

    def summary(self) -> dict[str, Any]:
        return {"frames": len(self), "size": self.size}


def film_of(bench: Workbench) -> Film:
    """Small frames, with flow in both directions."""
    flow, frames, motions = bench.call(optical_flow), Spool(), Spool()
    for index in flow.indices:
        frames.append(halved(bench.clip.frames[index]))
    for step in range(len(flow)):
        forward = _repaired(flow[step].flow / SHRINK, frames[step], frames[step + 1])
        origins = pixel_grid(*forward.shape[1::-1]) - forward * (SHRINK / CELL)
        motions.append(np.array([forward, -sample(forward, origins)]))
    return Film(flow.indices, flow.times, flow.confidence, frames, motions)


def _repaired(moves: Array, first: Image, second: Image) -> Array:
    """Flow slips by a whole period on rows of windows. Where one homography fits far better, it takes over."""
    size = first.shape[1::-1]

    def misfit(field: Array) -> Array:
        gap = cv2.absdiff(first, pull_back(second, cv2.resize(field, size)))
        smooth: Array = cv2.blur(halved(cv2.cvtColor(gap, cv2.COLOR_RGB2GRAY)), (5, 5))
        return smooth

    cells = (pixel_grid(*moves.shape[1::-1]) + 0.5) * (CELL / SHRINK) - 0.5
    if not (doubtful := ((own := misfit(moves)) > VISIBLE_CHANGE / 2) & in_frame(cells + moves, size, 2)).any():
        return moves
    here, there = (thinned(points.reshape(-1, 2), 80) for points in (cells, cells + moves))
    homography, _ = cv2.findHomography(here, there, cv2.RHO, 0.5, maxIters=100)
    if homography is None:
        return moves
    planar = cv2.perspectiveTransform(cells, homography) - cells
    return np.where((doubtful & (misfit(planar) < 0.6 * own))[..., None], planar, moves)


def difference(first: Array, second: Array) -> Array:
    """How far apart colours are, in the channel where they differ most."""
    gap = np.abs(first - second)
    largest: Array = np.maximum(np.maximum(gap[..., 0], gap[..., 1]), gap[..., 2])
    return largest


def thinned(items: Array, most: int) -> Array:
    """At most so many, evenly spread. A fixed stride would pick columns out of a rectangle."""
    return items if len(items) <= most else items[(_spread(most) * len(items)).astype(int)]


@cache
def _spread(count: int) -> Array:
    return np.arange(count) * _GOLDEN % 1


def window_around(points: Array, frame: Image, margin: int) -> tuple[slice, slice]:
    inside = np.clip(points, 0, np.array(frame.shape[1::-1]) - 1).astype(int)
    (left, top), (right, bottom) = np.maximum(inside.min(axis=0) - margin, 0), inside.max(axis=0) + margin + 1
    return slice(top, bottom), slice(left, right)


@dataclass(frozen=True)
class Trail:
    positions: list[int]
    """In the film, in the order followed."""
    points: Array
    """Positions × points × (x, y)."""
    colours: Array
    """Positions × points × RGB."""

    def after(self, lead_in: "Trail") -> "Trail":
        """This trail, preceded by one that was followed the other way from the same start."""
        return Trail(
            lead_in.positions[:0:-1] + self.positions,
            np.concatenate([lead_in.points[:0:-1], self.points]),
            np.concatenate([lead_in.colours[:0:-1], self.colours]),
        )


def follow(film: Film, points: Array, start: int, end: int, search: bool = True) -> Trail:
    """Carry points by the flow until half have left the frame. Where it loses a fast thing, `search` for it."""
    way, frame, size = 1 if end > start else -1, film.frames[start], film.size
    positions, path, colours = [start], [points], [sample(frame, points).astype(np.float32)]
    for position in range(start + way, end + way, way):
        earlier, frame, moved = frame, film.frames[position], film.carry(path[-1], position - way, position)
        if 2 * np.count_nonzero(in_frame(moved, size)) < len(moved):
            break
        seen = sample(frame, moved).astype(np.float32)
        if search and (error := difference(seen, colours[-1]).mean()) > VISIBLE_CHANGE:
            drift = film.drift(position - way, position)
            found = path[-1] + _search(earlier, frame, path[-1], colours[-1], drift)
            if difference(there := sample(frame, found).astype(np.float32), colours[-1]).mean() < 0.6 * error:
                moved, seen = found, there
        positions.append(position)
        path.append(moved)
        colours.append(seen)
    return Trail(positions, np.array(path), np.array(colours))


def _search(earlier: Image, frame: Image, points: Array, colours: Array, drift: Array) -> Array:
    """The shift to the likest place of those that have newly come to look like the points."""
    chosen = thinned(np.arange(len(points)), _SEARCH_POINTS)
    centre = points[chosen].mean(axis=0)
    offsets = np.round(points[chosen] - centre).astype(int)
    shift = np.array([[1, 0, drift[0]], [0, 1, drift[1]]], np.float32)
    settled = cv2.warpAffine(earlier, shift, frame.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    now, before = (_unlikeness(image, offsets, colours[chosen]) for image in (frame, settled))
    newly = now + VISIBLE_CHANGE / 4 < 0.7 * cv2.erode(before, None)
    if not newly.any():
        return np.zeros(2, np.float32)
    place = cv2.minMaxLoc(now, newly.view(np.uint8))[2]
    moved: Array = (place - centre).astype(np.float32)
    return moved


def _unlikeness(image: Image, offsets: Array, colours: Array) -> Array:
    """For each pixel, how much the colours at some offsets from it differ from the given ones."""
    (height, width), pad = image.shape[:2], int(np.abs(offsets).max())
    padded = cv2.copyMakeBorder(image, pad, pad, pad, pad, cv2.BORDER_REPLICATE)
    total = np.zeros((height, width * 3), np.uint16)
    rows = np.tile(colours.astype(np.uint8), width)
    flat = padded.reshape(len(padded), -1)
    for (x, y), row in zip((offsets + pad).tolist(), rows, strict=True):
        part = flat[y : y + height, 3 * x : 3 * (x + width)]
        total += np.maximum(part, row) - np.minimum(part, row)
    mean: Array = cv2.transform(total.reshape(height, width, 3).astype(np.float32), np.full((1, 3), 1 / 3 / len(rows)))
    return mean
