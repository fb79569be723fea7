"""Plots for a finding, small enough for the tree to keep."""

from typing import Literal

import numpy as np

from harness_agent.arrays import Array, for_plot
from harness_agent.evidence import Plot, Series


def series(name: str, x: Array, y: Array, style: Literal["line", "points", "expected"] = "line") -> Series:
    """Thinned, but never of its end or its extremes: the one step that jumps is what a reader looks for."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    known = np.flatnonzero(np.isfinite(y))
    marked = [known[-1], known[y[known].argmin()], known[y[known].argmax()]] if len(known) else []
    kept = np.union1d(np.arange(len(x))[for_plot(x)], marked).astype(int)
    return Series(
        name=name,
        x=[float(f"{value:.5g}") for value in x[kept]],
        y=[float(f"{value:.4g}") if np.isfinite(value) else None for value in y[kept]],
        style=style,
    )


def time_plot(title: str, y_label: str, *lines: Series) -> Plot:
    """The lines' x is the video's time."""
    return Plot(title=title, x_label="seconds", y_label=y_label, axes="time", series=list(lines))


def over_time(title: str, y_label: str, times: Array, values: Array) -> Plot:
    """One measurement through the video."""
    return time_plot(title, y_label, series("measured", times, values))
