"""Test a fraction of each user's rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cupcf_cli.config.schema import Config
from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.row_order import sort_rows_by_user
from cupcf_cli.errors import DataError, Parameter
from cupcf_cli.kernels.types import Array, BoolArray
from cupcf_cli.splitting.base import PreparedData, Split, Splitter


@dataclass(frozen=True, kw_only=True)
class PerUserSplitter(Splitter):
    """Test a random fraction of each user's rows, rounded half up. Every user keeps a training row."""

    name = "per-user"
    config_keys = ("holdout",)
    is_per_user = True
    is_random = True
    validation_rule = "the same fraction of each user's training ratings, picked as the test ratings were"
    test_fraction: float = 0.2

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(seed=config.training.seeds[0], test_fraction=config.split.holdout)

    def create_split(self, dataset: Dataset, split_index: int, row_mask: BoolArray) -> Split:
        rows = sort_rows_by_user(dataset, row_mask, self.seed, use_timestamps=self.is_temporal(dataset))
        row_counts = np.bincount(dataset.user_indices[rows])
        test_counts = np.minimum(round_count_half_up(self.test_fraction * row_counts), row_counts - 1)
        return Split.from_test_mask(row_mask, select_last_rows(dataset, rows, test_counts))

    def get_validation_splitter(self, dataset: Dataset) -> Splitter:
        return self

    def describe(self, data: PreparedData) -> str:
        return f"a random {self._describe_fraction(data.dataset)} held out"

    def _describe_fraction(self, dataset: Dataset) -> str:
        return f"{100 * self.test_fraction:.3g}% of each user's {'items' if dataset.implicit else 'ratings'}"


@dataclass(frozen=True, kw_only=True)
class PerUserTemporalSplitter(PerUserSplitter):
    """Test the latest fraction of each user's rows."""

    name = "per-user-time"

    def is_temporal(self, dataset: Dataset) -> bool:
        return True

    def create_split(self, dataset: Dataset, split_index: int, row_mask: BoolArray) -> Split:
        if dataset.timestamps is None and not dataset.timestamp_error:
            raise DataError(
                t"Cannot split by time: the data has no timestamps. Add {Parameter('ordered', True)} if each user's "
                t"rows are in time order, or use {Parameter('split', 'per-user')}."
            )
        return super().create_split(dataset, split_index, row_mask)

    def describe(self, data: PreparedData) -> str:
        selection = "last" if data.dataset.has_positional_timestamps else "latest"
        return f"the {selection} {self._describe_fraction(data.dataset)} held out"


def select_last_rows(dataset: Dataset, rows: Array, counts: Array) -> BoolArray:
    """Return the mask of each user's last `counts[user]` of `rows`, which are sorted by user."""
    users = dataset.user_indices[rows]
    row_mask = np.zeros(len(dataset), bool)
    row_mask[rows] = np.arange(len(rows)) >= np.bincount(users).cumsum()[users] - counts[users]
    return row_mask


def round_count_half_up(counts: Array) -> Array:
    """Round to integers, with a margin because a product such as 0.35 * 90 is just under 31.5."""
    return np.asarray(np.floor(counts + 0.5 + 1e-9))
