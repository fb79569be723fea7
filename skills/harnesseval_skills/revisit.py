import numpy as np
from pydantic import Field

from harness_agent.arrays import Span
from harness_agent.skill import (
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
    ramp,
)
from harness_agent.tools.camera import camera_track
from harness_agent.tools.flow import optical_flow
from harness_agent.tools.views import ViewComparison, compare_views
from harnesseval_skills.leaving import LeavingParams, has_left


class RevisitParams(LeavingParams):
    least_overlap: float = Field(0.1, description="share of the view; with less in common it is not a return")
    full_overlap: float = Field(0.3, description="share of the view; ending this close is the trajectory's business")
    unrelated_structure: float = Field(0.2, description="correlation; flow bends any two streets this far together")
    same_structure: float = Field(0.95, description="correlation; two renders of one place from near poses reach it")
    unrelated_features: float = Field(0.45, description="DINOv2 cosine of aligned patches in two different streets")
    same_features: float = Field(0.9, description="DINOv2 cosine of aligned patches in two renders of one place")
    colour_change: float = Field(20, gt=0, description="CIE76 ΔE; the same surfaces this far off halve the answer")
    process_share: float = Field(0.15, ge=0, le=0.5, description="of the view; an off-screen process should change it")
    world_break: float = Field(0.4, description="drop in the share that flow follows; marks when the world changed")


class Revisit(Skill[RevisitParams]):
    """Checks that the camera left a view, and that the view it came back to is the same place."""

    worst_share = 0.8
    catches = ("mirrored_ending", "different_ending", "rebuilt_place")

    def applies(self, case: Case) -> Routing:
        return core_for(case, "The route returns to an earlier view.", Family.RETURN, Family.OFFSCREEN)

    def decompose(self, case: Case) -> list[Question]:
        things, questions = listing(case.anchors, "surroundings"), []
        for leave, back in case.revisits or [(0, max(len(case.chunks) - 1, 0))]:
            first, last = (case.chunks[number].chunk_id if case.chunks else "the clip" for number in (leave, back))
            texts = {
                "left": f"Does the camera leave the view that {first} starts with?",
                "layout": f"When {last} ends, is everything where it was: {things}?",
                "look": f"When {last} ends, does everything look as it did: {things}?",
            }
            questions += [
                Question(
                    id=f"{kind}:{leave + 1}-{back + 1}", text=text, gate=kind == "left", about={"chunks": [leave, back]}
                )
                for kind, text in texts.items()
            ]
        return questions

    def left(self, question: Question, ctx: Context) -> Finding:
        # From the view that the closing one is compared with, or else one small turn and a freeze would pass.
        views = self._closest_pair(question, ctx)
        return has_left(ctx, (float(ctx.clip.stamps[views.earlier]), _loop(question, ctx)[1]), self.params)

    def layout(self, question: Question, ctx: Context) -> Finding:
        views = self._closest_pair(question, ctx)
        value = ramp(views.structure, self.params.unrelated_structure, self.params.same_structure)
        return self._finding(
            question,
            ctx,
            views,
            value,
            f"the worst third of its structure correlates at {views.structure:.2f}",
            "changed_layout",
        )

    def look(self, question: Question, ctx: Context) -> Finding:
        views, params = self._closest_pair(question, ctx), self.params
        value = ramp(views.features, params.unrelated_features, params.same_features)
        value /= 1 + (views.colour_change / params.colour_change) ** 2
        measured = f"patch features agree at {views.features:.2f}, and colours differ by ΔE {views.colour_change:.1f}"
        return self._finding(question, ctx, views, value, measured, "changed_appearance")

    def _closest_pair(self, question: Question, ctx: Context) -> ViewComparison:
        start, end = _loop(question, ctx)
        track = ctx.call(camera_track)
        gone = track.times[(track.times > start) & (track.displacement(start) > self.params.left)]
        leaves = min(gone[0] if len(gone) else end, (start + end) / 2)
        before = dict.fromkeys(ctx.clip.index_at(time) for time in np.linspace(start, leaves, 7 if ctx.closer else 4))
        may_change = self.params.process_share if ctx.case.family == Family.OFFSCREEN else 0.0
        return ctx.call(compare_views, tuple(before), ctx.clip.index_at(end), may_change)

    def _finding(
        self, question: Question, ctx: Context, views: ViewComparison, value: float, measured: str, fault: str
    ) -> Finding:
        earlier, (start, end) = float(ctx.clip.stamps[views.earlier]), _loop(question, ctx)
        if views.mirrored:
            value, fault, reasoning = (
                0,
                "mirrored_world",
                f"The closing view is a mirror image of the one at {earlier:.1f} s.",
            )
        elif not views.matches:
            fault = "world_reset"
            reasoning = (
                f"No landmarks tie the closing view to any from before leaving. Laid over the first, {measured}."
            )
        else:
            value *= ramp(views.overlap, self.params.least_overlap, self.params.full_overlap)
            reasoning = (
                f"The closing view shares {views.overlap:.0%} with the one at {earlier:.1f} s. Aligned, {measured}."
            )
        frames = [
            Sighting(views.earlier, "Before leaving.", views.unlike),
            Sighting(views.later, "On return.", views.unlike_later),
        ]
        span = self._broke_at(ctx, start, end), end
        return Finding(value, views.confidence, reasoning, frames, fault, span, views.summary(), "view comparison")

    def _broke_at(self, ctx: Context, start: float, end: float) -> float:
        """When the picture stopped following from the one before, or the end if it never did."""
        flow = ctx.call(optical_flow)
        if len(flow) < 3:
            return end
        followed = np.pad(flow.followed, 1, "reflect")
        drops = np.minimum(followed[:-2], followed[2:]) - flow.followed
        drops *= (flow.times[1:] > start) & (flow.times[:-1] < end)
        return min(float(flow.times[drops.argmax() + 1]), end) if drops.max() > self.params.world_break else end


def _loop(question: Question, ctx: Context) -> Span:
    leave, back = question.about["chunks"]
    return ctx.chunks[leave][0], ctx.chunks[back][1]
