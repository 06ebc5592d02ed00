"""Weighted co-occurrence sums of the items within a sliding window over users' sequences."""

import numpy as np

from cupcf_cli.kernels.arrays import group_by_key, partition_by_cost
from cupcf_cli.kernels.csr import CSRMatrix, expand_indptr
from cupcf_cli.kernels.jit import kernel
from cupcf_cli.kernels.types import Array, IndexArray, IntArray, unsigned
from cupcf_cli.parallel.context import Context


def add_window_cooccurrences(
    sequences: CSRMatrix, weight_table: Array, out: Array, column_offset: int, context: Context
) -> None:
    """For each step p with item j, and each step p + d of that user with item i, add to `out[j, column_offset + i]`.

    The addend is the value of step p + d times `weight_table[r, radius + d]`, whose columns run from d = -radius to
    radius. Here r is the number of the user's steps after p, clipped to the table's last row.
    """
    item_steps, item_indptr = group_by_key(sequences.indices, len(out))
    users = expand_indptr(sequences.indptr)

    def add_rows(items: slice) -> None:
        _add_cooccurrences(
            sequences, users, item_steps, item_indptr, weight_table, items.start, out[items], column_offset
        )

    context.map(add_rows, partition_by_cost(np.diff(item_indptr) * weight_table.shape[1] + 1, 1e7))


@kernel
def _add_cooccurrences(
    sequences: CSRMatrix,
    users: IndexArray,
    item_steps: IndexArray,
    item_indptr: IntArray,
    weight_table: Array,
    first_item: int,
    out: Array,
    column_offset: int,
) -> None:
    radius = weight_table.shape[1] // 2
    for item in range(first_item, first_item + len(out)):
        sums = out[item - first_item, column_offset:]
        for entry in range(item_indptr[item], item_indptr[item + 1]):
            step = np.int64(item_steps[entry])
            start = sequences.indptr[users[step]]
            stop = sequences.indptr[users[step] + 1]
            weights = weight_table[min(stop - 1 - step, len(weight_table) - 1)]
            for other_step in range(max(start, step - radius), min(stop, step + radius + 1)):
                index = unsigned(other_step)
                sums[sequences.indices[index]] += sequences.data[index] * weights[unsigned(other_step - step + radius)]
