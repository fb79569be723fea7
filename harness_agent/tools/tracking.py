"""What becomes of a named thing: by the flow that carries it, and by the detector."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array, Box
from harness_agent.tools.boxes import overlap
from harness_agent.tools.detection import frame_detections, initial_detections
from harness_agent.tools.detectors import Detection, Yolo, load_detector
from harness_agent.tools.flow import in_frame, sample
from harness_agent.tools.following import VISIBLE_CHANGE, difference, film_of
from harness_agent.tools.workbench import Workbench

_GRID = 9
_MIDDLE = 0.7
"""The share of a box's width and height that is taken to be the thing."""
_LOST_SHARE = 0.7
_SWIFT_SECONDS = 0.25
"""An edge that passes over a point changes it within this time."""
_SAME_PATTERN = 0.5
"""A correlation."""
_SURE = 0.9
_SAME_PLACE = 0.3


@dataclass(frozen=True)
class Track:
    lost_at: float | None
    """When most of the thing's points had left or changed, never to recover. None if it is there at the end."""
    began: float
    """When the first of those points went."""
    left: float
    """The share of the lost points that the flow took out of the frame."""
    covered: float
    """The share that an edge passed over: each changed swiftly, and not all at one moment."""
    times: Array
    boxes: Array
    confidence: float

    def box_at(self, time: float) -> Box:
        left, top, right, bottom = self.boxes[np.abs(self.times - time).argmin()].tolist()
        return left, top, right, bottom

    def summary(self) -> dict[str, Any]:
        return {"lost_at": self.lost_at, "left": self.left, "covered": self.covered, "last_box": self.boxes[-1]}


def track_box(bench: Workbench, box: Box) -> Track:
    """Points of a box in the first frame, carried by the flow, and how they were lost if they were."""
    film = bench.call(film_of)
    corner, opposite = np.reshape(box, (2, 2)) * film.size
    steps = np.linspace(-_MIDDLE / 2, _MIDDLE / 2, _GRID)
    points = (corner + opposite - 1) / 2 + np.dstack(np.meshgrid(steps, steps)).reshape(-1, 2) * (opposite - corner)
    path, colours = [points.astype(np.float32)], []
    for position in range(len(film)):
        if position:
            path.append(film.carry(path[-1], position - 1, position))
        colours.append(sample(cv2.blur(film.frames[position], (3, 3)), path[-1]).astype(np.float32))
    places, seen = np.array(path), np.array(colours)
    centres = np.median(places, axis=1) + 0.5
    boxes = np.hstack([centres - (opposite - corner) / 2, centres + (opposite - corner) / 2]) / np.tile(film.size, 2)
    outside = ~in_frame(places, film.size)
    change = difference(seen, seen[0])
    # Light and colour drift, so a thing whose pattern is still there is not lost.
    patterns = (seen - seen.mean(axis=1, keepdims=True)).reshape(len(seen), -1)
    patterns /= np.linalg.norm(patterns, axis=1, keepdims=True) + 1
    recognised = (patterns @ patterns[0] > _SAME_PATTERN) & (outside.mean(axis=1) < _LOST_SHARE)
    gone = outside | (change > VISIBLE_CHANGE)
    if not len(there := np.flatnonzero(recognised | (gone.mean(axis=1) < _LOST_SHARE))) or there[-1] == len(film) - 1:
        return Track(None, 0.0, 0.0, 0.0, film.times, boxes, film.confidence)
    position = int(there[-1]) + 1
    judged = film.at(film.times[position] + 2 * _SWIFT_SECONDS)
    lost = gone[position]
    went = position - np.argmin(gone[position::-1], axis=0) + 1
    left = outside[position : judged + 1].max(axis=0)
    reach = max(film.at(_SWIFT_SECONDS) // 2, 1)
    before, after = (seen[np.clip(went + way, 0, len(film) - 1), np.arange(len(went))] for way in (-reach - 1, reach))
    swift = difference(before, after) > 0.75 * change[: judged + 1].max(axis=0)
    staggered = np.ptp(np.percentile(went[lost], [15, 85])) >= 1
    began = float(film.times[int(np.percentile(went[lost], 15)) - 1])
    shares = float(left[lost].mean()), float((swift & ~left)[lost].mean() * staggered)
    return Track(float(film.times[position]), began, *shares, film.times, boxes, film.confidence)


@dataclass(frozen=True)
class Recheck:
    index: int
    """The frame that the detector looked at."""
    found: Detection | None
    confidence: float
    """If it is found, its score. If not, how many of the things seen at first are still seen, which is the control."""

    def summary(self) -> dict[str, Any]:
        return {"frame": self.index, "found": self.found and self.found._asdict()}


def recheck(bench: Workbench, label: str, box: Box, time: float) -> Recheck:
    """Whether the detector still sees a thing of the first frame at a later time, wherever it has gone."""
    detail = bench.clip.detail_near(bench.clip.index_at(time))
    at_first = [thing for thing in bench.call(initial_detections).things if thing.score > _SURE]
    if bench.models.tools.detection.backend == "yolo":
        frames = bench.call(detector_tracks).frames
        same = {number for number, thing in frames[0].items() if overlap(thing.box, box) > _SAME_PLACE}
        now = list(frames[detail].values())
        kept = [thing for number, thing in frames[detail].items() if number in same]
    else:
        now, kept = bench.call(frame_detections, detail).things, []
    others = [bench.call(track_box, thing.box).box_at(time) for thing in at_first if _is_other(thing, label, box)]
    kept += [thing for thing in now if all(_is_other(thing, label, other) for other in others) and thing.label == label]
    index = int(bench.clip.detail_indices[detail])
    if found := max(kept, key=lambda thing: thing.score, default=None):
        return Recheck(index, found, found.score)
    still_seen = sum(thing.label in {seen.label for seen in now} for thing in at_first)
    return Recheck(index, None, (still_seen + 1) / (len(at_first) + 2))


def _is_other(thing: Detection, label: str, box: Box) -> bool:
    """Whether it is another thing of the same kind."""
    return thing.label == label and overlap(thing.box, box) < _SAME_PLACE


@dataclass(frozen=True)
class DetectorTracks:
    frames: list[dict[int, Detection]]
    """For each of the clip's details, the things in it by track number."""

    @property
    def confidence(self) -> float:
        scores = [thing.score for frame in self.frames for thing in frame.values()]
        return float(np.mean(scores)) if scores else 0.0

    def summary(self) -> dict[str, Any]:
        return {"frames": len(self.frames), "tracks": len({number for frame in self.frames for number in frame})}


def detector_tracks(bench: Workbench) -> DetectorTracks:
    """YOLO on every frame that is kept in detail, linked by its own tracker."""
    details = bench.clip.details
    with bench.models.use("detection", load_detector) as detector:
        assert isinstance(detector, Yolo)
        return DetectorTracks(list(detector.track(details[number] for number in range(len(details)))))
