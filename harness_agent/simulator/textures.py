"""Seeded surface patterns, with detail at every scale as in a photograph."""

import colorsys
from itertools import pairwise

import cv2
import numpy as np

from harness_agent.arrays import Array, Image

Colour = tuple[float, float, float]


def colour(rng: np.random.Generator, saturation: float, value: float, hue: float | None = None) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb(rng.random() if hue is None else hue % 1, saturation, value)
    return 255 * red, 255 * green, 255 * blue


def clouds(rng: np.random.Generator, width: int, height: int, octaves: int = 6) -> Array:
    """Noise with a spread of about 1 that tiles without a seam."""
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(width), np.fft.fftfreq(height))) * max(width, height)
    strength = np.exp(-((frequency / 2**octaves) ** 2)) / (frequency + 2) ** 1.1
    noise = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((height, width))) * strength, (height, width))
    return ((noise - noise.mean()) / noise.std()).astype(np.float32)


def weathered(rng: np.random.Generator, image: Image, amount: float = 0.08) -> Image:
    stains = 1 + amount * clouds(rng, image.shape[1], image.shape[0])
    return np.clip(image * stains[..., None], 0, 255).astype(np.uint8)


def paving(rng: np.random.Generator, hue: float, size: int = 512) -> Image:
    image = np.full((size, size, 3), colour(rng, 0.15, 0.3, hue), np.uint8)
    row_height = size // 16
    for top in range(0, size, row_height):
        joints = [0, *sorted(rng.choice(np.arange(24, size - 16, 24), 8, replace=False).tolist()), size]
        for left, right in pairwise(joints):
            stone = colour(rng, rng.uniform(0.08, 0.3), rng.uniform(0.42, 0.68), hue + rng.normal(0, 0.02))
            cv2.rectangle(image, (left + 1, top + 1), (right - 2, top + row_height - 2), stone, -1)
    return weathered(rng, image)


def sky(rng: np.random.Generator) -> Image:
    cover = np.clip(0.3 + 0.3 * clouds(rng, 256, 256, 5), 0, 1)[..., None]
    return (cover * 240 + (1 - cover) * np.array(colour(rng, 0.45, 0.85, 0.58))).astype(np.uint8)


def facade(rng: np.random.Generator, width: int, height: int) -> Image:
    """A wall with windows and a sign, unlike any other and unlike its own mirror image."""
    image = np.full((height, width, 3), colour(rng, rng.uniform(0.1, 0.4), rng.uniform(0.55, 0.9)), np.uint8)
    trim, step = colour(rng, 0.3, rng.choice([0.25, 0.95])), int(rng.integers(56, 84))
    for top in range(14, height - step + 14, step):
        for left in range(int(rng.integers(8, 24)), width - step // 2 - 8, step):
            corner = (left + int(step * rng.uniform(0.4, 0.65)), top + int(step * rng.uniform(0.45, 0.7)))
            cv2.rectangle(image, (left, top), corner, colour(rng, rng.uniform(0.2, 0.6), rng.uniform(0.15, 0.6)), -1)
            cv2.rectangle(image, (left, top), corner, trim, 2)
            cv2.line(image, (int(rng.integers(left, corner[0])), top), corner, trim, 1, cv2.LINE_AA)
    letter(rng, image, (int(rng.integers(4, width // 3)), int(rng.integers(height // 2, height - 16))))
    return weathered(rng, image)


def crate(rng: np.random.Generator, size: int = 128) -> Image:
    hue = rng.random()
    image = np.full((size, size, 3), colour(rng, rng.uniform(0.6, 0.85), rng.uniform(0.55, 0.9), hue), np.uint8)
    for _ in range(7):
        centre, radius = rng.integers(0, size, 2).tolist(), int(rng.integers(6, size // 5))
        cv2.circle(
            image, centre, radius, colour(rng, 0.7, rng.uniform(0.3, 1), hue + rng.normal(0, 0.06)), -1, cv2.LINE_AA
        )
    cv2.rectangle(image, (2, 2), (size - 3, size - 3), colour(rng, 0.6, 0.25, hue), 5)
    letter(rng, image, (10, size // 2), 3)
    return weathered(rng, image)


def letter(rng: np.random.Generator, image: Image, origin: tuple[int, int], length: int = 5) -> None:
    word = "".join(rng.choice(list("BCDEFGJKLNPRSZ2479"), length))
    for thickness, value in ((6, 0.12), (2, 0.95)):
        cv2.putText(image, word, origin, cv2.FONT_HERSHEY_SIMPLEX, 1.2, colour(rng, 0.3, value), thickness, cv2.LINE_AA)
