"""`cupcf evaluate`."""

from pathlib import Path
from typing import Any

import click

from cupcf_cli.cli import options
lazy from cupcf_cli.api import experiments
lazy from cupcf_cli.cli.console import Console
lazy from cupcf_cli.reporting.contents import build_evaluate_tables
lazy from cupcf_cli.reporting.csv_tables import build_metrics_csv_table


@click.command(short_help="Cross-validate methods: errors and Top-N quality, fold by fold.")
@click.argument("config", required=False)
@options.declare_option(
    "--predictions",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write every test pair's predictions here, as CSV.",
)
@options.declare_option(
    "--lists", type=click.Path(path_type=Path), metavar="FILE", help="Write the lists that were evaluated here, as CSV."
)
@options.declare_option("--every-fold", is_flag=True, help="Show the single folds below the published tables too.")
@options.experiment_options
def evaluate(
    config: str | None, every_fold: bool, format: str, quiet: bool, out: Path | None, **arguments: Any
) -> None:
    """Cross-validate methods, and give errors and Top-N quality fold by fold.

    CONFIG is a YAML file or a bundled config's name, and flags override it. A config without overrides
    writes to results/<its name>/; any other run writes only where --out says.

    \b
    cupcf evaluate cupcf
    cupcf evaluate --data mine.csv --method cupcf --method pearson:k=50 --out runs/mine
    cupcf evaluate --method cupcf:k=50/100/300,tune=mae
    """
    console = Console(format, quiet)
    run = experiments.evaluate(
        config, out=out or True, reporter=console, **options.select_specified_arguments(arguments)
    ).run
    if console.is_human_readable:
        console.show_tables(build_evaluate_tables(run, every_fold).values())
    else:
        console.show_run_notes(run)
        console.show_tables([build_metrics_csv_table(run)])
