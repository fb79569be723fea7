"""Targets for every skill, plugins included: planted faults are caught, and sound clips are left alone."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from harness_agent.audit.trial import Examiner, Outcome, Target
from harness_agent.evidence import SkillNode
from harness_agent.simulator.faults import FAULTS
from harness_agent.simulator.object_faults import OBJECT_FAULTS
from harness_agent.simulator.specimen import Specimen

STRENGTHS = (0.4, 0.7, 1.0)
_LEAST_LOSS, _TIMING_SECONDS = 0.2, 0.5
REPORTED_ONLY = ("teleporting_object", "wobbling_object")
"""No target is set for these. Both are missed now and then during a fast turn."""
_FLOOR = 0.1
"""A skill that scores below this has nothing left to lose."""


def planted_faults(examiner: Examiner, specimen: Specimen) -> Iterator[Outcome]:
    faults = {name: partial(fault, specimen) for name, fault in (FAULTS | OBJECT_FAULTS).items()} | dict(
        specimen.staged
    )
    for skill_id, skill in examiner.evaluator.skills.items():
        if not (skill.catches and examiner.audits(skill_id, specimen)):
            continue
        if (sound := examiner.skill(specimen, skill_id).score or 0) < _FLOOR:
            continue
        for name in (name for name in skill.catches if name in faults):
            weaker, weaker_frames = sound, None
            for strength in STRENGTHS:
                planted = faults[name](strength)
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
        yield Outcome(examiner.only_skill or "final", "as rendered", not doubts, len(doubts), " ".join(doubts))


TARGETS = [
    Target("planted faults", "loses ≥ 0.2, in order, timed ± 0.5 s", planted_faults),
    Target("sound clips", "≤ 5% get a false finding", sound_clips, higher_is_better=False, allowed_misses=0.05),
]
