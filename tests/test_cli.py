"""The commands as users call them, with real workers, decoding and models."""

import csv
import json
import os
import shutil
import subprocess
import sys
import textwrap

import pytest

from harness_agent.cli import main
from harness_agent.store import RunFolder
from harness_agent.taxonomy import Family
from helpers import encode, route_case, short_walk, write_manifest

CHEAP_SKILLS = ("viewpoint_trajectory_verifier", "motion_quality_inspector", "drift_degradation_analyzer")
TREE = "harnesseval/models/good/evaluation/rollout_scores/good/exploratory_transition/walk"


def harnesseval(*arguments):
    return main([str(argument) for argument in arguments])


def evaluate(folder, *extra):
    inputs = ["--results", folder / "results", "--manifest", folder / "manifest.json", "--plan", folder / "plan.toml"]
    return harnesseval("eval", *inputs, "--run-root", folder / "run", *extra)


def board(folder):
    with (folder / "run" / "leaderboard_latest.csv").open(encoding="utf-8") as file:
        return {row["model"]: row for row in csv.DictReader(file)}


@pytest.fixture(scope="module")
def finished(tmp_path_factory, evaluator):
    folder, frames = tmp_path_factory.mktemp("a run ü"), short_walk().frames
    write_manifest(folder / "manifest.json", route_case("walk", "W", "left"), route_case("step", "W"))
    off = (f"[skills.{skill_id}]\nenabled = false\n" for skill_id in evaluator.skills if skill_id not in CHEAP_SKILLS)
    (folder / "plan.toml").write_text("".join(off))
    for model, shown in (("good", frames), ("still", frames[:1] * len(frames))):
        encode(folder / "results" / model / "walk.mp4", shown)
        encode(folder / "results" / model / "step.mp4", shown[:21])
    assert evaluate(folder) == 0
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def test_eval_writes_the_files_that_scripts_read(finished):
    rows = board(finished)
    assert list(rows["good"])[:10] == [
        *("model", "overall", "observation_quality", "observation_physical_plausibility"),
        *("transition_exploratory", "transition_intentional", "transition_physical"),
        *("persistence_drift", "persistence_return", "persistence_offscreen"),
    ]
    assert float(rows["good"]["overall"]) > 0.85
    assert float(rows["still"]["overall"]) == 0
    scores = json.loads((finished / "run" / f"{TREE}.scores.json").read_text())
    core, observation = scores["case_score"]["score"], scores["observation_quality"]["evidence_score"]
    assert scores["final_score"]["score"] == pytest.approx(core * (0.5 + 0.5 * observation), abs=1e-5)
    assert (scores["final_score"]["basis"], scores["case_id"], scores["model_id"]) == ("measured", "walk", "good")
    assert all({"skill_id", "status", "score", "metrics"} <= set(skill) for skill in scores["skills"])
    assert "good/walk.mp4" in next((finished / "run" / "logs").glob("eval-*.log")).read_text()
    tree = RunFolder(finished / "run").evaluation("good").tree(Family.EXPLORATORY, "walk")
    assert tree.frames() and "DIS" in tree.model_versions["flow"]
    assert not list((finished / "run").rglob("*.tmp"))


def test_verify_passes_on_an_untouched_run_and_loads_no_model(finished):
    script = "import sys; from harness_agent.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, "verify", "run", "--run-root", finished / "run"], check=True)
    evaluation = finished / "run/harnesseval/models/good/evaluation"
    assert (
        harnesseval(
            "verify", "run", "--eval-root", evaluation, "--manifest", finished / "manifest.json", "--model", "good"
        )
        == 0
    )
    assert harnesseval("verify", "run", "--eval-root", evaluation, "--model", "still") == 1


def edit_json(*keys):
    def edit(path):
        document = inner = json.loads(path.read_text())
        for key in keys[:-1]:
            inner = inner[key]
        inner[keys[-1]] = 0.123
        path.write_text(json.dumps(document))

    return edit


def edit_text(path):
    path.write_text(path.read_text().replace("0.0", "0.9"))


