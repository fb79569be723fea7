import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import Field
from scipy.stats import binomtest

from harness_agent.cli import main
from harness_agent.errors import InputError
from harness_agent.improve import drills, gaps, record
from harness_agent.improve.marks import Mark, Trial, gain
from harness_agent.improve.measurements import MEASURES, STATISTICS
from harness_agent.improve.rated import split
from harness_agent.improve.recipe import skill_of
from harness_agent.library import Changes, Library
from harness_agent.run_plan import load_run_plan
from harness_agent.runs import Run
from harness_agent.simulator.faults import flicker, lit
from harness_agent.simulator.specimen import make_case
from harness_agent.skill import Abstention, Finding, Params, Question, Sighting, Skill
from harness_agent.taxonomy import Family
from harness_agent.testing import examine
from harness_agent.tools.rhythm import frame_light, movement
from harness_agent.video import write_video
from helpers import write_manifest
from scripted_judge import ScriptedJudge, completion
from small_worlds import sliding


class LightParams(Params):
    swing: float = Field(2.0, gt=0, description="far too lax: this is the planted gap")


class Light(Skill[LightParams]):
    catches = ("flicker",)

    def decompose(self, case):
        return [Question(id="steady", text="Is the light steady?")]

    def steady(self, question, ctx):
        swing = ctx.call(frame_light).swing
        began = ctx.clip.stamps[np.argmax(swing >= swing.max() / 2)]
        value = 1 / (1 + (swing.max() / self.params.swing) ** 2)
        return Finding(value, 1, "Measured.", [Sighting(0, "The start.")], "flicker", (began, began))


class BrightParams(Params):
    least_movement: float = Field(0.01, description="share of the frame")


class Bright(Skill[BrightParams]):
    def decompose(self, case):
        return [Question(id="bright", text="Is it bright?")]

    def bright(self, question, ctx):
        if ctx.call(movement).share < self.params.least_movement:
            return Abstention("Nothing moves.")
        return Finding(min(ctx.frame(0).mean() / 110, 1), 1, "Measured.")


def dim_now_and_then(seed):
    return sliding(seed, 0.12 if seed == 7 else 1)


def by_firelight(seed):
    """Faultless, though its light wavers."""
    wall = sliding(seed)
    return wall.showing([lit(frame, *[1 + 0.07 * (-1) ** n] * 3) for n, frame in enumerate(wall.frames)])


def told_to_turn(seed):
    way, step = [("right", 4), ("left", -4)][seed % 2]
    return replace(
        sliding(seed, step=step), case=make_case(f"turn-{seed}", Family.EXPLORATORY, {"text": f"Turn {way}."})
    )


class Project:
    def __init__(self, folder):
        self.folder, self.library = folder, Library(folder / "library")
        self.inputs = ["--results", str(folder / "results"), "--manifest", str(folder / "manifest.json")]

    def film(self, **models):
        for model, specimens in models.items():
            for each in specimens:
                write_video(self.folder / "results" / model / f"{each.case.case_id}.mp4", each.frames, each.fps)
        write_manifest(self.folder / "manifest.json", *(each.case.model_dump(mode="json") for each in specimens))

    def plan(self, text):
        (self.folder / "plan.toml").write_text(text)
        return self.folder / "plan.toml"

    def score(self, name="run", plan="default", status=0):
        assert main(["eval", *self.inputs, "--run-root", str(self.folder / name), "--plan", str(plan)]) == status
        return Run(self.folder / name)

    def improve(self, *options, run="run", status=0):
        where = ["--run-root", self.folder / run, "--library", self.library.path]
        assert main(["skills", "improve", *map(str, [*where, "--worlds", 5, *options])]) == status
        return record.rounds(self.library)[-1] if status < 2 else None


@pytest.fixture
def project(tmp_path, monkeypatch, in_process):
    scenes = {"wall": dim_now_and_then, "firelight": by_firelight, "told_in_words": told_to_turn}
    monkeypatch.setattr(drills, "SCENES", scenes)
    monkeypatch.setattr(drills, "SURVEYED", {"wall": Family.NO_ACTION})
    monkeypatch.setattr(gaps, "ANYWHERE", ["flicker"])
    return Project(tmp_path)


