"""Finding each model's video for each case, in the published layout or the flat one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate
from pathlib import Path
from typing import Annotated

from pydantic import Field

from harness_agent.case import Case, Section, file_name, fold, require_distinct
from harness_agent.errors import InputError, RolloutError, some
from harness_agent.files import digest_files, read_model
from harness_agent.values import MAX_FPS

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".gif", ".apng", ".ts", ".mts", ".m2ts"}
    | {".mpg", ".mpeg", ".flv", ".ogv", ".wmv", ".ivf", ".y4m", ".mxf", ".nut"}
)
FRAME_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff"})
DEFAULT_FPS = 24.0
MAX_BYTES = 64 * 2**30


class Concat(Section):
    fps: str | None = None
    segment_frame_counts: list[Annotated[int, Field(gt=0, le=10**9)]] = Field(default_factory=list)
    drop_first_frame_after_first: bool = False

    @property
    def last_frames(self) -> list[int]:
        """The index of each chunk's last frame."""
        dropped = int(self.drop_first_frame_after_first)
        return [total - 1 - dropped * number for number, total in enumerate(accumulate(self.segment_frame_counts))]


class Metadata(Section):
    fps: str | None = None
    concat: Concat = Concat()


@dataclass(frozen=True)
class Rollout:
    model_id: str
    results: Path
    candidates: tuple[Path, ...]
    """Video files or folders of frames that carry the case's name. More than one is an error."""
    fps: float | None = None
    sample: int = 1

    @property
    def path(self) -> Path:
        return self.candidates[0]

    @property
    def name(self) -> str:
        return self.path.relative_to(self.results).as_posix()

    def files(self) -> list[Path]:
        """The video, or its frames in order."""
        if len(self.candidates) > 1:
            names = " and ".join(path.relative_to(self.results).as_posix() for path in self.candidates)
            raise RolloutError(f"{names} are both videos of this case; keep one")
        if self.path.is_dir():
            return _numbered_frames(self.path)
        if self.path.is_file() and self.path.stat().st_size > MAX_BYTES:  # Even hashing it would take minutes.
            raise RolloutError(f"{self.path.name} is larger than the limit of {MAX_BYTES >> 30} GiB")
        return [self.path]

    def metadata(self) -> Metadata:
        if self.path.is_dir():
            beside = self.path / "metadata.json"
        else:
            beside = self.path.with_name("metadata.json" if _is_output(self.path) else f"{self.path.stem}.json")
        return read_model(Metadata, beside) if beside.is_file() else Metadata()

    def frame_rate(self) -> tuple[float, str]:
        """The rate of a folder of frames, and where it came from."""
        metadata = self.metadata()
        if typed := metadata.fps or metadata.concat.fps:
            with suppress(ValueError, ZeroDivisionError):
                # Fraction would work out every digit of 1e999999999.
                if 0 < (rate := Fraction(typed) if "/" in typed else float(typed)) <= MAX_FPS:
                    return float(rate), "metadata.json"
            raise RolloutError(f"metadata.json: fps is {typed!r}; expected a rate such as 24 or 30000/1001")
        return (self.fps, "--fps") if self.fps else (DEFAULT_FPS, "the default")

    def digest(self) -> str:
        return digest_files(self.files())


@dataclass(frozen=True)
class Found:
    rollouts: dict[str, dict[str, list[Rollout]]]
    """By model, then by case id, then in order of sample."""
    unmatched: list[str]
    """Videos that carry the name of no case."""


