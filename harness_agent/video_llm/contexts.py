"""Where the probe goes, and what surrounds it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from harness_agent.errors import InputError
from harness_agent.video_llm import CONTEXTS
from harness_agent.video_llm.footage import Footage, Size

DEFAULT_CONTEXTS = CONTEXTS[:5]
"""The last two are other ways to pass a multi-video context."""
MAX_UNITS = 999
_PLACES = ("harbour", "library", "market", "orchard", "station", "museum", "workshop", "meadow", "bakery", "school")
_SENTENCES = (
    "The {0} opens early, long before most of the town is awake.",
    "Visitors to the {0} often stop at the {1} on their way home.",
    "Last spring the path from the {0} to the {1} was repaired.",
    "Few people remember when the {0} was built, or who paid for it.",
    "In winter the {0} is quiet, and its staff catch up on their records.",
    "A weekly newsletter reports on both the {0} and the {1}.",
    "The council has discussed the future of the {0} without reaching a decision.",
    "Heavy rain once closed the {0} for most of a month.",
    "Older residents say that the {1} was busier when they were young.",
)


@dataclass(frozen=True)
class Layout:
    units: int = 9
    """Of background: clips, passages, or stretches as long as the probe."""
    count: int = 10
    """Of positions, spread evenly from the first to the last."""

    @classmethod
    def of(cls, units: int | None, count: int | None) -> "Layout":
        units = units or max(9, (count or 0) - 1)
        count = count or min(10, units + 1)
        if units > MAX_UNITS or not 2 <= count <= units + 1:
            raise InputError(
                f"a context holds at most {MAX_UNITS} units, and one of {units} has from 2 to {units + 1} positions"
            )
        return cls(units, count)

    @property
    def positions(self) -> list[int]:
        """How many units come before the probe."""
        return [round(number * self.units / (self.count - 1)) for number in range(self.count)]

    @property
    def runs(self) -> list[str]:
        """Each position's name, and last the baseline's."""
        return [f"{self.units + 1}-{position:02}" for position in (*self.positions, self.units + 1)]


@dataclass(frozen=True)
class Stage:
    """One item's probe, and the background that stays the same wherever the probe goes."""

    index: int
    probe: Path
    clips: Sequence[Path]
    long_video: Path | None
    passages: Sequence[str]
    frames: int
    size: Size

    def alone(self) -> list[str | Footage]:
        return [self._clip(self.probe)]

    def videos(self, position: int) -> tuple[Path, ...]:
        return (*self.clips[:position], self.probe, *self.clips[position:])

    def shown(self, context: str, position: int) -> list[str | Footage]:
        units, probe = len(self.passages), self._clip(self.probe)
        if context == "joined":
            return [Footage(self.videos(position), self.frames * (units + 1), self.size, lead=position)]
        if context in ("long-video", "template"):
            source = (self.long_video,) if context == "long-video" and self.long_video else ()
            whole, cut = Footage(source, self.frames * units, self.size), self.frames * position
            return [replace(whole, part=(0, cut)), probe, replace(whole, part=(cut, whole.count))]
        draws = random.Random(self.index)
        share_of_text = {"interleaved": 0.5, "text": 1}.get(context, 0)
        parts: list[str | Footage] = [
            f"{self.passages[unit]}\n" if draws.random() < share_of_text else self._clip(self.clips[unit])
            for unit in range(units)
        ]
        parts.insert(position, probe)
        if context == "multi-video":
            return list(chain.from_iterable((f"Video {number}:", part) for number, part in enumerate(parts, 1)))
        return parts

    def _clip(self, path: Path) -> Footage:
        return Footage((path,), self.frames, self.size)


def needs_clips(contexts: Sequence[str]) -> bool:
    return bool(set(contexts) - {"long-video", "text", "template"})


def made_up_passages(count: int) -> list[str]:
    """About a hundred words each, on nothing that a question asks about."""
    chance = random.Random(0)
    return [
        " ".join(sentence.format(*chance.sample(_PLACES, 2)) for sentence in chance.sample(_SENTENCES, 8))
        for _ in range(count)
    ]
