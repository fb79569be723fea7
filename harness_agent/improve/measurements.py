"""The fixed vocabulary that a skill written as data is built from: one series through time for each name."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from harness_agent.arrays import Array
from harness_agent.skill import Context
from harness_agent.tools.camera import AXES, camera_track
from harness_agent.tools.change import scene_change
from harness_agent.tools.flow import optical_flow
from harness_agent.tools.picture import picture_quality
from harness_agent.tools.rhythm import frame_holds, frame_light
from harness_agent.tools.rigidity import scene_strain, surface_wobble
from harness_agent.tools.smoothness import smoothness
from harness_agent.tools.surfaces import colour_drift
from harness_agent.tools.workbench import Measurement


class Reading(NamedTuple):
    times: Array
    values: Array
    confidence: float


class Measure(NamedTuple):
    meaning: str
    tool: Callable[..., Measurement]
    times: Callable[[Any, Context], Array]
    values: Callable[[Any], Array]

    def read(self, ctx: Context) -> Reading:
        result = ctx.call(self.tool)
        return Reading(self.times(result, ctx), self.values(result), result.confidence)


def _own(result: Any, ctx: Context) -> Array:
    return result.times


def _frames(result: Any, ctx: Context) -> Array:
    return ctx.clip.stamps


def _samples(result: Any, ctx: Context) -> Array:
    return ctx.call(optical_flow).times


def _steps(result: Any, ctx: Context) -> Array:
    return ctx.call(optical_flow).times[:-1]


def _camera(axis: str, meaning: str) -> Measure:
    def so_far(track: Any) -> Array:
        return np.cumsum([0, *track.moves[:, AXES.index(axis)]])

    return Measure(f"frame widths; how far the camera has {meaning} since the start", camera_track, _own, so_far)


# fmt: off
MEASURES = {
    "travel_forward": _camera("forward", "moved forward (back is negative)"),
    "travel_right": _camera("sideways", "stepped right (left is negative)"),
    "turn_right": _camera("yaw", "turned right (left is negative)"),
    "tilt_up": _camera("pitch", "tilted up (down is negative)"),
    "roll": _camera("roll", "rolled, either way"),
    "view_shift": Measure("frame widths; how far the view is from the opening one", camera_track,
                          _own, lambda track: track.displacement(0)),
    "speed": Measure("diagonals a second; how fast the picture moves", optical_flow,
                     _steps, lambda flow: flow.speed),
    "shake": Measure("diagonals; how far a step strays from a steady course", smoothness,
                     _steps, lambda smooth: smooth.stray),
    "warping": Measure("share of the frame; change that no motion explains", smoothness,
                       _steps, lambda smooth: smooth.unexplained),
    "flow_break": Measure("share; what the flow was following and loses at once, near 1 at a cut", smoothness,
                          _steps, lambda smooth: smooth.broken),
    "hold": Measure("seconds; how long one picture stays on show", frame_holds,
                    lambda holds, _: holds.starts, lambda holds: holds.seconds),
    "light_swing": Measure("share of the brightness; quick rises and falls of the light", frame_light,
                           _frames, lambda light: light.swing),
    "colour_shift": Measure("L*a*b* units; how far the same surfaces have changed colour", colour_drift,
                            _samples, lambda drift: np.linalg.norm(drift.shift, axis=1)),
    "edge_width": Measure("diagonals; the blur radius of the strongest edges", picture_quality,
                          _own, lambda picture: picture.edge_width),
    "edge_widening": Measure("ratio; the same over that of the first frame", picture_quality,
                             _own, lambda picture: picture.edge_width / picture.edge_width[0]),
    "noise": Measure("grey levels; grain", picture_quality,
                     _own, lambda picture: picture.noise),
    "blocking": Measure("grey levels; seams on a regular grid", picture_quality,
                        _own, lambda picture: picture.blocking),
    "clipped": Measure("share of the frame; pure black or white", picture_quality,
                       _own, lambda picture: picture.crushed + picture.blown),
    "texture": Measure("share of the frame; what shows any structure", picture_quality,
                       _own, lambda picture: picture.texture),
    "changed_area": Measure("share of the frame; what differs from the first frame, under a fixed camera", scene_change,
                            _own, lambda change: change.area),
    "change_step": Measure("share of the frame; what differs from a moment before, under a fixed camera", scene_change,
                           _own, lambda change: change.step),
    "strain": Measure("diagonals a second; how far the scene departs from a rigid one", scene_strain,
                      lambda strain, _: strain.spans[:, 0], lambda strain: strain.errors),
    "wobble": Measure("diagonals; bending of a surface that comes and goes", surface_wobble,
                      _own, lambda wobble: wobble.amounts),
}
# fmt: on

STATISTICS: dict[str, Callable[[Array], Any]] = {
    "highest": np.max,
    "lowest": np.min,
    "mean": np.mean,
    "last": lambda values: values[-1],
}
Profile = dict[str, list[float]]
"""Of one clip: each measurement's `STATISTICS`, in order."""


def profile(ctx: Context) -> Profile:
    series = {name: measure.read(ctx).values for name, measure in MEASURES.items()}
    return {
        name: [float(f"{statistic(values):.3g}") for statistic in STATISTICS.values()]
        for name, values in series.items()
        if len(values)
    }
