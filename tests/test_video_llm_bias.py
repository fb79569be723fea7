"""`video-llm bias`, and running a model: served, or as a Python class."""

import json
import random
import shutil

import numpy as np
import pytest

from browser import chromium, watched_page
from harness_agent.api import video_llm
from harness_agent.cli import main
from harness_agent.errors import InputError
from harness_agent.video import frame_times, frames_at, write_video
from harness_agent.video_llm import CONTEXTS
from harness_agent.video_llm.contexts import Layout
from harness_agent.video_llm.curves import CountScores, ItemScores, analyse, noise, shape
from harness_agent.video_llm.footage import MissingVideo, VideoFolder
from helpers import encode
from scripted_judge import ScriptedJudge, completion

ITEMS = 20
PLANTED = {
    "Head preference": ("head", [20 - k for k in range(10)]),
    "Neighbor preference": ("tail", [11 + k for k in range(10)]),
    "U-shaped": ("U", [20, 16, 13, 11, 10, 10, 11, 13, 16, 20]),
}
MODEL = """
import re

class Model:
    def generate(self, parts):
        frames = [frame for part in parts if isinstance(part, list) for frame in part]
        place = [frame[0, 0, 0] > 200 > frame[0, 0, 2] for frame in frames].index(True)
        knows = len(frames) == 1 or int(re.match(r"\\d+", parts[-1])[0]) < {known}[place]
        return "Answer: B" if knows else "A"
"""


