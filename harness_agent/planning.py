"""Plan, Route and Decompose: the exam for one case, set without seeing any rollout."""

import logging
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from harness_agent.arrays import Box
from harness_agent.case import AnySpelling, Case, Section, fold
from harness_agent.errors import InputError, describe
from harness_agent.evidence import Role
from harness_agent.files import digest, digest_files, read_model, to_json, write_atomically
from harness_agent.registry import BUILT_IN, RECIPES, Skills, skill_class
from harness_agent.run_plan import RunPlan
from harness_agent.skill import Question, Routing, Skill, listing
from harness_agent.taxonomy import Family, axis_of

logger = logging.getLogger(__name__)
_SUFFIX = ".skill_plan.json"
_PROBES = {
    Family.EXPLORATORY: "whether the camera follows the commands",
    Family.INTENTIONAL: "whether the asked-for change happens, and nothing else",
    Family.PHYSICAL: "whether the scene responds as physics says",
    Family.DRIFT: "whether the world holds up over a long route",
    Family.RETURN: "whether a place is the same on return",
    Family.OFFSCREEN: "whether a process goes on while out of view",
    Family.NO_ACTION: "only how the video looks and moves, since there is no action",
}


class Brief(Section):
    """What the planner makes of a case."""

    probes: str
    entities: list[str]
    should_happen: list[str]
    should_not_happen: list[str]


class JudgesReading(Section):
    """What the judge makes of a case and its initial image."""

    judge: str
    correct_video: str = ""
    family: Family
    target: str = ""
    boxes: dict[str, Box] = Field(default_factory=dict, description="The target and anchors, in the initial image")
    routing: dict[str, tuple[Role | None, str]] = Field(default_factory=dict)
    questions: list[str] = Field(default_factory=list)


class SkippedSkill(Section):
    skill_id: Annotated[str, AnySpelling]
    reason: str = "The case plan says so."


class SelectedSkill(SkippedSkill):
    role: Annotated[Role, AnySpelling]
    parameters: dict[str, Any] = Field(default_factory=dict)
    questions: list[Question] | None = None
    error: str | None = Field(default=None, description="The skill crashed while planning this case")

    @model_validator(mode="after")
    def _distinct_questions(self) -> Self:
        ids = [question.id for question in self.questions or []]
        if len(set(ids)) < len(ids):
            raise ValueError("two questions have one id")
        return self


class CasePlan(Section):
    schema_version: Literal["harnesseval.skill_plan"] = "harnesseval.skill_plan"
    case_id: str = ""
    case_hash: str | None = None
    taxonomy: dict[str, Any] = Field(default_factory=dict)
    brief: Brief | None = None
    reading: JudgesReading | None = None
    selected_skills: list[SelectedSkill]
    skipped_skills: list[SkippedSkill] = Field(default_factory=list)

    @model_validator(mode="after")
    def _each_skill_once(self) -> Self:
        ids = [skill.skill_id for skill in (*self.selected_skills, *self.skipped_skills)]
        if twice := {skill_id for skill_id in ids if ids.count(skill_id) > 1}:
            raise ValueError(f"{listing(sorted(twice))} is listed twice")
        return self


def case_hash(case: Case) -> str:
    """Of what it states, so that saved plans and runs outlast a new optional field."""
    return digest(case.model_dump(mode="json", exclude_defaults=True))


def as_read(case: Case, reading: JudgesReading | None) -> Case:
    """The case with what it leaves unsaid filled in. The judge's boxes guide crops, but are too rough to measure by."""
    if not reading:
        return case
    filled = case.model_copy(deep=True)
    if _is_free_text(case):
        filled.taxonomy.probe_family = reading.family
    if filled.family in (Family.INTENTIONAL, Family.PHYSICAL):
        filled.expected.target_entity = case.expected.target_entity or reading.target
    if not case.anchors:
        filled.expected.stable_anchors = [name for name in reading.boxes if name != reading.target]
    return filled


def _is_free_text(case: Case) -> bool:
    return not case.taxonomy.probe_family and case.family == Family.INTENTIONAL


def read_case(case: Case) -> Brief:
    expected = case.expected
    process = expected.offscreen_evolution_spec.target_process if expected.offscreen_evolution_spec else ""
    route = [f"{chunk.chunk_id}: {'+'.join(chunk.keys) or chunk.words or 'a camera path'}" for chunk in case.chunks]
    return Brief(
        probes=_PROBES[case.family],
        entities=[name for name in dict.fromkeys([expected.target_entity, process, *case.anchors]) if name],
        should_happen=[line for line in (case.action.text, *route, *expected.expected_outcome) if line],
        should_not_happen=[*expected.negative_constraints, *(f"The {name} changes." for name in case.anchors)],
    )


def _routing(case: Case, skill: Skill[Any], advice: tuple[Role | None, str] | None) -> Routing:
    """The judge routes plugins. It can't drop a built-in skill that the case calls for, or make a gate of another."""
    own = skill.applies(case)
    if not advice or advice[0] == own.role:
        return own
    role, reason = advice[0], f"The judge: {advice[1]}"
    if not type(skill).__module__.startswith((BUILT_IN, RECIPES)):
        return Routing(role if case.has_action or not role else Role.OBSERVATION, reason)
    return Routing(Role.DIAGNOSTIC, reason) if role and not own.role else own