@pytest.fixture
def judge():
    with ScriptedJudge() as server:
        server.options = ["--judge", "scripted", "--judge-url", server.url]
        server.writes = lambda reply: server.always(lambda asked: completion(reply))
        yield server
        server.shutdown()


def flickering(specimen, strength=1.0):
    return specimen.showing(flicker(specimen, strength).frames)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def check(**changes):
    usual = {"text": "Is the light steady?", "if_action_says": [], "weight": 1, "gate": False, "fault": "flicker"}
    return usual | {"measurement": "light_swing", "statistic": "highest", "zero_at": 0.2, "one_at": 0.01} | changes


def draft(*questions, **changes):
    usual = {"name": "even_light", "purpose": "Checks the light.", "role": "observation", "families": []}
    return usual | {"chunks": "any", "questions": questions} | changes


def test_recalibration_closes_a_planted_gap_for_plans_that_opt_in(project, installed):
    installed(light=Light)
    project.film(pulsing=[flickering(sliding(0))])
    old = project.score()
    before = contents(old.path)
    first = project.improve()
    [made] = first.decisions
    assert (made.verdict, made.replaces, first.version) == ("admitted", {"skills.light.params.swing": 2.0}, 1)
    assert (made.held_out.passed_before, made.held_out.passed_after) == (0, 15)
    assert len({*made.fit.groups, *made.held_out.groups, *made.guard.worlds}) == 3 + 5 + 3
    assert project.library.version(1).evidence == [made.model_dump(mode="json")]
    assert contents(old.path) == before
    assert load_run_plan().digest == old.folder.roster().plan_hash

    new = project.score("new", project.library.plan_path(1))
    assert old.tree().root.score > 0.95 > 0.5 > new.tree().root.score
    assert new.folder.roster().settings["library"]["digest"] == project.library.version(1).digest
    assert not new.verify()
    second = project.improve()
    assert second.start_version == 1
    assert (second.decisions, second.version) == ([], None)


def test_a_threshold_that_fits_one_odd_world_is_turned_down(project, installed):
    installed(light=Light)
    project.film(steady=[sliding(0)])
    run = project.score(plan=project.plan("[skills.light.params]\nswing = 0.12"))
    row = {"test": "flicker", "target": "planted faults", "fault": "flicker", "skill": "light", "bound": ""}
    row |= {"required": True, "met": False, "trials": 63, "worst": 0, "misses": ["…"], "missed_on": ["wall(7)"]}
    audit = {"plan": "plan", "plan_hash": "", "specimens": [], "met": False, "rows": [row], "errors": []}
    (run.path / "audit.json").write_text(json.dumps(audit))
    first, second = (project.improve().decisions[0] for _ in range(2))
    assert (first.verdict, first.fit.positive, first.held_out.groups_better) == ("turned down", True, 0)
    assert "not beyond noise" in first.reason
    assert not {*first.held_out.groups, *first.fit.groups} & {*second.held_out.groups}
    assert not project.library.numbers()


def test_a_gain_that_harms_other_scenes_is_turned_down(project, installed):
    installed(light=Light)
    drills.SURVEYED["firelight"] = Family.NO_ACTION
    project.film(steady=[sliding(0)])
    project.score()
    [made] = project.improve().decisions
    assert (made.verdict, made.held_out.beyond_noise) == ("turned down", True)
    assert "light on firelight" in made.guard.worse[0]


def test_a_question_that_is_often_unanswered_gets_answered(project, installed):
    installed(bright=Bright)
    project.film(steady=[sliding(0), sliding(1)])
    project.score(plan=project.plan("[skills.bright.params]\nleast_movement = 3"))
    unanswered, uncaught = project.improve().decisions
    assert (unanswered.gap, unanswered.verdict) == ("bright: `bright` is unanswerable 2 times in 2.", "admitted")
    assert (uncaught.verdict, "--judge" in uncaught.reason) == ("no proposal", True)
    assert [tree.root.score for tree in project.score("new", project.library.plan_path(1)).trees()] == [1, 1]


