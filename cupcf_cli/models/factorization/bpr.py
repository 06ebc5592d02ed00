"""BPR-MF: matrix factorization with the Bayesian personalized ranking loss (Rendle et al. 2009)."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from cupcf_cli.config.fields import SEED, Integer, Number, Option, Range
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.errors import DivergenceError
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.jit import kernel
from cupcf_cli.kernels.least_squares import compute_padded_width
from cupcf_cli.kernels.logistic import compute_logistic_tail
from cupcf_cli.kernels.scores import DenseScores, Scores
from cupcf_cli.kernels.simd import broadcast_scalar, get_lane_count, load, store, sum_lanes
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray, IntArray
from cupcf_cli.models.factorization.products import compute_factor_cosines
from cupcf_cli.models.iterative import (
    EarlyStoppingEpochs,
    Epochs,
    IterativeMethod,
    MaxEpochs,
    ModelFactory,
    ScheduleEpochs,
    ValidationInterval,
)
from cupcf_cli.models.model import Model
from cupcf_cli.models.ranking import Ranker, estimate_blas_score_counts
from cupcf_cli.models.registry import register
from cupcf_cli.models.sizing import select_dtype
from cupcf_cli.parallel.context import Context

INITIAL_STD = 0.03
"""The standard deviation of the initial item factors. User factors start at 0."""
FOLD_IN_EPOCHS = 10
"""The epochs that fit a user's factors at inference, with the item parameters fixed."""


@register("bpr", status="S")
@dataclass(frozen=True, kw_only=True)
class BPR(IterativeMethod, Ranker):
    """Matrix factorization with a pairwise ranking loss, fitted by SGD (Rendle et al. 2009).

    s_ui = p_u·q_i + b_i. An epoch visits the users in random order, and samples a negative j for each of their items i.
    Unless they have j too, it takes a gradient step on
    ln σ(s_ui − s_uj) − ½ penalty · (|p_u|² + |q_i|² + |q_j|² + b_i² + b_j²). The learning rate decays linearly
    over schedule_epochs.
    """

    factors: Annotated[int, Option(Integer(1, 2048), "Number of latent factors", search_domain=Range(16, 256))] = 64
    penalty: Annotated[float, Option(Number(0, 1), "L2 regularization per step", search_domain=Range(0.003, 0.05))] = (
        0.015
    )
    learning_rate: Annotated[
        float, Option(Number(0, 1, min_open=True), "Initial learning rate", search_domain=Range(0.05, 0.4))
    ] = 0.2
    epochs: Epochs = 40
    schedule_epochs: ScheduleEpochs = None
    max_epochs: MaxEpochs = 100
    early_stopping_epochs: EarlyStoppingEpochs = 50
    validation_interval: ValidationInterval = 5
    seed: Annotated[int, Option(SEED, "Seed of the initialization and the sampling")] = 42

    def iterate_epochs(self, train: TrainingSet, context: Context) -> Iterator[ModelFactory]:
        method = self.resolve_defaults(train)
        dtype = select_dtype(train)
        interactions = method.build_interactions(train, dtype)
        # Users and items without training ratings consume no random numbers, so they do not affect the others.
        known_users = np.flatnonzero(train.user.size)
        known_items = np.flatnonzero(train.item.size).astype(np.uint32)

        rng = np.random.default_rng(self.seed)
        width = compute_padded_width(self.factors, dtype)
        user_factors = np.zeros((train.n_users, width), dtype)
        items = ItemParameters(np.zeros((train.n_items, width), dtype), np.zeros(train.n_items, dtype))
        items.factors[known_items, : self.factors] = rng.normal(0, INITIAL_STD, (len(known_items), self.factors))

        def build_model() -> Model:
            if not (abs(items.factors) < 1e6).all():
                raise DivergenceError(f"bpr diverged at learning_rate={self.learning_rate:g}. Lower it.")
            fold_in_rng = copy.deepcopy(rng)  # Later epochs must not depend on whether a model was built.
            fold_in_negatives = np.zeros((FOLD_IN_EPOCHS, train.n_items), np.uint32)
            fold_in_negatives[:, known_items] = fold_in_rng.choice(known_items, (FOLD_IN_EPOCHS, len(known_items)))
            return BPRModel(train, method, items, fold_in_negatives)

        for epoch in range(self.total_epochs):
            user_order = rng.permutation(known_users)
            negatives = rng.choice(known_items, len(interactions.indices))
            learning_rate = self.learning_rate * (1 - epoch / self.total_epochs)
            _run_epoch(interactions, user_order, negatives, user_factors, items, learning_rate, self.penalty, True)
            yield build_model


