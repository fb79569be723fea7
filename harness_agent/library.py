"""A skill library: a folder of numbered versions, which `skills improve` adds to and a plan may pin."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from harness_agent.errors import InputError
from harness_agent.files import digest, read_model, to_json, write_atomically


class Changes(BaseModel):
    """What is done to a plan."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    settings: dict[str, float] = Field(default_factory=dict, description="By dotted key, as in a plan file")
    recipes: dict[str, dict[str, Any]] = Field(default_factory=dict, description="Skills written as data, by id")

    def __or__(self, later: "Changes") -> "Changes":
        return Changes(settings=self.settings | later.settings, recipes=self.recipes | later.recipes)


class Version(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    schema_version: Literal["harnesseval.library_version"] = "harnesseval.library_version"
    version: int
    digest: str = Field(default="", description="Of every other field")
    parent: str | None = Field(description="The digest of the version before")
    changes: Changes = Field(description="Its own and all its ancestors'")
    round: int
    evidence: list[dict[str, Any]] = Field(description="The decisions that admitted its own changes")

    def sealed(self) -> "Version":
        return self.model_copy(update={"digest": digest(self.model_dump(exclude={"digest"}))[:16]})


class Library:
    def __init__(self, path: Path) -> None:
        self.path = path

    def version_path(self, number: int) -> Path:
        return self.path / f"v{number}.json"

    def plan_path(self, number: int) -> Path:
        return self.path / f"v{number}.toml"

    def numbers(self) -> list[int]:
        return sorted(int(path.stem[1:]) for path in self.path.glob("v*.json") if path.stem[1:].isdecimal())

    def version(self, number: int) -> Version:
        if number not in (numbers := self.numbers()):
            known = ", ".join(map(str, numbers)) or "none"
            raise InputError(f"the library {self.path} has no version {number}; it has {known}")
        stored = read_model(Version, path := self.version_path(number))
        if stored.version != number or stored != stored.sealed():
            raise InputError(f"{path} has been edited. A version never changes: restore it, and override it in a plan")
        return stored

    def latest(self) -> Version | None:
        return self.version(numbers[-1]) if (numbers := self.numbers()) else None

    def add(self, changes: Changes, round_number: int, evidence: list[dict[str, Any]]) -> Version:
        """The caller holds the library's lock."""
        parent = self.latest()
        version = Version(
            version=parent.version + 1 if parent else 1,
            parent=parent.digest if parent else None,
            changes=parent.changes | changes if parent else changes,
            round=round_number,
            evidence=evidence,
        ).sealed()
        write_atomically(path := self.version_path(version.version), to_json(version))
        path.chmod(0o444)
        return version
