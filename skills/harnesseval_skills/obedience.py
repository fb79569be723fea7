"""How well a measured camera move answers a command."""

import math
from dataclasses import dataclass
from functools import cache
from itertools import product
from statistics import fmean

import numpy as np
from pydantic import Field

from harness_agent.arrays import Array, Span
from harness_agent.commands import Keys, relative_path
from harness_agent.skill import Params, ramp
from harness_agent.taxonomy import KEYS
from harness_agent.tools.camera import AXES, CameraTrack

# How much a unit of image motion counts on each axis. The same stride moves the picture less going forward than
# sideways, and a camera that is tilted a little rises or sinks in its own axes whenever it advances.
SALIENCE = {"forward": 1.6, "sideways": 1.2, "rise": 0.4, "yaw": 1.0, "pitch": 1.0, "roll": 1.0}
WORDS = {
    "forward": ("back", "forward"),
    "sideways": ("step left", "step right"),
    "rise": ("sink", "rise"),
    "yaw": ("turn left", "turn right"),
    "pitch": ("tilt down", "tilt up"),
    "roll": ("roll left", "roll right"),
    "zoom": ("zoom out with no parallax", "zoom in with no parallax"),
}


class TrajectoryParams(Params):
    least_move: float = Field(0.006, ge=0, description="frame widths a chunk; generated video wanders this much")
    full_move: float = Field(0.028, gt=0, description="frame widths a chunk; plain to see, and keys set no speed")
    wrong_cosine: float = Field(0.35, description="between command and move; at 70° apart it is another move")
    pure_cosine: float = Field(0.94, description="between command and move; within 20° is the estimate's own error")
    zoom_credit: float = Field(0.4, ge=0, le=1, description="share; a zoom looks like a step, but goes nowhere")
    prompt_start: float = Field(0.2, description="share of the chunk; easing in for this long is not late")
    late_cost: float = Field(0.5, ge=0, le=1, description="share lost by a move that starts as its chunk ends")
    lens_error: float = Field(0.25, ge=0, description="share of an angle; the lens is unknown")
    path_turn_error: float = Field(12, gt=0, description="degrees, mean over a path; this far off earns nothing")
    path_travel_error: float = Field(0.6, gt=0, description="share of the path's extent; this far off earns nothing")
    shuffled_share: float = Field(0.65, description="of the best order's credit; chance orders reach about this")
    ordered_share: float = Field(0.9, description="of the best order's credit; above this the order is the asked one")


@dataclass(frozen=True)
class Credit:
    value: float
    fault: str
    account: str
    metrics: dict[str, float]


def in_words(move: dict[str, float]) -> str:
    parts = sorted(((abs(amount), WORDS[axis][amount > 0]) for axis, amount in move.items()), reverse=True)
    named = [f"{word} {amount:.0%}" for amount, word in parts[:3] if amount >= max(0.005, parts[0][0] / 6)]
    return f"{', '.join(named)} of the frame" if named else "no camera motion"


def key_credit(keys: Keys, move: dict[str, float], orbit: bool, params: TrajectoryParams) -> Credit:
    parts = {axis: move[axis] * weight for axis, weight in SALIENCE.items()}
    parts["forward"] += move["zoom"] * SALIENCE["forward"]
    total, account = math.hypot(*parts.values()), f"Measured {in_words(move)}."
    if not keys:
        return Credit(ramp(total, 2 * params.full_move, params.full_move / 2), "camera_moved", account, {})
    asked = dict(KEYS[key] for key in keys)
    done = {axis: sign * parts[axis] for axis, sign in asked.items()}
    sizes = {axis: ramp(amount, params.least_move, params.full_move) for axis, amount in done.items()}
    zoomed = abs(move["zoom"]) / (abs(move["zoom"]) + abs(move["forward"]) + 1e-9)
    if "forward" in sizes:
        sizes["forward"] *= 1 - (1 - params.zoom_credit) * ramp(zoomed, 0.5, 0.9)
    if orbit and "yaw" in asked and "sideways" not in asked:
        # To circle the subject, the camera steps one way while it turns the other.
        done["orbit"] = max(0.0, -asked["yaw"] * parts["sideways"])
        sizes["yaw"] *= 0.5 + 0.5 * ramp(done["orbit"], 0, params.full_move)
    cosine = math.hypot(*(max(amount, 0) for amount in done.values())) / (total + 1e-9)
    size, purity = fmean(sizes.values()), ramp(cosine, params.wrong_cosine, params.pure_cosine)
    if total < params.full_move:
        fault = "ignored_action"
    elif min(done.values()) < -total / 2:
        fault = "wrong_direction"
    else:
        fault = "wrong_move" if purity == 0 or purity < size else "incomplete_move"
    return Credit(size * purity, fault, account, {"size": size, "purity": purity})


