"""Cache the fitted models of one training set, and run any set of methods on them."""

import math
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import Queries, UserBatch
from cupcf_cli.kernels.arrays import partition_by_cost
from cupcf_cli.kernels.scores import Scores
from cupcf_cli.kernels.top_k import TieOrder, TopK, backfill_lists
from cupcf_cli.kernels.types import BoolArray, FloatArray, IndexArray, IntArray
from cupcf_cli.models.base import Method, group_by_batch_key
from cupcf_cli.models.ensemble.base import combine_base_scores
from cupcf_cli.models.iterative import IterativeMethod
from cupcf_cli.models.model import BLOCK_CELLS, Model
from cupcf_cli.models.prediction import Prediction
from cupcf_cli.parallel.cache import Cache
from cupcf_cli.parallel.context import Context

FittedModels = dict[Method, Model]

MAX_IDLE_BYTES = 256 << 20
"""The memory limit for cached models that are not in use. Without it, a grid of large models would accumulate."""
USER_OVERHEAD_CELLS = 100
"""The fixed cost of a user in a block, as a number of scores."""
MAX_BLOCK_MULTIPLE = 8
"""A block has `BLOCK_CELLS` scores for each model, up to this many models."""


class TopNLists(NamedTuple):
    """A Top-N list for each of some users.

    Attributes:
        scores: The score of each entry of `items`, or NaN for popularity backfill.
        lengths: The number of valid entries in each row.
    """

    items: IndexArray
    scores: FloatArray
    lengths: IntArray

    @property
    def valid_mask(self) -> BoolArray:
        """The mask of valid entries. A list is short only if the user has rated nearly the whole catalogue."""
        return np.asarray(np.arange(self.items.shape[1]) < self.lengths[:, None])


class Catalog(NamedTuple):
    """The items that lists are drawn from.

    Attributes:
        items: The items, in the order in which they backfill.
        tie_order: The order of equal scores.
        user_seeds: For new items, which have no popularity, the seed of each user's own backfill order. The luck of a
            shared order would not average out over users, and a paired test would report it as significant.
    """

    items: IndexArray
    tie_order: TieOrder
    user_seeds: IntArray | None = None


class ModelCache:
    """The models that are fitted on a training set, which all of its work items share.

    Args:
        train: The training set.
        store: A dictionary that stores every model without a limit. By default, the oldest idle models are evicted
            beyond `MAX_IDLE_BYTES`.

    Attributes:
        pinned_methods: The methods whose models are never evicted or cleared.
    """

    def __init__(self, train: TrainingSet, store: FittedModels | None = None) -> None:
        self.train = train
        self.pinned_methods: frozenset[Method] = frozenset()
        self._capacity = MAX_IDLE_BYTES if store is None else math.inf
        self._eviction_lock = threading.Lock()
        self._models = Cache()
        if store is not None:
            self._models.values = cast(dict[Hashable, Model], store)

    def clear_with_training_cache(self) -> None:
        """Drop the models that are not pinned, and everything that is cached on the training set."""
        for method in self._models.values.keys() - self.pinned_methods:
            del self._models.values[method]
        self.train.clear_cache()

    def get_or_fit(self, base_methods: Sequence[Method], context: Context) -> FittedModels:
        """Return the model of each of `base_methods`, fitting those that are not cached."""
        self._evict_idle_models(base_methods)
        return {
            method: self._models(method, partial(self._fit_method, method, base_methods, context))
            for method in base_methods
        }

    def add_models(self, models: FittedModels) -> None:
        """Cache models that were fitted on `train` elsewhere."""
        self._models.values.update(models.items())

    def _fit_method(self, method: Method, requested_methods: Sequence[Method], context: Context) -> Model:
        """Fit `method`. Its training run also yields the models of `requested_methods` that differ only in epochs."""
        if not isinstance(method, IterativeMethod):
            return method.fit(self.train, context)
        uncached = [other for other in requested_methods if other == method or other not in self._models.values]
        batch = [
            other for other in uncached if isinstance(other, IterativeMethod) and other.batch_key == method.batch_key
        ]
        models = method.fit_batch(batch, self.train, context)
        self.add_models(models)
        return models[method]

    def _evict_idle_models(self, active_methods: Sequence[Method]) -> None:
        with self._eviction_lock:
            byte_counts = {
                method: _count_bytes(list(vars(model).values()))
                for method, model in list(self._models.values.items())  # Other threads may add models meanwhile.
                if method not in active_methods and method not in self.pinned_methods
            }
            while sum(byte_counts.values()) > self._capacity:
                oldest_method = next(iter(byte_counts))
                del byte_counts[oldest_method], self._models.values[oldest_method]


