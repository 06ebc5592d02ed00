"""The random baseline for ranking."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from cupcf_cli.config.fields import SEED, Option
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.scores import DenseScores, Scores
from cupcf_cli.kernels.top_k import TieOrder
from cupcf_cli.kernels.types import Array, IndexArray
from cupcf_cli.models.base import Method
from cupcf_cli.models.model import Model
from cupcf_cli.models.prediction import Contributions
from cupcf_cli.models.registry import register
from cupcf_cli.parallel.context import Context

FITTED_USER_STREAM = 6
HISTORY_STREAM = 7
"""With the seed, these select random streams that are independent of those of the splitters and the tie orders."""


@register("random")
@dataclass(frozen=True, kw_only=True)
class RandomScores(Method):
    """Gives each user and item a uniform random score, even without training ratings. Its metrics are chance level."""

    seed: Annotated[int, Option(SEED, "Seed of the scores")] = 42

    def fit(self, train: TrainingSet, context: Context) -> Model:
        return RandomModel(train, self.seed)


class RandomModel(Model):
    """Draws each user's scores from a stream of their own, so that the rest of the batch does not affect them."""

    def __init__(self, train: TrainingSet, seed: int) -> None:
        super().__init__(train)
        self.seed = seed
        self.user_ranks = _rank_rated_first(train.user.size)
        self.item_ranks = _rank_rated_first(train.item.size)

    def score(self, users: UserBatch) -> Scores:
        if users.is_fitted:
            keys = [[FITTED_USER_STREAM, rank] for rank in self.user_ranks[users.indices].tolist()]
        else:  # A new user has no index, and a held-out user must get the same scores as a new one.
            keys = [[HISTORY_STREAM, len(items), *items.tolist()] for items in users.ratings.split_indices()]
        scores = np.empty((len(users), self.train.n_items))
        for row, key in zip(scores, keys, strict=True):
            draws = np.random.default_rng([self.seed, *key]).random(len(row))
            row[:] = 1 - draws.take(self.item_ranks)  # A score of 0 would mark an item without a score.
        return DenseScores(scores)

    def explain_scores(self, user: UserBatch, items: IndexArray) -> list[Contributions | None]:
        return [None] * len(items)


def _rank_rated_first(rating_counts: Array) -> IndexArray:
    """Number the users or items so that those without ratings do not change the numbers of the others."""
    return TieOrder.from_columns(np.argsort(rating_counts == 0, kind="stable")).ranks
