"""The graph rankers against dense implementations of their formulas."""

import numpy as np
import pytest

from support.dense_scores import ITEM_DEGREES, USER_DEGREES, X, compute_scores, keep_top_k
from support.samples import generate_rows, to_dataframe

NORMALIZED = X / np.sqrt(np.outer(USER_DEGREES, ITEM_DEGREES))
GRAM = NORMALIZED.T @ NORMALIZED


def compute_leading_eigenpairs(count):
    eigenvalues, eigenvectors = np.linalg.eigh(GRAM)
    return eigenvalues[::-1][:count], eigenvectors[:, ::-1][:, :count]


def compute_chebycf_weights(degree, flatness, factors, alpha, beta):
    """Return the item-item weights, with h applied to each eigenvalue by Lagrange interpolation."""
    eigenvalues, eigenvectors = compute_leading_eigenpairs(len(GRAM))
    nodes = [np.cos((degree + 0.5 - j) * np.pi / (degree + 1)) for j in range(degree + 1)]
    gains = alpha * (np.arange(len(eigenvalues)) < factors)
    for j, node in enumerate(nodes):
        z = round(np.cos((degree - j) * np.pi / degree), 3)
        basis = np.prod([(1 - 2 * eigenvalues - other) / (node - other) for other in nodes if other != node], axis=0)
        gains = gains + round(0.5 - 0.5 * np.sign(z) * abs(z) ** flatness, 3) * basis
    return (eigenvectors * gains) @ eigenvectors.T * np.outer(ITEM_DEGREES**-beta, ITEM_DEGREES**beta)


@pytest.mark.parametrize(
    "params", [(8, 1.5, 10, 0.2, 0.4), (1, 1, 0, 0.2, 0), (2, 0.05, 10, 0, 0.1), (5, 10, 12, 1, -0.3)]
)
def test_chebycf_matches_its_formula(tolerance, params):
    scores = compute_scores("chebycf:degree={},flatness={},factors={},alpha={},beta={}".format(*params))
    assert scores == pytest.approx(X @ compute_chebycf_weights(*params), abs=max(tolerance, 1e-7))


def test_rp3beta_matches_its_formula(tolerance):
    walk = (X.T * ITEM_DEGREES[:, None] ** -0.7) @ (X * USER_DEGREES[:, None] ** -0.7)
    weights = keep_top_k(walk * ITEM_DEGREES**-0.4, 6)
    normalized = weights / weights.sum(axis=1, keepdims=True)
    weights_by_options = {
        "": keep_top_k(normalized.T, 6).T,
        ",prune_columns=false": normalized,
        ",normalise=false": weights,
        ",normalise=false,prune_columns=true": keep_top_k(weights.T, 6).T,
    }
    for options, expected_weights in weights_by_options.items():
        scores = compute_scores(f"rp3beta:k=6,alpha=0.7,beta=0.4{options}")
        assert scores == pytest.approx(X @ expected_weights, abs=tolerance)


def test_pure_svd_converges_in_both_dtypes(tolerance):
    rows = generate_rows(200, 150, seed=6, density=0.1)
    rated = to_dataframe(rows).pivot_table(index="user", columns="item", values="rating").notna().to_numpy(float)
    singular_vectors = np.linalg.svd(rated).Vh[:8].T
    expected = rated @ singular_vectors @ singular_vectors.T
    assert compute_scores("pure-svd:factors=8,positive=none", rows) == pytest.approx(expected, abs=tolerance + 1e-5)


def test_graph_filter_matches_its_formula(tolerance):
    scales = np.outer(ITEM_DEGREES**-0.1, ITEM_DEGREES**0.35)
    graph = keep_top_k(GRAM * scales, 8)
    assert compute_scores("graph-filter:k=8,factors=0") == pytest.approx(X @ graph, abs=tolerance)

    eigenvalues, eigenvectors = compute_leading_eigenpairs(10)
    corrections = 1.25 * eigenvalues[-1] + 0.2 * (eigenvalues - eigenvalues[-1]) - eigenvalues
    expected = X @ (graph + (eigenvectors * corrections) @ eigenvectors.T * scales)
    assert compute_scores("graph-filter:k=8,factors=10") == pytest.approx(expected, abs=tolerance + 1e-7)
