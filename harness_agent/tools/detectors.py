"""Object detectors: one from the Hugging Face hub, or Ultralytics YOLO."""

import math
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np

from harness_agent.arrays import Box, Image
from harness_agent.errors import ToolError
from harness_agent.files import read_json
from harness_agent.run_plan import ModelChoice
from harness_agent.tools.batches import Batches
from harness_agent.tools.models import Models
from harness_agent.tools.networks import load_network
from harness_agent.tools.weights import hub_folder, user_cache, weights_file

LEAST_SCORE = 0.25
"""Weaker detections are mostly clutter."""
_YOLO_RELEASE = "https://github.com/ultralytics/assets/releases/download/v8.4.0"


class Detection(NamedTuple):
    label: str
    box: Box
    score: float


class Detector(Protocol):
    version: str

    def __call__(self, image: Image) -> list[Detection]:
        """The things in an RGB picture, surest first."""


def load_detector(models: Models) -> Detector:
    return HubDetector(models) if models.tools.detection.backend == "hub" else Yolo(models)


class HubDetector:
    """DETR, or a model that is trained and read out as DETR is."""

    _PIXELS = 640 * 360
    """The size of a clip's details. At this size a call takes a quarter of the time that it takes at DETR's own."""

    def __init__(self, models: Models) -> None:
        folder, self.version = hub_folder(models.tools.detection, models.download)
        self._names = read_json(folder / "config.json")["id2label"]
        self._network = load_network(
            models, folder, self.version, "AutoModelForObjectDetection", ["logits", "pred_boxes"]
        )

    def __call__(self, image: Image) -> list[Detection]:
        scale = math.sqrt(self._PIXELS / image[..., 0].size)
        resized = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        ((logits, places),) = self._network(resized[None])
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        chances = (odds / odds.sum(axis=1, keepdims=True))[:, :-1]  # The last class is "nothing".
        centres, sizes = places[:, :2], places[:, 2:]
        boxes = np.hstack([centres - sizes / 2, centres + sizes / 2]).clip(0, 1).tolist()
        found = (
            Detection(self._names[str(row.argmax())], tuple(box), float(row.max()))
            for row, box in zip(chances, boxes, strict=True)
            if row.max() >= LEAST_SCORE
        )
        return sorted(found, key=lambda detection: -detection.score)


class Yolo:
    def __init__(self, models: Models) -> None:
        choice, self._batches = models.tools.detection, Batches(models.device)
        ultralytics = import_ultralytics()
        weights = choice.local_path or _released(choice.model, models.download)
        if weights.suffix.lower() != ".pt":  # Only these are read without running code; TorchScript is a program.
            raise ToolError(f"{weights.name}: YOLO's weights must be a .pt file.")
        self.version = f"{ModelChoice(model=str(weights)).identity}, Ultralytics {ultralytics.__version__}"
        self._network = ultralytics.YOLO(weights, task="detect")

    def __call__(self, image: Image) -> list[Detection]:
        (boxes,) = self._boxes([image], LEAST_SCORE)
        return [self._detection(row, image) for row in boxes.data]

    def track(self, frames: Iterable[Image]) -> Iterator[dict[int, Detection]]:
        """Each frame's things by track number. The tracker is made afresh, so no rollout sees another's."""
        from ultralytics.trackers import BYTETracker
        from ultralytics.utils import ROOT, YAML, IterableSimpleNamespace

        settings = IterableSimpleNamespace(**YAML.load(ROOT / "cfg/trackers/bytetrack.yaml"))
        tracker = BYTETracker(settings)
        frames = iter(frames)
        while batch := list(islice(frames, self._batches.size)):
            for frame, boxes in zip(batch, self._boxes(batch, settings.track_low_thresh), strict=True):
                yield {int(row[4]): self._detection(row[[0, 1, 2, 3, 5, 6]], frame) for row in tracker.update(boxes)}

    def _boxes(self, images: list[Image], least_score: float) -> list[Any]:
        import torch

        def step(part: slice) -> list[Any]:
            where = {"device": torch.device(self._batches.device), "quantize": 16 if self._batches.half else 32}
            bgr = [cv2.cvtColor(image, cv2.COLOR_RGB2BGR) for image in images[part]]
            threads = torch.get_num_threads()
            results = self._network.predict(bgr, conf=least_score, verbose=False, **where)
            torch.set_num_threads(threads)  # Choosing a CPU or MPS gives each worker up to eight.
            return [result.boxes.cpu().numpy() for result in results]

        return self._batches.run(step, len(images))

    def _detection(self, row: Any, image: Image) -> Detection:
        left, top, right, bottom = np.clip(row[:4] / np.tile(image.shape[1::-1], 2), 0, 1).tolist()
        return Detection(self._network.names[int(row[5])], (left, top, right, bottom), float(row[4]))


def import_ultralytics() -> Any:
    """Ultralytics, without self-installing, analytics or unrestricted unpickling, and with settings of its own."""
    switches = {
        "YOLO_AUTOINSTALL": "false",
        "YOLO_OFFLINE": "true",  # Analytics and crash reports are sent only when it thinks that it is online.
        "YOLO_VERBOSE": "false",
        "ULTRALYTICS_SAFE_LOAD": "true",
        "YOLO_CONFIG_DIR": str(user_cache() / "yolo"),
    }
    environment, threads = dict(os.environ), cv2.getNumThreads()
    os.environ.update(switches)
    try:
        import ultralytics
    except ImportError as error:
        raise ToolError("This plan detects with YOLO, which is an extra: pip install 'harnesseval[yolo]'") from error
    finally:
        # The import turns OpenCV's threads off, and sets variables that child processes would inherit.
        cv2.setNumThreads(threads)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
    return ultralytics


def _released(name: str, download: bool) -> Path:
    from ultralytics.utils.downloads import GITHUB_ASSETS_NAMES

    if name not in GITHUB_ASSETS_NAMES:
        raise ToolError(f"tools.detection.model is {name!r}: give a name such as yolo11n.pt, or the path of weights.")
    return weights_file(f"{_YOLO_RELEASE}/{name}", user_cache() / "yolo", "HARNESSEVAL_YOLO_WEIGHTS", download)
