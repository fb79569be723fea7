"""Where a route of keys or poses takes the camera."""

import math
import re
from collections.abc import Sequence

import numpy as np

from harness_agent.arrays import Array
from harness_agent.case import Chunk
from harness_agent.simulator.render import Camera
from harness_agent.simulator.world import drive
from harness_agent.taxonomy import KEYS, parse_keys

PAUSE = "Hold still."
TURN = math.radians(30)
"""Keys don't say how far a turn goes. Moves that undo one another close at any angle."""
_KEY_OF = {drives: key for key, drives in KEYS.items()}
_PAUSE_WORDS = re.compile(r"((hold|stand|stay|keep) still|pause|wait|stop)\W*", re.IGNORECASE)


def _flipped(move: str, axes: Sequence[str]) -> str:
    drives = (KEYS[key] for key in parse_keys(move))
    return "+".join(_KEY_OF[axis, -sign if axis in axes else sign] for axis, sign in drives)


def mirrored(route: Sequence[str]) -> list[str]:
    return [_flipped(move, ("sideways", "yaw")) for move in route]


def there_and_back(route: Sequence[str]) -> list[str]:
    return [*route, *(_flipped(move, [axis for axis, _ in _KEY_OF]) for move in reversed(route))]


def reckon(chunks: Sequence[Chunk], orbit: bool) -> Array | None:
    """The 4×4 poses along a route, as its first sees them, with a key's step as 1. None if a chunk is in words."""
    poses, last = [np.eye(4)], Camera()
    for chunk in chunks:
        if len(chunk.camera_poses) > 1:
            path = chunk.camera_poses
        elif chunk.keys or _PAUSE_WORDS.fullmatch(chunk.words):
            cameras = drive(last, ["+".join(chunk.keys)], 1, 1, TURN, orbit)
            path, last = [camera.pose.tolist() for camera in cameras], cameras[-1]
        else:
            return None
        square = np.array([[*pose, [0, 0, 0, 1]] for pose in path])
        poses.extend(poses[-1] @ np.linalg.inv(square[0]) @ square[1:])
    return np.array(poses)
