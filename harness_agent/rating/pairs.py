"""Blind A/B pairs for people to rate: a folder to send them, and a key that stays in the run."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import Literal

from pydantic import Field

from harness_agent.case import FileName
from harness_agent.errors import InputError
from harness_agent.evidence import EvidenceTree, Record
from harness_agent.files import digest, read_bytes, read_model, to_json, write_atomically
from harness_agent.rankings.comparable import Source, open_source
from harness_agent.rankings.habits import scored_cases
from harness_agent.report.page import page, static
from harness_agent.results import Result, stored_results
from harness_agent.store import Entry, Place
from harness_agent.taxonomy import Family

BLANK_TABLE = "blank.csv"
# Without vowels or digits, a spreadsheet takes no pair's name for a date or a number.
_LETTERS = "bcdfghjklmnpqrstvwxz"


class Contender(Record):
    model_id: FileName
    sample: int = 1
    video: str | None = Field(default=None, description="The hash of what was rated")


class Pair(Record):
    case_id: FileName
    family: Family
    a: Contender
    b: Contender

    def place(self, side: Contender) -> Place:
        return Place(side.model_id, self.family, self.case_id, side.sample)


class Key(Record):
    schema_version: Literal["harnesseval.pair_key"] = "harnesseval.pair_key"
    pairs: dict[str, Pair]


@dataclass(frozen=True)
class Export:
    page: Path
    key: Path
    pairs: int


def read_keys(run_root: Path) -> dict[str, Pair]:
    """The pairs of every export from this run, by name."""
    paths = sorted(_key_folder(run_root).glob("*.key.json"))
    return {name: pair for path in paths for name, pair in read_model(Key, path).pairs.items()}


def _key_folder(run_root: Path) -> Path:
    return run_root / "agreement"


def tree_of(run: Source, place: Place) -> EvidenceTree:
    return run.models[place.model_id].tree(place.family, place.name)


def export_pairs(
    run_root: Path, output_root: Path, count: int = 100, model_ids: Sequence[str] = (), seed: int = 0
) -> Export:
    run = open_source(run_root)
    run = run.only(sorted(set(model_ids))) if model_ids else run
    if output_root.exists() and any(output_root.iterdir()):
        raise InputError(f"{output_root} is not empty; all that it holds goes to the raters, so name a new folder")
    if _key_folder(run.path).resolve().is_relative_to(output_root.resolve()):
        raise InputError(f"{output_root} would hold the key to the pairs; name another folder")
    scored = {model_id: scored_cases(stored_results(folder, run.roster)) for model_id, folder in run.models.items()}
    if not (pairs := choose_pairs(run.roster.cases, scored, count, seed)):
        raise InputError(f"{run.path}: no case has scores for two models, so there is no pair to rate")
    for pair in pairs:
        for side in (pair.a, pair.b):
            tree = tree_of(run, pair.place(side))
            side.video = tree.hashes.video
            _playback(run, pair.place(side), tree)  # Fails before anything is written.
    study = "".join(_LETTERS[byte % len(_LETTERS)] for byte in bytes.fromhex(digest(pairs))[:6])
    key = Key(pairs={f"{study}-{number:03}": pair for number, pair in enumerate(pairs, 1)})
    export = Export(output_root / "index.html", _key_folder(run.path) / f"{study}.key.json", len(pairs))
    write_atomically(export.key, to_json(key))
    shown = [_copy_out(run, name, pair, output_root) for name, pair in key.pairs.items()]
    write_atomically(output_root / BLANK_TABLE, "pair,choice,rater,comment\n" + "".join(f"{n},,,\n" for n in key.pairs))
    data = {"study": study, "pairs": shown}
    write_atomically(export.page, page("Which video is better?", data, static("rating.js"), static("rating.css")))
    return export


def choose_pairs(
    entries: Sequence[Entry], scored: Mapping[str, Mapping[str, list[Result]]], count: int, seed: int
) -> list[Pair]:
    """Spread evenly over the cases, whatever the scores say, in random order and on random sides."""
    # With the scores in the seed, someone who knows only the models' names can't repeat the draw.
    finals = {
        model_id: {case: samples[0].final for case, samples in cases.items()} for model_id, cases in scored.items()
    }
    chance = random.Random(digest([seed, finals]))

    def of_case(entry: Entry) -> Iterator[Pair]:
        models = sorted(model_id for model_id in scored if entry.case_id in scored[model_id])
        chance.shuffle(models)
        for apart in range(1, len(models)):
            for first in chance.sample(range(len(models) - apart), len(models) - apart):
                a, b = (
                    Contender(model_id=model_id, sample=chance.choice(scored[model_id][entry.case_id]).sample)
                    for model_id in chance.sample([models[first], models[first + apart]], 2)
                )
                yield Pair(case_id=entry.case_id, family=entry.family, a=a, b=b)

    cases = chance.sample(sorted(entries, key=lambda entry: entry.case_id), len(entries))
    pairs = list(islice((pair for turn in zip_longest(*map(of_case, cases)) for pair in turn if pair), count))
    chance.shuffle(pairs)
    return pairs


def _playback(run: Source, place: Place, tree: EvidenceTree) -> Path:
    path = _beside(run, place, tree.video.playback) if tree.video.playback else None
    if not path or not path.is_file():
        raise InputError(f"{run.path} has no playable copy of {place.model_id}'s {place.name}; evaluate it again")
    return path


def _beside(run: Source, place: Place, name: str) -> Path:
    """A file that a tree cites. It goes to strangers, so it must be the run's own."""
    path = (run.models[place.model_id].tree_path(place.family, place.name).parent / name).resolve()
    if not path.is_relative_to(run.path.resolve()):
        raise InputError(f"{place.model_id}'s {place.name} cites {name}, which is outside {run.path}")
    return path


def _copy_out(run: Source, name: str, pair: Pair, folder: Path) -> dict[str, object]:
    """Write a pair's files under names that tell nothing, and give what the page shows of it."""
    from harness_agent.rating.blinding import (
        blind_copies,  # It imports the video libraries, which reading a key doesn't need.
    )

    places = [pair.place(pair.a), pair.place(pair.b)]
    trees = [tree_of(run, place) for place in places]
    copies = blind_copies(
        [(_playback(run, place, tree), tree.video) for place, tree in zip(places, trees, strict=True)]
    )
    files = {f"media/{name}-{side}{suffix}": video for side, (suffix, video) in zip("ab", copies, strict=True)}
    videos, image, task = list(files), None, trees[0].task
    if task.initial_image:
        source = _beside(run, places[0], task.initial_image)
        files[image := f"media/{name}{source.suffix}"] = read_bytes(source)
    for path, content in files.items():
        write_atomically(folder / path, content)
    steps = [command.text or "+".join(command.keys) for command in task.commands]
    return {"name": name, "videos": videos, "image": image, "action": task.action, "steps": steps}
