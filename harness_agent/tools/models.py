"""The plan's models, each loaded on first use and kept for the life of the process."""

import logging
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeVar

from harness_agent.errors import ToolError, describe
from harness_agent.run_plan import Tools

logger = logging.getLogger(__name__)
UNLOADABLE = "model can't be loaded."
_GPU_DRIVERS = [Path("/dev", name) for name in ("nvidiactl", "kfd", "dxg", "nvmap")]
"""NVIDIA, AMD, WSL and Jetson."""


class Loaded(Protocol):
    @property
    def version(self) -> str:
        """Names the weights exactly, for the Evidence Tree."""


Model = TypeVar("Model", bound=Loaded)


class Models:
    def __init__(self, tools: Tools, device: str = "auto", threads: int | None = None, download: bool = True) -> None:
        self.tools, self.download = tools, download
        self.versions: dict[str, str] = {}
        """Of each model used since this was last cleared."""
        self._asked_device, self.threads = device, threads
        self._loaded: dict[str, Any] = {}
        self._lock = threading.RLock()

    @contextmanager
    def use(self, name: str, load: Callable[["Models"], Model]) -> Iterator[Model]:
        """Borrow a model. Only one runs at a time: RAFT and YOLO keep state, and imports race."""
        with self._lock:
            if name not in self._loaded:
                try:
                    self._loaded[name] = load(self)
                except Exception as error:  # Kept, so that a failed download isn't tried for every question.
                    self._loaded[name] = ToolError(f"The {name} {UNLOADABLE} {describe(error)}")
            if isinstance(self._loaded[name], ToolError):
                raise ToolError(*self._loaded[name].args)
            self.versions[name] = self._loaded[name].version
            yield self._loaded[name]

    @cached_property
    def device(self) -> str:
        """The torch device. Importing torch takes seconds, so it is asked only where there may be a GPU."""
        no_driver = sys.platform == "linux" and not any(map(Path.exists, _GPU_DRIVERS))
        if self._asked_device == "cpu" or (self._asked_device == "auto" and no_driver):
            return "cpu"
        import torch

        available = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
        first = next(kind for kind, count in available.items() if count)
        device = first if self._asked_device == "auto" else self._asked_device
        kind, _, number = device.partition(":")
        if int(number or 0) >= available.get(kind, 0):
            logger.warning("There is no device %s here, so the same models run on the CPU.", device)
            return "cpu"
        try:  # Torch counts a card even if it is full, or if it or its driver is too old for this build.
            torch.ones(1, device=device).add(1).item()
        except (RuntimeError, AssertionError) as error:
            said = describe(error).splitlines()[0]
            logger.warning("%s can't be used, so the same models run on the CPU. %s", device, said)
            return "cpu"
        return device


def quiet_transformers() -> Any:
    """The transformers module, without the loading bars that would break up ours."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers
