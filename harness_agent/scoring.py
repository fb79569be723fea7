"""Scores, as a pure function of the tree."""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

from harness_agent.evidence import QuestionNode, Role, Root, SkillNode

Formula = Callable[[Sequence[QuestionNode]], float]
DECIMALS = 6


def combine(questions: Sequence[QuestionNode], worst_share: float = 0.0, compounds: bool = False) -> float:
    """The weighted mean of the answers (or their product), drawn toward the worst one, and capped by every gate."""
    caps = [question.value or 0.0 for question in questions if question.gate]
    if graded := [question for question in questions if not question.gate]:
        values = [question.value or 0.0 for question in graded]
        weights = [question.weight for question in graded]
        together = math.prod(map(pow, values, weights)) if compounds else fmean(values, weights)
        caps.append((1 - worst_share) * together + worst_share * min(values))
    return min(caps)


def score_root(root: Root, own_formulas: Mapping[str, Formula]) -> Root:
    """The tree with every value, score and confidence above the findings worked out afresh."""
    skills = [_score_skill(skill, own_formulas) for skill in root.skills]
    counted = [skill for skill in skills if skill.role != Role.DIAGNOSTIC]
    core = [skill for skill in counted if skill.role == Role.CORE and skill.score is not None]
    watching = [skill for skill in counted if skill.role == Role.OBSERVATION and skill.score is not None]
    questions = [question for skill in counted for question in skill.questions]
    asked = [question.status != "dropped" for question in questions]
    update: dict[str, object] = {"score": None, "core": None, "observation": None, "confidence": 0.0, "skills": skills}
    update["coverage"] = _mean(asked, [question.weight for question in questions]) or 0.0

    # One cause, such as a judge that is down, often fails several skills.
    causes = {skill.reasoning: skill.id for skill in reversed(counted) if skill.status == "error"}
    errors = [f"{skill_id}: {cause}" for cause, skill_id in causes.items()]
    if root.error or errors:
        reasoning = f"No score. {root.error or ' '.join(errors)}"
    elif not core and (root.has_action or not watching):
        reasoning = "No score. No skill in this plan can check what the case asks."
    else:
        shares = sum(skill.weight for skill in core)
        did = _rounded(math.prod((skill.score or 0.0) ** (skill.weight / shares) for skill in core)) if core else None
        looks = _mean([skill.score or 0.0 for skill in watching], [skill.weight for skill in watching])
        final, reasoning = _final(did, looks)
        confidence = _mean([skill.confidence for skill in core + watching])
        update |= {"score": final, "core": did, "observation": looks, "confidence": confidence}
    return root.model_copy(update=update | {"reasoning": reasoning})


def _final(core: float | None, observation: float | None) -> tuple[float | None, str]:
    if core is None:
        return observation, "The case has no action, so the final score is the observation score."
    if observation is None:
        return core, "The plan has no observation skill, so the final score is the core score."
    final = _rounded(core * (0.5 + 0.5 * observation))
    return final, f"{final:.2f} = core {core:.2f} × (0.5 + 0.5 × observation {observation:.2f})"


def _score_skill(skill: SkillNode, own_formulas: Mapping[str, Formula]) -> SkillNode:
    questions = [_score_question(question) for question in skill.questions]
    asked = [question for question in questions if question.status != "dropped"]
    update: dict[str, object] = {"questions": questions, "score": None, "confidence": 0.0}
    if errors := [question.reasoning for question in asked if question.status == "error"]:
        return skill.model_copy(update=update | {"status": "error", "reasoning": errors[0]})
    if not asked:
        reasoning = "This plan can ask none of its questions."
        return skill.model_copy(update=update | {"status": "not_applicable", "reasoning": reasoning})
    try:
        score = float(
            own_formulas[skill.id](asked) if skill.own_formula else combine(asked, skill.worst_share, skill.compounds)
        )
        if not 0 <= _rounded(score) <= 1:
            raise ValueError(f"{score} is not between 0 and 1")
    except Exception as error:  # A plugin's formula is as free to fail as its answers.
        return skill.model_copy(update=update | {"status": "error", "reasoning": f"Its formula failed: {error!r}"})
    worst = min(asked, key=lambda question: (question.value or 0.0, not question.gate))
    capped = worst.gate and score < 1 and math.isclose(worst.value or 0.0, score)
    reasoning = f"{'Capped by a gate' if capped else f'Weakest of {len(asked)} answers'}: {worst.reasoning}"
    confidence = _mean([question.confidence for question in asked], [question.weight for question in asked])
    update |= {"status": "ok", "score": _rounded(score), "confidence": confidence, "reasoning": reasoning}
    return skill.model_copy(update=update)


def _score_question(question: QuestionNode) -> QuestionNode:
    if question.status in ("dropped", "error"):
        return question.model_copy(update={"value": None, "confidence": 0.0})
    if not question.findings:
        return question.model_copy(update={"status": "unanswerable", "value": 0.0, "confidence": 0.0})
    if not question.standing:
        reasons = " ".join(dict.fromkeys(finding.pruned.reason for finding in question.findings if finding.pruned))
        reasoning = f"Every finding was pruned, which counts as 0. {reasons}"
        return question.model_copy(update={"status": "pruned", "value": 0.0, "confidence": 0.0, "reasoning": reasoning})
    best = max(question.standing, key=lambda finding: (finding.confidence, -finding.value))  # As in the verifier.
    update = {"status": "answered", "value": best.value, "confidence": best.confidence, "reasoning": best.reasoning}
    return question.model_copy(update=update)


def _mean(values: Sequence[float], weights: Sequence[float] | None = None) -> float | None:
    return _rounded(fmean(values, weights)) if values else None


def _rounded(value: float) -> float:
    return round(value, DECIMALS)
