"""`cupcf report`."""

from pathlib import Path

import click

lazy from cupcf_cli.cli.console import Console
lazy from cupcf_cli.reporting.reproduction.document import MANIFEST, render_report_files
lazy from cupcf_cli.results.run_directory import replace_files


@click.command(short_help="Write the reproduction report from saved runs.")
@click.argument("results", type=click.Path(path_type=Path), default="results")
@click.option("--quiet", "-q", is_flag=True, help="No notes.")
def report(results: Path, quiet: bool) -> None:
    """Write RESULTS/README.md, the reproduction report, from the bundled configs' runs in RESULTS.

    `make tables` runs those configs, and then this.
    """
    replace_files(results, render_report_files(results), [], MANIFEST)
    Console(quiet=quiet).note(f"Wrote {results / 'README.md'}")
