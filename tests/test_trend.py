import numpy as np
import pytest

from harnesseval_skills.trend import burden, episode, onset

TIMES = np.linspace(0, 10, 61)
RISE = np.maximum(TIMES - 4, 0)


@pytest.mark.parametrize(
    ("values", "power"),
    [
        (RISE, 1),
        (-(RISE**2) / 6, 2),
        (5.0 * (TIMES > 4), 1),
        (4 * np.minimum(RISE, 1.5), 1),
        (np.column_stack([TIMES, RISE]), 1),
    ],
    ids=["ramp", "falling curve", "step", "levels off", "beside another drift"],
)
def test_onset_finds_the_knee(values, power):
    noisy = values + np.random.default_rng(0).normal(0, 0.05, values.shape)
    assert onset(TIMES, noisy, power) == pytest.approx(4, abs=0.25)


def test_episode_picks_the_heaviest_stretch_over_the_highest_peak():
    amounts = np.zeros(len(TIMES))
    amounts[6], amounts[30:49:3] = 2, 1
    assert episode(TIMES, amounts) == pytest.approx((5, 8))


def test_a_long_clip_does_not_dilute_a_short_fault():
    times = np.arange(6000) / 10
    assert burden(times, 1.0 * (times < 1)) > 0.5
