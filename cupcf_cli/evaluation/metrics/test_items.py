"""The papers' Top-N protocol, `test-items`: CUPCF's Eq. 15-17 on each user's N test items of highest prediction."""

from collections.abc import Iterator

import numpy as np

from cupcf_cli.data.scale import round_half_up
from cupcf_cli.evaluation.method_output import MethodOutput, OutputKind
from cupcf_cli.evaluation.metrics.base import EvaluationProtocol, MetricConfig, MetricKey, PerUserRatio
from cupcf_cli.evaluation.test_set import TestSet
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.top_k import TopK, select_top_k_sparse
from cupcf_cli.kernels.types import BoolArray, FloatArray
from cupcf_cli.papers import cupcf


def _select_top_pairs(predictions: FloatArray, test: TestSet, list_length: int) -> TopK:
    """Select each user's test pairs of highest prediction. The result's columns are positions in `predictions`."""
    indptr = test.queries.indptr
    # Rescaled to [1, 2], predictions that differ only by floating-point error round to a tie.
    scores = ((predictions - predictions.min()) / (np.ptp(predictions) or 1) + 1).round(12)
    pair_scores = CSRMatrix(indptr, np.arange(len(scores), dtype=np.uint32), scores)
    no_exclusions = CSRMatrix(np.zeros_like(indptr), np.empty(0, np.uint32), np.empty(0, scores.dtype))
    allowed_mask = np.ones(len(scores), bool)
    return select_top_k_sparse(pair_scores, list_length, no_exclusions, allowed_mask, test.tie_order, skip_zeros=False)


def _iterate_confusion_matrices(
    output: MethodOutput, test: TestSet, config: MetricConfig, pair_mask: BoolArray
) -> Iterator[tuple[MetricKey, cupcf.ConfusionMatrix]]:
    assert output.prediction is not None
    max_length = min(max(config.list_lengths), int(np.diff(test.queries.indptr).max()))
    top_pairs = _select_top_pairs(output.prediction.value, test, max_length)
    valid_mask = top_pairs.valid_mask & pair_mask[top_pairs.columns]
    rounded_predictions = round_half_up(output.prediction.value, config.step).round(9)
    for threshold in config.thresholds:
        assert threshold is not None
        is_relevant = test.get_relevance_mask(threshold)[top_pairs.columns] & valid_mask
        is_recommended = (rounded_predictions >= threshold)[top_pairs.columns] & valid_mask
        outcome_masks = cupcf.ConfusionMatrix(
            a=valid_mask & ~is_relevant & ~is_recommended,
            b=is_recommended & ~is_relevant,
            c=is_relevant & ~is_recommended,
            d=is_relevant & is_recommended,
        )
        cumulative_counts = np.cumsum(outcome_masks, axis=2, dtype=np.int32)
        for top_n in config.list_lengths:
            counts = cumulative_counts[:, :, min(top_n, max_length) - 1].copy()
            yield MetricKey("", threshold, top_n), cupcf.ConfusionMatrix(*counts)


TEST_ITEMS = EvaluationProtocol("test-items", OutputKind.PREDICTION, _iterate_confusion_matrices)


@TEST_ITEMS.metric("accuracy", "Accuracy")
def compute_accuracy(counts: cupcf.ConfusionMatrix) -> PerUserRatio:
    """Compute the fraction of the top N items that are both relevant and recommended, or neither."""
    return PerUserRatio(*cupcf.accuracy(counts))


@TEST_ITEMS.metric("precision", "Precision")
def compute_precision(counts: cupcf.ConfusionMatrix) -> PerUserRatio:
    """Compute the fraction of recommended items that are relevant."""
    return PerUserRatio(*cupcf.precision(counts))


@TEST_ITEMS.metric("recall", "Recall")
def compute_recall(counts: cupcf.ConfusionMatrix) -> PerUserRatio:
    """Compute the fraction of relevant items that are recommended."""
    return PerUserRatio(*cupcf.recall(counts))


@TEST_ITEMS.metric("f1", "F1")
def compute_f1(counts: cupcf.ConfusionMatrix) -> PerUserRatio:
    """Compute the harmonic mean of the pooled precision and recall."""
    return PerUserRatio(2 * counts.d, counts.b + counts.c + 2 * counts.d)
