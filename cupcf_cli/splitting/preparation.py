"""Order the split and the filters. A temporal split comes first, so the future cannot affect the training rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cupcf_cli.config.schema import DataConfig
from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.filters import filter_by_rating, filter_k_core
from cupcf_cli.data.repeats import count_interactions, select_same_pairs
from cupcf_cli.errors import DataError, Parameter
from cupcf_cli.splitting.base import PreparedData, Split, Splitter, require_rows
from cupcf_cli.splitting.deduplication import filter_duplicates
from cupcf_cli.splitting.known_users import select_sharing_rows
from cupcf_cli.text.formatting import format_count


class _FilteredRows(NamedTuple):
    """The rows of one fold that pass the filters. The other fields are those of `PreparedData`."""

    split: Split
    notes: list[str]
    core_of: str | None


def prepare_data(dataset: Dataset, config: DataConfig, splitter: Splitter | None) -> tuple[PreparedData, list[str]]:
    """Apply a split of events, deduplication, the rating threshold and the k-core, in that order.

    Each time window is filtered by itself, as if the data ended with it.

    Args:
        dataset: All rows, as they were read.
        config: The filters.
        splitter: The splitter, or None if all rows will be trained on.

    Returns:
        The filtered data, and notes that count the dropped rows of the last fold.
    """
    if config.positive is not None and dataset.implicit:
        raise DataError(t"{Parameter('positive')} needs ratings, and the data has none. Remove it.")
    had_duplicates = bool(len(dataset.duplicate_rows[0])) and not config.allow_repeats
    splits = []
    if splitter and splitter.splits_events(dataset):
        splits = [_split_events(dataset, splitter, index, config.positive) for index in range(splitter.split_count)]
    elif splitter and config.core and config.core_of == "training":
        raise DataError(t"{Parameter('core_of', 'training')} needs a split by time or {Parameter('test')}. Remove it.")

    results = [_filter_rows(dataset, config, split, splitter) for split in splits or [Split.from_files(dataset)]]
    row_mask = np.logical_or.reduce([mask for result in results for mask in result.split])
    filtered_splits = [Split._make(mask[row_mask] for mask in result.split) for result in results] if splits else []
    if not row_mask.all():
        dataset = dataset.select_rows(row_mask).drop_unused_ids()
    if config.discards_ratings:
        dataset = dataset.to_implicit()
    if config.allow_repeats:
        dataset = replace(dataset, allows_repeats=True)
    return PreparedData(dataset, filtered_splits, had_duplicates, results[-1].core_of), results[-1].notes


def _split_events(dataset: Dataset, splitter: Splitter, split_index: int, min_rating: float | None) -> Split:
    """Split the unfiltered rows.

    A per-user splitter counts only the ratings of at least `min_rating`. A lower rating that follows one of the
    user's test rows is in the future too.
    """
    row_mask = dataset.select_all()
    if splitter.is_per_user and min_rating is not None:
        row_mask, _ = filter_by_rating(dataset, row_mask, min_rating)
    split = splitter.create_split(dataset, split_index, row_mask)
    require_rows(splitter, split)
    if row_mask.all() or dataset.timestamps is None:
        return split
    first_test_times = np.full(len(dataset.user_ids), np.inf)
    np.minimum.at(first_test_times, dataset.user_indices[split.test_mask], dataset.timestamps[split.test_mask])
    future_mask = split.test_mask | (dataset.timestamps > first_test_times[dataset.user_indices])
    return Split.from_test_mask(dataset.select_all(), future_mask)


def _filter_rows(dataset: Dataset, config: DataConfig, split: Split, splitter: Splitter | None) -> _FilteredRows:
    """Filter one row of each pair, and then keep the other events of the pairs that pass."""
    pair_mask, event_mask, notes = filter_duplicates(dataset, config, split, splitter)
    if config.positive is not None:
        pair_mask, rating_notes = filter_by_rating(dataset, pair_mask, config.positive)
        event_mask = event_mask & (dataset.ratings >= config.positive)
        notes += rating_notes

    core_of = None
    if config.core:
        counted_mask = pair_mask if config.core_of == "all" else pair_mask & split.train_mask
        core_of = "all" if np.array_equal(counted_mask, pair_mask) else "training"
        input_user_mask = np.zeros(len(dataset), bool)
        if core_of == "training" and splitter and splitter.has_histories:
            input_user_mask = select_sharing_rows(dataset.user_indices, split.test_mask | split.history_mask)
        pair_mask, core_notes = filter_k_core(dataset, pair_mask, counted_mask, config.core, input_user_mask)
        notes += core_notes
        if input_user_mask.any():
            # No model trains on a test user outside the core, but that user's earlier rows are still input.
            core_mask, _ = filter_k_core(dataset, counted_mask, counted_mask, config.core)
            moved_mask = split.train_mask & ~select_sharing_rows(dataset.user_indices, core_mask)
            split = Split(split.train_mask & ~moved_mask, split.test_mask, split.history_mask | moved_mask)

    row_mask = pair_mask
    if not config.allow_repeats:
        row_mask = event_mask & select_same_pairs(dataset, pair_mask)
        input_mask = row_mask if splitter and splitter.has_histories else row_mask & split.train_mask
        if revisit_count := int(input_mask.sum()) - count_interactions(dataset, input_mask):
            notes.append(f"next-item methods still see {format_count(revisit_count, 'revisit')}")
    return _FilteredRows(Split._make(mask & row_mask for mask in split), notes, core_of)
