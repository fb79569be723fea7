"""Failure modes: the list, the skills and the docs agree, and advice uses the evidence."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import harnesseval_skills
from harness_agent import registry
from harness_agent.case import Case
from harness_agent.errors import InputError
from harness_agent.evaluator import Evaluator, facts_of
from harness_agent.evidence import Hashes
from harness_agent.faults import MODES, advice, failures
from harness_agent.manifest import load_manifest
from harness_agent.plots import series
from harness_agent.run_plan import load_run_plan
from harness_agent.screening.filter_rules import Rules
from harness_agent.simulator import journeys
from harness_agent.skill import Abstention, Finding, Role, Sighting
from harness_agent.store import Place
from harness_agent.video import clip_from_arrays
from helpers import route_case, short_walk
from test_graph import Scripted

ROOT = Path(__file__).parents[1]
CASE = Case.model_validate(route_case("a", "W", "W+left", "S"))
CLIP = clip_from_arrays([np.zeros((48, 64, 3), np.uint8)] * 7, 1)
CHUNKS = [(0.0, 2.0), (2.0, 4.0), (4.0, 6.0)]


def found(value, fault=None, span=None, confidence=0.9, boxes=(), **fields):
    return Finding(value, confidence, "Seen.", [Sighting(0, "A frame.", boxes)], fault, span, **fields)


def tree_of(skill, case=CASE):
    evaluator = Evaluator(load_run_plan())
    evaluator.skills = {"plugin": skill}
    exam = evaluator.set_exam(case)
    hashes, root = Hashes(video="", case="", plan="", exam="", rollout=""), evaluator.examine(exam, CLIP)
    return evaluator.tree(exam, Place("m", case.family, "a"), hashes, facts_of(CLIP, "a.mp4", "", CHUNKS), root, {})


def fault_names(node):
    """Every string that a skill's source gives as a fault."""
    positions = {"Finding": 4, "Abstention": 1, "for_judge": 2, "Credit": 1, "Incident": 1, "_blemish": 1}
    positions |= {"_from_flow": 1, "_about_route": 4, "_finding": 5, "_unlike": 3}
    given_as = []
    if isinstance(node, ast.Call):
        at = positions.get(getattr(node.func, "id", None) or getattr(node.func, "attr", ""), 99)
        given_as = [*node.args[at : at + 1], *(word.value for word in node.keywords if word.arg == "fault")]
    elif isinstance(node, ast.Assign) and "fault" in [getattr(n, "id", "") for n in ast.walk(node.targets[0])]:
        given_as = [node.value]
    elif isinstance(node, ast.FunctionDef) and node.name == "_kind":
        given_as = [node]
    strings = (part.value for value in given_as for part in ast.walk(value) if isinstance(part, ast.Constant))
    return {name for name in strings if isinstance(name, str) and re.fullmatch("[a-z_]+", name)}


def test_the_skills_name_exactly_the_listed_failure_modes():
    sources = Path(harnesseval_skills.__file__).parent.glob("*.py")
    named = {name for path in sources for node in ast.walk(ast.parse(path.read_text())) for name in fault_names(node)}
    assert named | {"unanswerable", "unverified", "unmet_expectation"} == set(MODES)


def test_every_question_for_the_judge_names_its_own_failure_mode(evaluator):
    for case in load_manifest(ROOT / "manifests/starter.json").cases:
        for choice in evaluator.set_exam(case).case_plan.selected_skills:
            assert {q.fault for q in choice.questions if q.needs_judge} <= set(MODES) - {"unmet_expectation"}


def test_the_docs_have_the_same_list():
    rows = re.findall(r"^\| `([a-z_]+)` \| (.+\.) \|$", (ROOT / "docs/failures.md").read_text(), re.MULTILINE)
    assert rows == [(mode.name, mode.description) for mode in MODES.values()]
    cells = re.findall(r"\| ((?:`\w+`, )*`\w+`) \|$", (ROOT / "docs/skills.md").read_text(), re.MULTILINE)
    mentioned = set(re.findall(r"\w+", " ".join(cells)))
    assert len(mentioned) > 30 and mentioned <= set(MODES)


def test_advice_names_the_chunk_the_object_and_the_second():
    (failure,) = failures(tree_of(Scripted(a=found(0.3, "vanished_object", (2.6, 3.1), subject="red mug"))))
    assert (failure.chunk_id, failure.subject) == ("c02", "red mug")
    assert failure.advice == (
        "In chunk c02 (W+left), from 2.6 to 3.1 s: with nothing to hide it, the red mug vanishes. "
        "Cut it at 2.6 s, or regenerate from chunk c02, with it named in the prompt."
    )
    (unnamed,) = failures(tree_of(Scripted(a=found(0.3, "vanished_object", (0.2, 1), boxes=[(0, 0.8, 0.2, 1)]))))
    assert "the thing at the bottom left of the frame" in unnamed.advice and "Cut" not in unnamed.advice


