import base64
import http.server
import json
import shutil
import threading
from collections import Counter
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_agent import api
from harness_agent.cases.build import balanced
from harness_agent.cases.catalogue import load_catalogue
from harness_agent.cases.layout import Layout
from harness_agent.cases.rendered import shoot
from harness_agent.cases.routes import mirrored, there_and_back
from harness_agent.cli import main
from harness_agent.manifest import load_manifest
from harness_agent.simulator.render import Camera
from harness_agent.simulator.world import drive
from harness_agent.taxonomy import LEADERBOARD_COLUMNS, Family
from harness_agent.video import read_image
from helpers import route_case, write_manifest
from scripted_judge import ScriptedJudge, completion

CONFIG = Path(__file__).parent.parent / "config"
FAMILIES = list(LEADERBOARD_COLUMNS)


def build(root, *flags):
    return main(["cases", "build", "--output-root", str(root), *map(str, flags)])


def check(manifest, capsys, *flags):
    """The flaws, as (case, kind) to reason."""
    capsys.readouterr()
    status = main(["cases", "check", "--manifest", str(manifest), *flags])
    lines = [line.split(": ", 2) for line in capsys.readouterr().out.splitlines() if not line.startswith("Not checked")]
    flaws = {(line[0], line[1]): line[2] for line in lines if len(line) == 3}
    assert status == bool(flaws)
    return flaws


def cases_in(root):
    return load_manifest(root / "manifest.json").cases


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def pictured(case, path):
    return case | {"world": {"initial_observation": {"path": str(path)}}}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("built")
    assert build(root, "--seed", 5) == 0
    return root


@pytest.fixture(scope="module")
def pictures(built):
    return sorted((built / "initial").iterdir())[::5]


@pytest.fixture
def judge():
    with ScriptedJudge() as server:
        yield server
        server.shutdown()


@given(st.integers(1, 90), st.integers(1, 7), st.integers(1, 6), st.integers(0, 9))
def test_any_number_of_cases_is_balanced(count, scene_count, family_count, seed):
    scenes, families = list("abcdefg")[:scene_count], FAMILIES[:family_count]
    slots = balanced(count, scenes, families, seed)
    tally = Counter([*slots, *(name for slot in slots for name in slot)])
    for kinds in (scenes, families, list(product(scenes, families))):
        assert max(tally[kind] for kind in kinds) - min(tally[kind] for kind in kinds) <= 1


@given(st.lists(st.sampled_from(["W", "A", "left", "up", "W+right", "S+D"]), max_size=5), st.floats(0.1, 1.5))
def test_a_way_back_closes_whatever_the_size_of_a_turn(route, turn):
    end = drive(Camera(), there_and_back(mirrored(route)), 3, 1.3, turn)[-1]
    assert np.allclose(end.pose, Camera().pose)


def test_every_scene_is_built_in_every_family_and_passes_the_check(built, capsys):
    cases = cases_in(built)
    scenes = "indoor", "street", "driving", "robot", "game", "laboratory"
    assert sorted((case.world.source_tags.scene, case.family) for case in cases) == sorted(product(scenes, FAMILIES))
    for case in cases:
        assert len(case.anchors) > 1
        assert all(case.expected.model_extra[name] for name in ("initial_state", "validation_criteria"))
        assert "{" not in case.action.text + "".join(case.expected.expected_outcome)
    assert not check(built / "manifest.json", capsys)


def test_a_seed_gives_the_same_files_and_another_seed_others(built, tmp_path):
    for name, seed in (("a", 5), ("b", 5), ("c", 6)):
        assert build(tmp_path / name, "--count", 3, "--seed", seed) == 0
    assert contents(tmp_path / "a") == contents(tmp_path / "b")
    assert cases_in(tmp_path / "a") == cases_in(built)[:3]
    assert not set(contents(tmp_path / "a/initial").values()) & set(contents(tmp_path / "c/initial").values())


