import numpy as np
import pytest

from cupcf_cli.kernels.jit import kernel
from cupcf_cli.kernels.simd import broadcast_scalar, is_any_greater, load, prefetch, sqrt_lanes, store, sum_lanes


def apply_simd_operations(values, out):
    prefetch(values, 1 << 40)  # An offset that is out of bounds must be harmless.
    left = load(values, 0)
    right = load(values, 3)
    store(out, 1, sqrt_lanes(left * right + broadcast_scalar(values[1])) / right - left)
    out[0] = sum_lanes(left)
    return is_any_greater(left, right) + 2 * is_any_greater(right, left)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_simd_intrinsics_equal_their_numpy_implementations(dtype):
    values = np.sort(np.random.RandomState(0).rand(11)).astype(dtype)
    actual, expected = np.zeros((2, 9), dtype)
    assert kernel(apply_simd_operations)(values, actual) == apply_simd_operations(values, expected) == 2
    assert actual.tolist() == expected.tolist()
