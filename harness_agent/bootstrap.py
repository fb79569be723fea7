"""Seeded bootstrap intervals over items, and paired tests between systems that answered the same items.

A draw depends only on the seed and the number of items, so every system shares it. Give items in a fixed order.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

import numpy as np
from numpy.typing import NDArray

DRAWS = 2000
ALPHA = 0.05
"""The share of intervals that may miss, and of equal systems that may be told apart."""
MIN_ITEMS = 5
"""With fewer, even a clean sweep comes by chance more often than that."""
_BLOCK = 2**18

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Interval = tuple[float, float]
Samples = Sequence[float]
"""A system's repeated tries at one item."""


def random_numbers(*seed: int) -> Callable[[int], Floats]:
    """A source of uniform numbers in [0, 1). NumPy keeps the raw bits the same between versions, but no more."""
    bits = np.random.PCG64(seed)
    return lambda count: (bits.random_raw(count) >> np.uint64(11)) * 2.0**-53


def resamples(items: int, seed: Sequence[int] = (0,)) -> Iterator[Indices]:
    """`DRAWS` rows of item numbers, drawn with replacement, a block of rows at a time so that memory stays flat."""
    uniform, rows = random_numbers(*seed), max(_BLOCK // items, 1)
    for start in range(0, DRAWS, rows):
        yield (uniform(min(rows, DRAWS - start) * items) * items).astype(np.intp).reshape(-1, items)


def statistic_interval(statistic: Callable[[Indices], float | None], items: int, seed: int = 0) -> Interval | None:
    """Of any figure, given as a function of item numbers. None if it is undefined for most draws, or items are few.

    The percentiles are widened as Student's t widens a normal interval (Hesterberg's expanded percentile interval).
    """
    if items < MIN_ITEMS:
        return None
    figures = (statistic(row) for block in resamples(items, (seed,)) for row in block)
    known = [figure for figure in figures if figure is not None and math.isfinite(figure)]
    if len(known) < DRAWS / 2:
        return None
    tail = NormalDist().cdf(-math.sqrt(items / (items - 1)) * float(_student(np.array(items - 1.0))))
    low, high = np.quantile(known, [tail, 1 - tail])
    return float(low), float(high)


def mean_interval(values: Sequence[float], bounds: Interval = (0, 1), seed: int = 0) -> Interval | None:
    """Of one system's mean. `bounds` are the least and the most that an item can score."""
    return Means([[(value,) for value in values]], seed=seed).intervals(bounds)[0] if len(values) else None


@dataclass(frozen=True)
class Differences:
    """In each array, `[i, j]` is about system i's mean less system j's."""

    size: Floats
    error: Floats
    freedom: Floats
    p_value: Floats

    def interval(self, i: int, j: int, bounds: Interval = (-1, 1)) -> Interval:
        reach = float(_student(self.freedom[i, j]) * self.error[i, j])
        return max(float(self.size[i, j]) - reach, bounds[0]), min(float(self.size[i, j]) + reach, bounds[1])


class Means:
    """Several systems' means over the same items. `scores` is by system, then by item.

    An item's samples are averaged, and resampled within it. With `groups`, a mean is over the groups' means, and items
    are resampled within their group.
    """

    def __init__(self, scores: Sequence[Sequence[Samples]], groups: Sequence[str] = (), seed: int = 0) -> None:
        self._seed = seed
        values = np.array([[fmean(samples) for samples in system] for system in scores]).T
        self._items = len(values)
        _, group_of, sizes = np.unique(groups or [""] * self._items, return_inverse=True, return_counts=True)
        weights = 1 / (sizes[group_of] * len(sizes))
        self._effective_items = 1 / float(weights @ weights)
        self.values: Floats = np.array([math.fsum(own) for own in (weights * values.T).tolist()])
        # Each independent part of the draws' distance from the means, with its degrees of freedom.
        self._parts: list[tuple[Floats, float]] = []
        if self._items < 2:
            return
        within = self._within_items(scores, weights, np.where(sizes[group_of] < MIN_ITEMS, -1, group_of))
        for group in np.flatnonzero(sizes >= MIN_ITEMS).tolist():
            own = values[group_of == group]
            spread = (own - own.mean(axis=0)) / (len(sizes) * math.sqrt(len(own) * (len(own) - 1)))
            self._parts.append((_redrawn(spread, (seed, group)) + within[group], len(own) - 1))
        # A small group says too little of its own spread, so its items are measured from the overall mean.
        if (small := sizes[group_of] < MIN_ITEMS).any():
            scale = small * weights / np.sqrt(1 - 2 * weights + 1 / self._effective_items)
            drawn = _redrawn((values - self.values) * scale[:, None], (seed, len(sizes)))
            self._parts.append((drawn + within[-1], self._effective_items - 1))

    def _within_items(self, scores: Sequence[Sequence[Samples]], weights: Floats, parts: Indices) -> dict[int, Floats]:
        moved: dict[int, Floats] = defaultdict(lambda: np.zeros((DRAWS, len(scores))))
        for item, tries in enumerate(zip(*scores, strict=True)):
            for count in sorted({len(samples) for samples in tries} - {1}):
                own = np.array([samples if len(samples) == count else [0] * count for samples in tries]).T
                moved[parts[item]] += _redrawn(own * (weights[item] / count), (self._seed, item, count))
        return moved

    def intervals(self, bounds: Interval = (0, 1)) -> list[Interval | None]:
        """For each system; None for a single item.

        Resampling can't show what no item has shown yet, such as a rare failure. So each draw also gives half an
        item's weight to either bound, as Jeffreys' interval does for a proportion.
        """
        if not self._parts:
            return [None] * len(self.values)
        uniform = random_numbers(self._seed, 0, 0, 1)
        share = 1 - uniform(DRAWS)[:, None] ** (1 / self._effective_items)
        unseen = bounds[0] + (bounds[1] - bounds[0]) * np.sin(uniform(DRAWS)[:, None] * np.pi / 2) ** 2
        drawn = (1 - share) * (self.values + sum(part for part, _ in self._parts)) + share * unseen
        low, high = np.quantile(drawn, [ALPHA / 2, 1 - ALPHA / 2], axis=0)
        low, high = (np.clip(end, *bounds) for end in (np.minimum(low, self.values), np.maximum(high, self.values)))
        return list(zip(low.tolist(), high.tolist(), strict=True))

    def differences(self) -> Differences | None:
        """None for too few items. A difference over its bootstrap standard error is read as Student's t."""
        if self._items < MIN_ITEMS:
            return None
        from scipy.special import stdtr

        size = self.values[:, None] - self.values
        variance, unsureness = np.zeros_like(size), np.zeros_like(size)
        for part, freedom in self._parts:
            products = part.T @ part / DRAWS
            # The floor keeps rounding error from passing for a steady gap.
            own = np.maximum(products.diagonal()[:, None] + products.diagonal() - 2 * products, 1e-14)
            variance += own
            unsureness += own**2 / freedom
        error, welch = np.sqrt(variance), variance**2 / unsureness
        return Differences(size, error, welch, 2 * stdtr(welch, -np.abs(size) / error))


def discoveries(p_values: Floats) -> NDArray[np.bool_]:
    """Which of many tests to believe (Benjamini and Hochberg).

    If no gap is real, the chance of believing any is `ALPHA`. Otherwise that is the most that the share of false ones
    among those believed comes to, on average.
    """
    ordered = np.sort(p_values)
    passing = ordered[ordered <= ALPHA * np.arange(1, len(ordered) + 1) / max(len(ordered), 1)]
    return p_values <= passing.max(initial=-1)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that, of many tests, the chance of even one false alarm stays within the level asked for."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def _redrawn(values: Floats, seed: Sequence[int]) -> Floats:
    """For each draw of the rows, how far each column's sum moves."""
    items, moved = len(values), []
    for block in resamples(items, seed):
        flat = block + items * np.arange(len(block))[:, None]
        moved.append((np.bincount(flat.ravel(), minlength=block.size).reshape(block.shape) - 1.0) @ values)
    return np.concatenate(moved)


def _student(freedom: Floats) -> Floats:
    from scipy.special import stdtrit

    return stdtrit(freedom, 1 - ALPHA / 2)
