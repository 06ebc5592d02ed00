"""The most-popular baselines for ranking."""

from dataclasses import dataclass, replace

import numpy as np

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.scores import Scores, SharedScores, SparseScores
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.models.base import Capabilities
from cupcf_cli.models.baselines.means import BaselineModel, predict_item_mean
from cupcf_cli.models.model import Model
from cupcf_cli.models.ranking import Ranker
from cupcf_cli.models.registry import register
from cupcf_cli.parallel.context import Context


@register("popular")
@dataclass(frozen=True, kw_only=True)
class Popular(Ranker):
    """Ranks items by their number of interactions, d_i. Its predicted rating is the item's mean, μ_i."""

    @property
    def capabilities(self) -> Capabilities:
        return replace(super().capabilities, predicts_ratings=True)

    def fit_resolved(self, train: TrainingSet, context: Context) -> Model:
        interactions = self.build_interactions(train, np.float32)
        counts = np.bincount(interactions.indices, minlength=train.n_items)
        return PopularModel(train, counts.astype(np.float64))


class PopularModel(BaselineModel):
    """Scores each item by its interaction count, for every user alike."""

    def __init__(self, train: TrainingSet, counts: FloatArray) -> None:
        super().__init__(train, predict_item_mean)
        self.interaction_counts = counts
        self.ranked_items = train.tie_order.sort_descending(counts)[: np.count_nonzero(counts)]

    def score(self, users: UserBatch) -> Scores:
        return SharedScores(self.interaction_counts, self.ranked_items, len(users))

    def estimate_score_counts(self, users: UserBatch) -> FloatArray:
        return np.ones(len(users))


@register("user-popular")
@dataclass(frozen=True, kw_only=True)
class UserPopular(Ranker):
    """Ranks the user's own items by how often they had them, and then by popularity. It is for --allow-repeats."""

    def fit_resolved(self, train: TrainingSet, context: Context) -> Model:
        return UserPopularModel(train, self.positive if isinstance(self.positive, float) else -np.inf)


class UserPopularModel(Model):
    """Scores each of a user's items by its count, plus a fraction that grows with its popularity."""

    def __init__(self, train: TrainingSet, min_rating: float) -> None:
        super().__init__(train)
        self.min_rating = min_rating
        self.tie_breakers = train.item.size / (train.item.size.max() + 1)

    def score(self, users: UserBatch) -> Scores:
        counts = _count_events(users)
        scores = counts._replace(data=counts.data + self.tie_breakers[counts.indices])
        return SparseScores(scores.filter_entries(users.ratings.data >= self.min_rating), self.train.n_items)

    def estimate_score_counts(self, users: UserBatch) -> FloatArray:
        return users.history_sizes

    def get_history(self, user: UserBatch) -> CSRMatrix:
        _, items, ratings = user.ratings
        counts = _count_events(user).data.astype(np.int64)
        return CSRMatrix(np.array([0, counts.sum()]), items.repeat(counts), ratings.repeat(counts))


def _count_events(users: UserBatch) -> CSRMatrix:
    """Return how often each user had each of their items."""
    return users.histories.by_user.with_values(users.histories.event_counts).take(users.indices)
