"""What the skills that look for faults in the picture have in common."""

import math

import numpy as np

from harness_agent.arrays import Array
from harness_agent.skill import Abstention

TOO_SHORT = Abstention("The video has too few different frames to show how its picture changes.")
_PLOTTED_POINTS = 100


def tolerated(amount: float, halving: float) -> float:
    """1 for none of a fault, and a half for the given amount. It never levels off, so more always costs more."""
    return 1 / math.sqrt(1 + 3 * (max(amount, 0) / halving) ** 2)


def plotted(times: Array, **series: Array) -> dict[str, Array]:
    """Series for a finding's metrics, thinned to what a small plot can show."""
    kept = np.unique(np.linspace(0, len(times) - 1, _PLOTTED_POINTS).round().astype(int))
    return {name: values[kept] for name, values in ({"times": times} | series).items()}
