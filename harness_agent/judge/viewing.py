"""What the judge is shown of a rollout, and the tools that it may call to see more."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import cv2
import numpy as np

from harness_agent.arrays import Box
from harness_agent.judge.questioning import Exhibit, ToolRequest
from harness_agent.skill import Context, Sighting
from harness_agent.tools.detection import frame_detections
from harness_agent.tools.flow import optical_flow
from harness_agent.video import as_jpeg

_CROP_SIDE = 256
_LEAST_CROP = 0.2
"""Of the frame: a tighter crop loses what the thing rests on, and has too few pixels to enlarge."""


@dataclass
class Viewing:
    ctx: Context
    shown: list[tuple[Exhibit, Sighting]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What tools have reported in words."""

    def show_frames(self, wanted: Iterable[float], most: int) -> None:
        """Add frames near the wanted times, first come first served, none close to one that is shown already."""
        clip, added = self.ctx.clip, 0
        for time in wanted:
            index = int(clip.detail_indices[detail := clip.detail_near(clip.index_at(time))])
            if added < most and all(seen.index != index or seen.boxes for _, seen in self.shown):
                caption = f"the frame at {clip.stamps[index]:.1f} s"
                self.shown.append(
                    (Exhibit(caption, as_jpeg(clip.details[detail])), Sighting(index, "Cited by the judge."))
                )
                added += 1
        self.shown.sort(key=lambda pair: (bool(pair[1].boxes), pair[1].index))

    def show_crops(self, box: Box, times: Iterable[float]) -> None:
        clip, corners = self.ctx.clip, np.sort(np.clip(box, 0, 1).reshape(2, 2), axis=0)
        half = np.clip(0.7 * (corners[1] - corners[0]), _LEAST_CROP / 2, 0.5)
        centre = np.clip(corners.mean(axis=0), half, 1 - half)
        (left, top), (right, bottom) = (centre - half).tolist(), (centre + half).tolist()
        for detail in dict.fromkeys(clip.detail_near(clip.index_at(time)) for time in times):
            frame, index = clip.details[detail], int(clip.detail_indices[detail])
            height, width = frame.shape[:2]
            crop = frame[int(top * height) : int(bottom * height), int(left * width) : int(right * width)]
            scale = _CROP_SIDE / max(crop.shape[:2])
            jpeg = as_jpeg(cv2.resize(crop, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC))
            sighting = Sighting(index, "A crop, cited by the judge.", [(left, top, right, bottom)])
            self.shown.append(
                (Exhibit(f"a close-up of part of the frame at {clip.stamps[index]:.1f} s", jpeg), sighting)
            )

    def use(self, tool: ToolRequest) -> None:
        clip = self.ctx.clip
        start, end = sorted(np.clip([tool.start, tool.end], 0, clip.duration).tolist())
        left, top, right, bottom = np.clip(tool.box, 0, 1).tolist()
        result = "See the added pictures."
        if tool.name == "frames":
            self.show_frames(np.linspace(start, end, 5)[[2, 1, 3, 0, 4]], 3)
        elif tool.name == "crop":
            self.show_crops((left, top, right, bottom), (start, end))
        elif tool.name == "detect":
            things = self.ctx.call(frame_detections, clip.detail_near(clip.index_at(start))).things[:10]
            result = "; ".join(f"{thing.label} at {np.round(thing.box, 2).tolist()}" for thing in things) or "Nothing."
        else:
            flow, moved = self.ctx.call(optical_flow), np.zeros(2)
            for number in np.flatnonzero((flow.times[:-1] >= start) & (flow.times[:-1] < end)).tolist():
                cells = flow[number].flow
                rows, columns = cells.shape[:2]
                inside = cells[int(top * rows) : int(bottom * rows) + 1, int(left * columns) : int(right * columns) + 1]
                moved += inside.mean(axis=(0, 1)) / clip.size if inside.size else 0
            result = f"What is in the box moves {moved[0]:+.0%} of the picture to the right, and {moved[1]:+.0%} down."
        self.notes.append(f"{tool.name} from {start:.1f} to {end:.1f} s: {result}")
