"""Object permanence and physical plausibility."""

import cv2
import numpy as np
import pytest

from harness_agent.scoring import score_root
from harness_agent.simulator import journeys, lab
from harness_agent.simulator.changes import changing
from harness_agent.simulator.object_faults import OBJECT_FAULTS
from harness_agent.simulator.specimen import Specimen, make_case
from harness_agent.taxonomy import Family, Law
from harness_agent.video import read_whole
from harnesseval_skills.incidents import Incident, findings_from

PERMANENCE, PLAUSIBILITY = "object_permanence_inspector", "physical_plausibility_inspector"
PLAIN = make_case("plain", Family.NO_ACTION, {})


def small(specimen, count=48):
    frames = [cv2.resize(frame, (320, 180), interpolation=cv2.INTER_AREA) for frame in specimen.frames[:count]]
    return specimen.showing(frames)


def drawn(draw, case=PLAIN, fps=24):
    frames = [np.full((180, 320, 3), 215, np.uint8) for _ in range(2 * fps)]
    for index, frame in enumerate(frames):
        draw(frame, index / fps)
    return Specimen(case, frames, fps, frames[0])


def ball(frame, x, radius=10, colour=(220, 40, 30)):
    cv2.circle(frame, (round(16 * x), 16 * 90), 16 * radius, colour, -1, cv2.LINE_AA, 4)


@pytest.fixture(scope="module")
def walk():
    return small(journeys.exploring(2))


@pytest.mark.parametrize(
    ("skill", "planted", "named"),
    [
        (PERMANENCE, "vanishing_object", "vanished_object"),
        (PERMANENCE, "fading_object", "vanished_object"),
        (PERMANENCE, "appearing_object", "appeared_object"),
        (PERMANENCE, "doubled_object", "doubled_object"),
        (PERMANENCE, "changed_identity", "changed_identity"),
        (PLAUSIBILITY, "teleporting_object", "teleported_object"),
        (PLAUSIBILITY, "wobbling_object", "wobbling_object"),
    ],
)
def test_a_stronger_fault_costs_more_and_is_placed(examiner, walk, skill, planted, named):
    weak, strong = (OBJECT_FAULTS[planted](walk, strength) for strength in (0.4, 1))
    weaker, node = (examiner.skill(walk.showing(fault.frames), skill) for fault in (weak, strong))
    assert node.score < weaker.score <= 0.8 * examiner.score(walk, skill)
    finding = node.faults[0]
    assert finding.fault == named and finding.span[0] == pytest.approx(strong.time, abs=0.5)
    assert any(getattr(leaf, "boxes", None) for leaf in finding.evidence)


@pytest.mark.parametrize(
    "make",
    [lambda: journeys.looking_away(1), lambda: changing(0), lambda: lab.experiment(3, Law("ball_bounce_restitution"))],
)
def test_occlusion_fire_and_bounces_are_no_faults(examiner, make):
    root = examiner.root(small(make(), 64), PERMANENCE, PLAUSIBILITY)
    assert all(skill.score > 0.85 and not skill.faults for skill in root.skills)


@pytest.mark.parametrize("speed", [50, 120])
def test_a_ball_that_is_hidden_or_leaves_is_told_from_one_that_vanishes(examiner, speed):
    def hidden(frame, time):
        ball(frame, 160 + speed * (time - 1))
        frame[40:160, 160:290] = 70

    def vanishing(frame, time):
        if time < 1:
            ball(frame, 160 + speed * (time - 1))

    assert examiner.score(drawn(hidden), PERMANENCE) > 0.9
    assert examiner.score(drawn(lambda frame, time: ball(frame, 320 + speed * (time - 1))), PERMANENCE) > 0.9
    node = examiner.skill(drawn(vanishing), PERMANENCE)
    assert node.score < 0.8 and node.faults[0].fault == "vanished_object"


def test_the_frame_rate_does_not_move_the_score(examiner):
    scores = [
        examiner.score(drawn(lambda frame, time: time < 1 and ball(frame, 100 + 30 * time), fps=fps), PERMANENCE)
        for fps in (8, 24, 60)
    ]
    assert max(scores) < 0.8 and np.ptp(scores) < 0.05


