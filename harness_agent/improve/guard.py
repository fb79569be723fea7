"""The check that a change makes nothing else worse."""

from collections.abc import Sequence

from pydantic import Field

from harness_agent.audit.planted import SOUND
from harness_agent.evidence import Record
from harness_agent.improve import drills
from harness_agent.improve.drills import AUDITED, Drill, Lesson
from harness_agent.improve.gaps import IGNORING
from harness_agent.improve.marks import gain, harm
from harness_agent.improve.rated import Rated
from harness_agent.improve.workshop import Workshop, as_marks
from harness_agent.library import Changes
from harness_agent.run_plan import RunPlan

_AUDITED_WORLDS, _IGNORING_WORLDS = 3, 2


class Guard(Record):
    worlds: list[str]
    trials: int
    rated_pairs: int = Field(description="0 without ratings, or without the videos to score them again")
    worse: list[str]


def guard(shop: Workshop, plan: RunPlan, changes: Changes, scenes: Sequence[str], rated: Rated | None) -> Guard:
    """Sound clips of every scene; and in a few new worlds, stills, blind movers and the changed skills' audit."""
    plans, lessons = [plan, plan.changed(changes)], _lessons(shop, changes, scenes)
    present, after = shop.rehearse("Checking for harm", lessons, plans)
    before, pairs = as_marks(present), 0
    worse = [after] if isinstance(after, str) else harm(before, after)
    if rated and not worse and (rated.videos or not rated.stale(plans)):
        present, scored = rated.fit(plans)
        if isinstance(scored, str):
            worse.append(scored)
        elif (agreeing := gain(as_marks(present), scored, rated.target)).passed_after < agreeing.passed_before:
            worse.append(f"{rated.target}: {agreeing}")
        pairs = len(rated.fitted)
    trials = len(before.keys() | (() if isinstance(after, str) else after.keys()))
    return Guard(worlds=[str(lesson.world) for lesson in lessons], trials=trials, rated_pairs=pairs, worse=worse)


def _lessons(shop: Workshop, changes: Changes, first: Sequence[str]) -> list[Lesson]:
    keys = [key.split(".") for key in changes.settings]
    every = any(key[0] == "verifier" for key in keys)
    named = {key[1] for key in keys if key[0] == "skills"}
    # A weight moves no skill's own score, only the final one.
    retuned = sorted({key[1] for key in keys if key[2:3] == ["params"]} | changes.recipes.keys())
    skills: Sequence[str | None] = [None] if every else retuned

    def touches(scene: str) -> bool:
        families = [recipe["families"] for recipe in changes.recipes.values()]
        written = any(not own or drills.SURVEYED.get(scene) in (None, *own) for own in families)
        return every or written or bool(named & shop.roles.get(scene, {}).keys())

    scenes = [scene for scene in dict.fromkeys([*first, *drills.SURVEYED]) if touches(scene)]
    lessons = []
    for number, world in enumerate(shop.worlds(scenes, max(len(scenes), _AUDITED_WORLDS))):
        targets = [target for target in AUDITED if target not in IGNORING] if number < _AUDITED_WORLDS else [SOUND.test]
        own = [Drill(target, skill) for skill in skills for target in targets]
        own += [Drill(target) for target in IGNORING if number < _IGNORING_WORLDS]
        lessons += [Lesson(world, own)] * bool(own)
    return lessons
