"""The cold-start protocol "given N", in which test users keep only N training ratings."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cupcf_cli.config.schema import Config
from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.row_order import sort_rows_by_user
from cupcf_cli.errors import ConfigError, DataError, Parameter
from cupcf_cli.kernels.csr import build_indptr
from cupcf_cli.kernels.types import BoolArray
from cupcf_cli.splitting.base import Labels, PreparedData, Split, Splitter
from cupcf_cli.splitting.kfold import KFoldSplitter, select_fold


@dataclass(frozen=True, kw_only=True)
class GivenNSplitter(Splitter):
    """Divide the users into folds. A fold's users keep N random ratings, and are tested on the rest.

    Attributes:
        given_counts: Every N of the run, where None means ordinary cross-validation. Each N tests the same users:
            those with more ratings than the largest.
        given_count: The N of this variant.
    """

    name = "given"
    is_random = True
    fixes_history_size = True
    config_keys = ("folds", "given")
    implied_by = ("given",)
    fold_count: int = 5
    given_counts: tuple[int | None, ...] = ()
    given_count: int = 0

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(seed=config.training.seeds[0], fold_count=config.split.folds, given_counts=config.split.given)

    @property
    def split_count(self) -> int:
        return self.fold_count

    def expand_variants(self) -> list[tuple[Splitter, Labels]]:
        if not self.given_counts:
            raise ConfigError(t"The split 'given' needs the number of ratings to keep, as in {Parameter('given', 5)}.")
        variants: list[tuple[Splitter, Labels]] = []
        for count in self.given_counts:
            if count is None:
                variants.append((KFoldSplitter(fold_count=self.fold_count, seed=self.seed), frozendict(given="all")))
            else:
                variants.append((replace(self, given_count=count), frozendict(given=count)))
        return variants

    def create_split(self, dataset: Dataset, split_index: int, row_mask: BoolArray) -> Split:
        rows = sort_rows_by_user(dataset, row_mask, self.seed, use_timestamps=False)
        users = dataset.user_indices[rows]
        row_counts = np.bincount(users, minlength=len(dataset.user_ids))
        max_given_count = max(count for count in self.given_counts if count is not None)
        is_eligible = row_counts > max_given_count
        if is_eligible.sum() < self.fold_count:
            raise DataError(
                t"Fewer than {self.fold_count} users have over {max_given_count} ratings. "
                t"Lower {Parameter('given')} or {Parameter('folds')}."
            )
        is_test_user = select_fold(is_eligible, self.fold_count, split_index, self.seed, "user")
        indices_in_profile = np.arange(len(rows)) - build_indptr(row_counts)[users]
        test_mask = np.zeros(len(dataset), bool)
        test_mask[rows] = is_test_user[users] & (indices_in_profile >= self.given_count)
        return Split.from_test_mask(row_mask, test_mask)

    def describe(self, data: PreparedData) -> str:
        return f"given {self.given_count}, {self.fold_count} folds of users"
