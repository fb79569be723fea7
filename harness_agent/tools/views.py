"""Comparing a later view of a place with the earlier view that it overlaps most."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array, Box, Image
from harness_agent.tools.align import Alignment, align, align_frames, frame_keypoints, keypoints_of, to_pixels
from harness_agent.tools.features import features_of, frame_features
from harness_agent.tools.flow import flow_between, pull_back, to_lab
from harness_agent.tools.workbench import Workbench

_PATCH_PIXELS = 15
_FLAT_VARIANCE = 12.0
"""Grey levels squared. A flatter patch, such as sky, has no structure to compare."""
_HIDDEN_PER_PIXEL, _MOST_HIDDEN = 0.07, 0.3
"""The share of a view that parallax hides or distorts, for each pixel of it and in all."""


@dataclass(frozen=True)
class ViewComparison:
    earlier: int
    later: int
    matches: int
    """Landmarks that agree on one alignment. With none, the views are compared as they lie."""
    mirrored: bool
    overlap: float
    forgiven: float
    """The share of patches that is left out, as meant to change or as hidden from another standpoint."""
    structure: float
    """Mean correlation of the worst third of the textured patches, so that one changed building shows."""
    features: float
    """Mean cosine of DINOv2 patches."""
    colour_change: float
    unlike: list[Box]
    """The largest region of the earlier view whose structure isn't found again."""
    unlike_later: list[Box]
    """The same place in the later view."""
    confidence: float

    def summary(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "confidence"}


def compare_views(bench: Workbench, candidates: tuple[int, ...], later: int, may_change: float = 0) -> ViewComparison:
    """A frame against the earlier frame that it overlaps most, aligned by landmarks and then by flow."""
    clip = bench.clip
    alignments = {index: bench.call(align_frames, index, later) for index in candidates}
    most = max(alignment.matches for alignment in alignments.values())
    laid = {
        index: lay_over(clip.frames[later], found) for index, found in alignments.items() if found.matches >= most / 2
    }
    earlier = max(laid, key=lambda index: _overlap(laid[index][1], alignments[index]))
    reference, (over, shared), alignment = clip.frames[earlier], laid[earlier], alignments[earlier]
    over = np.where(shared[..., None], over, reference)

    # One homography can't undo parallax. Smoothed flow can, yet can't repaint one building as another.
    field = cv2.GaussianBlur(flow_between(bench, [(reference, over)])[0], (0, 0), 3)
    correlation, textured = _local_correlation(reference, refined := pull_back(over, field))
    compared = textured & shared
    colours = np.linalg.norm(to_lab(cv2.blur(reference, (9, 9))) - to_lab(cv2.blur(refined, (9, 9))), axis=2)
    # Eroded, because flow also bends small parts of unlike buildings into line.
    matched = cv2.erode((compared & (correlation > 0.9)).astype(np.uint8), np.ones((9, 9), np.uint8)) > 0
    matched &= colours < 10
    parallax = float(np.percentile(np.hypot(*field[matched].T), 90)) if alignment.matches and matched.any() else 0.0
    # Flow is allowed no more than that parallax, or it would bend a look-alike's windows into line.
    field *= np.minimum(1, (6 * parallax + 0.5) / (np.hypot(*field.T).T + 1e-6))[..., None]
    correlation = _local_correlation(reference, pull_back(over, field))[0]
    forgiven = max(min(_HIDDEN_PER_PIXEL * max(parallax - 1, 0), _MOST_HIDDEN), may_change)
    before, after = bench.call(frame_features, earlier), features_of(bench, over)
    cover = cv2.resize(shared.astype(np.float32), before.patches.shape[1::-1], interpolation=cv2.INTER_AREA) ** 4 + 1e-9
    landmarks = bench.call(frame_keypoints, earlier)
    return ViewComparison(
        earlier=earlier,
        later=later,
        matches=alignment.matches,
        mirrored=align(landmarks, keypoints_of(cv2.flip(clip.frames[later], 1))).matches > 1.5 * most,
        overlap=_overlap(shared, alignment),
        forgiven=forgiven,
        structure=_mean_between(correlation[compared], forgiven, forgiven + 1 / 3),
        features=float(np.average(_nearby_match(before.patches, after.patches), weights=cover)),
        colour_change=_mean_between(colours[shared], 0, 1 - forgiven),
        unlike=(unlike := largest_region(compared & (correlation < 0.4))),
        unlike_later=[alignment.move_box(box) for box in unlike],
        confidence=alignment.confidence if alignment.matches else landmarks.confidence,
    )


def lay_over(later: Image, alignment: Alignment) -> tuple[Image, Array]:
    """The second picture of an alignment as the first would see it, and which pixels it covers."""
    height, width = later.shape[:2]
    pixels = to_pixels(width, height)
    warp = np.eye(3) if alignment.homography is None else pixels @ alignment.homography @ np.linalg.inv(pixels)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    covered = cv2.warpPerspective(np.full((height, width), 255, np.uint8), warp, (width, height), flags=flags) > 250
    return cv2.warpPerspective(later, warp, (width, height), flags=flags, borderMode=cv2.BORDER_REPLICATE), covered


def largest_region(mask: Array) -> list[Box]:
    """The box of the largest connected part of a mask, if it has any."""
    count, _, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    if count < 2:
        return []
    left, top, width, height = stats[1 + stats[1:, cv2.CC_STAT_AREA].argmax(), :4].tolist()
    rows, columns = mask.shape
    return [(left / columns, top / rows, (left + width) / columns, (top + height) / rows)]


def _mean_between(values: Array, low: float, high: float) -> float:
    """The mean of the values between two quantiles, or 0 if there are none."""
    kept = np.sort(values)[int(low * len(values)) : int(high * len(values))]
    return float(kept.mean()) if len(kept) else 0.0


def _overlap(shared: Array, alignment: Alignment) -> float:
    """The smaller of the two views' shares, since a close-up lies wholly within a wide view."""
    points = np.mgrid[0.02:1:0.04, 0.02:1:0.04].reshape(2, -1).T
    back = Alignment(None if alignment.homography is None else np.linalg.inv(alignment.homography), 0, 0).move(points)
    return min(float(shared.mean()), float(((back >= 0) & (back <= 1)).all(axis=1).mean()))


def _local_correlation(first: Array, second: Array) -> tuple[Array, Array]:
    a, b = (
        cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32), (0, 0), 1) for rgb in (first, second)
    )

    def covariance(x: Array, y: Array) -> Array:
        size = _PATCH_PIXELS, _PATCH_PIXELS
        spread: Array = cv2.blur(x * y, size) - cv2.blur(x, size) * cv2.blur(y, size)
        return spread

    in_first, in_second = np.maximum(covariance(a, a), 1), np.maximum(covariance(b, b), 1)
    return covariance(a, b) / np.sqrt(in_first * in_second), np.maximum(in_first, in_second) > _FLAT_VARIANCE


def _nearby_match(first: Array, second: Array) -> Array:
    """Each patch's best cosine with its own place or a neighbouring one, which allows for parallax."""
    rows, columns = first.shape[:2]
    padded = np.pad(second, ((1, 1), (1, 1), (0, 0)), "edge")
    shifted = (padded[down : down + rows, across : across + columns] for down in range(3) for across in range(3))
    best: Array = np.max([(first * patches).sum(axis=2) for patches in shifted], axis=0)
    return best
