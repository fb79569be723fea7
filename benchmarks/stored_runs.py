"""Large run folders for timing, made by repeating the trees of a small one under new names."""

import os
import random
from itertools import cycle
from pathlib import Path

from harness_agent.files import to_json
from harness_agent.score_file import score_file
from harness_agent.store import Entry, Place, Roster, RunFolder


def clone_run(source: Path, target: Path, models: int, cases: int) -> Roster:
    """Write trees, scores files and run.json. `harnesseval merge --run-root TARGET` then publishes them."""
    small, large, chance = RunFolder(source), RunFolder(target), random.Random(0)
    roster = small.roster()
    originals: dict[str, list[Place]] = {}
    for place, _ in roster.places():
        originals.setdefault(place.case_id, []).append(place)
    trees = {place: small.tree(place) for places in originals.values() for place in places}
    files = {place: [Path(name) for name in tree.files()] for place, tree in trees.items()}
    model_ids, entries = [f"model-{number:03}" for number in range(models)], []
    for number, entry in zip(range(cases), cycle(roster.cases)):
        entries.append(Entry(case_id=f"case-{number:05}", family=entry.family, exam=entry.exam))
        for model_id in model_ids:
            original, place = (
                chance.choice(originals[entry.case_id]),
                Place(model_id, entry.family, entries[-1].case_id),
            )
            tree, path = trees[original].model_copy(update=place._asdict()), large.tree_path(place)
            (path.parent / f"{place.name}.frames").mkdir(parents=True)
            for name in files[original]:  # Linked, or 60,000 rollouts would take 60 GB.
                os.link(small.tree_path(original).parent / name, path.parent / f"{place.name}.frames" / name.name)
            path.write_text(to_json(tree).replace(f'"{original.name}.frames/', f'"{place.name}.frames/'), "utf-8")
            path.with_name(f"{place.name}.scores.json").write_text(to_json(score_file(tree)), "utf-8")
    roster = roster.over(entries, {model_id: {entry.case_id: [1] for entry in entries} for model_id in model_ids})
    large.roster_path.write_text(to_json(roster), "utf-8")
    return roster
