"""Fitted kNN models. They store no users × users matrix, and compute similarities on demand."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import Queries, UserBatch
from cupcf_cli.kernels.aggregation import AggregationRule
from cupcf_cli.kernels.csr import CSRMatrix, create_empty_rows
from cupcf_cli.kernels.neighbors import UNLIMITED_K
from cupcf_cli.kernels.scores import Scores
from cupcf_cli.kernels.types import FloatArray, IndexArray, IntArray
from cupcf_cli.models.knn.predictors import Neighborhoods, PredictionFormula
from cupcf_cli.models.knn.search import (
    NeighborSelection,
    find_item_neighbors,
    find_neighbors,
    iterate_neighbor_blocks,
)
from cupcf_cli.models.prediction import Contributions, Prediction
from cupcf_cli.models.rating import RatingModel, create_all_item_queries
from cupcf_cli.parallel.cache import PicklableLock
from cupcf_cli.parallel.context import Context

MAX_CACHED_CANDIDATES = 1e8
"""Item neighbours are cached only if their number cannot exceed this. Otherwise each batch recomputes them."""


class KNNOptions(NamedTuple):
    """The resolved options of `Neighbours`, which documents them. `top_k` selects among all users."""

    side: str
    top_k: NeighborSelection
    select: str | None
    predictor: PredictionFormula
    damping: float
    min_votes: int | None
    vote: str

    @property
    def candidate_selection(self) -> NeighborSelection:
        """The selection made once for each user. Unless `select=global`, top-k is deferred until the item is known."""
        return self.top_k if self.select == "global" else NeighborSelection(self.top_k.weighting)

    @property
    def aggregation_rule(self) -> AggregationRule:
        """The selection made for each item, among the candidates who rated it."""
        if self.select == "global":
            return AggregationRule()
        return AggregationRule(self.top_k.k or UNLIMITED_K, self.top_k.min_similarity)


class OrientedQueries:
    """User-item pairs to predict, transposed if necessary so that item-based kNN can run as user-based.

    Attributes:
        search_data: The ratings from which similarities are computed.
        targets: The users, or items, whose neighbours are needed.
        queries: For each target, the items, or users, to predict.
        order: The index of each of `queries` among the original ones, or None if the order is unchanged.
        target_data: The ratings that give the targets' statistics.
        neighbor_data: The ratings that are aggregated into predictions.
    """

    def __init__(self, train: TrainingSet, side: str, users: UserBatch, queries: Queries) -> None:
        self.order: IndexArray | None = None
        if side == "user":
            self.search_data = train
            self.targets = users
            self.queries = queries
            self.target_data = users.histories
            self.neighbor_data = train
        else:
            query_users = users.indices.take(queries.row_indices)
            items, self.queries, self.order = Queries.from_pairs(queries.items, query_users, train.n_items)
            self.search_data = train.transposed
            self.targets = UserBatch(self.search_data, items)
            self.target_data = users.histories.transposed
            self.neighbor_data = self.target_data

    def build_neighborhoods(
        self, options: KNNOptions, positions: IntArray, queries: Queries, candidates: CSRMatrix
    ) -> Neighborhoods:
        """Build a predictor's input for the targets at `positions`, given their `queries` and `candidates`."""
        targets = self.targets[positions]
        return Neighborhoods(
            self.target_data,
            targets.indices,
            targets.training_indices,
            queries.pattern,
            candidates,
            self.neighbor_data,
            options.aggregation_rule,
            options.damping,
        )


