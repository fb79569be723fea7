"""What makes a scored video fit to accept."""

from collections.abc import Collection
from dataclasses import dataclass

from harness_agent.errors import InputError
from harness_agent.evidence import EvidenceTree, QuestionNode, Role, SkillNode
from harness_agent.faults import Failure, cause_of, failures, skill_failures
from harness_agent.scoring import Formula, score_root
from harness_agent.taxonomy import snake_case

UNSCORED, LOW_SCORE = "unscored", "low_score"
"""The two reasons for rejection that are no failure mode."""
MIN_SCORE, MIN_SCORE_WITHOUT_ACTION = 0.5, 0.8
"""With no action the score is the mean of five skills, so 0.8 has lost as much as one whole skill."""
ALWAYS_SEVERE = frozenset(
    {"cut", "vanished_object", "appeared_object", "doubled_object", "changed_identity", "teleported_object"}
)
"""Events that can't happen in one real shot, and spoil a clip however brief or small they are."""


@dataclass(frozen=True)
class Reason:
    name: str
    """A failure mode, `low_score` or `unscored`."""
    reason: str
    advice: str
    value: float | None = None
    span: tuple[float, float] | None = None
    chunk_id: str | None = None
    subject: str | None = None


@dataclass(frozen=True)
class Rules:
    min_score: float | None = None
    """A lower final score is rejected. By default 0.5, or 0.8 for a video with no action."""
    min_answer: float = 0.5
    """A fault that leaves less of its answer is severe, and is rejected whatever the final score."""
    allow: Collection[str] = ()
    """Failure modes that aren't held against a video."""

    def __post_init__(self) -> None:
        for name, limit in (("min-score", self.min_score or 0), ("min-answer", self.min_answer)):
            if not 0 <= limit <= 1:
                raise InputError(f"--{name} runs from 0 to 1, not {limit:g}")
        names = [self.allow] if isinstance(self.allow, str) else self.allow
        object.__setattr__(self, "allow", sorted({snake_case(name) for name in names}))

    def weigh(self, tree: EvidenceTree) -> tuple[list[Reason], list[Reason]]:
        """The reasons to reject a scored rollout, and its other faults."""
        counted = {skill.id for skill in tree.root.skills if skill.role != Role.DIAGNOSTIC}
        found = failures(tree)
        held = [failure for failure in found if failure.skill_id in counted and not self._allows(failure.name)]
        # A cut comes first, since the things that vanish and appear at it are its doing.
        severe = sorted(filter(self._severe, held), key=lambda failure: failure.name != "cut")
        reasons, notes = [*map(_reason, severe)], [_reason(failure) for failure in found if failure not in severe]
        usual = MIN_SCORE if tree.root.has_action else MIN_SCORE_WITHOUT_ACTION
        least = usual if self.min_score is None else self.min_score
        if (score := tree.root.score or 0.0) < least and self._forgiven_score(tree) < least:
            worst = f"; its worst fault is {held[0].name}" if held else ""
            advice = held[0].advice if held else "No one fault stands out; `harnesseval show` has every answer."
            reasons.append(Reason(LOW_SCORE, f"It scores {score:.3f}, below {least:g}{worst}.", advice, score))
        return reasons, notes

    def _allows(self, name: str | None) -> bool:
        return snake_case(name or "") in self.allow

    def _severe(self, failure: Failure) -> bool:
        return failure.value < self.min_answer or (failure.name in ALWAYS_SEVERE and self.min_answer > 0)

    def _forgiven_score(self, tree: EvidenceTree) -> float:
        """The final score, had the questions that found only allowed faults not been asked."""
        skills = [self._forgiven(tree, skill) for skill in tree.root.skills if skill.role != Role.DIAGNOSTIC]
        formulas = {new.id: _formula(new, tree.root.skills) for new in skills if new.own_formula}
        # With every core question forgiven, what is left is judged as a video with no action is.
        root = score_root(tree.root.model_copy(update={"skills": skills, "has_action": False}), formulas)
        if broken := next((skill for skill in root.skills if skill.status == "error"), None):
            raise InputError(f"{broken.id} can't be scored without the faults that --allow names. {broken.reasoning}")
        return 1.0 if root.score is None else root.score

    def _forgiven(self, tree: EvidenceTree, skill: SkillNode) -> SkillNode:
        named = [failure.name for failure in skill_failures(tree, skill)]

        def allowed(question: QuestionNode) -> bool:
            if named == ["small_faults"]:
                return self._allows("small_faults")
            if question.status in ("unanswerable", "pruned"):  # Its cause may be a gate, and have the gate's name.
                return self._allows(cause_of(question)) or (bool(named) and all(map(self._allows, named)))
            return bool(question.standing) and all(self._allows(finding.fault) for finding in question.standing)

        questions = [
            each.model_copy(update={"status": "dropped"}) if allowed(each) else each for each in skill.questions
        ]
        return skill.model_copy(update={"questions": questions})


def _formula(skill: SkillNode, stored: Collection[SkillNode]) -> Formula:
    """A plugin has to be installed only if some of its questions are forgiven and some are left."""
    if skill in stored or all(question.status == "dropped" for question in skill.questions):
        return lambda _: skill.score or 0.0
    from harness_agent.registry import formula_of

    return formula_of(skill.id, "--allow")


def _reason(found: Failure) -> Reason:
    return Reason(found.name, found.reason, found.advice, found.value, found.span, found.chunk_id, found.subject)
