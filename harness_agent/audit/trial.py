"""The parts of an audit: a target, the examiner that tries it on a specimen, and the outcome."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness_agent.errors import HarnessError
from harness_agent.evaluator import Evaluator
from harness_agent.evidence import Root, SkillNode
from harness_agent.planning import CasePlan, SkippedSkill
from harness_agent.simulator.specimen import Specimen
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


class Examiner:
    """Scores specimens as a user's rollouts are scored: encoded, decoded, and put through the whole graph."""

    def __init__(self, evaluator: Evaluator, only_skill: str | None = None) -> None:
        self.evaluator = evaluator
        self.only_skill = only_skill

    def audits(self, skill_id: str, specimen: Specimen) -> bool:
        """Whether the skill is under audit, and is routed to the specimen's case."""
        routed = self.evaluator.set_exam(specimen.case).skill_versions
        return self.only_skill in (None, skill_id) and skill_id in routed

    def root(self, specimen: Specimen, *skill_ids: str) -> Root:
        """The scored tree, from the named skills or else from all that apply."""
        others = [
            SkippedSkill(skill_id=other) for other in self.evaluator.skills if skill_ids and other not in skill_ids
        ]
        exam = self.evaluator.set_exam(specimen.case, given=CasePlan(selected_skills=[], skipped_skills=others))
        with tempfile.TemporaryDirectory() as folder:
            write_video(path := Path(folder, "specimen.mp4"), specimen.frames, specimen.fps)
            root = self.evaluator.examine(exam, read_video(path), specimen.initial)
        if errors := [f"{skill.id}: {skill.reasoning}" for skill in root.skills if skill.status == "error"]:
            raise HarnessError(" ".join(errors))
        return root

    def skill(self, specimen: Specimen, skill_id: str) -> SkillNode:
        return self.root(specimen, skill_id).skills[0]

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
