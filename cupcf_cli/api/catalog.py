"""List and download the named data sets, and list the methods."""

from typing import Any

lazy import pandas as pd

from cupcf_cli.config.suggestions import suggest_similar
from cupcf_cli.errors import ConfigError, DownloadError
from cupcf_cli.parallel.progress import Reporter
from cupcf_cli.text.formatting import quote_value
lazy from cupcf_cli.data.datasets import cache
lazy from cupcf_cli.data.datasets.catalog import NAMED_DATASETS
lazy from cupcf_cli.data.loading import complete_cached_dataset, fetch_dataset
lazy from cupcf_cli.experiment.session import Session
lazy from cupcf_cli.models.base import Method
lazy from cupcf_cli.models.registry import Registry
lazy from cupcf_cli.storage.files import get_cache_directory


def download(
    *names: str, source: str | None = None, force: bool = False, reporter: Reporter | None = None
) -> pd.DataFrame:
    """Download named data sets into the cache, and list them. Without names, list all of them.

    Args:
        *names: The data sets, such as `"ml-100k"`.
        source: `"auto"`, `"official"`, `"mirror"`, a path or a URL. By default `$CUPCF_SOURCE`, or else `"auto"`.
        force: Whether to download a data set even if it is cached.
        reporter: Receives notes and progress. By default, notes go to the logger `cupcf`.

    Returns:
        Each data set's name, size and rating scale, and whether it is cached.
    """
    reporter = reporter or Reporter()
    for name in names:
        if name not in NAMED_DATASETS:
            raise ConfigError(t"There is no named set {quote_value(name)}. {suggest_similar(name, NAMED_DATASETS)}")
    if not names and (source or force):
        raise ConfigError("Name the data set to download, such as ml-100k.")
    specs = [NAMED_DATASETS[name] for name in dict.fromkeys(names)]
    for spec in specs:
        if not force and (cached_dataset := cache.read_dataset(spec)):
            complete_cached_dataset(spec, cached_dataset, spec.side_files, source, reporter)
        else:
            dataset = fetch_dataset(spec, source, reporter)
            try:
                cache.write_dataset(spec, dataset)
            except OSError as error:
                hint = "Set CUPCF_DATA_DIR to a writable directory with free space."
                raise DownloadError(f"Cannot write to {get_cache_directory()}: {error.strerror}. {hint}") from error
    specs = specs or list(NAMED_DATASETS.values())
    for terms in dict.fromkeys(spec.terms for spec in specs):
        reporter.note(terms)
    reporter.note(f"The cache is {get_cache_directory()}")
    rows = [
        (
            spec.name,
            *spec.counts,
            str(spec.scale or "implicit"),
            "yes" if cache.get_dataset_path(spec).exists() else "no",
        )
        for spec in specs
    ]
    return pd.DataFrame(rows, columns=["name", "users", "items", "ratings", "scale", "cached"])


def list_methods(plugins: Any = (), *, reporter: Reporter | None = None) -> pd.DataFrame:
    """List the methods.

    Args:
        plugins: Python files or functions whose methods to list too.
        reporter: Receives notes. By default, they go to the logger `cupcf`.

    Returns:
        Each method's name, status, summary and default options.
    """
    rows = []
    for definition in load_registry(plugins, reporter).values():
        summary, _, _ = definition.description.partition("\n")
        defaults = " ".join(f"{name}={default}" for name, default, _ in describe_options(definition.method))
        rows.append((definition.name, definition.status, summary, defaults))
    return pd.DataFrame(rows, columns=["method", "status", "description", "options"])


def load_registry(plugins: Any, reporter: Reporter | None) -> Registry:
    """Return the built-in methods and those that `plugins` declare, by name."""
    return Session(None, {}, plugins, reporter=reporter).builder.registry


def describe_options(method: Method) -> list[tuple[str, str, str]]:
    """Return the name, the formatted default and the help text of each option of `method`."""
    return [
        (name, " or ".join(map(option.format_value, defaults)), option.help)
        for name, (option, defaults) in method.get_params().items()
    ]
