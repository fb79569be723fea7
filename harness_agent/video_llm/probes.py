"""Probes rendered by the simulator, so that positional bias can be measured with no data set.

A probe is the one scene with a white table. The backgrounds are walks through the same worlds, which have none.
"""

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from harness_agent.arrays import Image
from harness_agent.files import to_json, write_atomically
from harness_agent.simulator.render import Block, Camera, Texture
from harness_agent.simulator.world import GROUND, World, build_world
from harness_agent.sources import source_digest
from harness_agent.video import write_video
from harness_agent.video_llm.progress import Progress, quietly

CHOICES, DESCRIPTIONS, VIDEOS = "choice.json", "descriptions.json", "videos"
_SIZE, _FPS, _FRAMES, _LONG_FRAMES, _WORLDS = (640, 480), 6, 12, 108, 4
_TOP, _AWAY, _SIDE = 0.62, 2.0, 0.26
"""In metres: the table's top below the camera, its distance, and a cube's side."""
_COLOURS = {
    "red": (215, 25, 25),
    "green": (20, 165, 45),
    "blue": (25, 60, 220),
    "yellow": (235, 210, 10),
    "purple": (135, 35, 180),
}
_WORDS = ("OPEN", "EXIT", "SALE", "TAXI", "STOP", "CAFE", "BANK", "HOME", "PARK", "MILK")
_SHAPES = {
    "a tower": [(0, 0), (0, 1), (0, 2)],
    "an arch": [(-1, 0), (-1, 1), (-1, 2), (0, 2), (1, 2), (1, 1), (1, 0)],
    "a staircase": [(-1, 0), (0, 0), (1, 0), (0, 1), (1, 1), (1, 2)],
    "a cross": [(0, 0), (-1, 1), (0, 1), (1, 1), (0, 2)],
}
_PLACES = {"to the left of": (-2, 0), "to the right of": (2, 0), "on top of": (0, 1), "underneath": (0, -1)}
_MOVES = {"slides to the left": (-5, 0), "slides to the right": (5, 0), "rises": (0, 2.5), "stays still": (0, 0)}
_ON_THE_TABLE = "In the scene with the white table,"


@dataclass(frozen=True)
class Scene:
    question: str
    options: Sequence[str]
    """The first is right."""
    description: str
    blocks: Callable[[float], list[Block]]
    """From the share of the clip that has passed."""