class ItemParameters(NamedTuple):
    """The q_i and the b_i."""

    factors: Array
    biases: Array


class BPRModel(Model):
    """Holds only item parameters. Every user is folded in from their history, so known and new users are alike.

    Attributes:
        negatives: The negative of each item in each fold-in epoch. All users share them, so a user's scores do not
            depend on the rest of the batch.
    """

    def __init__(self, train: TrainingSet, method: BPR, items: ItemParameters, negatives: IndexArray) -> None:
        super().__init__(train)
        self.method = method
        self.items = items
        self.negatives = negatives

    def score(self, users: UserBatch) -> Scores:
        method = self.method
        item_factors, item_biases = self.items
        histories = method.binarize(users.ratings, item_factors.dtype)
        user_order = np.arange(len(users))
        user_factors = np.zeros((len(users), item_factors.shape[1]), item_factors.dtype)
        for epoch in range(FOLD_IN_EPOCHS):
            negatives = self.negatives[epoch].take(histories.indices)
            learning_rate = method.learning_rate * (1 - epoch / FOLD_IN_EPOCHS)
            _run_epoch(histories, user_order, negatives, user_factors, self.items, learning_rate, method.penalty, False)

        scores = user_factors @ item_factors.T
        has_history = np.diff(histories.indptr) > 0  # A user without interactions gets no scores.
        np.add(scores, item_biases, out=scores, where=has_history[:, None])
        return DenseScores(scores)

    def estimate_score_counts(self, users: UserBatch) -> FloatArray:
        return estimate_blas_score_counts(users)

    def compute_item_similarities(self, items: IndexArray) -> Scores:
        return compute_factor_cosines(self.items.factors, items)


@kernel
def _run_epoch(
    interactions: CSRMatrix,
    user_order: IntArray,
    negatives: IndexArray,
    user_factors: Array,
    items: ItemParameters,
    learning_rate: float,
    penalty: float,
    updates_items: bool,
) -> None:
    """Take one SGD step for each entry of `interactions`, against the same entry of `negatives`."""
    item_factors, biases = items
    width = item_factors.shape[1]
    scalar = item_factors.dtype.type
    last_user_by_item = np.full(len(biases), -1)
    decay = 1 - learning_rate * penalty
    decay_vector = broadcast_scalar(scalar(decay))
    for user in user_order:
        for entry in range(interactions.indptr[user], interactions.indptr[user + 1]):
            last_user_by_item[interactions.indices[entry]] = user
        for entry in range(interactions.indptr[user], interactions.indptr[user + 1]):
            positive = interactions.indices[entry]
            negative = negatives[entry]
            if last_user_by_item[negative] == user:
                continue
            u_start = user * width
            i_start = np.int64(positive) * width
            j_start = np.int64(negative) * width

            sums = broadcast_scalar(scalar(0))
            for offset in range(0, width, get_lane_count(item_factors)):
                difference = load(item_factors, i_start + offset) - load(item_factors, j_start + offset)
                sums = sums + load(user_factors, u_start + offset) * difference
            x_uij = np.float64(sum_lanes(sums) + biases[positive] - biases[negative])
            step = learning_rate * (0.5 + np.copysign(0.5 - compute_logistic_tail(x_uij), -x_uij))  # rate · σ(−x_uij)

            step_vector = broadcast_scalar(scalar(step))
            for offset in range(0, width, get_lane_count(item_factors)):
                p_u = load(user_factors, u_start + offset)
                q_i = load(item_factors, i_start + offset)
                q_j = load(item_factors, j_start + offset)
                store(user_factors, u_start + offset, decay_vector * p_u + step_vector * (q_i - q_j))
                if updates_items:
                    store(item_factors, i_start + offset, decay_vector * q_i + step_vector * p_u)
                    store(item_factors, j_start + offset, decay_vector * q_j - step_vector * p_u)
            if updates_items:
                biases[positive] = decay * biases[positive] + step
                biases[negative] = decay * biases[negative] - step
