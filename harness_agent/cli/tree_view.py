"""One rollout's Evidence Tree in the terminal, worst finding first."""

from collections.abc import Mapping

from rich.text import Text
from rich.tree import Tree

from harness_agent.cli.display import render, text
from harness_agent.evidence import (
    FAULT_BELOW,
    EvidenceTree,
    FindingNode,
    FrameLeaf,
    QuestionNode,
    Role,
    SkillNode,
    rollout_name,
)
from harness_agent.faults import Failure, failures


def evidence(tree: EvidenceTree, whole: bool = False) -> None:
    """Core skills in full, and the others where they lost score. `whole` adds the rest, down to the leaves."""
    lost = {failure.node_id: failure for failure in failures(tree)}
    name = rollout_name(tree.case_id, tree.sample)
    top = Tree(_scored(tree.root.score, f"{tree.model_id} on {name}: {tree.root.reasoning}"))
    for skill in sorted(tree.root.skills, key=lambda skill: (_worst(skill), skill.role != Role.CORE)):
        branch = top.add(_scored(skill.score, f"{skill.id} ({skill.role})"))
        if skill.id in lost:
            branch.add(_explained(skill.reasoning, lost[skill.id]))
        for question in sorted(skill.questions, key=lambda question: (_rank(question), not question.gate)):
            asked_for = skill.role == Role.CORE and question.status != "dropped"
            pruned = len(question.standing) < len(question.findings)
            if whole or asked_for or pruned or _rank(question) < FAULT_BELOW:
                _add_question(branch, question, lost, whole)
    if whole:
        for skill_id, reason in tree.skipped_skills.items():
            top.add(text(f"Skipped {skill_id}: {reason}", "dim"))
    render(top)


def _rank(question: QuestionNode) -> float:
    """Errors come first, since they leave the rollout with no score, and what wasn't asked comes last."""
    return {"error": -1, "dropped": 2}.get(question.status, question.value or 0)


def _worst(skill: SkillNode) -> float:
    return min(map(_rank, skill.questions), default=2)


def _scored(value: float | None, words: str) -> Text:
    colour = "dim" if value is None else "green" if value >= FAULT_BELOW else "yellow" if value >= 0.5 else "red"
    return Text.assemble(("none" if value is None else f"{value:.2f}", f"bold {colour}"), " ", text(words))


def _explained(reasoning: str, failure: Failure | None, support: str = "") -> Text:
    line = Text.assemble(text(reasoning), text(support, "dim"))
    if not failure:
        return line
    return Text.assemble(text(f"{failure.name}: ", "red"), line, "\n", text(f"Advice: {failure.advice}", "cyan"))


def _add_question(branch: Tree, question: QuestionNode, lost: Mapping[str, Failure], whole: bool) -> None:
    twig = branch.add(_scored(question.value, question.text + " (gate)" * question.gate))
    if not question.standing:
        twig.add(_explained(question.reasoning, lost.get(question.id)))
    for finding in sorted(question.findings, key=lambda finding: (bool(finding.pruned), finding.value)):
        leaves = twig.add(_finding(finding, lost.get(finding.id)))
        for leaf in finding.evidence if whole else ():
            found = f"at {leaf.time:.2f} s, {leaf.image}" if isinstance(leaf, FrameLeaf) else str(leaf.result)
            leaves.add(
                text(f"{'frame' if isinstance(leaf, FrameLeaf) else leaf.tool}: {leaf.reasoning} {found}", "dim")
            )


def _finding(finding: FindingNode, failure: Failure | None) -> Text:
    if finding.pruned:
        return text(f"Pruned: {finding.reasoning} {finding.pruned.reason}", "dim")
    leaves = [f"frame at {leaf.time:.1f} s" if isinstance(leaf, FrameLeaf) else leaf.tool for leaf in finding.evidence]
    support = f" [confidence {finding.confidence:.2f}; {', '.join(dict.fromkeys(leaves))}]"
    return _explained(finding.reasoning, failure, support)
