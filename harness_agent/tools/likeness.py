"""The first frame against the image that the model was given: is it that picture, and how much detail is left?"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array, Image
from harness_agent.tools.align import align_initial_image, to_pixels
from harness_agent.tools.flow import to_lab
from harness_agent.tools.workbench import Workbench

_RINGS = 40
_FINEST = 0.38
"""Cycles a pixel. Closer to the limit of 0.5, resampling decides the contrast."""
_ALONG_AN_AXIS = 0.01
_COARSE_DETAIL, _MISPLACED_VARIANCE = 0.15, 14
"""Cycles a pixel that any usable codec keeps, and the blur in pixels squared that garbling them all counts as."""
_GONE = 0.15
"""Contrast below this share of the original is lost in the noise."""
_HALO_WEIGHT = 1.5
"""Enough to undo an unsharp mask whose radius is half a pixel."""
Spectra = tuple[Array, Array, Array, Array]
"""Each ring's frequency, the power that two pictures share in it, and the power of each."""


@dataclass(frozen=True)
class Likeness:
    correlation: float
    """Of the two pictures' shapes, once the initial image is framed as the video is."""
    colour_gap: float
    """The median distance between their colours, in units of L*a*b*."""
    blur: float
    """The radius of the blur that would lose as much fine detail, in frame diagonals."""
    confidence: float

    def summary(self) -> dict[str, Any]:
        return {"correlation": self.correlation, "colour_gap": self.colour_gap, "blur": self.blur}


def initial_likeness(bench: Workbench) -> Likeness:
    """How closely the first frame reproduces the initial image."""
    frame, alignment = bench.clip.details[0], bench.call(align_initial_image)
    height, width = frame.shape[:2]
    # A plain drawing has too few keypoints, but models nearly always stretch the image or crop its middle.
    excess = bench.initial_image.shape[1] / bench.initial_image.shape[0] * height / width
    across, down = max(excess, 1), max(1 / excess, 1)
    framings = [np.eye(3), np.array([[across, 0, (1 - across) / 2], [0, down, (1 - down) / 2], [0, 0, 1]])]
    if alignment.homography is not None:
        framings.append(alignment.homography)
    small, rough = _resized(frame, width // 4, height // 4), _resized(bench.initial_image, width // 2, height // 2)
    views = [_framed(rough, framing, small) for framing in framings]
    correlations = [_correlation(view, small) for view in views]
    best = int(np.argmax(correlations))
    gap = np.median(np.linalg.norm(to_lab(views[best]) - to_lab(small), axis=-1))

    source, gray = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (bench.initial_image, frame))
    framing = framings[best]
    for _ in range(2):
        framing = _correction(_framed(source, framing, gray, cv2.INTER_LINEAR), gray) @ framing
    # On a plain drawing the correction can go astray, and misalignment would pass for blur.
    closest = min(
        (framing, *framings[:2]), key=lambda way: _mismatch(_framed(source, way, gray, cv2.INTER_LINEAR), gray)
    )
    spectra = ring_spectra(_framed(source, closest, gray), gray)
    blur = np.hypot(lost_detail(spectra), garbled_detail(spectra)) / np.hypot(width, height)
    contrast = float(small.std(axis=(0, 1)).max())
    return Likeness(correlations[best], float(gap), float(blur), max(alignment.confidence, contrast / (contrast + 5)))


def lost_detail(spectra: Spectra) -> float:
    """The blur between two aligned pictures, as a radius in pixels that neither grain nor sharpening can shrink.

    Grain is unrelated to the source, so it drops out of the cross-spectrum. Blur takes contrast in proportion to the
    square of the frequency. Sharpening gives back more than that at low frequencies and less at high ones, so the
    difference between the two shows it, and is counted against the picture.
    """
    frequencies, shared, power, _ = spectra
    kept = np.maximum(shared / (power + 1e-6), 1e-3)
    finest = min(_FINEST, np.interp(-_GONE * kept[0], -np.minimum.accumulate(kept), frequencies))

    def variance(low: float, high: float) -> float:
        band = np.linspace(frequencies[0] + low * finest, max(high * finest, 2 * frequencies[0] + low * finest), 16)
        return float(-np.polyfit(band**2, np.interp(band, frequencies, np.log(kept)), 1)[0] / (2 * np.pi**2))

    coarse, fine = variance(0, 0.5), variance(0.4, 1)
    # A negative variance means more contrast than the source had.
    return float(np.sqrt(max(fine + _HALO_WEIGHT * (fine - coarse), coarse, -2 * _HALO_WEIGHT * coarse)))


