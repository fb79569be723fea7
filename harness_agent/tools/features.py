"""DINOv2 features: what each patch of a picture is, whatever its light or exact position."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from harness_agent.arrays import Array, Box, Image
from harness_agent.tools.models import Models, hub_folder, quiet_transformers
from harness_agent.tools.workbench import Workbench

_IMAGENET_MEAN, _IMAGENET_SPREAD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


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
        folder, self.version = hub_folder(models.tools.features)
        self._device, self._patches = models.device, models.tools.features.patches
        self._network = quiet_transformers().AutoModel.from_pretrained(folder, use_safetensors=True)
        self._network.eval().to(self._device)

    def __call__(self, image: Image) -> Features:
        import torch

        aspect, side = image.shape[1] / image.shape[0], self._network.config.patch_size
        columns, rows = round(math.sqrt(self._patches * aspect)), round(math.sqrt(self._patches / aspect))
        resized = cv2.resize(image, (columns * side, rows * side), interpolation=cv2.INTER_AREA)
        pixels = torch.from_numpy((resized / np.float32(255) - _IMAGENET_MEAN) / _IMAGENET_SPREAD)
        with torch.inference_mode():
            tokens = self._network(pixel_values=pixels.permute(2, 0, 1)[None].to(self._device)).last_hidden_state[0]
            vectors = torch.nn.functional.normalize(tokens, dim=-1).cpu().numpy()
        patches = vectors[-rows * columns :]
        average = patches.mean(axis=0) / np.linalg.norm(patches.mean(axis=0))
        return Features(vectors[0], patches.reshape(rows, columns, -1), float(np.mean(patches @ average < 0.9)))


def features_of(bench: Workbench, image: Image) -> Features:
    with bench.models.use("features", Dino) as model:
        return model(image)


def frame_features(bench: Workbench, index: int) -> Features:
    """DINOv2 features of one frame."""
    return features_of(bench, bench.clip.frames[index])
