"""From an action and what is in view to a whole case, whether the image is rendered or a photograph."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from harness_agent.arrays import Box
from harness_agent.case import Case
from harness_agent.cases.catalogue import Catalogue, Moves, Wording
from harness_agent.cases.routes import PAUSE, mirrored, there_and_back
from harness_agent.simulator.specimen import key_chunks, make_case
from harness_agent.taxonomy import Family, Law

Item = TypeVar("Item")
_MOST_ANCHORS = 5
_ROUTE_WORDS = {
    Family.EXPLORATORY: ("navigation_control", "Move the camera as the keys say, in one take."),
    Family.DRIFT: ("long_navigation_sequence", "Follow a long route through the same world, in one take."),
    Family.RETURN: ("closed_loop_navigation", "Leave the opening view and come back to it, in one take."),
    Family.OFFSCREEN: ("offscreen_evolution_sequence", "Watch the {target}, look away, then look back."),
}


class Seen(NamedTuple):
    name: str
    box: Box


@dataclass(frozen=True)
class Draft:
    family: Family
    scene: str
    source: str
    """What says that the things are in view: the simulator, the detector or the judge."""
    anchors: Sequence[Seen]
    target: Seen | None = None
    route: Sequence[str] = ()
    """Keys for each chunk; none is a pause."""
    wording: Wording | None = None
    way: str = ""
    law: Law | None = None
    third_person: bool = False
    tags: dict[str, str] = field(default_factory=dict)

    def case(self, case_id: str, catalogue: Catalogue) -> Case:
        names = [anchor.name for anchor in self.anchors[:_MOST_ANCHORS]]
        things = [Seen(name, _rounded(box)) for name, box in filter(None, (self.target, *self.anchors))]

        def filled(sentence: str) -> str:
            sentence = sentence.replace("{way}", self.way).replace("{anchors}", ", ".join(names) or "the surroundings")
            return sentence.replace("{target}", self.target.name if self.target else "scene")

        expected: dict[str, Any] = {
            "initial_state": {"source": self.source, "things": [thing._asdict() for thing in things]},
            "validation_criteria": [filled(sentence) for sentence in catalogue.criteria[self.family]],
            "stable_anchors": names,
        }
        if self.target:
            expected |= {"target_entity": self.target.name, "target_box": things[0].box}
        if self.wording:
            kind = "apply_physical_control" if self.family == Family.PHYSICAL else "text_based_state_change"
            action: dict[str, Any] = {"type": kind, "text": f"{filled(self.wording.text)} Keep the camera fixed."}
            expected |= {"protected_anchors": names, "expected_outcome": [filled(self.wording.outcome)]}
            expected |= {"negative_constraints": ["Nothing is added or taken away.", "There is no cut."]}
            expected |= {"physical_engine": {"model_id": self.law}} if self.law else {}
        else:
            (kind, text), ids = _ROUTE_WORDS[self.family], [f"c{n:02}" for n in range(1, len(self.route) + 1)]
            chunks = [key_chunks([keys])[0] if keys else {"action": {"text": PAUSE}} for keys in self.route]
            action = {"type": kind, "text": filled(text), "chunks": chunks}
            expected |= self._route_expectations(ids, names)
        tags = {"scene": self.scene, "perspective": "third_person" if self.third_person else "first_person"}
        return make_case(case_id, self.family, action, expected, **tags, **self.tags)

    def _route_expectations(self, ids: list[str], anchors: list[str]) -> dict[str, Any]:
        loop, middle = {"reference_chunk": ids[0], "return_chunk": ids[-1]}, len(ids) // 2
        if self.family == Family.OFFSCREEN and self.target:
            plan = {"pre_visible": ids[:1], "offscreen": ids[middle - 1 : middle + 1], "return_visible": ids[-1:]}
            process = {"target_process": self.target.name}
            return {"offscreen_evolution_spec": process, "visibility_plan": plan, "return_window": loop}
        if self.family == Family.RETURN:
            return {"closed_loop_pairs": [loop], "return_window": loop}
        return {"drift_targets": anchors} if self.family == Family.DRIFT else {}


def pick(rng: np.random.Generator, items: Sequence[Item]) -> Item:
    return items[int(rng.integers(len(items)))]


def draw_route(rng: np.random.Generator, moves: Moves, family: Family) -> list[str]:
    routes = {Family.EXPLORATORY: moves.explore, Family.DRIFT: moves.drift, Family.RETURN: moves.revisit}
    route = pick(rng, routes.get(family, moves.look_away))
    route = mirrored(route) if rng.random() < 0.5 else route
    if family == Family.OFFSCREEN:
        return ["", *there_and_back(route), ""]
    return there_and_back(route) if family == Family.RETURN else route


def _rounded(box: Box) -> Box:
    left, top, right, bottom = (round(min(max(side, 0), 1), 4) for side in box)
    return left, top, right, bottom
