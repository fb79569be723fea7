"""Planning by the judge, from a case and its initial image. It never sees a rollout."""

import inspect
from typing import Annotated, Literal

from pydantic import Field

from harness_agent.arrays import Image
from harness_agent.case import AnySpelling, Case
from harness_agent.judge.chat import Part
from harness_agent.judge.client import Form, Judge, as_data
from harness_agent.planning import JudgesReading
from harness_agent.registry import Skills
from harness_agent.taxonomy import Family
from harness_agent.video import as_jpeg

_MOST_QUESTIONS = 3
_TASK = (
    "You plan how to test a video that a world model will make from a case: an image and an action. Say in two "
    "sentences what a correct video would show. Name the kind of case. Name the target of the action, if it has one, "
    "and a few anchors that should stay as they are; box each that you can see, as [left, top, right, bottom] in "
    "fractions of the picture, or else give null. Choose from the listed skills: core if it checks what the action "
    "asks, observation if it checks how the video looks, skip if it has nothing to check here. Last, write up to "
    f"{_MOST_QUESTIONS} yes-or-no questions particular to this case, which a few frames can settle, and to which a "
    "correct video gives the answer yes."
)


class Thing(Form):
    name: str
    box: list[float] | None

    @property
    def is_located(self) -> bool:
        """Some models answer in pixels of their own resized picture. A box only guides a crop, so it can be spared."""
        box = self.box or []
        return len(box) == 4 and 0 <= box[0] < box[2] <= 1 and 0 <= box[1] < box[3] <= 1


class Choice(Form):
    skill_id: str
    role: Annotated[Literal["core", "observation", "skip"], AnySpelling]
    reason: str


class Proposal(Form):
    correct_video: str
    family: Annotated[Family, AnySpelling]
    target: Thing | None
    anchors: list[Thing]
    skills: list[Choice]
    questions: list[str] = Field(max_length=_MOST_QUESTIONS)


def read_with_judge(judge: Judge, case: Case, image: Image | None, skills: Skills) -> JudgesReading:
    descriptions = {skill_id: inspect.getdoc(skill) for skill_id, skill in skills.items()}
    fields = case.model_dump(
        mode="json", exclude_defaults=True, include={"taxonomy", "interaction", "non_model_facing"}
    )
    parts: list[Part] = [
        f"Skills: {as_data(descriptions)}",
        f"Case: {as_data(fields | {'scene': case.world.source_tags.scene})}",
    ]
    parts += [] if image is None else ["Initial image:", as_jpeg(image)]

    def check(proposal: Proposal) -> None:
        if unknown := [choice.skill_id for choice in proposal.skills if choice.skill_id not in skills]:
            raise ValueError(f"there is no skill {unknown[0]!r}")
        if case.has_action and proposal.family == Family.NO_ACTION:
            raise ValueError("the case has an action")

    proposal = judge.ask(_TASK, parts, Proposal, 1200, check)
    things = [thing for thing in (proposal.target, *proposal.anchors) if thing]
    return JudgesReading.model_validate(
        {
            "judge": judge.choice.model,
            "correct_video": proposal.correct_video,
            "family": proposal.family,
            "target": proposal.target and proposal.target.name,
            "boxes": {thing.name: thing.box for thing in things if thing.is_located and image is not None},
            "routing": {c.skill_id: (None if c.role == "skip" else c.role, c.reason) for c in proposal.skills},
            "questions": [question for question in proposal.questions if question.strip()],
        }
    )
