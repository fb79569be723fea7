"""The main agent, on LangGraph: Plan → Route → Decompose for a case, then skill agents → Verify for a rollout."""

import operator
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Send
from langsmith import tracing_context

from harness_agent import agent, planning
from harness_agent.arrays import Image
from harness_agent.errors import JudgeError, JudgeUnreachable
from harness_agent.evidence import QuestionNode, Root
from harness_agent.judge.planner import read_with_judge
from harness_agent.judge.subagent import answer_together
from harness_agent.planning import Brief, CasePlan, JudgesReading
from harness_agent.skill import Question
from harness_agent.tally import Setting, tally
from harness_agent.tools.workbench import Workbench
from harness_agent.verify import needs_closer_look, prune


@dataclass(frozen=True)
class _Planning(Setting):
    given: CasePlan | None
    image: Image | None


@dataclass(frozen=True)
class _Sitting(Setting):
    """Frames travel here, in the run's context, and stay out of the graph's state."""

    case_plan: CasePlan
    benches: dict[bool, Workbench]
    """By whether it is the closer look's."""
    known: Mapping[str, QuestionNode]
    """Stored answers that still hold."""


class _CaseState(TypedDict, total=False):
    brief: Brief
    reading: JudgesReading | None
    error: str
    case_plan: CasePlan


class _RolloutState(TypedDict, total=False):
    answers: Annotated[dict[str, QuestionNode], operator.or_]
    root: Root


class _Task(TypedDict):
    skill_id: str
    questions: list[Question]
    earlier: dict[str, QuestionNode]


def plan_case(setting: Setting, given: CasePlan | None, image: Image | None) -> CasePlan:
    context = _Planning(**vars(setting), given=given, image=image)
    case_plan: CasePlan = _invoke(_case_graph(), {"error": ""}, context)["case_plan"]
    return case_plan


def examine(setting: Setting, case_plan: CasePlan, bench: Workbench, known: Mapping[str, QuestionNode]) -> Root:
    sitting = _Sitting(
        **vars(setting), case_plan=case_plan, benches={False: bench, True: bench.look_closer()}, known=known
    )
    # A worker with one core and no GPU gains nothing from threads, which cost it a tenth in switching.
    alone = bench.models.threads == 1 and bench.models.device == "cpu"
    try:
        root: Root = _invoke(_rollout_graph(), {"answers": {}}, sitting, 1 if alone else None)["root"]
    finally:
        sitting.benches.clear()  # LangGraph keeps its context in a cycle, which would hold the frames for a long time.
    return root


def _invoke(graph: Any, state: dict[str, Any], context: Setting, at_once: int | None = None) -> Any:
    # An inherited LANGCHAIN_TRACING_V2=true would upload the state, and its forerunners make every call raise.
    for name in ("LANGCHAIN_TRACING", "LANGCHAIN_HANDLER"):
        os.environ.pop(name, None)
    with tracing_context(enabled=False):
        return graph.invoke(state, {"max_concurrency": at_once}, context=context)


def _plan(state: _CaseState, runtime: Runtime[_Planning]) -> _CaseState:
    setting, error = runtime.context, ""
    reading = setting.given.reading if setting.given else None
    try:
        if setting.judge and not setting.given:
            reading = read_with_judge(setting.judge, setting.case, setting.image, setting.skills)
    except JudgeUnreachable:
        raise
    except JudgeError as failure:
        error = f"The case could not be planned. {failure}"
    return {"reading": reading, "error": error, "brief": planning.read_case(planning.as_read(setting.case, reading))}


def _route(state: _CaseState, runtime: Runtime[_Planning]) -> _CaseState:
    setting = runtime.context
    return {"case_plan": planning.route(setting.case, setting.skills, setting.plan, setting.given, state["reading"])}


def _decompose(state: _CaseState, runtime: Runtime[_Planning]) -> _CaseState:
    setting, routed = runtime.context, state["case_plan"]
    selected = planning.decompose(setting.case, setting.skills, routed)
    if state["error"]:
        selected = [choice.model_copy(update={"questions": None, "error": state["error"]}) for choice in selected]
    return {"case_plan": routed.model_copy(update={"brief": state["brief"], "selected_skills": selected})}


@cache
def _case_graph() -> Any:
    graph = StateGraph(_CaseState, context_schema=_Planning)
    graph.add_sequence([("plan", _plan), ("route", _route), ("decompose", _decompose)])
    return graph.add_edge(START, "plan").compile()


