"""Published networks, wrapped to take RGB bytes. Importing this imports torch."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from harness_agent.tools.models import quiet_transformers


class HubModule(torch.nn.Module):
    """Takes pictures × rows × columns × RGB, and gives the named outputs."""

    mean: torch.Tensor
    spread: torch.Tensor

    def __init__(self, folder: Path, auto_class: str, outputs: Sequence[str]) -> None:
        super().__init__()
        self.network = getattr(quiet_transformers(), auto_class).from_pretrained(folder, use_safetensors=True)
        self.outputs = outputs
        processing = json.loads((folder / "preprocessor_config.json").read_bytes())
        self.register_buffer("mean", torch.tensor(processing["image_mean"]))
        self.register_buffer("spread", torch.tensor(processing["image_std"]))
        self.float().eval()

    def forward(self, pictures: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.network(pixel_values=((pictures.float() / 255 - self.mean) / self.spread).permute(0, 3, 1, 2))
        return tuple(result[name] for name in self.outputs)


class _Correlation(torch.nn.Module):
    """RAFT's correlation block, in full precision as its authors run it, and without cuDNN.

    It samples a batch with one entry for each cell of each pair, and cuDNN refuses more than 65,535.
    """

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def build_pyramid(self, first: torch.Tensor, second: torch.Tensor) -> None:
        with torch.autocast(first.device.type, enabled=False):
            self.block.build_pyramid(first.float(), second.float())

    def index_pyramid(self, centroids_coords: torch.Tensor) -> torch.Tensor:
        with torch.backends.cudnn.flags(enabled=False):
            return self.block.index_pyramid(centroids_coords)


class RaftModule(torch.nn.Module):
    """Takes pairs × 2 × rows × columns × RGB, and gives the flow as pairs × rows × columns × (x, y)."""

    _MIN_SIDE = 128

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        network.corr_block = _Correlation(network.corr_block)

    def forward(self, pairs: torch.Tensor) -> tuple[torch.Tensor]:
        height, width = pairs.shape[2:4]
        padding = (0, max(0, self._MIN_SIDE - width), 0, max(0, self._MIN_SIDE - height))
        scaled = pairs.permute(1, 0, 4, 2, 3) / 127.5 - 1
        first, second = (torch.nn.functional.pad(frames, padding, "replicate").contiguous() for frames in scaled)
        try:
            return (self.network(first, second)[-1][:, :, :height, :width].permute(0, 2, 3, 1).contiguous(),)
        finally:
            self.network.corr_block.block.corr_pyramid = []  # It would fill the memory that a smaller batch needs.
