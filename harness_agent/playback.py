"""A copy of a rollout that browsers play, on the same clock as its Evidence Tree."""

import io
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from harness_agent.clip import Clip
from harness_agent.container import open_video
from harness_agent.rollouts import Rollout

MAX_BYTES = 8 * 2**20
"""A larger file gets a preview, so that a run stays small enough to send."""
_PREVIEW_RATE, _PREVIEW_FRAMES = 30, 6000
_TICK = Fraction(1, 90_000)
# By suffix: the demuxer, and the video and audio codecs that every current browser takes in it.
_PLAYED = {".mp4": ("mov", {"h264"}, {"aac"}), ".webm": ("matroska", {"vp8", "vp9"}, {"opus", "vorbis"})}
_UNPLAYED_PROFILES = ("High 10", "High 4:")


def playable(rollout: Rollout | None, clip: Clip) -> tuple[str, bytes]:
    """A suffix and a video: the user's own file where it will do, and otherwise a small H.264 preview of `clip`."""
    if rollout and _plays_as_it_is(rollout.path, clip):
        return rollout.path.suffix.lower(), rollout.path.read_bytes()
    return ".mp4", _preview(clip)


def _plays_as_it_is(path: Path, clip: Clip) -> bool:
    if path.suffix.lower() not in _PLAYED or not path.is_file() or path.stat().st_size > MAX_BYTES:
        return False
    demuxer, video_codecs, audio_codecs = _PLAYED[path.suffix.lower()]
    with open_video(path) as (container, video):
        return (
            container.format.name.startswith(demuxer)
            and len(container.streams.video) == 1
            and all(stream.codec_context for stream in container.streams.audio)
            and video.codec_context.name in video_codecs
            and video.codec_context.pix_fmt in ("yuv420p", "yuvj420p")
            and not (video.profile or "").startswith(_UNPLAYED_PROFILES)
            and all(audio.codec_context.name in audio_codecs for audio in container.streams.audio)
            # The tree counts from the first frame, and a browser from the container's zero.
            and video.start_time == 0
            and (container.duration or 0) / av.time_base >= clip.duration
        )


def _preview(clip: Clip) -> bytes:
    seconds = clip.duration + clip.period
    slots = np.floor((clip.stamps + 0.002) * min(_PREVIEW_RATE, _PREVIEW_FRAMES / seconds))
    kept = np.union1d(np.unique(slots, return_index=True)[1], [len(clip) - 1])
    ticks = np.round(np.append(clip.stamps[kept], seconds) / float(_TICK)).astype(int).tolist()
    lengths = dict(zip(ticks, np.diff(ticks).tolist(), strict=False))
    ceiling = str(round(min(4e6, 0.9 * 8 * MAX_BYTES / (seconds + 1))))  # Bits a second; the buffer adds a second.
    options = {"crf": "21", "maxrate": ceiling, "bufsize": ceiling, "preset": "superfast", "threads": "1"}
    # Browsers guess the colours of an untagged video. Short groups of frames keep seeking quick.
    options |= {"colorspace": "smpte170m", "color_range": "tv", "bf": "0", "g": "48"}
    file = io.BytesIO()
    with av.open(file, "w", "mp4") as container:
        stream = container.add_stream("libx264", max(1, round(len(kept) / seconds)), options=options)
        stream.width, stream.height = clip.size
        stream.codec_context.time_base = stream.time_base = _TICK

        def write(frame: av.VideoFrame | None) -> None:
            for packet in stream.encode(frame):
                packet.duration = lengths[packet.pts or 0]
                container.mux(packet)

        for index, tick in zip(kept.tolist(), ticks, strict=False):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(clip.frames[index]), "rgb24")
            frame.pts, frame.time_base = tick, _TICK
            write(frame)
        write(None)
    return file.getvalue()
