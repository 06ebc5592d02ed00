"""EASE: a ridge regression of each item on all the others, in closed form (Steck 2019)."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np

from cupcf_cli.config.fields import Number, Option, Range, SearchSpace
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.errors import ConfigError
from cupcf_cli.kernels.arrays import sum_by_key
from cupcf_cli.kernels.csr import CSRMatrix, create_empty_rows, stack_rows
from cupcf_cli.kernels.linalg import compute_dense_product, invert_in_place, matmul, multiply_sparse_dense
from cupcf_cli.kernels.scores import DenseScores, Scores
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray
from cupcf_cli.models.base import Capabilities, Task
from cupcf_cli.models.model import Model
from cupcf_cli.models.ranking import Ranker, compute_degrees
from cupcf_cli.models.registry import register
from cupcf_cli.models.side_features import FeatureUse, convert_from_scipy
from cupcf_cli.models.sizing import MemoryLimit, build_compact_indices, select_dtype, validate_memory
from cupcf_cli.parallel.context import Context

AUTO_PENALTY_SCALE = 5.0
"""`penalty=auto` is this times the mean number of inputs per user, each counted at the user's weight."""
MAX_FLOAT32_CONDITION = 3e4
"""A matrix whose condition number may exceed this is inverted in float64."""


@register("ease", status="S")
@dataclass(frozen=True, kw_only=True)
class Ease(Ranker):
    """A ridge regression of each item on all the others, in closed form (Steck 2019).

    XB, with P = (XᵀX + λI)⁻¹, B_ji = −P_ji / P_ii and a zero diagonal.
    It needs 4 bytes × items² of memory, which is 0.4 GB for 10,000 items, and time that grows as items³.
    With `lower`, the ratings below `positive` are inputs at that weight, but not targets. That triples the memory.
    EDLAE and DAN cost the same: P = (Xᵀ D_u^−user_power X + λI + D_i · dropout / (1 − dropout))⁻¹,
    and B_ji is multiplied by (d_j / d_i)^item_power.
    With features=use, feature_weight times the features × items matrix is stacked under X (Jeunen et al. 2020).
    """

    penalty: Annotated[
        float | None,
        Option(
            Number(0.001, 1e12),
            "L2 regularization, λ; auto depends on the density",
            none_keyword="auto",
            search_domain=Range(0.3, 10, is_relative_to_auto=True, is_coarse=True),
        ),
    ] = None
    lower: Annotated[float, Option(Number(0, 1), "Input weight of the ratings below positive")] = 0.0
    dropout: Annotated[float, Option(Number(0, 0.99), "EDLAE's dropout rate, which regularizes popular items")] = 0.0
    user_power: Annotated[float, Option(Number(0, 1), "Exponent of DAN's discount on active users")] = 0.0
    item_power: Annotated[float, Option(Number(-1, 1), "Exponent of DAN's discount on popular items")] = 0.0
    features: FeatureUse = "ignore"
    feature_weight: Annotated[
        float,
        Option(
            Number(0, 1e6),
            "With features=use, the weight α of the item features",
            search_domain=Range(0.5, 20, is_coarse=True),
        ),
    ] = 2.0
    memory: MemoryLimit = 2.0

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(
            needs_ratings=super().capabilities.needs_ratings or self.lower > 0,
            side_inputs=frozenset(["item_features"] if self.features == "use" else []),
        )

    def get_search_space(self, task: Task) -> SearchSpace:
        space = super().get_search_space(task)
        return {name: domain for name, domain in space.items() if name != "feature_weight" or self.features == "use"}

    def get_auto_values(self, train: TrainingSet) -> dict[str, float]:
        inputs = self.resolve_defaults(train).build_inputs(train.by_user.with_values(train.values))
        input_count = max(float(self._count_weighted_inputs(inputs).sum()), 1)
        return {"penalty": AUTO_PENALTY_SCALE * input_count / train.population}

    def validate_training_set(self, train: TrainingSet) -> None:
        super().validate_training_set(train)
        if self.lower and self.positive is None:
            raise ConfigError(
                f"ease's lower={self.lower:g} weights the ratings below positive, and positive=none leaves no such "
                "ratings. Remove one of the two."
            )
        problem = self.resolve_defaults(train)._build_problem(train)
        item_count = int(problem.compact_indices[-1])
        matrix_count = 3 if self.lower else 1
        required_gb = item_count**2 * np.dtype(problem.dtype).itemsize * matrix_count / 1e9
        validate_memory("ease", item_count, required_gb, self.memory, alternatives="rp3beta, graph-filter or ials")

    def fit_resolved(self, train: TrainingSet, context: Context) -> Model:
        inputs, feature_rows, compact_indices, penalty, dtype = self._build_problem(train)
        inputs = _reindex_columns(inputs, compact_indices, dtype)
        feature_rows = _reindex_columns(feature_rows, compact_indices, dtype)
        item_count = int(compact_indices[-1]) + 1
        user_degrees, item_degrees = compute_degrees(inputs, item_count)
        by_item = stack_rows([feature_rows, inputs.scale(rows=user_degrees**-self.user_power)]).transpose(item_count)

        inverse = compute_dense_product(by_item, stack_rows([feature_rows, inputs]), item_count, context)
        inverse.flat[:: item_count + 1] += (penalty + item_degrees * self.dropout / (1 - self.dropout)).astype(dtype)
        invert_in_place(inverse, context)
        diagonal = np.diag(inverse).copy()

        # The ridge solution is P·XᵀY. Each column then gets the multiple of P's column that zeroes its diagonal.
        if self.lower:
            targets = _reindex_columns(self.build_interactions(train, dtype), compact_indices, dtype)
            targets = stack_rows([feature_rows, targets])
            weights = matmul(inverse, compute_dense_product(by_item, targets, item_count, context), context)
            inverse *= np.diag(weights) / diagonal
            weights -= inverse
        else:
            weights = inverse
            weights *= -1 / diagonal
        np.fill_diagonal(weights, 0)
        if self.item_power:
            item_scales = (item_degrees**self.item_power).astype(dtype)
            weights *= item_scales[:, None]
            weights /= item_scales
        return EaseModel(train, self, weights, compact_indices)

    def build_inputs(self, ratings: CSRMatrix) -> CSRMatrix:
        """Convert rows of ratings to regression inputs: 1 for an interaction, and `lower` for any other rating."""
        if not self.lower:
            return self.binarize(ratings)
        return ratings._replace(data=np.where(ratings.data >= self.positive, 1.0, self.lower))

    def _count_weighted_inputs(self, inputs: CSRMatrix) -> FloatArray:
        """Return each user's number of inputs, times the user's weight."""
        input_counts = np.diff(inputs.indptr)
        return np.asarray(input_counts * np.maximum(input_counts, 1.0) ** -self.user_power)

    def _build_feature_rows(self, train: TrainingSet) -> CSRMatrix:
        """Build `feature_weight` times the features × items matrix, which has no rows with `features=ignore`."""
        if self.features == "ignore":
            return create_empty_rows(0)
        return convert_from_scipy(self.feature_weight * train.item_features.T.tocsr(), np.float64)

    def _build_problem(self, train: TrainingSet) -> _Problem:
        inputs = self.build_inputs(train.by_user.with_values(train.values))
        penalty = self.penalty or self.get_auto_values(train)["penalty"]
        counts_by_entry = np.repeat(self._count_weighted_inputs(inputs), np.diff(inputs.indptr))
        gram_row_sums = sum_by_key(inputs.indices, counts_by_entry, train.n_items)  # They bound XᵀX's eigenvalues.
        feature_rows = self._build_feature_rows(train)
        magnitudes = feature_rows._replace(data=np.abs(feature_rows.data))
        gram_row_sums += sum_by_key(magnitudes.indices, magnitudes.scale(magnitudes.sum_rows()).data, train.n_items)
        dtype = np.float64 if gram_row_sums.max() > MAX_FLOAT32_CONDITION * penalty else select_dtype(train)
        return _Problem(inputs, feature_rows, build_compact_indices(gram_row_sums), penalty, dtype)


