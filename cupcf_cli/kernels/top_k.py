"""Select each row's N highest scores, and backfill short lists with popular items."""

from typing import NamedTuple

import numpy as np

from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.jit import kernel, subroutine
from cupcf_cli.kernels.selection import keep_highest, round_to_40_bits
from cupcf_cli.kernels.simd import broadcast_scalar, get_lane_count, is_any_greater, load
from cupcf_cli.kernels.types import Array, BoolArray, FloatArray, IndexArray, IntArray, unsigned

BUFFER_SLACK = 16
"""A row's candidate buffer holds 2N plus this many entries. When it is full, it is pruned to the best N."""
ELIGIBLE = 1
EXCLUSION_STEP = 2
"""A column's state is 1 if it is allowed and else 0, plus this much for each reason to exclude it from one row."""


class TopK(NamedTuple):
    """Matrices with a row for each user, best first. Only the first `lengths[r]` entries of row r are in use."""

    columns: IndexArray
    values: FloatArray
    lengths: IntArray

    @classmethod
    def allocate(cls, row_count: int, n: int) -> TopK:
        """Allocate `n` entries for each row."""
        return cls(np.zeros((row_count, n), np.uint32), np.full((row_count, n), np.nan), np.zeros(row_count, np.int64))

    @property
    def valid_mask(self) -> BoolArray:
        """The mask of the entries that are in use."""
        return np.asarray(np.arange(self.columns.shape[1]) < self.lengths[:, None])


class TieOrder(NamedTuple):
    """A permutation of the columns. Among equal scores, the column of lower rank comes first."""

    columns: IndexArray
    """The column of each rank."""
    ranks: IndexArray
    """The rank of each column."""

    @classmethod
    def from_columns(cls, columns: Array) -> TieOrder:
        """Build the order in which `columns` lists every column once."""
        ranks = np.empty(len(columns), np.uint32)
        ranks[columns] = np.arange(len(columns))
        return cls(columns.astype(np.uint32), ranks)

    def sort_descending(self, scores: Array) -> IndexArray:
        """Return all columns by descending score."""
        return self.columns[np.argsort(-scores[self.columns], kind="stable")]


def select_top_k_sparse(
    matrix: CSRMatrix, n: int, excluded: CSRMatrix, allowed_mask: BoolArray, tie_order: TieOrder, skip_zeros: bool
) -> TopK:
    """Select each row's `n` highest entries among the columns in `allowed_mask` that are not in its row of `excluded`.

    NaN and -inf are never selected.
    """
    top = TopK.allocate(len(matrix.indptr) - 1, n)
    states = allowed_mask.astype(np.int8)
    _select_from_sparse(matrix, excluded.indptr, excluded.indices, states, tie_order.ranks, skip_zeros, top)
    return _sort_selection(top, tie_order)


def select_top_k_dense(
    matrix: Array, n: int, excluded: CSRMatrix, allowed_mask: BoolArray, tie_order: TieOrder, skip_zeros: bool
) -> TopK:
    """Do what `select_top_k_sparse` does, for a dense matrix."""
    top = TopK.allocate(len(matrix), n)
    states = allowed_mask.astype(np.int8)
    _select_from_dense(matrix, excluded.indptr, excluded.indices, states, tie_order.ranks, skip_zeros, top)
    return _sort_selection(top, tie_order)


def _sort_selection(top: TopK, tie_order: TieOrder) -> TopK:
    """Sort each row best first, and map the tie ranks that the kernels write back to columns."""
    order = np.lexsort((top.columns, -top.values))
    columns = tie_order.columns[np.take_along_axis(top.columns, order, 1)]
    return TopK(columns, np.take_along_axis(top.values, order, 1), top.lengths)


def backfill_lists(top: TopK, ranked_columns: IndexArray, excluded: CSRMatrix, column_count: int) -> None:
    """Extend the short rows of `top` with the first of `ranked_columns` that are neither listed nor excluded."""
    _backfill_rows(ranked_columns, excluded.indptr, excluded.indices, np.ones(column_count, np.int8), top)


@subroutine
def _shift_states(states: Array, columns: IndexArray, start: int, stop: int, increment: int) -> None:
    for entry in range(unsigned(start), unsigned(stop)):
        states[columns[entry]] += increment


@subroutine
def _prune_candidates(
    ranks: IndexArray, scores: FloatArray, size: int, n: int, scratch: FloatArray
) -> tuple[int, float, int]:
    """Keep the best `n` candidates. Return their count, and the score and tie rank that a new one must beat."""
    size = keep_highest(ranks, scores, size, n, -np.inf, scratch)
    if size < n:
        return size, -np.inf, 0
    worst_score = np.inf
    worst_rank = 0
    for index in range(size):
        if scores[index] < worst_score or (scores[index] == worst_score and ranks[index] > worst_rank):
            worst_score = scores[index]
            worst_rank = int(ranks[index])
    return size, worst_score, worst_rank


