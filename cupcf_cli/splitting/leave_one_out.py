"""Leave-one-out: test one row of each user."""

from dataclasses import dataclass

import numpy as np

from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.row_order import sort_rows_by_user
from cupcf_cli.kernels.types import BoolArray
from cupcf_cli.splitting.base import PreparedData, Split, Splitter
from cupcf_cli.splitting.per_user import select_last_rows


@dataclass(frozen=True, kw_only=True)
class LeaveOneOutSplitter(Splitter):
    """Test each user's latest row, or a random one without timestamps. A user's only row stays in training."""

    name = "leave-one-out"
    is_per_user = True
    is_random = True
    validation_rule = "one training rating of each user, picked as the test rating was"
    use_timestamps: bool = True

    def is_temporal(self, dataset: Dataset) -> bool:
        return self.use_timestamps and dataset.timestamps is not None

    def create_split(self, dataset: Dataset, split_index: int, row_mask: BoolArray) -> Split:
        rows = sort_rows_by_user(dataset, row_mask, self.seed, self.use_timestamps)
        test_counts = np.bincount(dataset.user_indices[rows]) > 1
        return Split.from_test_mask(row_mask, select_last_rows(dataset, rows, test_counts))

    def get_validation_splitter(self, dataset: Dataset) -> Splitter:
        return self

    def describe(self, data: PreparedData) -> str:
        dataset = data.dataset
        if not self.is_temporal(dataset):
            selection = "a random"
        else:
            selection = "the last" if dataset.has_positional_timestamps else "the latest"
        return f"{selection} {'item' if dataset.implicit else 'rating'} of each user left out"
