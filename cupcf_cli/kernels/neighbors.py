"""Select each user's k nearest neighbors from a row of similarities. Ties go to the lower index."""

from typing import NamedTuple

import numpy as np

from cupcf_cli.kernels.csr import CSRMatrix, trim_capacity, write_row
from cupcf_cli.kernels.jit import kernel, subroutine
from cupcf_cli.kernels.selection import count_above, keep_highest
from cupcf_cli.kernels.types import FloatArray, IndexArray, IntArray, unsigned

UNLIMITED_K = 1 << 40
"""A k that excludes no neighbor."""


class Similarities(NamedTuple):
    """A row of similarities for each user of a batch, with the other users in ascending order."""

    matrix: CSRMatrix
    zero_counts: IntArray
    """For each row, the number of users of similarity 0, stored or not. They rank above negative similarities."""


def select_nearest_neighbors(similarities: Similarities, k: int, min_similarity: float = -np.inf) -> Similarities:
    """Prune each row to those of its `k` highest similarities that are nonzero and above `min_similarity`."""
    indptr, neighbors, weights = _prune_rows(similarities.matrix, similarities.zero_counts, k, float(min_similarity))
    # The result is long-lived, and copying releases the unused capacity.
    return similarities._replace(matrix=CSRMatrix(indptr, neighbors.copy(), weights.copy()))


@kernel
def _prune_rows(matrix: CSRMatrix, zero_counts: IntArray, k: int, min_similarity: float) -> CSRMatrix:
    capacity = 0
    max_size = 0
    for row in range(len(zero_counts)):
        size = matrix.indptr[row + 1] - matrix.indptr[row]
        capacity += min(size, k)
        max_size = max(max_size, size)
    neighbors = np.empty(max_size, np.uint32)
    weights = np.empty(max_size)
    scratch = np.empty(max_size)
    out = CSRMatrix(np.zeros(len(zero_counts) + 1, np.int64), np.empty(capacity, np.uint32), np.empty(capacity))
    for row in range(len(zero_counts)):
        start = matrix.indptr[row]
        size = matrix.indptr[row + 1] - start
        for offset in range(size):
            neighbors[offset] = matrix.indices[unsigned(start + offset)]
            weights[offset] = matrix.data[unsigned(start + offset)]
        neighbor_count = keep_nearest(neighbors, weights, size, zero_counts[row], k, min_similarity, scratch)
        write_row(out, row, neighbors, weights, neighbor_count)
    return trim_capacity(out)


@subroutine
def keep_nearest(
    neighbors: IndexArray,
    weights: FloatArray,
    size: int,
    zero_count: int,
    k: int,
    min_similarity: float,
    scratch: FloatArray,
) -> int:
    """Move the nearest of the first `size` candidates to the front, and return their count."""
    if min_similarity < 0.0:
        # Negative similarities get only those of the k slots that positive and zero similarities leave.
        if k - zero_count > count_above(weights, size, 0.0):
            k -= zero_count
            for index in range(size):  # Zeros occupy slots, but are not neighbors.
                weights[index] = -np.inf if weights[index] == 0.0 else weights[index]
        else:
            min_similarity = 0.0
    return keep_highest(neighbors, weights, size, k, min_similarity, scratch)
