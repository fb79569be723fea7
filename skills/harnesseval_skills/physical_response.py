"""Did the world respond to the intervention, in causal order, with the set-up intact?"""

import numpy as np
from pydantic import Field

from harness_agent.skill import (
    Case,
    Context,
    Family,
    Finding,
    Question,
    Routing,
    Sighting,
    core_for,
    for_judge,
    listing,
    ramp,
)
from harness_agent.tools.change import boxes_of, head_start, scene_change
from harnesseval_skills.fixed_camera import FixedCameraParams, FixedCameraSkill, change_plot, target_name


class ResponseParams(FixedCameraParams):
    idle_sweep: float = Field(0.003, description="share of the frame; a generated still repaints patches this large")
    clear_sweep: float = Field(0.008, description="share of the frame; a small ball sweeps this in a short fall")
    slight_head_start: float = Field(0.15, description="share of the response; models redraw the image a little")
    whole_head_start: float = Field(0.7, description="share of the response; the effect is there before its cause")


class PhysicalResponse(FixedCameraSkill[ResponseParams]):
    """Checks that something moves in answer to the intervention, from the given state on, and measures how much."""

    def applies(self, case: Case) -> Routing:
        return core_for(case, "The case intervenes in a physical set-up.", Family.PHYSICAL)

    def decompose(self, case: Case) -> list[Question]:
        target, outcome = target_name(case), " ".join(case.expected.expected_outcome) or case.action.text
        condition = listing(
            (f"{name} = {value}" for name, value in case.action.parameters.items()), "the stated condition"
        )
        questions = [
            Question(id="responds", text="Does something move in answer to the intervention?", gate=True),
            Question(id="in_order", text="Does the response start from the state in the initial image?"),
            Question(id="gradual", text=f"Does {target} pass through the states in between?"),
            *self.set_up_questions(case),
            for_judge("set_up", "Is the apparatus whole and recognisable throughout?", "changed_scene", "anchors"),
            for_judge(
                "intervention", f"Is this carried out: {case.action.text or outcome}", "ignored_action", "responds"
            ),
            for_judge(
                "outcome", f"Is the response what physics expects of: {outcome}", "wrong_outcome", "responds", gate=True
            ),
            for_judge("size", f"Is the response about as large as {condition} would make it?", "wrong_outcome"),
            for_judge(
                "caused", "Does the response follow its cause, and never come first?", "effect_before_cause", "in_order"
            ),
        ]
        if case.expected.target_box or case.expected.target_entity:
            questions.insert(1, Question(id="at_target", text=f"Is it {target} that responds?", gate=True))
        return questions

    def responds(self, question: Question, ctx: Context) -> Finding:
        change, limits = ctx.call(scene_change), self.params
        size, peak = float(change.main_event.mean()), int(change.area_in(change.main_event).argmax())
        began = change.onset(change.main_event)
        return Finding(
            ramp(change.swept.mean(), limits.idle_sweep, limits.clear_sweep),
            change.confidence,
            f"From {began:.1f} s the response sweeps {size:.1%} of the picture."
            if size
            else "Nothing moves, after allowing for shake, grain and light.",
            [
                Sighting(0, "Before the intervention."),
                Sighting(change.indices[peak], "The response at its height.", boxes_of(change.main_event)),
            ],
            fault="ignored_action",
            span=(began, ctx.clip.duration),
            metrics={"response_size": size},
            subject=ctx.case.expected.target_entity,
            plots=[change_plot(change)],
        )

    def at_target(self, question: Question, ctx: Context) -> Finding:
        change = ctx.call(scene_change)
        peak = int(change.area.argmax())
        if box := self.target_box(ctx):
            return self.on_target(ctx, box, change.swept, peak)
        return Finding(
            ramp(change.main_event.mean(), 1, self.params.whole_area),
            change.confidence,
            f"The detector doesn't locate {target_name(ctx.case)}, so this checks only that the response is local: "
            f"it sweeps {change.main_event.mean():.0%} of the picture.",
            [Sighting(change.indices[peak], "The response.", boxes_of(change.main_event))],
            fault="changed_scene",
            span=(change.onset(change.swept), ctx.clip.duration),
        )

    def in_order(self, question: Question, ctx: Context) -> Finding:
        change, opening = ctx.call(scene_change), ctx.call(head_start)
        early = opening.mask & change.swept
        share = float(np.clip(early.mean() / max(change.area.max(), self.params.least_area), 0, 1))
        return Finding(
            ramp(share, self.params.whole_head_start, self.params.slight_head_start),
            opening.confidence,
            f"In the first frame, {share:.0%} of the response has already happened, going by the initial image.",
            [Sighting(0, "What already differs from the initial image.", boxes_of(early))],
            fault="effect_before_cause",
            span=(0, 0),
            metrics={"head_start": share},
        )
