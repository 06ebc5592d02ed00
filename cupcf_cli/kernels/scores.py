"""A model's scores for a batch of users, in dense, masked, sparse or shared form."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from cupcf_cli.kernels.csr import CSRMatrix, CSRPattern, expand_indptr
from cupcf_cli.kernels.jit import kernel
from cupcf_cli.kernels.top_k import TieOrder, TopK, backfill_lists, select_top_k_dense, select_top_k_sparse
from cupcf_cli.kernels.types import Array, BoolArray, FloatArray, IndexArray, unsigned

MAX_SCORE = 1e30
"""Infinite scores are clipped to this magnitude, so that scores can be weighted and added."""


class Scores(ABC):
    """A score for each user of a batch and each item. Higher is better.

    Items without a score are never selected. Most models sum contributions, so a score of exactly 0 marks such an
    item, unless there are `neighbor_counts` or the scores are `MaskedScores`.
    """

    neighbor_counts: Array | None = None
    """For predicted ratings, the number of neighbors behind each. A count of 0 then marks an item without a score."""

    disables_backfill = False
    """Whether the scores define final lists, which get no popularity backfill."""

    @abstractmethod
    def select_top_k(self, n: int, rated: CSRMatrix, catalog_mask: BoolArray, tie_order: TieOrder) -> TopK:
        """Select each user's `n` best items among those in `catalog_mask` that are not in their row of `rated`."""

    @abstractmethod
    def gather(self, pairs: CSRPattern) -> FloatArray:
        """Return the score of each entry of `pairs`."""

    @abstractmethod
    def to_dense(self) -> Array:
        """Return all scores as a users × items matrix."""

    def gather_for_ranking(self, pairs: CSRPattern) -> FloatArray:
        """Like `gather`, but with -inf for an item without a score, so that it ranks below negative scores too."""
        scores = self.gather(pairs)
        support = scores if self.neighbor_counts is None else DenseScores(self.neighbor_counts).gather(pairs)
        return np.where(support != 0, scores, -np.inf)

    def get_sparse_matrix(self) -> CSRMatrix | None:
        """Return the nonzero scores if they are stored as a sparse matrix, and otherwise None."""
        return None


@dataclass(frozen=True)
class DenseScores(Scores):
    """Scores as a users × items matrix of float32 or float64."""

    matrix: Array
    neighbor_counts: Array | None = None

    def select_top_k(self, n: int, rated: CSRMatrix, catalog_mask: BoolArray, tie_order: TieOrder) -> TopK:
        skip_zeros = self.neighbor_counts is None
        matrix = (
            self.matrix if self.neighbor_counts is None else np.where(self.neighbor_counts > 0, self.matrix, -np.inf)
        )
        return select_top_k_dense(np.ascontiguousarray(matrix), n, rated, catalog_mask, tie_order, skip_zeros)

    def gather(self, pairs: CSRPattern) -> FloatArray:
        return np.asarray(self.matrix[expand_indptr(pairs.indptr), pairs.indices], np.float64)

    def to_dense(self) -> Array:
        return self.matrix


@dataclass(frozen=True)
class MaskedScores(Scores):
    """Scores on an unknown scale, on which 0 is a valid score."""

    matrix: Array
    """Outside `score_mask` it has fill values, for consumers that need a number, such as a blend."""
    score_mask: BoolArray

    @classmethod
    def from_mask(cls, matrix: Array, score_mask: BoolArray) -> MaskedScores:
        """Write fill values into `matrix`: 0, or just below the user's lowest score if that is not positive."""
        if not score_mask.all():
            minima = matrix.min(axis=1, where=score_mask & (matrix > -MAX_SCORE), initial=1, keepdims=True)
            np.copyto(matrix, np.where(minima > 0, 0, minima - 1e-6 * np.maximum(-minima, 1)), where=~score_mask)
        return cls(matrix, score_mask)

    def select_top_k(self, n: int, rated: CSRMatrix, catalog_mask: BoolArray, tie_order: TieOrder) -> TopK:
        matrix = self.matrix if self.score_mask.all() else np.where(self.score_mask, self.matrix, -np.inf)
        return select_top_k_dense(np.ascontiguousarray(matrix), n, rated, catalog_mask, tie_order, skip_zeros=False)

    def gather(self, pairs: CSRPattern) -> FloatArray:
        return DenseScores(self.matrix).gather(pairs)

    def gather_for_ranking(self, pairs: CSRPattern) -> FloatArray:
        return DenseScores(self.matrix, self.score_mask).gather_for_ranking(pairs)

    def to_dense(self) -> Array:
        return self.matrix


@dataclass(frozen=True)
class SparseScores(Scores):
    """Only the nonzero scores, with each row's items in any order."""

    matrix: CSRMatrix
    item_count: int

    def select_top_k(self, n: int, rated: CSRMatrix, catalog_mask: BoolArray, tie_order: TieOrder) -> TopK:
        return select_top_k_sparse(self.matrix, n, rated, catalog_mask, tie_order, skip_zeros=True)

    def gather(self, pairs: CSRPattern) -> FloatArray:
        return _gather_entries(self.matrix, pairs, self.item_count)

    def to_dense(self) -> Array:
        dense_matrix = np.zeros((len(self.matrix.indptr) - 1, self.item_count), self.matrix.data.dtype)
        dense_matrix[expand_indptr(self.matrix.indptr), self.matrix.indices] = self.matrix.data
        return dense_matrix

    def get_sparse_matrix(self) -> CSRMatrix:
        return self.matrix


@dataclass(frozen=True)
class SharedScores(Scores):
    """The same scores for every user."""

    item_scores: FloatArray
    ranked_items: IndexArray
    """The items with a nonzero score, best first, with equal scores in the tie order."""
    user_count: int

    def select_top_k(self, n: int, rated: CSRMatrix, catalog_mask: BoolArray, tie_order: TieOrder) -> TopK:
        top = TopK.allocate(self.user_count, n)
        backfill_lists(top, self.ranked_items[catalog_mask[self.ranked_items]], rated, len(self.item_scores))
        return top._replace(values=self.item_scores[top.columns])

    def gather(self, pairs: CSRPattern) -> FloatArray:
        return self.item_scores[pairs.indices]

    def to_dense(self) -> Array:
        return np.broadcast_to(self.item_scores, (self.user_count, len(self.item_scores)))


@kernel
def _gather_entries(matrix: CSRMatrix, pairs: CSRPattern, column_count: int) -> FloatArray:
    dense_row = np.zeros(column_count)
    values = np.empty(len(pairs.indices))
    for row in range(len(pairs.indptr) - 1):
        for entry in range(unsigned(matrix.indptr[row]), unsigned(matrix.indptr[row + 1])):
            dense_row[matrix.indices[entry]] = matrix.data[entry]
        for pair in range(unsigned(pairs.indptr[row]), unsigned(pairs.indptr[row + 1])):
            values[pair] = dense_row[pairs.indices[pair]]
        for entry in range(unsigned(matrix.indptr[row]), unsigned(matrix.indptr[row + 1])):
            dense_row[matrix.indices[entry]] = 0.0
    return values
