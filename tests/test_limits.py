"""Files past the limits, files that expand, and files that try to open others or to run code."""

import os
import socket
import struct
import zlib
from importlib.util import find_spec

import av
import numpy as np
import pytest

from harness_agent import container, files, manifest, rollouts, user_tables, video
from harness_agent.case import Case
from harness_agent.errors import HarnessError, InputError, RolloutError, ToolError
from harness_agent.evidence import VideoFacts
from harness_agent.manifest import load_manifest
from harness_agent.rating.blinding import blind_copies
from harness_agent.rollouts import find_rollouts
from harness_agent.run_plan import load_run_plan
from harness_agent.tools.detectors import Yolo
from harness_agent.tools.flow_models import Raft
from harness_agent.tools.models import Models
from harness_agent.user_tables import read_table
from harness_agent.video import frame_times, frames_at, read_image, read_video
from harness_agent.video_llm import records
from helpers import encode, write_manifest

VIDEO_READERS = (
    read_video,
    frame_times,
    lambda path: list(frames_at(path, [0])),
    lambda path: blind_copies([(path, VideoFacts(path=""))]),
)


def blank(count, height=32, width=48):
    return [np.zeros((height, width, 3), np.uint8)] * count


def png_header(width, height):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
        + chunk(b"IDAT", b"")
    )


def read_plan(path):
    return load_run_plan(str(path))


