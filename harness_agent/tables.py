"""A summary as the files that people and scripts read: JSON, CSV and Markdown."""

import csv
import io
import re
from collections import Counter

from harness_agent.bootstrap import Interval
from harness_agent.files import to_json
from harness_agent.rankings.leaderboard import Standing, Summary
from harness_agent.sources import source_digest
from harness_agent.taxonomy import LEADERBOARD_COLUMNS, Family


def summary_files(summary: Summary) -> dict[str, str]:
    """The text of each file, by its name."""
    return {
        "summary.json": to_json(summary),
        "leaderboard_latest.json": to_json(summary),
        "leaderboard_latest.csv": _csv(summary),
        "LEADERBOARD.md": _markdown(summary),
    }


def tables_version() -> str:
    """Of the code that works out and words those files."""
    return source_digest(__name__)


def family_title(family: Family) -> str:
    return LEADERBOARD_COLUMNS.get(family, "_no action").partition("_")[2].capitalize()


def figure(score: float | None) -> str:
    return "-" if score is None else f"{score:.3f}"


def family_figure(row: Standing, family: Family) -> str:
    if not (ranks := row.family_rank_ranges[family]):
        return "-"
    return f"{figure(row.family_scores[family])} #{row.family_ranks[family]}" + "=" * (ranks[0] < ranks[1])


def span(interval: Interval | None, form: str = ".2f") -> str:
    return "-" if interval is None else f"{interval[0]:{form}} to {interval[1]:{form}}"


def tie(row: Standing) -> str:
    """The ranks that the model may truly hold, if that is more than one."""
    return "{}-{}".format(*row.rank_range) if row.rank_range and row.tied_with else ""


def clip_length(row: Standing) -> str:
    return "-" if row.clip_seconds is None else f"{row.clip_seconds:.1f} s" + " !" * row.unequal_length


def sample_counts(row: Standing) -> str:
    return "-".join(map(str, dict.fromkeys(row.samples_range or "-"))) + " !" * row.unequal_samples


def has_samples(summary: Summary) -> bool:
    return any(row.unequal_samples or row.samples_range not in (None, (1, 1)) for row in summary.leaderboard)


def legend(summary: Summary) -> list[str]:
    """What a reader needs beside a table of these cells."""
    rows = summary.leaderboard
    ties = "Ranks go by score. Tied gives the ranks that a model may truly hold, and = marks a tie in a family. "
    marks = " ! marks what is unequal." * any(row.unequal_length or row.unequal_samples for row in rows)
    return [ties * (len(rows) > 1) + "Clip is the mean length." + marks, *summary.notes]


def count_gaps(row: Standing) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in sorted(Counter(gap.kind for gap in row.gaps).items()))


def as_cell(text: str) -> str:
    """A spreadsheet would run text such as `=cmd()` as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _csv(summary: Summary) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    figures = ["overall", "observation_quality", "observation_physical_plausibility", *LEADERBOARD_COLUMNS.values()]
    doubts = ["overall_low", "overall_high", "best_rank", "worst_rank"]
    habits = ["clip_seconds", "unequal_length", "rollouts", "unequal_samples"]
    writer.writerow(["model", *figures, "rank", "scored", "gaps", "basis", *doubts, *habits])
    for row in summary.leaderboard:
        name = as_cell(row.model_id)
        macros = [row.overall_macro, row.observation_quality_macro, row.observation_physical_plausibility_macro]
        families = [row.family_scores.get(family) for family in LEADERBOARD_COLUMNS]
        writer.writerow(
            [
                *(name, *macros, *families, row.rank, sum(row.coverage.values()), len(row.gaps), summary.basis),
                *(row.overall_interval or (None, None)),
                *(row.rank_range or (None, None)),
                *(row.clip_seconds, row.unequal_length, row.rollouts, row.unequal_samples),
            ]
        )
    return text.getvalue()


def _markdown(summary: Summary) -> str:
    families = summary.common_case_counts
    titles = [f"{family_title(family)} ({count})" for family, count in families.items()]
    sampled = has_samples(summary)
    header = ["Rank", "Tied", "Model", "Overall", "95% interval", "Quality", "Plausibility", *titles, "Clip"]
    header += ["Samples"] * sampled + ["Gaps"]
    table = [header, ["---"] * len(header)]
    gaps, groups, modes = [], [], []
    for row in summary.leaderboard:
        model = as_markdown(row.model_id)
        cells = [str(row.rank or "-"), tie(row), model, figure(row.overall_macro), span(row.overall_interval)]
        cells += map(figure, (row.observation_quality_macro, row.observation_physical_plausibility_macro))
        cells += [family_figure(row, family) for family in families]
        table.append([*cells, clip_length(row), *[sample_counts(row)] * sampled, count_gaps(row)])
        if commonest := ", ".join(f"{as_markdown(mode.name)} ({mode.count})" for mode in row.failure_modes):
            modes.append(f"- {model}, of {row.rollouts} rollouts: {commonest}")
        gaps += [f"- {model}, {as_markdown(gap.case_id)}: {as_markdown(gap.reason)}" for gap in row.gaps]
        groups += [
            f"- {model}, {as_markdown(g.group_id)}: {g.verdict.replace('_', ' ')}" for g in row.counterfactual_groups
        ]
    parts = [
        "# Leaderboard",
        f"Plan {as_markdown(summary.plan)}, basis {summary.basis}. Each family's heading gives its number of cases.",
        "\n".join(f"| {' | '.join(cells)} |" for cells in table),
        *legend(summary),
    ]
    for title, lines in (("Commonest failure modes", modes), ("Gaps", gaps), ("Counterfactual groups", groups)):
        parts += [f"## {title}", "\n".join(lines)] if lines else []
    return "\n\n".join(parts) + "\n"


def as_markdown(text: str) -> str:
    """Escape whatever Markdown or HTML would act on. An underscore inside a word is inert."""
    escaped = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
