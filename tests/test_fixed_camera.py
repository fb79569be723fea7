from dataclasses import replace

import cv2
import numpy as np
import pytest

from harness_agent.audit import changes
from harness_agent.audit.laws import SKILL as LAW
from harness_agent.manifest import load_manifest
from harness_agent.simulator.changes import changing
from harness_agent.simulator.cheats import MOVERS, STILLS, cheat_on
from harness_agent.simulator.lab import experiment
from harness_agent.simulator.specimen import Specimen, key_chunks, make_case
from harness_agent.taxonomy import Family, Law
from harness_agent.video import read_image, read_video

INTENTIONAL, RESPONSE = changes.SKILL, "physical_response_verifier_vlm"


def shrunk(frames):
    return [cv2.resize(frame, (320, 180), interpolation=cv2.INTER_AREA) for frame in frames]


@pytest.fixture(scope="module")
def tipping():
    specimen = changing(0)
    return replace(specimen, frames=shrunk(specimen.frames))


@pytest.fixture(scope="module")
def swinging():
    specimen = experiment(1, Law.PENDULUM)
    return specimen.showing(shrunk(specimen.frames))


def faults(node):
    return {finding.fault: finding for finding in node.faults}


def test_a_right_change_has_no_fault(examiner, tipping):
    node = examiner.skill(tipping, INTENTIONAL)
    assert node.score >= 0.9
    assert not node.faults


@pytest.mark.parametrize(
    ("staged", "fault"),
    [
        ("change_away_from_target", "target_drift"),
        ("extra_event", "extra_event"),
        ("sudden_change", "sudden_change"),
        ("undone_change", "change_undone"),
    ],
)
def test_a_wrong_change_is_named_with_its_time(examiner, tipping, staged, fault):
    planted = tipping.staged[staged](1)
    node = examiner.skill(tipping.showing(shrunk(planted.frames)), INTENTIONAL)
    assert node.score <= 0.5
    assert faults(node)[fault].span[0] == pytest.approx(planted.time, abs=0.5)


@pytest.mark.parametrize("target", changes.TARGETS, ids=lambda target: target.test)
def test_the_audits_targets_hold(examiner, tipping, target):
    outcomes = list(target.run(examiner, replace(tipping, staged={})))
    assert outcomes
    assert all(outcome.passed for outcome in outcomes)


@pytest.mark.parametrize("cheat", [*STILLS, *MOVERS])
def test_ignoring_the_action_earns_next_to_nothing(examiner, tipping, swinging, cheat):
    for specimen, skill in ((tipping, INTENTIONAL), (swinging, RESPONSE)):
        score = examiner.score(cheat_on(specimen, (STILLS | MOVERS)[cheat]), skill)
        assert score <= (0 if cheat in STILLS else 0.25), skill


def test_grain_and_pulsing_light_do_not_hide_a_change(examiner, tipping):
    grain, pulse = STILLS["still with grain"], STILLS["still with pulsing light"]
    frames = [grain(pulse(frame, n, n / tipping.fps), n, 0) for n, frame in enumerate(tipping.frames)]
    assert examiner.score(tipping.showing(frames), INTENTIONAL) >= 0.9


def test_a_target_that_is_not_located_is_said_to_be_so(examiner, tipping):
    case = make_case("unlocated", Family.INTENTIONAL, {"text": "Tip it over."})
    node = examiner.skill(replace(tipping, case=case), INTENTIONAL)
    assert node.score >= 0.9
    assert any("checks only that the change is local" in question.reasoning for question in node.questions)


@pytest.mark.parametrize(
    ("chunks", "gated"),
    [
        (key_chunks(["W"]), False),
        ([{"action": {"text": "Pan the camera left."}}], False),
        ([{"action": {"text": "Push forward until the crate tips."}}], True),
        ([], True),
    ],
)
def test_the_camera_must_stay_unless_it_is_told_to_move(evaluator, chunks, gated):
    case = make_case("told", Family.INTENTIONAL, {"text": "Tip the crate.", "chunks": chunks})
    assert ("camera" in [question.id for question in evaluator.skills[INTENTIONAL].decompose(case)]) == gated


def test_a_longer_skid_is_a_larger_response(examiner):
    skid = experiment(0, Law.SKID)

    def size(frames):
        responds = examiner.skill(skid.showing(frames), RESPONSE).questions[0]
        return responds.standing[0].metrics["response_size"]

    assert 0 == size(skid.frames[:1] * 9) < size(skid.frames[:12]) < size(skid.frames[:24]) < size(skid.frames)


def test_a_response_played_backwards_comes_before_its_cause(examiner):
    skid = experiment(0, Law.SKID)
    assert not examiner.skill(skid, RESPONSE).faults
    assert "effect_before_cause" in faults(examiner.skill(skid.showing(skid.frames[::-1]), RESPONSE))


def _noise(count, height, width):
    return list(np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8))


ODD_CLIPS = {
    "one frame": lambda frames: frames[:1],
    "two frames": lambda frames: frames[:9:8],
    "three frames": lambda frames: frames[:17:8],
    "black": lambda frames: [frame * 0 for frame in frames[:9]],
    "noise": lambda frames: _noise(12, 180, 320),
    "tiny noise": lambda frames: _noise(12, 64, 64),
    "portrait noise": lambda frames: _noise(12, 320, 180),
}


@pytest.mark.parametrize("odd", ODD_CLIPS)
def test_odd_clips_get_a_score_and_uphold_no_law(examiner, tipping, swinging, odd):
    frames = ODD_CLIPS[odd](swinging.frames)
    assert examiner.score(tipping.showing(frames), INTENTIONAL) < 0.8
    assert examiner.root(swinging.showing(frames), RESPONSE, LAW).core <= 0.15


@pytest.mark.parametrize(
    ("case_id", "skills", "acting"),
    [
        ("intentional-kitchen", [INTENTIONAL], ["ltx23", "minimax"]),
        ("physical-pendulum", [RESPONSE, LAW], ["ltx23", "minimax", "fantasy"]),
    ],
)
def test_real_rollouts_that_act_beat_those_that_shimmer(real_data, examiner, case_id, skills, acting):
    manifest = load_manifest(real_data / "gallery/manifest.json")
    case = next(case for case in manifest.cases if case.case_id == case_id)

    def core(model):
        clip = read_video(next(real_data.glob(f"gallery/results/{model}*/{case_id}.mp4")))
        frames, fps = [clip.frames[index] for index in range(len(clip))], round((len(clip) - 1) / clip.duration)
        return examiner.root(Specimen(case, frames, fps, read_image(manifest.initial_image(case))), *skills).core

    assert min(map(core, acting)) > 2 * max(map(core, ["abot", "dreamx", "lyra2"]))