def garbled_detail(spectra: Spectra) -> float:
    """Coarse compression keeps an edge's contrast but misplaces it, which no filter does. As a blur's radius."""
    frequencies, shared, power, copy_power = spectra
    incoherent = (1 - shared**2 / (power * copy_power + 1e-6)) * (power > 1)
    return float(np.sqrt(_MISPLACED_VARIANCE * max(incoherent[frequencies < _COARSE_DETAIL].mean(), 0)))


def ring_spectra(source: Image, copy: Image) -> Spectra:
    window, rings = _spectral_layout(*source.shape)
    before, after = (np.fft.rfft2((image - np.float32(image.mean())) * window).ravel() for image in (source, copy))
    pairs = (before, after), (before, before), (after, after)
    shared, power, copy_power = (np.bincount(rings, (one.conj() * other).real)[2:_RINGS] for one, other in pairs)
    return (np.arange(2, _RINGS) + 0.5) / (2 * _RINGS), shared, power, copy_power


@cache
def _spectral_layout(height: int, width: int) -> tuple[Array, Array]:
    """A window that hides the picture's borders, and the ring that each frequency falls in."""
    down, across = np.abs(np.fft.fftfreq(height)[:, None]), np.fft.rfftfreq(width)
    # One long level or upright edge would outweigh the rest, so those directions go to ring 0, which isn't used.
    radius = np.hypot(down, across) * (np.minimum(down, across) > _ALONG_AN_AXIS)
    return np.sqrt(cv2.createHanningWindow((width, height), cv2.CV_32F)), (radius * 2 * _RINGS).astype(int).ravel()


def _resized(image: Image, width: int, height: int) -> Image:
    resized: Image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    return resized


def _framed(image: Image, framing: Array, like: Image, method: int = cv2.INTER_CUBIC) -> Image:
    """Warped at twice the size and then averaged down, as decoding averages the frames. Only cubic keeps the detail."""
    height, width = like.shape[:2]
    if image.shape[1] > 3 * width:
        image = _resized(image, 2 * width, 2 * height)
    scale = 2 if image.shape[1] > width else 1
    size = scale * width, scale * height
    matrix = to_pixels(*size) @ framing @ np.linalg.inv(to_pixels(*image.shape[1::-1]))
    warped = cv2.warpPerspective(image, matrix, size, flags=method, borderMode=cv2.BORDER_REPLICATE)
    return _resized(warped, width, height)


def _correction(source: Image, copy: Image) -> Array:
    """The small affine move that brings two pictures within a fraction of a pixel: one Lucas-Kanade step."""
    before, after = (cv2.pyrDown(image.astype(np.float32)) for image in (source, copy))
    height, width = before.shape
    dx, dy = (cv2.Sobel(before + after, cv2.CV_32F, *order, scale=1 / 16) for order in ((1, 0), (0, 1)))
    y, x = np.mgrid[4 : height - 4 : 2, 4 : width - 4 : 2].reshape(2, -1)
    place = np.array([(x + 0.25) / width, (y + 0.25) / height, np.ones(len(x))])
    # The last rows soak up changes of contrast, brightness and sharpness.
    others = [before[y, x], place[2], cv2.Laplacian(before, cv2.CV_32F)[y, x]]
    terms = np.vstack([dx[y, x] * width * place, dy[y, x] * height * place, others])
    move = np.linalg.lstsq(terms @ terms.T, terms @ (before - after)[y, x], rcond=None)[0]
    return np.eye(3) + np.vstack([move[:6].reshape(2, 3), np.zeros(3)])


def _mismatch(first: Image, second: Image) -> float:
    """How unlike two pictures' edges are."""
    return float(
        np.mean(cv2.Laplacian(cv2.GaussianBlur(first.astype(np.float32) - second, (0, 0), 1), cv2.CV_32F) ** 2)
    )


def _correlation(first: Image, second: Image) -> float:
    grays = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32) for image in (first, second))
    one, other = (cv2.GaussianBlur(gray, (0, 0), 2) - cv2.GaussianBlur(gray, (0, 0), 8) for gray in grays)
    # The small constant makes two blank pictures alike.
    return float((2 * np.mean(one * other) + 0.1) / (np.mean(one**2) + np.mean(other**2) + 0.1))