def route(case: Case, skills: Skills, plan: RunPlan, given: CasePlan | None, reading: JudgesReading | None) -> CasePlan:
    """A given plan's choices stand. Every other skill is asked whether it applies."""
    stated, case, advice = case, as_read(case, reading), reading.routing if reading else {}
    selected = {choice.skill_id: choice for choice in given.selected_skills} if given else {}
    skipped = {choice.skill_id: choice for choice in given.skipped_skills} if given else {}
    for skill_id, skill in skills.items():
        if skill_id in selected or skill_id in skipped:
            continue
        try:
            enabled = plan.settings(skill_id).enabled
            off = Routing(None, "The run's plan turns it off.")
            role, reason = _routing(case, skill, advice.get(skill_id)) if enabled else off
            if role:
                selected[skill_id] = SelectedSkill(skill_id=skill_id, role=role, reason=reason)
            else:
                skipped[skill_id] = SkippedSkill(skill_id=skill_id, reason=reason)
        except Exception as error:
            # Its role is unknown, so no score may be given as if it had none.
            reason = "It crashed while deciding whether it applies."
            selected[skill_id] = SelectedSkill(skill_id=skill_id, role=Role.CORE, reason=reason, error=describe(error))
    return CasePlan(
        case_id=case.case_id,
        case_hash=case_hash(stated),
        reading=reading,
        taxonomy={"primary_axis": axis_of(case.family), "probe_family": case.family},
        selected_skills=[selected[skill_id] for skill_id in sorted(selected)],
        skipped_skills=[skipped[skill_id] for skill_id in sorted(skipped)],
    )


def decompose(case: Case, skills: Skills, plan: CasePlan) -> list[SelectedSkill]:
    """Each skill's questions. The judge's own go to the last core skill, unless a saved plan has settled them."""
    case, choices = as_read(case, plan.reading), plan.selected_skills
    own = enumerate(plan.reading.questions if plan.reading else [], 1)
    particular = [Question(id=f"particular:{number}", text=text, needs_judge=True) for number, text in own]
    # A product of answers would be zeroed by one of them.
    core = [choice for choice in choices if choice.role == Role.CORE and not skills[choice.skill_id].compounds]
    return [_decompose(case, skills, choice, particular * (choice in core[-1:])) for choice in choices]


def _decompose(case: Case, skills: Skills, choice: SelectedSkill, added: list[Question]) -> SelectedSkill:
    if choice.questions is not None or choice.error:
        return choice
    try:
        # Through JSON, so that questions are the same whether they are fresh or read from a saved plan.
        questions = [
            question.model_dump(mode="json") for question in [*skills[choice.skill_id].decompose(case), *added]
        ]
        return SelectedSkill.model_validate(choice.model_dump() | {"questions": questions})
    except Exception as error:
        return choice.model_copy(update={"error": describe(error)})


def plan_path(root: Path, case: Case) -> Path:
    return root / case.family / f"{case.case_id}{_SUFFIX}"


def save_case_plans(root: Path, cases: list[Case], plans: list[CasePlan]) -> list[str]:
    """Write each plan that has no error, and give the errors of the others."""
    by_id, errors = {case.case_id: case for case in cases}, []
    for plan in plans:
        if failed := next((choice for choice in plan.selected_skills if choice.error), None):
            errors.append(f"{plan.case_id}: {failed.skill_id}: {failed.error}")
            continue
        path, text = plan_path(root, by_id[plan.case_id]), to_json(plan)
        if path.exists() and (old := path.read_bytes()) != text.encode():
            # It may hold the user's edits.
            write_atomically(kept := path.with_name(f"{path.name}.{digest_files([path])[:8]}.bak"), old)
            logger.warning("The earlier plan of %s is kept as %s", plan.case_id, kept)
        write_atomically(path, text)
    return errors


def read_case_plans(root: Path, cases: list[Case], run_plan: RunPlan) -> dict[str, CasePlan]:
    """The saved plans of those cases that have one."""
    paths = {(fold(path.parent.name), fold(path.name)): path for path in root.glob("*/*")}
    plans = {}
    for case in cases:
        if not (path := paths.get((case.family, fold(case.case_id + _SUFFIX)))):
            continue
        plans[case.case_id] = plan = read_model(CasePlan, path)
        if plan.case_id and fold(plan.case_id) != fold(case.case_id):
            raise InputError(f"{path}: case_id: this is the plan of {plan.case_id!r}")
        if plan.case_hash not in (None, case_hash(case)):
            raise InputError(f"{path}: the case has changed since this plan was written; plan it again")
        for choice in plan.selected_skills:
            skill_class(choice.skill_id, str(path), run_plan)
    if not plans:
        raise InputError(f"{root} has no plan for any case; expected files such as {plan_path(root, cases[0])}")
    return plans
