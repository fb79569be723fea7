"""Examining one clip under many plans, which share its planting, its decoding and every tool's result."""

import hashlib
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

from harness_agent import graph
from harness_agent.audit.trial import Examiner, encoded, with_skills
from harness_agent.evaluator import Evaluator, chunk_spans
from harness_agent.evidence import Role, Root
from harness_agent.exam import Exam
from harness_agent.registry import load_skills
from harness_agent.run_plan import RunPlan
from harness_agent.simulator.faults import Fault
from harness_agent.simulator.specimen import Planted, Specimen
from harness_agent.tally import Setting
from harness_agent.tools.models import Models
from harness_agent.tools.workbench import Workbench

_KEPT = 5
"""Plans take each trial in turn, so only the last few clips are asked for again."""
Made = TypeVar("Made")


class KeptBench(Workbench):
    """It keeps the results of the closer look as well."""

    @cached_property
    def _closer(self) -> Workbench:
        return Workbench.look_closer(self)

    def look_closer(self) -> Workbench:
        return self._closer


def bench_of(specimen: Specimen, models: Models) -> Workbench:
    clip = encoded(specimen)
    return KeptBench(clip, specimen.initial, chunk_spans(clip, len(specimen.case.chunks)), models)


class Stock:
    """What has been made from one world."""

    def __init__(self, world: Specimen, models: Models) -> None:
        self._world, self._models = world, models
        self._recent: dict[Hashable, Any] = {}

    @cached_property
    def _sound(self) -> Workbench:
        return bench_of(self._world, self._models)

    def bench(self, specimen: Specimen) -> Workbench:
        if specimen is self._world:
            return self._sound
        content = hashlib.sha256()
        for image in (specimen.initial, *specimen.frames):
            content.update(image[::3].tobytes())
        key = content.digest(), specimen.fps, len(specimen.case.chunks)
        return self.once(key, lambda: bench_of(specimen, self._models))

    def once(self, key: Hashable, make: Callable[[], Made]) -> Made:
        made: Made = self._recent.pop(key) if key in self._recent else make()
        self._recent = dict([*self._recent.items(), (key, made)][-_KEPT:])
        return made


def under(evaluator: Evaluator, plan: RunPlan) -> Evaluator:
    return with_skills(evaluator, plan, load_skills(plan))


def sit(evaluator: Evaluator, exam: Exam, bench: Workbench) -> Root:
    return graph.examine(Setting(exam.case, evaluator.plan, evaluator.skills, None), exam.case_plan, bench, {})


class Rehearser(Examiner):
    def __init__(self, evaluator: Evaluator, only_skill: str | None, only_role: Role | None, stock: Stock) -> None:
        super().__init__(evaluator, only_skill)
        self._only_role, self._stock = only_role, stock

    def audits(self, skill_id: str, specimen: Specimen) -> bool:
        return super().audits(skill_id, specimen) and self._only_role in (None, self.roles(specimen)[skill_id])

    def plant(self, specimen: Specimen, name: str, fault: Fault, strength: float) -> Planted | None:
        return self._stock.once((name, strength), lambda: fault(specimen, strength))

    def examine(self, exam: Exam, specimen: Specimen) -> Root:
        return sit(self.evaluator, exam, self._stock.bench(specimen))
