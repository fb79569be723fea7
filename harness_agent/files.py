"""Reading users' documents, writing ours, and hashing both."""

import hashlib
import json
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import pydantic_core
from pydantic import BaseModel, ValidationError

from harness_agent.errors import InputError

MAX_DOCUMENT_BYTES = 256 * 2**20
Model = TypeVar("Model", bound=BaseModel)


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_DOCUMENT_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path), object_pairs_hook=_refuse_repeated_keys)
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except RecursionError as error:
        raise InputError(f"{path}: nested too deeply") from error
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members and members[key] != value:
            raise ValueError(f"{key!r} is given twice in one object, with different values")
        members[key] = value
    return members


def validate(model: type[Model], data: Any, source: str | Path) -> Model:
    """Build a model, or raise an error that names the source and each wrong field."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems = [
            f"{'.'.join(map(str, problem['loc']))}: {problem['msg'].removeprefix('Value error, ')}".removeprefix(": ")
            for problem in error.errors()[:5]
        ]
        raise InputError(f"{source}: {'; '.join(problems)}") from error


def read_model(model: type[Model], path: Path) -> Model:
    return validate(model, read_json(path), path)


def read_ours(model: type[Model], path: Path) -> Model:
    """Twice as quick as `read_model`, for the files that a run has thousands of. That one names a fault better."""
    try:
        return model.model_validate_json(read_bytes(path))
    except ValidationError:
        return read_model(model, path)


def to_json(document: Any) -> str:
    return pydantic_core.to_json(document, indent=1, inf_nan_mode="strings").decode() + "\n"


def write_atomically(path: Path, content: str | bytes) -> None:
    """A reader sees the old file or the new one, never a part of either."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def digest(document: Any) -> str:
    return hashlib.sha256(json.dumps(pydantic_core.to_jsonable_python(document), sort_keys=True).encode()).hexdigest()


def digest_files(paths: Sequence[Path]) -> str:
    """The SHA-256 of the files' bytes, one after another."""
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: total)
    return total.hexdigest()
