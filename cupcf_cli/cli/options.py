"""The flags that several commands share. Those that affect results are generated from the config schema."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import click

from cupcf_cli.config import schema
from cupcf_cli.config.fields import BOOLEAN, Integer, OneOf
lazy from cupcf_cli.splitting.registry import SPLITTERS

type Decorator = Callable[[Any], Any]

EXECUTION = "execution"
OUTPUT = "output"
SECTION_TITLES = {
    "": "Options",
    schema.DATA_GROUP: "Data",
    schema.METHODS_GROUP: "Methods",
    schema.TRAINING_GROUP: "Training",
    schema.SPLITTING_GROUP: "Splitting",
    schema.EVALUATION_GROUP: "Evaluation",
    EXECUTION: "Execution",
    OUTPUT: "Output",
}
"""The help section of each group of flags, in order. A command's own flags have no group."""


class _GroupedOption(click.Option):
    def __init__(self, *names: Any, group: str = "", **attributes: Any) -> None:
        super().__init__(*names, **attributes)
        self.group = group

    def get_help_extra(self, ctx: click.Context) -> Any:
        """Omit ranges such as 1<=x<=1000000, which belong in the error for a value outside them."""
        return {}

    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        """List the splitters under --split. Their registry imports NumPy, so it is read only here."""
        record = super().get_help_record(ctx)
        if record and self.name == "split":
            usage, help_text = record
            return usage, f"{help_text}  [choices: {', '.join(SPLITTERS)}]"
        return record


def declare_option(*names: str, **attributes: Any) -> Decorator:
    """Declare a flag. A single-valued one rejects a second, different value, of which click would keep the last."""
    if attributes.get("multiple") or attributes.get("is_flag"):
        return click.option(*names, cls=_GroupedOption, **attributes)
    default = attributes.pop("default", None)

    def get_single_value(ctx: click.Context, param: click.Parameter, values: tuple[Any, ...]) -> Any:
        if len(set(values)) > 1:
            raise click.BadParameter("it is given more than once, with different values. Keep one.")
        return values[0] if values else default

    return click.option(*names, cls=_GroupedOption, callback=get_single_value, **attributes | {"multiple": True})


def declare_setting_options(*groups: str, keys: Collection[str] = ()) -> Decorator:
    """Declare the flags of the settings in `groups` and `keys`. Their values stay strings, which the API validates."""
    selected_keys = [key for key, setting in schema.SETTINGS.items() if setting.group in groups or key in keys]
    return _compose_decorators(*map(_create_setting_option, selected_keys))


def select_specified_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that the user specified, as keywords for the API."""
    return {key: value for key, value in arguments.items() if value is not None and value != ()}


def _create_setting_option(key: str) -> Decorator:
    setting = schema.SETTINGS[key]
    flag = schema.get_flag_name(key)
    help_text = f"{setting.help}; repeatable." if setting.is_repeatable else f"{setting.help}."
    if setting.value_type is BOOLEAN:
        return declare_option(f"{flag}/--no-{flag.removeprefix('--')}", key, help=help_text, group=setting.group)
    default = schema.Config().get_value(key)
    if default_text := " ".join(map(setting.format_value, default if isinstance(default, tuple) else [default])):
        help_text += f"  [default: {default_text}]"
    return declare_option(
        flag,
        key,
        metavar=setting.metavar or "|".join(setting.value_type.choices),
        multiple=setting.is_repeatable,
        nargs=2 if setting.is_pair else 1,
        help=help_text,
        group=setting.group,
    )


def _compose_decorators(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


plugin_option = declare_option(
    "--plugin",
    "plugins",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A Python file with your own measures, predictors, methods or metrics; repeatable.",
    group=schema.METHODS_GROUP,
)
output_options = _compose_decorators(
    declare_option(
        "--format",
        type=OneOf("table", "csv", "json", "markdown", "latex"),
        default="table",
        help="Output format.",
        group=OUTPUT,
    ),
    declare_option("--quiet", "-q", is_flag=True, help="No notes and no progress bar.", group=OUTPUT),
)
execution_options = _compose_decorators(
    plugin_option,
    declare_option(
        "--jobs",
        type=Integer(1, 1024),
        metavar="N",
        help="Threads; results never depend on it.  [default: all cores]",
        group=EXECUTION,
    ),
    declare_option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.", group=EXECUTION),
    output_options,
)
model_options = _compose_decorators(
    declare_setting_options(schema.DATA_GROUP, schema.METHODS_GROUP, schema.TRAINING_GROUP), execution_options
)
experiment_options = _compose_decorators(
    declare_setting_options(
        schema.DATA_GROUP, schema.METHODS_GROUP, schema.TRAINING_GROUP, schema.SPLITTING_GROUP, schema.EVALUATION_GROUP
    ),
    declare_option(
        "--out", type=click.Path(path_type=Path), metavar="DIR", help="Write the run directory here.", group=OUTPUT
    ),
    declare_option(
        "--resume", is_flag=True, help="Continue an interrupted run of the same data, config and code.", group=EXECUTION
    ),
    execution_options,
)
