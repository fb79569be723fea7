"""What got better or worse from A to B, by family, skill and case, and whether that is more than noise."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Literal

from pydantic import Field

from harness_agent.bootstrap import ALPHA, MIN_ITEMS, Interval, Means, Samples, holm
from harness_agent.errors import InputError, some
from harness_agent.evidence import Record
from harness_agent.rankings.comparable import matched_models, open_source, require_same_exam
from harness_agent.rankings.habits import Norms, scored_cases, skill_samples
from harness_agent.rankings.placings import rounded
from harness_agent.results import ModelResults, Result, stored_results
from harness_agent.scoring import DECIMALS
from harness_agent.store import Entry
from harness_agent.taxonomy import Family

TOLERANCE = 0.01
Scored = Mapping[str, list[Result]]


class Change(Record):
    """Of a mean over the cases that both sides have scored."""

    name: str
    cases: int
    a: float
    b: float
    change: float = Field(description="B less A")
    interval: Interval | None = Field(description="95%, for this change by itself")
    p_value: float | None = Field(description="Two-sided, and adjusted for the number of tests")
    verdict: Literal["better", "worse", "within_noise", "too_few_cases"] = "too_few_cases"
    cases_better: int
    cases_worse: int


class CaseChange(Record):
    case_id: str
    family: Family
    a: float
    b: float
    change: float
    skills: dict[str, float] = Field(description="The change in each skill that moved, the largest first")
    new_faults: list[str]
    mended_faults: list[str]


class ModelComparison(Record):
    model_a: str
    model_b: str
    overall: Change | None = Field(description="None if no case has a score on both sides")
    families: list[Change]
    skills: list[Change]
    cases: list[CaseChange] = Field(description="From the largest fall to the largest rise")
    lost_cases: dict[str, str] = Field(description="Scored for A, but not fully for B; with the reason")
    notes: list[str]


class Comparison(Record):
    schema_version: Literal["harnesseval.comparison"] = "harnesseval.comparison"
    a: str
    b: str
    tolerance: float
    models: list[ModelComparison]
    passed: bool
    failures: list[str] = Field(description="Why a gate fails")
    unjudged: list[str] = Field(description="What a gate lets through only for want of cases or a baseline")


def compare(
    a: str | Path,
    b: str | Path,
    run_root: Path | None = None,
    model_ids: Sequence[str] = (),
    tolerance: float = TOLERANCE,
) -> Comparison:
    """A is the baseline and B the candidate, each named as `open_source` reads it."""
    if not 0 <= tolerance <= 1:
        raise InputError(f"the tolerance runs from 0 to 1, not {tolerance:g}")
    first, second = (open_source(name, run_root) for name in (a, b))
    if model_ids:
        first, second = first.only(model_ids), second.only(model_ids)
    pairs = matched_models(first, second)
    require_same_exam(first, second)
    if {entry.case_id for entry in first.roster.cases}.isdisjoint(entry.case_id for entry in second.roster.cases):
        raise InputError(f"{first.path} and {second.path} have no case in common")
    models = []
    for ours, theirs in pairs:
        before = stored_results(first.models[ours], first.roster)
        after = stored_results(second.models[theirs], second.roster)
        if not scored_cases(before):
            raise InputError(f"{first.path}: {ours} has no scored case to compare with")
        models.append(compare_results(first.roster.cases, (ours, before), (theirs, after)))
    # A single model on one side is a choice, but a whole run that lacks one has lost it.
    lost = sorted(first.models.keys() - dict(pairs).keys()) if second.whole else []
    found = judge(str(a), str(b), models, tolerance, lost)
    # Or a new checkpoint beside the old one would pass, by the old one's likeness to itself.
    if unmatched := sorted(second.models.keys() - dict(pairs).values()):
        found.unjudged.append(f"Not compared, as A has no such model: B's {some(unmatched)}. Name one as RUN:MODEL.")
    return found


def compare_results(
    entries: Sequence[Entry], a: tuple[str, ModelResults], b: tuple[str, ModelResults]
) -> ModelComparison:
    """Each side is a model's id and results. The verdicts wait for `judge`, which knows how many tests there are."""
    before, after = scored_cases(a[1]), scored_cases(b[1])
    shared = sorted((e for e in entries if e.case_id in before and e.case_id in after), key=lambda e: e.case_id)
    finals: list[tuple[Family, Samples, Samples]] = []
    skills: dict[str, list[tuple[Family, Samples, Samples]]] = defaultdict(list)
    cases = []
    for entry in shared:
        ours, theirs = before[entry.case_id], after[entry.case_id]
        finals.append((entry.family, [result.final for result in ours], [result.final for result in theirs]))
        old, new = skill_samples(ours), skill_samples(theirs)
        moves = {skill_id: _change_of(old[skill_id], new[skill_id]) for skill_id in sorted(old.keys() & new.keys())}
        for skill_id in moves:
            skills[skill_id].append((entry.family, old[skill_id], new[skill_id]))
        cases.append(_case_change(entry, ours, theirs, moves))
    families = {family: [row for row in finals if row[0] == family] for family in Family}
    return ModelComparison(
        model_a=a[0],
        model_b=b[0],
        overall=_change("overall", finals, by_family=True) if finals else None,
        families=[_change(family, rows) for family, rows in families.items() if 0 < len(rows) < len(finals)],
        skills=[_change(skill_id, skills[skill_id]) for skill_id in sorted(skills)],
        cases=sorted(cases, key=lambda case: case.change),
        lost_cases=dict(sorted(_lost(before, b[1]))),
        notes=list(_notes(a[1], b[1])),
    )


