"""`cupcf similarity`."""

from dataclasses import replace
from typing import Any

import click

import cupcf_cli
from cupcf_cli.cli import options
from cupcf_cli.config.fields import Integer
from cupcf_cli.errors import ConfigError, Parameter
lazy from cupcf_cli.cli.console import Console

DEFAULT_NEIGHBOR_COUNT = 10


@click.command(short_help="List the nearest users, or the most similar items.")
@click.argument("config", required=False)
@options.declare_option("--user", metavar="ID", help="Only this user.  [default: all users]")
@options.declare_option("--item", metavar="ID", help="List the items most similar to this one, named by id or title.")
@options.declare_option(
    "--top",
    "n",
    type=Integer(1, 10**9),
    metavar="N",
    help=f"Neighbours for each user.  [default: {DEFAULT_NEIGHBOR_COUNT}]",
)
@options.declare_option("--matrix", is_flag=True, help="The full matrix, for up to 2,000 users.")
@options.model_options
def similarity(
    config: str | None,
    user: str | None,
    item: str | None,
    n: int | None,
    matrix: bool,
    format: str,
    quiet: bool,
    **arguments: Any,
) -> None:
    """List the nearest neighbours of one user, or of all. A blend shows its measures side by side.

    \b
    cupcf similarity --user 1
    cupcf similarity --item 50
    cupcf similarity --method pearson --top 50 --format csv
    cupcf similarity --data small.csv --method nhsm --matrix
    """
    if matrix and (user is not None or item is not None or n):
        raise ConfigError("--matrix shows all pairs. Remove --user, --item and --top, or --matrix.")
    if user is not None and item is not None:
        raise ConfigError("Give either --user or --item.")
    n = n or DEFAULT_NEIGHBOR_COUNT
    console = Console(format, quiet)
    model = cupcf_cli.fit(
        config=config, lazy=True, reporter=console, **options.select_specified_arguments(arguments)
    ).to_streaming()
    if item is None and model.side == "item":
        console.note("This method's neighbours are items, so the ids below, and --user, are items.")
        result = model.compute_similarity_matrix() if matrix else model.similar(item=user, n=n, side="item")
    else:
        result = model.compute_similarity_matrix() if matrix else model.similar(user, item, n)

    tables = list(result.display_tables)
    if not console.is_human_readable:
        if len(tables) > 1:
            example = Parameter("methods", "pearson")
            raise ConfigError(t"A matrix as CSV or JSON holds one measure. Choose it, as in {example}.")
        tables = [result.table]
    if item is None:  # The first column is named after the flag, also for an item-based method.
        tables = [replace(table, columns=["user", *table.columns[1:]]) for table in tables]
    console.show_tables(tables, streaming=user is None and item is None and not matrix)
