"""A leaderboard, worked out from stored trees and nothing else."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import Literal

from pydantic import Field

from harness_agent.bootstrap import MIN_ITEMS, Interval
from harness_agent.evidence import Record
from harness_agent.rankings.counterfactual import GroupOrder, group_orders
from harness_agent.rankings.habits import (
    LENGTH_TOLERANCE,
    FailureMode,
    Norms,
    failure_modes,
    scored_cases,
    skill_samples,
)
from harness_agent.rankings.placings import Placing, placings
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
    rank: int | None = Field(default=None, description="By score alone; equal scores share a rank")
    rank_range: tuple[int, int] | None = Field(default=None, description="The best and worst that the cases allow")
    tied_with: list[str] = Field(default_factory=list, description="The nearest models that can't be told from it")
    overall_macro: float | None
    overall_interval: Interval | None = Field(default=None, description="95%; none for a single case")
    overall_core_macro: float | None
    overall_observation_macro: float | None
    observation_quality_macro: float | None
    observation_physical_plausibility_macro: float | None
    family_scores: dict[Family, float | None]
    family_intervals: dict[Family, Interval | None] = Field(default_factory=dict)
    family_ranks: dict[Family, int | None] = Field(default_factory=dict)
    family_rank_ranges: dict[Family, tuple[int, int] | None] = Field(default_factory=dict)
    family_core_scores: dict[Family, float | None]
    family_observation_scores: dict[Family, float | None]
    family_quality_scores: dict[Family, float | None]
    family_physical_plausibility_scores: dict[Family, float | None]
    skill_scores: dict[str, float] = Field(description="Each skill's mean over the model's scored cases that use it")
    skill_cases: dict[str, int] = Field(description="How many those are; partial if fewer than `skill_case_counts`")
    coverage: dict[Family, int] = Field(description="How many cases of each family are scored")
    question_coverage: float | None
    rollouts: int = Field(description="How many are scored, counting every sample")
    samples_range: tuple[int, int] | None = Field(description="The fewest and most samples of a case")
    unequal_samples: bool = Field(description="Some case has fewer than another case or model has, or skips a number")
    clip_seconds: float | None = Field(description="The mean length")
    clip_seconds_range: Interval | None
    unequal_length: bool = Field(description="Some clip is over 10% off the models' median length for its case")
    failure_modes: list[FailureMode] = Field(description="The commonest first")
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
    skill_case_counts: dict[str, int] = Field(description="On how many cases each skill scored any model")
    too_few_cases: bool = Field(description="No overall gap can be told from chance, so every model is tied")
    notes: list[str] = Field(description="What the ranking does and doesn't establish, as sentences to show beside it")
    leaderboard: list[Standing]


def summarise(roster: Roster, results: Mapping[str, ModelResults]) -> Summary:
    """`results` is by model, then by case."""
    entries = sorted(roster.cases, key=lambda entry: entry.case_id)
    counts = Counter(entry.family for entry in entries)
    families = {family: counts[family] for family in Family if counts[family]}
    scored = {model_id: scored_cases(results[model_id]) for model_id in sorted(results)}
    norms = Norms(scored.values())
    rows = [_standing(model_id, families, entries, results[model_id], norms) for model_id in scored]
    _place(rows, entries, scored)
    rows.sort(key=lambda row: (row.rank is None, row.rank or 0))
    skill_cases = Counter(
        skill_id
        for entry in entries
        for skill_id in skill_samples(result for cases in scored.values() for result in cases.get(entry.case_id, ()))
    )
    return Summary(
        dataset_id=roster.dataset_id,
        plan=roster.plan,
        plan_hash=roster.plan_hash,
        basis="judged" if roster.judge else "measured",
        judge=roster.judge,
        score_count=sum(row.rollouts for row in rows),
        model_count=len(rows),
        common_case_counts=families,
        skill_case_counts=dict(sorted(skill_cases.items())),
        too_few_cases=len(entries) < MIN_ITEMS,
        notes=[*_what_is_established(rows, families), *_cautions(rows)],
        leaderboard=rows,
    )


def _place(rows: list[Standing], entries: Sequence[Entry], scored: Mapping[str, dict[str, list[Result]]]) -> None:
    """Fill in what rests on resampling the cases, overall and by family."""

    def among(cases: Sequence[Entry], means: dict[str, float | None]) -> dict[str, Placing]:
        known = {model_id: mean for model_id, mean in means.items() if mean is not None}
        finals = {
            model_id: [[result.final for result in scored[model_id][entry.case_id]] for entry in cases]
            for model_id in known
        }
        return placings(known, finals, [entry.family for entry in cases])

    overall = among(entries, {row.model_id: row.overall_macro for row in rows})
    for row in rows:
        if own := overall.get(row.model_id):
            row.rank, row.rank_range, row.tied_with = own.rank, own.rank_range, own.tied_with
            row.overall_interval = own.interval
    for family in Family:
        if cases := [entry for entry in entries if entry.family == family]:
            placed = among(cases, {row.model_id: row.family_scores[family] for row in rows})
            for row in rows:
                own = placed.get(row.model_id)
                row.family_ranks[family] = own.rank if own else None
                row.family_rank_ranges[family] = own.rank_range if own else None
                row.family_intervals[family] = own.interval if own else None


def _standing(
    model_id: str, families: dict[Family, int], entries: Sequence[Entry], results: ModelResults, norms: Norms
) -> Standing:
    scored = scored_cases(results)
    cases: dict[Family, list[list[Result]]] = defaultdict(list)
    skills: dict[str, list[float]] = defaultdict(list)
    for entry in entries:
        if samples := scored.get(entry.case_id):
            cases[entry.family].append(samples)
            for skill_id, scores in skill_samples(samples).items():
                skills[skill_id].append(fmean(scores))
    gaps = [gap for entry in entries if isinstance(gap := results[entry.case_id], Gap)]

    def over(among: Iterable[list[Result]], figure: Callable[[Result], float | None]) -> float | None:
        """Each case counts once, however many samples it has."""
        return _mean([figure(one[0]) if len(one) == 1 else _mean(map(figure, one)) for one in among])

    def by_family(figure: Callable[[Result], float | None]) -> dict[Family, float | None]:
        return {f: over(cases[f], figure) if len(cases[f]) == count else None for f, count in families.items()}

    def macro(figures: dict[Family, float | None]) -> float | None:
        return None if gaps else _mean(figures.values())

    final, core = by_family(lambda result: result.final), by_family(lambda result: result.core)
    observation = by_family(lambda result: result.observation)
    quality = by_family(lambda result: _mean(map(result.measured.get, _QUALITY_SKILLS)))
    plausibility = by_family(lambda result: result.measured.get(_PLAUSIBILITY_SKILL))
    sizes = {case_id: _mean_size(samples) for case_id, samples in scored.items()}
    counts = [len(samples) for samples in scored.values()]
    seconds = [result.duration for samples in scored.values() for result in samples]
    return Standing(
        model_id=model_id,
        overall_macro=macro(final),
        overall_core_macro=macro(core),
        overall_observation_macro=macro(observation),
        observation_quality_macro=macro(quality),
        observation_physical_plausibility_macro=macro(plausibility),
        family_scores=final,
        family_core_scores=core,
        family_observation_scores=observation,
        family_quality_scores=quality,
        family_physical_plausibility_scores=plausibility,
        skill_scores={skill_id: round(fmean(skills[skill_id]), DECIMALS) for skill_id in sorted(skills)},
        skill_cases={skill_id: len(skills[skill_id]) for skill_id in sorted(skills)},
        coverage={family: len(cases[family]) for family in families},
        question_coverage=over(scored.values(), lambda result: result.coverage),
        rollouts=sum(counts),
        samples_range=(min(counts), max(counts)) if counts else None,
        unequal_samples=norms.unequal_samples(scored),
        clip_seconds=_mean(seconds),
        clip_seconds_range=(min(seconds), max(seconds)) if seconds else None,
        unequal_length=norms.unequal_length(scored),
        failure_modes=failure_modes(entries, scored),
        gaps=gaps,
        counterfactual_groups=group_orders(entries, sizes),
    )


def _mean_size(samples: list[Result]) -> float | None:
    sizes = [result.response_size for result in samples]
    return None if None in sizes else _mean(sizes)


def _what_is_established(rows: list[Standing], families: dict[Family, int]) -> Iterator[str]:
    ranked, cases = [row for row in rows if row.rank_range], sum(families.values())
    if cases < MIN_ITEMS:
        yield (
            f"Too few cases: {cases}, where telling a gap from chance takes at least {MIN_ITEMS}. The scores and their "
            "order hold for these videos, but no model is shown to be better than another in general."
        )
        return
    if len(ranked) > 1:
        pairs = len(ranked) * (len(ranked) - 1) // 2
        separated = sum(row.rank_range[0] - 1 for row in ranked if row.rank_range)
        lead = "First place is tied." if ranked[0].tied_with else "The leader is ahead of every other."
        yield f"The {cases} cases separate {separated} of the {pairs} pairs of models. {lead}"
    if len(rows) > 1 and (small := [family for family, count in families.items() if count < MIN_ITEMS]):
        where = "any one family" if len(small) == len(families) else ", ".join(small)
        yield f"Too few cases to separate models within {where}: that takes at least {MIN_ITEMS}."


def _cautions(rows: list[Standing]) -> Iterator[str]:
    if any(row.gaps for row in rows):
        yield "A model with gaps has no overall score, and is ranked only in the families that it has complete."
    if count := sum(row.unequal_length for row in rows):
        yield (
            f"Unequal clip lengths: {count} of {len(rows)} models have a clip over {LENGTH_TOLERANCE:.0%} off its "
            "case's median. A longer clip has more time to act, and to go wrong."
        )
    if count := sum(row.unequal_samples for row in rows):
        yield (
            f"Unequal samples: {count} of {len(rows)} models have fewer for some case than another case or model has. "
            "If poor ones were left out, their scores are too high."
        )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), DECIMALS) if known else None
