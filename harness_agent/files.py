"""Reading users' documents, writing ours, and hashing both."""

import errno
import hashlib
import json
import logging
import os
import re
import stat
import tomllib
import uuid
from collections.abc import Sequence
from io import BufferedReader
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import pydantic_core
from pydantic import BaseModel, ValidationError

from harness_agent.errors import InputError

MAX_DOCUMENT_BYTES = 256 * 2**20
MAX_TOML_BYTES = 2**20
MAX_VALUES = 10_000_000
"""In one document or table. Read, a value takes up to thirty times the memory of its text."""
MAX_DEPTH = 64
_LONG_DOTTED_KEY = re.compile(r"^(?:[^.\n]*+\.){1000}", re.MULTILINE)
"""The TOML parser needs memory as the square of a key's parts."""
Model = TypeVar("Model", bound=BaseModel)
logger = logging.getLogger(__name__)


def open_file(path: Path) -> BufferedReader:
    """For reading. A pipe or a device might never start, or never end."""
    if not stat.S_ISREG(mode := path.stat().st_mode) and not stat.S_ISDIR(mode):
        raise OSError(errno.EINVAL, "Is a pipe or a device, not a file", str(path))
    return path.open("rb")


def read_bytes(path: Path, limit: int = MAX_DOCUMENT_BYTES) -> bytes:
    try:
        with open_file(path) as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise InputError(f"{path}: larger than the limit of {limit >> 20} MiB")
            return file.read()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def read_text(path: Path, limit: int = MAX_DOCUMENT_BYTES) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def read_json(path: Path) -> Any:
    refuse_crowded(content := read_bytes(path), path)
    try:
        return _plain(json.loads(content, object_pairs_hook=_refuse_repeated_keys), path)
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    except RecursionError as error:
        raise _too_deep(path) from error
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error


def refuse_crowded(content: bytes, path: Path, marks: bytes = b",[{") -> None:
    """Before parsing, by the marks that come before a value."""
    if sum(map(content.count, marks)) > MAX_VALUES:
        raise InputError(f"{path}: more than the limit of {MAX_VALUES:,} values")


def read_toml(path: Path) -> dict[str, Any]:
    if _LONG_DOTTED_KEY.search(text := read_text(path, MAX_TOML_BYTES)):
        raise _too_deep(path)
    try:
        table: dict[str, Any] = _plain(tomllib.loads(text), path)
    except RecursionError as error:
        raise _too_deep(path) from error
    except ValueError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from error
    return table


def _plain(document: Any, path: Path) -> Any:
    """Refuse now what could be read, but not hashed or written later."""
    layer = [document]
    for _ in range(MAX_DEPTH + 1):
        try:
            "".join([value for value in layer if type(value) is str]).encode()
        except UnicodeEncodeError as error:
            near = ascii(error.object[max(0, error.start - 20) : error.end])
            raise InputError(f"{path}: the text {near} ends in half of a character (a lone surrogate)") from error
        inner: list[Any] = []
        for value in layer:
            if type(value) is dict:
                inner += (*value, *value.values())
            elif type(value) is list:
                inner += value
        if not (layer := inner):
            return document
    raise _too_deep(path)


def _too_deep(path: Path) -> InputError:
    return InputError(f"{path}: nested too deeply; the limit is {MAX_DEPTH} levels")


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
    data, field = read_json(path), model.model_fields.get("format_version")
    version = data.get("format_version") if isinstance(data, dict) else None
    if field and isinstance(version, int) and version > field.default:
        raise InputError(f"{path}: written in format {version}, by a later version; upgrade harnesseval to read it")
    return validate(model, data, path)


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
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error  # The draft's name would mean nothing.
    finally:
        draft.unlink(missing_ok=True)


def set_aside(*paths: Path) -> None:
    """Keep, under other names, whichever of these exist. They are someone else's, and stand where ours will go."""
    for path in filter(os.path.lexists, paths):
        names = (path.with_name(f"{path.name}.{number}.bak") for number in count(1))
        path.rename(kept := next(name for name in names if not os.path.lexists(name)))
        logger.warning("%s was not written by this command, and is kept as %s", path, kept.name)


def digest(document: Any) -> str:
    return hashlib.sha256(json.dumps(pydantic_core.to_jsonable_python(document), sort_keys=True).encode()).hexdigest()


def digest_files(paths: Sequence[Path]) -> str:
    """The SHA-256 of the files' bytes, one after another."""
    total = hashlib.sha256()
    for path in paths:
        with open_file(path) as file:
            hashlib.file_digest(file, lambda: total)
    return total.hexdigest()
