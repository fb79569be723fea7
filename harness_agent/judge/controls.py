"""Questions with known answers, which a judge must get right before its other answers count."""

from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from typing import NamedTuple

import cv2
from pydantic import BaseModel

from harness_agent.arrays import Image
from harness_agent.errors import UnusableReply
from harness_agent.judge.client import Judge
from harness_agent.judge.questioning import Exhibit, put_questions
from harness_agent.video import as_jpeg

_QUESTIONS = (
    "Does anything move or change between the pictures?",
    "Is there a bright pink ball in the first picture?",
    "Is there a bright pink ball in the last picture?",
    "Does a bright pink ball travel to the right?",
)
_MOST_WRONG = 2
"""Of 20. The best answers that ignore the pictures get 6 wrong, and a coin passes once in 5,000 runs."""


class Control(NamedTuple):
    name: str
    places: tuple[float | None, ...]
    """Where the ball is drawn in each frame, across the picture."""
    truths: tuple[bool, bool, bool, bool]


CONTROLS = (
    Control("a ball moving right", (0.2, 0.5, 0.8), (True, True, True, True)),
    Control("a frozen clip without the ball", (None, None, None), (False, False, False, False)),
    Control("the reversed clip", (0.8, 0.5, 0.2), (True, True, True, False)),
    Control("a frozen clip", (0.35, 0.35, 0.35), (False, True, True, False)),
    Control("a ball that vanishes", (0.6, 0.6, None), (True, True, False, False)),
)


class ControlResult(BaseModel):
    passed: bool
    right: int
    asked: int
    mistakes: list[str]

    @property
    def reliability(self) -> float:
        """The chance that its next answer is right, by the rule of succession."""
        return (self.right + 1) / (self.asked + 2)


def run_controls(judge: Judge, images: Sequence[Image]) -> ControlResult:
    """Each control is a short clip made from one of the cases' own images."""

    def sit(number: int) -> tuple[int, list[str]]:
        control, image = CONTROLS[number], images[number % len(images)]
        exhibits = [
            Exhibit(f"the frame at {time}.0 s", as_jpeg(_with_ball(image, x))) for time, x in enumerate(control.places)
        ]
        try:
            verdicts = put_questions(judge, {}, exhibits, _QUESTIONS, tools=False)
        except UnusableReply as error:  # A server that is down says nothing of the judge, and stops the run instead.
            return 0, [f"Shown {control.name}: {error}"]
        assert isinstance(verdicts, list)
        mistakes = [
            f'Shown {control.name}, it said {verdict.answer} to "{question}"'
            for question, truth, verdict in zip(_QUESTIONS, control.truths, verdicts, strict=True)
            if verdict.answer != ("yes" if truth else "no")
        ]
        return len(verdicts) - len(mistakes), mistakes

    with ThreadPool(len(CONTROLS)) as threads:
        sittings = threads.map(sit, range(len(CONTROLS)))
    right, asked = sum(count for count, _ in sittings), len(CONTROLS) * len(_QUESTIONS)
    mistakes = [mistake for _, found in sittings for mistake in found]
    return ControlResult(passed=asked - right <= _MOST_WRONG, right=right, asked=asked, mistakes=mistakes)


def _with_ball(image: Image, across: float | None) -> Image:
    frame, (height, width) = image.copy(), image.shape[:2]
    if across is not None:
        centre, radius = (round(across * width), round(0.6 * height)), round(0.09 * min(width, height))
        for colour, thickness in (((255, 20, 200), -1), ((60, 0, 50), max(1, radius // 12))):
            cv2.circle(frame, centre, radius, colour, thickness, cv2.LINE_AA)
    return frame
