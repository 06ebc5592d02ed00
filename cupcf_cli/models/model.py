"""The base class of models. A model is a fitted method, which owns its arrays and scores batches of users."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import Queries, UserBatch
from cupcf_cli.kernels.arrays import partition_by_size
from cupcf_cli.kernels.csr import CSRMatrix, build_indptr
from cupcf_cli.kernels.scores import Scores
from cupcf_cli.kernels.types import FloatArray, IndexArray
from cupcf_cli.models.prediction import Contributions, Prediction
from cupcf_cli.parallel.context import Context

BLOCK_CELLS = 1_000_000
"""The approximate number of scores that a model holds at a time, on each thread."""


class Model(ABC):
    """A fitted method. It scores any users, whether or not they are in its training set.

    Args:
        train: The training set that it was fitted on.
    """

    def __init__(self, train: TrainingSet) -> None:
        self.train = train

    @abstractmethod
    def score(self, users: UserBatch) -> Scores:
        """Score every item for each user.

        Args:
            users: The users, with their histories.

        Returns:
            A row of scores for each user.
        """

    def predict(self, users: UserBatch, queries: Queries) -> Prediction:
        """Predict ratings. Only the models of methods with `predicts_ratings` implement this.

        Args:
            users: The users, with their histories.
            queries: The items to predict for each user.

        Returns:
            A prediction for each query.
        """
        raise NotImplementedError

    @classmethod
    def score_batch(cls, models: Sequence[Self], users: UserBatch) -> list[Scores]:
        """Call `score` on several models. A subclass overrides this to share computation between them.

        Args:
            models: Models whose methods have the same `batch_key`.
            users: The users, with their histories.

        Returns:
            The scores of each model.
        """
        return [model.score(users) for model in models]

    @classmethod
    def predict_batch(
        cls, models: Sequence[Self], users: UserBatch, queries: Queries, context: Context
    ) -> list[Prediction]:
        """Call `predict` on several models. A subclass overrides this to share computation between them.

        Args:
            models: Models whose methods have the same `batch_key`.
            users: The users, with their histories.
            queries: The items to predict for each user.
            context: The threads to run on.

        Returns:
            The predictions of each model.
        """
        return [model.predict(users, queries) for model in models]

    def prepare(self, users: UserBatch | None, context: Context) -> None:  # noqa: B027 - most models defer nothing
        """Build the state that scoring requires and that `fit` deferred.

        Args:
            users: The users who will be scored, or None for any user.
            context: The threads to run on.
        """

    def estimate_score_counts(self, users: UserBatch) -> FloatArray:
        """Estimate the size of the result of `score`, which determines the block size.

        Args:
            users: The users who will be scored.

        Returns:
            An upper bound on each user's number of scores.
        """
        return np.full(len(users), float(self.train.n_items))

    def compute_item_similarities(self, items: IndexArray) -> Scores | None:
        """Compute the similarity of some items to every item.

        Args:
            items: The item indices.

        Returns:
            A row for each of `items`, or None if the model defines no item similarity.
        """
        return None

    def explain_prediction(self, user: UserBatch, item: int) -> Contributions | None:
        """Decompose one predicted rating.

        Args:
            user: A batch of one user.
            item: The item index.

        Returns:
            Each neighbour's contribution, or None if the model has no neighbours.
        """
        return None

    def get_history(self, user: UserBatch) -> CSRMatrix:
        """Return a user's ratings in the order in which the model reads them.

        Args:
            user: A batch of one user.

        Returns:
            A matrix with one row.
        """
        return user.ratings

    def explain_scores(self, user: UserBatch, items: IndexArray) -> list[Contributions | None]:
        """Attribute scores to the items in a user's history, by leave-one-out ablation, which suits any model.

        Args:
            user: A batch of one user.
            items: The items whose scores to explain.

        Returns:
            For each of `items`, how much its score falls without each item of the history, and all its revisits.
        """
        _, event_items, event_ratings = self.get_history(user)
        _, reversed_entries = np.unique(event_items[::-1], return_index=True)
        last_entries = np.sort(len(event_items) - 1 - reversed_entries)
        history_items = event_items[last_entries]
        ratings = event_ratings[last_entries]
        history_size = len(history_items)
        scores = self.score(user).gather(Queries.from_matrix(items[None]).pattern)
        score_drops = np.zeros((history_size, len(items)))
        block_size = max(1, BLOCK_CELLS // max(self.train.n_items, len(event_items)))
        for block in partition_by_size(history_size, block_size):
            omitted = np.arange(block.start, block.stop)
            keep_mask = history_items[omitted, None] != event_items
            _, entries = np.nonzero(keep_mask)
            histories = CSRMatrix(build_indptr(keep_mask.sum(axis=1)), event_items[entries], event_ratings[entries])
            queries = Queries.from_matrix(np.tile(items, (len(omitted), 1)))
            ablated_scores = self.score(UserBatch.from_new_users(self.train, histories)).gather(queries.pattern)
            score_drops[omitted] = scores - ablated_scores.reshape(len(omitted), -1)
        score_drops[abs(score_drops) < 1e-6 * abs(scores)] = 0  # float32 leaves noise where an item has no effect.

        explanations: list[Contributions | None] = []
        for score, drops in zip(scores, score_drops.T, strict=True):
            mask = drops != 0
            weights = np.full(mask.sum(), np.nan)
            remainder = float(score - drops.sum())
            explanations.append(
                Contributions("item", remainder, history_items[mask], weights, ratings[mask], drops[mask])
            )
        return explanations