@pytest.mark.parametrize(
    ("pattern", "tamper"),
    [
        (f"{TREE}.scores.json", edit_json("final_score", "score")),
        (f"{TREE}.scores.json", edit_json("skills", 0, "score")),
        (f"{TREE}.evidence.json", edit_json("root", "score")),
        (f"{TREE}.evidence.json", edit_json("root", "skills", 0, "questions", 0, "findings", 0, "value")),
        (f"{TREE}.evidence.json", lambda path: path.write_text("{")),
        (f"{TREE}.evidence.json", os.remove),
        (f"{TREE}.scores.json", os.remove),
        (f"{TREE}.frames/000000.jpg", os.remove),
        ("summary.json", edit_json("leaderboard", 0, "overall_macro")),
        ("leaderboard_latest.csv", edit_text),
        ("harnesseval/models/still/evaluation/LEADERBOARD.md", edit_text),
        ("harnesseval/models/good/evaluation/leaderboard_latest.json", os.remove),
    ],
)
def test_verify_names_an_edited_or_missing_file(folder, capsys, pattern, tamper):
    tamper(folder / "run" / pattern)
    assert harnesseval("verify", "run", "--run-root", folder / "run") == 1
    assert f"{folder / 'run' / pattern}: " in capsys.readouterr().err


def test_verify_notices_a_changed_or_added_case(folder, capsys):
    write_manifest(folder / "manifest.json", route_case("walk", "W", "right"), route_case("new", "W"))
    assert harnesseval("verify", "run", "--run-root", folder / "run", "--manifest", folder / "manifest.json") == 1
    errors = capsys.readouterr().err
    assert "walk.evidence.json: the manifest's case has changed" in errors
    assert "new.evidence.json: the case has no score" in errors


def test_a_rerun_redoes_only_what_changed_or_was_tampered_with(folder, capsys):
    before = board(folder)
    edit_json("root", "score")(folder / "run" / f"{TREE}.evidence.json")
    assert evaluate(folder) == 0
    assert "Scored 1 rollout and reused 3" in capsys.readouterr().out
    assert board(folder) == before
    shutil.copy(folder / "results/good/step.mp4", folder / "results/still/step.mp4")
    (folder / "results/still/walk.mp4").unlink()  # Not asked about, so its score stays.
    assert evaluate(folder, "--model-id", "still", "--case-id", "step") == 0
    assert board(folder)["good"] == before["good"]
    assert float(board(folder)["still"]["overall"]) > 0.4
    assert harnesseval("verify", "run", "--run-root", folder / "run") == 0


def test_the_same_run_gives_the_same_trees_with_any_number_of_workers(finished, folder):
    shutil.rmtree(folder / "run")
    assert evaluate(folder, "--workers", "1") == 0
    assert (folder / "run" / f"{TREE}.evidence.json").read_text() == (
        finished / "run" / f"{TREE}.evidence.json"
    ).read_text()


def test_a_missing_video_is_a_gap_and_a_bad_one_an_error(folder, capsys):
    (folder / "results/good/step.mp4").unlink()
    assert evaluate(folder) == 0
    assert [board(folder)["good"][column] for column in ("overall", "rank", "gaps")] == ["", "", "1"]
    assert harnesseval("verify", "run", "--run-root", folder / "run") == 1
    (folder / "results/good/step.mp4").touch()
    shutil.copy(folder / "results/good/walk.mp4", folder / "results/still/walk.mp4")
    assert evaluate(folder) == 1
    assert "step.mp4 is empty" in capsys.readouterr().err
    assert board(folder)["good"]["overall"] == ""
    assert float(board(folder)["still"]["overall"]) > 0.4


def test_scores_from_different_plans_never_share_a_ranking(folder):
    with (folder / "plan.toml").open("a") as plan:
        plan.write("[skills.viewpoint_trajectory_verifier.params]\nfull_move = 0.5\n")
    assert evaluate(folder, "--model-id", "good") == 0
    assert float(board(folder)["good"]["overall"]) < 0.5
    assert (board(folder)["still"]["rank"], board(folder)["still"]["gaps"]) == ("", "2")


