"""Holding a nearly fixed camera's picture still, in place and in brightness."""

from bisect import bisect_right
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array, Image
from harness_agent.clip import Clip
from harness_agent.tools.workbench import Workbench

RATE = 8.0
"""Frames a second: the lowest rate that a rollout may have, so that every rate is sampled alike."""
_TILE = 16
_LEAST_TILES, _LEAST_COLUMNS, _LEAST_ROWS = 12, 0.55, 0.35
"""A camera move lines up more tiles than this, in such a share of the columns or of the rows. A cart that crosses a
blank backdrop lines up fewer."""
_CRUSHED, _BURNT_OUT = 7, 248
"""Levels that may have been clipped, and so say nothing about the light."""
_BLANK_VARIANCE = 100
_STILL = np.eye(2, 3)
_PULL = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


@dataclass(frozen=True)
class Steadied:
    clip: Clip
    indices: list[int]
    warps: Array
    """For each sample, the 2×3 matrix from pixels of the first frame to its own."""
    shift: Array
    """For each sample, how far the picture has moved: the root mean square, in frame diagonals."""
    agreeing: Array
    """For each sample, the share of tiles that line up with the first frame."""

    @property
    def times(self) -> Array:
        times: Array = self.clip.times[self.indices]
        return times

    def view(self, index: int) -> Image:
        """Any frame, laid over the first and in its light. What has left the picture is filled from the first."""
        around = slice(before := bisect_right(self.indices, index) - 1, before + 2)
        warp = np.array(
            [np.interp(index, self.indices[around], entry) for entry in self.warps[around].reshape(-1, 6).T]
        )
        return relight(self.clip.frames[index], self.clip.frames[0], warp.reshape(2, 3))

    @property
    def confidence(self) -> float:
        """Both a picture that lines up and one that plainly doesn't are clear evidence."""
        return float(np.maximum(self.agreeing, 1 - self.agreeing).mean())

    def summary(self) -> dict[str, Any]:
        return {"samples": len(self.indices), "largest_shift": self.shift.max(), "least_agreeing": self.agreeing.min()}


def steadied(bench: Workbench) -> Steadied:
    """The shift, turn and zoom that lay each sampled frame over the first."""
    clip = bench.clip
    indices, first = clip.sample(RATE * (2 if bench.closer else 1)), _smooth(clip.gray(0))
    corners = cv2.goodFeaturesToTrack(first, 120, 0.01, 10)
    warps, agreeing = [_STILL], [1.0]
    for index in indices[1:]:
        frame = _smooth(clip.gray(index))
        frame = cv2.convertScaleAbs(frame, alpha=(cv2.mean(first)[0] + 1) / (cv2.mean(frame)[0] + 1))
        warp, errors = _STILL, _tile_errors(first, frame, _STILL)
        # Shake starts afresh in every frame, while a steady move carries on from the last.
        for guess in (_STILL, warps[-1])[: 1 if warps[-1] is _STILL else 2]:
            if (moved := _follow(first, frame, corners, guess)) is not None:
                after = _tile_errors(first, frame, moved)
                if _lines_up(errors, after):
                    warp, errors = moved, after
        warps.append(warp)
        agreeing.append(float(np.mean(errors < 8)))
    width, height = clip.size
    grid = np.array([(x, y, 1) for x in (0.2 * width, 0.8 * width) for y in (0.2 * height, 0.8 * height)])
    moves = (np.array(warps) - _STILL) @ grid.T
    shift = np.sqrt((moves**2).sum(axis=1).mean(axis=1)) / np.hypot(width, height)
    return Steadied(clip, indices, np.array(warps), shift, np.array(agreeing))


