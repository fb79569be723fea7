"""Run folders that are damaged, come from someone else, or hold the user's own files."""

import json
import os
import shutil
from pathlib import Path

import pytest

from harness_agent.cli import main
from harness_agent.rating.ratings import read_ratings
from helpers import encode, route_case, write_manifest
from small_worlds import sliding

EVALUATION = Path("run/harnesseval/models/a/evaluation")
TREE = EVALUATION / "rollout_scores/a/exploratory_transition/walk.evidence.json"
EVAL = "eval --results results --manifest manifest.json --plan plan.toml --workers 1 --run-root"
READERS = [
    f"{EVAL} run",
    "merge run --run-root out",
    "report run",
    "show run --model-id a",
    "filter run --output-root out",
    "compare run:a run:b",
    "agree export --run-root run --output-root out",
    "verify run --run-root run",
]
SECRET = "the user's own words"


def harnesseval(line):
    return main(line.split())


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def holding_secret(folder="."):
    return [path for path in Path(folder).rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, evaluator):
    folder = tmp_path_factory.mktemp("finished")
    write_manifest(folder / "manifest.json", route_case("walk", "W"))
    off = set(evaluator.skills) - {"viewpoint_trajectory_verifier"}
    (folder / "plan.toml").write_text("".join(f"[skills.{skill_id}]\nenabled = false\n" for skill_id in off))
    for seed, model in enumerate("ab"):
        encode(folder / "results" / model / "walk.mp4", sliding(seed).frames, 8)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert harnesseval(f"{EVAL} run") == 0
    return folder


@pytest.fixture(autouse=True)
def copy(finished, tmp_path, monkeypatch, in_process):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "copy"))


@pytest.mark.parametrize("command", READERS)
@pytest.mark.parametrize("link", [TREE.with_name("walk.frames") / "video.mp4", "run/LEADERBOARD.md", "run/logs"])
def test_a_link_out_of_a_run_is_not_followed(command, link, capsys):
    Path("home").mkdir()
    Path("home/secret").write_text(SECRET)
    Path(link).rename("moved")
    Path(link).symlink_to(Path("home" if link == "run/logs" else "home/secret").absolute())
    assert harnesseval(command) == 2
    assert f"{link} is a link to" in capsys.readouterr().err
    assert list(Path("home").iterdir()) == [Path("home/secret")]
    assert not Path("out").exists()


def test_a_run_may_be_reached_through_a_link_and_lie_among_others():
    Path("latest").symlink_to("run")
    Path("run/videos").symlink_to("../results")
    assert harnesseval("verify run --run-root latest") == 0


@pytest.mark.parametrize("command", READERS)
def test_a_tree_cites_only_its_own_files(command, capsys):
    Path("secret.jpg").write_text(SECRET)
    edit(TREE, lambda tree: tree["task"].update(initial_image="../" * 8 + "secret.jpg"))
    assert harnesseval(command) != 0 or command.startswith(("eval", "report", "compare"))  # They see a gap.
    assert holding_secret() == [Path("secret.jpg")]
    assert not any("secret.jpg" in path.read_text() for path in Path("run/report").rglob("*.js"))


@pytest.mark.parametrize("name", ["../thesis.mp4", "{}/thesis.mp4", "thesis.tex"])
def test_a_tree_cannot_put_another_file_on_the_rejected_list(name):
    for path in ("thesis.mp4", "results/thesis.tex"):
        Path(path).write_text(SECRET)
    edit(TREE, lambda tree: tree["video"].update(path=name.format(Path.cwd())))
    harnesseval("filter run --results results --output-root out")
    listed = [video["path"] for path in Path("out").glob("*.json") for video in json.loads(path.read_text())["videos"]]
    assert len(listed) == 2
    assert not any("/thesis" in path for path in listed)


@pytest.mark.parametrize("command", READERS)
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda run: run.update(format_version=2, novelty=1), "upgrade harnesseval"),
        (lambda run: run["missing"].update({"../../../x": []}), "can't name a file"),
        (lambda run: run["cases"][0].update(case_id="../x"), "can't name a file"),
    ],
)
def test_a_later_or_escaping_run_json_is_refused_and_kept(command, change, cause, capsys):
    edit(path := Path("run/run.json"), change)
    before = path.read_text()
    assert harnesseval(command) != 0
    assert cause in capsys.readouterr().err
    assert path.read_text() == before


