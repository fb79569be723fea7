"""A leaderboard, worked out from stored trees and nothing else."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from harness_agent.counterfactual import GroupOrder, group_orders
from harness_agent.errors import InputError
from harness_agent.evidence import EvidenceTree, Record, Role, SkillNode
from harness_agent.scoring import DECIMALS, combine
from harness_agent.store import Entry, EvaluationFolder, Roster
from harness_agent.taxonomy import Family

# The two observation columns keep the meaning that HarnessEval-W gives them.
_QUALITY_SKILLS = ("render_quality_inspector", "motion_quality_inspector", "appearance_consistency_inspector")
_PLAUSIBILITY_SKILL = "physical_plausibility_inspector"


class Gap(Record):
    case_id: str
    family: Family
    kind: Literal["missing", "unscored", "outdated"]
    reason: str


@dataclass(frozen=True)
class Result:
    """The figures of one scored rollout."""

    final: float
    core: float | None
    observation: float | None
    coverage: float
    skills: dict[str, float | None]
    response_size: float | None


class Standing(Record):
    """A family's figures exist only if all its cases are scored, and the macro means only if all families are."""

    model_id: str
    rank: int | None = None
    overall_macro: float | None
    overall_core_macro: float | None
    overall_observation_macro: float | None
    observation_quality_macro: float | None
    observation_physical_plausibility_macro: float | None
    family_scores: dict[Family, float | None]
    family_ranks: dict[Family, int | None]
    family_core_scores: dict[Family, float | None]
    family_observation_scores: dict[Family, float | None]
    family_quality_scores: dict[Family, float | None]
    family_physical_plausibility_scores: dict[Family, float | None]
    coverage: dict[Family, int]
    """How many cases of each family are scored."""
    question_coverage: float | None
    gaps: list[Gap]
    counterfactual_groups: list[GroupOrder]


class Summary(Record):
    schema_version: Literal["harnesseval.report"] = "harnesseval.report"
    dataset_id: str
    plan: str
    plan_hash: str
    basis: Literal["measured", "judged"]
    judge: str | None
    score_count: int
    model_count: int
    common_case_counts: dict[Family, int]
    leaderboard: list[Standing]


def result_of(tree: EvidenceTree, entry: Entry) -> Result | Gap:
    root = tree.root
    if tree.hashes.exam != entry.exam:
        return _gap(entry, "outdated", "It was scored under another plan, case or version. Evaluate it again.")
    if root.score is None:
        return _gap(entry, "unscored", root.reasoning)
    findings = (finding for skill in root.skills for question in skill.questions for finding in question.standing)
    sizes = (size for finding in findings if isinstance(size := finding.metrics.get("response_size"), int | float))
    skills = {skill.id: _as_measured(skill) for skill in root.skills}
    watching = [skill for skill in root.skills if skill.role == Role.OBSERVATION and skills[skill.id] is not None]
    weights = [skill.weight for skill in watching]
    observation = fmean([skills[skill.id] or 0 for skill in watching], weights) if watching else None
    return Result(root.score, root.core, observation, root.coverage, skills, next(sizes, None))


def _as_measured(skill: SkillNode) -> float | None:
    """Without the judge's answers. It never sees a rollout that failed a gate, which would then look the better."""
    measured = [question for question in skill.questions if not question.needs_judge]
    if skill.own_formula or skill.score is None or not measured:
        return skill.score if measured else None
    return round(combine(measured, skill.worst_share, skill.compounds), DECIMALS)


def stored_results(folder: EvaluationFolder, roster: Roster) -> dict[str, Result | Gap]:
    results: dict[str, Result | Gap] = {}
    missing = set(roster.missing[folder.model_id])
    for entry in roster.cases:
        if entry.case_id in missing:
            results[entry.case_id] = _gap(entry, "missing", "The model has no video for this case.")
            continue
        try:
            results[entry.case_id] = result_of(folder.tree(entry.family, entry.case_id), entry)
        except InputError:
            results[entry.case_id] = _gap(entry, "outdated", "It has no readable tree. Evaluate it again.")
    return results


def summarise(roster: Roster, results: Mapping[str, Mapping[str, Result | Gap]]) -> Summary:
    """`results` is by model, then by case."""
    counts = Counter(entry.family for entry in roster.cases)
    families = {family: counts[family] for family in Family if counts[family]}
    rows = [_standing(model_id, families, roster.cases, results[model_id]) for model_id in sorted(results)]
    for row, rank in zip(rows, _ranks([row.overall_macro for row in rows]), strict=True):
        row.rank = rank
    for family in families:
        for row, rank in zip(rows, _ranks([row.family_scores[family] for row in rows]), strict=True):
            row.family_ranks[family] = rank
    return Summary(
        dataset_id=roster.dataset_id,
        plan=roster.plan,
        plan_hash=roster.plan_hash,
        basis="judged" if roster.judge else "measured",
        judge=roster.judge,
        score_count=sum(sum(row.coverage.values()) for row in rows),
        model_count=len(rows),
        common_case_counts=families,
        leaderboard=sorted(rows, key=lambda row: (row.rank is None, row.rank or 0)),
    )


def _standing(
    model_id: str, families: dict[Family, int], entries: Sequence[Entry], results: Mapping[str, Result | Gap]
) -> Standing:
    scored: dict[Family, list[Result]] = defaultdict(list)
    for entry in entries:
        if isinstance(result := results[entry.case_id], Result):
            scored[entry.family].append(result)
    gaps = [gap for entry in entries if isinstance(gap := results[entry.case_id], Gap)]

    def by_family(figure: Callable[[Result], float | None]) -> dict[Family, float | None]:
        return {
            family: _mean([figure(result) for result in scored[family]]) if len(scored[family]) == count else None
            for family, count in families.items()
        }

    def macro(figures: dict[Family, float | None]) -> float | None:
        return None if gaps else _mean(list(figures.values()))

    final, core = by_family(lambda result: result.final), by_family(lambda result: result.core)
    observation = by_family(lambda result: result.observation)
    quality = by_family(lambda result: _mean([result.skills.get(skill_id) for skill_id in _QUALITY_SKILLS]))
    plausibility = by_family(lambda result: result.skills.get(_PLAUSIBILITY_SKILL))
    sizes = {case_id: result.response_size for case_id, result in results.items() if isinstance(result, Result)}
    return Standing(
        model_id=model_id,
        overall_macro=macro(final),
        overall_core_macro=macro(core),
        overall_observation_macro=macro(observation),
        observation_quality_macro=macro(quality),
        observation_physical_plausibility_macro=macro(plausibility),
        family_scores=final,
        family_ranks={},
        family_core_scores=core,
        family_observation_scores=observation,
        family_quality_scores=quality,
        family_physical_plausibility_scores=plausibility,
        coverage={family: len(scored[family]) for family in families},
        question_coverage=_mean([result.coverage for family in families for result in scored[family]]),
        gaps=gaps,
        counterfactual_groups=group_orders(entries, sizes),
    )


def _gap(entry: Entry, kind: Literal["missing", "unscored", "outdated"], reason: str) -> Gap:
    return Gap(case_id=entry.case_id, family=entry.family, kind=kind, reason=reason)


def _ranks(scores: list[float | None]) -> list[int | None]:
    """1 for the best. Equal scores share a rank."""
    known = sorted(score for score in scores if score is not None)
    return [None if score is None else 1 + len(known) - bisect_right(known, score) for score in scores]


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), DECIMALS) if known else None
