"""Row masks for data in which a (user, item) pair can occur several times."""

import numpy as np

from cupcf_cli.data.dataset import Dataset
from cupcf_cli.kernels.types import Array, BoolArray


def select_distinct_pairs(
    dataset: Dataset, row_mask: BoolArray, keeps_earliest: bool = False, priorities: Array | None = None
) -> BoolArray:
    """Of the rows in `row_mask`, keep one of each pair: that of the highest priority, and then the latest.

    Without timestamps, the order of the rows stands for time.
    """
    rows, pair_keys = get_repeated_rows(dataset, row_mask)
    recency = rows.astype(np.float64) if dataset.timestamps is None else dataset.timestamps[rows]
    sort_keys = [-recency if keeps_earliest else recency]
    if priorities is not None:
        sort_keys.append(priorities[rows])
    return _keep_last_of_groups(row_mask, rows, [pair_keys], sort_keys)


def select_distinct_events(dataset: Dataset, row_mask: BoolArray, priorities: Array) -> BoolArray:
    """Of the rows in `row_mask` that have one pair and one timestamp, keep that of the highest priority."""
    rows, pair_keys = get_repeated_rows(dataset, row_mask)
    group_keys = [pair_keys] if dataset.timestamps is None else [dataset.timestamps[rows], pair_keys]
    return _keep_last_of_groups(row_mask, rows, group_keys, [priorities[rows]])


def select_same_pairs(dataset: Dataset, row_mask: BoolArray) -> BoolArray:
    """Return every row whose pair has a row in `row_mask`."""
    rows, pair_keys = dataset.duplicate_rows
    same_pair_mask = row_mask.copy()
    same_pair_mask[rows] = np.isin(pair_keys, pair_keys[row_mask[rows]])
    return same_pair_mask


def select_events_since(dataset: Dataset, row_mask: BoolArray) -> BoolArray:
    """Return every row whose pair has a row in `row_mask` that is not known to be later."""
    event_mask = select_same_pairs(dataset, row_mask)
    if dataset.timestamps is not None:
        rows, pair_keys = get_repeated_rows(dataset, event_mask)
        _, starts, pair_indices = np.unique(pair_keys, return_index=True, return_inverse=True)
        first_times = np.minimum.reduceat(np.where(row_mask[rows], dataset.timestamps[rows], np.inf), starts)
        event_mask[rows[dataset.timestamps[rows] < first_times[pair_indices]]] = False
    return event_mask


def select_interactions(dataset: Dataset, row_mask: BoolArray) -> BoolArray:
    """Return the row that stands for each pair in a matrix: the latest rating, or an interaction's first occurrence."""
    return select_distinct_pairs(dataset, row_mask, keeps_earliest=dataset.implicit)


def count_interactions(dataset: Dataset, row_mask: BoolArray | None = None) -> int:
    """Count the distinct pairs in `row_mask` or in all the data. If repeats are allowed, count every row."""
    if row_mask is None:
        row_mask = dataset.select_all()
    return int(np.count_nonzero(row_mask if dataset.allows_repeats else select_distinct_pairs(dataset, row_mask)))


def get_repeated_rows(dataset: Dataset, row_mask: BoolArray) -> tuple[Array, Array]:
    """Return the entries of `dataset.duplicate_rows` that are in `row_mask`."""
    rows, pair_keys = dataset.duplicate_rows
    is_selected = row_mask[rows]
    return rows[is_selected], pair_keys[is_selected]


def _keep_last_of_groups(
    row_mask: BoolArray, rows: Array, group_keys: list[Array], sort_keys: list[Array]
) -> BoolArray:
    """Group `rows` by `group_keys`, and drop all of each group from `row_mask` but the last by `sort_keys`."""
    if not len(rows):
        return row_mask
    order = np.lexsort([*sort_keys, *group_keys])
    has_successor = np.logical_and.reduce([np.diff(keys[order]) == 0 for keys in group_keys])
    keep_mask = row_mask.copy()
    keep_mask[rows[order[:-1][has_successor]]] = False
    return keep_mask
