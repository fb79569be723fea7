"""Ranking models by several judges' Borda points, and how far to trust that ranking."""

import math
from collections.abc import Sequence
from itertools import chain, combinations, islice
from statistics import fmean
from typing import Any

import numpy as np

from harness_agent.bootstrap import ALPHA, MIN_ITEMS, Floats, Indices, resamples

RESAMPLES = 1000


def _ascending_ranks(scores: Floats) -> Floats:
    """From 0, along the last axis. Equal scores share the average rank."""
    others = scores[..., None, :]
    return (scores[..., None] > others).sum(-1) + ((scores[..., None] == others).sum(-1) - 1) / 2


def borda(scores: Floats) -> tuple[Floats, Indices]:
    """Each model's points and its rank from 1. `scores` is by judge, then by model in order of name."""
    points = _ascending_ranks(scores).sum(axis=0)
    means = np.array([math.fsum(own) for own in scores.T.tolist()])
    return points, np.argsort(np.lexsort((-means, -points))) + 1


def _correlation(first: Floats, second: Floats) -> float | None:
    scale = math.sqrt(float((first * first).sum() * (second * second).sum()))
    return float((first * second).sum()) / scale if scale else None


def _tau_b(first: Any, second: Any) -> float | None:
    return _correlation(np.sign(first[:, None] - first), np.sign(second[:, None] - second))


def _mean(values: Sequence[float | None]) -> float | None:
    return fmean(known) if (known := [value for value in values if value is not None]) else None


def agreement(scores: Floats, judges: Sequence[str]) -> dict[str, Any]:
    """A figure is None where it is undefined: for one judge, one model, or a judge that ties them all."""
    centred = _ascending_ranks(scores) - (scores.shape[1] - 1) / 2
    pairs: list[dict[str, Any]] = [
        {
            "judges": [judges[a], judges[b]],
            "spearman": _correlation(centred[a], centred[b]),
            "tau": _tau_b(scores[a], scores[b]),
        }
        for a, b in combinations(range(len(judges)), 2)
    ]
    # In this form, W is corrected for ties.
    spread = len(judges) * float((centred**2).sum())
    return {
        "mean_spearman": _mean([pair["spearman"] for pair in pairs]),
        "mean_tau": _mean([pair["tau"] for pair in pairs]),
        "kendall_w": float((centred.sum(axis=0) ** 2).sum()) / spread if pairs and spread else None,
        "pairs": pairs,
    }


def stability(clip_scores: Floats, seed: int) -> tuple[list[dict[str, Any]], dict[str, Any]] | None:
    """For each model and for the whole ranking. `clip_scores` is by judge, model and clip. None for too few clips."""
    if (clips := clip_scores.shape[2]) < MIN_ITEMS:
        return None
    full = borda(clip_scores.mean(axis=2))[1]
    draws = islice(chain.from_iterable(resamples(clips, (seed,))), RESAMPLES)
    ranks = np.array([borda(clip_scores[:, :, drawn].mean(axis=2))[1] for drawn in draws])
    ends = np.quantile(ranks, [ALPHA / 2, 1 - ALPHA / 2], axis=0, method="closest_observation").T.tolist()
    held = (ranks == full).mean(axis=0).tolist()
    models = [{"rank_interval": own, "rank_holds": share} for own, share in zip(ends, held, strict=True)]
    return models, {"resamples": RESAMPLES, "seed": seed, "mean_tau": _mean([_tau_b(own, full) for own in ranks])}
