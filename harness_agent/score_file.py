"""A rollout's scores file: the tree's figures, in the layout that HarnessEval-W scripts read."""

from typing import Any

from harness_agent.evidence import EvidenceTree, Role, SkillNode, rollout_name
from harness_agent.faults import skill_failures
from harness_agent.taxonomy import axis_of


def score_file(tree: EvidenceTree) -> dict[str, Any]:
    root = tree.root

    def scores_of(role: Role) -> dict[str, float | None]:
        return {skill.id: skill.score for skill in root.skills if skill.role == role}

    return {
        "schema_version": "harnesseval.skill_eval",
        "case_id": tree.case_id,
        "model_id": tree.model_id,
        "sample": tree.sample,
        "taxonomy": {"primary_axis": axis_of(tree.family), "probe_family": tree.family},
        "status": "error" if root.score is None else "ok",
        "final_score": {"score": root.score, "basis": root.basis, "coverage": root.coverage, "reason": root.reasoning},
        "case_score": {"score": root.core, "skill_scores": scores_of(Role.CORE)},
        "observation_quality": {"evidence_score": root.observation, "skill_scores": scores_of(Role.OBSERVATION)},
        "skills": [_skill(tree, skill) for skill in root.skills],
        "evidence_tree": f"{rollout_name(tree.case_id, tree.sample)}.evidence.json",
    }


def _skill(tree: EvidenceTree, skill: SkillNode) -> dict[str, Any]:
    asked = (question for question in skill.questions if question.status != "dropped")
    return {
        "skill_id": skill.id,
        "status": skill.status,
        "score": skill.score,
        "metrics": {question.id.removeprefix(f"{skill.id}/"): question.value for question in asked},
        "faults": [
            {"name": found.name, "span": found.span, "reason": found.reason} for found in skill_failures(tree, skill)
        ],
        "reason": skill.reasoning,
        "plan_role": skill.role,
        "plan_reason": skill.routed_because,
    }
