"""The plan of a whole run: its tools, skills, weights and thresholds."""

import os
from functools import cached_property, reduce
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from harness_agent.case import AnySpelling
from harness_agent.errors import InputError
from harness_agent.files import digest, digest_files, read_toml, validate
from harness_agent.library import Changes, Library

BUILT_IN = ("default", "full")
_MOST_EXTENDED = 100
_WEIGHTS_VARIABLES = {"raft": "HARNESSEVAL_RAFT_WEIGHTS", "yolo": "HARNESSEVAL_YOLO_WEIGHTS"}


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class ModelChoice(Table):
    model: str = Field(default="", description="A model's name, or the path of local weights")

    @property
    def local_path(self) -> Path | None:
        return Path(self.model) if Path(self.model).is_absolute() else None

    @cached_property
    def identity(self) -> str:
        """The name, or for local weights their content, so that a plan is the same on every machine."""
        if not (path := self.local_path):
            return self.model
        files = sorted(file for file in path.iterdir() if file.is_file()) if path.is_dir() else [path]
        return f"{path.name}@sha256:{digest_files(files)[:16]}"


class FlowChoice(ModelChoice):
    backend: Annotated[Literal["dis", "raft"], AnySpelling]
    rate: float = Field(ge=4, le=60)


class DetectionChoice(ModelChoice):
    backend: Annotated[Literal["hub", "yolo"], AnySpelling]


class FeatureChoice(ModelChoice):
    patches: int = Field(ge=64, le=2048)


class Tools(Table):
    flow: FlowChoice
    detection: DetectionChoice
    features: FeatureChoice


class VerifierRules(Table):
    min_confidence: float = Field(ge=0, le=1)
    conflict: float = Field(gt=0, le=1)
    clear_lead: float = Field(ge=0, le=1)


class SkillSettings(Table):
    enabled: bool = True
    weight: float = Field(default=1.0, ge=1e-6, le=1e6)
    params: dict[str, Any] = Field(default_factory=dict)


class JudgeChoice(Table):
    """Never read from a plan file, so that a plan from someone else can't send frames anywhere."""

    model: str
    url: str | None = Field(default=None, repr=False)
    folder: Path
    """Holds its cached replies and what it has cost."""
    ledger: str = "usage.json"
    timeout: float = 120
    max_calls: int | None = None
    max_tokens: int | None = None
    reliability: float = 0
    """Measured by the controls."""

    @property
    def in_process(self) -> bool:
        return self.model.startswith("hf:")

    @property
    def identity(self) -> str:
        """Two servers may give one name to different models. A URL may hold a secret, so only its hash is kept."""
        return f"{self.model}@{digest(self.url.rstrip('/'))[:8]}" if self.url else self.model


class Pin(Table):
    """A plan file's `[library]`."""

    path: Path
    version: int = Field(ge=1, strict=True)
    digest: str | None = Field(default=None, description="If given, no other version of that number will do")


class Pinned(Table):
    """A library's version, as a plan holds it. Its settings are among the plan's own."""

    version: int
    digest: str
    recipes: dict[str, dict[str, Any]]
    path: Path | None = None


class RunPlan(Table):
    name: str
    tools: Tools
    verifier: VerifierRules
    skills: dict[str, SkillSettings] = Field(default_factory=dict)
    library: Pinned | None = None
    judge: JudgeChoice | None = None

    def with_judge(self, judge: JudgeChoice | None) -> "RunPlan":
        # Not a copy, which would keep the cached digest.
        return RunPlan.model_validate({name: getattr(self, name) for name in RunPlan.model_fields} | {"judge": judge})

    def changed(self, changes: Changes, version: int = 0) -> "RunPlan":
        """As it would be under a library's version, which may be yet to be made."""
        table = _merge(self.model_dump(), _nested(changes.settings))
        if changes.recipes:
            table["library"] = _merge(
                table["library"] or {"version": version, "digest": ""}, {"recipes": changes.recipes}
            )
        return validate(RunPlan, table, f"plan {self.name}")

    @property
    def judge_identity(self) -> str | None:
        return self.judge.identity if self.judge else None

    def settings(self, skill_id: str) -> SkillSettings:
        return self.skills.get(skill_id, SkillSettings())

    @cached_property
    def content(self) -> dict[str, Any]:
        """All that bears on a score, in a form that is the same on every machine."""
        content = self.model_dump(exclude={"name", "judge", "library"})
        if self.library:
            content["library"] = self.library.model_dump(exclude={"path"})
        content["judge"] = self.judge_identity
        for name, choice in self.tools:
            content["tools"][name]["model"] = choice.identity
        return content

    @cached_property
    def digest(self) -> str:
        return digest(self.content)


