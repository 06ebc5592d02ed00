"""SIMD vectors for kernels, each with four float64 or eight float32 lanes. They support `+`, `-`, `*` and `/`.

numba vectorizes a sum only under fast-math, which lets each processor add in a different order. Explicit
vectors are as fast, and give the same bits everywhere.

These NumPy implementations specify the operations, and run under NUMBA_DISABLE_JIT=1. `simd_intrinsics.py` has
the compiled forms. Every `offset` is an index into the flattened array.
"""

from typing import Any

import numpy as np

from cupcf_cli.kernels.types import Array

VECTOR_BYTES = 32


def get_lane_count(array: Array) -> int:
    """Return the number of lanes in a vector of the array's dtype."""
    return VECTOR_BYTES // array.itemsize


def load(array: Array, offset: Any) -> Array:
    """Load the vector that starts at `offset`."""
    return array.reshape(-1)[offset : offset + get_lane_count(array)].copy()


def store(array: Array, offset: Any, vector: Array) -> None:
    """Store `vector` at `offset`."""
    array.reshape(-1)[offset : offset + len(vector)] = vector


def add_in_place(array: Array, offset: Any, vector: Array) -> None:
    """Add `vector` to the elements that start at `offset`."""
    store(array, offset, load(array, offset) + vector)


def prefetch(array: Array, offset: Any) -> None:
    """Prefetch the cache line at `offset`, which may be out of bounds."""


def broadcast_scalar(scalar: Any) -> Array:
    """Create a vector with `scalar` in every lane."""
    return np.full(get_lane_count(np.asarray(scalar)), scalar)


def pack_vector(scalars: tuple[float, float, float, float]) -> Array:
    """Create a vector from four float64 scalars."""
    return np.array(scalars)


def sqrt_lanes(vector: Array) -> Array:
    """Compute the square root of each lane."""
    return np.asarray(np.sqrt(vector))


def sum_lanes(vector: Array) -> Any:
    """Sum the lanes, by adding the two halves until one lane is left."""
    while half := len(vector) // 2:
        vector = vector[:half] + vector[half:]
    return vector[0]


def is_any_greater(left: Array, right: Array) -> bool:
    """Return whether any lane of `left` exceeds the same lane of `right`."""
    return bool((left > right).any())
