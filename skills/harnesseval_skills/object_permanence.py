"""Object permanence: things stay in the world unless something is seen to take them away."""

import math
import re
from dataclasses import replace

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
    Sighting,
    Skill,
    listing,
    ramp,
)
from harness_agent.tools.align import align_initial_image
from harness_agent.tools.boxes import area, clipped
from harness_agent.tools.detection import Located, locate
from harness_agent.tools.following import film_of
from harness_agent.tools.pops import Pop, find_pops
from harness_agent.tools.tracking import Track, recheck, track_box
from harness_agent.tools.vocabulary import labels_for
from harnesseval_skills.incidents import Incident, findings_from, graded

_ASKS_FOR_A_POP = re.compile(
    r"\b(vanish|disappear|appear|remove|erase|dissolve|extinguish|ignite|burst|light (up|the)|blow out|put out"
    r"|(turn|switch)\w* (on|off)|(turn|switch)\w* (\w+ ){1,4}(on|off)\b(?! (the|its|a)\b)"
    r"|change\w* (\w+ ){0,4}colou?r)",
    re.IGNORECASE,
)
_WORDING = {
    "vanished_object": "vanishes",
    "appeared_object": "appears from nowhere",
    "doubled_object": "appears as the double of another",
    "changed_identity": "turns into something else",
}


class PermanenceParams(Params):
    clear: float = Field(90, gt=0, description="clarity; occlusion and slips of the flow stay below it")
    faint: float = Field(45, gt=0, description="clarity; below it a patch is not examined")
    faint_cost: float = Field(0.06, ge=0, le=1, description="share; the most that a pop too faint to name costs")
    least_cost: float = Field(0.25, ge=0, le=1, description="share; even a small ball that vanishes breaks the world")
    half_cost_at: float = Field(2.5, gt=0, description="root of (share of frame × grey levels); a large, bold thing")
    figure_ratio: float = Field(1.25, ge=1, description="ratio; a thing stands out this much more than its ground")
    twin_likeness: float = Field(0.8, description="correlation; chance likenesses between things stay below it")
    least_score: float = Field(0.8, description="detector's score; a weaker detection may never have been there")
    explained: float = Field(0.5, description="share of a lost thing's points; over it, the thing left or is hidden")
    rechecks: int = Field(1, ge=1, description="frames; the detector is costly. A closer look takes twice as many")
    recheck_after: float = Field(0.5, ge=0, description="seconds; time for a thing that is going to be wholly gone")
    lost_cost: float = Field(0.5, ge=0, le=1, description="share; losing a thing that the case names")