def predict_all(models: FittedModels, users: UserBatch, queries: Queries, context: Context) -> dict[Method, Prediction]:
    """Predict `queries` with each model, batching the models that share computation."""
    predictions: dict[Method, Prediction] = {}
    for methods in group_by_batch_key(list(models)):
        batch = [models[method] for method in methods]
        predictions |= zip(methods, type(batch[0]).predict_batch(batch, users, queries, context), strict=True)
    return predictions


def score_all(models: FittedModels, users: UserBatch) -> dict[Method, Scores]:
    """Score `users` with each model, batching the models that share computation."""
    scores: dict[Method, Scores] = {}
    for methods in group_by_batch_key(list(models)):
        batch = [models[method] for method in methods]
        scores |= zip(methods, type(batch[0]).score_batch(batch, users), strict=True)
    return scores


def score_in_blocks[T](
    models: FittedModels,
    methods: Sequence[Method],
    users: UserBatch,
    context: Context,
    process_block: Callable[[slice, UserBatch, list[Scores]], T],
) -> list[T]:
    """Score `users` in blocks of bounded memory, and return the result of `process_block` for each block.

    Args:
        models: The models of the base methods of `methods`.
        methods: The methods to score with.
        users: The users to score.
        context: The threads to run on.
        process_block: Called with a block's rows in `users`, those users, and each method's scores for them.
    """
    for model in models.values():
        model.prepare(users, context)
    score_counts = np.sum([model.estimate_score_counts(users) for model in models.values()], axis=0)

    def score_block(rows: slice) -> T:
        block = users[rows]
        base_scores = score_all(models, block)
        return process_block(rows, block, [combine_base_scores(method, base_scores, block) for method in methods])

    block_cost = BLOCK_CELLS * min(len(models), MAX_BLOCK_MULTIPLE)
    return context.map(score_block, partition_by_cost(score_counts + USER_OVERHEAD_CELLS, block_cost))


def select_top_n(scores: Scores, users: UserBatch, catalog: Catalog, list_length: int) -> TopNLists:
    """Select each user's best items of `catalog`, and backfill short lists with its other items."""
    item_count = users.train.n_items
    candidate_mask = np.zeros(item_count, bool)
    candidate_mask[catalog.items] = True
    excluded_items = users.excluded_items
    top = scores.select_top_k(min(list_length, len(catalog.items)), excluded_items, candidate_mask, catalog.tie_order)
    scored_lengths = top.lengths.copy()
    if catalog.user_seeds is None:
        backfill_lists(top, catalog.items, excluded_items, item_count)
    else:
        for row in np.flatnonzero(top.lengths < top.columns.shape[1]):
            items = np.random.default_rng(catalog.user_seeds[users.indices[row]]).permutation(catalog.items)
            row_view = TopK(top.columns[row, None], top.values[row, None], top.lengths[row, None])
            backfill_lists(row_view, items, excluded_items.take(np.array([row])), item_count)
    lengths = np.where(scores.disables_backfill & (scored_lengths > 0), scored_lengths, top.lengths)
    return TopNLists(top.columns, top.values, lengths)


def _count_bytes(value: Any) -> int:
    return sum(map(_count_bytes, value)) if isinstance(value, tuple | list) else getattr(value, "nbytes", 0)
