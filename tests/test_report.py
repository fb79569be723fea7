"""The report of a real run, opened in Chromium after the run was zipped and its inputs deleted."""

import shutil
from urllib.parse import urlencode

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from browser import chromium, watched_page
from harness_agent.cli import main
from harness_agent.evidence import FindingNode, Plot, Pruning, Series
from harness_agent.registry import load_skills
from harness_agent.report import report_path
from harness_agent.run_plan import load_run_plan
from harness_agent.store import Place, RunFolder
from harness_agent.taxonomy import Family
from helpers import encode, route_case, short_walk, write_manifest

GOOD, STILL, BROKEN = "50% #1? é 世界", '<img src=x onerror="alert(1)">', "__proto__"
WALK, STEP = "walk #2 %41?a=b&c+ü", "constructor"
PROMPT = "</script><script>alert(2)</script> <b>Walk</b> on"
REPLY = '<img src="x" onerror="alert(3)"> says the judge'
BOX, MOMENT = (0.25, 0.5, 0.75, 0.875), 1.25
SKILLS = ("viewpoint_trajectory_verifier", "motion_quality_inspector")


def plant_findings(run):
    """Gives one question a fault with a box and a plugin's plot, and a judge's rival answer that was pruned."""
    scored = run.load(Place(GOOD, Family.EXPLORATORY, WALK))
    question = next(skill for skill in scored.tree.root.skills if skill.id == SKILLS[0]).questions[0]
    leaf = next(leaf for leaf in scored.tree.frames() if leaf.time == MOMENT)
    plot = Plot(title=REPLY, x_label="s", y_label="", axes="time", series=[Series(name="", x=[0, 2], y=[0, 1])])
    shared = {"confidence": 1, "span": (1.0, 2.0), "evidence": [leaf.model_copy(update={"id": "box", "boxes": [BOX]})]}
    lost = Pruning(cause="contradicted", reason="A surer finding says otherwise.")
    question.findings = [
        FindingNode(id="a", reasoning="Gone.", value=0, source="flow", fault="vanished_object", plots=[plot], **shared),
        FindingNode(id="b", reasoning=REPLY, value=1, source="judge", pruned=lost, **shared),
    ]
    run.save(scored)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, frames = tmp_path_factory.mktemp("made"), short_walk().frames
    walk = route_case(WALK, "W", "left", world={"initial_observation": {"path": "start.png"}})
    walk["interaction"]["action"]["text"] = PROMPT
    manifest = write_manifest(folder / "manifest.json", walk, route_case(STEP, "W"))
    cv2.imwrite(str(folder / "start.png"), frames[0][..., ::-1])
    off = load_skills(load_run_plan("default")).keys() - SKILLS
    (folder / "plan.toml").write_text("".join(f"[skills.{skill_id}]\nenabled = false\n" for skill_id in off))
    videos = folder / "results"
    encode(videos / GOOD / f"{WALK}.mp4", frames)
    encode(videos / GOOD / f"{STEP}.avi", frames[:21], codec="mpeg4")
    encode(videos / GOOD / f"{STEP}@2.mp4", frames[:1] * 21)
    encode(videos / STILL / f"{WALK}.mp4", [np.rot90(frames[0])] * 21)
    encode(videos / STILL / f"{STEP}.mp4", frames[:1] * 21)
    (videos / BROKEN).mkdir()
    (videos / BROKEN / f"{WALK}.mp4").touch()
    inputs = ["--results", videos, "--manifest", manifest, "--plan", folder / "plan.toml", "--workers", 1]
    assert main(["eval", *map(str, inputs), "--run-root", str(folder / "run")]) == 1
    assert report_path(RunFolder(folder / "run")).is_file()
    plant_findings(RunFolder(folder / "run"))
    assert main(["report", "--run-root", str(folder / "run")]) == 0
    moved = tmp_path_factory.mktemp("sent") / "run #1 100%"
    shutil.unpack_archive(shutil.make_archive(str(moved.with_name("run")), "zip", folder / "run"), moved)
    shutil.rmtree(folder)
    return RunFolder(moved)


@pytest.fixture
def copy(run, tmp_path):
    return RunFolder(shutil.copytree(run.path, tmp_path / "copy"))


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def tab(browser):
    with watched_page(browser) as tab:
        yield tab


