"""The ranking scores of the neighbourhood methods, against dense implementations of their formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupcf_cli as cf
from support.dense_scores import RATED, ROWS, R, compute_scores, keep_top_k
from support.reference import ReferenceModel
from support.samples import ROWS_STRATEGY, to_dataframe


@pytest.mark.parametrize("name", ["nhsm", "pearson", "cosine"])
@given(rows=ROWS_STRATEGY, k=st.sampled_from([1, 3, 300]))
def test_user_based_score_is_the_normalized_sum_of_votes(name, rows, k):
    reference = ReferenceModel(rows)
    for scores, user in zip(compute_scores(f"{name}:k={k}", rows), reference.r, strict=True):
        neighbors = [(v, w) for v, w in reference.rank_neighbors(name, user)[:k] if w > 0]
        votes = [
            sum(w * (ratings.get(v, reference.low) - reference.low) for v, w in neighbors)
            for ratings in reference.raters.values()
        ]
        weight_sum = sum(w for _, w in neighbors) or 1
        assert scores == pytest.approx(np.array(votes) / reference.span / weight_sum, abs=1e-9)


def test_item_based_score_sums_over_item_neighbors():
    norms = np.linalg.norm(R, axis=0)
    similarities = keep_top_k(R.T @ R / norms / norms[:, None], 4)
    shares = similarities / similarities.sum(axis=1, keepdims=True)
    normalized_ratings = np.maximum(R - 1, 0) / 4
    spec = "cosine:side=item,k=4"
    assert compute_scores(spec) == pytest.approx(normalized_ratings @ similarities.T)
    assert compute_scores(f"{spec},select=raters") == pytest.approx(normalized_ratings @ similarities)
    assert compute_scores(f"{spec},vote=share") == pytest.approx(normalized_ratings @ shares.T)
    expected = normalized_ratings @ shares / RATED.sum(axis=1, keepdims=True)
    assert compute_scores(f"{spec},select=raters,vote=share") == pytest.approx(expected)


def test_cupcf_score_is_the_mean_of_nhsm_and_pearson():
    assert compute_scores("cupcf") == pytest.approx((compute_scores("nhsm") + compute_scores("pearson")) / 2)


@pytest.mark.parametrize("options", ["k=3", "k=all,threshold=0.3", "k=2,alpha=0.2,weighting=bm25,select=raters"])
@given(rows=ROWS_STRATEGY)
def test_item_cosine_fast_path_matches_the_general_path(options, rows):
    """min_overlap=1 changes no similarity, but disables the fast path."""
    spec = f"cosine:side=item,{options}"
    assert compute_scores(spec, rows) == pytest.approx(compute_scores(f"{spec},min_overlap=1", rows), abs=1e-9)


def test_asymmetric_cosine_with_tf_idf_matches_its_formula():
    weighted = R * np.log(1 + len(R) / (1 + RATED.sum(axis=0)))
    squared_norms = (weighted**2).sum(axis=1)
    expected = weighted @ weighted[0] / squared_norms[0] ** 0.2 / squared_norms**0.8
    neighbors = cf.fit("cosine:alpha=0.2,weighting=tf-idf", to_dataframe(ROWS)).similar(user=1, n=99)
    assert neighbors.sort_values("neighbour").similarity.to_numpy() == pytest.approx(expected[1:])
