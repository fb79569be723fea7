"""The figures of a run's rollouts, read from their stored trees."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Literal, NamedTuple

from harness_agent.errors import InputError
from harness_agent.evidence import EvidenceTree, Record, Role, SkillNode
from harness_agent.faults import failures
from harness_agent.scoring import DECIMALS, combine
from harness_agent.store import Entry, EvaluationFolder, Place, Roster, RunFolder
from harness_agent.taxonomy import Family


class Gap(Record):
    case_id: str
    family: Family
    kind: Literal["missing", "unscored", "outdated"]
    reason: str


class Fault(NamedTuple):
    name: str
    skill_id: str
    finding_id: str
    value: float


@dataclass(frozen=True, slots=True)
class Result:
    """The figures of one scored rollout."""

    sample: int
    final: float
    core: float | None
    observation: float | None
    coverage: float
    skills: dict[str, float | None]
    """Each skill's score."""
    measured: dict[str, float | None]
    """The same without the judge's answers."""
    faults: list[Fault]
    """Worst first."""
    duration: float
    response_size: float | None


ModelResults = dict[str, list[Result] | Gap]
"""By case: every sample's figures, or why some sample has none."""


def run_results(run: RunFolder, roster: Roster, known: Mapping[Place, Result | Gap] = {}) -> dict[str, ModelResults]:
    return {model_id: stored_results(run.evaluation(model_id), roster, known) for model_id in roster.missing}


def stored_results(folder: EvaluationFolder, roster: Roster, known: Mapping[Place, Result | Gap] = {}) -> ModelResults:
    """`known` spares reading the trees that the caller has just had in hand."""
    results: ModelResults = {}
    for entry, places in roster.rollouts(folder.model_id):
        samples = [known.get(place) or _read(folder, place, entry) for place in places]
        gaps = [sample for sample in samples if isinstance(sample, Gap)]
        if not places:
            gaps = [_gap(entry, "missing", "The model has no video for this case.")]
        results[entry.case_id] = gaps[0] if gaps else [sample for sample in samples if isinstance(sample, Result)]
    return results


def _read(folder: EvaluationFolder, place: Place, entry: Entry) -> Result | Gap:
    try:
        return result_of(folder.tree(place.family, place.name), entry)
    except InputError:
        return _gap(entry, "outdated", "It has no readable tree. Evaluate it again.")


def result_of(tree: EvidenceTree, entry: Entry) -> Result | Gap:
    root = tree.root
    if tree.hashes.exam != entry.exam:
        return _gap(entry, "outdated", "It was scored under another plan, case or version. Evaluate it again.")
    if root.score is None:
        return _gap(entry, "unscored", root.reasoning)
    findings = (finding for skill in root.skills for question in skill.questions for finding in question.standing)
    sizes = (size for finding in findings if isinstance(size := finding.metrics.get("response_size"), int | float))
    measured = {skill.id: _as_measured(skill) for skill in root.skills}
    watching = [skill for skill in root.skills if skill.role == Role.OBSERVATION and measured[skill.id] is not None]
    weights = [skill.weight for skill in watching]
    return Result(
        sample=tree.sample,
        final=root.score,
        core=root.core,
        observation=fmean([measured[skill.id] or 0 for skill in watching], weights) if watching else None,
        coverage=root.coverage,
        skills={skill.id: skill.score for skill in root.skills},
        measured=measured,
        faults=[Fault(found.name, found.skill_id, found.node_id, found.value) for found in failures(tree)],
        duration=tree.video.duration,
        response_size=next(sizes, None),
    )


def _as_measured(skill: SkillNode) -> float | None:
    """Without the judge's answers. It never sees a rollout that failed a gate, which would then look the better."""
    measured = [question for question in skill.questions if not question.needs_judge]
    if skill.own_formula or skill.score is None or not measured:
        return skill.score if measured else None
    return round(combine(measured, skill.worst_share, skill.compounds), DECIMALS)


def _gap(entry: Entry, kind: Literal["missing", "unscored", "outdated"], reason: str) -> Gap:
    return Gap(case_id=entry.case_id, family=entry.family, kind=kind, reason=reason)
