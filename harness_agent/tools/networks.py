"""Running a Hugging Face vision model: with torch on a GPU, and with OpenVINO on a CPU.

OpenVINO gives the same numbers in half the time, and spares each worker five seconds of importing torch.
"""

import logging
import sys
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from harness_agent.arrays import Array
from harness_agent.errors import describe
from harness_agent.files import digest, digest_files
from harness_agent.tools.batches import TorchNetwork
from harness_agent.tools.models import Models
from harness_agent.tools.weights import user_cache

Network = Callable[[Array], list[tuple[Array, ...]]]
"""From RGB pictures of one size to the outputs of each."""
logger = logging.getLogger(__name__)
_TRACED, _CHECKED = (1, 224, 280, 3), (1, 252, 168, 3)
"""Tracing may freeze a size into a network, so the result is checked against torch at another."""


def load_network(models: Models, folder: Path, version: str, auto_class: str, outputs: Sequence[str]) -> Network:
    def module() -> Any:
        from harness_agent.tools.torch_modules import HubModule

        return HubModule(folder, auto_class, outputs)

    if models.device != "cpu":
        return TorchNetwork(module(), models.device)
    wrapper = digest_files([Path(__file__).with_name("torch_modules.py")])
    saved = user_cache() / "networks" / digest([version, outputs, wrapper, _openvino().__version__])[:16]
    try:
        saved.mkdir(parents=True, exist_ok=True)
        with FileLock(saved / ".lock"):
            if not (saved / "checked").exists():
                _convert(module(), saved, models.threads)
            return _compiled(saved, models.threads)
    except Exception as error:
        network = TorchNetwork(module(), "cpu")
        logger.warning("%s runs in torch, which is slower: %s", version, describe(error).strip().splitlines()[0])
        return network


def _convert(module: Any, saved: Path, threads: int | None) -> None:
    import torch

    chance, openvino = np.random.default_rng(0), _openvino()
    example, checked = torch.zeros(_TRACED, dtype=torch.uint8), chance.integers(0, 256, _CHECKED, np.uint8)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        traced = torch.jit.trace(module, example, check_trace=False)  # Left to OpenVINO, this takes five times as long.
        converted = openvino.convert_model(traced, example_input=example, input=[[1, -1, -1, 3]])
    openvino.save_model(converted, saved / "network.xml", compress_to_fp16=False)
    for ours, theirs in zip(
        _compiled(saved, threads)(checked)[0], TorchNetwork(module, "cpu")(checked)[0], strict=True
    ):
        if not np.allclose(ours, theirs, atol=0.002 * np.abs(theirs).max()):
            raise ValueError("OpenVINO's copy gives other numbers")
    (saved / "checked").touch()


def _compiled(saved: Path, threads: int | None) -> Network:
    # Left alone it would choose bfloat16 on some CPUs, and pin every worker to the same core.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False, "INFERENCE_NUM_THREADS": threads or 0}
    compiled = _openvino().Core().compile_model(saved / "network.xml", "CPU", settings | {"CACHE_DIR": str(saved)})
    return lambda pictures: [tuple(output[0] for output in compiled(each[None]).to_tuple()) for each in pictures]


@cache
def _openvino() -> Any:
    """Importing it would report to Intel, unless its telemetry package seems to be missing."""
    hidden: Any = None
    sys.modules.setdefault("openvino_telemetry", hidden)
    import openvino

    return openvino
