import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import PIL.Image
import psutil
import pytest

from harness_agent import api
from harness_agent.cli import main
from harness_agent.manifest import load_manifest
from harness_agent.rollouts import find_rollouts
from helpers import encode, route_case, write_manifest

EXAMPLE = Path(__file__).parent.parent / "examples" / "adapter"


class Bench:
    def __init__(self, folder):
        self.folder, self.out = folder, folder / "my results"
        self.manifest, self.weights = folder / "cases" / "manifest.json", folder / "weights.bin"
        self.weights.write_bytes(b"1")
        self.video = encode(folder / "video.mp4", np.random.default_rng(0).integers(0, 255, (4, 64, 64, 3), np.uint8))
        self.adapt()

    def adapt(self, *arguments, **fields):
        adapter = {
            "command": [sys.executable, str(Path(__file__).with_name("fake_model.py")), "{request}", *arguments],
            "environment": {"VIDEO": str(self.video), "CALLS": str(self.folder / "calls")},
        }
        (self.folder / "model").mkdir(exist_ok=True)
        (self.folder / "model" / "adapter.json").write_text(json.dumps(adapter | fields))

    def arguments(self, *cases):
        write_manifest(self.manifest, *(route_case(case, "W") if isinstance(case, str) else case for case in cases))
        given = {"adapter": self.folder / "model" / "adapter.json", "model": self.weights, "model-id": "m"}
        given |= {"manifest": self.manifest, "output-root": self.out}
        return ["generate", *(f"--{name}={value}" for name, value in given.items())]

    def generate(self, *cases, flags=()):
        (self.folder / "calls").write_text("")
        return main([*self.arguments(*cases), *flags])

    @property
    def calls(self):
        return [json.loads(line) for line in (self.folder / "calls").read_text().splitlines()]

    @property
    def batches(self):
        return [[job["case_id"] for job in call["request"]["jobs"]] for call in self.calls]

    @property
    def videos(self):
        return sorted(path.parent.name for path in self.out.glob("outputs/*/*/m/*/output.mp4"))

    def assert_nothing_is_left_running(self):
        for pid in map(int, (self.folder / "pids").read_text().split()):
            wait_for(lambda pid=pid: has_ended(pid))


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_for(condition):
    deadline = time.monotonic() + 40
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def test_built_cases_go_through_the_example_adapter_to_verified_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build = "cases build --count 2 --seed 3 --family exploratory --family intentional --scene street --output-root c"
    assert main(build.split()) == 0
    model = [f"--adapter={EXAMPLE / 'adapter.json'}", f"--model={EXAMPLE / 'model.json'}", "--model-id=warp"]
    assert main(["generate", *model, "--manifest=c/manifest.json", "--output-root=videos"]) == 0
    assert main(["eval", "--results=videos", "--manifest=c/manifest.json", "--run-root=run", "--workers=1"]) == 0
    assert main(["verify", "run", "--run-root=run", "--manifest=c/manifest.json"]) == 0
    scores = json.loads(Path("run/summary.json").read_text())["leaderboard"][0]["family_scores"]
    assert scores["exploratory_transition"] > 0.6  # It follows keys,
    assert scores["intentional_transition"] < 0.1  # and ignores words.


def test_the_same_steps_from_python(bench):
    built = api.build_cases(bench.folder / "built", api.Recipe(count=2, scenes="game", families=["return"]))
    assert built.coverage == {("game", "return_revisit_consistency"): 2}
    assert not api.check_cases(built.manifest).flaws
    done = api.generate(bench.folder / "model/adapter.json", "org/name", "m", built.manifest, bench.out, limit=1)
    assert (done.made, done.failed) == (bench.videos, {})
    assert bench.calls[0]["request"]["model"] == "org/name"
    with pytest.raises(api.InputError, match="no true rollout"):
        api.Recipe(images="photos", rollouts=True)