class KNNModel(RatingModel):
    """Rating prediction and its explanation, for both user-based and item-based kNN."""

    def __init__(self, train: TrainingSet, options: KNNOptions) -> None:
        super().__init__(train)
        self.options = options
        self.min_votes = options.min_votes

    def orient_queries(self, users: UserBatch, queries: Queries) -> OrientedQueries:
        """Group `queries` by the side whose neighbours are searched."""
        return OrientedQueries(self.train, self.options.side, users, queries)

    def get_cached_candidates(self, targets: UserBatch) -> CSRMatrix | None:
        """Return the candidate neighbours of `targets`, if scoring has already computed them."""
        return None

    def predict(self, users: UserBatch, queries: Queries) -> Prediction:
        return self.predict_batch([self], users, queries, Context())[0]

    @classmethod
    def predict_batch(
        cls, models: Sequence[Self], users: UserBatch, queries: Queries, context: Context
    ) -> list[Prediction]:
        oriented = models[0].orient_queries(users, queries)
        values: dict[KNNModel, FloatArray] = {model: np.empty(len(queries.items)) for model in models}
        neighbor_counts = {model: np.empty(len(queries.items)) for model in values}

        def predict_block(block_models: Iterable[KNNModel], positions: IntArray, candidates: CSRMatrix) -> None:
            block_queries, query_indices = oriented.queries.take(positions)
            if oriented.order is not None:
                query_indices = oriented.order.take(query_indices).astype(np.int64)
            for model in block_models:
                neighborhoods = oriented.build_neighborhoods(model.options, positions, block_queries, candidates)
                block_values, block_counts = model.options.predictor.predict(neighborhoods)
                values[model][query_indices] = block_values
                neighbor_counts[model][query_indices] = block_counts

        pending_models: dict[NeighborSelection, list[KNNModel]] = {}
        for model in models:
            if (candidates := model.get_cached_candidates(oriented.targets)) is None:
                pending_models.setdefault(model.options.candidate_selection, []).append(model)
            else:
                predict_block([model], np.arange(len(oriented.targets)), candidates)
        if pending_models:
            is_omitted = np.ones(len(oriented.targets), bool)
            for positions, selection, candidates in iterate_neighbor_blocks(pending_models, oriented.targets, context):
                is_omitted[positions] = False
                predict_block(pending_models[selection], positions, candidates)
            cold_positions = np.flatnonzero(is_omitted)
            if len(cold_positions):
                all_pending_models = [*group for group in pending_models.values()]
                predict_block(all_pending_models, cold_positions, create_empty_rows(len(cold_positions)))
        return [
            Prediction.from_unclipped(values[model], neighbor_counts[model], models[0].train.scale) for model in models
        ]

    @classmethod
    def score_batch(cls, models: Sequence[Self], users: UserBatch) -> list[Scores]:
        predictions = cls.predict_batch(models, users, create_all_item_queries(users), Context())
        return [
            model.to_scores(prediction.unclipped, prediction.votes)
            for model, prediction in zip(models, predictions, strict=True)
        ]

    def explain_prediction(self, user: UserBatch, item: int) -> Contributions | None:
        options = self.options
        oriented = self.orient_queries(user, Queries.from_matrix(np.array([[item]], np.uint32)))
        (candidates,) = find_neighbors([options.candidate_selection], oriented.targets)
        neighborhoods = oriented.build_neighborhoods(options, np.zeros(1, np.int64), oriented.queries, candidates)
        contributors = neighborhoods.list_contributors()
        if not len(contributors.indices):
            return None
        contributions = options.predictor.compute_contributions(neighborhoods, contributors)
        search_data = oriented.search_data
        profiles = search_data.by_user.with_values(search_data.values).take(contributions.neighbor_indices)
        co_ratings = profiles.filter_entries(np.isin(profiles.indices, oriented.targets.ratings.indices))
        terms = {**contributions.terms, "co_rated": np.diff(co_ratings.indptr)}
        return contributions._replace(side=options.side, terms=terms)


class ItemPredictionModel(KNNModel):
    """Item-based kNN with `rank=prediction`. Every user batch needs every item's candidates, so they are cached."""

    def __init__(self, train: TrainingSet, options: KNNOptions) -> None:
        super().__init__(train, options)
        self._lock = PicklableLock()
        self._candidates: CSRMatrix | None = None

    def prepare(self, users: UserBatch | None, context: Context) -> None:
        item_count = self.train.n_items
        selection = self.options.candidate_selection
        max_candidate_counts = np.minimum(
            self.train.transposed.similarity_term_counts if selection.weighting.measure.needs_overlap else np.inf,
            np.full(item_count, min(selection.k or np.inf, item_count)),
        )
        should_cache = max_candidate_counts.sum() <= MAX_CACHED_CANDIDATES and (users is None or len(users) > 1)
        with self._lock:
            if self._candidates is None and should_cache:
                items = np.arange(item_count, dtype=np.uint32)
                self._candidates = find_item_neighbors(selection, self.train, items, context)

    def get_cached_candidates(self, targets: UserBatch) -> CSRMatrix | None:
        if self._candidates is None or len(targets) == self.train.n_items:
            return self._candidates
        return self._candidates.take(targets.indices)
