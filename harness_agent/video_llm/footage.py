"""The frames in a prompt. They are named by their source, and decoded only when a request is really sent."""

import tempfile
import threading
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from urllib.parse import quote

import cv2
import numpy as np

from harness_agent.arrays import Image
from harness_agent.errors import InputError, RolloutError
from harness_agent.files import digest_files
from harness_agent.rollouts import VIDEO_SUFFIXES
from harness_agent.video import frame_times, frames_at, write_video

Size = tuple[int, int]
_LONGEST_SIDE = 768
_GREY = 128
_KEPT_SAMPLES = 128


@dataclass(frozen=True)
class Footage:
    """`count` evenly spaced frames: of one video, of several joined in one file, or with none, of flat grey."""

    videos: tuple[Path, ...]
    count: int
    size: Size | None = None
    """None keeps the video's shape, and only shrinks it."""
    part: tuple[int, int] | None = None
    """Only the frames in this range are shown."""
    lead: int = 0
    """The video whose size and frame rate a joined file takes."""
    timed: bool = False
    """Each frame follows its time in words."""


Prompt = Sequence[str | Footage]


class MissingVideo(RolloutError):
    pass


class VideoFolder:
    """Only what lies in the folder can be found, so a benchmark's file can't have another file sent to a server."""

    def __init__(self, folder: Path, prefix: str = "") -> None:
        self.folder, self._prefix = folder, prefix
        self.paths = sorted(p for p in folder.rglob("[!.]*") if p.suffix.lower() in VIDEO_SUFFIXES and p.is_file())
        if not self.paths:
            raise InputError(f"{folder}: {'holds no video' if folder.is_dir() else 'no such folder'}; see --videos")
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in self.paths:
            self._by_stem[path.stem].append(path.relative_to(folder))

    def find(self, name: str) -> Path:
        """With or without its extension. Its folders, as far as both paths have any, must be the same."""
        given = Path(name.replace("\\", "/"))
        stem = given.stem if given.suffix.lower() in VIDEO_SUFFIXES else given.name
        found = [
            path
            for path in self._by_stem.get(stem) or self._by_stem.get(self._prefix + stem, [])
            if all(a == b for a, b in zip(reversed(path.parent.parts), reversed(given.parent.parts), strict=False))
        ]
        found = [path for path in found if path.parent == given.parent] or found
        found = [path for path in found if path.name == given.name] or found
        if not found:
            raise MissingVideo(f"no video {name!r} in {self.folder}, which holds such as {self.paths[0].name}")
        if len(found) > 1:
            raise InputError(f"in {self.folder}, the video {name!r} could be {found[0]} or {found[1]}")
        return self.folder / found[0]


@dataclass(frozen=True)
class Timeline:
    times: list[float]

    @property
    def seconds(self) -> float:
        """Including the time for which the last frame shows."""
        count = len(self.times)
        return (self.times[-1] - self.times[0]) * count / max(count - 1, 1) or count / 24

    def evenly(self, count: int) -> list[float]:
        """The frames that show in the middle of each of `count` equal stretches."""
        moments = (self.times[0] + (number + 0.5) * self.seconds / count for number in range(count))
        return [self.times[bisect_right(self.times, moment + 1e-6) - 1] for moment in moments]


def seconds_of(path: Path) -> float | None:
    with suppress(RolloutError):
        return Timeline(frame_times(path)).seconds
    return None


def join_videos(videos: Sequence[Path], lead: int, target: Path) -> None:
    """One after another, at the size and the frame rate of `videos[lead]`."""
    lines = [Timeline(frame_times(path)) for path in videos]
    rate = max(1, round(len(lines[lead].times) / lines[lead].seconds))
    (first,) = frames_at(videos[lead], lines[lead].times[:1])
    own = (
        frames_at(path, line.evenly(max(1, round(line.seconds * rate))))
        for path, line in zip(videos, lines, strict=True)
    )
    draft = target.with_name(f".{target.name}")
    write_video(draft, (_resized(frame, (first.shape[1], first.shape[0])) for frame in chain(*own)), rate)
    draft.replace(target)


def file_name(text: str) -> str:
    """An id or a model's name, made safe to be part of a path."""
    return quote(text, safe=" ").replace(".", "%2E", text.startswith("."))[:200]


def _resized(frame: Image, size: Size | None) -> Image:
    shrink = min(1, _LONGEST_SIDE / max(frame.shape[:2]))
    size = size or (max(1, round(frame.shape[1] * shrink)), max(1, round(frame.shape[0] * shrink)))
    return cv2.resize(frame, size, interpolation=cv2.INTER_AREA if size[0] < frame.shape[1] else cv2.INTER_CUBIC)


class Projector:
    """Turns prompts into text and pictures. A clip that many prompts show is decoded once."""

    def __init__(self, png: bool) -> None:
        self._png = png
        self._sample = lru_cache(_KEPT_SAMPLES)(self._sampled)
        self._digest = cache(lambda path: digest_files([path]))
        self._turns = [threading.Lock() for _ in range(64)]

    def content(self, prompt: Prompt) -> list[object]:
        """All that decides what is sent, with videos by their bytes."""
        return [
            part
            if isinstance(part, str)
            else vars(part) | {"videos": list(map(self._digest, part.videos)), "png": self._png}
            for part in prompt
        ]

    def parts(self, prompt: Prompt) -> Iterator[str | bytes]:
        for part in prompt:
            if isinstance(part, str):
                yield part
                continue
            key = part.videos, part.lead, part.count, part.size
            with self._turns[hash(key) % len(self._turns)]:
                seconds, frames = (self._sampled if len(part.videos) > 1 else self._sample)(*key)
            if part.timed:
                yield f"The video lasts {seconds:.1f} seconds."
            for time, picture in frames[slice(*part.part or (None,))]:
                yield from (f"{time:.1f} s:", picture) if part.timed else (picture,)

    def _sampled(
        self, videos: tuple[Path, ...], lead: int, count: int, size: Size | None
    ) -> tuple[float, list[tuple[float, bytes]]]:
        if not videos:
            return 0, [(0.0, self._encoded(np.full((8, 8, 3), _GREY, np.uint8), size))] * count
        if len(videos) > 1:
            with tempfile.TemporaryDirectory() as folder:
                join_videos(videos, lead, joined := Path(folder, "joined.mp4"))
                return self._sampled((joined,), 0, count, size)
        line = Timeline(frame_times(videos[0]))
        times = line.evenly(count)
        frames = zip(times, frames_at(videos[0], times), strict=True)
        return line.seconds, [(time - line.times[0], self._encoded(frame, size)) for time, frame in frames]

    def _encoded(self, frame: Image, size: Size | None) -> bytes:
        kind, options = (".png", []) if self._png else (".jpg", [cv2.IMWRITE_JPEG_QUALITY, 90])
        return bytes(cv2.imencode(kind, _resized(frame, size)[..., ::-1], options)[1])
