"""Telling whether an image shows anything, and whether it repeats another."""

import cv2
import numpy as np

from harness_agent.arrays import Array, Image

_SMALL, _TINY = (96, 54), (16, 9)
_LEAST_SIDE = 64
_LEAST_DETAIL = 0.02
"""Share of the picture with a visible edge. With less, no motion can be measured."""
_ALIKE, _SAME = 0.7, 0.8
"""Correlations: of coarse layout, to be worth aligning; and of fine detail once aligned, to be one picture."""
_CANDIDATES = 3


def unusable(image: Image) -> str | None:
    """Why nothing could be measured on an image."""
    height, width = image.shape[:2]
    if min(width, height) < _LEAST_SIDE:
        return f"is only {width}×{height} pixels"
    if (np.abs(_detail(_gray(image))) > 2).mean() < _LEAST_DETAIL:
        return "is blank, or has almost no detail"
    return None


class Album:
    """Finds copies of an image, though resized, recompressed, mirrored, brightened or a little cropped."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._pictures: list[Image] = []
        self._layouts: Array = np.empty((64, _TINY[0] * _TINY[1]), np.float32)

    def twin_of(self, image: Image) -> str | None:
        gray = _gray(image)
        for picture in (gray, cv2.flip(gray, 1)):
            likeness = self._layouts[: len(self._names)] @ _layout(picture)
            for index in np.argsort(-likeness, kind="stable")[:_CANDIDATES].tolist():
                if likeness[index] > _ALIKE and _aligned_likeness(self._pictures[index], picture) > _SAME:
                    return self._names[index]
        return None

    def add(self, name: str, image: Image) -> None:
        if len(self._names) == len(self._layouts):
            self._layouts = np.concatenate([self._layouts, self._layouts])
        self._pictures.append(gray := _gray(image))
        self._layouts[len(self._names)] = _layout(gray)
        self._names.append(name)


def _gray(image: Image) -> Image:
    return cv2.resize(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), _SMALL, interpolation=cv2.INTER_AREA)


def _detail(gray: Array) -> Array:
    values = gray.astype(np.float32)
    return cv2.GaussianBlur(values, (0, 0), 0.7) - cv2.GaussianBlur(values, (0, 0), 2)


def _unit(values: Array) -> Array:
    centred = values.astype(np.float32).ravel() - values.mean(dtype=np.float32)
    return centred / (np.linalg.norm(centred) + 1e-6)


def _layout(gray: Image) -> Array:
    return _unit(cv2.resize(gray, _TINY, interpolation=cv2.INTER_AREA))


def _aligned_likeness(first: Image, second: Image) -> float:
    warp = np.eye(2, 3, dtype=np.float32)
    try:
        for blur in (15, 3):
            rounds = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-3)
            likeness, warp = cv2.findTransformECC(first, second, warp, cv2.MOTION_AFFINE, rounds, None, blur)
            if likeness < _SAME:
                return 0
    except cv2.error:  # It diverged, as it does on unrelated pictures.
        return 0
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    shared = cv2.warpAffine(np.ones_like(second), warp, _SMALL, flags=flags) > 0
    moved = cv2.warpAffine(second, warp, _SMALL, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return float(_unit(_detail(first)[shared]) @ _unit(_detail(moved)[shared])) if shared.mean() > 0.5 else 0
