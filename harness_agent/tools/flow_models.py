"""Dense optical flow between two frames: OpenCV's DIS or torchvision's RAFT."""

from collections.abc import Sequence
from typing import Protocol

import cv2
import numpy as np

from harness_agent.arrays import Array, Image
from harness_agent.errors import ToolError
from harness_agent.tools.batches import TorchNetwork
from harness_agent.tools.models import Models


class FlowModel(Protocol):
    version: str

    def __call__(self, pairs: Sequence[tuple[Image, Image]]) -> list[Array]:
        """For each pair of RGB frames, how far each pixel of the first moves, in pixels."""


def load_flow(models: Models) -> FlowModel:
    return Dis() if models.tools.flow.backend == "dis" else Raft(models)


class Dis:
    def __init__(self) -> None:
        self.version = f"DIS, OpenCV {cv2.__version__}"
        self._dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._dis.setFinestScale(1)  # The preset stops at a quarter size, which blurs parallax away.

    def __call__(self, pairs: Sequence[tuple[Image, Image]]) -> list[Array]:
        return [self._dis.calc(*(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in pair), None) for pair in pairs]


class Raft:
    def __init__(self, models: Models) -> None:
        import torch
        from safetensors.torch import load_file
        from torchvision.models import get_model, get_model_weights

        from harness_agent.tools.torch_modules import RaftModule

        choice = models.tools.flow
        if path := choice.local_path:
            state = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
            name = "raft_large" if any(key.startswith("mask_predictor") for key in state) else "raft_small"
            self.version = f"{name}, {choice.identity}"
        elif (name := choice.model) in ("raft_small", "raft_large"):
            weights = get_model_weights(name).DEFAULT
            self.version = f"{name}, {weights.name}"
            try:
                state = weights.get_state_dict(progress=False, check_hash=True, weights_only=True)
            except OSError as error:
                raise ToolError(
                    f"RAFT's weights can't be downloaded from {weights.url}. "
                    "Fetch them elsewhere, and set HARNESSEVAL_RAFT_WEIGHTS to the file."
                ) from error
        else:
            raise ToolError(f"tools.flow.model is {name!r}: give raft_small, raft_large or the path of their weights.")
        network = get_model(name, weights=None)
        network.load_state_dict(state)
        self._network = TorchNetwork(RaftModule(network), models.device)

    def __call__(self, pairs: Sequence[tuple[Image, Image]]) -> list[Array]:
        return [flow for (flow,) in self._network(np.array(pairs))]
