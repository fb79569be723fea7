"""Cutting moving bodies out of a fixed camera's frames, to find them again in the others."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from harness_agent.arrays import Array, Image
from harness_agent.tools.change import strongest

_CONTRAST = 22
"""Grey levels from the backdrop, above grain and shimmer."""
_LEAST_PIXELS, _AMPLE_PIXELS = 14, 150
"""Below the first a blob is a speck. Beyond the second, size makes it no likelier to be a body."""
_LARGEST_SHARE = 0.12
"""Of the frame. A larger blob is a change of the scene."""
_RIM, _RIM_WEIGHT = 2, 0.25
"""A rim of backdrop pins a plain body's edges. It counts for little, since the backdrop changes as the body moves."""
_STRIP = (1.25, 12)
"""How many times larger than a strip its whole body may be."""
_LEAST_COMPACT = 0.45
"""A box of two to one is more compact. Growth that is less has leaked into a shelf of the same colour."""
_ROUND = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


@dataclass(frozen=True)
class Template:
    sample: int
    corner: Array
    """The top left of the patch in its own frame."""
    colours: Array
    weights: Array
    """They sum to 1."""
    contrast: float
    """The mean squared difference between the body and the backdrop that it hides."""
    merit: float

    @property
    def size(self) -> tuple[int, int]:
        return self.weights.shape[1] - 2 * _RIM, self.weights.shape[0] - 2 * _RIM

    @property
    def offset(self) -> Array:
        """From the top left of the patch to its centre."""
        return np.array([(side - 1) / 2 for side in self.weights.shape[::-1]])

    @property
    def centre(self) -> Array:
        centre: Array = self.corner + self.offset
        return centre

    @cached_property
    def _kernel(self) -> tuple[Array, float]:
        kernel = np.dstack([-2 * self.colours * self.weights[..., None], self.weights]) / self.contrast
        return kernel.astype(np.float32), float((self.weights * (self.colours**2).sum(axis=2)).sum() / self.contrast)

    def errors(self, image: Image) -> Array:
        """The weighted squared difference at every placing, as a share of the contrast, from one correlation."""
        planes, (kernel, constant) = cv2.split(image.astype(np.float32)), self._kernel
        squares = planes[0] ** 2 + planes[1] ** 2 + planes[2] ** 2
        errors: Array = cv2.matchTemplate(cv2.merge([*planes, squares]), kernel, cv2.TM_CCORR) + constant
        return errors


def templates(views: dict[int, Image], swept: Array) -> list[Template]:
    """Every blob that stands out from the frames' median inside the swept pixels, most like a body first."""
    backdrop = np.sort(np.stack(list(views.values())), axis=0, kind="stable")[len(views) // 2]
    backdrop_edges = _edges(backdrop)
    found = [blob for sample, view in views.items() for blob in _blobs(sample, view, backdrop, backdrop_edges, swept)]
    return sorted(found, key=lambda template: -template.merit)


def _edges(image: Image) -> Image:
    return strongest(cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))


def _blobs(sample: int, view: Image, backdrop: Image, backdrop_edges: Image, swept: Array) -> Iterator[Template]:
    difference, edges = strongest(cv2.absdiff(view, backdrop)), _edges(view)
    # Half the strongest difference nearby parts a body from its fainter shadow, string or spring.
    stands_out = (difference > _CONTRAST) & (difference > cv2.dilate(difference, np.ones((9, 9), np.uint8)) * 0.4)
    solid = cv2.morphologyEx(stands_out.astype(np.uint8), cv2.MORPH_OPEN, _ROUND)
    for outline in _outlines(solid):
        mask = _filled(outline, solid)
        if not _LEAST_PIXELS <= cv2.countNonZero(mask) <= _LARGEST_SHARE * mask.size or not swept[mask > 0].any():
            continue
        contrast = float(((view[mask > 0].astype(np.float32) - backdrop[mask > 0]) ** 2).sum(axis=1).mean())
        rim = outline[:, 0, 1], outline[:, 0, 0]
        # Where a body stood for most of the clip, the median holds it: that blob's outline is in the backdrop.
        if (own := 1 - backdrop_edges[rim].sum() / (edges[rim].sum() + 1)) <= 0:
            continue
        whole = _whole_body(view, outline, mask, np.sqrt(contrast / 3))
        left, top, across, down = np.add(cv2.boundingRect(whole), (-_RIM, -_RIM, 2 * _RIM, 2 * _RIM))
        if min(left, top) < 0 or left + across > view.shape[1] or top + down > view.shape[0]:
            continue
        patch = np.s_[top : top + down, left : left + across]
        body = _filled(whole, solid)[patch]
        weights = np.maximum(body, _RIM_WEIGHT * cv2.dilate(body, _ROUND))
        merit = np.sqrt(contrast * min(body.sum() / _AMPLE_PIXELS, 1)) * _compactness(whole) * own
        colours = view[patch].astype(np.float32)
        yield Template(sample, np.array([left, top]), colours, weights / weights.sum(), contrast, float(merit))


def _whole_body(view: Image, outline: Array, mask: Image, contrast: float) -> Array:
    """A body that never leaves its own width differs from the median only in a strip. Its colour shows the rest."""
    colour, near = np.median(view[mask > 0], axis=0), contrast / 4
    alike = cv2.morphologyEx(cv2.inRange(view, colour - near, colour + near), cv2.MORPH_OPEN, _ROUND)
    centre = tuple(outline[:, 0].mean(axis=0).tolist())
    patch = next((other for other in _outlines(alike) if cv2.pointPolygonTest(other, centre, False) >= 0), None)
    if patch is None:
        return outline
    with_edge = cv2.dilate(_filled(patch, mask), np.ones((3, 3), np.uint8))
    whole = _outlines(with_edge | mask)[0]
    growth = cv2.contourArea(whole) / cv2.contourArea(outline)
    return whole if _STRIP[0] < growth < _STRIP[1] and _compactness(whole) > _LEAST_COMPACT else outline


def _outlines(mask: Image) -> list[Array]:
    return list(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0])


def _filled(outline: Array, like: Image) -> Image:
    mask: Image = cv2.drawContours(np.zeros_like(like), [outline], 0, 1, -1)
    return mask


def _compactness(outline: Array) -> float:
    """The share of its enclosing circle that an outline fills."""
    return float(cv2.contourArea(outline) / (np.pi * cv2.minEnclosingCircle(outline)[1] ** 2))
