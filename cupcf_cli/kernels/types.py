"""The array types that kernels and their callers share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type BoolArray = NDArray[np.bool_]
type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.int64]
type IndexArray = NDArray[np.uint32]
"""Zero-based indices of users, items or rows. Users and items are indexed in the order of their ids."""

unsigned = np.uint64
"""Kernels index with this type in their inner loops, which avoids numba's check for negative indices."""
