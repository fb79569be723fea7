"""Decoding: one pass over a video or a folder of frames, straight to a `Clip`."""

import warnings
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
from av.video.reformatter import VideoReformatter

from harness_agent.arrays import Image, Spool
from harness_agent.clip import DETAIL_RATE, Clip, working_size
from harness_agent.container import (
    MAX_ASPECT,
    MAX_PIXELS,
    check_length,
    check_size,
    may_be_long,
    open_video,
    refuse_if_long,
)
from harness_agent.errors import RolloutError
from harness_agent.files import open_file

MAX_IMAGE_PIXELS = 120 * 10**6
_NATIVE_CROP = 384
_SHOWN_SIDE = 640
_INDEXED = ("mov,", "matroska,")
_WORTH_A_SEEK = 5.0


class Picture(NamedTuple):
    frame: av.VideoFrame
    time: float
    pixel_aspect: float = 1.0


def read_video(path: Path) -> Clip:
    with open_video(path) as (container, stream):
        if not may_be_long(container, stream):
            return _collect(_pictures(container, stream))
    refuse_if_long(path)
    with open_video(path) as (container, stream):
        return _collect(_pictures(container, stream))


def frame_times(path: Path) -> list[float]:
    """Of every frame, however long the video. Where the container has an index, nothing is decoded."""
    with open_video(path) as (container, stream):
        packets = container.demux(stream) if container.format.name.startswith(_INDEXED) else ()
        stamps = [p.pts * p.time_base for p in packets if p.pts is not None and not p.is_discard]
    if not (times := sorted(map(float, stamps)) or [picture.time for picture in _decode(path)]):
        raise RolloutError(f"{path.name} has no frames")
    return times


def frames_at(path: Path, times: Iterable[float]) -> Iterator[Image]:
    """Upright RGB frames with square pixels, at ascending `frame_times`. Long gaps are skipped, not decoded."""
    with open_video(path) as (container, _):
        seeks = container.format.name.startswith(_INDEXED)
    with ExitStack() as decoding:
        picture = None
        for time in times:
            if picture is None or (seeks and time - picture.time > _WORTH_A_SEEK):
                decoding.close()
                # A second early, because the frames just before a key frame may depend on the previous one.
                pictures = decoding.enter_context(closing(_decode(path, time - 1 if seeks and time > 2 else None)))
                picture = next(pictures, picture)
            while picture and picture.time < time - 1e-4 and (following := next(pictures, None)):
                picture = following
            if picture is None:
                raise RolloutError(f"{path.name} is damaged at {time:.1f} s")
            yield _upright(picture)


def read_whole(path: Path) -> tuple["map[Image]", int]:
    """Upright RGB frames at their own size, one by one, and their average rate."""
    clip = read_video(path)
    return map(_upright, _decode(path)), max(1, round((len(clip) - 1) / max(clip.duration, 1e-3)))


def _upright(picture: Picture) -> Image:
    frame = picture.frame
    rgb = frame.to_ndarray(width=round(frame.width * picture.pixel_aspect), format="rgb24", threads=1)
    return np.ascontiguousarray(np.rot90(rgb, round(frame.rotation / 90)))


def read_frames(paths: Sequence[Path], fps: float) -> Clip:
    check_length(len(paths), len(paths) / fps)
    return clip_from_arrays((read_image(path, MAX_PIXELS) for path in paths), fps)


def clip_from_arrays(frames: Iterable[Image], fps: float) -> Clip:
    return _collect(
        Picture(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24"), index / fps)
        for index, frame in enumerate(frames)
    )


def read_image(path: Path, most_pixels: int = MAX_IMAGE_PIXELS) -> Image:
    """An upright RGB image."""
    limits = f"the limits are {most_pixels // 10**6} megapixels, and sides in a ratio of {MAX_ASPECT} to 1"
    try:
        with (
            warnings.catch_warnings(action="ignore", category=PIL.Image.DecompressionBombWarning),
            open_file(path) as file,
            PIL.Image.open(file, formats=["PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF"]) as image,
        ):
            if image.width * image.height > most_pixels or max(image.size) > MAX_ASPECT * min(image.size):
                raise RolloutError(f"{path.name} is {image.width}×{image.height}; {limits}")
            if image.mode in ("F", "I"):
                raise RolloutError(f"{path.name} has 32-bit values, whose range is unknown; save it with 8 or 16")
            PIL.ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I;16"):  # Pillow would clip these to white.
                return np.asarray(PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8)).convert("RGB"))
            return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    except PIL.Image.DecompressionBombError as error:
        raise RolloutError(f"{path.name} is too large; {limits}") from error
    except PIL.UnidentifiedImageError as error:
        raise RolloutError(f"{path.name} is not a readable image (PNG, JPEG, WebP, BMP, TIFF or GIF)") from error
    except (OSError, ValueError, SyntaxError, TypeError) as error:  # Pillow raises all of these for a damaged file.
        raise RolloutError(f"{path.name} is not a readable image: {error}") from error


def as_jpeg(image: Image, quality: int = 88) -> bytes:
    """An RGB image, shrunk if need be, to show to a judge or to keep with a tree."""
    if (shrink := _SHOWN_SIDE / max(image.shape[:2])) < 1:
        image = cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    return bytes(cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1])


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


def _decode(path: Path, start: float | None = None) -> Generator[Picture, None, None]:
    """From the beginning, or from the last key frame before `start`."""
    with open_video(path) as (container, stream):
        if start is not None and stream.time_base:
            container.seek(int(start / stream.time_base), stream=stream)
        yield from _pictures(container, stream)


def _pictures(container: av.container.InputContainer, stream: av.VideoStream) -> Iterator[Picture]:
    period, time, pixel_aspect = 1 / float(stream.guessed_rate or 24), None, float(stream.sample_aspect_ratio or 1)
    for frame in container.decode(stream):
        if frame.is_corrupt:
            raise RolloutError(f"is damaged at {frame.time or 0:.1f} s")
        check_size(frame.width, frame.height, pixel_aspect)  # It may change in mid-stream.
        # Some containers give frames no stamp, or give stamps in decoding order.
        expected = 0.0 if time is None else time + period
        time = frame.time if frame.pts is not None and (time is None or frame.time > time) else expected
        yield Picture(frame, time, pixel_aspect)


class _Scaler:
    """Turns decoded frames into upright arrays, at the sizes set by the first."""

    def __init__(self, first: Picture) -> None:
        frame = first.frame
        check_size(frame.width, frame.height)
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
        check_length(len(stamps), stamps[-1])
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
