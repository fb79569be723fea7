"""Asking the judge what an initial image holds, to build a case on it or to check one."""

from collections.abc import Sequence

from harness_agent.arrays import Image
from harness_agent.judge.client import Form, Judge, as_data
from harness_agent.judge.planner import Thing
from harness_agent.video import as_jpeg

_SURVEY = (
    "You list what is in a photograph. Choose its kind of scene from the list. Then give up to eight things that are "
    "plainly in view, each with a name of a few words that tells it from the others, and a box as [left, top, right, "
    "bottom] in fractions of the picture. A thing is movable if one person could lift or push it. It changes by itself "
    "if it would look different after five seconds with no one acting on it, as a flame, a fountain or an animal would."
)
_SEEK = "You check a picture. For each listed name, in order, say whether that thing, or a part of it, is in view."


class Surveyed(Thing):
    movable: bool
    changes_by_itself: bool


class Survey(Form):
    scene: str
    things: list[Surveyed]


class Sought(Form):
    in_view: list[bool]


def survey(judge: Judge, image: Image, scenes: Sequence[str]) -> Survey:
    return judge.ask(_SURVEY, [f"Kinds of scene: {as_data(scenes)}", as_jpeg(image)], Survey, 900)


def seek(judge: Judge, image: Image, names: Sequence[str]) -> list[bool]:
    def check(reply: Sought) -> None:
        if len(reply.in_view) != len(names):
            raise ValueError(f"it has {len(reply.in_view)} answers for {len(names)} names")

    return judge.ask(_SEEK, [f"Names: {as_data(names)}", as_jpeg(image)], Sought, 40 + 8 * len(names), check).in_view