def test_the_judge_writes_a_useless_skill_then_one_that_closes_the_gap(project, installed, judge, capsys):
    installed(bright=Bright)
    project.film(pulsing=[flickering(sliding(0))])
    project.score()
    judge.writes(draft(check(measurement="noise", zero_at=60, one_at=30)))
    [useless] = project.improve(*judge.options).decisions
    assert (useless.verdict, list(useless.changes.recipes)) == ("turned down", ["even_light"])
    assert not project.library.numbers()

    judge.writes(draft(check()))
    [made] = project.improve(*judge.options).decisions
    assert (made.verdict, made.proposed_by) == ("admitted", "scripted")
    assert judge.asked[-1].data("Turned down before")[0]["reason"] == useless.reason
    assert not any(world in judge.asked[-1].text for world in made.held_out.groups)
    new = project.score("new", plan := project.library.plan_path(1))
    assert [(skill.id, bool(skill.faults)) for skill in new.tree().root.skills] == [
        ("bright", False),
        ("even_light", True),
    ]
    assert not new.verify()
    capsys.readouterr()
    assert main(["skills", "list", "--library", str(project.library.path)]) == 0
    assert "library: version 1" in capsys.readouterr().out
    manifest, plans = project.inputs[2:], str(project.folder / "plans")
    assert main(["plan", *manifest, "--output-root", plans, "--plan", str(plan)]) == 0
    assert main(["eval", *project.inputs, "--run-root", str(new.path), "--plan", str(plan), "--plan-root", plans]) == 0


def test_the_judge_gives_a_core_skill_to_cases_that_had_none(project, installed, judge):
    installed(light=Light)
    right, wrong = told_to_turn(0), told_to_turn(1)
    project.film(obeys=[right], opposes=[right.showing(wrong.frames)])
    project.score(plan=project.plan("[skills.light.params]\nswing = 0.08"), status=1)
    turns = [
        check(if_action_says=[way], measurement="turn_right", statistic="last", zero_at=0.01 * sign, one_at=0.1 * sign)
        for way, sign in (("right", 1), ("left", -1))
    ]
    judge.writes(draft(*turns, name="told_turn", role="core", families=["exploratory_transition"], chunks="without"))
    [made] = project.improve(*judge.options).decisions
    assert (made.kind, made.verdict) == ("no core skill", "admitted")
    new = project.score("new", project.library.plan_path(1))
    assert (new.tree("obeys").root.core, new.tree("opposes").root.core) == (1, 0)


@pytest.mark.parametrize(
    "reply",
    [
        draft(check(measurement="__import__('os').getcwd()")),
        draft(check(zero_at="1 + 1")),
        draft(check(), code="print(1)"),
        draft(check(), name="bright"),
    ],
)
def test_a_reply_outside_the_vocabulary_is_an_error(project, installed, judge, reply):
    installed(bright=Bright)
    project.film(steady=[sliding(0)])
    project.score()
    judge.writes(reply)
    [made] = project.improve(*judge.options, status=1).decisions
    assert (made.verdict, "no usable reply" in made.reason, project.library.numbers()) == ("error", True, [])


def test_every_measurement_answers_or_abstains():
    questions = [check(measurement=name, statistic=list(STATISTICS)[n % 4]) for n, name in enumerate(MEASURES)]
    for some in (questions[:12], questions[12:]):
        skill = skill_of(draft(*some) | {"catches": []})
        assert "answered" in {question.status for question in examine(skill, sliding(0)).questions}
        assert examine(skill, sliding(0).showing(sliding(0).frames[:1])).score < 1


