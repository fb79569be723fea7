"""The run folder: where each file lives, and the record of which cases a run covers."""

import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from filelock import FileLock, Timeout
from pydantic import Field, TypeAdapter, ValidationError

from harness_agent.case import Counterfactual, FileName, require_distinct
from harness_agent.errors import InputError
from harness_agent.evidence import EvidenceTree, Record, rollout_name
from harness_agent.files import digest, read_bytes, read_model, read_ours, set_aside, to_json, write_atomically
from harness_agent.score_file import score_file
from harness_agent.taxonomy import Family

_RESULTS = ("summary.json", "leaderboard_latest.json", "leaderboard_latest.csv", "LEADERBOARD.md", "report/index.html")
_OURS = (
    *("run.json", "audit.json", "transcript.jsonl", *_RESULTS, "harnesseval", "rollout_scores"),
    *("agreement", "cache", "filter", "judge", "logs", "plans", "report", "skill-library"),
)
"""What commands read or write in a run's folder, which may hold other things too."""
logger = logging.getLogger(__name__)


class Place(NamedTuple):
    """Which rollout of a run."""

    model_id: FileName
    family: Family
    case_id: FileName
    sample: int = 1

    @property
    def name(self) -> str:
        """What its files are called."""
        return rollout_name(self.case_id, self.sample)


_PLACE = TypeAdapter(Place)


class Entry(Record):
    case_id: FileName
    family: Family
    exam: str
    counterfactual: Counterfactual | None = None
    group_size: int = Field(default=0, description="How many cases of the manifest are in its counterfactual group")


class Roster(Record):
    """The cases that a leaderboard is over, and the models on it."""

    schema_version: Literal["harnesseval.run"] = "harnesseval.run"
    format_version: Literal[1] = 1
    dataset_id: str
    plan: str
    plan_hash: str
    written_by: str = Field(default="", description="The hash of the code that wrote the leaderboard beside it")
    settings: dict[str, Any] = Field(default_factory=dict, description="What `plan_hash` is the hash of")
    judge: str | None = Field(default=None, description="Named only if it passed its controls")
    cases: list[Entry]
    missing: dict[FileName, list[str]] = Field(description="For each model, the cases that it had no video for")
    samples: dict[FileName, dict[str, list[int]]] = Field(
        default_factory=dict, description="By model and case, the samples that it has, where that isn't just the first"
    )

    def rollouts(self, model_id: str) -> Iterator[tuple[Entry, list[Place]]]:
        """Each case, with the model's rollouts of it."""
        missing, samples = set(self.missing[model_id]), self.samples.get(model_id, {})
        for entry in self.cases:
            numbers = [] if entry.case_id in missing else samples.get(entry.case_id, [1])
            yield entry, [Place(model_id, entry.family, entry.case_id, number) for number in numbers]

    def places(self) -> Iterator[tuple[Place, Entry]]:
        """Every rollout of every model, with its case."""
        return ((place, entry) for model in self.missing for entry, own in self.rollouts(model) for place in own)

    def videos(self) -> dict[str, dict[str, list[int]]]:
        """By model and case, the samples that have a video."""
        return {
            model_id: {entry.case_id: [p.sample for p in places] for entry, places in self.rollouts(model_id) if places}
            for model_id in self.missing
        }

    def over(self, cases: list[Entry], videos: dict[str, dict[str, list[int]]]) -> "Roster":
        """The same run, over other cases and videos."""
        cases, missing, samples = sorted(cases, key=lambda entry: entry.case_id), {}, {}
        ids = [entry.case_id for entry in cases]
        for model_id, own in sorted(videos.items()):
            missing[model_id] = [case_id for case_id in ids if case_id not in own]
            if several := {case_id: own[case_id] for case_id in ids if own.get(case_id, [1]) != [1]}:
                samples[model_id] = several
        return self.model_copy(update={"cases": cases, "missing": missing, "samples": samples})

    def of_model(self, model_id: str) -> "Roster":
        samples = {model_id: self.samples[model_id]} if model_id in self.samples else {}
        return self.model_copy(update={"missing": {model_id: self.missing[model_id]}, "samples": samples})


