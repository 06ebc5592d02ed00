"""The held-out pairs of a fold, with their true ratings."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.row_order import draw_pair_tie_order
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import Queries
from cupcf_cli.kernels.top_k import TieOrder
from cupcf_cli.kernels.types import Array, BoolArray, FloatArray, IndexArray


@dataclass(frozen=True, eq=False)
class TestSet:
    """Test pairs, sorted by user and then item.

    Attributes:
        train: The fold's training set, with the validation rows.
        histories: The test users' input. It is `train`, unless the split has history rows.
        users: The distinct test users. A metric has a numerator and a denominator for each.
        queries: Each test user's test items.
        ratings: Each pair's true rating.
        timestamps: Each pair's timestamp, or None unless all have one. `queries`, which methods read, omits them.
        row_numbers: Each pair's row in the data set.
        has_new_items: Whether lists are drawn from the test items, none of which has a training rating.
    """

    train: TrainingSet
    histories: TrainingSet
    users: IndexArray
    queries: Queries
    ratings: FloatArray
    timestamps: FloatArray | None
    row_numbers: IndexArray
    has_new_items: bool = False

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, test_mask: BoolArray, train: TrainingSet, histories: TrainingSet | None = None
    ) -> Self:
        """Create the test set of the rows in `test_mask`."""
        rows = dataset.pair_order[test_mask.take(dataset.pair_order)]
        users, queries, _ = Queries.from_pairs(
            dataset.user_indices.take(rows), dataset.item_indices.take(rows), len(dataset.user_ids)
        )
        timestamps = None if dataset.global_timestamps is None else dataset.global_timestamps.take(rows)
        if timestamps is not None and np.isnan(timestamps).any():
            timestamps = None
        return cls(train, histories or train, users, queries, dataset.ratings.take(rows), timestamps, rows)

    def select_pairs(self, pair_mask: BoolArray) -> TestSet:
        """Return the test set of the pairs in `pair_mask`."""
        users, queries, _ = Queries.from_pairs(
            self.pair_users[pair_mask], self.queries.items[pair_mask], self.train.n_users
        )
        timestamps = None if self.timestamps is None else self.timestamps[pair_mask]
        return replace(
            self,
            users=users,
            queries=queries,
            ratings=self.ratings[pair_mask],
            timestamps=timestamps,
            row_numbers=self.row_numbers[pair_mask],
        )

    @cached_property
    def pair_user_positions(self) -> IndexArray:
        """Each pair's user, as a position in `users`."""
        return self.queries.row_indices

    @cached_property
    def tie_order(self) -> TieOrder:
        """The seeded order in which pairs of equal prediction are ranked."""
        return draw_pair_tie_order(self.row_numbers, self.train.seed)

    @property
    def candidate_mask(self) -> BoolArray:
        """Which items the lists are drawn from."""
        if self.has_new_items:
            return np.bincount(self.queries.items, minlength=self.train.n_items) > 0
        return self.train.item.size > 0

    @property
    def history_sizes(self) -> FloatArray:
        """Each test user's number of input ratings."""
        return self.histories.user.size.take(self.users)

    @property
    def pair_users(self) -> IndexArray:
        """Each pair's user index."""
        return self.users.take(self.pair_user_positions)

    def sum_by_user(self, values: Array) -> Array:
        """Sum `values`, which has an entry for each pair, over each test user's pairs. Booleans are counted."""
        return np.add.reduceat(values, self.queries.indptr[:-1], dtype=np.int32 if values.dtype == bool else None)

    def get_relevance_mask(self, threshold: float | None) -> BoolArray:
        """Return which pairs are relevant. On implicit feedback `threshold` is None, and all are."""
        return np.ones(len(self.ratings), bool) if threshold is None else self.ratings >= threshold