def test_saved_case_plans_give_the_same_exam(folder, capsys):
    plans = folder / "plans"
    assert (
        harnesseval(
            "plan", "--manifest", folder / "manifest.json", "--output-root", plans, "--plan", folder / "plan.toml"
        )
        == 0
    )
    saved = json.loads((plans / "exploratory_transition/walk.skill_plan.json").read_text())
    assert all(skill["reason"] for skill in saved["selected_skills"] + saved["skipped_skills"])
    assert evaluate(folder, "--plan-root", plans) == 0
    assert "reused 4" in capsys.readouterr().out
    write_manifest(folder / "manifest.json", route_case("walk", "W", "right"))
    assert evaluate(folder, "--plan-root", plans) == 2
    assert "the case has changed" in capsys.readouterr().err
    assert harnesseval("plan", "--manifest", folder / "manifest.json", "--output-root", plans) == 0
    assert [json.loads(path.read_text()) for path in plans.rglob("*.bak")] == [saved]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--case-id", "nope"], "no case named nope"),
        (["--model-id", "../x"], "no videos by ../x"),
        (["--plan", "fastest"], "no plan 'fastest'"),
        (["--plan-root", "nowhere"], "has no plan for any case"),
        (["--manifest", "absent.json"], "absent.json: No such file"),
    ],
)
def test_a_wrong_call_exits_2_and_says_why(folder, capsys, arguments, cause):
    assert evaluate(folder, *arguments) == 2
    assert cause in capsys.readouterr().err


def test_the_settings_file_is_read_as_windows_saves_it(folder, capsys, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    (folder / "harnesseval.env").write_bytes('HARNESSEVAL_DEVICE = "tpu"\r\n'.encode("utf-8-sig"))
    assert evaluate(folder) == 2
    assert "HARNESSEVAL_DEVICE: expected auto" in capsys.readouterr().err


def test_a_plugin_that_kills_or_hangs_its_worker_fails_only_that_rollout(folder):
    (info := folder / "site" / "rude-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: rude\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[harnesseval.skills]\nrude = rude:Rude\nabsent = no_such_module:Skill\n")
    plugin = """
        import os, time
        from harness_agent.skill import Finding, Question, Skill

        class Rude(Skill):
            def decompose(self, case):
                return [Question(id="bright", text="Is it bright?")]

            def bright(self, question, ctx):
                if not ctx.clip.change.max() > 1:
                    os.abort() if ctx.case.case_id == "walk" else time.sleep(600)
                return Finding(ctx.frame(0).mean() / 255, 1, "Its mean level.")
    """
    (folder / "site" / "rude.py").write_text(textwrap.dedent(plugin))
    arguments = [
        "--results",
        "results",
        "--manifest",
        "manifest.json",
        "--plan",
        "plan.toml",
        "--run-root",
        "run",
        "--timeout",
        "12",
    ]
    command = [sys.executable, "-m", "harness_agent", "eval", *arguments]
    done = subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": "site"}, capture_output=True, text=True)
    assert done.returncode == 1
    assert "still/walk.mp4: No score. Its worker process died" in done.stderr
    assert "still/step.mp4: No score. It was stopped after 12 seconds" in done.stderr
    assert "Skill absent (rude 1, no_such_module:Skill) is left out" in done.stderr
    assert float(board(folder)["good"]["overall"]) > 0.6


def test_the_published_example_runs_unchanged(real_data, tmp_path, monkeypatch):
    monkeypatch.chdir(real_data / "example")
    model = "seedance-2.0-standard"
    inputs = [
        "--results",
        "generation",
        "--model-id",
        model,
        "--manifest",
        "manifest.json",
        "--plan-root",
        "benchmark/plans",
    ]
    assert harnesseval("eval", *inputs, "--run-root", tmp_path / "run") == 0
    evaluation = tmp_path / "run/harnesseval/models" / model / "evaluation"
    assert harnesseval("verify", "run", "--eval-root", evaluation, "--manifest", "manifest.json", "--model", model) == 0
    row = board(tmp_path)[model]
    assert float(row["transition_intentional"]) > 0.5
    assert float(row["persistence_return"]) < 0.1  # It ends on a station platform, far from the crossing.
    published = json.loads((real_data / "example/published/summary.json").read_text())
    assert set(published["leaderboard"][0]) <= set(
        json.loads((evaluation / "summary.json").read_text())["leaderboard"][0]
    )
