"""`cupcf methods`."""

from collections.abc import Iterator
from pathlib import Path

import click

from cupcf_cli.cli import options
from cupcf_cli.config.name_hints import NameKind, format_name_hint
from cupcf_cli.errors import ConfigError
from cupcf_cli.text.formatting import quote_value
lazy from cupcf_cli.api.catalog import describe_options, list_methods, load_registry
lazy from cupcf_cli.cli.console import Console
lazy from cupcf_cli.cli.frames import convert_frame
lazy from cupcf_cli.models.base import Method, Task
lazy from cupcf_cli.models.registry import STATUS_LEGEND, Registry
lazy from cupcf_cli.reporting.table import Table

OPTION_COLUMNS = ("option", "default", "meaning")
OPTION_NOTES = (
    "A blend passes options on to its members.",
    "Any option can be a grid, as in k=10/50/300, and tune=mae or tune=ndcg@10 selects from it by grid search.",
    "--trials N searches every method's ranges, or one of your own such as k=5..500.",
    "`cupcf methods NAME` gives a method's formula, and all its options with their defaults.",
)


@click.command(short_help="List the methods and their options.")
@click.argument("name", required=False)
@options.plugin_option
@options.output_options
def methods(name: str | None, plugins: tuple[Path, ...], format: str, quiet: bool) -> None:
    """List the methods and their options, or give one method's formula and defaults.

    \b
    cupcf methods
    cupcf methods nhsm
    """
    console = Console(format, quiet)
    if name is not None:
        console.show_tables([_create_method_help(load_registry(plugins, console), name)])
    elif console.is_human_readable:
        console.show_tables(_create_overview_help(load_registry(plugins, console)))
    else:
        console.show_tables([convert_frame("", list_methods(plugins, reporter=console))])


def _create_overview_help(registry: Registry) -> list[Table]:
    rows = [(name, entry.status, entry.description.partition("\n")[0]) for name, entry in registry.items()]
    measure_options = describe_options(registry["pearson"].method)
    return [
        Table.from_rows("Methods", ["method", "status", "description"], rows, [STATUS_LEGEND]),
        Table.from_rows("Options of every measure", OPTION_COLUMNS, measure_options, OPTION_NOTES),
    ]


def _create_method_help(registry: Registry, name: str) -> Table:
    if name not in registry:
        raise ConfigError(
            t"There is no method {quote_value(name)}. {format_name_hint(name, NameKind.METHOD, registry)}"
        )
    entry = registry[name]
    summary, _, formula = entry.description.partition("\n\n")
    notes = [*formula.splitlines(), *_describe_search_spaces(entry.method)]
    if entry.status:
        notes.append(f"Status {entry.status}. {STATUS_LEGEND}")
    return Table.from_rows(f"{name}: {summary}", OPTION_COLUMNS, describe_options(entry.method), notes)


def _describe_search_spaces(method: Method) -> Iterator[str]:
    """Yield a sentence on what --trials searches, for each task that has a search space."""
    params = method.get_params()
    for task in Task if method.capabilities.predicts_ratings else [Task.RANKING]:
        dimensions = []
        for name, domain in method.get_search_space(task).items():
            option, _ = params[name]
            values = "/".join(map(option.format_value, domain)) if isinstance(domain, tuple) else domain
            dimensions.append(f"{name}={values}")
        if dimensions:
            yield f"For {task.value}, --trials searches {', '.join(dimensions)}."
