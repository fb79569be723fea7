"""Trajectory, drift, revisit and off-screen evolution, on rendered worlds with known truth."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_agent.audit import camera, ignoring
from harness_agent.audit.trial import Examiner
from harness_agent.commands import bindings, read_text
from harness_agent.evaluator import Evaluator
from harness_agent.run_plan import load_run_plan
from harness_agent.simulator import cheats, faults, journeys
from harness_agent.simulator.specimen import key_chunks, make_case
from harness_agent.taxonomy import Family
from harness_agent.tools.egomotion import FOCAL_LENGTH, egomotion
from helpers import short_walk

TRAJECTORY, DRIFT = "viewpoint_trajectory_verifier", "drift_degradation_analyzer"
REVISIT, OFFSCREEN = "return_consistency_verifier", "offscreen_evolution_verifier"


def asked(specimen, chunks, **tags):
    return replace(specimen, case=make_case("other", Family.EXPLORATORY, {"chunks": chunks}, **tags))


def names(node):
    return {finding.fault for finding in node.faults}


@given(st.integers(0, 10_000), st.floats(-0.1, 0.1).filter(lambda shift: abs(shift) > 0.03))
def test_parallax_tells_a_step_from_a_turn_with_the_same_average_flow(seed, shift):
    rng = np.random.default_rng(seed)
    points = rng.uniform(-1, 1, (300, 2)) * (0.5, 0.28)
    x, y = points.T
    noise = rng.normal(0, 0.0004, points.shape)
    turn = egomotion(
        points, -shift * np.column_stack([1 + (x / FOCAL_LENGTH) ** 2, x * y / FOCAL_LENGTH**2]) + noise, 0.001
    )
    step = egomotion(points, -shift * np.column_stack([rng.uniform(0.4, 1.6, 300), 0 * y]) + noise, 0.001)
    assert (turn.yaw, turn.sideways) == pytest.approx((shift, 0), abs=0.1 * abs(shift))
    assert (step.yaw, step.sideways) == pytest.approx((0, shift), abs=0.15 * abs(shift))


def test_every_key_is_told_from_its_opposite_and_its_look_alike(examiner):
    specimen = journeys.pressing_every_key(31)
    outcomes = [outcome for target in camera.TARGETS for outcome in target.run(examiner, specimen)]
    assert len(outcomes) == 21
    assert [outcome for outcome in outcomes if not outcome.passed] == []


def test_raft_tells_a_step_from_a_turn(real_data, tmp_path):
    (tmp_path / "raft.toml").write_text(
        f'[tools.flow]\nbackend = "raft"\nrate = 6\nmodel = "{real_data}/weights/raft_small.safetensors"'
    )
    examiner = Examiner(Evaluator(load_run_plan(str(tmp_path / "raft.toml")), "cpu"))
    specimen = journeys.journey(32, Family.EXPLORATORY, ["A", "left"])
    assert examiner.score(specimen, TRAJECTORY) >= 0.8
    assert examiner.evaluator.models.versions["flow"].startswith("raft_small")
    assert examiner.score(asked(specimen, key_chunks(["left", "A"])), TRAJECTORY) <= 0.2


def test_stills_movers_and_shuffled_keys_earn_nothing(examiner):
    outcomes = [outcome for target in ignoring.TARGETS for outcome in target.run(examiner, short_walk())]
    assert len(outcomes) == 8
    assert [outcome for outcome in outcomes if not outcome.passed] == []


def test_a_zoom_and_a_late_start_earn_less_than_a_step(examiner):
    step = asked(short_walk().showing(short_walk().frames[:21]), key_chunks(["W"]))
    assert examiner.score(step, TRAJECTORY) > 0.95
    assert examiner.score(cheats.cheat_on(step, cheats.MOVERS["digital zoom"]), TRAJECTORY) < 0.5
    assert names(examiner.skill(step.showing(step.frames[:1] * 40 + step.frames), TRAJECTORY)) == {"late_response"}


def test_travel_that_reverses_within_a_chunk_is_timed(examiner):
    frames = short_walk().frames
    there_and_back = asked(short_walk().showing([*frames[:21], *frames[19::-1]]), key_chunks(["W"]))
    (fault,) = examiner.skill(there_and_back, TRAJECTORY).faults
    assert fault.span[0] == pytest.approx(20 / 16, abs=0.5)


def test_a_third_person_turn_must_orbit(examiner):
    orbit, pan = (journeys.journey(33, Family.EXPLORATORY, ["left"], orbit) for orbit in (True, False))
    assert examiner.score(orbit, TRAJECTORY) >= 0.8
    assert examiner.score(replace(pan, case=orbit.case), TRAJECTORY) < 0.7


def test_a_pose_path_is_followed_at_any_scale_but_not_mirrored(examiner):
    poses = np.array([view.pose for view in journeys.camera_path(2, ["W", "left"])])

    def path(matrices):
        return asked(short_walk(), [{"camera_poses": matrices[start : start + 21].tolist()} for start in (0, 20)])

    assert examiner.score(path(poses * [1, 1, 1, 100]), TRAJECTORY) >= 0.8
    assert examiner.score(path(poses * [[1, -1, -1, -1], [-1, 1, 1, 1], [-1, 1, 1, -1]]), TRAJECTORY) <= 0.2


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("The camera pans slowly to the left.", ("left",)),
        ("Walk forward while looking away, with the fountain out of sight.", ("W",)),
        ("Walk ahead while turning right.", ("right", "W")),
        ("Turn back toward the fountain.", ("back",)),
        ("Move back to the gate without turning left.", ("S",)),
        ("Step to the left, and don't turn right.", ("A",)),
        ("Pause for a moment.", ()),
        ("Turn left, then turn right.", None),
        ("Find a good view of the square.", None),
    ],
)
def test_text_is_read_as_keys_only_where_it_is_plain(text, keys):
    assert read_text(text) == keys


def test_looking_away_may_go_any_way_if_turning_back_undoes_it():
    route = [("away",), read_text("Continue turning.", ("away",)), ("back",)]
    assert [("right",), ("right",), ("left",)] in bindings(route)
    assert all(bound[0] == bound[1] != bound[2] for bound in bindings(route))


def test_drift_needs_travel_and_finds_slow_decay(examiner):
    specimen = journeys.drifting(34)
    assert examiner.score(specimen, DRIFT) > 0.9
    assert examiner.score(cheats.cheat_on(specimen, cheats.STILLS["still"]), DRIFT) == 0
    for fault, name in ((faults.growing_blur, "growing_blur"), (faults.growing_tint, "colour_drift")):
        planted = fault(specimen, 0.7)
        worst = examiner.skill(specimen.showing(planted.frames), DRIFT).faults[0]
        assert (worst.fault, worst.span[0]) == (name, pytest.approx(planted.time, abs=0.5))


def test_a_revisit_needs_leaving_and_the_same_place(examiner):
    specimen = journeys.returning(35)
    assert examiner.score(specimen, REVISIT) > 0.9
    assert examiner.score(specimen.showing(specimen.frames[:-12]), REVISIT) > 0.7  # Ends a little off.
    assert examiner.score(cheats.cheat_on(specimen, cheats.STILLS["still"]), REVISIT) == 0
    assert names(examiner.skill(specimen.showing(faults.mirrored_ending(specimen, 1).frames), REVISIT)) == {
        "mirrored_world"
    }
    assert examiner.score(specimen.showing(faults.different_ending(specimen, 1).frames), REVISIT) < 0.1
    assert examiner.score(specimen.showing(specimen.staged["rebuilt_place"](1).frames), REVISIT) < 0.6


@pytest.mark.parametrize("seed", [36, 37], ids=["tank", "fire"])
def test_a_process_must_move_on_off_screen(examiner, seed):
    specimen = journeys.looking_away(seed)
    assert examiner.score(specimen, OFFSCREEN) > 0.8
    assert not examiner.skill(specimen, REVISIT).faults
    assert examiner.score(specimen.showing(specimen.frames[:21]), OFFSCREEN) == 0  # Never leaves.
    assert examiner.score(specimen.showing(specimen.frames[:60]), OFFSCREEN) == 0  # Never returns.
    for name, plant in specimen.staged.items():
        node = examiner.skill(specimen.showing(plant(1).frames), OFFSCREEN)
        assert node.score < 0.3
        assert name in names(node)
