"""Terms: NumPy formulas of a co-rating, which is one item with two of its raters.

`sum_term_directly` evaluates a term for every co-rating, and so supports any term. term_tables.py has the fast path.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from cupcf_cli.data.scale import Scale
from cupcf_cli.data.statistics import Statistics
from cupcf_cli.data.tracing import TracedFunction
from cupcf_cli.data.transforms import get_raw_ratings
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.arrays import encode_pairs, partition_by_cost
from cupcf_cli.kernels.csr import concatenate_ranges, expand_indptr, select_row_entries
from cupcf_cli.kernels.overlaps import PairBlock
from cupcf_cli.kernels.types import Array, FloatArray

CANCELLATION_RATIO = 1e-8
"""A sum below this fraction of the smallest nonzero term is treated as 0."""
CO_RATING_BATCH_SIZE = 1 << 16
"""The approximate number of co-ratings in one call of a term, so that its arrays stay in the CPU cache."""

type Term = Callable[[CoRated], FloatArray | float]


class CoRated:
    """The argument of a term: two users' ratings of one item, vectorised over many such co-ratings.

    A term that reads `u`, `v` or a timestamp cannot use a lookup table, and is about ten times slower.

    Attributes:
        a: The rating by user u.
        b: The rating by user v.
        item: The item's `count`, `mean`, `std` and `of`.
        scale: The rating scale.
        u: User u's `count`, `mean`, `std` and `of`.
        v: User v's `count`, `mean`, `std` and `of`.
        time_a: The timestamp of `a`. Dates are in seconds.
        time_b: The timestamp of `b`.
    """

    def __init__(
        self,
        a: FloatArray,
        b: FloatArray,
        item: Statistics,
        scale: Scale,
        users: UserBatch,
        find_rating_indices: Callable[[], tuple[Array, Array]],
    ) -> None:
        """`find_rating_indices` returns the index of each `a` in `users.histories` and of each `b` in `users.train`."""
        self.a = a
        self.b = b
        self.item = item
        self.scale = scale
        self._users = users
        self._find_rating_indices = find_rating_indices
        self._rating_indices: tuple[Array, Array] | None = None

    @property
    def u(self) -> Statistics:
        user_indices = self._users.histories.users.take(self._get_rating_indices()[0])
        return self._users.get_history_statistics(lambda values: values.take(user_indices, axis=0))

    @property
    def v(self) -> Statistics:
        user_indices = self._users.train.users.take(self._get_rating_indices()[1])
        return self._users.get_training_statistics(lambda values: values.take(user_indices, axis=0))

    @property
    def time_a(self) -> FloatArray:
        return self._users.histories.require_timestamps().take(self._get_rating_indices()[0])

    @property
    def time_b(self) -> FloatArray:
        return self._users.train.require_timestamps().take(self._get_rating_indices()[1])

    @property
    def has_accessed_raters(self) -> bool:
        """Whether a term has read `u`, `v` or a timestamp."""
        return self._rating_indices is not None

    def _get_rating_indices(self) -> tuple[Array, Array]:
        if self._rating_indices is None:
            self._rating_indices = self._find_rating_indices()
        return self._rating_indices

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a term's r has no attribute '{name}', only a, b, item, scale, u, v, time_a and time_b")


def sum_term_directly(users: UserBatch, block: PairBlock, term: TracedFunction) -> FloatArray:
    """Sum `term` for each pair of `block` by enumerating the co-ratings in batches."""
    train = users.train
    histories = users.histories
    by_item = train.by_item
    indptr, rating_indices = select_row_entries(histories.by_user.indptr, users.indices)
    rating_rows = expand_indptr(indptr)
    items = histories.items[rating_indices]
    rater_counts = by_item.indptr[items + 1] - by_item.indptr[items]
    is_dense = len(block.other_users) == len(users) * train.n_users
    pair_keys = None if is_dense else encode_pairs(expand_indptr(block.indptr), block.other_users)
    sums = np.zeros(len(block.other_users))

    def accumulate_batch(batch: slice) -> float:
        """Add the term for the co-ratings of some of u's ratings to `sums`, and return the cancellation error."""
        rows = np.repeat(rating_rows[batch], rater_counts[batch])
        a_indices = np.repeat(rating_indices[batch], rater_counts[batch])
        b_entries = concatenate_ranges(by_item.indptr[items[batch]], rater_counts[batch])
        raters = by_item.indices.take(b_entries)
        co_ratings = CoRated(
            histories.values.take(a_indices),
            train.transform_ratings(get_raw_ratings, by_item=True).take(b_entries),
            train.get_statistics("item", histories.items.take(a_indices)),
            train.get_traced_scale(term),
            users,
            lambda: (a_indices, train.rating_indices_by_item.take(b_entries)),
        )
        if pair_keys is None:
            pair_indices = rows.astype(np.int64) * train.n_users + raters
        else:
            pair_indices = pair_keys.searchsorted(encode_pairs(rows, raters))
        term_values = np.asarray(term(co_ratings), np.float64)
        np.add.at(sums, pair_indices, term_values)
        return estimate_cancellation_error(term_values)

    error_bounds = [accumulate_batch(batch) for batch in partition_by_cost(rater_counts, CO_RATING_BATCH_SIZE)]
    return zero_cancellation_error(sums, error_bounds)


def estimate_cancellation_error(term_values: FloatArray) -> float:
    """Return the magnitude below which a sum of these values is rounding error. It is 0 if they cannot cancel."""
    if not term_values.min(initial=0) < 0 < term_values.max(initial=0):
        return 0.0
    return CANCELLATION_RATIO * float(abs(term_values).min(where=term_values != 0, initial=np.inf))


def zero_cancellation_error(sums: FloatArray, error_bounds: list[float]) -> FloatArray:
    """Zero the sums in which the terms cancel, since any nonzero similarity would create a neighbour."""
    if error_bound := min(filter(None, error_bounds), default=0):
        return np.where(abs(sums) < error_bound, 0.0, sums)
    return sums
