"""Load and prepare the data set that a config names."""

import os
from collections.abc import Collection, Iterator

from cupcf_cli.config.schema import SPLIT_FILE_KEYS, Config, DataConfig
from cupcf_cli.config.side_inputs import SIDE_INPUT_KEYS
from cupcf_cli.data.dataset import Dataset, FileRole
from cupcf_cli.data.loading import describe_dataset, describe_side_input, load_dataset
from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.scale import Scale
from cupcf_cli.data.side_information import SIDE_INPUT_TITLES
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.parallel.progress import Reporter
from cupcf_cli.splitting.base import PreparedData, Splitter
from cupcf_cli.splitting.predefined import PredefinedSplitter
from cupcf_cli.splitting.preparation import prepare_data
from cupcf_cli.splitting.registry import create_splitter
lazy from cupcf_cli.data.readers.side_reader import read_side_input


def create_read_options(config: DataConfig, test_sheet: str | None = None) -> ReadOptions:
    """Return the options for parsing files."""
    return ReadOptions(
        sheet=config.sheet,
        test_sheet=test_sheet,
        columns=config.columns,
        skip_column=config.skip_column,
        where=config.where,
        unrated=config.unrated,
        encoding=config.encoding,
        dates=config.dates,
        ordered=config.ordered,
        scale=Scale(*config.scale) if config.scale else None,
        implicit=config.implicit,
        positive=config.positive,
    )


def load_unsplit_data(config: Config, reporter: Reporter, side_inputs: Collection[str] = ()) -> PreparedData:
    """Load the config's first data set, for a model that is fitted on all of it and reads `side_inputs`."""
    dataset, notes = _read_dataset(config, reporter, keeps_published_split=False, side_inputs=side_inputs)
    return _prepare_and_report(config, dataset, None, notes, side_inputs, reporter)


def load_for_each_seed(
    config: Config, reporter: Reporter, side_inputs: Collection[str] = ()
) -> Iterator[tuple[Config, PreparedData]]:
    """Load the config's first data set. Yield the config and the data that a run of each seed alone would have.

    `side_inputs` are those that the methods read.
    """
    dataset, notes = _read_dataset(config, reporter, config.split.name == PredefinedSplitter.name, side_inputs)
    data = None
    for seed in config.training.seeds:
        seed_config = config.with_values(seed=(seed,))
        splitter = create_splitter(seed_config)
        # A per-user temporal split breaks ties by the seed, and precedes the filters.
        if data is None or (splitter.is_per_user and data.splits):
            data = _prepare_and_report(seed_config, dataset, splitter, notes, side_inputs, reporter)
        yield seed_config, data


def _read_dataset(
    config: Config, reporter: Reporter, keeps_published_split: bool, side_inputs: Collection[str]
) -> tuple[Dataset, list[str]]:
    options = create_read_options(config.data, config.split.test_sheet)
    side_sources = _get_side_sources(config)
    dataset, notes = load_dataset(
        config.data.sources[0].source,
        options,
        reporter,
        _get_split_files(config),
        config.split.test_columns,
        keeps_published_split,
        {*side_inputs} - side_sources.keys(),
    )
    given_inputs = {
        key: read_side_input(key, source, dataset, options.encoding) for key, source in side_sources.items()
    }
    return dataset.with_side_inputs(given_inputs), notes


def _get_side_sources(config: Config) -> dict[str, object]:
    return {key: source for key in SIDE_INPUT_KEYS if (source := config.get_value(key)) is not None}


def _get_split_files(config: Config) -> dict[FileRole, object]:
    """Return the files of a predefined split. Raise ConfigError if one lacks the file that it belongs to."""
    sources = {FileRole[key.upper()]: config.get_value(key) for key in SPLIT_FILE_KEYS}
    files = {role: source for role, source in sources.items() if source is not None}
    for role in files:
        required_role = FileRole.VALIDATION if role == FileRole.VALIDATION_HISTORY else FileRole.TEST
        if required_role not in files:
            raise ConfigError(t"{Parameter(role.key)} needs {Parameter(required_role.key, 'FILE')}. Add that.")
    return files


def _prepare_and_report(
    config: Config,
    dataset: Dataset,
    splitter: Splitter | None,
    parser_notes: list[str],
    side_inputs: Collection[str],
    reporter: Reporter,
) -> PreparedData:
    data, filter_notes = prepare_data(dataset, config.data, splitter)
    sources = [config.data.sources[0].source, *_get_split_files(config).values()]
    names = [str(source) if isinstance(source, str | os.PathLike) else "the data" for source in sources]
    source_list = " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
    summary = f"Read {source_list}: {describe_dataset(data.dataset)}"
    reporter.note("; ".join([summary, *parser_notes, *filter_notes]) + ".")
    side_sources = _get_side_sources(config)
    for key in data.dataset.side_inputs:
        if key in side_sources or key in side_inputs:
            source = side_sources.get(key, sources[0])
            name = source if isinstance(source, str | os.PathLike) else "a DataFrame"
            reporter.note(f"Read the {SIDE_INPUT_TITLES[key]} of {name}: {describe_side_input(data.dataset, key)}.")
    return data
