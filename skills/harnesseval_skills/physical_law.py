"""Does the motion have the shape that the case's law demands?"""

from dataclasses import replace

import numpy as np
from pydantic import Field

from harness_agent.arrays import Array
from harness_agent.skill import (
    Abstention,
    Answer,
    Case,
    Context,
    Family,
    Finding,
    Params,
    Plot,
    Question,
    Routing,
    Sighting,
    Skill,
    core_for,
    for_judge,
    ramp,
    series,
    time_plot,
)
from harness_agent.tools.bodies import Bodies, moving_bodies, obstacle_at
from harnesseval_skills.law_fits import RULES, Fit, Paths, Rule, TraitName

_RATE_CYCLES = (3, 4, 5, 15)
"""Frames after which the pattern repeats, when converting between 8, 16, 24, 30 and 60 a second."""
_NO_BODY = Abstention("No body moves.", "no_motion")


class LawParams(Params):
    idle_travel: float = Field(0.012, description="frame diagonals; a body that only creeps has tested no law")
    clear_travel: float = Field(0.03, description="frame diagonals; enough to measure a shape in")
    least_samples: int = Field(8, ge=8, description="frames; any law fits fewer")
    tracking_error: float = Field(0.0004, description="frame diagonals; the tracker's own error, which is forgiven")
    frame_slack: float = Field(0.03, gt=0, description="seconds; converting the frame rate mistimes a frame by less")
    exact_residual: float = Field(0.003, description="share of the range; drawn lawful motion stays below it")
    broken_residual: float = Field(0.008, description="share of the range; a mildly uneven clock exceeds it")
    broken_credit: float = Field(0.45, description="score at that residual; rough likenesses rank below it")
    unrelated_residual: float = Field(0.3, description="share of the range; a curve that explains nothing")
    lost_share: float = Field(0.4, description="share of frames with the body seen; a fit to so few proves little")
    seen_share: float = Field(0.85, description="share of frames with the body seen; it may pass behind things")
    flawed_credit: float = Field(0.15, description="score; motion of the wrong kind still beats none")
    trait_margin: float = Field(0.3, description="share of a trait's least value by which a flaw falls short of it")
    least_traits: dict[TraitName, float] = Field(
        {
            "sag": 0.02,
            "rebound": 0.05,
            "upright": 0.85,
            "slowing": 0.35,
            "contact": 0.6,
            "energy": 0.8,
            "exchange": 0.08,
            "solidity": 0.85,
            "same_fall": 0.85,
        },
        description="ratios; those of the mildest lawful set-ups, such as a 5° launch or masses of 12 to 1",
    )
    late_halt: float = Field(0.75, description="share of the clip; a set-up may be held still once it has run")
    abrupt_halt: float = Field(
        0.5, description="share of the top speed; friction has taken more before it stops a body"
    )
    obstacle_share: float = Field(0.08, description="share of the backdrop ahead that differs; the edge of a floor")


