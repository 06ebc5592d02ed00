"""SLIM: a sparse, non-negative regression of each item on the others (Ning and Karypis 2011)."""

from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np

from cupcf_cli.config.fields import Integer, Number, Option, Range
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.kernels.arrays import partition_by_cost
from cupcf_cli.kernels.csr import CSRMatrix, stack_rows, trim_capacity, write_row
from cupcf_cli.kernels.jit import kernel, subroutine
from cupcf_cli.kernels.linalg import compute_dense_product
from cupcf_cli.kernels.products import accumulate_row, count_product_additions
from cupcf_cli.kernels.selection import keep_highest, round_to_40_bits
from cupcf_cli.kernels.types import Array, IndexArray, unsigned
from cupcf_cli.models.model import Model
from cupcf_cli.models.ranking import Ranker, SparseItemModel
from cupcf_cli.models.registry import register
from cupcf_cli.models.sizing import build_compact_indices, select_dtype
from cupcf_cli.parallel.context import Context

AUTO_PENALTY_SCALE = 2.5
"""`penalty=auto` is this times the mean history length, divided by the number of users."""
MAX_GRAM_ITEMS = 11_000
"""With few items that each have many users, XᵀX is precomputed, which makes each step of the solver much cheaper."""
MIN_GRAM_USERS_PER_ITEM = 20
MAX_PASSES = 1000


@register("slim", status="S")
@dataclass(frozen=True, kw_only=True)
class Slim(Ranker):
    """A sparse, non-negative regression of each item on the others (Ning and Karypis 2011).

    XB, where column i of B minimizes |X_i − Xb|² / (2 · users) + penalty · (l1_ratio · |b|₁ + (1 − l1_ratio) · |b|²/2)
    with b ≥ 0 and b_i = 0, as scikit-learn's ElasticNet does. Each column keeps its k largest.
    """

    penalty: Annotated[
        float | None,
        Option(
            Number(1e-9, 1e9),
            "Elastic-net regularization, scikit-learn's alpha; auto depends on the density",
            none_keyword="auto",
            search_domain=Range(0.5, 10, is_relative_to_auto=True, is_coarse=True),
        ),
    ] = None
    l1_ratio: Annotated[
        float,
        Option(Number(0, 1), "L1 fraction of the regularization", search_domain=Range(0.001, 0.02, is_coarse=True)),
    ] = 0.001
    k: Annotated[int, Option(Integer(1, 10**9), "Maximum number of weights per item")] = 500
    # Trials stop sooner, which on sparse data takes a third of the time and loses about half a percent of nDCG.
    tolerance: Annotated[
        float, Option(Number(1e-9, 1), "Convergence tolerance, relative to the first step", search_domain=(0.015,))
    ] = 0.003

    def get_auto_values(self, train: TrainingSet) -> dict[str, float]:
        interactions = self.resolve_defaults(train).build_interactions(train, np.float32)
        return {"penalty": _choose_total_penalty(interactions, train) / train.population}

    def fit_resolved(self, train: TrainingSet, context: Context) -> Model:
        dtype = select_dtype(train)
        # With compact indices, the items without training ratings take no memory in the Gram matrix.
        compact_indices = build_compact_indices(train.item.size)
        item_count = train.catalogue_size + 1
        by_user = self.build_interactions(train, dtype)
        by_user = by_user._replace(indices=compact_indices.take(by_user.indices))
        by_item = by_user.transpose(item_count)
        max_candidate_counts = np.minimum(count_product_additions(by_item, by_user.indptr), item_count)
        if _should_precompute_gram(item_count, len(by_user.indices)):
            gram = compute_dense_product(by_item, by_user, item_count, context)
        else:
            gram = np.empty((0, item_count), dtype)

        penalty = _choose_total_penalty(by_user, train) if self.penalty is None else self.penalty * train.population
        l1 = penalty * self.l1_ratio
        l2 = penalty * (1 - self.l1_ratio)
        problem = _Problem(by_item, by_user, gram, l1, l2, self.tolerance)

        def solve_targets(targets: slice) -> CSRMatrix:
            capacity = int(np.minimum(max_candidate_counts[targets], self.k).sum())
            return _run_coordinate_descent(problem, targets.start, targets.stop, self.k, capacity)

        columns = stack_rows(context.map(solve_targets, partition_by_cost(max_candidate_counts + 10, 200_000)))
        weights = columns.transpose(item_count).take(compact_indices)
        known_items = np.flatnonzero(train.item.size).astype(np.uint32)
        return SparseItemModel(train, self, weights._replace(indices=known_items.take(weights.indices)))


class _Problem(NamedTuple):
    """The inputs of all the regressions. `gram` is XᵀX, or has no rows if that is not precomputed."""

    by_item: CSRMatrix
    by_user: CSRMatrix
    gram: Array
    l1: float
    l2: float
    tolerance: float


def _choose_total_penalty(interactions: CSRMatrix, train: TrainingSet) -> float:
    """Return `penalty=auto` times the number of users, since the solver does not divide the loss by that."""
    return AUTO_PENALTY_SCALE * max(len(interactions.indices) / train.population, 1)


def _should_precompute_gram(item_count: int, interaction_count: int) -> bool:
    return item_count <= min(MAX_GRAM_ITEMS, interaction_count / MIN_GRAM_USERS_PER_ITEM)


def estimate_slim_cost(train: TrainingSet) -> float:
    """Estimate the operations of one fit. Without a Gram matrix, each candidate costs its number of users."""
    item_count = train.catalogue_size + 1
    if _should_precompute_gram(item_count, len(train.values)):
        return 100.0 * item_count**2
    candidate_user_counts = train.sum_by_item(train.similarity_term_counts.take(train.users))
    return float(3 * np.minimum(candidate_user_counts, len(train.values)).sum())


