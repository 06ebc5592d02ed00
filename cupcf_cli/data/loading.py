"""Load the data set that the setting `data` names. The readers and the downloader are imported only when needed."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from cupcf_cli.config.suggestions import suggest_similar
from cupcf_cli.data.dataset import Dataset, FileRole
from cupcf_cli.data.datasets import cache
from cupcf_cli.data.datasets.catalog import NAMED_DATASETS, DatasetSpec, find_dataset_spec
from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.repeats import count_interactions
from cupcf_cli.data.scale import Scale
from cupcf_cli.data.side_information import SIDE_INPUT_ROLES, SIDE_INPUT_TITLES
from cupcf_cli.errors import DataError, DownloadError, Parameter
from cupcf_cli.parallel.progress import Reporter
from cupcf_cli.text.formatting import format_count
lazy from cupcf_cli.data.datasets.download import download_dataset
lazy from cupcf_cli.data.readers.reader import read_ratings


def load_dataset(
    source: object,
    options: ReadOptions,
    reporter: Reporter,
    split_files: Mapping[FileRole, object] = frozendict(),
    test_columns: str | None = None,
    keeps_published_split: bool = False,
    side_inputs: Collection[str] = (),
) -> tuple[Dataset, list[str]]:
    """Load every row of a named data set, a file, a DataFrame or a sparse matrix. Return it with notes on parsing.

    The rows of `split_files` come last. They are read as `source` is, unless there are `test_columns`. A named data
    set's own test rows are ordinary rows, unless `keeps_published_split` is set. If its cached copy lacks one of
    `side_inputs`, that is downloaded.
    """
    if spec := find_dataset_spec(source):
        dataset = _load_named_dataset(spec, options, bool(split_files), side_inputs, reporter)
        if not split_files:
            return _apply_published_protocol(spec, dataset, keeps_published_split), []
        source = dataset
        options = replace(options, ordered=spec.is_ordered, implicit=options.implicit or dataset.implicit)
    elif isinstance(source, str | os.PathLike) and not os.path.exists(source):  # noqa: PTH110 - never raises
        hint = suggest_similar(
            str(source), NAMED_DATASETS, f"Check the path, or choose from: {', '.join(NAMED_DATASETS)}."
        )
        raise DataError(t"'{source}' is neither a file nor a named data set. {hint}")
    test_options = replace(options, columns_parameter="test_columns")
    if test_columns:
        test_options = replace(test_options, columns=test_columns, skip_column=())
    return read_ratings(source, options, split_files, test_options)


def describe_dataset(dataset: Dataset) -> str:
    """Describe the size and the rating scale of `dataset`."""
    sizes = f"{format_count(len(dataset.user_ids), 'user')}, {format_count(len(dataset.item_ids), 'item')}"
    if dataset.implicit:
        return f"{sizes}, {format_count(count_interactions(dataset), 'interaction')}, implicit"
    summary = f"{sizes}, {format_count(count_interactions(dataset), 'rating')}, scale {dataset.scale}"
    if not dataset.declared_scale:
        summary += " (observed)"
    levels = dataset.levels
    if levels.outlier_count:
        outliers = format_count(levels.outlier_count, "rating")
        summary += f"; {outliers} off the usual {levels.inlier_scale} in steps of {levels.step:g}"
    return summary


def describe_side_input(dataset: Dataset, key: str) -> str:
    """Describe how many users or items the side input `key` covers, and how it was read."""
    side_input = dataset.side_inputs[key]
    role = SIDE_INPUT_ROLES[key]
    ids = dataset.get_ids(role)
    covered_count = len(set(ids).intersection(side_input.ids))
    coverage = f"{covered_count:,} of {format_count(len(ids), role)} covered"
    if unrated_count := len(side_input.ids) - covered_count:
        coverage += f", and {unrated_count:,} without ratings"
    return "; ".join([coverage, *side_input.describe_content()])


def fetch_dataset(spec: DatasetSpec, source: str | None, reporter: Reporter) -> Dataset:
    """Download a named data set from `source`, or else from CUPCF_SOURCE, or else from any source that has it."""
    return download_dataset(spec, source or os.environ.get("CUPCF_SOURCE") or "auto", reporter)


def complete_cached_dataset(
    spec: DatasetSpec, dataset: Dataset, side_inputs: Collection[str], source: str | None, reporter: Reporter
) -> Dataset:
    """If the cached `dataset` lacks one of its `side_inputs`, add what a new download has. A failure is only noted."""
    missing_keys = [key for key in spec.side_files if key in side_inputs and key not in dataset.side_inputs]
    if not missing_keys:
        return dataset
    titles = " and ".join(SIDE_INPUT_TITLES[key] for key in missing_keys)
    reporter.note(f"The cached copy of {spec.name} lacks its {titles}, so it is downloaded again.")
    try:
        downloaded = fetch_dataset(spec, source, reporter)
    except DownloadError as error:
        reporter.note(t"The cached copy is kept as it is. {error.message}")
        return dataset
    dataset = dataset.with_side_inputs(downloaded.side_inputs | dataset.side_inputs)
    _try_caching(spec, dataset, reporter)
    return dataset


def _load_named_dataset(
    spec: DatasetSpec, options: ReadOptions, has_test_file: bool, side_inputs: Collection[str], reporter: Reporter
) -> Dataset:
    has_file_options = options.columns not in (None, spec.columns) or options.skip_column or options.unrated
    if has_file_options and not has_test_file:
        raise DataError(
            t"{Parameter('columns')}, {Parameter('skip_column')} and {Parameter('unrated')} are for files, not the "
            t"named data set {spec.name}."
        )
    if options.where:
        raise DataError(t"{Parameter('where')} is for files and DataFrames, not the named data set {spec.name}.")
    if options.sheet:
        raise DataError(t"{Parameter('sheet')} is for workbooks, not the named data set {spec.name}.")
    if dataset := cache.read_dataset(spec):
        dataset = complete_cached_dataset(spec, dataset, side_inputs, None, reporter)
    else:
        dataset = fetch_dataset(spec, None, reporter)
        reporter.note(spec.terms)
        _try_caching(spec, dataset, reporter)
    if options.ordered and not spec.is_ordered:
        reason = "is not in time order" if dataset.timestamps is None else "has timestamps"
        raise DataError(t"The named data set {spec.name} {reason}. Remove {Parameter('ordered', True)}.")
    scale = options.scale
    if dataset.implicit or not scale:
        return dataset
    observed_scale = Scale.from_ratings(dataset.ratings)
    if observed_scale.low < scale.low or observed_scale.high > scale.high:
        raise DataError(
            t"{spec.name} has ratings from {observed_scale}, outside the scale {scale}. Correct {Parameter('scale')}."
        )
    return replace(dataset, declared_scale=scale)


def _try_caching(spec: DatasetSpec, dataset: Dataset, reporter: Reporter) -> None:
    try:
        cache.write_dataset(spec, dataset)
    except OSError as error:
        reporter.note(f"{spec.name} is not cached ({error.strerror}). Set CUPCF_DATA_DIR to a writable directory.")


def _apply_published_protocol(spec: DatasetSpec, dataset: Dataset, keeps_published_split: bool) -> Dataset:
    """Give an ordered data set positional timestamps, and drop the published split unless it is used."""
    if spec.is_ordered:
        dataset = replace(dataset, timestamps=np.arange(len(dataset), dtype=np.float64), has_positional_timestamps=True)
    return dataset if keeps_published_split else replace(dataset, file_roles=None, negatives_text="")
