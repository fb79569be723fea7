import json
import os
import re
import site
import subprocess
import sys
import venv
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pytest
from pydantic import Field

from harness_agent import registry, testing
from harness_agent.audit import run as audit
from harness_agent.audit.specimens import Source
from harness_agent.cli import main
from harness_agent.errors import InputError
from harness_agent.run_plan import load_run_plan
from harness_agent.running.workers import Resources
from harness_agent.runs import Run
from harness_agent.scaffold import new_skill
from harness_agent.simulator.faults import from_onset
from harness_agent.skill import Finding, Params, Question, Sighting, Skill
from small_worlds import sliding

GUIDE = Path(__file__).parents[1] / "docs" / "skill_development.md"


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE.read_text(), re.DOTALL | re.MULTILINE)


def child_environment(folder):
    """It sees this environment's packages, and keeps what is installed in it to itself."""
    venv.create(folder, symlinks=True)
    inherit = "".join(f"import site; site.addsitedir({path!r})\n" for path in site.getsitepackages())
    (next(folder.glob("lib/*/site-packages")) / "parent.pth").write_text(inherit)
    (folder / "bin" / "harnesseval").write_text('#!/bin/sh\nexec python -m harness_agent "$@"\n')
    (folder / "bin" / "harnesseval").chmod(0o755)
    offline = {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}  # Pip reads this 0 as "don't isolate".
    return os.environ | offline | {"PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}


def test_the_guide_works_to_the_letter(tmp_path):
    environment = child_environment(tmp_path / "venv")
    (work := tmp_path / "work").mkdir()

    def shell(script):
        done = subprocess.run(["bash", "-ec", script], cwd=work, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def tree(model):
        return {skill.id: skill for skill in Run(work / "run").tree(model).root.skills}

    installing, scoring = map(shell, blocks("sh"))
    assert "2 passed" in installing
    assert re.search(r"steady_light +plugin: harnesseval-skill-steady-light", installing)
    assert re.search(r"flicker +steady_light .* 3/3 .* met", scoring)
    source = work / "steady-light" / "src" / "steady_light.py"
    assert [source.read_text()] == blocks("python")
    assert len(source.read_text().splitlines()) <= 30
    assert tree("steady")["steady_light"].score > 0.9 > 0.3 > tree("pulsing")["steady_light"].score
    assert any("Does the light stay steady?" in page.read_text() for page in (work / "run/report").rglob("*.js"))
    assert "steady_light" not in registry.installed_skills()

    before = Run(work / "run").tree("pulsing")
    source.write_text(source.read_text().replace("** 2", "** 3"))
    (work / "mine.toml").write_text(*blocks("toml"))
    shell("harnesseval eval --results results --manifest manifest.json --run-root run --workers 1 --plan mine.toml")
    after = Run(work / "run").tree("pulsing")
    assert [key for key, old in before.hashes.skills.items() if after.hashes.skills[key] != old] == ["steady_light"]
    assert after.skill_versions["steady_light"] != before.skill_versions["steady_light"]
    assert (tree("pulsing")["steady_light"].weight, tree("pulsing")["steady_light"].score < 0.05) == (2, True)


@pytest.mark.parametrize(
    ("name", "skill_id"),
    [("My-Skill", "my_skill"), ("levelHorizon", "level_horizon"), ("3D check", "3d_check"), ("Éclair", "eclair")],
)
def test_any_reasonable_name_gives_a_skill_that_loads(tmp_path, monkeypatch, name, skill_id):
    found, _, source = new_skill(name, tmp_path)
    target = re.search(rf'^{skill_id} = "(.*)"', (tmp_path / "pyproject.toml").read_text(), re.MULTILINE)[1]
    monkeypatch.syspath_prepend(source.parent)
    assert (found, registry.checked_class(EntryPoint(found, target, "").load()).catches) == (skill_id, ("flicker",))
    del sys.modules[source.stem]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Class", "keyword"),
        ("json", "Python module"),
        ("Numpy", "Python module"),
        ("render-quality-inspector", "installed already"),
        ("final", "reserved"),
        ("../up", "can't name a skill"),
        ("_", "can't be an id"),
    ],
)
def test_a_name_that_would_clash_is_refused(tmp_path, capsys, name, cause):
    (tmp_path / "mine.txt").touch()
    assert main(["skills", "new", name, "--output-root", str(tmp_path)]) == 2
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


