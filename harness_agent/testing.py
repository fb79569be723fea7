"""For skill authors' tests: rendered clips whose truth is known, and a check that a skill keeps its contract."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from harness_agent.audit.planted import ANYWHERE, faults_for, plant, planted_faults, sound_clips
from harness_agent.audit.specimens import SCENES
from harness_agent.audit.trial import Examiner, with_skills
from harness_agent.case import Case
from harness_agent.errors import HarnessError, InputError, describe
from harness_agent.evaluator import Evaluator
from harness_agent.evidence import SkillNode
from harness_agent.files import validate
from harness_agent.registry import SkillClass, checked_class, params_of
from harness_agent.run_plan import load_run_plan
from harness_agent.simulator.cheats import STILLS, cheat_on
from harness_agent.simulator.specimen import Specimen, key_chunks, make_case
from harness_agent.taxonomy import Family

__all__ = ["SCENES", "Specimen", "check_contract", "clip", "examine", "planted", "still"]
_ID = "skill"


@cache
def clip(scene: str = "walking", seed: int = 0) -> Specimen:
    """A case with a faultless rollout. `SCENES` has the names."""
    if scene not in SCENES:
        raise InputError(f"no scene {scene!r}; there are {', '.join(SCENES)}")
    return SCENES[scene](seed)


def planted(specimen: Specimen, fault: str, strength: float = 1.0) -> Specimen:
    """The same rollout with a fault in it, at a strength from 0 to 1."""
    if fault not in (*specimen.staged, *ANYWHERE):
        raise InputError(f"no fault {fault!r} for this clip; there are {', '.join([*ANYWHERE, *specimen.staged])}")
    if not (spoiled := plant(specimen, fault, strength)):
        raise InputError(f"this clip has nothing for {fault} to act on")
    return specimen.showing(spoiled.frames)


def still(specimen: Specimen) -> Specimen:
    """A rollout that only repeats the first frame."""
    return cheat_on(specimen, STILLS["still"])


def examine(skill: SkillClass, specimen: Specimen, **params: Any) -> SkillNode:
    """The skill's part of the Evidence Tree, encoded, verified and scored as in a run. It needn't be installed."""
    examiner = _examiner(skill, params)
    if skipped := examiner.exam(specimen.case).case_plan.skipped_skills:
        raise InputError(f"{skill.__name__} skips this case: {skipped[0].reason}")
    return examiner.skill(specimen, _ID)


def check_contract(skill: SkillClass, *specimens: Specimen) -> None:
    """Raise AssertionError with every way in which a skill would fail a run or the audit.

    Give faultless clips that it applies to, if it skips `clip()`.
    """
    if problems := list(dict.fromkeys(_problems(skill, specimens or [clip()]))):
        raise AssertionError("\n- ".join([f"{skill.__name__} breaks the contract:", *problems]))


@cache
def _evaluator() -> Evaluator:
    return Evaluator(load_run_plan(), "cpu")


def _examiner(skill: SkillClass, params: dict[str, Any]) -> Examiner:
    made = skill(validate(params_of(skill), params, skill.__name__))
    return Examiner(with_skills(_evaluator(), _evaluator().plan, {_ID: made}), _ID)


def _problems(skill: SkillClass, specimens: Sequence[Specimen]) -> Iterator[str]:
    try:
        examiner = _examiner(checked_class(skill), {})
    except Exception as error:
        yield f"It can't be loaded: {describe(error)}"
        return
    if not skill.__doc__:
        yield "It has no docstring, which is what the planner reads."
    for name, field in params_of(skill).model_fields.items():
        if not field.description:
            yield f"The threshold {name} has no description of its unit and reason."
    for case in (*_bare_cases(), *(specimen.case for specimen in specimens)):
        plan, again = (examiner.evaluator.set_exam(case).case_plan for _ in range(2))
        yield from (f"Planning a case ({case.family}) fails: {c.error}" for c in plan.selected_skills if c.error)
        if plan != again:
            yield "It plans one case differently each time, so models would not sit the same exam."
    if not (routed := [specimen for specimen in specimens if examiner.audits(_ID, specimen)]):
        yield "It applies to none of the clips. Pass some that it does apply to, from testing.clip(scene)."
        return
    plantable = {name for specimen in routed for name in faults_for(examiner.evaluator.skills[_ID], specimen)}
    for name in sorted(set(skill.catches) - plantable):
        yield f"It catches {name!r}, which can't be planted in these clips; there are {', '.join(sorted(plantable))}."
    for specimen in routed:
        try:
            yield from _answering(examiner, specimen)
        except HarnessError as error:
            yield f"It fails on a rendered clip: {error}"


def _bare_cases() -> Iterator[Case]:
    """Users' cases leave out most fields."""
    yield Case(case_id="bare")
    for family in Family:
        for action in ({"text": "Open the door."}, {"chunks": key_chunks(["W", "left"])}):
            yield make_case("bare", family, action)


def _answering(examiner: Examiner, specimen: Specimen) -> Iterator[str]:
    if (node := examiner.skill(specimen, _ID)) != examiner.skill(specimen, _ID):
        yield "It answers differently each time for one clip."
    if not node.questions:
        yield "It asks no question."
    if node.score is None:  # Only a judge can answer it.
        return
    for outcome in sound_clips(examiner, specimen):
        yield from [f"It doubts a faultless clip. {outcome.detail}"] * (not outcome.passed)
    for outcome in planted_faults(examiner, specimen):
        yield from [f"It misses {outcome.trial}: {outcome.detail}."] * (not outcome.passed)
    odd = {
        "a still": still(specimen),
        "a single frame": specimen.showing(specimen.frames[:1]),
        "a black video": specimen.showing([np.zeros_like(specimen.frames[0])] * 8),
    }
    for name, other in odd.items():
        try:
            examiner.skill(other, _ID)
        except HarnessError as error:
            yield f"It fails on {name}, where it should answer or return an Abstention: {error}"
