"""Average ranks, Friedman's test and Wilcoxon's test, against a worked example and plain formulas."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2

from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.reporting.ranks import build_rank_table
from cupcf_cli.results.dataset_ranks import DatasetRanks, get_min_dataset_count
from cupcf_cli.results.descriptions import DataInfo, FoldId, SplitInfo
from cupcf_cli.results.records import Condition, MethodInfo, MetricValue

SPLIT = SplitInfo(description="one split", folds={FoldId(1, 1): ""}, fingerprint="", validation_rule="")


def create_ranks(values, metric="mae", scales=()):
    """Rank the columns of `values`, which has a row for each data set. The first column is the reference."""
    methods = [MethodInfo(label) for label in "abcdef"[: len(values[0])]]
    key = MetricKey(metric)
    keys = {}
    for index, row in enumerate(values):
        counts = dict.fromkeys(["user_count", "item_count", "rating_count"], 1)
        scale = scales[index] if scales else (1, 5)
        data = DataInfo(name=f"set{index}", fingerprint="", scale=scale, step=1, is_implicit=False, **counts)
        records = [MetricValue(method.label, 1, key, float(value)) for method, value in zip(methods, row, strict=True)]
        condition = Condition(
            labels={}, data=data, split=SPLIT, protocols=[], thresholds=(4,), list_lengths=(), values=records
        )
        keys[condition] = key
    return DatasetRanks.from_conditions(methods, methods[0], keys)


def compute_midranks(values):
    return np.array([(values < value).sum() + ((values == value).sum() + 1) / 2 for value in values])


def enumerate_wilcoxon_p_value(differences):
    differences = differences[differences != 0]
    ranks = compute_midranks(abs(differences))
    statistic = abs(ranks @ np.sign(differences))
    return np.mean([abs(ranks @ signs) >= statistic for signs in product([-1, 1], repeat=len(ranks))])


def test_worked_example():
    # b always wins. c has the smallest difference as its only win, which 4 of 64 sign assignments match or exceed.
    ranks = create_ranks([[0.8, 0.7, 0.79], *([0.8, 0.7 - step / 100, 0.81 + step / 100] for step in range(1, 6))])
    assert [row.method.label for row in ranks.rows] == ["b", "a", "c"]
    assert [row.average_rank for row in ranks.rows] == pytest.approx([1, 13 / 6, 17 / 6])
    assert [row.outcome_counts for row in ranks.rows] == [(6, 0, 0), None, (1, 0, 5)]
    assert [row.p_value for row in ranks.rows] == pytest.approx([2 * 2 / 64, math.nan, 4 / 64], nan_ok=True)
    statistic = 12 / (6 * 3 * 4) * (6**2 + 13**2 + 17**2) - 3 * 6 * 4
    assert ranks.friedman_p_value == pytest.approx(math.exp(-statistic / 2))


@given(st.integers(0, 999), st.integers(2, 7), st.integers(3, 4))
def test_ranks_and_tests_equal_plain_formulas(seed, dataset_count, method_count):
    levels = np.random.default_rng(seed).integers(0, 6, (dataset_count, method_count))
    ranks = create_ranks(0.1 * levels + 0.1, metric="ndcg")
    rows = sorted(ranks.rows, key=lambda row: row.method.label)
    expected_ranks = np.array([compute_midranks(-row) for row in levels])
    assert [row.average_rank for row in rows] == pytest.approx(expected_ranks.mean(axis=0))

    differences = levels.T[1:] - levels.T[0]
    assert [row.outcome_counts for row in rows[1:]] == [(sum(d > 0), sum(d == 0), sum(d < 0)) for d in differences]
    p_values = np.array([enumerate_wilcoxon_p_value(column) for column in differences])
    holm_p_values = [min(1, max(q * sum(p_values >= q) for q in p_values if q <= p)) for p in p_values]
    assert [row.p_value for row in rows[1:]] == pytest.approx(holm_p_values)

    centered_ranks = expected_ranks - (method_count + 1) / 2
    statistic = (method_count - 1) * (centered_ranks.sum(axis=0) ** 2).sum() / ((centered_ranks**2).sum() or 1)
    assert ranks.friedman_p_value == pytest.approx(chi2.sf(statistic, method_count - 1))


@pytest.mark.filterwarnings("error")
def test_all_ties_share_the_middle_rank():
    ranks = create_ranks([[0.3, 0.1 + 0.2, 0.3]] * 3)
    assert [(row.average_rank, row.outcome_counts, row.p_value) for row in ranks.rows[1:]] == [(2, (0, 3, 0), 1)] * 2
    assert ranks.friedman_p_value == 1


def test_two_methods_have_no_friedman_test():
    ranks = create_ranks([[1, 1 - step / 10] for step in range(1, 7)])
    assert ranks.rows[0].p_value == 2 / 64
    assert math.isnan(ranks.friedman_p_value)
    assert not any("Friedman" in note or "cannot reach" in note for note in build_rank_table(ranks).notes)


def test_rating_scale_does_not_change_the_p_value():
    values = np.array([[0.8, 0.81], *([0.8, 0.79 - step / 100] for step in range(1, 5))])
    rescaled = create_ranks(values * [[5], [1], [1], [1], [1]], scales=[(-10, 10), *[(1, 5)] * 4])
    assert rescaled.rows[0].p_value == create_ranks(values).rows[0].p_value == 4 / 32
    assert "span of its rating scale" in " ".join(build_rank_table(rescaled).notes)


def test_dataset_with_an_undefined_value_is_omitted():
    table = build_rank_table(create_ranks([[1, 2], [1, math.nan], [1, 2]]))
    assert table.rows[1][2:5] == (0, 0, 2)
    assert "over 2 data sets" in table.title
    assert "undefined there: set1." in " ".join(table.notes)


@pytest.mark.parametrize(("comparison_count", "min_count"), [(1, 6), (2, 7), (3, 7), (4, 8)])
def test_table_says_exactly_when_no_test_can_be_significant(comparison_count, min_count):
    assert get_min_dataset_count(comparison_count) == min_count
    for count in (min_count - 1, min_count):
        ranks = create_ranks([[0] + [step + 1] * comparison_count for step in range(count)])
        has_note = "cannot reach 0.05" in " ".join(build_rank_table(ranks).notes)
        assert has_note == (ranks.rows[1].p_value >= 0.05) == (count < min_count)
