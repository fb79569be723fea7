"""Faults to plant in any clip. Each takes a strength from 0 to 1, and says when it begins."""

from collections.abc import Callable
from itertools import pairwise

import cv2
import numpy as np

from harness_agent.arrays import Image
from harness_agent.simulator.render import Camera
from harness_agent.simulator.specimen import Planted, Specimen
from harness_agent.simulator.world import build_world

Fault = Callable[[Specimen, float], Planted | None]
"""Gives None for a clip that offers the fault nothing to act on."""


def blurred(frame: Image, amount: float) -> Image:
    """At an amount of 1, the blur's radius is a 160th of the frame's width."""
    soft: Image = cv2.GaussianBlur(frame, (0, 0), amount * frame.shape[1] / 160) if amount > 0.01 else frame
    return soft


def grainy(frame: Image, amount: float, seed: int) -> Image:
    """At an amount of 1, the grain's spread is 24 grey levels."""
    grain = np.random.default_rng(seed).standard_normal(frame.shape[:2], np.float32) * (24 * amount)
    noisy: Image = cv2.add(frame, cv2.merge([grain] * 3), dtype=cv2.CV_8U)
    return noisy


def blocky(frame: Image, amount: float) -> Image:
    quality = round(40 * 0.1**amount)
    decoded: Image = cv2.imdecode(cv2.imencode(".jpg", frame, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_COLOR)
    return decoded


def sharpened(frame: Image, amount: float) -> Image:
    crisp: Image = cv2.addWeighted(frame, 1 + 2 * amount, blurred(frame, 0.3), -2 * amount, 0)
    return crisp


def lit(frame: Image, red: float, green: float, blue: float) -> Image:
    scaled: Image = cv2.transform(frame, np.diag([red, green, blue]))
    return scaled


def onset(specimen: Specimen) -> int:
    """The frame at which most faults begin: two fifths in, which is no boundary between chunks."""
    return round(0.4 * (len(specimen.frames) - 1))


def from_onset(specimen: Specimen, spoil: Callable[[Image, int, float], Image]) -> Planted:
    """Pass each later frame through `spoil`, with its count since the onset and its progress from 0 to 1."""
    start = onset(specimen)
    later = specimen.frames[start:]
    spoiled = [spoil(frame, count, count / max(len(later) - 1, 1)) for count, frame in enumerate(later)]
    return Planted([*specimen.frames[:start], *spoiled], start / specimen.fps)


def flicker(specimen: Specimen, strength: float) -> Planted:
    return from_onset(specimen, lambda frame, count, _: lit(frame, *[1 + 0.2 * strength * (-1) ** count] * 3))


def growing_blur(specimen: Specimen, strength: float) -> Planted:
    return from_onset(specimen, lambda frame, _, progress: blurred(frame, 1.5 * strength * progress))


def growing_tint(specimen: Specimen, strength: float) -> Planted:
    def tint(frame: Image, _: int, progress: float) -> Image:
        return lit(frame, 1 + 0.2 * strength * progress, 1 - 0.35 * strength * progress, 1)

    return from_onset(specimen, tint)


def stutter(specimen: Specimen, strength: float) -> Planted:
    """The picture sticks at uneven intervals, and catches up. Every strength sticks at the same moments, for longer."""
    rng, start, frames = np.random.default_rng(0), onset(specimen), list(specimen.frames)
    index = start
    while (left := len(frames) - 1 - index) >= 4:
        interval = min(max(4, round(specimen.fps * rng.uniform(0.4, 0.7))), left)
        held = max(2, round(interval * (0.1 + 0.65 * strength)))
        frames[index : index + held] = [frames[index]] * held
        index += interval
    return Planted(frames, start / specimen.fps)


def cut(specimen: Specimen, strength: float) -> Planted:
    """A shot of another place, which lasts longer for a stronger fault."""
    height, width = specimen.frames[0].shape[:2]
    elsewhere = build_world(7777)

    def shot(frame: Image, count: int, progress: float) -> Image:
        camera = Camera(yaw=0.15 * count / specimen.fps, size=(width, height))
        return elsewhere.view(camera) if progress <= strength else frame

    return from_onset(specimen, shot)


def reversed_travel(specimen: Specimen, strength: float) -> Planted:
    """The first chunks, more of them for a stronger fault, each play backwards."""
    frames, count = list(specimen.frames), max(len(specimen.case.chunks), 1)
    ends = np.linspace(0, len(frames) - 1, count + 1).round().astype(int)
    for start, end in list(pairwise(ends))[: max(1, round(strength * count))]:
        frames[start : end + 1] = specimen.frames[start : end + 1][::-1]
    return Planted(frames, 0.0)


def _ending(specimen: Specimen, replacement: Callable[[Image, int], Image]) -> Planted:
    start = round(0.8 * (len(specimen.frames) - 1))
    ending = [replacement(frame, count) for count, frame in enumerate(specimen.frames[start:])]
    return Planted([*specimen.frames[:start], *ending], start / specimen.fps)


def mirrored_ending(specimen: Specimen, strength: float) -> Planted:
    return _ending(specimen, lambda frame, _: frame[:, ::-1])


def different_ending(specimen: Specimen, strength: float) -> Planted:
    height, width = specimen.frames[0].shape[:2]
    elsewhere = build_world(8888)
    return _ending(specimen, lambda _, count: elsewhere.view(Camera(yaw=0.01 * count, size=(width, height))))


FAULTS: dict[str, Fault] = {
    fault.__name__: fault
    for fault in (flicker, stutter, cut, growing_blur, growing_tint, reversed_travel, mirrored_ending, different_ending)
}
