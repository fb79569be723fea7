"""DINOv2 features: what each patch of a picture is, whatever its light or exact position."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array, Box, Image
from harness_agent.files import read_json
from harness_agent.tools.models import Models
from harness_agent.tools.networks import load_network
from harness_agent.tools.weights import hub_folder
from harness_agent.tools.workbench import Workbench

_KEYFRAME_BATCH = 32


@dataclass(frozen=True)
class Features:
    whole: Array
    """A unit vector for the whole picture."""
    patches: Array
    """Rows × columns × unit vectors."""
    confidence: float
    """The share of patches that differ from the picture's average: a blank frame has nothing to recognise."""

    def inside(self, box: Box) -> Array:
        """The vectors of the patches that a box touches."""
        rows, columns = self.patches.shape[:2]
        top, left = min(max(int(box[1] * rows), 0), rows - 1), min(max(int(box[0] * columns), 0), columns - 1)
        bottom, right = max(math.ceil(box[3] * rows), top + 1), max(math.ceil(box[2] * columns), left + 1)
        return self.patches[top:bottom, left:right].reshape(-1, self.patches.shape[2])

    def best_matches(self, other: "Features") -> Array:
        """For each patch, its cosine with the most alike patch anywhere in the other picture."""
        matches: Array = (self.patches @ other.patches.reshape(-1, other.patches.shape[2]).T).max(axis=-1)
        return matches

    def summary(self) -> dict[str, Any]:
        return {"grid": self.patches.shape[:2], "distinctive_share": self.confidence}


class Dino:
    def __init__(self, models: Models) -> None:
        folder, self.version = hub_folder(models.tools.features, models.download)
        self._patches, self._side = models.tools.features.patches, read_json(folder / "config.json")["patch_size"]
        self._network = load_network(models, folder, self.version, "AutoModel", ["last_hidden_state"])

    def __call__(self, images: Sequence[Image]) -> list[Features]:
        """Of pictures of one shape."""
        aspect = images[0].shape[1] / images[0].shape[0]
        columns, rows = round(math.sqrt(self._patches * aspect)), round(math.sqrt(self._patches / aspect))
        size = columns * self._side, rows * self._side
        resized = np.array([cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in images])
        return [_features(tokens, rows, columns) for (tokens,) in self._network(resized)]


def _features(tokens: Array, rows: int, columns: int) -> Features:
    vectors = tokens / np.linalg.norm(tokens, axis=-1, keepdims=True)
    patches = vectors[-rows * columns :]
    average = patches.mean(axis=0) / np.linalg.norm(patches.mean(axis=0))
    return Features(vectors[0], patches.reshape(rows, columns, -1), float(np.mean(patches @ average < 0.9)))


def features_of(bench: Workbench, image: Image) -> Features:
    with bench.models.use("features", Dino) as model:
        return model([image])[0]


def frame_features(bench: Workbench, index: int) -> Features:
    """DINOv2 features of one frame."""
    keyframes = bench.clip.keyframes
    if bench.models.device == "cpu" or index not in keyframes:
        return features_of(bench, bench.clip.frames[index])
    # On a GPU, a batch costs little more than one.
    batch, place = divmod(keyframes.index(index), _KEYFRAME_BATCH)
    return bench.call(_keyframe_batch, batch).features[place]


@dataclass(frozen=True)
class _Batch:
    features: list[Features]
    confidence: float = 1.0

    def summary(self) -> dict[str, Any]:
        return {"frames": len(self.features)}


def _keyframe_batch(bench: Workbench, number: int) -> _Batch:
    indices = bench.clip.keyframes[number * _KEYFRAME_BATCH :][:_KEYFRAME_BATCH]
    with bench.models.use("features", Dino) as model:
        return _Batch(model([bench.clip.frames[index] for index in indices]))
