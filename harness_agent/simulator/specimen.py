"""A case with one rollout, held in memory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from harness_agent.arrays import Image
from harness_agent.case import Case
from harness_agent.taxonomy import Family, axis_of


@dataclass(frozen=True)
class Planted:
    frames: Sequence[Image]
    time: float
    """The second at which the fault begins."""


@dataclass(frozen=True)
class Specimen:
    case: Case
    frames: Sequence[Image]
    fps: int
    initial: Image
    """The image that the model was given. It stays as it is when a fault is planted."""
    name: str = ""
    simulated: bool = True
    """A simulated rollout is known to be right. A user's video is only what faults are planted in."""
    staged: Mapping[str, Callable[[float], Planted]] = field(default_factory=dict)
    """Faults that only this scene's renderer can plant, by name. Each takes a strength from 0 to 1."""

    @property
    def duration(self) -> float:
        return (len(self.frames) - 1) / self.fps

    def showing(self, frames: Sequence[Image]) -> "Specimen":
        return replace(self, frames=frames, staged={})


def make_case(
    case_id: str, family: Family, action: dict[str, Any], expected: dict[str, Any] | None = None, **tags: str
) -> Case:
    return Case.model_validate(
        {
            "case_id": case_id,
            "taxonomy": {"primary_axis": axis_of(family), "probe_family": family},
            "world": {"source_tags": tags},
            "interaction": {"action": action},
            "non_model_facing": expected or {},
        }
    )


def key_chunks(route: Sequence[str]) -> list[dict[str, Any]]:
    return [{"actions": [{"type": "navigation", "action": keys}]} for keys in route]
