"""The other commands and the Python API, each on a small input and a large one."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Row, harnesseval
from benchmarks.stored_runs import clone_run
from harness_agent import api
from harness_agent.simulator.journeys import exploring


def time_commands(small_run: Path, scratch: Path) -> Iterator[Row]:
    runs = [scratch / f"{cases}-cases" for cases in (30, 300)]
    for run, cases in zip(runs, (30, 300), strict=True):
        clone_run(small_run, run, 20, cases)
        harnesseval("merge", "--run-root", run)
    for name, arguments in {
        "report": lambda run: [run],
        "show": lambda run: [run, "--model-id", "model-001", "--case-id", "case-00003"],
        "compare": lambda run: ["model-001", "model-002", "--run-root", run],
        "filter": lambda run: [run],
        "agree export": lambda run: [run, "--output-root", f"{run}-pairs"],
    }.items():
        yield _row(f"`{name}`, 600 and 6,000 rollouts", [[*name.split(), *arguments(run)] for run in runs])

    for name, arguments in {
        "cases build": lambda folder: ["--count", folder.name, "--seed", 5, "--output-root", folder],
        "cases check": lambda folder: ["--manifest", folder / "manifest.json"],
        "plan": lambda folder: ["--manifest", folder / "manifest.json", "--output-root", folder / "plans"],
    }.items():
        calls = [[*name.split(), *arguments(scratch / count)] for count in ("36", "360")]
        yield _row(f"`{name}`, 36 and 360 cases", calls)
    yield _row("`demo`", [["demo", "--run-root", scratch / "demo"]])
    yield _row("`skills list`; `doctor`", [["skills", "list"], ["doctor"]])

    specimen, seconds = exploring(99), []
    with api.Scorer() as scorer:
        for repeats in (1, 1, 10):  # The first call loads the models.
            start = time.perf_counter()
            scorer.score([*specimen.frames] * repeats, specimen.fps, specimen.case)
            seconds.append(time.perf_counter() - start)
    count = len(specimen.frames)
    yield Row(f"`Scorer.score`: its first call; {count} frames; {10 * count}", "; ".join(f"{s:.1f} s" for s in seconds))


def _row(work: str, calls: list[list[object]]) -> Row:
    return Row(work, "; ".join(f"{harnesseval(*call).seconds:.1f} s" for call in calls))