def _dispatch(state: _RolloutState, runtime: Runtime[_Sitting]) -> list[Send] | str:
    tasks = [
        _Task(skill_id=choice.skill_id, questions=choice.questions, earlier={})
        for choice in runtime.context.case_plan.selected_skills
        if choice.questions
    ]
    # An empty list of Sends would skip the verifier.
    return [Send("skill_agent", task) for task in tasks] or "verify"


def _skill_agent(state: _Task, runtime: Runtime[_Sitting]) -> _RolloutState:
    sitting, earlier = runtime.context, state["earlier"]
    bench, skill = sitting.benches[bool(earlier)], sitting.skills[state["skill_id"]]
    answers = {}
    for question in state["questions"]:
        if not question.needs_judge and (node := sitting.known.get(f"{state['skill_id']}/{question.id}")):
            # It takes the same two steps as when it was fresh, so that the judge is shown the same.
            findings = [finding for finding in node.findings if finding.closer_look == bool(earlier)]
            node = node.model_copy(update={"findings": findings})
        else:
            node = agent.ask(state["skill_id"], skill, question, sitting.case, bench)
        answers[node.id] = _added_to(earlier[node.id], node) if earlier else node
    return {"answers": answers}


def _added_to(first: QuestionNode, closer: QuestionNode) -> QuestionNode:
    status = "error" if closer.status == "error" else "answered"
    return closer.model_copy(update={"findings": first.findings + closer.findings, "status": status})


def _judge_agent(state: _RolloutState, runtime: Runtime[_Sitting]) -> _RolloutState:
    """It follows the measurements, which choose its frames and may spare it the call."""
    nodes = _consult(runtime.context, state["answers"], closer=False)
    return {"answers": {node.id: prune(node, runtime.context.plan.verifier) for node in nodes}}


def _judge_closer(state: _RolloutState, runtime: Runtime[_Sitting]) -> _RolloutState:
    nodes = _consult(runtime.context, state["answers"], closer=True)
    return {"answers": {node.id: _added_to(state["answers"][node.id], node) for node in nodes}}


def _consult(sitting: _Sitting, answers: dict[str, QuestionNode], closer: bool) -> list[QuestionNode]:
    asked = [
        (choice.skill_id, question)
        for choice in sitting.case_plan.selected_skills
        for question in choice.questions or []
        if question.needs_judge
        and (not closer or needs_closer_look(answers[f"{choice.skill_id}/{question.id}"], sitting.plan.verifier))
    ]
    if not sitting.judge or not asked:
        return []
    bench = sitting.benches[closer]
    return answer_together(sitting.judge, asked, sitting.case, sitting.case_plan, bench, answers)


def _verify(state: _RolloutState, runtime: Runtime[_Sitting]) -> _RolloutState:
    return {"answers": {key: prune(node, runtime.context.plan.verifier) for key, node in state["answers"].items()}}


def _follow_up(state: _RolloutState, runtime: Runtime[_Sitting]) -> list[Send]:
    sitting, answers, sends = runtime.context, state["answers"], [Send("judge_closer", state)]
    for choice in sitting.case_plan.selected_skills:
        disputed = [
            question
            for question in choice.questions or []
            if not question.needs_judge
            and needs_closer_look(answers[f"{choice.skill_id}/{question.id}"], sitting.plan.verifier)
        ]
        if disputed:
            sends.append(Send("closer_look", _Task(skill_id=choice.skill_id, questions=disputed, earlier=answers)))
    return sends


def _score(state: _RolloutState, runtime: Runtime[_Sitting]) -> _RolloutState:
    return {"root": tally(runtime.context, runtime.context.case_plan, state["answers"])}


@cache
def _rollout_graph() -> Any:
    graph = StateGraph(_RolloutState, context_schema=_Sitting)
    graph.add_sequence([("skill_agent", _skill_agent), ("verify", _verify), ("judge_agent", _judge_agent)])
    # No edge leads back from here, so there is at most one closer look.
    graph.add_sequence([("closer_look", _skill_agent), ("verify_again", _verify), ("score", _score)])
    graph.add_conditional_edges(START, _dispatch, ["skill_agent", "verify"])
    graph.add_node("judge_closer", _judge_closer).add_edge("judge_closer", "verify_again")
    graph.add_conditional_edges("judge_agent", _follow_up, ["closer_look", "judge_closer"])
    return graph.add_edge("score", END).compile()
