"""The tables and plots of `video-llm score`, made from its summary."""

from typing import Any

from harness_agent.report.page import Block, Heading, Table
from harness_agent.video_llm.output import Summary, estimate

_SHOWN_LETTERS = 240


def describe(summary: Summary) -> tuple[list[str], Table, list[Block]]:
    """The verdicts, the headline table and the details."""
    counts = summary["counts"]
    usual = ["scored"] if counts["scored"] else ["right", "wrong"]
    statuses = [*usual, "unparsed", "missing", "failed"]
    verdict = f"Of {counts['items']:,} items: {', '.join(f'{counts[status]:,} {status}' for status in statuses)}."
    rows = [(name, value, summary["intervals"][name]) for name, value in summary["metrics"].items()]
    headline = Table(["Metric", "Value [95% interval]"], [[name, estimate(*figure)] for name, *figure in rows], 4)
    details: list[Block] = []
    by_type = summary["by_type"] | {f"{name} (pooled)": part for name, part in summary["by_group"].items()}
    for title, parts in (("Question type", by_type), ("Video length", summary["by_length"])):
        if parts:
            details += [Heading(f"By {title.lower()}"), _parts(title, parts | {"all (pooled)": summary}, statuses)]
    if confusions := summary["confusions"]:
        given = list(next(iter(confusions.values())))
        tallies = [[truth, *map(float, own.values())] for truth, own in confusions.items()]
        most = max(max(own.values()) for own in confusions.values())
        details += [Heading("Option confusions"), Table(["Right option", *given], tallies, 0, heat=(0, most))]
    if reasons := summary["unparsed_reasons"]:
        details += [
            Heading("Unparsed replies"),
            Table(["Reason", "Replies"], [list(own) for own in reasons.items()], 0),
        ]
    if worst := summary["worst"]:
        metric = next(iter(worst[0]["metrics"]))
        texts = [name for name in ("id", "status", "question", "reference", "reply") if any(row[name] for row in worst)]
        shown = [[*(_short(row[name]) for name in texts), row["metrics"][metric]] for row in worst]
        details += [Heading("The worst items"), Table([*map(str.capitalize, texts), metric], shown)]
    if summary["methods"]:
        details += [Heading("Methods"), *(f"{name}: {method}." for name, method in summary["methods"].items())]
    return [verdict], headline, details


def _parts(title: str, parts: Summary, statuses: list[str]) -> Table:
    names = list(next(iter(parts.values()))["metrics"])
    rows = [
        [name, *(estimate(part["metrics"][own], part["intervals"][own]) for own in names)]
        + [str(part["counts"][status]) for status in ("items", *statuses)]
        for name, part in parts.items()
    ]
    return Table([title, *names, "Items", *map(str.capitalize, statuses)], rows)


def _short(value: Any) -> str:
    text = "; ".join(map(str, value)) if isinstance(value, list) else str("" if value is None else value)
    return text[:_SHOWN_LETTERS] + "…" * (len(text) > _SHOWN_LETTERS)