class PhysicalLaw(Skill[LawParams]):
    """Tracks the moving bodies and fits the shape of the case's law to their paths, whatever the time scale."""

    def applies(self, case: Case) -> Routing:
        routing = core_for(case, f"The set-up obeys {case.law}.", Family.PHYSICAL)
        return Routing(None, "The case names no law that is known.") if routing.role and not case.law else routing

    def decompose(self, case: Case) -> list[Question]:
        if not case.law:
            return [for_judge("lawful", "Does the motion obey the physics of its set-up?", "broken_law")]
        rule = RULES[case.law]
        bodies = "Do two bodies" if rule.bodies == 2 else f"Does the {case.expected.target_entity or 'body'}"
        halts = Question(id="halts_for_a_reason", text="If the motion stops dead, does something stop it?", gate=True)
        return [
            Question(id="moves", text=f"{bodies} move far enough to put {case.law} to the test?", gate=True),
            Question(id="stays_in_sight", text=f"{bodies} stay in sight, unless leaving the picture?", gate=True),
            *([halts] if rule.lands else []),
            Question(id="shape", text=f"Is the motion {rule.shape}?"),
        ]

    def answer(self, question: Question, ctx: Context) -> Answer:
        found = super().answer(question, ctx)
        subject = ctx.case.expected.target_entity or "tracked body"
        return replace(found, subject=subject) if isinstance(found, Finding) else found

    def moves(self, question: Question, ctx: Context) -> Finding:
        tracks = _tracks(ctx)
        travel = max((body.travel for body in tracks.bodies), default=0) / np.hypot(*ctx.clip.size)
        return Finding(
            ramp(travel, self.params.idle_travel, self.params.clear_travel),
            tracks.confidence,
            f"The body that moves most ranges over {travel:.1%} of the frame's diagonal."
            if tracks.bodies
            else "No body moves, so no law is put to the test.",
            [_sighting(ctx, tracks, sample, note) for sample, note in ((0, "The start."), (-1, "The end."))],
            fault="ignored_action",
            span=(0, ctx.clip.duration),
            metrics={"travel": travel},
        )

    def stays_in_sight(self, question: Question, ctx: Context) -> Finding | Abstention:
        if not (tracks := _tracks(ctx)).bodies:
            return _NO_BODY
        missing = np.zeros(len(tracks.times), bool)
        for body in tracks.bodies:
            # Where it was last seen, or else first: within its width and a step of the edge, it has left the picture.
            seen = np.flatnonzero(body.seen)
            places = body.places[seen[np.maximum(np.cumsum(body.seen) - 1, 0)]]
            margin = body.size + np.abs(np.nan_to_num(np.diff(body.places, axis=0))).max(axis=0)
            missing |= ~body.seen & (np.minimum(places, ctx.clip.size - places) > margin).all(axis=1)
        first, share = int(missing.argmax()), 1 - float(missing.mean())
        return Finding(
            max(ramp(share, self.params.lost_share, self.params.seen_share), self.params.flawed_credit),
            tracks.confidence,
            f"Every body is accounted for in {share:.0%} of the frames.",
            [_sighting(ctx, tracks, first, "A body is missing." if missing.any() else "The bodies.")],
            fault="vanished_object",
            span=(tracks.times[first], ctx.clip.duration),
            metrics={"seen_share": share},
        )

    def halts_for_a_reason(self, question: Question, ctx: Context) -> Finding | Abstention:
        """A flight frozen in the air has the same path as one that lands, so look for what it landed on."""
        if not (tracks := _tracks(ctx)).bodies:
            return _NO_BODY
        halt, number = max((_halt(body.places), number) for number, body in enumerate(tracks.bodies))
        body, time, limits = tracks.bodies[number], tracks.times[halt], self.params
        velocities = np.nan_to_num(np.diff(body.places, axis=0) / np.diff(tracks.times)[:, None])
        speeds = np.hypot(*velocities.T)
        arriving = max(range(max(halt - 2, 0), max(halt, 1)), key=speeds.__getitem__)
        value, reasoning = 1.0, "The motion doesn't stop dead early in the clip."
        resting = body.seen[-1] and time < limits.late_halt * ctx.clip.duration
        if resting and speeds[arriving] > limits.abrupt_halt * speeds.max():
            way = np.nansum(velocities[max(arriving - 3, 0) : arriving + 1], axis=0)
            heading = tuple((way / (np.hypot(*way) + 1e-9)).tolist())
            share = ctx.call(obstacle_at, body.box(-1, ctx.clip.size), heading).share
            value = max(ramp(share, 0, limits.obstacle_share), limits.flawed_credit)
            reasoning = f"The motion stops dead at {time:.1f} s, where {share:.0%} of the backdrop ahead is different."
        frames = [_sighting(ctx, tracks, halt, "Where the motion ends.")]
        return Finding(value, tracks.confidence, reasoning, frames, "broken_law", (time, ctx.clip.duration))

    def shape(self, question: Question, ctx: Context) -> Finding | Abstention:
        tracks, rule, limits = _tracks(ctx), _rule(ctx.case), self.params
        if not tracks.bodies:
            return _NO_BODY
        if len(tracks.bodies) < rule.bodies:
            frames = [_sighting(ctx, tracks, -1, "The one body that moves.")]
            reasoning = "Only one body moves, and the law needs two."
            return Finding(
                limits.flawed_credit, tracks.confidence, reasoning, frames, "broken_law", (0, tracks.times[-1])
            )
        paths = _paths(ctx, tracks)
        if len(paths.times) < limits.least_samples:
            return Abstention(
                f"The motion is seen in only {len(paths.times)} frames, which any law would fit.", "too_short"
            )
        fit = rule.fit(paths)
        errors = self._errors(fit, ctx)
        residual = self._residual(fit, errors)
        marks = np.log([limits.exact_residual, limits.broken_residual, limits.unrelated_residual])
        value = float(np.interp(np.log(max(residual, limits.exact_residual)), marks, (1, limits.broken_credit, 0)))
        reasoning = f"Fitted as {rule.shape}, the path is off by {residual:.1%} of its range."
        for trait in fit.traits:
            least = limits.least_traits.get(trait.name, 0)
            if trait.measured < least:
                credit = max(ramp(trait.measured, (1 - limits.trait_margin) * least, least), limits.flawed_credit)
                value, reasoning = min(value, credit), f"{reasoning} Against the law, {trait.text}."
        times = fit.times * ctx.clip.duration
        worst = int(np.abs(tracks.times - times[errors.argmax()]).argmin())
        return Finding(
            value,
            tracks.confidence,
            reasoning,
            [_sighting(ctx, tracks, worst, "Furthest from where the law puts it.")],
            fault="broken_law",
            span=(times[0], times[-1]),
            metrics={"residual": residual, "traits": {trait.name: trait.measured for trait in fit.traits}},
            plots=_plots(fit, rule, times),
        )

    def _errors(self, fit: Fit, ctx: Context) -> Array:
        """Each sample's distance from the fit, once frames that are early and late in a fixed cycle are put on time."""
        frames = np.searchsorted(ctx.clip.stamps, fit.times * ctx.clip.duration - 1e-6)
        slack = self.params.frame_slack / ctx.clip.duration
        errors = fit.measured - fit.curve.at(fit.times)
        velocities = (fit.curve.at(fit.times + slack / 2) - fit.curve.at(fit.times - slack / 2)) / slack
        options = [errors]
        for cycle in _RATE_CYCLES:
            if len(frames) >= 4 * cycle:
                phase = frames % cycle
                ahead, energy = (np.bincount(phase, (part * velocities).sum(axis=1)) for part in (errors, velocities))
                early = np.clip(ahead / (energy + 1e-12), -slack, slack)
                options.append(errors - early[phase, None] * velocities)
        distances: Array = np.linalg.norm(min(options, key=np.linalg.norm), axis=1)
        return distances

    def _residual(self, fit: Fit, errors: Array) -> float:
        """The root mean square error while anything moves, so that a long rest can't dilute it, over the range."""
        steps = np.linalg.norm(np.diff(fit.measured, axis=0), axis=1)
        moving = np.average(steps > self.params.tracking_error / 2, weights=fit.trust[1:] ** 2)
        freedom = 1 - len(fit.curve.parameters) / (len(errors) + 2)
        variance = np.average(errors**2, weights=fit.trust**2) / max(moving, 0.25) / freedom
        reach = np.linalg.norm(np.ptp(fit.measured, axis=0))
        return float(np.sqrt(max(variance - self.params.tracking_error**2, 0)) / max(reach, self.params.idle_travel))


