"""A case: an initial image, an action, and what should happen."""

import math
import re
import unicodedata
from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    FailFast,
    Field,
    FiniteFloat,
    model_validator,
)

from harness_agent.errors import InputError
from harness_agent.taxonomy import Family, Law, law_of_scene, letters, parse_keys, snake_case

MAX_ID_BYTES = 200
MAX_CHUNKS = 2000


def file_name(name: str) -> str:
    if re.search(r"[\ud800-\udfff]", name):
        raise ValueError(f"{name!r} is not UTF-8 text")
    if not name or name.startswith(".") or re.search(r"[/\\\x00-\x1f]", name) or len(name.encode()) > MAX_ID_BYTES:
        shown = name[: MAX_ID_BYTES + 1]
        raise ValueError(f"{shown!r} can't name a file: use 1 to {MAX_ID_BYTES} bytes, no slash and no leading dot")
    return name


def fold(name: str) -> str:
    """The form in which names are compared, since macOS ignores letter case and composition."""
    return unicodedata.normalize("NFC", name).strip().casefold()


def require_distinct(kind: str, names: Iterable[str]) -> None:
    """On some disks, names that fold alike would share their files."""
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(fold(name), name)) != name:
            raise InputError(f"The {kind} {other!r} and {name!r} differ only in letter case or spacing; rename one")


def _box(box: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
    left, top, right, bottom = box
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise ValueError("expected [left, top, right, bottom] as fractions of the image, from 0 to 1")
    return box


def _pose(rows: list[list[float]]) -> list[list[float]]:
    if len(rows) not in (3, 4) or any(len(row) != 4 for row in rows):
        raise ValueError("expected a 3×4 or 4×4 camera-to-world matrix")
    axes = [row[:3] for row in rows[:3]]
    for i, j in ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)):
        if not math.isclose(sum(a * b for a, b in zip(axes[i], axes[j], strict=True)), i == j, abs_tol=0.05):
            raise ValueError("the first three columns of a pose must be a rotation")
    return rows[:3]


