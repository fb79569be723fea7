"""Decoding: one pass over a video or a folder of frames, straight to a `Clip`."""

import struct
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import av
import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
from av.video.reformatter import VideoReformatter

from harness_agent.arrays import Image, Spool
from harness_agent.clip import DETAIL_RATE, Clip, working_size
from harness_agent.errors import RolloutError

MAX_FRAMES = 60_000
MAX_SECONDS = 30 * 60
MAX_PIXELS = 8192 * 4320
MAX_ASPECT = 8
_NATIVE_CROP = 384
_INDEXED = ("mov,", "matroska,")
_WORTH_A_SEEK = 5.0
# Playlists and concat scripts are left out: they make the decoder open other files and URLs.
_CONTAINERS = "mov,matroska,avi,gif,apng,mpegts,mpeg,flv,ogg,asf,ivf,yuv4mpegpipe,mxf,nut,m4v,mp3,wav,flac,aac"


class Picture(NamedTuple):
    frame: av.VideoFrame
    time: float
    pixel_aspect: float = 1.0


def read_video(path: Path) -> Clip:
    with _opened(path) as file:
        return _collect(_decode(file))


def frame_times(path: Path) -> list[float]:
    """Of every frame, however long the video. Where the container has an index, nothing is decoded."""
    with _opened(path) as file:
        with _video_stream(file) as (container, stream):
            packets = container.demux(stream) if container.format.name.startswith(_INDEXED) else ()
            stamps = [p.pts * p.time_base for p in packets if p.pts is not None and not p.is_discard]
        if not (times := sorted(map(float, stamps)) or [picture.time for picture in _decode(file)]):
            raise RolloutError("has no frames")
        return times


def frames_at(path: Path, times: Iterable[float]) -> Iterator[Image]:
    """Upright RGB frames with square pixels, at ascending `frame_times`. Long gaps are skipped, not decoded."""
    with _opened(path) as file, ExitStack() as decoding:
        with _video_stream(file) as (container, _):
            seeks = container.format.name.startswith(_INDEXED)
        picture = None
        for time in times:
            if picture is None or (seeks and time - picture.time > _WORTH_A_SEEK):
                decoding.close()
                # A second early, because the frames just before a key frame may depend on the previous one.
                pictures = decoding.enter_context(closing(_decode(file, time - 1 if seeks and time > 2 else None)))
                picture = next(pictures, picture)
            while picture and picture.time < time - 1e-4 and (following := next(pictures, None)):
                picture = following
            if picture is None:
                raise RolloutError(f"is damaged at {time:.1f} s")
            frame = picture.frame
            rgb = frame.to_ndarray(width=round(frame.width * picture.pixel_aspect), format="rgb24", threads=1)
            yield np.ascontiguousarray(np.rot90(rgb, round(frame.rotation / 90)))


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            _check_whole(file, path.stat().st_size)
            yield file
    except av.FFmpegError as error:
        raise RolloutError(f"{path.name} is truncated, damaged or not a video: {error.strerror}") from error
    except RolloutError as error:
        raise RolloutError(f"{path.name} {error}") from error


def read_whole(path: Path) -> tuple["map[Image]", int]:
    """Upright RGB frames at their own size, one by one, and their average rate."""
    clip = read_video(path)

    def pictures() -> Iterator[Picture]:
        with path.open("rb") as file:
            yield from _decode(file)

    def upright(picture: Picture) -> Image:
        return np.ascontiguousarray(
            np.rot90(picture.frame.to_ndarray(format="rgb24"), round(picture.frame.rotation / 90))
        )

    return map(upright, pictures()), max(1, round((len(clip) - 1) / max(clip.duration, 1e-3)))


def read_frames(paths: Sequence[Path], fps: float) -> Clip:
    _check_length(len(paths), len(paths) / fps)
    return clip_from_arrays(map(read_image, paths), fps)


