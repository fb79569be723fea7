import os
import subprocess
import sys

import numpy as np
import pytest

from harness_agent.cli import main
from harness_agent.errors import ToolError
from harness_agent.run_plan import DetectionChoice, load_run_plan
from harness_agent.store import RunFolder
from harness_agent.taxonomy import Family
from harness_agent.tools.boxes import overlap
from harness_agent.tools.detection import locate
from harness_agent.tools.detectors import import_ultralytics, load_detector
from harness_agent.tools.models import Models
from harness_agent.tools.tracking import detector_tracks, recheck
from harness_agent.tools.vocabulary import labels_for
from harness_agent.tools.workbench import Workbench
from harness_agent.video import clip_from_arrays, read_whole
from helpers import encode, route_case, short_walk, write_manifest

NOISE = np.random.default_rng(0).integers(0, 255, (90, 160, 3), np.uint8)


def bench_for(frames, models, initial=None):
    clip = clip_from_arrays(frames, 6)
    return Workbench(clip, frames[0] if initial is None else initial, [(0, clip.duration)], models)


def yolo_models(model):
    choice = DetectionChoice(backend="yolo", model=str(model))
    return Models(load_run_plan("default").tools.model_copy(update={"detection": choice}), "cpu")


@pytest.mark.parametrize(
    ("phrase", "labels"),
    [
        ("White ceramic mug", ["cup"]),
        ("clear glass mixing bowl", ["bowl"]),
        ("refrigerator with two square magnets", ["refrigerator"]),
        ("traffic_lights", ["traffic light"]),
        ("hot dog", ["hot dog"]),
        ("bus shelter", []),
        ("teacup saucer", []),
        ("", []),
    ],
)
def test_a_phrase_is_matched_by_its_head_noun(phrase, labels):
    assert labels_for(phrase) == labels


def test_the_detector_is_not_loaded_for_a_phrase_it_has_no_word_for():
    models = Models(load_run_plan("default").tools, "cpu")
    assert locate(bench_for([NOISE], models), "clock tower").box is None
    assert not models.versions


def test_a_box_is_placed_in_a_first_frame_that_crops_the_initial_image(real_data, evaluator):
    image = next(read_whole(next((real_data / "example/generation").glob("**/*ceramic_mug*/output.mp4")))[0])
    whole = locate(bench_for([image], evaluator.models), "white ceramic mug")
    assert whole.label == "cup" and overlap(whole.box, (0.43, 0.42, 0.55, 0.59)) > 0.6

    evaluator.models.versions.clear()
    cropped = locate(bench_for([image[:, image.shape[1] // 4 :]], evaluator.models, image), "mug")
    left, top, right, bottom = whole.box
    assert cropped.box == pytest.approx(((left - 0.25) / 0.75, top, (right - 0.25) / 0.75, bottom), abs=0.02)
    assert "detr-resnet-50@" in evaluator.models.versions["detection"]


@pytest.fixture(scope="module")
def eager_yolo(tmp_path_factory):
    """Untrained weights, with the coarsest head biased to see a person everywhere."""
    model = import_ultralytics().YOLO("yolo11n.yaml")
    model.model.model[-1].cv3[-1][-1].bias.data[0] = 3
    model.save(path := tmp_path_factory.mktemp("yolo") / "eager.pt")
    return yolo_models(path)


def test_yolo_tracks_start_afresh_for_each_rollout(eager_yolo):
    first, second = (detector_tracks(bench_for([NOISE] * 4, eager_yolo)).frames for _ in range(2))
    assert min(first[0]) == 1 and first[0].keys() & first[-1].keys()
    assert first == second
    assert eager_yolo.versions["detection"].startswith("eager.pt@sha256:")


def test_yolo_finds_a_thing_again_by_its_track(eager_yolo):
    bench = bench_for([NOISE] * 4, eager_yolo)
    box = bench.call(detector_tracks).frames[0][1].box
    assert recheck(bench, "cup", box, 0.5).found is not None


def test_yolo_refuses_a_file_that_is_not_just_a_model(tmp_path):
    import torch

    torch.save({"model": subprocess.CompletedProcess([], 0)}, path := tmp_path / "odd.pt")
    with (
        pytest.raises(ToolError, match="outside the supported"),
        yolo_models(path).use("detection", load_detector),
    ):
        pass


def test_yolo_weights_that_cannot_be_fetched_name_the_variable_to_set(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("harness_agent.tools.detectors._YOLO_RELEASE", (tmp_path / "nowhere").as_uri())
    with pytest.raises(ToolError, match="HARNESSEVAL_YOLO_WEIGHTS"):
        load_detector(yolo_models("yolo11n.pt"))


def test_importing_ultralytics_leaves_the_process_and_the_users_settings_alone(tmp_path):
    script = """
import os, cv2
from harness_agent.tools.detectors import import_ultralytics
cv2.setNumThreads(2)
before = dict(os.environ)
utils = import_ultralytics().utils
assert not utils.AUTOINSTALL and not utils.ONLINE and utils.SAFE_LOAD
assert cv2.getNumThreads() == 2 and dict(os.environ) == before
"""
    folders = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "YOLO_CONFIG_DIR": str(tmp_path / "theirs")}
    subprocess.run([sys.executable, "-c", script], env=os.environ | folders, cwd=tmp_path, check=True)
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]


def test_the_full_plan_runs_end_to_end_on_local_weights(real_data, eager_yolo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HARNESSEVAL_RAFT_WEIGHTS", str(real_data / "weights/raft_small.safetensors"))
    monkeypatch.setenv("HARNESSEVAL_YOLO_WEIGHTS", eager_yolo.tools.detection.model)
    encode(tmp_path / "results/model/step.mp4", short_walk().frames[:21])
    write_manifest(tmp_path / "manifest.json", route_case("step", "W", non_model_facing={"stable_anchors": ["cup"]}))
    assert (
        main(["eval", "--plan", "full", "--results", "results", "--manifest", "manifest.json", "--run-root", "run"])
        == 0
    )
    tree = RunFolder(tmp_path / "run").evaluation("model").tree(Family.EXPLORATORY, "step")
    assert tree.root.core > 0.8
    assert [version.split("@")[0] for version in tree.model_versions.values()] == [
        "eager.pt",
        "facebook/dinov2-base",
        "raft_small, raft_small.safetensors",
    ]
