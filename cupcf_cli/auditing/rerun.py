"""Build the `cupcf evaluate` commands that rerun the valid protocol variants that fit."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cupcf_cli.auditing.evaluation import select_free_params
from cupcf_cli.auditing.inference import AuditResult
from cupcf_cli.auditing.variants import ProtocolVariant
from cupcf_cli.config.bundled import BUNDLED_CONFIG_DIRECTORY
from cupcf_cli.config.method_spec import format_option_value, parse_method_spec
from cupcf_cli.config.schema import SETTINGS, get_flag_name
from cupcf_cli.evaluation.metrics.rating_errors import COVERED
from cupcf_cli.evaluation.metrics.registry import METRICS
from cupcf_cli.experiment.session import Session
from cupcf_cli.models.base import NamedMethod
from cupcf_cli.results.records import MetricValue

_SUPPORTED_VALUES = {
    "training": ("held-out",),
    "fallback": ("mean", "skip"),
    "rounding": ("none",),
    "average": ("pairs",),
    "top_n_rounding": ("half-up", "none"),
    "top_n_average": ("pooled",),
    "undefined": ("skip",),
    "min_test_ratings": ("1",),
}
"""The values of the evaluation choices that `evaluate` implements."""


@dataclass(frozen=True)
class RerunCommand:
    """The arguments of `cupcf evaluate`. `str` formats them for a shell."""

    config_path: Path | None
    settings: Mapping[str, Any]
    plugin_paths: Sequence[str]

    def __str__(self) -> str:
        arguments = ["cupcf", "evaluate"]
        if path := self.config_path:
            arguments.append(path.stem if path.parent == BUNDLED_CONFIG_DIRECTORY else str(path))
        for key, value in self.settings.items():
            arguments += _format_setting(key, value)
        for plugin_path in self.plugin_paths:
            arguments += ["--plugin", plugin_path]
        return shlex.join(arguments)


def create_rerun_commands(
    result: AuditResult, session: Session, overrides: Mapping[str, Any], plugins: Sequence[Any]
) -> list[RerunCommand]:
    """Return a command for each fitting variant that `evaluate` supports, with the audit's settings and plug-ins."""
    base_settings = {key: value for key, value in overrides.items() if key not in ("methods", "method", "published")}
    plugin_paths = [str(plugin) for plugin in plugins if isinstance(plugin, str | os.PathLike)]
    commands = []
    for variant in result.fitting_variants:
        if _is_supported(variant, result.grid.cells):
            settings = base_settings | _convert_to_settings(variant, result.grid.cells, session)
            commands.append(RerunCommand(session.loaded_config.path, settings, plugin_paths))
    return commands


def _is_supported(variant: ProtocolVariant, cells: Sequence[MetricValue]) -> bool:
    if variant["folds"] == "all" or variant["test_sets"] == "one":
        return False
    if variant["fallback"] == "skip" and any(cell.key.top_n for cell in cells):
        return False  # Only the error metrics can be restricted to the covered pairs.
    return all(variant[name] in values for name, values in _SUPPORTED_VALUES.items())


def _convert_to_settings(variant: ProtocolVariant, cells: Sequence[MetricValue], session: Session) -> dict[str, Any]:
    settings: dict[str, Any] = {"split": variant["split"]} if variant["split"] else {}
    if variant["folds"] not in ("", str(session.config.split.folds)):
        settings["folds"] = variant["folds"]
    if variant["fallback"] == "skip" or any(METRICS[cell.key.name].protocol is COVERED for cell in cells):
        settings["covered"] = True
    if top_n_keys := [cell.key for cell in cells if cell.key.top_n]:
        settings["rounding"] = variant["top_n_rounding"]
        settings["top_n"] = sorted({key.top_n for key in top_n_keys if key.top_n})
        settings["like"] = sorted({key.threshold for key in top_n_keys if key.threshold is not None})
        settings["ranking"] = sorted({METRICS[key.name].protocol.name for key in top_n_keys})
    else:
        settings["ranking"] = "none"
    labels = {cell.method for cell in cells}
    methods = [named for named in session.get_methods() if named.label in labels]
    return settings | {"methods": [_format_method(named, variant, session) for named in methods]}


def _format_method(named: NamedMethod, variant: ProtocolVariant, session: Session) -> str:
    """Return the specification of a method with the options of `variant`, without any custom label."""
    specs = {spec.label or spec.text: spec for spec in session.config.training.methods}
    spec = specs.get(named.grid_label or named.label) or parse_method_spec(named.label)  # A Python object has no text.
    params = dict(named.grid_point)
    for name, value in select_free_params(named, variant).items():
        _, current_values = named.method.get_params()[name]
        if current_values != [value]:
            params[name] = value
    return spec.format_with_options({**spec.options, **{name: (value,) for name, value in params.items()}})


def _format_setting(key: str, value: Any) -> list[str]:
    flag = get_flag_name(key)
    if isinstance(value, bool):
        return [flag if value else f"--no-{flag.removeprefix('--')}"]
    if isinstance(value, Mapping):
        value = [f"{name}={format_option_value(option_value)}" for name, option_value in value.items()]
    arguments = map(_format_argument, value if isinstance(value, list | tuple) else [value])
    if SETTINGS[key].is_pair:
        return [flag, *arguments]
    return [*(flag, argument) for argument in arguments]


def _format_argument(value: object) -> str:
    """Format one value of a flag. Data that was passed as a Python object becomes a placeholder."""
    if isinstance(value, float):
        return f"{value:.15g}"
    return str(value) if isinstance(value, str | int | os.PathLike) else "FILE"
