"""The lists of the rankers that compute a user's scores iteratively from their history."""

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from support.dense_scores import ROWS
from support.samples import to_dataframe

pytestmark = pytest.mark.parametrize("name", ["chebycf", "bpr"])


def test_new_user_gets_the_list_of_a_known_user_with_the_same_ratings(name):
    frame = to_dataframe(ROWS)
    model = cf.fit(name, frame)
    history = frame[frame.user == 40]
    expected = model.recommend(n=5).query("user == 40")
    actual = model.recommend(ratings=dict(zip(history.item, history.rating, strict=True)), n=5)
    assert actual.item.tolist() == expected.item.tolist()
    assert actual.score.tolist() == pytest.approx(expected.score.tolist())


def test_ranker_separates_two_user_clusters(name):
    is_same_cluster = np.arange(200)[:, None] % 2 == np.arange(40) % 2
    interactions = (np.random.default_rng(0).random((200, 40)) < 0.4) & is_same_cluster
    lists = cf.fit(name, pd.DataFrame(np.argwhere(interactions), columns=["user", "item"])).recommend(n=3)
    assert (lists.user % 2 == lists.item % 2).all()
