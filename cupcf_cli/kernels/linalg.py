"""Linear algebra for the ranking models.

Each function partitions its work into tasks of a fixed size, and each task runs BLAS on one thread. So all cores
are used, and the result is independent of their number.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from cupcf_cli.kernels.arrays import partition_by_cost, partition_by_size
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.jit import kernel
from cupcf_cli.kernels.products import count_product_additions, multiply_into_dense
from cupcf_cli.kernels.simd import broadcast_scalar, get_lane_count, load, store
from cupcf_cli.kernels.types import Array, unsigned
from cupcf_cli.parallel.context import Context

BLOCK_SIZE = 256
SVD_TOLERANCE = 0.01
MAX_SVD_ITERATIONS = 12
MAX_FILTER_DEGREE = 6


def matmul(left: Array, right: Array, context: Context) -> Array:
    """Compute left @ right for a tall `left`."""
    out = np.empty((len(left), right.shape[1]), left.dtype)
    context.map(lambda rows: np.matmul(left[rows], right, out=out[rows]), partition_by_size(len(left), 4 * BLOCK_SIZE))
    return out


def matmul_transposed(left: Array, right: Array, context: Context) -> Array:
    """Compute leftᵀ @ right for two tall matrices, as float64."""
    tasks = partition_by_size(len(left), max(8 * BLOCK_SIZE, len(left) // 16))
    partial_products = context.map(lambda rows: left[rows].T @ right[rows], tasks)
    return np.asarray(np.sum(partial_products, axis=0, dtype=np.float64))


def compute_dense_product(left: CSRMatrix, right: CSRMatrix, column_count: int, context: Context) -> Array:
    """Compute left @ right for two sparse matrices as a dense matrix, such as the Gram matrix XᵀX."""
    out = np.empty((len(left.indptr) - 1, column_count), right.data.dtype)
    tasks = partition_by_cost(count_product_additions(left, right.indptr) + column_count, 1e7)
    context.map(lambda rows: multiply_into_dense(left.slice_rows(rows), right, out[rows], False), tasks)
    return out


def multiply_sparse_dense(left: CSRMatrix, right: Array, context: Context | None = None) -> Array:
    """Compute left @ right, in the dtype of `right`."""
    left = left._replace(data=left.data.astype(right.dtype, copy=False))
    out = np.empty((len(left.indptr) - 1, right.shape[1]), right.dtype)
    tasks = partition_by_cost(np.diff(left.indptr) + 1, 100_000)
    (context or Context()).map(lambda rows: _multiply_sparse_dense(left.slice_rows(rows), right, out[rows]), tasks)
    return out


@kernel
def _multiply_sparse_dense(left: CSRMatrix, right: Array, out: Array) -> None:
    """Process strips of eight SIMD vectors, so that the sums stay in registers and the strip of `right` in cache."""
    width = right.shape[1]
    lane_count = get_lane_count(right)
    strip_width = 8 * lane_count
    if width < strip_width:
        for row in range(len(out)):
            for column in range(width):
                out[row, column] = 0
            for entry in range(left.indptr[row], left.indptr[row + 1]):
                for column in range(width):
                    out[row, column] += left.data[entry] * right[left.indices[entry], column]
        return
    for strip in range((width + strip_width - 1) // strip_width):
        first_column = min(strip * strip_width, width - strip_width)  # The last strip overlaps the previous one.
        for row in range(len(out)):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = broadcast_scalar(right.dtype.type(0))
            for entry in range(unsigned(left.indptr[row]), unsigned(left.indptr[row + 1])):
                factor = broadcast_scalar(left.data[entry])
                offset = np.int64(left.indices[entry]) * width + first_column
                s0 = s0 + factor * load(right, offset)
                s1 = s1 + factor * load(right, offset + lane_count)
                s2 = s2 + factor * load(right, offset + 2 * lane_count)
                s3 = s3 + factor * load(right, offset + 3 * lane_count)
                s4 = s4 + factor * load(right, offset + 4 * lane_count)
                s5 = s5 + factor * load(right, offset + 5 * lane_count)
                s6 = s6 + factor * load(right, offset + 6 * lane_count)
                s7 = s7 + factor * load(right, offset + 7 * lane_count)
            for vector_index, sums in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                store(out, row * width + first_column + vector_index * lane_count, sums)


@kernel
def zero_small_entries(matrix: Array, row_scales: Array, column_scales: Array) -> None:
    """Set `matrix[row, column]` to 0 where its magnitude is below `row_scales[row] * column_scales[column]`."""
    zero = matrix.dtype.type(0)
    for row in range(matrix.shape[0]):
        row_scale = row_scales[row]
        for column in range(matrix.shape[1]):
            value = matrix[row, column]
            matrix[row, column] = zero if abs(value) < row_scale * column_scales[column] else value


def invert_in_place(matrix: Array, context: Context) -> None:
    """Replace a symmetric positive definite matrix by its inverse.

    This is blocked Gauss-Jordan elimination in its symmetric form, the sweep operator. It updates only
    the lower triangle and needs no second matrix. SciPy's LAPACK would use one core and hold the GIL,
    which blocks the other folds and Ctrl-C until it returns.
    """
    blocks = partition_by_size(len(matrix), BLOCK_SIZE)

    def eliminate_rows(pivot: slice, pivot_column: Array, pivot_inverse: Array, rows: slice) -> None:
        if rows == pivot:
            return
        multipliers = pivot_column[rows] @ pivot_inverse
        matrix[rows, : rows.stop] -= multipliers @ pivot_column[: rows.stop].T
        if rows.start > pivot.start:
            matrix[rows, pivot] = multipliers
        else:
            matrix[pivot, rows] = multipliers.T

    def negate_and_mirror(rows: slice) -> None:  # Sweeping every block leaves the negated inverse.
        matrix[rows, : rows.stop] *= -1
        matrix[: rows.start, rows] = matrix[rows, : rows.start].T

    for block_index in context.iterate_steps(len(blocks)):
        pivot = blocks[block_index]
        pivot_inverse = np.linalg.inv(matrix[pivot, pivot].astype(np.float64))
        pivot_inverse = ((pivot_inverse + pivot_inverse.T) / 2).astype(matrix.dtype)
        pivot_column = np.vstack([matrix[pivot, : pivot.start].T, matrix[pivot.start :, pivot]])
        context.map(partial(eliminate_rows, pivot, pivot_column, pivot_inverse), blocks[::-1])
        matrix[pivot, pivot] = -pivot_inverse
    context.map(negate_and_mirror, blocks[::-1])


def compute_top_eigenpairs(
    matrix: CSRMatrix, column_count: int, rank: int, seed: int, context: Context, tolerance: float = SVD_TOLERANCE
) -> tuple[Array, Array]:
    """Return the `rank` largest eigenvalues of XᵀX, and as columns their eigenvectors: X's right singular vectors.

    This is subspace iteration, accelerated by a Chebyshev filter that damps the other eigenvalues. It stops when the
    mean relative residual is below `tolerance`. A `matrix` X of lower rank gives fewer eigenpairs.
    """
    transpose = matrix.transpose(column_count)
    dtype = matrix.data.dtype
    row_count = len(matrix.indptr) - 1
    nonempty_column_count = max(int(np.count_nonzero(np.diff(transpose.indptr))), 1)
    subspace_size = min(rank + max(rank // 4, 16), nonempty_column_count, row_count)

    def multiply_by_gram(vectors: Array) -> Array:
        return multiply_sparse_dense(transpose, multiply_sparse_dense(matrix, vectors, context), context)

    noise = np.random.default_rng(seed).random((row_count, subspace_size), np.float32) - np.float32(0.5)
    vectors = multiply_sparse_dense(transpose, noise.astype(dtype), context)
    for _ in context.iterate_steps(MAX_SVD_ITERATIONS):
        # The second pass corrects the rounding errors of the first.
        vectors = _orthonormalize(_orthonormalize(vectors, context), context)
        images = multiply_by_gram(vectors)
        eigenvalues, rotation = np.linalg.eigh(matmul_transposed(vectors, images, context))
        eigenvalues = eigenvalues[::-1]
        rotation = np.ascontiguousarray(rotation[:, ::-1], dtype)
        vectors = matmul(vectors, rotation, context)
        images = matmul(images, rotation, context)
        top_values = eigenvalues[:rank]
        top_vectors = vectors[:, :rank]
        squared_norms = np.einsum("ij,ij->j", images[:, :rank], images[:, :rank], dtype=np.float64)
        relative_residuals = np.sqrt(np.maximum(squared_norms / top_values**2 - 1, 0))
        if not len(eigenvalues) or np.mean(relative_residuals) < tolerance:
            break
        vectors = _apply_chebyshev_filter(multiply_by_gram, vectors, images, eigenvalues)
    # If the cutoff falls among equal eigenvalues, rounding alone would select among their vectors, so all are dropped.
    distinct_count = np.count_nonzero(top_values > eigenvalues[rank:].max(initial=-np.inf) * (1 + 1e-9))
    return top_values[:distinct_count], np.ascontiguousarray(top_vectors[:, :distinct_count])


def _apply_chebyshev_filter(
    multiply_by_gram: Callable[[Array], Array], vectors: Array, images: Array, eigenvalues: Array
) -> Array:
    """Multiply by a polynomial of XᵀX that is at most 1 below the smallest eigenvalue, and grows fast above it."""
    half_width = float(max(eigenvalues[-1], 1e-6 * eigenvalues[0])) / 2
    # At a higher degree, the largest eigenvalue would leave the others no significant digits.
    growth_rate = np.arccosh(max(eigenvalues[0] / half_width - 1, 1.001))
    degree = int(np.clip(np.log(np.finfo(vectors.dtype).eps) / -1.5 / growth_rate, 1, MAX_FILTER_DEGREE))
    previous_term = vectors
    current_term = images / half_width - vectors
    for _ in range(degree - 1):
        next_term = multiply_by_gram(current_term)
        next_term *= 2 / half_width
        next_term -= current_term
        next_term -= current_term
        next_term -= previous_term
        previous_term = current_term
        current_term = next_term
    return current_term


def _orthonormalize(vectors: Array, context: Context) -> Array:
    """Return an orthonormal basis of the columns' span, without the directions that are below rounding error."""
    gram = matmul_transposed(vectors, vectors, context)
    scales = 1 / np.sqrt(np.maximum(np.diag(gram), 1e-300))
    eigenvalues, eigenvectors = np.linalg.eigh(gram * scales * scales[:, None])
    keep_mask = eigenvalues > 30 * np.finfo(vectors.dtype).eps * eigenvalues.max(initial=0)
    whitening = scales[:, None] * eigenvectors[:, keep_mask] / np.sqrt(eigenvalues[keep_mask])
    return matmul(vectors, whitening.astype(vectors.dtype), context)
