"""Cases on photographs: the user's own, or an image model's. A photograph gets only a case that it supports."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from harness_agent.arrays import Image
from harness_agent.case import fold
from harness_agent.cases.album import Album, unusable
from harness_agent.cases.catalogue import Catalogue
from harness_agent.cases.drafts import Draft, Seen, draw_route, pick
from harness_agent.cases.looking import Looker, Sights
from harness_agent.errors import InputError, RolloutError, UnusableReply, some
from harness_agent.rollouts import FRAME_SUFFIXES, entries
from harness_agent.taxonomy import Family
from harness_agent.tools.boxes import area, overlap
from harness_agent.video import read_image

logger = logging.getLogger(__name__)
_LONGEST_SIDE = 1280
_CHOICE = 4
"""Photographs looked at for each case, at most: enough to find those that support the harder families."""
_PHOTO_SUFFIXES = FRAME_SUFFIXES | {".jfif", ".jpe", ".gif", ".heic", ".heif", ".avif", ".dng", ""}


class Painter(Protocol):
    def paint(self, prompt: str, variant: object) -> Path: ...


@dataclass(frozen=True)
class Photo:
    path: Path
    name: str
    scene: str | None = None
    """If its folder or its prompt says."""

    def read(self) -> Image:
        image = read_image(self.path)
        shrink = min(1, _LONGEST_SIDE / max(image.shape[:2]))
        return cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class Surveyed:
    photo: Photo
    sights: Sights
    source: str

    def targets(self, family: Family) -> Sequence[Seen | None]:
        """Nothing, if it can't support the family."""
        if family in (Family.INTENTIONAL, Family.PHYSICAL):
            return self.sights.movable
        return self.sights.processes if family == Family.OFFSCREEN else [None]


def in_folder(folder: Path, output_root: Path, seed: int, scenes: Sequence[str]) -> list[Photo]:
    """In an order that the seed decides."""
    if not folder.is_dir():
        raise InputError(f"--images: {folder} is not a folder")
    if folder.resolve().is_relative_to((built := output_root / "initial").resolve()):
        raise InputError(f"--images: the build writes to {built}; give another --output-root")
    files, kinds = list(_files(folder, built.resolve())), {fold(scene): scene for scene in scenes}
    if others := [path.name for path in files if path.suffix.lower() not in _PHOTO_SUFFIXES]:
        logger.warning("Left out, as not images: %s", some(others))
    photos = [
        Photo(path, path.relative_to(folder).as_posix(), kinds.get(fold(path.parent.name)))
        for path in files
        if path.suffix.lower() in _PHOTO_SUFFIXES
    ]
    if not photos:
        raise InputError(f"--images: {folder} holds no images")
    return [photos[number] for number in np.random.default_rng(seed).permutation(len(photos))]


def _files(folder: Path, skipped: Path) -> Iterator[Path]:
    for path in entries(folder):
        if path.is_file():
            yield path
        elif path.is_dir() and not path.is_symlink() and path.resolve() != skipped:
            yield from _files(path, skipped)


def commissioned(
    painter: Painter,
    catalogue: Catalogue,
    slots: Sequence[tuple[str, Family]],
    seed: int,
    progress: Callable[[int, int], None],
) -> list[Photo]:
    photos = []
    for number, (scene, family) in enumerate(slots, 1):
        rng = np.random.default_rng([number, seed])
        prompt = f"A realistic, sharp, wide view at eye level of {pick(rng, catalogue.scenes[scene].settings)}."
        prompt += " Distinct objects stand near and far, with open space between them. No captions or watermarks."
        if family in (Family.INTENTIONAL, Family.PHYSICAL, Family.OFFSCREEN):
            wanted = (
                catalogue.photos.wanted_processes if family == Family.OFFSCREEN else catalogue.photos.wanted_targets
            )
            prompt += f" Exactly one {pick(rng, wanted)} is in the middle, whole, a quarter as tall as the picture."
        try:
            photos.append(Photo(painter.paint(prompt, [seed, number]), f"image {number}", scene))
        except UnusableReply as error:
            logger.warning("Image %d is left out. %s", number, error)
        progress(number, len(slots))
    return photos


