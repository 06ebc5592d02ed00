"""Sparse matrix products, with which neighborhood and item-item models turn histories into scores."""

from collections.abc import Sequence

import numpy as np

from cupcf_cli.kernels.csr import CSRMatrix, prefetch_row, stack_rows, trim_capacity
from cupcf_cli.kernels.jit import kernel, subroutine
from cupcf_cli.kernels.scores import DenseScores, MaskedScores, Scores, SparseScores
from cupcf_cli.kernels.simd import prefetch
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray, unsigned

MIN_DENSE_ADDITIONS = 0.2
"""From this many additions per cell of the product, clearing and scanning a dense row is faster than a sparse one."""


def count_product_additions(left: CSRMatrix, right_indptr: Array) -> FloatArray:
    """Count the additions that each row of left @ right takes."""
    return left._replace(data=np.diff(right_indptr).astype(np.float64).take(left.indices)).sum_rows()


def multiply_sparse(left: CSRMatrix, right: CSRMatrix, column_count: int) -> Scores:
    """Compute left @ right in the dtype of `right`, at a cost proportional to the number of additions."""
    dtype = right.data.dtype
    costs = count_product_additions(left, right.indptr)
    left = left._replace(data=left.data.astype(dtype, copy=False))
    if costs.sum() >= MIN_DENSE_ADDITIONS * len(costs) * column_count:
        matrix = np.empty((len(costs), column_count), dtype)
        multiply_into_dense(left, right, matrix, False)
        return DenseScores(matrix)
    capacity = int(np.minimum(costs, column_count).sum()) + 1
    return SparseScores(_multiply_into_sparse(left, right, column_count, capacity), column_count)


def compute_weighted_sum(terms: Sequence[Scores], weights: Sequence[FloatArray], item_count: int) -> Scores:
    """Compute Σ weight · term, where each term has one weight for each user. The sum of sparse scores is sparse."""
    sparse_matrices = [sparse_matrix for term in terms if (sparse_matrix := term.get_sparse_matrix()) is not None]
    if len(sparse_matrices) == len(terms):
        # Stack the terms, and multiply by the matrix that selects each user's row from every term.
        user_count = len(weights[0])
        stacked_rows = np.arange(user_count * len(terms), dtype=np.uint32).reshape(len(terms), user_count).T.ravel()
        selector = CSRMatrix(np.arange(user_count + 1) * len(terms), stacked_rows, np.ravel(weights, order="F"))
        return multiply_sparse(selector, stack_rows(sparse_matrices), item_count)

    matrices = [term.to_dense() for term in terms]
    # A broadcast row has float64 counts that float32 represents exactly, so it does not determine the dtype.
    dtype = np.result_type(np.float32, *(matrix for matrix in matrices if matrix.strides[0]))
    sums = np.zeros(matrices[0].shape, dtype)
    for matrix, user_weights in zip(matrices, weights, strict=True):
        distinct_rows = matrix if matrix.strides[0] else matrix[:1]
        _add_weighted_rows(np.ascontiguousarray(distinct_rows), user_weights.astype(dtype), sums)
    if not any(isinstance(term, MaskedScores) for term in terms):
        return DenseScores(sums)
    score_mask = np.zeros(sums.shape, bool)  # An item has a score if any term gives it one, even if the sum is 0.
    for term, matrix in zip(terms, matrices, strict=True):
        score_mask |= term.score_mask if isinstance(term, MaskedScores) else matrix != 0
    return MaskedScores.from_mask(sums, score_mask)


@kernel
def _add_weighted_rows(matrix: Array, weights: Array, out: Array) -> None:
    """Add each row of `matrix` times its weight to `out`. A matrix of one row is broadcast."""
    for row in range(len(out)):
        sums = out[row]
        values = matrix[min(row, len(matrix) - 1)]
        weight = weights[row]
        for column in range(len(sums)):
            sums[column] += weight * values[column]


@subroutine
def _prefetch_next_rows(left: CSRMatrix, entry: int, right: CSRMatrix) -> None:
    """Prefetch the rows of `right` that follow `entry`. They are short and scattered, so memory latency dominates."""
    last_entry = len(left.indices) - 1
    prefetch(right.indptr, left.indices[unsigned(min(entry + 8, last_entry))])
    prefetch_row(right, left.indices[unsigned(min(entry + 2, last_entry))])


@subroutine
def add_product_row(left: CSRMatrix, row: int, right: CSRMatrix, sums: Array) -> None:
    """Add one row of left @ right to `sums`."""
    for entry in range(left.indptr[row], left.indptr[row + 1]):
        right_row = left.indices[entry]
        factor = left.data[entry]
        _prefetch_next_rows(left, entry, right)
        for right_entry in range(unsigned(right.indptr[right_row]), unsigned(right.indptr[right_row + 1])):
            sums[right.indices[right_entry]] += factor * right.data[right_entry]


@kernel
def multiply_into_dense(left: CSRMatrix, right: CSRMatrix, out: Array, accumulate: bool) -> None:
    """Write left @ right to the dense matrix `out`, or with `accumulate` add it to `out`."""
    for row in range(len(out)):
        sums = out[row]
        for column in range(0 if accumulate else len(sums)):
            sums[column] = 0
        add_product_row(left, row, right, sums)


@subroutine
def accumulate_row(
    left: CSRMatrix, row: int, right: CSRMatrix, sums: Array, is_touched: Array, touched_columns: IndexArray
) -> int:
    """Add one row of left @ right to `sums`, list its columns in `touched_columns`, and return their count.

    `touched_columns` needs one more entry than that count. The caller resets `sums` and `is_touched`.
    """
    touched_count = 0
    for entry in range(left.indptr[row], left.indptr[row + 1]):
        right_row = left.indices[entry]
        factor = left.data[entry]
        _prefetch_next_rows(left, entry, right)
        for right_entry in range(unsigned(right.indptr[right_row]), unsigned(right.indptr[right_row + 1])):
            column = right.indices[right_entry]
            touched_columns[unsigned(touched_count)] = column
            touched_count += 1 - int(is_touched[column])
            is_touched[column] = 1
            sums[column] += factor * right.data[right_entry]
    return touched_count


@kernel
def _multiply_into_sparse(left: CSRMatrix, right: CSRMatrix, column_count: int, capacity: int) -> CSRMatrix:
    dtype = right.data.dtype
    out = CSRMatrix(np.zeros(len(left.indptr), np.int64), np.empty(capacity, np.uint32), np.empty(capacity, dtype))
    sums = np.zeros(column_count, dtype)
    is_touched = np.zeros(column_count, np.uint8)
    for row in range(len(left.indptr) - 1):
        start = out.indptr[row]
        out.indptr[row + 1] = start + accumulate_row(left, row, right, sums, is_touched, out.indices[start:])
        for entry in range(unsigned(start), unsigned(out.indptr[row + 1])):
            column = out.indices[entry]
            out.data[entry] = sums[column]
            sums[column] = 0
            is_touched[column] = 0
    return trim_capacity(out)
