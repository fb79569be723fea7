"""Where a route of keys, words or poses takes the camera."""

import math
import re
from collections.abc import Sequence

import numpy as np

from harness_agent.arrays import Array
from harness_agent.case import Chunk
from harness_agent.commands import Keys
from harness_agent.simulator.render import Camera
from harness_agent.simulator.world import drive
from harness_agent.taxonomy import KEYS, parse_keys

PAUSE = "Hold still."
TURN = math.radians(30)
"""Keys don't say how far a turn goes. Moves that undo one another close at any angle."""
_KEY_OF = {drives: key for key, drives in KEYS.items()}
_MEASURED = re.compile(
    r"\d|\b(two|three|four|five|six|seven|eight|nine|ten|twice|half|halfway|quarter|degrees?|met(re|er)s?|feet|around"
    r"|little|bit|slightly|sharply|far|further|farther|long|short|then)\b",
    re.IGNORECASE,
)
_AIMED = re.compile(
    r"\b(until|till|all the way|return\w*|again|away|(turn|look|pan|rotat)\w* back|towards?|to (the|where|face))\b",
    re.IGNORECASE,
)


def _flipped(move: str, axes: Sequence[str]) -> str:
    drives = (KEYS[key] for key in parse_keys(move))
    return "+".join(_KEY_OF[axis, -sign if axis in axes else sign] for axis, sign in drives)


def mirrored(route: Sequence[str]) -> list[str]:
    return [_flipped(move, ("sideways", "yaw")) for move in route]


def there_and_back(route: Sequence[str]) -> list[str]:
    return [*route, *(_flipped(move, [axis for axis, _ in _KEY_OF]) for move in reversed(route))]


def words_of(chunk: Chunk) -> str:
    """What a chunk's move is read from, if it has no keys or poses."""
    return "" if chunk.keys or len(chunk.camera_poses) > 1 else chunk.words


def is_one_move(chunk: Chunk, keys: Keys | None) -> bool:
    """Whether it amounts to pressing keys for a chunk. "Turn left by 90°" and "walk, then turn left" don't."""
    return keys is not None and not (keys and _MEASURED.search(words_of(chunk)))


def has_aim(chunk: Chunk) -> bool:
    """Its words say where to end, as "walk back to the door" does, so it may undo more or less than one move."""
    return bool(_AIMED.search(re.sub(r"(?i)to the (left|right)", "", words_of(chunk))))


def reckon(chunks: Sequence[Chunk], route: Sequence[Keys | None], orbit: bool) -> Array:
    """The 4×4 poses along a route, as its first sees them, with a key's step as 1."""
    poses, last = [np.eye(4)], Camera()
    for chunk, keys in zip(chunks, route, strict=True):
        if len(chunk.camera_poses) > 1:
            path = chunk.camera_poses
        else:
            cameras = drive(last, ["+".join(keys or ())], 1, 1, TURN, orbit)
            path, last = [camera.pose.tolist() for camera in cameras], cameras[-1]
        square = np.array([[*pose, [0, 0, 0, 1]] for pose in path])
        poses.extend(poses[-1] @ np.linalg.inv(square[0]) @ square[1:])
    return np.array(poses)
