"""Targets for every skill, plugins included: planted faults are caught, and sound clips are left alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from harness_agent.audit.trial import Examiner, Outcome, Target
from harness_agent.evidence import SkillNode
from harness_agent.registry import BUILT_IN
from harness_agent.simulator.faults import FAULTS, Fault
from harness_agent.simulator.object_faults import OBJECT_FAULTS
from harness_agent.simulator.specimen import Planted, Specimen
from harness_agent.skill import Skill

ANYWHERE = FAULTS | OBJECT_FAULTS
"""The faults that need no particular scene."""
STRENGTHS = (0.4, 0.7, 1.0)
_LEAST_LOSS, _TIMING_SECONDS = 0.2, 0.5
REPORTED_ONLY = ("teleporting_object", "wobbling_object")
"""No target is set for these. Both are missed now and then during a fast turn."""
_FLOOR = 0.1
"""A skill that scores below this has nothing left to lose."""


def plant(specimen: Specimen, name: str, strength: float) -> Planted | None:
    return specimen.staged[name](strength) if name in specimen.staged else ANYWHERE[name](specimen, strength)


def faults_for(skill: Skill[Any], specimen: Specimen) -> dict[str, Fault]:
    """What can be planted in a specimen. A skill brings a fault of its own as a method, `plant_<name>`."""

    def named(name: str) -> Fault:
        return lambda clip, strength: plant(clip, name, strength)

    own = {name: getattr(skill, f"plant_{name}") for name in skill.catches if hasattr(skill, f"plant_{name}")}
    return {name: named(name) for name in (*ANYWHERE, *specimen.staged)} | own


def planted_faults(
    examiner: Examiner, specimen: Specimen, only_fault: str = "", strengths: Sequence[float] = STRENGTHS
) -> Iterator[Outcome]:
    for skill_id, skill in examiner.evaluator.skills.items():
        for name in skill.catches if examiner.audits(skill_id, specimen) else ():
            if only_fault in ("", name):
                yield from _trials(examiner, specimen, skill_id, name, strengths)


def unclaimed_faults(examiner: Examiner, specimen: Specimen) -> Iterator[Outcome]:
    """A plugin that is audited alone and claims no fault is shown them all, to find out what it does catch."""
    if (skill_id := examiner.only_skill) and examiner.audits(skill_id, specimen):
        skill = examiner.evaluator.skills[skill_id]
        if not (skill.catches or type(skill).__module__.startswith(BUILT_IN)):
            for name in faults_for(skill, specimen):
                for outcome in _trials(examiner, specimen, skill_id, name, STRENGTHS[-1:]):
                    yield replace(outcome, passed=outcome.measured >= _LEAST_LOSS)


def _trials(
    examiner: Examiner, specimen: Specimen, skill_id: str, name: str, strengths: Sequence[float]
) -> Iterator[Outcome]:
    if not (fault := faults_for(examiner.evaluator.skills[skill_id], specimen).get(name)):
        return
    if (sound := examiner.sound(specimen, skill_id)) < _FLOOR:
        return
    weaker, weaker_frames = sound, None
    for strength in strengths:
        planted = examiner.plant(specimen, name, fault, strength)
        if planted is None or (weaker_frames and all(map(np.array_equal, planted.frames, weaker_frames))):
            continue
        node = examiner.skill(specimen.showing(planted.frames), skill_id)
        misses = list(_misses(node, sound, weaker, planted.time))
        loss = 1 - (node.score or 0) / sound
        yield Outcome(skill_id, f"{name} at {strength}", not misses, loss, "; ".join(misses), name)
        weaker, weaker_frames = node.score or 0, planted.frames


def _misses(node: SkillNode, sound: float, weaker: float, time: float) -> Iterator[str]:
    score = node.score or 0
    if score > (1 - _LEAST_LOSS) * sound:
        yield f"fell only from {sound:.2f} to {score:.2f}"
    elif score >= max(weaker, _FLOOR):
        yield f"scored {score:.3f}, against {weaker:.3f} for a weaker fault"
    named = [finding.span[0] for finding in node.faults if finding.span]
    if not any(abs(start - time) <= _TIMING_SECONDS for start in named):
        yield f"began at {time:.1f} s, but it named {', '.join(f'{start:.1f} s' for start in named) or 'no time'}"


def sound_clips(examiner: Examiner, specimen: Specimen) -> Iterator[Outcome]:
    chosen = [examiner.only_skill] if examiner.only_skill else []
    if specimen.simulated and all(examiner.audits(skill_id, specimen) for skill_id in chosen):
        root = examiner.root(specimen, *chosen)
        doubts = [
            f"{question.id}: {question.reasoning}"
            for skill in root.skills
            for question in skill.questions
            if question.status == "pruned" or any(finding.fault for finding in question.standing)
        ]
        doubts += [f"{skill.id}: {skill.reasoning}" for skill in root.skills if (skill.score or 0) < _FLOOR and chosen]
        yield Outcome(examiner.only_skill or "final", "as rendered", not doubts, len(doubts), " ".join(doubts))


PLANTED = Target("planted faults", "loses ≥ 0.2, in order, timed ± 0.5 s", planted_faults)
UNCLAIMED = Target("unclaimed faults", "loses ≥ 0.2", unclaimed_faults)
SOUND = Target("sound clips", "≤ 5% get a false finding", sound_clips, higher_is_better=False, allowed_misses=0.05)
TARGETS = [PLANTED, UNCLAIMED, SOUND]
