"""Laying one view of a scene over another."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array, Box, Image
from harness_agent.clip import working_size
from harness_agent.tools.workbench import Workbench

_MIN_MATCHES = 12


@dataclass(frozen=True)
class Alignment:
    homography: Array | None
    """From fractions of the first picture to fractions of the second; None if they don't show the same place."""
    matches: int
    confidence: float

    def move(self, points: Array) -> Array:
        """Where N×2 points of the first picture are in the second, or the same points if that isn't known."""
        if self.homography is None:
            return points
        moved: Array = cv2.perspectiveTransform(points[None].astype(np.float64), self.homography)[0]
        return moved

    def move_box(self, box: Box) -> Box:
        left, top, right, bottom = box
        corners = self.move(np.array([[left, top], [right, top], [right, bottom], [left, bottom]]))
        (left, top), (right, bottom) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
        return left, top, right, bottom

    def summary(self) -> dict[str, Any]:
        return {"matches": self.matches, "homography": self.homography}


@dataclass(frozen=True)
class Keypoints:
    points: Array
    """N×2, in fractions of the picture."""
    descriptors: Array

    @property
    def confidence(self) -> float:
        return len(self.points) / (len(self.points) + _MIN_MATCHES)

    def summary(self) -> dict[str, Any]:
        return {"keypoints": len(self.points)}


def to_pixels(width: int, height: int) -> Array:
    """The matrix from fractions of a picture to its pixels."""
    return np.array([[width, 0, -0.5], [0, height, -0.5], [0, 0, 1]])


def keypoints_of(image: Image) -> Keypoints:
    height, width = image.shape[:2]
    found, descriptors = cv2.SIFT.create(800, contrastThreshold=0.02).detectAndCompute(
        cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), None
    )
    return Keypoints((np.reshape([point.pt for point in found], (-1, 2)) + 0.5) / (width, height), descriptors)


def frame_keypoints(bench: Workbench, index: int) -> Keypoints:
    """SIFT keypoints of one frame."""
    return keypoints_of(bench.clip.frames[index])


def align(first: Keypoints, second: Keypoints) -> Alignment:
    if min(len(first.points), len(second.points)) < _MIN_MATCHES:
        return Alignment(None, 0, min(first.confidence, second.confidence))
    candidates = cv2.BFMatcher().knnMatch(first.descriptors, second.descriptors, k=2)
    # Keyed by the second point, since many matches onto one point would fit a collapsed homography.
    pairs = {best.trainIdx: best.queryIdx for best, rival in candidates if best.distance < 0.8 * rival.distance}
    unmatched = Alignment(None, 0, min(first.confidence, second.confidence))
    if len(pairs) < _MIN_MATCHES:
        return unmatched
    here, there = first.points[list(pairs.values())], second.points[list(pairs)]
    homography, inliers = cv2.findHomography(here, there, cv2.RANSAC, 0.01)
    if homography is None or (matches := int(inliers.sum())) < _MIN_MATCHES:
        return unmatched
    depths = np.array([[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]]) @ homography[2]
    if depths.min() <= 0 or np.linalg.det(homography) <= 0:  # No camera move folds or mirrors a picture.
        return unmatched
    return Alignment(homography, matches, matches / (matches + _MIN_MATCHES))


def align_frames(bench: Workbench, first: int, second: int) -> Alignment:
    """The homography between two frames, from SIFT matches."""
    return align(bench.call(frame_keypoints, first), bench.call(frame_keypoints, second))


def align_initial_image(bench: Workbench) -> Alignment:
    """Where the case's initial image lies in the first frame, since models crop and stretch it."""
    height, width = bench.initial_image.shape[:2]
    small = cv2.resize(bench.initial_image, working_size(width / height), interpolation=cv2.INTER_AREA)
    return align(_remembered_keypoints(small.tobytes(), small.shape), bench.call(frame_keypoints, 0))


@lru_cache(64)
def _remembered_keypoints(pixels: bytes, shape: tuple[int, ...]) -> Keypoints:
    """Every model's rollout of a case has the same initial image."""
    return keypoints_of(np.frombuffer(pixels, np.uint8).reshape(shape))
