"""What every command leaves in its run folder: a summary, per-item results, a Markdown report and a page."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from harness_agent.bootstrap import Interval
from harness_agent.errors import InputError
from harness_agent.files import read_json, to_json, write_atomically
from harness_agent.report.page import Block, Estimate, Heading, Table, document
from harness_agent.store import RunFolder
from harness_agent.tables import as_markdown

Summary = dict[str, Any]
_WRITTEN = "items.jsonl", "RESULTS.md", "index.html", "transcript.jsonl"


@dataclass(frozen=True)
class Outcome:
    summary: Summary
    headline: Table
    verdicts: Sequence[str]
    """The findings in words."""
    page: Path
    problems: Sequence[str] = ()
    """Why the run is not whole, if running it again could mend that."""


@contextmanager
def run_folder(root: Path, command: str) -> Iterator[None]:
    """Holds the folder, unless that would overwrite the results of another kind of run."""
    if (path := root / "summary.json").exists():
        earlier = read_json(path)
        if not isinstance(earlier, dict) or earlier.get("command") != command:
            raise InputError(f"{root} holds the results of another command; choose another --run-root")
    elif not (root / "logs" / ".lock").exists():  # No command has begun here.
        theirs = [name for name in _WRITTEN if (root / name).exists()]
        if theirs:
            raise InputError(f"{root} holds {theirs[0]}, which would be replaced; choose another --run-root")
    with RunFolder(root).locked():
        yield


def json_line(row: object) -> str:
    return json.dumps(to_jsonable_python(row, inf_nan_mode="null", fallback=str), ensure_ascii=False) + "\n"


def estimate(value: float | None, interval: Interval | None) -> Estimate | float | None:
    return Estimate(value, *interval) if value is not None and interval else value


def publish(
    root: Path,
    title: str,
    summary: Summary,
    rows: Iterable[Mapping[str, Any]],
    verdicts: Sequence[str],
    headline: Table,
    details: Sequence[Block],
    problems: Sequence[str] = (),
) -> Outcome:
    verdicts = [*verdicts, *_as_judge(summary.get("model"))]
    notes = [f"Note: {note}" for note in (*problems, *summary["notes"])]
    blocks = [*verdicts, headline, *notes, *details]
    write_atomically(root / "items.jsonl", "".join(map(json_line, rows)))
    write_atomically(root / "RESULTS.md", _markdown(title, blocks))
    write_atomically(root / "index.html", document(title, blocks))
    write_atomically(root / "summary.json", to_json(summary))
    return Outcome(summary, headline, verdicts, root / "index.html", problems)


def cells(table: Table) -> list[list[str]]:
    def written(cell: str | float | Estimate | None) -> str:
        if isinstance(cell, Estimate):
            return f"{written(cell.value)} [{written(cell.low)}, {written(cell.high)}]"
        return "-" if cell is None else cell if isinstance(cell, str) else f"{cell:.{table.decimals}f}"

    return [list(map(written, row)) for row in table.rows]


def _as_judge(model: Summary | None) -> list[str]:
    if not (result := model and model["as_judge"]):
        return []
    if result["passed"] is None:
        return [f"Whether it would make a good judge is not known. {result['problem']}"]
    verdict = (
        "passes the controls, so eval would use it"
        if result["passed"]
        else "fails the controls, so eval wouldn't use it"
    )
    return [f"As a judge of world models it {verdict}: {result['right']} of {result['asked']} right."]


def _markdown(title: str, blocks: Sequence[Block]) -> str:
    parts = [f"# {as_markdown(title)}"]
    for block in blocks:
        if isinstance(block, Table):
            rows = [block.columns, ["---"] * len(block.columns), *cells(block)]
            parts.append("\n".join(f"| {' | '.join(map(as_markdown, row))} |" for row in rows))
        elif isinstance(block, Heading):
            parts.append(f"## {as_markdown(block.text)}")
        elif isinstance(block, str):
            parts.append(as_markdown(block))
    return "\n\n".join(parts) + "\n"
