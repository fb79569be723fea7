"""`video-llm score`: a model's answers to a benchmark, as figures with intervals and an analysis of its errors."""

import math
import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from harness_agent.errors import HarnessError, InputError, ToolError, describe
from harness_agent.video_llm import score_report
from harness_agent.video_llm.answers import Answer, count, gap_notes, mark, truths
from harness_agent.video_llm.embedders import Embedder
from harness_agent.video_llm.examinee import Examinee, ModelOptions
from harness_agent.video_llm.footage import MissingVideo, VideoFolder, seconds_of
from harness_agent.video_llm.items import Item, read_items, read_predictions
from harness_agent.video_llm.metrics import Exam, Figure, Metric
from harness_agent.video_llm.output import Outcome, Summary, publish, run_folder
from harness_agent.video_llm.plugins import find_metric, find_task
from harness_agent.video_llm.progress import Progress, quietly
from harness_agent.video_llm.replies import seconds
from harness_agent.video_llm.tasks import Choice

COMMAND = "video-llm score"
_LENGTHS = {
    0: "under 10 s",
    10: "10 to 30 s",
    30: "30 to 60 s",
    60: "1 to 3 min",
    180: "3 to 10 min",
    600: "10 to 30 min",
    1800: "30 min or more",
}
_WORST = 20
_MOST_TYPES = 100
"""Beyond this, a type has no interval: each costs a bootstrap."""


def score(
    references: Path,
    run_root: Path,
    *,
    task: str | None = None,
    predictions: Path | None = None,
    model: ModelOptions | None = None,
    questions: Path | None = None,
    videos: Path | None = None,
    benchmark: str | None = None,
    metrics: Sequence[str] = (),
    embedder: Embedder | None = None,
    limit: int | None = None,
    seed: int = 0,
    progress: Progress = quietly,
) -> Outcome:
    """Scores saved `predictions`, or what `model` says about the `videos`."""
    if bool(predictions) == bool(model):
        raise InputError("give either --predictions or --model")
    every, config = read_items(references, benchmark, questions)
    if not (task := task or config.task):
        raise InputError(f"{references} is not a known benchmark's; give --task, or a --benchmark that names one")
    if config.task and task.lower() != config.task.lower():
        config = config.model_copy(update={"prompt": None, "metrics": []})
    kind, items = find_task(task)(every, config), every[:limit]
    true = truths(kind, items, to_ask=bool(model))
    chosen = {name: find_metric(name) for name in metrics or config.metrics or kind.metrics}
    videos = videos or ((questions or references).parent if model else None)
    folder = VideoFolder(videos, config.video_prefix) if videos else None
    saved = read_predictions(predictions, dict.fromkeys(item.id for item in every), config) if predictions else {}
    notes, problems = list[str](), list[str]()
    with run_folder(run_root, COMMAND):
        about_model = None
        if model and folder:
            examinee = Examinee(model, run_root, progress)
            saved = examinee.answer(kind, items, folder)
            about_model = examinee.finish(notes, problems)
        answers = [mark(kind, item, true[item.id], saved.get(item.id)) for item in _with_lengths(items, folder)]
        if all(answer.is_gap for answer in answers):
            raise HarnessError(f"No item has a prediction to score: {answers[0].problem}")
        scored = [answer for answer in answers if kind.scores_gaps or not answer.is_gap]
        notes += gap_notes(answers, "score 0" if kind.scores_gaps else "are left out")
        exam = Exam(scored, config, embedder or Embedder("minilm"), notes)
        figures, unavailable = _measure(exam, chosen, progress)
        summary: Summary = {"command": COMMAND, "task": task, "benchmark": config.name or None, "model": about_model}
        summary |= _summarise(exam, answers, figures, seed, isinstance(kind, Choice))
        summary["metrics"] |= dict.fromkeys(unavailable)
        summary["intervals"] |= dict.fromkeys(unavailable)
        notes += [f"There is no {name}. {reason}" for name, reason in unavailable.items()]
        values = {
            own.item.id: {name: float(f.values[at]) for name, f in figures.items()} for at, own in enumerate(scored)
        }
        rows = [_row(answer) | {"metrics": values.get(answer.item.id)} for answer in answers]
        summary |= {"worst": _worst(rows), "unavailable": unavailable, "methods": exam.methods, "notes": notes}
        problems += [f"{name} was asked for, and is not available." for name in unavailable if name in metrics]
        title = f"{model.label if model else predictions and predictions.stem} on {config.name or references.stem}"
        return publish(run_root, title, summary, rows, *score_report.describe(summary), problems)