def load_run_plan(choice: str = "default") -> RunPlan:
    """Read a built-in plan by name, or a TOML file."""
    table = _read_table(choice, ())
    if "judge" in table:
        raise InputError(f"{choice}: a plan can't name a judge; use --judge or harnesseval.env")
    plan = validate(RunPlan, {"name": Path(choice).stem} | table, choice)
    for name, tool in plan.tools:
        variable = _WEIGHTS_VARIABLES.get(getattr(tool, "backend", ""), "")
        if weights := os.environ.get(variable):
            table["tools"][name]["model"] = _existing(Path(weights), variable)
    return validate(RunPlan, {"name": plan.name} | table, choice)


def _read_table(choice: str, children: tuple[Path, ...]) -> dict[str, Any]:
    built_in = choice.lower() in BUILT_IN
    path = Path(str(resources.files("harness_agent.config") / f"{choice.lower()}.toml")) if built_in else Path(choice)
    if not path.is_file():
        raise InputError(f"no plan {choice!r}: give {', '.join(BUILT_IN)} or the path of a TOML file")
    if path.resolve() in children:
        raise InputError(f"{path}: extends itself")
    if len(children) > _MOST_EXTENDED:
        raise InputError(f"{children[0]}: extends more than {_MOST_EXTENDED} plans, one after another")
    table = read_toml(path)
    if not built_in:
        _resolve_weights(table, path)
    elif choice.lower() == "default":
        return table
    parent = str(table.pop("extends", "default"))
    parent = parent if parent.lower() in BUILT_IN else str(path.parent / parent)
    inherited = _read_table(parent, (*children, path.resolve()))
    inherited.pop("name", None)
    if "library" in table:
        if "library" in inherited:
            raise InputError(f"{path}: it pins a library, and so does the plan that it extends")
        inherited = _merge(inherited, _from_library(validate(Pin, table.pop("library"), f"{path}: library"), path))
    return _merge(inherited, table)


def _from_library(pin: Pin, plan_path: Path) -> dict[str, Any]:
    """A version stands between the plan that pins it and the plan that this extends."""
    folder = (plan_path.parent / _from_home(pin.path)).absolute()
    version = Library(folder).version(pin.version)
    if pin.digest not in (None, version.digest):
        raise InputError(f"{plan_path}: version {pin.version} of {folder} is {version.digest}, not {pin.digest}")
    pinned = Pinned(version=version.version, digest=version.digest, recipes=version.changes.recipes, path=folder)
    return _nested(version.changes.settings) | {"library": pinned.model_dump()}


def _nested(settings: dict[str, float]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in settings.items():
        *parents, last = key.split(".")
        reduce(lambda inner, parent: inner.setdefault(parent, {}), parents, table)[last] = value
    return table


def _resolve_weights(table: dict[str, Any], plan_path: Path) -> None:
    """Make each local `model` absolute, from the folder of the plan that names it."""
    for key, value in table.items():
        if isinstance(value, dict) and key != "skills":
            _resolve_weights(value, plan_path)
        elif key == "model" and isinstance(value, str) and value:
            path = plan_path.parent / _from_home(value)
            if path.exists() or value.startswith((".", "/", "~")) or value.endswith((".safetensors", ".pth")):
                table[key] = _existing(path, str(plan_path))


def _existing(path: Path, named_by: str) -> str:
    if not _from_home(path).exists():
        raise InputError(f"{named_by}: no weights at {path}")
    return str(_from_home(path).absolute())


def _from_home(path: str | Path) -> Path:
    """`Path.expanduser` would raise for a user that this machine lacks."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def _merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge(base[key], value) if both_tables else value
    return merged
