"""`harnesseval video-llm`."""

import logging
from argparse import Namespace
from dataclasses import fields
from typing import Any

from harness_agent.cli import display
from harness_agent.errors import InputError
from harness_agent.video_llm import bias as biases
from harness_agent.video_llm import describe as descriptions
from harness_agent.video_llm import score as scores
from harness_agent.video_llm.contexts import DEFAULT_CONTEXTS, Layout
from harness_agent.video_llm.embedders import Embedder, choose_embedders
from harness_agent.video_llm.examinee import ModelOptions
from harness_agent.video_llm.output import Outcome, cells
from harness_agent.video_llm.staging import Design

logger = logging.getLogger(__name__)


def score(args: Namespace) -> int:
    embedder, *others = _embedders(args, "minilm")
    if others:
        raise InputError("score takes one --embedder")
    own = {"task": args.task, "questions": args.questions, "metrics": args.metric, "embedder": embedder}
    return _show(scores.score(args.references, args.run_root, **own, **_shared(args)))


def describe(args: Namespace) -> int:
    if not args.judge_scores:
        return _show(descriptions.describe(args.references, args.run_root, embedders=_embedders(args), **_shared(args)))
    if args.predictions or args.model or args.embedder or args.limit:
        raise InputError("--judge-scores can't go with --predictions, --model, --embedder or --limit")
    return _show(descriptions.rank_judge_scores(args.judge_scores, args.run_root))


def bias(args: Namespace) -> int:
    design = Design(
        tasks=args.task,
        contexts=list(dict.fromkeys(args.context or DEFAULT_CONTEXTS)),
        layout=Layout.of(args.context_length, args.positions),
        **{field.name: getattr(args, field.name) for field in fields(Design) if field.name in args},
    )
    if args.write_videos and not (args.model or args.predictions or args.accuracies or args.compare):
        problems = biases.write_videos(args.run_root, design, display.progress)
        return display.outcome(problems, f"The videos are in {args.run_root / 'videos'}")
    sources = {name: getattr(args, name) for name in ("predictions", "accuracies", "compare", "label")}
    return _show(
        biases.bias(
            args.run_root, design, model=_model(args), embedders=_embedders(args), progress=display.progress, **sources
        )
    )


def _shared(args: Namespace) -> dict[str, Any]:
    named = {name: getattr(args, name) for name in ("predictions", "videos", "benchmark", "limit", "seed")}
    return named | {"model": _model(args), "progress": display.progress}


def _model(args: Namespace) -> ModelOptions | None:
    if args.model_url and not args.model:
        raise InputError("--model-url needs --model, with the model's name")
    named = {field.name: getattr(args, field.name) for field in fields(ModelOptions)}
    return ModelOptions(**named) if args.model else None


def _embedders(args: Namespace, default: str = "default") -> list[Embedder]:
    return choose_embedders(args.embedder or [default], args.device, args.trust_remote_code)


def _show(outcome: Outcome) -> int:
    display.table(dict(zip(outcome.headline.columns, zip(*cells(outcome.headline), strict=True), strict=True)))
    for verdict in outcome.verdicts:
        display.say(verdict)
    for note in outcome.summary["notes"]:
        logger.warning("%s", note)
    display.say(f"The report is {outcome.page}")
    return display.outcome(outcome.problems)
