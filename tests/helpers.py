"""Small inputs that several test files make."""

import json
from fractions import Fraction
from functools import cache

import av
import numpy as np

from harness_agent.simulator.journeys import journey
from harness_agent.taxonomy import Family


@cache
def short_walk():
    """Two and a half seconds of a faithful rollout."""
    return journey(2, Family.EXPLORATORY, ["W", "left"])


def encode(
    path, frames, fps=16, codec="libx264", pixels="yuv420p", stamps=None, options=None, prepare=None, muxer=None
):
    """Write a video with PyAV. `stamps` are in milliseconds, and `prepare` may adjust the stream."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", options=muxer) as container:
        stream = container.add_stream(codec, fps, options=options or {})
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = pixels
        if stamps is not None:
            stream.codec_context.time_base = stream.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for index, array in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(array), "rgb24")
            if stamps is not None:
                frame.pts, frame.time_base = stamps[index], Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_manifest(path, *cases):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"schema_version": "harnesseval.case_manifest", "cases": list(cases)}, indent=1))
    return path


def route_case(case_id, *keys, family="exploratory_transition", **fields):
    chunks = [
        {"chunk_id": f"c{n:02}", "actions": [{"type": "navigation", "action": key}]} for n, key in enumerate(keys, 1)
    ]
    return {
        "case_id": case_id,
        "taxonomy": {"probe_family": family},
        "interaction": {"action": {"chunks": chunks}},
    } | fields
