"""General operations on dense arrays: grouping by key, searching and partitioning."""

import numpy as np

from cupcf_cli.kernels.jit import kernel, subroutine
from cupcf_cli.kernels.types import Array, BoolArray, FloatArray, IndexArray, IntArray, unsigned


def sum_by_key(keys: Array, values: Array, key_count: int) -> FloatArray:
    """Sum the values of each key in `range(key_count)`."""
    sums = np.zeros(key_count)
    _add_by_key(np.ascontiguousarray(keys, np.uint32), np.ascontiguousarray(values, np.float64), sums)
    return sums


@kernel
def _add_by_key(keys: IndexArray, values: FloatArray, sums: FloatArray) -> None:
    # np.bincount gives the same sums, but it copies the keys and holds the GIL.
    for index in range(len(keys)):
        sums[keys[index]] += values[index]


def group_by_key(keys: IndexArray, key_count: int) -> tuple[IndexArray, IntArray]:
    """Return the stable order that sorts `keys`, and the `indptr` of each key's group in that order."""
    order = np.empty(len(keys), np.uint32)
    offsets = np.zeros(key_count + 2, np.int64)
    _counting_sort(np.ascontiguousarray(keys, np.uint32), offsets, order)
    return order, offsets[:-1]


@subroutine
def compute_key_offsets(keys: IndexArray, offsets: IntArray) -> None:
    """Write each key's start to `offsets[key + 1]`, which must be zero and have two more entries than there are keys.

    Incrementing that offset for each inserted entry then turns `offsets[:-1]` into an `indptr`.
    """
    for index in range(len(keys)):
        offsets[keys[index] + 2] += 1
    for key in range(2, len(offsets)):
        offsets[key] += offsets[key - 1]


@kernel
def _counting_sort(keys: IndexArray, offsets: IntArray, order: IndexArray) -> None:
    compute_key_offsets(keys, offsets)
    for index in range(len(keys)):
        order[unsigned(offsets[keys[index] + 1])] = index
        offsets[keys[index] + 1] += 1


def encode_pairs(users: Array, items: Array) -> IntArray:
    """Encode each (user, item) pair as one integer, which sorts by user and then by item."""
    return np.asarray(users.astype(np.int64) << 32 | items)


def find_sorted(sorted_keys: IntArray, query_keys: IntArray) -> tuple[IntArray, BoolArray]:
    """Return the index of each query key in `sorted_keys`, and a mask of the query keys that are present."""
    if not len(sorted_keys):
        return np.zeros(query_keys.shape, np.int64), np.zeros(query_keys.shape, bool)
    indices = np.minimum(np.searchsorted(sorted_keys, query_keys), len(sorted_keys) - 1)
    return indices, sorted_keys[indices] == query_keys


def make_read_only(array: Array) -> Array:
    """Return a read-only view, so that one formula cannot modify what others read."""
    view = array.view()
    view.flags.writeable = False
    return view


def partition_by_size(length: int, slice_size: int) -> list[slice]:
    """Partition `range(length)` into consecutive slices of at most `slice_size`."""
    return [slice(start, min(start + slice_size, length)) for start in range(0, length, slice_size)]


def partition_by_cost(costs: Array, budget: float) -> list[slice]:
    """Partition `range(len(costs))` into consecutive slices that each cost about `budget`."""
    if not len(costs):
        return []
    slice_indices = (np.cumsum(costs) - costs) // budget
    boundaries = [0, *(np.flatnonzero(np.diff(slice_indices)) + 1).tolist(), len(costs)]
    return list(map(slice, boundaries[:-1], boundaries[1:], strict=True))
