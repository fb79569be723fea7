"""`video-llm describe`: CLIP-CC-Bench's ranking of models by their paragraph descriptions."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from harness_agent.bootstrap import MIN_ITEMS, Floats
from harness_agent.errors import InputError, some
from harness_agent.video_llm import borda, describe_report
from harness_agent.video_llm.answers import Answer, mark, truths
from harness_agent.video_llm.embedders import Embedder, choose_embedders
from harness_agent.video_llm.examinee import Examinee, ModelOptions
from harness_agent.video_llm.footage import VideoFolder
from harness_agent.video_llm.items import blaming, read_items, read_predictions
from harness_agent.video_llm.matching import SPLITTER, Match, match_all, window_notes
from harness_agent.video_llm.metrics import Figure
from harness_agent.video_llm.output import Outcome, Summary, publish, run_folder
from harness_agent.video_llm.progress import Progress, quietly
from harness_agent.video_llm.records import SUFFIXES, as_text, find_columns, read_records
from harness_agent.video_llm.tasks import Description

COMMAND = "video-llm describe"
_FIGURES = ("hm", "coarse", "fine_f1")
_SCORE_COLUMNS = {
    "judge": ["judge"],
    "model": ["model"],
    "hm": ["hm_cf", "hm"],
    "coarse": ["coarse"],
    "fine_f1": ["fine_f1"],
}


def describe(
    references: Path,
    run_root: Path,
    *,
    predictions: Path | None = None,
    model: ModelOptions | None = None,
    videos: Path | None = None,
    benchmark: str | None = None,
    embedders: Sequence[Embedder] = (),
    limit: int | None = None,
    seed: int = 0,
    progress: Progress = quietly,
) -> Outcome:
    """Ranks the models whose descriptions are in `predictions`, with `model` among them if it is given."""
    if not (predictions or model):
        raise InputError("give --predictions, --model or both")
    if predictions and predictions.resolve() == run_root.resolve():
        raise InputError("--run-root must be another folder than --predictions")
    embedders = embedders or choose_embedders([])
    every, config = read_items(references, benchmark)
    task, items, ids = Description(every, config), every[:limit], dict.fromkeys(item.id for item in every)
    true, notes, problems, about_model = truths(task, items), list[str](), list[str](), None
    saved = {name: read_predictions(path, ids, config) for name, path in _files(predictions, references).items()}
    if model and model.label in saved:
        raise InputError(f"{predictions} already has a file for {model.label}")
    with run_folder(run_root, COMMAND):
        if model:
            examinee = Examinee(model, run_root, progress)
            saved[model.label] = examinee.answer(
                task, items, VideoFolder(videos or references.parent, config.video_prefix)
            )
            about_model = examinee.finish(notes, problems)
        answers = {
            name: [mark(task, item, true[item.id], saved[name].get(item.id)) for item in items]
            for name in sorted(saved)
        }
        clips = _common_clips(answers, notes)
        kept = [(name, own[clip]) for clip in clips for name, own in answers.items()]
        pairs = [(answer.truth, answer.parsed or "") for _, answer in kept]
        matches = match_all(pairs, embedders, run_root / "cache" / "matches", progress)
        # By figure, judge, model and clip.
        values = np.array([[[getattr(own, name) for own in found] for found in matches.values()] for name in _FIGURES])
        values = np.ascontiguousarray(values.reshape(len(_FIGURES), len(matches), len(clips), -1).swapaxes(2, 3))
        summary = _ranked(values.mean(axis=3), list(matches), list(answers), values[0], seed)
        for row in summary["ranking"]:
            row |= _gaps(row["model"], answers, matches)
        if len(clips) < MIN_ITEMS:
            notes.append(f"With fewer than {MIN_ITEMS} clips there is no bootstrap.")
        summary |= {
            "clips": len(clips),
            "splitter": SPLITTER,
            "model": about_model,
            "notes": notes + window_notes(matches),
        }
        summary["embedders"] = {own.name: own.identity for own in embedders}
        rows = (
            {"id": answer.item.id, "model": name, "judge": judge} | own._asdict()
            for judge, found in matches.items()
            for (name, answer), own in zip(kept, found, strict=True)
        )
        return publish(run_root, "Video descriptions", summary, rows, *describe_report.describe(summary), problems)


def rank_judge_scores(path: Path, run_root: Path) -> Outcome:
    """From a table of each judge's mean scores, such as the paper's."""
    records = read_records(path, ["model"], _SCORE_COLUMNS["hm"])
    columns, table = find_columns(records, _SCORE_COLUMNS), dict[tuple[str, str], list[float]]()
    for record in records:
        with blaming(record):
            cells = {field: as_text(record.cells.get(columns.get(field, ""))) for field in _SCORE_COLUMNS}
            if not all(cells[field] for field in ("judge", "model", "hm")):
                raise ValueError("the row needs a judge, a model and hm_cf")
            if (key := (cells["judge"], cells["model"])) in table:
                raise ValueError(f"duplicate row for {key[1]} under {key[0]}")
            table[key] = [float(cells[name] or "nan") for name in _FIGURES]
            if not 0 <= table[key][0] <= 1:
                raise ValueError(f"hm_cf must be from 0 to 1, not {cells['hm']}")
    judges, models = (sorted({key[side] for key in table}) for side in (0, 1))
    if absent := [f"{name} under {judge}" for judge in judges for name in models if (judge, name) not in table]:
        raise InputError(f"{path}: has no row for {some(absent)}")
    summary = _ranked(
        np.array([[table[judge, name] for name in models] for judge in judges]).transpose(2, 0, 1), judges, models
    )
    summary["notes"] = ["There is no bootstrap, which needs each clip's scores."]
    rows = ({"judge": judge, "model": name, "hm": own[0]} for (judge, name), own in table.items())
    with run_folder(run_root, COMMAND):
        return publish(run_root, "Video descriptions", summary, rows, *describe_report.describe(summary))


def _files(given: Path | None, references: Path) -> dict[str, Path]:
    """By the model's name, which is the file's."""
    if not given or not given.is_dir():
        return {given.stem: given} if given else {}
    files: dict[str, Path] = {}
    for path in sorted(given.glob("[!.]*")):
        if (
            path.suffix.lower() in SUFFIXES
            and not path.samefile(references)
            and files.setdefault(path.stem, path) != path
        ):
            raise InputError(f"{files[path.stem]} and {path} are for one model; remove one")
    if not files:
        raise InputError(f"{given}: has no file of descriptions, such as <model>.json")
    return files


def _common_clips(answers: Mapping[str, Sequence[Answer]], notes: list[str]) -> list[int]:
    """Models are compared on the same clips, so that none gains by leaving out the hard ones."""
    clips = list(zip(*answers.values(), strict=True))
    if left_out := [own[0].item.id for own in clips if any(answer.is_gap for answer in own)]:
        lacking = sorted(((sum(a.is_gap for a in own), name) for name, own in answers.items()), key=lambda own: -own[0])
        who = some([f"{name} lacks {count}" for count, name in lacking if count])
        if len(left_out) == len(clips):
            raise InputError(f"No clip has a description from every model: of {len(clips)}, {who}")
        notes.append(f"Clips that a model lacks are left out for all: {some(left_out)} ({who}).")
    return [number for number, own in enumerate(clips) if not any(answer.is_gap for answer in own)]


def _gaps(name: str, answers: Mapping[str, Sequence[Answer]], matches: Mapping[str, Sequence[Match]]) -> Summary:
    own = slice(list(answers).index(name), None, len(answers))
    kinds = {"missing": "missing", "failed": "failed", "empty": "unparsed"}
    gaps: Summary = {kind: [a.item.id for a in answers[name] if a.status == status] for kind, status in kinds.items()}
    return gaps | {"past_window": {judge: sum(m.pieces > 1 for m in found[own]) for judge, found in matches.items()}}


def _ranked(
    means: Floats, judges: list[str], models: list[str], by_clip: Floats | None = None, seed: int = 0
) -> Summary:
    """`means` is by figure, judge and model."""
    points, ranks = borda.borda(means[0])
    held, bootstrap = (by_clip is not None and borda.stability(by_clip, seed)) or (None, None)
    ranking = []
    for at in np.argsort(ranks).tolist():
        row: dict[str, Any] = {
            "rank": int(ranks[at]),
            "model": models[at],
            "borda": int(own) if (own := points[at]) % 1 == 0 else float(own),
        }
        overall = means[:, :, at].mean(axis=1).tolist()
        row |= {
            f"mean_{name}": value if math.isfinite(value) else None
            for name, value in zip(_FIGURES, overall, strict=True)
        }
        row["mean_hm_interval"] = None if by_clip is None else Figure(by_clip[:, at].mean(axis=0)).interval(seed)
        row |= held[at] if held else {"rank_interval": None, "rank_holds": None}
        ranking.append(row | {"hm_by_judge": dict(zip(judges, means[0, :, at].tolist(), strict=True))})
    agreement = borda.agreement(means[0], judges)
    return {"command": COMMAND, "judges": judges, "ranking": ranking, "agreement": agreement, "bootstrap": bootstrap}
