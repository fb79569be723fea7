"""Writing cases into a folder, which may hold a user's own files too."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2

from harness_agent.errors import InputError
from harness_agent.files import digest_files, read_json, to_json, write_atomically
from harness_agent.locks import held
from harness_agent.simulator.specimen import Specimen

MANIFEST = "manifest.json"
OURS = ".cases-build"
"""The hidden folder of what a build keeps for itself."""


def write_case(folder: Path, specimen: Specimen) -> dict[str, Any]:
    """Save a specimen's initial image, and give its entry for a manifest in the same folder."""
    image = f"initial/{specimen.case.case_id}.jpg"
    write_atomically(folder / image, bytes(cv2.imencode(".jpg", specimen.initial[..., ::-1])[1]))
    entry = specimen.case.model_dump(mode="json", exclude_unset=True)
    entry["world"]["initial_observation"] = {"type": "image", "path": image}
    return entry


def write_manifest(path: Path, cases: list[dict[str, Any]], dataset_id: str = "starter") -> Path:
    document = {"schema_version": "harnesseval.case_manifest", "dataset_id": dataset_id, "cases": cases}
    write_atomically(path, to_json(document))
    return path


@contextmanager
def staged(root: Path) -> Iterator[Path]:
    """A folder to build in. If all goes well, its files take the place of the last build's, and of nothing else."""
    record, staging = root / OURS / "files.json", root / OURS / "staging"
    with held(root / OURS / "lock", f"Another build is writing to {root}."):
        written: dict[str, list[str]] = read_json(record) if record.exists() else {}
        _refuse_to_replace(root, MANIFEST, written.get(MANIFEST, []))
        shutil.rmtree(staging, ignore_errors=True)
        try:
            yield staging
            _move_in(root, staging, record, written)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _move_in(root: Path, staging: Path, record: Path, written: dict[str, list[str]]) -> None:
    files = sorted((path for path in staging.rglob("*") if path.is_file()), key=lambda path: path.name == MANIFEST)
    new = {path.relative_to(staging).as_posix(): [digest_files([path])] for path in files}
    either = written | {name: written.get(name, []) + hashes for name, hashes in new.items()}
    for name in new:
        _refuse_to_replace(root, name, either[name])
    write_atomically(record, to_json(either))  # First, so that an interrupted move leaves no file unowned.
    for name in new:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).replace(root / name)
    for name in written.keys() - new.keys():
        if _is_ours(root / name, written[name]) and (root / name).resolve().is_relative_to(root.resolve()):
            (root / name).unlink()
    write_atomically(record, to_json(new))


def _is_ours(path: Path, hashes: list[str]) -> bool:
    return path.is_file() and digest_files([path]) in hashes


def _refuse_to_replace(root: Path, name: str, hashes: list[str]) -> None:
    if (path := root / name).exists() and not _is_ours(path, hashes):
        raise InputError(f"{path} is not as a build left it, so it is kept. Move it, or give another --output-root.")
