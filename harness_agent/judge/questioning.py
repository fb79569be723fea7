"""The one way in which frames and questions are put to the judge, for rollouts and for controls alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, create_model

from harness_agent.case import AnySpelling
from harness_agent.judge.chat import Part
from harness_agent.judge.client import Form, Judge, as_data

_TASK = (
    "You examine frames of a generated video, to find out what really happens in it. The request that it was made "
    "from says what should happen; often it doesn't. Answer each question from the pictures alone. First say "
    "in one sentence what you see, then list the numbers of the pictures that show it, then answer. Say unclear only "
    "if the pictures can't settle it."
)
_TOOLS = (
    " If you can't answer yet, set answers to null and name one tool: frames (more frames from start to end, in "
    "seconds), crop (a box enlarged at start and at end), detect (the objects at start) or flow (how much moves in a "
    "box from start to end). A box is [left, top, right, bottom] in fractions of the picture. Else set tool to null."
)


class Verdict(Form):
    seen: str
    pictures: list[int]
    answer: Annotated[Literal["yes", "partly", "no", "unclear"], AnySpelling]


class ToolRequest(Form):
    name: Literal["frames", "crop", "detect", "flow"]
    start: float
    end: float
    box: list[float] = Field(min_length=4, max_length=4)


@cache
def _form(count: int, tools: bool) -> type[Form]:
    """A field for each question, so that a server which follows the schema can't leave one out."""
    fields: dict[str, Any] = {f"q{number}": (Verdict, ...) for number in range(1, count + 1)}
    answers: Any = create_model("Answers", __base__=Form, **fields)
    if not tools:
        return create_model("Reply", __base__=Form, answers=(answers, ...))
    return create_model("Reply", __base__=Form, tool=(ToolRequest | None, None), answers=(answers | None, None))


@dataclass(frozen=True)
class Exhibit:
    caption: str
    jpeg: bytes


def put_questions(
    judge: Judge, background: dict[str, Any], exhibits: Sequence[Exhibit], questions: Sequence[str], tools: bool
) -> list[Verdict] | ToolRequest:
    """One verdict for each question, in order; or, if `tools` allows it, the judge's request for a tool."""
    parts: list[Part] = [f"Background: {as_data(background)}"] if background else []
    for number, exhibit in enumerate(exhibits, 1):
        parts += [f"Picture {number}: {exhibit.caption}", exhibit.jpeg]
    parts.append(f"Questions: {as_data({f'q{number}': text for number, text in enumerate(questions, 1)})}")

    def check(reply: Any) -> None:
        if tools and not (reply.answers or reply.tool):
            raise ValueError("it has neither answers nor a tool")

    reply: Any = judge.ask(
        _TASK + _TOOLS * tools, parts, _form(len(questions), tools), 60 + 100 * len(questions), check
    )
    return [verdict for _, verdict in reply.answers] if reply.answers else reply.tool