@pytest.mark.parametrize(
    ("name", "content", "read", "cause"),
    [
        ("a.json", '{"cases": [{"case_id": "a", "x": ' + "[" * 300 + "]" * 300 + "}]}", load_manifest, "64 levels"),
        ("a.json", "[" * 10**5, load_manifest, "64 levels"),
        ("a.json", r'{"cases": [{"case_id": "a", "note": "cut \ud83d"}]}', load_manifest, "cut .* lone surrogate"),
        ("a.json", '{"cases": [{"case_id": "a", "Case_ID": "b"}]}', load_manifest, "case_id is given twice"),
        ("a.toml", "a." * 10**4 + "a = 1", read_plan, "64 levels"),
        ("a.toml", "a = " + "[" * 10**4, read_plan, "64 levels"),
        ("a.toml", "a = " + "9" * 5000, read_plan, "not valid TOML"),
        ("a.toml", "#" * 2**21, read_plan, "1 MiB"),
        ("a.toml", '[tools.flow]\nmodel = "~no-such-user/a.pth"', read_plan, "no weights at"),
        ("a.y4m", "YUV4MPEG2 W16000 H16000 F24:1 C420\nFRAME\n", read_video, "16000×16000"),
        ("a.y4m", "YUV4MPEG2 W64 H64 F24:1 A900:1 C420\nFRAME\n", read_video, "57600×64"),
        ("a.png", png_header(13000, 13000), read_image, "13000×13000"),
        ("a.png", png_header(60000, 60000), read_image, "too large"),
        ("a.png", png_header(5000, 1), read_image, "5000×1"),
        ("a.png", png_header(9000, 9000), lambda path: video.read_frames([path], 24), "35 megapixels"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_small_file_that_would_expand_is_refused(tmp_path, name, content, read, cause):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(HarnessError, match=cause):
        read(tmp_path / name)


def test_too_many_cases_values_or_rows_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="at most 100000"):
        load_manifest(write_manifest(tmp_path / "a.json", *[{}] * (manifest.MAX_CASES + 1)))
    monkeypatch.setattr(files, "MAX_VALUES", 1000)
    with pytest.raises(InputError, match="1,000 values"):
        load_manifest(tmp_path / "a.json")
    monkeypatch.setattr(user_tables, "MAX_ROWS", 5)
    for ending in "\r\n":
        (tmp_path / "a.csv").write_text(ending.join("a123456") + ending)
        with pytest.raises(InputError, match="5 rows"):
            read_table(tmp_path / "a.csv", {"a": ()})


@pytest.mark.parametrize("read", [*VIDEO_READERS, read_image, load_manifest, lambda path: read_table(path, {})])
def test_a_pipe_is_refused_and_not_waited_for(tmp_path, read):
    os.mkfifo(tmp_path / "a.mp4")
    with pytest.raises(HarnessError, match="pipe or a device"):
        read(tmp_path / "a.mp4")


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize(("limit", "value"), [("MAX_FRAMES", 20), ("MAX_SECONDS", 1)])
def test_a_long_video_is_refused_before_a_frame_is_decoded(tmp_path, monkeypatch, name, limit, value):
    monkeypatch.setattr(container, limit, value)
    monkeypatch.delattr(video, "_pictures")
    with pytest.raises(RolloutError, match="longer than the limit"):
        read_video(encode(tmp_path / name, blank(40)))


def test_a_size_that_changes_in_mid_stream_is_held_to_the_limit(tmp_path, monkeypatch):
    small, large = (encode(tmp_path / f"{side}.ts", blank(100, side, side)).read_bytes() for side in (32, 64))
    (path := tmp_path / "both.ts").write_bytes(small * 2 + large)
    assert len(read_video(path)) == 300
    monkeypatch.setattr(container, "MAX_PIXELS", 50 * 50)
    with pytest.raises(RolloutError, match="64×64"):
        read_video(path)


def test_a_codec_with_no_decoder_is_named(tmp_path):
    path = encode(tmp_path / "a.avi", blank(4), codec="mpeg4")
    path.write_bytes(path.read_bytes().replace(b"FMP4", b"ZZZZ").replace(b"\0\0\1", b"\7\7\7"))
    with pytest.raises(RolloutError, match="can't decode"):
        read_video(path)


def test_a_huge_file_or_rate_is_refused_unread(tmp_path):
    (folder := tmp_path / "model").mkdir()
    with (folder / "a.mp4").open("wb") as file:
        file.truncate(rollouts.MAX_BYTES + 1)
    (folder / "a.json").write_text('{"fps": "1e999999999"}')
    (rollout,) = find_rollouts(tmp_path, [Case(case_id="a")]).rollouts["model"]["a"]
    with pytest.raises(RolloutError, match="64 GiB"):
        rollout.digest()
    with pytest.raises(RolloutError, match="expected a rate"):
        rollout.frame_rate()


@pytest.mark.parametrize("read", VIDEO_READERS)
def test_a_playlist_opens_no_other_file_or_url(tmp_path, read):
    real = encode(tmp_path / "real.ts", blank(8))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        lists = {
            "file.m3u8": playlist.format(real),
            "url.m3u8": playlist.format(f"http://127.0.0.1:{server.getsockname()[1]}/real.ts"),
            "concat.mp4": "ffconcat version 1.0\nfile real.ts\n",
        }
        for name, text in lists.items():
            (tmp_path / name).write_text(text)
            with pytest.raises(HarnessError, match="not a video"):
                read(tmp_path / name)
        with pytest.raises(BlockingIOError):
            server.accept()
    for name in ("file.m3u8", "concat.mp4"):  # FFmpeg, left to itself, does follow them.
        with av.open(tmp_path / name) as followed:
            assert next(followed.decode()).width == 48


class Payload:
    def __init__(self, mark):
        self.mark = mark

    def __reduce__(self):
        return os.mkdir, (str(self.mark),)


@pytest.mark.parametrize(
    ("tool", "backend", "load", "name", "cause"),
    [
        ("flow", "raft", Raft, "a.pth", "holds code"),
        ("detection", "yolo", Yolo, "a.pt", "outside the supported"),
        ("detection", "yolo", Yolo, "a.torchscript", "must be a .pt"),
    ],
)
def test_weights_run_no_pickled_code(tmp_path, tool, backend, load, name, cause):
    import torch

    if backend == "yolo" and not find_spec("ultralytics"):
        pytest.skip("the yolo extra is not installed")
    torch.save({"model": Payload(tmp_path / "ran")}, tmp_path / name)
    (tmp_path / "plan.toml").write_text(f'[tools.{tool}]\nbackend = "{backend}"\nmodel = "./{name}"')
    models = Models(read_plan(tmp_path / "plan.toml").tools, "cpu")
    with pytest.raises(ToolError, match=cause), models.use(tool, load):
        pass
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("rows", "text", "cause"), [(2_000_000, "x", "1,000,000 rows"), (5000, "x" * 1000, "1 MiB")], ids=["rows", "text"]
)
def test_a_parquet_file_that_expands_is_refused(tmp_path, monkeypatch, rows, text, cause):
    import pyarrow.parquet

    monkeypatch.setattr(records, "MAX_DOCUMENT_BYTES", 2**20)
    pyarrow.parquet.write_table(pyarrow.table({"id": pyarrow.repeat(text, rows)}), path := tmp_path / "a.parquet")
    assert path.stat().st_size < 2**15
    with pytest.raises(InputError, match=cause):
        records.read_records(path, ["id"], ["answer"])


def test_a_long_list_of_wrong_entries_is_refused_at_the_first(tmp_path):
    manifest = write_manifest(tmp_path / "m.json", {"case_id": "a", "non_model_facing": {"stable_anchors": [None] * 9}})
    with pytest.raises(InputError, match=r"stable_anchors\.0: Input should be a valid string$"):
        load_manifest(manifest)
