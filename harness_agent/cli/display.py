"""Terminal output. Names and reasons are printed as text, never read as markup."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Column, Table
from rich.text import Text
from rich.tree import Tree

if TYPE_CHECKING:
    from harness_agent.audit.run import AuditReport
    from harness_agent.judge.ledger import Usage

_out = Console(markup=False, emoji=False, highlight=False)
_err = Console(markup=False, emoji=False, highlight=False, stderr=True)
_PIPED_WIDTH = 160


def text(words: str, style: str = "") -> Text:
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", words), style)


def count(number: int, thing: str) -> str:
    return f"{number} {thing}{'s' * (number != 1)}"


def say(message: str) -> None:
    _out.print(text(message), soft_wrap=True)


def error(message: str) -> None:
    _err.print(Text("error: ", "bold red") + text(message), soft_wrap=True)


def outcome(problems: Sequence[str], success: str = "") -> int:
    """Print the problems, or else the message of success, and give the exit status."""
    for problem in problems:
        error(problem)
    if success and not problems:
        say(success)
    return int(bool(problems))


class Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith("huggingface_hub"):  # It has printed this itself.
            return
        _err.print(Text("warning: ", "yellow") + text(record.getMessage()), soft_wrap=True)


@contextmanager
def stages() -> Iterator[Callable[[str, int, int], None]]:
    """One bar for work in several stages, each of which says what it is doing."""
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "elapsed,", TimeRemainingColumn(), "left"
    with Progress("{task.description}", *columns, console=_err, speed_estimate_period=600) as bar:
        task = bar.add_task("", visible=False)
        yield lambda doing, done, total: bar.update(
            task, description=doing, completed=done, total=total, visible=bool(total)
        )


@contextmanager
def progress(doing: str) -> Iterator[Callable[[int, int], None]]:
    with stages() as advance:
        yield lambda done, total: advance(doing, done, total)


def render(renderable: Table | Tree) -> None:
    console = _out if _out.is_terminal else Console(width=_PIPED_WIDTH)
    console.print(renderable)


def table(columns: Mapping[str, Sequence[str]]) -> None:
    """Each column's cells, by its title. A blank column is left out, and long names fold before figures do."""
    shown = {title: cells for title, cells in columns.items() if any(cells)}
    heads = [Column(text(title), overflow="fold", no_wrap=max(map(len, shown[title])) <= 14) for title in shown]
    grid = Table(*heads, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for cells in zip(*shown.values(), strict=True):
        grid.add_row(*map(text, cells))
    render(grid)


def fits(columns: Mapping[str, Sequence[str]]) -> bool:
    """Whether `table` would show them with nothing folded."""
    needed = sum(2 + max(map(len, [title, *cells])) for title, cells in columns.items() if any(cells))
    return needed <= (_out.width if _out.is_terminal else _PIPED_WIDTH)


def usage(spent: "Usage | None") -> None:
    if spent:
        guessed = f" The tokens of {spent.estimated_calls} calls are estimates." * bool(spent.estimated_calls)
        say(f"The judge took {_cost(spent)}; {spent.cached_replies} more replies came from the cache.{guessed}")


def estimate(expected: "Usage") -> None:
    say(f"The judge would take about {_cost(expected)}.")
    say("A rollout that fails a measured gate costs nothing. Tool calls, closer looks and retries each add a call.")


def _cost(amount: "Usage") -> str:
    tokens = f"{amount.tokens_in:,} tokens in and {amount.tokens_out:,} out"
    return f"{amount.calls:,} calls, {amount.images:,} pictures, {tokens}"


def audit(report: "AuditReport") -> None:
    table = Table("Test", "Skill", "Target", "Passed", "Worst", "", box=box.SIMPLE_HEAD)
    for row in report.rows:
        verdict = Text("met", "green") if row.met else Text("MISSED", "bold red")
        verdict = verdict if row.required else Text("reported only", "dim")
        passed = f"{row.trials - len(row.misses)}/{row.trials}"
        table.add_row(text(row.test), text(row.skill), text(row.bound), passed, f"{row.worst:.3f}", verdict)
    render(table)
    for row in report.rows:
        for miss in row.misses if row.target != "unclaimed faults" else ():
            say(f"Missed by {row.skill}: {miss}")
    outcome(report.errors)
