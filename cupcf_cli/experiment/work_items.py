"""Work items: independent computations on one fold, which give the same result on a thread or on a cluster.

A work item is one of these functions with all but its first two arguments bound. It returns named tuples of arrays,
which checkpoints store and Dask transfers.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cupcf_cli.data.user_batch import Queries, UserBatch
from cupcf_cli.experiment.fold import Fold
from cupcf_cli.kernels.csr import CSRPattern, select_row_entries
from cupcf_cli.kernels.scores import Scores
from cupcf_cli.kernels.types import BoolArray, FloatArray, IndexArray, IntArray
from cupcf_cli.models.base import Method, Task
from cupcf_cli.models.composite import get_base_methods
from cupcf_cli.models.ensemble.base import combine_base_predictions
from cupcf_cli.models.knn.neighbor_lists import RankedNeighbors, list_neighbors
from cupcf_cli.models.knn.search import SimilarityWeighting
from cupcf_cli.models.list_weights import CANDIDATE_COUNT
from cupcf_cli.models.model_cache import TopNLists, predict_all, score_in_blocks, select_top_n
from cupcf_cli.models.prediction import Prediction
from cupcf_cli.parallel.context import Context

type WorkItem[Result] = Callable[[Fold, Context], list[Result]]


class ListRequest(NamedTuple):
    """The parameters of top-N lists for a sequence of users.

    Attributes:
        list_length: The length of each list.
        scored_items: Further items to score for each user.
        candidate_mask: A mask of the items that may be listed, or None for all items.
        with_predictions: Whether to also predict the ratings of the listed items.
    """

    list_length: int
    scored_items: CSRPattern | None = None
    candidate_mask: BoolArray | None = None
    with_predictions: bool = False

    def slice_users(self, rows: slice) -> ListRequest:
        """Return the request for a slice of the users."""
        if self.scored_items is None:
            return self
        indptr, entries = select_row_entries(self.scored_items.indptr, np.arange(rows.start, rows.stop))
        return self._replace(scored_items=CSRPattern(indptr, self.scored_items.indices[entries]))


class Recommendations(NamedTuple):
    """One method's result for a `ListRequest`.

    `requested_scores` has an entry for each of its `scored_items`, and the last four fields have one for each
    list entry.
    """

    items: IndexArray
    scores: FloatArray
    lengths: IntArray
    requested_scores: FloatArray | None = None
    prediction: FloatArray | None = None
    votes: IndexArray | None = None
    lower: FloatArray | None = None
    upper: FloatArray | None = None

    @property
    def lists(self) -> TopNLists:
        """The lists, without predictions."""
        return TopNLists(self.items, self.scores, self.lengths)


class CandidateScores(NamedTuple):
    """The items that any method ranks highly for each user, and their scores with shape (users, methods, items)."""

    items: IndexArray
    scores: FloatArray


def predict_pairs(
    fold: Fold,
    context: Context,
    methods: list[Method],
    users: IndexArray,
    items: IndexArray,
    timestamps: FloatArray | None,
) -> list[Prediction]:
    """Predict the pairs (`users`, `items`) with base methods that have the same batch key."""
    unique_users, queries, order = Queries.from_pairs(users, items, fold.train.n_users)
    queries = queries._replace(timestamps=None if timestamps is None else timestamps.take(order))
    models = fold.models.get_or_fit(methods, context)
    predictions = predict_all(models, fold.get_users(unique_users), queries, context)
    inverse_order = np.empty_like(order)
    inverse_order[order] = np.arange(len(order), dtype=np.uint32)
    return [
        Prediction._make(None if array is None else array.take(inverse_order) for array in predictions[method])
        for method in methods
    ]


def recommend(
    fold: Fold, context: Context, methods: list[Method], users: IndexArray | UserBatch, request: ListRequest
) -> list[Recommendations]:
    """Compute each method's lists for training users, or for a batch of new users."""
    train = fold.train
    user_batch = users if isinstance(users, UserBatch) else fold.get_users(users)
    rankers = fold.models.get_or_fit(get_base_methods(methods, Task.RANKING), context)
    catalog = fold.catalog
    if request.candidate_mask is not None:
        # Items without ratings are candidates only if they are requested, and are the last to backfill.
        unrated_items = np.flatnonzero(train.item.size[:-1] == 0).astype(np.uint32)
        items = np.append(catalog.items, unrated_items)
        catalog = catalog._replace(items=items[request.candidate_mask[items]])
    predictors = None
    if request.with_predictions:
        predictors = fold.models.get_or_fit(get_base_methods(methods, Task.RATING_PREDICTION), context)

    def rank_block(rows: slice, block: UserBatch, scores_by_method: list[Scores]) -> list[Recommendations]:
        scored_items = request.slice_users(rows).scored_items
        results = []
        for method, scores in zip(methods, scores_by_method, strict=True):
            lists = select_top_n(scores, block, catalog, request.list_length)
            result = Recommendations(*lists, None if scored_items is None else scores.gather_for_ranking(scored_items))
            if predictors:
                base_predictions = predict_all(predictors, block, Queries.from_matrix(lists.items), Context())
                prediction = combine_base_predictions(method, base_predictions, train.scale)
                lower, upper = prediction.compute_interval(train.scale) or (None, None)
                result = result._replace(prediction=prediction.value, votes=prediction.votes, lower=lower, upper=upper)
            results.append(result)
        return results

    block_results = score_in_blocks(rankers, methods, user_batch, context, rank_block)
    return [concatenate_results(method_results) for method_results in zip(*block_results, strict=True)]


def score_candidates(fold: Fold, context: Context, methods: list[Method], users: IndexArray) -> list[CandidateScores]:
    """Score, with every method, the items that any method ranks highly for `users`."""
    padding_item = fold.train.n_items - 1

    def score_block(rows: slice, block: UserBatch, scores_by_method: list[Scores]) -> CandidateScores:
        lists_by_method = [select_top_n(scores, block, fold.catalog, CANDIDATE_COUNT) for scores in scores_by_method]
        padded_lists = [np.where(lists.valid_mask, lists.items, padding_item) for lists in lists_by_method]
        items = np.sort(np.hstack(padded_lists), axis=1)
        is_duplicate = items[:, 1:] == items[:, :-1]
        items[:, 1:][is_duplicate] = padding_item
        pattern = Queries.from_matrix(items).pattern
        candidate_scores = [
            np.where(items == padding_item, np.nan, scores.gather(pattern).reshape(items.shape))
            for scores in scores_by_method
        ]
        return CandidateScores(items, np.stack(candidate_scores, axis=1))

    models = fold.models.get_or_fit(get_base_methods(methods, Task.RANKING), context)
    return [concatenate_results(score_in_blocks(models, methods, fold.get_users(users), context, score_block))]


def find_nearest_neighbors(
    fold: Fold,
    context: Context,
    weightings: list[SimilarityWeighting],
    side: str,
    indices: IndexArray,
    neighbor_count: int,
) -> list[RankedNeighbors]:
    """List the nearest neighbours of the given users, or of the given items if `side` is "item"."""
    train = fold.train.transposed if side == "item" else fold.train
    return [list_neighbors(weightings, train, indices, neighbor_count, context)]


def concatenate_results[Result: tuple[Any, ...]](results: Sequence[Result]) -> Result:
    """Concatenate the results of consecutive users, field by field."""
    result_type: Callable[..., Result] = type(results[0])
    return result_type(
        *(None if arrays[0] is None else np.concatenate(arrays) for arrays in zip(*results, strict=True))
    )
