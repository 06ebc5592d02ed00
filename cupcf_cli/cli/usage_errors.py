"""Correct two common usage errors: a method's option given as a flag, and a method or data set given as CONFIG."""

from collections.abc import Collection, Sequence
from itertools import islice
from pathlib import Path

import click

from cupcf_cli.config.bundled import BUNDLED_CONFIG_DIRECTORY
from cupcf_cli.data.datasets.catalog import NAMED_DATASETS
from cupcf_cli.experiment.built_in import create_built_in_registry
from cupcf_cli.text.formatting import quote_value

DATA_SUFFIXES = frozenset({".csv", ".tsv", ".dat", ".data", ".inter", ".parquet", ".xlsx", ".gz", ".zip"})


def correct_arguments(arguments: Sequence[str], params: Sequence[click.Parameter]) -> tuple[list[str], list[str]]:
    """Return the corrected arguments and the reason for each correction. Without reasons, there is no suggestion."""
    value_counts = {
        flag: 0 if param.is_flag else param.nargs
        for param in params
        if isinstance(param, click.Option)
        for flag in (*param.opts, *param.secondary_opts)
    }
    method_options = {"tune"} | {*definition.method.get_params() for definition in create_built_in_registry().values()}
    corrected: list[str] = []
    reasons = []
    positional_indices = []
    remaining = iter(arguments)
    for argument in remaining:
        flag, separator, value = argument.partition("=")
        key = flag.removeprefix("--").replace("-", "_")
        if flag in value_counts:
            corrected += [argument, *islice(remaining, max(value_counts[flag] - bool(separator), 0))]
        elif not argument.startswith("-"):
            positional_indices.append(len(corrected))
            corrected.append(argument)
        else:
            value = value or next(remaining, "--")
            if key not in method_options or "--option" not in value_counts or value.startswith("--"):
                return [], []  # Click's own message names the flag, and the nearest known ones.
            corrected += ["--option", f"{key}={value}"]
            reasons.append(f"{key} is an option of a method, not a flag.")

    missing_flags = _find_missing_flags([corrected[index] for index in positional_indices], value_counts)
    for index in reversed(positional_indices):
        if missing_flag := missing_flags.get(corrected[index]):
            corrected.insert(index, missing_flag)
    reasons += [
        f"{quote_value(argument)} is not a config, so it needs {flag}." for argument, flag in missing_flags.items()
    ]
    return corrected, reasons


def _find_missing_flags(positionals: Sequence[str], available_flags: Collection[str]) -> dict[str, str]:
    """Map each positional argument that names a method or a data set to the flag that it needs."""
    flags = {}
    for argument in positionals:
        path = Path(argument)
        if path.exists():
            if path.is_file() and path.suffix.lower() in DATA_SUFFIXES:
                flags[argument] = "--data"
        elif argument.partition(":")[0] in create_built_in_registry():
            flags[argument] = "--method"
        elif argument in NAMED_DATASETS:
            flags[argument] = "--data"
    # A paper's config has the name of its method. That name means the method only beside another method.
    config_names = {path.stem for path in BUNDLED_CONFIG_DIRECTORY.glob("*.yaml")}
    has_method = any(flag == "--method" and argument not in config_names for argument, flag in flags.items())
    return {
        argument: flag
        for argument, flag in flags.items()
        if flag in available_flags and (has_method or argument not in config_names)
    }
