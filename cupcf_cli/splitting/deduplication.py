"""Decide what a repeated (user, item) pair counts as, given the rows that are held out."""

from typing import NamedTuple

import numpy as np

from cupcf_cli.config.schema import DataConfig
from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.repeats import (
    get_repeated_rows,
    select_distinct_events,
    select_distinct_pairs,
    select_events_since,
    select_same_pairs,
)
from cupcf_cli.errors import DataError, Parameter
from cupcf_cli.kernels.types import BoolArray
from cupcf_cli.splitting.base import Split, Splitter
from cupcf_cli.text.formatting import format_count


class DistinctRows(NamedTuple):
    """The result of deduplication.

    Attributes:
        pair_mask: One row of each pair, by which the other filters judge it. If repeats are allowed, every row.
        event_mask: Those rows, and the revisits: the pair's rows at other times, which only sequences contain.
    """

    pair_mask: BoolArray
    event_mask: BoolArray
    notes: list[str]


def filter_duplicates(dataset: Dataset, config: DataConfig, split: Split, splitter: Splitter | None) -> DistinctRows:
    """Choose the row that stands for each pair, so that no pair is both trained on and tested.

    Under a temporal split that is a training row if there is one, and an interaction's first occurrence. Otherwise it
    is the test file's row, else the latest, else the last.

    Args:
        dataset: All rows, as they were read.
        config: The filters.
        split: The rows' roles, as far as they are known before filtering.
        splitter: The splitter, or None if all rows will be trained on.
    """
    row_mask = split.train_mask | split.history_mask | split.test_mask
    if not len(dataset.duplicate_rows[0]):
        return DistinctRows(row_mask, row_mask, [])

    is_temporal = splitter is not None and splitter.is_temporal(dataset)
    if is_temporal:
        priorities = 2 * split.train_mask + split.history_mask
        event_mask = row_mask
    else:
        priorities = 2 * split.test_mask + split.train_mask
        # The data may contain the held-out rows too. If repeats are allowed, their pairs' earlier rows remain input.
        select_copies = select_events_since if config.allow_repeats else select_same_pairs
        event_mask = split.test_mask | (row_mask & ~select_copies(dataset, split.test_mask))
        if select_same_pairs(dataset, split.train_mask)[split.test_mask].all():  # The files select rows of the data.
            event_mask &= ~(split.train_mask & select_events_since(dataset, split.history_mask))
    uses_ratings = not dataset.implicit and (config.positive is not None or not config.implicit)
    conflict_count = _count_conflicts(dataset, row_mask) if uses_ratings else 0
    keeps_earliest = is_temporal and not uses_ratings
    pair_mask = select_distinct_pairs(dataset, event_mask, keeps_earliest, priorities)
    if config.allow_repeats:
        repeat_count = int(event_mask.sum() - pair_mask.sum())
        return DistinctRows(event_mask, event_mask, [f"{format_count(repeat_count, 'repeated pair')} kept"])

    notes = []
    repeated_test_count = 0
    if is_temporal and splitter and not splitter.has_histories:
        repeated_test_count = int((split.test_mask & select_same_pairs(dataset, split.train_mask)).sum())
    if repeated_test_count:
        notes.append(f"{format_count(repeated_test_count, 'test row')} dropped for repeating a training pair")
    if duplicate_count := int(row_mask.sum() - pair_mask.sum()) - repeated_test_count:
        if not is_temporal and split.test_mask[dataset.duplicate_rows[0]].any():
            rule = "the test file's"
        elif keeps_earliest:
            rule = "the first"
        else:
            rule = "the last row" if dataset.timestamps is None else "the latest"
        notes.append(
            f"{format_count(duplicate_count, 'repeated pair')} dropped ({conflict_count:,} in conflict; kept {rule})"
        )
    return DistinctRows(pair_mask, select_distinct_events(dataset, event_mask, priorities + 3 * pair_mask), notes)


def _count_conflicts(dataset: Dataset, row_mask: BoolArray) -> int:
    """Count the pairs that have several ratings. Raise DataError if unreadable timestamps must choose among them."""
    rows, pair_keys = get_repeated_rows(dataset, row_mask)
    ratings = dataset.ratings[rows]
    conflict_count = len(np.unique(pair_keys[1:][(np.diff(pair_keys) == 0) & (np.diff(ratings) != 0)]))
    if conflict_count and dataset.timestamp_error:
        raise DataError(
            t"{dataset.timestamp_error}. The timestamps determine which rating of a repeated pair is kept. Correct "
            t"them, or drop their column with {Parameter('skip_column')} to keep each pair's last row."
        )
    return conflict_count
