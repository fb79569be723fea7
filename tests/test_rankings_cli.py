"""`compare` and `agree`, on a run that is really scored."""

import json
import shutil

import av
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from harness_agent import api
from harness_agent.cli import main
from harness_agent.evidence import VideoFacts
from harness_agent.rating.agreement import agreement, disagreements, rated_pairs
from harness_agent.rating.blinding import blind_copies
from harness_agent.rating.pairs import export_pairs, read_keys
from harness_agent.rating.ratings import read_ratings
from harness_agent.video import read_video
from helpers import encode, route_case, short_walk, write_manifest

SKILL = "viewpoint_trajectory_verifier"
CASES = [f"walk{number}" for number in range(6)]
ACTION = "<img src=x onerror=alert(1)> & go"


def harnesseval(*arguments):
    return main([str(argument) for argument in arguments])


def evaluate(folder, run, *extra):
    inputs = ["--results", folder / "results", "--manifest", folder / "manifest.json", "--plan", folder / "plan.toml"]
    assert harnesseval("eval", *inputs, "--run-root", folder / run, "--workers", 1, *extra) == 0


def edit(path, change):
    document = json.loads(path.read_text("utf-8"))
    change(document)
    path.write_text(json.dumps(document))


@pytest.fixture(scope="module")
def finished(tmp_path_factory, evaluator):
    folder, frames = tmp_path_factory.mktemp("rank: ü"), short_walk().frames[:21]
    cases = [route_case(case_id, "W") for case_id in CASES]
    for case in cases:
        case["interaction"]["action"]["text"] = ACTION
    write_manifest(folder / "manifest.json", *cases)
    off = (f"[skills.{skill_id}]\nenabled = false\n" for skill_id in evaluator.skills if skill_id != SKILL)
    (folder / "plan.toml").write_text("".join(off))
    for model, shown in (("walker", frames), ("statue", frames[:1] * len(frames))):
        video = encode(
            folder / f"{model}.mp4", shown, prepare=lambda s, model=model: s.metadata.update(handler_name=model)
        )
        (folder / "results" / model).mkdir(parents=True)
        for case_id in CASES:
            shutil.copy(video, folder / "results" / model / f"{case_id}.mp4")
    evaluate(folder, "run")
    return folder


@pytest.fixture
def here(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(finished, tmp_path / "a: copy"))
    return tmp_path / "a: copy"


def copy_run(here, name, *models):
    def keep(roster):
        roster["missing"] = {model: [] for model in models}

    edit(shutil.copytree(here / "run", here / name) / "run.json", keep)
    return here / name / "run.json"


@pytest.mark.parametrize(
    "names",
    [
        ("walker", "statue", "--run-root", "run"),
        ("run:Walker", "run/statue"),
        ("run/harnesseval/models/walker/evaluation", "run/harnesseval/models/statue"),
        ("old", "new/"),
    ],
)
def test_a_regression_fails_the_gate_however_the_two_are_named(here, names, capsys):
    copy_run(here, "old", "walker")
    copy_run(here, "new", "statue")
    assert harnesseval("compare", *names) == 0
    assert harnesseval("compare", *names, "--fail-on-regression", "--json", "out/change.json") == 1
    assert f"Regression: {SKILL} fell" in capsys.readouterr().err
    (model,) = json.loads((here / "out/change.json").read_text())["models"]
    assert (model["model_b"], model["overall"]["verdict"], len(model["cases"])) == ("statue", "worse", 6)
    assert harnesseval("compare", names[1], names[0], *names[2:], "--fail-on-regression") == 0


def test_two_runs_are_compared_model_by_model_and_what_is_lost_fails(here, capsys):
    copy_run(here, "part", "walker")
    assert harnesseval("compare", "run", "run", "--fail-on-regression") == 0
    assert harnesseval("compare", "run", "part", "--fail-on-regression") == 1
    assert harnesseval("compare", "run", "part", "--model-id", "walker", "--fail-on-regression") == 0
    next((here / "part/harnesseval/models/walker").rglob("walk3.evidence.json")).unlink()
    assert harnesseval("compare", "run:walker", "part", "--fail-on-regression") == 1
    errors = capsys.readouterr().err
    assert "B lacks A's statue" in errors and "B lost 1 of A's cases: walk3" in errors


