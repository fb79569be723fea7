"""Appearance consistency: the scene and its subject stay what they were, whatever the camera does."""

from itertools import pairwise

import cv2
import numpy as np
from pydantic import Field

from harness_agent.arrays import Box
from harness_agent.skill import (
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
    series,
    time_plot,
)
from harness_agent.tools.align import align_initial_image
from harness_agent.tools.detection import locate
from harness_agent.tools.flow import optical_flow
from harness_agent.tools.likeness import initial_likeness
from harness_agent.tools.shots import shots
from harness_agent.tools.surfaces import colour_drift, recognition, resemblance
from harnesseval_skills.inspection import TOO_SHORT, tolerated
from harnesseval_skills.trend import onset

_MOST_WITH_START = 20
_COLOUR_AXES = ("lighter", "redder", "yellower")
_MIDDLE = (0.35, 0.3, 0.65, 0.85)
"""Where a third-person camera keeps what it follows."""


class AppearanceParams(Params):
    start_shapes: float = Field(0.35, gt=0, description="correlation; losing this much of it halves the score")
    start_colours: float = Field(20.0, gt=0, description="L*a*b* units; a gap that halves it: another time of day")
    cut: float = Field(0.35, description="share of the score; what a clean cut away costs, however brief")
    cut_back: float = Field(0.08, description="share of the score; coming back is better than staying away")
    colour: float = Field(8.0, gt=0, description="L*a*b* units; a drift that halves it: 2 is just noticeable")
    lightness: float = Field(0.3, description="weight of L* beside a* and b*; cameras adjust their exposure")
    least_in_view: float = Field(0.15, description="share of a view; with less left, it says little about a later one")
    free_change: float = Field(0.04, description="cosine distance; what any motion does to DINOv2 features")
    free_travel: float = Field(0.2, description="cosine distance; what a wholly new view of one place does to them")
    scene: float = Field(0.35, gt=0, description="cosine distance; this much more halves it: another place")
    free_pose: float = Field(0.45, description="cosine distance; what tipping a thing over does to its features")
    subject: float = Field(0.25, gt=0, description="cosine distance; this much more halves it: another thing")


