"""The main agent, on LangGraph: Plan → Route → Decompose for a case, then skill agents → Verify for a rollout."""

import operator
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Send
from langsmith import tracing_context

from harness_agent import agent, planning
from harness_agent.case import Case
from harness_agent.evidence import QuestionNode, Root
from harness_agent.planning import Brief, CasePlan
from harness_agent.registry import Skills
from harness_agent.run_plan import RunPlan
from harness_agent.scoring import score_root
from harness_agent.skill import Question
from harness_agent.tools.workbench import Workbench
from harness_agent.verify import needs_closer_look, prune


@dataclass(frozen=True)
class _Setting:
    case: Case
    plan: RunPlan
    skills: Skills


@dataclass(frozen=True)
class _Sitting(_Setting):
    """Frames travel here, in the run's context, and stay out of the graph's state."""

    case_plan: CasePlan
    bench: Workbench
    closer_bench: Workbench


class _CaseState(TypedDict, total=False):
    given: CasePlan | None
    brief: Brief
    case_plan: CasePlan


class _RolloutState(TypedDict, total=False):
    answers: Annotated[dict[str, QuestionNode], operator.or_]
    root: Root


class _Task(TypedDict):
    skill_id: str
    questions: list[Question]
    earlier: dict[str, QuestionNode]


def plan_case(case: Case, plan: RunPlan, skills: Skills, given: CasePlan | None = None) -> CasePlan:
    case_plan: CasePlan = _invoke(_case_graph(), {"given": given}, _Setting(case, plan, skills))["case_plan"]
    return case_plan


def examine(case: Case, plan: RunPlan, skills: Skills, case_plan: CasePlan, bench: Workbench) -> Root:
    sitting = _Sitting(case, plan, skills, case_plan, bench, bench.look_closer())
    root: Root = _invoke(_rollout_graph(), {"answers": {}}, sitting)["root"]
    return root


def _invoke(graph: Any, state: dict[str, Any], context: _Setting) -> Any:
    # An inherited LANGCHAIN_TRACING_V2=true would upload the state.
    with tracing_context(enabled=False):
        return graph.invoke(state, context=context)


def _plan(state: _CaseState, runtime: Runtime[_Setting]) -> _CaseState:
    return {"brief": planning.read_case(runtime.context.case)}


def _route(state: _CaseState, runtime: Runtime[_Setting]) -> _CaseState:
    setting = runtime.context
    return {"case_plan": planning.route(setting.case, setting.skills, setting.plan, state["given"])}


def _decompose(state: _CaseState, runtime: Runtime[_Setting]) -> _CaseState:
    setting, routed = runtime.context, state["case_plan"]
    selected = [planning.decompose(setting.case, setting.skills, choice) for choice in routed.selected_skills]
    return {"case_plan": routed.model_copy(update={"brief": state["brief"], "selected_skills": selected})}


@cache
def _case_graph() -> Any:
    graph = StateGraph(_CaseState, context_schema=_Setting)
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
    bench, skill = sitting.closer_bench if earlier else sitting.bench, sitting.skills[state["skill_id"]]
    answers = {}
    for question in state["questions"]:
        node = agent.ask(state["skill_id"], skill, question, sitting.case, bench)
        if earlier:
            status = "error" if node.status == "error" else "answered"
            node = node.model_copy(update={"findings": earlier[node.id].findings + node.findings, "status": status})
        answers[node.id] = node
    return {"answers": answers}


def _verify(state: _RolloutState, runtime: Runtime[_Sitting]) -> _RolloutState:
    return {"answers": {key: prune(node, runtime.context.plan.verifier) for key, node in state["answers"].items()}}


def _follow_up(state: _RolloutState, runtime: Runtime[_Sitting]) -> list[Send] | str:
    sitting, answers, sends = runtime.context, state["answers"], []
    for choice in sitting.case_plan.selected_skills:
        disputed = [
            question
            for question in choice.questions or []
            if needs_closer_look(answers[f"{choice.skill_id}/{question.id}"], sitting.plan.verifier)
        ]
        if disputed:
            sends.append(Send("closer_look", _Task(skill_id=choice.skill_id, questions=disputed, earlier=answers)))
    return sends or "score"


def _score(state: _RolloutState, runtime: Runtime[_Sitting]) -> _RolloutState:
    sitting = runtime.context
    nodes = [
        agent.skill_node(
            choice,
            sitting.skills[choice.skill_id],
            sitting.plan.settings(choice.skill_id).weight,
            [state["answers"][f"{choice.skill_id}/{question.id}"] for question in choice.questions or []],
        )
        for choice in sitting.case_plan.selected_skills
    ]
    root = Root(id="final", reasoning="Not scored yet.", confidence=0, has_action=sitting.case.has_action, skills=nodes)
    return {"root": score_root(root, {skill_id: skill.score for skill_id, skill in sitting.skills.items()})}


@cache
def _rollout_graph() -> Any:
    graph = StateGraph(_RolloutState, context_schema=_Sitting)
    graph.add_sequence([("skill_agent", _skill_agent), ("verify", _verify)])
    # No edge leads back from here, so there is at most one closer look.
    graph.add_sequence([("closer_look", _skill_agent), ("verify_again", _verify), ("score", _score)])
    graph.add_conditional_edges(START, _dispatch, ["skill_agent", "verify"])
    graph.add_conditional_edges("verify", _follow_up, ["closer_look", "score"])
    return graph.add_edge("score", END).compile()
