"""When a fault began, and how much of it a clip has."""

import numpy as np

from harness_agent.arrays import Array, Span

_MOST_POINTS = 200
_BETTER_FIT = 2.5
"""A curve with one more freedom must leave this many times less error, or it is only fitting noise."""


def onset(times: Array, values: Array, power: float = 1.0) -> float:
    """The knee of the flat-then-rising (or falling) curve that fits a series best, in seconds.

    `values` has a number or a row of numbers for each time. Where the series clearly calls for it, the curve may
    level off again, or rise from a line that was already sloping.
    """
    if len(times) < 3:
        return float(times[0])
    every = -(-len(times) // _MOST_POINTS)
    times, values = times[::every], values.reshape(len(values), -1)[::every]
    knees = np.linspace(times[0], times[-2], _MOST_POINTS)
    lengths = np.geomspace(np.diff(times).mean(), np.ptp(times), 12)
    rises = np.clip((times - knees[:, None]) / lengths[:, None, None], 0, 1) ** power
    flat, sloping = np.ones((len(times), 1)), np.vander(times, 2)
    fits = []
    for freedoms, shapes, baseline in ((0, rises[-1], flat), (1, rises[-1], sloping), (1, rises, flat)):
        if len(times) > 5 * freedoms:
            basis, curves = np.linalg.qr(baseline)[0], shapes.reshape(-1, len(times))
            curves, rest = curves - curves @ basis @ basis.T, values - basis @ (basis.T @ values)
            explained = ((curves @ rest) ** 2).sum(axis=1) / ((curves**2).sum(axis=1) + 1e-9)
            error = (rest**2).sum() - explained.max() + 1e-4 * len(times) * values.var(axis=0).sum()
            fits.append((error * _BETTER_FIT**freedoms, knees[explained.argmax() % len(knees)]))
    return float(min(fits)[1])


def blur_onset(times: Array, edge_widths: Array) -> float:
    """Widths add as squares, until they are about three times the first and the measure levels off."""
    trusted = slice(None, max(int(np.argmax(np.append(edge_widths, np.inf) > 3 * edge_widths[0])) + 1, 3))
    return onset(times[trusted], edge_widths[trusted] ** 2, 2)


def episode(times: Array, amounts: Array, share: float = 0.25, lull: float = 1.0) -> Span:
    """The stretch that holds most of a fault that comes and goes.

    It takes in whatever reaches a `share` of the peak, and ends where nothing does for `lull` seconds.
    """
    marked = np.flatnonzero(amounts >= share * amounts.max())
    runs = np.split(marked, np.flatnonzero(np.diff(times[marked]) > lull) + 1)
    heaviest = max(runs, key=lambda run: amounts[run].sum())
    return float(times[heaviest[0]]), float(times[heaviest[-1]])


def burden(times: Array, amounts: Array, seconds: float = 1.0) -> float:
    """Halfway between a series' mean and its mean over its worst stretch, so that a long clip can't dilute a fault."""
    width = int(np.searchsorted(times, times[0] + seconds))
    return float(amounts.mean() + np.convolve(amounts, np.ones(width) / width, "valid").max()) / 2
