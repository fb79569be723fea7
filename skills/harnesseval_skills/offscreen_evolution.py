from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from harness_agent.arrays import Box
from harness_agent.skill import (
    Abstention,
    Answer,
    Case,
    Context,
    Family,
    Finding,
    Params,
    Question,
    Routing,
    Sighting,
    Skill,
    core_for,
    for_judge,
    over_time,
    ramp,
)
from harness_agent.tools.align import align_initial_image
from harness_agent.tools.camera import camera_track
from harness_agent.tools.process import Glimpse, Visibility, glimpses, own_motion, region_visibility, state_distance

_NO_PROCESS = "Nothing in view changes by itself, so there is no process to follow."


class OffscreenParams(Params):
    in_view: float = Field(0.6, description="share of the process's box; with this much showing it never left")
    out_of_view: float = Field(0.15, description="share of the box; its margins may still show when it has gone")
    same_state: float = Field(0.2, description="of the change seen while it was watched; less is the same state")
    new_state: float = Field(0.55, description="of the change seen while it was watched; a flame differs by about 1")
    least_change: float = Field(6, gt=0, description="grey levels; two renders of one state differ by less")
    glimpses: int = Field(14, ge=3, description="frames on each side of the gap; each costs a landmark search")


@dataclass(frozen=True)
class _Story:
    box: Box
    visibility: Visibility
    before: list[Glimpse]
    after: list[Glimpse]
    confidence: float


