from dataclasses import replace

import cv2
import numpy as np
import pytest

from harness_agent.simulator import faults
from harness_agent.simulator.journeys import journey
from harness_agent.taxonomy import Family

SKILL = "appearance_consistency_inspector"


@pytest.fixture(scope="module")
def walk():
    return journey(4, Family.EXPLORATORY, ("W", "left", "left"))


def faults_of(examiner, specimen):
    return {finding.fault: finding for finding in examiner.skill(specimen, SKILL).faults}


def test_turning_to_new_things_is_no_fault(examiner, walk):
    assert examiner.score(walk, SKILL) > 0.88


def test_the_initial_image_may_be_cropped_and_stretched_but_not_replaced(examiner, walk):
    opening = walk.showing(walk.frames[:6])
    reframed = opening.showing([cv2.resize(frame[20:-10, 90:-40], (480, 360)) for frame in opening.frames])
    assert not faults_of(examiner, reframed)
    assert "wrong_start" in faults_of(examiner, replace(opening, initial=walk.frames[-1]))


def test_a_longer_cut_away_costs_more(examiner, walk):
    scores = []
    for strength in (0.3, 1.0):
        planted = faults.cut(walk, strength)
        node = examiner.skill(walk.showing(planted.frames), SKILL)
        cut = next(finding for finding in node.faults if finding.fault == "cut")
        assert cut.span[0] == pytest.approx(planted.time, abs=0.01)
        scores.append(node.score)
    assert scores[1] < scores[0] < 0.6


def test_a_slow_tint_is_timed_while_the_camera_turns(examiner, walk):
    planted = faults.growing_tint(walk, 0.25)
    found = faults_of(examiner, walk.showing(planted.frames))
    assert list(found) == ["colour_drift"]
    assert found["colour_drift"].span[0] == pytest.approx(planted.time, abs=0.3)


def test_a_scene_that_dissolves_into_another_is_caught_without_a_cut(examiner, walk):
    first, other = walk.frames[0], journey(5, Family.EXPLORATORY, ("up",)).frames[-1][::-1]
    frames = [cv2.addWeighted(first, 1 - share, other, share, 0) for share in np.linspace(0, 1, 64)]
    found = faults_of(examiner, walk.showing(frames))
    assert "changed_scene" in found
    assert "cut" not in found


def test_a_followed_subject_must_stay_itself(examiner):
    orbit = journey(1, Family.EXPLORATORY, ("left", "W"), orbit=True)
    assert not faults_of(examiner, orbit)

    def covered(frame, *_):
        return cv2.circle(frame.copy(), (320, 210), 130, (120, 120, 120), -1)

    assert "changed_identity" in faults_of(examiner, orbit.showing(faults.from_onset(orbit, covered).frames))
