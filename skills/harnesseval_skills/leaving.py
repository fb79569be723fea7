"""The gate that drift and revisit share: consistency counts only once the camera has gone somewhere."""

from pydantic import Field

from harness_agent.arrays import Span
from harness_agent.skill import Context, Finding, Params, Sighting, over_time, ramp
from harness_agent.tools.camera import camera_track


class LeavingParams(Params):
    stayed: float = Field(0.04, ge=0, description="frame widths; a view that shifts less is swaying in place")
    left: float = Field(0.14, gt=0, description="frame widths; a view that shifts this far has been put to the test")


def has_left(ctx: Context, span: Span, params: LeavingParams) -> Finding:
    track = ctx.call(camera_track)
    during = (track.times >= span[0]) & (track.times <= span[1] + 0.1)
    shifts = track.displacement(span[0]) * during
    farthest, when = float(shifts.max()), float(track.times[shifts.argmax()])
    return Finding(
        ramp(farthest, params.stayed, params.left),
        track.support_in(span),
        f"The view shifts by at most {farthest:.0%} of the frame, at {when:.1f} s; leaving takes {params.left:.0%}.",
        [Sighting(ctx.clip.index_at(span[0]), "The start."), Sighting(ctx.clip.index_at(when), "Farthest from it.")],
        "never_left",
        span,
        {"farthest": farthest},
        "camera track",
        plots=[over_time("Distance from the first view", "frame widths", track.times[during], shifts[during])],
    )
