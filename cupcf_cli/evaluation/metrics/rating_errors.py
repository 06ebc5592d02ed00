"""The errors of predicted ratings: over all test pairs, and over those that needed no fallback."""

from collections.abc import Iterator
from typing import NamedTuple

from cupcf_cli.evaluation.method_output import MethodOutput, OutputKind
from cupcf_cli.evaluation.metrics.base import EvaluationProtocol, Metric, MetricConfig, MetricKey, PerUserRatio
from cupcf_cli.evaluation.test_set import TestSet
from cupcf_cli.kernels.types import BoolArray, FloatArray


class PairErrors(NamedTuple):
    """The prediction error of each test pair.

    Attributes:
        is_included: The pairs that the metrics average over.
        is_covered: The pairs that needed no fallback.
    """

    test: TestSet
    predictions: FloatArray
    errors: FloatArray
    is_included: BoolArray
    is_covered: BoolArray

    def average_over_pairs(self, values: FloatArray | BoolArray) -> PerUserRatio:
        """Average `values` over the included pairs."""
        return PerUserRatio(self.test.sum_by_user(values * self.is_included), self.test.sum_by_user(self.is_included))


def _select_all_pairs(
    output: MethodOutput, test: TestSet, config: MetricConfig, pair_mask: BoolArray
) -> Iterator[tuple[MetricKey, PairErrors]]:
    assert output.prediction is not None
    predictions = output.prediction.value
    is_covered = output.prediction.votes > 0
    yield MetricKey(""), PairErrors(test, predictions, predictions - test.ratings, pair_mask, is_covered)


def _select_covered_pairs(
    output: MethodOutput, test: TestSet, config: MetricConfig, pair_mask: BoolArray
) -> Iterator[tuple[MetricKey, PairErrors]]:
    assert output.prediction is not None
    return _select_all_pairs(output, test, config, pair_mask & (output.prediction.votes > 0))


ERRORS = EvaluationProtocol("errors", OutputKind.PREDICTION, _select_all_pairs)
COVERED = EvaluationProtocol("covered", OutputKind.PREDICTION, _select_covered_pairs)
PAIR_COUNT = Metric("pairs", "Test pairs", ERRORS, is_per_user=False)
"""The number of test pairs of a group, which is recorded beside the group's errors."""


@COVERED.metric("mae_covered", "MAE (covered)", higher_is_better=False)
@ERRORS.metric("mae", "MAE", higher_is_better=False)
def compute_mean_absolute_error(pairs: PairErrors) -> PerUserRatio:
    """Compute the mean of |error|."""
    return pairs.average_over_pairs(abs(pairs.errors))


@COVERED.metric("rmse_covered", "RMSE (covered)", higher_is_better=False, takes_square_root=True)
@ERRORS.metric("rmse", "RMSE", higher_is_better=False, takes_square_root=True)
def compute_mean_squared_error(pairs: PairErrors) -> PerUserRatio:
    """Compute the mean of error², of which RMSE is the square root."""
    return pairs.average_over_pairs(pairs.errors**2)


@ERRORS.metric("coverage", "Coverage")
def compute_prediction_coverage(pairs: PairErrors) -> PerUserRatio:
    """Compute the fraction of pairs that needed no fallback."""
    return pairs.average_over_pairs(pairs.is_covered)


@ERRORS.metric("nmae", "NMAE", higher_is_better=False, is_shown_by_default=False)
def compute_normalized_mean_absolute_error(pairs: PairErrors) -> PerUserRatio:
    """Compute the mean of |error| / the span of the rating scale."""
    return pairs.average_over_pairs(abs(pairs.errors) / (pairs.test.train.scale.span or 1))