def _rule(case: Case) -> Rule:
    assert case.law, "without a law, the only question needs a judge"
    return RULES[case.law]


def _tracks(ctx: Context) -> Bodies:
    return ctx.call(moving_bodies, _rule(ctx.case).bodies)


def _sighting(ctx: Context, tracks: Bodies, sample: int, note: str) -> Sighting:
    boxes = [body.box(sample, ctx.clip.size) for body in tracks.bodies if body.seen[sample]]
    return Sighting(tracks.indices[sample], note, boxes)


def _paths(ctx: Context, tracks: Bodies) -> Paths:
    """The samples in which every body is seen, in frame diagonals. A partly hidden body is placed less surely."""
    seen, diagonal = np.all([body.seen for body in tracks.bodies], axis=0), np.hypot(*ctx.clip.size)
    mismatch = np.max([body.mismatch for body in tracks.bodies], axis=0)[seen]
    return Paths(
        tracks.times[seen] / ctx.clip.duration,
        np.hstack([body.places[seen] for body in tracks.bodies]) / diagonal,
        1 / (1 + (mismatch / 0.15) ** 2),
        max(max(body.size) for body in tracks.bodies) / diagonal,
    )


def _plots(fit: Fit, rule: Rule, times: Array) -> list[Plot]:
    """One for each coordinate that the law lets change, with every body's track against its fitted curve."""
    plots, fitted = [], fit.curve.at(fit.times)
    for axis, coordinate in enumerate(rule.coordinates):
        # The picture's y points down, and a plot's up.
        scale, origin, lines = -100 if coordinate == "Height" else 100, fit.measured[0, axis], []
        for body, column in enumerate(range(axis, 2 * rule.bodies, 2), 1):
            name = f"body {body}, " * (rule.bodies > 1)
            lines.append(series(f"{name}tracked", times, scale * (fit.measured[:, column] - origin), "points"))
            lines.append(series(f"{name}by the law", times, scale * (fitted[:, column] - origin), "expected"))
        plots.append(time_plot(f"{coordinate}, against the law", "% of the frame's diagonal", *lines))
    return plots


def _halt(places: Array) -> int:
    """The sample from which a body stays within a pixel of where it ends."""
    away = np.flatnonzero(~(np.hypot(*(places - places[-1]).T) < 1))
    return min(int(away[-1]) + 1, len(places) - 1) if len(away) else 0
