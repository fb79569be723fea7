from dataclasses import replace

import cv2
import numpy as np
import pytest

from harness_agent.simulator import faults
from harness_agent.simulator.cheats import STILLS, cheat_on
from harness_agent.simulator.journeys import journey
from harness_agent.simulator.lab import experiment
from harness_agent.taxonomy import Family, Law
from harness_agent.video import clip_from_arrays

SKILL = "motion_quality_inspector"


@pytest.fixture(scope="module")
def walk():
    whole = journey(2, Family.EXPLORATORY, ("W", "right", "A"))
    return whole.showing([cv2.resize(frame, (320, 180), interpolation=cv2.INTER_AREA) for frame in whole.frames])


def converted(specimen, fps):
    count = len(specimen.frames) * fps // specimen.fps
    return replace(specimen, frames=[specimen.frames[n * specimen.fps // fps] for n in range(count)], fps=fps)


def faults_of(examiner, specimen):
    return {finding.fault: finding for finding in examiner.skill(specimen, SKILL).faults}


@pytest.mark.parametrize("rates", [(16,), (8,), (12,), (24,), (60,), (8, 30)])
def test_converting_the_frame_rate_costs_nothing(examiner, walk, rates):
    for fps in rates:
        walk = converted(walk, fps)
    assert examiner.score(walk, SKILL) > 0.95


def test_fewer_than_eight_different_frames_a_second_are_stutter(examiner, walk):
    six, four = (converted(converted(walk, fps), 24) for fps in (6, 4))
    assert "stutter" in faults_of(examiner, six)
    assert examiner.score(four, SKILL) < examiner.score(six, SKILL) < 0.7


def test_uneven_repeats_are_stutter_even_when_enough_frames_remain(examiner, walk):
    kept = np.random.default_rng(1).random(len(walk.frames)) > 0.35
    kept[:24], kept[24:26] = True, False
    shown = np.maximum.accumulate(np.arange(len(kept)) * kept)
    found = faults_of(examiner, walk.showing([walk.frames[index] for index in shown]))
    assert found["stutter"].span[0] == pytest.approx(23 / walk.fps, abs=0.5)


def test_a_long_hold_is_a_rest_unless_the_picture_then_catches_up(examiner, walk):
    before, held = walk.frames[:8], [walk.frames[7]] * 24
    assert "stutter" not in faults_of(examiner, walk.showing([*before, *held, *walk.frames[8:]]))
    assert "stutter" in faults_of(examiner, walk.showing([*before, *held, *walk.frames[32:]]))


@pytest.mark.parametrize("law", list(Law)[:4])
def test_swings_and_bounces_are_sound(examiner, law):
    assert examiner.score(experiment(0, law), SKILL) > 0.9


@pytest.mark.parametrize("cheat", ["still", "still with grain", "still with pulsing light"])
def test_a_still_has_not_been_put_to_the_test(examiner, walk, cheat):
    node = examiner.skill(cheat_on(walk, STILLS[cheat]), SKILL)
    assert node.score == 0
    assert "Nothing in the picture moves" in node.reasoning


def shaken(frame, count, _):
    return np.roll(frame, np.random.default_rng(count).integers(-4, 5, 2), (0, 1))


def boiling(frame, count, _):
    """Patches take on other patches' looks, with no motion to bring them."""
    swapped = cv2.resize(np.random.default_rng(count).random((9, 16)), frame.shape[1::-1]) > 0.6
    return np.where(swapped[..., None], frame[::-1], frame)


@pytest.mark.parametrize(
    ("fault", "spoil"),
    [("shake", shaken), ("warping", boiling), ("jump", lambda frame, *_: np.roll(frame, 18, 0))],
)
def test_a_fault_is_named_with_its_time(examiner, walk, fault, spoil):
    planted = faults.from_onset(walk, spoil)
    assert faults_of(examiner, walk.showing(planted.frames))[fault].span[0] == pytest.approx(planted.time, abs=0.5)


def test_repeats_are_found_and_the_even_clock_restored(walk):
    clip = clip_from_arrays(converted(walk, 24).frames, 24)
    fresh = ~clip.repeats
    assert fresh.sum() == len(walk.frames)
    assert np.diff(clip.times[fresh])[3:-3] == pytest.approx(1 / walk.fps, rel=0.05)


def test_slow_motion_and_a_closing_rest_are_not_repeats(walk):
    creeping = [cv2.warpAffine(walk.frames[30], np.float32([[1, 0, n / 4], [0, 1, 0]]), (320, 180)) for n in range(10)]
    frames = [*walk.frames[22:30], *creeping, *walk.frames[32:38], *[walk.frames[37]] * 8]
    clip = clip_from_arrays(frames, 16)
    assert not clip.repeats.any()
    assert clip.sample(12)[-1] == len(frames) - 1
