"""The `catalogue` protocol: each user's Top-N list is selected from all the items that the user has not rated."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy import sparse

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import Queries
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.evaluation.method_output import MethodOutput, OutputKind
from cupcf_cli.evaluation.metrics.base import EvaluationProtocol, MetricConfig, MetricKey, PerUserRatio
from cupcf_cli.evaluation.metrics.groups import PopularityGroup
from cupcf_cli.evaluation.test_set import TestSet
from cupcf_cli.kernels.scores import SparseScores
from cupcf_cli.kernels.types import Array, BoolArray, FloatArray, IndexArray


@dataclass
class TopNLists:
    """The first `top_n` entries of each test user's list. The matrices have a row for each user.

    Attributes:
        valid_mask: The entries that hold an item, since a list can be shorter than `top_n`.
        relevant_counts: Each user's number of relevant test items.
    """

    test: TestSet
    top_n: int
    items: IndexArray
    valid_mask: BoolArray
    is_backfill: BoolArray
    is_hit: BoolArray
    relevant_counts: Array

    @property
    def train(self) -> TrainingSet:
        """The fold's training set."""
        return self.test.train

    @cached_property
    def hit_counts(self) -> Array:
        """Each user's number of hits."""
        return np.asarray(self.is_hit.sum(axis=1))

    @cached_property
    def exposure_counts(self) -> Array:
        """For each candidate item, the number of lists that contain it."""
        return np.bincount(self.items[self.valid_mask], minlength=self.train.n_items)[self.test.candidate_mask]

    @property
    def ranks(self) -> FloatArray:
        """The one-based rank of each column."""
        return np.arange(1.0, self.items.shape[1] + 1)

    @property
    def max_hit_counts(self) -> Array:
        """Each user's number of hits in an ideal list, but at least 1, so that it can be a divisor."""
        return np.clip(self.relevant_counts, 1, self.top_n)

    def average_over_entries(self, item_values: Array) -> PerUserRatio:
        """Average `item_values`, which is indexed by item, over the entries of all lists."""
        totals = (item_values[self.items] * self.valid_mask).sum(axis=1)
        return PerUserRatio(totals, self.valid_mask.sum(axis=1, dtype=np.int32))

    def average_over_users(self, user_values: Array) -> PerUserRatio:
        """Average `user_values` over the users who have a relevant test item."""
        is_included = self.relevant_counts > 0
        return PerUserRatio(user_values * is_included, is_included.astype(np.int32))


def _iterate_top_n_lists(
    output: MethodOutput, test: TestSet, config: MetricConfig, pair_mask: BoolArray
) -> Iterator[tuple[MetricKey, TopNLists]]:
    assert output.lists is not None
    items = output.lists.items
    valid_mask = output.lists.valid_mask
    is_backfill = valid_mask & np.isnan(output.lists.scores)
    list_entries = Queries.from_matrix(items).pattern
    for threshold in config.thresholds:
        is_relevant = test.get_relevance_mask(threshold) & pair_mask
        relevant_counts = test.sum_by_user(is_relevant)
        relevance = SparseScores(test.queries.pattern.with_values(is_relevant.astype(np.float64)), test.train.n_items)
        is_hit = valid_mask & (relevance.gather(list_entries) > 0).reshape(items.shape)
        for top_n in config.list_lengths:
            lists = TopNLists(
                test,
                top_n,
                items[:, :top_n],
                valid_mask[:, :top_n],
                is_backfill[:, :top_n],
                is_hit[:, :top_n],
                relevant_counts,
            )
            yield MetricKey("", threshold, top_n), lists


CATALOGUE = EvaluationProtocol("catalogue", OutputKind.LISTS, _iterate_top_n_lists)


@CATALOGUE.metric("catalogue_precision", "Precision")
def compute_precision(lists: TopNLists) -> PerUserRatio:
    """Compute hits / N."""
    return lists.average_over_users(lists.hit_counts / lists.top_n)


@CATALOGUE.metric("catalogue_recall", "Recall")
def compute_recall(lists: TopNLists) -> PerUserRatio:
    """Compute hits / the user's number of relevant test items."""
    return lists.average_over_users(lists.hit_counts / np.maximum(lists.relevant_counts, 1))


@CATALOGUE.metric("ndcg", "nDCG")
def compute_ndcg(lists: TopNLists) -> PerUserRatio:
    """Compute Σ 1/log₂(1 + rank) over the hits, divided by that sum for an ideal list."""
    dcg = (lists.is_hit / np.log2(1 + lists.ranks)).sum(axis=1)
    ideal_dcg = np.cumsum(1 / np.log2(np.arange(lists.max_hit_counts.max()) + 2))
    return lists.average_over_users(dcg / ideal_dcg[lists.max_hit_counts - 1])


@CATALOGUE.metric("catalogue_f1", "F1")
def compute_f1(lists: TopNLists) -> PerUserRatio:
    """Compute the harmonic mean of each user's precision and recall."""
    return lists.average_over_users(2 * lists.hit_counts / (lists.top_n + lists.relevant_counts))


