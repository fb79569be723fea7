"""The camera's measured path, drawn against the commanded one."""

from collections.abc import Mapping, Sequence

import numpy as np

from harness_agent.arrays import Array, Span
from harness_agent.commands import Keys, relative_path
from harness_agent.skill import Plot, series, time_plot
from harness_agent.taxonomy import KEYS
from harness_agent.tools.camera import AXES, CameraTrack
from harness_agent.tools.egomotion import FOCAL_LENGTH
from harnesseval_skills.obedience import SALIENCE, WORDS, TrajectoryParams, scale_between

_LEAST_SHOWN = 0.2
"""Of the largest motion in a chunk; less is left out of its plot."""
_LEAST_STEP = 0.1
"""Of the scene's distance, in a chunk; what a command is drawn as when the camera doesn't travel."""


def chunk_plot(keys: Keys, track: CameraTrack, span: Span, params: TrajectoryParams) -> Plot:
    """Each axis that moved or was told to. Keys set no speed, so the command is the least move for full credit."""
    windows = track.within(span)
    times, moved = track.times[windows[0] : windows[-1] + 2], _summed(track.moves[windows])
    asked, reach, lines = dict(KEYS[key] for key in keys), np.abs(moved).max(axis=0), []
    for column, axis in enumerate(AXES):
        sign = asked.get(axis, 1 if moved[-1, column] >= 0 else -1)
        if axis in asked or reach[column] >= _LEAST_SHOWN * reach.max() > 0:
            lines.append(series(WORDS[axis][sign > 0], times, 100 * sign * moved[:, column]))
    goals = {f"{key}, at least": params.full_move / SALIENCE[KEYS[key][0]] for key in keys} or {"no motion": 0.0}
    lines += [series(name, times[[0, -1]], np.array([0, 100 * goal]), "expected") for name, goal in goals.items()]
    return time_plot("The camera against the command", "% of the frame", *lines)


def route_plots(route: Mapping[int, Keys], track: CameraTrack, chunks: Sequence[Span], orbit: bool) -> list[Plot]:
    """The whole route. Keys set no speed, so each is drawn at the rate that the model usually gives it."""
    seconds, commands = np.diff(track.times), np.zeros((len(track.moves), len(AXES)))
    for number, keys in route.items():
        for axis, sign in (KEYS[key] for key in keys):
            commands[track.within(chunks[number]), AXES.index(axis)] = sign
    travel, turn = commands[:, [AXES.index("sideways"), AXES.index("forward")]], commands[:, AXES.index("yaw")]
    steps, turns = track.headings[:, [0, 2]], track.moves[:, AXES.index("yaw")] / FOCAL_LENGTH
    least = _LEAST_STEP * len(chunks) / track.times[-1]
    asked_turns = turn * seconds * _usual(np.abs(turns) / seconds, turn != 0, least)
    asked_steps = travel * seconds[:, None] * _usual(np.hypot(*steps.T) / seconds, np.hypot(*travel.T) > 0, least)
    if orbit:
        asked_steps[:, 0] -= asked_turns
    plots = [_from_above(_walked(steps, turns), _walked(asked_steps, asked_turns))] if asked_steps.any() else []
    if turn.any():
        plots.append(_heading((track.times, _summed(turns)), (track.times, _summed(asked_turns))))
    return plots


def path_plots(poses: list[list[list[float]]], track: CameraTrack, span: Span) -> list[Plot]:
    """A chunk that is given as poses, with the measured path at their scale."""
    times, rotations, positions = track.poses(span)
    asked_rotations, asked_positions = relative_path(poses)
    asked_times = np.linspace(times[0], times[-1], len(poses))
    plots = [_heading((times, _yaw(rotations)), (asked_times, _yaw(asked_rotations)))]
    if asked_positions[:, ::2].any():
        alongside = np.column_stack([np.interp(times, asked_times, axis) for axis in asked_positions.T])
        scale = scale_between(positions, alongside) or 1.0
        plots.insert(0, _from_above(scale * positions[:, ::2], asked_positions[:, ::2]))
    return plots


def _summed(steps: Array) -> Array:
    return np.concatenate([np.zeros_like(steps[:1]), steps.cumsum(axis=0)])


def _usual(rates: Array, commanded: Array, least: float) -> float:
    return max(float(rates[commanded].mean()), least) if commanded.any() else 0.0


def _walked(steps: Array, turns: Array) -> Array:
    """Places on the ground, from steps to the right and ahead in the camera's own axes."""
    moved = (steps[:, 0] + 1j * steps[:, 1]) * np.exp(-1j * (turns.cumsum() - turns / 2))
    return _summed(np.column_stack([moved.real, moved.imag]))


def _yaw(rotations: Array) -> Array:
    return np.unwrap(np.arctan2(rotations[:, 0, 2], rotations[:, 2, 2]))


def _from_above(measured: Array, asked: Array) -> Plot:
    lines = [
        series("measured", measured[:, 0], measured[:, 1]),
        series("commanded", asked[:, 0], asked[:, 1], "expected"),
    ]
    return Plot(
        title="The camera's path, from above", x_label="to the right", y_label="ahead", axes="map", series=lines
    )


def _heading(measured: tuple[Array, Array], asked: tuple[Array, Array]) -> Plot:
    return time_plot(
        "The camera's heading",
        "degrees to the right",
        series("measured", measured[0], np.degrees(measured[1])),
        series("commanded", asked[0], np.degrees(asked[1]), "expected"),
    )