@pytest.mark.parametrize("crowded", [False, True])
def test_a_package_goes_beside_a_users_files_and_never_over_them(tmp_path, capsys, crowded):
    if crowded:
        (tmp_path / "README.md").write_text("mine")
    command, package = ["skills", "new", "fine", "--output-root", str(tmp_path)], tmp_path / ("fine" * crowded)
    assert main(command) == 0 and (package / "pyproject.toml").is_file()
    (package / "src/fine.py").write_text("edited")
    assert main(command) == 2 and "not an empty folder" in capsys.readouterr().err
    assert (package / "src/fine.py").read_text() == "edited"
    assert ((tmp_path / "README.md").read_text() == "mine") == crowded


def test_broken_plugins_are_named_and_leave_the_rest_standing(tmp_path, monkeypatch, capsys, request):
    head = "from harness_agent.skill import *\nfrom pydantic import Field\nclass P(Params):\n    {}\n"
    body = "class S(Skill[P]):\n    def decompose(self, case): return []\n"
    sound = head.format("pass") + body
    plugins = {
        "exits": ("raise SystemExit(3)", "SystemExit: 3"),
        "unfinished": ("import absent_library", "No module named"),
        "stranger": ("S = dict", "not a subclass"),
        "bad_default": (head.format("x: float = Field(-1, gt=0)") + body, "x: Input should be greater than 0"),
        "no_default": (head.format("x: float") + body, "x: Field required"),
        "unmade": (sound + "    def __init__(self, params): 1 / 0", "ZeroDivisionError"),
        "render_quality_inspector": (sound, "taken by harnesseval"),
    }
    (info := tmp_path / "theirs-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: theirs\nVersion: 1\n")
    entries = "".join(f"{name} = plugin_{name.replace('-', '_')}:S\n" for name in [*plugins, "Sound-One"])
    (info / "entry_points.txt").write_text(f"[harnesseval.skills]\n{entries}")
    for name, (code, _) in (plugins | {"Sound_One": (sound, "")}).items():
        (tmp_path / f"plugin_{name}.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    for cached in (registry._installed, registry.installed_skills):
        cached.cache_clear()
        request.addfinalizer(cached.cache_clear)

    assert main(["skills", "list"]) == 1
    said = capsys.readouterr().err.splitlines()
    for name, (_, cause) in plugins.items():
        assert any(f"{name} (theirs 1" in line and cause in line for line in said)
    skills = registry.load_skills(load_run_plan())
    assert "sound_one" in skills
    assert type(skills["render_quality_inspector"]).__name__ == "RenderQuality"
    (tmp_path / "plan.toml").write_text("[skills.exits]\nweight = 2")
    with pytest.raises(InputError, match="is broken: SystemExit"):
        registry.load_skills(load_run_plan(str(tmp_path / "plan.toml")))


class Vague(Params):
    level: float = Field(1.0)


class Careless(Skill[Vague]):
    catches = ("flicker", "gremlins")

    def decompose(self, case):
        return [Question(id="fine", text=f"Is {case.chunks[0].chunk_id if case.has_action else 'it'} fine?")]

    def fine(self, question, ctx):
        return Finding(1, 1, "It seems so.", [Sighting(5, "The sixth frame.")])


def test_the_contract_check_lists_every_breach():
    with pytest.raises(AssertionError) as failure:
        testing.check_contract(Careless, sliding(0))
    for breach in ("no docstring", "level has no description", "IndexError", "gremlins", "misses flicker", "single"):
        assert breach in str(failure.value)


class Blind(Skill):
    def decompose(self, case):
        return [Question(id="red", text="Does the picture keep its red?")]

    def red(self, question, ctx):
        return Finding(1, 1, "It seems so.", [Sighting(0, "The start.")])


class Boastful(Blind):
    catches = ("gremlins",)


class KeepsRed(Blind):
    catches = ("lost_red",)

    def plant_lost_red(self, specimen, strength):
        return from_onset(specimen, lambda frame, *_: (frame * [1 - strength, 1, 1]).astype(np.uint8))

    def red(self, question, ctx):
        red = np.array([ctx.clip.frames[n][..., 0].mean() for n in range(len(ctx.clip))])
        began = ctx.clip.stamps[np.diff(red).argmin()]
        return Finding(red.min() / red[0], 1, "Measured.", [Sighting(-1, "The end.")], "lost_red", (began, began))


@pytest.mark.parametrize(("skill", "error"), [(Blind, "noticed none"), (Boastful, "never planted"), (KeepsRed, None)])
def test_no_plugin_passes_the_audit_untested(in_process, installed, skill, error):
    installed(mine=skill)
    sources = [Source("sliding", lambda: sliding(0), rendered=True)]
    report = audit.run_audit(sources, load_run_plan(), "mine", Resources())
    assert report.met == (not error)
    assert error in json.dumps(report.errors) if error else report.rows[0].trials == 3
