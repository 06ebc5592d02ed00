"""kNN ranking with `rank=sum`: an item's score is a weighted sum of normalised ratings over the neighbourhood.

A rating prediction averages over only the neighbours who rated the item, so a single high rating can rank any item
first. Here a missing rating counts as 0.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from cupcf_cli.data.scale import Scale
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.csr import CSRMatrix, create_empty_rows, expand_indptr, stack_rows
from cupcf_cli.kernels.graphs import multiply_top_k
from cupcf_cli.kernels.neighbors import UNLIMITED_K
from cupcf_cli.kernels.products import count_product_additions, multiply_sparse
from cupcf_cli.kernels.scores import Scores
from cupcf_cli.kernels.types import FloatArray, IndexArray
from cupcf_cli.models.knn.models import KNNModel, KNNOptions
from cupcf_cli.models.knn.search import (
    NeighborSelection,
    SimilarityWeighting,
    find_item_neighbors,
    find_neighbors,
)
from cupcf_cli.models.prediction import Contributions
from cupcf_cli.parallel.cache import PicklableLock
from cupcf_cli.parallel.context import Context
from cupcf_cli.similarity.measure import NON_FINITE_MESSAGE

MAX_CACHED_NEIGHBORS = 4_000_000
"""A user batch caches up to this many neighbours, so that predicting its recommended items needs no second search."""
MAX_EAGER_COST = 5e9
"""With `select=raters`, item weights that cost more than this are computed lazily, for the items that are needed."""


def _normalize_ratings(ratings: CSRMatrix, scale: Scale) -> CSRMatrix:
    """Map `ratings` from `scale` to [0, 1]. If the scale has one value, as on implicit data, they all become 1."""
    if not scale.span:
        return ratings._replace(data=np.ones(len(ratings.data)))
    return ratings._replace(data=(ratings.data - scale.low) / scale.span)


def _compute_weights(similarities: CSRMatrix, options: KNNOptions) -> CSRMatrix:
    """Keep the positive similarities. With `vote=share`, normalise each row to sum to 1."""
    weights = similarities.filter_entries(similarities.data > 0)
    if options.vote == "share":
        return weights.scale(1 / np.maximum(weights.sum_rows(), 1e-300))
    return weights


class UserSumModel(KNNModel):
    """UserKNN: Σ weight · normalised rating, over those of a user's k neighbours whose similarity is positive."""

    def score(self, users: UserBatch) -> Scores:
        return self.score_batch([self], users)[0]

    @classmethod
    def score_batch(cls, models: Sequence[Self], users: UserBatch) -> list[Scores]:
        train = models[0].train
        selections = [model.options.top_k for model in models]
        neighbor_matrices = find_neighbors(selections, users)
        if sum(len(neighbors.indices) for neighbors in neighbor_matrices) <= MAX_CACHED_NEIGHBORS:
            users.cached.values.update(zip(selections, neighbor_matrices, strict=True))
        ratings = train.cached(
            "normalized ratings", lambda: _normalize_ratings(train.by_user.with_values(train.values), train.scale)
        )
        return [
            multiply_sparse(_compute_weights(neighbors, model.options), ratings, train.n_items)
            for model, neighbors in zip(models, neighbor_matrices, strict=True)
        ]

    def get_cached_candidates(self, targets: UserBatch) -> CSRMatrix | None:
        return targets.cached.values.get(self.options.candidate_selection)

    def estimate_score_counts(self, users: UserBatch) -> FloatArray:
        train = self.train
        weighting, k, _ = self.options.top_k
        max_neighbor_count = min(k or UNLIMITED_K, train.n_users)
        if not weighting.measure.needs_overlap:
            pair_counts = weighting.measure.pair_set.estimate_counts(users.histories, train.n_users, users.indices)
            return np.minimum(pair_counts, max_neighbor_count) + float(train.n_items)
        two_hop_counts = train.cached("two-hop counts", lambda: train.sum_by_item(train.user.size.take(train.users)))
        path_counts = users.ratings._replace(data=two_hop_counts[users.ratings.indices]).sum_rows()
        neighbor_counts = np.minimum(users.histories.similarity_term_counts[users.indices], max_neighbor_count)
        return np.asarray(np.minimum(path_counts, train.n_items) + neighbor_counts)

    def explain_scores(self, user: UserBatch, items: IndexArray) -> list[Contributions | None]:
        train = self.train
        (neighbors,) = find_neighbors([self.options.top_k], user)
        neighbors = neighbors.filter_entries(neighbors.data > 0)
        ratings = train.by_user.with_values(train.values).take(neighbors.indices)
        rows = expand_indptr(ratings.indptr)
        summands = _normalize_ratings(ratings, train.scale).scale(_compute_weights(neighbors, self.options).data).data

        def explain_item(item: int) -> Contributions:
            mask = ratings.indices == item
            raters = rows[mask]
            return Contributions(
                "user", 0.0, neighbors.indices[raters], neighbors.data[raters], ratings.data[mask], summands[mask]
            )

        return [explain_item(item) for item in items]