@kernel
def _run_coordinate_descent(problem: _Problem, first_target: int, end_target: int, k: int, capacity: int) -> CSRMatrix:
    """Return a row of weights for each target item, by coordinate descent that takes the large steps first.

    A step is taken only if it lowers the loss by more than a threshold, which falls with each pass. That needs far
    fewer steps than cyclic descent, most of whose steps are later undone. An item with a zero weight and no positive
    slope leaves the active set, until the rest has converged and all candidates are checked again.
    """
    indptr = problem.by_item.indptr
    users = problem.by_item.indices
    gram = problem.gram
    has_gram = len(gram) > 0
    item_count = gram.shape[1]
    dtype = gram.dtype
    row_count = end_target - first_target
    out = CSRMatrix(np.zeros(row_count + 1, np.int64), np.empty(capacity, np.uint32), np.empty(capacity, dtype))
    candidates = np.empty(item_count + 1, np.uint32)
    weights = np.empty(item_count)
    scratch = np.empty(item_count)
    # With a Gram matrix, `residuals` has each item's product with the residual vector. Without one, it has that vector,
    # and `overlaps` has the number of users that each candidate shares with the target.
    residuals = np.zeros(item_count if has_gram else len(problem.by_user.indptr) - 1, dtype)
    overlaps = np.zeros(item_count, dtype)
    is_touched = np.zeros(item_count, np.uint8)

    for target in range(first_target, end_target):
        candidate_count = _initialize_regression(problem, target, residuals, candidates, overlaps, is_touched)
        for index in range(candidate_count):
            weights[index] = 0.0
        threshold = np.inf
        min_threshold = -1.0
        active_count = candidate_count
        for _ in range(MAX_PASSES):
            max_gain = 0.0
            visited_count = active_count
            active_count = 0
            for index in range(visited_count):
                item = np.int64(candidates[index])
                weight = weights[index]
                curvature = indptr[item + 1] - indptr[item] + problem.l2
                # The overlap is an upper bound on the slope. If even that is too small, the exact one is not needed.
                slope = overlaps[item] - problem.l1
                if has_gram:
                    slope = residuals[unsigned(item)] - problem.l1 - problem.l2 * weight
                elif weight > 0 or slope * slope > threshold * curvature:
                    product = 0.0
                    for entry in range(unsigned(indptr[item]), unsigned(indptr[item + 1])):
                        product += residuals[users[entry]]
                    slope = product - problem.l1 - problem.l2 * weight
                if slope > 0 or weight > 0:
                    step = max(slope / curvature, -weight)
                    gain = step * step * curvature
                    max_gain = max(max_gain, gain)
                    if gain > threshold:
                        weight += step
                        is_touched[item] = 1
                        change = dtype.type(step)
                        if has_gram:
                            for other_item in range(item_count):
                                residuals[other_item] -= change * gram[item, other_item]
                        else:
                            for entry in range(unsigned(indptr[item]), unsigned(indptr[item + 1])):
                                residuals[users[entry]] -= change
                    # The active set is the front of `candidates`, so the item is swapped to there.
                    candidates[index] = candidates[unsigned(active_count)]
                    weights[index] = weights[unsigned(active_count)]
                    candidates[unsigned(active_count)] = item
                    weights[unsigned(active_count)] = weight
                    active_count += 1
            if min_threshold < 0:
                min_threshold = max_gain * problem.tolerance**2
            if max_gain <= 2 * min_threshold:
                if visited_count == candidate_count:
                    break
                active_count = candidate_count
            threshold = max(min(threshold, max_gain / 4), min_threshold)

        for index in range(candidate_count):
            if not has_gram and is_touched[candidates[index]]:
                _set_user_residuals(problem.by_item, np.int64(candidates[index]), residuals, 0.0)
            overlaps[candidates[index]] = 0
            is_touched[candidates[index]] = 0
            weights[index] = round_to_40_bits(weights[index])
        if not has_gram:
            _set_user_residuals(problem.by_item, target, residuals, 0.0)
        weight_count = keep_highest(candidates, weights, candidate_count, k, 0.0, scratch)
        write_row(out, target - first_target, candidates, weights, weight_count)
    return trim_capacity(out)


@subroutine
def _initialize_regression(
    problem: _Problem, target: int, residuals: Array, candidates: IndexArray, overlaps: Array, is_touched: Array
) -> int:
    """Fill the buffers for `target` and return the number of candidates: the items whose overlap exceeds `l1`."""
    candidate_count = 0
    if len(problem.gram):
        for item in range(len(residuals)):
            residuals[item] = problem.gram[target, item]
            candidates[unsigned(candidate_count)] = item
            candidate_count += (problem.gram[target, item] > problem.l1) & (item != target)
        return candidate_count
    for index in range(accumulate_row(problem.by_item, target, problem.by_user, overlaps, is_touched, candidates)):
        item = candidates[index]
        candidates[unsigned(candidate_count)] = item
        overlaps[item] *= (overlaps[item] > problem.l1) & (item != target)
        candidate_count += overlaps[item] > 0
        is_touched[item] = 0
    _set_user_residuals(problem.by_item, target, residuals, 1.0)
    return candidate_count


@subroutine
def _set_user_residuals(by_item: CSRMatrix, item: Any, residuals: Array, value: float) -> None:
    for entry in range(by_item.indptr[item], by_item.indptr[item + 1]):
        residuals[by_item.indices[entry]] = value
