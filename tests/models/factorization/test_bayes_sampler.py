"""The conditional draws of `bayes-mf`, against NumPy."""

import numpy as np
import pytest

from cupcf_cli.kernels.csr import CSRMatrix, build_indptr
from cupcf_cli.models.factorization.bayes.regression import RowRegressions
from cupcf_cli.models.factorization.bayes.sampler import overrelax
from cupcf_cli.parallel.context import Context


@pytest.mark.parametrize(("dtype", "max_error"), [(np.float64, 1e-10), (np.float32, 1e-3)])
@pytest.mark.parametrize("size", [2, 7, 8, 15, 20])
def test_row_regressions_give_each_rows_posterior(size, dtype, max_error):
    rng = np.random.default_rng(size)
    lengths = [0, 1, 5, 300, 128, 2, 40, 9, 3, 77, 6]
    indices = rng.integers(50, size=sum(lengths)).astype(np.uint32)
    ratings = CSRMatrix(build_indptr(lengths), indices, rng.normal(size=len(indices)).astype(dtype))
    column_parameters = rng.normal(size=(50, size)).astype(dtype)
    prior_means, noise = rng.normal(size=(2, len(lengths), size)).astype(dtype)
    column_weights = rng.gamma(5, 0.2, 50)
    row_weights = rng.gamma(5, 0.2, len(lengths))
    root = rng.normal(size=(size, size))
    prior_precision = root @ root.T + np.eye(size)

    regressions = RowRegressions.create(
        ratings, column_parameters, column_weights, row_weights, prior_precision, prior_means
    )
    means, deviations = regressions.solve(noise, Context())
    for row in range(len(lengths)):
        _, columns, values = ratings.take(np.array([row]))
        inputs = np.column_stack([column_parameters[columns, :-1], np.ones(len(columns))])
        weighted_inputs = inputs.T * row_weights[row] * column_weights[columns]
        precision = weighted_inputs @ inputs + prior_precision
        information = weighted_inputs @ (values - column_parameters[columns, -1]) + prior_precision @ prior_means[row]
        assert means[row] == pytest.approx(np.linalg.solve(precision, information), abs=max_error)
        expected_deviation = np.linalg.solve(np.linalg.cholesky(precision).T, noise[row])
        assert deviations[row] == pytest.approx(expected_deviation, abs=max_error)


def test_overrelax_preserves_the_distribution():
    previous, deviation = np.random.default_rng(0).normal(0, 2, (2, 100_000))
    draws = overrelax(3 + previous, 3.0, deviation)
    assert (draws.mean(), draws.std()) == pytest.approx((3, 2), abs=0.02)
