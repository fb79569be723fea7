"""What a case is examined under, and the scored tree that its answers come to."""

from collections.abc import Mapping
from dataclasses import dataclass

from harness_agent import agent
from harness_agent.case import Case
from harness_agent.evidence import QuestionNode, Root
from harness_agent.judge.client import Judge
from harness_agent.planning import CasePlan
from harness_agent.registry import Skills
from harness_agent.run_plan import RunPlan
from harness_agent.scoring import score_root


@dataclass(frozen=True)
class Setting:
    case: Case
    plan: RunPlan
    skills: Skills
    judge: Judge | None


def tally(setting: Setting, case_plan: CasePlan, answers: Mapping[str, QuestionNode]) -> Root:
    """The scored tree of some verified answers."""
    nodes = [
        agent.skill_node(
            choice,
            setting.skills[choice.skill_id],
            setting.plan.settings(choice.skill_id).weight,
            [answers[f"{choice.skill_id}/{question.id}"] for question in choice.questions or []],
        )
        for choice in case_plan.selected_skills
    ]
    root = Root(id="final", reasoning="Not scored yet.", confidence=0, has_action=setting.case.has_action, skills=nodes)
    return score_root(root, {skill_id: skill.score for skill_id, skill in setting.skills.items()})
