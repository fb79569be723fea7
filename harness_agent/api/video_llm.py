"""What the `video-llm` commands do, from Python. Each argument means what the flag of that name means."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from harness_agent import values
from harness_agent.api import _names, _path
from harness_agent.settings import PathName, checked
from harness_agent.video_llm import bias as biases
from harness_agent.video_llm import describe as descriptions
from harness_agent.video_llm import score as scores
from harness_agent.video_llm.contexts import DEFAULT_CONTEXTS, Layout
from harness_agent.video_llm.embedders import Embedder, choose_embedders
from harness_agent.video_llm.examinee import ModelOptions
from harness_agent.video_llm.output import Outcome
from harness_agent.video_llm.progress import Progress, quietly
from harness_agent.video_llm.staging import Design

__all__ = ["Embedder", "ModelOptions", "Outcome", "bias", "describe", "rank_judge_scores", "score"]


def score(
    references: PathName,
    run_root: PathName,
    *,
    task: str | None = None,
    predictions: PathName | None = None,
    model: ModelOptions | str | None = None,
    questions: PathName | None = None,
    videos: PathName | None = None,
    benchmark: PathName | None = None,
    metrics: Sequence[str] = (),
    embedder: Embedder | str = "minilm",
    limit: int | None = None,
    seed: int = 0,
    progress: Progress = quietly,
) -> Outcome:
    """`harnesseval video-llm score`."""
    return scores.score(
        Path(references),
        Path(run_root),
        task=task,
        predictions=_path(predictions),
        model=_model(model),
        questions=_path(questions),
        videos=_path(videos),
        benchmark=str(benchmark) if benchmark else None,
        metrics=_names(metrics),
        embedder=Embedder(embedder) if isinstance(embedder, str) else embedder,
        limit=_count("limit", limit),
        seed=_seed(seed),
        progress=progress,
    )


def describe(
    references: PathName,
    run_root: PathName,
    *,
    predictions: PathName | None = None,
    model: ModelOptions | str | None = None,
    videos: PathName | None = None,
    benchmark: PathName | None = None,
    embedders: Sequence[Embedder | str] = (),
    limit: int | None = None,
    seed: int = 0,
    progress: Progress = quietly,
) -> Outcome:
    """`harnesseval video-llm describe`."""
    return descriptions.describe(
        Path(references),
        Path(run_root),
        predictions=_path(predictions),
        model=_model(model),
        videos=_path(videos),
        benchmark=str(benchmark) if benchmark else None,
        embedders=_embedders(embedders),
        limit=_count("limit", limit),
        seed=_seed(seed),
        progress=progress,
    )


def rank_judge_scores(table: PathName, run_root: PathName) -> Outcome:
    """`harnesseval video-llm describe --judge-scores`."""
    return descriptions.rank_judge_scores(Path(table), Path(run_root))


def bias(
    run_root: PathName,
    *,
    model: ModelOptions | str | None = None,
    predictions: PathName | None = None,
    accuracies: PathName | None = None,
    references: PathName | Sequence[PathName] = (),
    benchmark: PathName | None = None,
    videos: PathName | None = None,
    long_videos: PathName | None = None,
    passages: PathName | None = None,
    probes: int = Design.probes,
    tasks: Sequence[str] = (),
    contexts: Sequence[str] = (),
    context_length: int | None = None,
    positions: int | None = None,
    write_videos: bool = False,
    compare: PathName | Sequence[PathName] = (),
    label: str | None = None,
    embedders: Sequence[Embedder | str] = (),
    limit: int | None = None,
    seed: int = 0,
    progress: Progress = quietly,
) -> Outcome:
    """`harnesseval video-llm bias`."""
    design = Design(
        references=_paths(references),
        benchmark=str(benchmark) if benchmark else None,
        videos=_path(videos),
        long_videos=_path(long_videos),
        passages=_path(passages),
        probes=probes,
        tasks=_names(tasks),
        contexts=list(dict.fromkeys(_names(contexts) or DEFAULT_CONTEXTS)),
        layout=Layout.of(_count("context_length", context_length), _count("positions", positions)),
        limit=_count("limit", limit),
        write_videos=write_videos,
        seed=_seed(seed),
    )
    return biases.bias(
        Path(run_root),
        design,
        model=_model(model),
        predictions=_path(predictions),
        accuracies=_path(accuracies),
        compare=_paths(compare),
        label=label,
        embedders=_embedders(embedders),
        progress=progress,
    )


def _model(model: ModelOptions | str | None) -> ModelOptions | None:
    return ModelOptions(model=model) if isinstance(model, str) else model


def _embedders(given: Sequence[Embedder | str]) -> list[Embedder]:
    listed = [given] if isinstance(given, str) else given
    found = (own for each in listed for own in (choose_embedders([each]) if isinstance(each, str) else [each]))
    return list({own.spec: own for own in found}.values())


def _paths(given: PathName | Sequence[PathName]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | PathLike) else list(map(Path, given))


def _count(name: str, value: int | None) -> int | None:
    return checked(name, value, values.positive(int))


def _seed(seed: int) -> int:
    return checked("seed", seed, values.seed) or 0