AnySpelling = BeforeValidator(lambda value: snake_case(value) if isinstance(value, str) else value)
FileName = Annotated[str, AfterValidator(file_name)]
Item = TypeVar("Item")
Many = Annotated[list[Item], FailFast()]
"""Describing every one of a million wrong entries would take gigabytes."""
Phrases = Annotated[Many[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Section(BaseModel):
    """Part of a user's document. Unknown fields are kept, and null or blank means absent."""

    model_config = ConfigDict(
        extra="allow", coerce_numbers_to_str=True, str_strip_whitespace=True, ser_json_inf_nan="strings"
    )

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields, tidied = cls.model_fields, dict[str, Any]()
        for key, value in data.items():
            # Otherwise `Probe_Family` or `probeFamily` would be kept as an unknown field, and its value ignored.
            name: str = key if key in fields else _spellings(cls).get(letters(str(key)), str(key))
            if value is not None and value != "" and tidied.setdefault(name, value) not in (value,):
                raise ValueError(f"{name} is given twice, in two spellings, with different values")
        return tidied


@cache
def _spellings(section: type[Section]) -> dict[str, str]:
    return {letters(name): name for name in section.model_fields}


class Taxonomy(Section):
    primary_axis: Annotated[Literal["transition_correctness", "world_persistence"] | None, AnySpelling] = None
    probe_family: Annotated[Family | None, AnySpelling] = None


class InitialObservation(Section):
    path: str | None = None


class SourceTags(Section):
    scene: str = ""
    perspective: Annotated[Literal["first_person", "third_person"], AnySpelling] = "first_person"


class World(Section):
    initial_observation: InitialObservation = InitialObservation()
    source_tags: SourceTags = SourceTags()


class Command(Section):
    type: Annotated[str, AnySpelling] = "navigation"
    action: str = ""
    text: str = ""

    @model_validator(mode="after")
    def _spell_keys(self) -> Self:
        try:
            # A key is a key under any `type`, or a mistyped one would quietly turn it into text.
            self.action, self.type = "+".join(parse_keys(self.action)), "navigation"
        except ValueError:
            if self.is_keys:
                raise
        return self

    @property
    def is_keys(self) -> bool:
        return self.type == "navigation" and bool(self.action)


class Chunk(Section):
    """One stretch of the action, given as keys, as text or as a camera path."""

    chunk_id: str = ""
    actions: Many[Command] = Field(default_factory=list)
    action: Command | None = None
    camera_poses: Many[Annotated[Many[Many[FiniteFloat]], AfterValidator(_pose)]] = Field(default_factory=list)

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.keys or self.words or len(self.camera_poses) > 1):
            raise ValueError("a chunk needs keys in `actions`, text in `action`, or at least two `camera_poses`")
        return self

    @property
    def commands(self) -> list[Command]:
        return [*self.actions, self.action] if self.action else self.actions

    @property
    def keys(self) -> tuple[str, ...]:
        pressed = [command.action for command in self.commands if command.is_keys]
        return parse_keys("+".join(pressed)) if pressed else ()

    @property
    def words(self) -> str:
        return " ".join(command.text or command.action for command in self.commands if not command.is_keys).strip()


class Action(Section):
    text: str = ""
    parameters: dict[str, Any] = Field(default_factory=dict)
    chunks: list[Chunk] = Field(default_factory=list, max_length=MAX_CHUNKS)

    @model_validator(mode="after")
    def _name_chunks(self) -> Self:
        seen = set()
        for number, chunk in enumerate(self.chunks, 1):
            chunk.chunk_id = chunk.chunk_id or f"c{number:02}"
            if fold(chunk.chunk_id) in seen:
                raise ValueError(f"two chunks have the chunk_id {chunk.chunk_id!r}")
            seen.add(fold(chunk.chunk_id))
        return self


class Interaction(Section):
    action: Action = Action()


class RevisitPair(Section):
    reference_chunk: str
    return_chunk: str


class VisibilityPlan(Section):
    pre_visible: Phrases = Field(default_factory=list)
    offscreen: Phrases = Field(default_factory=list)
    return_visible: Phrases = Field(default_factory=list)


class OffscreenSpec(Section):
    target_process: str = ""


class PhysicalEngine(Section):
    model_id: Annotated[str, AnySpelling] = ""


class Expectations(Section):
    """What the model under test is never shown."""

    stable_anchors: Phrases = Field(default_factory=list)
    protected_anchors: Phrases = Field(default_factory=list)
    drift_targets: Phrases = Field(default_factory=list)
    target_entity: str = ""
    target_box: Annotated[tuple[float, float, float, float], AfterValidator(_box)] | None = None
    expected_outcome: Phrases = Field(default_factory=list)
    negative_constraints: Phrases = Field(default_factory=list)
    closed_loop_pairs: list[RevisitPair] = Field(default_factory=list, max_length=MAX_CHUNKS)
    return_window: RevisitPair | None = None
    visibility_plan: VisibilityPlan = VisibilityPlan()
    offscreen_evolution_spec: OffscreenSpec | None = None
    physical_engine: PhysicalEngine = PhysicalEngine()


class Counterfactual(Section):
    group_id: str = ""
    parameter_value: FiniteFloat | str | None = Field(default=None, union_mode="left_to_right")
    variant_index: int | None = None
    expected_group_relation: str = ""


class Case(Section):
    case_id: FileName
    taxonomy: Taxonomy = Taxonomy()
    world: World = World()
    interaction: Interaction = Interaction()
    non_model_facing: Expectations = Expectations()
    counterfactual: Counterfactual | None = None

    @model_validator(mode="after")
    def _chunks_exist(self) -> Self:
        known = {fold(chunk.chunk_id) for chunk in self.chunks}
        plan = self.expected.visibility_plan
        references = {
            "closed_loop_pairs or return_window": [
                name for pair in self._named_pairs() for name in (pair.reference_chunk, pair.return_chunk)
            ],
            "visibility_plan": [*plan.pre_visible, *plan.offscreen, *plan.return_visible],
        }
        for field, names in references.items():
            for name in names:
                if fold(name) not in known:
                    raise ValueError(f"non_model_facing.{field} names the chunk {name!r}, which the action lacks")
        if any(back < leave for leave, back in self.revisits):
            raise ValueError("non_model_facing: a return_chunk comes before its reference_chunk")
        return self

    def _named_pairs(self) -> list[RevisitPair]:
        return [pair for pair in (*self.expected.closed_loop_pairs, self.expected.return_window) if pair]

    @property
    def action(self) -> Action:
        return self.interaction.action

    @property
    def chunks(self) -> list[Chunk]:
        return self.action.chunks

    @property
    def expected(self) -> Expectations:
        return self.non_model_facing

    @property
    def third_person(self) -> bool:
        return self.world.source_tags.perspective == "third_person"

    @property
    def anchors(self) -> list[str]:
        """Everything that should stay as it is, the target aside."""
        named = [*self.expected.protected_anchors, *self.expected.stable_anchors, *self.expected.drift_targets]
        return [name for name in dict.fromkeys(named) if fold(name) != fold(self.expected.target_entity)]

    @property
    def revisits(self) -> list[tuple[int, int]]:
        """The index of each chunk that leaves a view, with that of the chunk that ends back at it."""
        if not (pairs := self._named_pairs()):
            return []
        index = {fold(chunk.chunk_id): number for number, chunk in enumerate(self.chunks)}
        return list(dict.fromkeys((index[fold(p.reference_chunk)], index[fold(p.return_chunk)]) for p in pairs))

    def chunk_index(self, chunk_id: str) -> int:
        return [fold(chunk.chunk_id) for chunk in self.chunks].index(fold(chunk_id))

    @property
    def law(self) -> Law | None:
        named = self.expected.physical_engine.model_id
        if named:
            return Law(named) if named in list(Law) else None
        return law_of_scene(self.world.source_tags.scene)

    @property
    def has_action(self) -> bool:
        return bool(self.action.text or self.action.parameters or self.chunks or self.expected.physical_engine.model_id)

    @property
    def family(self) -> Family:
        """The stated family, or else the one that the other fields imply."""
        if self.taxonomy.probe_family:
            return self.taxonomy.probe_family
        signs = (
            (not self.has_action, Family.NO_ACTION),
            (self.expected.offscreen_evolution_spec, Family.OFFSCREEN),
            (self.revisits, Family.RETURN),
            (self.expected.drift_targets, Family.DRIFT),
            (self.chunks, Family.EXPLORATORY),
            (self.law or self.expected.physical_engine.model_id or self.counterfactual, Family.PHYSICAL),
        )
        return next((family for sign, family in signs if sign), Family.INTENTIONAL)
