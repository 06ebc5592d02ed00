"""Nearest-neighbour lists."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cupcf_cli.parallel.context import Context
from cupcf_cli.similarity import TrainingSet
from support.neighbors import find_nearest_users
from support.reference import ReferenceModel
from support.samples import ROWS_STRATEGY, build_method, generate_rows, to_dataset


@given(rows=ROWS_STRATEGY, n=st.integers(1, 12), name=st.sampled_from(["pearson", "jaccard"]))
def test_neighbor_list_has_zeros_between_positive_and_negative_similarities(rows, n, name):
    reference = ReferenceModel(rows)
    neighbors = find_nearest_users(name, to_dataset(rows), list(reference.r), n)
    for user in reference.r:
        expected = reference.rank_neighbors(name, user)
        expected_ranks = [1 + sum(other > weight + 1e-10 for _, other in expected) for _, weight in expected[:n]]
        user_mask = neighbors.users == user - 1
        assert (neighbors.neighbors[user_mask] + 1).tolist() == [v for v, _ in expected[:n]]
        assert neighbors.ranks[0, user_mask].tolist() == expected_ranks


def test_clusters_restrict_neighbors_to_the_users_cluster():
    dataset = to_dataset(generate_rows(30, 20, seed=3))
    labels = build_method("kmeans:clusters=3").fit(TrainingSet.from_dataset(dataset), Context()).labels
    neighbors = find_nearest_users("jaccard:clusters=3", dataset, range(1, 31), n=29)
    assert len(set(labels)) == 3
    assert np.array_equal(neighbors.similarities[0] > 0, labels[neighbors.users] == labels[neighbors.neighbors])
