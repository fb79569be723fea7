"""Proposing with no judge: a search for the one threshold or weight that does best on the examples for fitting."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from harness_agent.errors import InputError
from harness_agent.improve.marks import Attempt, Examples, Gain, Marks, gain, harm
from harness_agent.improve.workshop import as_marks
from harness_agent.library import Changes
from harness_agent.registry import load_skills
from harness_agent.run_plan import RunPlan

_PROBES = (2, 16)
"""A threshold that is far off may change nothing when it is only doubled."""
_LADDER = (1.25, 1.5, 2, 3, 4, 8, 16, 32, 64)
_FOLLOWED = 2
"""How many of the screened settings are searched in steps."""


class Knob(NamedTuple):
    key: str
    value: float
    default: float | None = None
    """Where the plan has moved it from."""

    def times(self, factor: float) -> Changes:
        return Changes(settings={self.key: float(f"{self.value * factor:.3g}")})


class Proposal(NamedTuple):
    changes: Changes
    fit: Gain


def thresholds(plan: RunPlan, skill_ids: Sequence[str]) -> Iterator[Knob]:
    skills = load_skills(plan)
    for skill_id in skill_ids:
        params = skills[skill_id].params
        for name, field in type(params).model_fields.items():
            if field.annotation is float:
                value = getattr(params, name)
                yield Knob(f"skills.{skill_id}.params.{name}", value, None if value == field.default else field.default)


def weights(plan: RunPlan, skill_ids: Sequence[str]) -> Iterator[Knob]:
    return (Knob(f"skills.{skill_id}.weight", plan.settings(skill_id).weight) for skill_id in skill_ids)


def verifier_rules(plan: RunPlan) -> Iterator[Knob]:
    return (Knob(f"verifier.{name}", value) for name, value in plan.verifier)


def recalibrate(plan: RunPlan, knobs: Sequence[Knob], examples: Examples) -> Proposal | None:
    probes = [
        ((knob, way), knob.times(factor**way)) for knob in knobs if knob.value for way in (1, -1) for factor in _PROBES
    ]
    probes = [probe for probe in probes if _allowed(plan, probe[1])]
    present, *attempts = examples.screen([plan, *(plan.changed(changes) for _, changes in probes)])
    standing = _standing(as_marks(present))
    ranked = sorted(zip(map(_standing, attempts), probes, strict=True), key=lambda each: each[0], reverse=True)
    ways = list(dict.fromkeys(way for found, (way, _) in ranked if found > standing))[:_FOLLOWED]
    defaults = {knob.key: knob.default for knob in knobs if knob.default is not None}
    ladders = [[Changes(settings={key: value})] for key, value in defaults.items()]
    ladders += [[Changes(settings=defaults)]] * (len(defaults) > 1)
    ladders += [[knob.times(factor**way) for factor in _LADDER] for knob, way in ways]
    return best_of(plan, ladders, examples)


def best_of(plan: RunPlan, ladders: Sequence[Sequence[Changes]], examples: Examples) -> Proposal | None:
    """The change that passes most, if it beats the plan and harms no sound clip. Ties go to the earlier ladder.

    Of a ladder's equally good steps it takes the second: the first only just passes, and the last go too far.
    """
    steps = [(number, step) for number, ladder in enumerate(ladders) for step in ladder if _allowed(plan, step)]
    if not steps:
        return None
    present, *attempts = examples.fit([plan, *(plan.changed(step) for _, step in steps)])
    before = as_marks(present)

    def others(marks: Marks) -> Marks:
        return {trial: mark for trial, mark in marks.items() if trial.target != examples.target}

    harmless = [
        (number, Proposal(step, gain(before, after, examples.target)))
        for (number, step), after in zip(steps, attempts, strict=True)
        if not isinstance(after, str) and not harm(others(before), others(after))
    ]
    most = max((proposal.fit.passed_after for _, proposal in harmless), default=0)
    best = [(number, each) for number, each in harmless if each.fit.positive and each.fit.passed_after == most]
    return [each for number, each in best if number == best[0][0]][:2][-1] if best else None


def _standing(attempt: Attempt) -> tuple[float, float]:
    if isinstance(attempt, str):
        return -1, 0
    return sum(mark.passed for mark in attempt.values()), round(sum(mark.merit for mark in attempt.values()), 4)


def _allowed(plan: RunPlan, changes: Changes) -> bool:
    """Whether each value is within its own bounds."""
    with suppress(InputError):
        return bool(load_skills(plan.changed(changes)))
    return False
