"""Seeded orders of a data set's rows: by user and time, and for breaking ties in rankings."""

from dataclasses import dataclass

import numpy as np

from cupcf_cli.data.dataset import Dataset
from cupcf_cli.errors import DataError, Parameter
from cupcf_cli.kernels.arrays import group_by_key
from cupcf_cli.kernels.csr import CSRMatrix, build_indptr
from cupcf_cli.kernels.top_k import TieOrder
from cupcf_cli.kernels.types import BoolArray, IndexArray, IntArray

ITEM_TIE_STREAM = 4
PAIR_TIE_STREAM = 5
USER_SEED_STREAM = 8
"""With the seed, these select random streams that are independent of the splitters' streams."""


def sort_rows_by_user(dataset: Dataset, row_mask: BoolArray, seed: int, use_timestamps: bool) -> IntArray:
    """Return the rows in `row_mask`, sorted by user, then by timestamp if requested and present, then randomly."""
    if use_timestamps and dataset.timestamp_error:
        raise DataError(
            t"Cannot find each user's latest rating: {dataset.timestamp_error}. Correct the timestamps, or drop "
            t"their column with {Parameter('skip_column')}."
        )
    rows = np.random.RandomState(seed).permutation(np.flatnonzero(row_mask))
    if use_timestamps and dataset.timestamps is not None:
        rows = rows.take(np.argsort(dataset.timestamps.take(rows), kind="stable"))
    order, _ = group_by_key(dataset.user_indices.take(rows), len(dataset.user_ids))
    return rows.take(order)


@dataclass(frozen=True, eq=False)
class RowOrder:
    """The rows of `dataset` that `row_mask` selects, with the seed that breaks their ties."""

    dataset: Dataset
    row_mask: BoolArray
    seed: int

    def sort_by_time(self, user_count: int) -> CSRMatrix:
        """Return a row of ratings for each of `user_count` users, sorted by time."""
        if self.dataset.timestamps is None and not self.dataset.timestamp_error:
            raise DataError(
                t"A next-item method needs each user's items in order, and the data has no timestamps. Add "
                t"{Parameter('ordered', True)} if each user's rows are in time order."
            )
        rows = sort_rows_by_user(self.dataset, self.row_mask, self.seed, use_timestamps=True)
        row_counts = np.bincount(self.dataset.user_indices[rows], minlength=user_count)
        return CSRMatrix(build_indptr(row_counts), self.dataset.item_indices[rows], self.dataset.ratings[rows])

    def draw_user_seeds(self, user_count: int) -> IntArray:
        """Draw a seed for each user who has a row, in the order of their first rows, so that ids have no effect."""
        users, first_rows = np.unique(self.dataset.user_indices[self.row_mask], return_index=True)
        rng = np.random.default_rng([self.seed, USER_SEED_STREAM])
        seeds = np.zeros(user_count, np.int64)
        seeds[users[np.argsort(first_rows)]] = rng.integers(1 << 62, size=len(users))
        return seeds

    def draw_tie_order(self, item_count: int) -> TieOrder:
        """Draw the order of items with equal scores. Items without a selected row come last.

        The k-th distinct item in the selected rows gets the k-th random key, so neither the ids nor the other
        rows affect the order.
        """
        items = self.dataset.item_indices[self.row_mask]
        first_rows = np.full(item_count, len(items), np.uint32)
        np.minimum.at(first_rows, items, np.arange(len(items), dtype=np.uint32))
        by_appearance = np.argsort(first_rows, kind="stable")
        keys = np.random.default_rng([self.seed, ITEM_TIE_STREAM]).random(item_count)
        is_absent = first_rows[by_appearance] == len(items)
        return TieOrder.from_columns(by_appearance[np.argsort(keys + is_absent)])


def draw_pair_tie_order(row_indices: IndexArray, seed: int) -> TieOrder:
    """Draw the order of test pairs with equal predictions, from their row indices in the data and not their ids."""
    return TieOrder.from_columns(np.random.default_rng([seed, PAIR_TIE_STREAM]).permutation(np.argsort(row_indices)))
