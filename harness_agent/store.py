"""The run folder: where each file lives, and the record of which cases a run covers."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field

from harness_agent.case import Counterfactual, FileName
from harness_agent.evidence import EvidenceTree, Record
from harness_agent.files import read_model, to_json, write_atomically
from harness_agent.score_file import score_file
from harness_agent.taxonomy import Family


class Place(NamedTuple):
    """Which rollout of a run."""

    model_id: str
    family: Family
    case_id: str
    sample: int = 1

    @property
    def name(self) -> str:
        """What its files are called."""
        return self.case_id if self.sample == 1 else f"{self.case_id}@{self.sample}"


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


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def roster_path(self) -> Path:
        return self.path / "run.json"

    def roster(self) -> Roster:
        return read_model(Roster, self.roster_path)


@dataclass(frozen=True)
class EvaluationFolder(Folder):
    """One model's trees, scores and leaderboard."""

    model_id: str

    def tree_path(self, family: Family, case_id: str) -> Path:
        return self.path / "rollout_scores" / self.model_id / family / f"{case_id}.evidence.json"

    def scores_path(self, family: Family, case_id: str) -> Path:
        return self.tree_path(family, case_id).with_name(f"{case_id}.scores.json")

    def tree(self, family: Family, case_id: str) -> EvidenceTree:
        return read_model(EvidenceTree, self.tree_path(family, case_id))

    def save(self, tree: EvidenceTree, images: dict[str, bytes]) -> None:
        path = self.tree_path(tree.family, tree.case_id)
        # The tree goes first and comes back last, so that one on disk always matches its frames and scores.
        path.unlink(missing_ok=True)
        for old in path.with_name(f"{tree.case_id}.frames").glob("*.jpg"):
            old.unlink()
        for name, jpeg in images.items():
            write_atomically(path.parent / name, jpeg)
        write_atomically(self.scores_path(tree.family, tree.case_id), to_json(score_file(tree)))
        write_atomically(path, to_json(tree))


class RunFolder(Folder):
    def evaluation(self, model_id: str) -> EvaluationFolder:
        return EvaluationFolder(self.path / "harnesseval" / "models" / model_id / "evaluation", model_id)
