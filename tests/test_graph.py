"""The agent graph, the verifier and the arithmetic, with scripted skills."""

import gc
import http.server
import subprocess
import sys
import threading
import weakref
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_agent.case import Case
from harness_agent.evaluator import Evaluator
from harness_agent.evidence import Root
from harness_agent.planning import CasePlan
from harness_agent.run_plan import load_run_plan
from harness_agent.skill import Abstention, Finding, Params, Question, Role, Routing, Sighting, Skill
from harness_agent.video import clip_from_arrays
from helpers import route_case, short_walk

CASE = Case.model_validate(route_case("a", "W"))
CLIP = clip_from_arrays([np.zeros((48, 64, 3), np.uint8)] * 4, 8)


def seen(value, confidence=0.9, source="measurement"):
    return Finding(value, confidence, f"Says {value}.", [Sighting(0, "A frame.")], "fault", source=source)


class Scripted(Skill):
    """Answers from a table. An answer may be a function of the context."""

    def __init__(self, role=Role.CORE, **answers):
        super().__init__(Params())
        self.role, self.answers, self.asked = role, answers, []

    def applies(self, case):
        return Routing(self.role, "Scripted.")

    def decompose(self, case):
        return [Question(id=name, text="?", gate=name == "gate", needs_judge=name == "judge") for name in self.answers]

    def answer(self, question, ctx):
        self.asked.append((question.id, ctx.closer))
        answer = self.answers[question.id]
        return answer(ctx) if callable(answer) else answer


def examine(case=CASE, plan=None, **skills):
    evaluator = Evaluator(plan or load_run_plan())
    evaluator.skills = skills
    return evaluator.examine(evaluator.set_exam(case), CLIP)


def test_the_final_score_is_core_times_observation():
    root = examine(
        first=Scripted(a=seen(0.9)),
        second=Scripted(a=seen(0.4)),
        looks=Scripted(Role.OBSERVATION, a=seen(1), b=seen(0.2)),
        aside=Scripted(Role.DIAGNOSTIC, a=seen(0)),
    )
    assert (root.core, root.observation, root.score) == pytest.approx((0.6, 0.6, 0.48))


def test_only_a_case_with_no_action_is_scored_on_looks_alone():
    looks = Scripted(Role.OBSERVATION, a=seen(0.7))
    assert examine(Case(case_id="idle"), looks=looks).score == 0.7
    assert examine(looks=looks).score is None
    assert examine().score is None


def test_a_gate_caps_its_skill():
    assert examine(skill=Scripted(a=seen(1), gate=seen(0.25))).score == 0.25
    assert examine(skill=Scripted(a=seen(0.5), gate=seen(1))).score == 0.5


def test_an_abstention_counts_as_zero_and_a_judges_question_only_lowers_coverage():
    root = examine(skill=Scripted(a=seen(1), b=Abstention("It has melted."), c=seen(1), judge=seen(0)))
    assert (root.score, root.coverage) == pytest.approx((2 / 3, 0.75))
    assert root.skills[0].questions[1].reasoning == "It has melted."


def test_pruning_a_contradicted_finding_changes_the_score():
    vanished, left = seen(0, 0.6, "detector"), seen(1, 0.9, "camera track")
    assert examine(mug=Scripted(stays=vanished)).score == 0
    skill = Scripted(stays=[vanished, left])
    root = examine(mug=skill)
    beaten, winner = root.skills[0].questions[0].findings
    assert root.score == 1
    assert (beaten.pruned.cause, beaten.pruned.beaten_by) == ("contradicted", winner.id)
    assert "camera track" in beaten.pruned.reason
    assert skill.asked == [("stays", False)]


@pytest.mark.parametrize(
    ("finding", "cause"), [(Finding(1, 0.9, "Trust me."), "no_evidence"), (seen(1, 0.05), "low_confidence")]
)
def test_an_unsound_finding_gets_one_closer_look_and_then_counts_as_zero(finding, cause):
    skill = Scripted(doubtful=finding, sure=seen(1))
    root = examine(skill=skill)
    assert root.score == 0.5
    assert [found.pruned.cause for found in root.skills[0].questions[0].findings] == [cause, cause]
    assert skill.asked == [("doubtful", False), ("sure", False), ("doubtful", True)]


def test_a_closer_look_settles_a_narrow_conflict():
    root = examine(skill=Scripted(a=lambda ctx: seen(0.1, 0.95) if ctx.closer else [seen(1, 0.62), seen(0, 0.6)]))
    assert root.score == 0.1
    assert [bool(finding.pruned) for finding in root.skills[0].questions[0].findings] == [True, False, False]


@pytest.mark.parametrize("answer", [lambda ctx: 1 / 0, seen(float("nan")), seen(1.5), None, 0.5])
def test_a_broken_skill_is_an_error_and_never_a_number(answer):
    root = examine(broken=Scripted(Role.OBSERVATION, a=answer), sound=Scripted(a=seen(0.8)))
    assert root.score is None
    assert "broken" in root.reasoning
    assert [skill.score for skill in root.skills] == [None, 0.8]
    assert examine(broken=Scripted(Role.DIAGNOSTIC, a=answer), sound=Scripted(a=seen(0.8))).score == 0.8


