"""The Gibbs sampler: each sweep draws every variable in turn, conditional on all the others.

Ratings are standardized, and only the users and items that have ratings are sampled. The prior's regression on
features follows Simm et al.'s Macau.
"""

from typing import Any

import numpy as np

from cupcf_cli.kernels.csr import CSRMatrix, CSRPattern, expand_indptr
from cupcf_cli.kernels.jit import kernel
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray
from cupcf_cli.models.factorization.bayes.regression import RowRegressions
from cupcf_cli.models.factorization.products import compute_pair_products
from cupcf_cli.parallel.context import Context

OVERRELAXATION = -0.5
"""The correlation of each draw with the previous one, which makes averages converge sooner (Adler 1981)."""
INITIAL_STD = 0.3
INITIAL_NOISE_PRECISION = 2.0
USER_NOISE_SHAPE = 5.0
"""Each user's and item's weight has a gamma prior with mean 1 and this shape. Users differ more than items do."""
ITEM_NOISE_SHAPE = 15.0
VAGUE_PRIOR_RATE = 0.01


class GibbsSampler:
    """The state of one chain.

    Attributes:
        bias_samplers: One for each of `groupings`, which give the group of every rating.
        noise_precision: The precision of the noise, for a user and an item whose weights are 1.
    """

    def __init__(
        self,
        ratings: CSRMatrix,
        item_order: IndexArray,
        users: SideSampler,
        items: SideSampler,
        groupings: list[IndexArray],
        rng: np.random.Generator,
    ) -> None:
        self.users = users
        self.items = items
        self.bias_samplers = [GroupBiasSampler(groups, rng) for groups in groupings]
        self.noise_precision = INITIAL_NOISE_PRECISION
        self._user_indices = expand_indptr(ratings.indptr)
        self._item_indices = ratings.indices
        self._item_order = item_order
        self._rng = rng
        self._targets = ratings.data.copy()  # The ratings less their group biases.
        self._update_side_targets()

    def run_sweep(self, sweep_index: int, context: Context) -> None:
        """Draw every variable once. Group biases mix quickly, so each grouping is drawn in every other sweep."""
        users = self.users
        items = self.items
        users.draw_parameters(self._targets_by_user, items, self.noise_precision, context)
        items.draw_parameters(self._targets_by_item, users, self.noise_precision, context)
        predictions = compute_pair_products(
            augment_users(users.parameters), augment_items(items.parameters), self._user_indices, self._item_indices
        )
        residuals = self._targets - predictions

        if self.bias_samplers:
            precisions = np.repeat(self.noise_precision * users.weights, users.rating_counts)
            precisions *= items.weights.take(self._item_indices)
            for bias_sampler in self.bias_samplers[sweep_index % 2 :: 2]:
                bias_sampler.draw_biases(residuals, precisions)
            np.add(predictions, residuals, out=self._targets)
            self._update_side_targets()

        user_squares = np.zeros(len(users.weights))
        _add_weighted_squares(self._user_indices, residuals, self._item_indices, items.weights, user_squares)
        users.draw_weights(self.noise_precision * user_squares, USER_NOISE_SHAPE)
        item_squares = np.zeros(len(items.weights))
        _add_weighted_squares(self._item_indices, residuals, self._user_indices, users.weights, item_squares)
        items.draw_weights(self.noise_precision * item_squares, ITEM_NOISE_SHAPE)
        self.noise_precision = draw_precision(self._rng, len(residuals), item_squares @ items.weights, 1, 1)

    def _update_side_targets(self) -> None:
        self._targets_by_user = self._targets.astype(self.users.parameters.dtype, copy=False)
        self._targets_by_item = self._targets_by_user.take(self._item_order)


