"""The accepted and rejected lists as files: JSON for programs, and CSV for spreadsheets."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from harness_agent.files import write_atomically
from harness_agent.tables import as_cell

if TYPE_CHECKING:
    from harness_agent.screening.filtering import Filtered, Verdict

_COLUMNS = ("path", "score", "faults", "reasons", "advice", "minor_faults", "model_id", "case_id", "sample")
_MOST_EXPLAINED = 5
"""Reasons in a cell. The JSON has them all."""


def write_lists(filtered: "Filtered") -> None:
    for name, verdicts in (("accepted", filtered.accepted), ("rejected", filtered.rejected)):
        videos = [asdict(verdict) for verdict in verdicts]
        document = {"schema_version": "harnesseval.filter", "rules": asdict(filtered.rules), "videos": videos}
        # As ASCII, which also carries a file name that isn't UTF-8.
        write_atomically(filtered.output_root / f"{name}.json", json.dumps(document, indent=1, default=str) + "\n")
        write_atomically(filtered.output_root / f"{name}.csv", _csv(verdicts).encode(errors="backslashreplace"))


def _csv(verdicts: Sequence["Verdict"]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    for verdict in verdicts:
        told = (verdict.reasons or verdict.notes)[:_MOST_EXPLAINED]
        words = (
            _joined(" ", (reason.name for reason in verdict.reasons)),
            _joined(" | ", (reason.reason for reason in told)),
            _joined(" | ", (reason.advice for reason in told)),
            _joined(" ", (note.name for note in verdict.notes)),
            verdict.model_id,
            verdict.case_id,
        )
        writer.writerow([as_cell(str(verdict.path)), verdict.score, *map(as_cell, words), verdict.sample])
    return text.getvalue()


def _joined(separator: str, parts: Iterable[str]) -> str:
    return separator.join(dict.fromkeys(parts))
