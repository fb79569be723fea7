"""Video-LevelGauge's accuracy and prediction files, one for each run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from string import ascii_uppercase
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from harness_agent.errors import InputError, some
from harness_agent.files import read_json, to_json, validate, write_atomically
from harness_agent.video_llm.answers import Answer
from harness_agent.video_llm.contexts import Layout
from harness_agent.video_llm.curves import CountScores, ItemScores
from harness_agent.video_llm.output import json_line

_TOTAL, _AVERAGE = "Total examples", "Average accuracy"
_ROUNDED = 0.005


class Tally(BaseModel):
    yes_count: int = Field(ge=0, le=10**5)
    no_count: int = Field(ge=0, le=10**5)
    accuracy: float = Field(ge=0, le=1)

    @property
    def items(self) -> int:
        return self.yes_count + self.no_count


def run_files(folder: Path, layout: Layout, suffixes: Sequence[str], notes: list[str]) -> list[Path]:
    """Each run's file. Any other in the folder is no position."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    present = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in suffixes)
    found = {run: [path for path in present if path.stem == run] for run in layout.runs}
    if not present and (inner := sorted({str(own.parent) for own in folder.rglob(layout.runs[-1] + suffixes[0])})):
        raise InputError(f"{folder}: name one of the folders in it: {some(inner)}")
    if absent := [run + suffixes[0] for run, paths in found.items() if not paths]:
        raise InputError(
            f"{folder}: lacks {some(absent, 11)}. Other names need their --context-length and --positions."
        )
    if twice := next((paths for paths in found.values() if len(paths) > 1), None):
        raise InputError(f"{twice[0]} and {twice[1]} are for one run; remove one")
    if others := [path.name for path in present if path.stem not in found]:
        notes.append(f"These files are not among the runs, and are ignored: {some(others)}.")
    return [paths[0] for paths in found.values()]


def read_accuracies(folder: Path, layout: Layout, notes: list[str]) -> CountScores:
    runs = {path: _tallies(path) for path in run_files(folder, layout, [".json"], notes)}
    *_, (last, baseline) = runs.items()
    for path, tallies in runs.items():
        if odd := sorted(tallies.keys() ^ baseline.keys()):
            raise InputError(f"{path}: its tasks differ from those of {last.name}, in {some(odd)}")
    items = {name: np.array([own[name].items for own in runs.values()], float) for name in baseline}
    if uneven := [name for name, counts in items.items() if np.ptp(counts)]:
        notes.append(
            f"The runs have different numbers of items in {some(uneven)}, so they are not compared on the same items. "
            "--predictions keeps only the items that every run has."
        )
    return CountScores({name: np.array([own[name].accuracy for own in runs.values()]) for name in baseline}, items)


def _tallies(path: Path) -> dict[str, Tally]:
    if not isinstance(document := read_json(path), dict):
        raise InputError(f"{path}: expected an object that maps each task to its yes_count, no_count and accuracy")
    tallies = {
        name: validate(Tally, own, f"{path}: {name}")
        for name, own in document.items()
        if name not in (_TOTAL, _AVERAGE)
    }
    for name, own in tallies.items():
        if own.items and abs(own.accuracy - own.yes_count / own.items) > _ROUNDED + 0.5 / own.items:
            raise InputError(f"{path}: {name}: an accuracy of {own.accuracy} is not {own.yes_count} of {own.items}")
    if not (tallies := {name: own for name, own in tallies.items() if own.items}):
        raise InputError(f"{path}: has no task with any item")
    return tallies


def write_accuracies(folder: Path, layout: Layout, scores: ItemScores) -> None:
    _clear(folder)
    means = scores.by_type()
    sizes = {name: scores.types.count(name) for name in means}
    for number, run in enumerate(layout.runs):
        document: dict[str, Any] = {}
        for name, own in means.items():
            right = round(own[number] * sizes[name])
            document[name] = Tally(yes_count=right, no_count=sizes[name] - right, accuracy=own[number])
        document |= {_TOTAL: len(scores.ids), _AVERAGE: fmean(own[number] for own in means.values())}
        write_atomically(folder / f"{run}.json", to_json(document))


def write_predictions(folder: Path, layout: Layout, answers: Sequence[Sequence[Answer]]) -> None:
    """`answers` is by item, then by run."""
    _clear(folder)
    for number, run in enumerate(layout.runs):
        rows = (_prediction(own[number]) for own in answers if own[number].status != "missing")
        write_atomically(folder / f"{run}.jsonl", "".join(map(json_line, rows)))


def _clear(folder: Path) -> None:
    """An earlier run's other positions would pass for this one's."""
    for path in folder.glob("[0-9]*-[0-9]*.json*"):
        path.unlink()


def _prediction(answer: Answer) -> Mapping[str, Any]:
    item = answer.item
    row: dict[str, Any] = {"id": item.id, "task_name": item.type, "question": item.question, "answer": answer.truth}
    if item.options:
        number = ascii_uppercase.index(answer.truth)
        row |= {"candidates": item.options, "answer_number": number, "answer": item.options[number]}
    return row | {"pred": answer.reply} | ({"error": answer.problem} if answer.status == "failed" else {})
