"""Lookup tables of terms, which let a NumPy formula run at compiled speed without any numba of its own.

Most terms read only the two ratings and the item. Such a term has one value for each pair of an item's rating groups,
however many users they contain. `build_term_table` computes those values with NumPy, and `sum_term_table` accumulates
them in a kernel.
"""

from typing import NamedTuple

import numpy as np

from cupcf_cli.data.scale import Scale
from cupcf_cli.data.statistics import Statistics
from cupcf_cli.data.tracing import TracedFunction
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.arrays import make_read_only, partition_by_cost
from cupcf_cli.kernels.csr import CSRMatrix, CSRPattern, build_indptr, concatenate_ranges, select_row_entries
from cupcf_cli.kernels.jit import kernel
from cupcf_cli.kernels.overlaps import PairBlock
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray, IntArray, unsigned
from cupcf_cli.similarity.rating_groups import get_rating_groups
from cupcf_cli.similarity.terms import CoRated, Term

MAX_TABLE_SIZE = 4_000_000
"""The maximum number of entries in a table for a few users. Continuous ratings exceed it, and are partitioned."""
TABLE_BATCH_SIZE = 1 << 15
"""The approximate number of entries from one call of a term, so that its arrays stay in the CPU cache."""


class TermTable(NamedTuple):
    """A term's values, with a row for each rating group of u and a column for each group of the same item."""

    values: FloatArray
    row_offsets: IntArray


def partition_by_table_size(users: UserBatch) -> list[slice]:
    """Split `users` into the fewest partitions whose tables respect the size limit."""
    if _can_use_full_table(users):
        return [slice(0, len(users))]
    row_lengths = get_rating_groups(users.train).item_group_counts[users.ratings.indices]
    return partition_by_cost(users.ratings._replace(data=row_lengths).sum_rows(), MAX_TABLE_SIZE)


def build_term_table(users: UserBatch, term: TracedFunction) -> TermTable | None:
    """Tabulate `term` for the rating groups of `users`. Returns None if it reads the raters or the timestamps."""
    train = users.train
    u_groups = get_rating_groups(users.histories)
    group_count = len(u_groups.items)
    scale = train.get_traced_scale(term)
    if term.key and users.is_fitted and _can_use_full_table(users):
        # One cached table of all the groups serves every block.
        row_offsets = _get_full_table_offsets(train)
        values = train.memoize_by_trace(
            "table", term, lambda: _compute_table_rows(users, np.arange(group_count), term, scale)
        )
    else:
        _, rating_indices = select_row_entries(users.histories.by_user.indptr, users.indices)
        row_groups = np.unique(u_groups.group_indices[rating_indices])
        row_lengths = get_rating_groups(train).item_group_counts[u_groups.items[row_groups]]
        row_offsets = np.empty(group_count, np.int64)
        row_offsets[row_groups] = build_indptr(row_lengths)[:-1]
        # This table is not cached, so the function itself may run, which is faster than replaying its trace.
        values = _compute_table_rows(users, row_groups, term.function, scale)
    return None if values is None else TermTable(values, row_offsets)


def sum_term_table(users: UserBatch, block: PairBlock, table: TermTable, out: FloatArray) -> None:
    """Sum a tabulated term for each pair of `block`, and write the sum to the pair's index in `out`."""
    train = users.train
    columns = train.cached("table columns", lambda: _build_table_columns(train))
    group_indices = get_rating_groups(users.histories).group_indices
    _sum_table_entries(block, users.histories.by_user, group_indices, columns, table, np.zeros(train.n_users), out)


def _get_full_table_offsets(train: TrainingSet) -> IntArray:
    """Return the offset of each group's row in a table of all the groups."""
    groups = get_rating_groups(train)
    return train.cached("table rows", lambda: build_indptr(groups.item_group_counts[groups.items]))


def _can_use_full_table(users: UserBatch) -> bool:
    """Return whether a table of all the groups is small enough. A batch of many users amortises a larger one."""
    max_size = MAX_TABLE_SIZE * (8 if len(users) > 32 else 1)
    return bool(_get_full_table_offsets(users.train)[-1] <= max_size)


def _build_table_columns(train: TrainingSet) -> CSRMatrix:
    """Build the item × user matrix of table columns: the index of each rating's group among its item's groups."""
    groups = get_rating_groups(train)
    columns = (groups.group_indices - groups.item_indptr.take(train.items)).astype(np.uint32)
    return train.by_item.with_values(columns.take(train.rating_indices_by_item))


def _compute_table_rows(users: UserBatch, row_groups: Array, term: Term, scale: Scale) -> FloatArray | None:
    """Evaluate `term` for each of `row_groups`, from `users.histories`, against every training group of its item.

    The term receives one representative co-rating for each pair of groups. Returns the concatenated rows, or None if
    the term read the raters or the timestamps, which differ within a group.
    """
    train = users.train
    u_groups = get_rating_groups(users.histories)
    v_groups = get_rating_groups(train)
    items = u_groups.items[row_groups]
    first_groups = v_groups.item_indptr[items]
    row_lengths = v_groups.item_indptr[items + 1] - first_groups

    def build_co_ratings(batch: slice) -> CoRated:
        def repeat_along_rows(row_values: Array) -> Array:
            return np.repeat(row_values, row_lengths[batch], axis=0)

        def find_rating_indices() -> tuple[Array, Array]:
            a_indices = repeat_along_rows(u_groups.representatives[row_groups[batch]])
            b_indices = v_groups.representatives[concatenate_ranges(first_groups[batch], row_lengths[batch])]
            return a_indices, b_indices

        a = repeat_along_rows(u_groups.ratings[row_groups[batch]])
        b = _take_ranges(v_groups.ratings, first_groups[batch], row_lengths[batch])
        item = Statistics(train.item, lambda values: repeat_along_rows(values[items[batch]]), train.compute_feature)
        return CoRated(a, b, item, scale, users, find_rating_indices)

    indptr = build_indptr(row_lengths)
    values = np.empty(indptr[-1])
    for batch in partition_by_cost(row_lengths, TABLE_BATCH_SIZE):
        co_ratings = build_co_ratings(batch)
        values[indptr[batch.start] : indptr[batch.stop]] = term(co_ratings)
        if co_ratings.has_accessed_raters:
            return None
    return make_read_only(values)


@kernel
def _take_ranges(values: FloatArray, starts: IntArray, lengths: IntArray) -> FloatArray:
    """Return `values[concatenate_ranges(starts, lengths)]` without the index array, which costs more than a term."""
    out = np.empty(lengths.sum())
    size = 0
    for row in range(len(starts)):
        for offset in range(lengths[row]):
            out[unsigned(size + offset)] = values[unsigned(starts[row] + offset)]
        size += lengths[row]
    return out


@kernel
def _sum_table_entries(
    block: PairBlock,
    by_user: CSRPattern,
    group_indices: IndexArray,
    columns: CSRMatrix,
    table: TermTable,
    accumulators: FloatArray,
    out: FloatArray,
) -> None:
    for row in range(len(block.users)):
        for rating_index in range(by_user.indptr[block.users[row]], by_user.indptr[block.users[row] + 1]):
            item = by_user.indices[rating_index]
            table_row = table.values[table.row_offsets[group_indices[rating_index]] :]
            for entry in range(unsigned(columns.indptr[item]), unsigned(columns.indptr[item + 1])):
                accumulators[columns.indices[entry]] += table_row[columns.data[entry]]
        for pair in range(unsigned(block.indptr[row]), unsigned(block.indptr[row + 1])):
            out[pair] = accumulators[block.other_users[pair]]
            accumulators[block.other_users[pair]] = 0.0
