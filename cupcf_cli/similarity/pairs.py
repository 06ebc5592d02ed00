"""Blocks of user pairs: the argument of a measure's formula."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from enum import IntEnum
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array, issparse

from cupcf_cli.data.statistics import Statistics
from cupcf_cli.data.tracing import TracedFunction, trace_function
from cupcf_cli.data.training_set import Rated, TrainingSet
from cupcf_cli.data.transforms import subtract_user_mean
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.arrays import make_read_only, partition_by_cost, partition_by_size
from cupcf_cli.kernels.csr import build_indptr, expand_indptr
from cupcf_cli.kernels.overlaps import PairBlock, allocate_tile, list_overlaps, sum_products
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray, IntArray
from cupcf_cli.similarity.functions import compute_cosine
from cupcf_cli.similarity.moments import get_moment_index, sum_moments
from cupcf_cli.similarity.term_tables import TermTable, build_term_table, partition_by_table_size, sum_term_table
from cupcf_cli.similarity.terms import (
    CoRated,
    Term,
    estimate_cancellation_error,
    sum_term_directly,
    zero_cancellation_error,
)

BLOCK_PAIRS = 400_000
"""The pairs in a block: few enough that a formula's arrays stay in the CPU cache, and enough to amortise Python."""
STORED_PAIRS_PER_USER = 1000
"""The assumed length of a row under `PairSet.STORED`, whose true length is known only once it is computed."""

type Transform = Callable[[Rated], FloatArray]


class PairSet(IntEnum):
    """The pairs for which a measure can be nonzero. The blocks of a higher value also serve the lower ones."""

    STORED = 0
    """The entries of the measure's own sparse matrix."""
    OVERLAPPING = 1
    ALL = 2

    def estimate_counts(self, histories: TrainingSet, user_count: int, rows: Array | slice = slice(None)) -> IntArray:
        """Estimate how many of `user_count` training users are paired with each of the users `rows` of `histories`."""
        term_counts = histories.similarity_term_counts[rows]
        if self is PairSet.OVERLAPPING:
            return np.minimum(term_counts, user_count).astype(np.int64)  # This is an upper bound.
        return np.full(len(term_counts), user_count if self is PairSet.ALL else min(user_count, STORED_PAIRS_PER_USER))


def _build_cache_key(operation: str, *functions: TracedFunction) -> Hashable:
    """Build the key of a cached sum. A function that could not be traced gets a unique key, and so never hits."""
    return operation, *(function.key or object() for function in functions)


_CONSTANT_TERM = trace_function(lambda r: 1.0)
_MEAN_CENTERING = trace_function(subtract_user_mean)
_PEARSON_KEY = _build_cache_key("products", _MEAN_CENTERING, _MEAN_CENTERING)


class Products(NamedTuple):
    """Sums over co-rated items, where x is u's transformed rating and y is v's."""

    xy: FloatArray
    xx: FloatArray
    yy: FloatArray


