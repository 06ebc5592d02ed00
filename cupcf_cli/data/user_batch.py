"""The inputs of a fitted model: a batch of users, and the items to predict for them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cupcf_cli.data.history_set import HistorySet
from cupcf_cli.data.statistics import Statistics
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.kernels.arrays import group_by_key
from cupcf_cli.kernels.csr import (
    CSRMatrix,
    CSRPattern,
    build_indptr,
    create_empty_rows,
    expand_indptr,
    select_row_entries,
)
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray, IntArray
from cupcf_cli.parallel.cache import Cache


class UnfittedUsersError(ConfigError):
    """A model asked for the training indices of users whose histories it was not fitted on."""


@dataclass(frozen=True, eq=False)
class UserBatch:
    """Users with their histories. They may be in the training set, or new.

    Attributes:
        histories: The ratings that these users are scored from: the training set, or a `HistorySet`.
        indices: Each user's index in `histories`.
    """

    histories: TrainingSet
    indices: IndexArray
    cached: Cache = field(default_factory=Cache, init=False, repr=False)

    @classmethod
    def from_histories(cls, train: TrainingSet, histories: TrainingSet, indices: IndexArray) -> UserBatch:
        """Create a batch of users of `train`, with their ratings in `histories` as input. That may be `train`."""
        if histories is train:
            return cls(train, indices)
        return cls(histories.cached("history set", lambda: HistorySet.from_histories(train, histories)), indices)

    @classmethod
    def from_new_users(cls, train: TrainingSet, ratings: CSRMatrix) -> UserBatch:
        """Create a batch of users who are not in `train`, from a row of ratings each, with the latest last."""
        histories = HistorySet.from_new_users(train, ratings)
        return cls(histories, np.arange(histories.n_users, dtype=np.uint32))

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: slice | Array) -> UserBatch:
        return type(self)(self.histories, np.ascontiguousarray(self.indices[rows]))

    @property
    def is_fitted(self) -> bool:
        """Whether the histories are exactly the ratings that the model was fitted on."""
        return not isinstance(self.histories, HistorySet)

    @property
    def is_anonymous(self) -> bool:
        """Whether these users have no index in the training set."""
        return isinstance(self.histories, HistorySet) and self.histories.is_anonymous

    @property
    def train(self) -> TrainingSet:
        """The training set that the model was fitted on."""
        return self.histories.train if isinstance(self.histories, HistorySet) else self.histories

    @property
    def history_sizes(self) -> FloatArray:
        """Each user's number of ratings."""
        return self.histories.user.size.take(self.indices)

    @property
    def ratings(self) -> CSRMatrix:
        """A row of ratings for each user, sorted by item."""
        histories = self.histories
        return self.cached("ratings", lambda: histories.by_user.with_values(histories.values).take(self.indices))

    @property
    def excluded_items(self) -> CSRMatrix:
        """The items that each user's list must not contain: their own, unless repeats are allowed."""
        return create_empty_rows(len(self)) if self.train.allows_repeats else self.ratings

    @property
    def chronological_ratings(self) -> CSRMatrix:
        """A row of ratings for each user, from the earliest to the latest. An item recurs if it was revisited."""
        return self.cached("by time", lambda: self.histories.chronological_ratings.take(self.indices))

    @property
    def matrix(self) -> Any:
        """The ratings as a `scipy.sparse.csr_matrix`, with a row for each user and a column for each item."""
        return self.ratings.to_scipy(self.histories.n_items)

    @property
    def sequences(self) -> list[IntArray]:
        """For each user, an array of their items from the earliest to the latest."""
        return self.chronological_ratings.split_indices()

    @property
    def codes(self) -> IndexArray:
        """The users' rows in `train.matrix`, for a model with parameters for each training user."""
        if self.is_fitted:
            return self.indices
        if self.is_anonymous:
            raise UnfittedUsersError("reads users.codes, so it cannot score new users. Add them to the data.")
        raise UnfittedUsersError(
            t"reads users.codes, so it cannot score ratings outside its training set, as held-out users and "
            t"{Parameter('refit', False)} require. Read users.matrix or users.sequences in score()."
        )

    @property
    def training_indices(self) -> IndexArray:
        """Each user's index in the training set. New users get an index that is out of range."""
        return np.full_like(self.indices, np.iinfo(np.uint32).max) if self.is_anonymous else self.indices

    def get_history_statistics(self, gather: Callable[[Array], Array]) -> Statistics:
        """Return the statistics that `gather` selects from arrays with an entry for each user of `histories`."""
        return Statistics(self.histories.user, gather, self.histories.compute_feature)

    def get_training_statistics(self, gather: Callable[[Array], Array]) -> Statistics:
        """Return the statistics that `gather` selects from arrays with an entry for each user of `train`."""
        return Statistics(self.train.user, gather, self.train.compute_feature)


class Queries(NamedTuple):
    """The items to predict for each user of a batch: those of user r are `items[indptr[r]:indptr[r + 1]]`."""

    indptr: IntArray
    items: IndexArray
    timestamps: FloatArray | None = None
    """When each item was rated, if that is known."""

    @classmethod
    def from_pairs(
        cls, users: IndexArray, items: IndexArray, user_count: int
    ) -> tuple[IndexArray, Queries, IndexArray]:
        """Group pairs by user. Return the distinct users, their queries, and each query's index among the pairs."""
        order, indptr = group_by_key(users, user_count)
        query_counts = np.diff(indptr)
        distinct_users = np.flatnonzero(query_counts).astype(np.uint32)
        return distinct_users, cls(build_indptr(query_counts[distinct_users]), items.take(order)), order

    @classmethod
    def from_matrix(cls, items: IndexArray) -> Queries:
        """Create the queries from a matrix with a row of items for each user."""
        return cls(np.arange(len(items) + 1) * items.shape[1], np.ascontiguousarray(items).ravel())

    @property
    def row_indices(self) -> IndexArray:
        """The user of each query, as an index into the batch."""
        return expand_indptr(self.indptr)

    @property
    def pattern(self) -> CSRPattern:
        """The queries without their timestamps, as kernels take them."""
        return CSRPattern(self.indptr, self.items)

    def take(self, rows: Array) -> tuple[Queries, IntArray]:
        """Return the queries of the users in `rows`, and their indices among these queries."""
        indptr, entries = select_row_entries(self.indptr, rows)
        timestamps = None if self.timestamps is None else self.timestamps[entries]
        return Queries(indptr, self.items[entries], timestamps), entries
