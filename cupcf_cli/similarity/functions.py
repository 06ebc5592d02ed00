"""Elementwise functions for formulas. Two are compiled, since they run on every pair of users."""

import math

import numpy as np

from cupcf_cli.data.tracing import pure
from cupcf_cli.kernels.jit import kernel
from cupcf_cli.kernels.logistic import compute_logistic_tail
from cupcf_cli.kernels.types import Array, FloatArray


@pure
def ratio(numerator: Array | float, denominator: Array | float) -> FloatArray:
    """Divide elementwise, with 0 for a division by zero: an undefined similarity is 0.

    Args:
        numerator: An array or a scalar.
        denominator: An array or a scalar.

    Returns:
        The quotient, or 0 where `denominator` is 0.

    Example:
        >>> ratio(np.array([1.0, 1.0]), np.array([4.0, 0.0])).tolist()
        [0.25, 0.0]
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        quotient = np.asarray(np.divide(numerator, denominator))
    np.copyto(quotient, 0.0, where=np.equal(denominator, 0))
    return quotient


@pure
def falling(x: FloatArray) -> FloatArray:
    """Compute 1 − s(|x|), where s is the logistic function. This is several times faster than using `np.exp`.

    Args:
        x: An array.

    Returns:
        An array of the same shape, with values from 0 to 0.5.
    """
    out = np.empty(np.shape(x))
    _fill_falling(flatten(x), out.ravel())
    return out


def compute_cosine(xy: FloatArray, xx: FloatArray, yy: FloatArray) -> FloatArray:
    """Compute xy / √(xx·yy) for arrays of equal shape, with 0 where that is undefined."""
    out = np.empty(xy.shape)
    _fill_cosine(flatten(xy), flatten(xx), flatten(yy), out.ravel())
    return out


def flatten(array: FloatArray) -> FloatArray:
    """Convert an array to contiguous, one-dimensional float64, as kernels require."""
    return np.ascontiguousarray(array, np.float64).reshape(-1)


@kernel
def _fill_falling(x: FloatArray, out: FloatArray) -> None:
    for index in range(len(out)):
        out[index] = compute_logistic_tail(x[index])


@kernel
def _fill_cosine(xy: FloatArray, xx: FloatArray, yy: FloatArray, out: FloatArray) -> None:
    for index in range(len(out)):
        cosine = xy[index] / (math.sqrt(xx[index] * yy[index]) + 1e-300)  # Where the norm is 0, so is xy.
        out[index] = 0.0 if abs(cosine) < 1e-12 else cosine  # Cancellation error must not create a neighbour.
