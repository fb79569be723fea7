"""Render quality: blur, noise, blocking, exposure, flicker and melted structure."""

import cv2
import numpy as np
from pydantic import Field

from harness_agent.arrays import Array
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
)
from harness_agent.tools.likeness import initial_likeness
from harness_agent.tools.picture import PictureQuality, picture_quality
from harness_agent.tools.rhythm import frame_light
from harnesseval_skills.inspection import TOO_SHORT, tolerated
from harnesseval_skills.trend import blur_onset, burden, episode, onset

_PLOTS = {
    "noise": ("Grain", "grey levels"),
    "blocking": ("Height of the seams", "grey levels"),
    "bad_exposure": ("Added pure black and white", "share of the frame"),
    "melted_structure": ("Structure lost", "share of the opening structure"),
}


class RenderParams(Params):
    blur: float = Field(3.0e-3, gt=0, description="diagonals; a blur radius that halves the score: signs can't be read")
    crisp_edge: float = Field(1.75e-3, description="diagonals; the strongest edges of a sharp photograph are narrower")
    same_picture: float = Field(0.6, description="correlation; below it, the initial image is no guide to lost detail")
    softening: float = Field(1.2e-3, gt=0, description="diagonals; edges this much wider halve it: about twice as wide")
    noise: float = Field(6.0, gt=0, description="grey levels; grain that halves it: plain on every surface")
    blocking: float = Field(6.0, gt=0, description="grey levels; seams that halve it, as in the coarsest JPEG")
    flicker: float = Field(0.04, gt=0, description="share of the brightness; a swing that halves it: 0.01 is visible")
    free_clipping: float = Field(0.1, description="share of the frame; shade or sky that a new view may bring")
    clipping: float = Field(0.35, gt=0, description="share of the frame; this much more black or white halves it")
    free_melting: float = Field(0.25, description="share of the opening structure; a plainer view may lose this much")
    melting: float = Field(0.35, gt=0, description="share of the opening structure; losing this much more halves it")


