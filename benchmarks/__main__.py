"""Measures each speed and memory target side by side, in one run, and prints a Markdown table."""

import argparse
import shutil
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from statistics import fmean, median

from benchmarks.commands import time_commands
from benchmarks.footage import looped, resized
from benchmarks.gpu import on_gpu
from benchmarks.measure import Cost, Row, decode, floor, harnesseval, median_of_three, usual_recipe
from benchmarks.report_speed import time_opening
from benchmarks.stored_runs import clone_run
from harness_agent.manifest import load_manifest
from harness_agent.results import run_results
from harness_agent.rollouts import find_rollouts
from harness_agent.store import RunFolder

PARTS = ("cold", "again", "long", "stored", "commands", "recipe", "describe", "gpu")
"""Those that load torch here come last, since a child process is charged with its parent's peak memory."""


class Benchmark:
    def __init__(self, args: argparse.Namespace, scratch: Path) -> None:
        self.results, self.manifest, self.stored_sizes, self.clipcc = (
            args.results,
            args.manifest,
            args.stored,
            args.clipcc,
        )
        self.scratch, self.run = scratch, scratch / "run"
        self.videos = {
            f"{model_id}/{case_id}": samples[0].path
            for model_id, cases in find_rollouts(self.results, load_manifest(self.manifest).cases).rollouts.items()
            for case_id, samples in cases.items()
        }
        timings = [floor(list(self.videos.values())) for _ in range(3)]
        self.floor, self.length = median(seconds for seconds, _ in timings), timings[0][1]

    def command(self, results: Path, run: Path, *options: object) -> list[object]:
        inputs = "--results", results, "--manifest", self.manifest
        return ["eval", *inputs, "--run-root", run, "--device", "cpu", "--workers", 2, *options]

    @cached_property
    def first(self) -> Cost:
        harnesseval("fetch")  # Downloading and converting the weights happens once on a machine.
        return harnesseval(*self.command(self.results, self.run))

    def against_floor(self, work: str, cost: Cost, most: float | None = None) -> Row:
        ratio = cost.seconds / self.floor
        target = (f"≤ {most:g}× the floor", ratio <= most) if most else ("", None)
        return Row(work, f"{cost.seconds:.2f} s, {ratio:.2f}× the floor", *target)

    def cold(self) -> Iterator[Row]:
        yield Row(f"the floor: {len(self.videos)} videos, {self.length:.0f} s long", f"{self.floor:.2f} s")
        yield self.against_floor("`eval`, cold cache", self.first, 10)
        yield Row("its CPU time and largest process", f"{self.first.cpu_seconds:.0f} s, {self.first.peak_gib:.2f} GiB")

    def again(self) -> Iterator[Row]:
        _ = self.first
        yield self.against_floor("the same command again", median_of_three(*self.command(self.results, self.run)), 0.5)
        for work, most, arguments in (
            ("`--help`", 0.3, ["--help"]),
            ("`verify run`", 2, ["verify", "run", "--run-root", self.run]),
        ):
            seconds = median_of_three(*arguments, status=(0, 1)).seconds  # A model may lack a case.
            yield Row(work, f"{seconds:.2f} s", f"≤ {most} s", seconds <= most)
        run = shutil.copytree(self.run, self.scratch / "changed-run")
        results = shutil.copytree(self.results, self.scratch / "changed", copy_function=shutil.copyfile)
        video = next(iter(self.videos.values()))
        resized(video, results / video.relative_to(self.results.absolute()), (832, 480))
        yield self.against_floor("after one video changes", harnesseval(*self.command(results, run)))
        plan = self.scratch / "changed.toml"
        plan.write_text("[skills.render_quality_inspector]\nweight = 2\n")
        yield self.against_floor("after a weight changes", harnesseval(*self.command(results, run, "--plan", plan)))

    def recipe(self) -> Iterator[Row]:
        ours, run = self.first.seconds / self.length, RunFolder(self.run)
        cases = (samples for own in run_results(run, run.roster()).values() for samples in own.values())
        metrics = fmean(len(samples[0].skills) for samples in cases if isinstance(samples, list))
        theirs = usual_recipe(list(self.videos.values()), metrics)
        figures = f"{theirs:.1f} s for a second of video, against {ours:.3f} s: {theirs / ours:.0f}× faster"
        yield Row("the usual recipe, whose tools differ", figures, "≥ 45×", theirs / ours >= 45)

    def long(self) -> Iterator[Row]:
        name, video = max(self.videos.items(), key=lambda item: decode(item[1]))
        loop, costs = resized(video, self.scratch / "loop.mp4", (1920, 1080), there_and_back=True), []
        for minutes in (1, 10):
            length = looped(loop, (results := self.scratch / f"long{minutes}") / f"{name}.mp4", 60 * minutes)
            cost = harnesseval(*self.command(results, self.scratch / f"run{minutes}", "--case-id", Path(name).name))
            costs.append(cost.cpu_seconds / length)
            figures = f"{cost.seconds:.0f} s, {cost.cpu_seconds:.0f} CPU s, {cost.peak_gib:.2f} GiB"
            yield Row(f"one 1080p video of {length:.0f} s", figures, "< 2 GiB", cost.peak_gib < 2)
        yield _growth("CPU time for a second of the longer, against the shorter", *costs)

    def stored(self) -> Iterator[Row]:
        _, each = self.first, {}
        for count in self.stored_sizes:
            clone_run(self.run, run := self.scratch / "stored", 20, count // 20)
            for work, arguments in (("summary and report", ["merge"]), ("`verify run`", ["verify", "run"])):
                cost = harnesseval(*arguments, "--run-root", run)
                each[work, count] = cost.cpu_seconds / count
                yield Row(f"{work}, {count:,} rollouts", f"{cost.cpu_seconds:.0f} CPU s, {cost.peak_gib:.2f} GiB")
            yield from time_opening(RunFolder(run))
            shutil.rmtree(run)
        for work in dict.fromkeys(work for work, _ in each):
            yield _growth(
                f"{work}: time for each rollout, larger against smaller", *(each[work, n] for n in self.stored_sizes)
            )

    def commands(self) -> Iterator[Row]:
        _ = self.first
        return time_commands(self.run, self.scratch)

    def describe(self) -> Iterator[Row]:
        work = "`video-llm describe` against a plain loop over clips"
        if not self.clipcc:
            yield Row(work, "not measured: give --clipcc")
            return
        from benchmarks.describe import time_describe

        ours, plain, _ = time_describe(self.clipcc)
        yield Row(work, f"{ours:.0f} CPU s against {plain:.0f}: {plain / ours:.1f}× faster", "≥ 2×", plain >= 2 * ours)

    def gpu(self) -> Iterator[Row]:
        return on_gpu(self.videos, self.manifest, self.scratch)


def _growth(work: str, smaller: float, larger: float) -> Row:
    return Row(work, f"{larger / smaller:.2f}×", "≤ 1.25×", larger / smaller <= 1.25)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--results", type=Path, required=True, help="videos, as for `harnesseval eval`")
    parser.add_argument("--manifest", type=Path, required=True)
    parser.add_argument("--clipcc", type=Path, help="CLIP-CC-Bench's folder, for the timing of `describe`")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--stored", nargs=2, type=int, default=[6_000, 60_000], help="the sizes of the stored runs")
    args, missed = parser.parse_args(), False
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(args, Path(scratch))
        print("| work | measured | target | |\n| --- | --- | --- | --- |")
        for row in (row for part in args.only for row in getattr(benchmark, part)()):
            verdict = {None: "", True: "met", False: "MISSED"}[row.met]
            print(f"| {row.work} | {row.measured} | {row.target} | {verdict} |", flush=True)
            missed |= row.met is False
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
