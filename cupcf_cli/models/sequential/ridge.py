"""A ridge regression of the next item on the recent ones: TALE (Park et al. 2025), with steps instead of times."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from cupcf_cli.config.fields import Integer, Number, Option, Range
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.arrays import partition_by_size
from cupcf_cli.kernels.csr import CSRMatrix, build_indptr
from cupcf_cli.kernels.linalg import BLOCK_SIZE, invert_in_place, multiply_sparse_dense
from cupcf_cli.kernels.scores import DenseScores, Scores
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray
from cupcf_cli.kernels.windows import add_window_cooccurrences
from cupcf_cli.models.model import Model
from cupcf_cli.models.registry import register
from cupcf_cli.models.sequential.base import SequenceModel, SequentialRanker, count_later_steps
from cupcf_cli.models.sizing import MemoryLimit, build_compact_indices, select_dtype, validate_memory
from cupcf_cli.parallel.context import Context

INPUT_WINDOW = 100
"""The number of most recent items that are inputs."""
TARGET_WINDOW = 10
"""The number of following items that are targets."""
MAX_TWO_BLOCK_ITEMS = 4000
"""`blocks=auto` is 2 up to this many items. The second block makes fitting about eight times as slow."""
MAX_SPARSE_DENSITY = 0.08
"""Below this density, a sparse product is faster than BLAS."""


@register("next-ridge", status="S")
@dataclass(frozen=True, kw_only=True)
class NextRidge(SequentialRanker):
    """A ridge regression of the next item on the recent ones, in closed form, after TALE (Park et al. 2025).

    sB. In s, the item g steps before the user's last has the weights e^(−g/short) and weight · e^(−g/long): both
    with blocks=2, or else the larger. S has such a row for every prefix of every user, and T gives the item k
    steps after the prefix ahead^(k−1). B_ji = ((SᵀS + λI)⁻¹SᵀT)_ji · d_i^−beta.
    It needs 8 bytes × items² of memory with one block and 24 with two, and time that grows as items³.
    """

    penalty: Annotated[float, Option(Number(0.001, 1e12), "L2 regularization, λ", search_domain=Range(10, 1000))] = (
        100.0
    )
    short: Annotated[
        float, Option(Number(0.1, 1e6), "Short-term decay length, in steps", search_domain=Range(0.5, 5))
    ] = 1.5
    long: Annotated[
        float, Option(Number(0.1, 1e6), "Long-term decay length, in steps", search_domain=Range(5, 100))
    ] = 15.0
    weight: Annotated[float, Option(Number(0, 1), "Weight of the long-term inputs", search_domain=Range(0.1, 0.6))] = (
        0.3
    )
    ahead: Annotated[float, Option(Number(0, 1), "Discount factor of later targets", search_domain=Range(0, 0.8))] = 0.4
    beta: Annotated[float, Option(Number(0, 4), "Exponent of the popularity discount", search_domain=Range(0, 0.4))] = (
        0.1
    )
    blocks: Annotated[
        int | None,
        Option(
            Integer(1, 2),
            "1 merges the short-term and long-term inputs, and 2 keeps both; auto depends on the item count",
            none_keyword="auto",
        ),
    ] = None
    memory: MemoryLimit = 2.0

    def validate_training_set(self, train: TrainingSet) -> None:
        super().validate_training_set(train)
        item_count = train.catalogue_size
        block_count = len(self._compute_input_weights(train))
        required_gb = item_count**2 * block_count * (block_count + 1) * np.dtype(select_dtype(train)).itemsize / 1e9
        validate_memory("next-ridge", item_count, required_gb, self.memory, alternatives="sequential-rules or markov")

    def fit_resolved(self, train: TrainingSet, context: Context) -> Model:
        dtype = select_dtype(train)
        compact_indices = build_compact_indices(train.item.size)
        item_count = train.catalogue_size + 1
        sequences = train.chronological_ratings
        inputs = CSRMatrix(
            sequences.indptr, compact_indices.take(sequences.indices), np.ones(len(sequences.indices), dtype)
        )
        targets = inputs._replace(data=self.get_target_mask(sequences).astype(dtype))
        input_weights = self._compute_input_weights(train)
        target_weights = self.ahead ** np.arange(TARGET_WINDOW, dtype=np.float64)

        # SᵀS and SᵀT are sums over pairs of a user's steps, so S itself is never built.
        feature_count = len(input_weights) * item_count
        gram = np.zeros((feature_count, feature_count), dtype)
        cross_products = np.zeros((feature_count, item_count), dtype)
        for block, block_weights in enumerate(input_weights):
            rows = slice(block * item_count, (block + 1) * item_count)
            for other_block in range(block + 1):
                table = _build_pair_table(block_weights, input_weights[other_block], dtype, is_target=False)
                add_window_cooccurrences(inputs, table, gram[rows], other_block * item_count, context)
            table = _build_pair_table(block_weights, target_weights, dtype, is_target=True)
            add_window_cooccurrences(targets, table, cross_products[rows], 0, context)
        gram[:item_count, item_count:] = gram[item_count:, :item_count].T

        gram.flat[:: feature_count + 1] += self.penalty
        cross_products[:, :-1] *= (train.item.size[train.item.size > 0] ** -self.beta).astype(dtype)
        invert_in_place(gram, context)
        weights = _multiply_in_place(gram, cross_products, context)
        return NextRidgeModel(train, input_weights, weights, compact_indices)

    def _compute_input_weights(self, train: TrainingSet) -> FloatArray:
        """Return a row for each input block, whose entry g weights the item g steps before the last."""
        lags = np.arange(INPUT_WINDOW)
        weights = np.array([np.exp(-lags / self.short), self.weight * np.exp(-lags / self.long)])
        block_count = self.blocks or (2 if train.catalogue_size <= MAX_TWO_BLOCK_ITEMS else 1)
        return weights if block_count == 2 else weights.max(axis=0, keepdims=True)


def _build_pair_table(first_weights: FloatArray, second_weights: FloatArray, dtype: Any, is_target: bool) -> Array:
    """Tabulate the product of two steps' weights, summed over the prefixes that hold the first.

    A step with r steps after it is in r prefixes, at the lags g = 0 to r − 1 from their ends. The step d after it is
    then an input at the lag g − d or, with `is_target`, a target that skips d − g − 1 steps.
    """
    max_distance = INPUT_WINDOW + TARGET_WINDOW
    second_lags = np.arange(INPUT_WINDOW)[:, None] - np.arange(-max_distance, max_distance + 1)
    indices = -second_lags - 1 if is_target else second_lags
    is_in_window = (indices >= 0) & (indices < len(second_weights))
    products = first_weights[:, None] * np.where(is_in_window, second_weights.take(indices, mode="clip"), 0)
    products[products < 1e-15] = 0  # Subnormal float32 numbers make arithmetic very slow.
    return np.vstack([np.zeros(2 * max_distance + 1), products.cumsum(axis=0)]).astype(dtype)


def _multiply_in_place(left: Array, right: Array, context: Context) -> Array:
    """Overwrite `right` with left @ right and return it. `left` is overwritten too, which saves a third matrix."""
    width = right.shape[1]
    sparse_transpose = None
    if np.count_nonzero(right) < MAX_SPARSE_DENSITY * right.size:
        rows, columns = np.divmod(np.flatnonzero(right), width)
        indptr = build_indptr(np.bincount(rows, minlength=len(right)))
        sparse_transpose = CSRMatrix(indptr, columns.astype(np.uint32), right[rows, columns]).transpose(width)

    def multiply_rows(row_slice: slice) -> None:
        block = left[row_slice]
        if sparse_transpose is None:
            block[:, :width] = block @ right
        else:
            block[:, :width] = multiply_sparse_dense(sparse_transpose, block.T.copy()).T

    context.map(
        multiply_rows, partition_by_size(len(left), 2 * BLOCK_SIZE if sparse_transpose is None else BLOCK_SIZE // 2)
    )
    right[:] = left[:, :width]
    return right


class NextRidgeModel(SequenceModel):
    """Scores users as sB. The items without a training rating share the last row and column of each block, all 0."""

    def __init__(
        self, train: TrainingSet, input_weights: FloatArray, weights: Array, compact_indices: IndexArray
    ) -> None:
        super().__init__(train)
        self.input_weights = input_weights
        self.weights = weights
        self.compact_indices = compact_indices

    def score(self, users: UserBatch) -> Scores:
        recent_steps = users.chronological_ratings.filter_entries(
            count_later_steps(users.chronological_ratings) < INPUT_WINDOW
        )
        block_count = len(self.input_weights)
        block_offsets = self.weights.shape[1] * np.arange(block_count, dtype=np.uint32)
        columns = self.compact_indices[recent_steps.indices, None] + block_offsets
        values = self.input_weights.T[count_later_steps(recent_steps)]
        inputs = CSRMatrix(recent_steps.indptr * block_count, columns.ravel(), values.ravel())
        return DenseScores(multiply_sparse_dense(inputs, self.weights).take(self.compact_indices, axis=1))

    def compute_item_similarities(self, items: IndexArray) -> Scores:
        return DenseScores(self.weights[self.compact_indices[items]].take(self.compact_indices, axis=1))