@pytest.mark.parametrize("family", [Family.INTENTIONAL, Family.PHYSICAL])
def test_the_target_is_where_its_box_says(family):
    catalogue = load_catalogue()
    for name, scene in catalogue.scenes.items():
        shot = shoot(Layout(catalogue, scene, np.random.default_rng(1)), name, family)
        first, *later = shot.film()
        left, top, right, bottom = (np.array(shot.draft.target.box) * (640, 360, 640, 360)).astype(int)
        changed = np.any([cv2.absdiff(first, frame).max(axis=2) > 30 for frame in later[::8]], axis=0)
        assert changed[top:bottom, left:right].mean() > 0.3


def test_true_rollouts_pass_their_core_skills(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert build("c", "--rollouts", "--count", 2, "--family", "physical", "--family", "offscreen") == 0
    assert main(["eval", "--results=c/rollouts", "--manifest=c/manifest.json", "--run-root=run", "--workers=1"]) == 0
    cores = [json.loads(path.read_text())["case_score"]["score"] for path in Path("run").rglob("*.scores.json")]
    assert len(cores) == 2
    assert min(cores) >= 0.8


def test_a_build_replaces_only_what_a_build_wrote(tmp_path, capsys):
    assert build(tmp_path, "--count", 3) == 0
    first, edited, spare = (tmp_path / case.world.initial_observation.path for case in cases_in(tmp_path))
    edited.write_bytes(b"retouched")
    (own := tmp_path / "initial" / "mine.jpg").write_bytes(b"mine")
    before = contents(tmp_path)
    assert build(tmp_path, "--count", 2) == 2
    assert edited.name in capsys.readouterr().err
    assert contents(tmp_path) == before
    assert build(tmp_path, "--count", 1) == 0
    assert [path.exists() for path in (first, edited, own, spare)] == [True, True, True, False]
    (tmp_path / "manifest.json").write_text("{}")
    assert build(tmp_path, "--count", 1) == 2
    assert (tmp_path / "manifest.json").read_text() == "{}"


def test_the_taxonomy_is_data(tmp_path, capsys):
    text, own = (CONFIG / "scenes.toml").read_text("utf-8"), tmp_path / "scenes.toml"
    own.write_text(text.replace("scenes.indoor", "scenes.attic").replace('"mug", "vase", "bottle"', '"flask"'), "utf-8")
    assert build(tmp_path, "--taxonomy", own, "--scene", "Attic", "--family", "intentional") == 0
    assert cases_in(tmp_path)[0].expected.target_entity.endswith(" flask")
    own.write_text(text.replace('"mug", "vase"', '"mgu", "vase"'), "utf-8")
    assert build(tmp_path, "--taxonomy", own) == 2
    assert "scenes.indoor: there is no 'mgu'" in capsys.readouterr().err


def test_check_follows_routes(tmp_path, capsys):
    def loop(case_id, *keys, family="return_revisit_consistency"):
        return route_case(case_id, *keys, family=family)

    def path(case_id, *depths):
        chunks = [
            {"camera_poses": [np.eye(4).tolist(), (np.eye(4) + z * np.eye(4, k=1) * [0, 0, 0, 1]).tolist()]}
            for z in depths
        ]
        return loop(case_id) | {"interaction": {"action": {"chunks": chunks}}}

    cases = [
        loop("closed", "W", "left", "right", "S"),
        loop("square", "W", "D", "S", "A"),
        loop("short", "W", "W", "S"),
        loop("turned", "left", "left", "right"),
        loop("swapped", "W", "left", "S", "right"),
        loop("staring", "W", "S", family="offscreen_evolution"),
        loop("again", "w", "Left", "right", "S"),
        loop("mute"),
        path("path", 2, -1.98),
        path("open path", 2, -1),
    ]
    flaws = check(write_manifest(tmp_path / "manifest.json", *cases), capsys)
    opened = {(name, "open_route") for name in ("short", "turned", "swapped", "open path")}
    assert flaws.keys() == opened | {("staring", "never_looks_away"), ("again", "duplicate"), ("mute", "no_action")}
    assert "30° left" in flaws["turned", "open_route"]


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("Walk forward. | Turn to the left. | Pause. | Turn right. | Walk back.", None),
        ("Turn away from the door. | Turn back to it.", None),
        ("Walk forward. | Turn to the left. | Walk back.", "open_route"),
        ("Walk forward. | Keep walking forward.", "open_route"),
        ("Hold still. | Wait.", "never_leaves"),
        ("Walk forward 5 m. | Walk back 1 m.", "unchecked"),
        ("Turn left. | Turn left. | Turn right by ninety degrees.", "unchecked"),
        ("Walk forward. | Walk forward. | Walk back to the door.", "unchecked"),
        ("Turn away. | Continue turning. | Turn back.", "unchecked"),
        ("Walk forward. | Explore.", "unchecked"),
    ],
)
def test_check_follows_routes_in_words_and_says_when_it_cannot(words, found, tmp_path):
    chunks = [{"action": {"text": text}} for text in words.split(" | ")]
    case = route_case("a", family="return_revisit_consistency") | {"interaction": {"action": {"chunks": chunks}}}
    checked = api.check_cases(write_manifest(tmp_path / "manifest.json", case))
    about_route = [flaw.kind for flaw in checked.flaws + checked.unchecked if "image" not in flaw.reason]
    assert about_route == [found] * bool(found)