class _Problem(NamedTuple):
    """The regression for one training set."""

    inputs: CSRMatrix
    feature_rows: CSRMatrix
    """Further rows of both the inputs and the targets."""
    compact_indices: IndexArray
    """Each item's row and column in B. Only the items that occur in those rows get their own, and so take memory."""
    penalty: float
    dtype: Any


class EaseModel(Model):
    """Scores users as XB. Items without training inputs or features share B's last row and column, which are 0."""

    def __init__(self, train: TrainingSet, method: Ease, weights: Array, compact_indices: IndexArray) -> None:
        super().__init__(train)
        self.method = method
        self.weights = weights
        self.compact_indices = compact_indices

    def score(self, users: UserBatch) -> Scores:
        inputs = _reindex_columns(self.method.build_inputs(users.ratings), self.compact_indices, self.weights.dtype)
        return DenseScores(multiply_sparse_dense(inputs, self.weights).take(self.compact_indices, axis=1))

    def compute_item_similarities(self, items: IndexArray) -> Scores:
        return DenseScores(self.weights[self.compact_indices[items]].take(self.compact_indices, axis=1))


def _reindex_columns(matrix: CSRMatrix, new_indices: IndexArray, dtype: Any) -> CSRMatrix:
    return CSRMatrix(matrix.indptr, new_indices.take(matrix.indices), matrix.data.astype(dtype, copy=False))
