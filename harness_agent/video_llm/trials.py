"""Every item's answer at every position: by asking a model, or from its saved predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness_agent.errors import InputError, RolloutError
from harness_agent.video_llm import probes
from harness_agent.video_llm.answers import Answer, mark, truths
from harness_agent.video_llm.benchmark import Benchmark
from harness_agent.video_llm.bias_files import run_files
from harness_agent.video_llm.contexts import Stage
from harness_agent.video_llm.examinee import Examinee, Question
from harness_agent.video_llm.footage import MissingVideo, Size, VideoFolder, file_name, join_videos
from harness_agent.video_llm.items import Item, Prediction, read_items, read_predictions
from harness_agent.video_llm.progress import Progress
from harness_agent.video_llm.records import SUFFIXES
from harness_agent.video_llm.staging import Design, Stagehand
from harness_agent.video_llm.tasks import Choice, Description, Task

TASKS: dict[str, type[Task]] = {"choice": Choice, "describe": Description}
Trials = dict[tuple[str, str], list[list[Answer]]]
"""By task and context, then by item, then by run."""


@dataclass(frozen=True)
class Entry:
    task_name: str
    task: Task
    item: Item
    truth: Any
    stage: Stage | MissingVideo


def _task_of(items: Sequence[Item]) -> str:
    return "choice" if any(item.options or item.answer_number for item in items) else "describe"


def prepare(design: Design, root: Path, frames: int, size: Size, progress: Progress, notes: list[str]) -> list[Entry]:
    """Reads and checks the items, or renders them, and finds their videos."""
    if not design.references:
        if design.videos:
            raise InputError("--videos needs --references, the items that name them")
        probes.write_probes(folder := root / "probes", design.probes, design.layout.units, design.seed, progress)
        files = [folder / probes.CHOICES, folder / probes.DESCRIPTIONS]
        design = replace(design, references=files, videos=folder / probes.VIDEOS)
        if "long-video" in design.contexts and not design.long_videos:
            design = replace(design, long_videos=probes.write_long_video(folder, design.seed, progress))
    if "long-video" in design.contexts and not design.long_videos:
        notes.append("Without --long-videos, an item's first background clip serves as its long video.")
    entries: list[Entry] = []
    for path in design.references:
        every, config = read_items(path, design.benchmark)
        if (name := _task_of(every)) not in (design.tasks or TASKS):
            continue
        if any(entry.task_name == name for entry in entries):
            raise InputError(f"{path} is a second file for the {name} task; give one for each")
        task, items = TASKS[name](every, config), every[: design.limit]
        true = truths(task, items, to_ask=True)
        hand = Stagehand(design, VideoFolder(design.videos or path.parent, config.video_prefix), every, frames, size)
        entries += [
            Entry(name, task, item, true[item.id], _staged(hand, index, item)) for index, item in enumerate(items)
        ]
    if absent := set(design.tasks) - {entry.task_name for entry in entries}:
        raise InputError(f"no --references file has items for the {absent.pop()} task")
    if all(isinstance(entry.stage, MissingVideo) for entry in entries):
        raise InputError(f"No item has all its videos: {entries[0].stage}")
    return entries


def _staged(hand: Stagehand, index: int, item: Item) -> Stage | MissingVideo:
    try:
        return hand.stage(index, item)
    except MissingVideo as error:
        return error


def ask(examinee: Examinee, entries: Sequence[Entry], design: Design) -> Trials:
    """An item's runs go together, so that its clips are decoded once. One baseline serves all its contexts."""
    layout = design.layout

    def questions(entry: Entry, stage: Stage) -> Iterator[Question]:
        shown = {("none", layout.runs[-1]): stage.alone()} | {
            (context, run): stage.shown(context, position)
            for context in design.contexts
            for run, position in zip(layout.runs, layout.positions, strict=False)
        }
        for (context, run), parts in shown.items():
            about = {"id": entry.item.id, "task": entry.task_name, "context": context, "run": run}
            yield Question(about, (*parts, entry.task.question(entry.item)), entry.task.max_tokens, stage.probe)

    asked = [own for entry in entries if isinstance(entry.stage, Stage) for own in questions(entry, entry.stage)]
    said = {tuple(own.about.values()): reply for own, reply in examinee.ask(asked)}
    trials: Trials = {}
    for entry in entries:
        gap = Prediction(problem=str(entry.stage))
        for context in design.contexts:
            places = [*((context, run) for run in layout.runs[:-1]), ("none", layout.runs[-1])]
            replies = (said.get((entry.item.id, entry.task_name, *place), gap) for place in places)
            answers = [mark(entry.task, entry.item, entry.truth, reply) for reply in replies]
            trials.setdefault((entry.task_name, context), []).append(answers)
    return trials


def write_joined(entries: Sequence[Entry], design: Design, folder: Path, progress: Progress) -> list[str]:
    """As `<task>/<id>/<run>.mp4`. Gives what kept any item's from being written."""
    problems = []
    with progress("Joining videos") as advance:
        for done, entry in enumerate(entries):
            advance(done, len(entries))
            try:
                if isinstance(entry.stage, MissingVideo):
                    raise entry.stage
                for run, position in zip(design.layout.runs, design.layout.positions, strict=False):
                    target = folder / entry.task_name / file_name(entry.item.id) / f"{run}.mp4"
                    join_videos(entry.stage.videos(position), position, target)
            except RolloutError as error:
                problems.append(f"{entry.item.id} has no joined videos: {error}")
        advance(len(entries), len(entries))
    return problems


def read_trials(folder: Path, design: Design, notes: list[str]) -> Trials:
    """The files hold their own references, unless the design names some."""
    files = run_files(folder, design.layout, [".jsonl", *SUFFIXES], notes)
    if len(design.references) > 1:
        raise InputError("--predictions holds one task, so give one --references")
    known: dict[str, Item] = {}
    for path in design.references or reversed(files):  # The baseline's file is the likeliest to have every item.
        own, config = read_items(path, design.benchmark)
        known |= {item.id: item for item in own if item.id not in known}
    config = Benchmark(columns={"prediction": "pred"}) if not (design.references or design.benchmark) else config
    if (name := _task_of(every := list(known.values()))) not in (design.tasks or TASKS):
        raise InputError(f"{folder} holds the {name} task, not the {design.tasks[0]} task")
    task, items = TASKS[name](every, config), sorted(every[: design.limit], key=lambda item: item.id)
    true, runs = truths(task, items), [read_predictions(path, known, config) for path in files]
    return {(name, "saved"): [[mark(task, item, true[item.id], run.get(item.id)) for run in runs] for item in items]}
