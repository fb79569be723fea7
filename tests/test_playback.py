import io

import av
import numpy as np
import pytest

from harness_agent import playback
from harness_agent.playback import playable
from harness_agent.rollouts import Rollout
from harness_agent.video import clip_from_arrays, read_video
from helpers import encode

FRAMES = [np.full((90, 160, 3), (20 * number, 128, 240 - 20 * number), np.uint8) for number in range(12)]
UNEVEN = [0, 40, 80, 200, 240, 500, 540, 580, 900, 940, 980, 1020]


def copy_of(path):
    clip = read_video(path)
    return clip, *playable(Rollout("model", path.parent, (path,)), clip)


def decoded(content):
    with av.open(io.BytesIO(content)) as container:
        stream = container.streams.video[0]
        assert (stream.codec_context.name, stream.codec_context.pix_fmt) == ("h264", "yuv420p")
        return list(container.decode(stream))


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.MP4", "libx264"), ("a.webm", "libvpx-vp9")])
def test_a_file_that_browsers_play_is_kept_as_it_is(tmp_path, name, codec):
    path = encode(tmp_path / name, FRAMES, codec=codec)
    assert copy_of(path)[1:] == (path.suffix.lower(), path.read_bytes())


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("hevc.mp4", {"codec": "libx265", "options": {"x265-params": "log-level=none"}}),
        ("ten-bit.mp4", {"pixels": "yuv420p10le"}),
        ("full-colour.mp4", {"pixels": "yuv444p"}),
        ("lossless.mp4", {"options": {"qp": "0"}}),
        ("mpeg4.mp4", {"codec": "mpeg4"}),
        ("late.mp4", {"stamps": [5000 + stamp for stamp in UNEVEN]}),
        ("uneven.mkv", {"stamps": UNEVEN}),
        ("a.gif", {"codec": "gif", "pixels": "rgb8", "fps": 10}),
    ],
)
def test_any_other_gets_a_preview_with_the_same_frames_at_the_same_times(tmp_path, name, how):
    path = encode(tmp_path / name, FRAMES, **how)
    clip, suffix, content = copy_of(path)
    frames = decoded(content)
    assert suffix == ".mp4" and content != path.read_bytes()
    assert [frame.time for frame in frames] == pytest.approx(clip.stamps, abs=1e-4)
    for index, frame in enumerate(frames):
        assert frame.to_ndarray(format="rgb24").mean((0, 1)) == pytest.approx(clip.frames[index].mean((0, 1)), abs=3)


def test_another_container_under_the_mp4_suffix_gets_a_preview(tmp_path):
    path = encode(tmp_path / "a.avi", FRAMES).rename(tmp_path / "a.mp4")
    assert copy_of(path)[2][4:8] == b"ftyp"


def test_a_large_file_gets_a_preview(tmp_path, monkeypatch):
    grain = np.random.default_rng(0).integers(0, 256, (64, 184, 320, 3), np.uint8)
    path = encode(tmp_path / "a.mp4", list(grain), options={"crf": "10", "preset": "ultrafast"})
    monkeypatch.setattr(playback, "MAX_BYTES", 400_000)
    assert len(copy_of(path)[2]) < 400_000 < path.stat().st_size


def test_frames_from_memory_are_thinned_to_thirty_a_second_and_keep_both_ends():
    clip = clip_from_arrays(FRAMES * 10, 120)
    times = [frame.time for frame in decoded(playable(None, clip)[1])]
    assert times == pytest.approx([*np.arange(30) / 30, clip.duration], abs=1e-4)


def test_a_single_frame_makes_a_video():
    assert len(decoded(playable(None, clip_from_arrays(FRAMES[:1], 24))[1])) == 1