class Pairs:
    """A block of user pairs (u, v). Every array has one entry for each pair, or broadcasts to that shape.

    A dense block pairs each u with all users, as a matrix. A sparse block lists only the pairs with a co-rated
    item. Formulas are elementwise, so they need not distinguish the two.

    Each sum takes one pass over the co-rated items, and is cached for the other measures that receive this block.

    Attributes:
        scale: The rating scale, with `low`, `high`, `mid`, `span` and `star`.
        train: The full `TrainingSet`.
        pair_set: The pairs whose similarities are used. The block may contain more.
    """

    def __init__(self, users: UserBatch, is_dense: bool, pair_set: PairSet = PairSet.OVERLAPPING) -> None:
        self.users = users
        self.train = users.train
        self.scale = self.train.scale
        self.pair_set = pair_set
        self._is_dense = is_dense
        self._cache: dict[Hashable, FloatArray] = {}
        self._co_ratings: CoRated | None = None
        """The argument of the term that is running, if any."""

    @cached_property
    def block(self) -> PairBlock:
        """The indices of the pairs."""
        users = self.users
        return build_dense_block(users.indices, self.train.n_users) if self._is_dense else _build_sparse_block(users)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array that a formula must return."""
        return (len(self.users), self.train.n_users) if self._is_dense else self.block.other_users.shape

    @property
    def u(self) -> Statistics:
        """The `count`, `mean`, `std` and `of` of each pair's first user. Inside a term, this is `r.u`."""
        if self._co_ratings is not None:
            return self._co_ratings.u
        return self.users.get_history_statistics(lambda values: self.broadcast_u(values[self.users.indices]))

    @property
    def v(self) -> Statistics:
        """The `count`, `mean`, `std` and `of` of each pair's second user. Inside a term, this is `r.v`."""
        if self._co_ratings is not None:
            return self._co_ratings.v
        return self.users.get_training_statistics(self.broadcast_v)

    @property
    def count(self) -> FloatArray:
        """The number of co-rated items. Most other sums compute it as a by-product, so request those first."""
        if "count" not in self._cache:
            self._sum_products(_MEAN_CENTERING, _MEAN_CENTERING)
        return self._cache["count"]

    @property
    def overlap_rank(self) -> FloatArray:
        """The number of other users who have more co-rated items with u than v has."""
        counts = self.count.ravel().astype(np.int64)
        rows = expand_indptr(self.block.indptr)
        # One histogram of the counts for each u, concatenated.
        histogram_indptr = build_indptr(self.users.history_sizes.astype(np.int64) + 1)
        bins = histogram_indptr[rows] + counts
        cumulative_counts = np.cumsum(np.bincount(bins, minlength=histogram_indptr[-1]))
        ranks = cumulative_counts[histogram_indptr[1:] - 1][rows] - cumulative_counts[bins]
        if not self.users.is_anonymous:
            # Exclude the pair (u, u), which has the largest count.
            ranks -= counts < self.train.user.size[self.users.indices][rows]
        return np.asarray(ranks, np.float64).reshape(self.shape)

    def sum(self, term: Term) -> FloatArray:
        """Sum a term over the co-rated items.

        Args:
            term: A function of a `CoRated`, such as `lambda r: abs(r.a - r.b)`.

        Returns:
            The sum for each pair.
        """
        traced_term = trace_function(term, scale=self.scale)
        key = _build_cache_key("sum", traced_term)
        if key not in self._cache:
            self._cache[key] = make_read_only(self._sum_term(traced_term).reshape(self.shape))
        return self._cache[key]

    def products(self, transform: Transform) -> Products:
        """Sum the products of u's and v's transformed ratings, x and y, over the co-rated items.

        Args:
            transform: A function of a `Rated`, such as `lambda r: r.rating - r.user.mean`.

        Returns:
            Σxy, Σx² and Σy² for each pair.
        """
        traced_transform = trace_function(transform, scale=self.scale)
        return self._sum_products(traced_transform, traced_transform)

    def dot(self, of_u: Transform, of_v: Transform) -> FloatArray:
        """Compute the inner product over the co-rated items, with a different transform for each user.

        Args:
            of_u: A function of a `Rated`, which maps u's ratings to x.
            of_v: A function of a `Rated`, which maps v's ratings to y.

        Returns:
            Σxy for each pair.
        """
        return self._sum_products(trace_function(of_u, scale=self.scale), trace_function(of_v, scale=self.scale)).xy

    def cosine(self, transform: Transform) -> FloatArray:
        """Compute the cosine of u's and v's transformed ratings, x and y, over the co-rated items.

        Args:
            transform: A function of a `Rated`, as for `products`.

        Returns:
            Σxy / √(Σx² · Σy²) for each pair, or 0 where that is undefined.
        """
        traced_transform = trace_function(transform, scale=self.scale)
        key = _build_cache_key("cosine", traced_transform)
        if key not in self._cache:
            self._cache[key] = make_read_only(compute_cosine(*self._sum_products(traced_transform, traced_transform)))
        return self._cache[key]

    def lookup(self, matrix: Any) -> FloatArray:
        """Read each pair's value from a users × users matrix. A new user gets the row of the unknown user.

        Args:
            matrix: A NumPy array or a SciPy CSR array, or a function from an array of user indices to those rows of
                one. With a function, the whole matrix never exists.

        Returns:
            The entry [u, v] for each pair.
        """
        if self._is_dense:
            rows = self._read_rows(matrix, slice(None))
            return np.asarray(rows.toarray() if issparse(rows) else rows, np.float64)
        values = np.empty(self.shape)
        for batch in partition_by_size(len(self.users), max(1, BLOCK_PAIRS // self.train.n_users)):
            indptr = self.block.slice_rows(batch).indptr
            entries = slice(indptr[0], indptr[-1])
            if indptr[0] < indptr[-1]:
                values[entries] = self._read_rows(matrix, batch)[expand_indptr(indptr), self.block.other_users[entries]]
        return values

    def _read_rows(self, matrix: Any, batch: slice) -> Any:
        """Return the rows of `matrix` for some users of the block, as a NumPy array or a CSR array."""
        user_count = self.train.n_users
        indices = np.minimum(self.users.training_indices[batch], user_count - 1).astype(np.int64)
        if callable(matrix):
            rows = matrix(indices)
        elif np.shape(matrix) == (user_count, user_count):
            rows = (matrix.tocsr() if issparse(matrix) else np.asarray(matrix))[indices]
        else:
            raise ValueError(f"p.lookup needs the shape {user_count, user_count}, and got {np.shape(matrix)}")
        if np.shape(rows) != (len(indices), user_count):
            raise ValueError(f"p.lookup needs rows of the shape {len(indices), user_count}, and got {np.shape(rows)}")
        return csr_array(rows) if issparse(rows) else np.asarray(rows)

    def broadcast_u(self, values: Array) -> Array:
        """Map an array with one entry for each user of the block to each pair's u."""
        if self._is_dense:
            return values[:, None]
        return np.repeat(values, np.diff(self.block.indptr), axis=0)

    def broadcast_v(self, values: Array) -> Array:
        """Map an array with one entry for each training user to each pair's v."""
        if self._is_dense:
            return make_read_only(values[None])
        return values.take(self.block.other_users, axis=0)

    def _sum_term(self, term: TracedFunction) -> FloatArray:
        """Sum `term` from a lookup table if it can be tabulated, and otherwise directly."""
        if term.key is None:  # An untraced term may read p.u or p.v, which must then have the shape of its argument.
            term = replace(term, function=partial(self._call_term, term))
        sums = np.empty(len(self.block.other_users))
        # Ratings that support moments have so few levels that one table serves the whole block.
        partitions = [slice(0, len(self.users))] if self._should_sum_moments else partition_by_table_size(self.users)
        error_bounds = []
        for partition in partitions:
            table = build_term_table(self.users[partition], term)
            if table is None:
                return sum_term_directly(self.users, self.block, term)
            error_bounds.append(estimate_cancellation_error(table.values))
            if self._should_sum_moments:
                sums = self._sum_term_with_moments(table)
            else:
                sum_term_table(self.users[partition], self.block.slice_rows(partition), table, sums)
        return zero_cancellation_error(sums, error_bounds)

    def _call_term(self, term: TracedFunction, co_ratings: CoRated) -> FloatArray:
        self._co_ratings = co_ratings
        try:
            return np.asarray(term(co_ratings))
        finally:
            self._co_ratings = None

    def _sum_products(self, u_transform: TracedFunction, v_transform: TracedFunction) -> Products:
        key = _build_cache_key("products", u_transform, v_transform)
        if key == _PEARSON_KEY and self._should_sum_moments:
            self._sum_term(_CONSTANT_TERM)  # Summing any tabulated term also computes the moments.
        if key not in self._cache:
            train = self.train
            histories = self.users.histories
            by_user = histories.by_user.with_values(histories.transform_ratings(u_transform))
            by_item = train.by_item.with_values(train.transform_ratings(v_transform, by_item=True))
            out = np.empty((4, len(self.block.other_users)))
            sum_products(self.block, by_user, by_item, np.empty(train.n_items, np.int64), allocate_tile(), out)
            sums = make_read_only(out.reshape(4, *self.shape))
            self._cache[key] = sums[:3]
            self._cache["count"] = sums[3]
        return Products(*self._cache[key])

    @property
    def _should_sum_moments(self) -> bool:
        """Whether the ratings support `sum_moments`, and it has not yet run for this block."""
        return _PEARSON_KEY not in self._cache and self.users.is_fitted and get_moment_index(self.train) is not None

    def _sum_term_with_moments(self, table: TermTable) -> FloatArray:
        """Sum a tabulated term, and cache the products of PCC and the count, which the same pass computes."""
        sums = make_read_only(sum_moments(self.train, self.block, table).reshape(5, *self.shape))
        self._cache[_PEARSON_KEY] = sums[:3]
        self._cache["count"] = sums[4]
        return np.asarray(sums[3])


class StoredPairs(Pairs):
    """The pairs that a sparse matrix stores for `users`, with its `values`. Of the sums, it has only `count`."""

    def __init__(self, users: UserBatch, matrix: Any) -> None:
        super().__init__(users, is_dense=False, pair_set=PairSet.STORED)
        rows = csr_array(self._read_rows(matrix, slice(None)), dtype=np.float64, copy=True)
        rows.sum_duplicates()
        self.block = PairBlock(users.indices, rows.indptr.astype(np.int64), rows.indices.astype(np.uint32))
        self.values: FloatArray = rows.data

    @property
    def count(self) -> FloatArray:
        if not len(self.values):
            return np.empty(0)
        train = self.train
        histories = self.users.ratings._replace(data=np.ones(len(self.users.ratings.data))).to_scipy(train.n_items)
        raters = train.cached(
            "rater matrix", lambda: train.by_item.with_values(np.ones(len(train.values))).to_scipy(train.n_users)
        )
        counts = csr_array(histories @ raters)
        counts.sort_indices()
        return np.asarray(counts[expand_indptr(self.block.indptr), self.block.other_users])


def iterate_pair_blocks(users: UserBatch, pair_set: PairSet = PairSet.OVERLAPPING) -> Iterator[tuple[IntArray, Pairs]]:
    """Partition `users` into blocks, so that no users × users array is ever allocated.

    Args:
        users: The first users of the pairs. Those without ratings have no overlapping pair, and are then omitted.
        pair_set: The pairs that the blocks must contain.

    Yields:
        The positions in `users` of a block's users, and the block.
    """
    user_count = users.train.n_users
    pair_counts = pair_set.estimate_counts(users.histories, user_count, users.indices)
    is_included = (users.history_sizes > 0) | (pair_set is not PairSet.OVERLAPPING)
    for is_dense in (True, False):
        positions = np.flatnonzero(((pair_counts == user_count) == is_dense) & is_included)
        for batch in partition_by_cost(pair_counts[positions] + 1, BLOCK_PAIRS):
            yield positions[batch], Pairs(users[positions[batch]], is_dense, pair_set)


def build_dense_block(user_indices: IndexArray, column_count: int) -> PairBlock:
    """Pair each of `user_indices` with every index below `column_count`."""
    indptr = np.arange(len(user_indices) + 1) * column_count
    return PairBlock(user_indices, indptr, np.tile(np.arange(column_count, dtype=np.uint32), len(user_indices)))


def _build_sparse_block(users: UserBatch) -> PairBlock:
    """Pair each of `users` with every training user who has a co-rated item."""
    capacity = PairSet.OVERLAPPING.estimate_counts(users.histories, users.train.n_users, users.indices).sum() + 1
    block = PairBlock(users.indices, np.zeros(len(users) + 1, np.int64), np.empty(capacity, np.uint32))
    visited_words = np.zeros(users.train.n_users // 8 + 1, np.int64)
    list_overlaps(block, users.histories.by_user, users.train.by_item, visited_words.view(np.bool_), visited_words)
    return block._replace(other_users=block.other_users[: block.indptr[-1]])
