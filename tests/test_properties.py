"""What must hold of any input: seeded, and through the real graph, store and commands."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from harness_agent import runner
from harness_agent.audit.trial import with_skills
from harness_agent.case import Case
from harness_agent.cli import main
from harness_agent.evaluator import Evaluator
from harness_agent.rollouts import Rollout
from harness_agent.run_check import check_tree
from harness_agent.run_plan import SkillSettings
from harness_agent.simulator.faults import FAULTS
from harness_agent.skill import Abstention, Finding, Params, Question, Role, Routing, Sighting, Skill, over_time
from harness_agent.store import RunFolder
from helpers import encode, route_case, short_walk, write_manifest

unshrunk = settings(phases=[Phase.explicit, Phase.generate])
"""Each example runs the graph, so shrinking a failure would take minutes."""
unit = st.floats(0, 1)
words = st.text(st.characters(codec="utf-8"), min_size=1, max_size=12)
findings = st.builds(
    Finding,
    value=unit,
    confidence=st.sampled_from([0.1, 0.5, 0.9]) | unit,
    reasoning=words,
    frames=st.lists(st.builds(Sighting, st.integers(-3, 2), words, st.just([(-0.1, 0.2, 1 / 3, 1.4)])), max_size=2),
    fault=st.sampled_from([None, "blur", "a_plugins_own"]),
    span=st.none() | st.tuples(unit, unit),
    metrics=st.dictionaries(words, st.floats() | st.integers() | words | st.lists(st.floats(), max_size=2), max_size=2),
    subject=st.none() | words,
)
questions = st.tuples(
    st.floats(0.01, 100), st.booleans(), st.builds(Abstention, words) | st.lists(findings, min_size=1, max_size=3)
)
skills = st.tuples(st.floats(0.01, 100), unit, st.booleans(), st.lists(questions, min_size=1, max_size=2))
exams = st.fixed_dictionaries(
    {"core": skills, "observation": skills}, optional={"core_too": skills, "diagnostic": skills}
)


def saying(*values):
    """An exam whose every question gets these findings, all equally sure."""
    skill = (1, 0, False, [(1, False, [Finding(value, 0.5, ".", [Sighting(0, ".")]) for value in values])])
    return {"core": skill, "observation": skill}


class Scripted(Skill):
    def __init__(self, role, worst_share, compounds, script):
        super().__init__(Params())
        self.role, self.worst_share, self.compounds, self.script = role, worst_share, compounds, script

    def applies(self, case):
        return Routing(self.role, "Scripted.")

    def decompose(self, case):
        return [Question(id=str(n), text="?", weight=w, gate=gate) for n, (w, gate, _) in enumerate(self.script)]

    def answer(self, question, ctx):
        return self.script[int(question.id)][2]


def film(path, level):
    return encode(path, [np.full((48, 64, 3), level, np.uint8)] * 3)


@pytest.fixture(scope="module")
def scored(evaluator, tmp_path_factory):
    """Call it with an exam, and with what to do to each question's findings."""
    video = film(tmp_path_factory.mktemp("results") / "a.mp4", 90)

    def score(exam, change=list):
        plan = evaluator.plan.model_copy(update={"skills": {k: SkillSettings(weight=v[0]) for k, v in exam.items()}})
        scripted = {
            name: Scripted(
                Role(name.removesuffix("_too")),
                *formula,
                [(*how, change(answer) if isinstance(answer, list) else answer) for *how, answer in script],
            )
            for name, (_, *formula, script) in exam.items()
        }
        own = with_skills(evaluator, plan, scripted)
        return own.score(own.set_exam(Case.model_validate(route_case("a", "W"))), Rollout("m", video.parent, (video,)))

    return score


@settings(unshrunk, max_examples=25)
@given(exams)
@example(saying(1.0))
def test_any_answers_give_scores_in_range_and_a_tree_that_survives_saving(scored, tmp_path_factory, exam):
    plot = over_time("Over time", "level", [0, 1 / 3], [np.nan, 1e-9])
    saved = scored(exam, lambda found: [replace(each, plots=[plot]) for each in found])
    root, run = saved.tree.root, RunFolder(tmp_path_factory.mktemp("run"))
    assert 0 <= root.score <= root.core <= 1 and 0 <= root.observation <= 1
    assert all(0 <= skill.score <= 1 for skill in root.skills)
    run.save(saved)
    place = run.place_of(saved.tree.hashes.sitting)
    assert run.load(place) == saved
    assert not list(check_tree(run.tree(place), run.evaluation("m"), place))


@settings(unshrunk, max_examples=15)
@given(exams, unit)
@example(saying(0.9, 0.7), 0.5)
def test_the_order_of_findings_changes_nothing_and_worse_ones_never_score_better(scored, exam, left):
    score = scored(exam).tree.root.score
    assert scored(exam, lambda found: found[::-1]).tree.root.score == score
    assert scored(exam, lambda found: [replace(f, value=f.value * left) for f in found]).tree.root.score <= score


