"""`bayes-mf`, mostly on data that is drawn from its own generative model."""

import tracemalloc
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from support.samples import generate_rows, to_csv_text, to_dataframe


class SyntheticData(NamedTuple):
    train: pd.DataFrame
    test: pd.DataFrame
    true_means: np.ndarray
    noise_stds: np.ndarray


def generate_data(session_std=0.0):
    """Draw ratings of rank 3, with the true mean and noise of each test rating. Each user has two sessions."""
    rng = np.random.default_rng(1)
    users, items = np.nonzero(rng.random((300, 200)) < 0.3)
    p = rng.normal(0, 0.7, (300, 4))
    q = rng.normal(0, 0.7, (200, 4))
    true_means = (p[users, 1:] * q[items, 1:]).sum(axis=1) + p[users, 0] + q[items, 0]
    sessions = 2 * users + rng.integers(2, size=len(users))
    true_means += rng.normal(0, session_std, 600)[sessions]
    noise_stds = 0.5 / np.sqrt(rng.gamma(5, 1 / 5, 300))[users]
    frame = pd.DataFrame({"user": users, "item": items, "rating": rng.normal(true_means, noise_stds)})
    frame["timestamp"] = 10**9 + 1000 * rng.permutation(600)[sessions]
    test_mask = rng.random(len(frame)) < 0.2
    return SyntheticData(frame[~test_mask], frame[test_mask], true_means[test_mask], noise_stds[test_mask])


def compute_rmse(predictions, true_means):
    return np.sqrt(np.mean((predictions.prediction.to_numpy() - true_means) ** 2))


def test_bayes_mf_recovers_the_true_means_with_calibrated_intervals():
    train, test, true_means, noise_stds = generate_data()
    predictions = cf.fit("bayes-mf", train).predict(test)
    # Each of the 2,000 parameters costs about one rating's noise. No method can do much better than that.
    assert compute_rmse(predictions, true_means) < 1.3 * np.sqrt(2000 / len(train) * np.mean(noise_stds**2))
    is_covered = test.rating.reset_index(drop=True).between(predictions.lower, predictions.upper)
    is_noisy = noise_stds >= np.median(noise_stds)
    assert is_covered[is_noisy].mean() == pytest.approx(0.8, abs=0.04)
    assert is_covered[~is_noisy].mean() == pytest.approx(0.8, abs=0.04)


def test_bayes_mf_fits_session_biases_from_timestamps():
    train, test, true_means, _ = generate_data(session_std=0.7)
    rmse_with_times = compute_rmse(cf.fit("bayes-mf", train).predict(test), true_means)
    rmse_without_times = compute_rmse(cf.fit("bayes-mf:times=ignore", train).predict(test), true_means)
    assert rmse_with_times < 0.6 * rmse_without_times


def test_prediction_without_a_timestamp_has_the_users_mean_session_bias():
    """Each user has one long session and several short ones. The static bias alone is near the unweighted mean."""
    rng = np.random.default_rng(3)
    rows = []
    for user in range(150):
        session_biases = rng.normal(0, 1, 6)
        sessions = rng.permutation([0] * 30 + [1, 2, 3, 4, 5] * 2)
        for item, session in zip(rng.choice(60, 40, replace=False), sessions, strict=True):
            rows.append((user, item, rng.normal(session_biases[session], 0.3), 1000 * session + user))
    train = pd.DataFrame(rows, columns=["user", "item", "rating", "timestamp"])
    model = cf.fit("bayes-mf", train)
    errors = model.predict(train[["user", "item"]]).prediction - train.rating
    assert errors.groupby(train.user).mean().abs().mean() < 0.05
    recommendations = model.recommend(0, n=5)
    assert recommendations.score.to_numpy() == pytest.approx(recommendations.prediction.to_numpy())


def test_only_times_use_reads_test_timestamps():
    data = generate_data(session_std=0.7)
    specs = ["bayes-mf", "bayes-mf:times=use", "bayes-mf:times=ignore"]
    results = cf.evaluate(data=pd.concat([data.train, data.test]), methods=specs, only_fold=1)
    default_mae, use_mae, ignore_mae = results.compare().set_index("method").mae[specs]
    assert use_mae < 0.85 * default_mae
    assert default_mae == pytest.approx(ignore_mae, rel=0.05)


def test_rating_pattern_informs_the_prior():
    """Two clusters of users rate disjoint items alike, and item 40 differently. Only the pattern separates them."""
    rng = np.random.default_rng(2)
    rows = []
    for user in range(400):
        items = rng.choice(20, 6, replace=False) + 20 * (user % 2)
        rows += [(user, item, rng.normal(3, 0.3)) for item in items]
        if user >= 2:
            rows.append((user, 40, rng.normal(2 + 2 * (user % 2), 0.3)))
    predictions = cf.fit("bayes-mf", to_dataframe(rows)).predict([(0, 40), (1, 40)])
    assert predictions.prediction.tolist() == pytest.approx([2, 4], abs=0.4)


def test_folded_in_user_resembles_a_known_user_with_the_same_ratings():
    train = generate_data().train.drop(columns="timestamp")
    model = cf.fit("bayes-mf", train)
    history = train[train.user == 7]
    known = model.recommend(7, n=200).set_index("item")
    folded_in = model.recommend(ratings=dict(zip(history.item, history.rating, strict=True)), n=200).set_index("item")
    assert (known.prediction - folded_in.prediction).abs().mean() < 0.05 * known.prediction.std()
    assert (folded_in.upper - folded_in.lower).mean() == pytest.approx((known.upper - known.lower).mean(), rel=0.3)


def test_peak_memory_does_not_grow_with_epochs():
    train = generate_data().train
    peaks = []
    for epochs in (12, 12, 120):  # The first run also loads code.
        tracemalloc.start()
        cf.evaluate(data=train, methods=f"bayes-mf:epochs={epochs}", only_fold=1, jobs=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


@pytest.mark.parametrize("name", ["bayes-mf", "cupcf-plus"])
@pytest.mark.parametrize("flags", ["--user 2 --item 3", "--user 2 --top 2"])
def test_predict_prints_the_interval(cupcf, name, flags):
    Path("r.csv").write_text(to_csv_text(generate_rows(30, 20, seed=1)))
    table = cupcf.read_frame(f"predict --data r.csv --method {name} {flags}")
    assert list(table.columns[-2:]) == ["lower", "upper"]
    assert table.eval("1 <= lower <= prediction <= upper <= 5 and lower < upper").all()


@pytest.mark.parametrize("dropped_columns", [[], ["timestamp"]])
def test_interval_covers_80_percent_of_movielens(movielens, dropped_columns):
    frame = pd.DataFrame(
        {
            "user": movielens.user_indices,
            "item": movielens.item_indices,
            "rating": movielens.ratings,
            "timestamp": movielens.timestamps,
        }
    )
    test = frame.sample(frac=0.2, random_state=0)
    predictions = cf.fit("bayes-mf", frame.drop(test.index)).predict(test.drop(columns=dropped_columns))
    assert 0.77 <= test.rating.reset_index(drop=True).between(predictions.lower, predictions.upper).mean() <= 0.83
