"""Under `--test`, the validation split has the shape of the test file."""

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from support.samples import generate_rows, to_dataframe

RATINGS = to_dataframe(generate_rows(50, 60, seed=2, density=0.4))
RATINGS["timestamp"] = 10**9 + np.arange(len(RATINGS)) // 3


def record_validation_rows(**settings):
    """Return the (user, item) pairs that the final fit has, and the fits for validation lack."""
    fitted_pairs = []

    @cf.method("recorder")
    class Recorder:
        def __init__(self, train, offset: int = 0):
            fitted_pairs.append(set(zip(train.users.tolist(), train.items.tolist(), strict=True)))

        def score(self, users):
            return np.ones(users.matrix.shape)

    cf.evaluate(methods="recorder:offset=0/1,tune=ndcg@5", only_fold=1, jobs=1, **settings)
    return fitted_pairs[-1] - fitted_pairs[0]


@pytest.mark.parametrize(
    "settings",
    [
        {"split": "leave-one-out"},
        {"split": "per-user", "holdout": 0.25},
        {"split": "per-user-time", "holdout": 0.3},
        {"split": "time"},
        {"split": "shuffled"},
        {"given": 5},
    ],
    ids=str,
)
def test_exported_split_gets_the_validation_rows_of_its_splitter(settings):
    cf.split(data=RATINGS, out="folds", with_times=True, **settings)
    expected = record_validation_rows(data=RATINGS, **settings)
    assert expected
    assert record_validation_rows(data="folds/1/train.csv", test="folds/1/test.csv") == expected


def get_last_training_pairs(train):
    last_rows = train.sort_values("timestamp").groupby("user").tail(1)
    return set(zip(last_rows.user - 1, last_rows.item - 1, strict=True))


@pytest.mark.parametrize(("has_test_times", "is_latest"), [(True, False), (False, True)])
def test_one_test_row_per_user_validates_on_one_row_per_user(has_test_times, is_latest):
    ratings = RATINGS.assign(timestamp=10**9 + np.arange(len(RATINGS)))
    test = ratings.groupby("user").sample(1, random_state=0)
    train = ratings.drop(test.index)
    pairs = record_validation_rows(data=train, test=test if has_test_times else test.drop(columns="timestamp"))
    assert sorted(user for user, _ in pairs) == list(range(50))
    assert (pairs == get_last_training_pairs(train)) == is_latest


def test_external_per_user_fraction_validates_on_that_fraction():
    test = RATINGS.groupby("user").sample(frac=0.3, random_state=0)
    train = RATINGS.drop(test.index)
    counts = pd.Series([user + 1 for user, _ in record_validation_rows(data=train, test=test)]).value_counts()
    assert (abs(counts - 0.3 * train.user.value_counts()) < 1).all()