@pytest.mark.parametrize("method", ["applies", "decompose", "score"])
def test_a_skill_that_crashes_outside_its_answers_is_an_error_too(method):
    broken = type("Broken", (Scripted,), {method: lambda *_: 1 / 0})(a=seen(1))
    root = examine(broken=broken, sound=Scripted(a=seen(1)))
    assert root.score is None
    assert "ZeroDivisionError" in root.reasoning


def test_skills_run_in_parallel_and_share_one_result_for_each_tool_call():
    both_running, runs = threading.Barrier(2, timeout=20), []

    @dataclass
    class Brightness:
        confidence: float = 1

        def summary(self):
            return {"level": np.float32(3)}

    def brightness(bench, index):
        """How bright a frame is."""
        runs.append(index)
        return Brightness()

    def answer(ctx):
        both_running.wait()
        return Finding(1, ctx.call(brightness, 2).confidence, "Bright.")

    root = examine(first=Scripted(a=answer), second=Scripted(a=answer))
    (leaf,) = root.skills[1].questions[0].findings[0].evidence
    assert runs == [2]
    assert (leaf.tool, leaf.inputs["index"], leaf.result, leaf.reasoning) == (
        "brightness",
        2,
        {"level": 3},
        "How bright a frame is.",
    )


answers = st.one_of(
    st.just(Abstention("Too short.")),
    st.lists(st.builds(seen, st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=3),
)
tables = st.dictionaries(st.sampled_from(["a", "b", "gate"]), answers, min_size=1)


@given(tables, tables, st.floats(0, 1), st.booleans())
def test_scores_stay_in_range_survive_saving_and_never_gain_from_an_abstention(core, looks, worst_share, compounds):
    kind = type("Kind", (Scripted,), {"worst_share": worst_share, "compounds": compounds})
    root = examine(core=kind(**core), looks=kind(Role.OBSERVATION, **looks))
    assert 0 <= root.score <= root.core <= 1
    assert Root.model_validate_json(root.model_dump_json()) == root
    silent = core | {next(iter(core)): Abstention("Melted.")}
    assert examine(core=kind(**silent), looks=kind(Role.OBSERVATION, **looks)).score <= root.score


def questions_of(evaluator, fields, given=None):
    plan = evaluator.set_exam(Case.model_validate(fields), given=given).case_plan
    return {choice.skill_id: [question.text for question in choice.questions] for choice in plan.selected_skills}


def test_questions_follow_the_cases_own_fields(evaluator):
    def change(target, anchor):
        expected = {"target_entity": target, "protected_anchors": [anchor]}
        return {"case_id": "a", "interaction": {"action": {"text": "Tip it."}}, "non_model_facing": expected}

    mug, vase = (
        " ".join(questions_of(evaluator, change(*names))["intentional_change_verifier_vlm"])
        for names in (("mug", "sofa"), ("vase", "shelf"))
    )
    assert all(word in mug and word not in vase for word in ("mug", "sofa"))
    routes = (
        questions_of(evaluator, route_case("a", "W", key))["viewpoint_trajectory_verifier"] for key in ("left", "D")
    )
    assert next(routes) != next(routes)


def test_a_saved_plans_choices_stand_and_other_skills_are_routed(evaluator):
    given = CasePlan(
        selected_skills=[
            {"skill_id": "drift_degradation_analyzer", "role": "Diagnostic", "parameters": {"any": "hint"}}
        ],
        skipped_skills=[{"skill_id": "render_quality_inspector", "reason": "Not wanted."}],
    )
    chosen = questions_of(evaluator, route_case("a", "W"), given)
    assert {"drift_degradation_analyzer", "viewpoint_trajectory_verifier", "object_permanence_inspector"} <= set(chosen)
    assert "render_quality_inspector" not in chosen


def test_inherited_tracing_uploads_nothing(monkeypatch):
    requests = []

    class Collector(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(self.path)
            self.send_error(404)

        do_GET = do_POST

    script = (
        "from harness_agent.evaluator import *; from harness_agent.run_plan import load_run_plan;"
        "Evaluator(load_run_plan()).set_exam(Case(case_id='secret'))"
    )
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("LANGCHAIN_TRACING_V2", "true")
        monkeypatch.setenv("LANGCHAIN_TRACING", "true")
        monkeypatch.setenv("LANGSMITH_API_KEY", "unused")
        monkeypatch.setenv("LANGSMITH_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
        server.shutdown()
    assert requests == []


def test_a_rollouts_frames_are_freed_as_soon_as_it_is_scored(evaluator):
    specimen = short_walk()
    clip, exam = clip_from_arrays(specimen.frames, specimen.fps), evaluator.set_exam(specimen.case)
    gc.disable()
    try:
        evaluator.examine(exam, clip)
        frames, clip = weakref.ref(clip.frames), None
        assert frames() is None
    finally:
        gc.enable()
