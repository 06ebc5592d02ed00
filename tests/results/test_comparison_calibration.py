"""The improvements and p-values that a comparison of whole runs reports."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from cupcf_cli.evaluation.significance import MAX_EXACT_USERS
from support.samples import generate_rows, to_csv_text, to_dataframe


@pytest.fixture
def calibration(monkeypatch):
    """Load the calibration benchmark, which also declares its method."""
    directory = Path(__file__).parents[2] / "benchmarks"
    monkeypatch.syspath_prepend(directory)
    return SimpleNamespace(**runpy.run_path(str(directory / "significance_calibration.py")))


def test_compare_reports_improvement_relative_to_the_reference(cupcf, ratings_file):
    command = f"compare --data {ratings_file} --method cupcf --method bias --method cupcf:k=300 --reference bias"
    frame = cupcf.read_frame(command).set_index("method")
    assert frame["gain"]["cupcf"] == pytest.approx(100 * (1 - frame.mae["cupcf"] / frame.mae["bias"]), abs=0.05)
    assert frame.mae.is_monotonic_increasing


def test_compare_reports_no_difference_between_equal_methods(cupcf, ratings_file):
    row = cupcf.read_frame(f"compare --data {ratings_file} --method cupcf --method cupcf:k=300").iloc[1]
    assert row["gain"] == 0
    assert row["p_value"] == 1


def test_compare_reports_holm_adjusted_sign_flip_p_values(cupcf):
    rows = generate_rows(30, 20, seed=3)
    methods = ["global-mean", "cos:k=5", "pearson:k=5", "user-mean"]
    Path("train.csv").write_text(to_csv_text(rows[120:]))
    Path("test.csv").write_text(to_csv_text(rows[:120]))
    test = to_dataframe(rows[:120])

    def sum_errors_by_user(method):
        predictions = cupcf.read_frame(f"predict --data train.csv --pairs test.csv --method {method}").prediction
        return abs(predictions - test.rating).groupby(test.user).sum()

    reference_errors, *method_errors = map(sum_errors_by_user, methods)
    p_values = []
    for errors in method_errors:
        differences = (errors - reference_errors)[abs(errors - reference_errors) > 1e-9]
        assert len(differences) > MAX_EXACT_USERS
        z_score = (abs(differences.sum()) - abs(differences).min()) / np.sqrt((differences**2).sum())
        p_values.append(2 * stats.norm.sf(z_score))
    expected = np.minimum(np.maximum.accumulate(np.sort(p_values) * [3, 2, 1]), 1)
    assert expected[0] < 1

    frame = cupcf.read_frame("compare --data train.csv --test test.csv", *(f"--method={method}" for method in methods))
    assert sorted(frame.p_value.dropna()) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("settings", "pair", "metrics"),
    [
        ({"implicit": True}, ("pure-svd:factors=3", "popular"), ["ndcg", "catalogue_recall", "mrr"]),
        ({"folds": 2, "ranking": "none"}, ("half-item-mean:parity=0", "half-item-mean:parity=1"), ["mae", "rmse"]),
    ],
)
def test_folds_keep_the_false_positive_rate_on_noise(calibration, settings, pair, metrics):
    rates = calibration.simulate_null(settings, range(120), calibration.DENSE, [pair], metrics)
    rate, rate_over_users_alone = np.mean(list(rates.values()), axis=0)
    assert 0.01 <= rate <= 0.075 < rate_over_users_alone


def test_seeded_method_does_not_differ_from_itself_on_movielens(calibration, movielens):
    labels = [f"kmeans:seed={seed}" for seed in range(12)]
    condition = calibration.evaluate_condition(labels, ranking="none")
    rate, rate_over_users_alone = calibration.compare_seeds([(condition, label) for label in labels], "mae")
    assert rate <= 0.075 < rate_over_users_alone


@pytest.mark.parametrize(("baseline", "method"), [("popular", "rp3beta"), ("item-mean", "bias"), ("pearson", "cupcf")])
def test_true_improvement_on_movielens_is_significant(cupcf, movielens, baseline, method):
    assert cupcf.read_frame(f"compare --method {baseline} --method {method}").p_value[0] < 0.001
