"""Select the k highest values of a buffer, for neighborhoods, item graphs and top-N lists.

The loops are branchless, since their branches would be unpredictable.
"""

import math
from typing import Any

import numpy as np

from cupcf_cli.kernels.jit import subroutine
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray, unsigned

SAMPLE_STRIDE = 16


@subroutine
def round_to_40_bits(value: Any) -> Any:
    """Round away the last 13 bits of a float64, so that mathematically equal values tie."""
    scaled_value = value * (2.0**13 + 1)
    return scaled_value - (scaled_value - value)


@subroutine
def keep_highest(columns: IndexArray, values: Array, size: int, k: int, threshold: float, scratch: FloatArray) -> int:
    """Of the first `size` entries, move the `k` highest that exceed `threshold` to the front, and return their count.

    They keep their order. Ties go to the lower column. `scratch` needs `size` entries.
    """
    if size > 2 * k + 200:
        # Estimate from a sample a higher threshold that slightly more than k values exceed.
        sample_size = size // SAMPLE_STRIDE
        expected_rank = k / SAMPLE_STRIDE
        for index in range(sample_size):
            scratch[index] = values[unsigned(SAMPLE_STRIDE * index)]
        estimate = _find_kth_highest(scratch, sample_size, int(expected_rank + 2 * math.sqrt(expected_rank)) + 2)
        estimate -= abs(estimate) * 1e-15  # Values that tie with it must pass.
        if estimate > threshold and count_above(values, size, estimate) >= k:
            threshold = estimate
    candidate_count = 0
    for index in range(size):
        value = values[index]
        columns[unsigned(candidate_count)] = columns[index]
        values[unsigned(candidate_count)] = value
        candidate_count += value > threshold
    if candidate_count <= k:
        return candidate_count

    for index in range(candidate_count):
        scratch[index] = values[index]
    cutoff = _find_kth_highest(scratch, candidate_count, k)
    tie_count = 0
    for index in range(candidate_count):
        scratch[unsigned(tie_count)] = -np.float64(columns[index])
        tie_count += values[index] == cutoff
    last_tied_column = -_find_kth_highest(scratch, tie_count, k - count_above(values, candidate_count, cutoff))
    selected_count = 0
    for index in range(candidate_count):
        column = columns[index]
        value = values[index]
        columns[unsigned(selected_count)] = column
        values[unsigned(selected_count)] = value
        selected_count += (value > cutoff) | ((value == cutoff) & (column <= last_tied_column))
    return selected_count


@subroutine
def count_above(values: Array, size: int, threshold: float) -> int:
    """Count those of the first `size` values that exceed `threshold`."""
    count = 0
    for index in range(size):
        count += values[index] > threshold
    return count


@subroutine
def _compute_median_of_three(a: float, b: float, c: float) -> float:
    low = a if a < b else b
    high = b if a < b else a
    if c < low:
        return low
    return high if c > high else c


@subroutine
def _find_kth_highest(values: FloatArray, size: int, k: int) -> Any:
    """Find the `k`-th highest of the first `size` values by quickselect, which overwrites them."""
    while True:
        pivot = _compute_median_of_three(values[0], values[unsigned(size >> 1)], values[unsigned(size - 1)])
        above_count = 0
        below_count = 0
        for index in range(size):
            above_count += values[index] > pivot
            below_count += values[index] < pivot
        if above_count < k <= size - below_count:
            return pivot
        sign = 1.0 if k <= above_count else -1.0
        if k > above_count:
            k -= size - below_count
        remaining_count = 0
        for index in range(size):
            value = values[index]
            values[unsigned(remaining_count)] = value
            remaining_count += sign * value > sign * pivot
        size = remaining_count
