"""Nearest-neighbour lists for display. Unlike a prediction's neighbourhood, they include similarities of 0."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.arrays import encode_pairs, find_sorted, partition_by_cost
from cupcf_cli.kernels.csr import CSRMatrix, expand_indptr
from cupcf_cli.kernels.neighbors import Similarities, select_nearest_neighbors
from cupcf_cli.kernels.top_k import TieOrder
from cupcf_cli.kernels.types import FloatArray, IndexArray, IntArray
from cupcf_cli.models.knn.search import SimilarityWeighting
from cupcf_cli.models.model import BLOCK_CELLS, Model
from cupcf_cli.parallel.context import Context
from cupcf_cli.similarity.pairs import iterate_pair_blocks


class RankedNeighbors(NamedTuple):
    """Pairs of a user and a neighbour, sorted by user and then by descending similarity.

    Attributes:
        similarities: A row for each measure, and a column for each pair.
        ranks: In the same shape, 1 plus the number of users who are strictly more similar.
    """

    users: IndexArray
    neighbors: IndexArray
    similarities: FloatArray
    ranks: IntArray


def list_neighbors(
    weightings: Sequence[SimilarityWeighting], train: TrainingSet, user_indices: IndexArray, n: int, context: Context
) -> RankedNeighbors:
    """List each user's `n` nearest neighbours under the first of `weightings`, with their similarity under each."""
    n = min(n, train.population - 1)
    pair_set = max(weighting.measure.pair_set for weighting in weightings)
    candidates = np.flatnonzero(train.user.size).astype(np.uint32)
    # The first result is empty, since users without ratings may leave no block.
    empty_columns = np.empty((len(weightings), 0))
    block_results = [(candidates[:0], candidates[:0], empty_columns, empty_columns.astype(np.int64))]
    for _, pairs in iterate_pair_blocks(UserBatch(train, user_indices), pair_set):
        context.raise_if_cancelled()
        matrices = [weighting.compute_similarities(pairs) for weighting in weightings]
        rows, neighbors = _select_nearest_with_zeros(matrices[0], pairs.users.indices, candidates, n)
        similarities = np.array([_look_up_similarities(matrix, rows, neighbors) for matrix in matrices])
        ranks = np.array(
            [_compute_ranks(matrix, values, n) for matrix, values in zip(matrices, similarities, strict=True)]
        )
        block_results.append((pairs.users.indices[rows], neighbors, similarities, ranks))
    users, neighbors, similarities, ranks = (
        np.concatenate(arrays, axis=-1) for arrays in zip(*block_results, strict=True)
    )
    order = np.lexsort((neighbors, ranks[0], users))
    return RankedNeighbors(users[order], neighbors[order], similarities[:, order], ranks[:, order])


def list_similar_items(model: Model, items: IndexArray, n: int) -> Iterator[RankedNeighbors]:
    """Yield, in batches, each item's `n` nearest neighbours under the item similarity of `model`."""
    train = model.train
    index_order = TieOrder.from_columns(np.arange(train.n_items))
    for batch in partition_by_cost(np.full(len(items), train.n_items), BLOCK_CELLS):
        batch_items = items[batch]
        scores = model.compute_item_similarities(batch_items)
        assert scores is not None
        diagonal = CSRMatrix(np.arange(len(batch_items) + 1), batch_items, np.ones(len(batch_items)))
        top_n = scores.select_top_k(min(n, train.catalogue_size), diagonal, train.item.size > 0, index_order)
        is_new_value = top_n.values != np.roll(top_n.values, 1, axis=1)
        ranks = 1 + np.maximum.accumulate(np.arange(top_n.values.shape[1]) * is_new_value, axis=1)
        mask = top_n.valid_mask
        yield RankedNeighbors(
            np.repeat(batch_items, top_n.lengths), top_n.columns[mask], top_n.values[mask][None], ranks[mask][None]
        )


def _select_nearest_with_zeros(
    similarities: Similarities, user_indices: IndexArray, candidates: IndexArray, n: int
) -> tuple[IndexArray, IndexArray]:
    """Return the rows and columns of `n` neighbours a row, padded with the first `candidates` of similarity 0."""
    top_n = select_nearest_neighbors(similarities, max(n, 1)).matrix
    missing_counts = n - np.diff(top_n.indptr)
    short_rows = np.flatnonzero(missing_counts > 0).astype(np.uint32)
    # A short row's lowest indices may include its positive entries, the user, and all its negative entries.
    negative_counts = np.diff(similarities.matrix.filter_entries(similarities.matrix.data < 0).indptr)
    scan_lengths = np.minimum(n + 1 + negative_counts[short_rows], len(candidates))
    scan_rows = np.repeat(short_rows, scan_lengths)
    scan_starts = np.repeat(np.cumsum(scan_lengths) - scan_lengths, scan_lengths)
    scan_columns = candidates[np.arange(len(scan_rows)) - scan_starts]
    is_zero = _look_up_similarities(similarities, scan_rows, scan_columns) == 0
    is_zero &= scan_columns != user_indices[scan_rows]
    preceding_zero_counts = np.cumsum(is_zero) - is_zero
    is_padding = is_zero & (preceding_zero_counts - preceding_zero_counts[scan_starts] < missing_counts[scan_rows])
    rows = np.append(expand_indptr(top_n.indptr), scan_rows[is_padding])
    columns = np.append(top_n.indices, scan_columns[is_padding])
    order = np.argsort(rows, kind="stable")
    return rows[order], columns[order]


def _look_up_similarities(similarities: Similarities, rows: IndexArray, columns: IndexArray) -> FloatArray:
    indptr, indices, data = similarities.matrix
    if not (len(rows) and len(data)):  # This avoids building the keys in the common case, where no row is short.
        return np.zeros(len(rows))
    entries, is_stored = find_sorted(encode_pairs(expand_indptr(indptr), indices), encode_pairs(rows, columns))
    return np.where(is_stored, data[entries], 0.0) + 0.0  # The addition turns -0.0 into 0.0.


def _compute_ranks(similarities: Similarities, values: FloatArray, n: int) -> IntArray:
    """Rank each of `values`, which has `n` entries for each row, among all the similarities of its row."""
    indptr = similarities.matrix.indptr.tolist()
    ranks = np.where(values < 0, np.repeat(similarities.zero_counts, n), 0) + 1
    for row in range(len(indptr) - 1):
        row_slice = slice(row * n, (row + 1) * n)
        row_data = similarities.matrix.data[indptr[row] : indptr[row + 1]]
        larger_values = np.sort(row_data[(row_data > values[row_slice].min(initial=np.inf)) & (row_data != 0)])
        ranks[row_slice] += len(larger_values) - larger_values.searchsorted(values[row_slice], "right")
    return ranks
