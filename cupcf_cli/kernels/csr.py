"""Compressed sparse row (CSR) matrices, as named tuples that kernels accept."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_matrix

from cupcf_cli.kernels.arrays import (
    compute_key_offsets,
)
from cupcf_cli.kernels.jit import kernel, subroutine
from cupcf_cli.kernels.simd import prefetch
from cupcf_cli.kernels.types import Array, BoolArray, FloatArray, IndexArray, IntArray, unsigned


class CSRPattern(NamedTuple):
    """A sparsity pattern, in which row r has the columns `indices[indptr[r]:indptr[r + 1]]`."""

    indptr: IntArray
    indices: IndexArray

    def with_values(self, data: Array) -> CSRMatrix:
        """Return the matrix that has this pattern and one value of `data` for each entry."""
        return CSRMatrix(self.indptr, self.indices, data)


class CSRMatrix(NamedTuple):
    """A sparse matrix with the same three arrays as SciPy's. It does not store its column count."""

    indptr: IntArray
    indices: IndexArray
    data: Array

    def take(self, rows: Array) -> CSRMatrix:
        """Return a copy of `rows`, in that order."""
        indptr, entries = select_row_entries(self.indptr, rows)
        return CSRMatrix(indptr, self.indices[entries], self.data[entries])

    def slice_rows(self, row_slice: slice) -> CSRMatrix:
        """Return a view for a kernel. It shares all of `indices` and `data`, so its `indptr` need not start at 0."""
        return self._replace(indptr=self.indptr[row_slice.start : row_slice.stop + 1])

    def scale(self, rows: Array | None = None, columns: Array | None = None) -> CSRMatrix:
        """Return diag(rows) @ self @ diag(columns). An omitted factor is the identity."""
        data = self.data
        dtype = data.dtype
        if rows is not None:
            data = np.repeat(rows.clip(max=np.finfo(dtype).max).astype(dtype), np.diff(self.indptr))
            data *= self.data
        if columns is not None:
            data = data * columns.astype(dtype).take(self.indices)
        return self._replace(data=data)

    def filter_entries(self, keep_mask: BoolArray) -> CSRMatrix:
        """Return the same rows with only the entries in `keep_mask`."""
        if keep_mask.all():
            return self
        return CSRMatrix(build_indptr(keep_mask)[self.indptr], self.indices[keep_mask], self.data[keep_mask])

    def sum_rows(self) -> FloatArray:
        """Sum each row, in float64."""
        return _sum_rows(self.indptr, np.ascontiguousarray(self.data, np.float64))

    def transpose(self, column_count: int) -> CSRMatrix:
        """Return the transpose, with each row's indices in ascending order."""
        # NumPy requests huge pages and numba does not, which matters for scattered writes.
        out = CSRMatrix(np.zeros(column_count + 2, np.int64), np.empty_like(self.indices), np.empty_like(self.data))
        _transpose(self, out)
        return out._replace(indptr=out.indptr[:-1])

    def split_indices(self) -> list[IntArray]:
        """Return a copy of each row's column indices."""
        indices = self.indices.astype(np.int64)
        return [indices[start:stop] for start, stop in pairwise(self.indptr.tolist())]

    def to_scipy(self, column_count: int) -> Any:
        """Return a copy as a `scipy.sparse.csr_matrix`."""
        return csr_matrix((self.data, self.indices, self.indptr), (len(self.indptr) - 1, column_count), copy=True)


@kernel
def _sum_rows(indptr: IntArray, data: FloatArray) -> FloatArray:
    sums = np.empty(len(indptr) - 1)
    for row in range(len(sums)):
        row_sum = 0.0
        for entry in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            row_sum += data[entry]
        sums[row] = row_sum
    return sums


@kernel
def _transpose(matrix: CSRMatrix, out: CSRMatrix) -> None:
    offsets, indices, data = out
    compute_key_offsets(matrix.indices, offsets)
    for row in range(len(matrix.indptr) - 1):
        for entry in range(unsigned(matrix.indptr[row]), unsigned(matrix.indptr[row + 1])):
            destination = unsigned(offsets[matrix.indices[entry] + 1])
            data[destination] = matrix.data[entry]
            indices[destination] = row
            offsets[matrix.indices[entry] + 1] += 1


def create_empty_rows(row_count: int) -> CSRMatrix:
    """Create a matrix with `row_count` rows and no entries."""
    return CSRMatrix(np.zeros(row_count + 1, np.int64), np.empty(0, np.uint32), np.empty(0))


def stack_rows(matrices: list[CSRMatrix]) -> CSRMatrix:
    """Stack `matrices` vertically. If only the last has entries, they are not copied."""
    indptr = build_indptr(np.concatenate([np.diff(matrix.indptr) for matrix in matrices]))
    if not any(len(matrix.indices) for matrix in matrices[:-1]):
        return matrices[-1]._replace(indptr=indptr)
    indices = np.concatenate([matrix.indices for matrix in matrices])
    data = np.concatenate([matrix.data for matrix in matrices])
    return CSRMatrix(indptr, indices, data)


def build_indptr(row_lengths: Array) -> IntArray:
    """Return the offset of each row, followed by the total length."""
    indptr = np.zeros(len(row_lengths) + 1, np.int64)
    np.cumsum(row_lengths, out=indptr[1:])
    return indptr


def expand_indptr(indptr: IntArray) -> IndexArray:
    """Return the row index of each entry."""
    return np.repeat(np.arange(len(indptr) - 1, dtype=np.uint32), np.diff(indptr))


def concatenate_ranges(starts: IntArray, lengths: IntArray) -> IntArray:
    """Concatenate `range(start, start + length)` for each start and length."""
    indptr = build_indptr(lengths)
    return np.arange(indptr[-1]) + np.repeat(starts - indptr[:-1], lengths)


def select_row_entries(indptr: IntArray, rows: Array) -> tuple[IntArray, IntArray]:
    """Return the `indptr` of the matrix that consists of `rows`, and the original index of each of its entries."""
    row_lengths = indptr[rows + 1] - indptr[rows]
    return build_indptr(row_lengths), concatenate_ranges(indptr[rows], row_lengths)


@subroutine
def prefetch_row(matrix: CSRMatrix, row: int) -> None:
    """Prefetch the start of a row. The hardware prefetcher fetches the rest once the start is read."""
    start = matrix.indptr[row]
    for offset in range(0, 128, 16):  # A cache line holds 16 indices, and at least 8 values.
        prefetch(matrix.indices, start + offset)
        prefetch(matrix.data, start + offset)
        prefetch(matrix.data, start + offset + 8)


@subroutine
def write_row(out: CSRMatrix, row: int, indices: IndexArray, data: Array, size: int) -> None:
    """Append the first `size` indices and values as `row` of a preallocated matrix. Rows must be written in order."""
    start = out.indptr[row]
    for offset in range(size):
        out.indices[unsigned(start + offset)] = indices[offset]
        out.data[unsigned(start + offset)] = data[offset]
    out.indptr[row + 1] = start + size


@subroutine
def trim_capacity(matrix: CSRMatrix) -> CSRMatrix:
    """Return a view of a preallocated matrix without its unused capacity."""
    return CSRMatrix(matrix.indptr, matrix.indices[: matrix.indptr[-1]], matrix.data[: matrix.indptr[-1]])
