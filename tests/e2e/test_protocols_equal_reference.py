"""Validation, draws and pooled metrics, each against a direct implementation on the reference model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from support.reference import ReferenceModel
from support.samples import generate_rows, to_csv_text

SPLIT_FLAGS = "--data train.csv --test test.csv --ranking none"


def write_split(seed, user_count=30, item_count=20):
    rows = generate_rows(user_count, item_count, seed)
    Path("train.csv").write_text(to_csv_text(rows[60:]))
    Path("test.csv").write_text(to_csv_text(rows[:60]))
    return rows[60:], rows[:60]


def partition_rows(rows, held_out_indices):
    remaining_rows = [row for index, row in enumerate(rows) if index not in held_out_indices]
    return remaining_rows, [rows[index] for index in held_out_indices]


def create_validation_split(rows):
    return partition_rows(rows, np.random.RandomState([42, 1]).permutation(len(rows))[: round(len(rows) / 10)])


def compute_reference_errors(train_rows, test_rows, measure, k, **options):
    """Return each test row's error and vote count."""
    reference = ReferenceModel(train_rows)
    errors = []
    vote_counts = []
    for user, item, rating in test_rows:
        weights = reference.rank_neighbors(measure, user) if user in reference.r else []
        prediction, vote_count = reference.predict(weights, user, item, k, **options)
        errors.append(prediction - rating)
        vote_counts.append(vote_count)
    return np.array(errors), np.array(vote_counts)


def compute_mae(errors):
    return abs(errors).mean()


def compute_rmse(errors):
    return (errors**2).mean() ** 0.5


def test_grid_search_minimizes_its_metric_on_the_validation_split(cupcf):
    disagreement_count = 0
    for seed in range(6):
        train_rows, _ = write_split(seed)
        split = create_validation_split(train_rows)
        errors = {k: compute_reference_errors(*split, "pearson", k)[0] for k in (2, 4, 6, 9, 14, 25)}
        best_k = {
            "mae": min(errors, key=lambda k: compute_mae(errors[k])),
            "rmse": min(errors, key=lambda k: compute_rmse(errors[k])),
        }
        for metric, k in best_k.items():
            command = f"evaluate {SPLIT_FLAGS} --format csv --method pearson:k=2/4/6/9/14/25,tune={metric}"
            assert f" k={k}\n" in cupcf(command).stderr
        disagreement_count += best_k["mae"] != best_k["rmse"]
    assert disagreement_count


def test_learned_blend_weights_minimize_the_huber_loss_on_the_validation_split(cupcf):
    train_rows, _ = write_split(1, user_count=80, item_count=40)
    fitting_rows, validation_rows = create_validation_split(train_rows)
    reference = ReferenceModel(fitting_rows)
    ratings = np.array([rating for *_, rating in validation_rows])
    features = np.array([(reference.mu[user], reference.item_mu[item]) for user, item, _ in validation_rows])
    error_std = (ratings - features.mean(axis=1)).std()

    def compute_loss(coefficients):
        weights = coefficients[:2]
        intercept = coefficients[2]
        errors = abs(ratings - features @ weights - intercept) / error_std
        offset = (intercept + features.mean() * (weights.sum() - 1)) / error_std
        penalty = 10 * (((weights - 0.5) ** 2).sum() + offset**2)
        return np.where(errors < 1.5, errors**2, 3 * errors - 1.345**2).sum() + penalty

    method = "blend:of=user-mean+item-mean,weights=learned"
    explanation = cupcf.read_frame(f"predict --data train.csv --user 2 --item 3 --explain --method {method}")
    actual = [*explanation.share[:2], explanation.part_prediction[2]]
    assert actual == pytest.approx(optimize.minimize(compute_loss, [0.5, 0.5, 0]).x, abs=1e-4)
    assert abs(actual[0] - 0.5) > 0.02


def test_covered_errors_exclude_fallbacks(cupcf):
    errors, vote_counts = compute_reference_errors(*write_split(2), "pearson", 2, select="global")
    is_covered = vote_counts > 0
    table = cupcf.read_frame(f"evaluate {SPLIT_FLAGS} --method pearson:k=2,select=global --covered")
    assert 0 < is_covered.mean() < 0.9
    assert table.set_index("metric").value.to_dict() == pytest.approx(
        {
            "mae": compute_mae(errors),
            "rmse": compute_rmse(errors),
            "coverage": is_covered.mean(),
            "nmae": compute_mae(errors) / 4,
            "mae_covered": compute_mae(errors[is_covered]),
            "rmse_covered": compute_rmse(errors[is_covered]),
        }
    )


def test_errors_by_user_activity_are_pooled_over_the_folds(cupcf, ratings_file):
    rows = generate_rows(30, 20, seed=1)
    samples = []
    for test_indices in np.array_split(np.random.RandomState(42).permutation(len(rows)), 5):
        train_rows, test_rows = partition_rows(rows, test_indices)
        reference = ReferenceModel(train_rows)
        samples += [(len(reference.r[user]), reference.mu[user] - rating) for user, _, rating in test_rows]
    history_sizes, errors = np.array(samples).T
    cupcf(f"evaluate --data {ratings_file} --method user-mean --by-profile --out run")
    table = pd.read_csv("run/profile.csv").set_index("Metric")
    for low, high in [(3, 5), (6, 10), (11, 20)]:
        group_errors = errors[(history_sizes >= low) & (history_sizes <= high)]
        expected = [compute_mae(group_errors), compute_rmse(group_errors), len(group_errors)]
        assert table[f"{low}-{high}"].tolist() == pytest.approx(expected)


def test_each_draw_of_the_relativeness_experiment_equals_the_reference(cupcf, ratings_file):
    Path("draws.yaml").write_text(
        f"data: {ratings_file}\nmethods: [relativeness]\ndraws: 5\ndraw_users: 9\ndraw_pairs: 14"
    )
    cupcf("evaluate draws.yaml --out run")
    rows = generate_rows(30, 20, seed=1)
    random = np.random.RandomState(42)
    expected = []
    for _ in range(5):
        user_rows = [row for user in random.choice(30, 9, replace=False) for row in rows if row[0] == user + 1]
        shuffled_rows = [user_rows[index] for index in random.permutation(len(user_rows))]
        errors, vote_counts = compute_reference_errors(
            shuffled_rows[:-14], shuffled_rows[-14:], "relativeness", 99, threshold=75, predictor="average"
        )
        covered_errors = errors[vote_counts > 0]
        expected.append([len(covered_errors), compute_mae(covered_errors), compute_rmse(covered_errors)])
    assert pd.read_csv("run/draws.csv")[["covered", "mae", "rmse"]].to_numpy() == pytest.approx(np.array(expected))
    assert pd.read_csv("run/draws-summary.csv").Mean.tolist() == pytest.approx(np.mean(expected, axis=0)[1:])
