"""Multiply sparse rows by a polynomial of RᵀR, without forming an items × items matrix."""

from typing import Any, NamedTuple

import numpy as np

from cupcf_cli.kernels.arrays import partition_by_size
from cupcf_cli.kernels.csr import CSRMatrix, expand_indptr
from cupcf_cli.kernels.jit import kernel
from cupcf_cli.kernels.simd import broadcast_scalar, get_lane_count, load, store
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray, unsigned

CACHE_LINE_BYTES = 64
VECTORS_PER_STRIP = 4
"""Rows are multiplied in strips of this many SIMD vectors. Wider strips would not stay in the CPU cache."""


class GraphPolynomial(NamedTuple):
    """Σ_k c_k T_k(I − 2RᵀR), where T_k is the Chebyshev polynomial of degree k.

    R's rows and columns are sorted by their entry counts. The branch predictor can then predict where each row
    ends, and the most frequently read columns are adjacent.
    """

    coefficients: FloatArray
    matrix: CSRMatrix
    """R."""
    scaled_transpose: CSRMatrix
    """−4Rᵀ."""
    column_ranks: IndexArray
    """The index of each original column in the sorted order."""

    @classmethod
    def from_matrix(cls, coefficients: FloatArray, matrix: CSRMatrix, column_count: int) -> GraphPolynomial:
        """Create the polynomial from the coefficients c_k and the matrix R."""
        row_order = np.argsort(-np.diff(matrix.indptr), kind="stable")
        transpose = matrix.take(row_order).transpose(column_count)
        column_order = np.argsort(-np.diff(transpose.indptr), kind="stable")
        transpose = transpose.take(column_order)
        return cls(
            coefficients,
            matrix=transpose.transpose(len(row_order)),
            scaled_transpose=transpose._replace(data=-4 * transpose.data),
            column_ranks=np.argsort(column_order).astype(np.uint32),
        )

    def add_product(self, left: CSRMatrix, column_scales: Array, out: Array) -> None:
        """Add left · polynomial · diag(column_scales) to `out`, by Clenshaw's recurrence.

        With A = I − 2RᵀR, it is b_k = c_k x + 2A b_(k+1) − b_(k+2), and the product is (b_0 − b_2 + c_0 x) / 2.
        """
        strip_width = VECTORS_PER_STRIP * get_lane_count(out)
        intermediate = _allocate_aligned(len(self.matrix.indptr) - 1, strip_width, out.dtype)
        current = _allocate_aligned(len(self.column_ranks), strip_width, out.dtype)
        previous = _allocate_aligned(len(self.column_ranks), strip_width, out.dtype)
        for strip in partition_by_size(len(out), strip_width):
            x = left.take(np.arange(strip.start, strip.stop))
            entries = self.column_ranks[x.indices], expand_indptr(x.indptr)
            current[:] = 0
            previous[:] = 0
            current[entries] = self.coefficients[-1] * x.data
            for k in reversed(range(len(self.coefficients) - 1)):
                _multiply_strip(self.matrix, current, intermediate, intermediate, 0.0, 0.0)
                _multiply_strip(self.scaled_transpose, intermediate, current, previous, 2.0, -1.0 if k else -2.0)
                previous[entries] += self.coefficients[k] * (1 if k else 2) * x.data
                current, previous = previous, current
            _add_transposed(current, self.column_ranks, column_scales / 2, out[strip])


def _allocate_aligned(row_count: int, width: int, dtype: Any) -> Array:
    """Allocate a zero matrix that is aligned to cache lines, so that reading a row fetches as few as possible."""
    buffer = np.zeros(row_count * width + CACHE_LINE_BYTES, dtype)
    start = -buffer.ctypes.data % CACHE_LINE_BYTES // buffer.itemsize
    return buffer[start : start + row_count * width].reshape(row_count, width)


@kernel
def _multiply_strip(
    left: CSRMatrix, right: Array, addend: Array, out: Array, addend_weight: float, out_weight: float
) -> None:
    """Set out = left @ right + addend_weight · addend + out_weight · out. If `out_weight` is 0, both are skipped."""
    lane_count = get_lane_count(right)
    a = broadcast_scalar(right.dtype.type(addend_weight))
    b = broadcast_scalar(right.dtype.type(out_weight))
    for row in range(len(out)):
        start = row * VECTORS_PER_STRIP * lane_count
        s0 = s1 = s2 = s3 = broadcast_scalar(right.dtype.type(0))
        for entry in range(unsigned(left.indptr[row]), unsigned(left.indptr[row + 1])):
            factor = broadcast_scalar(left.data[entry])
            offset = np.int64(left.indices[entry]) * VECTORS_PER_STRIP * lane_count
            s0 = s0 + factor * load(right, offset)
            s1 = s1 + factor * load(right, offset + lane_count)
            s2 = s2 + factor * load(right, offset + 2 * lane_count)
            s3 = s3 + factor * load(right, offset + 3 * lane_count)
        if out_weight:
            s0 = s0 + (a * load(addend, start) + b * load(out, start))
            s1 = s1 + (a * load(addend, start + lane_count) + b * load(out, start + lane_count))
            s2 = s2 + (a * load(addend, start + 2 * lane_count) + b * load(out, start + 2 * lane_count))
            s3 = s3 + (a * load(addend, start + 3 * lane_count) + b * load(out, start + 3 * lane_count))
        store(out, start, s0)
        store(out, start + lane_count, s1)
        store(out, start + 2 * lane_count, s2)
        store(out, start + 3 * lane_count, s3)


@kernel
def _add_transposed(strip: Array, column_ranks: IndexArray, column_scales: Array, out: Array) -> None:
    for start in range(0, len(column_ranks), 128):  # This many rows of the strip fit in the L1 cache.
        for row in range(len(out)):
            for column in range(unsigned(start), unsigned(min(start + 128, len(column_ranks)))):
                out[row, column] += column_scales[column] * strip[column_ranks[column], row]
