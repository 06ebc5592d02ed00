"""K-means clustering of users, with the centroids as the neighbours in Resnick's formula."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from cupcf_cli.config.fields import SEED, Integer, Option, Range
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.transforms import subtract_user_mean
from cupcf_cli.data.user_batch import Queries, UserBatch
from cupcf_cli.kernels.aggregation import AggregationRule, aggregate_by_item
from cupcf_cli.kernels.arrays import partition_by_cost
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.jit import kernel
from cupcf_cli.kernels.overlaps import allocate_tile, sum_products
from cupcf_cli.kernels.types import Array, FloatArray, IntArray, unsigned
from cupcf_cli.models.prediction import Prediction
from cupcf_cli.models.rating import RatingMethod, RatingModel
from cupcf_cli.models.registry import register
from cupcf_cli.parallel.context import Context
from cupcf_cli.similarity.functions import compute_cosine, ratio
from cupcf_cli.similarity.pairs import BLOCK_PAIRS, build_dense_block


@register("kmeans", status="X")
@dataclass(frozen=True, kw_only=True)
class KMeans(RatingMethod):
    """K-means on users, initialized at random; the centroids act as the neighbours.

    Each epoch assigns every user to the centroid with the highest PCC. A centroid holds its members' mean
    mean-centred rating of each item. The prediction is Resnick's formula, μ_u + Σ w · centroid_i / Σ|w|.
    """

    clusters: Annotated[int, Option(Integer(1, 1000), "Number of k-means clusters", search_domain=Range(2, 200))] = 80
    epochs: Annotated[int, Option(Integer(1, 1000), "Passes over the training data")] = 10
    seed: Annotated[int, Option(SEED, "Seed of the random initialization")] = 42

    def fit(self, train: TrainingSet, context: Context) -> CentroidModel:
        initial_users = self.rank_initial_users(train, context)[: self.clusters]
        cluster_count = len(initial_users)
        labels = np.full(train.n_users, -1)  # The other users are unassigned until the first epoch.
        labels[initial_users] = np.arange(cluster_count)
        all_users = UserBatch(train, np.arange(train.n_users, dtype=np.uint32))
        model = CentroidModel(train, labels, cluster_count, self.min_votes)
        for _ in context.iterate_steps(self.epochs):
            model = CentroidModel(train, model.assign_clusters(all_users), cluster_count, self.min_votes)
        return model

    def rank_initial_users(self, train: TrainingSet, context: Context) -> Array:
        """Order the users who have ratings by their priority as initial centroids."""
        return np.random.RandomState(self.seed).permutation(np.flatnonzero(train.user.size))


class CentroidModel(RatingModel):
    """The centroids of a clustering.

    Attributes:
        labels: The cluster of each training user, or -1.
        centroids: A sparse item × cluster matrix, with an entry only where a member rated the item.
    """

    def __init__(self, train: TrainingSet, labels: IntArray, cluster_count: int, min_votes: int | None) -> None:
        super().__init__(train)
        self.labels = labels
        self.cluster_count = cluster_count
        self.min_votes = min_votes
        capacity = int(np.minimum(train.item.size, cluster_count).sum())
        indptr = np.zeros(train.n_items + 1, np.int64)
        self.centroids = CSRMatrix(indptr, np.empty(capacity, np.uint32), np.empty(capacity))
        by_item = train.by_item.with_values(train.transform_ratings(subtract_user_mean, by_item=True))
        sums, counts = np.zeros((2, cluster_count))
        _compute_centroids(by_item, labels, 1e-12 * train.scale.span, sums, counts, self.centroids)

    def assign_clusters(self, users: UserBatch) -> IntArray:
        """Return the index of each user's most similar centroid."""
        batch_labels = [
            correlations.data.reshape(-1, self.cluster_count).round(12).argmax(axis=1)
            for _, correlations in self._iterate_correlations(users)
        ]
        return np.concatenate(batch_labels)

    def predict(self, users: UserBatch, queries: Queries) -> Prediction:
        batch_sums = []
        for batch, correlations in self._iterate_correlations(users):
            batch_queries, _ = queries.take(np.arange(len(users))[batch])
            items = batch_queries.pattern
            sums = aggregate_by_item(
                users.indices[batch], correlations, items, self.centroids, AggregationRule(), self.cluster_count
            )
            batch_sums.append(sums)
        weighted_sums, weight_sums, neighbor_counts = np.concatenate(batch_sums, axis=1)
        user_means = users.histories.user.mean[users.indices].take(queries.row_indices)
        return Prediction.from_unclipped(
            user_means + ratio(weighted_sums, weight_sums), neighbor_counts, self.train.scale
        )

    def _iterate_correlations(self, users: UserBatch) -> Iterator[tuple[slice, CSRMatrix]]:
        """Yield each batch of `users` with its user × cluster matrix of PCC."""
        by_user = users.histories.by_user.with_values(users.histories.transform_ratings(subtract_user_mean))
        cursors = np.empty(self.train.n_items, np.int64)
        tile = allocate_tile()
        for batch in partition_by_cost(np.full(len(users), self.cluster_count), BLOCK_PAIRS):
            block = build_dense_block(users.indices[batch], self.cluster_count)
            sums = np.empty((4, len(block.other_users)))
            sum_products(block, by_user, self.centroids, cursors, tile, sums)
            yield batch, CSRMatrix(block.indptr, block.other_users, compute_cosine(*sums[:3]))


@kernel
def _compute_centroids(
    by_item: CSRMatrix, labels: IntArray, tolerance: float, sums: FloatArray, counts: FloatArray, centroids: CSRMatrix
) -> None:
    """Write each item's mean value in each cluster to `centroids`. A sum within `tolerance` of 0 gives 0."""
    size = 0
    for item in range(len(by_item.indptr) - 1):
        for rating_index in range(unsigned(by_item.indptr[item]), unsigned(by_item.indptr[item + 1])):
            cluster = labels[by_item.indices[rating_index]]
            if cluster >= 0:
                if counts[cluster] == 0:
                    centroids.indices[size] = cluster
                    size += 1
                sums[cluster] += by_item.data[rating_index]
                counts[cluster] += 1
        for entry in range(centroids.indptr[item], size):
            cluster = centroids.indices[entry]
            centroids.data[entry] = sums[cluster] / counts[cluster] if abs(sums[cluster]) > tolerance else 0.0
            sums[cluster] = 0.0
            counts[cluster] = 0.0
        centroids.indptr[item + 1] = size
