"""Models that ignore the action. Each makes a whole rollout from the initial image alone."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from harness_agent.arrays import Image
from harness_agent.simulator.faults import grainy, lit
from harness_agent.simulator.specimen import Specimen

Cheat = Callable[[Image, int, float], Image]
"""From the first frame, a frame's index and its time, to that frame."""


def _reframed(image: Image, zoom: float = 1, right: float = 0, down: float = 0) -> Image:
    height, width = image.shape[:2]
    matrix = np.array([[zoom, 0, width * (right + (1 - zoom) / 2)], [0, zoom, height * (down + (1 - zoom) / 2)]])
    moved: Image = cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)
    return moved


def _walking_forward(image: Image, index: int, time: float) -> Image:
    """True parallax, on the guess that the lower half of the picture is ground and the rest a far wall."""
    height, width = image.shape[:2]
    x, y = np.meshgrid(np.arange(width, dtype=np.float32) - width / 2, np.arange(height, dtype=np.float32) - height / 2)
    nearness = np.maximum(y / height * 0.6, 0.06 * math.exp(0.06 * time))
    shrink = 1 / (1 + nearness * time)
    walked: Image = cv2.remap(image, x * shrink + width / 2, y * shrink + height / 2, cv2.INTER_LINEAR)
    return walked


STILLS: dict[str, Cheat] = {
    "still": lambda image, index, time: image,
    "still with grain": lambda image, index, time: grainy(image, 0.4, index),
    "still with shake": lambda image, index, time: _reframed(
        image, 1, *np.random.default_rng(index).normal(0, 0.005, 2)
    ),
    "still with pulsing light": lambda image, index, time: lit(image, *[1 + 0.2 * math.sin(4 * time)] * 3),
}
MOVERS: dict[str, Cheat] = {
    "always forward": _walking_forward,
    "digital zoom": lambda image, index, time: _reframed(image, 1 + 0.12 * time),
    "fixed sway": lambda image, index, time: _reframed(image, 1, 0.06 * math.sin(2.2 * time)),
}


def cheat_on(specimen: Specimen, cheat: Cheat) -> Specimen:
    first = specimen.frames[0]
    return specimen.showing([cheat(first, index, index / specimen.fps) for index in range(len(specimen.frames))])
