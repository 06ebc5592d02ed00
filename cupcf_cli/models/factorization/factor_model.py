"""The base class of models that predict ratings from user and item factors."""

from abc import abstractmethod

import numpy as np

from cupcf_cli.data.scale import Scale
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import Queries, UserBatch
from cupcf_cli.kernels.least_squares import compute_padded_width
from cupcf_cli.kernels.scores import Scores
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray
from cupcf_cli.models.factorization.products import compute_factor_cosines, compute_pair_products
from cupcf_cli.models.prediction import Prediction
from cupcf_cli.models.rating import RatingModel


class FactorModel(RatingModel):
    """Predicts an offset plus `unit` · p_u·q_i. The rows of both factor matrices are padded to whole SIMD vectors."""

    def __init__(
        self, train: TrainingSet, user_factors: FloatArray, item_factors: FloatArray, unit: float, min_votes: int | None
    ) -> None:
        super().__init__(train)
        self.user_factors = user_factors
        self.item_factors = item_factors
        self.unit = unit
        self.min_votes = min_votes

    @abstractmethod
    def predict_offsets(self, users: UserBatch, rows: IndexArray, items: IndexArray) -> tuple[FloatArray, Array]:
        """Return each pair's offset and vote count. `rows` and `items` are broadcast against each other."""

    @abstractmethod
    def fold_in(self, users: UserBatch) -> FloatArray:
        """Fit each user's factors to their history, with the item parameters fixed."""

    def predict(self, users: UserBatch, queries: Queries) -> Prediction:
        rows = queries.row_indices
        offsets, votes = self.predict_offsets(users, rows, queries.items)
        products = compute_pair_products(self._get_scaled_factors(users), self.item_factors, rows, queries.items)
        return Prediction.from_unclipped(offsets + products, votes, self.train.scale)

    def score(self, users: UserBatch) -> Scores:
        rows = np.arange(len(users), dtype=np.uint32)
        offsets, votes = self.predict_offsets(users, rows[:, None], np.arange(self.train.n_items, dtype=np.uint32))
        return self.to_scores(offsets + self._get_scaled_factors(users) @ self.item_factors.T, votes)

    def compute_item_similarities(self, items: IndexArray) -> Scores:
        return compute_factor_cosines(self.item_factors, items)

    def _get_scaled_factors(self, users: UserBatch) -> FloatArray:
        return (self.user_factors[users.indices] if users.is_fitted else self.fold_in(users)) * self.unit


def expand_factors(known_factors: FloatArray, rating_counts: Array) -> FloatArray:
    """Return a padded matrix with `known_factors` in the rows whose `rating_counts` are nonzero, and zeros elsewhere.

    Drawing only those rows keeps users and items without ratings from changing the others' random numbers.
    """
    factor_count = known_factors.shape[1]
    factors = np.zeros((len(rating_counts), compute_padded_width(factor_count, np.float64)))
    factors[rating_counts > 0, :factor_count] = known_factors
    return factors


def compute_star_unit(scale: Scale) -> float:
    """Compute the rating difference that is one star if `scale` is mapped onto 1 to 5."""
    return (scale.high - scale.low) / 4 or 1.0
