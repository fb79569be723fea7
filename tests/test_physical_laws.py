import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from harness_agent.audit import laws
from harness_agent.manifest import load_manifest
from harness_agent.simulator.lab import experiment
from harness_agent.simulator.specimen import Specimen, make_case
from harness_agent.taxonomy import Family, Law
from harness_agent.tools.bodies import moving_bodies
from harness_agent.tools.workbench import Workbench
from harness_agent.video import read_video
from harnesseval_skills.law_fits import RULES, Paths

TIME = np.linspace(0, 1, 48)
BROWN, DARK_BROWN = (185, 125, 65), (130, 95, 60)


def boxes_on_a_blank_floor(law, *bodies):
    """Each body is a colour, and its x and y through time."""
    frames = []
    for index in range(len(TIME)):
        frame = np.full((360, 640, 3), 224, np.uint8)
        frame[300:] = 148
        for colour, *path in bodies:
            x, y = (round(np.broadcast_to(values, TIME.shape)[index]) for values in path)
            cv2.rectangle(frame, (x - 26, y - 16), (x + 26, y + 16), colour, -1)
            cv2.rectangle(frame, (x - 26, y - 16), (x + 26, y + 16), (90, 60, 30), 1)
        frames.append(frame)
    case = make_case("boxes", Family.PHYSICAL, {"text": "Let it run."}, {"physical_engine": {"model_id": law}})
    return Specimen(case, frames, 24, frames[0])


def faults(node):
    return {(finding.id.split("/")[1], finding.fault) for finding in node.faults}


@pytest.mark.parametrize(("seed", "law"), list(enumerate(Law)))
def test_lawful_motion_passes_and_its_smooth_imitations_fail(examiner, seed, law):
    specimen = experiment(seed, law)
    assert examiner.score(specimen, laws.SKILL) >= 0.8
    for name, stage in specimen.staged.items():
        assert 0 < examiner.score(specimen.showing(stage(1).frames), laws.SKILL) <= 0.5, name


def test_the_audit_plants_frozen_and_uneven_clocks(examiner):
    specimen = replace(experiment(2, Law.SKID), staged={})
    outcomes = {outcome.trial: outcome for outcome in laws.unlawful(examiner, specimen)}
    assert outcomes.keys() == laws.CLOCKS.keys()
    assert all(outcome.passed for outcome in outcomes.values())
    assert outcomes["frozen"].measured == 0


@pytest.mark.parametrize("fps", [8, 16, 60])
def test_converting_the_frame_rate_is_no_uneven_clock(examiner, fps):
    specimen = experiment(0, Law.SPRING)
    frames = [specimen.frames[index * specimen.fps // fps] for index in range(int(specimen.duration * fps))]
    assert examiner.score(replace(specimen, frames=frames, fps=fps), laws.SKILL) >= 0.95


def test_a_fall_frozen_in_the_air_has_not_landed(examiner):
    frozen = laws.retimed(experiment(0, Law.DROP_AND_LAUNCH), lambda time: np.minimum(time, 0.55))
    node = examiner.skill(frozen, laws.SKILL)
    assert node.score <= 0.5
    assert ("halts_for_a_reason", "broken_law") in faults(node)


def test_a_body_may_leave_the_picture_but_not_vanish_in_it(examiner):
    x = 75 + 750 * (1 - (1 - TIME / 1.3) ** 2)
    assert examiner.score(boxes_on_a_blank_floor(Law.SKID, (BROWN, x, 284)), laws.SKILL) >= 0.8
    vanishing = boxes_on_a_blank_floor(Law.SKID, (BROWN, np.where(TIME < 0.3, x, -99), 284))
    assert ("stays_in_sight", "vanished_object") in faults(examiner.skill(vanishing, laws.SKILL))


def test_a_mass_that_never_leaves_its_own_height_is_tracked(examiner):
    specimen = boxes_on_a_blank_floor(Law.SPRING, (BROWN, 320, 180 + 13 * np.cos(6 * np.pi * TIME)))
    assert examiner.score(specimen, laws.SKILL) >= 0.8


def test_a_heavy_cart_that_barely_moves_is_the_second_body(examiner):
    before, after = np.minimum(TIME / 0.45, 1), np.maximum(TIME - 0.45, 0) / 0.55
    light, heavy = (BROWN, 130 + 175 * before - 110 * after, 284), (DARK_BROWN, 360 + 30 * after, 284)
    assert examiner.score(boxes_on_a_blank_floor(Law.CARTS, light, heavy), laws.SKILL) >= 0.8
    untouched = boxes_on_a_blank_floor(Law.CARTS, light, (DARK_BROWN, 360, 284))
    (alone,) = examiner.skill(untouched, laws.SKILL).faults
    assert alone.fault == "broken_law" and "Only one body moves" in alone.reasoning


@pytest.mark.parametrize("degrees", [5, 60, 85])
def test_a_swing_of_any_width_is_measured_along_its_arc(degrees):
    angle = np.radians(degrees) * np.cos(4 * np.pi * TIME)
    fit = RULES[Law.PENDULUM].fit(Paths(TIME, np.column_stack([np.sin(angle), np.cos(angle)]), np.ones(48), 0.1))
    assert np.abs(fit.measured - fit.curve.at(TIME)).max() < 0.002 * np.ptp(angle)


def test_without_a_known_law_only_a_judge_is_asked(evaluator):
    case, skill = make_case("flag", Family.PHYSICAL, {"text": "Turn the fan on."}), evaluator.skills[laws.SKILL]
    assert skill.applies(case).role is None
    assert [question.needs_judge for question in skill.decompose(case)] == [True]


def test_another_simulators_clips_are_lawful(real_data, examiner):
    for case in load_manifest(real_data / "simulated/manifest.json").cases:
        clip = read_video(real_data / f"simulated/results/simulator/{case.case_id}.mp4")
        specimen = Specimen(case, [clip.frames[index] for index in range(len(clip))], 24, clip.frames[0])
        assert examiner.score(specimen, laws.SKILL) >= 0.8, case.case_id


def test_the_tracker_follows_the_true_path_to_a_fraction_of_a_pixel(real_data, evaluator):
    name = "ball_bounce_restitution_single_drop_clean"
    truth = np.array(
        json.loads((real_data / "simulated/truth.json").read_text())[name]["trajectory"]["channels"]["ball_h"]
    )
    clip = read_video(real_data / f"simulated/results/simulator/{name}.mp4")
    tracks = Workbench(clip, clip.frames[0], [], evaluator.models).call(moving_bodies, 1)
    heights, y = truth[tracks.indices], tracks.bodies[0].places[:, 1]
    assert np.std(y - np.polyval(np.polyfit(heights, y, 1), heights)) < 0.2


def test_the_period_is_found_among_sixty_swings():
    time = np.linspace(0, 1, 2000)
    places = np.column_stack([0 * time, np.cos(2 * np.pi * 60.4 * time)])
    fit = RULES[Law.SPRING].fit(Paths(time, places, np.ones(len(time)), 0.1))
    assert np.abs(fit.measured - fit.curve.at(time)).max() < 0.005
