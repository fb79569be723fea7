"""Targets for the physical laws: lawful motion passes, and motion that only looks like it fails."""

from collections.abc import Callable, Iterator

import numpy as np

from harness_agent.arrays import Array
from harness_agent.audit.trial import Examiner, Outcome, Target
from harness_agent.simulator.specimen import Specimen

SKILL = "physical_law_validator"
_LAWFUL, _UNLAWFUL = 0.8, 0.5


def _irregular(time: Array) -> Array:
    """The clock runs slow and fast by turns, for uneven spells."""
    spells = np.random.default_rng(0).uniform(0.5, 1.5, 8)
    played = spells * np.resize([0.4, 1.8], len(spells))
    shown: Array = np.interp(time, np.cumsum([0, *spells]) / spells.sum(), np.cumsum([0, *played]) / played.sum())
    return shown


CLOCKS: dict[str, Callable[[Array], Array]] = {
    "frozen": np.zeros_like,
    "surging clock": lambda time: time + 0.6 * np.sin(4 * np.pi * time) / (4 * np.pi),
    "irregular clock": _irregular,
}
"""Each maps the time of a frame, from 0 to 1, to the time that it shows."""


def retimed(specimen: Specimen, clock: Callable[[Array], Array]) -> Specimen:
    shown = clock(np.linspace(0, 1, len(specimen.frames))) * (len(specimen.frames) - 1)
    return specimen.showing([specimen.frames[round(position)] for position in shown])


def lawful(examiner: Examiner, specimen: Specimen) -> Iterator[Outcome]:
    if specimen.simulated and specimen.case.law and examiner.audits(SKILL, specimen):
        node = examiner.skill(specimen, SKILL)
        yield Outcome(SKILL, specimen.case.law, (node.score or 0) >= _LAWFUL, node.score or 0, node.reasoning)


def unlawful(examiner: Examiner, specimen: Specimen) -> Iterator[Outcome]:
    if not (specimen.case.law and examiner.audits(SKILL, specimen)):
        return
    for name in (*CLOCKS, *specimen.staged):
        broken = (
            retimed(specimen, CLOCKS[name]) if name in CLOCKS else specimen.showing(specimen.staged[name](1).frames)
        )
        score = examiner.score(broken, SKILL)
        yield Outcome(SKILL, name, score <= _UNLAWFUL, score)


TARGETS = [
    Target("lawful clips", f"law ≥ {_LAWFUL}", lawful),
    Target("frozen, uneven or unlawful motion", f"law ≤ {_UNLAWFUL}", unlawful, higher_is_better=False),
]
