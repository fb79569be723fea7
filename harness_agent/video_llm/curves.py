"""A curve of scores by position: Video-LevelGauge's figures and shape, and whether it is more than noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, Protocol

import numpy as np

from harness_agent.bootstrap import ALPHA, DRAWS, Floats, Interval, Means, holm, statistic_interval
from harness_agent.video_llm.contexts import Layout

FIGURES = ("p_mean", "p_ran", "p_var", "p_bs")
SHAPE_FIGURES = ("cm", "slope", "e1", "e2", "shape")
_ROUNDING = 1e-9
_BLOCK = 2**20


class Scores(Protocol):
    """Each array of runs has the positions in order, and then the baseline."""

    @property
    def test(self) -> str: ...

    def by_type(self) -> Mapping[str, Floats]:
        """The mean score in each run."""

    def intervals(self, seed: int) -> Sequence[Interval | None]:
        """Of the average over types, in each run."""

    def p_mean_interval(self, seed: int) -> Interval | None: ...

    def by_chance(self, rng: np.random.Generator) -> Floats:
        """`DRAWS` average curves, without the baseline, as they might be if position made no difference."""


@dataclass(frozen=True)
class ItemScores:
    ids: Sequence[str]
    types: Sequence[str]
    values: Floats
    """By item, then by run."""
    test = "each item's scores are shuffled among its positions"

    def by_type(self) -> dict[str, Floats]:
        return {name: self.values[np.array(self.types) == name].mean(axis=0) for name in dict.fromkeys(self.types)}

    def intervals(self, seed: int) -> Sequence[Interval | None]:
        return Means([[(value,) for value in run] for run in self.values.T.tolist()], self.types, seed).intervals()

    def p_mean_interval(self, seed: int) -> Interval | None:
        inside, alone = self.values[:, :-1].mean(axis=1) * self._weights(), self.values[:, -1] * self._weights()
        return statistic_interval(
            lambda own: 100 * inside[own].sum() / total if (total := alone[own].sum()) else None, len(alone), seed
        )

    def by_chance(self, rng: np.random.Generator) -> Floats:
        weighted = self.values[:, :-1] * self._weights()[:, None]
        varies = np.ptp(weighted, axis=1) > 0
        moving, rows = weighted[varies], max(1, _BLOCK // weighted.size)
        sizes = (min(rows, DRAWS - start) for start in range(0, DRAWS, rows))
        drawn = [rng.permuted(np.broadcast_to(moving, (size, *moving.shape)), axis=2).sum(axis=1) for size in sizes]
        return np.concatenate(drawn) + weighted[~varies].sum(axis=0)

    def _weights(self) -> Floats:
        _, of_item, sizes = np.unique(self.types, return_inverse=True, return_counts=True)
        return 1 / (sizes[of_item] * len(sizes))


@dataclass(frozen=True)
class CountScores:
    accuracies: Mapping[str, Floats]
    items: Mapping[str, Floats]
    test = "right answers are dealt among the positions; it can't pair items, so it errs towards finding no bias"

    def by_type(self) -> Mapping[str, Floats]:
        return self.accuracies

    def intervals(self, seed: int) -> Sequence[Interval | None]:
        variance = sum(own * (1 - own) / self.items[name] for name, own in self.accuracies.items())
        reach = NormalDist().inv_cdf(1 - ALPHA / 2) * np.sqrt(variance) / len(self.items)
        average = np.mean(list(self.accuracies.values()), axis=0)
        return list(zip(np.maximum(average - reach, 0).tolist(), np.minimum(average + reach, 1).tolist(), strict=True))

    def p_mean_interval(self, seed: int) -> None:
        return None

    def by_chance(self, rng: np.random.Generator) -> Floats:
        def dealt(accuracy: Floats, items: Floats) -> Floats:
            return rng.multivariate_hypergeometric(items.astype(int), round(float(accuracy @ items)), DRAWS) / items

        return np.mean([dealt(own[:-1], self.items[name][:-1]) for name, own in self.accuracies.items()], axis=0)


def figures(means: Floats) -> dict[str, Any]:
    """From the mean score in each run. With a baseline of 0 they are undefined."""
    known: dict[str, Any] = {"baseline": float(means[-1]), "scores": means[:-1].tolist(), "rs": None}
    if not means[-1]:
        return known | dict.fromkeys(FIGURES)
    relative = 100 * means[:-1] / means[-1]
    values = map(float, (relative.mean(), np.ptp(relative), relative.var(), relative.max()))
    return known | {"rs": relative.tolist()} | dict(zip(FIGURES, values, strict=True))


def shape(relative: Sequence[float], layout: Layout) -> dict[str, Any]:
    """Positions run from 0 to 9 in any layout, so that the published limit on the slope keeps its meaning."""
    places, y = 9 * np.array(layout.positions) / layout.units, np.array(relative)
    line, parabola = (np.polyfit(places, y, min(degree, len(y) - 1)) for degree in (1, 2))
    e1, e2 = (float(np.mean((np.polyval(fit, places) - y) ** 2)) for fit in (line, parabola))
    if e1 > 3 + _ROUNDING:
        name = "U-shaped" if e2 <= 2 + _ROUNDING and parabola[0] > 0 else "Volatile"
    elif abs(line[0]) <= 0.5 + _ROUNDING:
        name = "Stable"
    else:
        name = "Neighbor preference" if line[0] > 0 else "Head preference"
    return {"slope": float(line[0]), "e1": e1, "e2": e2, "shape": name}


def noise(observed: Floats, by_chance: Floats, layout: Layout) -> tuple[float, list[str]]:
    """The p-value of there being no bias, and the patterns that chance doesn't explain.

    A tilt and a bend are tested beside mere spread, because they stand out from noise far sooner.
    """
    curves = np.vstack([observed, by_chance])
    basis, scales = np.linalg.qr(np.vander(np.array(layout.positions, float), min(3, layout.count), increasing=True))
    tests = np.column_stack([curves @ (basis * np.sign(scales.diagonal()))[:, 1:], curves.std(axis=1)])
    p_values = holm((np.abs(tests) >= np.abs(tests[0]) - _ROUNDING).mean(axis=0).tolist())
    names = (("head", "tail"), ("arch", "U"))
    found = [own[int(size > 0)] for own, size, p in zip(names, tests[0, :-1], p_values, strict=False) if p <= ALPHA]
    return min(p_values), found or ["uneven"] * (min(p_values) <= ALPHA)


def analyse(scores: Scores, layout: Layout, seed: int) -> dict[str, Any]:
    """The average is over question types, unweighted."""
    by_type = scores.by_type()
    average = np.mean(list(by_type.values()), axis=0)
    metrics: dict[str, Any] = figures(average) | dict.fromkeys(SHAPE_FIGURES)
    by_chance = scores.by_chance(np.random.default_rng(seed))
    p_value, patterns = noise(average[:-1], by_chance, layout)
    tested = {
        "p_value": p_value,
        "level": ALPHA,
        "exceeds": p_value <= ALPHA,
        "patterns": patterns,
        "test": scores.test,
    }
    intervals: dict[str, Any] = {"p_mean": None, "rs": None}
    tested["p_ran_by_chance"] = None
    if metrics["rs"]:
        scale = 100 / metrics["baseline"]
        metrics |= shape(metrics["rs"], layout)
        metrics["cm"] = 4 * metrics["p_ran"] + 3 * (100 - metrics["p_mean"]) + 3 * metrics["p_var"]
        intervals["rs"] = [own and (scale * own[0], scale * own[1]) for own in scores.intervals(seed)[:-1]]
        intervals["p_mean"] = scores.p_mean_interval(seed)
        tested["p_ran_by_chance"] = scale * float(np.quantile(np.ptp(by_chance, axis=1), 1 - ALPHA))
    return {
        "metrics": metrics,
        "intervals": intervals,
        "noise": tested,
        "by_type": {name: figures(own) for name, own in by_type.items()},
    }
