"""The sign-flip test and its confidence interval: worked examples, and calibration on simulated data."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cupcf_cli.evaluation import significance
from cupcf_cli.evaluation.metrics.base import PerUserRatio
from cupcf_cli.evaluation.metrics.registry import METRICS
from cupcf_cli.evaluation.significance import SINGLE_FIT, FitVariance
from cupcf_cli.reporting.pivot import get_significance_sign


def compare_user_values(values, reference_values, metric="hit_rate", fit_variance=SINGLE_FIT):
    denominators = np.ones(len(values), np.uint8)
    ratio = PerUserRatio(np.array(values), denominators)
    reference = PerUserRatio(np.array(reference_values), denominators)
    return significance.estimate_improvement(METRICS[metric], ratio, reference, fit_variance)


def create_hits(win_count, loss_count, user_count=200):
    """Return the hits of two methods that differ for only these users, as bytes, which stored runs use."""
    users = np.arange(user_count)
    is_win = users < win_count
    is_loss = ~is_win & (users < win_count + loss_count)
    return is_win.astype(np.uint8), is_loss.astype(np.uint8)


@pytest.mark.parametrize(
    ("win_count", "loss_count"), [(1, 0), (2, 0), (0, 2), (3, 0), (5, 0), (6, 0), (4, 4), (3, 9), (8, 1)]
)
def test_p_value_of_few_hits_matches_enumeration(win_count, loss_count):
    sign_assignments = itertools.product((1, -1), repeat=win_count + loss_count)
    expected = np.mean([abs(sum(signs)) >= abs(win_count - loss_count) for signs in sign_assignments])
    assert compare_user_values(*create_hits(win_count, loss_count)).p_value == pytest.approx(expected, abs=0.025)


def test_interval_of_no_hits_against_two_includes_an_improvement():
    estimate = compare_user_values(*create_hits(0, 2))
    assert estimate.value == estimate.low == -100
    assert estimate.high > 100


def test_improvement_over_zero_is_nan_but_has_a_sign():
    improvement = compare_user_values(*create_hits(30, 0), "hit_rate")
    deterioration = compare_user_values(*create_hits(30, 0), "mae")
    assert math.isnan(improvement.value)
    assert get_significance_sign(improvement) == 1
    assert get_significance_sign(deterioration) == -1


def test_rounding_error_is_not_a_difference():
    errors = np.linspace(0.1, 2, 500)
    assert compare_user_values(errors * (1 + 1e-10), errors, "mae") == (0, 0, 0, 1)


@given(
    pairs=st.lists(st.tuples(*[st.sampled_from([0, 0, 0.3, 1, 7])] * 2), min_size=1, max_size=12),
    copy_count=st.integers(1, 9),
    metric=st.sampled_from(["ndcg", "mae", "rmse"]),
    fit_variance=st.sampled_from([SINGLE_FIT, FitVariance(0.001, 4), FitVariance(0.1, 1), FitVariance(5, 9)]),
)
def test_interval_is_feasible_and_consistent_with_the_p_value(pairs, copy_count, metric, fit_variance):
    values, reference_values = zip(*pairs * copy_count, (1, 2), strict=True)
    value, low, high, p_value = compare_user_values(values, reference_values, metric, fit_variance)
    assert low < value < high
    assert low >= -100 if metric == "ndcg" else high <= 100
    assert (p_value < 0.05) == (not low <= 0 <= high)


@pytest.mark.parametrize(("hit_rate", "reference_rate"), [(0.01, 0.01), (0.01, 0.04), (0.3, 0.1)])
def test_interval_covers_the_true_improvement_in_hit_rate(hit_rate, reference_rate):
    random = np.random.RandomState(0)
    true_improvement = 100 * (hit_rate / reference_rate - 1)
    is_missed = []
    for _ in range(1000):
        hits = (random.rand(600) < hit_rate).astype(float)
        reference_hits = (random.rand(600) < reference_rate).astype(float)
        estimate = compare_user_values(hits, reference_hits)
        is_missed.append(estimate.low > true_improvement or estimate.high < true_improvement)
    assert 0.01 < np.mean(is_missed) < 0.06


def test_false_positive_rate_is_nominal_for_skewed_activity_and_correlated_errors():
    random = np.random.RandomState(0)
    is_significant = []
    excludes_zero = []
    for _ in range(4000):
        pair_counts = np.ceil(random.lognormal(3.5, 1, 300))
        user_effects = random.gamma(8, 0.1, 300)
        ratios = []
        for _ in range(2):
            mean_errors = user_effects + random.normal(0, 0.05, 300) + random.normal(0, 0.2 / np.sqrt(pair_counts))
            ratios.append(PerUserRatio(pair_counts * mean_errors, pair_counts))
        estimate = significance.estimate_improvement(METRICS["mae"], ratios[1], ratios[0])
        is_significant.append(estimate.p_value < 0.05)
        excludes_zero.append(not estimate.low <= 0 <= estimate.high)
    assert np.mean(is_significant) == pytest.approx(0.05, abs=0.012)
    assert is_significant == excludes_zero


def test_variance_over_fits_is_added_with_satterthwaite_degrees_of_freedom():
    # In hits, the difference is 40, its continuity correction 1, and its variances 100 over users and 300 over fits.
    estimate = compare_user_values(*create_hits(70, 30), fit_variance=FitVariance(300 / 200**2, 4))
    assert estimate.p_value == pytest.approx(2 * stats.t.sf(39 / 20, df=4 * (400 / 300) ** 2))


def test_fits_that_agree_exactly_add_no_variance():
    hits = create_hits(70, 30)
    assert compare_user_values(*hits, fit_variance=FitVariance(0, 4)) == compare_user_values(*hits)


@pytest.mark.parametrize(
    ("metric", "values", "retest_rate", "expected"),
    [
        ("mae", [2, 3, 7], 0, (7 / 3, 2)),
        ("rmse", np.sqrt([2, 3, 7]), 0, (7 / 3, 2)),
        ("mae", [2, 3, 7], 2 * 0.2, (7 * (1 / 3 + 20 / 80), 2)),  # Nadeau and Bengio's 1/J + n_test/n_train.
        ("mae", [2, math.nan, 6], 0, (8 / 2, 1)),
        ("mae", [2, math.nan, math.nan], 0, (0, 0)),
    ],
)
def test_fit_variance_matches_worked_examples(metric, values, retest_rate, expected):
    variance = significance.estimate_fit_variance(METRICS[metric], np.array(values, float), np.ones(3), retest_rate)
    assert variance == pytest.approx(expected)


@pytest.mark.parametrize(("user_count", "fit_count"), [(300, 5), (300, 10), (20, 5)])
def test_training_noise_is_not_significant_but_a_larger_difference_is(user_count, fit_count):
    random = np.random.RandomState(0)
    noise_scale = 0.1 / math.sqrt(user_count)  # Each fit shifts all users by twice the standard error of their mean.

    def compute_rejection_rate(true_difference):
        is_significant = []
        for _ in range(500):
            errors = random.normal(1, 0.05, (2, user_count, fit_count))
            errors += random.normal(0, noise_scale, (2, 1, fit_count))
            errors[0] += true_difference
            fit_variance = significance.estimate_fit_variance(METRICS["mae"], *errors.mean(axis=1))
            is_significant.append(compare_user_values(*errors.mean(axis=2), "mae", fit_variance).p_value < 0.05)
        return np.mean(is_significant)

    assert 0.005 < compute_rejection_rate(0) <= 0.075
    assert compute_rejection_rate(4 * noise_scale) > 0.9


def test_holm_correction_matches_a_worked_example():
    p_values = {"a": 0.04, "b": 0.01, "c": 0.03, "d": 0.6}
    adjusted = significance.apply_holm_correction(
        {label: significance.Estimate(0, 0, 0, p) for label, p in p_values.items()}
    )
    assert [estimate.p_value for estimate in adjusted.values()] == pytest.approx([0.09, 0.04, 0.09, 0.6])
