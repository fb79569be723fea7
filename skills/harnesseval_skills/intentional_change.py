"""Did the asked-for change happen, to the target and to nothing else?"""

import numpy as np
from pydantic import Field

from harness_agent.arrays import Array
from harness_agent.skill import Case, Context, Family, Finding, Question, Routing, Sighting, core_for, for_judge, ramp
from harness_agent.tools.change import boxes_of, mask_of, scene_change
from harnesseval_skills.fixed_camera import FixedCameraParams, FixedCameraSkill, change_plot, target_name


class IntentionalParams(FixedCameraParams):
    clear_area: float = Field(0.02, description="share of the frame; a mug tipped over across a room changes more")
    scattered_share: float = Field(0.2, description="share of the change in its largest place; a repainted picture")
    local_share: float = Field(0.5, description="share of the change in its largest place; a thing and its shadow")
    undone_share: float = Field(0.15, description="share of the peak change left at the end; only traces remain")
    lasting_share: float = Field(0.55, description="share of the peak change left at the end; a hand may withdraw")
    slight_extra: float = Field(0.1, description="share of the main change's area; shadows and reflections")
    rival_extra: float = Field(0.6, description="share of the main change's area; a second event that rivals the first")


class IntentionalChange(FixedCameraSkill[IntentionalParams]):
    """Compares the state before with the state after: a gradual, lasting change at the target, and nothing else."""

    catches = ("change_away_from_target", "extra_event", "sudden_change", "undone_change")

    def applies(self, case: Case) -> Routing:
        return core_for(case, "The case asks for a change of state.", Family.INTENTIONAL)

    def decompose(self, case: Case) -> list[Question]:
        target, outcome = target_name(case), " ".join(case.expected.expected_outcome) or case.action.text
        return [
            Question(id="changed", text="Does the scene end in another state than it began in?", gate=True),
            Question(id="at_target", text=f"Is the change at {target}?", gate=True),
            Question(id="gradual", text=f"Does {target} pass through the states in between?"),
            Question(id="lasting", text=f"Does {target} stay changed?"),
            Question(id="one_event", text=f"Does nothing happen away from {target}?"),
            *self.set_up_questions(case),
            for_judge("present", f"Is {target} there at the start, and the same thing at the end?", "changed_identity"),
            for_judge(
                "outcome", f"Does the video show this: {outcome}", "wrong_outcome", "changed", "at_target", gate=True
            ),
            for_judge("natural", f"Does {target} get there by a believable motion?", "sudden_change", "gradual"),
            for_judge(
                "alone", f"Is {target} the only thing changed, besides what acts on it?", "extra_event", "one_event"
            ),
            for_judge("holds", "Does the asked-for state still hold in the last frame?", "change_undone", "lasting"),
        ]

    def changed(self, question: Question, ctx: Context) -> Finding:
        change, limits, box = ctx.call(scene_change), self.params, self.target_box(ctx)
        final = change.masks[-1] & self._event(ctx)
        value = ramp(final.mean(), limits.least_area, limits.clear_area)
        if box:  # A small target can change no more than its own box.
            value = max(value, self.on_target(ctx, box, final, -1).value)
        return Finding(
            value,
            change.confidence,
            f"At the end, {final.mean():.1%} of the picture differs from the start in one place, "
            "after allowing for shake, grain and light.",
            [Sighting(0, "Before."), Sighting(change.indices[-1], "After.", boxes_of(final))],
            fault="ignored_action",
            span=(0, ctx.clip.duration),
            metrics={"final_area": final.mean()},
            subject=ctx.case.expected.target_entity,
            plots=[change_plot(change)],
        )

    def at_target(self, question: Question, ctx: Context) -> Finding:
        change = ctx.call(scene_change)
        if box := self.target_box(ctx):
            return self.on_target(ctx, box, change.masks[-1], -1)
        share = change.main_event.sum() / max(change.swept.sum(), 1)
        return Finding(
            ramp(share, self.params.scattered_share, self.params.local_share),
            change.confidence,
            f"Neither the case nor the detector locates {target_name(ctx.case)}, so this checks only that the change "
            f"is local: {share:.0%} of it is in one place.",
            [Sighting(change.indices[-1], "The largest place that changed.", boxes_of(change.main_event))],
            fault="changed_scene" if change.events else "ignored_action",
            span=(change.onset(change.swept), ctx.clip.duration),
            metrics={"local_share": share},
        )

    def lasting(self, question: Question, ctx: Context) -> Finding:
        change = ctx.call(scene_change)
        area = change.area_in(self._event(ctx))
        peak = int(np.flatnonzero(area >= 0.9 * area.max())[-1])
        left = area[-1] / area.max() if area.any() else 0.0
        return Finding(
            ramp(left, self.params.undone_share, self.params.lasting_share),
            change.confidence,
            f"{left:.0%} of the change at its height is left at the end.",
            [
                Sighting(change.indices[peak], "The change at its height.", boxes_of(change.masks[peak])),
                Sighting(change.indices[-1], "The end."),
            ],
            fault="change_undone" if area.any() else "ignored_action",
            span=(change.times[peak] if area.any() else 0, ctx.clip.duration),
            metrics={"left_share": left},
            subject=ctx.case.expected.target_entity,
        )

    def one_event(self, question: Question, ctx: Context) -> Finding:
        change, event = ctx.call(scene_change), self._event(ctx)
        extra = change.area_in(~event)
        worst = int(extra.argmax())
        ratio = extra[worst] / max(change.area_in(event).max(), self.params.least_area)
        return Finding(
            ramp(ratio, self.params.rival_extra, self.params.slight_extra),
            change.confidence,
            f"Away from the main change, at most {extra[worst]:.1%} of the picture changes: {ratio:.2f} times as much.",
            [Sighting(change.indices[worst], "What else changed.", boxes_of(change.masks[worst] & ~event))],
            fault="extra_event",
            span=(change.onset(~event), ctx.clip.duration),
            metrics={"extra_ratio": ratio},
            subject=target_name(ctx.case).removeprefix("the "),
        )

    def _event(self, ctx: Context) -> Array:
        """The places of change that touch the target, or else the largest."""
        change = ctx.call(scene_change)
        if box := self.target_box(ctx):
            target = mask_of(box, ctx.clip.size)
            if touching := [event for event in change.events if (event & target).any()]:
                return np.asarray(np.any(touching, axis=0))
        return change.main_event
