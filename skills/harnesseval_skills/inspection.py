"""What the skills that look for faults in the picture have in common."""

import math
from collections.abc import Sequence

import numpy as np

from harness_agent.arrays import Array
from harness_agent.evidence import QuestionNode
from harness_agent.skill import Abstention, Skill, Thresholds

TOO_SHORT = Abstention("The video has too few different frames to show how its picture changes.")
_LEFT_BY_WORST = 0.1
_PLOTTED_POINTS = 100


class Inspector(Skill[Thresholds]):
    """A skill whose questions each look for one kind of fault."""

    def score(self, findings: Sequence[QuestionNode]) -> float:
        """Each fault takes its share of what the others leave, so neither sound answers nor worse faults hide it."""
        caps = [finding.value or 0.0 for finding in findings if finding.gate]
        shares = (
            (_LEFT_BY_WORST + (1 - _LEFT_BY_WORST) * (finding.value or 0.0)) ** finding.weight
            for finding in findings
            if not finding.gate
        )
        return min([*caps, math.prod(shares)])


def tolerated(amount: float, halving: float) -> float:
    """1 for none of a fault, and a half for the given amount. It never levels off, so more always costs more."""
    return 1 / math.sqrt(1 + 3 * (max(amount, 0) / halving) ** 2)


def plotted(times: Array, **series: Array) -> dict[str, Array]:
    """Series for a finding's metrics, thinned to what a small plot can show."""
    kept = np.unique(np.linspace(0, len(times) - 1, _PLOTTED_POINTS).round().astype(int))
    return {name: values[kept] for name, values in ({"times": times} | series).items()}