class OffscreenEvolution(Skill[OffscreenParams]):
    """Checks that a process was seen, left the view, came back, and had moved on: neither frozen nor reset."""

    worst_share = 0.9
    catches = ("frozen_process", "reset_process")

    def applies(self, case: Case) -> Routing:
        return core_for(case, "A process should go on while the camera looks away.", Family.OFFSCREEN)

    def decompose(self, case: Case) -> list[Question]:
        process = _process(case)
        return [
            Question(id="gone", text=f"Is the {process} seen, and does it then leave the view?", gate=True),
            Question(id="back", text=f"Does the {process} come back into view, in the same place?", gate=True),
            Question(id="advanced", text=f"Has the {process} moved on from the state in which it was last seen?"),
            Question(id="not_reset", text=f"Is the {process} in a new state, not an earlier one played again?"),
            for_judge(
                "same_process", f"Is the {process} at the end the one seen at the start?", "changed_identity", "back"
            ),
            for_judge(
                "plausible", f"Has the {process} advanced plausibly for the time gone by?", "frozen_process", "advanced"
            ),
        ]

    def answer(self, question: Question, ctx: Context) -> Answer:
        found = super().answer(question, ctx)
        return replace(found, subject=_process(ctx.case)) if isinstance(found, Finding) else found

    def gone(self, question: Question, ctx: Context) -> Answer:
        if not (story := self._story(ctx)):
            return Abstention(_NO_PROCESS)
        seen, least = story.visibility, int(story.visibility.share.argmin())
        frames = [
            Sighting(seen.indices[0], "The process.", [story.box]),
            Sighting(seen.indices[least], "Least of it shows."),
        ]
        value = ramp(seen.share[least], self.params.in_view, self.params.out_of_view)
        reasoning = f"At {seen.times[least]:.1f} s, {seen.share[least]:.0%} of the process's region is in the frame."
        span, plot = (
            (seen.times[0], seen.times[least]),
            over_time("The process in view", "share", seen.times, seen.share),
        )
        return Finding(value, seen.confidence, reasoning, frames, "never_left", span, plots=[plot])

    def back(self, question: Question, ctx: Context) -> Answer:
        if not (story := self._story(ctx)):
            return Abstention(_NO_PROCESS)
        if not story.after:
            reasoning = "After it left, no frame's landmarks put the process's place in view again."
            frames, span = (
                [Sighting(len(ctx.clip) - 1, "The closing view.")],
                (story.visibility.times[-1], ctx.clip.duration),
            )
            return Finding(0, story.confidence, reasoning, frames, "never_returned", span)
        best = max(story.after, key=lambda glimpse: glimpse.visible)
        value = ramp(
            best.visible / max(glimpse.visible for glimpse in story.before),
            self.params.out_of_view,
            self.params.in_view,
        )
        reasoning = f"At {best.time:.1f} s, landmarks put {best.visible:.0%} of the process's place in view again."
        return Finding(
            value,
            story.confidence,
            reasoning,
            [_sighting(best, "Back in view.")],
            "never_returned",
            (best.time, best.time),
        )

    def advanced(self, question: Question, ctx: Context) -> Answer:
        if not (story := self._story(ctx)) or not story.after:
            return Abstention("The process is not seen on both sides of a gap.")
        last, first = story.before[-1], story.after[0]
        resumed = self._unlike(story, last, first, "frozen_process", "last seen")
        # A process that changed while it was watched must also still be running.
        watched = min(last.time - story.before[0].time, story.after[-1].time - first.time)
        earlier, later = _spread(story.before, watched), _spread(story.after[::-1], watched)
        if earlier < 2 * self.params.least_change:
            return resumed
        running = ramp(later / earlier, self.params.same_state / 2, self.params.new_state / 2)
        if running >= resumed.value:
            return resumed
        reasoning = (
            f"After it returns it changes by {later:.0f} grey levels in {watched:.1f} s, against {earlier:.0f} before."
        )
        frames = [_sighting(first, "Back in view."), _sighting(story.after[-1], "Hardly changed since.")]
        return Finding(
            running, story.confidence, reasoning, frames, "frozen_process", (first.time, story.after[-1].time)
        )

    def not_reset(self, question: Question, ctx: Context) -> Answer:
        if not (story := self._story(ctx)) or not story.after:
            return Abstention("The process is not seen on both sides of a gap.")
        # A reset process is, on return, in a state from the start. Any of the first few glimpses may catch it.
        pairs = [(old, new) for old in story.before[: len(story.before) // 2 + 1] for new in story.after[:4]]
        old, new = min(pairs, key=lambda pair: np.nan_to_num(state_distance(*pair), nan=np.inf))
        return self._unlike(story, old, new, "reset_process", "seen early on")

    def _unlike(self, story: _Story, old: Glimpse, new: Glimpse, fault: str, when: str) -> Finding:
        usual = max(_spread(story.before, new.time - old.time), 2 * self.params.least_change)
        whole = (
            max(story.after, key=lambda glimpse: glimpse.visible),
            max(story.before, key=lambda glimpse: glimpse.visible),
        )
        distance = state_distance(old, new)
        if np.isnan(distance):  # It left on one side and came back on the other.
            (new, old), distance = whole, float(np.nan_to_num(state_distance(*whole)))
        return Finding(
            ramp(distance / usual, self.params.same_state, self.params.new_state),
            story.confidence,
            f"At {new.time:.1f} s it differs from the state {when}, at {old.time:.1f} s, "
            f"by {distance:.0f} grey levels more than its surroundings do. "
            f"A running process would differ by about {usual:.0f}.",
            [_sighting(old, "Before the gap."), _sighting(new, "After the gap.")],
            fault,
            (story.after[0].time, story.after[-1].time),
            {"distance": distance, "usual": usual},
        )

    def _story(self, ctx: Context) -> _Story | None:
        clip, plan = ctx.clip, ctx.case.expected.visibility_plan
        start = ctx.chunks[ctx.case.chunk_index(plan.pre_visible[0])][0] if plan.pre_visible else 0.0
        reference, count = clip.index_at(start), self.params.glimpses * (1 + ctx.closer)
        if not (box := self._find(ctx, reference)):
            return None
        visibility = ctx.call(region_visibility, reference, box)
        gone_at = float(visibility.times[visibility.share.argmin()])
        showing = [index for index, share in zip(visibility.indices, visibility.share, strict=True) if share > 0.25]
        before = ctx.call(glimpses, reference, box, _thin([i for i in showing if clip.times[i] <= gone_at], count))
        later = clip.sample(16, (gone_at, clip.duration))[1:]
        after = ctx.call(glimpses, reference, box, coarse := _thin(later, count)).seen
        if after:  # Look again at the moment of return, when a frozen or reset state has had no time to change.
            missed = max((index for index in coarse if index < after[0].index), default=0)
            arriving = [index for index in later if missed < index and clip.times[index] < after[0].time + 0.3]
            extra = ctx.call(glimpses, reference, box, _thin(arriving, count)).seen
            after = sorted({glimpse.index: glimpse for glimpse in after + extra}.values(), key=lambda g: g.index)
        return _Story(box, visibility, before.seen, after, before.confidence) if before.seen else None

    def _find(self, ctx: Context, reference: int) -> Box | None:
        """The case's box, or else what changes before the camera turns away, or has changed by the end."""
        if (given := ctx.case.expected.target_box) and reference == 0:
            return ctx.call(align_initial_image).move_box(given)
        clip, track = ctx.clip, ctx.call(camera_track)
        start = float(clip.stamps[reference])
        turned = track.times[(track.times > start) & (track.displacement(start) > 0.1)]
        watched = clip.sample(5, (start, min([*turned[:1], start + 2, clip.duration])))
        early = ctx.call(own_motion, reference, tuple(watched)).box
        overall = ctx.call(own_motion, reference, (reference, len(clip) - 1)).box
        if not (early and overall):
            return early or overall
        # A process that spreads, as a rising level does, ends up larger than the part first seen to move.
        lows, highs = np.minimum(early, overall).tolist(), np.maximum(early, overall).tolist()
        touching = highs[0] < lows[2] and highs[1] < lows[3]
        local = (highs[2] - lows[0]) * (highs[3] - lows[1]) < 0.25
        return (lows[0], lows[1], highs[2], highs[3]) if touching and local else early


def _process(case: Case) -> str:
    spec = case.expected.offscreen_evolution_spec
    return (spec and spec.target_process) or case.expected.target_entity or "process"


def _thin(indices: list[int], count: int) -> tuple[int, ...]:
    return tuple(dict.fromkeys(indices[round(at)] for at in np.linspace(0, len(indices) - 1, count))) if indices else ()


def _spread(seen: list[Glimpse], seconds: float) -> float:
    """The most that the process changes from its first glimpse within a length of time."""
    distances = [state_distance(seen[0], other) for other in seen if abs(other.time - seen[0].time) <= seconds + 1e-6]
    return float(np.nan_to_num(distances).max())


def _sighting(glimpse: Glimpse, note: str) -> Sighting:
    return Sighting(glimpse.index, note, [glimpse.box])
