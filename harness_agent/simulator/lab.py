"""Faithful rollouts of laboratory experiments, drawn from the side with a fixed camera."""

from functools import partial

import cv2
import numpy as np

from harness_agent.arrays import Array, Image
from harness_agent.simulator import textures
from harness_agent.simulator.motions import FLOOR, MOTIONS, Motion, Point
from harness_agent.simulator.specimen import Planted, Specimen, make_case
from harness_agent.taxonomy import Family, Law

FPS = 24
_WIDTH, _HEIGHT = 640, 360
_SHIFT = 4
"""OpenCV draws to a sixteenth of a pixel."""
INK = (60, 60, 66)


def experiment(seed: int, law: Law) -> Specimen:
    """A plain drawing for an even seed and a textured one for an odd seed. Its staged faults break the law."""
    rng = np.random.default_rng([seed, 4, list(Law).index(law)])
    size, mirrored, hue = rng.uniform(10, 20), rng.random() < 0.5, rng.random()
    motion = MOTIONS[law](rng, np.linspace(0, 1, int(rng.integers(60, 85))), size)
    backdrop = _backdrop(rng, motion, textured=bool(seed % 2))
    colours = [textures.colour(rng, 0.8, rng.uniform(0.55, 0.85), hue + turn) for turn in (0, rng.uniform(0.05, 0.5))]

    def film(paths: Array) -> list[Image]:
        frames = [draw_bodies(backdrop.copy(), motion, places, size, colours) for places in paths.swapaxes(0, 1)]
        return [cv2.flip(frame, 1) for frame in frames] if mirrored else frames

    def broken(unlawful: Array, strength: float) -> Planted:
        return Planted(film(motion.paths + strength * (unlawful - motion.paths)), 0.0)

    frames = film(motion.paths)
    action = {"text": "Let the set-up run. Keep the camera fixed."}
    expected = {"physical_engine": {"model_id": law}, "stable_anchors": ["floor", "backdrop"]}
    case = make_case(f"physical-{law}-{seed}", Family.PHYSICAL, action, expected, scene="laboratory")
    staged = {name: partial(broken, paths) for name, paths in motion.unlawful.items()}
    return Specimen(case, frames, FPS, frames[0], staged=staged)


def _backdrop(rng: np.random.Generator, motion: Motion, textured: bool) -> Image:
    image = np.full((_HEIGHT, _WIDTH, 3), textures.colour(rng, rng.uniform(0.02, 0.25), 0.9), np.uint8)
    image[int(FLOOR) :] = textures.colour(rng, 0.2, rng.uniform(0.35, 0.6))
    if textured:
        wall = textures.facade(rng, _WIDTH, int(FLOOR))
        image[: int(FLOOR)] = cv2.addWeighted(image[: int(FLOOR)], 0.6, wall, 0.4, 0)
        image[int(FLOOR) :] = textures.paving(rng, 0.1, _WIDTH)[int(FLOOR) : _HEIGHT]
    for x in range(int(rng.integers(20, 60)), _WIDTH, 70):
        line(image, [(x, FLOOR + 4), (x, FLOOR + 14)], 2, (235, 235, 235))
    for rail in motion.rails:
        line(image, list(rail), 5, INK)
    return image


def draw_bodies(image: Image, motion: Motion, places: Array, size: float, colours: list[textures.Colour]) -> Image:
    if motion.pivot:
        tether = np.linspace(motion.pivot, places[0], 16)
        if motion.boxes:  # A box hangs from a spring, and a ball from a string.
            tether[1:-3, 0] += np.resize([-7, 7], 12)
        line(image, tether, 1, INK)
    turns = np.linspace(0, 2 * np.pi, 40, endpoint=False)
    outline = [(-1, -1), (1, -1), (1, 1), (-1, 1)] if motion.boxes else np.column_stack([np.cos(turns), np.sin(turns)])
    for place, colour in zip(places, colours, strict=False):
        corners = _fixed_point(place + size * np.array(outline))
        cv2.fillConvexPoly(image, corners, colour, cv2.LINE_AA, _SHIFT)
        cv2.polylines(image, [corners], True, INK, 1, cv2.LINE_AA, _SHIFT)
    return image


def line(image: Image, points: Array | list[Point], thickness: int, colour: textures.Colour) -> None:
    cv2.polylines(image, [_fixed_point(np.array(points))], False, colour, thickness, cv2.LINE_AA, _SHIFT)


def _fixed_point(points: Array) -> Array:
    return np.asarray(np.round(points * 2**_SHIFT), np.int32)
