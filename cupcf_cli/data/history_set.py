"""User histories that a fitted model gets as input, but was not trained on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cupcf_cli.data.statistics import RatingSummary, Statistics
from cupcf_cli.data.tracing import TracedFunction
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.errors import DataError
from cupcf_cli.kernels.arrays import encode_pairs
from cupcf_cli.kernels.csr import CSRMatrix, expand_indptr
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray, IntArray


@dataclass(eq=False, kw_only=True)
class HistorySet(TrainingSet):
    """The histories of some users. The items keep their statistics, features and biases from `train`.

    It is the storage behind a `UserBatch`, which is what models are given.
    """

    train: TrainingSet
    new_user_ratings: CSRMatrix | None = None
    """For users who are not in `train`: their ratings, latest last. Otherwise users have their indices in `train`."""

    @classmethod
    def from_new_users(cls, train: TrainingSet, ratings: CSRMatrix) -> HistorySet:
        """Create users who are not in `train`, from a row of ratings each, with the latest last. Items may recur."""
        users = expand_indptr(ratings.indptr)
        _, reversed_entries = np.unique(encode_pairs(users, ratings.indices)[::-1], return_index=True)
        entries = len(users) - 1 - reversed_entries
        rows = users[entries], ratings.indices[entries], ratings.data[entries]
        entities = train.entities[0]._replace(ids=()), train.entities[1]
        return cls._from_rows(train, *rows, len(ratings.indptr) - 1, entities=entities, new_user_ratings=ratings)

    @classmethod
    def from_histories(cls, train: TrainingSet, histories: TrainingSet) -> HistorySet:
        """Create the users of `train` with their ratings in `histories`."""
        rows = histories.users, histories.items, histories.values
        return cls._from_rows(
            train, *rows, train.n_users, times=histories.times, entities=train.entities, _row_order=histories._row_order
        )

    @classmethod
    def _from_rows(
        cls,
        train: TrainingSet,
        users: IndexArray,
        items: IndexArray,
        values: FloatArray,
        user_count: int,
        **kwargs: Any,
    ) -> HistorySet:
        summary = RatingSummary.from_ratings(users, values, user_count, train.mean)
        return cls(
            users, items, values, summary, train.item, train.mean, train.scale, train.implicit, train=train, **kwargs
        )

    @property
    def is_anonymous(self) -> bool:
        """Whether these users have no index in `train`."""
        return self.new_user_ratings is not None

    @property
    def chronological_ratings(self) -> CSRMatrix:
        return super().chronological_ratings if self.new_user_ratings is None else self.new_user_ratings

    def _encode_events(self) -> IntArray:
        if self.new_user_ratings is None:
            return super()._encode_events()
        return encode_pairs(expand_indptr(self.new_user_ratings.indptr), self.new_user_ratings.indices)

    @property
    def rater_count(self) -> int:
        return self.train.population

    def require_timestamps(self) -> FloatArray:
        if self.is_anonymous:
            raise DataError("A formula uses timestamps, which a new user's ratings lack. Add that user to the data.")
        return super().require_timestamps()

    def get_statistics(self, role: str, indices: IndexArray) -> Statistics:
        if role == "item":
            return self.train.get_statistics(role, indices)
        return super().get_statistics(role, indices)

    def _fit_biases(self) -> tuple[FloatArray, FloatArray]:
        _, item_biases = self.train.biases
        return self._fit_user_biases(self.values - self.mean, item_biases), item_biases

    def _evaluate_feature(self, feature: TracedFunction) -> Array:
        """Compute a feature of each user, from the training ratings and that user's history alone.

        It is evaluated for half of the users at a time if adding their histories changes no other user's feature,
        and otherwise for one user at a time.
        """
        training_values = self.train.compute_feature(feature)
        offset = self.train.n_users if self.is_anonymous else 0
        if self.is_anonymous:
            users = np.arange(self.n_users)
            user_values = np.empty((self.n_users, *training_values.shape[1:]), training_values.dtype)
        else:
            users = np.flatnonzero(self.user.size)
            user_values = training_values.copy()
        for half in np.array_split(users, min(2, len(users))):
            values = np.asarray(feature(self._extend_training_set(half, offset)))
            user_values[half] = values[offset + half]
            other_users = np.setdiff1d(np.flatnonzero(self.train.user.size), offset + half)
            equal_nan = values.dtype.kind == "f"
            if len(half) > 1 and not np.array_equal(values[other_users], training_values[other_users], equal_nan):
                for single_user in half[:, None]:
                    values = np.asarray(feature(self._extend_training_set(single_user, offset)))
                    user_values[single_user] = values[offset + single_user]
        return user_values

    def _extend_training_set(self, user_indices: Array, offset: int) -> TrainingSet:
        """Return `train` with the histories of some users as its rows `offset + user_indices`."""
        train = self.train
        keep_mask = ~np.isin(train.users, offset + user_indices)
        add_mask = np.isin(self.users, user_indices)
        users = np.append(train.users[keep_mask], self.users[add_mask] + np.uint32(offset))
        order = np.argsort(users, kind="stable")

        def merge_column(training_column: Array, history_column: Array) -> Array:
            return np.append(training_column[keep_mask], history_column[add_mask]).take(order)

        times = None if train.times is None or self.times is None else merge_column(train.times, self.times)
        items = merge_column(train.items, self.items)
        values = merge_column(train.values, self.values)
        shape = offset + self.n_users, train.n_items
        extended_set = TrainingSet.from_sorted_rows(
            users[order],
            items,
            values,
            shape,
            train.scale,
            train.implicit,
            times,
            train.entities,
        )
        extended_set.base_set = train
        return extended_set
