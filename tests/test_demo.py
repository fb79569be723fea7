import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from harness_agent.cli import main
from harness_agent.manifest import load_manifest
from harness_agent.taxonomy import LEADERBOARD_COLUMNS

ROOT = Path(__file__).parent.parent


def test_the_demo_ranks_the_faithful_model_first_and_the_still_last(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    assert "changed_layout" in capsys.readouterr().out
    best, *middle, worst = json.loads(Path("harnesseval-demo/summary.json").read_text())["leaderboard"]
    assert (best["model_id"], worst["model_id"]) == ("faithful", "still")
    for family in LEADERBOARD_COLUMNS:
        assert best["family_scores"][family] > max(0.8, *(row["family_scores"][family] for row in middle))
        assert worst["family_scores"][family] <= 0.15
    assert main(["verify", "run", "--run-root", "harnesseval-demo"]) == 0


def test_the_starter_manifest_has_every_family_and_its_images():
    manifest = load_manifest(ROOT / "manifests" / "starter.json")
    assert [case.family for case in manifest.cases] == list(LEADERBOARD_COLUMNS)
    assert all(manifest.initial_image(case).is_file() for case in manifest.cases)


def test_the_wheel_holds_everything_that_is_read_at_run_time(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "*.egg-info", "build", "runs")
    )
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, source], check=True)
    packed = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    wanted = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("harness_agent/**/*.py")}
    wanted |= {f"harnesseval_skills/{path.name}" for path in ROOT.glob("skills/harnesseval_skills/*.py")}
    wanted |= {f"harness_agent/config/{path.name}" for path in ROOT.glob("config/*.*")}
    assert wanted <= packed
    assert not {"skills", "config"} & {name.partition("/")[0] for name in packed}
