"""How good single frames are as pictures: edge width, noise, blocking, exposure and texture."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array, Image
from harness_agent.tools.flow import halved
from harness_agent.tools.workbench import Workbench

_REBLUR = 2.0
"""Pixels. Edges are found at this scale, which grain hardly reaches."""
_REBLUR_KERNEL = cv2.getGaussianKernel(13, _REBLUR)
_FAINTEST_EDGE = 0.5
"""Grey levels a pixel. Anything weaker may be banding."""
_WIDEST_EDGE = 12.0
"""Pixels. Beyond this, a little more blur changes nothing that can be measured."""
_BLACK, _WHITE = 12, 248
_TILE = 16
_NOISE_KERNEL = np.array([1, -2, 1]) / np.sqrt(6)
"""Applied along both axes, it cancels upright edges and ramps, and keeps white noise at its own spread."""
_NOISE_AS_TEXTURE = 1.5
"""What grain of one grey level adds to the Laplacian at a quarter size. It must not pass for structure."""
_LARGEST_SEAM = 40
"""Grey levels. Steps are capped here, so that a few real edges don't outweigh a grid of faint ones."""
_CODEC_BLOCK, _WIDEST_BLOCK = 8, 34


@dataclass(frozen=True)
class PictureQuality:
    """One value in each array for each of the clip's `details`."""

    indices: Array
    times: Array
    edge_width: Array
    """The blur radius of the strongest edges, in frame diagonals. Squares add when a picture is blurred again."""
    edges: Array
    """How many edge pixels that rests on. With none, the width is the widest that can be measured."""
    noise: Array
    """The spread of grain in the plainest parts, in grey levels."""
    blocking: Array
    """The height of the steps on a regular grid, in grey levels."""
    crushed: Array
    """The share of the frame that is black."""
    blown: Array
    """The share of the frame that is white."""
    texture: Array
    """The share of the frame that shows any structure."""
    initial_clipped: float
    """The share of the initial image that is black or white, as a night or a diagram may be."""

    @property
    def confidence(self) -> float:
        return float(np.mean(self.edges / (self.edges + 50)))

    def summary(self) -> dict[str, Any]:
        names = ("edge_width", "noise", "blocking", "crushed", "blown", "texture")
        return {"frames": len(self.indices)} | {f"median_{name}": np.median(getattr(self, name)) for name in names}


def picture_quality(bench: Workbench) -> PictureQuality:
    """Edge width, noise, blocking, exposure and texture, a few times a second."""
    clip, rows = bench.clip, []
    for number in range(len(clip.details)):
        gray = cv2.cvtColor(clip.details[number], cv2.COLOR_RGB2GRAY)
        small = halved(halved(gray))
        grain, seams = noise_level(gray), grid_step(clip.native_crops[number])
        rows.append((*edge_width(gray), grain, seams, *clipped_shares(small), textured_share(small, grain)))
    initial = cv2.cvtColor(bench.initial_image, cv2.COLOR_RGB2GRAY)
    clipped = sum(clipped_shares(cv2.resize(initial, small.shape[::-1], interpolation=cv2.INTER_AREA)))
    width, edges, noise, blocking, crushed, blown, texture = np.array(rows).T
    times = clip.stamps[clip.detail_indices]
    return PictureQuality(clip.detail_indices, times, width, edges, noise, blocking, crushed, blown, texture, clipped)


