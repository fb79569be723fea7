"""One case's place in the published layout, and the record that says whether its video is done."""

import logging
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from harness_agent.case import Case
from harness_agent.errors import HarnessError, InputError, RolloutError
from harness_agent.files import digest, digest_files, read_json, read_model, to_json, validate, write_atomically
from harness_agent.generation.shown import shown_case
from harness_agent.rollouts import Metadata
from harness_agent.video import read_video

logger = logging.getLogger(__name__)
RECORD = ".generation.json"
_HASHED_BYTES = 16 * 2**20
_WEIGHTS = {".safetensors", ".pt", ".pth", ".ckpt", ".bin", ".onnx", ".gguf", ".npz", ".h5", ".pkl"}


class Record(BaseModel):
    inputs: str
    """The hash of the model, and of all that it is shown."""
    video: str | None = None
    """The video's hash, once it has been checked."""


@dataclass(frozen=True)
class Job:
    case: Case
    model_id: str
    image: Path | None
    folder: Path
    inputs: str
    attic: Path
    """Where files go that are replaced or rejected. A video may have been paid for, so none is deleted."""

    @property
    def video(self) -> Path:
        return self.folder / "output.mp4"

    @property
    def metadata(self) -> Path:
        return self.folder / "metadata.json"

    def restore(self) -> None:
        """Bring back what these same inputs made before, so that one run with a mistyped model costs nothing."""
        if (shelf := self._shelf(self.inputs)).is_dir() and (record := self._record()) and record.inputs != self.inputs:
            self._shelve(record)
            shutil.move(shelf, self.folder)

    def is_done(self) -> bool:
        if not self.video.is_file():
            return False
        if (self.folder / RECORD).exists():
            return self._record() == Record(inputs=self.inputs, video=digest_files([self.video]))
        with suppress(RolloutError):
            self._decoded()
            logger.warning("%s was not made by generate, and is kept. Remove it to have it made again.", self.video)
            return True
        return False

    def begin(self) -> None:
        """What an unfinished try of the same job left stays, for a model that resumes from its own segments."""
        if (record := self._record()) and record.inputs != self.inputs:
            self._shelve(record)
        self.put_away(self.video, self.metadata)
        write_atomically(self.folder / RECORD, to_json(Record(inputs=self.inputs)))

    def put_away(self, *paths: Path) -> None:
        if present := [path for path in paths if path.exists()]:
            self.attic.mkdir(parents=True, exist_ok=True)
            place = tempfile.mkdtemp(prefix=f"{self.case.case_id}.", dir=self.attic)
            for path in present:
                shutil.move(path, place)

    @property
    def is_vouched_for(self) -> bool:
        """The model went on to write its metadata, so it had finished the video."""
        return self.metadata.is_file() and self.metadata.stat().st_mtime_ns >= self.video.stat().st_mtime_ns

    def accept(self) -> None:
        """Decode the whole video and complete its metadata, or raise an error that says what is wrong."""
        facts = self._decoded()
        own = read_json(self.metadata) if self.metadata.is_file() else {}
        validate(Metadata, own, self.metadata.name)
        shown, sha256 = shown_case(self.case, None), digest_files([self.video])
        known = {"case_id": self.case.case_id, "model_slug": self.model_id, "taxonomy": shown["taxonomy"]}
        made = {"output_video": self.video.name, "status": "done", "video": {"sha256": sha256, **facts}}
        write_atomically(self.metadata, to_json(known | shown["interaction"] | own | made))
        write_atomically(self.folder / RECORD, to_json(Record(inputs=self.inputs, video=sha256)))

    def _shelf(self, inputs: str) -> Path:
        return self.attic / f"{self.case.case_id}.{digest(inputs)[:12]}"

    def _shelve(self, record: Record) -> None:
        self.put_away(shelf := self._shelf(record.inputs))
        self.attic.mkdir(parents=True, exist_ok=True)
        shutil.move(self.folder, shelf)

    def _decoded(self) -> dict[str, Any]:
        if len(clip := read_video(self.video)) < 2:
            raise RolloutError(f"{self.video.name} has only one frame")
        return {"size_bytes": self.video.stat().st_size, "frames": len(clip), "seconds": round(clip.duration, 3)}

    def _record(self) -> Record | None:
        with suppress(HarnessError):
            return read_model(Record, self.folder / RECORD)
        return None


def model_identity(model: str, busy: Sequence[Path]) -> str:
    """Changes when the weights do. In a folder that also holds one of the `busy` paths, only weights count."""
    if not (path := Path(model)).exists():
        return model
    mixed = any(other.is_relative_to(path) for other in busy)
    marks = []
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        parts = file.relative_to(path).parts
        incidental = file.suffix == ".log" or any(part.startswith((".", "__pycache__")) for part in parts)
        if file.is_file() and not (parts and (incidental or (mixed and file.suffix not in _WEIGHTS))):
            size, changed = file.stat().st_size, file.stat().st_mtime_ns
            marks.append((parts, digest_files([file]) if size <= _HASHED_BYTES else (size, changed)))
    return digest([model, marks])


def folder_name(model_id: str) -> str:
    try:
        return validate(Case, {"case_id": model_id}, "--model-id").case_id
    except InputError as error:
        raise InputError(str(error).replace("case_id: ", "")) from error
