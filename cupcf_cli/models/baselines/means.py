"""Mean and bias baselines for rating prediction."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import Queries, UserBatch
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray
from cupcf_cli.models.model import Model
from cupcf_cli.models.prediction import Prediction
from cupcf_cli.models.rating import RatingMethod, RatingModel
from cupcf_cli.models.registry import register
from cupcf_cli.parallel.context import Context

type BaselinePredictor = Callable[[UserBatch, IndexArray, IndexArray], tuple[FloatArray, Array]]
"""Maps a batch, and each pair's row in it and item, to each pair's prediction and vote count."""


class BaselineModel(RatingModel):
    """A model whose only parameters are the statistics that every training set has."""

    def __init__(self, train: TrainingSet, predictor: BaselinePredictor, min_votes: int | None = None) -> None:
        super().__init__(train)
        self.predictor = predictor
        self.min_votes = min_votes

    def predict(self, users: UserBatch, queries: Queries) -> Prediction:
        values, votes = self.predictor(users, queries.row_indices, queries.items)
        return Prediction.from_unclipped(values, votes, self.train.scale)


def predict_global_mean(
    train: TrainingSet, users: UserBatch, rows: IndexArray, items: IndexArray
) -> tuple[FloatArray, Array]:
    """Predict μ, with a vote from each training rating."""
    return np.full(len(rows), train.mean), np.full(len(rows), len(train.values))


def predict_user_mean(users: UserBatch, rows: IndexArray, items: IndexArray) -> tuple[FloatArray, Array]:
    """Predict μ_u, with a vote from each of the user's ratings."""
    return users.histories.user.mean.take(users.indices).take(rows), users.history_sizes.take(rows)


def predict_item_mean(users: UserBatch, rows: IndexArray, items: IndexArray) -> tuple[FloatArray, Array]:
    """Predict μ_i, with a vote from each of the item's raters."""
    return users.histories.item.mean.take(items), users.histories.item.size.take(items)


def predict_biases(users: UserBatch, rows: IndexArray, items: IndexArray) -> tuple[FloatArray, Array]:
    """Predict μ + b_u + b_i. `rows` and `items` are broadcast against each other."""
    return users.histories.predict_baseline(users.indices.take(rows), items), count_rater_votes(users, rows, items)


def count_rater_votes(users: UserBatch, rows: IndexArray, items: IndexArray) -> Array:
    """Count a vote from each of the item's raters, or none if the user has no ratings."""
    return users.histories.item.size.take(items) * (users.history_sizes.take(rows) > 0)


@register("global-mean")
@dataclass(frozen=True, kw_only=True)
class GlobalMean(RatingMethod):
    """The mean of all training ratings."""

    def fit(self, train: TrainingSet, context: Context) -> Model:
        return BaselineModel(train, partial(predict_global_mean, train), self.min_votes)


@register("user-mean")
@dataclass(frozen=True, kw_only=True)
class UserMean(RatingMethod):
    """The user's mean rating, μ_u."""

    def fit(self, train: TrainingSet, context: Context) -> Model:
        return BaselineModel(train, predict_user_mean, self.min_votes)


@register("item-mean")
@dataclass(frozen=True, kw_only=True)
class ItemMean(RatingMethod):
    """The item's mean rating, μ_i."""

    def fit(self, train: TrainingSet, context: Context) -> Model:
        return BaselineModel(train, predict_item_mean, self.min_votes)


@register("bias")
@dataclass(frozen=True, kw_only=True)
class Bias(RatingMethod):
    """The global mean plus a user bias and an item bias.

    μ + b_u + b_i, by 10 iterations of alternating least squares with L2 regularization 5 (users) and 3 (items)
    """

    def fit(self, train: TrainingSet, context: Context) -> Model:
        return BaselineModel(train, predict_biases, self.min_votes)
