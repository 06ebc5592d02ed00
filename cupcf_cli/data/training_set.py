"""The ratings that a method is fitted on, indexed by user and by item, with their statistics."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from cupcf_cli.config.schema import DEFAULT_SEED
from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.repeats import select_interactions
from cupcf_cli.data.row_order import RowOrder
from cupcf_cli.data.scale import Scale
from cupcf_cli.data.side_information import Entities, find_other_ids
from cupcf_cli.data.statistics import Feature, RatingSummary, Statistics
from cupcf_cli.data.tracing import TracedFunction, trace_function
from cupcf_cli.errors import DataError
from cupcf_cli.kernels.arrays import encode_pairs, group_by_key, make_read_only, sum_by_key
from cupcf_cli.kernels.csr import CSRMatrix, CSRPattern
from cupcf_cli.kernels.top_k import TieOrder
from cupcf_cli.kernels.types import Array, BoolArray, FloatArray, IndexArray, IntArray
from cupcf_cli.parallel.cache import Cache

BIAS_ITERATION_COUNT = 10
USER_BIAS_PENALTY = 5.0
ITEM_BIAS_PENALTY = 3.0
MAX_TRACED_CACHE_BYTES = 1 << 30
"""The memory limit for cached results of traced functions. Further results are recomputed on each use."""


@dataclass(eq=False)
class TrainingSet:
    """Training ratings, sorted by user and then by item.

    Users and items are indexed from 0. The last user and the last item have no ratings, and represent any id that is
    not in the data. Users and items whose ratings are all in the test set have none either, and nor have the
    users who occur only in trust links, who follow the data's users.

    Attributes:
        users: The user index of each rating.
        items: The item index of each rating.
        values: The ratings, or ones if the data is implicit.
        user: Each user's `size`, `mean` and `std`.
        item: Each item's `size`, `mean` and `std`.
        mean: The mean of all ratings.
        scale: The declared scale, or else the range of these ratings.
        implicit: Whether the data has interactions without ratings.
        times: The timestamp of each rating, if the data has timestamps.
        entities: The ids and the side information of the users, and of the items.
        allows_repeats: Whether lists may contain the user's own items.
        base_set: For a training set to which some users' histories were added, the one without them.
    """

    users: IndexArray
    items: IndexArray
    values: FloatArray
    user: RatingSummary
    item: RatingSummary
    mean: float
    scale: Scale
    implicit: bool = False
    times: FloatArray | None = None
    entities: tuple[Entities, Entities] = field(default=(Entities(), Entities()), repr=False)
    allows_repeats: bool = False
    base_set: TrainingSet | None = field(default=None, repr=False)
    _row_order: RowOrder | None = field(default=None, repr=False)
    """This references the whole data set, including the test rows, so plug-ins must not see it."""
    cached: Cache = field(default_factory=Cache, init=False, repr=False)
    """`cached(key, compute)` memoizes a value for these ratings. `key` must include everything else it depends on."""
    _traced_cache_bytes: int = field(default=0, init=False, repr=False)

    @classmethod
    def from_dataset(cls, dataset: Dataset, row_mask: BoolArray | None = None, seed: int = DEFAULT_SEED) -> TrainingSet:
        """Create a training set from rows of a data set.

        Args:
            dataset: The data set, whose user and item indices are kept.
            row_mask: The training rows, by default all. A repeated pair is one rating, and several steps of a sequence.
            seed: The seed that breaks ties between equal scores and between equal timestamps.

        Returns:
            The training set of those rows.
        """
        if row_mask is None:
            row_mask = dataset.select_all()
        rows = dataset.pair_order[select_interactions(dataset, row_mask)[dataset.pair_order]]
        values = dataset.ratings.take(rows)
        user_ids = dataset.user_ids
        if relay_ids := find_other_ids(user_ids, [dataset.trust]):
            user_ids = [*user_ids, "", *relay_ids]  # `Dataset.get_indices` gives an unknown id the index of "".
        users = Entities(user_ids, dataset.user_features, dataset.trust)
        items = Entities(dataset.item_ids, dataset.item_features)
        train = cls.from_sorted_rows(
            dataset.user_indices.take(rows),
            dataset.item_indices.take(rows),
            values,
            shape=(len(users.ids) + 1, len(items.ids) + 1),
            # An undeclared scale is a statistic like any other, so test ratings must not affect it.
            scale=dataset.declared_scale or Scale.from_ratings(values),
            implicit=dataset.implicit,
            times=None if dataset.global_timestamps is None else dataset.global_timestamps.take(rows),
            entities=(users, items),
        )
        return replace(train, allows_repeats=dataset.allows_repeats, _row_order=RowOrder(dataset, row_mask, seed))

    @classmethod
    def from_sorted_rows(
        cls,
        users: IndexArray,
        items: IndexArray,
        values: FloatArray,
        shape: tuple[int, int],
        scale: Scale,
        implicit: bool,
        times: FloatArray | None,
        entities: tuple[Entities, Entities],
    ) -> TrainingSet:
        """Create a training set from ratings that are sorted by user and then by item, in a matrix of `shape`."""
        user_count, item_count = shape
        mean = float(values.mean())
        user_summary = RatingSummary.from_ratings(users, values, user_count, mean)
        item_summary = RatingSummary.from_ratings(items, values, item_count, mean)
        return cls(users, items, values, user_summary, item_summary, mean, scale, implicit, times, entities)

    @property
    def n_users(self) -> int:
        """The number of user indices, including users without ratings."""
        return len(self.user.size)

    @property
    def n_items(self) -> int:
        """The number of item indices, including items without ratings."""
        return len(self.item.size)

    @property
    def user_ids(self) -> Array:
        """Each user's id as text. It is "" for the unknown user, and for a new user."""
        return self.cached("user ids", lambda: _pad_ids(self.entities[0], self.n_users))

    @property
    def item_ids(self) -> Array:
        """Each item's id as text. It is "" for the unknown item."""
        return self.cached("item ids", lambda: _pad_ids(self.entities[1], self.n_items))

    @property
    def user_features(self) -> Any:
        """A read-only `scipy.sparse.csr_array` with a row for each user, or None. Missing features are zeros."""
        table = self.entities[0].features
        return self.cached("user features", lambda: table and table.to_matrix(self.user_ids.tolist()))

    @property
    def item_features(self) -> Any:
        """A read-only `scipy.sparse.csr_array` with a row for each item, or None. Missing features are zeros."""
        table = self.entities[1].features
        return self.cached("item features", lambda: table and table.to_matrix(self.item_ids.tolist()))

    def get_user_feature(self, name: str) -> FloatArray | None:
        """Return one column of the user features without standardizing or encoding it.

        Args:
            name: The column's name in lower case, such as "age".

        Returns:
            Each user's number or category index, with NaN where it is missing. None if there is no such column.
        """
        table = self.entities[0].features
        return None if table is None else table.gather_values(name, self.user_ids.tolist())

    @property
    def trust(self) -> Any:
        """A read-only users × users `scipy.sparse.csr_array` of the row's trust in the column, or None."""
        graph = self.entities[0].trust
        return self.cached("trust", lambda: graph and graph.to_matrix(self.user_ids.tolist()))

    @property
    def population(self) -> int:
        """The number of users who have a rating."""
        return self.cached("population", lambda: int(np.count_nonzero(self.user.size)))

    @property
    def rater_count(self) -> int:
        """The number of users whose ratings the item statistics include. A `HistorySet` omits its added users."""
        return self.population

    @property
    def catalogue_size(self) -> int:
        """The number of items that have a rating."""
        return self.cached("catalogue size", lambda: int(np.count_nonzero(self.item.size)))

    @property
    def by_user(self) -> CSRPattern:
        """Each user's items, in ascending order. The entries are in the order of `values`."""

        def build_pattern() -> CSRPattern:
            return CSRPattern(np.searchsorted(self.users, np.arange(self.n_users + 1, dtype=np.uint32)), self.items)

        return self.cached("by user", build_pattern)

    @property
    def by_item(self) -> CSRPattern:
        """Each item's raters, in ascending order."""
        order, indptr = self._group_by_item()
        return self.cached("by item", lambda: CSRPattern(indptr, self.users.take(order)))

    @property
    def rating_indices_by_item(self) -> IndexArray:
        """For each entry of `by_item`, its index in `values`."""
        order, _ = self._group_by_item()
        return order

    def _group_by_item(self) -> tuple[IndexArray, IntArray]:
        return self.cached("item order", lambda: group_by_key(self.items, self.n_items))

    @property
    def chronological_ratings(self) -> CSRMatrix:
        """Each user's ratings and revisits, with the latest last. Equal timestamps are in a seeded order."""
        return self.cached("by time", partial(self._require_row_order().sort_by_time, self.n_users))

    @property
    def event_counts(self) -> Array:
        """For each rating, how often its user had its item."""
        _, counts = self.cached("event counts", lambda: np.unique(self._encode_events(), return_counts=True))
        return counts

    def _encode_events(self) -> IntArray:
        """Return the encoded pair of every training row, with revisits."""
        order = self._require_row_order()
        return encode_pairs(order.dataset.user_indices[order.row_mask], order.dataset.item_indices[order.row_mask])

    @property
    def sequences(self) -> list[IntArray]:
        """For each user, a new array of their items from the earliest to the latest."""
        return self.chronological_ratings.split_indices()

    @property
    def seed(self) -> int:
        """The seed that breaks ties."""
        return self._require_row_order().seed

    @property
    def tie_order(self) -> TieOrder:
        """The seeded order of items with equal scores in a list."""
        return self.cached("tie order", partial(self._require_row_order().draw_tie_order, self.n_items))

    def _require_row_order(self) -> RowOrder:
        if self._row_order is None:
            raise DataError("A formula uses the order of the ratings, which is available only for training users.")
        return self._row_order

    @property
    def matrix(self) -> Any:
        """A copy of the ratings as a users × items `scipy.sparse.csr_matrix`."""
        return self.by_user.with_values(self.values).to_scipy(self.n_items)

    @property
    def transposed(self) -> TrainingSet:
        """The same ratings, with users and items swapped."""

        def build_transpose() -> TrainingSet:
            return _TransposedTrainingSet(
                users=self.items.take(self.rating_indices_by_item),
                items=self.by_item.indices,
                values=self.values.take(self.rating_indices_by_item),
                user=self.item,
                item=self.user,
                mean=self.mean,
                scale=self.scale,
                implicit=self.implicit,
                times=None if self.times is None else self.times.take(self.rating_indices_by_item),
                entities=(self.entities[1], self.entities[0]),
                # This copy shares the arrays but not the cache. A reference to self would form a cycle, which keeps
                # a finished fold in memory.
                original=replace(self),
            )

        return self.cached("transposed", build_transpose)

    @property
    def items_by_popularity(self) -> IndexArray:
        """The items that have a rating, most rated first, with equal counts in the tie order."""
        return self.cached("popularity", lambda: self.tie_order.sort_descending(self.item.size)[: self.catalogue_size])

    @property
    def similarity_term_counts(self) -> FloatArray:
        """For each user, the number of (co-rated item, other user) terms in that user's similarities."""
        return self.cached("similarity costs", lambda: self.sum_by_user(self.item.size.take(self.items)))

    def sum_by_user(self, values: Array) -> FloatArray:
        """Sum `values` over each user's ratings.

        Args:
            values: An array with an entry for each rating, or a scalar.

        Returns:
            An array of `n_users` sums.
        """
        return self.by_user.with_values(np.broadcast_to(values, self.values.shape)).sum_rows()

    def sum_by_item(self, values: Array) -> FloatArray:
        """Sum `values` over each item's ratings.

        Args:
            values: An array with an entry for each rating, or a scalar.

        Returns:
            An array of `n_items` sums.
        """
        return sum_by_key(self.items, np.broadcast_to(values, self.values.shape), self.n_items)

    @property
    def biases(self) -> tuple[FloatArray, FloatArray]:
        """The user biases and the item biases around `mean`."""
        return self.cached("biases", self._fit_biases)

    def _fit_biases(self) -> tuple[FloatArray, FloatArray]:
        """Fit the biases by regularized alternating least squares."""
        deviations = self.values - self.mean
        user_biases = np.zeros(self.n_users)
        for _ in range(BIAS_ITERATION_COUNT):
            item_sums = self.sum_by_item(deviations - user_biases.take(self.users))
            item_biases = item_sums / (self.item.size + ITEM_BIAS_PENALTY)
            user_biases = self._fit_user_biases(deviations, item_biases)
        return user_biases, item_biases

    def _fit_user_biases(self, deviations: FloatArray, item_biases: FloatArray) -> FloatArray:
        return self.sum_by_user(deviations - item_biases.take(self.items)) / (self.user.size + USER_BIAS_PENALTY)

    def predict_baseline(self, users: IndexArray, items: IndexArray) -> FloatArray:
        """Return the mean plus the user's and the item's bias, for each pair."""
        user_biases, item_biases = self.biases
        return self.mean + user_biases.take(users) + item_biases.take(items)

    def clear_cache(self) -> None:
        """Release everything that has been computed from these ratings."""
        self.cached = Cache()
        self._traced_cache_bytes = 0

    def memoize_by_trace[T](self, purpose: Hashable, function: TracedFunction, compute: Callable[[], T]) -> T:
        """Return `compute()`, cached under `purpose` and the trace of `function` if it has one and memory permits."""
        key = purpose, function.key
        is_cache_full = self._traced_cache_bytes > MAX_TRACED_CACHE_BYTES
        if function.key is None or (is_cache_full and key not in self.cached.values):
            return compute()

        def compute_and_count_bytes() -> T:
            result = compute()
            self._traced_cache_bytes += getattr(result, "nbytes", 0)
            return result

        return self.cached(key, compute_and_count_bytes)

    def compute_feature(self, feature: Feature) -> Array:
        """Evaluate `feature` on these ratings, and return a read-only array."""
        traced_feature = trace_function(feature)
        return self.memoize_by_trace(
            "feature", traced_feature, lambda: make_read_only(self._evaluate_feature(traced_feature))
        )

    def _evaluate_feature(self, feature: TracedFunction) -> Array:
        return np.asarray(feature(self))

    def get_statistics(self, role: str, indices: IndexArray) -> Statistics:
        """Return the statistics of the users or items at `indices`. `role` is "user" or "item"."""
        summary = self.user if role == "user" else self.item
        return Statistics(summary, lambda values: values.take(indices, axis=0), self.compute_feature)

    def require_timestamps(self) -> FloatArray:
        """Return the timestamp of each rating. Raise DataError if there are none."""
        if self.times is None:
            raise DataError("A formula uses timestamps, and these ratings have none. Add a timestamp column.")
        return make_read_only(self.times)

    def get_traced_scale(self, function: TracedFunction) -> Scale:
        """Return the scale that a term or transform was traced with, including its method's option `star`."""
        scale: Scale = function.static_attributes.get("scale", self.scale)
        return scale

    def transform_ratings(self, transform: Callable[[Rated], FloatArray], by_item: bool = False) -> FloatArray:
        """Apply `transform` to the ratings. The result is in the order of the pattern `by_user`, or of `by_item`."""
        traced_transform = (
            transform if isinstance(transform, TracedFunction) else trace_function(transform, scale=self.scale)
        )

        def apply_transform() -> FloatArray:
            ratings = Rated(self, self.get_traced_scale(traced_transform))
            values = np.broadcast_to(traced_transform(ratings), self.values.shape).astype(np.float64)
            # Centering constant ratings leaves rounding errors near 1e-16, which a cosine would amplify to ±1.
            values[np.abs(values) < 1e-12 * max(abs(self.scale.low), abs(self.scale.high))] = 0
            return make_read_only(values.take(self.rating_indices_by_item) if by_item else values)

        return self.memoize_by_trace(("transformed", by_item), traced_transform, apply_transform)


