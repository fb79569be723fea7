"""Models in order of score, with how much of that order the cases establish."""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from harness_agent.bootstrap import Interval, Means, Samples, discoveries

_STEPS = 10_000
MAX_TIES_NAMED = 30
"""Naming them all would make a summary grow with the square of its models."""


@dataclass(frozen=True)
class Placing:
    rank: int
    rank_range: tuple[int, int]
    interval: Interval | None
    tied_with: list[str]


def placings(
    means: Mapping[str, float], scores: Mapping[str, Sequence[Samples]], groups: Sequence[str]
) -> dict[str, Placing]:
    """For each model in `means`. `scores` is by model, then by case, and `groups` gives each case's family."""
    if not (models := sorted(means, key=lambda model: (-means[model], model))):
        return {}
    drawn, count = Means([scores[model] for model in models], groups), len(models)
    ahead = np.zeros((count, count), bool)  # Whether the row's model is shown to be ahead of the column's.
    if count > 1 and (differences := drawn.differences()):
        pairs = np.triu_indices(count, 1)
        ahead[pairs] = discoveries(differences.p_value[pairs])
    ascending = sorted(means.values())
    ranks = np.array([1 + count - bisect_right(ascending, means[model]) for model in models])
    ahead &= ranks[:, None] < ranks
    result = {}
    for place, (model, interval) in enumerate(zip(models, drawn.intervals(), strict=True)):
        tied = np.flatnonzero(~(ahead[place] | ahead[:, place]) & (np.arange(count) != place))
        nearest = np.sort(tied[np.argsort(np.abs(tied - place), kind="stable")[:MAX_TIES_NAMED]])
        result[model] = Placing(
            rank=int(ranks[place]),
            rank_range=(1 + int(ahead[:, place].sum()), count - int(ahead[place].sum())),
            interval=rounded(interval),
            tied_with=[models[other] for other in nearest],
        )
    return result


def rounded(interval: Interval | None) -> Interval | None:
    """Outwards, and far more coarsely than the last bits, in which machines' arithmetic differs."""
    if not interval:
        return None
    low, high = (round(end * _STEPS, 2) for end in interval)
    return math.floor(low) / _STEPS, math.ceil(high) / _STEPS
