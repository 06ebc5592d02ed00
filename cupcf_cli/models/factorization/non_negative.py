"""Non-negative matrix factorization of the observed ratings, by multiplicative updates (Luo et al. 2014)."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import numpy as np

from cupcf_cli.config.fields import SEED, Integer, Number, Option, Range
from cupcf_cli.data.scale import Scale
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.jit import kernel
from cupcf_cli.kernels.simd import add_in_place, broadcast_scalar, get_lane_count, load, sum_lanes
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray
from cupcf_cli.models.baselines.means import predict_biases
from cupcf_cli.models.factorization.factor_model import FactorModel, compute_star_unit, expand_factors
from cupcf_cli.models.iterative import (
    Epochs,
    IterativeMethod,
    ModelFactory,
)
from cupcf_cli.models.model import Model
from cupcf_cli.models.rating import RatingMethod
from cupcf_cli.models.registry import register
from cupcf_cli.parallel.context import Context


@register("non-negative-mf", status="S")
@dataclass(frozen=True, kw_only=True)
class NonNegativeMF(IterativeMethod, RatingMethod):
    """Non-negative matrix factorization (NMF), by multiplicative updates (Luo et al. 2014).

    p_u·q_i, with the rating scale mapped onto 1 to 5. An epoch multiplies each p_uf by
    Σ_i q_if · r_ui / (Σ_i q_if · p_u·q_i + penalty · |I_u| · p_uf), and then updates each q_if likewise.
    An unknown user or item gets the prediction of bias.
    """

    factors: Annotated[int, Option(Integer(1, 1000), "Number of latent factors", search_domain=Range(4, 64))] = 15
    penalty: Annotated[
        float, Option(Number(0, 1000), "L2 regularization per rating", search_domain=Range(0.02, 0.3))
    ] = 0.12
    epochs: Epochs = 50
    seed: Annotated[int, Option(SEED, "Seed of the initialization")] = 42

    def iterate_epochs(self, train: TrainingSet, context: Context) -> Iterator[ModelFactory]:
        trainer = NonNegativeTrainer(self, train)
        for epoch in itertools.count(1):
            trainer.train_epoch()
            yield partial(trainer.build_model, epoch)


class NonNegativeTrainer:
    """The factors between two epochs."""

    def __init__(self, method: NonNegativeMF, train: TrainingSet) -> None:
        self._method = method
        self._train = train
        self._by_user = _convert_to_stars(train.by_user.with_values(train.values), train.scale)
        self._by_item = train.by_item.with_values(self._by_user.data.take(train.rating_indices_by_item))
        rng = np.random.default_rng(method.seed)
        self._user_factors = expand_factors(rng.random((train.population, method.factors)), train.user.size)
        self._item_factors = expand_factors(rng.random((train.catalogue_size, method.factors)), train.item.size)

    def train_epoch(self) -> None:
        """Update the users and then the items. Updating both from the same predictions would oscillate."""
        _update_factors(self._by_user, self._user_factors, self._item_factors, self._method.penalty)
        _update_factors(self._by_item, self._item_factors, self._user_factors, self._method.penalty)

    def build_model(self, epoch_count: int) -> Model:
        """Build a model from the current factors, which folds users in with `epoch_count` epochs."""
        method = replace(self._method, epochs=epoch_count)
        return NonNegativeModel(self._train, method, self._user_factors, self._item_factors)


class NonNegativeModel(FactorModel):
    """Non-negative factors, whose product is a rating from 1 to 5 stars."""

    def __init__(
        self, train: TrainingSet, method: NonNegativeMF, user_factors: FloatArray, item_factors: FloatArray
    ) -> None:
        super().__init__(train, user_factors, item_factors, compute_star_unit(train.scale), method.min_votes)
        self.method = method

    def predict_offsets(self, users: UserBatch, rows: IndexArray, items: IndexArray) -> tuple[FloatArray, Array]:
        """Return the rating of zero stars, or a fallback where the user's or the item's factors are all 0."""
        baselines, votes = predict_biases(users, rows, items)
        has_factors = np.diff(self._select_known_items(users).indptr) > 0
        votes = votes * has_factors.take(rows)
        return np.where(votes > 0, self.train.scale.low - self.unit, baselines), votes

    def fold_in(self, users: UserBatch) -> FloatArray:
        ratings = _convert_to_stars(self._select_known_items(users), self.train.scale)
        mean_factors = self.user_factors.sum(axis=0) / self.train.population
        user_factors = np.tile(mean_factors, (len(users), 1))
        for _ in range(self.method.total_epochs):
            _update_factors(ratings, user_factors, self.item_factors, self.method.penalty)
        return user_factors

    def _select_known_items(self, users: UserBatch) -> CSRMatrix:
        """Return the users' ratings of the items that have factors."""
        return users.ratings.filter_entries(self.train.item.size.take(users.ratings.indices) > 0)


def _convert_to_stars(ratings: CSRMatrix, scale: Scale) -> CSRMatrix:
    """Map `scale` onto 1 to 5. A new user's rating can be below `scale`, and must not become negative."""
    return ratings._replace(data=np.maximum(1 + (ratings.data - scale.low) / compute_star_unit(scale), 0))


@kernel
def _update_factors(ratings: CSRMatrix, factors: FloatArray, fixed_factors: FloatArray, penalty: float) -> None:
    """Apply one multiplicative update to each row of `factors`. A row without ratings becomes 0."""
    width = factors.shape[1]
    lane_count = get_lane_count(factors)
    numerators = np.empty(width)
    denominators = np.empty(width)
    for row in range(len(factors)):
        start = ratings.indptr[row]
        stop = ratings.indptr[row + 1]
        for factor in range(width):
            numerators[factor] = 0
            denominators[factor] = penalty * (stop - start) * factors[row, factor]
        for entry in range(start, stop):
            fixed_start = np.int64(ratings.indices[entry]) * width
            sums = broadcast_scalar(0.0)
            for offset in range(0, width, lane_count):
                sums = sums + load(factors, row * width + offset) * load(fixed_factors, fixed_start + offset)
            rating = broadcast_scalar(ratings.data[entry])
            prediction = broadcast_scalar(sum_lanes(sums))
            for offset in range(0, width, lane_count):
                segment = load(fixed_factors, fixed_start + offset)
                add_in_place(numerators, offset, rating * segment)
                add_in_place(denominators, offset, prediction * segment)
        for factor in range(width):
            factors[row, factor] *= numerators[factor] / max(denominators[factor], 1e-100)
