"""`show`, `filter`, the Python API and the schemas, on one small run."""

import csv
import json
import logging
import os
import random
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import jsonschema
import numpy as np
import PIL.Image
import pytest

from harness_agent import api
from harness_agent.api.tensors import rgb_frames
from harness_agent.cli import main
from harness_agent.run_plan import BUILT_IN
from harness_agent.simulator import faults
from helpers import encode, route_case, short_walk, write_manifest

ROOT = Path(__file__).parents[1]
CHEAP_SKILLS = ("viewpoint_trajectory_verifier", "motion_quality_inspector", "render_quality_inspector")


def harnesseval(*arguments):
    return main([str(argument) for argument in arguments])


def listed(folder, name):
    return {video["path"]: video for video in json.loads((folder / f"{name}.json").read_text())["videos"]}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def small(frames):
    return [np.ascontiguousarray(frame[::2, ::2]) for frame in frames]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, evaluator):
    """The examples of the API's page make the run, as a script with no guard."""
    folder, frames = tmp_path_factory.mktemp("api"), small(short_walk().frames)
    write_manifest(folder / "manifest.json", route_case("walk", "W", "left"))
    off = (f"[skills.{skill_id}]\nenabled = false\n" for skill_id in evaluator.skills if skill_id not in CHEAP_SKILLS)
    (folder / "my-plan.toml").write_text("".join(off))
    (folder / "results/baseline/walk").mkdir(parents=True)
    for number, frame in enumerate(frames):
        PIL.Image.fromarray(frame).save(folder / f"results/baseline/walk/{number}.png", compress_level=1)
    (folder / "results/baseline/walk/metadata.json").write_text('{"fps": 16}')
    encode(folder / "results/candidate/walk.mp4", frames[:21] + frames[20:21] * 20)
    np.save(folder / "frames.npy", frames)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/api.md").read_text(), re.DOTALL)
    (folder / "script.py").write_text("\n".join(examples))
    ran = subprocess.run([sys.executable, "script.py"], cwd=folder, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    (folder / "printed").write_text(ran.stdout)
    return folder


def test_the_examples_find_the_chunk_that_was_ignored(finished):
    assert re.search(r"^ignored_action .* In chunk c02 \(left\)", (finished / "printed").read_text(), re.MULTILINE)
    assert (finished / "runs/first/report/index.html").is_file()


def test_show_puts_the_worst_finding_first_with_its_advice(finished, capsys):
    run = api.Run(finished / "runs/first")
    assert harnesseval("show", run.path, "--model-id", "Candidate") == 0
    lines = (printed := capsys.readouterr().out).splitlines()
    assert "viewpoint_trajectory_verifier" in lines[1] and " 0.00 " in lines[2]
    assert printed.index("follow left") < printed.index("follow W") and "Advice: In chunk c02 (left)" in printed
    assert harnesseval("show", run.folder.tree_path(run.places("candidate")[0]), "--all") == 0
    assert "camera_track:" in capsys.readouterr().out
    for wrong, named in (([], "baseline, candidate"), (["--case-id", "lane"], "Found: walk")):
        assert harnesseval("show", "--run-root", run.path, *wrong) == 2
        assert named in capsys.readouterr().err


def test_filtering_a_run_names_the_users_files_and_distrusts_a_changed_one(finished, tmp_path):
    assert harnesseval("filter", finished / "runs/first", "--output-root", tmp_path) == 0
    assert list(listed(tmp_path, "accepted")) == [str(finished / "results/baseline/walk")]
    assert list(listed(tmp_path, "rejected")) == [str(finished / "results/candidate/walk.mp4")]
    moved = shutil.copytree(finished / "results", tmp_path / "moved")
    (moved / "baseline/walk/7.png").unlink()
    assert harnesseval("filter", finished / "runs/first", "--output-root", tmp_path, "--results", moved) == 1
    assert not listed(tmp_path, "accepted")
    assert "changed since" in listed(tmp_path, "rejected")[str(moved / "baseline/walk")]["reasons"][0]["reason"]


def test_a_merged_run_still_finds_the_users_files(finished, tmp_path):
    merged = api.merge([finished / "runs/first"], tmp_path)
    assert [verdict.path for verdict in api.filter_videos(merged).accepted] == [finished / "results/baseline/walk"]


def test_pairs_are_exported_and_ratings_read_back(finished, tmp_path):
    run, ratings = shutil.copytree(finished / "runs/first", tmp_path / "run"), tmp_path / "ratings.csv"
    ((name, pair),) = json.loads(api.export_pairs(run, tmp_path / "sent").key.read_text())["pairs"].items()
    ratings.write_text(f"pair,choice\n{name},{'A' if pair['a']['model_id'] == 'baseline' else 'B'}\n")
    assert api.agreement(run, ratings).final.agreement == 1
    assert [harnesseval("agree", "report", *given) for given in ([run, ratings], [ratings])] == [0, 2]


def test_a_bare_folder_is_filtered_untouched_and_resumed(finished, tmp_path, monkeypatch, capsys):
    videos, frames = tmp_path / "videos", small(short_walk().frames[:20])
    sound = encode(videos / "a/clip.mp4", frames)
    sound.with_suffix(".json").write_text('["a prompt"]')
    twin = shutil.copy(sound, videos / os.fsdecode(b"=caf\xe9, 1.MP4"))
    flickering = encode(
        videos / "b/clip.mp4", small(faults.flicker(short_walk().showing(short_walk().frames[:20]), 1).frames)
    )
    black = encode(videos / "black.mp4", [np.zeros_like(frames[0])] * 20)
    (videos / "cut off.mp4").write_bytes(sound.read_bytes()[:3000])
    (videos / "a/loop").symlink_to(videos)
    before, command = contents(videos), ["filter", videos, "--plan", finished / "my-plan.toml", "--workers", 1]

    monkeypatch.chdir(videos)
    assert harnesseval(*command) == 2 and "--output-root" in capsys.readouterr().err
    monkeypatch.chdir(tmp_path)
    assert harnesseval(*command) == 1
    output = tmp_path / "harnesseval-filter"
    assert set(listed(output, "accepted")) == {str(sound), str(twin)}
    rejected = listed(output, "rejected")
    assert {path: video["reasons"][0]["name"] for path, video in rejected.items()} == {
        str(flickering): "flicker",
        str(black): "no_motion",
        str(videos / "cut off.mp4"): "unscored",
    }
    assert rejected[str(flickering)]["score"] > 0.5, "one severe fault rejects a clip whose mean would pass"
    with (output / "rejected.csv").open(encoding="utf-8", newline="") as file:
        assert all(row["path"] in rejected and row["reasons"] and row["advice"] for row in csv.DictReader(file))
    assert contents(videos) == before

    (videos / "cut off.mp4").unlink()
    scored_at = (tree := Path(rejected[str(flickering)]["tree"])).stat().st_mtime_ns
    assert harnesseval(*command, "--allow", "Flicker") == 0
    assert list(listed(output, "rejected")) == [str(black)] and tree.stat().st_mtime_ns == scored_at
    assert harnesseval(*command, "--allow", "flicker", "--min-score", 1) == 0 and not listed(output, "accepted")
    assert harnesseval(*command, "--min-answer", 2) == 2


def test_filter_takes_one_video_and_keeps_out_of_a_run_that_is_not_its_own(finished, tmp_path, capsys):
    run = shutil.copytree(finished / "runs/first", tmp_path / "run")
    video, before = encode(tmp_path / "videos/a.mp4", small(short_walk().frames[:12])), contents(run)
    (tmp_path / "videos/b.mp4").touch()
    command = ["filter", video, "--plan", finished / "my-plan.toml", "--workers", 1, "--output-root"]
    assert harnesseval(*command, tmp_path) == 2 and "didn't make it" in capsys.readouterr().err
    assert contents(run) == before
    assert harnesseval(*command, tmp_path / "lists") == 0
    assert list(listed(tmp_path / "lists", "accepted")) == [str(video)]


def test_a_name_that_is_a_formula_stays_text(finished, tmp_path):
    run = shutil.copytree(finished / "runs/first", tmp_path / "run", ignore=shutil.ignore_patterns("cache"))
    tree = api.Run(run).folder.tree_path(api.Run(run).places("baseline")[0])
    tree.write_text(tree.read_text().replace('"baseline/walk"', '"=cmd()/walk"'))
    api.filter_videos(run)
    assert (run / "filter/accepted.csv").read_text().splitlines()[1].startswith("'=cmd()/walk,")


def test_frames_in_memory_score_as_their_files_do_and_leave_the_caller_alone(finished, tmp_path, monkeypatch):
    import torch

    def state():
        loggers = [(logger.level, [*logger.handlers]) for logger in map(logging.getLogger, ("", "harness_agent"))]
        drawn = torch.get_rng_state().tolist(), random.getstate()
        return torch.get_num_threads(), torch.is_grad_enabled(), drawn, loggers, dict(os.environ)

    monkeypatch.chdir(tmp_path)
    tensor = (torch.from_numpy(np.load(finished / "frames.npy")).permute(0, 3, 1, 2) / 255).requires_grad_()
    stored, before = api.Run(finished / "runs/first").tree("baseline"), state()
    with api.Scorer(finished / "manifest.json", plan=finished / "my-plan.toml", threads=1) as scorer:
        tree = scorer.score(tensor, 16, "walk", value_range=(0, 1))
        for wrong in ({"fps": 0}, {"case": "lane"}, {"chunk_frames": [3, 3]}, {"case": {"taxonomy": 3}}):
            with pytest.raises(api.InputError):
                scorer.score(**{"frames": tensor[:9], "fps": 16, "case": "walk", "value_range": (0, 1)} | wrong)
    assert [skill.score for skill in tree.root.skills] == [skill.score for skill in stored.root.skills]
    assert tree.root.score == stored.root.score > 0.8
    assert state() == before and not contents(tmp_path)


def test_every_layout_and_range_gives_the_same_bytes():
    frames = np.random.default_rng(0).integers(0, 256, (5, 6, 8, 3), np.uint8)
    for given, value_range in (
        (frames.transpose(0, 3, 1, 2) / 255, (0, 1)),
        (frames.transpose(3, 0, 1, 2) / 127.5 - 1, (-1, 1)),
        (frames.astype(np.uint16) * 257, (0, 65535)),
        ([PIL.Image.fromarray(frame) for frame in frames], None),
    ):
        assert np.array_equal([*rgb_frames(given, None, value_range)], frames)


@pytest.mark.parametrize(
    ("frames", "value_range", "cause"),
    [
        (np.full((4, 8, 8, 3), 0.5), None, "give value_range"),
        (np.full((4, 8, 8, 3), -0.9), (0, 1), "from -0.9"),
        (np.linspace(0, 1, 768).reshape(4, 8, 8, 3), (0, 255), "is it in"),
        (np.full((4, 8, 8, 3), np.nan), (0, 1), "NaN"),
        (np.zeros((3, 3, 8, 8), np.uint8), None, "TCHW or CTHW"),
        (np.zeros((2, 4, 8, 8, 3), np.uint8), None, "one video at a time"),
        (np.zeros((4, 8, 8, 4), np.uint8), None, "C = 3"),
        ([np.zeros((8, 8, 3), np.uint8), np.zeros((9, 8, 3), np.uint8)], None, "one size"),
    ],
)
def test_frames_that_could_be_misread_are_refused(frames, value_range, cause):
    with pytest.raises(api.InputError, match=cause):
        list(rgb_frames(frames, None, value_range))


@pytest.mark.parametrize("name", ["manifest", "plan", "case-plan", "tree"])
def test_the_published_schemas_are_current(name, capsys):
    assert harnesseval("schema", name) == 0
    printed = json.loads(capsys.readouterr().out)
    jsonschema.Draft202012Validator.check_schema(printed)
    assert printed == json.loads((ROOT / f"docs/schemas/{name}.json").read_text()), f"run: harnesseval schema {name}"


def is_valid(name, document):
    return jsonschema.Draft202012Validator(api.json_schema(name)).is_valid(document)


def test_our_own_files_fit_their_schemas_and_wrong_ones_do_not(finished, tmp_path):
    assert harnesseval("plan", "--manifest", ROOT / "manifests/starter.json", "--output-root", tmp_path) == 0
    files = {"manifest": ROOT.glob("manifests/starter.json"), "case-plan": tmp_path.rglob("*.skill_plan.json")}
    for name, paths in (files | {"tree": finished.rglob("*.evidence.json")}).items():
        assert {is_valid(name, json.loads(path.read_text())) for path in paths} == {True}
    assert all(is_valid("plan", tomllib.loads((ROOT / f"config/{name}.toml").read_text())) for name in BUILT_IN)
    assert is_valid("manifest", {"cases": [{"case_id": 7, "world": None, "non_model_facing": {"stable_anchors": "a"}}]})
    for case in ({}, {"case_id": "../x"}, {"case_id": "a", "taxonomy": {"probe_family": "dancing"}}):
        assert not is_valid("manifest", {"cases": [case]})
    assert not is_valid("plan", {"tools": {"flow": {"rate": 1}}}) and not is_valid("tree", {"case_id": "a"})


def test_real_manifests_and_case_plans_fit_their_schemas(real_data):
    for name, pattern in (("manifest", "*/manifest.json"), ("case-plan", "example/**/*.skill_plan.json")):
        assert {is_valid(name, json.loads(path.read_text())) for path in real_data.glob(pattern)} == {True}
