"""What a tool works on: one rollout, the plan's models, and the other tools' results."""

import inspect
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import numpy as np
from pydantic import JsonValue

from harness_agent.arrays import Image, Span
from harness_agent.clip import Clip
from harness_agent.tools.models import Models


class Measurement(Protocol):
    """What a tool returns. A tool is any function `(bench, *hashable_arguments) -> Measurement`."""

    @property
    def confidence(self) -> float: ...

    def summary(self) -> dict[str, Any]:
        """The few numbers that the Evidence Tree keeps."""


Arguments = ParamSpec("Arguments")
Result = TypeVar("Result", bound=Measurement)


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    result: Any = None
    error: Exception | None = None


@dataclass(frozen=True)
class Workbench:
    clip: Clip
    initial_image: Image
    """RGB at its own size, which may be framed differently from the video. The first frame, if the case has none."""
    chunks: list[Span]
    models: Models
    closer: bool = False
    _slots: dict[Hashable, _Slot] = field(default_factory=dict)

    @property
    def rate(self) -> float:
        """Frames a second that motion is measured at, at most."""
        return self.models.tools.flow.rate * (2 if self.closer else 1)

    def look_closer(self) -> "Workbench":
        return replace(self, closer=True, _slots={})

    def call(
        self,
        tool: Callable[Concatenate["Workbench", Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Run a tool once for each set of arguments, however many threads ask."""
        slot = self._slots.setdefault((tool, *_named(tool, args, kwargs).items()), _Slot())
        with slot.lock:
            if slot.result is None and slot.error is None:
                try:
                    slot.result = tool(self, *args, **kwargs)
                except Exception as error:
                    slot.error = error
        if slot.error:
            raise slot.error
        result: Result = slot.result
        return result

    def inputs(self, tool: Callable[..., Measurement], /, *args: Any, **kwargs: Any) -> dict[str, JsonValue]:
        looked_at = {"clip_frames": len(self.clip), "closer_look": self.closer}
        return plain_fields(looked_at | _named(tool, args, kwargs))


def _named(tool: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    bound = inspect.signature(tool).bind(None, *args, **kwargs)
    bound.apply_defaults()
    return dict(list(bound.arguments.items())[1:])


def plain_fields(fields: dict[str, Any]) -> dict[str, JsonValue]:
    return {str(name): _plain(value) for name, value in fields.items()}


def _plain(value: Any) -> JsonValue:
    """JSON for a measured value: arrays become lists, floats keep five digits, and NaN becomes null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return plain_fields(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return short if np.isfinite(short := float(f"{value:.5g}")) else None
    return value if value is None or isinstance(value, int) else str(value)
