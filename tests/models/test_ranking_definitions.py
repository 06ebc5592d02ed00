"""Orders and scores that can be computed directly from their definitions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.papers.cupcf_baselines import LeaderKMeans
from cupcf_cli.parallel.context import Context
from support.reference import ReferenceModel
from support.samples import generate_rows, to_csv_text, to_dataset


def test_popular_ranks_by_the_number_of_raters(cupcf):
    rows = [(user, item, item) for item in range(1, 5) for user in range(6 - item)]
    Path("ratings.csv").write_text(to_csv_text([*rows, (9, 5, 5)]))
    recommendations = cupcf.read_frame("predict --data ratings.csv --method popular:positive=none --user 9 --top 4")
    assert recommendations.item.tolist() == list("1234")


def test_kmeans_leader_orders_users_by_leaderrank():
    rows = generate_rows(25, 15, seed=4)
    reference = ReferenceModel(rows)
    users = reference.r
    adjacency = np.ones((26, 26))  # The last node is LeaderRank's ground node.
    adjacency[:25, :25] = [[u != v and reference.compute_similarity("cf-hw", u, v) > 0 for v in users] for u in users]
    adjacency[25, 25] = 0
    scores = np.linalg.matrix_power(adjacency / adjacency.sum(axis=1, keepdims=True), 999)[0, :25]
    leaders = LeaderKMeans().rank_initial_users(TrainingSet.from_dataset(to_dataset(rows)), Context())
    assert leaders.tolist() == np.argsort(-scores.round(9), kind="stable").tolist()


@pytest.mark.parametrize(("vote", "expected"), [("share", 0.5), ("similarity", 2 / 6**0.5)])
def test_item_neighbor_votes_with_its_share_or_its_similarity(vote, expected):
    # x has two neighbours, a and b, each at a cosine of 2/√(2·3). User 3 has only a.
    clicks = pd.DataFrame({"user": [1, 1, 1, 2, 2, 2, 3, 4], "item": list("xabxabab")})
    recommendations = cf.fit(f"cosine:side=item,vote={vote}", data=clicks).recommend(3)
    assert recommendations.set_index("item").score["x"] == pytest.approx(expected)
