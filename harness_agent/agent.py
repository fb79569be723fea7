"""A skill agent: puts a skill's questions to one rollout, and writes the answers down as nodes."""

import inspect
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from harness_agent.case import Case
from harness_agent.errors import describe
from harness_agent.evidence import FAULT_BELOW, FindingNode, FrameLeaf, QuestionNode, SkillNode, ToolCall
from harness_agent.planning import SelectedSkill
from harness_agent.skill import Abstention, Context, Finding, Question, Sighting, Skill
from harness_agent.tools.workbench import Workbench, plain_fields

logger = logging.getLogger(__name__)
_UNSCORED = "Not scored yet."


def skill_node(choice: SelectedSkill, skill: Skill[Any], weight: float, questions: list[QuestionNode]) -> SkillNode:
    if choice.error:
        planning = Question(id="planning", text="Can the skill plan this case?")
        questions = [question_node(choice.skill_id, planning, "error", choice.error)]
    return SkillNode(
        id=choice.skill_id,
        reasoning=_UNSCORED,
        confidence=0,
        role=choice.role,
        routed_because=choice.reason,
        weight=weight,
        worst_share=skill.worst_share,
        compounds=skill.compounds,
        own_formula=type(skill).score is not Skill.score,
        questions=questions,
    )


def ask(skill_id: str, skill: Skill[Any], question: Question, case: Case, bench: Workbench) -> QuestionNode:
    """Never raises: in LangGraph, one branch that raises cancels the others."""
    if question.needs_judge:
        return question_node(skill_id, question, "dropped", "No tool can answer this, and the run has no judge.")
    ctx = Context(case, bench)
    try:
        answer = skill.answer(question, ctx)
        if isinstance(answer, Abstention):
            abstained = question_node(skill_id, question, "unanswerable", answer.reason)
            return abstained.model_copy(
                update={"fault": answer.fault, "attempts": list(_tool_calls(abstained.id, ctx))}
            )
        findings = answer if isinstance(answer, Sequence) else [answer]
        if not findings or not all(isinstance(finding, Finding) for finding in findings):
            raise TypeError(f"an answer is a Finding, several, or an Abstention, not {answer!r}")
        return answered(skill_id, question, findings, ctx)
    except (Exception, SystemExit) as error:
        logger.debug("%s/%s failed on %s", skill_id, question.id, case.case_id, exc_info=True)
        return question_node(skill_id, question, "error", describe(error))


def answered(skill_id: str, question: Question, findings: Sequence[Finding], ctx: Context) -> QuestionNode:
    node = question_node(skill_id, question, "answered", _UNSCORED)
    prefix = f"{node.id}/{'closer' if ctx.closer else 'first'}"
    node.findings = [_finding_node(f"{prefix}{number}", finding, ctx) for number, finding in enumerate(findings, 1)]
    return node


def question_node(skill_id: str, question: Question, status: Any, reasoning: str) -> QuestionNode:
    return QuestionNode(
        id=f"{skill_id}/{question.id}",
        reasoning=reasoning,
        confidence=0,
        text=question.text,
        weight=question.weight,
        gate=question.gate,
        needs_judge=question.needs_judge,
        status=status,
    )


def _finding_node(node_id: str, finding: Finding, ctx: Context) -> FindingNode:
    confidence, value = round(float(finding.confidence), 4), round(float(finding.value), 4)
    sightings = [*finding.frames, *ctx.seen]
    frames = [_frame_leaf(f"{node_id}/frame{n}", seen, confidence, ctx) for n, seen in enumerate(sightings, 1)]
    return FindingNode(
        id=node_id,
        reasoning=finding.reasoning,
        confidence=confidence,
        value=value,
        source=finding.source,
        fault=(finding.fault or "unmet_expectation") if value < FAULT_BELOW else None,
        subject=finding.subject or None,
        plots=list(finding.plots),
        span=finding.span and (round(float(finding.span[0]), 3), round(float(finding.span[1]), 3)),
        metrics=plain_fields(finding.metrics),
        closer_look=ctx.closer,
        evidence=[*_tool_calls(node_id, ctx), *frames],
    )


def _tool_calls(parent_id: str, ctx: Context) -> Iterator[ToolCall]:
    for number, (tool, inputs, result) in enumerate(ctx.calls, 1):
        yield ToolCall(
            id=f"{parent_id}/call{number}",
            reasoning=(inspect.getdoc(tool) or tool.__name__).splitlines()[0],
            confidence=round(float(result.confidence), 4),
            tool=tool.__name__,
            inputs=inputs,
            result=plain_fields(result.summary()),
        )


def _frame_leaf(node_id: str, sighting: Sighting, confidence: float, ctx: Context) -> FrameLeaf:
    index = range(len(ctx.clip))[sighting.index]
    return FrameLeaf(
        id=node_id,
        reasoning=sighting.note,
        confidence=confidence,
        index=index,
        time=round(float(ctx.clip.stamps[index]), 3),
        boxes=[np.clip(np.array(box, float), 0, 1).round(4).tolist() for box in sighting.boxes],
        image=f"{ctx.case.case_id}.frames/{index:06}.jpg",
    )
