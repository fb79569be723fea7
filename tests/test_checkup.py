import os
import subprocess
import sys

from harness_agent.cli import main
from helpers import encode, route_case, short_walk, write_manifest


def offline(folder, *arguments, **settings):
    command = [sys.executable, "-m", "harness_agent", *map(str, arguments)]
    environment = os.environ | {"HF_HUB_OFFLINE": "1"} | settings
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_after_fetch_the_doctor_is_content_offline(tmp_path, capsys):
    assert main(["fetch"]) == 0
    assert "facebook/dinov2-small@" in capsys.readouterr().out
    done = offline(tmp_path, "doctor")
    assert done.returncode == 0, done.stdout
    assert "detr-resnet-50@" in done.stdout and "12 built in" in done.stdout


def test_a_missing_weight_names_fetch_and_is_never_a_score(tmp_path):
    empty = {"HF_HUB_CACHE": str(tmp_path / "hub")}
    write_manifest(tmp_path / "manifest.json", route_case("walk", "W", "left", family="drift_resistance"))
    for model in ("one", "two"):
        encode(tmp_path / f"results/{model}/walk.mp4", short_walk().frames)
    inputs = "--results", "results", "--manifest", "manifest.json", "--run-root", "run", "--workers", 1
    done = offline(tmp_path, "eval", *inputs, **empty)
    assert done.returncode == 1
    assert "one/walk.mp4, two/walk.mp4: No score." in done.stderr and "`harnesseval fetch`" in done.stderr

    done = offline(tmp_path, "doctor", "--device", "cuda:99", "--judge", "hf:absent/model", **empty)
    failed = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("FAILED")]
    assert (done.returncode, failed) == (1, ["devices", "detection", "features", "judge"])
