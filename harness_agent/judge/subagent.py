"""The sub-agent that answers what tools can't. Measurements choose what it sees, and are set against what it says."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness_agent import agent
from harness_agent.arrays import Box
from harness_agent.case import Case
from harness_agent.errors import BudgetSpent, describe
from harness_agent.evidence import FindingNode, FrameLeaf, QuestionNode, Role
from harness_agent.judge.client import Judge
from harness_agent.judge.questioning import Verdict, put_questions
from harness_agent.judge.viewing import Viewing
from harness_agent.planning import CasePlan
from harness_agent.skill import Call, Context, Finding, Question
from harness_agent.tools.align import align_initial_image
from harness_agent.tools.workbench import Workbench

TOOL_CALLS = 2
"""For each rollout, and as many again in a closer look."""
FRAMES, _MOST_FRAMES = 4, 6
_VALUES = {"yes": 1.0, "partly": 0.5, "no": 0.0}
Asked = Sequence[tuple[str, Question]]
"""Questions, each with its skill's id."""


@dataclass(frozen=True)
class Consultation:
    pictures: list[str]
    tool_results: list[str]
    confidence: float

    def summary(self) -> dict[str, Any]:
        return {"pictures": self.pictures, "tool_results": self.tool_results}


def judge_frames(viewing: Viewing, reliability: float) -> Consultation:
    """The judge looked at numbered pictures, and answered the rollout's open questions together."""
    return Consultation([exhibit.caption for exhibit, _ in viewing.shown], viewing.notes, reliability)


def answer_together(
    judge: Judge, asked: Asked, case: Case, plan: CasePlan, bench: Workbench, measured: Mapping[str, QuestionNode]
) -> list[QuestionNode]:
    """One node for each question. They share their frames, and so their request."""
    core = [
        node for choice in plan.selected_skills if choice.role == Role.CORE for node in _of(choice.skill_id, measured)
    ]
    if failed := next((node for node in core if _has_failed(node)), None):
        # The final score is 0 whatever the judge would say.
        reason = f"Not put to the judge, since a measured gate had failed: {failed.text}"
        return [agent.question_node(skill_id, question, "dropped", reason) for skill_id, question in asked]
    ctx = Context(case, bench)
    try:
        viewing = _first_viewing(ctx, asked, plan, core)
        background: dict[str, Any] = {
            "request": case.action.text,
            "parameters": case.action.parameters,
            "tool_results": viewing.notes,
        }
        background["a_correct_video_shows"] = (
            plan.reading.correct_video if plan.reading else case.expected.expected_outcome
        )
        for left in range(TOOL_CALLS, -1, -1):
            exhibits = [exhibit for exhibit, _ in viewing.shown]
            reply = put_questions(judge, background, exhibits, [question.text for _, question in asked], tools=left > 0)
            if isinstance(reply, list):
                break
            viewing.use(reply)
        assert isinstance(reply, list)
    except BudgetSpent:
        raise
    except Exception as error:
        return [agent.question_node(skill_id, question, "error", describe(error)) for skill_id, question in asked]
    reliability = judge.choice.reliability
    consultation = judge_frames(viewing, reliability)
    ctx.calls.append(Call(judge_frames, {"judge": judge.choice.model, "questions": len(asked)}, consultation))
    return [_node(*pair, verdict, viewing, reliability, measured) for pair, verdict in zip(asked, reply, strict=True)]


def _of(skill_id: str, measured: Mapping[str, QuestionNode]) -> Iterator[QuestionNode]:
    return (node for key, node in sorted(measured.items()) if key.startswith(f"{skill_id}/"))


def _has_failed(node: QuestionNode) -> bool:
    """A gate at 0 that the verifier will not reopen."""
    settled = node.status == "unanswerable" or bool(node.standing)
    return node.gate and settled and not any(finding.value for finding in node.findings)


def _first_viewing(ctx: Context, asked: Asked, plan: CasePlan, core: Sequence[QuestionNode]) -> Viewing:
    """Both ends, the chunks in question, and the moments that the core measurements point to."""
    duration, viewing = ctx.clip.duration, Viewing(ctx)
    leaves = [
        leaf for node in core for found in node.standing for leaf in found.evidence if isinstance(leaf, FrameLeaf)
    ]
    chunks = [
        time for _, question in asked if "chunk" in question.about for time in ctx.chunks[question.about["chunk"]]
    ]
    viewing.show_frames([0, duration, *chunks], _MOST_FRAMES)
    times = [float(ctx.clip.stamps[seen.index]) for _, seen in viewing.shown]
    for time in [
        *(leaf.time for leaf in leaves if leaf.boxes),
        *np.array([0.5, 0.25, 0.75, 0.125, 0.375, 0.625, 0.875]) * duration,
    ]:
        if len(times) < FRAMES * (1 + ctx.closer) and min(abs(time - other) for other in times) > duration / 9:
            times.append(time)
    viewing.show_frames(times, len(times))
    if box := _place_of_interest(ctx, plan, leaves):
        viewing.show_crops(box, (0, duration))
    return viewing


def _place_of_interest(ctx: Context, plan: CasePlan, leaves: Sequence[FrameLeaf]) -> Box | None:
    """The target together with what the measurements boxed, where the camera is fixed and that is worth enlarging."""
    boxes = [box for leaf in leaves for box in leaf.boxes]
    if plan.reading and (planned := plan.reading.boxes.get(plan.reading.target)):
        boxes.append(ctx.call(align_initial_image).move_box(planned))
    if ctx.case.chunks or not boxes:
        return None
    (left, top, _, _), (_, _, right, bottom) = np.min(boxes, axis=0).tolist(), np.max(boxes, axis=0).tolist()
    return (left, top, right, bottom) if (right - left) * (bottom - top) < 0.25 else None


def _node(
    skill_id: str,
    question: Question,
    verdict: Verdict,
    viewing: Viewing,
    reliability: float,
    measured: Mapping[str, QuestionNode],
) -> QuestionNode:
    seen = " ".join(verdict.seen.split())[:500]
    if verdict.answer == "unclear":
        return agent.question_node(skill_id, question, "unanswerable", f"The judge can't tell from this video: {seen}")
    cited = sorted(set(verdict.pictures))
    frames = [viewing.shown[number - 1][1] for number in cited if 1 <= number <= len(viewing.shown)]
    times = [float(viewing.ctx.clip.stamps[frame.index]) for frame in frames]
    finding = Finding(
        value=_VALUES[verdict.answer],
        confidence=reliability * len(frames) / (len(frames) + 0.5),
        reasoning=f"The judge says {verdict.answer}: {seen}",
        frames=frames,
        fault=question.fault,
        span=(min(times), max(times)) if times else None,
        source="judge",
    )
    node = agent.answered(skill_id, question, [finding], viewing.ctx)
    node.findings[0].unseen_pictures = [number for number in cited if not 1 <= number <= len(viewing.shown)]
    if not viewing.ctx.closer:
        checks = (measured[key] for name in question.checked_by if (key := f"{skill_id}/{name}") in measured)
        denials = [found for check in checks for found in check.standing if found.value < min(finding.value, 0.5)]
        node.findings += [_renamed(found, f"{node.id}/check{number}") for number, found in enumerate(denials, 1)]
    return node


def _renamed(finding: FindingNode, new_id: str) -> FindingNode:
    """A measured finding, entered again as a rival to the judge's."""
    evidence = [leaf.model_copy(update={"id": new_id + leaf.id.removeprefix(finding.id)}) for leaf in finding.evidence]
    return finding.model_copy(update={"id": new_id, "evidence": evidence, "metrics": {}})
