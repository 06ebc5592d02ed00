from pathlib import Path

import numpy as np
import pytest

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from support.dense_scores import RATED, ROWS, R, X, compute_scores
from support.samples import build_method, score_users, to_csv_text, to_dataset


def solve_ridge_per_item(inputs, targets, penalties, user_weights=1.0):
    """Regress each column of `targets` on the other columns of `inputs`."""
    item_count = inputs.shape[1]
    weights = np.zeros((item_count, item_count))
    for item in range(item_count):
        is_other = np.arange(item_count) != item
        weighted_inputs = inputs[:, is_other].T * user_weights
        gram = weighted_inputs @ inputs[:, is_other] + np.diag(penalties[is_other])
        weights[is_other, item] = np.linalg.solve(gram, weighted_inputs @ targets[:, item])
    return weights


@pytest.mark.parametrize(
    ("options", "lower", "targets"), [(",positive=none", 1, RATED), ("", 0, X), (",lower=0.5", 0.5, X)]
)
def test_ease_is_a_ridge_regression_on_the_other_items(tolerance, options, lower, targets):
    inputs = np.where(R >= 4, 1, lower * RATED)
    expected = inputs @ solve_ridge_per_item(inputs, targets, np.full(25, 9.0))
    assert compute_scores(f"ease:penalty=9{options}") == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("params", [(0.6, 0, 0, 0), (0, 0.3, 0, 0), (0, 0, 0.2, 0), (0.4, 1, -0.3, 0.5)])
def test_edlae_and_dan_are_weighted_ridge_regressions(tolerance, params):
    dropout, user_power, item_power, lower = params
    inputs = np.where(R >= 4, 1, lower * RATED)
    user_degrees = (inputs > 0).sum(axis=1)
    item_degrees = (inputs > 0).sum(axis=0).clip(1)
    user_weights = user_degrees.clip(1) ** -float(user_power)
    penalties = 5 * np.mean(user_degrees * user_weights) + item_degrees * dropout / (1 - dropout)
    weights = solve_ridge_per_item(inputs, X, penalties, user_weights)
    expected = inputs @ (weights * np.divide.outer(item_degrees, item_degrees) ** item_power)
    scores = compute_scores("ease:dropout={},user_power={},item_power={},lower={}".format(*params))
    assert scores == pytest.approx(expected, abs=max(tolerance, 1e-7))


@pytest.mark.parametrize(("options", "inputs"), [("positive=none", RATED), ("positive=4", X), ("lower=0.5", RATED)])
def test_ease_auto_penalty_is_five_times_the_mean_input_count(options, inputs):
    expected = compute_scores(f"ease:{options},penalty={5 * inputs.sum() / len(inputs)}")
    assert compute_scores(f"ease:{options}") == pytest.approx(expected)


@pytest.mark.parametrize("command", ["evaluate", "predict --top 3"])
def test_ease_names_alternatives_above_its_memory_limit(cupcf, command):
    Path("r.csv").write_text(to_csv_text([(row % 47, row // 2, 1) for row in range(60_000)]))
    assert "rp3beta" in cupcf.read_error(f"{command} --data r.csv --method ease -q")


@pytest.mark.parametrize(("lower", "user_power"), [(0, 0), (0.5, 0.3)])
def test_ease_stacks_the_weighted_features_under_the_interactions(tolerance, lower, user_power):
    dataset = to_dataset(ROWS)
    train = TrainingSet.from_dataset(dataset, dataset.item_indices > 0)
    is_training_item = np.arange(25) > 0
    inputs = np.where(R >= 4, 1, lower * RATED) * is_training_item
    feature_rows = 3 * train.item_features.toarray()[:-1].T
    row_weights = np.append((inputs > 0).sum(axis=1).clip(1) ** -float(user_power), np.ones(len(feature_rows)))
    targets = np.vstack([X * is_training_item, feature_rows])
    expected = inputs @ solve_ridge_per_item(np.vstack([inputs, feature_rows]), targets, np.full(25, 9.0), row_weights)

    method = build_method(f"ease:penalty=9,features=use,feature_weight=3,lower={lower},user_power={user_power}")
    scores = score_users(method, UserBatch(train, np.arange(60, dtype=np.uint32)))[:, :-1]
    assert scores == pytest.approx(expected, abs=max(tolerance, 1e-7))
    assert scores[:, 0].any()
