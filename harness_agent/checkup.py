"""Whether this machine can score: its devices, a plan's weights, the plugins and the judge, each tried for real."""

import platform
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from harness_agent import __version__
from harness_agent.errors import describe
from harness_agent.judge.client import Judge
from harness_agent.registry import list_skills
from harness_agent.run_plan import RunPlan
from harness_agent.running.workers import cores
from harness_agent.tools.detectors import load_detector
from harness_agent.tools.features import Dino
from harness_agent.tools.flow_models import load_flow
from harness_agent.tools.models import Models
from harness_agent.video_llm.embedders import Embedder

_PICTURE = np.random.default_rng(0).integers(0, 256, (184, 320, 3), np.uint8)
_TRIALS: dict[str, tuple[Callable[[Models], Any], object]] = {
    "flow": (load_flow, [(_PICTURE, _PICTURE)]),
    "detection": (load_detector, _PICTURE),
    "features": (Dino, [_PICTURE]),
}


@dataclass(frozen=True)
class Check:
    part: str
    sound: bool
    detail: str


def fetch(plan: RunPlan, embedders: Sequence[Embedder] = ()) -> Iterator[Check]:
    """Download what a plan needs, and convert it for the CPU. A served judge is not called."""
    models = Models(plan.tools, "cpu")
    yield from _tools(models)
    if plan.judge and plan.judge.in_process:
        yield _judge(Judge(plan.judge, models))
    for embedder in embedders:
        yield _tried("embedder", partial(_embed, embedder))


def diagnose(plan: RunPlan, device: str) -> Iterator[Check]:
    """Downloads none of the plan's weights."""
    import torch

    system = f"Python {platform.python_version()}, torch {torch.__version__}, {platform.system()} {platform.machine()}"
    yield Check("version", True, f"harnesseval {__version__}, {system}")
    models = Models(plan.tools, device, download=False)
    cards = (torch.cuda.get_device_properties(number) for number in range(torch.cuda.device_count()))
    devices = [f"cpu ({cores()} cores)", *["mps"] * torch.backends.mps.is_available()]
    devices += [f"cuda:{n} ({card.name}, {card.total_memory / 2**30:.0f} GiB)" for n, card in enumerate(cards)]
    yield Check(
        "devices", device in ("auto", models.device), f"{', '.join(devices)}; {device} comes to {models.device}"
    )
    yield from _tools(models)
    skills = list_skills(plan)
    yield Check("skills", True, f"{sum(each.kind == 'built-in' and not each.problem for each in skills)} built in")
    for each in skills:
        if each.problem or each.kind != "built-in":
            yield Check(each.kind, not each.problem, f"{each.skill_id} ({each.origin}) {each.problem}".strip())
    yield _judge(Judge(plan.judge, models)) if plan.judge else Check("judge", True, "none is named")


def _tools(models: Models) -> Iterator[Check]:
    def run(load: Callable[[Models], Any], example: object) -> str:
        model = load(models)
        model(example)
        return model.version

    return (_tried(name, partial(run, *trial)) for name, trial in _TRIALS.items())


def _judge(judge: Judge) -> Check:
    def greet() -> str:
        judge.greet()
        return f"{judge.choice.model} answers; `eval` tests it with control questions"

    return _tried("judge", greet)


def _embed(embedder: Embedder) -> str:
    embedder.embed(["A dog runs."])
    embedder.close()
    return embedder.spec.model


def _tried(part: str, trial: Callable[[], str]) -> Check:
    try:
        return Check(part, True, trial())
    except Exception as error:
        return Check(part, False, describe(error))
