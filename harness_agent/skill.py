"""What a skill's author imports."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Concatenate, Generic, NamedTuple, ParamSpec, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, JsonValue

from harness_agent.arrays import Array, Box, Image, Span
from harness_agent.case import Case
from harness_agent.clip import Clip
from harness_agent.evidence import Plot, QuestionNode, Role
from harness_agent.plots import over_time, series, time_plot
from harness_agent.scoring import combine
from harness_agent.taxonomy import Family
from harness_agent.tools.workbench import Measurement, Workbench

__all__ = [
    "Abstention",
    "Answer",
    "Case",
    "Context",
    "Family",
    "Finding",
    "Params",
    "Plot",
    "Question",
    "Role",
    "Routing",
    "Sighting",
    "Skill",
    "agreement",
    "core_for",
    "for_judge",
    "listing",
    "over_time",
    "ramp",
    "series",
    "time_plot",
]


class Routing(NamedTuple):
    role: Role | None
    """None skips the skill."""
    reason: str


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    id: str = Field(min_length=1, description="Unique in its skill. The part before a colon names the answering method")
    text: str
    weight: float = Field(default=1.0, gt=0)
    gate: bool = Field(default=False, description="A gate stays out of the mean, and caps the skill's score")
    needs_judge: bool = Field(default=False, description="For the judge, to whom a right video gives the answer yes")
    fault: str = Field(default="unmet_expectation", description="The failure mode of the judge's no")
    checked_by: list[str] = Field(default_factory=list, description="Measured questions that must hold for its yes to")
    about: dict[str, Any] = Field(default_factory=dict, description="Plain data for the answering method")


def for_judge(name: str, text: str, fault: str, *checked_by: str, gate: bool = False) -> Question:
    """A question that takes understanding. Without a judge it is dropped, and lowers coverage."""
    return Question(id=name, text=text, gate=gate, needs_judge=True, fault=fault, checked_by=list(checked_by))


class Sighting(NamedTuple):
    """A frame that supports a finding."""

    index: int  # type: ignore[assignment]
    note: str
    boxes: Sequence[Box] = ()


@dataclass(frozen=True)
class Finding:
    value: float
    """From 0, wrong, to 1, right."""
    confidence: float
    """From 0 to 1, and taken from something measured."""
    reasoning: str
    frames: Sequence[Sighting] = ()
    fault: str | None = None
    """The failure mode, from `harness_agent.faults.MODES` or of your own. It is reported if the value is below 0.8."""
    span: Span | None = None
    """When it happened. The start is the time that a fault is said to begin."""
    metrics: dict[str, Any] = field(default_factory=dict)
    source: str = "measurement"
    subject: str | None = None
    """The object that it is about, as the case names it."""
    plots: Sequence[Plot] = ()


@dataclass(frozen=True)
class Abstention:
    """This video makes the question unanswerable, which counts as 0."""

    reason: str
    fault: str = "unanswerable"
    """The failure mode, where the cause has one."""


Answer = Finding | Abstention | Sequence[Finding]
"""Several findings are rival answers from different sources, for the verifier to weigh."""

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result", bound=Measurement)


class Call(NamedTuple):
    tool: Callable[..., Measurement]
    inputs: dict[str, JsonValue]
    result: Measurement


class Context:
    """Hands one question the rollout's frames and tools, and records what it takes."""

    def __init__(self, case: Case, bench: Workbench) -> None:
        self.case = case
        self.clip: Clip = bench.clip
        self.chunks: list[Span] = bench.chunks
        self.closer: bool = bench.closer
        """True in the verifier's follow-up. Tools then sample twice as densely, and a skill may spend more."""
        self.calls: list[Call] = []
        self.seen: list[Sighting] = []
        self._bench = bench

    def call(
        self,
        tool: Callable[Concatenate[Workbench, Arguments], Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Run a tool, or reuse its result if any skill already has."""
        result = self._bench.call(tool, *args, **kwargs)
        if not any(call.result is result for call in self.calls):
            self.calls.append(Call(tool, self._bench.inputs(tool, *args, **kwargs), result))
        return result

    def frame(self, time: float, note: str = "Looked at by the skill.") -> Image:
        """The RGB frame nearest a time, which becomes evidence."""
        index = self.clip.index_at(time)
        self.seen.append(Sighting(index, note))
        return self.clip.frames[index]


class Params(BaseModel):
    """A skill's thresholds. Each has a description with its unit and its reason."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


Thresholds = TypeVar("Thresholds", bound=Params)


class Skill(Generic[Thresholds]):
    """Subclass as `Skill[YourParams]`. The subclass's docstring tells the planner what it checks."""

    version: ClassVar[str] = "1"
    worst_share: ClassVar[float] = 0.0
    """How much of the default score is the worst answer, so that sound answers can't hide a fault."""
    compounds: ClassVar[bool] = False
    """Multiply the answers, each to the power of its weight, so that a fault costs the same share on any clip."""
    catches: ClassVar[tuple[str, ...]] = ()
    """The planted faults that `harnesseval audit` holds this skill responsible for."""

    def __init__(self, params: Thresholds) -> None:
        self.params = params

    def applies(self, case: Case) -> Routing:
        return Routing(Role.OBSERVATION, "It applies to every rollout.")

    def decompose(self, case: Case) -> list[Question]:
        raise NotImplementedError("a skill must define decompose(case)")

    def answer(self, question: Question, ctx: Context) -> Answer:
        """By default, call the method that the question's id names: `chunk:c01` goes to `self.chunk`."""
        method: Callable[[Question, Context], Answer] = getattr(self, question.id.partition(":")[0])
        return method(question, ctx)

    def score(self, findings: Sequence[QuestionNode]) -> float:
        """Combine the verified answers. It must depend on nothing else, not even on `params`."""
        return combine(findings, self.worst_share, self.compounds)


def core_for(case: Case, reason: str, *families: Family) -> Routing:
    """Route a skill as core in the given families, and skip it elsewhere."""
    if not case.has_action:
        return Routing(None, "The case has no action.")
    if case.family not in families:
        return Routing(None, f"It checks {listing(families)} cases; this one is {case.family}.")
    return Routing(Role.CORE, reason)


def ramp(measured: float, zero_at: float, one_at: float) -> float:
    """A straight line from 0 to 1 between two thresholds, in either order, and flat beyond them."""
    return float(np.clip((measured - zero_at) / (one_at - zero_at), 0, 1))


def agreement(values: Sequence[float] | Array) -> float:
    """Confidence in the mean of some samples from 0 to 1: it grows with their number and falls with their spread."""
    if not len(values):
        return 0.0
    # One pseudo-sample of the widest spread keeps two samples that agree from looking certain.
    spread = np.sqrt((np.var(values) * len(values) + 0.25) / (len(values) + 1))
    return float(np.clip(1 - 2 * spread / np.sqrt(len(values)), 0, 1))


def listing(names: Iterable[str], otherwise: str = "") -> str:
    """`a, b and c`, for the text of a question."""
    *others, last = [*names] or [otherwise]
    return f"{', '.join(others)} and {last}" if others else last
