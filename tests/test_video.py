import struct
import tracemalloc

import av
import cv2
import numpy as np
import pytest

from harness_agent import arrays, container
from harness_agent.case import Case
from harness_agent.errors import InputError, RolloutError
from harness_agent.evaluator import chunk_spans
from harness_agent.rollouts import Concat, Rollout, find_rollouts
from harness_agent.video import clip_from_arrays, read_video
from helpers import encode, route_case, short_walk

CASE = Case.model_validate(route_case("walk", "W", "left"))


def ramp_frames(count, size=(64, 48)):
    return [np.full((*size[::-1], 3), 10 * index % 250, np.uint8) for index in range(count)]


def score(evaluator, path, fps=None):
    return evaluator.score(evaluator.set_exam(CASE), Rollout("model", path.parent, (path,), fps)).tree


@pytest.fixture(scope="module")
def plain(evaluator, tmp_path_factory):
    tree = score(evaluator, encode(tmp_path_factory.mktemp("plain") / "walk.mp4", short_walk().frames))
    assert tree.root.score > 0.85
    return tree.root.score


def full_range(stream):
    stream.codec_context.color_range = av.video.reformatter.ColorRange.JPEG


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("walk.mkv", {"codec": "libx265", "pixels": "yuv420p10le", "options": {"preset": "ultrafast", "crf": "20"}}),
        ("walk.mp4", {"codec": "libsvtav1", "options": {"preset": "12", "crf": "26"}}),
        ("walk.webm", {"codec": "libvpx-vp9", "options": {"deadline": "realtime", "cpu-used": "8", "b": "2M"}}),
        ("wälk 走.MOV", {"pixels": "yuvj420p", "prepare": full_range}),
    ],
)
def test_codecs_score_alike(evaluator, plain, tmp_path, name, settings):
    path = encode(tmp_path / name, short_walk().frames, **settings)
    assert score(evaluator, path).root.score == pytest.approx(plain, abs=0.05)


def test_a_gif_scores_alike(evaluator, plain, tmp_path):
    from PIL import Image

    first, *rest = map(Image.fromarray, short_walk().frames)
    first.save(tmp_path / "walk.gif", save_all=True, append_images=rest, duration=60)
    assert score(evaluator, tmp_path / "walk.gif").root.score == pytest.approx(plain, abs=0.05)


@pytest.mark.parametrize("size", [(853, 479), (1920, 1080)])
def test_sizes_score_alike(evaluator, plain, tmp_path, size):
    frames = [cv2.resize(frame, size, interpolation=cv2.INTER_CUBIC) for frame in short_walk().frames]
    path = encode(tmp_path / "walk.mp4", frames, pixels="yuv444p", options={"preset": "veryfast"})
    assert score(evaluator, path).root.score == pytest.approx(plain, abs=0.05)


@pytest.mark.parametrize("fps", [8, 24, 60])
def test_frame_rates_score_alike(evaluator, plain, tmp_path, fps):
    frames = [short_walk().frames[int(index * 16 / fps)] for index in range(int(2.5 * fps) + 1)]
    assert score(evaluator, encode(tmp_path / "walk.mp4", frames, fps)).root.score == pytest.approx(plain, abs=0.05)


def test_a_variable_frame_rate_takes_its_times_from_the_stamps(evaluator, plain, tmp_path):
    kept = [*range(0, 20, 2), *range(20, 41)]
    frames, stamps = [short_walk().frames[index] for index in kept], [round(index * 62.5) for index in kept]
    path = encode(tmp_path / "walk.mp4", frames, stamps=stamps)
    assert read_video(path).stamps == pytest.approx(np.array(stamps) / 1000, abs=0.002)
    assert score(evaluator, path).root.score == pytest.approx(plain, abs=0.05)


@pytest.mark.parametrize(("matrix", "turns"), [((0, 1, -1, 0), 1), ((-1, 0, 0, -1), 2), ((0, -1, 1, 0), 3)])
def test_a_rotation_flag_gives_upright_frames(tmp_path, matrix, turns):
    upright = short_walk().frames[:3]
    path = encode(tmp_path / "phone.mp4", [np.rot90(frame, turns) for frame in upright])
    data = bytearray(path.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)  # (0, 1, -1, 0) is a phone's "turn a quarter clockwise".
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(data)
    clip = read_video(path)
    assert clip.native_size == (640, 360)
    assert np.abs(clip.frames[0].astype(int) - clip_from_arrays(upright, 16).frames[0]).mean() < 6


def test_numbered_frames_play_in_numeric_order_at_the_recorded_rate(evaluator, tmp_path):
    (folder := tmp_path / "model" / "walk").mkdir(parents=True)
    for number, frame in enumerate(ramp_frames(11), 1):
        cv2.imwrite(str(folder / f"{number}.png"), frame)
    rollout = find_rollouts(tmp_path, [CASE]).rollouts["model"]["walk"][0]
    assert [path.stem for path in rollout.files()] == [str(number) for number in range(1, 12)]
    assert score(evaluator, folder).video.clock == "24 frames a second, from the default"
    assert score(evaluator, folder, fps=5).video.duration == 2
    (folder / "metadata.json").write_text('{"fps": 10}')
    assert score(evaluator, folder, fps=5).video.duration == 1


