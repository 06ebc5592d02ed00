"""Sequential rules: transition counts that decay with the gap between two items (Ludewig and Jannach 2018)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
lazy from scipy.sparse import csr_matrix

from cupcf_cli.config.fields import Integer, Number, Option, Range
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.products import count_product_additions, multiply_sparse
from cupcf_cli.kernels.scores import Scores, SparseScores
from cupcf_cli.kernels.types import FloatArray, IndexArray
from cupcf_cli.models.model import Model
from cupcf_cli.models.registry import register
from cupcf_cli.models.sequential.base import SequenceModel, SequentialRanker, count_later_steps
from cupcf_cli.parallel.context import Context

TIE_BREAK_WEIGHT = 1e-6
"""Counts are often equal, so each gains up to this much, in proportion to its item's popularity."""


@register("sequential-rules", status="S")
@dataclass(frozen=True, kw_only=True)
class SequentialRules(SequentialRanker):
    """Transition counts from the user's last item, which decay with the gap (Ludewig and Jannach 2018).

    Σ gap^−decay, over the times that i came up to `window` steps after that item. Ties go to the more popular item.
    """

    window: Annotated[int, Option(Integer(1, 1000), "Maximum gap, in steps", search_domain=Range(2, 50))] = 10
    decay: Annotated[float, Option(Number(0, 4), "Exponent of the decay with the gap", search_domain=Range(0, 2))] = 1.0

    def fit_resolved(self, train: TrainingSet, context: Context) -> Model:
        gap_weights = np.arange(1.0, self.window + 1) ** -self.decay
        return TransitionModel(train, count_transitions(train, self, gap_weights, context))


def count_transitions(
    train: TrainingSet, method: SequentialRanker, gap_weights: FloatArray, context: Context
) -> CSRMatrix:
    """Build the item-item matrix to which each pair of steps that are g apart adds `gap_weights[g - 1]`."""
    sequences = train.chronological_ratings
    later_step_counts = count_later_steps(sequences)
    target_mask = method.get_target_mask(sequences)
    shape = (train.n_items, train.n_items)
    counts = csr_matrix(shape)
    for gap_index in context.iterate_steps(len(gap_weights)):
        gap = gap_index + 1
        sources = np.flatnonzero(later_step_counts >= gap)
        sources = sources[target_mask[sources + gap]]
        item_pairs = (sequences.indices[sources], sequences.indices[sources + gap])
        counts = counts + csr_matrix((np.full(len(sources), gap_weights[gap_index]), item_pairs), shape)
    weights = counts.data + TIE_BREAK_WEIGHT * train.item.size[counts.indices] / train.item.size.max()
    return CSRMatrix(counts.indptr.astype(np.int64), counts.indices.astype(np.uint32), weights)


class TransitionModel(SequenceModel):
    """Scores a user by the row of the sparse transition matrix `weights` that belongs to their last item."""

    def __init__(self, train: TrainingSet, weights: CSRMatrix) -> None:
        super().__init__(train)
        self.weights = weights

    def score(self, users: UserBatch) -> Scores:
        return multiply_sparse(_encode_last_items(users), self.weights, self.train.n_items)

    def estimate_score_counts(self, users: UserBatch) -> FloatArray:
        return count_product_additions(_encode_last_items(users), self.weights.indptr)

    def compute_item_similarities(self, items: IndexArray) -> Scores:
        return SparseScores(self.weights.take(items), self.train.n_items)


def _encode_last_items(users: UserBatch) -> CSRMatrix:
    """Return a one-hot row for each user's last item."""
    last_steps = users.chronological_ratings.filter_entries(count_later_steps(users.chronological_ratings) == 0)
    return last_steps._replace(data=np.ones(len(last_steps.indices)))
