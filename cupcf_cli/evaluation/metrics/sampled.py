"""The `sampled` protocol: each test item is ranked against a sample of negative items.

Sampled metrics can reorder methods (Krichene and Rendle 2020). They are provided to reproduce papers that use them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cupcf_cli.evaluation.method_output import MethodOutput, OutputKind, SampledScores
from cupcf_cli.evaluation.metrics.base import EvaluationProtocol, MetricConfig, MetricKey, PerUserRatio
from cupcf_cli.evaluation.test_set import TestSet
from cupcf_cli.kernels.csr import expand_indptr
from cupcf_cli.kernels.types import Array, BoolArray, IntArray


class SampledRanks(NamedTuple):
    """Each test item's one-based rank among its user's negatives.

    Attributes:
        is_included: The test items that are relevant, and whose user has negatives.
    """

    test: TestSet
    ranks: IntArray
    is_included: BoolArray
    top_n: int

    def average_over_users(self, values: Array) -> PerUserRatio:
        """Average `values` over each user's included items, and then over users. A rank beyond `top_n` counts as 0."""
        item_counts = self.test.sum_by_user(self.is_included)
        totals = self.test.sum_by_user(values * self.is_included * (self.ranks <= self.top_n))
        return PerUserRatio(totals / np.maximum(item_counts, 1), (item_counts > 0).astype(np.int32))


def _rank_test_items(sampled: SampledScores, test: TestSet) -> IntArray:
    negatives = sampled.negative_items
    negative_count = len(sampled.negative_scores)
    user_positions = np.append(expand_indptr(negatives.indptr), test.pair_user_positions)
    # A cold item ranks last, as no list can contain it. No cold item is sampled as a negative, so a method could
    # otherwise identify the test item by its being cold.
    is_cold = ~test.candidate_mask[np.append(negatives.indices, test.queries.items)]
    scores = np.where(is_cold, -np.inf, np.append(sampled.negative_scores, sampled.test_scores))
    # The sort is stable and the negatives come first, so a test item loses ties. Otherwise a constant score would be
    # perfect.
    order = np.lexsort((-scores, user_positions))
    preceding_negative_counts = np.empty(len(order), np.int64)
    preceding_negative_counts[order] = np.cumsum(order < negative_count)
    return 1 + preceding_negative_counts[negative_count:] - negatives.indptr[test.pair_user_positions]


def _iterate_sampled_ranks(
    output: MethodOutput, test: TestSet, config: MetricConfig, pair_mask: BoolArray
) -> Iterator[tuple[MetricKey, SampledRanks]]:
    assert output.sampled is not None
    ranks = _rank_test_items(output.sampled, test)
    has_negatives = np.diff(output.sampled.negative_items.indptr)[test.pair_user_positions] > 0
    for threshold in config.thresholds:
        is_included = test.get_relevance_mask(threshold) & has_negatives & pair_mask
        for top_n in config.list_lengths:
            yield MetricKey("", threshold, top_n), SampledRanks(test, ranks, is_included, top_n)


SAMPLED = EvaluationProtocol("sampled", OutputKind.SAMPLED, _iterate_sampled_ranks)


@SAMPLED.metric("sampled_hit_rate", "Sampled hit rate")
def compute_hit_rate(sampled: SampledRanks) -> PerUserRatio:
    """Compute the fraction of test items that rank in the top N."""
    return sampled.average_over_users(np.ones(len(sampled.ranks)))


@SAMPLED.metric("sampled_ndcg", "Sampled nDCG")
def compute_ndcg(sampled: SampledRanks) -> PerUserRatio:
    """Compute 1/log₂(1 + rank) for each test item in the top N."""
    return sampled.average_over_users(1 / np.log2(1 + sampled.ranks))
