"""The floors, walls and ceilings of the built scenes, by the names that the scene taxonomy uses."""

from collections.abc import Callable
from functools import cache, partial

import cv2
import numpy as np

from harness_agent.arrays import Image
from harness_agent.simulator import textures
from harness_agent.simulator.render import Texture
from harness_agent.simulator.textures import Colour, colour, weathered

Rng = np.random.Generator
STYLES, PANELS = 8, 7
"""Each surface comes in so many styles, and a wall in so many panels of each, which are drawn once and shared."""
_WHITE, _DARK = (236, 236, 230), (48, 50, 56)
_SIDE = 320


@cache
def floor(name: str, style: int) -> Texture:
    return Texture(FLOORS[name](np.random.default_rng([style, 5])))


@cache
def wall(name: str, style: int, panel: int) -> Texture:
    rng = np.random.default_rng([style, panel, 6])
    return Texture(weathered(rng, WALLS[name](rng, style / STYLES, panel), 0.045))


def _plain(shade: Colour, side: int = _SIDE) -> Image:
    return np.full((side, side, 3), shade, np.uint8)


def _patch(image: Image, left: float, top: float, width: float, height: float, fill: Colour, rim: int = 0) -> None:
    corners = (int(left), int(top)), (int(left + width), int(top + height))
    cv2.rectangle(image, *corners, fill, -1)
    if rim:
        cv2.rectangle(image, *corners, _WHITE if rim > 0 else _DARK, abs(rim))


