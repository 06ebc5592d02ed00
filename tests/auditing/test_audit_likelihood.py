"""The likelihood of a table, the inferences from it, and their error rates on planted tables."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from cupcf_cli.auditing import likelihood
from cupcf_cli.auditing.estimates import FoldValues, SplitEstimate, VariantGrid, estimate_splits
from cupcf_cli.auditing.inference import AuditResult
from cupcf_cli.auditing.variants import ProtocolVariant
from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.results.records import MetricValue
from support.samples import generate_rows, to_dataframe

FIVE_FOLDS = ProtocolVariant(split="", folds="5", test_sets="all")
MEANS = np.array([0.70, 0.72, 0.74])


def audit_two_variants(table, second_means, deviations=(0.002, 0.002), second_training="others-whole"):
    """Audit `table` against the default variant at `MEANS` and one other. Folds shift all cells by `deviations`."""
    trainings = ("held-out", second_training)
    shifts = np.reshape(deviations, (2, 1, 1)) * np.ones((2, 1, 3))
    estimate = SplitEstimate(FIVE_FOLDS, np.array([MEANS, second_means]), shifts, np.ones((2, 3)), *np.zeros((2, 2, 3)))
    cells = [MetricValue(f"method-{index}", None, MetricKey("mae"), value) for index, value in enumerate(table)]
    variants = [ProtocolVariant(training=training, fallback="mean") for training in trainings]
    grid = VariantGrid("data", cells, {"training": trainings}, variants, [estimate], [], {})
    return AuditResult.from_grid(grid, np.full(3, 1e-4))


def test_likelihood_equals_the_gaussian_density(monkeypatch):
    monkeypatch.setattr(likelihood, "MAX_CHUNK_ENTRIES", 20)
    random = np.random.default_rng(0)
    fold_values = random.normal(0.7, 0.01, (5, 4, 3))
    residuals = random.normal(0, 0.01, (4, 3))
    (estimate,) = estimate_splits([FIVE_FOLDS], {"5": FoldValues(fold_values, 5)}, np.zeros((4, 3)))
    terms = likelihood.compute_likelihoods(estimate, residuals, np.full(3, 0.001))
    for index, values in enumerate(fold_values.swapaxes(0, 1)):
        common_shift = stats.zscore(values).mean(axis=1, keepdims=True) * values.std(axis=0)
        fold_covariance = np.cov(values.T) + np.diag((values - common_shift).var(axis=0, ddof=1))
        covariance = 2 / 5 * fold_covariance + np.eye(3) * (0.001**2 / 12 + 0.0004**2)
        covariance += np.diag(0.003 * values.mean(axis=0)) ** 2
        actual = -(terms.squared_norms[index] + terms.log_determinants[index] + 3 * np.log(2 * np.pi)) / 2
        assert actual == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(residuals[index]))


def test_common_shift_fits_and_a_smaller_change_of_differences_does_not():
    table = MEANS + 0.015
    result = audit_two_variants(table, table + np.array([0.01, 0, -0.01]), deviations=(0.01, 0.01))
    assert [variant["training"] for variant in result.fitting_variants] == ["held-out"]
    assert result.distances[0] > result.distances[1]


def test_noisy_variant_is_penalized_by_the_determinant():
    result = audit_two_variants(MEANS + 0.001, MEANS + 0.01, deviations=(0.001, 5))
    assert result.fit_mask.tolist() == [True, False]


@pytest.mark.parametrize(
    ("shift", "verdict", "identified"), [(0.01, "none", {}), (0.1, "flawed", {"training": "leak"})]
)
def test_leak_is_alleged_only_beyond_the_allowance_for_untried_causes(shift, verdict, identified):
    result = audit_two_variants(MEANS - shift, MEANS - shift, deviations=(0.001, 0.001), second_training="leak")
    assert (result.verdict, result.identified) == (verdict, identified)


def test_error_rates_on_planted_tables(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    import audit_calibration as calibration

    data = to_dataframe(generate_rows(120, 90, seed=5, density=0.35))
    layout = calibration.TableLayout(data, measures=["pearson"], neighbor_counts=[8, 20, 40])
    protocols = [
        protocol for protocol in calibration.PROTOCOLS if protocol.name in ("5 folds", "70% training", "k 1.5 times")
    ]
    runs = [calibration.run_protocol(layout, protocol, seed=7) for protocol in protocols]
    outcomes = calibration.measure_outcomes(calibration.evaluate_grid(layout), runs, list(range(6)), 100, seed=0)
    assert np.mean(outcomes["wrongly identified"]) <= 0.02
    assert np.mean(outcomes["flaw alleged"]) <= 0.01
    assert np.mean(outcomes["true variant fits"]) >= 0.95
    assert np.mean(outcomes["training=leak identified"]) >= 0.8
    assert np.mean(outcomes["select=global identified"]) >= 0.5  # This data has 4% of the ratings of ML-100k.
