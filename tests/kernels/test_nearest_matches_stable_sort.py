"""Top-k selection of similarities against sorting."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.neighbors import Similarities, select_nearest_neighbors


@given(
    seed=st.integers(0, 999),
    size=st.integers(1, 3000),
    k=st.integers(1, 400),
    level_count=st.sampled_from([2, 9, 10**6]),
)
def test_nearest_selects_the_top_k_of_a_stable_sort(seed, size, k, level_count):
    weights = np.random.RandomState(seed).randint(-level_count // 2, level_count, size) / level_count
    weights[:: 16 if seed % 2 else size] += 2  # This biases the sample from which the cutoff is estimated.
    row = CSRMatrix(np.array([0, size]), np.arange(size, dtype=np.uint32), weights)
    similarities = Similarities(row, np.array([(weights == 0).sum()]))
    top_k = np.argsort(-weights, kind="stable")[:k]
    assert select_nearest_neighbors(similarities, k).matrix.indices.tolist() == sorted(top_k[weights[top_k] != 0])