@pytest.mark.parametrize(("span", "chunk"), [((2, 4), "c02"), ((4, 4), "c02"), ((6, 6), "c03"), ((0, 6), None)])
def test_a_boundary_belongs_to_the_right_chunk(span, chunk):
    assert failures(tree_of(Scripted(a=found(0, "world_reset", span))))[0].chunk_id == chunk


def test_every_mode_and_a_plugins_own_give_whole_sentences():
    tree = tree_of(Scripted(a=found(0.1, "tilted_{horizon}", (4.5, 6), subject="{sea}")))
    (finding,) = tree.root.skills[0].faults
    assert advice(tree, finding).startswith("In chunk c03 (S), from 4.5 s on: tilted {horizon} is found (the {sea}).")
    for name in MODES:
        for span in (None, (4.5, 6)):
            said = advice(tree, finding.model_copy(update={"fault": name, "span": span, "subject": None}))
            assert re.fullmatch(r"([A-Z][^{}]+\. ?){2,}", said) and ", Regenerate" not in said


@pytest.mark.parametrize(
    ("answers", "names"),
    [
        ({"a": found(0.2)}, ["unmet_expectation"]),
        ({"a": Abstention("Melted."), "b": Abstention("Also melted.")}, ["unanswerable"]),
        ({"a": found(1, confidence=0.01)}, ["unverified"]),
        ({"gate": found(0, "never_left"), "a": Abstention("It never left.")}, ["never_left"]),
        ({"gate": Abstention("A still.", "no_motion"), "a": Abstention("No frames.", "too_short")}, ["no_motion"]),
        ({"a": found(0.85, "noise"), "b": found(0.85, "shake")}, ["small_faults"]),
        ({"a": [found(0.1, "cut", confidence=0.3), found(1)]}, []),
    ],
)
def test_a_low_score_always_has_a_named_reason(answers, names):
    skill = Scripted(Role.CORE, **answers)
    skill.compounds = True
    tree = tree_of(skill)
    assert [failure.name for failure in failures(tree)] == names
    assert (tree.root.score < 0.8) == bool(names)
    assert all(failure.advice and failure.node_id in tree.graph() for failure in failures(tree))
    assert bool(Rules(min_score=0.8).weigh(tree)[0]) == bool(names)
    assert not Rules(min_score=0.8, allow=names).weigh(tree)[0], "a filter that allows every reason has none left"


def test_allowing_a_fault_uses_a_plugins_own_formula(monkeypatch):
    class Squared(Scripted):
        def score(self, findings):
            return min(finding.value for finding in findings) ** 2

    tree = tree_of(Squared(a=found(0.1, "flicker"), b=found(0.9)))
    assert [reason.name for reason in Rules(allow=["cut"]).weigh(tree)[0]] == ["flicker", "low_score"]
    with pytest.raises(InputError, match="no skill 'plugin' is installed"):
        Rules(allow=["flicker"]).weigh(tree)
    monkeypatch.setattr(registry, "skill_class", lambda *_: Squared)
    assert [bool(Rules(least, allow=["flicker"]).weigh(tree)[0]) for least in (0.8, 0.85)] == [False, True]


@given(st.integers(1, 3000), st.data())
def test_thinning_keeps_a_single_spike_and_both_ends(count, data):
    values, spike = np.zeros(count), data.draw(st.integers(0, count - 1))
    values[spike] = 7
    line = series("jump", np.arange(count), values)
    assert len(line.x) <= 103 and line.x == sorted(line.x)
    assert (line.x[0], line.x[-1], line.y[line.x.index(spike)]) == (0, count - 1, 7)


@pytest.mark.parametrize("make", [short_walk, lambda: journeys.following_a_path(2)])
def test_a_faithful_path_is_drawn_on_the_commanded_one(examiner, make):
    node = examiner.skill(make(), "viewpoint_trajectory_verifier")
    plots = [plot for question in node.questions for finding in question.findings for plot in finding.plots]
    paired = [plot for plot in plots if [line.name for line in plot.series] == ["measured", "commanded"]]
    assert {plot.axes for plot in paired} == {"map", "time"}
    for plot in paired:
        measured, commanded = (np.array([line.x[-1] * (plot.axes == "map"), line.y[-1]]) for line in plot.series)
        assert np.linalg.norm(measured - commanded) <= 0.3 * np.linalg.norm(commanded) + 3 * (plot.axes == "time")
