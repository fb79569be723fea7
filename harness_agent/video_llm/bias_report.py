"""The tables and plots of `video-llm bias`, made from its summary."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from harness_agent.report.page import Block, Chart, Curve, Heading, Table
from harness_agent.video_llm.curves import FIGURES
from harness_agent.video_llm.output import Summary

_TITLES = ["Pmean", "Pran", "Pvar", "Pbs"]
_PATTERNS = {
    "head": "it does better near the start",
    "tail": "it does better near the end",
    "U": "it does worse in the middle",
    "arch": "it does better in the middle",
    "uneven": "some positions differ",
}
_NOISY_RANGE = 8
"""Chance gives ten positions such a range once their variance passes the limit for a straight line."""
_X, _Y = "Probe's place in the context, %", "Relative score"


def describe(summary: Summary) -> tuple[list[str], Table, list[Block]]:
    """The verdicts, the headline table and the details."""
    runs, details = [summary, *summary["compared"]], list[Block]()
    names = _names(runs)
    rows = [
        [*[name] * (len(runs) > 1), curve["task"], curve["context"], *_cells(curve)]
        for name, run in zip(names, runs, strict=True)
        for curve in run["curves"]
    ]
    columns = [
        *["Run"] * (len(runs) > 1),
        "Task",
        "Context",
        "Items",
        "Baseline",
        *_TITLES,
        "CM",
        "Shape",
        "Beyond noise",
    ]
    if compared := [chart for task in ("choice", "describe") for chart in _compared(names, runs, task)]:
        details += [Heading("Runs compared"), *compared]
    for task in dict.fromkeys(curve["task"] for curve in summary["curves"]):
        details += _task(summary, [curve for curve in summary["curves"] if curve["task"] == task])
    return _verdicts(summary), Table(columns, rows, 2), details


def _verdicts(summary: Summary) -> list[str]:
    metrics, noise = summary["metrics"], summary["noise"]
    if metrics["rs"] is None:
        return ["The model scores 0 on the probes alone, so its relative scores and its shape are undefined."]
    where = "" if summary["context"] == "saved" else f", in {summary['context']}"
    shape = f"On the {summary['task']} task{where}, the shape is: {metrics['shape']}."
    if metrics["shape"] == "Volatile" and noise["p_ran_by_chance"] > _NOISY_RANGE:
        shape += " With so few items, noise alone gives that shape."
    chance = f"Pran is {metrics['p_ran']:.1f}, and chance alone gives up to {noise['p_ran_by_chance']:.1f}"
    if noise["exceeds"]:
        patterns = ", and ".join(_PATTERNS[name] for name in noise["patterns"])
        found = f"The bias exceeds sampling noise (p = {noise['p_value']:.3f}): {patterns}."
    else:
        found = f"No bias is shown beyond sampling noise (p = {noise['p_value']:.2f}), whatever the shape."
    return [shape, f"{found} {chance} in {1 - noise['level']:.0%} of runs."]


def _cells(curve: Summary) -> list[str | float | None]:
    metrics, noise = curve["metrics"], curve["noise"]
    beyond = f"{', '.join(noise['patterns']) or 'no'} (p {noise['p_value']:.3f})"
    figures = [metrics[name] for name in (*FIGURES, "cm")]
    return [str(curve["items"]), f"{metrics['baseline']:.3f}", *figures, metrics["shape"] or "undefined", beyond]


def _names(runs: Sequence[Summary]) -> list[str]:
    """Labels, with the context's length where that differs."""
    lengths = [run["layout"]["context_length"] for run in runs]
    names = [run["label"] + f", {own} units" * (len(set(lengths)) > 1) for run, own in zip(runs, lengths, strict=True)]
    repeats = Counter(names)
    return [name + f" #{number}" * (repeats[name] > 1) for number, name in enumerate(names, 1)]


def _line(name: str, run: Summary, relative: Sequence[float] | None) -> list[Curve]:
    layout = run["layout"]
    return (
        [Curve(name, [100 * k / layout["context_length"] for k in layout["positions"]], relative)] if relative else []
    )


def _compared(names: Sequence[str], runs: Sequence[Summary], task: str) -> list[Block]:
    """Each run's first curve for the task."""
    lines = []
    for name, run in zip(names, runs, strict=True):
        if curve := next((own for own in run["curves"] if own["task"] == task), None):
            lines += _line(name + f", {curve['context']}" * (curve["context"] != "saved"), run, curve["metrics"]["rs"])
    return _chart(f"{task.capitalize()} task", lines) if len(lines) > 1 else []


def _chart(title: str, lines: Sequence[Curve]) -> list[Block]:
    return [Chart(title, _X, _Y, lines)] if lines else []


def _task(summary: Summary, curves: Sequence[Summary]) -> list[Block]:
    lead, blocks = curves[0], list[Block]([Heading(f"The {curves[0]['task']} task")])
    for line in _line("average", summary, lead["metrics"]["rs"]):
        low, high = zip(*(own or (None, None) for own in lead["intervals"]["rs"]), strict=True)
        blocks += _chart("Average, with 95% intervals", [replace(line, low=low, high=high)])
    types = {name: own["rs"] for name, own in lead["by_type"].items()}
    contexts = {own["context"]: own["metrics"]["rs"] for own in curves if own is not lead or "counts" in own}
    for title, lines in (("By question type", types), ("By context", contexts)):
        if len(lines) > 1:
            blocks += _chart(title, [line for name, own in lines.items() for line in _line(name, summary, own)])
    positions = summary["layout"]["positions"]
    rows = [
        [name, f"{own['baseline']:.3f}", *(own["rs"] or [None] * len(positions)), *(own[key] for key in FIGURES)]
        for name, own in [*(lead["by_type"].items() if len(types) > 1 else ()), ("average", lead["metrics"])]
    ]
    blocks += [
        "Relative scores, by the number of background units before the probe:",
        Table(["Type", "Baseline", *map(str, positions), *_TITLES], rows, 1),
    ]
    statuses = ["right", "wrong"] if lead["task"] == "choice" else ["scored"]
    statuses += ["unparsed", "missing", "failed"]
    if counted := [
        [own["context"], *(own["counts"][status] for status in statuses)] for own in curves if "counts" in own
    ]:
        blocks += [
            "Answers, over all positions and the baseline:",
            Table(["Context", *map(str.capitalize, statuses)], counted, 0),
        ]
    if lead["task"] == "describe":
        blocks.append(f"A description's score is its mean HM under {', '.join(summary['judges'])}.")
    return [*blocks, f"To test for noise, {lead['noise']['test']}."]