def test_a_gate_names_a_model_that_it_left_out_and_takes_no_tolerance_that_passes_all(here):
    copy_run(here, "part", "walker")
    assert "Not compared, as A has no such model: B's statue" in api.compare("part", "run").unjudged[0]
    for tolerance in (5, float("nan")):
        with pytest.raises(api.InputError, match="from 0 to 1"):
            api.compare("run:walker", "run:statue", tolerance=tolerance)


def test_runs_that_were_not_scored_alike_are_refused_with_the_difference(here, capsys):
    def refusal(other):
        assert harnesseval("compare", "run", other) == 2
        return capsys.readouterr().err

    edit(copy_run(here, "judged", "walker"), lambda roster: roster.update(judge="owl", plan_hash="other"))
    assert 'the judge is "none" in A and "owl" in B' in refusal("judged")
    write_manifest(here / "manifest.json", route_case("walk0", "S"))
    evaluate(here, "recast", "--model-id", "statue")
    assert "in case walk0, the manifest's entry differs" in refusal("recast")
    (here / "plan.toml").write_text((here / "plan.toml").read_text() + "[verifier]\nconflict = 0.5\n")
    evaluate(here, "replanned", "--model-id", "statue")
    assert "verifier.conflict is 0.4 in A and 0.5 in B" in refusal("replanned")
    assert "it has statue, walker" in refusal("run:nobody")
    assert "no run is there" in refusal("results")


def test_what_is_sent_to_raters_names_no_model(here):
    assert b"walker" in (here / "walker.mp4").read_bytes()
    assert harnesseval("agree", "export", "--run-root", "run", "--output-root", "sent") == 0
    for path in filter(lambda path: path.is_file(), (here / "sent").rglob("*")):
        assert not any(name in path.name.encode() + path.read_bytes() for name in (b"walker", b"statue", b"x264"))
    key = read_keys(here / "run")
    assert sorted(pair.case_id for pair in key.values()) == CASES
    for name, pair in key.items():
        shown, own = (read_video(path) for path in (here / f"sent/media/{name}-a.mp4", here / f"{pair.a.model_id}.mp4"))
        assert np.array_equal(shown.frames, own.frames) and np.allclose(shown.stamps, own.stamps)
    assert harnesseval("agree", "export", "--run-root", "run", "--output-root", "sent") == 2


def test_a_real_services_signature_is_removed(real_data):
    path = next(real_data.glob("gallery/**/kling*/physical-pendulum.mp4"))
    assert b"kling" in path.read_bytes()
    assert b"kling" not in blind_copies([(path, VideoFacts(path=""))])[0][1]


def test_a_phone_video_stays_upright_and_a_preview_is_matched_with_a_preview(tmp_path):
    frames = [np.repeat(np.repeat(frame, 2, 0), 2, 1) for frame in short_walk().frames[:4]]
    turned = encode(tmp_path / "turned.mp4", frames, prepare=lambda stream: stream.set_display_rotation(90))
    facts = VideoFacts(path="", width=frames[0].shape[0], height=frames[0].shape[1])
    (tmp_path / "copy.mp4").write_bytes(blind_copies([(turned, facts)])[0][1])
    assert read_video(tmp_path / "copy.mp4").native_size == (facts.width, facts.height)
    preview = encode(tmp_path / "preview.mp4", short_walk().frames[:4])
    (tmp_path / "copy.mp4").write_bytes(blind_copies([(turned, facts), (preview, facts)])[0][1])
    with av.open(tmp_path / "copy.mp4") as copy:
        assert copy.streams.video[0].height < facts.height


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH")
def test_ratings_made_in_a_browser_are_read_back(here, capsys):
    export, errors = export_pairs(here / "run", here / "sent"), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(export.page.as_uri())
        page.wait_for_function("() => [...document.querySelectorAll('video')].every((video) => video.currentTime > 0)")
        assert ACTION in page.inner_text(".task")
        page.fill("#rater", '=Zoë, "Z"')
        page.fill("#comment", "1; 2, 3")
        for number, pair in enumerate(read_keys(here / "run").values()):
            page.click("text=A is better" if pair.a.model_id == "walker" else "text=B is better")
            if number == 2:
                page.reload()
        page.keyboard.press("2")  # A change of mind about the last pair.
        with page.expect_download() as download:
            page.click("button:text('Save ratings')")
        download.value.save_as("saved.csv")
    ratings = read_ratings(here / "run", [here / "saved.csv"])
    assert {rating.rater for rating in ratings} == {'\'=Zoë, "Z"'} and not errors
    assert [rating.comment for rating in ratings if rating.comment] == ["1; 2, 3"]
    assert harnesseval("agree", "report", "--run-root", "run", "saved.csv", "--json", "agreement.json") == 0
    found = json.loads((here / "agreement.json").read_text())
    assert (found["final"]["agreement"], found["final"]["pairs"], found["tie_ratings"]) == (1, 5, 1)
    assert 0.4 < found["final"]["interval"][0] < 0.7 and SKILL in capsys.readouterr().out


