"""A run's report."""

from collections.abc import Mapping
from pathlib import Path

from harness_agent.files import write_atomically
from harness_agent.leaderboard import Summary
from harness_agent.report.page import Table, document
from harness_agent.results import ModelResults
from harness_agent.store import Roster, RunFolder


def write_report(run: RunFolder, roster: Roster, results: Mapping[str, ModelResults], summary: Summary) -> Path:
    """Bring `<run>/report` up to date, and give the path of the page to open."""
    index = run.path / "report" / "index.html"
    rows = [[row.model_id, row.overall_macro] for row in summary.leaderboard]
    write_atomically(index, document("Leaderboard", [Table(["Model", "Overall"], rows)]))
    return index
