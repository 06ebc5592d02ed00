"""Item cold start: test items on which no model is trained."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cupcf_cli.config.schema import Config
from cupcf_cli.data.dataset import Dataset
from cupcf_cli.kernels.types import BoolArray
from cupcf_cli.splitting.base import PreparedData, Split, Splitter
from cupcf_cli.splitting.held_out_users import shuffle_entities
from cupcf_cli.splitting.known_users import has_only_new_items

ITEM_STREAM = 7


@dataclass(frozen=True, kw_only=True)
class HeldOutItemsSplitter(Splitter):
    """Test every row of a random fraction of the items. Lists are drawn from those items."""

    name = "held-out-items"
    config_keys = ("holdout",)
    is_random = True
    validation_rule = "the ratings of the same fraction of the training items"
    test_fraction: float = 0.2

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(seed=config.training.seeds[0], test_fraction=config.split.holdout)

    def has_new_items(self, dataset: Dataset, split: Split) -> bool:
        return has_only_new_items(dataset, split)

    def create_split(self, dataset: Dataset, split_index: int, row_mask: BoolArray) -> Split:
        items = shuffle_entities(dataset.item_indices, row_mask, [self.seed, ITEM_STREAM])
        test_items = items[: max(round(self.test_fraction * len(items)), 1)]
        return Split.from_test_mask(row_mask, row_mask & np.isin(dataset.item_indices, test_items))

    def get_validation_splitter(self, dataset: Dataset) -> Splitter:
        return self

    def describe(self, data: PreparedData) -> str:
        return f"a random {100 * self.test_fraction:.3g}% of the items held out as the candidates"
