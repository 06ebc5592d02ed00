"""The relativeness paper's protocol: a few test pairs among a few random users, repeated over seeded draws."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from cupcf_cli.data.dataset import Dataset
from cupcf_cli.errors import DataError
from cupcf_cli.kernels.arrays import group_by_key
from cupcf_cli.kernels.csr import select_row_entries
from cupcf_cli.kernels.types import BoolArray, IndexArray
from cupcf_cli.splitting.base import PreparedData, Split, Splitter


@dataclass(frozen=True, kw_only=True)
class SubsampleSplitter(Splitter):
    """Draw `user_count` users, test `test_row_count` of their rows, and train on their other rows alone."""

    name = "draws"
    draw_count: int
    user_count: int
    test_row_count: int

    @property
    def split_count(self) -> int:
        return self.draw_count

    def create_split(self, dataset: Dataset, split_index: int, row_mask: BoolArray) -> Split:
        if dataset.implicit or self.user_count > len(dataset.user_ids):
            raise DataError(t"The draws need ratings by {self.user_count} users. Lower 'draw_users' or remove 'draws'.")
        rows = _draw_rows(self, dataset)[split_index]
        # On sparse data, the users may have fewer rows than `test_row_count`.
        training_count = max(len(rows) - self.test_row_count, 1)
        train_mask = np.zeros(len(dataset), bool)
        train_mask[rows[:training_count]] = True
        test_mask = np.zeros(len(dataset), bool)
        test_mask[rows[training_count:]] = True
        return Split.from_test_mask(row_mask & (train_mask | test_mask), row_mask & test_mask)

    def describe(self, data: PreparedData) -> str:
        return f"{self.draw_count} draws of {self.user_count} users and {self.test_row_count} held-out pairs"


@lru_cache(1)
def _draw_rows(splitter: SubsampleSplitter, dataset: Dataset) -> list[IndexArray]:
    """Return the shuffled rows of every draw. The draws consume one random stream, so they are made together."""
    rows_by_user, indptr = group_by_key(dataset.user_indices, len(dataset.user_ids))
    random_state = np.random.RandomState(splitter.seed)
    draws = []
    for _ in range(splitter.draw_count):
        users = random_state.choice(len(dataset.user_ids), splitter.user_count, replace=False)
        _, entries = select_row_entries(indptr, users)
        draws.append(random_state.permutation(rows_by_user[entries]))
    return draws
