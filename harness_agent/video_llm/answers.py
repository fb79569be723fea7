"""Each item with what became of it: right, wrong, unparsed, missing or failed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

from harness_agent.errors import some
from harness_agent.video_llm.items import Item, Prediction, blaming
from harness_agent.video_llm.replies import Unparsed
from harness_agent.video_llm.tasks import Task

Status = Literal["right", "wrong", "scored", "unparsed", "missing", "failed"]
"""An answer that is neither right nor wrong, such as a caption, is `scored`."""


@dataclass(frozen=True, slots=True)
class Answer:
    item: Item
    truth: Any
    status: Status
    reply: Any = None
    parsed: Any = None
    """None unless the status is right, wrong or scored."""
    problem: str = ""

    @property
    def is_gap(self) -> bool:
        return self.status in ("missing", "failed")


def truths(task: Task, items: Sequence[Item], to_ask: bool = False) -> dict[str, Any]:
    """By id. Call it before a model runs, so that a malformed item costs nothing."""
    found = {}
    for item in items:
        with blaming(item.record):
            found[item.id] = task.truth(item)
            if to_ask:
                task.check_askable(item)
    return found


def mark(task: Task, item: Item, truth: Any, prediction: Prediction | None) -> Answer:
    if not prediction or prediction.reply is None:
        status: Status = "failed" if prediction and prediction.failed else "missing"
        return Answer(item, truth, status, problem=prediction.problem if prediction else "no prediction")
    with blaming(prediction.record or item.record):
        try:
            parsed = task.parse(prediction.reply, item)
        except Unparsed as reason:
            return Answer(item, truth, "unparsed", prediction.reply, problem=prediction.problem or str(reason))
    right = task.is_right(parsed, truth)
    status = "scored" if right is None else "right" if right else "wrong"
    return Answer(item, truth, status, prediction.reply, parsed, prediction.problem)


def count(answers: Iterable[Answer]) -> dict[str, int]:
    seen = Counter(answer.status for answer in answers)
    return {"items": seen.total()} | {status: seen[status] for status in get_args(Status)}


def gap_notes(answers: Sequence[Answer], fate: str) -> list[str]:
    notes = []
    for status in ("missing", "failed"):
        if gaps := [answer for answer in answers if answer.status == status]:
            ids = some(list(dict.fromkeys(answer.item.id for answer in gaps)))
            notes.append(f"{status.capitalize()} items {fate}: {ids} ({gaps[0].problem}).")
    return notes
