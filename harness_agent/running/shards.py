"""Splitting a run between machines, and merging run folders into one leaderboard."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness_agent.case import require_distinct
from harness_agent.errors import InputError
from harness_agent.files import digest, write_atomically
from harness_agent.rankings.leaderboard import Summary
from harness_agent.run_check import check_tree
from harness_agent.running.publishing import publish
from harness_agent.store import Entry, Place, Roster, RunFolder


@dataclass(frozen=True)
class Shard:
    index: int
    """Counted from 0 or from 1, as job arrays differ: shard N is shard 0."""
    count: int

    @property
    def name(self) -> str:
        return f"shard-{self.index % self.count}-of-{self.count}"

    def takes(self, place: Place) -> bool:
        """By name alone, so that shards agree even if videos appear between their starts."""
        return int(digest([place.model_id, place.name])[:8], 16) % self.count == self.index % self.count

    def finish(self, run: RunFolder, roster: Roster) -> int:
        """Record that this shard is done, and give how many others are not."""
        folder = run.path / "cache" / "shards" / digest([roster.cases, self.count])[:16]
        write_atomically(folder / self.name, "")
        return self.count - len(list(folder.glob("shard-*")))


def merge(sources: Sequence[Path], run_root: Path) -> Summary:
    """Copy other runs' rollouts into a run, which may be new, and publish it. The others are left as they are."""
    target = RunFolder(run_root)
    others = [RunFolder(path) for path in sources if path.resolve() != run_root.resolve()]
    for run in others:
        run.refuse_outside_links()
    rosters = {run: run.roster() for run in others}
    with target.locked():
        rosters = ({target: target.roster()} if target.roster_path.exists() or not others else {}) | rosters
        roster = _united(rosters)
        holders = _holders(rosters, target)
        target.claim(roster.missing)
        for place, run in holders.items():
            target.save(run.load(place))
        for folder in (folder for run in others for folder in run.results_folders()):
            target.note_results(folder)
        return publish(target, roster, roster.missing)


def _united(rosters: dict[RunFolder, Roster]) -> Roster:
    first_run, first = next(iter(rosters.items()))
    entries: dict[str, Entry] = {}
    videos: dict[str, dict[str, list[int]]] = {}
    for run, roster in rosters.items():
        if roster.plan_hash != first.plan_hash:
            what = "judges" if roster.judge != first.judge else "plans"
            raise InputError(f"{first_run.path} and {run.path} have different {what}, so they can't share a ranking")
        for entry in roster.cases:
            if entries.setdefault(entry.case_id, entry).exam != entry.exam:
                raise InputError(
                    f"{run.path} set another exam for {entry.case_id!r} than an earlier run: its case, case plan or "
                    "version of harnesseval differs"
                )
        for model_id, cases in roster.videos().items():
            own = videos.setdefault(model_id, {})
            own |= {case_id: sorted({*own.get(case_id, ()), *samples}) for case_id, samples in cases.items()}
    require_distinct("cases", entries)
    return first.over(list(entries.values()), videos)


def _holders(rosters: dict[RunFolder, Roster], target: RunFolder) -> dict[Place, RunFolder]:
    """Which run to take each rollout from: the first that scored it, or else one that says why it couldn't."""
    offers: dict[tuple[Place, str], list[RunFolder]] = defaultdict(list)
    for run, roster in rosters.items():
        for place, entry in roster.places():
            if run.tree_path(place).exists():
                offers[place, entry.exam].append(run)
    holders = {}
    for (place, exam), runs in offers.items():
        trees = {run: tree for run in runs if runs != [target] and (tree := run.tree(place)).hashes.exam == exam}
        scored = {run: tree for run, tree in trees.items() if tree.root.score is not None}
        if len({tree.hashes.rollout for tree in scored.values()}) > 1:
            folders = " and ".join(str(run.path) for run in scored)
            raise InputError(f"{folders} scored different videos as {place.model_id}/{place.name}")
        if (run := next(iter(scored or trees), target)) != target:
            if problem := next(check_tree(trees[run], run.evaluation(place.model_id), place), None):
                raise InputError(problem)
            holders[place] = run
    return holders
