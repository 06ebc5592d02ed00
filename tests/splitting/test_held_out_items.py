"""`split: held-out-items` tests whole items, and draws the lists from them."""

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from support.samples import generate_rows, to_dataframe

RATINGS = to_dataframe(generate_rows(30, 40, seed=1))
SETTINGS = {"data": RATINGS, "split": "held-out-items", "holdout": 0.25}


class ByItemIndex:
    """Scores every item, whether or not it has ratings. The highest index is best."""

    def __init__(self, train):
        self.scores = np.arange(1.0, train.n_items + 1)

    def score(self, users):
        return np.tile(self.scores, (len(users), 1))


def read_test_rows(**settings):
    cf.split(out="folds", **SETTINGS | settings)
    return pd.read_csv("folds/1/test.csv")


@pytest.mark.parametrize("seed", range(3))
def test_every_row_of_a_fraction_of_the_items_is_tested(seed):
    test = read_test_rows(seed=seed)
    assert test.item.nunique() == 10
    assert test.values.tolist() == RATINGS[RATINGS.item.isin(test.item)].values.tolist()
    assert len(pd.read_csv("folds/1/train.csv")) == len(RATINGS) - len(test)


def test_metrics_equal_a_plain_ranking_of_the_held_out_items():
    test = read_test_rows()
    plugin = cf.method("by-item-index")(ByItemIndex)
    results = cf.evaluate(methods=["by-item-index"], plugins=[plugin], implicit=True, top_n=3, negatives=2, **SETTINGS)
    values = results.metrics.set_index("metric").value
    is_hit = test.item.isin(np.unique(test.item)[-3:])
    assert values["catalogue_recall"] == pytest.approx(is_hit.groupby(test.user).mean().mean())
    assert values["catalogue_coverage"] == pytest.approx(0.3)
    assert values["filler"] == 0
    assert 0 < values["sampled_ndcg"] < 1


def test_method_without_scores_is_backfilled_with_held_out_items():
    results = cf.evaluate(methods=["ease"], top_n=20, lists="lists.csv", **SETTINGS)
    assert set(pd.read_csv("lists.csv").item) == set(read_test_rows().item)
    assert results.metrics.query("metric == 'filler'").value.item() == 1


def read_lists(method, top_n):
    cf.evaluate(methods=[method], top_n=top_n, ranking="catalogue", lists="lists.csv", **SETTINGS)
    return pd.read_csv("lists.csv").groupby("user").item.agg(tuple)


@pytest.mark.parametrize("method", ["ease", "popular"])
def test_backfill_order_is_drawn_for_each_user(method):
    lists = read_lists(method, 10)
    assert lists.nunique() == len(lists)
    assert read_lists(method, 3).tolist() == [items[:3] for items in lists]