def clip_from_arrays(frames: Iterable[Image], fps: float) -> Clip:
    return _collect(
        Picture(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24"), index / fps)
        for index, frame in enumerate(frames)
    )


def read_image(path: Path) -> Image:
    """An upright RGB image."""
    try:
        with PIL.Image.open(path, formats=["PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF"]) as image:
            upright = PIL.ImageOps.exif_transpose(image)
            if upright.mode.startswith("I;16"):  # Pillow would clip these to white.
                upright = PIL.Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            return np.asarray(upright.convert("RGB"))
    except (OSError, PIL.Image.DecompressionBombError) as error:
        raise RolloutError(f"{path.name} is not a readable image: {error}") from error


def write_video(path: Path, frames: Iterable[Image], fps: int) -> None:
    """Save RGB frames as H.264."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", fps, options={"crf": "18", "preset": "superfast", "threads": "1"})
        for index, frame in enumerate(frames):
            if index == 0:
                stream.height, stream.width = (side // 2 * 2 for side in frame.shape[:2])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24")))
        container.mux(stream.encode())


@contextmanager
def _video_stream(file: BinaryIO) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    file.seek(0)
    with av.open(file, "r", options={"format_whitelist": _CONTAINERS}, metadata_errors="replace") as container:
        streams = [s for s in container.streams.video if not s.disposition & av.stream.Disposition.attached_pic]
        if not streams:
            raise RolloutError("has no video stream" + (", only audio" if container.streams.audio else ""))
        stream = streams[0]
        _check_size(stream.width, stream.height)
        stream.thread_count = 1  # Workers are the unit of parallelism, and frame threads hide decoding errors.
        yield container, stream


def _decode(file: BinaryIO, start: float | None = None) -> Generator[Picture, None, None]:
    """From the beginning, or from the last key frame before `start`."""
    with _video_stream(file) as (container, stream):
        if start is not None and stream.time_base:
            container.seek(int(start / stream.time_base), stream=stream)
        period, time = 1 / float(stream.guessed_rate or 24), None
        for frame in container.decode(stream):
            if frame.is_corrupt:
                raise RolloutError(f"is damaged at {frame.time or 0:.1f} s")
            # Some containers give frames no stamp, or give stamps in decoding order.
            expected = 0.0 if time is None else time + period
            time = frame.time if frame.pts is not None and (time is None or frame.time > time) else expected
            yield Picture(frame, time, float(stream.sample_aspect_ratio or 1))


def _check_whole(file: BinaryIO, size: int) -> None:
    """A cut-off file often decodes without error, and frame counts lie. Its declared length in bytes doesn't."""
    head = file.read(128)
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


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_ASPECT * min(width, height):
        raise RolloutError(f"is {width}×{height}; the limits are 8K, and sides in a ratio of {MAX_ASPECT} to 1")


def _check_length(frames: int, seconds: float) -> None:
    if frames > MAX_FRAMES or seconds > MAX_SECONDS:
        raise RolloutError(f"is longer than the limit of {MAX_SECONDS // 60} minutes or {MAX_FRAMES:,} frames")


class _Scaler:
    """Turns decoded frames into upright arrays, at the sizes set by the first."""

    def __init__(self, first: Picture) -> None:
        frame = first.frame
        _check_size(frame.width, frame.height)
        self.turns = round(frame.rotation / 90) % 4
        self.stored_size = frame.width, frame.height
        self.native_size = self.stored_size[::-1] if self.turns % 2 else self.stored_size
        self._width, self._height = working_size(frame.width * first.pixel_aspect / frame.height)
        # One for each kind of result, since a reformatter rebuilds its filters whenever that changes.
        self._reformatters: dict[tuple[int, int, str], VideoReformatter] = defaultdict(VideoReformatter)

    def _as(self, frame: av.VideoFrame, size: tuple[int, int], pixels: str) -> av.VideoFrame:
        method = "AREA" if size[0] <= frame.width else "BICUBIC"
        return self._reformatters[*size, pixels].reformat(frame, *size, pixels, interpolation=method, threads=1)

    def rgb(self, frame: av.VideoFrame, scale: int) -> Image:
        size = self._width * scale, self._height * scale
        return np.ascontiguousarray(np.rot90(self._as(frame, size, "rgb24").to_ndarray(), self.turns))

    def native_crop(self, frame: av.VideoFrame) -> Image:
        gray = self._as(frame, self.stored_size, "gray").to_ndarray()
        top, left = (max(0, side - _NATIVE_CROP) // 32 * 16 for side in gray.shape)
        return np.array(gray[top : top + _NATIVE_CROP, left : left + _NATIVE_CROP], np.uint8)


def _collect(pictures: Iterable[Picture]) -> Clip:
    frames, details, crops = Spool(), Spool(), Spool()
    stamps: list[float] = []
    change: list[float] = []
    detail_indices: list[int] = []

    def keep_detail(frame: av.VideoFrame) -> None:
        details.append(scaler.rgb(frame, 2))
        crops.append(scaler.native_crop(frame))
        detail_indices.append(len(frames) - 1)

    previous = None
    for picture in pictures:
        if previous is None:
            scaler, origin = _Scaler(picture), picture.time
        stamps.append(picture.time - origin)
        _check_length(len(stamps), stamps[-1])
        rgb = scaler.rgb(picture.frame, 1)
        frames.append(rgb)
        # Halving averages out the grain that compression leaves on a repeated frame.
        small = cv2.pyrDown(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32))
        change.append(0.0 if previous is None else float(cv2.meanStdDev(small - previous)[1].item()))
        previous = small
        if not detail_indices or stamps[-1] - stamps[detail_indices[-1]] >= 0.92 / DETAIL_RATE:
            keep_detail(picture.frame)
    if not stamps:
        raise RolloutError("has no frames")
    if detail_indices[-1] != len(frames) - 1:
        keep_detail(picture.frame)
    return Clip(
        frames, np.array(stamps), np.array(change), details, crops, np.array(detail_indices), scaler.native_size
    )
