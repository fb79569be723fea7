"""`--plan full` on one GPU: its speed, whether it fits 8 GB, and whether it agrees with the CPU."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.footage import resized
from benchmarks.measure import Row, floor, harnesseval
from harness_agent.errors import ToolError
from harness_agent.results import run_results
from harness_agent.run_plan import load_run_plan
from harness_agent.running.workers import cores
from harness_agent.store import RunFolder
from harness_agent.tools.detectors import import_ultralytics, load_detector
from harness_agent.tools.flow_models import load_flow
from harness_agent.tools.models import Models

_COPIES = 4
"""Of the videos, so that start-up is as small a share as in a real leaderboard."""
_CARD_BYTES = 8 * 10**9


def on_gpu(videos: dict[str, Path], manifest: Path, scratch: Path) -> Iterator[Row]:
    """`videos` are by `<model>/<case>`."""
    import torch

    if not torch.cuda.is_available():
        yield Row("`--plan full` on a GPU", "not measured: no CUDA device")
        return
    plan, label = _plan(scratch)
    # Each copy is a little narrower, or it would be answered from the cache.
    files = [
        resized(path, scratch / f"480p/{copy}-{name}.mp4", (848 - 2 * copy, 480))
        for copy in range(_COPIES)
        for name, path in videos.items()
    ]
    length, one = floor(files)[1], files[0].parent.name

    def evaluate(run: str, *options: object) -> float:
        inputs = "--results", scratch / "480p", "--manifest", manifest, "--plan", plan
        return harnesseval("eval", *inputs, "--run-root", scratch / run, *options).seconds

    rate = length / evaluate("gpu", "--gpus", 0, "--workers", min(cores(), 12))
    work = f"`--plan full`, 480p, {torch.cuda.get_device_name(0)}{label}"
    yield Row(work, f"{rate:.1f} s of video a second", "≥ 20 on an H100", rate >= 20)

    ballast = torch.empty(max(0, torch.cuda.mem_get_info(0)[0] - _CARD_BYTES), dtype=torch.uint8, device="cuda:0")
    rate = length / evaluate("small-gpu", "--gpus", 0)
    fitted = not any("too little memory" in log.read_text() for log in (scratch / "small-gpu/logs").glob("*.log"))
    yield Row("the same with 8 GB free", f"{rate:.1f} s of video a second", "stays on the GPU", fitted)
    del ballast

    if not label:
        evaluate("cpu", "--device", "cpu", "--model-id", one)
        cpu, gpu = (_scores(RunFolder(scratch / run), one) for run in ("cpu", "gpu"))
        gap = max(abs(cpu[key] - gpu[key]) for key in cpu)
        yield Row("CPU against GPU, largest gap in a skill's score", f"{gap:.3f}", "≤ 0.02", gap <= 0.02)
    shutil.rmtree(scratch / "480p")


def _plan(scratch: Path) -> tuple[object, str]:
    """The full plan, or where its weights can't be had, the same networks untrained."""
    import torch
    from torchvision.models.optical_flow import raft_large

    models = Models(load_run_plan("full").tools, "cpu")
    try:
        load_flow(models), load_detector(models)
        return "full", ""
    except ToolError:
        torch.save(raft_large().state_dict(), scratch / "raft.pth")
        import_ultralytics().YOLO("yolo11n.yaml").save(scratch / "yolo.pt")
        tools = '[tools.flow]\nmodel = "./raft.pth"\n[tools.detection]\nmodel = "./yolo.pt"\n'
        (plan := scratch / "untrained.toml").write_text(f'extends = "full"\n{tools}')
        return plan, ", untrained weights (for timing only)"


def _scores(run: RunFolder, model_id: str) -> dict[tuple[str, str], float]:
    cases = run_results(run, run.roster())[model_id]
    return {
        (case_id, skill_id): score or 0.0
        for case_id, samples in cases.items()
        if isinstance(samples, list)
        for skill_id, score in samples[0].skills.items()
    }