@CATALOGUE.metric("hit_rate", "Hit rate")
def compute_hit_rate(lists: TopNLists) -> PerUserRatio:
    """Compute the fraction of users with at least one hit."""
    return lists.average_over_users((lists.hit_counts > 0).astype(np.int32))


@CATALOGUE.metric("map", "MAP")
def compute_average_precision(lists: TopNLists) -> PerUserRatio:
    """Compute the sum of the precision at each hit, divided by the number of hits in an ideal list."""
    precisions = lists.is_hit * lists.is_hit.cumsum(axis=1) / lists.ranks
    return lists.average_over_users(precisions.sum(axis=1) / lists.max_hit_counts)


@CATALOGUE.metric("mrr", "MRR")
def compute_reciprocal_rank(lists: TopNLists) -> PerUserRatio:
    """Compute 1 / the rank of the first hit, or 0 without a hit."""
    return lists.average_over_users((lists.hit_counts > 0) / (lists.is_hit.argmax(axis=1) + 1))


@CATALOGUE.metric("capped_recall", "Capped recall", is_shown_by_default=False)
def compute_capped_recall(lists: TopNLists) -> PerUserRatio:
    """Compute hits / min(N, the user's number of relevant test items)."""
    return lists.average_over_users(lists.hit_counts / lists.max_hit_counts)


@CATALOGUE.metric("catalogue_coverage", "Item coverage", uses_threshold=False, is_per_user=False)
def compute_item_coverage(lists: TopNLists) -> float:
    """Compute the fraction of the candidate items that are in any list."""
    return float((lists.exposure_counts > 0).mean())


@CATALOGUE.metric("novelty", "Novelty", uses_threshold=False)
def compute_novelty(lists: TopNLists) -> PerUserRatio:
    """Compute the mean of −log₂(the fraction of training users who have the item), over all list entries."""
    return lists.average_over_entries(np.log2(lists.train.population / np.maximum(lists.train.item.size, 1)))


@CATALOGUE.metric("popularity", "Popularity", higher_is_better=False, uses_threshold=False)
def compute_popularity(lists: TopNLists) -> PerUserRatio:
    """Compute the mean number of training users who have the item, over all list entries."""
    return lists.average_over_entries(lists.train.item.size)


@CATALOGUE.metric("tail_share", "Long-tail share", uses_threshold=False)
def compute_long_tail_share(lists: TopNLists) -> PerUserRatio:
    """Compute the fraction of list entries outside the most popular fifth of the training items, rounded up."""
    return lists.average_over_entries(PopularityGroup.TAIL.get_item_mask(lists.train))


def create_missing_features_error(metric_name: str) -> ConfigError:
    """Create the error for a metric that reads item features, on data without them."""
    return ConfigError(t"The metric {metric_name} needs item features. Add {Parameter('item_features', 'FILE')}.")


@CATALOGUE.metric("diversity", "Diversity", uses_threshold=False, is_shown_by_default=False, needs_item_features=True)
def compute_diversity(lists: TopNLists) -> PerUserRatio:
    """Compute the mean cosine distance between the features of two items of a list, among those that have any."""
    features = lists.train.item_features
    if features is None:
        raise create_missing_features_error("diversity")
    norms = np.sqrt(features.power(2).sum(axis=1))
    rows, ranks = np.nonzero(lists.valid_mask & (norms[lists.items] > 0))
    items = lists.items[rows, ranks]
    item_counts = np.bincount(rows, minlength=len(lists.items))
    weights = sparse.csr_array((1 / norms[items], (rows, items)), (len(lists.items), lists.train.n_items))
    # The squared norm of a sum of n unit vectors is n plus the cosines of all n(n − 1) ordered pairs.
    cosine_sums = (weights @ features).power(2).sum(axis=1) - item_counts
    has_pairs = item_counts > 1
    distances = 1 - cosine_sums / np.maximum(item_counts * (item_counts - 1), 1)
    return PerUserRatio(distances * has_pairs, has_pairs.astype(np.int32))


@CATALOGUE.metric("gini", "Gini", higher_is_better=False, uses_threshold=False, is_per_user=False)
def compute_gini_index(lists: TopNLists) -> float:
    """Compute the inequality of the items' exposure: 0 if it is uniform, and near 1 if only a few are recommended."""
    counts = np.sort(lists.exposure_counts)
    if not counts.any():
        return math.nan
    weights = 2 * np.arange(len(counts)) - len(counts) + 1
    return float((weights * counts).sum() / (len(counts) * counts.sum()))


@CATALOGUE.metric("filler", "Popularity backfill", higher_is_better=False, uses_threshold=False, is_per_user=False)
def compute_backfill_share(lists: TopNLists) -> float:
    """Compute the fraction of list entries that are popular items, appended because the method scored too few."""
    return float(lists.is_backfill.sum() / lists.valid_mask.sum()) if lists.valid_mask.any() else math.nan
