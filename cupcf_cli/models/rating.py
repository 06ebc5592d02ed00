"""Base classes for rating predictors, which rank items by their predicted ratings."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from cupcf_cli.config.fields import Integer, OneOf, Option
from cupcf_cli.data.user_batch import Queries, UserBatch
from cupcf_cli.kernels.scores import DenseScores, Scores
from cupcf_cli.kernels.types import Array, IndexArray
from cupcf_cli.models.base import Capabilities, Method
from cupcf_cli.models.model import Model
from cupcf_cli.models.prediction import Contributions, Prediction

RANK_HELP = "Ranking score: the sum of the neighbours' votes, or the predicted rating"
MIN_VOTES_HELP = "With rank=prediction, the minimum number of votes of a recommended item"


@dataclass(frozen=True, kw_only=True)
class RatingMethod(Method):
    """A method that predicts ratings, and so needs explicit feedback."""

    rank: Annotated[str | None, Option(OneOf("prediction"), "Ranking score")] = "prediction"
    min_votes: Annotated[int | None, Option(Integer(1, 10**9), MIN_VOTES_HELP, none_keyword="none")] = None

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(predicts_ratings=True, needs_ratings=True, ranks_by_prediction=True)


class RatingModel(Model):
    """A model that predicts ratings. Its scores are its unclipped predictions."""

    min_votes: int | None = None

    @abstractmethod
    def predict(self, users: UserBatch, queries: Queries) -> Prediction:
        """Predict the rating of each pair in `queries`."""

    def score(self, users: UserBatch) -> Scores:
        prediction = self.predict(users, create_all_item_queries(users))
        return self.to_scores(prediction.unclipped, prediction.votes)

    def to_scores(self, unclipped: Array, votes: Array) -> Scores:
        """Convert predictions for all items to scores. An item with fewer than `min_votes` votes gets no score."""
        shape = (-1, self.train.n_items)
        accepted_votes = votes * (votes >= (self.min_votes or 1))
        return DenseScores(unclipped.reshape(shape), accepted_votes.reshape(shape))

    def explain_scores(self, user: UserBatch, items: IndexArray) -> list[Contributions | None]:
        return [self.explain_prediction(user, item) for item in items.tolist()]


def create_all_item_queries(users: UserBatch) -> Queries:
    """Pair each of `users` with every item."""
    items = np.arange(users.histories.n_items, dtype=np.uint32)
    return Queries.from_matrix(np.tile(items, (len(users), 1)))