def find_rollouts(
    results: Path, cases: Sequence[Case], model_ids: Sequence[str] = (), fps: float | None = None
) -> Found:
    if not results.is_dir():
        raise InputError(f"{results} is not a folder")
    videos: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for folder in _model_folders(results):
        for name, path in _videos_in(folder, frames=folder.parent == results):
            videos[folder.name][fold(name)].append(path)
    if not videos:
        raise InputError(
            f"{results} holds no model's videos. Expected <model>/<case>.mp4, such as my-model/{cases[0].case_id}.mp4, "
            f"or outputs/<axis>/<family>/<model>/<case>/output.mp4. Found: {some([p.name for p in entries(results)])}"
        )
    wanted = {fold(model_id) for model_id in model_ids}
    if unknown := [model_id for model_id in model_ids if fold(model_id) not in map(fold, videos)]:
        raise InputError(f"{results} has no videos by {some(unknown)}. Found the models: {some(sorted(videos))}")
    models = {model: named for model, named in sorted(videos.items()) if not wanted or fold(model) in wanted}
    require_distinct("models", models)
    for model in models:
        try:
            file_name(model)
        except ValueError as error:
            raise InputError(f"{results}: a model's folder must be renamed: {error}") from error
    ids = {fold(case.case_id): case.case_id for case in cases}
    rollouts: dict[str, dict[str, list[Rollout]]] = {}
    unmatched = []
    for model, named in models.items():
        samples: dict[tuple[str, int], list[Path]] = defaultdict(list)
        for name, paths in named.items():
            stem, _, number = name.rpartition("@")
            if name in ids:
                samples[ids[name], 1] += paths
            elif stem in ids and re.fullmatch(r"[0-9]{1,15}", number) and f"{stem}@{int(number)}" not in ids:
                samples[ids[stem], int(number)] += paths
            else:
                unmatched += [path.relative_to(results).as_posix() for path in paths]
        own = rollouts[model] = {}
        for (case_id, sample), paths in sorted(samples.items()):
            whole = tuple(path.absolute() for path in paths)  # Workers on other machines start elsewhere.
            own.setdefault(case_id, []).append(Rollout(model, results.absolute(), whole, fps, sample))
    if not any(rollouts.values()):
        raise InputError(f"No video matches any case. Expected: {some(list(ids.values()))}. Found: {some(unmatched)}")
    return Found(rollouts, unmatched)


def _model_folders(results: Path) -> Iterator[Path]:
    axes = ("transition_correctness", "world_persistence")
    for folder in _folders(results):
        inner = [folder] if folder.name in axes else _folders(folder)
        if folder.name in axes or (folder.name == "outputs" and not any(_videos_in(folder))):
            yield from (model for axis in inner for family in _folders(axis) for model in _folders(family))
        else:
            yield folder


def _videos_in(model_folder: Path, frames: bool = True) -> Iterator[tuple[str, Path]]:
    """A generation that crashed may leave its input images behind, and they are not a video."""
    for entry in entries(model_folder):
        if not entry.is_dir():
            if _has_video_suffix(entry):
                yield entry.stem, entry
        elif outputs := [path for path in entries(entry) if _is_output(path)]:
            yield from ((entry.name, path) for path in outputs)
        elif frames and is_video(entry):
            yield entry.name, entry


def is_video(path: Path) -> bool:
    """By its name, or the names in it."""
    return sum(bool(_frame_number(p)) for p in entries(path)) > 1 if path.is_dir() else _has_video_suffix(path)


def _has_video_suffix(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _is_output(path: Path) -> bool:
    return path.stem.lower() == "output" and _has_video_suffix(path)


def _frame_number(path: Path) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", path.stem))) if path.suffix.lower() in FRAME_SUFFIXES else ()


def _numbered_frames(folder: Path) -> list[Path]:
    frames: dict[tuple[int, ...], Path] = {}
    for path in entries(folder):
        if (number := _frame_number(path)) and frames.setdefault(number, path) != path:
            raise RolloutError(f"{folder.name}: {frames[number].name} and {path.name} have the same frame number")
    if len(series := {re.sub(r"\d+", "#", path.stem.lower()) for path in frames.values()}) > 1:
        raise RolloutError(f"{folder.name} holds more than one series of frames: {some(sorted(series))}")
    return [frames[number] for number in sorted(frames)]


def entries(folder: Path) -> list[Path]:
    # macOS leaves `._name.mp4` beside each file on some disks, and `__MACOSX` in archives.
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def _folders(folder: Path) -> list[Path]:
    return [path for path in entries(folder) if path.is_dir()]
