"""Base classes for top-N rankers, which are fitted on the binary interaction matrix X."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np

from cupcf_cli.config.fields import Number, Option
from cupcf_cli.data.scale import RatingLevels
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.errors import ConfigError
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.products import count_product_additions, multiply_sparse
from cupcf_cli.kernels.scores import Scores, SparseScores
from cupcf_cli.kernels.types import FloatArray, IndexArray
from cupcf_cli.models.base import Capabilities, Method
from cupcf_cli.models.model import BLOCK_CELLS, Model
from cupcf_cli.parallel.context import Context


class _RatingOrAuto(Number):
    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        return value if value == "auto" else super().convert(value, param, ctx)


def create_positive_option(role: str) -> Option:
    """Create the option `positive`. `role` says in its help what a rating that reaches it counts as."""
    help_text = f"Minimum rating that counts as {role}; auto is the relevance threshold, and none keeps all"
    return Option(_RatingOrAuto(-1e9, 1e9), help_text, none_keyword="none")


@dataclass(frozen=True, kw_only=True)
class Ranker(Method):
    """A method that is fitted on X, the users × items matrix with a 1 for each interaction."""

    positive: Annotated[float | Literal["auto"] | None, create_positive_option("an interaction")] = "auto"

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(needs_ratings=isinstance(self.positive, float))

    def validate_training_set(self, train: TrainingSet) -> None:
        if isinstance(self.positive, float) and self.positive > train.scale.high:
            raise ConfigError(f"positive={self.positive:g} is above the rating scale, {train.scale}. Lower it.")

    def fit(self, train: TrainingSet, context: Context) -> Model:
        return self.resolve_defaults(train).fit_resolved(train, context)

    def fit_resolved(self, train: TrainingSet, context: Context) -> Model:
        """Fit the model. Subclasses override this, and can rely on `positive` being a rating or None."""
        raise NotImplementedError

    def resolve_defaults(self, train: TrainingSet) -> Self:
        """Return a copy in which `positive=auto` is replaced by the relevance threshold of `train`."""
        return replace(self, positive=infer_relevance_threshold(train)) if self.positive == "auto" else self

    def binarize(self, ratings: CSRMatrix, dtype: Any = np.float64) -> CSRMatrix:
        """Convert rows of ratings to rows of X."""
        assert self.positive != "auto", "call resolve_defaults() first"
        positives = ratings if self.positive is None else ratings.filter_entries(ratings.data >= self.positive)
        return positives._replace(data=np.ones(len(positives.indices), dtype))

    def build_interactions(self, train: TrainingSet, dtype: Any) -> CSRMatrix:
        """Build X for all training users."""
        return self.binarize(train.by_user.with_values(train.values), dtype)


def infer_relevance_threshold(train: TrainingSet) -> float | None:
    """Infer the relevance threshold from the training ratings alone: 4 on a 1 to 5 scale, and None on implicit data."""
    if train.implicit:
        return None

    def compute_threshold() -> float:
        # If all ratings are equal, rounding could lift the threshold above them.
        return min(RatingLevels.from_ratings(train.values).relevance_thresholds[-1], float(train.values.max()))

    return train.cached("relevance threshold", compute_threshold)


def compute_degrees(matrix: CSRMatrix, item_count: int) -> tuple[FloatArray, FloatArray]:
    """Count each user's and each item's interactions. The counts are at least 1, so that they are safe divisors."""
    user_degrees = np.maximum(np.diff(matrix.indptr), 1.0)
    item_degrees = np.maximum(np.bincount(matrix.indices, minlength=item_count), 1.0)
    return user_degrees, item_degrees


def estimate_blas_score_counts(users: UserBatch) -> FloatArray:
    """Implement `estimate_score_counts` for BLAS products. It understates, since BLAS is slow on small batches."""
    item_count = users.histories.n_items
    return np.full(len(users), max(min(item_count, BLOCK_CELLS / 192), item_count / 16))


class SparseItemModel(Model):
    """Scores users as XW, where W is a sparse item-item weight matrix."""

    def __init__(self, train: TrainingSet, method: Ranker, weights: CSRMatrix) -> None:
        super().__init__(train)
        self.method = method
        self.weights = weights

    def score(self, users: UserBatch) -> Scores:
        return multiply_sparse(self.method.binarize(users.ratings), self.weights, self.train.n_items)

    def estimate_score_counts(self, users: UserBatch) -> FloatArray:
        return np.minimum(count_product_additions(users.ratings, self.weights.indptr), self.train.n_items)

    def compute_item_similarities(self, items: IndexArray) -> Scores:
        return SparseScores(self.weights.take(items), self.train.n_items)
