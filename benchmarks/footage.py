"""Videos of a given size and length, made from one that is at hand."""

from multiprocessing import get_context
from pathlib import Path

import av
import cv2

from harness_agent.video import read_whole, write_video


def resized(source: Path, target: Path, size: tuple[int, int], there_and_back: bool = False) -> Path:
    """In a process of its own, since a command is charged with the peak memory of whoever starts it."""
    with get_context("fork").Pool(1) as pool:
        pool.apply(_resize, (source, target, size, there_and_back))
    return target


def _resize(source: Path, target: Path, size: tuple[int, int], there_and_back: bool) -> None:
    frames, fps = read_whole(source)
    order = [*frames]
    order += order[-2:0:-1] * there_and_back
    write_video(target, (cv2.resize(frame, size, interpolation=cv2.INTER_CUBIC) for frame in order), fps)


def looped(source: Path, target: Path, seconds: float) -> float:
    """The same packets again and again, which takes no encoding. Gives the length that it comes to."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with av.open(source) as original, av.open(target, "w") as copy:
        stream, offset = original.streams.video[0], 0
        added = copy.add_stream_from_template(stream)
        assert stream.duration and stream.time_base
        while offset * stream.time_base < seconds:
            original.seek(0)
            for packet in original.demux(stream):
                if packet.dts is not None and packet.pts is not None:
                    packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, added
                    copy.mux(packet)
            offset += stream.duration
        return float(offset * stream.time_base)
