"""The rollouts that an audit works on: rendered ones, or a user's own."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from harness_agent.errors import RolloutError
from harness_agent.exam import Exam
from harness_agent.rollouts import Found, Rollout
from harness_agent.simulator import changes, journeys, lab
from harness_agent.simulator.specimen import Specimen
from harness_agent.taxonomy import Family, Law
from harness_agent.video import read_image, read_whole

MAX_PIXELS = 1_500_000_000
"""Faults are planted in full-size frames held in memory: about a minute of 720p."""


class Source(NamedTuple):
    """A specimen that is made only in the worker that uses it, since its frames are large."""

    name: str
    make: Callable[[], Specimen]
    rendered: bool = False


def walking(seed: int) -> Specimen:
    """A step and a turn: the shortest route that puts the picture, the motion and the camera to the test."""
    return journeys.journey(seed, Family.EXPLORATORY, ["WDSA"[seed // 2 % 4], ["left", "right"][seed // 8 % 2]])


_ROUTES = journeys.pressing_every_key, journeys.orbiting, journeys.following_a_path
_IN_PAIRS = journeys.drifting, journeys.returning, journeys.looking_away, changes.changing
SCENES: dict[str, Callable[[int], Specimen]] = {scene.__name__: scene for scene in (walking, *_ROUTES, *_IN_PAIRS)}
"""Each renders a world from a seed."""
SCENES |= {str(law): partial(lab.experiment, law=law) for law in Law}


def rendered_sources(seed: int) -> list[Source]:
    """Every kind of scene. No two audit seeds share a world, and odd and even ones swap streets for halls."""
    scenes = [scene.__name__ for scene in (_ROUTES[0], *_ROUTES, *(scene for scene in _IN_PAIRS for _ in range(2)))]
    first = 1000 + 101 * seed
    return [
        Source(f"{name}({number})", partial(SCENES[name], number), rendered=True)
        for names in (scenes, map(str, Law))
        for number, name in enumerate(names, first)
    ]


def user_sources(exams: Sequence[Exam], found: Found) -> list[Source]:
    return [
        Source(rollout.name, partial(specimen_of, exam, rollout))
        for exam in exams
        for rollouts in found.rollouts.values()
        for rollout in rollouts.get(exam.case.case_id, ())
    ]


def specimen_of(exam: Exam, rollout: Rollout) -> Specimen:
    if rollout.path.is_dir():
        decoded, fps = map(read_image, rollout.files()), round(rollout.frame_rate()[0])
    else:
        decoded, fps = read_whole(rollout.files()[0])
    frames, pixels = [], 0
    for frame in decoded:
        if (pixels := pixels + frame[..., 0].size) > MAX_PIXELS:
            raise RolloutError(f"{rollout.name} is too long to audit; the limit is about a minute of 720p")
        frames.append(frame)
    initial = read_image(exam.initial_image) if exam.initial_image else frames[0]
    return Specimen(exam.case, frames, fps, initial, name=rollout.name, simulated=False)
