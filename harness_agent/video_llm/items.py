"""A benchmark's items and a model's predictions, checked as they are read."""

import ast
import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from harness_agent.taxonomy import letters
from harness_agent.video_llm.benchmark import Benchmark, load_benchmark, recognise
from harness_agent.video_llm.records import Record, as_text, find_columns, read_records

_SAID = r"(pred|predict\w*|output|response|reply|generat\w+|completion|guess|hypothesis)(answer|text|caption)?$"
_OPTION_COLUMNS = [
    *([f"{stem}{letter}" for letter in ascii_lowercase] for stem in ("", "option", "choice")),
    *([f"{stem}{n}" for n in range(first, 26)] for stem in ("a", "option", "choice") for first in (0, 1)),
]


@dataclass(frozen=True, slots=True)
class Item:
    id: str
    answer: Any
    """As the file gives it. The task makes sense of it."""
    answer_number: str
    """Of the right option, from 0, if the file has such a column."""
    question: str
    options: tuple[str, ...]
    type: str
    video: str
    seconds: str
    """The video's length: a number, or a word such as "short"."""
    backgrounds: tuple[str, ...]
    record: Record


@dataclass(frozen=True, slots=True)
class Prediction:
    reply: Any = None
    """None if there is none: then it `failed`, or else is missing."""
    failed: bool = False
    problem: str = ""
    record: Record | None = None


@contextmanager
def blaming(record: Record) -> Iterator[None]:
    """Turn a ValueError into one that names the file and line."""
    try:
        yield
    except ValueError as error:
        raise record.error(str(error)) from error


def unpacked(cell: Any) -> Any:
    """A table's cell may hold a list or an object, as JSON or as Python prints it. It is parsed, never run."""
    if isinstance(cell, str) and cell[:1] + cell[-1:] in ("[]", "{}"):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        # NumPy prints lists without commas, and Python would read ['a' 'b'] as one string.
        if not re.search(r"""['"]\s+['"]""", cell):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return ast.literal_eval(cell)
    return cell


def read_items(path: Path, named: str | None = None, questions: Path | None = None) -> tuple[list[Item], Benchmark]:
    """The references, with what `questions` adds to them, and their benchmark: the one `named`, or else recognised."""
    benchmark = load_benchmark(named) if named else Benchmark()
    names = benchmark.headings
    records = read_records(path, names["id"], (*names["answer"], *names["answer_number"], *names["start"]))
    benchmark = benchmark if named else recognise(records)
    if absent := [own for field, own in benchmark.columns.items() if field in ("id", "answer")]:
        _need(records, {own: (own,) for own in absent})
    rows = _by_id(records, benchmark, benchmark.row_per_reference)
    firsts = [own[0] for own in rows.values()]
    if questions:
        asked = _by_id(read_records(questions, names["id"], (*names["question"], *names["video"])), benchmark)
        for key, record in zip(rows, firsts, strict=True):
            if key not in asked:
                raise record.error(f"the id {key!r} has no question in {questions}")
        firsts = [replace(own[0], cells=asked[key][0].cells | own[0].cells) for key, own in rows.items()]
    columns = find_columns(firsts, benchmark.headings)
    if not {"answer", "answer_number", "start"} & set(columns):
        _need(records, {"answer": benchmark.headings["answer"]})
    items = []
    for (key, own), record in zip(rows.items(), firsts, strict=True):
        with blaming(record):
            item = _item(key, record, columns, benchmark)
        answers = [_value(other, columns, "answer") for other in own]
        items.append(replace(item, answer=answers) if benchmark.row_per_reference else item)
    return items, benchmark


