"""Finding each item's probe, background clips, long video and passages."""

import random
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness_agent import values
from harness_agent.errors import InputError
from harness_agent.files import read_text
from harness_agent.settings import checked
from harness_agent.video_llm import CONTEXTS
from harness_agent.video_llm.contexts import DEFAULT_CONTEXTS, Layout, Stage, made_up_passages, needs_clips
from harness_agent.video_llm.footage import MissingVideo, Size, VideoFolder
from harness_agent.video_llm.items import Item

FRAMES, FRAME_SIZE = 6, (800, 600)


@dataclass(frozen=True, kw_only=True)
class Design:
    """Each means what the flag of that name means."""

    references: Sequence[Path] = ()
    """With none, probes are rendered."""
    benchmark: str | None = None
    videos: Path | None = None
    long_videos: Path | None = None
    passages: Path | None = None
    probes: int = 24
    tasks: Sequence[str] = ()
    contexts: Sequence[str] = DEFAULT_CONTEXTS
    layout: Layout = Layout()  # noqa: RUF009  It is frozen.
    limit: int | None = None
    write_videos: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        checked("probes", self.probes, values.positive(int))
        for given, known in ((self.tasks, ("choice", "describe")), (self.contexts, CONTEXTS)):
            if unknown := [name for name in given if name not in known]:
                raise InputError(f"expected one of {', '.join(known)}, not {unknown[0]!r}")


class Stagehand:
    def __init__(self, design: Design, videos: VideoFolder, items: Sequence[Item], frames: int, size: Size) -> None:
        self._design, self._videos, self._items, self._look = design, videos, items, (frames, size)
        self._long = VideoFolder(design.long_videos).paths if design.long_videos else []
        self._passages = made_up_passages(max(100, design.layout.units))
        if design.passages:
            text = read_text(design.passages)
            self._passages = [own.strip() for own in re.split(r"\n\s*\n", text.replace("\r\n", "\n")) if own.strip()]
            if len(self._passages) < design.layout.units:
                raise InputError(
                    f"{design.passages}: needs {design.layout.units} passages, with an empty line between them"
                )

    def stage(self, index: int, item: Item) -> Stage:
        """Raises MissingVideo if the item lacks a video that one of the contexts needs."""
        design, probe = self._design, self._videos.find(item.video)
        chance = random.Random(f"{design.seed} {item.id}")
        passages = chance.sample(self._passages, design.layout.units)
        long_video = chance.choice(self._long) if self._long else None
        wanted = design.layout.units * (needs_clips(design.contexts) or design.write_videos)
        borrows = "long-video" in design.contexts and not long_video
        clips = self._clips(item, probe, max(wanted, borrows))
        return Stage(index, probe, clips, clips[0] if borrows else long_video, passages, *self._look)

    def _clips(self, item: Item, probe: Path, count: int) -> list[Path]:
        named = [self._videos.find(name) for name in item.backgrounds[:count]]
        if len(named) == count:
            return named
        drawn = random.Random(f"{self._design.seed} {item.id} clips").sample(
            self._pool, min(count + 1, len(self._pool))
        )
        if len(clips := [*named, *(path for path in drawn if path != probe and path not in named)]) < count:
            raise InputError(
                f"a context of {count} clips needs more videos than the items name; lower --context-length"
            )
        return clips[:count]

    @cached_property
    def _pool(self) -> list[Path]:
        found = set()
        for item in self._items:
            with suppress(MissingVideo):
                found.add(self._videos.find(item.video))
        return sorted(found)