class ObjectPermanence(Skill[PermanenceParams]):
    """Things don't vanish, appear, double or become other things, as against being hidden or leaving the frame."""

    compounds = True
    catches = ("vanishing_object", "fading_object", "appearing_object", "doubled_object", "changed_identity")

    def decompose(self, case: Case) -> list[Question]:
        target = case.expected.target_entity if case.family == Family.INTENTIONAL else ""
        aside = f", the change asked of the {target} aside" if target else ""
        questions = [Question(id="things", text=f"Does nothing vanish, appear, double or become another thing{aside}?")]
        names = [name for name in (case.expected.target_entity, *case.anchors) if labels_for(name)]
        if names := [name for name in names if name != target or not _ASKS_FOR_A_POP.search(case.action.text)]:
            text = f"If the {listing(names)} can no longer be seen, is that because of covering or leaving the frame?"
            questions.append(Question(id="named", text=text, about={"names": names}))
        text = f"Whenever {listing(case.anchors, 'a thing')} comes out from behind something, is it the same as before?"
        return [*questions, Question(id="unhidden", text=text, weight=0.5, needs_judge=True, fault="changed_identity")]

    def things(self, question: Question, ctx: Context) -> Answer:
        if len(ctx.clip) < 3:
            return Abstention("It takes three frames to see that a thing has gone for good.", "too_short")
        found = ctx.call(find_pops, self.params.faint)
        incidents = [self._incident(pop) for pop in self._unasked(found.pops, ctx)]
        all_clear = "No patch of the picture changes all at once and for good: motion explains what comes and goes."
        return findings_from(incidents, (1 + found.confidence) / 2, all_clear)

    def _unasked(self, pops: list[Pop], ctx: Context) -> list[Pop]:
        """The target of an intentional case may change, but it may vanish only if it is told to."""
        case = ctx.case
        if case.family != Family.INTENTIONAL or not pops:
            return pops
        asked = _ASKS_FOR_A_POP.search(case.action.text)
        if not (target := _target_box(ctx)):
            return pops[1:] if asked else pops
        return [pop for pop in pops if not pop.overlaps(target) or (not asked and self._kind(pop) == "vanished_object")]

    def _kind(self, pop: Pop) -> str:
        before, after = pop.standing_out
        if before > self.params.figure_ratio * after:
            return "vanished_object"
        if pop.twin > self.params.twin_likeness and after > before:
            return "doubled_object"
        return "appeared_object" if after > self.params.figure_ratio * before else "changed_identity"

    def _incident(self, pop: Pop) -> Incident:
        params, kind = self.params, self._kind(pop)
        cost = graded(math.sqrt(pop.size * pop.contrast), params.least_cost, params.half_cost_at)
        if not (clear := pop.clarity >= params.clear):
            cost = params.faint_cost * ramp(pop.clarity, params.faint, params.clear)
        left, top, right, bottom = pop.boxes[0]
        reasoning = (
            f"From {pop.span[0]:.1f} s to {pop.span[1]:.1f} s, a thing {(left + right) / 2:.0%} across and "
            f"{(top + bottom) / 2:.0%} down {_WORDING[kind]}: {pop.size:.1%} of the frame changes by "
            f"{pop.contrast:.0f} grey levels, all together and for good, and no motion explains it."
        )
        frames = [
            Sighting(index, note, [box])
            for index, note, box in zip(pop.frames, ("Just before.", "Just after."), pop.boxes, strict=True)
        ]
        metrics = {"size": pop.size, "contrast": pop.contrast, "clarity": pop.clarity, "unrest": pop.unrest}
        confidence = pop.clarity / (pop.clarity + params.clear)
        return Incident(cost, kind if clear else None, pop.span, confidence, reasoning, frames, metrics)

    def named(self, question: Question, ctx: Context) -> Answer:
        located = {name: ctx.call(locate, name) for name in question.about["names"]}
        tracks = {
            name: ctx.call(track_box, place.box)
            for name, place in located.items()
            if place.box and place.confidence >= self.params.least_score
        }
        lost = [name for name, track in tracks.items() if track.lost_at is not None]
        lost.sort(key=lambda name: tracks[name].left + tracks[name].covered)
        if lost := lost[: self.params.rechecks * (2 if ctx.closer else 1)]:
            answers = [
                [replace(finding, subject=name) for finding in self._weigh(name, located[name], tracks[name], ctx)]
                for name in lost
            ]
            return min(answers, key=lambda rivals: max(rivals, key=lambda finding: finding.confidence).value)
        reasoning = f"The flow follows the {listing(tracks)} to the last frame."
        if not tracks:
            reasoning = f"The detector doesn't single out the {listing(located)} at the start, so none can be lost."
        end = Sighting(-1, "The last frame.", [clipped(track.box_at(ctx.clip.duration)) for track in tracks.values()])
        return Finding(1.0, (1 + ctx.call(film_of).confidence) / 2, reasoning, [end], source="camera track")

    def _weigh(self, name: str, place: Located, track: Track, ctx: Context) -> list[Finding]:
        """What the detector and the track each make of a thing that the flow has lost."""
        assert place.box and place.label and track.lost_at is not None
        time = min(track.lost_at + self.params.recheck_after * (2 if ctx.closer else 1), ctx.clip.duration)
        look, span = ctx.call(recheck, place.label, place.box, time), (track.began, track.lost_at)
        start = Sighting(0, f"The {name} at the start.", [place.box])
        if look.found:
            reasoning = f"The flow loses the {name} at {span[1]:.1f} s, but the detector still sees it at {time:.1f} s."
            seen = Sighting(look.index, f"The detector's {place.label}.", [look.found.box])
            return [Finding(1.0, look.confidence, reasoning, [start, seen], source="detector")]
        boxes = [box] if area(box := clipped(track.box_at(time))) else []
        frames, value = [start, Sighting(look.index, "Where the flow takes it.", boxes)], 1 - self.params.lost_cost
        reasoning = f"The {name} vanished: the detector sees it at the start, and no longer at {time:.1f} s."
        detector = Finding(value, look.confidence, reasoning, frames, "vanished_object", span, source="detector")
        popped = any(pop.overlaps(track.box_at(pop.span[0])) for pop in self._clear_pops(ctx, span))
        explained = track.left if popped else track.left + track.covered
        metrics = {"left": track.left, "covered": track.covered}
        if explained > self.params.explained:
            how = "left the frame" if track.left > track.covered else "was covered or carried off"
            reasoning = f"The {name} {how} by {span[1]:.1f} s, as {explained:.0%} of its tracked points show."
            return [detector, Finding(1.0, explained, reasoning, frames, None, span, metrics, "camera track")]
        reasoning = f"The {name} was gone by {span[1]:.1f} s, in plain view and with nothing passing over it."
        return [
            detector,
            Finding(value, 1 - explained, reasoning, frames, "vanished_object", span, metrics, "camera track"),
        ]

    def _clear_pops(self, ctx: Context, span: tuple[float, float]) -> list[Pop]:
        pops = ctx.call(find_pops, self.params.faint).pops
        return [
            pop
            for pop in pops
            if pop.clarity >= self.params.clear and pop.span[0] <= span[1] and span[0] <= pop.span[1]
        ]


def _target_box(ctx: Context) -> Box | None:
    expected = ctx.case.expected
    if expected.target_box:
        return ctx.call(align_initial_image).move_box(expected.target_box)
    return ctx.call(locate, expected.target_entity).box