def read_predictions(path: Path, known: Collection[str], benchmark: Benchmark) -> dict[str, Prediction]:
    names = benchmark.headings
    records = read_records(path, names["id"], (*names["prediction"], *names["start"]))
    columns, predictions = find_columns(records, names), {}
    if own := benchmark.columns.get("prediction"):
        _need(records, {own: (own,)})
    elif columns.get("prediction", "") in map(letters, names["answer"]):
        # Such a column may be a copy of the references, which would score perfectly.
        if rival := next((name for name in records[0].cells if re.search(_SAID, name)), None):
            raise records[0].error(
                f"the prediction could be {columns['prediction']} or {rival}; name its column prediction"
            )
    elif not {"start", "error"} & set(columns):
        _need(records, {"prediction": names["prediction"]})
    for key, (record,) in _by_id(records, benchmark).items():
        if key not in known:
            raise record.error(f"the id {key!r} is not in the references, whose first is {next(iter(known))!r}")
        reply, error = _value(record, columns, "prediction"), record.cells.get(columns.get("error", ""))
        if error:
            predictions[key] = Prediction(failed=True, problem=as_text(str(error)))
        elif columns.get("prediction", columns.get("start")) not in record.cells:
            raise record.error(f"the row has no {columns.get('prediction', 'prediction')}")
        elif reply is None or reply != reply:
            predictions[key] = Prediction(failed=True, problem="the prediction is null")
        else:
            predictions[key] = Prediction(as_text(reply) if isinstance(reply, str) else reply, record=record)
    return predictions


def _need(records: Sequence[Record], columns: dict[str, Sequence[str]]) -> dict[str, str]:
    found = find_columns(records, columns)
    for field, names in columns.items():
        if field not in found:
            has = ", ".join(records[0].cells)[:200]
            raise records[0].error(f"expected a column {' or '.join(names[:4])}; the row has {has}")
    return found


def _by_id(records: Sequence[Record], benchmark: Benchmark, repeats: bool = False) -> dict[str, list[Record]]:
    column = _need(records, {"id": benchmark.headings["id"]})["id"]
    rows: dict[str, list[Record]] = {}
    for record in records:
        with blaming(record):
            if not (key := as_text(record.cells.get(column)).strip()):
                raise ValueError("the row has no id")
            if key in rows and not repeats:
                raise ValueError(f"duplicate id {key!r}, first given at {rows[key][0].place}")
        rows.setdefault(key, []).append(record)
    return rows


def _value(record: Record, columns: dict[str, str], field: str) -> Any:
    """A span may be spread over two columns."""
    if field not in columns and "start" in columns:
        return [record.cells.get(columns.get(end, "")) for end in ("start", "end")]
    return record.cells.get(columns.get(field, ""))


def _item(key: str, record: Record, columns: dict[str, str], benchmark: Benchmark) -> Item:
    def text(field: str) -> str:
        return as_text(record.cells.get(columns.get(field, ""))).strip()

    backgrounds = unpacked(record.cells.get(columns.get("backgrounds", ""))) or []
    if not isinstance(backgrounds, list | dict):
        raise ValueError("the backgrounds must be a list of videos, or an object whose keys name them")
    if isinstance(backgrounds, dict) and any(backgrounds.values()):  # Parquet gives each row every row's keys.
        backgrounds = [name for name, value in backgrounds.items() if value is not None]
    return Item(
        id=key,
        answer=_value(record, columns, "answer"),
        answer_number=text("answer_number"),
        question=text("question"),
        options=_options(record, columns.get("options")),
        type=benchmark.types.get(text("type"), text("type")),
        video=text("video") or key,
        seconds=text("seconds"),
        backgrounds=tuple(map(as_text, backgrounds)),
        record=record,
    )


def _options(record: Record, column: str | None) -> tuple[str, ...]:
    if column:
        given = unpacked(record.cells.get(column)) or []
    else:
        series = next((names for names in _OPTION_COLUMNS if names[0] in record.cells), [])
        given = [record.cells[name] for name in series if name in record.cells]
    if isinstance(given, dict):
        given = [given[label] for label in sorted(given, key=lambda label: letters(str(label)))]
    if not isinstance(given, list) or len(given) > len(ascii_uppercase):
        raise ValueError(f'the options must be a list of at most 26, such as ["red", "blue"], not {str(given)[:60]}')
    options = [as_text(option).strip() for option in given]
    while options and not options[-1]:
        options.pop()
    bare = [re.subn(rf"^\(?{letter}[.):]\s*", "", own) for letter, own in zip(ascii_uppercase, options, strict=False)]
    return tuple(own for own, _ in bare) if all(labelled for _, labelled in bare) else tuple(options)
