"""The training ratings grouped by item and rating value, which term tables and moments are indexed by."""

from typing import NamedTuple

import numpy as np

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.kernels.arrays import group_by_key
from cupcf_cli.kernels.csr import build_indptr
from cupcf_cli.kernels.types import FloatArray, IndexArray, IntArray


class RatingGroups(NamedTuple):
    """One group for each distinct (item, rating), sorted by item and then by rating.

    Attributes:
        item_indptr: The index of each item's first group.
        rater_indptr: The offset of each group in `raters`.
        raters: The user indices of all groups, concatenated.
        items: The item index of each group.
        ratings: The rating of each group.
        group_indices: The group of each training rating.
        representatives: The index of one training rating in each group.
    """

    item_indptr: IntArray
    rater_indptr: IntArray
    raters: IndexArray
    items: IndexArray
    ratings: FloatArray
    group_indices: IndexArray
    representatives: IndexArray

    @property
    def item_group_counts(self) -> IntArray:
        """The number of groups of each item."""
        return np.diff(self.item_indptr)


def get_rating_groups(train: TrainingSet) -> RatingGroups:
    """Return the cached rating groups of `train`."""
    return train.cached("rating groups", lambda: _build_rating_groups(train))


def _build_rating_groups(train: TrainingSet) -> RatingGroups:
    levels = np.unique(train.values)
    level_indices = np.searchsorted(levels, train.values).astype(np.uint32)
    level_order, _ = group_by_key(level_indices, len(levels))
    order = level_order.take(group_by_key(train.items.take(level_order), train.n_items)[0])
    items = train.items.take(order)
    level_indices = level_indices.take(order)

    is_group_start = np.ones(len(order), bool)
    is_group_start[1:] = (items[1:] != items[:-1]) | (level_indices[1:] != level_indices[:-1])
    group_starts = np.flatnonzero(is_group_start)
    group_indices = np.empty(len(order), np.uint32)
    group_indices[order] = np.cumsum(is_group_start, dtype=np.uint32) - 1
    return RatingGroups(
        item_indptr=build_indptr(np.bincount(items[group_starts], minlength=train.n_items)),
        rater_indptr=np.append(group_starts, len(order)),
        raters=train.users.take(order),
        items=items[group_starts],
        ratings=levels[level_indices[group_starts]],
        group_indices=group_indices,
        representatives=order[group_starts],
    )
