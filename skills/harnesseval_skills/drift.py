import numpy as np
from pydantic import Field

from harness_agent.arrays import Array
from harness_agent.skill import (
    Abstention,
    Answer,
    Case,
    Context,
    Family,
    Finding,
    Question,
    Routing,
    Sighting,
    Skill,
    core_for,
    listing,
    series,
    time_plot,
)
from harness_agent.tools.camera import camera_track
from harness_agent.tools.features import frame_features
from harness_agent.tools.flow import optical_flow
from harness_agent.tools.picture import picture_quality
from harness_agent.tools.surfaces import colour_drift
from harnesseval_skills.leaving import LeavingParams, has_left
from harnesseval_skills.trend import blur_onset, onset

_TOO_SHORT = Abstention("The clip has too few different frames to show a trend.", "too_short")
_PLOTS = {
    "growing_blur": ("Drift in sharpness", "log of the edges' widening"),
    "colour_drift": ("Drift in colour", "ΔE"),
    "style_drift": ("Drift in style", "likeness lost"),
    "non_rigid_scene": ("Drift in geometry", "rigid share lost"),
}


class DriftParams(LeavingParams):
    blur: float = Field(0.5, gt=0, description="log of the edges' widening; 1.65 times as wide halves the answer")
    colour: float = Field(11, gt=0, description="CIE76 ΔE on the same surfaces; this plain a cast halves the answer")
    lightness_share: float = Field(0.5, ge=0, description="of ΔL* in that; shade and sun change it with no drift")
    same_style: float = Field(0.8, description="DINOv2 cosine with the opening; new corners of one world stay above")
    style: float = Field(0.25, gt=0, description="cosine below that; halfway to an unrelated scene halves the answer")
    geometry: float = Field(0.4, gt=0, description="drop in the share of the picture that moves rigidly; halves it")
    usual_distance: float = Field(1, gt=0, description="frame widths; farther routes are allowed more decay")


class Drift(Skill[DriftParams]):
    """Checks how far sharpness, colour, style and geometry decay from the start, for the distance travelled."""

    compounds = True
    catches = ("growing_blur", "growing_tint")

    def applies(self, case: Case) -> Routing:
        return core_for(case, "The world must hold up over a long route.", Family.DRIFT)

    def decompose(self, case: Case) -> list[Question]:
        things = listing(case.expected.drift_targets or case.anchors, "surroundings")
        return [
            Question(id="travelled", text="Does the camera travel far enough to test the world?", gate=True),
            Question(id="sharpness", text="Is the picture as sharp later as at the start?"),
            Question(id="colour", text="Do surfaces keep their colours?"),
            Question(id="style", text=f"Do later views belong to the world that opens with the {things}?"),
            Question(id="geometry", text="Does the scene stay as solid as it starts?"),
        ]

    def travelled(self, question: Question, ctx: Context) -> Finding:
        return has_left(ctx, (0, ctx.clip.duration), self.params)

    def sharpness(self, question: Question, ctx: Context) -> Answer:
        picture = ctx.call(picture_quality)
        widening = picture.edge_width / _opening(picture.edge_width)
        began = blur_onset(picture.times, widening)
        decay = _Decay(picture.times, np.log(widening), began)
        reasoning = f"Edges become {np.exp(decay.amount):.2f} times as wide as at the start"
        return self._finding(ctx, decay, self.params.blur, picture.confidence, reasoning, "growing_blur")

    def colour(self, question: Question, ctx: Context) -> Answer:
        flow = ctx.call(optical_flow)
        if not len(flow):
            return _TOO_SHORT
        drift = ctx.call(colour_drift)
        shift = drift.shift * (self.params.lightness_share, 1, 1)
        decay = _Decay(flow.times, np.linalg.norm(shift, axis=1), onset(flow.times, shift))
        reasoning = f"Followed from frame to frame, surfaces shift in colour by ΔE {decay.amount:.1f}"
        return self._finding(ctx, decay, self.params.colour, drift.confidence, reasoning, "colour_drift")

    def style(self, question: Question, ctx: Context) -> Answer:
        first, *later = (ctx.call(frame_features, index) for index in ctx.clip.keyframes)
        if not later:
            return _TOO_SHORT
        likeness = np.array([features.best_matches(first).mean() for features in later])
        decay = _Decay(ctx.clip.stamps[ctx.clip.keyframes[1:]], self.params.same_style - likeness)
        reasoning = f"Later patches match the opening view at a cosine of {self.params.same_style - decay.amount:.2f}"
        return self._finding(ctx, decay, self.params.style, first.confidence, reasoning, "style_drift")

    def geometry(self, question: Question, ctx: Context) -> Answer:
        track = ctx.call(camera_track)
        if not len(track.support):
            return _TOO_SHORT
        solid = _opening(track.support)
        decay = _Decay(track.times[1:], solid - track.support)
        reasoning = f"The share of the picture that moves rigidly goes from {solid:.0%} to {solid - decay.amount:.0%}"
        return self._finding(ctx, decay, self.params.geometry, solid, reasoning, "non_rigid_scene")

    def _finding(
        self, ctx: Context, decay: "_Decay", halving: float, confidence: float, measured: str, fault: str
    ) -> Finding:
        distance = ctx.call(camera_track).distance
        # Bounded, so that racing through a world can't excuse its collapse.
        allowance = float(np.clip(np.sqrt(distance / self.params.usual_distance), 0.8, 1.3))
        worst = ctx.clip.index_at(float(decay.times[decay.values.argmax()]))
        measured_line = series("measured", decay.times, decay.values)
        limit = series("halves the answer", decay.times[[0, -1]], np.full(2, halving * allowance), "expected")
        return Finding(
            1 / (1 + (max(decay.amount, 0) / (halving * allowance)) ** 2),
            confidence,
            f"{measured}, over {distance:.1f} frame widths of travel.",
            [Sighting(0, "The start."), Sighting(worst, "Farthest from the start.")],
            fault,
            (decay.began, ctx.clip.duration),
            {"decay": decay.amount, "distance": distance},
            plots=[time_plot(*_PLOTS[fault], measured_line, limit)],
        )


class _Decay:
    def __init__(self, times: Array, values: Array, began: float | None = None) -> None:
        self.times, self.values = times, values
        self.began = onset(times, values) if began is None else began
        # The worst quarter: one odd frame isn't drift, and a late recovery doesn't undo it.
        self.amount = float(np.sort(values)[-max(1, len(values) // 4) :].mean())


def _opening(series: Array) -> float:
    return float(np.median(series[: min(max(1, len(series) // 8), 5)]))
