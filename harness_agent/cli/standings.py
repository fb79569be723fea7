"""A leaderboard in the terminal."""

from harness_agent import tables
from harness_agent.cli import display
from harness_agent.rankings.leaderboard import Summary


def leaderboard(summary: Summary) -> None:
    rows = summary.leaderboard
    names = {"#": [str(row.rank or "-") for row in rows], "Model": [row.model_id for row in rows]}
    overall = {
        "Overall": [tables.figure(row.overall_macro) for row in rows],
        "95% interval": [tables.span(row.overall_interval) for row in rows],
        "Tied": [tables.tie(row) for row in rows],
    }
    families = {
        tables.family_title(family): [tables.family_figure(row, family) for row in rows]
        for family in summary.common_case_counts
    }
    rest = {
        "Clip": [tables.clip_length(row) for row in rows],
        "Samples": [tables.sample_counts(row) for row in rows] if tables.has_samples(summary) else [],
        "Gaps": [tables.count_gaps(row) for row in rows],
    }
    display.say(f"Plan {summary.plan}, basis {summary.basis}")
    if display.fits(whole := names | overall | families | rest):
        display.table(whole)
    else:
        display.table(names | overall | rest)
        if not display.fits(names | families):
            families = {title[:6]: [cell.split()[0] for cell in cells] for title, cells in families.items()}
        display.table(names | families)
    for note in tables.legend(summary):
        display.say(note)
