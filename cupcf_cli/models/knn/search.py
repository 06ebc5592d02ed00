"""Nearest-neighbour search. Methods with the same measure share its computation, whatever their k."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.arrays import partition_by_cost
from cupcf_cli.kernels.csr import CSRMatrix, create_empty_rows, stack_rows
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.kernels.neighbors import Similarities, select_nearest_neighbors
from cupcf_cli.kernels.types import BoolArray, FloatArray, IndexArray, IntArray
from cupcf_cli.models.clustering.kmeans import KMeans
from cupcf_cli.parallel.context import Context
from cupcf_cli.similarity.measure import Measure
from cupcf_cli.similarity.pairs import Pairs, PairSet, iterate_pair_blocks

PAIR_COST = 8
"""The cost of evaluating a formula for one pair of users, in co-ratings."""
TASK_COST = 2e7
"""The cost of one thread pool task, in co-ratings."""
AUTO_SHRINKAGE = 100.0


def get_auto_shrinkage(train: TrainingSet) -> float:
    """Return the value of `shrinkage=auto`."""
    return 0.0 if train.implicit else AUTO_SHRINKAGE


@dataclass(frozen=True)
class SimilarityWeighting:
    """A measure with the options of `Neighbours` that adjust its values. `seed` is that of the clustering."""

    measure: Measure
    min_overlap: int = 0
    shrinkage: float | None = 0.0
    clusters: int = 1
    star: float | None = None
    seed: int = 0
    allows_cold_neighbors: bool = False
    """Whether a user without training ratings can be a neighbour. It has no vote, so it would only displace another."""

    def compute_similarities(self, pairs: Pairs) -> Similarities:
        """Compute the adjusted similarities of a block."""
        pairs.scale = replace(pairs.scale, star_override=self.star)
        pairs, values = self.measure.evaluate_formula(pairs)
        shrinkage = get_auto_shrinkage(pairs.train) if self.shrinkage is None else self.shrinkage
        with np.errstate(all="ignore"):
            if shrinkage:
                support = np.maximum(pairs.count - 1, 0)
                values = values * (support / (support + shrinkage))
            if self.clusters > 1:
                values = values * self._compute_same_cluster_mask(pairs)
        if not self.measure.needs_overlap:
            values = self._mask_cold_pairs(pairs, values)
        return self.measure.build_similarities(pairs, values, self.min_overlap)

    def estimate_costs(self, train: TrainingSet) -> FloatArray:
        """Estimate the cost of each user's row of similarities, in co-ratings."""
        pair_set = self.measure.pair_set

        def compute_costs() -> FloatArray:
            term_counts = 0.0 if pair_set is PairSet.STORED else train.similarity_term_counts
            return np.asarray(term_counts + PAIR_COST * pair_set.estimate_counts(train, train.n_users))

        return train.cached(("costs", pair_set), compute_costs)

    def _mask_cold_pairs(self, pairs: Pairs, values: FloatArray) -> FloatArray:
        """Zero the ineligible neighbours, and the undefined values of users without ratings, whose counts are 0."""
        is_cold_neighbor = pairs.v.count == 0
        is_masked = ~np.isfinite(values) & ((pairs.u.count == 0) | is_cold_neighbor)
        return np.where(is_masked if self.allows_cold_neighbors else is_masked | is_cold_neighbor, 0.0, values)

    def _compute_same_cluster_mask(self, pairs: Pairs) -> BoolArray:
        kmeans = KMeans(clusters=self.clusters, seed=self.seed)
        model = pairs.train.cached(kmeans, lambda: kmeans.fit(pairs.train, Context()))
        users = pairs.users
        labels = model.labels[users.indices] if users.is_fitted else model.assign_clusters(users)
        return np.asarray(pairs.broadcast_u(labels) == pairs.broadcast_v(model.labels))


class NeighborSelection(NamedTuple):
    """The `k` nearest neighbours above `min_similarity`. If `k` is None, the full row of similarities."""

    weighting: SimilarityWeighting
    k: int | None = None
    min_similarity: float = -np.inf


def iterate_neighbor_blocks(
    selections: Iterable[NeighborSelection], users: UserBatch, context: Context
) -> Iterator[tuple[IntArray, NeighborSelection, CSRMatrix]]:
    """Yield, for each block and each selection, the block's positions in `users`, the selection and the neighbours."""
    # In descending order of k, each top-k can be selected from the previous one.
    sorted_selections = sorted(dict.fromkeys(selections), key=lambda selection: -(selection.k or 0))
    selections_by_weighting = group_by(sorted_selections, lambda selection: selection.weighting)
    pair_set = max(weighting.measure.pair_set for weighting in selections_by_weighting)
    for positions, pairs in iterate_pair_blocks(users, pair_set):
        for weighting, weighting_selections in selections_by_weighting.items():
            context.raise_if_cancelled()
            similarities = weighting.compute_similarities(pairs)
            previous_top_k: dict[float, Similarities] = {}
            for selection in weighting_selections:
                _, k, min_similarity = selection
                neighbors = similarities
                if k is not None:
                    neighbors = select_nearest_neighbors(
                        previous_top_k.get(min_similarity, similarities), k, min_similarity
                    )
                    previous_top_k[min_similarity] = neighbors
                yield positions, selection, neighbors.matrix


def find_neighbors(selections: list[NeighborSelection], users: UserBatch) -> list[CSRMatrix]:
    """Return a matrix for each selection, with a row of neighbours for each of `users`."""
    # Row 0 of the stacked blocks is empty, and serves the users that no block contains.
    blocks = {selection: [create_empty_rows(1)] for selection in selections}
    row_indices = np.zeros(len(users), np.int64)
    row_count = 1
    for positions, selection, neighbors in iterate_neighbor_blocks(selections, users, Context()):
        blocks[selection].append(neighbors if selection.k else neighbors.filter_entries(neighbors.data != 0))
        if selection == selections[0]:
            row_indices[positions] = row_count + np.arange(len(positions))
            row_count += len(positions)
    return [stack_rows(blocks[selection]).take(row_indices) for selection in selections]


def find_item_neighbors(
    selection: NeighborSelection, train: TrainingSet, items: IndexArray, context: Context
) -> CSRMatrix:
    """Return a row of neighbours for each of `items`, computed on the thread pool."""
    transposed = train.transposed

    def search_batch(batch: slice) -> CSRMatrix:
        return find_neighbors([selection], UserBatch(transposed, items[batch]))[0]

    batches = partition_by_cost(selection.weighting.estimate_costs(transposed)[items] + 10, TASK_COST)
    return stack_rows(context.map(search_batch, batches))
