"""A leaderboard, worked out from stored trees and nothing else."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Literal

from harness_agent.counterfactual import GroupOrder, group_orders
from harness_agent.evidence import Record
from harness_agent.results import Gap, ModelResults, Result
from harness_agent.scoring import DECIMALS
from harness_agent.store import Entry, Roster
from harness_agent.taxonomy import Family

# The two observation columns keep the meaning that HarnessEval-W gives them.
_QUALITY_SKILLS = ("render_quality_inspector", "motion_quality_inspector", "appearance_consistency_inspector")
_PLAUSIBILITY_SKILL = "physical_plausibility_inspector"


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


def summarise(roster: Roster, results: Mapping[str, ModelResults]) -> Summary:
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


def _standing(model_id: str, families: dict[Family, int], entries: Sequence[Entry], results: ModelResults) -> Standing:
    scored: dict[Family, list[Result]] = defaultdict(list)
    for entry in entries:
        if isinstance(samples := results[entry.case_id], list):
            scored[entry.family].append(samples[0])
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
    quality = by_family(lambda result: _mean([result.measured.get(skill_id) for skill_id in _QUALITY_SKILLS]))
    plausibility = by_family(lambda result: result.measured.get(_PLAUSIBILITY_SKILL))
    sizes = {case_id: samples[0].response_size for case_id, samples in results.items() if isinstance(samples, list)}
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


def _ranks(scores: list[float | None]) -> list[int | None]:
    """1 for the best. Equal scores share a rank."""
    known = sorted(score for score in scores if score is not None)
    return [None if score is None else 1 + len(known) - bisect_right(known, score) for score in scores]


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), DECIMALS) if known else None
