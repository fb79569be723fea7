"""The only place that opens a video for reading, and the limits that a video is held to."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import av

from harness_agent.errors import RolloutError
from harness_agent.files import open_file

MAX_FRAMES = 60_000
MAX_SECONDS = 30 * 60
MAX_PIXELS = 8192 * 4320
MAX_ASPECT = 8
# The decoder's own check comes before it allocates. It counts padded rows, hence the margin.
_DECODER_OPTIONS = {"max_pixels": str(MAX_PIXELS * 9 // 8)}
_OPTIONS = _DECODER_OPTIONS | {
    # Playlists and concat scripts are left out, and no protocol is allowed, so that nothing else is ever opened.
    "format_whitelist": "mov,matroska,avi,gif,apng,mpegts,mpeg,flv,ogg,asf,ivf,yuv4mpegpipe,mxf,nut,m4v,"
    "mp3,wav,flac,aac",
    "protocol_whitelist": "none",
    "max_streams": "64",
}


@contextmanager
def open_video(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    """Whatever goes wrong with the file, here or while the caller decodes it, is a RolloutError that names it."""
    try:
        with open_file(path) as file:
            _check_whole(file)
            with av.open(file, "r", options=_OPTIONS, metadata_errors="replace") as container:
                yield container, _picture_stream(container)
    except av.FFmpegError as error:
        causes = "is truncated, damaged, larger than 8K or not a video"
        raise RolloutError(f"{path.name} {causes}: {error.strerror}") from error
    except OSError as error:
        if error.filename != str(path):  # Such as the caller's disk filling up.
            raise
        raise RolloutError(f"{path.name} can't be read: {error.strerror}") from error
    except RolloutError as error:
        raise RolloutError(f"{path.name} {error}") from error


def _picture_stream(container: av.container.InputContainer) -> av.VideoStream:
    streams = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
    if not streams:
        raise RolloutError("has no video stream" + (", only audio" if container.streams.audio else ""))
    if not (stream := streams[0]).codec_context:
        raise RolloutError("is in a codec that FFmpeg can't decode; convert it to H.264")
    check_size(stream.width, stream.height, float(stream.sample_aspect_ratio or 1))
    stream.codec_context.options = dict(_DECODER_OPTIONS)
    stream.thread_count = 1  # Workers are the unit of parallelism, and frame threads hide decoding errors.
    return stream


def check_size(width: int, height: int, pixel_aspect: float = 1) -> None:
    shown = round(width * pixel_aspect)
    for across in (width, shown):
        if across * height > MAX_PIXELS or max(across, height) > MAX_ASPECT * min(across, height):
            raise RolloutError(f"is {across}×{height}; the limits are 8K, and sides in a ratio of {MAX_ASPECT} to 1")


def check_length(frames: int, seconds: float) -> None:
    if frames > MAX_FRAMES or seconds > MAX_SECONDS:
        raise RolloutError(f"is longer than the limit of {MAX_SECONDS // 60} minutes or {MAX_FRAMES:,} frames")


def refuse_if_long(path: Path) -> None:
    """Counts packets, which takes a moment where decoding up to the limit takes minutes."""
    with open_video(path) as (container, stream):
        packets, first = (packet for packet in container.demux(stream) if packet.size and not packet.is_discard), None
        for count, packet in enumerate(packets, 1):
            first = packet.pts if first is None else first
            check_length(count, float(((packet.pts or 0) - (first or 0)) * (packet.time_base or 0)))


def may_be_long(container: av.container.InputContainer, stream: av.VideoStream) -> bool:
    """Headers overstate, so one that claims too much, or nothing, is only a reason to count."""
    seconds = (container.duration or 0) / av.time_base
    return not 0 < seconds <= MAX_SECONDS or max(stream.frames, seconds * (stream.guessed_rate or 0)) > MAX_FRAMES


def _check_whole(file: BinaryIO) -> None:
    """A cut-off file often decodes without error, and frame counts lie. Its declared length in bytes doesn't."""
    head, size = file.read(128), os.fstat(file.fileno()).st_size
    if not head:
        raise RolloutError("is empty")
    declared = 0
    if head[4:8] == b"ftyp":
        while declared + 8 <= size:
            file.seek(declared)
            length, kind, long_length = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
            if (length := long_length if length == 1 else length) < 8 or not kind.isalnum():
                break
            declared += length
    elif head[:4] == b"RIFF" and head[4:8] != b"\xff" * 4:
        declared = 8 + int.from_bytes(head[4:8], "little")
    elif head[:4] == b"\x1a\x45\xdf\xa3" and (at := head.find(b"\x18\x53\x80\x67\x01")) > 0:
        length = int.from_bytes(head[at + 5 : at + 12])
        declared = 0 if length == 2**56 - 1 else at + 12 + length  # A live recording declares no length.
    elif head[:3] == b"GIF":
        file.seek(max(0, size - 2))
        declared = size + (file.read(2) != b"\0;")
    if declared > size:
        raise RolloutError(f"is truncated: it stops after {size:,} bytes, before its declared end")
    file.seek(0)
