"""What a library keeps beside its versions: each round's decisions, and a plan file for each version."""

from pathlib import Path
from typing import Any, Literal

import tomlkit
from pydantic import Field

from harness_agent.evidence import Record
from harness_agent.files import read_model, to_json, write_atomically
from harness_agent.improve.gaps import Kind
from harness_agent.improve.guard import Guard
from harness_agent.improve.marks import Gain
from harness_agent.library import Changes, Library, Version
from harness_agent.run_plan import RunPlan


class Decision(Record):
    kind: Kind
    subject: str
    gap: str
    verdict: Literal["admitted", "turned down", "no proposal", "left for later", "error"]
    reason: str
    proposed_by: str | None = Field(default=None, description="`recalibration`, or the judge's name")
    changes: Changes | None = None
    replaces: dict[str, float] = Field(default_factory=dict, description="The settings' values before")
    fit: Gain | None = None
    held_out: Gain | None = None
    guard: Guard | None = None


class Round(Record):
    schema_version: Literal["harnesseval.improvement_round"] = "harnesseval.improvement_round"
    round: int
    run_plan_hash: str = Field(description="Of the run that was read")
    start_plan_hash: str = Field(description="Of the plan that proposals were measured against")
    start_version: int | None
    version: int | None = Field(default=None, description="The one that it added")
    rated_cases: list[str] = Field(default_factory=list, description="Used up: no later round holds them out")
    decisions: list[Decision] = Field(default_factory=list)


def round_path(library: Library, number: int) -> Path:
    return library.path / "rounds" / f"{number}.json"


def rounds(library: Library) -> list[Round]:
    paths = (path for path in library.path.glob("rounds/*.json") if path.stem.isdecimal())
    return sorted((read_model(Round, path) for path in paths), key=lambda each: each.round)


def save(library: Library, record: Round) -> None:
    write_atomically(round_path(library, record.round), to_json(record))


def write_plan(library: Library, version: Version, plan: RunPlan) -> None:
    """The round's plan, with the version pinned in place of all that it sets."""
    skills = {skill_id: own.model_dump(exclude_defaults=True) for skill_id, own in plan.skills.items()}
    table: dict[str, Any] = {
        "name": f"{plan.name.partition('+library')[0]}+library-v{version.version}",
        "library": {"path": ".", "version": version.version, "digest": version.digest},
    }
    own = _without(plan.model_dump(include={"tools", "verifier"}) | {"skills": skills}, set(version.changes.settings))
    write_atomically(library.plan_path(version.version), tomlkit.dumps(table | own))


def _without(table: dict[str, Any], keys: set[str], prefix: str = "") -> dict[str, Any]:
    kept = {
        name: _without(value, keys, f"{prefix}{name}.") if isinstance(value, dict) else value
        for name, value in table.items()
        if prefix + name not in keys
    }
    return {name: value for name, value in kept.items() if value != {}}
