"""Splitting a run between machines, and merging run folders into one leaderboard."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness_agent.errors import InputError
from harness_agent.files import digest, write_atomically
from harness_agent.leaderboard import Summary
from harness_agent.publishing import publish
from harness_agent.run_check import check_tree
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
    rosters = {run: run.roster() for run in others}
    with target.locked():
        rosters = ({target: target.roster()} if target.roster_path.exists() or not others else {}) | rosters
        roster = _united(rosters)
        for place, run in _holders(rosters).items():
            if run != target:
                target.save(run.load(place))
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
    return first.over(list(entries.values()), videos)


def _holders(rosters: dict[RunFolder, Roster]) -> dict[Place, RunFolder]:
    """Which run to take each rollout from: the first that scored it, or else one that says why it couldn't."""
    holders: dict[Place, tuple[RunFolder, bool, str]] = {}
    for run, roster in rosters.items():
        for entry, place in (
            (e, p) for model in roster.missing for e, places in roster.rollouts(model) for p in places
        ):
            if not run.tree_path(place).exists() or (tree := run.tree(place)).hashes.exam != entry.exam:
                continue
            if problem := next(check_tree(tree, run.evaluation(place.model_id), place), None):
                raise InputError(problem)
            mine = run, tree.root.score is not None, tree.hashes.rollout
            holder, scored, video = holders.setdefault(place, mine)
            if not scored:
                holders[place] = mine
            elif mine[1] and mine[2] != video:
                raise InputError(
                    f"{holder.path} and {run.path} scored different videos as {place.model_id}/{place.name}"
                )
    return {place: run for place, (run, _, _) in holders.items()}
