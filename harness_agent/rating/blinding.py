"""Copies of videos for a blind test: nothing in a file names its maker, and neither is shown at a disadvantage."""

import io
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
from av.bitstream import BitStreamFilterContext

from harness_agent.container import open_video
from harness_agent.errors import InputError, RolloutError
from harness_agent.evidence import VideoFacts
from harness_agent.playback import playable
from harness_agent.video import read_video


def blind_copies(videos: Sequence[tuple[Path, VideoFacts]]) -> list[tuple[str, bytes]]:
    """A suffix and content for each of a run's playable copies. If one is only a small preview, all become previews."""
    try:
        previews = [_pixels(path) < facts.width * facts.height for path, facts in videos]
        return [
            playable(None, read_video(path)) if any(previews) and not preview else (path.suffix, _picture_only(path))
            for (path, _), preview in zip(videos, previews, strict=True)
        ]
    except (RolloutError, ValueError) as error:  # The second, for a codec that its suffix rules out.
        folders = " or ".join(str(path.parent) for path, _ in videos)
        raise InputError(f"{folders}: {error}; evaluate it again") from error


def _pixels(path: Path) -> int:
    with open_video(path) as (_, video):
        return video.width * video.height


def _picture_only(path: Path) -> bytes:
    """The same frames, without the tags, or the sound, which few models make."""
    copy = io.BytesIO()
    with open_video(path) as (source, video), av.open(copy, "w", path.suffix.removeprefix(".")) as target:
        stream = target.add_stream_from_template(video)
        # Some services sign the H.264 stream itself, in its units of type 6 (supplemental information).
        rule = "filter_units=remove_types=6" if video.codec_context.name == "h264" else "null"
        unsigned = BitStreamFilterContext(rule, video)
        for given in source.demux(video):
            for packet in unsigned.filter(given if given.size else None):
                packet.stream, packet.time_base = stream, cast(Fraction, video.time_base)
                target.mux(packet)
    return copy.getvalue()
