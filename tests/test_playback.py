import base64
import io

import av
import numpy as np
import pytest

from browser import chromium, watched_page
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


def test_chromium_shows_each_frame_upright_at_the_time_that_the_tree_gives_it(tmp_path):
    frames = [np.concatenate([frame[:, :80], 255 - frame[:, 80:]], axis=1) for frame in FRAMES]
    paths = [
        encode(tmp_path / "uneven.mp4", frames, stamps=UNEVEN, options={"bf": "0"}),
        encode(tmp_path / "turned.mp4", frames, fps=24, prepare=lambda stream: stream.set_display_rotation(90)),
        encode(tmp_path / "late.mkv", frames, stamps=[5000 + stamp for stamp in UNEVEN]),
        encode(tmp_path / "a.webm", frames, codec="libvpx-vp9"),
    ]
    corners = """async ([content, times]) => {
        const video = Object.assign(document.createElement("video"), { src: `data:video/mp4;base64,${content}` });
        const canvas = new OffscreenCanvas(8, 8).getContext("2d", { willReadFrequently: true });
        const colours = [];
        for (const time of times) {
            // On a busy machine, `seeked` can come before the new frame does.
            const shown = new Promise((done) => video.requestVideoFrameCallback(done));
            video.currentTime = time;
            await new Promise((done, failed) => Object.assign(video, { onseeked: done, onerror: failed }));
            await Promise.race([shown, new Promise((done) => setTimeout(done, 200))]);
            canvas.drawImage(video, 0, 0, 8, 8);
            colours.push([...canvas.getImageData(1, 1, 1, 1).data.slice(0, 3)]);
        }
        return colours;
    }"""
    with chromium() as browser, watched_page(browser) as tab:
        for path in paths:
            clip, _, content = copy_of(path)
            seen = tab.evaluate(corners, [base64.b64encode(content).decode(), (clip.stamps + 0.002).tolist()])
            assert np.abs(np.array(seen) - [clip.frames[index][9, 9] for index in range(len(clip))]).max() < 8, path
