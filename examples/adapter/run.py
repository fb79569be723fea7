"""A humble world model: it takes the initial image for a floor and a far wall, and walks a camera through that.

It follows keys and remembers the opening view. It can't invent what is out of sight, and ignores words.
To run your own model, replace `rollout`.
"""

import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from PIL import Image, ImageOps

FPS, CHUNK_FRAMES, WIDTH = 16, 20, 640
EYE_HEIGHT = 1.5
Frame = np.ndarray[Any, Any]


def rollout(image: Frame, chunks: list[dict[str, Any]], model: dict[str, float]) -> Iterator[Frame]:
    height, width = image.shape[:2]
    focal = width / 2 / math.tan(math.radians(model["field_of_view_degrees"]) / 2)
    across, down = np.meshgrid(np.arange(width) - width / 2, np.arange(height) - height / 2)
    rays = np.dstack([across / focal, down / focal, np.ones_like(across)]).astype(np.float32)
    step, turn = model["step_metres"] / CHUNK_FRAMES, math.radians(model["turn_degrees"]) / CHUNK_FRAMES
    x = z = yaw = pitch = 0.0
    yield image
    for chunk in chunks:
        keys = {key for command in chunk.get("actions", []) for key in command.get("action", "").split("+")}
        forward, sideways = ("W" in keys) - ("S" in keys), ("D" in keys) - ("A" in keys)
        rightward, upward = ("right" in keys) - ("left" in keys), ("up" in keys) - ("down" in keys)
        for _ in range(CHUNK_FRAMES):
            heading, yaw, pitch = yaw + rightward * turn / 2, yaw + rightward * turn, pitch + upward * turn
            x += step * (forward * math.sin(heading) + sideways * math.cos(heading))
            z += step * (forward * math.cos(heading) - sideways * math.sin(heading))
            facing = cv2.Rodrigues(np.array([0, yaw, 0.0]))[0] @ cv2.Rodrigues(np.array([pitch, 0, 0.0]))[0]
            right, below, ahead = cv2.split(cv2.transform(rays, facing))
            # Each ray ends on the floor or the wall, and takes the colour that the initial image has there.
            wall = max(model["far_metres"] - z, 1) / np.maximum(ahead, 0.05)
            reach = np.minimum(wall, EYE_HEIGHT / np.maximum(below, 1e-3))
            scale = focal / np.maximum(z + reach * ahead, 0.1)
            columns, rows = (x + reach * right) * scale + width / 2, reach * below * scale + height / 2
            yield cv2.remap(image, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def generate(job: dict[str, Any], model: dict[str, float]) -> None:
    picture = ImageOps.exif_transpose(Image.open(job["initial_observation"])).convert("RGB")
    image = np.asarray(picture.resize((WIDTH, round(WIDTH * picture.height / picture.width / 2) * 2)))
    chunks = job["action"].get("chunks", [{}, {}])
    with av.open(job["output_video"], "w") as container:
        stream = container.add_stream("libx264", FPS, options={"crf": "18", "preset": "superfast"})
        stream.height, stream.width = image.shape[:2]
        for frame in rollout(image, chunks, model):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    # Optional. It says where each chunk ends, and coming last, that the video is whole.
    concat = {"segment_frame_counts": [CHUNK_FRAMES + 1] * len(chunks), "drop_first_frame_after_first": True}
    Path(job["metadata"]).write_text(json.dumps({"concat": concat}))


if __name__ == "__main__":
    request = json.loads(Path(sys.argv[1]).read_bytes())
    weights = json.loads(Path(request["model"]).read_bytes())  # Loaded once, for all the jobs.
    for job in request["jobs"]:
        generate(job, weights)
        print("Wrote", job["case_id"], flush=True)