def test_the_model_is_told_the_action_and_nothing_that_could_hold_an_answer(bench, monkeypatch):
    for name in ("HARNESSEVAL_JUDGE_KEY", "HARNESSEVAL_IMAGE_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "SECRET")
    monkeypatch.setenv("HARNESSEVAL_MODEL_KEY", "its own")
    (assets := bench.folder / "SECRET assets").mkdir()
    PIL.Image.new("RGB", (64, 64)).save(assets / "SECRET.png")
    chunk = {"actions": [{"action": "Cam_Left", "note": "SECRET"}], "should_see": "SECRET"}
    case = {
        "case_id": "a",
        "answer": "SECRET",
        "world": {"initial_observation": {"path": "SECRET.png", "caption": "SECRET"}, "source_tags": {"x": "SECRET"}},
        "interaction": {"action": {"text": "Go.", "parameters": {"speed": 2}, "chunks": [chunk], "ends": "SECRET"}},
        "non_model_facing": {"expected_outcome": "SECRET"},
        "counterfactual": {"expected_group_relation": "SECRET"},
    }
    names = "{manifest}", "{model}", "{model_id}", "{generation_root}", "{outputs_root}", "{adapter_root}"
    bench.adapt(
        *names,
        "$HOME; {unknown} ${HARNESSEVAL_MODEL_KEY} ${HARNESSEVAL_JUDGE_KEY}",
        pass_environment=["HARNESSEVAL_MODEL_KEY"],
    )
    assert bench.generate(case, flags=["--assets-root", str(assets)]) == 0
    (call,) = bench.calls
    assert "SECRET" not in json.dumps(call)
    assert set(call["files"]) == {"request.json", "manifest.json", "a.png"}
    assert call["environment"]["HARNESSEVAL_MODEL_KEY"] == "its own"
    values = bench.weights, "m", bench.out, bench.out / "outputs", bench.folder / "model"
    assert call["arguments"][2:] == [*map(str, values), "$HOME; {unknown} its own ${HARNESSEVAL_JUDGE_KEY}"]
    (job,), folder = call["request"]["jobs"], bench.out / "outputs/transition_correctness/exploratory_transition/m/a"
    chunks = [{"chunk_id": "c01", "actions": [{"type": "navigation", "action": "left"}]}]
    assert job["action"] == {"text": "Go.", "parameters": {"speed": 2}, "chunks": chunks}
    assert (Path(job["initial_observation"]).name, job["action_id"], job["model_id"]) == ("a.png", "a", "m")
    places = [Path(job[name]) for name in ("output_dir", "output_video", "metadata")]
    assert places == [folder, folder / "output.mp4", folder / "metadata.json"]
    assert "SECRET" not in (folder / "metadata.json").read_text()


def test_a_model_is_not_pointed_at_the_folder_of_the_answers(bench, capsys):
    bench.adapt("{generation_root}")
    bench.out = bench.manifest.parent
    assert bench.generate("a") == 2
    assert "holds manifest.json" in capsys.readouterr().err
    assert not bench.calls


def test_only_what_has_changed_is_made_again_and_no_video_is_lost(bench):
    assert bench.generate("a", "b", "c", flags=["--limit", "1"]) == 0
    assert bench.generate("a", "b", "c") == 0
    assert bench.batches == [["b", "c"]]
    hidden = route_case("c", "W", non_model_facing={"stable_anchors": ["tree"]})
    moved = route_case("b", "W", family="drift_resistance")
    assert bench.generate(route_case("a", "S"), moved, hidden) == 0
    assert bench.batches == [["a", "b"]]
    assert bench.videos == ["a", "b", "c"]
    assert len(list(bench.out.glob("logs/**/output.mp4"))) == 2
    assert list(find_rollouts(bench.out, load_manifest(bench.manifest).cases).rollouts) == ["m"]
    next(bench.out.glob("outputs/**/c/output.mp4")).write_bytes(b"damaged")
    assert bench.generate("c") == 0
    assert bench.batches == [["c"]]
    bench.weights.write_bytes(b"2")
    assert bench.generate("a", "c", flags=["--case-id", "C"]) == 0
    assert bench.batches == [["c"]]
    bench.weights.write_bytes(b"1")
    assert bench.generate("a", "c") == 0
    assert (bench.batches, bench.videos) == ([], ["a", "b", "c"])


def test_a_video_from_elsewhere_is_kept(bench):
    theirs = bench.out / "outputs/transition_correctness/exploratory_transition/m/a/output.mp4"
    content = encode(theirs, np.zeros((3, 64, 64, 3), np.uint8)).read_bytes()
    assert bench.generate("a", "b") == 0
    assert bench.batches == [["b"]]
    assert theirs.read_bytes() == content


def test_bad_jobs_are_named_and_cost_no_other(bench, capsys):
    cases = "a", "crash-1", "b", "cut-1", "silent-1", "stopped-1", "c", "vouched-1", "badmetadata-1", "d"
    assert bench.generate(*cases) == 1
    assert bench.videos == ["a", "b", "c", "d", "vouched-1"]
    errors = {line.split(": ")[1]: line for line in capsys.readouterr().err.splitlines() if line.startswith("error")}
    reasons = {
        "crash-1": "out of memory",
        "cut-1": "truncated",
        "silent-1": "no output.mp4",
        "stopped-1": "may be unfinished",
        "badmetadata-1": "segment_frame_counts",
    }
    assert errors.keys() == reasons.keys()
    assert all(reason in errors[case_id] for case_id, reason in reasons.items())
    metadata = json.loads(next(bench.out.glob("outputs/**/vouched-1/metadata.json")).read_text())
    assert (metadata["concat"]["segment_frame_counts"], metadata["video"]["frames"]) == ([4], 4)


def test_a_time_out_stops_all_that_the_model_started(bench, capsys):
    bench.adapt(timeout_seconds=3)
    assert bench.generate("hang-1", "a") == 1
    assert bench.videos == ["a"]
    assert "hang-1: The model timed out after 3 s" in capsys.readouterr().err
    bench.assert_nothing_is_left_running()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_stops_the_model_and_keeps_what_is_done(bench, stop):
    command = [sys.executable, "-m", "harness_agent", *bench.arguments("a", "b", "hang-1")]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        wait_for((bench.folder / "pids").exists)
        os.kill(process.pid, stop)
        assert process.wait(40) == 130
    bench.assert_nothing_is_left_running()
    assert bench.generate("a", "b") == 0
    assert bench.batches == [["b"]]  # Nothing showed that it was finished.


@pytest.mark.parametrize(
    ("fields", "flags", "message"),
    [
        ({"command": "python run.py"}, [], "no shell"),
        ({"command": ["no-such-program"]}, [], "no program 'no-such-program'"),
        ({"working_directory": "absent"}, [], "not a folder"),
        ({"timeout_seconds": 0}, [], "timeout_seconds"),
        ({}, ["--model-id", "../x"], "--model-id"),
    ],
)
def test_a_wrong_call_is_refused(bench, capsys, fields, flags, message):
    bench.adapt(**fields)
    assert bench.generate("a", flags=flags) == 2
    assert message in capsys.readouterr().err
