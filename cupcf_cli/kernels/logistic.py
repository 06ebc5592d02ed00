"""The logistic function for kernels. A call to `exp` would prevent a loop from being vectorized."""

import math

import numpy as np

from cupcf_cli.kernels.jit import subroutine

LOG_2 = math.log(2)
ROUNDING_OFFSET = 1.5 * 2.0**52 + 1023
"""Adding this rounds a number to an integer k, and leaves the biased exponent of 2^k in the sum's lowest bits."""


@subroutine
def compute_logistic_tail(x: float) -> float:
    """Compute 1 / (1 + e^|x|), to 14 digits for |x| ≤ 30."""
    z = abs(x)
    z = 512.0 if z > 512.0 else z
    # e^z = 2^k · e^r, where r is small enough for a short Taylor series. Estrin's scheme lets its terms overlap.
    rounded = z * (1 / LOG_2) + ROUNDING_OFFSET
    power_of_two = np.int64(np.float64(rounded).view(np.int64) << 52).view(np.float64)
    r = z - (rounded - ROUNDING_OFFSET) * LOG_2
    r2 = r * r
    r4 = r2 * r2
    low_terms = (1 + r) + r2 * (1 / 2 + r * (1 / 6))
    middle_terms = (1 / 24 + r * (1 / 120)) + r2 * (1 / 720 + r * (1 / 5040))
    high_terms = (1 / 40320 + r * (1 / 362880)) + r2 * (1 / 3628800 + r * (1 / 39916800))
    return float(1 / (1 + power_of_two * (low_terms + r4 * (middle_terms + r4 * high_terms))))