def edge_width(gray: Image) -> tuple[float, int]:
    """Blurring flattens a sharp edge much and a soft one little, whatever its contrast. Also counts the edge pixels."""
    coarse = cv2.sepFilter2D(gray, cv2.CV_32F, _REBLUR_KERNEL, _REBLUR_KERNEL)
    # Canny wants whole numbers, so slopes are in 64ths of a grey level.
    dx, dy = (cv2.Sobel(coarse, cv2.CV_32F, *order, scale=8).astype(np.int16) for order in ((1, 0), (0, 1)))
    strong = np.percentile(cv2.magnitude(dx[::3, ::3].astype(np.float32), dy[::3, ::3].astype(np.float32)), 99.5)
    least = max(0.4 * float(strong), 64 * _FAINTEST_EDGE)
    ridges = cv2.Canny(dx, dy, least, least, L2gradient=True)[3:-3, 3:-3]
    if not len(found := np.flatnonzero(ridges > 0)):
        return _WIDEST_EDGE / float(np.hypot(*gray.shape)), 0
    y, x = np.add(np.divmod(found, ridges.shape[1]), 3)
    fine = gray.astype(np.int16)
    across, down = dx[y, x] / 64, dy[y, x] / 64
    # Only the slope across the edge counts, with its sign, so that grain averages out.
    steep = ((fine[y, x + 1] - fine[y, x - 1]) * across + (fine[y + 1, x] - fine[y - 1, x]) * down) / 2
    ratio = float(np.median(steep / (across**2 + down**2)))
    width = _REBLUR / np.sqrt(max(ratio**2 - 1, (_REBLUR / _WIDEST_EDGE) ** 2))
    return float(width / np.hypot(*gray.shape)), len(x)


def noise_level(gray: Image) -> float:
    """Texture leaves some parts of a picture plain, and grain leaves none."""
    residual = np.abs(cv2.sepFilter2D(gray, cv2.CV_32F, _NOISE_KERNEL, _NOISE_KERNEL))
    spread, level = (_tiles(plane, _TILE) for plane in (residual, gray))
    unclipped = (level > _BLACK) & (level < _WHITE)
    return float(np.percentile(spread[unclipped] if unclipped.mean() > 0.5 else spread, 20) * np.sqrt(np.pi / 2))


def grid_step(gray: Image) -> float:
    """Blocks of any size leave evenly spaced seams along both axes."""
    if min(gray.shape) < 3 * _WIDEST_BLOCK:
        return 0.0
    steps = (cv2.absdiff(gray[:, 1:], gray[:, :-1]), cv2.absdiff(gray[1:], gray[:-1]))
    profiles = (
        cv2.reduce(cv2.min(step, _LARGEST_SEAM), axis, cv2.REDUCE_AVG, dtype=cv2.CV_32F)
        for axis, step in enumerate(steps)
    )
    return min(_seam_height(profile.ravel()) for profile in profiles)


def _seam_height(profile: Array) -> float:
    seams = profile - cv2.medianBlur(profile[None], 5)[0]
    spectrum, frequencies = np.abs(np.fft.rfft(seams, 8192)), np.fft.rfftfreq(8192)
    spectrum[frequencies < 1 / _WIDEST_BLOCK] = 0
    # A row of seams has many equal harmonics. The lowest gives their spacing.
    lowest = int(np.argmax(spectrum > 0.7 * spectrum.max()))
    spacing = 1 / max(frequencies[lowest + spectrum[lowest : lowest + 32].argmax()], 1 / _WIDEST_BLOCK)
    heights = []
    for side in (_CODEC_BLOCK, spacing):
        places = np.arange(0, side, 0.5)[:, None] + np.arange(0, len(seams) - side - 1, side)
        heights.append(np.median(seams[places.astype(int)], axis=1).max())
    return float(max(heights))


def clipped_shares(gray: Image) -> tuple[float, float]:
    return float(np.mean(gray < _BLACK)), float(np.mean(gray > _WHITE))


def textured_share(small: Image, noise: float) -> float:
    detail = _tiles(np.abs(cv2.Laplacian(small, cv2.CV_32F)), 4)
    detail = np.sqrt(np.maximum(detail**2 - (_NOISE_AS_TEXTURE * noise) ** 2, 0))
    return float(np.mean(detail / (detail + 8)))


def _tiles(plane: Array, side: int) -> Array:
    means: Array = cv2.resize(plane, None, fx=1 / side, fy=1 / side, interpolation=cv2.INTER_AREA)
    return means
