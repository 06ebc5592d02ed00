"""A small Bayesian linear regression for each row of a sparse matrix, which is most of the cost of a Gibbs sweep."""

from typing import Any, NamedTuple, Self

import numpy as np

from cupcf_cli.kernels.arrays import partition_by_cost
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.jit import kernel, subroutine
from cupcf_cli.kernels.simd import add_in_place, broadcast_scalar, get_lane_count, load, sqrt_lanes, store
from cupcf_cli.kernels.types import Array
from cupcf_cli.parallel.context import Context

TILE_SIZE = 8
"""The Gram matrix is summed this many rows at a time, so that the sums stay in registers."""
CHUNK_SIZE = 128
"""A row's ratings are gathered this many at a time, so that they fit in the L1 cache."""
RATINGS_PER_TASK = 100_000


class RowRegressions(NamedTuple):
    """One regression for each row. All arrays have the dtype of `design`.

    Attributes:
        ratings: Each row's targets. An entry's column is its row in `design`.
        design: For each column: its inputs, an offset to subtract from its targets, and padding up to a multiple
            of `TILE_SIZE`. All are multiplied by the column's entry in `root_column_weights`.
        root_column_weights: The square root of the weight of each column's targets.
        row_weights: The weight of each row's targets. A target's precision is the product of the two weights.
        prior_precision: The precision matrix of the prior, which all rows share.
        prior_information: Each row's prior mean times `prior_precision`.
    """

    ratings: CSRMatrix
    design: Array
    root_column_weights: Array
    row_weights: Array
    prior_precision: Array
    prior_information: Array

    @classmethod
    def create(
        cls,
        ratings: CSRMatrix,
        column_parameters: Array,
        column_weights: Array,
        row_weights: Array,
        prior_precision: Array,
        prior_means: Array,
    ) -> Self:
        """Set up the regressions of the rows' factors and biases, given the columns' in `column_parameters`."""
        column_count, size = column_parameters.shape
        dtype = column_parameters.dtype
        root_weights = np.sqrt(column_weights).astype(dtype)
        design = np.zeros((column_count, (size // TILE_SIZE + 1) * TILE_SIZE), dtype)
        np.multiply(column_parameters, root_weights[:, None], out=design[:, :size])
        # The column's bias becomes the offset, and a constant input for the row's bias replaces it.
        design[:, size] = design[:, size - 1]
        design[:, size - 1] = root_weights
        precision = prior_precision.astype(dtype)
        return cls(ratings, design, root_weights, row_weights.astype(dtype), precision, prior_means @ precision)

    def solve(self, noise: Array, context: Context) -> tuple[Array, Array]:
        """Return each row's posterior mean, and its standard normal `noise` transformed to the posterior covariance."""
        means, deviations = np.empty((2, *self.prior_information.shape), self.design.dtype)

        def solve_rows(rows: slice) -> None:
            regressions = self._replace(
                ratings=self.ratings.slice_rows(rows),
                row_weights=self.row_weights[rows],
                prior_information=self.prior_information[rows],
            )
            _solve_regressions(regressions, noise[rows], means[rows], deviations[rows])

        context.map(solve_rows, partition_by_cost(np.diff(self.ratings.indptr) + 20, RATINGS_PER_TASK))
        return means, deviations


@kernel
def _solve_regressions(regressions: RowRegressions, noise: Array, means: Array, deviations: Array) -> None:
    """Fill `means` and `deviations`. Each SIMD lane holds one row's system, so one Cholesky pass solves several."""
    size = means.shape[1]
    width = regressions.design.shape[1]
    lane_count = get_lane_count(means)
    chunk = np.empty((CHUNK_SIZE, width), means.dtype)
    gram = np.empty((width, width), means.dtype)
    systems = np.empty((size + 2, size, lane_count), means.dtype)
    for group in range((len(means) + lane_count - 1) // lane_count):
        first_row = group * lane_count
        row_count = min(lane_count, len(means) - first_row)
        for lane in range(lane_count):
            row = first_row + min(lane, row_count - 1)  # Unused lanes repeat the last row.
            if lane < row_count:
                _compute_row_gram(regressions, row, chunk, gram)
            weight = regressions.row_weights[row]
            for i in range(size):
                for j in range(i + 1):
                    systems[i, j, lane] = weight * gram[i, j] + regressions.prior_precision[i, j]
                systems[size, i, lane] = weight * gram[size, i] + regressions.prior_information[row, i]
                systems[size + 1, i, lane] = noise[row, i]
        _factorize_systems(systems)
        _back_substitute(systems, size)
        _back_substitute(systems, size + 1)
        for lane in range(row_count):
            for i in range(size):
                means[first_row + lane, i] = systems[size, i, lane]
                deviations[first_row + lane, i] = systems[size + 1, i, lane]


@subroutine
def _compute_row_gram(regressions: RowRegressions, row: int, chunk: Array, gram: Array) -> None:
    """Fill `gram` for the row's inputs with its targets as one more column, which gives Xᵀy along with XᵀX."""
    ratings = regressions.ratings
    size = regressions.prior_information.shape[1]
    width = gram.shape[1]
    lane_count = get_lane_count(gram)
    for block in range(width * width // lane_count):
        store(gram, block * lane_count, broadcast_scalar(gram.dtype.type(0)))
    start = ratings.indptr[row]
    end = ratings.indptr[row + 1]
    while start < end:
        rating_count = min(CHUNK_SIZE, end - start)
        for index in range(rating_count):
            column = np.int64(ratings.indices[start + index])
            for block in range(width // lane_count):
                offset = block * lane_count
                store(chunk, index * width + offset, load(regressions.design, column * width + offset))
            target = regressions.root_column_weights[column] * ratings.data[start + index]
            chunk[index, size] = target - regressions.design[column, size]
        _accumulate_gram(chunk, rating_count, gram)
        start += rating_count


@subroutine
def _accumulate_gram(chunk: Array, row_count: int, gram: Array) -> None:
    """Add the lower triangle of RᵀR to `gram`, where R is the first `row_count` rows of `chunk`."""
    width = chunk.shape[1]
    lane_count = get_lane_count(chunk)
    for tile in range(width // TILE_SIZE):
        tile_start = TILE_SIZE * tile
        for block in range((tile_start + TILE_SIZE) // lane_count):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = broadcast_scalar(chunk.dtype.type(0))
            for row in range(row_count):
                left = chunk[row, tile_start:]
                right = load(chunk, row * width + block * lane_count)
                s0 = s0 + broadcast_scalar(left[0]) * right
                s1 = s1 + broadcast_scalar(left[1]) * right
                s2 = s2 + broadcast_scalar(left[2]) * right
                s3 = s3 + broadcast_scalar(left[3]) * right
                s4 = s4 + broadcast_scalar(left[4]) * right
                s5 = s5 + broadcast_scalar(left[5]) * right
                s6 = s6 + broadcast_scalar(left[6]) * right
                s7 = s7 + broadcast_scalar(left[7]) * right
            for tile_row, sums in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                add_in_place(gram, (tile_start + tile_row) * width + block * lane_count, sums)


@subroutine
def _factorize_systems(systems: Array) -> None:
    """Replace each matrix by its Cholesky factor L, with the diagonal inverted, and the row b below it by L⁻¹b."""
    size = systems.shape[1]
    lane_count = get_lane_count(systems)
    row_stride = size * lane_count
    ones = broadcast_scalar(systems.dtype.type(1))
    for column in range(size):
        pivot_start = column * row_stride
        inverse_pivot = ones
        for pair in range((size + 2 - column) // 2):  # Two rows at a time hide the latency of the subtractions.
            upper_start = (column + 2 * pair) * row_stride
            lower_start = min(upper_start + row_stride, size * row_stride)
            upper = load(systems, upper_start + column * lane_count)
            lower = load(systems, lower_start + column * lane_count)
            for earlier_column in range(column):
                factor = load(systems, pivot_start + earlier_column * lane_count)
                upper = upper - factor * load(systems, upper_start + earlier_column * lane_count)
                lower = lower - factor * load(systems, lower_start + earlier_column * lane_count)
            if pair == 0:
                inverse_pivot = ones / sqrt_lanes(upper)
            store(systems, lower_start + column * lane_count, lower * inverse_pivot)
            store(systems, upper_start + column * lane_count, upper * inverse_pivot if pair else inverse_pivot)


@subroutine
def _back_substitute(systems: Array, row: Any) -> None:
    """Replace a row y below each Cholesky factor L by L⁻ᵀy."""
    size = systems.shape[1]
    lane_count = get_lane_count(systems)
    for solved_count in range(size):
        pivot = size - 1 - solved_count
        solution_offset = (row * size + pivot) * lane_count
        solution = load(systems, solution_offset) * load(systems, (pivot * size + pivot) * lane_count)
        store(systems, solution_offset, solution)
        for column in range(pivot):
            offset = (row * size + column) * lane_count
            coefficient = load(systems, (pivot * size + column) * lane_count)
            store(systems, offset, load(systems, offset) - solution * coefficient)
