"""What the commands do, from Python. A wrong call or input raises `InputError`, and nothing is printed.

The `video-llm` commands are in `harness_agent.api.video_llm`.
"""

import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness_agent import settings
from harness_agent.api.scorer import Scorer
from harness_agent.cases.recipe import Recipe
from harness_agent.errors import HarnessError, InputError
from harness_agent.evidence import EvidenceTree
from harness_agent.faults import Failure, failures
from harness_agent.manifest import load_manifest
from harness_agent.rankings import comparison
from harness_agent.rankings.comparison import Comparison
from harness_agent.runs import Run, is_run
from harness_agent.schemas import json_schema
from harness_agent.screening import filtering
from harness_agent.screening.filter_rules import Rules
from harness_agent.screening.filtering import Filtered
from harness_agent.settings import Options, PathName
from harness_agent.values import positive

if TYPE_CHECKING:
    from harness_agent.cases.build import Built
    from harness_agent.cases.check import Checked
    from harness_agent.generation.run import Generated
    from harness_agent.rating.agreement import Agreement
    from harness_agent.rating.pairs import Export

__all__ = [
    "Comparison",
    "EvidenceTree",
    "Failure",
    "Filtered",
    "HarnessError",
    "InputError",
    "Options",
    "Recipe",
    "Rules",
    "Run",
    "Scorer",
    "agreement",
    "build_cases",
    "check_cases",
    "compare",
    "evaluate",
    "export_pairs",
    "failures",
    "filter_videos",
    "generate",
    "json_schema",
    "merge",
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


def merge(runs: Sequence[PathName], run_root: PathName) -> Run:
    """`harnesseval merge`."""
    from harness_agent.running import shards

    shards.merge(_paths(runs), Path(run_root))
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


def export_pairs(
    run: PathName, output_root: PathName, *, pairs: int = 100, model_ids: Sequence[str] = (), seed: int = 0
) -> "Export":
    """`harnesseval agree export`. The result has the paths of the `page` and the `key`."""
    from harness_agent.rating.pairs import export_pairs

    count = settings.checked("pairs", pairs, positive(int)) or pairs
    return export_pairs(Path(run), Path(output_root), count, _names(model_ids), seed)


def agreement(run: PathName, ratings: PathName | Sequence[PathName]) -> "Agreement":
    """`harnesseval agree report`, on CSV files or folders of them."""
    from harness_agent.rating.agreement import agreement
    from harness_agent.rating.ratings import read_ratings

    return agreement(Path(run), read_ratings(Path(run), _paths(ratings)))


def build_cases(
    output_root: PathName,
    recipe: Recipe | None = None,
    *,
    options: Options = _DEFAULT_OPTIONS,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> "Built":
    """`harnesseval cases build`. The result has the `manifest`'s path, the `coverage` and any `problems`."""
    from harness_agent.cases import build

    return build.build_cases(Path(output_root), recipe or Recipe(), options, progress)


def check_cases(
    manifest: PathName,
    *,
    assets_root: PathName | None = None,
    options: Options = _DEFAULT_OPTIONS,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> "Checked":
    """`harnesseval cases check`. The result lists the `flaws`, and what stayed `unchecked`."""
    from harness_agent.cases import check

    loaded = load_manifest(Path(manifest), _path(assets_root))
    return check.check_cases(loaded, loaded.cases, options, progress)


def generate(
    adapter: PathName,
    model: PathName,
    model_id: str,
    manifest: PathName,
    output_root: PathName,
    *,
    case_ids: Sequence[str] = (),
    limit: int | None = None,
    assets_root: PathName | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> "Generated":
    """`harnesseval generate`. The result names the cases `made` and `skipped`, and says why each `failed`."""
    from harness_agent.generation.run import generate_videos

    loaded = load_manifest(Path(manifest), _path(assets_root))
    cases = loaded.select(_names(case_ids), settings.checked("limit", limit, positive(int)))
    return generate_videos(Path(adapter), str(model), model_id, loaded, cases, Path(output_root), progress)


def _path(name: PathName | None) -> Path | None:
    return None if name is None else Path(name)


def _paths(names: PathName | Sequence[PathName]) -> list[Path]:
    return [Path(names)] if isinstance(names, str | os.PathLike) else [*map(Path, names)]


def _names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
