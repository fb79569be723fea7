"""Why a rollout lost score, by name, and what to do about it. It reads a tree and nothing else.

`failures(tree)` is every reason, those with no finding behind them included. `mode_of(name)` has a name's title and
description, and `advice(tree, finding)` the recommendation for one finding.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from harness_agent.evidence import FAULT_BELOW, EvidenceTree, FindingNode, FrameLeaf, QuestionNode, SkillNode
from harness_agent.failure_modes import MODES, FailureMode, mode_of

__all__ = ["MODES", "Failure", "FailureMode", "advice", "failures", "mode_of"]

_SLACK = 0.002
"""Seconds. Times are rounded to the millisecond."""
_WORTH_KEEPING = 1.0
"""Seconds. Cutting a clip any shorter leaves nothing of use."""


@dataclass(frozen=True)
class Failure:
    """One named reason why a rollout lost score."""

    name: str
    value: float
    """What is left of the answer, from 0 to 1."""
    skill_id: str
    node_id: str
    """A finding's; or else that of a question with no standing finding, or of a skill whose small faults add up."""
    reason: str
    advice: str
    span: tuple[float, float] | None = None
    chunk_id: str | None = None
    subject: str | None = None

    @property
    def title(self) -> str:
        return mode_of(self.name).title


def failures(tree: EvidenceTree) -> list[Failure]:
    """Worst first, and core skills first among equals. Every skill that scores below `FAULT_BELOW` has at least one."""
    skills = sorted(tree.root.skills, key=lambda skill: skill.role != "core")
    return sorted((found for skill in skills for found in skill_failures(tree, skill)), key=lambda found: found.value)


def skill_failures(tree: EvidenceTree, skill: SkillNode) -> list[Failure]:
    found = [_failure(tree, skill, finding.fault or "", finding.value, finding) for finding in skill.faults]
    shut = any(question.gate and question.status == "answered" and not question.value for question in skill.questions)
    if not (found and shut):  # Behind a shut gate, the other questions go unanswered for the gate's reason.
        found += [_failure(tree, skill, name, 0.0, question) for name, question in _unanswered(skill)]
    if not found and skill.score is not None and skill.score < FAULT_BELOW:
        found = [_failure(tree, skill, "small_faults", skill.score, skill)]
    distinct: dict[str, Failure] = {}
    for failure in sorted(found, key=lambda failure: failure.value):
        distinct.setdefault(failure.advice, failure)  # Two sources, or two questions, may see one fault.
    return list(distinct.values())


def _unanswered(skill: SkillNode) -> Iterator[tuple[str, QuestionNode]]:
    """One question for each cause. A gate that is unanswerable is the cause of the rest."""
    lost = [question for question in skill.questions if question.status in ("unanswerable", "pruned")]
    causes: dict[str, QuestionNode] = {}
    for question in [gate for gate in lost if gate.gate and gate.status == "unanswerable"] or lost:
        causes.setdefault(cause_of(question), question)
    yield from causes.items()


def cause_of(unanswered: QuestionNode) -> str:
    return "unverified" if unanswered.status == "pruned" else unanswered.fault or "unanswerable"


def _failure(
    tree: EvidenceTree, skill: SkillNode, name: str, value: float, node: FindingNode | QuestionNode | SkillNode
) -> Failure:
    if not isinstance(node, FindingNode):
        reason = f"{node.text} {node.reasoning}" if isinstance(node, QuestionNode) else node.reasoning
        return Failure(name, value, skill.id, node.id, reason, _advice(tree, mode_of(name), None, "the target"))
    chunk = _chunk(tree, node.span)
    chunk_id = None if chunk is None else tree.task.commands[chunk].chunk_id
    return Failure(
        name, value, skill.id, node.id, node.reasoning, advice(tree, node), node.span, chunk_id, node.subject
    )


def advice(tree: EvidenceTree, finding: FindingNode) -> str:
    """Where and when a finding's fault shows, in what, and what to do. Empty if it names no fault."""
    if not finding.fault:
        return ""
    mode = mode_of(finding.fault)
    if finding.subject and "{it}" not in mode.meaning:
        mode = mode._replace(meaning=mode.meaning.removesuffix(".") + " ({it}).")
    return _advice(tree, mode, finding.span, _object(finding))


def _advice(tree: EvidenceTree, mode: FailureMode, span: tuple[float, float] | None, it: str) -> str:
    chunk, start = _chunk(tree, span), span[0] if span else 0.0
    redo, moment = "regenerate the clip", [_when(tree, span)] if span else []
    if chunk is not None:
        command = tree.task.commands[chunk]
        asked = "+".join(command.keys) or (command.text and f'"{command.text}"')
        moment.insert(0, f"in chunk {command.chunk_id}" + f" ({asked})" * bool(asked))
        redo = f"regenerate from chunk {command.chunk_id}"
    cut = redo
    if _WORTH_KEEPING <= start < tree.video.duration - _SLACK:
        cut = f"cut it at {start:.1f} s, or {'regenerate from there' if chunk is None else redo}"
        redo = f"regenerate from {start:.1f} s" if chunk is None else redo
    meaning = mode.meaning.replace("{it}", it)
    symptom = f"{_opening(', '.join(moment))}: {meaning[0].lower()}{meaning[1:]}" if moment else meaning
    return f"{symptom} {mode.remedy.format(redo=_opening(redo), cut=_opening(cut))}"


def _opening(words: str) -> str:
    return words[:1].upper() + words[1:]


def _throughout(tree: EvidenceTree, span: tuple[float, float]) -> bool:
    return span[0] <= _SLACK and span[1] >= 0.9 * tree.video.duration


def _when(tree: EvidenceTree, span: tuple[float, float]) -> str:
    start, end = (f"{time:.1f}" for time in span)
    if _throughout(tree, span):
        return "throughout"
    if start == end:
        return f"at {start} s"
    return f"from {start} s on" if span[1] >= tree.video.duration - _SLACK else f"from {start} to {end} s"


def _chunk(tree: EvidenceTree, span: tuple[float, float] | None) -> int | None:
    """The chunk in which a fault begins. One that lasts throughout several chunks is no single chunk's."""
    chunks = tree.video.chunks
    if not span or not chunks or len(tree.task.commands) != len(chunks) or (chunks[1:] and _throughout(tree, span)):
        return None
    # An instant on a boundary, such as the return of a revisit, is the end of the chunk before.
    time = span[0] + (_SLACK if span[1] > span[0] else -_SLACK)
    return next((number for number, (_, end) in enumerate(chunks) if time < end), len(chunks) - 1)


def _object(finding: FindingNode) -> str:
    """By its name; or else by where its box is, which is all that is known of a thing that nobody named."""
    if finding.subject:
        named = finding.subject.lower().startswith(("the ", "a ", "an "))
        return finding.subject if named else f"the {finding.subject}"
    for leaf in finding.evidence:
        if isinstance(leaf, FrameLeaf) and leaf.boxes:
            left, top, right, bottom = leaf.boxes[0]
            row = ("top", "", "bottom")[min(int(1.5 * (top + bottom)), 2)]
            column = ("left", "", "right")[min(int(1.5 * (left + right)), 2)]
            return f"the thing at the {f'{row} {column}'.strip() or 'centre'} of the frame"
    return "the target"
