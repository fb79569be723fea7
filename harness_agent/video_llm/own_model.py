"""A model that is the user's own Python class."""

import importlib
import importlib.util
import inspect
import sys
import threading
from itertools import groupby
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from harness_agent.errors import InputError, JudgeError, describe
from harness_agent.files import digest_files
from harness_agent.judge.chat import Reply, Request

PREFIX = "py:"


def names_a_class(model: str) -> bool:
    """A served model's name may have a colon too, as `llava:7b` does."""
    return model.startswith(PREFIX) or model.rpartition(":")[0].endswith(".py")


def load_class(model: str) -> tuple[type, str]:
    """From `file.py:Class` or `py:module:Class`, with a hash of its file, so that an edit is asked anew."""
    source, _, name = model.removeprefix(PREFIX).rpartition(":")
    try:
        if source.endswith(".py"):
            path = Path(source).resolve(strict=True)
            sys.path.append(str(path.parent))  # So that it can import what lies beside it.
            spec: Any = importlib.util.spec_from_file_location(f"model_under_test_{path.stem}", path)
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        else:
            sys.path.append(str(Path.cwd()))
            module = importlib.import_module(source)
        if not hasattr(kind := getattr(module, name), "generate"):
            raise TypeError(f"{name} has no method generate(self, parts)")
        return kind, digest_files([Path(inspect.getfile(module))])[:12]
    except Exception as error:
        raise InputError(f"The model {model} can't be loaded. {describe(error)}") from error


class OwnModel:
    """Calls `generate(parts)`, one request at a time. A part is a string, or a video as a list of RGB arrays."""

    def __init__(self, kind: type) -> None:
        try:
            self._model, self._lock = kind(), threading.Lock()
        except Exception as error:
            raise InputError(f"The model {kind.__name__} can't be started. {describe(error)}") from error

    def __call__(self, request: Request) -> Reply:
        parts: list[Any] = [request.instructions] if request.instructions else []
        for is_text, run in groupby(request.parts, lambda part: isinstance(part, str)):
            own = list(run)
            parts += own if is_text else [list(map(_decoded, own))]
        try:
            with self._lock:
                if not isinstance(text := self._model.generate(parts), str):
                    raise TypeError(f"generate returned {type(text).__name__}, not str")
        except Exception as error:
            raise JudgeError(f"The model failed. {describe(error)[:300]}") from error
        return Reply(text)


def _decoded(picture: Any) -> Any:
    return cv2.cvtColor(cv2.imdecode(np.frombuffer(picture, np.uint8), cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)
