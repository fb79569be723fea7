"""The rollouts that an audit works on: rendered ones, or a user's own."""

from harness_agent.errors import RolloutError
from harness_agent.evaluator import Exam
from harness_agent.rollouts import Rollout
from harness_agent.simulator.specimen import Specimen
from harness_agent.video import read_image, read_whole

MAX_PIXELS = 1_500_000_000
"""Faults are planted in full-size frames held in memory: about a minute of 720p."""


def specimen_of(exam: Exam, rollout: Rollout) -> Specimen:
    if rollout.path.is_dir():
        decoded, fps = map(read_image, rollout.files()), round(rollout.frame_rate()[0])
    else:
        decoded, fps = read_whole(rollout.files()[0])
    frames, pixels = [], 0
    for frame in decoded:
        if (pixels := pixels + frame[..., 0].size) > MAX_PIXELS:
            raise RolloutError(f"{rollout.name} is too long to audit; the limit is about a minute of 720p")
        frames.append(frame)
    initial = read_image(exam.initial_image) if exam.initial_image else frames[0]
    return Specimen(exam.case, frames, fps, initial, name=rollout.name, simulated=False)
