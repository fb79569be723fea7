"""The Evidence Tree: final score, skills, questions, findings, then tool calls and frames."""

from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from harness_agent.run_plan import VerifierRules
from harness_agent.taxonomy import Family

if TYPE_CHECKING:
    import networkx as nx

Unit = Annotated[float, Field(ge=0, le=1)]
Cited = Annotated[str, Field(pattern=r"^[^/\x00]+\.frames/[^./\x00][^/\x00]*$")]
"""A file in the folder beside a tree. The tree may be someone else's, so it can name no other."""
FAULT_BELOW = 0.8
"""A finding names a fault exactly when its value is below this."""


class Role(StrEnum):
    CORE = "core"
    OBSERVATION = "observation"
    DIAGNOSTIC = "diagnostic"


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Node(Record):
    id: str
    reasoning: str = Field(min_length=1)
    confidence: Unit

    @property
    def children(self) -> Sequence["Node"]:
        return ()


class ToolCall(Node):
    kind: Literal["tool_call"] = "tool_call"
    tool: str
    inputs: dict[str, JsonValue]
    result: dict[str, JsonValue]


class FrameLeaf(Node):
    kind: Literal["frame"] = "frame"
    index: int = Field(ge=0)
    time: float
    boxes: list[tuple[Unit, Unit, Unit, Unit]]
    image: Cited = Field(description="Relative to the tree's file")


class Pruning(Record):
    cause: Literal["no_evidence", "unseen_frame", "low_confidence", "contradicted"]
    reason: str
    beaten_by: str | None = None


class Series(Record):
    name: str
    x: list[float]
    y: list[float | None]
    style: Literal["line", "points", "expected"] = Field(default="line", description="What was asked for is `expected`")


class Plot(Record):
    title: str
    x_label: str
    y_label: str
    axes: Literal["time", "map", "other"] = Field(description="`time` has the video's seconds as x; `map` is to scale")
    series: list[Series]


class FindingNode(Node):
    kind: Literal["finding"] = "finding"
    value: Unit
    source: str
    fault: str | None = None
    subject: str | None = Field(default=None, description="The object that it is about")
    span: tuple[float, float] | None = None
    plots: list[Plot] = Field(default_factory=list)
    metrics: dict[str, JsonValue] = Field(default_factory=dict)
    closer_look: bool = False
    unseen_pictures: list[int] = Field(default_factory=list, description="Cited by the judge, but never shown to it")
    pruned: Pruning | None = None
    evidence: list[Annotated[ToolCall | FrameLeaf, Field(discriminator="kind")]]

    @property
    def children(self) -> Sequence[Node]:
        return self.evidence


class QuestionNode(Node):
    kind: Literal["question"] = "question"
    text: str
    weight: float = Field(gt=0)
    gate: bool
    needs_judge: bool
    status: Literal["answered", "unanswerable", "pruned", "dropped", "error"]
    value: Unit | None = None
    fault: str | None = Field(default=None, description="What made it unanswerable")
    findings: list[FindingNode] = Field(default_factory=list)
    attempts: list[ToolCall] = Field(default_factory=list, description="Calls that led to no finding")

    @property
    def children(self) -> Sequence[Node]:
        return [*self.findings, *self.attempts]

    @property
    def standing(self) -> list[FindingNode]:
        return [finding for finding in self.findings if not finding.pruned]


class SkillNode(Node):
    kind: Literal["skill"] = "skill"
    role: Role
    routed_because: str
    weight: float = Field(gt=0)
    worst_share: Unit
    compounds: bool
    own_formula: bool = Field(description="The skill overrides `score`, so checking its score needs it installed")
    status: Literal["ok", "not_applicable", "error"] = "ok"
    score: Unit | None = None
    questions: list[QuestionNode]

    @property
    def children(self) -> Sequence[Node]:
        return self.questions

    @property
    def faults(self) -> list[FindingNode]:
        """Standing findings that name a fault, worst first."""
        found = (finding for question in self.questions for finding in question.standing if finding.fault)
        return sorted(found, key=lambda finding: finding.value)