def _pad_ids(entities: Entities, count: int) -> Array:
    return make_read_only(np.array([*entities.ids, *[""] * (count - len(entities.ids))], object))


@dataclass(eq=False, kw_only=True)
class _TransposedTrainingSet(TrainingSet):
    """A training set with users and items swapped. Both keep the biases that they have in `original`."""

    original: TrainingSet

    def _fit_biases(self) -> tuple[FloatArray, FloatArray]:
        user_biases, item_biases = self.original.biases
        return item_biases, user_biases


@dataclass(frozen=True)
class Rated:
    """The argument of a transform: all training ratings, with an entry for each in every array.

    Attributes:
        train: The training set.
        scale: The rating scale, with the method's `star`.
    """

    train: TrainingSet
    scale: Scale

    @property
    def rating(self) -> FloatArray:
        """The ratings."""
        return make_read_only(self.train.values)

    @property
    def time(self) -> FloatArray:
        """The timestamp of each rating. Dates are in seconds."""
        return self.train.require_timestamps()

    @property
    def user(self) -> Statistics:
        """The `count`, `mean` and `std` of each rating's user."""
        return self.train.get_statistics("user", self.train.users)

    @property
    def item(self) -> Statistics:
        """The `count`, `mean` and `std` of each rating's item."""
        return self.train.get_statistics("item", self.train.items)