def visit(tab, run, **where):
    tab.goto(f"{report_path(run).as_uri()}#{urlencode(where)}")


def settled_time(video):
    """A video's time, once it has a picture to show there."""
    return video.evaluate("""async (video) => {
        while (!video.error && (video.seeking || video.readyState < 2)) await new Promise(requestAnimationFrame);
        return video.error?.message ?? video.currentTime;
    }""")


def assert_pictures_load(tab):
    assert tab.locator("img").evaluate_all("(all) => Promise.all(all.map((image) => image.decode()))")


def test_the_leaderboard_sorts_and_says_what_it_cannot_tell(tab, run):
    visit(tab, run)
    ranking, skills, _ = tab.locator("table").all()
    expect(ranking.locator("td:nth-child(2)")).to_have_text([GOOD, STILL, BROKEN])
    expect(ranking.locator("tbody tr").first).to_contain_text("tied")
    expect(ranking.locator("tbody tr").last).to_contain_text("1 missing, 1 unscored")
    expect(ranking.locator(".whisker i")).to_have_count(2)
    expect(tab.locator(".notes")).to_contain_text("Too few cases")
    expect(skills.locator("th")).to_contain_text(["Model", "Motion quality", "Viewpoint trajectory"])
    for _ in range(2):
        ranking.get_by_role("button", name="Overall").click()
    expect(ranking.locator("td:nth-child(2)")).to_have_text([STILL, GOOD, BROKEN])


def test_a_failure_mode_opens_its_example_with_the_box_on_the_picture(tab, run):
    visit(tab, run)
    tab.get_by_role("link", name="Vanished object").click()
    expect(tab.locator("h1")).to_have_text(f"{GOOD} on {WALK}")
    assert settled_time(tab.locator("video")) == pytest.approx(MOMENT, abs=0.01)
    picture, box = tab.locator("video").bounding_box(), tab.locator(".overlay .box").bounding_box()
    left, top = (box["x"] - picture["x"]) / picture["width"], (box["y"] - picture["y"]) / picture["height"]
    right, bottom = left + box["width"] / picture["width"], top + box["height"] / picture["height"]
    assert (left, top, right, bottom) == pytest.approx(BOX, abs=0.005)
    expect(tab.locator(".tree .advice")).to_contain_text("chunk c01")
    assert_pictures_load(tab)
    tab.get_by_role("button", name="Next frame").click()
    assert settled_time(tab.locator("video")) == pytest.approx(MOMENT + 1 / 16, abs=0.01)
    expect(tab.locator(".overlay .box")).to_have_count(0)
    tab.go_back()
    expect(tab.locator("h1")).to_have_text("Leaderboard")


def test_keys_marks_and_plots_all_seek(tab, run):
    visit(tab, run, model=GOOD, case=WALK)
    expect(tab.locator(".chunk")).to_have_text(["W", "←"])
    video = tab.locator("video")
    for target, time in ((".chunk >> nth=1", 1.25), (".chunk >> nth=0", 0), (".mark.bad", MOMENT)):
        tab.locator(target).click()
        assert settled_time(video) == pytest.approx(time, abs=0.01)
    tab.get_by_role("button", name="Show in the tree").click()
    tab.locator(".tree .plot").get_by_text("1.5", exact=True).click()
    assert settled_time(video) == pytest.approx(1.5, abs=0.02)
    tab.get_by_role("button", name="Play").click()
    expect(tab.locator(".clock")).to_have_text("2.50 / 2.50 s")


def test_the_tree_opens_by_layers_and_greys_what_was_pruned(tab, run):
    visit(tab, run, model=GOOD, case=WALK)
    expect(tab.locator(".task p").first).to_have_text(PROMPT)
    for layer, below in ((".skill", ".question"), (".question", ".finding")):
        expect(tab.locator(below)).to_have_count(0)
        tab.locator(f"{layer} > summary").first.click()
    standing, pruned = (tab.locator(".finding > summary").nth(number) for number in (0, 1))
    expect(pruned).to_contain_text(REPLY)
    expect(pruned).to_contain_text("Pruned. A surer finding says otherwise.")
    expect(pruned).not_to_have_css("color", standing.evaluate("(line) => getComputedStyle(line).color"))
    pruned.click()
    assert settled_time(tab.locator("video")) == pytest.approx(MOMENT, abs=0.01)
    expect(tab.locator(".picked-finding")).to_contain_text(REPLY)
    expect(tab.locator(".exhibit figcaption", has_text="path")).to_be_visible()


