"""A summary as the files that people and scripts read: JSON, CSV and Markdown."""

import csv
import io
import re
from collections import Counter

from harness_agent.files import to_json
from harness_agent.leaderboard import Standing, Summary
from harness_agent.taxonomy import LEADERBOARD_COLUMNS, Family


def summary_files(summary: Summary) -> dict[str, str]:
    """The text of each file, by its name."""
    return {
        "summary.json": to_json(summary),
        "leaderboard_latest.json": to_json(summary),
        "leaderboard_latest.csv": _csv(summary),
        "LEADERBOARD.md": _markdown(summary),
    }


def family_title(family: Family) -> str:
    return LEADERBOARD_COLUMNS.get(family, "_no action").partition("_")[2].capitalize()


def figure(score: float | None, rank: int | None = None) -> str:
    return "-" if score is None else f"{score:.3f}" + (f" #{rank}" if rank else "")


def count_gaps(row: Standing) -> str:
    return ", ".join(f"{count} {kind}" for kind, count in sorted(Counter(gap.kind for gap in row.gaps).items()))


def _csv(summary: Summary) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    figures = ["overall", "observation_quality", "observation_physical_plausibility", *LEADERBOARD_COLUMNS.values()]
    writer.writerow(["model", *figures, "rank", "scored", "gaps", "basis"])
    for row in summary.leaderboard:
        # A spreadsheet would run a name such as `=cmd()` as a formula.
        name = f"'{row.model_id}" if row.model_id.lstrip().startswith(("=", "+", "-", "@")) else row.model_id
        macros = [row.overall_macro, row.observation_quality_macro, row.observation_physical_plausibility_macro]
        families = [row.family_scores.get(family) for family in LEADERBOARD_COLUMNS]
        writer.writerow([name, *macros, *families, row.rank, sum(row.coverage.values()), len(row.gaps), summary.basis])
    return text.getvalue()


def _markdown(summary: Summary) -> str:
    families = summary.common_case_counts
    titles = [f"{family_title(family)} ({count})" for family, count in families.items()]
    header = ["Rank", "Model", "Overall", "Quality", "Plausibility", *titles, "Gaps"]
    table = [header, ["---"] * len(header)]
    gaps, groups = [], []
    for row in summary.leaderboard:
        model = _as_text(row.model_id)
        macros = [row.overall_macro, row.observation_quality_macro, row.observation_physical_plausibility_macro]
        cells = [figure(row.family_scores[family], row.family_ranks[family]) for family in families]
        table.append([str(row.rank or "-"), model, *map(figure, macros), *cells, count_gaps(row)])
        gaps += [f"- {model}, {_as_text(gap.case_id)}: {_as_text(gap.reason)}" for gap in row.gaps]
        groups += [
            f"- {model}, {_as_text(g.group_id)}: {g.verdict.replace('_', ' ')}" for g in row.counterfactual_groups
        ]
    parts = [
        "# Leaderboard",
        f"Plan {_as_text(summary.plan)}, basis {summary.basis}. Each family's heading gives its number of cases. "
        "A model with gaps has no overall score, and is ranked only in the families that it has complete.",
        "\n".join(f"| {' | '.join(cells)} |" for cells in table),
    ]
    for title, lines in (("Gaps", gaps), ("Counterfactual groups", groups)):
        parts += [f"## {title}", "\n".join(lines)] if lines else []
    return "\n\n".join(parts) + "\n"


def _as_text(text: str) -> str:
    """Escape whatever Markdown or HTML would act on. An underscore inside a word is inert."""
    escaped = re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
