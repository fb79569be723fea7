"""The questions that every skill with a fixed camera asks."""

from typing import TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from harness_agent.arrays import Array, Box
from harness_agent.commands import read_route
from harness_agent.skill import (
    Case,
    Context,
    Finding,
    Params,
    Plot,
    Question,
    Sighting,
    Skill,
    for_judge,
    listing,
    over_time,
    ramp,
)
from harness_agent.tools.align import align_initial_image
from harness_agent.tools.change import Change, boxes_of, mask_of, scene_change
from harness_agent.tools.detection import locate
from harness_agent.tools.steady import steadied


class FixedCameraParams(Params):
    still_shift: float = Field(0.008, description="frame diagonals; a viewer doesn't notice less camera motion")
    moved_shift: float = Field(0.025, description="frame diagonals; the camera has plainly moved")
    moved_credit: float = Field(0.15, description="score; acting with a moving camera still beats not acting")
    gone_shift: float = Field(0.2, description="frame diagonals; the view has left, and nothing can be compared")
    local_area: float = Field(0.25, description="share of the frame; an arm reaching in from the edge changes less")
    whole_area: float = Field(0.55, description="share of the frame; this much change is another scene")
    smooth_jump: float = Field(0.45, description="share of the change in one step, beyond its neighbours; a fast move")
    sudden_jump: float = Field(0.85, description="share of the change in one step, beyond its neighbours; a cut")
    sure_target: float = Field(0.5, description="the detector's confidence; with two like things it can't say which")
    brushed_target: float = Field(0.08, description="share of the target's box; a neighbour's edge or shadow")
    changed_target: float = Field(0.25, description="share of the target's box; a thing fills only part of its box")
    stray_inside: float = Field(0.3, description="share of the change inside the target's box; it is mostly elsewhere")
    held_inside: float = Field(0.7, description="share of the change inside the target's box; a part of it changed")
    least_area: float = Field(0.002, description="share of the frame; a generated still repaints patches this large")


Thresholds = TypeVar("Thresholds", bound=FixedCameraParams)


def target_name(case: Case) -> str:
    return f"the {case.expected.target_entity or 'target'}"


def change_plot(change: Change) -> Plot:
    return over_time("What differs from the start", "share of the frame", change.times, change.area)


def _moves_camera(case: Case) -> bool:
    """Words count only where they name the camera: "push the mug left" reads like a step to the left."""
    chunks = zip(case.chunks, read_route(case), strict=False)
    return any(keys and (chunk.keys or chunk.camera_poses or "camera" in chunk.words.lower()) for chunk, keys in chunks)


class FixedCameraSkill(Skill[Thresholds]):
    """Compares each frame with the first, after steadying the picture."""

    worst_share = 0.5

    def set_up_questions(self, case: Case) -> list[Question]:
        anchors = listing(case.anchors, "the surroundings")
        questions = [Question(id="anchors", text=f"Is most of the scene left as it was: {anchors}?", gate=True)]
        if not _moves_camera(case):
            questions.append(Question(id="camera", text="Does the camera stay where it is?", gate=True))
        if constraints := case.expected.negative_constraints:
            text = f"Are these kept to: {'; '.join(rule.rstrip('.') for rule in constraints)}?"
            questions.append(for_judge("constraints", text, "broken_constraint"))
        if case.anchors:
            questions.append(
                for_judge("each_anchor", f"Is each of these unchanged: {anchors}?", "changed_scene", "anchors")
            )
        return questions

    def target_box(self, ctx: Context) -> Box | None:
        """Where the target is in the first frame, if the case or the detector says."""
        expected = ctx.case.expected
        if expected.target_box:
            return ctx.call(align_initial_image).move_box(expected.target_box)
        if not expected.target_entity:
            return None
        located = ctx.call(locate, expected.target_entity)
        return located.box if located.confidence > self.params.sure_target else None

    def on_target(self, ctx: Context, box: Box, changed: Array, sample: int) -> Finding:
        """Whether the changed pixels cover much of the target, or lie mostly within it."""
        change, limits, target = ctx.call(scene_change), self.params, mask_of(box, ctx.clip.size)
        hit = np.count_nonzero(changed & target)
        covered, inside = hit / max(target.sum(), 1), hit / max(changed.sum(), limits.least_area * changed.size)
        value = max(
            ramp(covered, limits.brushed_target, limits.changed_target),
            ramp(inside, limits.stray_inside, limits.held_inside),
        )
        return Finding(
            value,
            change.confidence,
            f"{covered:.0%} of the box of {target_name(ctx.case)} changes, which is {inside:.0%} of all that changes.",
            [
                Sighting(0, "The target.", [box]),
                Sighting(change.indices[sample], "What changed.", boxes_of(changed)),
            ],
            fault="target_drift" if changed.mean() >= limits.least_area else "ignored_action",
            span=(change.onset(change.swept), ctx.clip.duration),
            metrics={"target_box": box, "target_covered": covered, "change_inside": inside},
            subject=ctx.case.expected.target_entity,
        )

    def camera(self, question: Question, ctx: Context) -> Finding:
        steady, limits = ctx.call(steadied), self.params
        worst = int(steady.shift.argmax())
        shifts = limits.still_shift, limits.moved_shift, limits.gone_shift
        began = steady.times[max(int(np.argmax(steady.shift > limits.still_shift / 2)) - 1, 0)]
        return Finding(
            float(np.interp(steady.shift[worst], shifts, (1, limits.moved_credit, 0))),
            steady.confidence,
            f"The picture moves by at most {steady.shift[worst]:.1%} of its diagonal, at {steady.times[worst]:.1f} s.",
            [Sighting(0, "The opening view."), Sighting(steady.indices[worst], "The view furthest from it.")],
            fault="camera_moved",
            span=(began, ctx.clip.duration),
            metrics={"largest_shift": steady.shift[worst]},
            plots=[over_time("Shift of the picture", "frame diagonals", steady.times, steady.shift)],
        )

    def anchors(self, question: Question, ctx: Context) -> Finding:
        change = ctx.call(scene_change)
        worst = int(change.area.argmax())
        return Finding(
            ramp(change.area[worst], self.params.whole_area, self.params.local_area),
            change.confidence,
            f"At most {change.area[worst]:.0%} of the picture differs from the start, at {change.times[worst]:.1f} s.",
            [Sighting(change.indices[worst], "The most changed frame.", boxes_of(change.masks[worst]))],
            fault="changed_scene",
            span=(change.onset(change.swept), ctx.clip.duration),
            metrics={"peak_area": change.area[worst]},
        )

    def gradual(self, question: Question, ctx: Context) -> Finding:
        """Fast motion changes as much in the steps nearby; a jump stands alone, at any playing speed."""
        change = ctx.call(scene_change)
        around = np.delete(sliding_window_view(np.pad(change.step, 3), 7), 3, axis=1).max(axis=1)
        alone = (change.step - around) / max(change.area.max(), self.params.least_area)
        worst = int(alone.argmax())
        before, jump = max(worst - 1, 0), min(float(alone[worst]), 1)
        return Finding(
            ramp(jump, self.params.sudden_jump, self.params.smooth_jump),
            change.confidence,
            f"The most abrupt step, at {change.times[worst]:.1f} s, makes {jump:.0%} of the change by itself.",
            [
                Sighting(change.indices[before], "Before the step."),
                Sighting(change.indices[worst], "After the step.", boxes_of(change.masks[worst])),
            ],
            fault="sudden_change",
            span=(change.just_before(worst), change.times[worst]),
            metrics={"jump": jump},
            subject=ctx.case.expected.target_entity,
        )