@cache
def _paint(colour: tuple[int, int, int], word: str = "") -> Texture:
    image = np.full((128, 320 if word else 128, 3), colour, np.uint8)
    cv2.rectangle(image, (0, 0), (image.shape[1] - 1, 127), [channel * 0.6 for channel in colour], 3)
    (width, height), _ = cv2.getTextSize(word, cv2.FONT_HERSHEY_SIMPLEX, 3, 8)
    cv2.putText(
        image, word, (160 - width // 2, 64 + height // 2), cv2.FONT_HERSHEY_SIMPLEX, 3, (255,) * 3, 8, cv2.LINE_AA
    )
    return Texture(image)


def _cubes(colour: str, places: Iterable[tuple[float, float]]) -> list[Block]:
    """Places are across and up, in sides. They go from the bottom up, so that each hides the top of the one below."""
    ordered = sorted(places, key=lambda place: place[1])
    return [
        Block((x * _SIDE, _TOP - (y + 0.5) * _SIDE, _AWAY), (_SIDE,) * 3, _paint(_COLOURS[colour])) for x, y in ordered
    ]


def _reading(chance: random.Random, colours: list[str]) -> Scene:
    words = chance.sample(_WORDS, 4)
    sign = Block((0, _TOP - 0.25, _AWAY), (1.25, 0.5, 0.04), _paint((15, 15, 15), words[0]))
    return Scene("what word is on the black sign?", words, f"A black sign reads {words[0]}.", lambda _: [sign])


def _colour(chance: random.Random, colours: list[str]) -> Scene:
    cube = _cubes(colours[0], [(chance.uniform(-1.5, 1.5), 0)])
    return Scene("what colour is the cube?", colours, f"One {colours[0]} cube rests on it.", lambda _: cube)


def _counting(chance: random.Random, colours: list[str]) -> Scene:
    counts = chance.sample(range(2, 6), 4)
    row = _cubes(colours[0], [(1.55 * (place - (counts[0] - 1) / 2), 0) for place in range(counts[0])])
    said = f"{counts[0]} {colours[0]} cubes stand in a row."
    return Scene("how many cubes are on the table?", [str(count) for count in counts], said, lambda _: row)


def _relation(chance: random.Random, colours: list[str]) -> Scene:
    places, (first, second) = chance.sample(list(_PLACES), 4), colours[:2]
    across, up = _PLACES[places[0]]
    pair = _cubes(first, [(across / 2, max(up, 0))]) + _cubes(second, [(-across / 2, max(-up, 0))])
    options = [f"{place} the {second} cube" for place in places]
    said = f"A {first} cube is {places[0]} a {second} cube."
    return Scene(f"where is the {first} cube?", options, said, lambda _: pair[:: -1 if up > 0 else 1])


def _action(chance: random.Random, colours: list[str]) -> Scene:
    moves = chance.sample(list(_MOVES), 4)
    across, up = _MOVES[moves[0]]
    said, options = f"A {colours[0]} cube {moves[0]}.", [f"it {move}" for move in moves]
    return Scene(
        "what does the cube do?", options, said, lambda done: _cubes(colours[0], [(across * (done - 0.5), up * done)])
    )


def _shape(chance: random.Random, colours: list[str]) -> Scene:
    shapes = chance.sample(list(_SHAPES), 4)
    built = _cubes(colours[0], _SHAPES[shapes[0]])
    return Scene(
        "what do the cubes form?", shapes, f"{colours[0].capitalize()} cubes form {shapes[0]}.", lambda _: built
    )


_TYPES = {
    "reading": _reading,
    "colour": _colour,
    "counting": _counting,
    "spatial relation": _relation,
    "action": _action,
    "object": _shape,
}


def write_probes(folder: Path, count: int, backgrounds: int, seed: int = 0, progress: Progress = quietly) -> None:
    """Videos, and the two files of items. A video that is already there is not rendered again."""
    world, tag = _worlds(seed), _tag(seed)
    films = {Path(VIDEOS, f"walk-{tag}-{n:03}.mp4"): _walk(world, n, _FRAMES) for n in range(backgrounds)}
    walks, choices, descriptions = [path.stem for path in films], [], []
    for number in range(count):
        chance, kind = random.Random(f"{seed} {number}"), list(_TYPES)[number % len(_TYPES)]
        scene, name = _TYPES[kind](chance, chance.sample(list(_COLOURS), 4)), f"probe-{tag}-{number:03}"
        films[Path(VIDEOS, f"{name}.mp4")] = _film(world, number, scene)
        options, right = (
            list(scene.options[1:]),
            (number + number // 12) % 4,
        )  # Each type has each letter equally often.
        options.insert(right, scene.options[0])
        item = {"id": f"probe-{number:03}", "video": name, "backgrounds": chance.sample(walks, len(walks))}
        asked = {"type": kind, "question": f"{_ON_THE_TABLE} {scene.question}", "options": options}
        choices.append(item | asked | {"answer_number": right})
        said = f"A white table stands in front of a wall with windows. {scene.description}"
        descriptions.append(
            item | {"question": "Describe the scene with the white table, and nothing else.", "reference": said}
        )
    _render({folder / path: frames for path, frames in films.items()}, progress)
    write_atomically(folder / CHOICES, to_json(choices))
    write_atomically(folder / DESCRIPTIONS, to_json(descriptions))


def write_long_video(folder: Path, seed: int = 0, progress: Progress = quietly) -> Path:
    """Gives a folder that holds this one video."""
    folder /= f"long-video-{_tag(seed)}"
    _render({folder / "tour.mp4": _walk(_worlds(seed), 0, _LONG_FRAMES)}, progress)
    return folder


def _worlds(seed: int) -> Callable[[int], World]:
    return cache(lambda number: build_world(seed * _WORLDS + number))


def _tag(seed: int) -> str:
    """Videos from another seed or another renderer have other names, so that they are never reused."""
    return f"{seed}-{source_digest(__name__)[:6]}"


def _render(films: Mapping[Path, Iterable[Image]], progress: Progress) -> None:
    with progress("Rendering") as advance:
        for done, (path, frames) in enumerate(films.items(), 1):
            if not path.exists():
                write_video(draft := path.with_name(f".{path.name}"), frames, _FPS)
                draft.replace(path)
            advance(done, len(films))


def _film(world: Callable[[int], World], number: int, scene: Scene) -> Iterator[Image]:
    own, white = world(number % _WORLDS), _paint((232, 232, 232))
    legs = [Block((x, (_TOP + GROUND) / 2, _AWAY - 0.2), (0.08, GROUND - _TOP, 0.08), white) for x in (-0.95, 0.95)]
    top = Block((0, _TOP + 0.04, _AWAY), (2.2, 0.08, 0.9), white)
    # The table is painted with the walls, so that what stands on it is always in front.
    room, camera = replace(own, walls=(*own.walls, *legs, top), props=()), Camera(pitch=-0.15, size=_SIZE)
    view = cache(lambda blocks: room.view(camera, *blocks))
    yield from (view(tuple(scene.blocks(frame / (_FRAMES - 1)))) for frame in range(_FRAMES))


def _walk(world: Callable[[int], World], number: int, frames: int) -> Iterator[Image]:
    for frame in range(frames):
        camera = Camera((0.6 * float(np.sin(frame / 8)), 0, 0), yaw=2.4 * number + 0.05 * frame, size=_SIZE)
        yield world(number % _WORLDS).view(camera)
