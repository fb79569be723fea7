"""The tables and plots of `video-llm describe`, made from its summary."""

from harness_agent.report.page import Block, Chart, Curve, Estimate, Heading, Table
from harness_agent.video_llm.output import Summary, estimate


def describe(summary: Summary) -> tuple[list[str], Table, list[Block]]:
    """The verdicts, the headline table and the details."""
    ranking, judges, agreement = summary["ranking"], summary["judges"], summary["agreement"]
    clips = f" on {summary['clips']:,} clips" if "clips" in summary else ""
    verdicts = [
        f"Ranked{clips} by {', '.join(judges)}. The most Borda points possible are {len(judges) * (len(ranking) - 1)}."
    ]
    if agreement["mean_tau"] is not None:
        verdicts.append(
            f"The judges agree with a mean Spearman of {agreement['mean_spearman']:.4f}, a mean Kendall tau of "
            f"{agreement['mean_tau']:.4f} and a Kendall W of {agreement['kendall_w']:.4f}."
        )
    columns = ["Rank", "Model", "Borda", "Mean HM", "Coarse", "Fine F1"]
    rows = list(map(_cells, ranking))
    if (bootstrap := summary["bootstrap"]) and len(ranking) > 1:
        resamples = f"{bootstrap['resamples']:,} resamples of the clips"
        verdicts.append(f"Over {resamples}, the mean tau with this ranking is {bootstrap['mean_tau']:.4f}.")
        columns += ["95% ranks", "Rank holds"]
        for cells, row in zip(rows, ranking, strict=True):
            cells += ["-".join(map(str, dict.fromkeys(row["rank_interval"]))), f"{row['rank_holds']:.1%}"]
    details: list[Block] = [Heading("Mean HM by judge"), _by_judge(summary, "hm_by_judge", 4)]
    if len(ranking) > 1:
        ranks = [row["rank"] for row in ranking]
        curves = [Curve(judge, ranks, [row["hm_by_judge"][judge] for row in ranking]) for judge in judges]
        details.append(Chart("A line that rises is a judge that disagrees", "Borda rank", "Mean HM", curves))
    if pairs := [[*pair["judges"], pair["spearman"], pair["tau"]] for pair in agreement["pairs"]]:
        details += [
            Heading("Agreement between judges"),
            Table(["Judge", "Other judge", "Spearman", "Kendall tau-b"], pairs),
        ]
    if "clips" in summary:
        gaps = [[row["model"], *(len(row[kind]) for kind in ("missing", "failed", "empty"))] for row in ranking]
        details += [
            Heading("Gaps"),
            "An empty description scores 0.",
            Table(["Model", "Missing", "Failed", "Empty"], gaps, 0),
        ]
        details += [Heading("Descriptions past each judge's window"), _by_judge(summary, "past_window", 0)]
        details.append(f"Sentences are split by {summary['splitter']}.")
    return verdicts, Table(columns, rows, 4), details


def _cells(row: Summary) -> list[str | float | Estimate | None]:
    mean = estimate(row["mean_hm"], row["mean_hm_interval"])
    return [str(row["rank"]), row["model"], f"{row['borda']:g}", mean, row["mean_coarse"], row["mean_fine_f1"]]


def _by_judge(summary: Summary, field: str, decimals: int) -> Table:
    rows = [[row["model"], *row[field].values()] for row in summary["ranking"]]
    return Table(["Model", *summary["judges"]], rows, decimals)