def test_check_finds_copied_missing_and_blank_images(pictures, tmp_path, capsys):
    image = read_image(pictures[0])
    variants = {
        "first": image,
        "small": cv2.resize(image, (320, 180), interpolation=cv2.INTER_AREA),
        "cropped": image[10:-15, 30:-10],
        "mirrored": image[:, ::-1],
        "dark": image // 2,
        "blank": np.full_like(image, 90),
        "other": read_image(pictures[1]),
    }
    for name, variant in variants.items():
        PIL.Image.fromarray(variant).save(tmp_path / f"{name}.jpg", quality=50)
    cases = [pictured(route_case(name, *["W"] * n), f"{name}.jpg") for n, name in enumerate([*variants, "absent"], 1)]
    cases += [pictured(route_case(key, key, counterfactual={"group_id": "g"}), pictures[2]) for key in "AD"]
    copies = {(name, "duplicate_image") for name in ("small", "cropped", "mirrored", "dark")}
    flaws = check(write_manifest(tmp_path / "manifest.json", *cases), capsys)
    assert flaws.keys() == copies | {("blank", "unusable_image"), ("absent", "no_image")}


def test_check_takes_a_manifest_or_its_folder_bare(built, capsys):
    assert [main(["cases", "check", str(path), "--limit", "1"]) for path in (built, built / "manifest.json")] == [0, 0]
    assert capsys.readouterr().out.count("in 0 of 1 case") == 2
    assert main(["cases", "check"]) == 2


def test_check_knows_what_the_simulator_put_in_view(built, tmp_path, capsys):
    case = next(
        case for case in json.loads((built / "manifest.json").read_text())["cases"] if "inten" in case["case_id"]
    )
    case["non_model_facing"]["target_entity"] = "harpsichord"
    flaws = check(write_manifest(tmp_path / "manifest.json", case), capsys, "--assets-root", str(built))
    assert list(flaws) == [(case["case_id"], "target_not_in_view")]


def test_check_on_real_cases(real_data, tmp_path, capsys):
    assert not check(real_data / "example/manifest.json", capsys)
    assert list(check(real_data / "gallery/manifest.json", capsys)) == [("return-city-intersection", "open_route")]
    case = {
        "case_id": "a",
        "interaction": {"action": {"text": "Lift it."}},
        "non_model_facing": {"target_entity": "zebra"},
    }
    manifest = write_manifest(
        tmp_path / "m.json", pictured(case, real_data / "gallery/initial/intentional-kitchen.jpg")
    )
    assert list(check(manifest, capsys)) == [("a", "target_not_in_view")]