def test_a_header_that_overstates_the_count_gives_the_frames_that_are_there(tmp_path):
    path = encode(tmp_path / "clip.avi", ramp_frames(10), codec="mpeg4")
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"avih") + 24, 500)
    struct.pack_into("<I", data, data.index(b"strh") + 40, 500)
    path.write_bytes(data)
    with av.open(path) as source:
        assert source.streams.video[0].frames == 500
    assert len(read_video(path)) == 10


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {}),
        ("a.mp4", {"muxer": {"movflags": "faststart"}}),
        ("a.mkv", {}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.gif", {"codec": "gif", "pixels": "rgb8"}),
    ],
)
def test_a_truncated_file_gets_no_score(evaluator, tmp_path, name, settings):
    path = encode(tmp_path / name, short_walk().frames[:12], **settings)
    assert len(read_video(path)) == 12
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 4 // 5])
    root = score(evaluator, path).root
    assert root.score is None
    assert "truncated" in root.reasoning


def test_empty_audio_only_and_disguised_files_name_their_cause(tmp_path):
    (tmp_path / "empty.mp4").touch()
    with av.open(tmp_path / "audio.mp4", "w") as target:
        stream, sound = (
            target.add_stream("aac", 8000),
            av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono"),
        )
        sound.sample_rate = 8000
        target.mux([*stream.encode(sound), *stream.encode()])
    encode(tmp_path / "real.mp4", ramp_frames(5))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    for name, cause in (("empty.mp4", "is empty"), ("audio.mp4", "only audio"), ("list.mp4", "not a video")):
        with pytest.raises(RolloutError, match=f"{name}.*{cause}"):
            read_video(tmp_path / name)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_very_short_clip_is_scored_with_a_reason_for_what_it_cannot_answer(evaluator, tmp_path, count):
    root = score(evaluator, encode(tmp_path / "walk.mp4", short_walk().frames[:count])).root
    assert 0 <= root.score < 0.5
    unanswered = [q for skill in root.skills for q in skill.questions if q.status == "unanswerable"]
    assert unanswered or count == 3
    assert all(question.value == 0 and len(question.reasoning) > 20 for question in unanswered)


def test_memory_stays_flat_as_a_video_grows(monkeypatch):
    monkeypatch.setattr(arrays, "_IN_MEMORY_BYTES", 2**20)
    frame, peaks = short_walk().frames[0], []
    for count in (40, 400):
        tracemalloc.start()
        clip = clip_from_arrays((frame for _ in range(count)), 24)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert np.array_equal(clip.frames[count - 1], clip.frames[0])
    assert peaks[1] < 1.5 * peaks[0]


def test_a_video_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "MAX_FRAMES", 5)
    with pytest.raises(RolloutError, match="longer than the limit"):
        read_video(encode(tmp_path / "long.mp4", ramp_frames(8)))


def test_chunks_follow_the_segment_counts():
    clip = clip_from_arrays(ramp_frames(13), 4)
    concat = Concat(segment_frame_counts=[5, 9], drop_first_frame_after_first=True)
    assert chunk_spans(clip, 2, concat.last_frames) == [(0, 1), (1, 3)]
    assert chunk_spans(clip, 2) == [(0, 1.5), (1.5, 3)]
    with pytest.raises(RolloutError, match="2 segments, but the case has 3 chunks"):
        chunk_spans(clip, 3, concat.last_frames)


def test_both_layouts_are_found(tmp_path):
    published = tmp_path / "outputs/transition_correctness/exploratory_transition/first/walk"
    for path in (
        published / "output.mp4",
        published / "segments/1/output.mp4",
        tmp_path / "second/Walk.MP4",
        tmp_path / "second/._walk.mp4",
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    found = find_rollouts(tmp_path, [CASE]).rollouts
    assert {model: rollouts["walk"][0].files() for model, rollouts in found.items()} == {
        "first": [published / "output.mp4"],
        "second": [tmp_path / "second/Walk.MP4"],
    }
    (published / "output.mp4").rename(published / "input_0.png")  # As a crashed generation leaves it.
    assert list(find_rollouts(tmp_path, [CASE]).rollouts) == ["second"]
    (tmp_path / "second/walk.webm").touch()
    with pytest.raises(RolloutError, match="both videos of this case"):
        find_rollouts(tmp_path, [CASE]).rollouts["second"]["walk"][0].files()


def test_no_match_lists_the_names_expected_and_found(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "stroll.mp4").touch()
    with pytest.raises(InputError, match=r"Expected: walk\. Found: model/stroll\.mp4"):
        find_rollouts(tmp_path, [CASE])
    with pytest.raises(InputError, match=r"no videos by other\. Found the models: model"):
        find_rollouts(tmp_path, [CASE], ["other"])