def survey(
    photos: Sequence[Photo], looker: Looker, count: int, scenes: Sequence[str], progress: Callable[[int, int], None]
) -> list[Surveyed]:
    """Those that are usable and no copy of another, and of one of the `scenes` if any are given."""
    album, surveyed = Album(), list[Surveyed]()
    for number, photo in enumerate(photos, 1):
        if len(surveyed) == _CHOICE * count:
            break
        progress(number, len(photos))
        try:
            if why := unusable(image := photo.read()) or ((twin := album.twin_of(image)) and f"repeats {twin}"):
                raise RolloutError(f"{photo.name} {why}")
            album.add(photo.name, image)
            sights = looker.survey(image)
        except RolloutError as error:
            logger.warning("Left out: %s", error)
        except UnusableReply as error:
            logger.warning("Left out: %s. %s", photo.name, error)
        else:
            sights = sights._replace(scene=photo.scene or sights.scene)
            surveyed += [Surveyed(photo, sights, looker.source)] * (not scenes or sights.scene in scenes)
    return surveyed


def allot(surveyed: Sequence[Surveyed], families: Sequence[Family], count: int) -> list[tuple[Surveyed, Family]]:
    """The family with the fewest cases chooses next, and leaves the photographs that the others need most."""
    groups: dict[tuple[tuple[Family, ...], str], list[Surveyed]] = defaultdict(list)
    for each in surveyed:
        groups[tuple(family for family in families if each.targets(family)), each.sights.scene].append(each)
    allotted: list[tuple[Surveyed, Family]] = []
    cases: Counter[object] = Counter()
    while len(allotted) < count:
        supply = {family: sum(len(left) for (able, _), left in groups.items() if family in able) for family in families}
        if not (open_families := [family for family in families if supply[family]]):
            break
        family = min(open_families, key=lambda family: (cases[family], supply[family]))
        able, scene = min(
            (key for key, left in groups.items() if left and family in key[0]),
            key=lambda key: (len(key[0]), cases[key[1]], cases[key[1], family]),
        )
        allotted.append((groups[able, scene].pop(0), family))
        cases.update([family, scene, (scene, family)])
    if lacking := [family for family in families if not any(each.targets(family) for each in surveyed)]:
        logger.warning("No image has a target for %s, so there is no such case.", " or ".join(lacking))
    return allotted


def drafts(
    surveyed: Sequence[Surveyed], catalogue: Catalogue, families: Sequence[Family], count: int, seed: int
) -> Iterator[tuple[Draft, Image]]:
    for number, (each, family) in enumerate(allot(surveyed, families, count) if surveyed else ()):
        rng, scene = np.random.default_rng([number, seed]), each.sights.scene
        target = pick(rng, each.targets(family))
        others = [thing for thing in each.sights.things if not target or overlap(thing.box, target.box) < 0.5]
        largest = {thing.name: thing for thing in sorted(others, key=lambda thing: area(thing.box))}
        anchors = sorted(largest.values(), key=lambda thing: -area(thing.box))
        draft = Draft(family, scene, each.source, anchors, target, tags={"photograph": each.photo.name})
        if target and family != Family.OFFSCREEN:
            change = catalogue.changes[pick(rng, catalogue.photos.changes)]
            way = "right" if target.box[0] + target.box[2] < 1 else "left"  # Toward the middle, to stay in view.
            draft = replace(draft, wording=catalogue.photos.push if family == Family.PHYSICAL else change, way=way)
        else:
            moves = catalogue.scenes[scene].moves if each.photo.scene else "walk"
            draft = replace(draft, route=draw_route(rng, catalogue.moves[moves], family))
        yield draft, each.photo.read()
