import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from harness_agent.bootstrap import Means, discoveries, holm, mean_interval, resamples, statistic_interval

DESIGNS = [[5], [10], [30], [1] * 6, [5] * 6, [1, 20, 20]]


def groups_of(design):
    return [str(group) for group, count in enumerate(design) for _ in range(count)]


def lumpy(systems, items, success, seed=0):
    """Scores near 0.8, or else 0. Their true mean is 0.8 times `success`."""
    rng = np.random.default_rng(seed)
    return ((rng.random((systems, items, 1)) < success) * rng.beta(32, 8, (systems, items, 1))).tolist()


def test_the_draw_is_pinned_since_stored_summaries_are_checked_against_it():
    assert next(resamples(10))[0].tolist() == [6, 2, 0, 0, 8, 9, 6, 7, 5, 9]
    assert mean_interval([0.2, 0.9, 0.5, 0.7, 0.0, 1.0]) == pytest.approx((0.24745118, 0.8218987))


@pytest.mark.parametrize("design", [[2], *DESIGNS], ids=str)
@pytest.mark.parametrize("success", [0.6, 0.9])
def test_intervals_hold_the_true_mean_even_when_failures_are_rare(design, success):
    low, high = np.transpose(Means(lumpy(500, sum(design), success), groups_of(design)).intervals())
    assert np.mean((low <= 0.8 * success) & (0.8 * success <= high)) > 0.9


def test_with_many_items_an_interval_is_the_normal_one():
    values = np.random.default_rng(0).beta(2, 2, 400)
    reach = 1.96 * stats.sem(values)
    assert mean_interval(values) == pytest.approx((values.mean() - reach, values.mean() + reach), abs=reach / 8)


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_equal_systems_are_seldom_told_apart(design):
    p_values = Means(lumpy(200, sum(design), 0.6), groups_of(design)).differences().p_value
    assert np.mean(p_values[np.triu_indices(200, 1)] < 0.05) < 0.07


def test_pairing_finds_a_steady_gap_among_cases_of_very_different_difficulty():
    rng = np.random.default_rng(0)
    a = rng.uniform(0.1, 0.9, 12)
    b = a - 0.03 + rng.normal(0, 0.02, 12)
    means = Means([a[:, None].tolist(), b[:, None].tolist()])
    assert means.intervals()[0][0] < b.mean()
    assert means.differences().interval(0, 1) == pytest.approx(stats.ttest_rel(a, b).confidence_interval(), abs=1e-3)
    assert means.differences().p_value[0, 1] < 0.01


def test_a_gap_that_differs_by_group_is_not_taken_for_noise():
    noise = np.random.default_rng(0).normal(0, 0.02, (12, 1))
    scores = [[[0.5]] * 12, (noise + np.repeat([[0.9], [0.2]], 6, axis=0)).tolist()]
    assert Means(scores, groups_of([6, 6])).differences().p_value[0, 1] < 0.001
    assert Means(scores).differences().p_value[0, 1] > 0.5


def test_samples_are_averaged_and_resampled_but_never_count_as_items():
    means = Means([[[0.5] * 2] * 40, [[0.0, 1.0]] * 40, [[0.5]] * 40])
    steady, erratic, single = means.intervals()
    assert means.values.tolist() == pytest.approx([0.5] * 3)
    assert steady == pytest.approx(single)
    assert erratic[1] - erratic[0] > 2 * (steady[1] - steady[0])
    assert Means([[[1.0] * 50] * 4, [[0.0] * 50] * 4]).differences() is None


@given(st.lists(st.floats(0, 1), min_size=2, max_size=12))
def test_an_interval_holds_its_mean_within_bounds_whoever_else_is_drawn(values):
    low, high = mean_interval(values)
    assert 0 <= low <= np.mean(values) + 1e-9 and np.mean(values) - 1e-9 <= high <= 1 and low < high
    beside = Means([[[0.1, 0.9]] * len(values), [[value] for value in values]]).intervals()[1]
    assert beside == pytest.approx((low, high))


def test_any_statistic_gets_an_interval_unless_it_is_undefined_or_items_are_few():
    x, noise = np.random.default_rng(0).normal(size=(2, 60))
    low, high = statistic_interval(lambda items: np.corrcoef(x[items], (x + noise)[items])[0, 1], 60)
    assert 0.4 < low < 0.5**0.5 < high < 0.9
    assert statistic_interval(lambda items: float("nan"), 60) is None
    assert statistic_interval(lambda items: 1.0, 4) is None


def test_corrections_for_many_tests():
    p_values = np.array([0.04, 0.001, 0.5, 0.02, 0.025])
    assert holm(p_values) == pytest.approx([0.08, 0.005, 0.5, 0.08, 0.08])
    assert discoveries(p_values * 0.99).tolist() == (stats.false_discovery_control(p_values * 0.99) <= 0.05).tolist()
    assert not discoveries(np.array([0.04, 0.9])).any()
