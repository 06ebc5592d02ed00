"""Write the folds of a config as CSV files, for other tools."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from cupcf_cli.api.exports import BATCH_ROW_COUNT
from cupcf_cli.config.schema import Config
from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.repeats import select_interactions
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.experiment.data_loading import load_for_each_seed
from cupcf_cli.experiment.loaded_config import LoadedConfig
from cupcf_cli.experiment.planner import plan_folds
from cupcf_cli.kernels.types import Array, BoolArray
from cupcf_cli.parallel.progress import Reporter
from cupcf_cli.reporting.renderers.machine_readable import render_csv
from cupcf_cli.reporting.table import Batch, CategoricalColumn, Table
from cupcf_cli.results.run_directory import replace_files, validate_output_directory
from cupcf_cli.splitting.base import PreparedData
from cupcf_cli.splitting.fold_spec import FoldSpec
from cupcf_cli.text.labels import make_slug
from cupcf_cli.version import __version__

SPLIT_MANIFEST = "split.json"


def write_folds(
    config: LoadedConfig, output_directory: Path, with_times: bool, with_validation: bool, reporter: Reporter
) -> list[tuple[str, int, int]]:
    """Write each fold's files. Return each fold's directory, and its numbers of training and test rows."""
    validate_output_directory(output_directory, [SPLIT_MANIFEST], config.input_paths, SPLIT_MANIFEST)
    files: dict[str, bytes | Iterable[bytes]] = {}
    row_counts = []
    for source_index, source in enumerate(config.config.data.sources):
        for seed_config, data in load_for_each_seed(config.get_dataset_config(source), reporter):
            if with_times and data.dataset.timestamps is None:
                cause = data.dataset.timestamp_error or "The data has no timestamps"
                raise ConfigError(t"{cause}. Remove {Parameter('with_times', True)}.")
            for spec in plan_folds(seed_config):
                directory = _get_fold_directory(config.config, source_index, seed_config.training.seeds[0], spec)
                masks = _select_file_rows(data, spec, with_times, with_validation)
                for name, row_mask in masks.items():
                    # The bits are packed, since the masks of all folds stay in memory until the files are written.
                    files[f"{directory}/{name}.csv"] = _iterate_csv_chunks(
                        data.dataset, np.packbits(row_mask), with_times
                    )
                row_counts.append(
                    (str(output_directory / directory), int(masks["train"].sum()), int(masks["test"].sum()))
                )
    files[SPLIT_MANIFEST] = json.dumps({"versions": {"cupcf": __version__}, "files": sorted(files)}, indent=1).encode()
    replace_files(output_directory, files, config.input_paths, SPLIT_MANIFEST)
    return row_counts


def _select_file_rows(
    data: PreparedData, spec: FoldSpec, with_times: bool, with_validation: bool
) -> dict[str, BoolArray]:
    """Return the rows of each of a fold's files, by its name. Revisits are only written with their times."""
    dataset = data.dataset
    split = spec.create_split(data)
    masks = {"train": split.train_mask, "test": split.test_mask, "history": split.history_mask}
    if with_validation:
        validation_split = spec.create_validation_split(dataset, split.train_mask)
        masks["train"] = validation_split.train_mask
        masks["validation-history"] = validation_split.history_mask
        # With the rows that are held out but not scored, the three files make up the training set.
        masks["validation"] = split.train_mask & ~validation_split.train_mask & ~validation_split.history_mask
    if not (with_times or dataset.allows_repeats):
        masks = {name: select_interactions(dataset, row_mask) for name, row_mask in masks.items()}
    return {name: row_mask for name, row_mask in masks.items() if row_mask.any() or name == "test"}


def _get_fold_directory(config: Config, source_index: int, seed: int, spec: FoldSpec) -> str:
    """Return a relative path with a level each for the data set, seed and training fraction, if they vary."""
    slugs = [make_slug(source.name) for source in config.data.sources]
    segments = []
    if len(slugs) > 1:
        segments.append(slugs[source_index] if len(set(slugs)) == len(slugs) else f"data-{source_index + 1}")
    if len(config.training.seeds) > 1:
        segments.append(f"seed-{seed}")
    if len(config.split.train_share) > 1:
        segments.append(f"share-{spec.train_fraction:g}")
    return "/".join([*segments, str(spec.labels["fold"])])


def _iterate_csv_chunks(dataset: Dataset, packed_mask: Array, with_times: bool) -> Iterator[bytes]:
    rows = np.flatnonzero(np.unpackbits(packed_mask))
    columns = {"rating": dataset.ratings[rows]}
    if with_times and dataset.timestamps is not None:
        columns["timestamp"] = dataset.timestamps[rows]
    typed_columns = [values if (values % 1).any() else values.astype(np.int64) for values in columns.values()]

    def iterate_batches() -> Iterator[Batch]:
        for start in range(0, len(rows), BATCH_ROW_COUNT):
            batch = slice(start, start + BATCH_ROW_COUNT)
            users = CategoricalColumn(dataset.user_indices[rows[batch]], dataset.user_ids)
            items = CategoricalColumn(dataset.item_indices[rows[batch]], dataset.item_ids)
            yield [users, items, *(values[batch] for values in typed_columns)]

    yield from map(str.encode, render_csv(Table("", ["user", "item", *columns], iterate_batches())))
