import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.scores import DenseScores, Scores, SharedScores, SparseScores
from cupcf_cli.kernels.top_k import TieOrder


@given(st.integers(0, 999), st.integers(1, 600), st.sampled_from([1, 3, 20, 250]), st.sampled_from([3, 1000]))
def test_every_scores_class_selects_the_best_unrated_catalog_items(seed, item_count, n, max_score):
    rng = np.random.default_rng(seed)
    item_scores = rng.integers(-max_score, max_score, item_count).astype(float)
    catalog_mask = rng.random(item_count) < 0.8
    rated_mask = rng.random(item_count) < 0.2
    tie_order = TieOrder.from_columns(rng.permutation(item_count))
    ranked_items = sorted(np.flatnonzero(item_scores), key=lambda item: (-item_scores[item], tie_order.ranks[item]))
    expected = [item for item in ranked_items if catalog_mask[item] and not rated_mask[item]][:n]

    def build_sparse_row(items):
        return CSRMatrix(np.array([0, len(items)]), items.astype(np.uint32), item_scores[items])

    variants: list[Scores] = [
        DenseScores(item_scores[None]),
        DenseScores(item_scores[None].astype(np.float32)),
        SparseScores(build_sparse_row(rng.permutation(item_count)), item_count),
        SharedScores(item_scores, np.array(ranked_items, np.uint32), 1),
    ]
    for scores in variants:
        top = scores.select_top_k(n, build_sparse_row(np.flatnonzero(rated_mask)), catalog_mask, tie_order)
        assert top.columns[top.valid_mask].tolist() == expected
        assert top.values[top.valid_mask].tolist() == item_scores[expected].tolist()