@dataclass(frozen=True)
class Scored:
    tree: EvidenceTree
    files: dict[str, bytes]
    """The pictures and video that the tree cites, by file name."""


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def roster_path(self) -> Path:
        return self.path / "run.json"

    def roster(self) -> Roster:
        return read_model(Roster, self.roster_path)

    def roster_if_any(self) -> Roster | None:
        return self.roster() if self.roster_path.exists() else None

    def refuse_outside_links(self) -> None:
        """In a run from someone else, one could have any file of the user's copied, printed or written over."""
        root = self.path.resolve()
        for link in (link for name in _OURS for link in _links(self.path / name)):
            if not Path(target := os.path.realpath(link)).is_relative_to(root):
                raise InputError(f"{link} is a link to {target}, outside {self.path}; remove it, or put a copy there")


def _links(path: Path) -> Iterator[Path]:
    folders: list[Path | str] = [] if path.is_symlink() else [path]
    yield from [] if folders else [path]
    for folder in folders:
        # It may be a file, or a shard may be replacing it.
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_symlink():
                    yield Path(entry)
                elif entry.is_dir():
                    folders.append(entry.path)


@dataclass(frozen=True)
class EvaluationFolder(Folder):
    """One model's trees, scores and leaderboard. A `name` is that of a `Place`: a case's id, with any sample."""

    model_id: str

    def tree_path(self, family: Family, name: str) -> Path:
        return self.path / f"rollout_scores/{self.model_id}/{family}/{name}.evidence.json"

    def scores_path(self, family: Family, name: str) -> Path:
        return self.tree_path(family, name).with_name(f"{name}.scores.json")

    def tree(self, family: Family, name: str) -> EvidenceTree:
        return read_ours(EvidenceTree, self.tree_path(family, name))


class RunFolder(Folder):
    def evaluation(self, model_id: str) -> EvaluationFolder:
        return EvaluationFolder(self.path / f"harnesseval/models/{model_id}/evaluation", model_id)

    def claim(self, model_ids: Iterable[str]) -> None:
        """Make way for these models' results. Ours follow a run.json, so any without one are the user's own."""
        earlier = self.roster_if_any()
        require_distinct("models", [*(earlier.missing if earlier else ()), *(model_ids := list(model_ids))])
        if not earlier:
            set_aside(*(self.path / name for name in _RESULTS))
        for folder in map(self.evaluation, model_ids):
            if (folder.path / "summary.json").exists() and not folder.roster_path.exists():  # HarnessEval-W's.
                set_aside(folder.path)

    def tree_path(self, place: Place) -> Path:
        return self.evaluation(place.model_id).tree_path(place.family, place.name)

    def tree(self, place: Place) -> EvidenceTree:
        return read_ours(EvidenceTree, self.tree_path(place))

    def load(self, place: Place) -> Scored:
        tree, folder = self.tree(place), self._files(place)
        return Scored(tree, {Path(name).name: read_bytes(folder / Path(name).name) for name in tree.files()})

    def save(self, scored: Scored) -> None:
        tree = scored.tree
        place = Place(tree.model_id, tree.family, tree.case_id, tree.sample)
        path, files = self.tree_path(place), self._files(place)
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(".lock")):
            # The tree goes first and comes back last, so that one on disk always matches its files and scores.
            path.unlink(missing_ok=True)
            if files.exists():
                shutil.rmtree(files)
            for name, content in scored.files.items():
                write_atomically(files / name, content)
            write_atomically(path.with_name(f"{place.name}.scores.json"), to_json(score_file(tree)))
            write_atomically(path, to_json(tree))
        if tree.root.score is not None:
            write_atomically(self._pointer(tree.hashes.sitting), to_json(place))

    def place_of(self, sitting: str) -> Place | None:
        """Where the answers for a video and case with this hash were last saved."""
        with suppress(InputError, ValidationError):
            return _PLACE.validate_json(read_bytes(self._pointer(sitting)))
        return None

    def note_results(self, folder: Path) -> None:
        """Trees name their videos from the results folder, so `filter` needs to know where that was."""
        write_atomically(self.path / "cache" / "results" / digest(ascii(folder)), bytes(folder))

    def results_folders(self) -> list[Path]:
        return [Path(os.fsdecode(read_bytes(note))) for note in sorted(self.path.glob("cache/results/[!.]*"))]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the run against other commands that write its leaderboard."""
        self.refuse_outside_links()
        (self.path / "logs").mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / "logs" / ".lock")
        try:
            lock.acquire(timeout=2)
        except Timeout:
            logger.warning("Waiting for another command in %s to finish.", self.path)
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _files(self, place: Place) -> Path:
        return self.tree_path(place).with_name(f"{place.name}.frames")

    def _pointer(self, sitting: str) -> Path:
        name = digest(sitting)  # The tree may come from another's run, and its hash is not to be trusted as a path.
        return self.path / "cache" / "answers" / name[:2] / name
