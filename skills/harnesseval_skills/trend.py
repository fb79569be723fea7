"""When a slow change began."""

import numpy as np

from harness_agent.arrays import Array


def onset(times: Array, values: Array, power: float = 1.0) -> float:
    """The knee of the flat-then-rising (or falling) curve that fits a series best, in seconds."""
    if len(times) < 3:
        return float(times[0])
    knees = np.linspace(times[0], times[-2], 200)
    shapes = np.maximum(times - knees[:, None], 0) ** power
    shapes -= shapes.mean(axis=1, keepdims=True)
    explained = (shapes @ (values - values.mean())) ** 2 / (shapes**2).sum(axis=1)
    return float(knees[explained.argmax()])