class RenderQuality(Skill[RenderParams]):
    """Checks the picture itself: blur, grain, blocking, exposure, flicker, and structure that melts away."""

    compounds = True
    catches = ("flicker", "growing_blur")

    def decompose(self, case: Case) -> list[Question]:
        scene = listing(case.anchors, "the scene")
        return [
            Question(id="detail", text="Does the video open with the fine detail of its initial image, and no halos?"),
            Question(id="softening", text=f"Do the edges of {scene} stay as sharp as they start?"),
            Question(id="noise", text="Is the picture free of grain?"),
            Question(id="blocking", text="Is the picture free of blocks?"),
            Question(id="exposure", text="Does the picture keep its shadows and highlights?"),
            Question(id="flicker", text="Is the light steady from frame to frame?"),
            Question(id="structure", text=f"Does the structure of {scene} last, or melt into plain patches?"),
            for_judge("forms", "Are hands, faces, lettering and machinery well formed?", "malformed_detail"),
        ]

    def detail(self, question: Question, ctx: Context) -> Answer:
        picture, likeness = ctx.call(picture_quality), ctx.call(initial_likeness)
        compared = likeness.blur if likeness.correlation >= self.params.same_picture else 0.0
        alone = float(np.sqrt(max(picture.edge_width[0] ** 2 - self.params.crisp_edge**2, 0)))
        blur = max(compared, alone)
        basis = "Against the initial image" if compared >= alone else "Going by the width of its edges"
        return Finding(
            # Linear in the variance, where `tolerated` is flat, so that even a slight blur costs something.
            value=1 / (1 + (blur / self.params.blur) ** 2),
            confidence=likeness.confidence if compared >= alone else _sureness(picture),
            reasoning=f"{basis}, the first frame has lost as much detail as under a blur of {blur:.2%} of its "
            "diagonal. Halos from sharpening count as loss.",
            frames=[Sighting(0, "The first frame.")],
            fault="lost_detail",
            span=(0, ctx.clip.duration),
            metrics={"blur": blur, "edge_width": picture.edge_width[0]},
        )

    def softening(self, question: Question, ctx: Context) -> Answer:
        picture = ctx.call(picture_quality)
        width = _lasting(picture.edge_width)
        widening, worst = np.maximum(width - width[0], 0), int(width.argmax())
        began = blur_onset(picture.times, picture.edge_width)
        return Finding(
            value=tolerated(0.75 * widening.max() + 0.75 * widening.mean(), self.params.softening),
            confidence=_sureness(picture),
            reasoning=f"The strongest edges are {width[0]:.2%} of the diagonal wide at the start, and widest, "
            f"{width[worst]:.2%}, at {picture.times[worst]:.1f} s.",
            frames=[Sighting(0, "The start."), Sighting(picture.indices[worst], "The softest frame.")],
            fault="growing_blur",
            span=(began, ctx.clip.duration),
            plots=[over_time("Width of the strongest edges", "frame diagonals", picture.times, picture.edge_width)],
        )

    def noise(self, question: Question, ctx: Context) -> Answer:
        picture = ctx.call(picture_quality)
        words = "The plainest parts of the picture have grain of up to {:.1f} grey levels"
        return _blemish(picture, "noise", picture.noise, self.params.noise, words)

    def blocking(self, question: Question, ctx: Context) -> Answer:
        picture = ctx.call(picture_quality)
        words = "Seams on a regular grid are up to {:.1f} grey levels high"
        return _blemish(picture, "blocking", picture.blocking, self.params.blocking, words)

    def exposure(self, question: Question, ctx: Context) -> Answer:
        picture = ctx.call(picture_quality)
        clipped = picture.crushed + picture.blown - picture.initial_clipped
        words = "Up to {:.0%} more of the picture is pure black or white than in the initial image"
        return _blemish(picture, "bad_exposure", clipped, self.params.clipping, words, self.params.free_clipping)

    def structure(self, question: Question, ctx: Context) -> Answer:
        picture = ctx.call(picture_quality)
        lost = 1 - _lasting(picture.texture) / (picture.texture[0] + 0.02)
        words = "The picture loses up to {:.0%} of the structure that it starts with"
        return _blemish(picture, "melted_structure", lost, self.params.melting, words, self.params.free_melting)

    def flicker(self, question: Question, ctx: Context) -> Answer:
        if len(ctx.clip) < 3:
            return TOO_SHORT
        light, times = ctx.call(frame_light), ctx.clip.stamps
        start, end = episode(times, light.swing, share=0.4, lull=0.3)
        worst = int(light.swing.argmax())
        return Finding(
            value=tolerated(burden(times, light.swing), self.params.flicker),
            confidence=light.confidence,
            reasoning=f"The light of the whole picture swings by up to ±{light.swing[worst]:.1%} within half a second, "
            f"most from {start:.1f} to {end:.1f} s.",
            frames=[Sighting(worst, "The widest swing."), Sighting(worst - 1 if worst else 1, "The frame next to it.")],
            fault="flicker",
            span=(start, end),
            plots=[over_time("Swing of the light", "share of the brightness", times, light.swing)],
        )


def _blemish(
    picture: PictureQuality, fault: str, series: Array, halving: float, words: str, free: float = 0
) -> Finding:
    """A finding about something that single frames have more or less of."""
    times, series = picture.times, np.maximum(series, 0)
    worst = int(series.argmax())
    from_the_start = series[0] >= series[worst] / 2
    return Finding(
        value=tolerated(burden(times, np.maximum(series - free, 0)), halving),
        confidence=_sureness(picture),
        reasoning=f"{words.format(series[worst])}, at {times[worst]:.1f} s.",
        frames=[Sighting(picture.indices[worst], "The worst frame.")],
        fault=fault,
        span=(0.0 if from_the_start else onset(times, series), times[-1]),
        plots=[over_time(*_PLOTS[fault], times, series)] if series.any() else [],
    )


def _lasting(series: Array) -> Array:
    """Without what lasts a single sample, such as the smear of one fast frame."""
    smooth: Array = cv2.medianBlur(series.astype(np.float32)[None], 3)[0]
    return smooth


def _sureness(picture: PictureQuality) -> float:
    """A picture with no edges left is still surely a poor one, so the number of frames counts too."""
    return (picture.confidence + len(picture.times) / (len(picture.times) + 1)) / 2
