"""The parts of an audit: a target, the examiner that tries it on a specimen, and the outcome."""

import tempfile
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass
from pathlib import Path

from harness_agent.case import Case
from harness_agent.clip import Clip
from harness_agent.errors import HarnessError
from harness_agent.evaluator import Evaluator
from harness_agent.evidence import Role, Root, SkillNode
from harness_agent.exam import Exam
from harness_agent.files import digest
from harness_agent.planning import CasePlan, SkippedSkill
from harness_agent.registry import Skills
from harness_agent.run_plan import RunPlan
from harness_agent.simulator.faults import Fault
from harness_agent.simulator.specimen import Planted, Specimen
from harness_agent.video import read_video, write_video


@dataclass(frozen=True)
class Outcome:
    skill: str
    """A skill's id, or `final`."""
    trial: str
    """What was done to the specimen."""
    passed: bool
    measured: float
    """The figure that the target bounds."""
    detail: str = ""
    fault: str = ""
    """A planted fault's name, which gives it a row of its own."""


def with_skills(evaluator: Evaluator, plan: RunPlan, skills: Skills) -> Evaluator:
    """Another evaluator, which shares the models that this one has loaded."""
    other = copy(evaluator)
    other.plan, other.skills = plan, skills
    return other


def encoded(specimen: Specimen) -> Clip:
    with tempfile.TemporaryDirectory() as folder:
        write_video(path := Path(folder, "specimen.mp4"), specimen.frames, specimen.fps)
        return read_video(path)


class Examiner:
    """Scores specimens as a user's rollouts are scored: encoded, decoded, and put through the whole graph."""

    def __init__(self, evaluator: Evaluator, only_skill: str | None = None) -> None:
        self.evaluator = evaluator
        self.only_skill = only_skill
        self._exams: dict[str, Exam] = {}
        self._sound: tuple[Specimen | None, str, float] = None, "", 0

    def exam(self, case: Case, *skill_ids: str) -> Exam:
        """Of the named skills, or else of all that apply."""
        if (key := digest([case, skill_ids])) not in self._exams:
            others = [other for other in self.evaluator.skills if skill_ids and other not in skill_ids]
            given = CasePlan(selected_skills=[], skipped_skills=[SkippedSkill(skill_id=other) for other in others])
            self._exams[key] = self.evaluator.set_exam(case, given=given)
        return self._exams[key]

    def roles(self, specimen: Specimen) -> dict[str, Role]:
        """Of the skills that are routed to its case."""
        return {choice.skill_id: choice.role for choice in self.exam(specimen.case).case_plan.selected_skills}

    def audits(self, skill_id: str, specimen: Specimen) -> bool:
        """Whether the skill is under audit, and is routed to the specimen's case."""
        return self.only_skill in (None, skill_id) and skill_id in self.roles(specimen)

    def plant(self, specimen: Specimen, name: str, fault: Fault, strength: float) -> Planted | None:
        return fault(specimen, strength)

    def examine(self, exam: Exam, specimen: Specimen) -> Root:
        return self.evaluator.examine(exam, encoded(specimen), specimen.initial)

    def root(self, specimen: Specimen, *skill_ids: str) -> Root:
        """The scored tree, from the named skills or else from all that apply."""
        root = self.examine(self.exam(specimen.case, *skill_ids), specimen)
        if errors := [f"{skill.id}: {skill.reasoning}" for skill in root.skills if skill.status == "error"]:
            raise HarnessError(" ".join(errors))
        return root

    def skill(self, specimen: Specimen, skill_id: str) -> SkillNode:
        return self.root(specimen, skill_id).skills[0]

    def sound(self, specimen: Specimen, skill_id: str) -> float:
        """The score before any fault is planted, which many trials ask for."""
        if self._sound[0] is not specimen or self._sound[1] != skill_id:
            self._sound = specimen, skill_id, self.skill(specimen, skill_id).score or 0
        return self._sound[2]

    def score(self, specimen: Specimen, skill_id: str) -> float:
        node = self.skill(specimen, skill_id)
        if node.score is None:
            raise HarnessError(f"{skill_id}: {node.reasoning}")
        return node.score


@dataclass(frozen=True)
class Target:
    test: str
    bound: str
    run: Callable[[Examiner, Specimen], Iterator[Outcome]]
    """Yields nothing for a specimen that the target isn't about."""
    higher_is_better: bool = True
    allowed_misses: float = 0.0
    """The share of trials that may fail."""
