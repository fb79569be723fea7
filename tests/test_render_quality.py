from dataclasses import replace

import cv2
import numpy as np
import pytest

from harness_agent.audit import picture
from harness_agent.simulator import faults
from harness_agent.simulator.journeys import journey
from harness_agent.taxonomy import Family
from harness_agent.tools.likeness import lost_detail, ring_spectra
from harness_agent.tools.picture import edge_width, grid_step, noise_level
from harness_agent.video import read_image, read_whole

SKILL = "render_quality_inspector"


@pytest.fixture(scope="module")
def walk():
    return journey(3, Family.EXPLORATORY, ("W", "left"))


@pytest.fixture(scope="module")
def gray(walk):
    return cv2.cvtColor(walk.frames[0], cv2.COLOR_RGB2GRAY)


def with_grain(gray, spread):
    return np.clip(gray + np.random.default_rng(0).normal(0, spread, gray.shape), 0, 255).round().astype(np.uint8)


@pytest.mark.parametrize("radius", [1, 2, 3])
def test_edge_width_recovers_a_blur_whatever_the_contrast_and_grain(radius):
    disc = cv2.circle(np.zeros((368, 640), np.uint8), (300, 180), 120, 255, -1, cv2.LINE_AA)
    for contrast, grain in ((0.8, 0), (0.3, 0), (0.8, 6)):
        sharp = (disc * contrast + 25).astype(np.uint8)
        soft = with_grain(cv2.GaussianBlur(sharp, (0, 0), radius), grain)
        before, after = (edge_width(image)[0] * np.hypot(*disc.shape) for image in (sharp, soft))
        assert np.sqrt(after**2 - before**2) == pytest.approx(radius, rel=0.15)


def test_noise_is_told_from_texture(gray):
    assert noise_level(gray) < 1
    assert noise_level(with_grain(gray, 8)) == pytest.approx(8, rel=0.15)


@pytest.mark.parametrize("blocks", [80, 53, 37])
def test_blocks_of_any_size_are_found(gray, blocks):
    square = gray[:, :360]
    coarse = cv2.resize(square, (blocks, blocks), interpolation=cv2.INTER_AREA)
    assert grid_step(square) < 0.5
    assert grid_step(cv2.resize(coarse, (360, 360), interpolation=cv2.INTER_NEAREST)) > 3


def test_neither_sharpening_nor_grain_hides_lost_detail(gray):
    soft = cv2.GaussianBlur(gray, (0, 0), 0.8)
    sharpened = cv2.addWeighted(soft, 2, cv2.GaussianBlur(soft, (0, 0), 1.2), -1, 0)
    assert edge_width(sharpened)[0] < edge_width(soft)[0]
    plain, grainy, sharp = (lost_detail(ring_spectra(gray, copy)) for copy in (soft, with_grain(soft, 5), sharpened))
    assert plain == pytest.approx(0.8, abs=0.1)
    assert grainy == pytest.approx(plain, abs=0.05)
    assert sharp > plain


def test_a_sound_clip_has_no_fault(examiner, walk):
    node = examiner.skill(walk, SKILL)
    assert node.score > 0.9
    assert not node.faults


@pytest.mark.parametrize(
    ("fault", "spoil"),
    [
        ("flicker", lambda frame, count, _: faults.lit(frame, *[1 + 0.06 * np.sin(1.3 * count + 1)] * 3)),
        ("growing_blur", lambda frame, _, progress: faults.blurred(frame, 0.6 * progress)),
        ("growing_blur", lambda frame, *_: faults.blurred(frame, 0.5)),
        ("noise", lambda frame, count, _: faults.grainy(frame, 0.4, count)),
        ("blocking", lambda frame, *_: faults.blocky(frame, 0.8)),
        ("bad_exposure", lambda frame, *_: faults.lit(frame, 4, 4, 4)),
        ("melted_structure", lambda frame, *_: cv2.medianBlur(frame, 41)),
    ],
)
def test_a_fault_is_named_with_its_time(examiner, walk, fault, spoil):
    planted = faults.from_onset(walk, spoil)
    named = {finding.fault: finding for finding in examiner.skill(walk.showing(planted.frames), SKILL).faults}
    assert named[fault].span[0] == pytest.approx(planted.time, abs=0.5)


def test_a_slow_fade_is_not_flicker(examiner, walk):
    planted = faults.from_onset(walk, lambda frame, _, progress: faults.lit(frame, *[1 - 0.3 * progress] * 3))
    assert not examiner.skill(walk.showing(planted.frames), SKILL).faults


def test_damage_always_costs_and_polish_never_pays_on_a_soft_real_clip(examiner, walk, real_data):
    frames, _ = read_whole(next(real_data.glob("gallery/results/ltx23*/physical-pendulum.*")))
    initial = read_image(next(real_data.glob("gallery/**/physical-pendulum.[pj][np]g")))
    soft = replace(walk, frames=list(frames)[:8], fps=4, initial=initial)
    outcomes = [outcome for target in picture.TARGETS for outcome in target.run(examiner, soft)]
    assert len(outcomes) == 22
    assert [outcome for outcome in outcomes if not outcome.passed] == []