class Root(Node):
    kind: Literal["final"] = "final"
    score: Unit | None = None
    core: Unit | None = None
    observation: Unit | None = None
    coverage: Unit = 0
    basis: Literal["measured", "judged"] = "measured"
    has_action: bool
    error: str | None = Field(default=None, description="Why the rollout could not be examined at all")
    skills: list[SkillNode]

    @property
    def children(self) -> Sequence[Node]:
        return self.skills


class Hashes(Record):
    video: str
    case: str
    plan: str
    exam: str = Field(description="Of everything that must be equal for two scores to be compared")
    rollout: str = Field(description="Of the video with its frame rate and chunk lengths")
    sitting: str = Field(default="", description="Of the rollout, the case and the initial image")
    engine: str = Field(default="", description="Of the code that wrote the tree and its scores file")
    skills: dict[str, str] = Field(default_factory=dict, description="Of all else that each skill's answers depend on")


class VideoFacts(Record):
    path: str = Field(description="Relative to the results folder")
    width: int = 0
    height: int = 0
    frames: int = 0
    duration: float = 0
    clock: str = Field(default="", description="Where the frames' times came from")
    chunks: list[tuple[float, float]] = Field(default_factory=list)
    playback: Annotated[str, Field(pattern=r"^[^/\x00]+\.frames/video\.(mp4|webm)$")] | None = Field(
        default=None, description="A copy that browsers play, relative to the tree's file"
    )


class Command(Record):
    chunk_id: str
    keys: list[str]
    text: str


class Task(Record):
    """What the model was given."""

    action: str = ""
    commands: list[Command] = Field(default_factory=list, description="One for each of the video's chunks, or none")
    initial_image: Cited | None = Field(default=None, description="Relative to the tree's file")


def rollout_name(case_id: str, sample: int) -> str:
    return case_id if sample == 1 else f"{case_id}@{sample}"


class EvidenceTree(Record):
    schema_version: Literal["harnesseval.evidence_tree"] = "harnesseval.evidence_tree"
    format_version: Literal[1] = 1
    case_id: str
    model_id: str
    sample: int = Field(default=1, ge=0, description="Which of the model's videos of the case")
    family: Family
    task: Task = Task()
    plan: str
    hashes: Hashes
    skill_versions: dict[str, str]
    model_versions: dict[str, str]
    verifier: VerifierRules
    video: VideoFacts
    skipped_skills: dict[str, str]
    root: Root

    def graph(self) -> "nx.DiGraph[str]":
        """The nodes by id, each under its `node` attribute, with edges from parent to child."""
        import networkx as nx

        graph: nx.DiGraph[str] = nx.DiGraph()
        for node in self.nodes():
            graph.add_node(node.id, node=node)
            graph.add_edges_from((node.id, child.id) for child in node.children)
        return graph

    def nodes(self) -> list[Node]:
        """From the root down, layer by layer."""
        nodes: list[Node] = [self.root]
        for node in nodes:
            nodes.extend(node.children)
        return nodes

    def frames(self) -> list[FrameLeaf]:
        return [node for node in self.nodes() if type(node) is FrameLeaf]

    def files(self) -> set[str]:
        """Every picture and video that it cites, relative to its own file."""
        return {*(leaf.image for leaf in self.frames()), *filter(None, [self.task.initial_image, self.video.playback])}

    def defects(self) -> list[str]:
        """What keeps this from being a well-formed tree."""
        nodes = self.nodes()
        if len(ids := {node.id for node in nodes}) < len(nodes):
            return ["two nodes have one id"]
        defects = []
        for node in (node for node in nodes if type(node) is FindingNode):
            if not node.pruned and not node.evidence:
                defects.append(f"{node.id} stands without evidence")
            if node.pruned and node.pruned.beaten_by and node.pruned.beaten_by not in ids:
                defects.append(f"{node.id} was beaten by a finding that isn't there")
        return defects