def test_a_case_has_every_rollout_beside_what_was_asked(tab, run):
    visit(tab, run, view="cases")
    tab.get_by_role("searchbox").fill("WALK")
    expect(tab.locator("tbody tr")).to_have_count(1)
    tab.get_by_role("link", name=WALK).click()
    expect(tab.locator(".card .title a")).to_have_text([GOOD, STILL, BROKEN])
    expect(tab.locator(".card").last).to_contain_text("is empty")
    expect(tab.locator(".task")).to_contain_text(PROMPT)
    assert_pictures_load(tab)
    tab.get_by_role("slider").fill("0.5")
    wide, tall = tab.locator("video").all()
    assert [settled_time(wide), settled_time(tall)] == pytest.approx([41 / 32, 21 / 32], abs=0.02)
    shape, (height, width) = tall.bounding_box(), np.rot90(short_walk().frames[0]).shape[:2]
    assert shape["width"] / shape["height"] == pytest.approx(width / height, abs=0.01)


def test_each_sample_has_its_own_video_and_a_missing_rollout_is_named(tab, run):
    visit(tab, run, case=STEP)
    expect(tab.locator(".card .title")).to_contain_text(["sample 1", "sample 2", STILL])
    assert [settled_time(video) for video in tab.locator("video").all()] == pytest.approx([1.3] * 3, abs=0.06)
    expect(tab.locator("tbody td")).to_have_text([BROKEN, "The model has no video for this case."])
    tab.get_by_role("link", name=GOOD).first.click()
    expect(tab.locator(".final")).not_to_have_text("Final 0.00")
    tab.get_by_label("Sample").select_option(index=1)
    expect(tab.locator(".final")).to_have_text("Final 0.00")


def test_a_rollout_without_a_score_says_why(tab, run):
    visit(tab, run, model=BROKEN)
    for link, reason in (("unscored", "is empty"), ("missing", "no video for this case")):
        tab.get_by_role("link", name=link).click()
        expect(tab.locator(".note")).to_contain_text(reason)
        expect(tab.locator(".final")).to_have_count(0)
        tab.go_back()
    visit(tab, run, model="<i>nobody")
    expect(tab.locator(".note")).to_have_text("This run has no model called <i>nobody.")


def test_lost_files_are_named_and_a_stale_tree_is_not_shown(tab, copy):
    path = copy.tree_path(Place(STILL, Family.EXPLORATORY, WALK))
    path.write_text(path.read_text("utf-8").replace('"exam": "', '"exam": "older'), "utf-8")
    copy.tree_path(Place(STILL, Family.EXPLORATORY, STEP)).write_text("{")
    for video in copy.path.rglob("video.mp4"):
        video.unlink()
    assert main(["report", str(copy.path)]) == 0
    for case, reason in ((WALK, "another plan"), (STEP, "no readable tree")):
        visit(tab, copy, model=STILL, case=case)
        expect(tab.locator(".note")).to_contain_text(reason)
    visit(tab, copy, model=GOOD, case=WALK)
    expect(tab.locator(".stage")).to_contain_text("is gone")
    shutil.rmtree(copy.path / "report" / "data")
    visit(tab, copy, model=GOOD, case=STEP)
    expect(tab.locator(".note")).to_contain_text("run harnesseval report again")


def test_only_what_changed_is_written_again(copy):
    def written():
        assert main(["report", str(copy.path)]) == 0
        return {(path.name, path.stat().st_ino) for path in (copy.path / "report" / "data").iterdir()}

    (copy.path / "report" / "data" / "mine.js").touch()
    before = written()
    assert len(before) == 7 and written() == before
    copy.save(copy.load(Place(GOOD, Family.EXPLORATORY, STEP, 2)))
    after = written()
    assert len(after - before) == len(before - after) == 1


def test_a_folder_that_is_no_run_is_refused_and_left_alone(tmp_path, run, capsys):
    for folder in (tmp_path, tmp_path / "absent", run.evaluation(GOOD).path):
        assert main(["report", str(folder)]) == 2
        assert "is not a run" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
