import os
import socket
import subprocess
import sys

from harness_agent.cli import main
from helpers import encode, route_case, short_walk, write_manifest


def offline(folder, *arguments, **settings):
    command = [sys.executable, "-m", "harness_agent", *map(str, arguments)]
    with socket.socket() as deaf:  # It refuses connections, and the libraries aren't told beforehand.
        deaf.bind(("127.0.0.1", 0))
        environment = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}"} | settings
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert "Retry" not in done.stderr
    return done


def test_after_fetch_the_doctor_is_content_offline(tmp_path, capsys):
    assert main(["fetch", "--embedder", "minilm"]) == 0
    fetched = capsys.readouterr().out
    assert "facebook/dinov2-small@" in fetched and "all-MiniLM-L6-v2" in fetched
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
    assert "one/walk.mp4: No score." in done.stderr and "`harnesseval fetch`" in done.stderr
    assert "1 of 2 untried" in done.stderr and len(list(tmp_path.glob("run/**/*.evidence.json"))) == 1

    done = offline(tmp_path, "doctor", "--device", "cuda:99", "--judge", "hf:absent/model", **empty)
    failed = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("FAILED")]
    assert (done.returncode, failed) == (1, ["devices", "detection", "features", "judge"])
    assert "`harnesseval fetch --judge hf:absent/model`" in done.stdout

    (said := tmp_path / "said.json").write_text('{"1": "A dog runs."}')
    done = offline(tmp_path, "video-llm", "describe", "--references", said, "--predictions", said, **empty)
    assert done.returncode == 1 and "`harnesseval fetch --embedder mpnet`" in done.stderr
