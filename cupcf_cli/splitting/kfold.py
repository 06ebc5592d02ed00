"""K-fold cross-validation over rows."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from cupcf_cli.config.schema import Config
from cupcf_cli.data.dataset import Dataset
from cupcf_cli.errors import DataError, Parameter
from cupcf_cli.kernels.types import Array, BoolArray
from cupcf_cli.splitting.base import PreparedData, Split, Splitter
from cupcf_cli.text.formatting import format_count

MAX_RUNS_PER_ID = 1.05
"""Rows count as sorted by user or by item if each id starts about one run of consecutive rows."""


@dataclass(frozen=True, kw_only=True)
class KFoldSplitter(Splitter):
    """Create the folds of scikit-learn's and Surprise's shuffled `KFold` for the same seed."""

    name = "shuffled"
    is_random = True
    config_keys = ("folds",)
    fold_count: int = 5

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(seed=config.training.seeds[0], fold_count=config.split.folds)

    @property
    def split_count(self) -> int:
        return self.fold_count

    def create_split(self, dataset: Dataset, split_index: int, row_mask: BoolArray) -> Split:
        return Split.from_test_mask(row_mask, select_fold(row_mask, self.fold_count, split_index, self.seed, "rating"))

    def describe(self, data: PreparedData) -> str:
        return f"{self.fold_count}-fold cross-validation"


@dataclass(frozen=True, kw_only=True)
class SequentialKFoldSplitter(Splitter):
    """Test consecutive blocks of rows. On ML-100k these are the official splits u1 to u5."""

    name = "official"
    config_keys = ("folds", "unknown_users")
    fold_count: int = 5
    allows_unknown_users: bool = False

    @classmethod
    def from_config(cls, config: Config) -> Self:
        split = config.split
        return cls(seed=config.training.seeds[0], fold_count=split.folds, allows_unknown_users=split.unknown_users)

    @property
    def split_count(self) -> int:
        return self.fold_count

    def create_split(self, dataset: Dataset, split_index: int, row_mask: BoolArray) -> Split:
        if not self.allows_unknown_users:
            _validate_unsorted("user", dataset.user_indices, len(dataset.user_ids))
            _validate_unsorted("item", dataset.item_indices, len(dataset.item_ids))
        return Split.from_test_mask(row_mask, select_fold(row_mask, self.fold_count, split_index, None, "rating"))

    def describe(self, data: PreparedData) -> str:
        return f"{self.fold_count} folds in file order"


def _validate_unsorted(role: str, indices: Array, id_count: int) -> None:
    if np.count_nonzero(np.diff(indices)) < MAX_RUNS_PER_ID * id_count:
        raise DataError(
            t"The data is sorted by {role}, so consecutive blocks would test only {role}s without training rows. "
            t"Use {Parameter('split', 'shuffled')}."
        )


def select_fold(element_mask: BoolArray, fold_count: int, fold_index: int, seed: int | None, noun: str) -> BoolArray:
    """Select one of `KFold`'s folds among the elements in `element_mask`. With `seed=None` they are not shuffled."""
    element_count = int(np.count_nonzero(element_mask))
    if element_count < fold_count:
        raise DataError(
            t"{format_count(element_count, noun)} cannot fill {fold_count} folds. Lower {Parameter('folds')}."
        )
    fold_mask = np.zeros(len(element_mask), bool)
    fold_mask[element_mask] = _assign_folds(element_count, fold_count, seed) == fold_index
    return fold_mask


@lru_cache(1)
def _assign_folds(element_count: int, fold_count: int, seed: int | None) -> Array:
    order = np.arange(element_count) if seed is None else np.random.RandomState(seed).permutation(element_count)
    fold_indices = np.empty(element_count, np.uint16)
    for fold_index, elements in enumerate(np.array_split(order, fold_count)):
        fold_indices[elements] = fold_index
    return fold_indices
