"""Timing whole commands, and the two things that they are compared with."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

_RECIPE_PAIRS_A_SECOND = 2
_RECIPE_SAMPLE = 3


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_gib: float
    """Of the largest single process."""
    output: str


class Row(NamedTuple):
    work: str
    measured: str
    target: str = ""
    met: bool | None = None


def harnesseval(*arguments: object, status: Sequence[int] = (0,)) -> Cost:
    """One whole command, start-up included."""
    command, start = [sys.executable, "-m", "harness_agent", *map(str, arguments)], time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        output = process.stdout.read() if process.stdout else ""
        _, ending, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(ending)
    if process.returncode not in status:
        raise SystemExit(f"{' '.join(command)} failed:\n{output[-3000:]}")
    peak = usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak, output)


def median_of_three(*arguments: object, status: Sequence[int] = (0,)) -> Cost:
    return sorted(harnesseval(*arguments, status=status) for _ in range(3))[1]


def decode(path: Path) -> float:
    """Decode every frame, and give the video's length in seconds."""
    with av.open(path) as container:
        container.streams.video[0].thread_count = 1
        return max(frame.time or 0 for frame in container.decode(video=0))


def floor(videos: Sequence[Path]) -> tuple[float, float]:
    """The seconds that two processes take only to decode some videos, and the seconds of video."""
    start = time.perf_counter()
    with get_context("fork").Pool(2) as pool:
        length = sum(pool.map(decode, videos, chunksize=1))
    return time.perf_counter() - start, length


def usual_recipe(videos: Sequence[Path], metrics: float) -> float:
    """Seconds for each second of video, if every metric decodes by itself and RAFT-large runs at full size.

    RAFT is untrained, which takes the same time. No other model is counted, so this flatters the recipe.
    """
    import torch
    from torchvision.models.optical_flow import raft_large

    network, rates = raft_large().eval(), []
    for path in videos[:: -(-len(videos) // _RECIPE_SAMPLE)]:
        start = time.perf_counter()
        with av.open(path) as container:
            frames = [(frame.time, frame.to_ndarray(format="rgb24")) for frame in container.decode(video=0)]
        decoding = (time.perf_counter() - start) / frames[-1][0]
        height, width = (side // 8 * 8 for side in frames[0][1].shape[:2])
        pair = np.array([frames[0][1], frames[-1][1]])[:, :height, :width]
        first, second = (torch.from_numpy(pair).permute(0, 3, 1, 2) / 127.5 - 1).split(1)
        start = time.perf_counter()
        with torch.inference_mode():
            network(first, second)
        rates.append(metrics * decoding + _RECIPE_PAIRS_A_SECOND * (time.perf_counter() - start))
    return float(np.mean(rates))
