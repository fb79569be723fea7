"""What the shared options, and the settings that stand in for them, come to."""

import logging
import os
from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from harness_agent.case import Case
from harness_agent.cli.arguments import options
from harness_agent.errors import InputError
from harness_agent.manifest import Manifest, load_manifest
from harness_agent.rollouts import Found, find_rollouts
from harness_agent.run_plan import JudgeChoice, RunPlan, load_run_plan

if TYPE_CHECKING:
    from harness_agent.workers import Resources

logger = logging.getLogger(__name__)
Setting = TypeVar("Setting")


def inputs(args: Namespace) -> tuple[Manifest, list[Case], Found]:
    manifest = load_manifest(args.manifest, args.assets_root)
    cases = manifest.select(args.case_id, args.limit)
    found = find_rollouts(args.results, manifest.cases, args.model_id, args.fps)
    if found.unmatched:
        logger.warning("%d videos carry the name of no case, such as %s", len(found.unmatched), found.unmatched[0])
    return manifest, cases, found


def judged_plan(args: Namespace, root: Path) -> RunPlan:
    run_plan, model = load_run_plan(args.plan), args.judge or os.environ.get("HARNESSEVAL_JUDGE")
    if not model or model.lower() == "none":
        if args.judge_url:
            raise InputError("--judge-url needs --judge, with the model's name")
        return run_plan
    url = args.judge_url or _setting("HARNESSEVAL_JUDGE_URL", options.url)
    limits = {"timeout": args.judge_timeout, "max_calls": args.max_calls, "max_tokens": args.max_tokens}
    choice = JudgeChoice(
        model=model, url=None if model.startswith("hf:") else url, folder=root.absolute() / "judge", **limits
    )
    return run_plan.with_judge(choice)


def device() -> str:
    return _setting("HARNESSEVAL_DEVICE", options.device) or "auto"


def resources(args: Namespace) -> "Resources":
    from harness_agent.workers import Resources

    devices = args.gpus or [args.device or device()]
    if args.ray and args.gpus:
        raise InputError("--gpus can't go with --ray, which uses the cluster's GPUs; --device cpu uses none")
    workers = args.workers or _setting("HARNESSEVAL_WORKERS", options.positive(int))
    return Resources(devices, workers, args.timeout, args.ray)


def _setting(name: str, parse: Callable[[str], Setting]) -> Setting | None:
    try:
        return parse(os.environ[name]) if os.environ.get(name) else None
    except (ArgumentTypeError, ValueError) as error:
        raise InputError(f"{name}: {error}") from error