def test_ratings_move_a_weight_and_their_cases_are_held_out_once(project, installed):
    installed(light=Light, bright=Bright)
    project.film(dim=[sliding(n, 0.6) for n in range(8)], pulsing=[flickering(sliding(n), 0.3) for n in range(8)])
    project.score(plan=project.plan("[skills.light.params]\nswing = 0.1"))
    rows = "".join(f"wall-{n},dim,pulsing,dim\n" for n in range(8))
    (ratings := project.folder / "ratings.csv").write_text(f"case,model_a,model_b,choice\n{rows}")
    [made] = project.improve("--ratings", ratings).decisions
    assert (made.verdict, len(made.held_out.groups), len(made.fit.groups)) == ("admitted", 5, 3)
    assert not set(made.held_out.groups) & set(made.fit.groups)
    new = project.score("new", project.library.plan_path(1))
    assert new.tree("dim", "wall-0").root.score > new.tree("pulsing", "wall-0").root.score
    [again] = project.improve("--ratings", ratings).decisions
    assert (again.verdict, "that no round has used" in again.reason) == ("no proposal", True)


def test_with_the_videos_ratings_lead_to_a_skill_that_sees_what_people_do(project, installed, judge):
    installed(bright=Bright)
    walls = [sliding(n, 1.2) for n in range(6)]
    project.film(pulsing=[flickering(wall, 0.4) for wall in walls], steady=walls)
    project.score()
    rows = "".join(f"wall-{n},pulsing,steady,b\n" for n in range(6))
    (ratings := project.folder / "ratings.csv").write_text(f"case,model_a,model_b,choice\n{rows}")
    judge.writes(draft(check()))
    made = project.improve("--ratings", ratings, *project.inputs, *judge.options, "--max-gaps", 1).decisions
    assert [each.verdict for each in made] == ["no proposal", "admitted", "left for later"]
    assert (made[1].held_out.passed_before, made[1].held_out.passed_after) == (2.5, 5)


def test_versions_inherit_and_never_change(tmp_path):
    library, key = Library(tmp_path / "library"), "skills.render_quality_inspector.params"
    first = library.add(Changes(settings={f"{key}.flicker": 0.02}), 1, [])
    second = library.add(Changes(settings={f"{key}.noise": 3}), 2, [])
    assert second.parent == first.digest

    def pinning(version, more=""):
        (tmp_path / "mine.toml").write_text(f'[library]\npath = "library"\nversion = {version}\n{more}')
        return load_run_plan(str(tmp_path / "mine.toml"))

    assert pinning(1).settings("render_quality_inspector").params == {"flicker": 0.02}
    assert pinning(2, f"[{key}]\nflicker = 1").settings("render_quality_inspector").params == {"flicker": 1, "noise": 3}
    assert len({load_run_plan().digest, pinning(1).digest, pinning(2).digest}) == 3
    for version, more, cause in ((3, "", "it has 1, 2"), ('"latest"', "", "version"), (1, 'digest = "0"', "not 0")):
        with pytest.raises(InputError, match=cause):
            pinning(version, more)
    library.version_path(1).chmod(0o644)
    library.version_path(1).write_text(library.version_path(1).read_text().replace("0.02", "0.03"))
    with pytest.raises(InputError, match="has been edited"):
        pinning(1)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=12), st.integers(1, 3))
def test_noise_is_judged_by_worlds_however_many_trials_each_has(worlds, trials):
    before, after = (
        {
            Trial(str(n), "t", "", "", str(k)): Mark(both[side], 0)
            for n, both in enumerate(worlds)
            for k in range(trials)
        }
        for side in (0, 1)
    )
    better, worse = worlds.count((False, True)), worlds.count((True, False))
    expected = binomtest(better, better + worse, alternative="greater").pvalue if better + worse else 1
    assert gain(before, after, "t").p_value == pytest.approx(expected)


@given(st.sets(st.text(max_size=2), max_size=30), st.sets(st.text(max_size=2), max_size=30))
def test_no_case_is_held_out_twice_or_also_fitted_to(fresh, spent):
    fit, held = split(fresh | spent, spent)
    assert sorted(fit + held) == sorted(fresh | spent)
    assert not set(held) & spent
    assert bool(held) == (len(fresh - spent) >= 5 and len(fresh | spent) > 5)
