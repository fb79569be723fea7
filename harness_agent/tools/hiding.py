"""The ordinary ways to go out of sight: dwindling behind an edge, being swept over, and dashing for cover."""

import cv2
import numpy as np

from harness_agent.tools.flow import in_frame, sample
from harness_agent.tools.following import VISIBLE_CHANGE, Film, Trail, difference, thinned, window_around
from harness_agent.tools.palette import COLOURS, NEARBY, colour_gaps
from harness_agent.tools.patches import stirred

_WHOLE = 0.7
"""A thing of which less was left when it was last seen went behind something, or out of the frame."""
_FRONT = 0.4
"""A front changes at least this share as much of its surroundings in the steps before and after."""
_FRONT_REACH = 8
_SLOWEST_DASH = 2.0
"""Pixels a step."""
_DASH_STEPS = 2


def went_out_of_sight(film: Film, trail: Trail, first: int, last: int, radius: float) -> bool:
    """Whether a thing that is there at one step of its trail and gone at a later one may only be hidden."""
    if first > 0 and _dashed_for_cover(film, trail, first, last, radius):
        return True
    if first > 0 and last < len(trail.positions) - 1 and _swept_over(film, trail, first, last):
        return True
    return _last_seen_whole(film, trail, last) < _WHOLE


def _dashed_for_cover(film: Film, trail: Trail, first: int, last: int, radius: float) -> bool:
    """It was fast enough to be gone in a step, and just ahead lay the frame's edge or something unlike its ground."""
    step = np.median(trail.points[first] - trail.points[first - 1], axis=0)
    drift = film.drift(*trail.positions[first - 1 : first + 1])
    ahead = [trail.points[first] + step * np.float32(steps) for steps in (1, 1 + last - first)]
    if in_frame(ahead[0], film.size).mean() < 0.7:
        return True
    if last - first > _DASH_STEPS or min(np.hypot(*step), np.hypot(*(step - drift))) < max(_SLOWEST_DASH, radius / 1.5):
        return False
    frame = film.frames[trail.positions[last]]
    ground = sample(frame, trail.points[first]).mean(axis=0)
    return in_frame(ahead[1], film.size).mean() < 0.7 or any(
        difference(sample(frame, place).mean(axis=0), ground) > 1.5 * VISIBLE_CHANGE for place in ahead
    )


def _swept_over(film: Film, trail: Trail, first: int, last: int) -> bool:
    """Solid change arrives beside it just before, and goes on just after: the front of something passing."""

    def solid(step: int, *, beside: bool = False) -> int:
        start = min(trail.positions[step : step + 2])
        points, frame = trail.points[trail.positions.index(start)], film.frames[start]
        changed = np.zeros(frame.shape[:2], np.uint8)
        changed[window_around(points, frame, _FRONT_REACH)] = stirred(film, start, points, _FRONT_REACH)
        if beside:  # The ends of a fade change the thing itself.
            changed[window_around(points, frame, 0)] = 0
        return int(cv2.countNonZero(cv2.erode(changed, None)))

    front = min(solid(step, beside=last - first > _DASH_STEPS) for step in (first - 1, last))
    return front > _FRONT * max(10, *map(solid, range(first, last)))


def _last_seen_whole(film: Film, trail: Trail, gone: int) -> float:
    """How much of a thing was left when its own colours were last seen on its trail, before the step `gone`.

    A thing that fades or pops is whole to the last, and one that is covered dwindles. Without colours of its own it
    can't be told from its ground, and counts as whole.
    """
    frames = [film.frames[position] for position in trail.positions[: gone + 2]]
    views = [
        frame[window_around(points, frame, NEARBY)].reshape(-1, 3)
        for frame, points in zip(frames, trail.points, strict=False)
    ]
    colours = thinned(trail.colours[0], COLOURS)
    novelty = colour_gaps(colours, views[-1]).min(axis=1)
    if (own := novelty > VISIBLE_CHANGE).mean() < 0.3:
        return 1.0
    distances = [(colour_gaps(colours[own], view) / novelty[own, None]).min(axis=0) for view in views]
    # Counted loosely and found strictly, so that the first steps of a fade don't pass for dwindling.
    counts = [np.count_nonzero(distance < 0.8) for distance in distances]
    intact = [step for step, distance in enumerate(distances) if np.count_nonzero(distance < 0.2) >= 3]
    return float(counts[intact[-1]] / max(counts)) if intact else 1.0
