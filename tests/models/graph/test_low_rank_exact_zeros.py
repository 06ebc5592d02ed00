"""Spectral models give an exact 0 wherever the score is 0 in exact arithmetic."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from support.dense_scores import compute_scores

pytestmark = pytest.mark.usefixtures("tolerance")


def generate_interactions(user_count, item_count):
    matrix = np.random.default_rng(user_count).random((user_count, item_count)) < 0.3
    diagonal = np.arange(max(user_count, item_count))
    matrix[diagonal % user_count, diagonal % item_count] = True
    return matrix


def score_matrix(spec, matrix):
    return compute_scores(spec, [(user, item, 1) for user, item in np.argwhere(matrix)], implicit=True)


@pytest.mark.parametrize("extra_factors", [0, 1, 500])
@pytest.mark.parametrize(
    "matrix",
    [generate_interactions(60, 25), generate_interactions(25, 60), np.tile(generate_interactions(12, 15), (4, 3))],
    ids=["tall", "wide", "rank-deficient"],
)
def test_pure_svd_ties_all_unseen_items_at_full_rank(matrix, extra_factors):
    scores = score_matrix(f"pure-svd:factors={np.linalg.matrix_rank(matrix) + extra_factors}", matrix)
    assert not scores[~matrix].any()
    assert scores[matrix] == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("factors", [10, 500])
@pytest.mark.parametrize("name", ["pure-svd", "graph-filter", "chebycf"])
def test_spectral_scores_are_zero_between_connected_components(name, factors):
    scores = score_matrix(
        f"{name}:factors={factors}", block_diag(generate_interactions(30, 12), generate_interactions(20, 9))
    )
    assert not scores[:30, 12:].any()
    assert not scores[30:, :12].any()
    assert scores[:30, :12].any()


def test_pure_svd_gives_no_scores_in_a_component_without_singular_vectors():
    scores = score_matrix("pure-svd:factors=2", block_diag(generate_interactions(40, 12), [[1, 1], [1, 0]]))
    assert not scores[40:].any()
    assert not scores[:, 12:].any()
