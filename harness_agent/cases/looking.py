"""What is in an image, according to the detector, or to the judge if one is named."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness_agent.arrays import Image
from harness_agent.cases.catalogue import Catalogue
from harness_agent.cases.drafts import Seen
from harness_agent.errors import JudgeError
from harness_agent.judge import surveying
from harness_agent.judge.client import Judge
from harness_agent.judge.controls import run_controls
from harness_agent.settings import Options
from harness_agent.taxonomy import snake_case
from harness_agent.tools.boxes import area, overlap
from harness_agent.tools.detectors import Detection, load_detector
from harness_agent.tools.models import Models
from harness_agent.tools.vocabulary import labels_for

OTHER = "other"
"""The scene of a photograph that is of no kind in the taxonomy."""
_SURE, _RIVAL = 0.85, 0.6
"""The detector's scores: for a thing to be named in a case, and for a second of its kind to make that ambiguous."""
_TARGET_AREAS = 0.003, 0.25
"""Shares of the frame. A change to less can't be told from noise, and to more, from a change of scene."""
_EDGE = 0.005


class Sights(NamedTuple):
    scene: str
    things: list[Seen]
    movable: list[Seen]
    processes: list[Seen]


class Looker:
    def __init__(self, options: Options, folder: Path, catalogue: Catalogue) -> None:
        plan, self._catalogue = options.run_plan(folder), catalogue
        self._models = Models(plan.tools, options.chosen_device())
        self._judge, self._heard = Judge(plan.judge, self._models) if plan.judge else None, False
        self.source = "judge" if self._judge else "detector"

    def survey(self, image: Image) -> Sights:
        found = self._ask(judge, image) if (judge := self._trusted_judge(image)) else self._detect(image)
        return found._replace(movable=_fit_targets(found.movable), processes=_fit_targets(found.processes))

    def can_seek(self, name: str) -> bool:
        return bool(self._judge or labels_for(name))

    def sees(self, image: Image, names: Sequence[str]) -> list[bool]:
        """Even a weak detection counts, so that a thing that is there is seldom said not to be."""
        if judge := self._trusted_judge(image):
            return surveying.seek(judge, image, names)
        labels = {thing.label for thing in self._detections(image)}
        return [bool(labels.intersection(labels_for(name))) for name in names]

    def _trusted_judge(self, image: Image) -> Judge | None:
        if self._judge and not self._heard:
            self._judge.ledger.reset()
            if not (result := run_controls(self._judge, [image])).passed:
                raise JudgeError(
                    f"The judge {self._judge.choice.model} failed its controls, with {result.right} of {result.asked} "
                    f"right. {result.mistakes[0]} Name another, or pass --judge none to use the detector."
                )
            self._heard = True
        return self._judge

    def _ask(self, judge: Judge, image: Image) -> Sights:
        reply = surveying.survey(judge, image, [*self._catalogue.scenes, OTHER])
        things, movable, processes = [], [], []
        copies = Counter(thing.name.casefold() for thing in reply.things)
        for thing in reply.things:
            if thing.name.strip() and thing.box and thing.is_located:
                left, top, right, bottom = thing.box
                things.append(seen := Seen(thing.name.strip(), (left, top, right, bottom)))
                if copies[thing.name.casefold()] == 1:
                    movable += [seen] * thing.movable
                    processes += [seen] * thing.changes_by_itself
        scene = next((name for name in self._catalogue.scenes if snake_case(name) == snake_case(reply.scene)), OTHER)
        return Sights(scene, things, movable, processes)

    def _detect(self, image: Image) -> Sights:
        found, photos = self._detections(image), self._catalogue.photos
        sure = [thing for thing in found if thing.score >= _SURE]
        alone = [thing for thing in sure if not any(_rivals(other, thing) for other in found)]
        votes = {name: sum(t.label in scene.signs for t in sure) for name, scene in self._catalogue.scenes.items()}
        return Sights(
            max(votes, key=votes.__getitem__) if any(votes.values()) else OTHER,
            [Seen(thing.label, thing.box) for thing in sure if thing.label not in photos.processes],
            [Seen(thing.label, thing.box) for thing in alone if thing.label in photos.movable],
            [Seen(photos.processes[thing.label], thing.box) for thing in alone if thing.label in photos.processes],
        )

    def _detections(self, image: Image) -> list[Detection]:
        with self._models.use("detection", load_detector) as detector:
            return detector(image)


def _rivals(other: Detection, thing: Detection) -> bool:
    return other.label == thing.label and other.score >= _RIVAL and overlap(other.box, thing.box) < 0.5


def _fit_targets(things: list[Seen]) -> list[Seen]:
    """Those of a size to measure, and wholly in the frame."""
    least, most = _TARGET_AREAS
    return [t for t in things if least <= area(t.box) <= most and min(t.box) > _EDGE and max(t.box) < 1 - _EDGE]
