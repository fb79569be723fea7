"""A bare folder of videos, with no manifest, as cases without an action."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness_agent.case import Case
from harness_agent.errors import InputError, RolloutError, some
from harness_agent.files import digest
from harness_agent.manifest import Manifest
from harness_agent.rollouts import VIDEO_SUFFIXES, Found, Metadata, Rollout, entries

MODEL_ID = "videos"
_LEAST_FRAMES = 8
"""A folder with fewer numbered pictures holds thumbnails, not a video."""
_COMPANIONS = frozenset({".json", ".jsonl", ".txt", ".md", ".csv", ".srt", ".vtt", ".png", ".jpg", ".jpeg"})
"""Files that are often kept beside videos, and are left out without a word."""
logger = logging.getLogger(__name__)


class LooseRollout(Rollout):
    @property
    def name(self) -> str:
        """As text, even if the file's name isn't UTF-8."""
        return os.fsencode(super().name).decode(errors="backslashreplace")

    def metadata(self) -> Metadata:
        """A JSON file beside a video is the user's own, and says nothing about chunks."""
        return super().metadata() if self.path.is_dir() else Metadata()


def loose_videos(folder: Path, run_root: Path, fps: float | None = None) -> tuple[Manifest, Found]:
    """Every video under a folder, however deep, leaving out the copies that runs keep."""
    folder, strangers = folder.absolute(), []
    rollouts: dict[str, list[Rollout]] = {}
    root, paths = (folder, _walk(folder, {run_root.resolve()})) if folder.is_dir() else (folder.parent, iter([folder]))
    for path in paths:
        rollout = LooseRollout(MODEL_ID, root, (path,), fps)
        # A dead link is kept, to be rejected. A pipe would never end.
        if path.is_dir() or (path.suffix.lower() in VIDEO_SUFFIXES and (path.is_file() or not path.exists())):
            rollouts[_case_id(rollout.name)] = [rollout]
        elif path.suffix.lower() not in _COMPANIONS:
            strangers.append(rollout.name)
    if not rollouts:
        raise InputError(f"{folder} is not a run, and holds no video. Other files: {some(strangers)}")
    if strangers:
        logger.warning("These have no video's extension, and are in neither list: %s", some(strangers))
    cases = [Case(case_id=case_id) for case_id in rollouts]
    return Manifest(root, "", cases, []), Found({MODEL_ID: rollouts}, [])


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Files, and folders of frames. Links are followed, each folder once."""
    if folder.resolve() in seen or folder.match("evaluation/rollout_scores"):
        return
    seen.add(folder.resolve())
    inside = entries(folder)
    if not any(path.suffix.lower() in VIDEO_SUFFIXES for path in inside) and _holds_frames(folder):
        yield folder
    # Real folders first, so that a link to one of them doesn't give its videos their names.
    for path in sorted(inside, key=Path.is_symlink):
        yield from _walk(path, seen) if path.is_dir() else [path]


def _holds_frames(folder: Path) -> bool:
    with suppress(RolloutError):  # Several series of pictures.
        return len(Rollout(MODEL_ID, folder, (folder,)).files()) >= _LEAST_FRAMES
    return False


def _case_id(name: str) -> str:
    """Readable, fit for a file's name, and the same in every call, so that a second one resumes."""
    words = re.sub(r"[^0-9A-Za-z]+", "-", name)[-80:].strip("-")
    return f"{words or 'video'}-{digest(name)[:10]}"
