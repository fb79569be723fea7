"""`video-llm bias`: whether a model's grasp of a clip depends on where in its context the clip stands."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from harness_agent.bootstrap import ALPHA, Floats, holm
from harness_agent.errors import HarnessError, InputError
from harness_agent.files import digest, read_json
from harness_agent.video_llm import bias_files, bias_report, trials
from harness_agent.video_llm.answers import Answer, count, gap_notes
from harness_agent.video_llm.contexts import DEFAULT_CONTEXTS, Layout
from harness_agent.video_llm.curves import ItemScores, analyse
from harness_agent.video_llm.embedders import Embedder, choose_embedders
from harness_agent.video_llm.examinee import Examinee, ModelOptions
from harness_agent.video_llm.matching import match_all, window_notes
from harness_agent.video_llm.output import Outcome, Summary, publish, run_folder
from harness_agent.video_llm.progress import Progress, quietly
from harness_agent.video_llm.staging import FRAME_SIZE, FRAMES, Design

COMMAND = "video-llm bias"
POOLED = "all contexts"


def bias(
    run_root: Path,
    design: Design | None = None,
    *,
    model: ModelOptions | None = None,
    predictions: Path | None = None,
    accuracies: Path | None = None,
    compare: Sequence[Path] = (),
    label: str | None = None,
    embedders: Sequence[Embedder] = (),
    progress: Progress = quietly,
) -> Outcome:
    """From one of `model`, `predictions` and `accuracies`. `compare` names earlier runs, or folders of accuracies."""
    design, saved = design or Design(), predictions or accuracies
    if sum(map(bool, (model, predictions, accuracies))) > 1 or not (model or saved or compare):
        raise InputError("give one of --model, --predictions and --accuracies")
    if accuracies and (design.limit or design.references or "describe" in design.tasks):
        raise InputError(
            "accuracy files hold only totals of choices; for --limit, --references or --task, give --predictions"
        )
    if saved and tuple(design.contexts) != DEFAULT_CONTEXTS:
        raise InputError("--context goes with --model; saved files hold one context")
    if design.write_videos and not model:
        raise InputError("--write-videos goes with --model, or alone")
    if run_root.resolve() in [path.resolve() for path in compare]:
        raise InputError("--run-root must be another folder than those to --compare")
    embedders = embedders or choose_embedders([])
    others = [_earlier(path, design) for path in compare]
    rows: list[dict[str, Any]] = []
    with run_folder(run_root, COMMAND):
        if accuracies:
            summary, problems = _from_accuracies(accuracies, design), list[str]()
            rows = list(_type_rows(summary, design.layout))
        elif model or predictions:
            summary, rows, problems = _from_items(run_root, design, model, predictions, embedders, progress)
        else:
            summary, problems = others.pop(0) | {"model": None}, []
        summary["label"] = label or summary["label"]
        summary["compared"] = [{key: own[key] for key in ("label", "layout", "curves")} for own in others]
        summary["notes"] += _doubts(summary, others)
        return publish(
            run_root, f"Positional bias of {summary['label']}", summary, rows, *bias_report.describe(summary), problems
        )


def write_videos(run_root: Path, design: Design, progress: Progress = quietly) -> list[str]:
    """Only the joined videos, for a model that is run elsewhere. Gives what kept any from being written."""
    with run_folder(run_root, COMMAND):
        entries = trials.prepare(design, run_root, FRAMES, FRAME_SIZE, progress, [])
        return trials.write_joined(entries, design, run_root / "videos", progress)


def _from_accuracies(folder: Path, design: Design) -> Summary:
    notes: list[str] = []
    scores = bias_files.read_accuracies(folder, design.layout, notes)
    about = {"task": "choice", "context": "saved", "items": int(sum(own[-1] for own in scores.items.values()))}
    return _summary(folder.resolve().name, design.layout, [about | analyse(scores, design.layout, design.seed)], notes)


def _from_items(
    root: Path,
    design: Design,
    model: ModelOptions | None,
    folder: Path | None,
    embedders: Sequence[Embedder],
    progress: Progress,
) -> tuple[Summary, list[dict[str, Any]], list[str]]:
    notes, problems, about_model, layout = list[str](), list[str](), None, design.layout
    if model:
        examinee = Examinee(model, root, progress)
        entries = trials.prepare(design, root, model.frames or FRAMES, model.frame_size or FRAME_SIZE, progress, notes)
        problems += trials.write_joined(entries, design, root / "videos", progress) if design.write_videos else []
        found, label = trials.ask(examinee, entries, design), model.label
        about_model = examinee.finish(notes, problems)
    else:
        assert folder
        found, label = trials.read_trials(folder, design, notes), folder.resolve().name
    every = [answer for own in found.values() for answer in chain(*own)]
    notes += gap_notes(every, "are left out of every position of their context")
    values, curves = _values(found, embedders, root, progress, notes), []
    for task in dict.fromkeys(task for task, _ in found):
        whole = {
            context: own
            for (name, context), answers in found.items()
            if name == task and (own := _whole(answers, values[task, context]))
        }
        if len(whole) > 1 and (pooled := _pooled(list(whole.values()))):
            curves.append(_curve(task, POOLED, pooled, design))
        for context, scores in whole.items():
            curves.append(_curve(task, context, scores, design) | {"counts": count(chain(*found[task, context]))})
            if task == "choice" and model:
                bias_files.write_accuracies(root / "accuracies" / context, layout, scores)
    for (task, context), answers in found.items() if model else ():
        bias_files.write_predictions(root / "predictions" / task / context, layout, answers)
    if not curves:
        raise HarnessError(f"No item has an answer at every position: {next(a.problem for a in every if a.is_gap)}")
    summary = _summary(label, layout, curves, notes) | {"model": about_model, "counts": count(every)}
    summary["judges"] = [own.name for own in embedders if any(task == "describe" for task, _ in found)]
    rows = [
        {"id": own.item.id, "task": task, "context": context, "run": run, "type": own.item.type, "status": own.status}
        | {"score": value, "reference": own.truth, "reply": own.reply, "problem": own.problem or None}
        for (task, context), answers in found.items()
        for runs, scores in zip(answers, values[task, context].tolist(), strict=True)
        for run, own, value in zip(layout.runs, runs, scores, strict=True)
    ]
    return summary, rows, problems


def _values(
    found: trials.Trials, embedders: Sequence[Embedder], root: Path, progress: Progress, notes: list[str]
) -> dict[tuple[str, str], Floats]:
    """1 or 0 for a choice, the judges' mean HM for a description, and NaN for a gap."""
    described = chain.from_iterable(chain(*own) for (task, _), own in found.items() if task == "describe")
    means = {}
    if pairs := sorted({(answer.truth, answer.parsed) for answer in described if answer.parsed}):
        matches = match_all(pairs, embedders, root / "cache" / "matches", progress)
        notes += window_notes(matches)
        means = {pair: fmean(own[number].hm for own in matches.values()) for number, pair in enumerate(pairs)}

    def value(answer: Answer) -> float:
        if answer.status == "scored":
            return means[answer.truth, answer.parsed]
        return np.nan if answer.is_gap else float(answer.status == "right")

    return {key: np.array([list(map(value, runs)) for runs in answers]) for key, answers in found.items()}