class AppearanceConsistency(Skill[AppearanceParams]):
    """Checks that the video starts from its initial image, and keeps its scene, subject and colours, with no cut."""

    compounds = True
    catches = ("cut", "growing_tint")

    def decompose(self, case: Case) -> list[Question]:
        scene, target = listing(case.anchors, "the scene"), case.expected.target_entity
        questions = [
            Question(id="start", text="Does the video start from the initial image?"),
            Question(id="cuts", text="Is the video one unbroken shot?"),
            Question(id="scene", text=f"Can {scene} still be recognised, allowing for the camera's motion?"),
            Question(id="colour", text=f"Do the surfaces of {scene} keep their colours?"),
        ]
        if case.third_person or case.expected.target_box:
            questions.append(Question(id="subject", text=f"Does {target or 'the subject'} keep its identity?"))
        marks = f"Do the markings and small parts of {target or scene} stay the same?"
        return [*questions, for_judge("markings", marks, "changed_identity")]

    def start(self, question: Question, ctx: Context) -> Answer:
        likeness = ctx.call(initial_likeness)
        shapes = tolerated(1 - likeness.correlation, self.params.start_shapes)
        return Finding(
            value=shapes * tolerated(likeness.colour_gap, self.params.start_colours),
            confidence=likeness.confidence,
            reasoning=f"Allowing for crop and stretch, the first frame's shapes correlate {likeness.correlation:.2f} "
            f"with the initial image's, and its colours differ by {likeness.colour_gap:.1f} units of L*a*b*.",
            frames=[Sighting(0, "The first frame.")],
            fault="wrong_start",
            span=(0, 0),
        )

    def cuts(self, question: Question, ctx: Context) -> Answer:
        clip, found = ctx.clip, ctx.call(shots)
        if not len(ctx.call(optical_flow)):
            return TOO_SHORT
        if not found.cuts:
            return Finding(1.0, found.confidence, "The flow carries every frame on into the next: there is no cut.")
        times = clip.stamps[[cut.index for cut in found.cuts]]
        away = [not cut.returns for cut in found.cuts]
        lengths, broken = np.diff(times, append=clip.duration), np.array([cut.broken for cut in found.cuts])
        elsewhere = lengths[away].sum() / clip.duration
        costs, cut = np.where(away, self.params.cut, self.params.cut_back) * broken, found.cuts[0]
        return Finding(
            value=float(np.prod(1 - costs)) * (1 - elsewhere),
            confidence=(found.confidence + cut.broken) / 2,
            reasoning=f"The video cuts at {listing(f'{time:.1f} s' for time in times[:6])}"
            f"{', and later again' if len(times) > 6 else ''}, and spends {elsewhere:.0%} of its time in other shots.",
            frames=[Sighting(cut.index - 1, "Before the cut."), Sighting(cut.index, "After it.")],
            fault="cut",
            span=(times[0], (times + lengths)[away][-1]),
            metrics={"cut_times": times[:100], "share_elsewhere": elsewhere},
        )

    def scene(self, question: Question, ctx: Context) -> Answer:
        clip, params, losses = ctx.clip, self.params, []
        if len(keys := clip.keyframes) < 2:
            return TOO_SHORT
        start_in_view, with_start = True, _spread(keys)
        found = ctx.call(shots)
        for previous, key in pairwise(keys):
            if any(previous < cut.index <= key for cut in found.cuts):  # The question about cuts answers for this.
                start_in_view = False
                continue
            # Against the start as well, or a scene could change a little at a time.
            for earlier in dict.fromkeys([previous, 0] if start_in_view and key in with_start else [previous]):
                seen = ctx.call(recognition, earlier, key)
                enough = bool(seen.in_view.mean() >= params.least_in_view)
                start_in_view = enough if earlier == 0 else start_in_view
                if enough or earlier == previous:
                    likeness = float(seen.likeness[seen.in_view].mean() if enough else seen.likeness.mean())
                    allowed = params.free_change + params.free_travel * (1 - seen.in_view.mean())
                    losses.append((1 - likeness - allowed, likeness, earlier, previous, key, seen.confidence))
        if not losses:
            return Finding(1.0, found.confidence, "Every pair of keyframes has a cut between them, which counts there.")
        loss, likeness, earlier, previous, key, confidence = max(losses)
        return Finding(
            value=tolerated(loss, params.scene),
            confidence=confidence,
            reasoning=f"What was seen at {clip.stamps[earlier]:.1f} s and should still be in view at "
            f"{clip.stamps[key]:.1f} s is found there with likeness {likeness:.2f}, the worst of {len(losses)} pairs.",
            frames=[Sighting(earlier, "The earlier view."), Sighting(key, "The later view.")],
            fault="changed_scene",
            span=(clip.stamps[previous], clip.stamps[key]),
            metrics={"likeness": likeness},
        )

    def subject(self, question: Question, ctx: Context) -> Answer:
        clip = ctx.clip
        if len(keys := _spread(clip.keyframes)) < 2:
            return TOO_SHORT
        box, name = _subject_box(ctx)
        followed = ctx.case.third_person and bool(ctx.case.chunks)
        sightings = [ctx.call(resemblance, box, 0, followed)]
        for key in keys[1:]:
            seen = ctx.call(resemblance, box, key, followed)
            if not seen.in_view:
                break
            sightings.append(seen)
        likeness, times = np.array([seen.likeness for seen in sightings]), clip.stamps[keys[: len(sightings)]]
        worst = int(likeness.argmin())
        return Finding(
            value=tolerated(1 - likeness[worst] - self.params.free_pose, self.params.subject),
            confidence=sightings[worst].confidence,
            reasoning=f"While it should be in view, {name} is least like itself at {times[worst]:.1f} s, with "
            f"likeness {likeness[worst]:.2f}.",
            frames=[Sighting(0, "The subject.", [box]), Sighting(keys[worst], "Least alike.", [sightings[worst].box])],
            fault="changed_identity",
            span=(times[max(worst - 1, 0)], times[worst]),
            subject=None if box is _MIDDLE else ctx.case.expected.target_entity,
            plots=[over_time("Likeness to itself at the start", "cosine", times, likeness)],
        )

    def colour(self, question: Question, ctx: Context) -> Answer:
        flow, drift = ctx.call(optical_flow), ctx.call(colour_drift)
        if not len(flow):
            return TOO_SHORT
        # Three samples together, since what doesn't last is flicker.
        path = cv2.blur(drift.shift, (1, 3), borderType=cv2.BORDER_REPLICATE) * (self.params.lightness, 1, 1)
        # The two colours farthest apart, so that a second drift can't hide behind a first in the other direction.
        far = int(np.linalg.norm(path, axis=1).argmax())
        first, last = sorted((far, int(np.linalg.norm(path - path[far], axis=1).argmax())))
        lighter, redder, yellower = drift.shift[last] - drift.shift[first]
        began = onset(flow.times[: last + 1], path[: last + 1])
        lines = (series(name, flow.times, shift) for name, shift in zip(_COLOUR_AXES, drift.shift.T, strict=True))
        return Finding(
            value=tolerated(float(np.linalg.norm(path[last] - path[first])), self.params.colour),
            confidence=drift.confidence,
            reasoning=f"From {began:.1f} to {flow.times[last]:.1f} s, the same surfaces change by {lighter:+.1f} in "
            f"lightness, {redder:+.1f} from green to red and {yellower:+.1f} from blue to yellow, in units of L*a*b*.",
            frames=[Sighting(flow.indices[first], "Before the drift."), Sighting(flow.indices[last], "After it.")],
            fault="colour_drift",
            span=(began, flow.times[last]),
            plots=[time_plot("Colour of the same surfaces", "L*a*b* units", *lines)],
        )


def _spread(keys: list[int]) -> list[int]:
    """The keyframes to compare with the start. Each is followed all the way from there, so their number is capped."""
    return [keys[position] for position in np.unique(np.linspace(0, len(keys) - 1, _MOST_WITH_START).astype(int))]


def _subject_box(ctx: Context) -> tuple[Box, str]:
    """Where the subject is in the first frame, and what to call it."""
    expected = ctx.case.expected
    if expected.target_box:
        return ctx.call(align_initial_image).move_box(expected.target_box), expected.target_entity or "the target"
    if expected.target_entity and (box := ctx.call(locate, expected.target_entity).box):
        return box, expected.target_entity
    return _MIDDLE, "what starts in the middle of the picture"
