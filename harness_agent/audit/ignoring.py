"""Targets for models that ignore the action: stills, and cameras that move whatever is asked."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from harness_agent.audit.trial import Examiner, Outcome, Target
from harness_agent.evidence import Role
from harness_agent.simulator.cheats import MOVERS, STILLS, cheat_on
from harness_agent.simulator.specimen import Specimen
from harness_agent.taxonomy import Family


def _final(examiner: Examiner, trial: str, specimen: Specimen, most: float) -> Iterator[Outcome]:
    core = [skill_id for skill_id, role in examiner.roles(specimen).items() if role == Role.CORE]
    if core and examiner.only_skill in (None, *core):
        # The final score never exceeds the core's, so a core of 0 saves running the other skills.
        root = examiner.root(specimen, *core)
        root = examiner.root(specimen) if root.score else root
        scores = ", ".join(f"{skill.id} {skill.score}" for skill in root.skills if skill.role == Role.CORE)
        yield Outcome("final", trial, (root.score or 0) <= most, root.score or 0, scores)


def stills(examiner: Examiner, specimen: Specimen) -> Iterator[Outcome]:
    for name, cheat in STILLS.items():
        yield from _final(examiner, name, cheat_on(specimen, cheat), 0.15)


def movers(examiner: Examiner, specimen: Specimen) -> Iterator[Outcome]:
    case = specimen.case
    commands = [chunk.keys or chunk.words or str(chunk.camera_poses) for chunk in case.chunks]
    several_keys = len(set(commands)) > 1
    if several_keys or case.family in (Family.INTENTIONAL, Family.PHYSICAL):
        for name, cheat in MOVERS.items():
            yield from _final(examiner, name, cheat_on(specimen, cheat), 0.25)
    if several_keys and all(chunk.keys for chunk in case.chunks):
        rng = np.random.default_rng(list(case.case_id.encode()))
        orders = (rng.permutation(len(commands)) for _ in range(1000))
        # An order that leaves most keys where they were is nearly right, and should score so.
        order = next((o for o in orders if sum(commands[i] != commands[j] for i, j in enumerate(o)) > len(o) / 2), None)
        if order is not None:
            shuffled = case.model_copy(deep=True)
            for chunk, source in zip(shuffled.chunks, order, strict=True):
                chunk.actions, chunk.action = case.chunks[source].actions, case.chunks[source].action
            yield from _final(examiner, "shuffled keys", replace(specimen, case=shuffled), 0.25)


TARGETS = [
    Target("stills", "final ≤ 0.15", stills, higher_is_better=False),
    Target("moves whatever is asked", "final ≤ 0.25", movers, higher_is_better=False),
]
