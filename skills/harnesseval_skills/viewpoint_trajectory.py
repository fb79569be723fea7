from dataclasses import replace
from statistics import fmean

import numpy as np

from harness_agent.commands import Keys, bindings, read_route
from harness_agent.skill import (
    Abstention,
    Answer,
    Case,
    Context,
    Family,
    Finding,
    Plot,
    Question,
    Routing,
    Sighting,
    Skill,
    core_for,
    ramp,
)
from harness_agent.tools.camera import CameraTrack, camera_track
from harnesseval_skills.obedience import (
    Credit,
    TrajectoryParams,
    best_constant_credit,
    delay,
    goes_wrong_at,
    key_credit,
    path_credit,
)
from harnesseval_skills.route_plots import chunk_plot, path_plots, route_plots

_MOST_CHUNKS_TO_REORDER = 64
"""Trying every chunk against every command grows as their square, and a long route isn't matched by chance."""


class ViewpointTrajectory(Skill[TrajectoryParams]):
    """Checks, chunk by chunk, that the camera did what the keys, the text or the pose path said."""

    catches = ("reversed_travel",)

    def applies(self, case: Case) -> Routing:
        families = Family.EXPLORATORY, Family.DRIFT, Family.RETURN, Family.OFFSCREEN
        return core_for(case, "The action commands the camera.", *families)

    def decompose(self, case: Case) -> list[Question]:
        route = read_route(case)
        questions = [
            Question(
                id=f"chunk:{name}", text=text, needs_judge=keys is None, fault="wrong_move", about={"chunk": number}
            )
            for number, (keys, (name, text)) in enumerate(zip(route, _chunk_questions(case), strict=True))
        ]
        known = [keys for keys in bindings(route)[0] if keys is not None]
        if not known:
            questions.append(Question(id="moves", text="Does the camera move at all?", gate=True))
        elif len(set(known)) > 1 and best_constant_credit(tuple(known), case.third_person, self.params) < 0.9:
            questions.append(
                Question(id="steering", text="Does it do better than any one motion held throughout?", gate=True)
            )
            if len(known) <= _MOST_CHUNKS_TO_REORDER:
                questions.append(Question(id="order", text="Do the moves come in the commanded order?", gate=True))
        else:  # With no question about the whole route, its first chunk shows it.
            next(question for question in questions if not question.needs_judge).about["shows_route"] = True
        return questions

    def chunk(self, question: Question, ctx: Context) -> Answer:
        track, number = ctx.call(camera_track), question.about["chunk"]
        span = ctx.chunks[number]
        if not len(track.within(span)):
            return Abstention("The clip is too short for this chunk to have two different frames.", "too_short")
        route = self._route(ctx, track, number)
        credit = self._credit(ctx, track, route, number, number)
        if ctx.case.chunks and len(poses := ctx.case.chunks[number].camera_poses) > 1:
            plots = path_plots(poses, track, span)
        else:
            plots = [chunk_plot(route[number], track, span, self.params)]
        if question.about.get("shows_route"):
            plots += self._route_plots(ctx, track)
        return Finding(
            credit.value,
            track.support_in(span),
            credit.account,
            [
                Sighting(ctx.clip.index_at(time), f"The chunk {end}.")
                for time, end in zip(span, ("starts", "ends"), strict=True)
            ],
            credit.fault,
            (goes_wrong_at(route[number], track, span, self.params), span[1]),
            credit.metrics,
            "camera track",
            plots=plots,
        )

    def moves(self, question: Question, ctx: Context) -> Finding:
        track = ctx.call(camera_track)
        farthest = float(track.displacement(0).max())
        value = ramp(farthest, self.params.full_move, 3 * self.params.full_move)
        return _about_route(
            ctx, track, value, f"The view shifts by up to {farthest:.0%} of the frame.", "ignored_action"
        )

    def steering(self, question: Question, ctx: Context) -> Finding:
        track = ctx.call(camera_track)
        route = self._route(ctx, track)
        earned = self._mean_credit(ctx, track, route)
        constant = best_constant_credit(tuple(route.values()), ctx.case.third_person, self.params)
        reasoning = f"The chunks earn {earned:.2f} on average; the best constant motion would earn {constant:.2f}."
        moving = float(track.displacement(0).max()) > self.params.full_move
        fault = "poor_steering" if moving else "ignored_action"
        finding = _about_route(ctx, track, ramp(earned, constant, 1 + 1e-9), reasoning, fault)
        return replace(finding, plots=self._route_plots(ctx, track))

    def order(self, question: Question, ctx: Context) -> Finding:
        from scipy.optimize import linear_sum_assignment

        track = ctx.call(camera_track)
        route = self._route(ctx, track)
        credits = np.array(
            [[self._credit(ctx, track, route, asked, shown).value for shown in route] for asked in route]
        )
        given, best = float(credits.diagonal().mean()), float(credits[linear_sum_assignment(-credits)].mean())
        value = ramp(given / best, self.params.shuffled_share, self.params.ordered_share) if best else 0.0
        reasoning = (
            f"In the commanded order the chunks earn {given:.2f}; in the order that suits them best, {best:.2f}."
        )
        return _about_route(ctx, track, value, reasoning, "wrong_order" if best > given else "ignored_action")

    def _route_plots(self, ctx: Context, track: CameraTrack) -> list[Plot]:
        if not len(track.moves) or any(len(chunk.camera_poses) > 1 for chunk in ctx.case.chunks):
            return []
        return route_plots(self._route(ctx, track), track, ctx.chunks, ctx.case.third_person)

    def _route(self, ctx: Context, track: CameraTrack, only: int | None = None) -> dict[int, Keys]:
        """The commands by chunk. Where the model may choose which way to look away, the way that it chose."""
        chunk = ctx.case.chunks[only] if only is not None and ctx.case.chunks else None
        if only is not None and chunk and chunk.keys:
            return {only: chunk.keys}
        routes = [
            {number: keys for number, keys in enumerate(route) if keys is not None}
            for route in bindings(read_route(ctx.case))
        ]
        return routes[0] if len(routes) == 1 else max(routes, key=lambda route: self._mean_credit(ctx, track, route))

    def _mean_credit(self, ctx: Context, track: CameraTrack, route: dict[int, Keys]) -> float:
        return fmean(self._credit(ctx, track, route, number, number).value for number in route)

    def _credit(self, ctx: Context, track: CameraTrack, route: dict[int, Keys], asked: int, shown: int) -> Credit:
        """What the camera did during one chunk, against the command of the same chunk or another."""
        span, params = ctx.chunks[shown], self.params
        if not len(track.within(span)):
            return Credit(0, "ignored_action", "The chunk has no frames.", {})
        if ctx.case.chunks and len(poses := ctx.case.chunks[asked].camera_poses) > 1:
            return path_credit(poses, track, span, params)
        credit = key_credit(route[asked], track.net(span), ctx.case.third_person, params)
        late = delay(route[asked], track, span) if credit.value else 0.0
        kept = 1 - params.late_cost * ramp(late / (span[1] - span[0]), params.prompt_start, 0.7)
        return replace(
            credit,
            value=credit.value * kept,
            fault="late_response" if kept < credit.value else credit.fault,
            account=credit.account + (f" It starts {late:.1f} s late." if kept < 1 else ""),
            metrics=credit.metrics | {"delay": late},
        )


def _chunk_questions(case: Case) -> list[tuple[str, str]]:
    orbit = ", with turns circling the subject" if case.third_person else ""
    questions = []
    for chunk in case.chunks:
        command = "its pose path" if len(chunk.camera_poses) > 1 else "+".join(chunk.keys) or f'"{chunk.words}"'
        questions.append((chunk.chunk_id, f"In {chunk.chunk_id}, does the camera follow {command}{orbit}?"))
    return questions or [("all", f'Does the camera follow "{case.action.text}"{orbit}?')]


def _about_route(ctx: Context, track: CameraTrack, value: float, reasoning: str, fault: str) -> Finding:
    ends = [Sighting(0, "The route starts."), Sighting(len(ctx.clip) - 1, "The route ends.")]
    return Finding(value, track.confidence, reasoning, ends, fault, (0, ctx.clip.duration), source="camera track")
