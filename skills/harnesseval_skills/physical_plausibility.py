"""Physical plausibility: solid things keep their shape, and get from place to place by moving."""

import re

import numpy as np
from pydantic import Field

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
    listing,
    over_time,
    ramp,
)
from harness_agent.tools.leaps import Leap, find_leaps
from harness_agent.tools.rigidity import scene_strain, surface_wobble
from harnesseval_skills.incidents import Incident, findings_from, graded

_SOFT = re.compile(
    r"\b(flag|banner|cloth|curtain|sail|rope|jelly|hair|water|wave|ripple|liquid|wind|airflow)s?\b",
    re.IGNORECASE,
)
_TOO_SHORT = Abstention("It takes three frames to compare one motion with the next.", "too_short")


class PlausibilityParams(Params):
    rigid_strain: float = Field(0.002, description="diagonals a second; the flow's own error in a rigid scene")
    molten_strain: float = Field(0.016, description="diagonals a second; walls visibly slide against each other")
    steady_wobble: float = Field(0.0005, ge=0, description="diagonals; the flow's own jitter")
    clear_wobble: float = Field(0.001, gt=0, description="diagonals; parallax that reverses stays below it")
    half_cost_wobble: float = Field(0.001, gt=0, description="diagonals, over the frame; most of it is jelly")
    soft_allowance: float = Field(3, ge=1, description="ratio; where the case names cloth or water, which sway")
    wobble_lag: float = Field(0.1, ge=0, description="seconds; a bend shows as a wobble only once it turns back")
    faint_cost: float = Field(0.1, ge=0, le=1, description="share; the most that a wobble too faint to name costs")
    least_cost: float = Field(0.25, ge=0, le=1, description="share; any plain breach of physics costs this much")
    suddenness: float = Field(5, gt=1, description="ratio of speeds; a bounce or a collision stays below it")
    likeness: float = Field(0.68, description="from 0 to 1; below it, what arrives may be a look-alike")
    likeness_by_distance: float = Field(0.35, ge=0, description="per diagonal; a wider search meets more look-alikes")
    half_cost_leap: float = Field(0.3, gt=0, description="diagonals; a leap across a third of the picture")


class PhysicalPlausibility(Skill[PlausibilityParams]):
    """Rigid things stay rigid, and nothing teleports or darts off and stops without cause."""

    compounds = True
    catches = ("teleporting_object", "wobbling_object")

    def decompose(self, case: Case) -> list[Question]:
        solid = listing((name for name in case.anchors if not _SOFT.search(name)), "the solid things")
        mover = case.expected.target_entity or "a thing"
        soft = sorted({word.lower() for word in _SOFT.findall(f"{case.action.text} {case.expected.target_entity}")})
        aside = f", the {listing(soft)} aside" if soft else ""
        return [
            Question(id="scene", text=f"Do {solid} hold together as one rigid scene while the view moves?"),
            Question(id="surfaces", text=f"Does nothing solid wobble{aside}?", about={"soft": bool(soft)}),
            Question(id="leaps", text=f"Whenever {mover} changes place, does it travel there?"),
            for_judge("causes", f"Whenever {mover} speeds up or turns, is there a cause?", "broken_law"),
            for_judge("contact", "Is everything supported, and does nothing pass through another?", "broken_law"),
        ]

    def scene(self, question: Question, ctx: Context) -> Answer:
        if len(ctx.clip) < 3:
            return _TOO_SHORT
        strain = ctx.call(scene_strain)
        confidence = (1 + strain.confidence) / 2
        if not len(strain.errors):
            return Finding(1.0, confidence, "The scene is too plain to show any bending.")
        values = np.array([ramp(error, self.params.molten_strain, self.params.rigid_strain) for error in strain.errors])
        start, end = strain.spans[strain.errors.argmax()]
        reasoning = (
            f"Tracked points stray from any rigid scene by {strain.errors.mean():.2%} of the diagonal a second, "
            f"and most, by {strain.errors.max():.2%}, from {start:.1f} s to {end:.1f} s."
        )
        frames = [Sighting(ctx.clip.index_at(time), "An end of the least rigid stretch.") for time in (start, end)]
        plot = over_time("Straying from a rigid scene", "diagonals a second", strain.spans.mean(axis=1), strain.errors)
        return Finding(values.mean(), confidence, reasoning, frames, "non_rigid_scene", (start, end), plots=[plot])

    def surfaces(self, question: Question, ctx: Context) -> Answer:
        params = self.params
        if len(ctx.clip) < 3:
            return _TOO_SHORT
        wobble = ctx.call(surface_wobble)
        confidence, amounts = (1 + wobble.confidence) / 2, wobble.amounts
        # The third highest, since a wobble lasts and a slip of the flow doesn't.
        amount = float(np.sort(amounts)[-3]) if len(amounts) >= 3 else 0.0
        amount /= params.soft_allowance if question.about["soft"] else 1
        if amount < params.clear_wobble:
            value = 1 - params.faint_cost * ramp(amount, params.steady_wobble, params.clear_wobble)
            return Finding(
                value, confidence, f"No textured surface bends to and fro by over {amount:.2%} of the diagonal."
            )
        peak, strong = int(amounts.argmax()), np.flatnonzero(amounts >= max(params.clear_wobble, amounts.max() / 3))
        first = int(strong[0]) if len(strong) else peak
        calm = np.flatnonzero(amounts[:first] < amounts[first] / 2)
        start = max(float(wobble.times[calm[-1]]) - params.wobble_lag, 0) if len(calm) else 0.0
        span = (start, float(wobble.times[strong.max(initial=peak)]))
        reasoning = (
            f"From {span[0]:.1f} s to {span[1]:.1f} s, a surface keeps its texture but bends to and fro, by "
            f"{amount:.2%} of the frame's diagonal on average."
        )
        seen = Sighting(ctx.clip.index_at(wobble.times[peak]), "Where it wobbles most.", [wobble.boxes[peak]])
        value = 1 - graded(float(np.sort(wobble.overall)[-5:].mean()), params.least_cost, params.half_cost_wobble)
        return Finding(value, confidence, reasoning, [seen], "wobbling_object", span, {"wobble": amount})

    def leaps(self, question: Question, ctx: Context) -> Answer:
        if len(ctx.clip) < 3:
            return _TOO_SHORT
        found, params = ctx.call(find_leaps), self.params
        plain = [
            leap
            for leap in found.leaps
            if leap.suddenness >= params.suddenness
            and leap.likeness >= params.likeness + params.likeness_by_distance * leap.distance
        ]
        longest = {leap.span: leap for leap in sorted(plain, key=lambda leap: leap.distance)}
        all_clear = "Nothing covers far more ground in one step than in the steps before and after."
        return findings_from([*map(self._incident, longest.values())], (1 + found.confidence) / 2, all_clear)

    def _incident(self, leap: Leap) -> Incident:
        reasoning = (
            f"At {leap.span[0]:.1f} s a thing leaps {leap.distance:.0%} of the frame's diagonal in one step, "
            f"{leap.suddenness:.0f} times as fast as it moves just before or after."
        )
        frames = [
            Sighting(index, note, [box])
            for index, note, box in zip(leap.frames, ("Where it was.", "Where it is next."), leap.boxes, strict=True)
        ]
        cost = graded(leap.distance, self.params.least_cost, self.params.half_cost_leap)
        metrics = {"distance": leap.distance, "suddenness": leap.suddenness}
        return Incident(cost, "teleported_object", leap.span, leap.likeness, reasoning, frames, metrics)