def _whole(answers: Sequence[Sequence[Answer]], values: Floats) -> ItemScores | None:
    """The items that have an answer in every run."""
    kept = ~np.isnan(values).any(axis=1)
    items = [answers[number][0].item for number in np.flatnonzero(kept).tolist()]
    return (
        ItemScores([item.id for item in items], [item.type or "all" for item in items], values[kept]) if items else None
    )


def _pooled(contexts: Sequence[ItemScores]) -> ItemScores | None:
    """Each item's mean over the contexts, for the items that all of them have."""
    rows = [dict(zip(own.ids, own.values, strict=True)) for own in contexts]
    types = {
        key: kind
        for key, kind in zip(contexts[0].ids, contexts[0].types, strict=True)
        if all(key in own for own in rows)
    }
    values = np.mean([[own[key] for key in types] for own in rows], axis=0)
    return ItemScores(list(types), list(types.values()), values) if types else None


def _curve(task: str, context: str, scores: ItemScores, design: Design) -> Summary:
    about = {"task": task, "context": context, "items": len(scores.ids), "item_set": digest(sorted(scores.ids))[:12]}
    return about | analyse(scores, design.layout, design.seed)


def _summary(label: str, layout: Layout, curves: list[Summary], notes: list[str]) -> Summary:
    """The first curve is the headline. The others are many looks at one model, so they are tested as a family."""
    tests = [curve["noise"] for curve in curves[1:]]
    for test, p_value in zip(tests, holm([test["p_value"] for test in tests]) if tests else [], strict=True):
        test.update(p_value=p_value, exceeds=p_value <= ALPHA, patterns=test["patterns"] if p_value <= ALPHA else [])
    if layout.count < 5:
        notes.append(f"With {layout.count} positions, a fitted curve says little about the shape.")
    shown = {"context_length": layout.units, "positions": layout.positions, "runs": layout.runs}
    return {"command": COMMAND, "label": label, "layout": shown, **curves[0], "curves": curves, "notes": notes}


def _earlier(path: Path, design: Design) -> Summary:
    if not (file := path / "summary.json").exists():
        return _from_accuracies(path, design)
    summary = read_json(file)
    if not isinstance(summary, dict) or summary.get("command") != COMMAND:
        raise InputError(f"{path} is not a run of `{COMMAND}`")
    try:
        bias_report.describe(summary | {"compared": []})
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{file} is damaged; run its command again") from error
    return summary


def _doubts(summary: Summary, others: Sequence[Summary]) -> list[str]:
    known = {own["item_set"] for own in (summary, *others) if "item_set" in own}
    differ = len(known) > 1 or len({own["items"] for own in (summary, *others)}) > 1
    judges = {tuple(own["judges"]) for own in (summary, *others) if own.get("judges")}
    doubts = ["did not answer the same items"] * differ + ["had their descriptions scored by other judges"] * (
        len(judges) > 1
    )
    return [f"The runs that are compared {doubt}." for doubt in doubts]


def _type_rows(summary: Summary, layout: Layout) -> Iterator[dict[str, Any]]:
    """Accuracy files hold no items, so each row is a question type in one run."""
    for name, own in summary["by_type"].items():
        for run, accuracy in zip(layout.runs, [*own["scores"], own["baseline"]], strict=True):
            yield {"type": name, "run": run, "score": accuracy}
