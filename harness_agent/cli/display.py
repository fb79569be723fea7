"""Terminal output. Names and reasons are printed as text, never read as markup."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Column, Table
from rich.text import Text
from rich.tree import Tree

from harness_agent.evidence import EvidenceTree, FindingNode, FrameLeaf, QuestionNode, Role
from harness_agent.leaderboard import Summary
from harness_agent.tables import count_gaps, family_title, figure

if TYPE_CHECKING:
    from harness_agent.audit.run import AuditReport
    from harness_agent.judge.ledger import Usage

_out = Console(markup=False, emoji=False, highlight=False)
_err = Console(markup=False, emoji=False, highlight=False, stderr=True)
_PIPED_WIDTH = 160


def _text(words: str, style: str = "") -> Text:
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", words), style)


def say(message: str) -> None:
    _out.print(_text(message), soft_wrap=True)


def error(message: str) -> None:
    _err.print(Text("error: ", "bold red") + _text(message), soft_wrap=True)


def outcome(problems: Sequence[str], success: str = "") -> int:
    """Print the problems, or else the message of success, and give the exit status."""
    for problem in problems:
        error(problem)
    if success and not problems:
        say(success)
    return int(bool(problems))


class Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _err.print(Text("warning: ", "yellow") + _text(record.getMessage()), soft_wrap=True)


@contextmanager
def progress(doing: str) -> Iterator[Callable[[int, int], None]]:
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "elapsed,", TimeRemainingColumn(), "left"
    with Progress(doing, *columns, console=_err, speed_estimate_period=600) as bar:
        task = bar.add_task(doing, visible=False)
        yield lambda done, total: bar.update(task, completed=done, total=total, visible=bool(total))


def _print(renderable: Table | Tree) -> None:
    console = _out if _out.is_terminal else Console(width=_PIPED_WIDTH)
    console.print(renderable)


def leaderboard(summary: Summary) -> None:
    families, gaps = summary.common_case_counts, any(row.gaps for row in summary.leaderboard)
    narrow = _out.is_terminal and _out.width < 30 + 12 * len(families)
    titles = ["Overall", *(family_title(family)[: 6 if narrow else None] for family in families)]
    table = Table(
        "#",
        Column("Model", overflow="fold"),
        *(Column(title, no_wrap=True) for title in titles),
        *["Gaps"] * gaps,
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
        title=_text(f"Plan {summary.plan}, basis {summary.basis}"),
        caption="A model with gaps is ranked only in the families that it has complete." if gaps else None,
    )
    for row in summary.leaderboard:
        scores = [figure(row.family_scores[f], None if narrow else row.family_ranks[f]) for f in families]
        table.add_row(
            str(row.rank or "-"), _text(row.model_id), figure(row.overall_macro), *scores, *[count_gaps(row)] * gaps
        )
    _print(table)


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


def _scored(value: float | None, words: str) -> Text:
    colour = "dim" if value is None else "green" if value >= 0.8 else "yellow" if value >= 0.5 else "red"
    return Text.assemble(("none" if value is None else f"{value:.2f}", f"bold {colour}"), " ", _text(words))


def evidence(tree: EvidenceTree) -> None:
    """Core skills in full; the others only where they found a fault."""
    top = Tree(_scored(tree.root.score, f"{tree.model_id} on {tree.case_id}: {tree.root.reasoning}"))
    for skill in sorted(tree.root.skills, key=lambda skill: (skill.role != Role.CORE, skill.score or 0)):
        branch = top.add(_scored(skill.score, f"{skill.id} ({skill.role})"))
        for question in skill.questions:
            if skill.role == Role.CORE or any(finding.fault for finding in question.findings):
                _add_question(branch, question)
    _print(top)


def _add_question(branch: Tree, question: QuestionNode) -> None:
    twig = branch.add(_scored(question.value, question.text + " (gate)" * question.gate))
    if not question.findings:
        twig.add(_text(question.reasoning, "dim"))
    for finding in question.findings:
        twig.add(_finding(finding))


def _finding(finding: FindingNode) -> Text:
    if finding.pruned:
        return _text(f"Pruned: {finding.reasoning} {finding.pruned.reason}", "dim")
    leaves = [f"frame at {leaf.time:.1f} s" if isinstance(leaf, FrameLeaf) else leaf.tool for leaf in finding.evidence]
    support = _text(f" [confidence {finding.confidence:.2f}; {', '.join(dict.fromkeys(leaves))}]", "dim")
    return Text.assemble(_text(f"{finding.fault}: " if finding.fault else "", "red"), _text(finding.reasoning), support)


def audit(report: "AuditReport") -> None:
    table = Table("Test", "Skill", "Target", "Passed", "Worst", "", box=box.SIMPLE_HEAD)
    for row in report.rows:
        verdict = Text("met", "green") if row.met else Text("MISSED", "bold red")
        verdict = verdict if row.required else Text("reported only", "dim")
        passed = f"{row.trials - len(row.misses)}/{row.trials}"
        table.add_row(_text(row.test), _text(row.skill), _text(row.bound), passed, f"{row.worst:.3f}", verdict)
    _print(table)
    for row in report.rows:
        for miss in row.misses:
            say(f"Missed by {row.skill}: {miss}")
    outcome(report.errors)
