"""Arithmetic on boxes, which are left, top, right and bottom in fractions of the frame."""

from harness_agent.arrays import Box

_FRAME: Box = (0.0, 0.0, 1.0, 1.0)


def area(box: Box) -> float:
    return max(box[2] - box[0], 0) * max(box[3] - box[1], 0)


def intersection(first: Box, second: Box) -> Box:
    return max(first[0], second[0]), max(first[1], second[1]), min(first[2], second[2]), min(first[3], second[3])


def clipped(box: Box) -> Box:
    return intersection(box, _FRAME)


def overlap(first: Box, second: Box) -> float:
    """Intersection over union."""
    shared = area(intersection(first, second))
    return shared and shared / (area(first) + area(second) - shared)
