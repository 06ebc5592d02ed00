"""Biased matrix factorization of explicit ratings, by alternating least squares."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from cupcf_cli.config.fields import SEED, Integer, Number, Option, Range
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.transforms import subtract_baseline
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.least_squares import LeastSquares
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray
from cupcf_cli.models.baselines.means import predict_biases
from cupcf_cli.models.factorization.factor_model import FactorModel, expand_factors
from cupcf_cli.models.iterative import (
    Epochs,
    IterativeMethod,
    ModelFactory,
)
from cupcf_cli.models.rating import RatingMethod
from cupcf_cli.models.registry import register
from cupcf_cli.parallel.context import Context

PENALTY_PER_RATING = 0.03
"""A row's regularization grows by this much per rating, so that one default suits small and large data."""
CG_STEPS = 3
"""Conjugate-gradient steps per row and epoch, warm-started from the previous epoch's solution."""


@register("mf")
@dataclass(frozen=True, kw_only=True)
class MatrixFactorisation(IterativeMethod, RatingMethod):
    """Matrix factorization of the bias residuals, by alternating least squares.

    bias(u, i) + s · p_u·q_i, where s is the residuals' standard deviation and p, q minimize
    Σ (residual/s − p_u·q_i)² + Σ_u λ_u|p_u|² + Σ_i λ_i|q_i|², with λ = penalty + 0.03 · number of ratings
    """

    factors: Annotated[int, Option(Integer(1, 1000), "Number of latent factors", search_domain=Range(4, 128))] = 32
    penalty: Annotated[float, Option(Number(0.001, 1e9), "L2 regularization, λ", search_domain=Range(4, 50))] = 14.0
    epochs: Epochs = 10
    seed: Annotated[int, Option(SEED, "Seed of the initialization")] = 42

    def iterate_epochs(self, train: TrainingSet, context: Context) -> Iterator[ModelFactory]:
        # With standardized residuals, one penalty suits every rating scale.
        residual_std = float(train.transform_ratings(subtract_baseline).std()) or 1.0
        by_user = train.by_user.with_values(train.transform_ratings(subtract_baseline) / residual_std)
        by_item = train.by_item.with_values(by_user.data.take(train.rating_indices_by_item))

        rng = np.random.RandomState(self.seed)
        item_factors = expand_factors(rng.normal(0, 0.1, (train.catalogue_size, self.factors)), train.item.size)
        user_factors = np.zeros((train.n_users, item_factors.shape[1]))

        while True:
            _build_equations(item_factors, self.penalty).solve(by_user, user_factors, CG_STEPS, context)
            _build_equations(user_factors, self.penalty).solve(by_item, item_factors, CG_STEPS, context)
            yield partial(ResidualModel, train, self, user_factors, item_factors, residual_std)


def _build_equations(fixed_factors: FloatArray, penalty: float) -> LeastSquares:
    """Build the ridge regression of one side's factors, given the other side's `fixed_factors`."""
    width = fixed_factors.shape[1]
    return LeastSquares(fixed_factors, np.full(width, penalty, np.float64), PENALTY_PER_RATING, np.zeros(width))


class ResidualModel(FactorModel):
    """Factors whose product is a bias residual, in units of the residuals' standard deviation."""

    def __init__(
        self,
        train: TrainingSet,
        method: MatrixFactorisation,
        user_factors: FloatArray,
        item_factors: FloatArray,
        residual_std: float,
    ) -> None:
        super().__init__(train, user_factors, item_factors, residual_std, method.min_votes)
        self.method = method

    def predict_offsets(self, users: UserBatch, rows: IndexArray, items: IndexArray) -> tuple[FloatArray, Array]:
        return predict_biases(users, rows, items)

    def fold_in(self, users: UserBatch) -> FloatArray:
        histories = users.histories
        residuals = histories.by_user.with_values(histories.transform_ratings(subtract_baseline) / self.unit)
        user_factors = np.zeros((len(users), self.item_factors.shape[1]))
        equations = _build_equations(self.item_factors, self.method.penalty)
        return equations.solve(residuals.take(users.indices), user_factors, self.method.factors, Context())
