"""How often each skill and the final score prefer the video that people preferred."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Literal

import numpy as np
from pydantic import Field

from harness_agent.bootstrap import MIN_ITEMS, Interval, mean_interval, statistic_interval
from harness_agent.errors import InputError, some
from harness_agent.evidence import Record
from harness_agent.rankings.comparable import open_source
from harness_agent.rankings.placings import rounded
from harness_agent.rating.pairs import Contender, Pair, tree_of
from harness_agent.rating.ratings import Rating, identity
from harness_agent.results import Gap, result_of
from harness_agent.scoring import DECIMALS
from harness_agent.store import Place

FINAL, BASELINE = "final", "longer_clip"


class RatedPair(Record):
    pair: Pair
    votes_a: int
    votes_b: int
    ties: int
    comments: list[str]
    scores: dict[str, tuple[float, float]] = Field(description="A's and B's, by skill, `final` and `longer_clip`")

    def credit(self, measure: str) -> float | None:
        """The share of the votes for A or B that the measure sides with; a half if it scores the two the same."""
        if measure not in self.scores or not (votes := self.votes_a + self.votes_b):
            return None
        a, b = self.scores[measure]
        return 0.5 if a == b else (self.votes_a if a > b else self.votes_b) / votes


class Rate(Record):
    name: str
    agreement: float = Field(description="0.5 is chance")
    interval: Interval | None
    pairs: int
    cases: int
    equal_scores: int = Field(description="On how many of the pairs it has no preference")


class Agreement(Record):
    schema_version: Literal["harnesseval.agreement"] = "harnesseval.agreement"
    raters: int
    ratings: int
    tie_ratings: int = Field(description="They prefer neither video, so enter no rate")
    pairs: int
    final: Rate
    skills: list[Rate]
    baseline: Rate = Field(description="Of always preferring the longer clip")
    between_raters: Rate | None = Field(description="How often two raters of one pair prefer the same video")
    disagreements: list[RatedPair]
    left_out: list[str] = Field(description="Rated videos that have no score now, or have been replaced")
    notes: list[str]


def rated_pairs(run_root: Path, ratings: Sequence[Rating]) -> tuple[list[RatedPair], list[str]]:
    """Each pair's votes beside the scores that the run holds now, and why any video's pairs are left out."""
    run = open_source(run_root)
    entries = {entry.case_id: entry for entry in run.roster.cases}
    listed_now = {place for model in run.models for _, places in run.roster.rollouts(model) for place in places}

    @cache
    def figures(place: Place, video: str | None) -> dict[str, float] | str:
        if place not in listed_now:
            return "The run has no such video."
        try:
            tree = tree_of(run, place)
        except InputError as error:
            return str(error)
        if video not in (None, tree.hashes.video):
            return "The video has changed since it was rated."
        if isinstance(result := result_of(tree, entries[place.case_id]), Gap):
            return result.reason
        skills = {skill_id: score for skill_id, score in result.skills.items() if score is not None}
        return {FINAL: result.final, BASELINE: round(result.duration, 1)} | skills

    by_pair = defaultdict(list)
    for rating in ratings:
        by_pair[identity(rating.pair)].append(rating)
    rated, left_out = [], set()

    def side(pair: Pair, contender: Contender) -> dict[str, float]:
        if isinstance(found := figures(pair.place(contender), contender.video), str):
            left_out.add(f"{contender.model_id}, {pair.place(contender).name}: {found}")
            return {}
        return found

    for _, own in sorted(by_pair.items()):
        pair, votes = own[0].pair, Counter(rating.choice for rating in own)
        a, b = side(pair, pair.a), side(pair, pair.b)
        if scores := {name: (a[name], b[name]) for name in a if name in b}:
            comments = [rating.comment for rating in own if rating.comment]
            tally = {"votes_a": votes["a"], "votes_b": votes["b"], "ties": votes["tie"]}
            rated.append(RatedPair(pair=pair, comments=comments, scores=scores, **tally))
    return rated, sorted(left_out)


def disagreements(rated: Sequence[RatedPair], measure: str = FINAL) -> list[RatedPair]:
    """The pairs in which the measure prefers the video that got fewer votes, its widest margin first."""
    wrong = [pair for pair in rated if (credit := pair.credit(measure)) is not None and credit < 0.5]
    return sorted(wrong, key=lambda pair: -abs(pair.scores[measure][0] - pair.scores[measure][1]))


def agreement(run_root: Path, ratings: Sequence[Rating]) -> Agreement:
    rated, left_out = rated_pairs(run_root, ratings)
    if not rated:
        raise InputError(f"none of the rated pairs has scores in {run_root}. {some(left_out, separator=' ')}")
    rates = {name: rate(name, rated) for name in sorted({name for pair in rated for name in pair.scores})}
    final, baseline = rates.pop(FINAL), rates.pop(BASELINE)
    if not final or not baseline:
        raise InputError("every rating is a tie, so there is no preference to agree with")
    few = (
        f"Too few cases: {final.cases}, where it takes {MIN_ITEMS} to speak for others. "
        "The intervals hold for pairs of these cases only."
    )
    return Agreement(
        raters=len({rating.person for rating in ratings}),
        ratings=sum(pair.votes_a + pair.votes_b + pair.ties for pair in rated),
        tie_ratings=sum(pair.ties for pair in rated),
        pairs=len(rated),
        final=final,
        skills=sorted(filter(None, rates.values()), key=lambda found: -found.agreement),
        baseline=baseline,
        between_raters=_rate("between_raters", [(pair, _concord(pair)) for pair in rated]),
        disagreements=disagreements(rated),
        left_out=left_out,
        notes=[few] * (final.cases < MIN_ITEMS),
    )


def rate(measure: str, rated: Sequence[RatedPair]) -> Rate | None:
    """None if the measure scores no pair in which someone had a preference."""
    return _rate(measure, [(pair, pair.credit(measure)) for pair in rated])


def _concord(pair: RatedPair) -> float | None:
    a, b = pair.votes_a, pair.votes_b
    return 1 - 2 * a * b / ((a + b) * (a + b - 1)) if a + b > 1 else None


def _rate(name: str, credited: Sequence[tuple[RatedPair, float | None]]) -> Rate | None:
    """Each pair counts once, however many rated it."""
    if not (known := [(pair, credit) for pair, credit in credited if credit is not None]):
        return None
    credits = [credit for _, credit in known]
    _, case_of, sizes = np.unique([pair.pair.case_id for pair, _ in known], return_inverse=True, return_counts=True)
    totals = np.bincount(case_of, credits)
    # A case's pairs share videos, and so tend to be right or wrong together. Whole cases are resampled as well.
    by_case = statistic_interval(lambda cases: float(totals[cases].sum() / sizes[cases].sum()), len(sizes))
    ends = [end for interval in (mean_interval(credits), by_case) for end in interval or ()]
    return Rate(
        name=name,
        agreement=round(fmean(credits), DECIMALS),
        interval=rounded((min(ends), max(ends))) if ends else None,
        pairs=len(known),
        cases=len(sizes),
        equal_scores=sum(name in pair.scores and len(set(pair.scores[name])) == 1 for pair, _ in known),
    )
