import json
import os
import subprocess
import sys
import textwrap

from harness_agent.audit.planted import planted_faults, sound_clips
from harness_agent.audit.specimens import rendered_sources
from harness_agent.audit.trial import Examiner
from harness_agent.cli import main
from harness_agent.evaluator import Evaluator
from harness_agent.run_plan import load_run_plan
from harness_agent.skill import Finding, Params, Question, Sighting, Skill
from helpers import encode, route_case, short_walk, write_manifest


class Constant(Skill):
    """Says the same of every video."""

    catches = ("flicker",)
    value = 1

    def decompose(self, case):
        return [Question(id="steady", text="Is the light steady?")]

    def steady(self, question, ctx):
        return Finding(self.value, 1, "It seems so.", [Sighting(0, "The start.")], "flicker", (0, 1))


def test_a_blind_skill_misses_its_faults_and_an_alarmist_fails_on_sound_clips():
    evaluator = Evaluator(load_run_plan())
    evaluator.skills = {"constant": (skill := Constant(Params()))}
    examiner = Examiner(evaluator, "constant")
    assert [outcome.passed for outcome in planted_faults(examiner, short_walk())] == [False] * 3
    assert [outcome.passed for outcome in sound_clips(examiner, short_walk())] == [True]
    skill.value = 0.5
    assert [outcome.passed for outcome in sound_clips(examiner, short_walk())] == [False]


def test_seeds_share_no_world():
    assert not {source.name for source in rendered_sources(0)} & {source.name for source in rendered_sources(1)}


def test_the_audit_exits_1_when_a_plugin_misses_a_target(tmp_path):
    (info := tmp_path / "blind-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: blind\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[harnesseval.skills]\nblind = blind:Blind\n")
    plugin = """
        from harness_agent.skill import Finding, Question, Role, Routing, Skill

        class Blind(Skill):
            catches = ("flicker",)

            def applies(self, case):
                return Routing(Role.OBSERVATION if case.law == "projectile_2d" else None, "Only one case.")

            def decompose(self, case):
                return [Question(id="steady", text="Is the light steady?")]

            def steady(self, question, ctx):
                return Finding(float(ctx.frame(0).any()), 1, "The first frame is.")
    """
    (tmp_path / "blind.py").write_text(textwrap.dedent(plugin))
    command = [sys.executable, "-m", "harness_agent", "audit", "--skill", "blind", "--run-root", tmp_path / "run"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Missed by blind: projectile_2d" in done.stdout
    rows = json.loads((tmp_path / "run" / "audit.json").read_text())["rows"]
    assert {row["test"]: row["met"] for row in rows} == {"flicker": False, "sound clips": True}


def test_faults_are_planted_in_a_users_own_videos(tmp_path, capsys):
    encode(tmp_path / "results" / "mine" / "walk.mp4", short_walk().frames)
    manifest = write_manifest(tmp_path / "manifest.json", route_case("walk", "W", "left"))
    inputs = ["--results", str(tmp_path / "results"), "--manifest", str(manifest)]
    assert main(["audit", "--skill", "motion_quality_inspector", *inputs]) == 0
    assert [word for word in capsys.readouterr().out.split() if word in ("stutter", "3/3", "met")] == [
        "stutter",
        "3/3",
        "met",
    ]
    assert main(["audit", "--skill", "physical_law_validator", *inputs]) == 2
    assert main(["audit", *inputs[:2]]) == 2