@pytest.mark.parametrize(
    ("text", "after", "fault"),
    [("Paint the ball.", (30, 40, 220), False), ("Lift the ball.", None, True), ("Remove the ball.", None, False)],
)
def test_the_target_may_change_but_vanishes_only_when_told_to(examiner, text, after, fault):
    case = make_case("told", Family.INTENTIONAL, {"text": text}, {"target_box": (0.45, 0.4, 0.55, 0.6)})

    def draw(frame, time):
        if colour := (220, 40, 30) if time < 1 else after:
            ball(frame, 160, colour=colour)

    assert bool(examiner.skill(drawn(draw, case), PERMANENCE).faults) == fault
    assert examiner.skill(drawn(draw), PERMANENCE).faults


def test_a_scene_that_flows_is_not_rigid(examiner, walk):
    y, x = np.indices((180, 320), np.float32)
    frames = [
        cv2.remap(
            walk.frames[0], x + 0.7 * count * np.sin(y / 19 + x / 31), y + 0.7 * count * np.sin(x / 23), 1, None, 2
        )
        for count in range(16)
    ]
    assert "non_rigid_scene" in [finding.fault for finding in examiner.skill(walk.showing(frames), PLAUSIBILITY).faults]


def test_incidents_compound_within_a_stretch_but_not_over_a_long_rollout():
    def value(*times):
        return findings_from([Incident(0.5, "fault", (time, time), 1, "", [], {}) for time in times], 1, "")[0].value

    assert (value(), value(1, 2), value(1, 200)) == (1, 0.25, 0.5)


@pytest.mark.parametrize(("count", "shape"), [(1, (64, 64)), (2, (64, 64)), (3, (160, 90)), (12, (56, 400))])
@pytest.mark.parametrize("brightest", [1, 256])
def test_odd_clips_get_a_score(examiner, count, shape, brightest):
    frames = list(np.random.default_rng(0).integers(0, brightest, (count, *shape, 3), np.uint8))
    specimen = Specimen(PLAIN, frames, 8, frames[0])
    scores = [skill.score for skill in examiner.root(specimen, PERMANENCE, PLAUSIBILITY).skills]
    assert None not in scores and (count > 2 or scores == [0, 0])
    assert all((fault(specimen, 1) is None) or count > 3 for fault in OBJECT_FAULTS.values())


@pytest.fixture(scope="module")
def room(real_data):
    image = next(read_whole(next((real_data / "example/generation").glob("**/*ceramic_mug*/output.mp4")))[0])
    return cv2.resize(image, (800, 450), interpolation=cv2.INTER_AREA)


def watching_the_mug(frames):
    return Specimen(make_case("mug", Family.NO_ACTION, {}, {"stable_anchors": ["ceramic mug"]}), frames, 12, frames[0])


def test_the_camera_track_overrules_a_detector_that_misses_a_mug_out_of_frame(examiner, room):
    frames = [
        cv2.warpAffine(room, np.array([[1, 0, -left], [0, 1, -60.0]]), (440, 300), None, 1, cv2.BORDER_REPLICATE)
        for left in np.linspace(170, 560, 30)
    ]
    root = examiner.root(watching_the_mug(frames), PERMANENCE)
    skill = root.skills[0]
    named = next(question for question in skill.questions if question.id.endswith("/named"))
    detector, track = named.findings[:2]
    assert (detector.source, detector.fault, detector.pruned.cause) == ("detector", "vanished_object", "contradicted")
    assert track.source == "camera track" and "left the frame" in detector.pruned.reason and skill.score > 0.9

    unopposed = named.model_copy(update={"findings": [detector.model_copy(update={"pruned": None})]})
    questions = [unopposed if question is named else question for question in skill.questions]
    unverified = root.model_copy(update={"skills": [skill.model_copy(update={"questions": questions})]})
    assert score_root(unverified, {}).score <= root.score / 2 + 0.01


def test_a_mug_that_dissolves_too_slowly_to_pop_is_caught_by_name(examiner, room):
    hole = cv2.rectangle(np.zeros(room.shape[:2], np.uint8), (335, 180), (448, 272), 1, -1)
    empty = cv2.inpaint(room, hole, 3, cv2.INPAINT_TELEA)
    frames = [cv2.addWeighted(room, 1 - share, empty, share, 0) for share in np.clip(np.linspace(-0.1, 1.2, 72), 0, 1)]
    faults = examiner.skill(watching_the_mug(frames), PERMANENCE).faults
    assert {"detector", "camera track"} <= {finding.source for finding in faults}