@subroutine
def _write_row(top: TopK, row: int, ranks: IndexArray, scores: FloatArray, size: int) -> None:
    top.lengths[row] = size
    for index in range(top.values.shape[1]):
        top.columns[row, index] = ranks[index] if index < size else np.uint32(0)
        top.values[row, index] = scores[index] if index < size else -np.inf


@kernel
def _select_from_sparse(
    matrix: CSRMatrix,
    excluded_indptr: IntArray,
    excluded_indices: IndexArray,
    states: Array,
    tie_ranks: IndexArray,
    skip_zeros: bool,
    top: TopK,
) -> None:
    n = top.values.shape[1]
    ranks = np.empty(len(states), np.uint32)
    scores = np.empty(len(states))
    scratch = np.empty(len(states))
    for row in range(len(top.lengths)):
        _shift_states(states, excluded_indices, excluded_indptr[row], excluded_indptr[row + 1], EXCLUSION_STEP)
        start = matrix.indptr[row]
        size = matrix.indptr[row + 1] - start
        for index in range(size):
            column = matrix.indices[unsigned(start + index)]
            score = np.float64(matrix.data[unsigned(start + index)])
            is_eligible = (states[column] == ELIGIBLE) & ((score != 0) | (not skip_zeros))
            ranks[index] = tie_ranks[column]
            scores[index] = round_to_40_bits(score) if is_eligible else -np.inf
        _shift_states(states, excluded_indices, excluded_indptr[row], excluded_indptr[row + 1], -EXCLUSION_STEP)
        _write_row(top, row, ranks, scores, keep_highest(ranks, scores, size, n, -np.inf, scratch))


@kernel
def _select_from_dense(
    matrix: Array,
    excluded_indptr: IntArray,
    excluded_indices: IndexArray,
    states: Array,
    tie_ranks: IndexArray,
    skip_zeros: bool,
    top: TopK,
) -> None:
    """Compare a whole SIMD vector with the threshold at once, since few scores exceed it."""
    n = top.values.shape[1]
    width = matrix.shape[1]
    lane_count = get_lane_count(matrix)
    capacity = 2 * n + BUFFER_SLACK
    ranks = np.empty(capacity, np.uint32)
    scores = np.empty(capacity)
    scratch = np.empty(capacity)
    for row in range(len(matrix)):
        _shift_states(states, excluded_indices, excluded_indptr[row], excluded_indptr[row + 1], EXCLUSION_STEP)
        size = 0
        start = 0
        worst_rank = 0
        worst_score = -np.inf
        threshold = -np.inf
        while start < width:
            limit = broadcast_scalar(matrix.dtype.type(threshold))
            while start + lane_count <= width and not is_any_greater(load(matrix, row * width + start), limit):
                start += lane_count
            for column in range(unsigned(start), unsigned(min(start + lane_count, width))):
                raw_score = matrix[row, column]
                if not raw_score > threshold or states[column] != ELIGIBLE or (skip_zeros and raw_score == 0):
                    continue
                score = round_to_40_bits(np.float64(raw_score))
                if score > worst_score or (score == worst_score and tie_ranks[column] < worst_rank):
                    ranks[size] = tie_ranks[column]
                    scores[size] = score
                    size += 1
                    if size == capacity:
                        size, worst_score, worst_rank = _prune_candidates(ranks, scores, size, n, scratch)
                        threshold = worst_score - 1e-6 * abs(worst_score) - 1e-37  # Ties must pass, in float32 too.
            start += lane_count
        _shift_states(states, excluded_indices, excluded_indptr[row], excluded_indptr[row + 1], -EXCLUSION_STEP)
        _write_row(top, row, ranks, scores, keep_highest(ranks, scores, size, n, -np.inf, scratch))


@kernel
def _backfill_rows(
    ranked_columns: IndexArray, excluded_indptr: IntArray, excluded_indices: IndexArray, states: Array, top: TopK
) -> None:
    for row in range(len(top.lengths)):
        columns = top.columns[row]
        scored_count = top.lengths[row]
        if scored_count == len(columns):
            continue
        _shift_states(states, excluded_indices, excluded_indptr[row], excluded_indptr[row + 1], EXCLUSION_STEP)
        _shift_states(states, columns, 0, scored_count, EXCLUSION_STEP)
        for column in ranked_columns:
            if states[column] == ELIGIBLE:
                columns[top.lengths[row]] = column
                top.values[row, top.lengths[row]] = np.nan
                top.lengths[row] += 1
                if top.lengths[row] == len(columns):
                    break
        _shift_states(states, columns, 0, scored_count, -EXCLUSION_STEP)
        _shift_states(states, excluded_indices, excluded_indptr[row], excluded_indptr[row + 1], -EXCLUSION_STEP)
