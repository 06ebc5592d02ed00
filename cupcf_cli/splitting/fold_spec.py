"""A small, picklable description of one fold, from which any process can recreate its split."""

from dataclasses import dataclass

import numpy as np

from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.repeats import count_interactions, select_interactions, select_same_pairs
from cupcf_cli.errors import DataError
from cupcf_cli.kernels.types import BoolArray
from cupcf_cli.splitting.base import Labels, PreparedData, RandomHoldoutSplitter, Split, Splitter
from cupcf_cli.splitting.known_users import select_known_rows
from cupcf_cli.splitting.leave_one_out import LeaveOneOutSplitter

SEED_STRIDE = 0x9E3779B9
"""2³² divided by the golden ratio. Its multiples spread evenly, so the folds of nearby seeds share no model seed."""
SUBSAMPLE_STREAM = 3


@dataclass(frozen=True)
class FoldSpec:
    """One split of a splitter, and how its training rows are used.

    Attributes:
        split_index: The zero-based index of the split, or None to train on all rows.
        train_fraction: The fraction of the training rows that is kept.
        refit: Whether the tested models are also fitted on the validation rows. Otherwise those are only input.
        is_validation: Whether the validation rows are tested, in place of the test rows.
        labels: What identifies the fold's results.
    """

    splitter: Splitter
    split_index: int | None = None
    train_fraction: float = 1.0
    refit: bool = True
    is_validation: bool = False
    labels: Labels = frozendict()

    @property
    def model_seed(self) -> int:
        """The seed of every model that sets none. Folds differ in it, so that they are independent fits."""
        return (self.splitter.seed + (self.split_index or 0) * SEED_STRIDE) % 2**32

    def create_split(self, data: PreparedData) -> Split:
        """Create the fold's row masks. The training rows of a test split include the validation rows."""
        dataset = data.dataset
        if self.split_index is None:
            split = Split.from_test_mask(dataset.select_all(), np.zeros(len(dataset), bool))
        else:
            split = data.create_split(self.splitter, self.split_index)
        if self.train_fraction < 1:
            split = split._replace(train_mask=self._subsample_rows(dataset, split.train_mask))
        return self.create_validation_split(dataset, split.train_mask) if self.is_validation else split

    def create_validation_split(self, dataset: Dataset, train_mask: BoolArray) -> Split:
        """Use the validation splitter. If that tests no user with a history, as with tied dates, use a simpler one."""
        if count_interactions(dataset, train_mask) < 2:
            raise DataError("Tuning and learned blends need at least 2 training ratings.")
        seed = self.splitter.seed
        for splitter in (self.splitter.get_validation_splitter(dataset), LeaveOneOutSplitter(seed=seed)):
            split = splitter.select_targets(dataset, splitter.split_rows(dataset, 0, train_mask))
            if split.train_mask.any() and select_known_rows(dataset.user_indices, split).any():
                return split
        splitter = RandomHoldoutSplitter(seed=seed)
        return splitter.select_targets(dataset, splitter.split_rows(dataset, 0, train_mask))

    def _subsample_rows(self, dataset: Dataset, row_mask: BoolArray) -> BoolArray:
        """Sample pairs. One permutation serves every fraction, so a smaller sample is a subset of each larger one."""
        rows = np.flatnonzero(select_interactions(dataset, row_mask))
        rows = np.random.RandomState([self.splitter.seed, SUBSAMPLE_STREAM]).permutation(rows)
        sample_mask = np.zeros(len(row_mask), bool)
        sample_mask[rows[: max(1, round(self.train_fraction * len(rows)))]] = True
        return row_mask & select_same_pairs(dataset, sample_mask)
