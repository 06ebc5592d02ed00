"""SVD++: biased matrix factorization with implicit feedback, by stochastic gradient descent (Koren 2008)."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np

from cupcf_cli.config.fields import SEED, Integer, Number, Option, Range
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.errors import DivergenceError
from cupcf_cli.kernels.arrays import group_by_key
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.jit import kernel, subroutine
from cupcf_cli.kernels.scores import Scores
from cupcf_cli.kernels.simd import add_in_place, broadcast_scalar, get_lane_count, load, store, sum_lanes
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray, IntArray
from cupcf_cli.models.baselines.means import count_rater_votes
from cupcf_cli.models.factorization.factor_model import FactorModel, compute_star_unit, expand_factors
from cupcf_cli.models.factorization.products import compute_factor_cosines
from cupcf_cli.models.iterative import (
    Epochs,
    IterativeMethod,
    ModelFactory,
)
from cupcf_cli.models.model import Model
from cupcf_cli.models.rating import RatingMethod
from cupcf_cli.models.registry import register
from cupcf_cli.parallel.context import Context

INITIAL_STD = 0.03
"""The standard deviation of the initial q_i. The other parameters start at 0, as those of a folded-in user do."""
MAX_PARAMETER = 1e6
"""A larger parameter means that SGD has diverged."""


@register("svdpp", status="S")
@dataclass(frozen=True, kw_only=True)
class SVDPlusPlus(IterativeMethod, RatingMethod):
    """SVD++: matrix factorization that also learns from which items a user rated, fitted by SGD (Koren 2008).

    μ + b_u + b_i + q_i·(p_u + Σ_{j in I_u} y_j / √|I_u|), in units of span/4. An epoch visits the users in random
    order. For each of their ratings it takes a gradient step on
    ½ error² + ½ penalty · (b_u² + b_i² + |p_u|² + |q_i|² + Σ_{j in I_u} |y_j|²).
    """

    factors: Annotated[int, Option(Integer(1, 1000), "Number of latent factors", search_domain=Range(8, 128))] = 20
    penalty: Annotated[float, Option(Number(0, 1), "L2 regularization per step", search_domain=Range(0.005, 0.2))] = (
        0.02
    )
    learning_rate: Annotated[
        float, Option(Number(0, 1, min_open=True), "Learning rate", search_domain=Range(0.002, 0.03))
    ] = 0.007
    epochs: Epochs = 20
    seed: Annotated[int, Option(SEED, "Seed of the initialization and the order of the ratings")] = 42

    def iterate_epochs(self, train: TrainingSet, context: Context) -> Iterator[ModelFactory]:
        trainer = SVDPlusPlusTrainer(self, train)
        for epoch in itertools.count(1):
            trainer.train_epoch()
            yield partial(trainer.build_model, epoch)


class UserParameters(NamedTuple):
    """The p_u and the b_u."""

    factors: FloatArray
    biases: FloatArray

    @classmethod
    def allocate(cls, user_count: int, width: int) -> UserParameters:
        """Create zeros for `user_count` users."""
        return cls(np.zeros((user_count, width)), np.zeros(user_count))


class ItemParameters(NamedTuple):
    """The q_i, the y_j and the b_i."""

    factors: FloatArray
    implicit_factors: FloatArray
    biases: FloatArray


class SVDPlusPlusTrainer:
    """The state of SGD between two epochs."""

    def __init__(self, method: SVDPlusPlus, train: TrainingSet) -> None:
        self._method = method
        self._train = train
        self._rng = np.random.default_rng(method.seed)
        initial_factors = self._rng.normal(0, INITIAL_STD, (train.catalogue_size, method.factors))
        item_factors = expand_factors(initial_factors, train.item.size)
        self._items = ItemParameters(item_factors, np.zeros_like(item_factors), np.zeros(train.n_items))
        self._users = UserParameters.allocate(train.n_users, item_factors.shape[1])

        # Item indices often follow popularity or release date, so each user's ratings are shuffled.
        permutation = self._rng.permutation(len(train.values))
        user_grouping, indptr = group_by_key(train.users.take(permutation), train.n_users)
        order = permutation.take(user_grouping)
        self._ratings = _normalize_ratings(CSRMatrix(indptr, train.items.take(order), train.values.take(order)), train)

    def train_epoch(self) -> None:
        """Take one SGD step for each training rating."""
        method = self._method
        user_order = self._rng.permutation(np.flatnonzero(self._train.user.size))
        _run_epoch(self._ratings, user_order, self._users, self._items, method.learning_rate, method.penalty, True)

    def build_model(self, epoch_count: int) -> Model:
        """Build a model from the current parameters, which folds users in with `epoch_count` epochs."""
        if not all((abs(array) < MAX_PARAMETER).all() for array in (*self._users, *self._items)):
            raise DivergenceError(f"svdpp diverged at learning_rate={self._method.learning_rate:g}. Lower it.")
        user_vectors = _build_user_vectors(self._ratings, self._users, self._items)
        return SVDPlusPlusModel(self._train, replace(self._method, epochs=epoch_count), user_vectors, self._items)


class SVDPlusPlusModel(FactorModel):
    """Its factors are (p_u + Σ y_j / √|I_u|, b_u, 1) and (q_i, 1, b_i), so that their product includes the biases."""

    def __init__(self, train: TrainingSet, method: SVDPlusPlus, user_vectors: FloatArray, items: ItemParameters):
        item_vectors = _append_bias_columns(items.factors, 1, items.biases)
        super().__init__(train, user_vectors, item_vectors, compute_star_unit(train.scale), method.min_votes)
        self.method = method
        self.items = items

    def predict_offsets(self, users: UserBatch, rows: IndexArray, items: IndexArray) -> tuple[FloatArray, Array]:
        votes = count_rater_votes(users, rows, items)
        return np.broadcast_to(self.train.mean, votes.shape), votes

    def fold_in(self, users: UserBatch) -> FloatArray:
        method = self.method
        ratings = _normalize_ratings(users.ratings, self.train)
        parameters = UserParameters.allocate(len(users), self.items.factors.shape[1])
        user_order = np.flatnonzero(users.history_sizes)
        for _ in range(method.total_epochs):
            _run_epoch(ratings, user_order, parameters, self.items, method.learning_rate, method.penalty, False)
        return _build_user_vectors(ratings, parameters, self.items)

    def compute_item_similarities(self, items: IndexArray) -> Scores:
        return compute_factor_cosines(self.items.factors, items)


def _normalize_ratings(ratings: CSRMatrix, train: TrainingSet) -> CSRMatrix:
    return ratings._replace(data=(ratings.data - train.mean) / compute_star_unit(train.scale))


def _append_bias_columns(factors: FloatArray, first: FloatArray | float, second: FloatArray | float) -> FloatArray:
    columns = np.zeros((len(factors), get_lane_count(factors)))
    columns[:, 0] = first
    columns[:, 1] = second
    return np.hstack([factors, columns])


def _build_user_vectors(ratings: CSRMatrix, users: UserParameters, items: ItemParameters) -> FloatArray:
    return _append_bias_columns(users.factors + _compute_implicit_terms(ratings, items), users.biases, 1)


@subroutine
def _write_implicit_term(ratings: CSRMatrix, user: int, implicit_factors: FloatArray, out: FloatArray) -> None:
    """Write Σ y_j / √|I_u| to `out`."""
    width = len(out)
    out[:] = 0
    weight = broadcast_scalar(1 / np.sqrt(max(ratings.indptr[user + 1] - ratings.indptr[user], 1)))
    for entry in range(ratings.indptr[user], ratings.indptr[user + 1]):
        j_start = np.int64(ratings.indices[entry]) * width
        for offset in range(0, width, get_lane_count(out)):
            add_in_place(out, offset, weight * load(implicit_factors, j_start + offset))


@kernel
def _compute_implicit_terms(ratings: CSRMatrix, items: ItemParameters) -> FloatArray:
    terms = np.empty((len(ratings.indptr) - 1, items.factors.shape[1]))
    for user in range(len(terms)):
        _write_implicit_term(ratings, user, items.implicit_factors, terms[user])
    return terms


@kernel
def _run_epoch(
    ratings: CSRMatrix,
    user_order: IntArray,
    users: UserParameters,
    items: ItemParameters,
    learning_rate: float,
    penalty: float,
    updates_items: bool,
) -> None:
    """Take one SGD step for each rating of the users in `user_order`, none of whom may have an empty row.

    A step applies the same affine map to every y_j of the user. So the steps update only z = Σ y_j / √|I_u|, and the
    y_j get the composed map after the user's last rating. That is exact, and costs O(|I_u|) instead of O(|I_u|²).
    """
    user_factors, user_biases = users
    item_factors, implicit_factors, item_biases = items
    width = item_factors.shape[1]
    lane_count = get_lane_count(item_factors)
    decay = 1 - learning_rate * penalty
    decay_vector = broadcast_scalar(decay)
    z = np.empty(width)
    for user in user_order:
        start = ratings.indptr[user]
        stop = ratings.indptr[user + 1]
        u_start = user * width
        _write_implicit_term(ratings, user, implicit_factors, z)
        initial_z = z.copy()
        total_decay = 1.0
        for entry in range(start, stop):
            item = ratings.indices[entry]
            i_start = np.int64(item) * width
            sums = broadcast_scalar(0.0)
            for offset in range(0, width, lane_count):
                user_vector = load(user_factors, u_start + offset) + load(z, offset)
                sums = sums + load(item_factors, i_start + offset) * user_vector
            step = learning_rate * (ratings.data[entry] - user_biases[user] - item_biases[item] - sum_lanes(sums))

            step_vector = broadcast_scalar(step)
            for offset in range(0, width, lane_count):
                p_u = load(user_factors, u_start + offset)
                q_i = load(item_factors, i_start + offset)
                store(user_factors, u_start + offset, decay_vector * p_u + step_vector * q_i)
                if updates_items:
                    z_u = load(z, offset)
                    store(item_factors, i_start + offset, decay_vector * q_i + step_vector * (p_u + z_u))
                    store(z, offset, decay_vector * z_u + step_vector * q_i)
            user_biases[user] = decay * user_biases[user] + step
            if updates_items:
                item_biases[item] = decay * item_biases[item] + step
            total_decay *= decay

        if updates_items:
            shift = (z - total_decay * initial_z) / np.sqrt(stop - start)
            for entry in range(start, stop):
                j_start = np.int64(ratings.indices[entry]) * width
                for offset in range(0, width, lane_count):
                    y_j = load(implicit_factors, j_start + offset)
                    store(implicit_factors, j_start + offset, broadcast_scalar(total_decay) * y_j + load(shift, offset))
