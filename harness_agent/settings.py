"""How to score, as the commands' shared options and the Python API both say it."""

import logging
import os
from argparse import ArgumentTypeError
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from harness_agent import values
from harness_agent.case import Case
from harness_agent.errors import InputError
from harness_agent.manifest import Manifest, load_manifest
from harness_agent.rollouts import Found, find_rollouts
from harness_agent.run_plan import JudgeChoice, RunPlan, load_run_plan

if TYPE_CHECKING:
    from harness_agent.running.workers import Resources

PathName = str | PathLike[str]
Setting = TypeVar("Setting")
logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each means what the flag of that name means. One that is left out falls back on its HARNESSEVAL_ variable."""

    plan: PathName = "default"
    device: str | None = None
    gpus: Sequence[int | str] | None = None
    workers: int | None = None
    timeout: float = 3600
    ray: str | None = None
    judge: str | None = None
    judge_url: str | None = None
    judge_timeout: float = 120
    max_calls: int | None = None
    max_tokens: int | None = None

    def run_plan(self, root: Path) -> RunPlan:
        """With the judge, if one is named, whose replies are kept under `root`."""
        run_plan, model = load_run_plan(os.fspath(self.plan)), self.judge or os.environ.get("HARNESSEVAL_JUDGE")
        if not model or model.lower() == "none":
            if self.judge_url:
                raise InputError("--judge-url needs --judge, with the model's name")
            return run_plan
        choice = JudgeChoice(
            model=model,
            url=None if model.startswith("hf:") else self._setting("judge_url", values.url),
            folder=root.absolute() / "judge",
            timeout=self.judge_timeout,
            max_calls=checked("max_calls", self.max_calls, values.positive(int)),
            max_tokens=checked("max_tokens", self.max_tokens, values.positive(int)),
        )
        return run_plan.with_judge(choice)

    def chosen_device(self) -> str:
        return self._setting("device", values.device) or "auto"

    def resources(self) -> "Resources":
        from harness_agent.running.workers import Resources

        if self.ray and self.gpus:
            raise InputError("--gpus can't go with --ray, which uses the cluster's GPUs; --device cpu uses none")
        gpus = [f"cuda:{str(gpu).removeprefix('cuda:')}" for gpu in self.gpus or ()]
        devices = [checked("gpus", gpu, values.device) or "" for gpu in gpus] or [self.chosen_device()]
        checked("timeout", self.timeout, values.positive(float))
        return Resources(devices, self._setting("workers", values.positive(int)), self.timeout, self.ray)

    def _setting(self, name: str, parse: Callable[[str], Setting]) -> Setting | None:
        if (given := getattr(self, name)) is not None:
            return checked(name, given, parse)
        return checked(variable := f"HARNESSEVAL_{name.upper()}", os.environ.get(variable) or None, parse)


def checked(name: str, value: object, parse: Callable[[str], Setting]) -> Setting | None:
    """A value that didn't come through the command line, held to the rule of its flag."""
    try:
        return None if value is None else parse(str(value))
    except (ArgumentTypeError, ValueError) as error:
        raise InputError(f"{name}: {error}") from error


def inputs(
    results: Path,
    manifest_path: Path,
    assets_root: Path | None,
    model_ids: Sequence[str],
    case_ids: Sequence[str],
    limit: int | None,
    fps: float | None,
) -> tuple[Manifest, list[Case], Found]:
    manifest = load_manifest(manifest_path, assets_root)
    cases = manifest.select(case_ids, checked("limit", limit, values.positive(int)))
    found = find_rollouts(results, manifest.cases, model_ids, checked("fps", fps, values.fps))
    if found.unmatched:
        logger.warning("%d videos carry the name of no case, such as %s", len(found.unmatched), found.unmatched[0])
    return manifest, cases, found