def flat(colour, count=4, size=(32, 32)):
    return [np.full((*size, 3), colour, np.uint8)] * count


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The probe is red. Background j is grey, and 20 times j bright. The long video brightens in blue."""
    folder = tmp_path_factory.mktemp("data")
    write_video(folder / "videos/probe.mp4", flat((250, 0, 0)), 4)
    for number in range(1, 10):
        write_video(folder / f"videos/inner/b{number}.mp4", flat(20 * number, 8, (24, 48)), 8)
    write_video(folder / "long/long.mp4", [flat((0, 0, 40 * n))[0] for n in range(1, 7)], 1)
    shared = {"candidates": ["no", "yes"], "answer_number": 1, "video_name": "probe.mp4", "question_type": "seeing"}
    shared["9_background"] = {f"b{number}.mp4": 1.0 for number in range(9, 0, -1)}
    (folder / "items.json").write_text(
        json.dumps([{"question_id": n, "question": f"{n}?"} | shared for n in range(ITEMS)])
    )
    return folder


@pytest.fixture
def server():
    scripted = ScriptedJudge()
    yield scripted
    scripted.shutdown()
    scripted.server_close()


def command(name, root, *flags, status=0):
    assert main(["video-llm", name, "--run-root", *map(str, (root, *flags))]) == status
    return json.loads(path.read_text()) if (path := root / "summary.json").exists() else None


def run_bias(root, data, *flags, status=0):
    given = "--references", data / "items.json", "--videos", data / "videos", "--frame-size", "16x16", "--no-controls"
    return command("bias", root, *given, *flags, status=status)


def test_the_published_accuracies_give_the_golden_values(tmp_path, real_data):
    folder = shutil.copytree(real_data / "video-llm/levelgauge", tmp_path / "given", copy_function=shutil.copyfile)
    folder.chmod(0o755)
    (folder / "notes.json").write_text("{}")
    summary = command("bias", tmp_path / "run", "--accuracies", folder)
    metrics = summary["metrics"]
    assert round(metrics["baseline"], 6) == 0.648515
    assert [round(own, 2) for own in metrics["rs"]] == [
        98.66,
        90.75,
        88.54,
        88.13,
        87.64,
        87.18,
        86.26,
        88,
        88.7,
        92.03,
    ]
    golden = {
        "p_mean": 89.588,
        "p_ran": 12.396,
        "p_var": 11.681,
        "cm": 115.864,
        "slope": -0.502,
        "e1": 9.603,
        "e2": 1.402,
    }
    assert {name: round(metrics[name], 3) for name in golden} == golden
    assert (metrics["shape"], summary["noise"]["patterns"], len(summary["by_type"])) == ("U-shaped", ["U"], 6)
    assert "notes.json" in summary["notes"][0]
    (folder / "10-04.json").unlink()
    command("bias", tmp_path / "lacking", "--accuracies", folder, status=2)


def test_an_arch_is_not_u_shaped_and_a_zero_baseline_is_undefined():
    bowl = (np.arange(10) - 4.5) ** 2
    curves = 80 + bowl, 100 - bowl, 90 + 0.5 * np.arange(10), [80, 100] * 5
    assert [shape(own, Layout())["shape"] for own in curves] == ["U-shaped", "Volatile", "Stable", "Volatile"]
    assert shape([100, 99, 98, 97], Layout.of(90, 4))["slope"] == pytest.approx(-1 / 3)
    metrics = analyse(CountScores({"t": np.array([0.5] * 10 + [0])}, {"t": np.full(11, 10.0)}), Layout(), 0)["metrics"]
    assert [metrics[name] for name in ("rs", "p_mean", "p_ran", "p_var", "cm", "shape")] == [None] * 6


def test_an_unbiased_noisy_model_is_called_biased_no_more_often_than_the_level():
    rng, called = np.random.default_rng(0), 0
    for _ in range(200):
        scores = ItemScores(range(24), ["a", "b"] * 12, 1.0 * (rng.random((24, 11)) < rng.random((24, 1))))
        called += bool(noise(scores.values[:, :-1].mean(axis=0), scores.by_chance(rng), Layout())[1])
    assert called <= 0.05 * 200


@pytest.fixture(scope="module")
def planted(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    for name, known in PLANTED.values():
        (folder / f"{name}.py").write_text(MODEL.format(known=known))
        run_bias(folder / name, data, "--model", f"{folder / name}.py:Model", "--frames", 1, "--context", "multi-video")
    return folder


@pytest.mark.parametrize("expected", PLANTED)
def test_a_planted_bias_is_classed_and_its_files_score_the_same_again(planted, tmp_path, expected):
    name, known = PLANTED[expected]
    summary = json.loads((planted / name / "summary.json").read_text())
    assert (summary["metrics"]["shape"], summary["noise"]["patterns"]) == (expected, [name])
    assert summary["metrics"]["rs"] == pytest.approx([100 * count / ITEMS for count in known])
    for flag, folder in (("--accuracies", "accuracies"), ("--predictions", "predictions/choice")):
        again = command("bias", tmp_path / folder, flag, planted / name / folder / "multi-video")
        assert again["metrics"] == summary["metrics"]


def test_saved_files_obey_each_flag_or_refuse_it(planted, tmp_path):
    choices, totals = planted / "head/predictions/choice/multi-video", planted / "head/accuracies/multi-video"
    video_llm.bias(str(tmp_path), predictions=str(choices), limit=3, compare=str(totals))
    assert {json.loads(line)["id"] for line in (tmp_path / "items.jsonl").read_text().splitlines()} == set("012")
    for message, flags in {
        "not the describe task": {"predictions": choices, "tasks": "describe"},
        "one of the folders in it: .*multi-video": {"predictions": planted / "head/predictions"},
        "only totals": {"accuracies": totals, "limit": 3},
        "--context goes with": {"accuracies": totals, "contexts": "text"},
        "not 'txt'": {"model": "m", "contexts": "txt"},
        "limit: expected": {"predictions": choices, "limit": -1},
    }.items():
        with pytest.raises(InputError, match=message):
            video_llm.bias(tmp_path, **flags)
    with pytest.raises(InputError, match="frames: expected"):
        video_llm.ModelOptions(model="m", frames=0)


def test_runs_are_compared_in_one_plot(planted, tmp_path):
    command("bias", tmp_path, "--compare", planted / "head", planted / "tail", planted / "U/accuracies/multi-video")
    with chromium() as browser, watched_page(browser) as page:
        page.goto((tmp_path / "index.html").as_uri())
        legend = page.locator("figure.plot").first.locator(".legend span").all_inner_texts()
    assert legend == ["head.py:Model, multi-video", "tail.py:Model, multi-video", "multi-video"]


def seen(asked):
    """P for a frame of the probe, L for one of the long video, its level for a grey one, and T for a passage."""
    pictures, signs = iter(asked.pictures), []
    for part in asked.parts[:-1]:
        if "text" in part:
            signs += ["T"] * (not part["text"].startswith("Video "))
        else:
            blue, green, red = next(pictures)[8, 8].tolist()
            signs.append("P" if red > green + 99 else "L" if blue > green + 20 else str(round(green / 20)))
    return "".join(signs)


def test_the_probe_goes_to_each_position_of_a_context_that_stays_the_same(data, tmp_path, server):
    server.always(lambda asked: completion("B"))
    flags = [
        "--model",
        "m",
        "--model-url",
        server.url,
        "--limit",
        2,
        "--frames",
        2,
        "--context-length",
        3,
        "--positions",
        3,
    ]
    flags += [
        "--long-videos",
        data / "long",
        "--concurrency",
        1,
        "--write-videos",
        *(f"--context={own}" for own in CONTEXTS),
    ]
    summary = run_bias(tmp_path, data, *flags)
    draws = random.Random(1)
    mixed = ["T" if draws.random() < 0.5 else level * 2 for level in "987"]
    units = {"long-video": ["LL"] * 3, "interleaved": mixed, "text": "TTT", "template": ["66"] * 3}
    expected = ["PP"]
    for context in CONTEXTS:
        own = units.get(context, ["99", "88", "77"])
        expected += ["".join([*own[:k], "PP", *own[k:]]) for k in (0, 2, 3)]
    asked = [own for own in server.asked if own.parts[-1]["text"].startswith("1?")]
    assert list(map(seen, asked)) == expected
    assert asked[0].parts[-1]["text"] == "1?\n(A) no\n(B) yes\nAnswer with the option's letter only."
    assert [curve["context"] for curve in summary["curves"]] == ["all contexts", *CONTEXTS]
    assert (summary["metrics"]["shape"], summary["noise"]["exceeds"]) == ("Stable", False)
    times = frame_times(joined := tmp_path / "videos/choice/1/4-02.mp4")
    frames = list(frames_at(joined, times))
    assert times == pytest.approx(np.arange(16) / 4) and frames[0].shape == (32, 32, 3)
    assert [bool(frame[0, 0, 0] > 200) for frame in frames] == [False] * 8 + [True] * 4 + [False] * 4


def test_failures_are_left_out_of_every_position_and_asked_again(data, tmp_path, server):
    items = json.loads((data / "items.json").read_text())[:4]
    items[3]["video_name"] = "gone.mp4"
    (references := tmp_path / "items.json").write_text(json.dumps(items))
    flags = ["--references", references, "--videos", data / "videos", "--model", "m", "--model-url", server.url]
    flags += ["--frames", 1, "--frame-size", "16x16", "--context", "text", "--context-length", 1, "--no-controls"]
    server.always(lambda asked: (400, {}) if "1?" in asked.text and seen(asked) == "TP" else completion("B"))
    summary = command("bias", tmp_path / "run", *flags, status=1)
    assert (summary["items"], summary["metrics"]["rs"]) == (2, [100, 100])
    assert (summary["counts"]["failed"], summary["counts"]["missing"]) == (1, 3)
    server.asked.clear()
    server.always(lambda asked: completion("B"))
    assert command("bias", tmp_path / "run", *flags)["items"] == 3
    assert len(server.asked) == 1


def test_a_first_item_that_the_server_refuses_does_not_stop_the_run(data, tmp_path, server):
    items = json.loads((data / "items.json").read_text())[:2]
    items[1]["video_name"] = "b1.mp4"
    (references := tmp_path / "items.json").write_text(json.dumps(items))
    server.always(lambda asked: (400, {}) if "0?" in asked.text else completion("B"))
    model = video_llm.ModelOptions(model="m", model_url=server.url, frames=1, frame_size=(16, 16), controls=False)
    given = {"references": references, "videos": data / "videos", "contexts": ["text", "template"]}
    outcome = video_llm.bias(tmp_path / "run", model=model, **given)
    assert (outcome.summary["items"], len(server.asked), len(outcome.problems)) == (1, 42, 1)


def test_rendered_probes_run_both_tasks_with_no_data_set(tmp_path):
    (model := tmp_path / "blind.py").write_text(
        "class Model:\n    def generate(self, parts):\n"
        "        alone = len(parts) == 2\n"
        "        return 'A' if '(A)' in parts[-1] else 'A white table and a black sign.' if alone else 'Rain.'\n"
    )
    flags = "--probes", 1, "--context-length", 1, "--context", "multi-video", "--embedder", "minilm", "--no-controls"
    summary = command("bias", tmp_path / "run", "--model", f"{model}:Model", "--frame-size", "16x16", *flags)
    choice, described = summary["curves"]
    assert (choice["task"], choice["metrics"]["rs"]) == ("choice", [100, 100])
    assert described["task"] == "describe" and described["metrics"]["baseline"] > 0.5
    assert described["metrics"]["p_mean"] < 40
    flags = "--references", tmp_path / "run/probes/descriptions.json", "--model", f"{model}:Model", *flags[-3:]
    (alone,) = command("describe", tmp_path / "described", *flags)["ranking"]
    assert alone["mean_hm"] == pytest.approx(described["metrics"]["baseline"], abs=1e-5)


def test_a_served_model_is_asked_plainly_with_its_own_key_and_tried_as_a_judge(data, tmp_path, server, monkeypatch):
    monkeypatch.setenv("HARNESSEVAL_JUDGE_KEY", "the-judges-key")
    monkeypatch.setenv("HARNESSEVAL_MODEL_KEY", "the-models-key")
    (references := tmp_path / "r.csv").write_text(
        "id,video,query,start,end\na,probe,red,0,1\nb,b1,grey,0,1\nc,../x,x,0,1\n"
    )
    server.script["greeting"] = lambda asked: (
        completion("0 to 1 s") if "red" in asked.text else completion("0 t", "length")
    )
    flags = ["--task", "localize", "--references", references, "--videos", data / "videos", "--frames", 2, "--png"]
    flags += ["--model", "m", "--model-url", server.url, "--no-thinking"]
    summary = command("score", tmp_path / "run", *flags)
    assert [summary["counts"][status] for status in ("right", "unparsed", "missing")] == [1, 1, 1]
    assert summary["model"]["as_judge"] == {"passed": True, "right": 20, "asked": 20, "mistakes": []}
    assert "cut off" in summary["notes"][0] and "under 10 s" in summary["by_length"]
    asked = next(own for own in server.asked if "red" in own.text)
    assert [message["role"] for message in asked.body["messages"]] == ["user"] and "response_format" not in asked.body
    assert (asked.body["temperature"], asked.body["chat_template_kwargs"]) == (0, {"enable_thinking": False})
    assert asked.parts[2]["image_url"]["url"].startswith("data:image/png") and "lasts 1.0 seconds" in asked.text
    assert "Bearer the-models-key" in asked.headers.values()
    transcript = [json.loads(line) for line in (tmp_path / "run/transcript.jsonl").read_text().splitlines()]
    assert {row["id"]: row["reply"] for row in transcript} == {"a": "0 to 1 s", "b": "0 t"}
    server.asked.clear()
    assert command("score", tmp_path / "run", *flags)["metrics"] == summary["metrics"] and not server.asked
    saved = "--predictions", tmp_path / "run/predictions.jsonl"
    assert command("score", tmp_path / "again", *flags[:4], *saved)["counts"] == summary["counts"]


@pytest.mark.parametrize(("reply", "status"), [((401, {}), 2), ((400, {}), 1), ((200, "<html>"), 1)])
def test_a_server_that_never_answers_gives_no_score(data, tmp_path, server, reply, status):
    server.always(lambda asked: reply)
    assert (
        run_bias(tmp_path, data, "--model", "m", "--model-url", server.url, "--concurrency", 1, status=status) is None
    )
    assert len(server.asked) <= 12


def test_a_video_is_never_taken_for_its_namesake_in_another_folder(tmp_path):
    for name in ("cats/1.mp4", "dogs/1.MP4", "dogs/2.mkv", "v_a.b.webm"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    find = VideoFolder(tmp_path, "v_").find
    found = [find(name).relative_to(tmp_path).as_posix() for name in ("C:\\data\\dogs\\1.MP4", "2.mp4", "a.b")]
    assert found == ["dogs/1.MP4", "dogs/2.mkv", "v_a.b.webm"]
    with pytest.raises(MissingVideo):
        find("cats/2.mkv")
    with pytest.raises(InputError, match="could be"):
        find("1")


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_frames_are_found_by_time_across_long_gaps(tmp_path, suffix):
    path = encode(tmp_path / f"v.{suffix}", [flat(4 * n)[0] for n in range(60)], 1, options={"g": "7"})
    times, wanted = frame_times(path), [0, 0, 1, 13, 14, 40, 59]
    assert len(times) == 60
    assert [round(frame.mean() / 4) for frame in frames_at(path, [times[n] for n in wanted])] == wanted
