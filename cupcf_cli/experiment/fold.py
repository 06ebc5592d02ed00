"""The data and the fitted models of one fold."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from cupcf_cli.data.row_order import RowOrder
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.evaluation.test_set import TestSet
from cupcf_cli.kernels.types import IndexArray
from cupcf_cli.models.model_cache import Catalog, ModelCache
from cupcf_cli.splitting.base import PreparedData
from cupcf_cli.splitting.fold_spec import FoldSpec
from cupcf_cli.splitting.known_users import select_sharing_rows


class Fold:
    """The state that a fold's work items share. A Dask worker rebuilds it from `data` and `spec`.

    Attributes:
        train: The rows that models are fitted on.
        full_train: Those rows and the validation rows. It is `train` itself, unless `spec.refit` is false.
        histories: The rows that models get as input. It is `full_train`, unless the split has history rows.
        models: The models fitted on `train` so far.
    """

    def __init__(self, data: PreparedData, spec: FoldSpec, models: ModelCache | None = None) -> None:
        """Build the fold. `models` is an existing cache for the same training rows, if there is one."""
        self.data = data
        self.spec = spec
        self.split = spec.create_split(data)
        train_mask = self.split.train_mask
        build_training_set = partial(TrainingSet.from_dataset, data.dataset, seed=spec.splitter.seed)
        if spec.refit or spec.is_validation:
            self.models = models or ModelCache(build_training_set(train_mask))
            self.full_train = self.models.train
        else:
            validation_split = spec.create_validation_split(data.dataset, train_mask)
            self.models = models or ModelCache(build_training_set(validation_split.train_mask))
            self.full_train = build_training_set(train_mask)
        self.train = self.models.train
        self.histories = self._build_histories()
        self._has_new_items = spec.splitter.has_new_items(data.dataset, self.split)

    @cached_property
    def test(self) -> TestSet:
        """The rows that are predicted."""
        test = TestSet.from_dataset(self.data.dataset, self.split.test_mask, self.full_train, self.histories)
        return replace(test, has_new_items=self._has_new_items)

    @cached_property
    def catalog(self) -> Catalog:
        """The items that lists are drawn from: the training items by popularity, or new items in a seeded order."""
        if not self._has_new_items:
            return Catalog(self.train.items_by_popularity, self.train.tie_order)
        test_rows = RowOrder(self.data.dataset, self.split.test_mask, self.spec.splitter.seed)
        tie_order = test_rows.draw_tie_order(self.train.n_items)
        candidate_mask = self.test.candidate_mask
        items = tie_order.sort_descending(candidate_mask * 1.0)[: candidate_mask.sum()]
        return Catalog(items, tie_order, test_rows.draw_user_seeds(self.train.n_users))

    def get_users(self, user_indices: IndexArray) -> UserBatch:
        """Return these users with their histories."""
        return UserBatch.from_histories(self.train, self.histories, user_indices)

    def _build_histories(self) -> TrainingSet:
        """Collect the test users' training rows and then their history rows, which is their order in split files."""
        dataset = self.data.dataset
        split = self.split
        if not (split.history_mask.any() and split.test_mask.any()):
            return self.full_train
        test_user_mask = select_sharing_rows(dataset.user_indices, split.test_mask)
        rows = np.concatenate(
            [np.flatnonzero(mask & test_user_mask) for mask in (split.train_mask, split.history_mask)]
        )
        if not len(rows):
            return self.full_train
        return TrainingSet.from_dataset(dataset.select_rows(rows), seed=self.spec.splitter.seed)
