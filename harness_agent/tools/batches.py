"""Running a torch network on many inputs: in half precision on a GPU, and in smaller batches when memory runs out."""

import gc
import logging
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from harness_agent.arrays import Array

Done = TypeVar("Done")
logger = logging.getLogger(__name__)
_LARGEST = {"cpu": 8, "cuda": 64, "mps": 16}
_NO_ROOM = re.compile(
    "out of memory|ALLOC(ATION)?_FAILED|unable to find (an engine|a valid cuDNN)|Invalid buffer size|can't allocate",
    re.I,
)
"""CUDA, cuBLAS, cuDNN, MPS and the CPU each have their own words for it."""


def is_out_of_memory(error: RuntimeError) -> bool:
    return bool(_NO_ROOM.search(str(error)))


def release_memory(device: str) -> None:
    """Hand back what torch keeps for tensors that are gone, so that other workers can have it."""
    import torch

    gc.collect()
    if device.startswith("cuda") and torch.cuda.is_initialized():
        with torch.cuda.device(device):  # Or it may take memory on card 0, which --gpus can leave out.
            torch.cuda.empty_cache()
    elif device.startswith("mps"):
        torch.mps.empty_cache()


class Batches:
    """Remembers the size of batch that fits. If not even one input does, the same network goes on with the CPU."""

    def __init__(self, device: str) -> None:
        self.device, self.size = device, _LARGEST[device.partition(":")[0]]

    @property
    def half(self) -> bool:
        return self.device.startswith("cuda")

    def run(self, step: Callable[[slice], Sequence[Done]], count: int) -> list[Done]:
        """`step` works on `device`, and gives one result for each input of a slice."""
        results: list[Done] = []
        while len(results) < count:
            size = min(self.size, count - len(results))
            try:
                results += step(slice(len(results), len(results) + size))
                continue
            except RuntimeError as error:
                if not is_out_of_memory(error) or (size == 1 and self.device == "cpu"):
                    raise
            self._make_room(size)  # Out here, where the error no longer holds the failed step's tensors.
        return results

    def _make_room(self, failed_size: int) -> None:
        release_memory(self.device)
        if failed_size > 1:
            self.size = failed_size // 2
            logger.info("Out of memory on %s; going on in batches of %d.", self.device, self.size)
        else:
            logger.warning("%s has too little memory, so the same model runs on the CPU.", self.device)
            self.device, self.size = "cpu", _LARGEST["cpu"]


class TorchNetwork:
    """A module from bytes to a tuple of tensors. Pictures cross to the device as bytes, and are scaled there."""

    def __init__(self, module: Any, device: str) -> None:
        self.module, self.batches = module.eval(), Batches(device)
        self._placed, self._overflows = "cpu", False

    def __call__(self, inputs: Array) -> list[tuple[Array, ...]]:
        return self.batches.run(lambda part: self._step(inputs[part]), len(inputs))

    def _step(self, inputs: Array) -> list[tuple[Array, ...]]:
        import torch

        device, half = self.batches.device, self.batches.half and not self._overflows
        if self._placed != device:
            self._placed = ""  # It may run out of memory half way.
            self.module.to(device)
            self._placed = device
        with torch.inference_mode(), torch.autocast(device.partition(":")[0], torch.float16, enabled=half):
            outputs = [output.float().cpu().numpy() for output in self.module(torch.tensor(inputs, device=device))]
        if half and not all(np.isfinite(output).all() for output in outputs):
            logger.warning("Half precision overflowed, so this model goes on in full precision.")
            self._overflows = True
            return self._step(inputs)
        return list(zip(*outputs, strict=True))
