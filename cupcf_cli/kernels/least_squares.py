"""A ridge regression for each row of a sparse matrix: one half-step of alternating least squares."""

from typing import Any, NamedTuple

import numpy as np

from cupcf_cli.kernels.arrays import partition_by_cost
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.jit import kernel, subroutine
from cupcf_cli.kernels.simd import VECTOR_BYTES, add_in_place, broadcast_scalar, get_lane_count, load, sum_lanes
from cupcf_cli.kernels.types import Array
from cupcf_cli.parallel.context import Context

ENTRIES_PER_TASK = 40_000


def compute_padded_width(factor_count: int, dtype: Any) -> int:
    """Round `factor_count` up to whole SIMD vectors, which the solver reads. The extra columns stay 0."""
    lane_count = VECTOR_BYTES // int(np.dtype(dtype).itemsize)
    return -(-factor_count // lane_count) * lane_count


class LeastSquares(NamedTuple):
    """The normal equations (Σ qqᵀ + diagonal + penalty · count) x = Σ r q for the factors x of a row.

    The sums run over the row's `count` entries. Each has a value r, and a row q of `fixed_factors`.
    """

    fixed_factors: Array
    diagonal: Array
    penalty: float
    mean_squares: Array
    """The approximate mean of q² for each factor, or zeros. Only the preconditioner uses it."""

    def solve(self, ratings: CSRMatrix, factors: Array, step_count: int, context: Context) -> Array:
        """Update each row of `factors` in place by `step_count` conjugate-gradient steps, and return `factors`."""
        tasks = partition_by_cost(np.diff(ratings.indptr) + 5, ENTRIES_PER_TASK)
        context.map(
            lambda rows: _run_conjugate_gradient(self, ratings.slice_rows(rows), step_count, factors[rows]), tasks
        )
        return factors


@subroutine
def _dot(left: Array, right: Array) -> Any:
    sums = broadcast_scalar(right.dtype.type(0))
    for block in range(len(right) // get_lane_count(right)):
        sums = sums + load(left, block * get_lane_count(right)) * load(right, block * get_lane_count(right))
    return sum_lanes(sums)


@subroutine
def _dot_four_entries(
    ratings: CSRMatrix, entry: int, last_entry: int, fixed_factors: Array, vector: Array
) -> tuple[Any, Any]:
    """Return the offsets in `fixed_factors` of the rows q of four entries, and each q·vector.

    `last_entry` is repeated if fewer remain. The four share each load of `vector`, and their sums are independent.
    """
    width = len(vector)
    lane_count = get_lane_count(vector)
    q0 = np.int64(ratings.indices[entry]) * width
    q1 = np.int64(ratings.indices[min(entry + 1, last_entry)]) * width
    q2 = np.int64(ratings.indices[min(entry + 2, last_entry)]) * width
    q3 = np.int64(ratings.indices[min(entry + 3, last_entry)]) * width
    s0 = s1 = s2 = s3 = broadcast_scalar(vector.dtype.type(0))
    for block in range(width // lane_count):
        offset = block * lane_count
        segment = load(vector, offset)
        s0 = s0 + load(fixed_factors, q0 + offset) * segment
        s1 = s1 + load(fixed_factors, q1 + offset) * segment
        s2 = s2 + load(fixed_factors, q2 + offset) * segment
        s3 = s3 + load(fixed_factors, q3 + offset) * segment
    return (q0, q1, q2, q3), (sum_lanes(s0), sum_lanes(s1), sum_lanes(s2), sum_lanes(s3))


@subroutine
def _add_entry_terms(
    ratings: CSRMatrix, row: int, fixed_factors: Array, vector: Array, rating_weight: Any, out: Array
) -> None:
    """Add Σ (q·vector − rating_weight · r) q to `out`, where `rating_weight` is 1 or 0."""
    lane_count = get_lane_count(vector)
    last = ratings.indptr[row + 1] - 1
    scalar = vector.dtype.type
    for entry in range(ratings.indptr[row], last + 1, 4):
        (q0, q1, q2, q3), products = _dot_four_entries(ratings, entry, last, fixed_factors, vector)
        w0 = broadcast_scalar(products[0] - rating_weight * ratings.data[entry])
        w1 = broadcast_scalar(
            (products[1] - rating_weight * ratings.data[min(entry + 1, last)]) * scalar(entry + 1 <= last)
        )
        w2 = broadcast_scalar(
            (products[2] - rating_weight * ratings.data[min(entry + 2, last)]) * scalar(entry + 2 <= last)
        )
        w3 = broadcast_scalar(
            (products[3] - rating_weight * ratings.data[min(entry + 3, last)]) * scalar(entry + 3 <= last)
        )
        for block in range(len(vector) // lane_count):
            offset = block * lane_count
            first_pair = w0 * load(fixed_factors, q0 + offset) + w1 * load(fixed_factors, q1 + offset)
            second_pair = w2 * load(fixed_factors, q2 + offset) + w3 * load(fixed_factors, q3 + offset)
            add_in_place(out, offset, first_pair + second_pair)


@kernel
def _run_conjugate_gradient(equations: LeastSquares, ratings: CSRMatrix, step_count: int, factors: Array) -> None:
    fixed_factors, diagonal, penalty, mean_squares = equations
    residual = np.empty_like(diagonal)
    direction = np.empty_like(diagonal)
    direction_image = np.empty_like(diagonal)
    ridge = np.empty_like(diagonal)
    preconditioned = np.empty_like(diagonal)
    scalar = factors.dtype.type
    width = factors.shape[1]
    for row in range(len(factors)):
        x = factors[row]
        count = scalar(ratings.indptr[row + 1] - ratings.indptr[row])
        for factor in range(width):
            x[factor] = x[factor] if count else 0
            ridge[factor] = diagonal[factor] + scalar(penalty) * count
            residual[factor] = ridge[factor] * x[factor]
            direction[factor] = 0
        _add_entry_terms(ratings, row, fixed_factors, x, scalar(1), residual)
        previous_norm = scalar(1)
        for step in range(step_count):
            for factor in range(width):  # The Jacobi preconditioner approximates each q² by its mean.
                preconditioned[factor] = residual[factor] / (ridge[factor] + count * mean_squares[factor])
            norm = _dot(residual, preconditioned)
            if norm < 1e-25:
                break
            for factor in range(width):
                direction[factor] = preconditioned[factor] + norm / previous_norm * direction[factor]
                direction_image[factor] = ridge[factor] * direction[factor]
            if step + 1 < step_count:
                _add_entry_terms(ratings, row, fixed_factors, direction, scalar(0), direction_image)
            curvature = _dot(direction_image, direction)
            if step + 1 == step_count:  # The last step needs only the curvature, which costs half as much.
                last_entry = ratings.indptr[row + 1] - 1
                for entry in range(ratings.indptr[row], last_entry + 1, 4):
                    products = _dot_four_entries(ratings, entry, last_entry, fixed_factors, direction)[1]
                    for offset in range(4):
                        curvature += products[offset] * products[offset] * scalar(entry + offset <= last_entry)
            for factor in range(width):
                x[factor] -= norm / curvature * direction[factor]
                residual[factor] -= norm / curvature * direction_image[factor]
            previous_norm = norm
