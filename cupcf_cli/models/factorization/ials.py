"""iALS: implicit alternating least squares, with the loss and the regularization of Rendle et al. 2022."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np

from cupcf_cli.config.fields import SEED, Integer, Number, Option, Range
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.least_squares import LeastSquares, compute_padded_width
from cupcf_cli.kernels.linalg import matmul, matmul_transposed
from cupcf_cli.kernels.scores import DenseScores, Scores
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray
from cupcf_cli.models.factorization.products import compute_factor_cosines
from cupcf_cli.models.iterative import (
    Epochs,
    IterativeMethod,
    ModelFactory,
)
from cupcf_cli.models.model import Model
from cupcf_cli.models.ranking import Ranker, estimate_blas_score_counts
from cupcf_cli.models.registry import register
from cupcf_cli.models.sizing import select_dtype
from cupcf_cli.parallel.context import Context

TRAINING_CG_STEPS = 2
"""Conjugate-gradient steps per row and epoch, warm-started from the previous epoch's solution."""
FOLD_IN_CG_STEPS = 5
AUTO_PENALTY_SCALE = 2.5
"""`penalty=auto` is this times √interactions / (users · items)^¾."""
AUTO_UNOBSERVED_SCALE = 50
"""`unobserved=auto` is this times the density, up to a limit, so that many zeros do not outweigh few ones."""
MAX_AUTO_UNOBSERVED = 0.3


@register("ials", status="S")
@dataclass(frozen=True, kw_only=True)
class ImplicitALS(IterativeMethod, Ranker):
    """Matrix factorization of implicit feedback, by alternating least squares (Rendle et al. 2022).

    p_u·q_i, where p and q minimize Σ_X (p_u·q_i − 1)² + unobserved · Σ_all (p_u·q_i)² + Σ_u λ_u|p_u|² + Σ_i λ_i|q_i|²,
    with λ_u = penalty · (d_u + unobserved · items), and λ_i likewise.
    """

    factors: Annotated[int, Option(Integer(1, 2048), "Number of latent factors", search_domain=Range(32, 300))] = 64
    penalty: Annotated[
        float | None,
        Option(
            Number(1e-9, 1e9),
            "L2 regularization of the factors; auto depends on the density",
            none_keyword="auto",
            search_domain=Range(1, 10, is_relative_to_auto=True),
        ),
    ] = None
    unobserved: Annotated[
        float | None,
        Option(
            Number(1e-6, 1e3),
            "Weight of the unobserved pairs in the loss; auto depends on the density",
            none_keyword="auto",
            search_domain=Range(0.1, 1.2, is_relative_to_auto=True),
        ),
    ] = None
    epochs: Epochs = 10
    seed: Annotated[int, Option(SEED, "Seed of the initialization")] = 42

    def get_auto_values(self, train: TrainingSet) -> dict[str, float]:
        interactions = self.resolve_defaults(train).build_interactions(train, np.float32)
        interaction_count = max(len(interactions.indices), 1)
        pair_count = train.population * train.catalogue_size
        return {
            "penalty": AUTO_PENALTY_SCALE * np.sqrt(interaction_count) / pair_count**0.75,
            "unobserved": min(AUTO_UNOBSERVED_SCALE * interaction_count / pair_count, MAX_AUTO_UNOBSERVED),
        }

    def iterate_epochs(self, train: TrainingSet, context: Context) -> Iterator[ModelFactory]:
        method = self.resolve_defaults(train)
        dtype = select_dtype(train)
        by_user = method.build_interactions(train, dtype)
        by_item = by_user.transpose(train.n_items)
        auto_values = self.get_auto_values(train)
        loss = Loss(self.factors, self.penalty or auto_values["penalty"], self.unobserved or auto_values["unobserved"])

        width = compute_padded_width(self.factors, dtype)
        user_factors = np.zeros((train.n_users, width), dtype)
        item_factors = np.zeros((train.n_items, width), dtype)
        noise = np.random.default_rng(self.seed).standard_normal((train.catalogue_size, self.factors), np.float32)
        item_factors[train.item.size > 0, : self.factors] = noise * (0.1 / np.sqrt(self.factors))

        fixed_items = FixedFactors(item_factors, train.catalogue_size, loss, context)
        while True:
            user_factors = fixed_items.update_other_side(by_user, user_factors, context)
            fixed_users = FixedFactors(user_factors, train.population, loss, context)
            item_factors = fixed_users.update_other_side(by_item, fixed_items.factors, context)
            user_factors = fixed_users.factors  # Both sides must be in the same basis.
            fixed_items = FixedFactors(item_factors, train.catalogue_size, loss, context)
            yield partial(ImplicitALSModel, train, method, fixed_items)


class Loss(NamedTuple):
    """The hyperparameters of the loss, with each `auto` resolved."""

    factor_count: int
    penalty: float
    unobserved: float


class FixedFactors:
    """One side's factors, and the least-squares equations that they define for the other side.

    The factors are rotated so that their Gram matrix is diagonal, which changes no score. The sum over all unobserved
    pairs then costs one multiplication per factor, and is a good preconditioner too.
    """

    def __init__(self, factors: Array, known_row_count: int, loss: Loss, context: Context) -> None:
        unpadded = slice(loss.factor_count)
        spectrum = np.linalg.eigh(matmul_transposed(factors, factors, context)[unpadded, unpadded])
        self._rotation = np.eye(factors.shape[1], dtype=factors.dtype)
        self._rotation[unpadded, unpadded] = spectrum.eigenvectors
        self.factors = matmul(factors, self._rotation, context)
        self.nbytes = self.factors.nbytes

        eigenvalues = np.zeros(factors.shape[1])
        eigenvalues[unpadded] = np.maximum(spectrum.eigenvalues, 0)
        diagonal = (loss.unobserved * (eigenvalues + loss.penalty * known_row_count)).astype(factors.dtype)
        mean_square = (eigenvalues / known_row_count).astype(factors.dtype)
        self.equations = LeastSquares(self.factors, diagonal, float(loss.penalty), mean_square)

    def update_other_side(self, interactions: CSRMatrix, other_factors: Array, context: Context) -> Array:
        """Return `other_factors`, rotated into this basis and moved toward the best fit to `interactions`."""
        rotated_factors = matmul(other_factors, self._rotation, context)
        return self.equations.solve(interactions, rotated_factors, TRAINING_CG_STEPS, context)


class ImplicitALSModel(Model):
    """Holds only item factors. Every user is folded in from their history, so known and new users are alike."""

    def __init__(self, train: TrainingSet, method: ImplicitALS, items: FixedFactors) -> None:
        super().__init__(train)
        self.method = method
        self.items = items

    def score(self, users: UserBatch) -> Scores:
        item_factors = self.items.factors
        user_factors = np.zeros((len(users), item_factors.shape[1]), item_factors.dtype)
        histories = self.method.binarize(users.ratings, item_factors.dtype)
        self.items.equations.solve(histories, user_factors, FOLD_IN_CG_STEPS, Context())
        return DenseScores(user_factors @ item_factors.T)

    def estimate_score_counts(self, users: UserBatch) -> FloatArray:
        return estimate_blas_score_counts(users)

    def compute_item_similarities(self, items: IndexArray) -> Scores:
        return compute_factor_cosines(self.items.factors, items)
