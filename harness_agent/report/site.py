"""A run's report: one page with every score, which loads a rollout's evidence when it is opened."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from harness_agent.evidence import FAULT_BELOW
from harness_agent.failure_modes import mode_of
from harness_agent.files import write_atomically
from harness_agent.rankings.leaderboard import Summary
from harness_agent.report.page import page, static
from harness_agent.report.rollout_data import write_rollouts
from harness_agent.results import ModelResults
from harness_agent.store import Place, Roster, RunFolder
from harness_agent.tables import family_title

_SCRIPTS = "run.js", "leaderboard.js", "cases.js", "tree.js", "player.js", "rollout.js", "main.js"
_Sample = tuple[int, str | None, float | None, str | None]
"""Its number, the stem of its data file, its final score and its worst fault. A run may have 60,000, so no keys."""


def report_path(run: RunFolder) -> Path:
    return run.path / "report" / "index.html"


def write_report(run: RunFolder, roster: Roster, results: Mapping[str, ModelResults], summary: Summary) -> Path:
    """Bring the report up to date, and give the path of the page to open."""
    index = report_path(run)
    stems = write_rollouts(run, roster, index.with_name("data"))
    rollouts = {model_id: list(_samples(roster, model_id, results[model_id], stems)) for model_id in roster.missing}
    names = {fault for cases in rollouts.values() for samples in cases for *_, fault in samples if fault}
    names |= {mode.name for row in summary.leaderboard for mode in row.failure_modes}
    data = {
        "summary": summary,
        "cases": [(entry.case_id, entry.family) for entry in roster.cases],
        "rollouts": list(rollouts.items()),
        "families": {family: family_title(family) for family in summary.common_case_counts},
        "modes": [(name, mode_of(name).title, mode_of(name).description) for name in sorted(names)],
        "fault_below": FAULT_BELOW,
    }
    html = page("harnesseval report", data, static(*_SCRIPTS), static("report.css"), loads_scripts=True)
    write_atomically(index, html)
    return index


def _samples(
    roster: Roster, model_id: str, results: ModelResults, stems: Mapping[Place, str]
) -> Iterator[list[_Sample]]:
    """One list for each of the roster's cases."""
    for entry, places in roster.rollouts(model_id):
        scored = results[entry.case_id]
        if isinstance(scored, list):
            yield [
                (place.sample, stems.get(place), result.final, result.faults[0].name if result.faults else None)
                for place, result in zip(places, scored, strict=True)
            ]
        else:
            yield [(place.sample, stems.get(place), None, None) for place in places]
