"""`cases check`: finding the cases that no rollout could be fairly judged on."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from harness_agent.arrays import Array, Image
from harness_agent.case import Case, fold
from harness_agent.cases import rendered
from harness_agent.cases.album import Album, unusable
from harness_agent.cases.catalogue import load_catalogue
from harness_agent.cases.looking import Looker
from harness_agent.cases.routes import TURN, has_aim, is_one_move, reckon
from harness_agent.commands import bindings, read_route
from harness_agent.errors import InputError, RolloutError, UnusableReply
from harness_agent.files import digest, digest_files
from harness_agent.manifest import Manifest
from harness_agent.settings import Options
from harness_agent.taxonomy import Family
from harness_agent.tools.boxes import area
from harness_agent.tools.weights import user_cache
from harness_agent.video import read_image

_NEAR_ENOUGH = 0.1
"""Of the route's farthest reach, and of a key's turn: what rounding in a pose path may leave open."""
_LEAST_BOX = 0.0005
"""Share of the frame: 5 pixels square at the size that rollouts are measured at."""
_FLAT = 2.5
"""Grey levels of spread, in and around a box that holds nothing."""
_MOVING = Family.EXPLORATORY, Family.DRIFT, Family.RETURN, Family.OFFSCREEN


class Flaw(NamedTuple):
    case_id: str
    kind: str
    reason: str


@dataclass
class Checked:
    cases: int
    flaws: list[Flaw] = field(default_factory=list)
    unchecked: list[Flaw] = field(default_factory=list)
    """What could not be settled either way."""


_UNCHECKED = "unchecked"
Found = Iterator[tuple[str, str]]


def check_cases(
    manifest: Manifest, cases: Sequence[Case], options: Options, progress: Callable[[int, int], None]
) -> Checked:
    looker, repeats = Looker(options, user_cache() / "check", load_catalogue()), _Repeats()
    checked = Checked(len(cases))
    for number, case in enumerate(cases, 1):
        for kind, reason in (*_action(case), *_picture(manifest, case, looker, repeats)):
            (checked.unchecked if kind == _UNCHECKED else checked.flaws).append(Flaw(case.case_id, kind, reason))
        progress(number, len(cases))
    return checked


def _action(case: Case) -> Found:
    if case.family != Family.NO_ACTION and not case.has_action:
        yield "no_action", f"It is a case of {case.family}, but the model is told nothing."
        return
    if case.expected.physical_engine.model_id and not case.law:
        yield "unknown_law", f"No law is known as {case.expected.physical_engine.model_id}, so none will be checked."
    if case.family not in _MOVING:
        return
    returns = case.family in (Family.RETURN, Family.OFFSCREEN)
    if returns and not case.chunks:
        yield _UNCHECKED, "Its route has no chunks, so whether it closes isn't known."
        return
    route = bindings(read_route(case))[0]
    for leave, back in case.revisits or [(0, len(case.chunks) - 1)] * returns:
        chunks, moves = case.chunks[leave : back + 1], route[leave : back + 1]
        vague = [chunk for chunk, keys in zip(chunks, moves, strict=True) if not is_one_move(chunk, keys)]
        flaws = [] if vague else list(_loop(case, reckon(chunks, moves, case.third_person), leave, back))
        if "open_route" in dict(flaws):
            vague = [*filter(has_aim, chunks)]
        if vague:
            yield _UNCHECKED, f"Chunk {vague[0].chunk_id} is no plain move, so whether the route closes isn't known."
        else:
            yield from flaws


def _loop(case: Case, poses: Array, leave: int, back: int) -> Found:
    stretch = f"From {case.chunks[leave].chunk_id} to {case.chunks[back].chunk_id}"
    distances = np.linalg.norm(poses[:, :3, 3], axis=1)
    reach, gap = distances.max(), distances[-1]
    turned, (right, down, ahead) = np.arccos(np.clip(poses[:, 2, 2], -1, 1)), poses[-1, :3, 2]
    keyed = not any(chunk.camera_poses for chunk in case.chunks[leave : back + 1])
    if reach < 1e-6 and turned.max() < _NEAR_ENOUGH * TURN:
        yield "never_leaves", f"{stretch} the camera stays where it is, so there is nothing to come back to."
        return
    off = []
    if turned[-1] > _NEAR_ENOUGH * TURN:
        yaw, pitch = math.atan2(right, ahead), -math.asin(np.clip(down, -1, 1))
        angle, ways = (yaw, ("left", "right")) if abs(yaw) > abs(pitch) else (pitch, ("down", "up"))
        off.append(f"facing {math.degrees(abs(angle)):.0f}° {ways[int(angle > 0)]}")
    if gap > 1e-6 + _NEAR_ENOUGH * (min(reach, 1) if keyed else reach):
        off.append(f"{gap:.1f} {'steps' if keyed else 'units'} away")
    if off:
        assumed = f", taking a turn as {math.degrees(TURN):.0f}°" * keyed
        yield "open_route", f"{stretch} the route doesn't close: it ends {' and '.join(off)}{assumed}."
    sideways = np.abs(poses[:, 0, 3]).max() > 1e-6
    if case.family == Family.OFFSCREEN and turned.max() < _NEAR_ENOUGH * TURN and not sideways:
        yield "never_looks_away", f"{stretch} the camera neither turns nor steps aside, so the process stays in view."


class _Repeats:
    def __init__(self) -> None:
        self._album, self._by_content = Album(), dict[str, Case]()
        self._by_id: dict[str, Case] = {}
        self._sittings: dict[str, str] = {}

    def __call__(self, case: Case, image: Image | None, content: str) -> Found:
        twin = self._by_content.get(content)
        likeness = "the same as" if twin else "nearly the same as"
        if image is not None and not twin:
            if name := self._album.twin_of(image):
                twin = self._by_id[name]
            else:
                self._album.add(case.case_id, image)
                self._by_id[case.case_id] = self._by_content[content] = case
        # With no image, only the rest of the case tells one world from another.
        world = (twin or case).case_id if image is not None else case.model_dump(exclude={"case_id"})
        action = (
            case.action.model_dump(include={"text", "parameters"}),
            [(chunk.keys, chunk.words, chunk.camera_poses) for chunk in case.chunks],
        )
        first = self._sittings.setdefault(digest([world, action, case.family]), case.case_id)
        if first != case.case_id:
            yield "duplicate", f"It is a duplicate of {first}, with the same image and action, so that counts twice."
        elif twin and not _one_group(case, twin):
            yield "duplicate_image", f"Its image is {likeness} that of {twin.case_id}."


def _one_group(first: Case, second: Case) -> bool:
    """Counterfactual cases share an image by design."""
    groups = {case.counterfactual and case.counterfactual.group_id for case in (first, second)}
    return len(groups) == 1 and all(groups)


def _picture(manifest: Manifest, case: Case, looker: Looker, repeats: _Repeats) -> Found:
    try:
        path = manifest.initial_image(case)
        image = read_image(path) if path else None
    except (InputError, RolloutError) as error:
        yield "no_image", f"Its image can't be read: {str(error).rpartition('initial_observation.path: ')[2]}."
        return
    if image is not None and (why := unusable(image)):
        yield "unusable_image", f"Its image {why}."
        return
    yield from repeats(case, image, content := digest_files([path]) if path else "")
    try:
        yield from _in_view(case, image, content, looker)
    except UnusableReply as error:
        yield _UNCHECKED, f"What is in view isn't known. {error}"


def _in_view(case: Case, image: Image | None, content: str, looker: Looker) -> Found:
    spec = case.expected.offscreen_evolution_spec
    target = case.expected.target_entity or (spec.target_process if spec else "")
    if image is None:
        yield _UNCHECKED, "It has no initial image, so what is in view isn't known."
        return
    if box := case.expected.target_box:
        around = np.clip(np.add(box, (-0.01, -0.01, 0.01, 0.01)), 0, 1)
        left, top, right, bottom = (around * np.tile(image.shape[1::-1], 2)).astype(int)
        if area(box) < _LEAST_BOX:
            yield "target_too_small", f"target_box is {area(box):.3%} of the image, too little to see a change in."
        elif image[top:bottom, left:right].std(axis=(0, 1)).max() < _FLAT:
            yield "target_not_in_view", "The target is not in view: target_box holds only one flat colour."
    source, recorded = _recorded(case, content)

    def listed(name: str) -> bool:
        return any(f" {thing}".endswith(f" {fold(name)}") for thing in recorded)

    sought = [target] if target and not listed(target) else []
    if sought and source == rendered.SOURCE:
        yield "target_not_in_view", f"The target, {target}, is not among the things in view: {', '.join(recorded)}."
        return
    if sought and not looker.can_seek(target):
        yield _UNCHECKED, f"The detector has no word for its target, {sought.pop()}; a judge could look for it."
    # One anchor in view is enough, so they are sought only if each of them can be.
    anchors = case.anchors if all(looker.can_seek(name) and not listed(name) for name in case.anchors) else []
    seen = looker.sees(image, [*sought, *anchors]) if sought or anchors else []
    if sought and not seen[0]:
        yield "target_not_in_view", f"The target, {target}, is not in view: the {looker.source} doesn't see it."
    if anchors and not any(seen[len(sought) :]):
        yield "anchors_not_in_view", f"The {looker.source} sees none of its anchors: {', '.join(anchors)}."


def _recorded(case: Case, content: str) -> tuple[Any, list[str]]:
    """Who listed what is in view when the case was built, and the names, provided that the image is still that one."""
    match (case.expected.model_extra or {}).get("initial_state"):
        case {"source": source, "things": list(things), "image_sha256": saved} if saved == content:
            return source, [fold(str(thing.get("name"))) for thing in things if isinstance(thing, dict)]
    return None, []