class ItemSumModel(KNNModel):
    """ItemKNN: the product of the user's normalised ratings with a sparse matrix of item weights.

    By default, an item is scored by its k neighbours. With `select=raters`, each of the user's items scores its own k
    neighbours instead, so that one list needs the neighbours of only that user's items.

    Attributes:
        ranking_options: The options for ranking. Rating prediction always uses `options`.
        item_weights: The rows computed so far, after an empty row 0.
    """

    def __init__(self, train: TrainingSet, options: KNNOptions, ranking_options: KNNOptions | None = None) -> None:
        super().__init__(train, options)
        self.ranking_options = ranking_options or options
        self.item_weights = create_empty_rows(1)
        self._lock = PicklableLock()
        self._row_indices = np.zeros(train.n_items, np.uint32)
        """Each item's row in `item_weights`, or 0 if that has not been computed yet."""

    def prepare(self, users: UserBatch | None, context: Context) -> None:
        train = self.train
        options = self.ranking_options
        selects_raters = options.select == "raters"
        costs = options.top_k.weighting.estimate_costs(train.transposed)
        if selects_raters and users is None and costs.sum() > MAX_EAGER_COST:
            return
        with self._lock:
            if selects_raters and users is not None:
                rated_items = users.ratings.indices
                missing_items = np.unique(rated_items[self._row_indices[rated_items] == 0])
            else:
                missing_items = np.flatnonzero(self._row_indices == 0).astype(np.uint32)
            if not len(missing_items):
                return
            selection = options.top_k
            if selects_raters and not selection.weighting.measure.needs_overlap:  # The neighbours are what is scored.
                selection = selection._replace(weighting=replace(selection.weighting, allows_cold_neighbors=True))
            weights = _compute_weights(_find_ranking_neighbors(selection, train, missing_items, context), options)
            if not selects_raters:
                weights = weights.transpose(train.n_items)
            row_count = len(self.item_weights.indptr) - 1
            self.item_weights = stack_rows([self.item_weights, weights])
            self._row_indices[missing_items] = row_count + np.arange(len(missing_items))

    def score(self, users: UserBatch) -> Scores:
        inputs = self._prepare_inputs(users)
        return multiply_sparse(inputs, self.item_weights, self.train.n_items)

    @classmethod
    def score_batch(cls, models: Sequence[Self], users: UserBatch) -> list[Scores]:
        return [model.score(users) for model in models]

    def estimate_score_counts(self, users: UserBatch) -> FloatArray:
        inputs = self._prepare_inputs(users)
        return np.minimum(count_product_additions(inputs, self.item_weights.indptr), self.train.n_items)

    def explain_scores(self, user: UserBatch, items: IndexArray) -> list[Contributions | None]:
        inputs = self._prepare_inputs(user)
        ratings = user.ratings
        weights = self.item_weights.take(inputs.indices)
        rows = expand_indptr(weights.indptr)

        def explain_item(item: int) -> Contributions:
            mask = weights.indices == item
            sources = rows[mask]
            summands = inputs.data[sources] * weights.data[mask]
            return Contributions(
                "item", 0.0, ratings.indices[sources], weights.data[mask], ratings.data[sources], summands
            )

        return [explain_item(item) for item in items]

    def _prepare_inputs(self, users: UserBatch) -> CSRMatrix:
        """Compute any missing rows of `item_weights`, and return the normalised ratings indexed by those rows."""
        if not self._row_indices[users.ratings.indices].all():
            self.prepare(users, Context())
        inputs = _normalize_ratings(users.ratings, self.train.scale)
        if self.ranking_options.select == "raters" and self.ranking_options.vote == "share":
            inputs = inputs.scale(1 / np.maximum(users.history_sizes, 1))  # The user's items get equal shares.
        return inputs._replace(indices=self._row_indices[inputs.indices])


def _find_ranking_neighbors(
    selection: NeighborSelection, train: TrainingSet, items: IndexArray, context: Context
) -> CSRMatrix:
    """Return an unsorted row of neighbours for each of `items`. Those of negative similarity may be omitted."""
    weighting, k, min_similarity = selection
    measure = weighting.measure
    if not measure.is_product or weighting != SimilarityWeighting(measure):
        return find_item_neighbors(selection, train, items, context)
    # Without adjustments, a sparse matrix product takes half the time of evaluating the formula on the pairs.
    transforms = measure.get_dot_transforms()
    transposed = train.transposed
    with measure.wrap_exceptions(), np.errstate(all="ignore"):
        left = transposed.by_user.with_values(transposed.transform_ratings(transforms.of_u)).take(items)
        right = transposed.by_item.with_values(transposed.transform_ratings(transforms.of_v, by_item=True))
    if not (np.isfinite(left.data).all() and np.isfinite(right.data).all()):
        raise measure.create_error(NON_FINITE_MESSAGE)
    neighbors = multiply_top_k(left, right, items, train.n_items, k or UNLIMITED_K, context)
    return neighbors.filter_entries(neighbors.data > min_similarity) if min_similarity > 0 else neighbors