def relight(image: Image, reference: Image, warp: Array = _STILL) -> Image:
    """The image laid over the reference, with the brightness and contrast that each colour has there."""
    laid = _pulled(image, warp, reference)
    lit, wanted = (
        cv2.resize(picture, (40, 24), interpolation=cv2.INTER_LINEAR).reshape(-1, 3).astype(np.float32)
        for picture in (laid, reference)
    )
    table = np.column_stack([_tone_curve(*channel) for channel in zip(lit.T, wanted.T, strict=True)])
    relit = _pulled(cv2.LUT(image, table[:, None]), warp, reference)
    # A clipped level is only a bound on the true one, which may well be what it was.
    relit = cv2.max(relit, reference * (laid >= _BURNT_OUT))
    restored: Image = cv2.min(relit, reference | np.uint8(255) * (laid > _CRUSHED))
    return restored


def _tone_curve(lit: Array, wanted: Array) -> Image:
    """The straight line through most pairs of levels, as a table."""
    if (exposed := (lit > _CRUSHED) & (lit < _BURNT_OUT)).sum() > 10:
        lit, wanted = lit[exposed], wanted[exposed]
    guesses = [(np.median((wanted + 1) / (lit + 1)), 0), (1, np.median(wanted - lit))]
    gain, offset = min(guesses, key=lambda line: np.minimum(np.abs(line[0] * lit + line[1] - wanted), 20).sum())
    errors = np.abs(gain * lit + offset - wanted)
    near = errors <= np.sort(errors)[int(0.8 * (len(errors) - 1))]
    lit, wanted = lit[near], wanted[near]
    # A blank picture shows no contrast, so there the guess stands.
    gain = (np.mean((lit - lit.mean()) * wanted) + _BLANK_VARIANCE * gain) / (lit.var() + _BLANK_VARIANCE)
    levels: Image = np.clip(gain * (np.arange(256) - lit.mean()) + wanted.mean() + 0.5, 0, 255).astype(np.uint8)
    return levels


def _smooth(gray: Image) -> Image:
    smooth: Image = cv2.GaussianBlur(gray, (0, 0), 1)
    return smooth


def _pulled(image: Image, warp: Array, filler: Image) -> Image:
    if np.array_equal(warp, _STILL):
        return image
    pulled: Image = cv2.warpAffine(image, warp, image.shape[1::-1], filler.copy(), _PULL, cv2.BORDER_TRANSPARENT)
    return pulled


def _tile_errors(first: Image, frame: Image, warp: Array) -> Array:
    if warp is not _STILL:
        frame = cv2.warpAffine(frame, warp, frame.shape[::-1], flags=_PULL, borderMode=cv2.BORDER_REPLICATE)
    tiles = [max(side // _TILE, 1) for side in first.shape[::-1]]
    errors: Array = cv2.resize(cv2.absdiff(first, frame).astype(np.float32), tiles, interpolation=cv2.INTER_AREA)
    return errors


def _lines_up(before: Array, after: Array) -> bool:
    better, worse = after < 0.7 * before - 0.5, before < 0.7 * after - 0.5
    widespread = better.any(axis=0).mean() >= _LEAST_COLUMNS or better.any(axis=1).mean() >= _LEAST_ROWS
    return bool(widespread and better.sum() - worse.sum() >= _LEAST_TILES)


def _follow(first: Image, frame: Image, corners: Array | None, guess: Array) -> Array | None:
    if corners is None:
        return None
    nearly = _pulled(frame, guess, np.full_like(frame, 128))
    found, status, _ = cv2.calcOpticalFlowPyrLK(first, nearly, corners, None, winSize=(13, 13), maxLevel=3)
    if (kept := status[:, 0] > 0).sum() < 2:
        return None
    warp: Array | None = cv2.estimateAffinePartial2D(
        corners[kept], cv2.transform(found[kept], guess), ransacReprojThreshold=1.0, maxIters=300
    )[0]
    # A warp that collapses or blows up the picture lines up blank tiles by accident.
    return warp if warp is not None and 0.3 < np.hypot(*warp[0, :2]) < 3 else None
