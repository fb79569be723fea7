"""Object detectors: one from the Hugging Face hub, or Ultralytics YOLO."""

import json
import math
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import cv2
import numpy as np

from harness_agent.arrays import Box, Image
from harness_agent.errors import ToolError
from harness_agent.run_plan import ModelChoice
from harness_agent.tools.models import Models, hub_folder, quiet_transformers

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
        folder, self.version = hub_folder(models.tools.detection)
        self._device = models.device
        self._network = quiet_transformers().AutoModelForObjectDetection.from_pretrained(folder, use_safetensors=True)
        self._network.eval().to(self._device)
        processing = json.loads((folder / "preprocessor_config.json").read_text())
        self._mean, self._spread = (np.array(processing[key], np.float32) for key in ("image_mean", "image_std"))

    def __call__(self, image: Image) -> list[Detection]:
        import torch

        scale = math.sqrt(self._PIXELS / image[..., 0].size)
        resized = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        pixels = torch.from_numpy((resized / np.float32(255) - self._mean) / self._spread)
        with torch.inference_mode():
            output = self._network(pixel_values=pixels.permute(2, 0, 1)[None].to(self._device))
            scores, classes = output.logits[0].softmax(-1)[:, :-1].max(-1)  # The last class is "nothing".
            centres, sizes = output.pred_boxes[0].split(2, dim=-1)
            boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1).clamp(0, 1).tolist()
        names = self._network.config.id2label
        found = (
            Detection(names[number], tuple(box), score)
            for number, box, score in zip(classes.tolist(), boxes, scores.tolist(), strict=True)
            if score >= LEAST_SCORE
        )
        return sorted(found, key=lambda detection: -detection.score)


class Yolo:
    def __init__(self, models: Models) -> None:
        choice, self._device = models.tools.detection, models.device
        ultralytics = import_ultralytics()
        weights = choice.local_path or _download_yolo(choice.model)
        self.version = f"{ModelChoice(model=str(weights)).identity}, Ultralytics {ultralytics.__version__}"
        self._network = ultralytics.YOLO(weights, task="detect")

    def __call__(self, image: Image) -> list[Detection]:
        boxes = self._boxes(image, LEAST_SCORE)
        return [self._detection(row, image) for row in boxes.data]

    def track(self, frames: Iterable[Image]) -> Iterator[dict[int, Detection]]:
        """Each frame's things by track number. The tracker is made afresh, so no rollout sees another's."""
        from ultralytics.trackers import BYTETracker
        from ultralytics.utils import ROOT, YAML, IterableSimpleNamespace

        settings = IterableSimpleNamespace(**YAML.load(ROOT / "cfg/trackers/bytetrack.yaml"))
        tracker = BYTETracker(settings)
        for frame in frames:
            rows = tracker.update(self._boxes(frame, settings.track_low_thresh))
            yield {int(row[4]): self._detection(row[[0, 1, 2, 3, 5, 6]], frame) for row in rows}

    def _boxes(self, image: Image, least_score: float) -> Any:
        import torch

        # Given a name instead, Ultralytics would set CUDA_VISIBLE_DEVICES for the whole process.
        device = torch.device(self._device)
        bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
        return self._network.predict(bgr, conf=least_score, device=device, verbose=False)[0].boxes.cpu().numpy()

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
        "YOLO_CONFIG_DIR": str(_yolo_cache()),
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


def _yolo_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "harnesseval", "yolo")


def _download_yolo(name: str) -> Path:
    import torch
    from ultralytics.utils.downloads import GITHUB_ASSETS_NAMES

    if name not in GITHUB_ASSETS_NAMES:
        raise ToolError(f"tools.detection.model is {name!r}: give a name such as yolo11n.pt, or the path of weights.")
    if (weights := _yolo_cache() / name).is_file():
        return weights
    try:
        weights.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(f"{_YOLO_RELEASE}/{name}", str(weights), progress=False)
    except OSError as error:
        raise ToolError(
            f"YOLO's weights can't be downloaded from {_YOLO_RELEASE}/{name}. "
            "Fetch them elsewhere, and set HARNESSEVAL_YOLO_WEIGHTS to the file."
        ) from error
    return weights
