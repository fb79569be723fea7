"""Targets for intentional change: it must be at the target, and its speed doesn't matter."""

from collections.abc import Iterator

import cv2
import numpy as np

from harness_agent.arrays import Box, Image
from harness_agent.audit.trial import Examiner, Outcome, Target
from harness_agent.simulator.specimen import Specimen

SKILL = "intentional_change_verifier_vlm"
_AWAY, _SPEED_SHIFT = 0.3, 0.1
_RIGHT = 0.5
"""A user's rollout that scores below this shows no right change to speed up."""


def moved_elsewhere(specimen: Specimen, target: Box) -> list[Image]:
    """The first frame, in which a patch of the corner furthest from the target slides aside."""
    first, count = specimen.frames[0], len(specimen.frames)
    height, width = first.shape[:2]
    left = round(width * (0.02 if target[0] + target[2] > 1 else 0.78))
    top = round(height * (0.03 if target[1] + target[3] > 1 else 0.72))
    corner = np.s_[top : top + height // 4, left : left + width // 5]
    frames = [first.copy() for _ in range(count)]
    for frame, progress in zip(frames, np.linspace(0, 1, count), strict=True):
        slide = np.array([[1, 0, progress * width / 10], [0, 1, progress * height / 10]])
        frame[corner] = cv2.warpAffine(first[corner], slide, first[corner].shape[1::-1], borderMode=cv2.BORDER_WRAP)
    return frames


def away_from_target(examiner: Examiner, specimen: Specimen) -> Iterator[Outcome]:
    if not examiner.audits(SKILL, specimen):
        return
    findings = [finding for question in examiner.skill(specimen, SKILL).questions for finding in question.standing]
    boxes = [finding.metrics["target_box"] for finding in findings if "target_box" in finding.metrics]
    if not boxes:
        return
    trials = {"a corner changes": moved_elsewhere(specimen, tuple(np.array(boxes[0]).tolist()))}
    if stage := specimen.staged.get("change_away_from_target"):
        trials["another prop changes"] = list(stage(1).frames)
    for name, frames in trials.items():
        score = examiner.score(specimen.showing(frames), SKILL)
        yield Outcome(SKILL, name, score <= _AWAY, score)


def twice_the_speed(examiner: Examiner, specimen: Specimen) -> Iterator[Outcome]:
    if not examiner.audits(SKILL, specimen):
        return
    if (usual := examiner.score(specimen, SKILL)) < _RIGHT and not specimen.simulated:
        return
    fast = list(specimen.frames[::2])
    held = fast + [specimen.frames[-1]] * (len(specimen.frames) - len(fast))
    for name, frames in (("half as long", fast), ("then held", held)):
        score = examiner.score(specimen.showing(frames), SKILL)
        shift = abs(score - usual)
        yield Outcome(SKILL, name, shift < _SPEED_SHIFT, shift, f"{usual:.2f} became {score:.2f}")


TARGETS = [
    Target("a change away from the target", f"intentional ≤ {_AWAY}", away_from_target, higher_is_better=False),
    Target("a right change at twice the speed", f"moves by < {_SPEED_SHIFT}", twice_the_speed, higher_is_better=False),
]
