"""Strong generalization: test users on whom no model is trained (Liang et al. 2018)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cupcf_cli.config.schema import Config
from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.repeats import count_interactions, select_same_pairs
from cupcf_cli.data.row_order import sort_rows_by_user
from cupcf_cli.errors import DataError, Parameter
from cupcf_cli.kernels.types import Array, BoolArray, IndexArray
from cupcf_cli.splitting.base import PreparedData, Split, Splitter
from cupcf_cli.splitting.known_users import select_sharing_rows
from cupcf_cli.splitting.per_user import select_last_rows
from cupcf_cli.text.formatting import format_count

MIN_TESTED_ROWS = 5
"""A held-out user with fewer rows has no target."""
USER_STREAM = 6


@dataclass(frozen=True, kw_only=True)
class HeldOutUsersSplitter(Splitter):
    """Hold out some users. A random fraction of each one's rows is tested, rounded down, and the rest is their input.

    The catalogue is the training users' items, so the held-out users' rows with other items are dropped first.

    Attributes:
        test_users: The number of held-out users or, if it is below 1, their fraction.
    """

    name = "held-out-users"
    config_keys = ("test_users", "holdout")
    implied_by = ("test_users",)
    is_random = True
    validation_rule = "as many of the training users, held out as the test users were"
    test_users: float = 0.1
    test_fraction: float = 0.2

    @classmethod
    def from_config(cls, config: Config) -> Self:
        split = config.split
        return cls(seed=config.training.seeds[0], test_users=split.test_users, test_fraction=split.holdout)

    @property
    def has_histories(self) -> bool:
        return True

    def create_split(self, dataset: Dataset, split_index: int, row_mask: BoolArray) -> Split:
        users = shuffle_entities(dataset.user_indices, row_mask, [self.seed, USER_STREAM])
        test_user_count = self._count_test_users(len(users))
        is_test_user = np.zeros(len(dataset.user_ids), bool)
        is_test_user[users[:test_user_count]] = True
        train_mask = row_mask & ~is_test_user[dataset.user_indices]
        held_out_mask = row_mask & ~train_mask & select_sharing_rows(dataset.item_indices, train_mask)

        rows = sort_rows_by_user(dataset, held_out_mask, self.seed, use_timestamps=False)
        row_counts = np.bincount(dataset.user_indices[rows])
        test_counts = round_count_down(self.test_fraction * row_counts) * (row_counts >= MIN_TESTED_ROWS)
        test_mask = select_last_rows(dataset, rows, test_counts)
        return Split(train_mask, test_mask, held_out_mask & ~test_mask)

    def validate_split(self, dataset: Dataset, split: Split) -> None:
        if not split.train_mask.any():
            raise DataError(t"The data has {len(dataset.user_ids):,} users. Lower {Parameter('test_users')}.")
        if not split.test_mask.any():
            raise DataError(
                t"No held-out user has a target: that takes {MIN_TESTED_ROWS} of the training users' items, and enough "
                t"for {Parameter('holdout', self.test_fraction)} of them to be one. Raise that, "
                t"{Parameter('test_users')} or {Parameter('core')}."
            )

    def get_validation_splitter(self, dataset: Dataset) -> Splitter:
        """Hold out as many users again, but at most half of the training users."""
        test_user_count = self._count_test_users(len(dataset.user_ids))
        max_count = max((len(dataset.user_ids) - test_user_count) // 2, 1)
        return replace(self, test_users=min(test_user_count, max_count))

    def describe(self, data: PreparedData) -> str:
        dataset = data.dataset
        noun = "item" if dataset.implicit else "rating"
        users = format_count(self._count_test_users(len(dataset.user_ids)), "held-out user")
        description = f"{users}, each tested on a random {100 * self.test_fraction:.3g}% of their {noun}s"
        used_mask = select_same_pairs(dataset, np.logical_or.reduce(data.create_split(self, 0)))
        if dropped_count := count_interactions(dataset, ~used_mask):
            description += f", less {format_count(dropped_count, 'row')} with items unknown in training"
        return description

    def _count_test_users(self, user_count: int) -> int:
        return int(self.test_users) if self.test_users >= 1 else max(round(self.test_users * user_count), 1)


def shuffle_entities(entity_indices: IndexArray, row_mask: BoolArray, seed: list[int]) -> Array:
    """Shuffle the users or items of `row_mask` from the order of their first rows, so that their ids have no effect."""
    first_rows = np.full(entity_indices.max() + 1, len(row_mask))
    np.minimum.at(first_rows, entity_indices[row_mask], np.flatnonzero(row_mask))
    entities = np.argsort(first_rows)[: np.count_nonzero(first_rows < len(row_mask))]
    return np.random.RandomState(seed).permutation(entities)


def round_count_down(counts: Array) -> Array:
    """Round down to integers, with a margin because a product such as 0.29 * 100 is just under 29."""
    return np.asarray(np.floor(counts + 1e-9))