@pytest.mark.parametrize("content", ["", "[]", '{"selected_skills": [{"skill_id": "x", "role": "core"}]}', "a\0b"])
def test_a_damaged_cache_is_made_again(content):
    for path in filter(Path.is_file, Path("run/cache").rglob("*")):
        path.write_text(content)
    TREE.write_text(content)
    assert harnesseval(f"{EVAL} run") == 0
    assert harnesseval("verify run --run-root run") == 0
    assert harnesseval("filter run") == 0


@pytest.mark.parametrize(
    ("command", "names"),
    [
        (f"{EVAL} mine", ["summary.json", "LEADERBOARD.md", "report/index.html"]),
        (f"{EVAL} mine", ["harnesseval/models/a/evaluation/summary.json"]),
        ("merge run --run-root mine", ["summary.json", "leaderboard_latest.csv"]),
        ("filter run --output-root mine", ["accepted.csv", "rejected.json"]),
    ],
)
def test_the_users_own_files_in_an_output_folder_are_kept(command, names):
    for path in map(Path("mine").joinpath, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(SECRET)
    assert harnesseval(command) == 0
    kept = set(Path("mine").rglob("*.bak"))
    assert harnesseval(command) == 0
    assert len(holding_secret("mine")) == len(names)
    assert set(Path("mine").rglob("*.bak")) == kept


def test_models_that_differ_only_in_letter_case_never_share_a_run(capsys):
    Path("results/a").rename("results/A")
    assert harnesseval(f"{EVAL} other") == 0
    for command in (f"{EVAL} run", "merge run other --run-root both"):
        assert harnesseval(command) == 2
        assert "differ only in letter case" in capsys.readouterr().err


def test_the_longest_id_fits_with_its_suffixes():
    write_manifest(Path("manifest.json"), route_case(name := "é" * 100, "W"))
    Path("results/a/walk.mp4").rename(f"results/a/{name}@{'9' * 15}.mp4")
    Path("results/a").rename(f"results/{name}")
    assert harnesseval(f"{EVAL} long --model-id {name}") == 0
    assert harnesseval("verify run --run-root long") == 0


def test_odd_names_end_in_a_message(capsys):
    Path("loop").symlink_to("loop")
    assert harnesseval(f"{EVAL} loop") == 2
    assert "symbolic links" in capsys.readouterr().err
    try:
        shutil.copy("plan.toml", plan := os.fsdecode(b"caf\xe9.toml"))
    except OSError:
        pytest.skip("this disk takes only UTF-8 names")
    assert harnesseval(f"{EVAL} run --plan {plan}") == 2
    Path("results/a").rename(os.fsdecode(b"results/caf\xe9"))
    assert harnesseval(f"{EVAL} run") == 2
    assert capsys.readouterr().err.count("not UTF-8") == 2


def test_ratings_name_cases_and_models_in_any_letter_case():
    Path("ratings.csv").write_text("case,model_a,model_b,choice\nWalk,A,B,tie\n")
    (rating,) = read_ratings(Path("run"), [Path("ratings.csv")])
    assert (rating.pair.case_id, rating.pair.a.model_id, rating.pair.b.model_id) == ("walk", "a", "b")


def test_answers_are_read_as_seen_and_the_users_own_files_are_kept(capsys):
    Path("items.jsonl").write_text(items := '{"id": 1, "answer": "caf\\u00e9 au lait"}')
    Path("said.jsonl").write_text('{"id": 1, "prediction": "cafe\\u0301\\u00a0au lait"}')
    score = "video-llm score --task qa --references items.jsonl --predictions said.jsonl --metric accuracy --run-root"
    assert harnesseval(f"{score} .") == 2
    assert "would be replaced" in capsys.readouterr().err
    assert Path("items.jsonl").read_text() == items
    assert harnesseval(f"{score} out") == 0
    assert json.loads(Path("out/items.jsonl").read_text())["status"] == "right"
