"""Reuse, samples, shards, Ray and interruptions, through the real command, with skills that log each answer."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from harness_agent import store
from harness_agent.cli import main
from harness_agent.sources import modules_under
from helpers import encode, write_manifest

SKILL = """
import os, pathlib, time
from harness_agent.skill import Finding, Question, Skill

class Level(Skill):
    def decompose(self, case):
        return [Question(id="level", text="How bright is it?")]

    def level(self, question, ctx):
        folder, level = pathlib.Path(__file__).parents[1], ctx.frame(0)[..., CHANNEL].mean()
        with (folder / "answered").open("a") as log:
            log.write(f"{__name__} {os.getpid()}\\n")
        while level > 190 and (folder / "hold").exists():
            (folder / f"held-{os.getpid()}").touch()
            time.sleep(0.05)
        return Finding(level / 255, 1, "Its mean level.")
"""
LEVELS = {"dim/a": 40, "dim/b": 80, "lit/a": 120, "lit/b": 200}


class Project:
    def __init__(self, path):
        self.path = path
        self.environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(path / "site"), *sys.path]),
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    def film(self, name, level):
        encode(self.path / "results" / f"{name}.mp4", [np.full((64, 96, 3), (level, level // 2, 0), np.uint8)] * 3)

    def start(self, *arguments):
        command = [sys.executable, "-m", "harness_agent", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        # A suite that was started in the background ignores Ctrl-C, and its children would too.
        pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        return subprocess.Popen(command, cwd=self.path, env=self.environment, start_new_session=True, **pipes)

    def begin(self, *extra, root="run"):
        inputs = ["--results", "results", "--manifest", "manifest.json", "--plan", "plan.toml", "--workers", "1"]
        return self.start("eval", *inputs, "--run-root", root, *extra)

    def evaluate(self, *extra, root="run"):
        """Which skills answered, once for each rollout."""
        finish(self.begin(*extra, root=root))
        return self.answered()

    def answered(self):
        (log := self.path / "answered").touch()
        names = sorted(line.split()[0] for line in log.read_text().splitlines())
        log.unlink()
        return names

    def held(self):
        """The worker that is stuck on the brightest video."""
        for _ in range(2400):
            if marks := list(self.path.glob("held-*")):
                return psutil.Process(int(marks[0].name.removeprefix("held-")))
            time.sleep(0.05)
        raise AssertionError("no worker reached the brightest video")

    def stored(self, root="run"):
        assert main(["verify", "run", "--run-root", str(self.path / root)]) == 0
        paths = [*(self.path / root).rglob("*.evidence.json"), self.path / root / "summary.json"]
        return {path.relative_to(self.path / root): path.read_text() for path in paths}


def finish(process, status=0):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == status, output
    return output


@pytest.fixture(scope="module")
def single(tmp_path_factory, evaluator):
    project = Project(tmp_path_factory.mktemp("scale"))
    (info := project.path / "site" / "levels-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: levels\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[harnesseval.skills]\nred = red:Level\ngreen = green:Level\n")
    for channel, name in enumerate(["red", "green"]):
        (project.path / "site" / f"{name}.py").write_text(SKILL.replace("CHANNEL", str(channel)))
    (project.path / "plan.toml").write_text("".join(f"[skills.{name}]\nenabled = false\n" for name in evaluator.skills))
    write_manifest(project.path / "manifest.json", {"case_id": "a"}, {"case_id": "b"})
    for name, level in LEVELS.items():
        project.film(name, level)
    assert project.evaluate() == ["green"] * 4 + ["red"] * 4
    return project


@pytest.fixture
def project(single, tmp_path):
    return Project(shutil.copytree(single.path, tmp_path / "copy"))


def overall(project):
    rows = json.loads((project.path / "run/summary.json").read_text())["leaderboard"]
    return {row["model_id"]: row["overall_macro"] for row in rows}


def test_only_what_depends_on_a_change_is_redone(project):
    project.film("dim/a", 60)
    shutil.copytree(project.path / "results/lit", project.path / "results/renamed")
    assert project.evaluate() == ["green", "red"]
    before = overall(project)
    assert before["renamed"] == before["lit"]

    with (project.path / "plan.toml").open("a") as plan:
        plan.write("[skills.red]\nweight = 3\n")
    assert project.evaluate() == []
    assert overall(project)["lit"] > before["lit"] + 0.05

    (project.path / "site/green.py").write_text(SKILL.replace("CHANNEL", "2"))
    assert set(project.evaluate()) == {"green"}
    project.evaluate(root="fresh")
    assert project.stored() == project.stored("fresh")


def test_a_rerun_starts_no_worker_and_imports_no_model_or_graph(project):
    project.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    output = finish(project.begin())
    imported = [line.rpartition("|")[2].strip() for line in output.splitlines()]
    assert "reused 4" in output and imported.count("harness_agent.evaluator") == 1
    assert not {"torch", "openvino", "langgraph"} & set(imported)


def test_a_skills_hash_covers_the_code_that_it_imports_and_no_more(evaluator):
    drift = modules_under(type(evaluator.skills["drift_degradation_analyzer"]).__module__)
    assert {"harness_agent.tools.features", "harness_agent.tools.torch_modules", "harness_agent.clip"} <= drift.keys()
    assert not {"harnesseval_skills.physical_law", "harness_agent.runner", "harness_agent.report"} & drift.keys()
    assert {"harness_agent.graph", "harness_agent.video"} <= modules_under("harness_agent.evaluator").keys()


def test_samples_of_a_case_are_scored_apart_and_averaged(project):
    before = overall(project)
    project.film("dim/a@2", 120)
    project.evaluate()
    assert {"a.evidence.json", "a@2.evidence.json"} <= {path.name for path in project.stored() if "dim" in path.parts}
    assert overall(project)["dim"] == pytest.approx(before["dim"] + 0.75 * 80 / 255 / 4, abs=0.01)


def test_shards_side_by_side_in_one_folder_give_the_single_runs_results(project):
    for process in [project.begin("--shard", f"{index}/2", root="shared") for index in (1, 2)]:
        finish(process)
    assert project.answered() == ["green"] * 4 + ["red"] * 4
    assert project.stored("shared") == project.stored()


def test_shards_in_folders_of_their_own_merge_and_other_plans_do_not(project, capsys):
    for index in (0, 1):
        assert 0 < len(project.evaluate("--shard", f"{index}/2", root=f"part{index}")) < 8
    parts, merged = [str(project.path / f"part{index}") for index in (0, 1)], str(project.path / "merged")
    assert main(["merge", parts[0], "--run-root", merged]) == 1
    assert main(["merge", parts[1], "--run-root", merged]) == 0
    assert project.stored("merged") == project.stored()
    roster = project.path / "part1/run.json"
    roster.write_text(json.dumps(json.loads(roster.read_text()) | {"plan_hash": "another"}))
    assert main(["merge", *parts, "--run-root", merged]) == 2
    assert "have different plans" in capsys.readouterr().err


def test_two_runs_at_once_in_one_folder_both_end_on_the_leaderboard(project):
    for process in [project.begin("--model-id", model, root="shared") for model in ("dim", "lit")]:
        finish(process)
    assert project.stored("shared") == project.stored()


@pytest.mark.parametrize(("send", "number", "status"), [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGKILL, -9)])
def test_an_interrupted_run_leaves_no_worker_and_resumes(project, send, number, status):
    (project.path / "hold").touch()
    process = project.begin(root="broken")
    worker = project.held()
    while len(list((project.path / "broken").rglob("*.evidence.json"))) < 3:
        time.sleep(0.05)
    send(process.pid, number)
    assert "Traceback" not in finish(process, status)  # It ends only once the worker has let go of the pipe.
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
    (project.path / "hold").unlink()
    project.answered()
    assert project.evaluate(root="broken") == ["green", "red"]
    assert project.stored("broken") == project.stored()


def test_a_full_disk_stops_the_run_and_it_resumes(project, monkeypatch, capsys):
    written, write = [], store.write_atomically

    def filling(path, content):
        written.append(path.name)
        if written.count("b.evidence.json"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))
        write(path, content)

    (project.path / "plain.toml").write_text((project.path / "plan.toml").read_text().replace("false", "true", 1))
    arguments = ["eval", "--results", "results", "--manifest", "manifest.json", "--plan", "plain.toml"]
    arguments += ["--run-root", "tight", "--workers", "1"]
    monkeypatch.chdir(project.path)
    with monkeypatch.context() as patched:
        patched.setattr(store, "write_atomically", filling)
        assert main(arguments) == 1
    assert "The disk is full" in capsys.readouterr().err
    assert main(arguments) == 0
    assert "Scored 2 rollouts and reused 2" in capsys.readouterr().out
    assert len(project.stored("tight")) == 5


def test_ray_gives_the_single_runs_results_though_a_worker_is_killed(project):
    (project.path / "hold").touch()
    process = project.begin("--ray", "local", "--workers", "2", root="cluster")
    actor = project.held().parent()
    assert "ray" in " ".join(actor.cmdline())
    family = psutil.Process(process.pid).children(recursive=True)
    listening = [c.laddr.ip for each in family for c in each.net_connections() if c.status == psutil.CONN_LISTEN]
    assert listening and all(address.endswith(("127.0.0.1", "::1")) for address in listening), listening
    actor.kill()
    actor.wait(60)
    (project.path / "hold").unlink()
    finish(process)
    assert "worker was lost" in next(Path(project.path, "cluster/logs").glob("eval-*")).read_text()
    assert project.stored("cluster") == project.stored()