class SideSampler:
    """The variables of the users, or of the items, with a row for each.

    Attributes:
        parameters: The latest draw of each row's factors and then its bias.
        means: The conditional mean of `parameters`. Its average has less Monte Carlo error than theirs.
        deviations: What an independent draw would have added to `means`.
        weights: The precision of each row's ratings, relative to the others'.
        prior_coefficients: The prior of `parameters` is normal, with the mean `features @ prior_coefficients`.
        prior_precision: The precision matrix of that prior.
    """

    def __init__(self, pattern: CSRPattern, features: Array, factor_count: int, rng: np.random.Generator) -> None:
        row_count, feature_count = features.shape
        self._pattern = pattern
        self._features = features
        self._feature_gram = np.asarray(features.T @ features, np.float64)
        self._rng = rng
        self.rating_counts = np.diff(pattern.indptr)
        self.weights = np.ones(row_count)
        self.parameters: Array = INITIAL_STD * rng.standard_normal((row_count, factor_count + 1), features.dtype)
        self.means = self.deviations = self.parameters
        self.prior_coefficients = np.zeros((feature_count, factor_count + 1), features.dtype)
        self.prior_precision = np.eye(factor_count + 1)
        self._prior_means = np.zeros_like(self.parameters)
        self._coefficient_penalty = 10.0

    def draw_parameters(
        self, targets: Array, other_side: SideSampler, noise_precision: float, context: Context
    ) -> None:
        """Draw the prior, and then the factors and biases. `targets` has a value for each entry of the pattern."""
        self._draw_prior()
        regressions = RowRegressions.create(
            self._pattern.with_values(targets),
            other_side.parameters,
            other_side.weights,
            noise_precision * self.weights,
            self.prior_precision,
            self._prior_means,
        )
        self.means, self.deviations = regressions.solve(
            self._rng.standard_normal(self.parameters.shape, self._features.dtype), context
        )
        self.parameters = overrelax(self.parameters, self.means, self.deviations)

    def draw_weights(self, squared_errors: FloatArray, prior_shape: float) -> None:
        """Draw `weights`, given each row's sum of squared residuals, standardized by everything but its weight."""
        self.weights = draw_precision(self._rng, self.rating_counts, squared_errors, prior_shape, prior_shape)

    def _draw_prior(self) -> None:
        rng = self._rng
        row_count, size = self.parameters.shape
        feature_count = self._features.shape[1]
        penalty = self._coefficient_penalty
        errors = self.parameters - self._prior_means
        coefficients = self.prior_coefficients.astype(np.float64)
        scatter = np.eye(size) + errors.T @ errors + penalty * coefficients.T @ coefficients

        # The precision matrix is Wishart, and the Bartlett decomposition gives its square root.
        degrees_of_freedom = size + row_count + feature_count - np.arange(size)
        bartlett = np.tril(rng.standard_normal((size, size)), -1) + np.diag(np.sqrt(rng.chisquare(degrees_of_freedom)))
        precision_root = np.linalg.cholesky(np.linalg.inv(scatter)) @ bartlett
        self.prior_precision = precision_root @ precision_root.T

        whitener = np.linalg.inv(np.linalg.cholesky(self._feature_gram + penalty * np.eye(feature_count)))
        noise = rng.standard_normal(coefficients.shape) @ np.linalg.inv(precision_root)
        coefficients = whitener.T @ (whitener @ (self._features.T @ self.parameters) + noise)
        squared_norm = np.sum((coefficients @ precision_root) ** 2)
        self._coefficient_penalty = draw_precision(rng, coefficients.size, squared_norm, 1, VAGUE_PRIOR_RATE)
        self.prior_coefficients = coefficients.astype(self.parameters.dtype)
        self._prior_means = self._features @ self.prior_coefficients


class GroupBiasSampler:
    """A bias for each group of ratings. Its prior is normal around 0, with a precision that is sampled too."""

    def __init__(self, groups: IndexArray, rng: np.random.Generator) -> None:
        self._groups = groups
        self._rng = rng
        self._biases = self.means = self.variances = np.zeros(int(groups.max()) + 1)
        self.prior_precision = 100.0

    def draw_biases(self, residuals: FloatArray, precisions: FloatArray) -> None:
        """Draw the biases, given each rating's precision, and update `residuals` in place."""
        sums = np.zeros((len(self._biases), 2))
        _add_weighted_sums(self._groups, residuals, precisions, sums)
        precision_sums, residual_sums = sums.T
        self.variances = 1 / (precision_sums + self.prior_precision)
        self.means = (residual_sums + precision_sums * self._biases) * self.variances
        deviations = self._rng.standard_normal(len(sums)) * np.sqrt(self.variances)
        biases = overrelax(self._biases, self.means, deviations)
        _subtract_by_group(self._groups, biases - self._biases, residuals)
        self._biases = biases
        self.prior_precision = draw_precision(self._rng, len(biases), biases @ biases, 1, VAGUE_PRIOR_RATE)


def overrelax(previous: Array, mean: Array, deviation: Array) -> Array:
    """Return the next draw from a normal distribution, given an independent draw's `deviation` from its `mean`."""
    return np.asarray(mean + OVERRELAXATION * (previous - mean) + (1 - OVERRELAXATION**2) ** 0.5 * deviation)


def draw_precision(rng: np.random.Generator, count: Any, sum_of_squares: Any, shape: float, rate: float) -> Any:
    """Draw the precision of `count` zero-mean normal values, under the prior Gamma(`shape`, `rate`)."""
    return rng.standard_gamma(shape + count / 2) / (rate + sum_of_squares / 2)


def augment_users(parameters: Array) -> Array:
    """Convert each (p, b) on the last axis to (p, b, 1), padded with zeros to whole SIMD vectors."""
    size = parameters.shape[-1]
    vectors = np.zeros((*parameters.shape[:-1], (size // 8 + 1) * 8), parameters.dtype)
    vectors[..., :size] = parameters
    vectors[..., size] = 1
    return vectors


def augment_items(parameters: Array) -> Array:
    """Convert each (q, c) to (q, 1, c), whose dot product with an augmented user is p·q + b + c."""
    size = parameters.shape[-1]
    vectors = augment_users(parameters)
    vectors[..., size - 1] = 1
    vectors[..., size] = parameters[..., -1]
    return vectors


@kernel
def _add_weighted_sums(groups: IndexArray, values: FloatArray, weights: FloatArray, sums: FloatArray) -> None:
    for index in range(len(groups)):
        sums[groups[index], 0] += weights[index]
        sums[groups[index], 1] += weights[index] * values[index]


@kernel
def _subtract_by_group(groups: IndexArray, offsets: FloatArray, values: FloatArray) -> None:
    for index in range(len(groups)):
        values[index] -= offsets[groups[index]]


@kernel
def _add_weighted_squares(
    rows: IndexArray, residuals: FloatArray, columns: IndexArray, column_weights: FloatArray, sums: FloatArray
) -> None:
    for index in range(len(rows)):
        sums[rows[index]] += column_weights[columns[index]] * residuals[index] * residuals[index]
