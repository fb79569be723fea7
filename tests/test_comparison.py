import numpy as np
import pytest

from harness_agent.rankings.comparison import compare_results, judge
from harness_agent.results import Fault
from made_results import drift_cases, result, results_of


def compared(a, b, tolerance=0.01):
    roster = drift_cases(len(a))
    model = compare_results(roster.cases, ("a", results_of(roster, a)), ("b", results_of(roster, b)))
    return judge("A", "B", [model], tolerance)


def with_skills(scores):
    return [result(final, skills={f"s{n}": score for n, score in enumerate(skills)}) for final, *skills in scores]


@pytest.mark.parametrize("cases", [5, 10, 30])
def test_the_gate_seldom_fails_equal_models_however_many_skills_there_are(cases):
    rng = np.random.default_rng(cases)
    trials = (compared(*map(with_skills, rng.random((2, cases, 13)).tolist())) for _ in range(60))
    assert sum(not found.passed for found in trials) <= 6


def test_one_skill_that_falls_fails_the_gate_by_name_and_a_rise_passes():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(0.4, 0.8, (15, 13)) + rng.normal(0, 0.05, (2, 15, 13))
    b[:, 4] -= 0.2
    found = compared(with_skills(a.tolist()), with_skills(b.tolist()))
    assert [change.name for change in found.models[0].skills if change.verdict != "within_noise"] == ["s3"]
    assert len(found.failures) == 1 and "s3 fell" in found.failures[0]
    assert compared(with_skills(b.tolist()), with_skills(a.tolist())).passed


def test_a_sure_fall_within_the_tolerance_passes():
    a, b = [0.5] * 8, [0.495] * 8
    assert compared(a, b).passed and compared(a, b).models[0].overall.verdict == "worse"
    assert not compared(a, b, tolerance=0).passed


def test_with_too_few_cases_a_fall_fails_and_a_pass_says_what_it_is_worth():
    fell, held = compared([0.9, 0.8], [0.9, 0.2]), compared([0.9, 0.8], [0.9, 0.8])
    assert fell.models[0].overall.verdict == "too_few_cases" and fell.failures[0].startswith("Too few cases")
    assert held.passed and held.unjudged[0].startswith("Too few cases")
    rare = [
        compared([result(1, skills={"law": 1})] + [1] * 9, [result(1, skills={"law": law})] + [1] * 9) for law in (0, 1)
    ]
    assert "law -1.00" in rare[0].unjudged[0] and not rare[1].unjudged


@pytest.mark.parametrize("last", [None, [0.9]], ids=["video", "sample"])
def test_losing_the_worst_video_or_sample_fails_the_gate(last):
    found = compared([[0.9, 0.1]] * 8, [[0.9, 0.1]] * 7 + [last])
    assert not found.passed and list(found.models[0].lost_cases) == ["c07"]


def test_fewer_samples_throughout_and_shorter_clips_are_noted():
    found = compared([[0.5, 0.5]] * 6, [result(0.5, seconds=2)] * 6)
    assert found.passed
    assert ["samples" in note for note in found.models[0].notes] == [True, False]
    assert "unequal length" in found.models[0].notes[1]


def test_a_case_says_which_skills_and_faults_moved():
    before = result(0.9, skills={"x": 0.9, "y": 0.5, "z": 1}, faults=[Fault("blur", "y", "", 0.5)])
    after = result(0.2, skills={"x": 0.1, "y": 0.9, "z": 1}, faults=[Fault("cut", "x", "", 0.1)])
    worst, _ = compared([0.1, before], [0.3, after]).models[0].cases
    assert (worst.case_id, worst.change, worst.skills) == ("c01", -0.7, {"x": -0.8, "y": 0.4})
    assert (worst.new_faults, worst.mended_faults) == (["cut"], ["blur"])