def test_several_raters_tables_are_pooled_and_disagreements_listed(here):
    export_pairs(here / "run", here / "sent")
    (here / "back").mkdir()
    for rater, contrary in (("ann", CASES[:1]), ("bo", CASES[:1]), ("cy", CASES[:2])):
        sides = {
            name: (p.a.model_id == "walker") != (p.case_id in contrary) for name, p in read_keys(here / "run").items()
        }
        rows = [f"{name.upper()};{'Left' if left else ' b'}\n" for name, left in sides.items()]
        (here / "back" / f"{rater}.csv").write_text("Round 1\nPair;Winner\n" + "".join(rows + rows[:1]))
    ratings = read_ratings(here / "run", [here / "back", here / "back/ann.csv"])
    found = agreement(here / "run", ratings)
    assert (found.raters, found.ratings, found.pairs) == (3, 18, 6)
    assert found.final.agreement == found.skills[0].agreement == pytest.approx((4 + 2 / 3) / 6)
    assert found.between_raters.agreement == pytest.approx((5 + 1 / 3) / 6)
    assert (found.baseline.agreement, found.baseline.equal_scores) == (0.5, 6)
    (wrong,) = disagreements(rated_pairs(here / "run", ratings)[0], SKILL)
    assert (wrong.pair.case_id, wrong.pair.a.model_id, wrong.votes_a) == ("walk0", "statue", 3)

    edit(next((here / "run").rglob("walk0.evidence.json")), lambda tree: tree["hashes"].update(video="another"))
    later = agreement(here / "run", ratings)
    assert later.pairs == 5 and "has changed since it was rated" in later.left_out[0]


def test_a_table_may_give_each_rater_a_column(here):
    export_pairs(here / "run", here / "sent")
    first, second, *_ = read_keys(here / "run")
    (here / "wide.csv").write_text(f"Pair,Ann,Bo,Notes\n{first},A,tie,close\n{second},b\n")
    assert [rating.rater for rating in read_ratings(here / "run", [here / "wide.csv"])] == ["ann", "ann", "bo"]
    with pytest.raises(SystemExit):
        harnesseval("agree", "report", "--run-root", "run", "--json", "wide.csv", "wide.csv")


def test_a_table_may_name_the_models_itself(here):
    rows = [
        "case_id,Model A,Model B,choice",
        "walk0,walker,statue,A",
        "walk1,statue,walker,Walker",
        "walk2,walker,statue,",
    ]
    (here / "own.csv").write_text("\n".join(rows))
    found = agreement(here / "run", read_ratings(here / "run", [here / "own.csv"]))
    assert (found.final.agreement, found.pairs) == (1, 2) and found.notes[0].startswith("Too few cases")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("pair,choice\nzz-001,A", "line 2: 'zz-001' is not a pair of run"),
        ("pair,choice\nzz-001,1", "line 2: the choice is '1'"),
        ("case,model_a,model_b,choice\nwalk0,B,A,A", "could be a side or a model's name"),
        ("pair,choice\nzz-001,", "no choice is filled in"),
        ("case,model_a,model_b,choice\nwalk0,walker,nobody,A", "line 2: run has no model 'nobody'"),
        ("case,model_a,model_b,choice\nwalk0,walker,statue,A\nwalk0,statue,walker,A", "otherwise at bad.csv: line 2"),
        ("case,model_a,model_b,choice\nwalk0,walker,statue,tie", "every rating is a tie"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(here, rows, cause, capsys):
    (here / "bad.csv").write_text(rows)
    assert harnesseval("agree", "report", "--run-root", "run", "bad.csv") == 2
    assert cause in capsys.readouterr().err