def _change(name: str, rows: Sequence[tuple[Family, Samples, Samples]], by_family: bool = False) -> Change:
    families, before, after = zip(*rows, strict=True)
    means = Means([before, after], families if by_family else ())
    differences, moves = means.differences(), list(map(_change_of, before, after))
    a, b = (round(value, DECIMALS) for value in means.values.tolist())
    return Change(
        name=name,
        cases=len(rows),
        a=a,
        b=b,
        change=round(b - a, DECIMALS),
        interval=rounded(differences.interval(1, 0)) if differences else None,
        p_value=float(differences.p_value[1, 0]) if differences else None,
        cases_better=sum(move > 0 for move in moves),
        cases_worse=sum(move < 0 for move in moves),
    )


def _change_of(before: Samples, after: Samples) -> float:
    return round(fmean(after) - fmean(before), DECIMALS)


def _case_change(entry: Entry, before: list[Result], after: list[Result], moves: dict[str, float]) -> CaseChange:
    a, b = (round(fmean([result.final for result in samples]), DECIMALS) for samples in (before, after))
    old, new = ({fault.name: None for result in samples for fault in result.faults} for samples in (before, after))
    return CaseChange(
        case_id=entry.case_id,
        family=entry.family,
        a=a,
        b=b,
        change=round(b - a, DECIMALS),
        skills={skill_id: move for skill_id, move in sorted(moves.items(), key=lambda item: -abs(item[1])) if move},
        new_faults=[name for name in new if name not in old],
        mended_faults=[name for name in old if name not in new],
    )


def _lost(before: Scored, after: ModelResults) -> Iterator[tuple[str, str]]:
    usual = max((result.sample for samples in scored_cases(after).values() for result in samples), default=0)
    for case_id, samples in before.items():
        found = after.get(case_id)
        if not isinstance(found, list):
            yield case_id, found.reason if found else "It is not in B's run."
        elif len(found) < min(len(samples), usual):
            yield case_id, f"Samples are missing: B has {len(found)}, and A has {len(samples)}."


def _notes(a: ModelResults, b: ModelResults) -> Iterator[str]:
    before, after = scored_cases(a), scored_cases(b)
    if unmatched := sorted((a.keys() | b.keys()) - before.keys()):
        yield f"Left out for having no score in A: {some(unmatched)}."
    norms = Norms([before])
    shared = {case_id: after[case_id] for case_id in sorted(before.keys() & after.keys())}
    if uneven := [case_id for case_id, samples in shared.items() if len(samples) != len(before[case_id])]:
        yield f"A and B have unequal numbers of samples of {some(uneven)}."
    if unlike := [case_id for case_id, samples in shared.items() if norms.unequal_length({case_id: samples})]:
        yield f"A and B have clips of unequal length in {some(unlike)}."


def judge(
    a: str, b: str, models: list[ModelComparison], tolerance: float = TOLERANCE, lost_models: Sequence[str] = ()
) -> Comparison:
    """Give each change its verdict, and the whole its gate.

    The overall scores are one set of tests, and all the families and skills another. Each set calls equal models worse
    with a chance of half of `ALPHA`, so the gate's false alarms stay within `ALPHA` however many skills there are.
    """
    overall = [model.overall for model in models if model.overall]
    for changes in (overall, [change for model in models for change in (*model.families, *model.skills)]):
        tested = [change for change in changes if change.p_value is not None]
        for change, p_value in zip(tested, holm([change.p_value or 0 for change in tested]), strict=True):
            change.p_value = round(p_value, DECIMALS)
            change.verdict = "within_noise" if p_value > ALPHA else "better" if change.change > 0 else "worse"
    failures, unjudged = [], []
    if lost_models:
        failures.append(f"B lacks A's {some(lost_models)}. If that is meant, pick the models with --model-id.")
    for model in models:
        who = f"{model.model_b}: " * (len(models) > 1)
        failures += [who + failure for failure in _failures(model, tolerance)]
        unjudged += [who + doubt for doubt in _unjudged(model, tolerance)]
    return Comparison(
        a=a, b=b, tolerance=tolerance, models=models, passed=not failures, failures=failures, unjudged=unjudged
    )


def _failures(model: ModelComparison, tolerance: float) -> Iterator[str]:
    if model.lost_cases:
        first = next(iter(model.lost_cases.items()))
        yield f"B lost {len(model.lost_cases)} of A's cases: {some(list(model.lost_cases))}. {': '.join(first)}"
    if not model.overall:
        return
    if model.overall.verdict == "too_few_cases" and model.overall.change < -tolerance:
        yield f"Too few cases to clear B: {_fall(model.overall)}, and it takes {MIN_ITEMS} to tell that from noise."
    for change in (model.overall, *model.families, *model.skills):
        if change.verdict == "worse" and change.change < -tolerance:
            yield f"Regression: {_fall(change)}."


def _unjudged(model: ModelComparison, tolerance: float) -> Iterator[str]:
    if model.overall and model.overall.verdict == "too_few_cases" and model.overall.change >= -tolerance:
        yield f"Too few cases to rule out a regression: {model.overall.cases}, where it takes {MIN_ITEMS}."
    details = (*model.families, *model.skills)
    if fallen := [change for change in details if change.verdict == "too_few_cases" and change.change < -tolerance]:
        falls = [f"{change.name} {change.change:+.2f}" for change in sorted(fallen, key=lambda change: change.change)]
        yield f"These fell, but on too few cases to judge: {some(falls)}."


def _fall(change: Change) -> str:
    return f"{change.name} fell from {change.a:.3f} to {change.b:.3f} over {change.cases} case" + "s" * (
        change.cases > 1
    )
