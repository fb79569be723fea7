"""Motion quality: shake, stutter, jumps, and warping that no motion explains."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from harness_agent.arrays import Array
from harness_agent.skill import (
    Abstention,
    Answer,
    Case,
    Context,
    Finding,
    Params,
    Question,
    Sighting,
    Skill,
    for_judge,
    over_time,
)
from harness_agent.tools.flow import optical_flow
from harness_agent.tools.rhythm import Holds, frame_holds, movement
from harness_agent.tools.smoothness import REGIONS, smoothness
from harnesseval_skills.inspection import TOO_SHORT, tolerated
from harnesseval_skills.trend import burden, episode

_NEARBY = 12
"""Pictures on each side."""
_PLOTS = {
    "shake": ("Straying from a steady course", "frame diagonals"),
    "jump": ("Leaps of the view", "frame diagonals"),
    "warping": ("Change that no motion explains", "share of the frame"),
}


class MotionParams(Params):
    least_movement: float = Field(0.001, description="share of the frame; a small ball that moves changes more")
    fluent_rate: float = Field(7.8, gt=0, description="different frames a second; 8 read as motion, less some rounding")
    longest_stall: float = Field(1.0, description="seconds; a longer hold is a rest, unless the picture then leaps")
    leap: float = Field(1.1, description="times the change of two steps; a picture that was stuck is catching up")
    rounding: float = Field(0.05, description="seconds; a change of frame rate can lengthen a hold by this much")
    long_hold: float = Field(0.3, gt=0, description="seconds; time lost in one hold this long counts double")
    stutter: float = Field(0.2, gt=0, description="share of the time; being stuck for this much halves the score")
    shake: float = Field(0.006, gt=0, description="diagonals a step; straying that halves it: a badly held camera")
    jump: float = Field(0.05, gt=0, description="diagonals; a leap that halves it: the eye loses its place")
    warping: float = Field(0.3, gt=0, description="share of the frame; halves it, well above what occlusion leaves")


class MotionQuality(Skill[MotionParams]):
    """Checks from optical flow that motion is fluent: no shake, stutter, jumps, or warping that no motion explains."""

    compounds = True
    catches = ("stutter",)

    def decompose(self, case: Case) -> list[Question]:
        mover = "the view" if case.chunks else case.expected.target_entity or "the scene"
        return [
            Question(id="moves", text="Does anything move, so that motion can be judged?", gate=True),
            Question(id="stutter", text=f"Does {mover} move on from frame to frame, without sticking?"),
            Question(id="shake", text="Does the view keep a steady course?"),
            Question(id="jumps", text="Does the view move without sudden leaps?"),
            Question(id="warping", text=f"Does motion explain how {mover} changes, or do shapes boil and warp?"),
            for_judge("gait", "Do people, animals and machines move in their own way?", "unnatural_motion"),
        ]

    def moves(self, question: Question, ctx: Context) -> Answer:
        moved = ctx.call(movement)
        if moved.share < self.params.least_movement:
            return Abstention("Nothing in the picture moves, so its motion has not been put to the test.", "no_motion")
        return Finding(
            value=1.0,
            confidence=moved.confidence,
            reasoning=f"By {ctx.clip.stamps[moved.index]:.1f} s, {moved.share:.1%} of the picture has changed.",
            frames=[Sighting(0, "The start."), Sighting(moved.index, "The frame least like it.")],
        )

    def stutter(self, question: Question, ctx: Context) -> Answer:
        clip, holds = ctx.clip, ctx.call(frame_holds)
        if not len(holds.starts):
            return TOO_SHORT
        lost = self._lost_seconds(holds)
        times = clip.stamps[: clip.index_at(holds.seconds.sum())]
        showing = np.searchsorted(holds.starts, times, "right") - 1
        stuck = (lost / holds.seconds)[showing]
        start, end = episode(times, stuck)
        felt = stuck * (1 + lost[showing] / self.params.long_hold)
        worst = int(lost.argmax())
        reasoning = f"The picture never sticks: {len(lost) / holds.seconds.sum():.0f} different frames come a second."
        if lost.any():
            reasoning = (
                f"The picture sticks {np.count_nonzero(lost)} times, for {lost.sum():.2f} s in all, most from "
                f"{start:.1f} to {end:.1f} s. One frame is held for {holds.seconds[worst]:.2f} s."
            )
        held, freed = (clip.index_at(holds.starts[worst] + wait) for wait in (0, holds.seconds[worst]))
        return Finding(
            value=tolerated(burden(times, felt, 2.0), self.params.stutter),
            confidence=holds.confidence,
            reasoning=reasoning,
            frames=[Sighting(held, "The frame held longest."), Sighting(freed, "The next different frame.")],
            fault="stutter",
            span=(start, end),
            plots=[over_time("Time for which the picture sticks", "share", times, stuck)] if lost.any() else [],
        )

    def _lost_seconds(self, holds: Holds) -> Array:
        """For each picture, how much longer it stays than fluent motion allows."""
        fluent = 1 / self.params.fluent_rate
        usual = min(float(np.percentile(holds.seconds, 25)), fluent)
        lost = np.where(holds.uneven, holds.seconds - usual, np.minimum(holds.seconds, holds.pace) - fluent)
        resting = holds.uneven & (holds.seconds > self.params.longest_stall)
        stuck = np.where(holds.leap > self.params.leap, 1, holds.in_motion * ~resting)
        lost = np.maximum(lost, 0).round(3)
        # Beside a hold that is surely stutter, the motion is too broken to show that another is a natural pause.
        nearby = sliding_window_view(np.pad(stuck * (lost > self.params.rounding), _NEARBY), 2 * _NEARBY + 1).max(
            axis=1
        )
        counted: Array = lost * np.maximum(stuck, nearby * ~resting)
        return counted

    def shake(self, question: Question, ctx: Context) -> Answer:
        stray = ctx.call(smoothness).stray
        words = "The view strays from a steady course by up to {:.2%} of its diagonal in one step"
        return _from_flow(ctx, "shake", stray, self.params.shake, words)

    def jumps(self, question: Question, ctx: Context) -> Answer:
        stray = ctx.call(smoothness).stray
        words = "The view leaps up to {:.1%} of its diagonal off the course that it keeps before and after"
        return _from_flow(ctx, "jump", stray, self.params.jump, words, once_is_enough=True)

    def warping(self, question: Question, ctx: Context) -> Answer:
        smooth = ctx.call(smoothness)
        words = "Up to {:.0%} of the picture changes in a way that its flow doesn't explain"
        return _from_flow(ctx, "warping", smooth.unexplained, self.params.warping, words, smooth.unexplained_regions)


def _from_flow(
    ctx: Context,
    fault: str,
    series: Array,
    halving: float,
    words: str,
    regions: Array | None = None,
    once_is_enough: bool = False,
) -> Answer:
    """A finding about something that each step of the flow has more or less of."""
    flow = ctx.call(optical_flow)
    if not len(flow):
        return TOO_SHORT
    times, worst, boxes = flow.times[:-1], int(series.argmax()), []
    if regions is not None:
        (row, column), (columns, rows) = divmod(int(regions[worst].argmax()), REGIONS[0]), REGIONS
        boxes = [(column / columns, row / rows, (column + 1) / columns, (row + 1) / rows)]
    return Finding(
        value=tolerated(series.max() if once_is_enough else burden(times, series, 2.0), halving),
        confidence=ctx.call(smoothness).confidence,
        reasoning=f"{words.format(series[worst])}, at {times[worst]:.1f} s.",
        frames=[
            Sighting(flow.indices[worst], "Before the worst step.", boxes),
            Sighting(flow.indices[worst + 1], "After it.", boxes),
        ],
        fault=fault,
        span=episode(times, series),
        plots=[over_time(*_PLOTS[fault], times, series)],
    )
