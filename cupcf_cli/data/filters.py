"""Row filters: ratings above a threshold, and the k-core. Each returns a mask."""

from typing import NamedTuple

import numpy as np

from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.repeats import select_distinct_pairs
from cupcf_cli.errors import DataError, Parameter
from cupcf_cli.kernels.types import BoolArray
from cupcf_cli.text.formatting import format_count


class FilterResult(NamedTuple):
    """The rows that a filter keeps, and notes that count the rows that it drops."""

    row_mask: BoolArray
    notes: list[str]


def filter_by_rating(dataset: Dataset, row_mask: BoolArray, min_rating: float) -> FilterResult:
    """Of the rows in `row_mask`, keep those with a rating of at least `min_rating`."""
    keep_mask = row_mask & (dataset.ratings >= min_rating)
    if not keep_mask.any():
        raise DataError(
            t"No rating is {min_rating:g} or more: the highest is {dataset.ratings[row_mask].max():g}. "
            t"Lower {Parameter('positive')}."
        )
    dropped_count = int(row_mask.sum() - keep_mask.sum())
    return FilterResult(keep_mask, [f"{format_count(dropped_count, 'rating')} below {min_rating:g} dropped"])


def filter_k_core(
    dataset: Dataset, row_mask: BoolArray, counted_mask: BoolArray, k: int, input_user_mask: BoolArray | bool = False
) -> FilterResult:
    """Of the rows in `row_mask`, keep those whose user and item are in the k-core of the pairs in `counted_mask`.

    The users of the rows in `input_user_mask` are scored from their history, so only their items must be in the core.
    """
    scope = "" if np.array_equal(counted_mask, row_mask) else " of the training rows"
    counted_mask = select_distinct_pairs(dataset, counted_mask)
    users = dataset.user_indices[counted_mask]
    items = dataset.item_indices[counted_mask]
    while not (is_in_core := (np.bincount(users)[users] >= k) & (np.bincount(items)[items] >= k)).all():
        users = users[is_in_core]
        items = items[is_in_core]
    if not len(users):
        raise DataError(t"Nothing is left when every user and item must have {k} ratings. Lower {Parameter('core')}.")
    keep_mask = (
        row_mask & (input_user_mask | np.isin(dataset.user_indices, users)) & np.isin(dataset.item_indices, items)
    )
    dropped_count = int(row_mask.sum() - keep_mask.sum())
    return FilterResult(keep_mask, [f"{format_count(dropped_count, 'row')} outside the {k}-core{scope} dropped"])
