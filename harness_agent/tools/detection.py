"""Named things: what the detector sees, and where a case's phrase is."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness_agent.arrays import Box, Image
from harness_agent.tools.align import align_initial_image
from harness_agent.tools.boxes import area, clipped, overlap
from harness_agent.tools.detectors import Detection, load_detector
from harness_agent.tools.vocabulary import labels_for
from harness_agent.tools.workbench import Workbench

_REMEMBERED_IMAGES = 256
_SAME_THING = 0.5
"""Two boxes that overlap by this much are one thing, seen twice."""
_AS_SURE = 0.85
"""A detection with this share of the best one's score could as well be the thing that is meant."""
_seen_before: dict[tuple[str, bytes], list[Detection]] = {}


@dataclass(frozen=True)
class Detections:
    things: list[Detection]
    """Surest first, with boxes in fractions of the frame."""

    @property
    def confidence(self) -> float:
        return max((thing.score for thing in self.things), default=0.0)

    def summary(self) -> dict[str, Any]:
        return {"count": len(self.things), "surest": [thing._asdict() for thing in self.things[:8]]}


@dataclass(frozen=True)
class Located:
    box: Box | None
    """In fractions of the first frame. None if the detector has no word for the thing, or doesn't see it."""
    label: str | None
    """The detector's word, if it has one."""
    confidence: float
    """The detector's score, shared out if it sees several such things."""

    def summary(self) -> dict[str, Any]:
        return {"label": self.label, "box": self.box}


def initial_detections(bench: Workbench) -> Detections:
    """What the detector sees in the case's initial image, placed in the first frame."""
    alignment, things = bench.call(align_initial_image), []
    for thing in _detect_once(bench, bench.initial_image):
        box = alignment.move_box(thing.box)
        if area(clipped(box)) > area(box) / 2:  # Otherwise the model has cropped it away.
            things.append(thing._replace(box=clipped(box)))
    return Detections(things)


def frame_detections(bench: Workbench, detail: int) -> Detections:
    """What the detector sees in one of the frames that are kept in detail."""
    return Detections(_detect_once(bench, bench.clip.details[detail]))


def locate(bench: Workbench, name: str) -> Located:
    """Where the detector sees a named thing in the first frame."""
    if not (labels := labels_for(name)):
        return Located(None, None, 0.0)
    if not (found := [thing for thing in bench.call(initial_detections).things if thing.label in labels]):
        return Located(None, labels[0], 0.0)
    best = found[0]
    rivals = sum(thing.score > _AS_SURE * best.score and overlap(thing.box, best.box) < _SAME_THING for thing in found)
    return Located(best.box, best.label, best.score / (1 + rivals))


def _detect_once(bench: Workbench, image: Image) -> list[Detection]:
    """Every model's rollout of a case has the same initial image, so results are kept by content."""
    content = hashlib.sha256(np.ascontiguousarray(image).data).digest() + str(image.shape).encode()
    with bench.models.use("detection", load_detector) as detector:
        key = (detector.version, content)
        _seen_before[key] = found = _seen_before.pop(key) if key in _seen_before else detector(image)
        if len(_seen_before) > _REMEMBERED_IMAGES:
            del _seen_before[next(iter(_seen_before))]
        return found
