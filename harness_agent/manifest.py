"""Reading a manifest of cases, and finding the files that it names."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from pydantic import Field

from harness_agent.case import Case, Section, fold
from harness_agent.errors import InputError
from harness_agent.files import read_json, validate

MAX_CASES = 100_000


class Document(Section):
    schema_version: Literal["harnesseval.case_manifest"] = "harnesseval.case_manifest"
    dataset_id: str = ""
    cases: list[dict[str, Any]] = Field(min_length=1, max_length=MAX_CASES)


@dataclass(frozen=True)
class Manifest:
    path: Path
    dataset_id: str
    cases: list[Case]
    asset_roots: list[Path]

    def select(self, case_ids: Sequence[str] = (), limit: int | None = None) -> list[Case]:
        known = {fold(case.case_id) for case in self.cases}
        if unknown := [case_id for case_id in case_ids if fold(case_id) not in known]:
            raise InputError(f"{self.path} has no case named {', '.join(unknown)}")
        wanted = {fold(case_id) for case_id in case_ids} or known
        return [case for case in self.cases if fold(case.case_id) in wanted][:limit]

    def initial_image(self, case: Case) -> Path | None:
        typed = case.world.initial_observation.path
        if typed is None:
            return None
        # Manifests written on Windows have backslashes.
        candidates = [root / PureWindowsPath(typed).as_posix() for root in self.asset_roots]
        # A name that has passed through macOS may have its accents as separate characters.
        spelt = (Path(unicodedata.normalize(form, str(path))) for path in candidates for form in ("NFC", "NFD"))
        if found := next((path for path in chain(candidates, spelt) if path.is_file()), None):
            return found.resolve()
        raise InputError(
            f"{self.path}: case {case.case_id!r}: world.initial_observation.path: "
            f"no file at {' or '.join(map(str, candidates))}; --assets-root sets where paths start"
        )


def load_manifest(path: Path, assets_root: Path | None = None) -> Manifest:
    data = read_json(path)
    if not isinstance(data, dict):
        raise InputError(f'{path}: expected an object such as {{"cases": [...]}}')
    document = validate(Document, data, path)
    cases: dict[str, Case] = {}
    for number, fields in enumerate(document.cases, 1):
        case = validate(Case, fields, f"{path}: case {fields.get('case_id', number)!r:.220}")
        if cases.setdefault(fold(case.case_id), case) is not case:
            raise InputError(f"{path}: case {case.case_id!r}: case_id: an earlier case has the same id")
    roots = [assets_root] if assets_root else [path.parent, Path.cwd()]
    return Manifest(path, document.dataset_id, list(cases.values()), roots)
