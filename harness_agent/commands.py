"""What each chunk of a case asks the camera to do, whether it is given as keys, as text or as a path."""

import math
import re

import numpy as np

from harness_agent.arrays import Array
from harness_agent.case import Case
from harness_agent.taxonomy import KEYS

AWAY, BACK = "away", "back"
"""Turns whose direction the model may choose, so long as the second undoes the first."""
Keys = tuple[str, ...]
"""No keys is a pause."""

_FILLER = r"(?:\s+(?:the|camera|view|to|toward|towards|your|its|a|little|bit|around|\w+ly))*\s+"
_TURN = r"\b(?:turn|pan|look|rotat|yaw|tilt|pitch|orbit|steer|swivel)(?:e|es|s|ing|ning)?"
_MOVE_STEMS = "mov|walk|go|driv|step|push|straf|slid|truck|dolly|dollie|fly|flie|pull|run|track|continu"
_MOVE = rf"\b(?:{_MOVE_STEMS})(?:e|es|s|ing|ping)?"
_TRAVEL = {"forward": "W", "ahead": "W", "straight": "W", "in": "W", "back": "S", "out": "S", "left": "A", "right": "D"}
_PAUSE = (
    r"\b(?:pause|stop|wait|(?:hold|stand|stay|remain|keep)s?(?: the camera)? (?:still|fixed|stationary|position))\b"
)
# "While looking away" and "don't turn" describe what is not a move.
_NOT_A_MOVE = r"\b(?:while (?:looking|facing)|not|never|without|don't)\b[^.;,]*"


def read_text(text: str, before: Keys = ()) -> Keys | None:
    """The keys that a sentence amounts to, or None if it takes more than its words to tell."""
    words = re.sub(_NOT_A_MOVE, "", text.lower())
    words = re.sub(r"\bback to the (left|right)\b", r"\1", words)
    keys = re.findall(rf"{_TURN}{_FILLER}(left|right|up|down|away|back)(?:wards?)?\b", words)
    keys += [_TRAVEL[way] for way in re.findall(rf"{_MOVE}{_FILLER}({'|'.join(_TRAVEL)})(?:s|wards?)?\b", words)]
    keys += ["W"] * bool(re.search(r"\b(?:advance|approach)", words)) + ["S"] * bool(
        re.search(r"\b(?:back up|reverse|retreat)", words)
    )
    if not keys and re.search(rf"\b(?:continue|keep)s? {_TURN}", words):
        keys = [key for key in before if key in (AWAY, BACK) or KEYS[key][0] in ("yaw", "pitch")]
    if not keys:
        return () if re.search(_PAUSE, words) else None
    unique = tuple(dict.fromkeys(keys))
    axes = {KEYS[key][0] if key in KEYS else "yaw" for key in unique}
    return unique if len(axes) == len(unique) else None


def relative_path(poses: list[list[list[float]]]) -> tuple[Array, Array]:
    """Rotations and positions as the first pose sees them."""
    matrices = np.array(poses)
    start = matrices[0, :, :3]
    return start.T @ matrices[:, :, :3], (matrices[:, :, 3] - matrices[0, :, 3]) @ start


def read_path(poses: list[list[list[float]]]) -> Keys:
    """The keys closest to a camera path."""
    rotations, positions = relative_path(poses)
    x, _, z = positions[-1] @ rotations[len(rotations) // 2] / (np.linalg.norm(positions[-1]) + 1e-9)
    facing = rotations[-1][:, 2]
    turn = math.radians(15)
    amounts = {
        "forward": 2 * z,
        "sideways": 2 * x,
        "yaw": math.atan2(facing[0], facing[2]) / turn,
        "pitch": -facing[1] / turn,
    }
    return tuple(key for key, (axis, sign) in KEYS.items() if sign * amounts[axis] > 1)


def read_route(case: Case) -> list[Keys | None]:
    """One entry for each chunk. A case without chunks is one chunk, read from its text."""
    route: list[Keys | None] = []
    for chunk in case.chunks:
        if len(chunk.camera_poses) > 1:
            route.append(read_path(chunk.camera_poses))
        else:
            route.append(chunk.keys or read_text(chunk.words, (route[-1] or ()) if route else ()))
    return route or [read_text(case.action.text)]


def bindings(route: list[Keys | None]) -> list[list[Keys | None]]:
    """The route with `AWAY` and `BACK` filled in, once for each direction that they could mean."""
    pairs = [("left", "right"), ("right", "left"), ("up", "down"), ("down", "up")]
    used = [key for keys in route for key in keys or ()]
    if AWAY not in used:  # Then a turn back undoes the first turn that is named.
        pairs = [pair for key in used for pair in pairs if pair[0] == key][:1] or pairs
    filled = (
        [keys and tuple({AWAY: away, BACK: back}.get(key, key) for key in keys) for keys in route]
        for away, back in pairs
    )
    return [list(bound) for bound in dict.fromkeys(map(tuple, filled))]
