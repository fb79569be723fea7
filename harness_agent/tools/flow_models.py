"""Dense optical flow between two frames: OpenCV's DIS or torchvision's RAFT."""

from collections.abc import Sequence
from pathlib import Path
from pickle import UnpicklingError
from typing import Protocol

import cv2
import numpy as np

from harness_agent.arrays import Array, Image
from harness_agent.errors import ToolError
from harness_agent.tools.batches import TorchNetwork
from harness_agent.tools.models import Models
from harness_agent.tools.weights import weights_file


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
            source = choice.identity
        elif choice.model in ("raft_small", "raft_large"):
            release, folder = get_model_weights(choice.model).DEFAULT, Path(torch.hub.get_dir(), "checkpoints")
            source, hash_prefix = release.name, Path(release.url).stem.rpartition("-")[2]
            path = weights_file(release.url, folder, "HARNESSEVAL_RAFT_WEIGHTS", models.download, hash_prefix)
        else:
            raise ToolError(f"tools.flow.model is {choice.model!r}: give raft_small, raft_large or a path of weights.")
        try:
            state = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        except UnpicklingError as error:  # Torch's own message advises loading it unsafely.
            raise ToolError(f"{path.name} is damaged, or holds code as well as weights.") from error
        name = "raft_large" if any(key.startswith("mask_predictor") for key in state) else "raft_small"
        self.version = f"{name}, {source}"
        network = get_model(name, weights=None)
        network.load_state_dict(state)
        self._network = TorchNetwork(RaftModule(network), models.device)

    def __call__(self, pairs: Sequence[tuple[Image, Image]]) -> list[Array]:
        return [flow for (flow,) in self._network(np.array(pairs))]
