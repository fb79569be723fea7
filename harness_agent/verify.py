"""The verifier: prunes findings that can't be relied on, and says why."""

from harness_agent.evidence import FindingNode, FrameLeaf, Pruning, QuestionNode
from harness_agent.run_plan import VerifierRules


def prune(question: QuestionNode, rules: VerifierRules) -> QuestionNode:
    """The question with every finding marked afresh as standing or pruned."""
    verdicts = {finding.id: _unsound(finding, rules) for finding in question.findings}
    sound = [finding for finding in question.findings if not verdicts[finding.id]]
    # On equal confidence the lower value wins: doubt must never pay better than failing.
    best = max(sound, key=lambda finding: (finding.confidence, -finding.value), default=None)
    for finding in sound:
        if best and abs(finding.value - best.value) >= rules.conflict:
            reason = (
                f"Contradicted by {best.source}, with confidence {best.confidence:.2f} "
                f"against {finding.confidence:.2f}: {best.reasoning}"
            )
            verdicts[finding.id] = Pruning(cause="contradicted", reason=reason, beaten_by=best.id)
    if all(finding.pruned == verdicts[finding.id] for finding in question.findings):
        return question
    findings = [finding.model_copy(update={"pruned": verdicts[finding.id]}) for finding in question.findings]
    return question.model_copy(update={"findings": findings})


def needs_closer_look(question: QuestionNode, rules: VerifierRules) -> bool:
    """Whether pruning left no finding, or settled a contradiction only narrowly."""
    if question.status == "error" or not question.findings:
        return False
    if not question.standing:
        return True
    lead = max(finding.confidence for finding in question.standing)
    beaten = [finding for finding in question.findings if finding.pruned and finding.pruned.beaten_by]
    return any(lead - finding.confidence < rules.clear_lead for finding in beaten)


def _unsound(finding: FindingNode, rules: VerifierRules) -> Pruning | None:
    if finding.unseen_pictures:
        return Pruning(
            cause="unseen_frame", reason=f"It cites picture {finding.unseen_pictures[0]}, which it wasn't shown."
        )
    if finding.source == "judge" and not any(isinstance(leaf, FrameLeaf) for leaf in finding.evidence):
        return Pruning(cause="no_evidence", reason="It cites no frame.")
    if not finding.evidence:
        return Pruning(cause="no_evidence", reason="It rests on no tool call and no frame.")
    if finding.confidence < rules.min_confidence:
        reason = f"Its confidence, {finding.confidence:.2f}, is below {rules.min_confidence:.2f}."
        return Pruning(cause="low_confidence", reason=reason)
    return None
