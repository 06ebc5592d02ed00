"""Item graphs: the product of two sparse matrices, pruned to the k highest entries of each row."""

import numpy as np

from cupcf_cli.kernels.arrays import partition_by_cost
from cupcf_cli.kernels.csr import CSRMatrix, stack_rows, trim_capacity, write_row
from cupcf_cli.kernels.jit import kernel
from cupcf_cli.kernels.products import accumulate_row, add_product_row, count_product_additions
from cupcf_cli.kernels.selection import keep_highest, round_to_40_bits
from cupcf_cli.kernels.types import Array, IndexArray
from cupcf_cli.parallel.context import Context

ADDITIONS_PER_TASK = 4e6


def multiply_top_k(
    left: CSRMatrix, right: CSRMatrix, excluded_columns: IndexArray, column_count: int, k: int, context: Context
) -> CSRMatrix:
    """Return the `k` highest positive entries of each row of left @ right, unsorted. Ties go to the lower column.

    `excluded_columns` has one column to omit from each row: the diagonal, if `left` has all the rows.
    """
    costs = count_product_additions(left, right.indptr)

    def multiply_rows(rows: slice) -> CSRMatrix:
        capacity = int(np.minimum(costs[rows], min(k, column_count)).sum())
        return _multiply_top_k(
            left.slice_rows(rows), right, excluded_columns[rows], costs[rows], column_count, k, capacity
        )

    tasks = partition_by_cost(costs + 100, max(ADDITIONS_PER_TASK, 20 * column_count))
    return stack_rows(context.map(multiply_rows, tasks))


@kernel
def _multiply_top_k(
    left: CSRMatrix,
    right: CSRMatrix,
    excluded_columns: IndexArray,
    costs: Array,
    column_count: int,
    k: int,
    capacity: int,
) -> CSRMatrix:
    dtype = right.data.dtype
    out = CSRMatrix(np.zeros(len(costs) + 1, np.int64), np.empty(capacity, np.uint32), np.empty(capacity, dtype))
    sums = np.zeros(column_count, dtype)
    is_touched = np.zeros(column_count, np.uint8)
    columns = np.empty(column_count + 1, np.uint32)
    values = np.empty(column_count)
    scratch = np.empty(column_count)
    for row in range(len(costs)):
        if costs[row] > column_count:  # Most columns will be touched, so it is cheaper not to track which.
            add_product_row(left, row, right, sums)
            sums[excluded_columns[row]] = 0
            size = column_count
            for column in range(column_count):
                values[column] = round_to_40_bits(np.float64(sums[column]))
                columns[column] = column
                sums[column] = 0
        else:
            size = accumulate_row(left, row, right, sums, is_touched, columns)
            sums[excluded_columns[row]] = 0
            for index in range(size):
                column = columns[index]
                values[index] = round_to_40_bits(np.float64(sums[column]))
                sums[column] = 0
                is_touched[column] = 0
        write_row(out, row, columns, values, keep_highest(columns, values, size, k, 0.0, scratch))
    return trim_capacity(out)
