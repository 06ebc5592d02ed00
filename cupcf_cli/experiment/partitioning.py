"""Partition work into work items by its cost, and never by the number of threads.

Threads, Dask and resumed runs therefore all execute the same work items, and give identical results.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.kernels.arrays import group_by_key, partition_by_cost
from cupcf_cli.kernels.types import FloatArray, IndexArray
from cupcf_cli.models.base import Method
from cupcf_cli.models.knn.search import SimilarityWeighting

WORK_ITEM_COST = 1.5e8
"""The target cost of a work item, in summed similarity terms. That takes about a third of a second."""
MAX_WORK_ITEMS = 500
"""Beyond this many, work items for predictions grow. Those for lists do not, since their output must stay bounded."""
MAX_OUTPUT_ROWS = 400_000
"""The limit on the list entries of a streamed work item. Some that are not streamed have up to ten times as many."""


class _RowCosts(NamedTuple):
    """The cost of each user, or of each item if `by_item`."""

    costs: FloatArray
    by_item: bool


def partition_pairs(
    train: TrainingSet, base_methods: Sequence[Method], users: IndexArray, items: IndexArray
) -> list[IndexArray | slice]:
    """Partition the pairs so that no two partitions need the same row of similarities."""
    estimate = _estimate_costs(train, base_methods)
    if estimate is None:
        return [slice(None)]
    order, indptr = group_by_key(items if estimate.by_item else users, len(estimate.costs))
    row_slices = _partition_into_even_count(estimate.costs * (np.diff(indptr) > 0))
    partitions = [order[indptr[rows.start] : indptr[rows.stop]] for rows in row_slices]
    return [partition for partition in partitions if len(partition)]


def partition_users(
    train: TrainingSet, base_methods: Sequence[Method], users: IndexArray, list_length: int, streaming: bool
) -> list[slice]:
    """Partition `users` for ranking. A method whose work is not per user is partitioned only to bound memory."""
    output_costs = np.full(len(users), WORK_ITEM_COST / MAX_OUTPUT_ROWS * min(list_length, train.n_items))
    estimate = _estimate_costs(train, base_methods)
    if estimate is None or estimate.by_item:
        return partition_by_cost(output_costs, WORK_ITEM_COST * (1 if streaming else 10))
    costs = estimate.costs[users] + output_costs
    if costs.sum() > WORK_ITEM_COST * MAX_WORK_ITEMS:
        return partition_by_cost(costs, WORK_ITEM_COST)
    return _partition_into_even_count(costs)


def partition_neighbor_queries(
    train: TrainingSet, weightings: Sequence[SimilarityWeighting], users: IndexArray, neighbor_count: int
) -> list[slice]:
    """Partition `users` for listing their nearest neighbours."""
    costs = np.sum([weighting.estimate_costs(train)[users] for weighting in weightings], axis=0)
    return partition_by_cost(
        costs + WORK_ITEM_COST / MAX_OUTPUT_ROWS * min(neighbor_count, train.n_users), WORK_ITEM_COST / 4
    )


def _estimate_costs(train: TrainingSet, base_methods: Sequence[Method]) -> _RowCosts | None:
    """Sum the methods' costs, counting shared work once. Return None unless all of it divides along one axis."""
    estimates = [method.estimate_work(train) for method in base_methods]
    distinct_estimates = {estimate.computation_key: estimate for estimate in estimates if estimate}.values()
    axes = {estimate.by_item for estimate in distinct_estimates}
    if None in estimates or len(axes) > 1:
        return None
    return _RowCosts(np.sum([estimate.costs for estimate in distinct_estimates], axis=0), axes.pop())


def _partition_into_even_count(costs: FloatArray) -> list[slice]:
    """Create an even number of partitions of equal cost, so that the last does not leave a thread idle."""
    partition_count = min(MAX_WORK_ITEMS, 2 * np.ceil(costs.sum() / WORK_ITEM_COST / 2))
    return partition_by_cost(costs, (costs.sum() + 1) / max(partition_count, 1))
