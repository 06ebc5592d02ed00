"""`cupcf split`."""

from pathlib import Path
from typing import Any

import click

import cupcf_cli
from cupcf_cli.cli import options
from cupcf_cli.config import schema
lazy from cupcf_cli.cli.console import Console
lazy from cupcf_cli.cli.frames import convert_frame


@click.command(short_help="Write the folds as CSV files, for another tool.")
@click.argument("config", required=False)
@options.declare_option(
    "--out", type=click.Path(path_type=Path), required=True, metavar="DIR", help="Write the folds here."
)
@options.declare_option("--with-times", is_flag=True, help="Add the column timestamp, for time-aware tools.")
@options.declare_option("--with-validation", is_flag=True, help="Move the validation rows to validation.csv.")
@options.declare_setting_options(schema.DATA_GROUP, schema.SPLITTING_GROUP, keys=["seed"])
@options.output_options
def split(config: str | None, format: str, quiet: bool, **arguments: Any) -> None:
    """Write the folds that evaluate would use, as DIR/1/train.csv, DIR/1/test.csv and so on.

    To evaluate another tool's output on them, use --method file:path=FILE.

    \b
    cupcf split --out folds
    cupcf split --data mine.csv --split time --out folds
    """
    console = Console(format, quiet)
    folds = cupcf_cli.split(config, reporter=console, **options.select_specified_arguments(arguments))
    console.show_tables([convert_frame("Ratings in each fold", folds)])