def _advances(keys: Keys, track: CameraTrack, windows: Array) -> Array:
    """How far each window goes the commanded way."""
    return sum((KEYS[key][1] * track.moves[windows, AXES.index(KEYS[key][0])] for key in keys), np.zeros(len(windows)))


def goes_wrong_at(keys: Keys, track: CameraTrack, span: Span, params: TrajectoryParams) -> float:
    """When a chunk that set off the right way turned round; otherwise its start."""
    windows = track.within(span)
    progress = _advances(keys, track, windows).cumsum()
    turned_round = min(progress.max(), progress.max() - progress[-1]) > 2 * params.least_move
    return float(track.times[windows[progress.argmax()] + 1]) if turned_round else span[0]


def delay(keys: Keys, track: CameraTrack, span: Span) -> float:
    """Seconds by which the commanded move got going later than a steady one would have."""
    windows = track.within(span)
    if not keys or len(windows) < 2:
        return 0.0
    rates = _advances(keys, track, windows)
    progress = np.concatenate([[0], np.maximum(rates, 0).cumsum()]) + 1e-9 * np.arange(len(windows) + 1)
    times = track.times[windows[0] : windows[-1] + 2]
    return max(0.0, float(np.interp(0.15 * progress[-1], progress, times)) - times[0] - 0.15 * (times[-1] - times[0]))


def path_credit(poses: list[list[list[float]]], track: CameraTrack, span: Span, params: TrajectoryParams) -> Credit:
    from scipy.spatial.transform import Rotation, Slerp

    times, rotations, positions = track.poses(span)
    asked_rotations, asked_positions = relative_path(poses)
    steps, progress = np.linspace(0, 1, len(poses)), np.interp(times, times[[0, -1]], [0, 1])
    asked_turns = Slerp(steps, Rotation.from_matrix(asked_rotations))(progress)
    asked_places = np.column_stack([np.interp(progress, steps, axis) for axis in asked_positions.T])

    turns = Rotation.from_matrix(rotations).as_rotvec()
    lens = np.clip(scale_between(turns, asked_turns.as_rotvec()), 1 - params.lens_error, 1 / (1 - params.lens_error))
    turn_error = math.degrees((Rotation.from_rotvec(turns * lens).inv() * asked_turns).magnitude()[1:].mean())
    asked_angle = math.degrees(asked_turns.magnitude()[1:].mean())
    # Not turning at all must not pass for a gentle turn.
    worst = min(params.path_turn_error, max(asked_angle, params.path_turn_error / 3))
    value = ramp(turn_error, worst, worst / 5)

    move = track.net(span)
    travelled = math.hypot(*(move[axis] * SALIENCE[axis] for axis in ("forward", "sideways", "rise")))
    if extent := float(np.linalg.norm(asked_places)):
        travel_error = float(np.linalg.norm(positions * scale_between(positions, asked_places) - asked_places)) / extent
        value *= ramp(travel_error, params.path_travel_error, params.path_travel_error / 3)
        value *= ramp(travelled, params.least_move, params.full_move)
    else:
        travel_error = ramp(
            travelled, params.full_move, params.full_move + abs(move["yaw"]) + abs(move["pitch"]) + 1e-3
        )
        value *= 1 - travel_error
    account = (
        f"Rotation is off by {turn_error:.1f}° on average, and position by {travel_error:.0%} of the path "
        f"once its scale is aligned. Measured {in_words(move)}."
    )
    return Credit(value, "off_path", account, {"rotation_error": turn_error, "translation_error": travel_error})


def scale_between(measured: Array, asked: Array) -> float:
    return max(0.0, float((measured * asked).sum() / ((measured**2).sum() + 1e-12)))


@cache
def best_constant_credit(route: tuple[Keys, ...], orbit: bool, params: TrajectoryParams) -> float:
    """The mean credit of the best single motion held through the whole route."""
    used = {KEYS[key] for keys in route for key in keys}
    used |= {("sideways", -sign) for axis, sign in used if axis == "yaw" and orbit}
    levels = [[0, *(sign * size for name, sign in used if name == axis for size in (0.3, 1))] for axis in AXES]
    moves = (
        {axis: level / SALIENCE.get(axis, 1) for axis, level in zip(AXES, mix, strict=True)} for mix in product(*levels)
    )
    shares = {keys: route.count(keys) / len(route) for keys in set(route)}
    return max(
        sum(share * key_credit(keys, move, orbit, params).value for keys, share in shares.items()) for move in moves
    )
