"""The inputs of the regression that sets the prior mean of each user's or item's factors."""

from typing import Any

import numpy as np

from cupcf_cli.kernels.csr import CSRMatrix, CSRPattern
from cupcf_cli.kernels.linalg import compute_top_eigenpairs, matmul_transposed, multiply_sparse_dense
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray
from cupcf_cli.models.side_features import convert_from_scipy
from cupcf_cli.parallel.context import Context

POPULARITY_EXPONENT = -0.25
"""Each column is weighted by this power of its rating count, since a rare choice is more informative."""
EIGENSOLVER_TOLERANCE = 0.05
MAX_SIDE_COMPONENTS = 64
"""Side features are reduced to this many SVD coordinates, so that their number does not affect the cost of a sweep."""


class PatternEncoder:
    """Maps a row of the rating pattern to its leading SVD coordinates, the log of its length, and a constant."""

    def __init__(
        self, pattern: CSRPattern, column_count: int, component_count: int, seed: int, dtype: Any, context: Context
    ) -> None:
        self._dtype = dtype
        self._column_weights = np.bincount(pattern.indices, minlength=column_count).clip(1) ** POPULARITY_EXPONENT
        log_lengths = np.log1p(np.diff(pattern.indptr))
        self._log_mean = log_lengths.mean()
        self._log_std = log_lengths.std() if np.ptp(log_lengths) else 1.0
        self._basis = _compute_svd_basis(self._normalize(pattern), column_count, component_count, seed, context)

    def encode(self, pattern: CSRPattern) -> Array:
        """Compute each row's features. Over the training rows, their mean square is 1."""
        log_lengths = (np.log1p(np.diff(pattern.indptr)) - self._log_mean) / self._log_std
        coordinates = multiply_sparse_dense(self._normalize(pattern), self._basis)
        return np.column_stack([coordinates, log_lengths, np.ones(len(log_lengths))]).astype(self._dtype)

    def _normalize(self, pattern: CSRPattern) -> CSRMatrix:
        indicators = pattern.with_values(np.ones(len(pattern.indices), self._dtype))
        return indicators.scale(np.diff(pattern.indptr).clip(1) ** -0.5, self._column_weights)


class PriorEncoder:
    """Maps a user or an item to the encoding of its rating pattern, followed by the coordinates of its side features.

    Args:
        pattern_encoder: The encoder of the rating pattern.
        pattern: The rows that have ratings.
        rating_counts: The number of ratings at each index of the training set.
        side_features: A SciPy CSR array with a row for each such index, or None.

    Attributes:
        has_features: For each index, whether it has side features.
        side_coordinates: The SVD coordinates of each index's side features, less their mean over the ratings.
            Without side features they are 0.
        training_inputs: The encoding of the rows of `pattern`.
    """

    def __init__(
        self,
        pattern_encoder: PatternEncoder,
        pattern: CSRPattern,
        rating_counts: FloatArray,
        side_features: Any,
        seed: int,
        context: Context,
    ) -> None:
        pattern_inputs = pattern_encoder.encode(pattern)
        dtype = pattern_inputs.dtype
        rated_indices = np.flatnonzero(rating_counts)
        self._pattern_encoder = pattern_encoder
        self.has_features = np.zeros(len(rating_counts), bool)
        self.side_coordinates = np.empty((len(rating_counts), 0), dtype)
        if side_features is not None:
            matrix = convert_from_scipy(side_features, dtype)
            basis = _compute_svd_basis(
                matrix.take(rated_indices), side_features.shape[1], MAX_SIDE_COMPONENTS, seed, context
            )
            self.has_features = np.diff(matrix.indptr) > 0
            self.side_coordinates = multiply_sparse_dense(matrix, basis)
            mean = rating_counts @ self.side_coordinates / max(rating_counts[self.has_features].sum(), 1)
            self.side_coordinates[self.has_features] -= mean
        self.training_inputs = np.hstack([pattern_inputs, self.side_coordinates[rated_indices]])

    def encode(self, pattern: CSRPattern, indices: IndexArray) -> Array:
        """Encode rows of ratings, given their indices in the training set."""
        return np.hstack([self._pattern_encoder.encode(pattern), self.side_coordinates[indices]])


def _compute_svd_basis(
    matrix: CSRMatrix, column_count: int, component_count: int, seed: int, context: Context
) -> Array:
    """Compute a basis of the leading right singular vectors, in which the rows' coordinates have mean square 1."""
    dtype = matrix.data.dtype
    eigenvalues, eigenvectors = compute_top_eigenpairs(
        matrix, column_count, component_count, seed, context, EIGENSOLVER_TOLERANCE
    )
    if not len(eigenvalues):
        return eigenvectors
    # LAPACK may flip the eigenvectors, or rotate those with equal eigenvalues, differently on each processor.
    # A Procrustes rotation toward a seeded matrix undoes that, and the prior is the same in every basis.
    reference = np.random.default_rng(seed).random(eigenvectors.shape, np.float32).astype(dtype) - 0.5
    u, _, vt = np.linalg.svd(matmul_transposed(eigenvectors, reference, context))
    row_count = len(matrix.indptr) - 1
    return np.asarray(eigenvectors @ (u @ vt * np.sqrt(row_count / eigenvalues.mean())).astype(dtype))
