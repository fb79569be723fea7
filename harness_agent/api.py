"""What the commands do, from Python. A wrong call or input raises `InputError`, and nothing is printed."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

from harness_agent import comparison, filtering, settings
from harness_agent.comparison import Comparison
from harness_agent.errors import HarnessError, InputError
from harness_agent.evidence import EvidenceTree
from harness_agent.faults import Failure, failures
from harness_agent.filter_rules import Rules
from harness_agent.filtering import Filtered
from harness_agent.runs import Run, is_run
from harness_agent.schemas import json_schema
from harness_agent.scorer import Scorer
from harness_agent.settings import Options, PathName

__all__ = [
    "Comparison",
    "EvidenceTree",
    "Failure",
    "Filtered",
    "HarnessError",
    "InputError",
    "Options",
    "Rules",
    "Run",
    "Scorer",
    "compare",
    "evaluate",
    "failures",
    "filter_videos",
    "json_schema",
]

logger = logging.getLogger(__name__)
_DEFAULT_OPTIONS, _DEFAULT_RULES = Options(), Rules()


def evaluate(
    results: PathName,
    manifest: PathName,
    run_root: PathName,
    *,
    model_ids: Sequence[str] = (),
    case_ids: Sequence[str] = (),
    limit: int | None = None,
    assets_root: PathName | None = None,
    plan_root: PathName | None = None,
    fps: float | None = None,
    options: Options = _DEFAULT_OPTIONS,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Run:
    """`harnesseval eval`. A rollout that can't be scored is logged as a warning, and is a gap in the summary."""
    from harness_agent import runner

    chosen = _names(model_ids), _names(case_ids), limit, fps
    inputs = settings.inputs(Path(results), Path(manifest), _path(assets_root), *chosen)
    work = runner.Work(*inputs, Path(run_root), _path(plan_root))
    for problem in runner.evaluate(work, options.run_plan(work.run_root), options.resources(), progress).failures:
        logger.warning("%s", problem)
    return Run(run_root)


def compare(
    a: PathName, b: PathName, *, model_ids: Sequence[str] = (), tolerance: float = comparison.TOLERANCE
) -> Comparison:
    """`harnesseval compare`. Each side is a run, or `RUN:MODEL`. The result's `passed` is the regression gate."""
    return comparison.compare(Path(a), Path(b), None, _names(model_ids), tolerance)


def filter_videos(
    source: PathName,
    output_root: PathName | None = None,
    *,
    rules: Rules = _DEFAULT_RULES,
    results: PathName | None = None,
    fps: float | None = None,
    options: Options = _DEFAULT_OPTIONS,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Filtered:
    """`harnesseval filter`, on a run or on a bare folder of videos, which is scored first."""
    if is_run(Path(source)):
        return filtering.filter_run(Run(source), rules, _path(output_root), _path(results))
    if results:
        raise InputError(f"{Path(source)} is not a run, and --results only says where a run's videos are")
    return filtering.filter_folder(Path(source), rules, _path(output_root), options, fps, progress)


def _path(name: PathName | None) -> Path | None:
    return None if name is None else Path(name)


def _names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
