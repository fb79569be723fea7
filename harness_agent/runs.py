"""A stored run, opened for reading. It loads no model."""

from collections.abc import Iterator
from pathlib import Path

from harness_agent.case import fold
from harness_agent.errors import InputError, some
from harness_agent.evidence import EvidenceTree
from harness_agent.files import read_model
from harness_agent.rankings.leaderboard import Summary, summarise
from harness_agent.results import run_results
from harness_agent.settings import PathName
from harness_agent.store import Place, RunFolder


def is_run(path: Path) -> bool:
    return RunFolder(path).roster_path.is_file() and (path / "harnesseval").is_dir()


class Run:
    """What `harnesseval eval` left in a folder."""

    def __init__(self, path: PathName) -> None:
        self.path = Path(path)
        if not is_run(self.path):
            raise InputError(f"{self.path} is not a run. Give the folder that `harnesseval eval` took as --run-root.")
        self.folder = RunFolder(self.path)
        self.folder.refuse_outside_links()

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    def summary(self) -> Summary:
        """The leaderboard, as in `summary.json`."""
        return read_model(Summary, self.path / "summary.json")

    def places(self, model_id: str | None = None, case_id: str | None = None) -> list[Place]:
        """Its rollouts, or those of one model or case. A case may be given with a sample, as in `lane@2`."""
        roster = self.folder.roster()
        places = [place for place, _ in roster.places()]
        if model_id is not None:
            places = [place for place in places if fold(place.model_id) == fold(model_id)]
            if not places:
                raise InputError(f"{self.path} has no rollouts by {model_id}. Its models: {some([*roster.missing])}")
        if case_id is None:
            return places
        wanted = fold(case_id)
        if chosen := [p for p in places if wanted in (fold(p.case_id), fold(f"{p.case_id}@{p.sample}"))]:
            return chosen
        names = sorted({place.name for place in places})
        raise InputError(
            f"{self.path} has no rollout of {case_id}{f' by {model_id}' * bool(model_id)}. Found: {some(names)}"
        )

    def trees(self, model_id: str | None = None, case_id: str | None = None) -> Iterator[EvidenceTree]:
        """Read one at a time."""
        return map(self.folder.tree, self.places(model_id, case_id))

    def tree(self, model_id: str | None = None, case_id: str | None = None) -> EvidenceTree:
        """One rollout's. Either name may be left out where the run has only one; a bare case is its first sample."""
        places = self.places(model_id, case_id)
        for kind, names in (("model", {p.model_id for p in places}), ("case", {p.case_id for p in places})):
            if len(names) != 1:
                raise InputError(f"Name a {kind}, with --{kind}-id. Found: {some(sorted(names))}")
        return self.folder.tree(places[0])

    def verify(self, manifest: PathName | None = None, model_id: str | None = None) -> list[str]:
        """Each case with no score and each figure that doesn't follow from the trees; nothing if the run is sound."""
        from harness_agent.run_check import verify

        return verify(self.path, Path(manifest) if manifest else None, model_id)

    def report(self) -> Path:
        """Write the HTML report, and give its first page."""
        from harness_agent.report import write_report

        with self.folder.locked():
            roster = self.folder.roster()
            results = run_results(self.folder, roster)
            return write_report(self.folder, roster, results, summarise(roster, results))
