"""What the shared options, and the settings that stand in for them, come to."""

from argparse import Namespace
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from harness_agent import settings
from harness_agent.case import Case
from harness_agent.manifest import Manifest
from harness_agent.rollouts import Found
from harness_agent.run_plan import RunPlan
from harness_agent.settings import Options

if TYPE_CHECKING:
    from harness_agent.running.workers import Resources


def options(args: Namespace) -> Options:
    return Options(**{field.name: getattr(args, field.name) for field in fields(Options) if field.name in args})


def inputs(args: Namespace) -> tuple[Manifest, list[Case], Found]:
    chosen = args.model_id, args.case_id, args.limit, args.fps
    return settings.inputs(args.results, args.manifest, args.assets_root, *chosen)


def judged_plan(args: Namespace, root: Path) -> RunPlan:
    return options(args).run_plan(root)


def device() -> str:
    return Options().chosen_device()


def resources(args: Namespace) -> "Resources":
    return options(args).resources()
