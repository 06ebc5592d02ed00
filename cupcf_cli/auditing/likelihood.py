"""The Gaussian likelihood of a published table under each protocol variant."""

import math
from typing import NamedTuple

import numpy as np

from cupcf_cli.auditing.estimates import SplitEstimate
from cupcf_cli.kernels.types import FloatArray

TIE_DEVIATION = 0.0004
"""The standard deviation that another implementation's tie-breaking adds to each cell."""
IMPLEMENTATION_DEVIATION = 0.003
"""The standard deviation that its other details add to each cell, relative to the cell's value."""
MAX_CHUNK_ENTRIES = 2_000_000
"""The limit on the entries of the covariance matrices that are in memory at a time."""

# The standard deviations of the effects of causes that no variant tries.
UNTRIED_LEVEL = 0.005
"""A shift of all cells together, relative to their values, as from filtered data."""
UNTRIED_FRACTION = 1.0
"""Another training fraction, in steps of ten percentage points."""
UNTRIED_K = 1.0
"""Another k, as a multiple of the effect of halving it."""


class Likelihoods(NamedTuple):
    """The terms of a table's likelihood, for each variant. They are NaN if the variant leaves a cell undefined.

    Attributes:
        squared_norms: The squared Mahalanobis distance of the table from the variant's means.
        log_determinants: The log determinant of the covariance, which is what a noisy variant pays for its width.
        untried_deviances: The sum of those two terms, if causes that were not tried are at work too.
    """

    squared_norms: FloatArray
    log_determinants: FloatArray
    untried_deviances: FloatArray


def compute_likelihoods(estimate: SplitEstimate, residuals: FloatArray, resolutions: FloatArray) -> Likelihoods:
    """Score `residuals`, which are variants × cells. `resolutions` has the unit of each cell's last printed digit."""
    variant_count, cell_count = residuals.shape
    chunk_count = math.ceil(variant_count * cell_count * max(estimate.deviations.shape[1:]) / MAX_CHUNK_ENTRIES)
    means = np.nan_to_num(estimate.means)
    chunks = []
    for rows in np.array_split(np.arange(variant_count), min(chunk_count, variant_count)):
        deviations = estimate.deviations[rows] * np.sqrt(estimate.variance_ratios[rows, None])
        cell_variances = _compute_specific_variances(deviations) + resolutions**2 / 12 + TIE_DEVIATION**2
        cell_variances += (IMPLEMENTATION_DEVIATION * means[rows]) ** 2
        if estimate.split["folds"] == "all":  # An extrapolation may be off by its own size.
            deviations = np.hstack([deviations, estimate.fraction_effects[rows, None]])
        covariances = _build_covariances(deviations, cell_variances)
        untried_shifts = [
            UNTRIED_LEVEL * means[rows],
            UNTRIED_FRACTION * estimate.fraction_effects[rows],
            UNTRIED_K * estimate.k_effects[rows],
        ]
        untried_covariances = _build_covariances(np.hstack([deviations, np.stack(untried_shifts, 1)]), cell_variances)
        untried_deviances = np.add(*_score_residuals(residuals[rows], untried_covariances))
        chunks.append((*_score_residuals(residuals[rows], covariances), untried_deviances))
    return Likelihoods(*np.concatenate(chunks, axis=1))


def _compute_specific_variances(deviations: FloatArray) -> FloatArray:
    """Return the variance of each cell that the cells' common shift leaves unexplained.

    A few folds span only some directions of the cells' space. Adding these variances to the diagonal covers the others.
    """
    standard_deviations = np.linalg.norm(deviations, axis=1, keepdims=True)
    common_shifts = (deviations / np.maximum(standard_deviations, 1e-12)).mean(axis=2, keepdims=True)
    return np.asarray(((deviations - common_shifts * standard_deviations) ** 2).sum(axis=1))


def _build_covariances(factors: FloatArray, variances: FloatArray) -> FloatArray:
    """Return FᵀF + diag(v) for each variant's factors F and variances v."""
    return np.asarray(factors.mT @ factors + variances[:, None] * np.eye(variances.shape[1]))


def _score_residuals(residuals: FloatArray, covariances: FloatArray) -> tuple[FloatArray, FloatArray]:
    solutions = np.linalg.solve(covariances, np.nan_to_num(residuals)[..., None])[..., 0]
    return np.vecdot(residuals, solutions), np.linalg.slogdet(covariances).logabsdet
