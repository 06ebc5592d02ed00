"""`cupcf predict`."""

from pathlib import Path
from typing import Any

import click

import cupcf_cli
from cupcf_cli.cli import options
from cupcf_cli.config.fields import Integer
from cupcf_cli.errors import ConfigError, Parameter
lazy from cupcf_cli.cli.console import Console

VALID_QUERIES = ({"user", "item"}, {"user", "n"}, {"n"}, {"ratings", "n"}, {"pairs"})
_FILE = click.Path(path_type=Path)


@click.command(short_help="Predict ratings, or recommend a Top-N list.")
@click.argument("config", required=False)
@options.declare_option("--user", metavar="ID", help="The user. With --top, omit it for all users' lists.")
@options.declare_option("--item", metavar="ID", help="The item to predict, by id or title.")
@options.declare_option("--top", "n", type=Integer(1, 10**6), metavar="N", help="Recommend this many unrated items.")
@options.declare_option("--pairs", type=_FILE, metavar="FILE", help="A file of users and items to predict.")
@options.declare_option(
    "--ratings", type=_FILE, metavar="FILE", help="With --top: a new user, as a file of item,rating."
)
@options.declare_option("--items", type=_FILE, metavar="FILE", help="With --top: recommend only these items.")
@options.declare_option(
    "--pairs-columns", metavar="ROLES", help="The roles of the columns of --pairs, such as -,user,item."
)
@options.declare_option(
    "--ratings-columns", metavar="ROLES", help="The roles of the columns of --ratings, such as item,-,rating."
)
@options.declare_option("--explain", is_flag=True, help="Show the formula, the neighbours and each measure's term.")
@options.model_options
def predict(
    config: str | None,
    user: str | None,
    item: str | None,
    n: int | None,
    pairs: Path | None,
    ratings: Path | None,
    items: Path | None,
    pairs_columns: str | None,
    ratings_columns: str | None,
    explain: bool,
    format: str,
    quiet: bool,
    **arguments: Any,
) -> None:
    """Predict one pair or a file of pairs, or recommend a Top-N list. The method is fitted on all the data.

    A method that predicts no ratings gives the pairs' scores instead.

    \b
    cupcf predict --user 1 --item 50 --explain
    cupcf predict --user 1 --top 10
    cupcf predict --ratings me.csv --top 10
    cupcf predict --data mine.csv --pairs pairs.csv --format csv
    """
    query = set(
        options.select_specified_arguments({"user": user, "item": item, "n": n, "pairs": pairs, "ratings": ratings})
    )
    if query not in VALID_QUERIES:
        raise ConfigError(
            "Give one of: --user ID --item ID, --user ID --top N, --top N, --ratings FILE --top N, or --pairs FILE."
        )
    if not n and (items or arguments["min_votes"]):
        parameter = Parameter("items" if items else "min_votes")
        raise ConfigError(t"{parameter} applies to Top-N lists. Add {Parameter('n', 'N')}, or remove it.")

    console = Console(format, quiet)
    model = cupcf_cli.fit(
        config=config, lazy=True, reporter=console, **options.select_specified_arguments(arguments)
    ).to_streaming()
    if n:
        result = model.recommend(
            user, n, ratings=ratings, items=items, explain=explain, ratings_columns=ratings_columns
        )
    elif model.predicts_ratings or explain:
        result = model.predict(pairs or (user, item), explain, pairs_columns)
    else:
        result = model.score(pairs or (user, item), pairs_columns)
    tables = result.display_tables if console.is_human_readable else [result.table]
    console.show_tables(tables, streaming=query == {"n"} and not explain)