def test_photographs_as_people_have_them(real_data, tmp_path, capsys, caplog):
    (folder := tmp_path / "my photos" / "Street").mkdir(parents=True)
    room, lane = (next(real_data.glob(f"example/**/*{name}.png")) for name in ("ceramic_mug", "old_town_lane"))
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.open(room).convert("RGB").rotate(90, expand=True).save(folder.parent / "ROOM.JPG", exif=exif)
    for name in ("lane.png", "lane copy.png"):
        shutil.copy(lane, folder / name)
    for name in ("notes.txt", "broken.jpg"):
        (folder / name).write_text("words")
    assert build(tmp_path / "c", "--images", folder.parent, "--count", 6, "--family=intentional", "--family=drift") == 1
    assert "Only 2 of 6" in capsys.readouterr().err
    assert all(word in caplog.text for word in ("notes.txt", "broken.jpg", "repeats"))
    change, drift = cases_in(tmp_path / "c")
    assert (change.family, change.world.source_tags.photograph) == (Family.INTENTIONAL, "ROOM.JPG")
    assert (drift.family, drift.world.source_tags.scene) == (Family.DRIFT, "street")
    assert change.expected.target_box
    assert change.anchors
    upright = read_image(tmp_path / "c" / change.world.initial_observation.path)
    assert cv2.absdiff(upright, cv2.resize(read_image(room), upright.shape[1::-1])).mean() < 8


def surveying(asked):
    things = [("kettle", [0.1, 0.4, 0.3, 0.7], True), ("wall", [0, 0, 1, 0.4], False), ("cup", [5, 5, 90, 90], True)]
    listed = [{"name": name, "box": box, "movable": able, "changes_by_itself": False} for name, box, able in things]
    return completion({"scene": "Robot", "things": listed})


def test_a_judge_names_targets_and_finds_them_missing(pictures, judge, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "photos").mkdir()
    for path in pictures[:6]:
        shutil.copy(path, tmp_path / "photos")
    named = "--judge", "scripted", "--judge-url", judge.url
    judge.script["greeting"] = surveying
    assert build(tmp_path / "c", "--images", tmp_path / "photos", *named) == 0
    cases = cases_in(tmp_path / "c")
    assert {case.family for case in cases} == set(FAMILIES) - {Family.OFFSCREEN}
    change = next(case for case in cases if case.family == Family.INTENTIONAL)
    assert (change.expected.target_entity, change.anchors, change.world.source_tags.scene) == (
        "kettle",
        ["wall"],
        "robot",
    )

    judge.script["greeting"] = lambda asked: completion({"in_view": [name == "wall" for name in asked.data("Names")]})
    case = {"case_id": "a", "non_model_facing": {"target_entity": "harp", "stable_anchors": ["wall"]}}
    manifest = write_manifest(tmp_path / "m.json", pictured(case, pictures[0]))
    assert list(check(manifest, capsys, *named)) == [("a", "target_not_in_view")]

    judge.always(surveying)
    assert build(tmp_path / "d", "--images", tmp_path / "photos", *named) == 1
    assert "failed its controls" in capsys.readouterr().err


class ImageServer(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append((self.path, self.headers["Authorization"], body))
        status, reply = (400, {"error": {"message": "Unknown parameter: response_format"}})
        if "response_format" not in body:
            status, reply = self.server.replies.pop(0)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def do_GET(self):
        self.server.asked.append((self.path, None, None))
        self.send_error(404)

    def log_message(self, *_):
        pass


def test_an_image_endpoint_is_paid_once_and_its_links_are_not_followed(pictures, judge, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("HARNESSEVAL_IMAGE_KEY", "image-key")
    monkeypatch.setenv("HARNESSEVAL_JUDGE_KEY", "judge-key")
    judge.script["greeting"] = surveying
    images = [(200, {"data": [{"b64_json": base64.b64encode(path.read_bytes()).decode()}]}) for path in pictures]
    with http.server.HTTPServer(("127.0.0.1", 0), ImageServer) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        url, server.asked = f"http://127.0.0.1:{server.server_port}/v1", []
        flags = "--count=2", "--image-model=painter", f"--image-url={url}", "--judge=j", f"--judge-url={judge.url}"
        server.replies = [images[0], (200, {"data": [{"url": f"{url}/a.png"}]}), (307, {}), (200, {}), images[1]]
        for status, message in ((2, "never followed"), (1, "HTTP 307"), (1, "not a picture"), (0, ""), (0, "")):
            assert build(tmp_path, *flags) == status
            assert message in capsys.readouterr().err
        server.shutdown()
    assert not server.replies
    assert {asked[:2] for asked in server.asked} == {("/v1/images/generations", "Bearer image-key")}
    assert len({case.world.source_tags.scene for case in cases_in(tmp_path)}) == 2
