"""Run experiments, and load saved runs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

lazy import pandas as pd

from cupcf_cli.api import exports
from cupcf_cli.api.results import PathLike, Results
from cupcf_cli.errors import ConfigError, Message, Parameter, RunFolderError, join_messages
from cupcf_cli.experiment.checkpoint import Checkpoint
from cupcf_cli.experiment.loaded_config import LoadedConfig
from cupcf_cli.experiment.provenance import compute_input_hashes, get_config_id, validate_default_directory
from cupcf_cli.experiment.runner import run_experiment
from cupcf_cli.experiment.session import Session
from cupcf_cli.parallel.progress import Reporter
from cupcf_cli.results.run_directory import MANIFEST
from cupcf_cli.storage.files import FileInUseError
lazy from cupcf_cli.api.fold_files import write_folds
lazy from cupcf_cli.reporting.files import validate_run_directory
lazy from cupcf_cli.results import serialization
lazy from cupcf_cli.results.merging import merge_runs


def evaluate(
    config: PathLike | None = None,
    *,
    out: PathLike | bool | None = None,
    predictions: PathLike | None = None,
    lists: PathLike | None = None,
    keep: Sequence[PathLike] = (),
    plugins: Any = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    resume: bool = False,
    quiet: bool = False,
    reporter: Reporter | None = None,
    **settings: Any,
) -> Results:
    """Run methods on the same folds, and measure their prediction errors and ranking quality.

    Args:
        config: A YAML file or the name of a bundled config. The other arguments override it.
        out: The directory to save the run in. True means `results/NAME`, for a config without overrides,
            unless a file of `keep` is there.
        predictions: A CSV file for every method's prediction of every test pair.
        lists: A CSV file for every method's list for every test user.
        keep: Files that saving must not replace, in addition to the run's inputs.
        plugins: Python files or functions that declare your own measures, predictors, methods and metrics.
        jobs: The number of threads, by default one for each core. Results never depend on it.
        scheduler: The address of a Dask scheduler to run on.
        resume: Whether to continue an interrupted run of the same data, settings and code.
        quiet: Whether to hide the progress bar.
        reporter: Receives notes and progress. By default, notes go to the logger `cupcf`.
        **settings: Any config key, such as `data`, `methods`, `folds` or `seed`. `data` is a data set's name, a
            path, a DataFrame, a SciPy sparse matrix, or a list of those. A method is a specification, a
            mapping, a `Method`, or a function under `@measure`.

    Returns:
        The metrics of every method in every fold.

    Raises:
        ConfigError: A setting or a method is invalid.
        DataError: The data cannot be read, or does not support the settings.
        RunFolderError: The run directory or an output file cannot be written.

    Example:
        >>> results = evaluate(data="ml-100k", methods=["cupcf", "bias"], folds=5, seed=42)
        >>> results.compare()[["method", "mae"]].round(4)
          method     mae
        0  cupcf  0.7361
        1   bias  0.7424
    """
    session = Session(config, settings, plugins, jobs, scheduler, reporter or Reporter(quiet))
    input_paths = [*session.input_paths, *map(Path, keep)]
    run_directory = _get_run_directory(out, session.loaded_config, keep)
    if run_directory:
        validate_run_directory(run_directory, input_paths)
    export_paths = {
        export: Path(path) for export, path in ((exports.PREDICTIONS, predictions), (exports.LISTS, lists)) if path
    }
    exports.validate_export_paths(export_paths, input_paths, run_directory)
    plans = session.create_plans()
    if run_directory and out is True:
        validate_default_directory(session.loaded_config, plans[0], run_directory)
    checkpoint = Checkpoint(compute_input_hashes(session.config, plans, session.plugins), resume, session.reporter)

    write_errors: list[Message] = []
    with ExitStack() as stack:
        sinks = []
        for export, path in export_paths.items():
            stack.enter_context(_defer_write_errors(write_errors))
            sinks.append(stack.enter_context(exports.open_export(export, path, plans)))
        results = Results(run_experiment(session, plans, checkpoint, sinks), input_paths)
    if run_directory:
        results.run.source = get_config_id(session.loaded_config, run_directory)
        try:
            results.save(run_directory)
            session.reporter.note(f"Wrote {run_directory}")
        except RunFolderError as error:
            write_errors.append(error.message)
    if write_errors:
        raise RunFolderError(
            t"{join_messages(' ', write_errors)} Add {Parameter('resume', True)} to reuse the work that was done."
        )
    checkpoint.clear()
    return results


def split(
    config: PathLike | None = None,
    *,
    out: PathLike,
    with_times: bool = False,
    with_validation: bool = False,
    reporter: Reporter | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """Write the folds that `evaluate` would use, as `OUT/1/train.csv`, `OUT/1/test.csv` and so on.

    Args:
        config: A YAML file or the name of a bundled config. The other arguments override it.
        out: The output directory. Only files that an earlier `split` wrote there are replaced.
        with_times: Whether to add the column `timestamp`, and the revisits.
        with_validation: Whether to move the validation rows from `train.csv` to `validation.csv`.
        reporter: Receives notes. By default, they go to the logger `cupcf`.
        **settings: The config keys for reading and splitting the data, such as `data`, `folds` and `seed`.

    Returns:
        Each fold's directory, with its numbers of training and test rows.

    Example:
        >>> split(data="ml-100k", out="folds").test.tolist()
        [20000, 20000, 20000, 20000, 20000]
    """
    rows = write_folds(
        LoadedConfig.load(config, settings), Path(out), with_times, with_validation, reporter or Reporter()
    )
    return pd.DataFrame(rows, columns=["folder", "train", "test"])


def load_run(*directories: PathLike) -> Results:
    """Load a run that any release saved. Several runs are merged, if their data, folds and protocol are the same.

    Args:
        *directories: Run directories, as `Results.save` and `evaluate(out=...)` write them.

    Returns:
        The results of all their methods.

    Raises:
        RunFolderError: A directory is not a complete run, or the runs cannot be paired.

    Example:
        >>> evaluate(methods=["bias"]).save("runs/bias")
        >>> len(load_run("runs/bias").metrics.query("metric == 'mae'"))
        5
    """
    if not directories:
        raise ConfigError("Name the run directory to load.")
    run = merge_runs({str(directory): serialization.load_run(Path(directory)) for directory in directories})
    # A single run may be saved over itself, but a merged run must not replace one of its sources.
    input_paths = [Path(directory, MANIFEST) for directory in directories] if len(directories) > 1 else []
    return Results(run, input_paths)


def _get_run_directory(
    out: PathLike | bool | None, config: LoadedConfig, protected_paths: Sequence[PathLike]
) -> Path | None:
    """Resolve `out`. There is no default directory if the config is overridden, or if it holds a protected file."""
    if out is not True:
        return Path(out) if out else None
    if config.path is None or config.overridden_keys:
        return None
    directory = Path("results", config.path.stem)
    if any(Path(path).resolve().parent == directory.resolve() for path in protected_paths):
        return None
    return directory


@contextmanager
def _defer_write_errors(messages: list[Message]) -> Iterator[None]:
    """Catch FileInUseError and append its message to `messages`, so that the remaining files are written."""
    try:
        yield
    except FileInUseError as error:
        messages.append(error.message)
