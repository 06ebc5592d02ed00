"""Kernels that aggregate the neighbors' ratings for (user, item) pairs."""

from typing import NamedTuple

import numpy as np

from cupcf_cli.kernels.csr import CSRMatrix, CSRPattern, prefetch_row, trim_capacity, write_row
from cupcf_cli.kernels.jit import kernel
from cupcf_cli.kernels.neighbors import UNLIMITED_K, keep_nearest
from cupcf_cli.kernels.simd import add_in_place, broadcast_scalar, pack_vector, store
from cupcf_cli.kernels.types import FloatArray, IndexArray, unsigned


class AggregationRule(NamedTuple):
    """Which of the candidate neighbors who rated an item contribute to its prediction, and with what weight."""

    k: int = UNLIMITED_K
    """Only the k nearest contribute."""
    min_similarity: float = -np.inf
    """Only those with a similarity above this contribute."""
    unweighted: bool = False
    """Whether each has weight 1 instead of their similarity."""


def aggregate_by_item(
    users: IndexArray,
    candidates: CSRMatrix,
    pairs: CSRPattern,
    by_item: CSRMatrix,
    rule: AggregationRule,
    user_count: int,
) -> FloatArray:
    """Return three rows, with Σ weight · rating, Σ|weight| and the neighbor count of each pair.

    This iterates over each item's raters, which is fastest when a user has few items to predict.
    """
    return _aggregate_raters(users, candidates, pairs, by_item, rule, user_count, _allocate_contributors(0, 0))


def list_contributing_neighbors(
    users: IndexArray,
    candidates: CSRMatrix,
    pairs: CSRPattern,
    by_item: CSRMatrix,
    rule: AggregationRule,
    user_count: int,
) -> CSRMatrix:
    """Return a row for each pair, with its contributing neighbors' entries in `by_item` and their similarities."""
    capacity = int((by_item.indptr[pairs.indices + 1] - by_item.indptr[pairs.indices]).sum())
    contributors = _allocate_contributors(len(pairs.indices), capacity)
    _aggregate_raters(users, candidates, pairs, by_item, rule, user_count, contributors)
    return trim_capacity(contributors)


def _allocate_contributors(pair_count: int, capacity: int) -> CSRMatrix:
    return CSRMatrix(np.zeros(pair_count + 1, np.int64), np.empty(capacity, np.uint32), np.empty(capacity))


@kernel
def aggregate_by_neighbor(
    neighbors: CSRMatrix, pairs: CSRPattern, by_user: CSRMatrix, unweighted: bool, item_count: int
) -> FloatArray:
    """Return what `aggregate_by_item` does when all neighbors contribute, by iterating over each neighbor's ratings.

    That is fastest for whole catalogs and popular items. Both functions add in ascending order of neighbor, so they
    give the same bits.
    """
    item_sums = np.zeros(4 * item_count)
    pair_sums = np.empty((3, len(pairs.indices)))
    for row in range(len(pairs.indptr) - 1):
        for pair in range(unsigned(pairs.indptr[row]), unsigned(pairs.indptr[row + 1])):
            # The other items' sums are never read, so they need no clearing.
            store(item_sums, pairs.indices[pair] * unsigned(4), broadcast_scalar(0.0))
        for entry in range(neighbors.indptr[row], neighbors.indptr[row + 1]):
            if neighbors.data[entry] == 0.0:  # Without a k, a row also stores users who are not neighbors.
                continue
            neighbor = neighbors.indices[entry]
            weight = 1.0 if unweighted else neighbors.data[entry]
            prefetch_row(by_user, neighbors.indices[min(entry + 2, len(neighbors.indices) - 1)])
            for rating_entry in range(unsigned(by_user.indptr[neighbor]), unsigned(by_user.indptr[neighbor + 1])):
                contribution = pack_vector((weight * by_user.data[rating_entry], abs(weight), 1.0, 0.0))
                add_in_place(item_sums, by_user.indices[rating_entry] * unsigned(4), contribution)
        for pair in range(unsigned(pairs.indptr[row]), unsigned(pairs.indptr[row + 1])):
            for lane in range(3):
                pair_sums[lane, pair] = item_sums[unsigned(4 * pairs.indices[pair] + lane)]
    return pair_sums


@kernel
def _aggregate_raters(
    users: IndexArray,
    candidates: CSRMatrix,
    pairs: CSRPattern,
    by_item: CSRMatrix,
    rule: AggregationRule,
    user_count: int,
    contributors: CSRMatrix,
) -> FloatArray:
    """Return each pair's three sums. If `contributors` has any capacity, also write each pair's neighbors to it."""
    raters = by_item.indices
    pair_sums = np.empty((3, len(pairs.indices)))
    is_candidate = np.zeros(user_count, np.uint8)
    user_weights = np.empty(user_count)
    rating_entries = np.empty(user_count + 1, np.uint32)
    weights = np.empty(user_count)
    scratch = np.empty(user_count)
    # Raters who are not candidates count as zeros below, so a negative minimum must not exclude anyone yet.
    candidate_threshold = rule.min_similarity if rule.min_similarity >= 0.0 else -np.inf
    for row in range(len(users)):
        for entry in range(unsigned(candidates.indptr[row]), unsigned(candidates.indptr[row + 1])):
            candidate = candidates.indices[entry]
            weight = candidates.data[entry]
            user_weights[candidate] = weight
            is_candidate[candidate] = (weight != 0.0) & (weight > candidate_threshold)
        for pair in range(pairs.indptr[row], pairs.indptr[row + 1]):
            start = by_item.indptr[pairs.indices[pair]]
            stop = by_item.indptr[pairs.indices[pair] + 1]
            size = 0
            for entry in range(unsigned(start), unsigned(stop)):
                rating_entries[unsigned(size)] = entry
                size += int(is_candidate[raters[entry]])
            for index in range(size):
                weights[index] = user_weights[raters[rating_entries[index]]]
            if rule.k < UNLIMITED_K or rule.min_similarity > -np.inf:
                zero_count = stop - start - size
                if rule.min_similarity < 0.0:
                    for entry in range(unsigned(start), unsigned(stop)):
                        zero_count -= raters[entry] == users[row]
                size = keep_nearest(rating_entries, weights, size, zero_count, rule.k, rule.min_similarity, scratch)
            if len(contributors.indices):
                write_row(contributors, pair, rating_entries, weights, size)
            rating_sum = 0.0
            weight_sum = 0.0
            for index in range(size):
                weight = 1.0 if rule.unweighted else weights[index]
                rating_sum += weight * by_item.data[rating_entries[index]]
                weight_sum += abs(weight)
            pair_sums[0, pair] = rating_sum
            pair_sums[1, pair] = weight_sum
            pair_sums[2, pair] = size
        for entry in range(unsigned(candidates.indptr[row]), unsigned(candidates.indptr[row + 1])):
            is_candidate[candidates.indices[entry]] = 0
    return pair_sums
