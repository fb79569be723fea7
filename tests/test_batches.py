"""The path that GPUs take, run on the CPU, and the CPU's own runtime against it."""

import logging
import subprocess
import sys

import numpy as np
import pytest
import torch

from harness_agent.tools.batches import Batches, TorchNetwork
from harness_agent.tools.models import Models
from harness_agent.tools.networks import load_network
from harness_agent.tools.torch_modules import HubModule, RaftModule
from harness_agent.tools.weights import hub_folder
from helpers import short_walk


class Cramped(torch.nn.Module):
    def __init__(self, room):
        super().__init__()
        self.room, self.sizes = room, []

    def forward(self, numbers):
        self.sizes.append(len(numbers))
        if len(numbers) > self.room:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return (numbers * 2.0,)


def test_out_of_memory_halves_the_batch_and_loses_nothing():
    network = TorchNetwork(module := Cramped(3), "cpu")
    assert [float(doubled) for (doubled,) in network(np.arange(9))] == list(range(0, 18, 2))
    assert module.sizes == [8, 4, 2, 2, 2, 2, 1]
    with pytest.raises(torch.OutOfMemoryError):
        TorchNetwork(Cramped(0), "cpu")(np.arange(3))


def test_a_gpu_without_room_for_one_input_hands_over_to_the_cpu_and_says_so(caplog):
    batches = Batches("cuda:1")

    def step(part):
        if batches.device != "cpu":
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return [batches.half] * (part.stop - part.start)

    assert batches.run(step, 5) == [False] * 5
    assert "cuda:1 has too little memory" in caplog.text
    with pytest.raises(RuntimeError, match="shapes"):
        batches.run(lambda part: torch.ones(2, 3) @ torch.ones(2, 3), 5)


def test_half_precision_that_overflows_is_redone_in_full(monkeypatch):
    class Squares(torch.nn.Module):
        def forward(self, rows):
            return (rows.float() @ rows.float().T,)

    monkeypatch.setattr(Batches, "half", True)
    assert TorchNetwork(Squares(), "cpu")(np.array([[255, 255]], np.uint8))[0][0] == 2 * 255**2


def test_raft_correlates_in_full_precision_without_cudnn_and_keeps_no_volume(monkeypatch):
    from torchvision.models.optical_flow import raft_small

    module, sample, calls = RaftModule(raft_small()).eval(), torch.nn.functional.grid_sample, set()

    def watched(volume, grid, **options):
        calls.add((volume.dtype, grid.dtype, torch.backends.cudnn.enabled))
        return sample(volume, grid, **options)

    monkeypatch.setattr(torch.nn.functional, "grid_sample", watched)
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16):
        (flow,) = module(torch.zeros((1, 2, 64, 128, 3), dtype=torch.uint8))
    assert flow.shape == (1, 64, 128, 2) and calls == {(torch.float32, torch.float32, False)}
    assert torch.backends.cudnn.enabled and not module.network.corr_block.block.corr_pyramid


def test_a_card_that_torch_counts_but_cannot_use_hands_over_to_the_cpu(evaluator, monkeypatch, caplog):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 100)
    assert Models(evaluator.plan.tools, "cuda:99").device == "cpu"
    assert "cuda:99 can't be used" in caplog.text


@pytest.mark.parametrize(
    ("tool", "reading"),
    [
        ("features", ("AutoModel", ["last_hidden_state"])),
        ("detection", ("AutoModelForObjectDetection", ["logits", "pred_boxes"])),
    ],
)
def test_the_cpu_runtime_gives_torchs_numbers(evaluator, caplog, tool, reading):
    folder, version = hub_folder(getattr(evaluator.plan.tools, tool))
    pictures = np.array(short_walk().frames[::30])[:, :126, :224]
    with caplog.at_level(logging.WARNING):
        ours = load_network(evaluator.models, folder, version, *reading)(pictures)
    assert "runs in torch" not in caplog.text
    for one, other in zip(ours, TorchNetwork(HubModule(folder, *reading), "cpu")(pictures), strict=True):
        np.testing.assert_allclose(one[-1], other[-1], atol=0.002)


def test_a_converted_model_loads_without_torch_or_telemetry(evaluator):
    script = """
import sys, numpy
from harness_agent.run_plan import load_run_plan
from harness_agent.tools.features import Dino
from harness_agent.tools.models import Models
Dino(Models(load_run_plan().tools, "cpu"))([numpy.zeros((90, 160, 3), "uint8")])
print(sorted(name for name in ("torch", "openvino_telemetry", "openvino") if sys.modules.get(name)))
"""
    for _ in range(2):  # The first may have to convert it.
        loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    assert loaded == "['openvino']\n"