def _tiled(rng: Rng, side: int, tile: tuple[int, int], hue: float, tone: tuple[float, float], spread: float) -> Image:
    image = _plain(colour(rng, tone[0], tone[1] * 0.62, hue), side)
    for row, top in enumerate(range(0, side, tile[1])):
        for left in range(0, side, tile[0]):
            shade = colour(rng, tone[0], tone[1] + rng.uniform(-spread, spread), hue + rng.normal(0, 0.006))
            _patch(image, left + 1, top + 1, tile[0] - 2, tile[1] - 2, shade)
        if tile[0] != tile[1]:
            image[top : top + tile[1]] = np.roll(image[top : top + tile[1]], row * tile[0] * 3 // 8, axis=1)
    return image


def _laid(tile: tuple[int, int], hues: tuple[float, float], tone: tuple[float, float], rng: Rng) -> Image:
    return weathered(rng, _tiled(rng, 512, tile, rng.uniform(*hues), tone, 0.09), 0.05)


def _ceiling(rng: Rng) -> Image:
    image = _tiled(rng, 256, (32, 32), rng.random(), (0.04, 0.8), 0.04)
    for left, top in ((33, 33), (161, 97), (65, 193)):
        _patch(image, left, top, 30, 30, (255, 255, 245))
    return weathered(rng, image, 0.03)


def _factory_floor(rng: Rng) -> Image:
    image = _laid((64, 64), (0.3, 0.6), (0.1, 0.55), rng)
    for left in (70, 430):
        _patch(image, left, 0, 6, 512, (228, 190, 40))
    _patch(image, 0, 300, 512, 6, (228, 190, 40))
    return weathered(rng, image)


def _road(rng: Rng) -> Image:
    """Three lanes between pavements, with the middle lane on the tile's edge, where the camera starts."""
    image = _tiled(rng, 1024, (32, 32), 0.1, (0.12, 0.64), 0.07)
    _patch(image, 196, 0, 632, 1024, colour(rng, 0.06, rng.uniform(0.3, 0.4), 0.6), 5)
    image[:6, 200:824] = image[-6:, 200:824] = image[512, 512]
    for top in range(0, 1024, 256):
        for left in (410, 608):
            _patch(image, left, top + 40, 7, 130, _WHITE)
    for left in (220, 798):
        _patch(image, left, 0, 6, 1024, (230, 195, 60))
    grit = 1 + 0.07 * textures.clouds(rng, 1024, 1024, 8)
    return np.roll(np.clip(image * grit[..., None], 0, 255).astype(np.uint8), 512, axis=1)


def _pixels(rng: Rng, hue: float, tone: tuple[float, float], cells: int, side: int) -> Image:
    shades = 1 + 0.07 * textures.clouds(rng, cells, cells) + 0.08 * rng.standard_normal((cells, cells))
    small = np.clip(shades[..., None] * colour(rng, *tone, hue), 0, 255).astype(np.uint8)
    return cv2.resize(small, (side, side), interpolation=cv2.INTER_NEAREST)


def _shelves(
    rng: Rng, image: Image, place: tuple[int, int, int, int], goods: Callable[[], Colour], widest: int
) -> None:
    left, top, width, rows = place
    _patch(image, left, top, width, 52 * rows, (70, 62, 58), -3)
    for board in range(top + 52, top + 52 * rows + 1, 52):
        x = left + 4
        while (wide := int(rng.integers(widest // 2, widest))) + x < left + width - 3:
            tall = int(rng.integers(22, 42))
            _patch(image, x, board - 4 - tall, wide - 2, tall, goods())
            _patch(image, x + wide / 4, board - tall * 0.7, wide / 3, 5, _WHITE)
            x += wide + int(rng.integers(0, widest // 3))
        _patch(image, left, board - 4, width, 5, (205, 150, 80))


def _window(rng: Rng, image: Image, left: int, top: int, width: int, height: int) -> None:
    _patch(image, left, top, width, height, (165, 205, 240))
    for x in range(left + 14, left + width - 12, 16):
        leaves = colour(rng, 0.55, rng.uniform(0.4, 0.65), 0.3)
        cv2.circle(image, (x, top + height - int(rng.integers(13, 30))), 13, leaves, -1, cv2.LINE_AA)
    for x in (left, left + width // 2):
        cv2.rectangle(image, (x, top), (x + width // 2, top + height), _WHITE, 4)


def _home(rng: Rng, hue: float, panel: int) -> Image:
    image, left = _plain(colour(rng, 0.17, 0.86, hue)), int(rng.integers(25, 70))
    for x in range(0, _SIDE, 20):
        _patch(image, x, 0, 7, _SIDE, colour(rng, 0.22, 0.81, hue))
    for x in range(0, _SIDE, 64):
        _patch(image, x, 236, 64, 84, (222, 216, 204))
        _patch(image, x + 8, 246, 48, 54, (200, 192, 178), 2)
    if panel % 3 == 0:
        _window(rng, image, left, 70, 130, 140)
        for x in (left - 20, left + 126):
            _patch(image, x, 58, 24, 180, colour(rng, 0.55, 0.55, hue + 0.45), -1)
    elif panel % 3 == 1:
        _shelves(rng, image, (left, 106, 130, 4), lambda: colour(rng, 0.6, rng.uniform(0.4, 0.9)), 13)
    else:
        _patch(image, left, 96, 92, 223, (140, 95, 58), 5)
        for top in (112, 216):
            _patch(image, left + 16, top, 58, 86, (120, 78, 46), -1)
    top = int(rng.integers(70, 130))
    image[top : top + 72, 232:304] = cv2.resize(textures.crate(rng), (72, 72), interpolation=cv2.INTER_AREA)
    return image


def _laboratory(rng: Rng, hue: float, panel: int) -> Image:
    image, left = _tiled(rng, _SIDE, (20, 20), 0.4 + hue / 4, (0.08, 0.9), 0.04), int(rng.integers(12, 50))
    for x in range(0, _SIDE, 64):
        _patch(image, x, 232, 64, 88, colour(rng, 0.3, 0.72, 0.4 + hue / 4), -2)
        _patch(image, x + 20, 246, 24, 3, _DARK)
    _patch(image, 0, 224, _SIDE, 9, _DARK)
    if panel % 3 == 0:
        _patch(image, left, 70, 200, 120, (250, 250, 250), -3)
        for row, formula in enumerate(rng.permutation(["F = ma", "pV = nRT", "2H2 + O2", "E = hf", "pH 7.4"])[:3]):
            ink = colour(rng, 0.8, 0.5)
            cv2.putText(image, formula, (left + 14, 104 + 34 * row), cv2.FONT_HERSHEY_SIMPLEX, 0.8, ink, 2, cv2.LINE_AA)
    elif panel % 3 == 1:
        _shelves(rng, image, (left, 52, 190, 3), lambda: colour(rng, 0.55, 0.9), 20)
    else:  # The periodic table.
        _patch(image, left, 80, 196, 100, _WHITE, -2)
        for column, first in enumerate([0, 1, *[3] * 10, *[1] * 5, 0]):
            for row in range(first, 7):
                _patch(image, left + 8 + 10 * column, 88 + 12 * row, 8, 10, colour(rng, 0.6, 0.85, column // 3 / 6))
    sign = np.array([(285, 0), (262, 42), (308, 42)]) + np.array([0, rng.integers(70, 150)])
    cv2.fillConvexPoly(image, sign, (240, 200, 30), cv2.LINE_AA)
    cv2.polylines(image, [sign], True, _DARK, 3, cv2.LINE_AA)
    return image


def _factory(rng: Rng, hue: float, panel: int) -> Image:
    image, left = _tiled(rng, _SIDE, (16, 160), 0.5 + hue / 6, (0.14, 0.7), 0.05), int(rng.integers(12, 60))
    _patch(image, 0, 296, _SIDE, 24, (232, 190, 30))
    for x in range(0, _SIDE, 32):
        cv2.fillConvexPoly(image, np.array([(x, 320), (x + 16, 296), (x + 32, 296), (x + 16, 320)]), _DARK)
    if panel % 3:
        _shelves(rng, image, (left, 110, 230, 4), lambda: colour(rng, 0.45, rng.uniform(0.55, 0.85), 0.09), 48)
    else:
        for top in range(130, 320, 14):
            _patch(image, left, top, 170, 14, colour(rng, 0.6, rng.uniform(0.55, 0.65), 0.6), -1)
    textures.letter(rng, image, (left + 10, 84), 3)
    return image


def _shop(rng: Rng, hue: float, panel: int) -> Image:
    image = _tiled(rng, _SIDE, (16, 8), rng.uniform(0, 0.14), (rng.uniform(0.12, 0.5), rng.uniform(0.6, 0.85)), 0.05)
    step, trim = int(rng.choice([64, 80])), colour(rng, 0.65, 0.55)
    for top in (18, 88, 158):
        for left in range(step // 4, _SIDE, step):
            _patch(image, left, top, step // 2, 44, colour(rng, 0.35, rng.uniform(0.2, 0.65), 0.58), 3)
            _patch(image, left + step // 4, top, 1, 44, _WHITE)
    _patch(image, 6, 218, 308, 102, trim)
    name = rng.choice(["BAKERY", "CAFE", "BOOKS", "HOTEL", "MARKET", "FLOWERS", "BANK", "PIZZA", "SHOES", "MUSIC"])
    cv2.putText(image, name, (int(rng.integers(20, 150)), 243), cv2.FONT_HERSHEY_SIMPLEX, 0.9, _WHITE, 2, cv2.LINE_AA)
    _shelves(rng, image, (20, 256, 190, 1), lambda: colour(rng, 0.5, 0.9), 22)
    _patch(image, 240, 254, 44, 66, (60, 80, 95), 3)
    return image


def _cliff(rng: Rng, hue: float, panel: int) -> Image:
    if panel % 2:
        image = _tiled(rng, _SIDE, (40, 20), 0.6, (0.1, 0.58), 0.12)
        _patch(image, left := int(rng.integers(30, 220)), 50, 50, 120, colour(rng, 0.8, 0.75, hue), -3)
        _patch(image, left + 15, 85, 20, 20, (250, 215, 60))
        return image
    image, grass = _pixels(rng, 0.07, (0.55, 0.52), 32, _SIDE), _pixels(rng, 0.27, (0.65, 0.62), 32, _SIDE)
    for x in range(0, _SIDE, 10):
        depth = 10 * int(rng.integers(4, 8))
        image[:depth, x : x + 10] = grass[:depth, x : x + 10]
        _patch(image, x, 10 * int(rng.integers(9, 31)), 9, 9, (150, 150, 155))
    return image


FLOORS: dict[str, Callable[[Rng], Image]] = {
    "floorboards": partial(_laid, (128, 16), (0.06, 0.1), (0.5, 0.6)),
    "tiles": partial(_laid, (32, 32), (0.3, 0.65), (0.1, 0.72)),
    "concrete": _factory_floor,
    "paving": lambda rng: textures.paving(rng, rng.uniform(0.03, 0.15)),
    "road": _road,
    "grass": lambda rng: _pixels(rng, rng.uniform(0.2, 0.33), (0.65, 0.6), 64, 512),
    "ceiling": _ceiling,
    "sky": textures.sky,
}
WALLS: dict[str, Callable[[Rng, float, int], Image]] = {
    "wallpaper": _home,
    "laboratory": _laboratory,
    "factory": _factory,
    "shops": _shop,
    "cliffs": _cliff,
}
