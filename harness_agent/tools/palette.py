"""Colours as evidence: a thing that moves takes its colours along, and a thing that vanishes takes them away."""

import cv2
import numpy as np

from harness_agent.arrays import Array, Image
from harness_agent.tools.following import thinned, window_around

NEARBY = 12
"""Pixels. A thing that is still this close has only moved."""
_GRAIN = 3.0
"""Grey levels by which any colour differs from its nearest match."""
COLOURS = 24
"""Enough to describe a thing."""
_PIXELS = 1000
_BINS = 16


def novelty_of(colours: Array, frame: Image, places: Array) -> float:
    """Grey levels from some colours to the closest that a frame has near some places."""
    pixels = thinned(frame[window_around(places, frame, NEARBY)].reshape(-1, 3), _PIXELS)
    return _GRAIN + float(colour_gaps(thinned(colours, COLOURS), pixels).min(axis=1).mean())


def foreign(frame: Image, other: Image) -> Array:
    """The pixels of a frame whose colour, or anything close to it, is nowhere in another."""
    ranges = [0, 256] * 3
    present = cv2.calcHist([other], [0, 1, 2], None, [_BINS] * 3, ranges) > 2
    for axis in range(3):
        padded = np.pad(np.moveaxis(present, axis, 0), ((1, 1), (0, 0), (0, 0)))
        present = np.moveaxis(padded[:-2] | padded[1:-1] | padded[2:], 0, axis)
    red, green, blue = cv2.split(frame // (256 // _BINS))
    absent: Array = ~present[red, green, blue]
    return absent


def colour_gaps(colours: Array, pixels: Array) -> Array:
    """Colours × pixels."""
    planes = pixels.T.astype(np.int16, order="C")[:, None]
    red, green, blue = np.abs(planes - colours.T.astype(np.int16)[..., None], order="C")
    gaps: Array = np.maximum(np.maximum(red, green), blue)
    return gaps
