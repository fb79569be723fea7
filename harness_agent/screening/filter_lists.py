"""The accepted and rejected lists as files: JSON for programs, and CSV for spreadsheets."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from harness_agent.errors import InputError
from harness_agent.files import read_bytes, set_aside, write_atomically
from harness_agent.tables import as_cell

if TYPE_CHECKING:
    from harness_agent.screening.filtering import Filtered, Verdict

_COLUMNS = ("path", "score", "faults", "reasons", "advice", "minor_faults", "model_id", "case_id", "sample")
_SCHEMA = "harnesseval.filter"
_MOST_EXPLAINED = 5
"""Reasons in a cell. The JSON has them all."""


def write_lists(filtered: "Filtered") -> None:
    for name, verdicts in (("accepted", filtered.accepted), ("rejected", filtered.rejected)):
        twins = [filtered.output_root / f"{name}{suffix}" for suffix in (".json", ".csv")]
        if not _is_ours(twins[0]):
            set_aside(*twins)
        videos = [asdict(verdict) for verdict in verdicts]
        document = {"schema_version": _SCHEMA, "rules": asdict(filtered.rules), "videos": videos}
        # As ASCII, which also carries a file name that isn't UTF-8.
        write_atomically(twins[0], json.dumps(document, indent=1, default=str) + "\n")
        write_atomically(twins[1], _csv(verdicts).encode(errors="backslashreplace"))


def _is_ours(path: Path) -> bool:
    with suppress(InputError):
        return _SCHEMA.encode() in read_bytes(path)[:100]
    return False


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
