"""Videos of a given size and length, made from one that is at hand."""

from pathlib import Path

import av
import cv2

from harness_agent.video import read_whole, write_video


def resized(source: Path, target: Path, size: tuple[int, int], there_and_back: bool = False) -> Path:
    frames, fps = read_whole(source)
    scaled = [cv2.resize(frame, size, interpolation=cv2.INTER_CUBIC) for frame in frames]
    write_video(target, scaled + scaled[-2:0:-1] * there_and_back, fps)
    return target


def looped(source: Path, target: Path, seconds: float) -> Path:
    """The same packets again and again, which takes no encoding."""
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
    return target
