"""What plug-ins see of users' histories, with and without refitting."""

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from support.samples import generate_rows, to_dataframe

RATINGS = to_dataframe(generate_rows(20, 16, seed=4, density=0.6))
RATINGS["timestamp"] = 10**9 + np.arange(len(RATINGS))


def get_item_means(train):
    return train.sum_by_item(train.values) / np.maximum(train.sum_by_item(1.0), 1)


def get_mainstream_score(train):
    """A user feature that other users' ratings affect."""
    return train.sum_by_user(get_item_means(train)[train.items])


@cf.measure("user-feature")
def user_feature(p):
    return 1 / (1 + abs(p.u.of(get_mainstream_score) - p.v.of(get_mainstream_score)))


@cf.measure("item-feature")
def item_feature(p):
    return p.cosine(lambda r: r.rating - r.item.of(get_item_means))


@cf.measure("recency")
def recency(p):
    return p.sum(lambda r: 1 / (1 + np.abs(r.time_a - r.time_b)))


def predict_for_user(ratings, method, user):
    cf.evaluate(data=ratings, methods=[method], split="leave-one-out", refit=False, predictions="predictions.csv")
    return pd.read_csv("predictions.csv").query(f"user == {user}").prediction.item()


@pytest.mark.parametrize("method", ["bcf", "three-segment", "cf-rank", user_feature, item_feature, recency])
def test_without_refitting_a_prediction_ignores_other_users_validation_ratings(method):
    is_validation_row = RATINGS.groupby("user").cumcount(ascending=False) == 1

    def invert_ratings(row_mask):
        return RATINGS.assign(rating=RATINGS.rating.mask(row_mask, 6 - RATINGS.rating))

    expected = predict_for_user(RATINGS, method, 3)
    assert predict_for_user(invert_ratings(is_validation_row & (RATINGS.user != 3)), method, 3) == expected
    assert predict_for_user(invert_ratings(is_validation_row & (RATINGS.user == 3)), method, 3) != expected


def record_sequences(data, **settings):
    recorded = {}

    @cf.method("recorder")
    class Recorder:
        def __init__(self, train):
            self.train = train

        def score(self, users):
            recorded["users"] = [sequence.tolist() for sequence in users.sequences]
            recorded["train"] = [sequence.tolist() for sequence in self.train.sequences]
            return np.ones(users.matrix.shape)

    cf.evaluate(data=data, methods="recorder", split="leave-one-out", **settings)
    return recorded


@pytest.mark.parametrize(("refit", "withheld_count"), [(True, 1), (False, 2)])
def test_sequences_have_each_users_items_in_time_order(refit, withheld_count):
    sequences = (RATINGS.item - 1).groupby(RATINGS.user).agg(list).tolist()
    recorded = record_sequences(RATINGS.sample(frac=1, random_state=0), refit=refit)
    assert recorded["train"] == [*(sequence[:-withheld_count] for sequence in sequences), []]
    assert recorded["users"] == [sequence[:-1] for sequence in sequences]


@pytest.mark.parametrize("refit", [True, False])
def test_sequences_of_unordered_data_are_rejected(refit):
    with pytest.raises(cf.DataError, match="no timestamps"):
        record_sequences(RATINGS.drop(columns="timestamp"), refit=refit)
