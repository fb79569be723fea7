"""Runs that earlier versions wrote. A folder in `fixtures/` is never made again: the code must go on opening it."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from harness_agent.cli import main
from harness_agent.manifest import load_manifest
from harness_agent.planning import read_case_plans
from harness_agent.run_plan import load_run_plan
from harness_agent.runs import Run

FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("format-*"))
WALK = "run/harnesseval/models/steady/evaluation/rollout_scores/steady/exploratory_transition/walk"
GAPS = 3
"""One video is cut off, and two are missing."""


@pytest.fixture(params=FIXTURES, ids=lambda path: path.name)
def old(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "old"))
    return Run("run")


def holds(read, stored):
    """Whether all that was stored is still there, whatever has been added since."""
    if isinstance(stored, dict):
        return all(key in read and holds(read[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


def edit(path, change):
    change(document := json.loads(Path(path).read_bytes()))
    Path(path).write_text(json.dumps(document))


def test_every_field_survives(old):
    models = {old.folder.tree_path(place): old.folder.tree(place) for place in old.places()}
    assert models.keys() == set(old.path.rglob("*.evidence.json"))
    assert any(getattr(node, "pruned", None) for tree in models.values() for node in tree.nodes())
    models |= {old.folder.roster_path: old.folder.roster(), old.path / "summary.json": old.summary()}
    manifest = load_manifest(Path("manifest.json"))
    plans = read_case_plans(Path("plans"), manifest.cases, load_run_plan("plan.toml"))
    models |= {path: plans[path.name.partition(".")[0]] for path in Path("plans").rglob("*.json")}
    for path, model in models.items():
        assert holds(model.model_dump(mode="json"), json.loads(path.read_bytes())), path


def test_verify_finds_only_its_gaps(old, capsys):
    assert main(["verify", "run", "--run-root", "run", "--manifest", "manifest.json"]) == 1
    assert "truncated" in capsys.readouterr().err
    assert len(problems := old.verify("manifest.json")) == GAPS, problems
    assert main(["verify", "run", "--run-root", "run", "--manifest", "manifest.json", "--model", "steady"]) == 0


def test_the_commands_that_read_runs_work(old, capsys):
    assert main(["show", "run", "--model-id", "steady", "--case-id", "walk@2", "--all"]) == 0
    assert "viewpoint_trajectory_verifier" in capsys.readouterr().out
    assert main(["report", "run"]) == 0
    assert "steady" in Path("run/report/index.html").read_text(encoding="utf-8")
    assert main(["compare", "run:steady", "run:still", "--json", "compared.json"]) == 0
    assert "walk" in Path("compared.json").read_text()
    assert main(["filter", "run", "--output-root", "filtered"]) == 1
    assert any("steady/walk@2.mp4" in path.read_text() for path in Path("filtered").glob("*.*"))
    assert main(["merge", "run", "--run-root", "merged"]) == 1
    merged = Run("merged")
    assert list(merged.trees()) == list(old.trees()) and len(merged.verify()) == GAPS
    before, after = ([(row.model_id, row.family_scores) for row in run.summary().leaderboard] for run in (old, merged))
    assert before == after


def test_another_versions_wording_and_columns_pass_but_not_its_wrong_figures(old):
    def reword(tree):
        tree["hashes"]["engine"] = "earlier"
        tree["root"]["reasoning"] = tree["root"]["skills"][0]["reasoning"] = "In other words."
        del tree["hashes"]["sitting"]

    edit(f"{WALK}.evidence.json", reword)
    edit(f"{WALK}.scores.json", lambda scores: (scores.pop("sample"), scores["final_score"].update(reason="So.")))
    edit("run/run.json", lambda roster: roster.update(written_by="earlier"))
    edit("run/summary.json", lambda summary: (summary.update(notes=[]), summary["leaderboard"][0].pop("tied_with")))
    Path("run/LEADERBOARD.md").write_text("# Standings")
    table = Path("run/leaderboard_latest.csv")
    table.write_text("".join(",".join(row[:-1]) + "\n" for row in csv.reader(table.read_text().splitlines())))
    assert len(old.verify()) == GAPS

    edit(f"{WALK}.evidence.json", lambda tree: tree["root"].update(coverage=0.123))
    edit(f"{WALK}@2.scores.json", lambda scores: scores["final_score"].update(score=0.123))
    edit("run/summary.json", lambda summary: summary["leaderboard"].pop())
    table.write_text(table.read_text().replace("steady,0.", "steady,0.9"))
    named = {Path(problem.partition(": ")[0]).name for problem in old.verify()}
    assert named >= {"walk@2.scores.json", "summary.json", table.name}
    assert any("root coverage is 0.123" in problem for problem in old.verify())


@pytest.mark.parametrize("name", ["run/run.json", f"{WALK}.evidence.json"])
def test_a_later_format_is_refused_by_name(old, capsys, name):
    edit(name, lambda document: document.update(format_version=99, novelty=True))
    assert main(["show", "run", "--model-id", "steady", "--case-id", "walk"]) == 2
    assert "written in format 99" in " ".join(capsys.readouterr().err.split())
