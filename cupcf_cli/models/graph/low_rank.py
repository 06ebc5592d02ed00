"""The truncated SVD of the interactions, and the low-rank model that the spectral rankers build from it."""

import numpy as np

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.linalg import compute_top_eigenpairs, multiply_sparse_dense, zero_small_entries
from cupcf_cli.kernels.products import multiply_into_dense
from cupcf_cli.kernels.scores import DenseScores, Scores
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray
from cupcf_cli.models.model import Model
from cupcf_cli.models.ranking import Ranker, compute_degrees, estimate_blas_score_counts
from cupcf_cli.models.sizing import select_dtype
from cupcf_cli.parallel.context import Context

NODES_PER_AUTO_FACTOR = 60
"""`factors=auto` gives one factor per this many users or items, whichever are fewer."""
MAX_AUTO_FACTORS = 256
MIN_ITEM_NORM = 1e-6
"""An item's row of the eigenvectors is solver error if its norm is below this."""
MIN_COSINE = frozendict(float64=1e-9, float32=1e-5)
"""The dot product of user and item factors is rounding error if their cosine is smaller in magnitude than this."""


def choose_factor_count(train: TrainingSet) -> int:
    """Resolve `factors=auto`."""
    node_count = min(train.population, train.catalogue_size)
    return int(np.clip(node_count // NODES_PER_AUTO_FACTOR, 2, MAX_AUTO_FACTORS))


def compute_item_eigenpairs(
    matrix: CSRMatrix, train: TrainingSet, count: int, seed: int, context: Context, tolerance: float
) -> tuple[Array, Array]:
    """Compute the leading eigenpairs of matrixᵀ · matrix, with exact zeros for items that no eigenvector covers."""
    known_rows = matrix.take(np.flatnonzero(train.user.size))  # Empty rows would shift the random initialization.
    eigenvalues, eigenvectors = compute_top_eigenpairs(known_rows, train.n_items, count, seed, context, tolerance)
    eigenvectors[np.linalg.norm(eigenvectors, axis=1) < MIN_ITEM_NORM] = 0
    return eigenvalues, eigenvectors


def build_normalized_interactions(method: Ranker, train: TrainingSet) -> tuple[CSRMatrix, FloatArray]:
    """Return D_u^−½ X D_i^−½, whose singular values are at most 1, and the item degrees."""
    interactions = method.build_interactions(train, select_dtype(train))
    user_degrees, item_degrees = compute_degrees(interactions, train.n_items)
    return interactions.scale(rows=user_degrees**-0.5, columns=item_degrees**-0.5), item_degrees


class LowRankModel(Model):
    """Scores users as XW, where W is `encoder` · `decoder`ᵀ, plus a sparse item `graph` if there is one."""

    def __init__(
        self, train: TrainingSet, method: Ranker, encoder: Array, decoder: Array, graph: CSRMatrix | None = None
    ) -> None:
        super().__init__(train)
        self.method = method
        self.encoder = encoder
        self.decoder = decoder
        self.graph = graph
        self.noise_thresholds = MIN_COSINE[decoder.dtype.name] * np.linalg.norm(decoder, axis=1)

    def score(self, users: UserBatch) -> Scores:
        return DenseScores(self.apply_weights(self.method.binarize(users.ratings, self.encoder.dtype)))

    def estimate_score_counts(self, users: UserBatch) -> FloatArray:
        return estimate_blas_score_counts(users)

    def compute_item_similarities(self, items: IndexArray) -> Scores:
        one_hot_rows = CSRMatrix(np.arange(len(items) + 1), items, np.ones(len(items), self.encoder.dtype))
        return DenseScores(self.apply_weights(one_hot_rows))

    def apply_weights(self, rows: CSRMatrix) -> Array:
        """Compute rows · W. A low-rank term that is 0 in exact arithmetic is exactly 0."""
        user_factors = multiply_sparse_dense(rows, self.encoder)
        scores: Array = user_factors @ self.decoder.T
        zero_small_entries(scores, np.linalg.norm(user_factors, axis=1), self.noise_thresholds)
        if self.graph is not None:
            multiply_into_dense(rows, self.graph, scores, True)
        return scores
