"""The sign-flip test on few users, and on gains too small to print."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cupcf_cli.evaluation import significance
from cupcf_cli.evaluation.metrics.base import PerUserRatio
from cupcf_cli.evaluation.metrics.registry import METRICS
from cupcf_cli.evaluation.significance import SINGLE_FIT, FitVariance


def compute_gain(values, reference_values, metric="ndcg", fit_variance=SINGLE_FIT):
    sums = (PerUserRatio(np.asarray(column, float), np.ones(len(column))) for column in (values, reference_values))
    return significance.estimate_improvement(METRICS[metric], *sums, fit_variance)


@pytest.mark.parametrize("fit_variance", [SINGLE_FIT, FitVariance(0.0005, 4)])
@pytest.mark.parametrize(("user_count", "p_value"), [(4, 0.125), (5, 0.0625), (6, 0.03125)])
def test_gain_has_exact_p_value_when_all_users_agree(user_count, p_value, fit_variance):
    estimate = compute_gain([2] * user_count + [1] * 50, [1] * (user_count + 50), fit_variance=fit_variance)
    assert estimate.p_value == p_value
    assert (estimate.low > 0) == (p_value < 0.05)


def test_few_users_who_agree_are_not_significant_if_the_fits_disagree():
    estimate = compute_gain([2] * 6 + [1] * 50, [1] * 56, fit_variance=FitVariance(0.01, 4))
    assert estimate.p_value > 0.2
    assert estimate.low < 0


@given(st.lists(st.integers(-5, 20).filter(bool), min_size=1, max_size=11))
def test_gain_matches_enumeration_and_its_interval_agrees(differences):
    flipped_sums = np.array(list(itertools.product((1, -1), repeat=len(differences)))) @ differences
    estimate = compute_gain(1 + np.array(differences) / 10, np.ones(len(differences)))
    assert estimate.p_value == pytest.approx(np.mean(abs(flipped_sums) >= abs(sum(differences))))
    assert (estimate.p_value < 0.05) == (not estimate.low <= 0 <= estimate.high)


@pytest.mark.parametrize("metric", ["mae", "rmse", "ndcg"])
@pytest.mark.parametrize(("relative_difference", "is_significant"), [(1e-7, False), (-4e-5, False), (2e-4, True)])
def test_gain_that_prints_as_zero_is_not_significant(metric, relative_difference, is_significant):
    values = np.linspace(0.1, 2, 500)
    estimate = compute_gain(values * (1 + relative_difference), values, metric)
    assert (estimate.p_value < 0.05) == is_significant
    assert (estimate.low <= 0 <= estimate.high) != is_significant
