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
        return (np.array(self.weights.shape[::-1]) - 1) / 2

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
    for outline in cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        left, top, across, down = np.add(cv2.boundingRect(outline), (-_RIM, -_RIM, 2 * _RIM, 2 * _RIM))
        if min(left, top) < 0 or left + across > view.shape[1] or top + down > view.shape[0]:
            continue
        patch, mask = np.s_[top : top + down, left : left + across], np.zeros((down, across), np.uint8)
        cv2.drawContours(mask, [outline], 0, 1, -1, offset=(-left, -top))
        area, inside = int(mask.sum()), mask > 0
        if not _LEAST_PIXELS <= area <= _LARGEST_SHARE * solid.size or not swept[patch][inside].any():
            continue
        # Where a body stood for most of the clip, the median holds it: that blob's outline is in the backdrop.
        own, left_behind = (float(image[outline[:, 0, 1], outline[:, 0, 0]].sum()) for image in (edges, backdrop_edges))
        if own <= left_behind:
            continue
        colours = view[patch].astype(np.float32)
        contrast = float(((colours - backdrop[patch]) ** 2).sum(axis=2)[inside].mean())
        weights = np.maximum(mask, _RIM_WEIGHT * cv2.dilate(mask, _ROUND))
        compactness = area / (np.pi * (cv2.minEnclosingCircle(outline)[1] + 0.5) ** 2)
        merit = np.sqrt(contrast * min(area / _AMPLE_PIXELS, 1)) * compactness * (1 - left_behind / own)
        yield Template(sample, np.array([left, top]), colours, weights / weights.sum(), contrast, float(merit))