class Level(Skill):
    def applies(self, case):
        return Routing(Role.CORE, "Every case.")

    def decompose(self, case):
        return [Question(id="level", text="How bright is it?")]

    def level(self, question, ctx):
        return Finding(ctx.frame(0).mean() / 255, 1, "Its mean level.")


MODELS = ("ann", "bob", "cy")
CASES = [route_case("a", "W"), route_case("b", "W"), route_case("c", "W", family="drift_resistance")]
VIDEOS = [f"{model}/{name}.mp4" for model in MODELS for name in ("a", "a@2", "b", "c")]
end_to_end = settings(unshrunk, max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def project(tmp_path, installed, in_process):
    """A finished run of three models, with two samples of one case."""
    installed(level=Level)
    levels = [200, 30, 110, 120, 130, 130, 130, 125, 60, 250, 90, 140]
    for name, level in zip(VIDEOS, levels, strict=True):
        film(tmp_path / "first" / "results" / name, level)
    evaluate(tmp_path / "first")
    return tmp_path / "first"


def evaluate(folder, *extra, cases=CASES):
    """Each model's standing."""
    inputs = ["--results", folder / "results", "--manifest", write_manifest(folder / "manifest.json", *cases)]
    assert main(list(map(str, ["eval", *inputs, "--run-root", folder / "run", *extra]))) in (0, 1)
    return {row["model_id"]: row for row in json.loads((folder / "run/summary.json").read_bytes())["leaderboard"]}


def written(folder):
    paths = [*(folder / "run/harnesseval").rglob("*.*"), *(folder / "run").glob("*.*")]
    return {path.relative_to(folder): path.read_bytes() for path in paths if path.is_file()}


@end_to_end
@given(st.permutations(CASES), st.permutations(MODELS), st.booleans(), st.randoms(use_true_random=False))
def test_the_order_of_cases_models_and_workers_changes_no_file(
    project, tmp_path_factory, monkeypatch, cases, models, one_by_one, chance
):
    def run_jobs(work, jobs, plan, resources, log):
        workers, jobs = [Evaluator(plan, "cpu") for _ in range(2)], chance.sample(jobs, len(jobs))
        return ((job, work(chance.choice(workers), job)) for job in jobs)

    monkeypatch.setattr(runner, "run_jobs", run_jobs)
    shutil.copytree(project / "results", (folder := tmp_path_factory.mktemp("shuffled")) / "results")
    for called in [[model] for model in models] if one_by_one else [models]:
        evaluate(folder, *(f"--model-id={model}" for model in called), cases=cases)
    assert written(folder) == written(project)


HARMS = {
    "withheld": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "cut off": lambda path: path.write_bytes(path.read_bytes()[:-40]),
    "scrambled": lambda path: path.write_bytes(path.read_bytes()[::-1]),
    "doubled": lambda path: shutil.copy(path, path.with_suffix(".mov")),
}


@end_to_end
@given(st.sampled_from(VIDEOS), st.sampled_from(list(HARMS)))
@example("ann/a@2.mp4", "cut off")
@example("ann/a@2.mp4", "withheld")
@example("cy/b.mp4", "withheld")
def test_withholding_or_corrupting_a_video_never_improves_a_rank(project, tmp_path_factory, video, harm):
    folder, model = shutil.copytree(project, tmp_path_factory.mktemp("harmed") / "copy"), video.partition("/")[0]
    before = evaluate(folder)[model]
    HARMS[harm](folder / "results" / video)
    after = evaluate(folder)[model]
    if harm == "withheld" and "/a" in video:
        # Nothing tells a withheld sample from one that was never made, so the model keeps a rank, with a warning.
        assert after["unequal_samples"] and "!" in (folder / "run/LEADERBOARD.md").read_text()
        return
    assert after["rank"] is None and after["overall_macro"] is None
    assert None in after["family_ranks"].values()
    assert all(rank in (None, before["family_ranks"][family]) for family, rank in after["family_ranks"].items())


CATCHERS = {
    "flicker": "render_quality_inspector",
    "growing_blur": "render_quality_inspector",
    "stutter": "motion_quality_inspector",
    "reversed_travel": "viewpoint_trajectory_verifier",
}
NOISE = 0.02


@pytest.mark.parametrize("fault", CATCHERS)
@settings(unshrunk, max_examples=2)
@given(st.floats(0.05, 0.6), st.floats(0.05, 0.4))
@example(0.3, 0.7)
def test_a_stronger_fault_never_scores_better(examiner, fault, strength, more):
    weaker, stronger = (
        examiner.score(short_walk().showing(FAULTS[fault](short_walk(), amount).frames), CATCHERS[fault])
        for amount in (strength, strength + more)
    )
    assert stronger <= weaker + NOISE
