from dataclasses import replace

import numpy as np
import pytest

from harness_agent.simulator.specimen import Specimen, make_case
from harness_agent.taxonomy import Family

SKILLS = ("render_quality_inspector", "motion_quality_inspector", "appearance_consistency_inspector")
CASE = make_case("odd", Family.INTENTIONAL, {"text": "Wave."}, {"target_box": [0.4, 0.4, 0.42, 0.42]})


def static(count, height=64, width=64):
    return list(np.random.default_rng(0).integers(0, 256, (count, height, width, 3), np.uint8))


CLIPS = {
    "one frame": static(1),
    "two frames": static(2),
    "three frames": static(3),
    "static": static(9, 180, 320),
    "portrait": static(5, 512, 64),
    "black": [np.zeros((90, 160, 3), np.uint8)] * 9,
    "one frame twice, then another": [static(2)[index] for index in (0, 0, 1, 1)],
}


@pytest.mark.parametrize("name", CLIPS)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_odd_clip_scores_low_without_an_error(examiner, name):
    photo = np.kron(static(1, 9, 16)[0], np.ones((20, 20, 1), np.uint8))
    specimen = Specimen(CASE, CLIPS[name], 8, photo)
    for fps in (8, 60):
        scores = [skill.score for skill in examiner.root(replace(specimen, fps=fps), *SKILLS).skills]
        assert len(scores) == len(SKILLS)
        assert np.mean(scores) < 0.5
