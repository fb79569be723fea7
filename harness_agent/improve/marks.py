"""How a plan did on examples whose answers are known, and whether another plan did better."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from pydantic import Field

from harness_agent.audit.planted import PLANTED, SOUND
from harness_agent.bootstrap import ALPHA
from harness_agent.evidence import Record
from harness_agent.improve.measurements import Profile
from harness_agent.run_plan import RunPlan

_SOUND_LOSS = 0.05
"""The most that a faultless clip may lose."""


class Trial(NamedTuple):
    group: str
    """A rendered world or a rated case. Trials of one group tend to pass or fail together."""
    target: str
    skill: str
    fault: str
    name: str


class Mark(NamedTuple):
    passed: float
    """1 or 0; or for a rated pair, the share of the votes that the scores side with."""
    merit: float
    """Higher is better. It shows the way while no trial passes yet."""


Marks = dict[Trial, Mark]
Attempt = Marks | str
"""Or else the error that a skill met under the plan."""


class Examples(Protocol):
    """Those of one gap. Each method but the last gives an attempt for each plan."""

    target: str
    """Trials of other targets come along only to show harm."""

    def screen(self, plans: Sequence[RunPlan]) -> list[Attempt]:
        """On a few of those that proposals are fitted to."""

    def fit(self, plans: Sequence[RunPlan]) -> list[Attempt]: ...

    def held_out(self, plans: Sequence[RunPlan]) -> list[Attempt]:
        """On examples that nothing was fitted to, and that no other round has seen."""

    def profiles(self) -> dict[str, Profile]:
        """What some of those for fitting measure, by a description of each."""


class Gain(Record):
    groups: list[str] = Field(description="The worlds or cases")
    trials: int
    passed_before: float
    passed_after: float
    groups_better: int
    groups_worse: int
    p_value: float = Field(description="Of a one-sided sign test over the groups")

    @property
    def positive(self) -> bool:
        return self.passed_after > self.passed_before

    @property
    def beyond_noise(self) -> bool:
        return self.positive and self.p_value <= ALPHA

    def __str__(self) -> str:
        return f"{self.passed_before:g} → {self.passed_after:g} of {self.trials} right"


def gain(before: Marks, after: Marks, target: str) -> Gain:
    """A trial that one plan has no skill for is failed, and one that several skills sit is passed if any passes."""
    passed: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0, 0.0])
    for side, marks in enumerate((before, after)):
        for trial, mark in marks.items():
            if trial.target == target:
                both = passed[trial.group, trial.name]
                both[side] = max(both[side], mark.passed)
    by_group: dict[str, float] = defaultdict(float)
    for (group, _), (old, new) in passed.items():
        by_group[group] += new - old
    better, worse = (sum(sign * change > 1e-9 for change in by_group.values()) for sign in (1, -1))
    chance = sum(math.comb(better + worse, n) for n in range(worse + 1)) / 2 ** (better + worse)
    old, new = (round(sum(both[side] for both in passed.values()), 3) for side in (0, 1))
    return Gain(
        groups=sorted(by_group),
        trials=len(passed),
        passed_before=old,
        passed_after=new,
        groups_better=better,
        groups_worse=worse,
        p_value=chance,
    )


def harm(before: Marks, after: Marks) -> list[str]:
    """Each trial that has got worse. One that only the new plan sits must pass, unless it is a fault newly tried."""
    found = []
    for trial in sorted(before.keys() | after.keys()):
        old, new = before.get(trial), after.get(trial)
        was = old.passed if old else float(trial.target != PLANTED.test)
        where = f"{trial.skill} on {trial.group}, {trial.target}, {trial.name}"
        if (new.passed if new else 0) < was:
            found.append(f"{where}: {'now fails' if old else 'fails'}")
        elif old and new and trial.target == SOUND.test and new.merit < old.merit - _SOUND_LOSS:
            found.append(f"{where}: falls from {old.merit:.2f} to {new.merit:.2f}")
    return found
