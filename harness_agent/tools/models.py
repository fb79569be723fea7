"""The plan's models, each loaded on first use and kept for the life of the process."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, TypeVar

from harness_agent.errors import ToolError, describe
from harness_agent.run_plan import ModelChoice, Tools

logger = logging.getLogger(__name__)
_GPU_DRIVERS = [Path("/dev", name) for name in ("nvidiactl", "kfd", "dxg", "nvmap")]
"""NVIDIA, AMD, WSL and Jetson."""


class Loaded(Protocol):
    @property
    def version(self) -> str:
        """Names the weights exactly, for the Evidence Tree."""


Model = TypeVar("Model", bound=Loaded)


class Models:
    def __init__(self, tools: Tools, device: str = "auto", threads: int | None = None) -> None:
        self.tools = tools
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
                    self._loaded[name] = ToolError(f"The {name} model can't be loaded. {describe(error)}")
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
        if self._asked_device == "auto":
            return next(kind for kind, count in available.items() if count)
        kind, _, number = self._asked_device.partition(":")
        if int(number or 0) >= available.get(kind, 0):
            logger.warning("There is no device %s here, so the same models run on the CPU.", self._asked_device)
            return "cpu"
        return self._asked_device


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "harnesseval")


def hub_folder(choice: ModelChoice) -> tuple[Path, str]:
    """The folder of a Hugging Face model, downloaded if need be, and its exact version."""
    if choice.local_path:
        return choice.local_path, choice.identity
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        for name in ("config.json", "preprocessor_config.json", "model.safetensors"):
            # The cached copy comes first, so that a run needs no network and its weights don't change under it.
            cached = try_to_load_from_cache(choice.model, name)
            folder = Path(cached if isinstance(cached, str) else hf_hub_download(choice.model, name)).parent
    except Exception as error:
        raise ToolError(
            f"{choice.model} can't be downloaded from huggingface.co ({type(error).__name__}). Go online once, "
            "or set `model` in a plan file to a folder that holds it."
        ) from error
    return folder, f"{choice.model}@{folder.name[:12]}"


def quiet_transformers() -> Any:
    """The transformers module, without the loading bars that would break up ours."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers
