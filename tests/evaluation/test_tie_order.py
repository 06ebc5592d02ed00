"""Equal scores are ranked in a seeded order that carries no information from the ids."""

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from support.samples import generate_rows, to_dataframe

RATINGS = to_dataframe(generate_rows(60, 40, seed=3))
TIED_METHODS = ["user-mean", "global-mean", "popular", "jaccard:k=1"]


def relabel_items_by_mean_rating(ratings):
    ranks = ratings.groupby("item").rating.mean().rank(method="first", ascending=False).astype(int)
    return ratings.assign(item=ratings.item.map(ranks))


@pytest.mark.parametrize("ranking", ["test-items", "catalogue"])
def test_evaluate_gives_equal_metrics_for_item_ids_sorted_by_quality(ranking):
    settings = {"methods": TIED_METHODS, "split": "per-user", "holdout": 0.5, "top_n": [1, 5], "ranking": ranking}
    expected = cf.evaluate(data=RATINGS, **settings).metrics
    pd.testing.assert_frame_equal(cf.evaluate(data=relabel_items_by_mean_rating(RATINGS), **settings).metrics, expected)


def test_recommend_orders_equal_scores_by_the_seed():
    def list_items(seed):
        return cf.fit("global-mean", RATINGS, seed=seed).recommend(1, n=99).item.tolist()

    assert list_items(1) == list_items(1)
    assert list_items(1) != list_items(2)
    assert sorted(list_items(1)) == sorted(list_items(2)) != list_items(1)


def test_recommend_does_not_order_equal_scores_by_row():
    items = cf.fit("global-mean", RATINGS.sort_values("item")).recommend(ratings={1: 3}, n=99).item
    assert abs(np.corrcoef(items, np.arange(len(items)))[0, 1]) < 0.5