def _with_lengths(items: Sequence[Item], folder: VideoFolder | None) -> list[Item]:
    measure = cache(seconds_of)

    def length(item: Item) -> str:
        try:
            return item.seconds or str((folder and measure(folder.find(item.video))) or "")
        except MissingVideo:
            return ""

    return [replace(item, seconds=length(item)) for item in items] if folder else list(items)


def _measure(exam: Exam, metrics: dict[str, Metric], progress: Progress) -> tuple[dict[str, Figure], dict[str, str]]:
    """The figures, and for each metric whose tool can't be had, the reason."""
    figures, unavailable = {}, {}
    with progress("Measuring") as advance:
        for done, (name, metric) in enumerate(metrics.items()):
            advance(done, len(metrics))
            try:
                for key, figure in metric(exam).items():
                    if len(figure.values) != len(exam.answers) or not all(map(math.isfinite, figure.values)):
                        raise ValueError(f"{key} needs one finite value for each answer")
                    figures[key] = figure
            except ToolError as error:
                unavailable[name] = str(error)
            except Exception as error:
                raise InputError(f"the metric {name} can't score this task: {describe(error)}") from error
        advance(len(metrics), len(metrics))
    return figures, unavailable


def _summarise(exam: Exam, answers: Sequence[Answer], figures: dict[str, Figure], seed: int, choice: bool) -> Summary:
    places = {answer.item.id: place for place, answer in enumerate(exam.answers)}

    def part(own: Sequence[Answer], with_intervals: bool = True) -> Summary:
        chosen = np.array([places[answer.item.id] for answer in own if answer.item.id in places], np.intp)
        known = figures if len(chosen) else {}
        return {
            "metrics": dict.fromkeys(figures) | {name: figure.over(chosen) for name, figure in known.items()},
            "intervals": dict.fromkeys(figures)
            | {n: f.interval(seed, chosen) for n, f in known.items() if with_intervals},
            "counts": count(own),
        }

    def split(key: Callable[[Item], str], order: Sequence[str]) -> Summary:
        groups = defaultdict(list)
        for answer in answers:
            groups[key(answer.item) or "unknown"].append(answer)
        names = [*(name for name in dict.fromkeys(order) if name in groups), *sorted(groups.keys() - set(order))]
        return {} if names == ["unknown"] else {name: part(groups[name], len(names) <= _MOST_TYPES) for name in names}

    types = exam.benchmark.types
    members = {name: {types.get(code, code) for code in codes} for name, codes in exam.benchmark.groups.items()}
    return part(answers) | {
        "by_type": split(lambda item: item.type, list(types.values())),
        "by_group": {name: part([a for a in answers if a.item.type in own]) for name, own in members.items()},
        "by_length": split(_length_class, [*_LENGTHS.values(), "short", "medium", "long"]),
        "unparsed_reasons": Counter(answer.problem for answer in answers if answer.status == "unparsed"),
        "confusions": _confusions(answers) if choice else None,
    }


def _length_class(item: Item) -> str:
    """From seconds or a clock time. A word such as "short" is its own class, and anything else is unknown."""
    text = re.sub(r",(?=\d\d?$)", ".", item.seconds.lower())
    for read in (float, seconds):
        with suppress(ValueError):
            length = read(text)
            return list(_LENGTHS.values())[bisect_right(list(_LENGTHS), length) - 1] if 0 <= length < math.inf else ""
    return text if text.isalpha() else ""


def _confusions(answers: Sequence[Answer]) -> dict[str, dict[str, int]]:
    """For each right letter, how often each was given."""
    pairs = Counter((answer.truth, answer.parsed or answer.status) for answer in answers)
    given = sorted({own for pair in pairs for own in pair}, key=lambda own: (len(own), own))
    return {truth: {own: pairs[truth, own] for own in given} for truth in sorted({truth for truth, _ in pairs})}


def _row(answer: Answer) -> dict[str, Any]:
    item = answer.item
    row = {"id": item.id, "type": item.type or None, "question": item.question or None, "status": answer.status}
    return row | {
        "reference": answer.truth,
        "reply": answer.reply,
        "parsed": answer.parsed,
        "problem": answer.problem or None,
    }


def _worst(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Of the items that have a reply, by each figure in turn."""
    replied = [row for row in rows if row["metrics"] and row["status"] in ("wrong", "scored", "unparsed")]
    return sorted(replied, key=lambda row: list(row["metrics"].values()))[:_WORST]
