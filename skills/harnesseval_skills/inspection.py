"""What the skills that look for faults in the picture have in common."""

import math

from harness_agent.skill import Abstention

TOO_SHORT = Abstention("The video has too few different frames to show how its picture changes.", "too_short")


def tolerated(amount: float, halving: float) -> float:
    """1 for none of a fault, and a half for the given amount. It never levels off, so more always costs more."""
    return 1 / math.sqrt(1 + 3 * (max(amount, 0) / halving) ** 2)
