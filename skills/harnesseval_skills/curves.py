"""Fitting a family of curves to measured coordinates, whatever their scale and origin."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from harness_agent.arrays import Array

Shapes = Callable[..., Sequence[Sequence[Array]]]
"""From the times and the parameters to, for each coordinate, the curves that it is a weighted sum of."""
_REFINED = 3
"""The best few starting points are refined, since a kink in a curve makes false minima."""
_RIDGE = 1e-10


@dataclass(frozen=True)
class Curve:
    shapes: Shapes
    parameters: Array
    weights: list[Array]
    """For each coordinate, the weight of each of its curves and then its origin."""

    def at(self, times: Array) -> Array:
        """Times × coordinates."""
        bases = self.shapes(times, *self.parameters)
        return np.column_stack(
            [_matrix(times, basis) @ weights for basis, weights in zip(bases, self.weights, strict=True)]
        )

    def velocity(self, time: float, side: int) -> Array:
        """Of each coordinate, just before (-1) or just after (1) a time."""
        near, far = self.at(time + side * np.array([1e-4, 2e-4]))
        velocity: Array = side * (far - near) / 1e-4
        return velocity


def fit_curve(shapes: Shapes, times: Array, measured: Array, trust: Array, *ranges: Sequence[float] | Array) -> Curve:
    """The least-squares fit to times × coordinates. Each range is a parameter's bounds, with starts between them."""
    from scipy.optimize import least_squares

    def solve(parameters: Sequence[float] | Array) -> tuple[list[Array], Array]:
        weights, errors = [], []
        for basis, values in zip(shapes(times, *parameters), measured.T * trust, strict=True):
            matrix = _matrix(times, basis) * trust[:, None]
            weights.append(np.linalg.solve(matrix.T @ matrix + _RIDGE * np.eye(len(basis) + 1), matrix.T @ values))
            errors.append(matrix @ weights[-1] - values)
        return weights, np.concatenate(errors)

    starts = sorted(product(*(span[1:-1] for span in ranges)), key=lambda start: np.sum(solve(start)[1] ** 2))
    bounds = [span[0] for span in ranges], [span[-1] for span in ranges]
    fits = (
        least_squares(lambda parameters: solve(parameters)[1], start, bounds=bounds, ftol=1e-3, max_nfev=30)
        for start in starts[:_REFINED]
    )
    best = min(fits, key=lambda fit: fit.cost).x
    return Curve(shapes, best, solve(best)[0])


def _matrix(times: Array, basis: Sequence[Array]) -> Array:
    return np.array([*basis, np.ones(len(times))]).T
