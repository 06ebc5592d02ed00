"""`cupcf audit`."""

import textwrap
from pathlib import Path
from typing import Any

import click

from cupcf_cli.cli import options
from cupcf_cli.config import schema
from cupcf_cli.text.escaping import escape_control_characters
lazy from cupcf_cli.api import audits
lazy from cupcf_cli.auditing import report
lazy from cupcf_cli.auditing.verdict import format_verdict
lazy from cupcf_cli.cli.console import NOTE_WIDTH, Console


@click.command(short_help="Explain why a paper's numbers differ.")
@click.argument("config", required=False)
@options.declare_option(
    "--against",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The published table.  [default: the config's]",
)
@options.declare_option(
    "--vary",
    multiple=True,
    metavar="KEY=VALUE/...",
    help="Also try these values of an option, of folds or of split, or only these of a choice; repeatable.",
)
@options.declare_option(
    "--out", type=click.Path(path_type=Path), metavar="DIR", help="Write the tables and the figure here."
)
@options.declare_setting_options(
    schema.DATA_GROUP, schema.METHODS_GROUP, schema.SPLITTING_GROUP, keys=["seed", "ranking", "like"]
)
@options.execution_options
def audit(config: str | None, format: str, quiet: bool, **arguments: Any) -> None:
    """Run a table's methods under every variant of the protocol that papers leave unstated, and report which fit.

    The default methods are the table's labels.

    \b
    cupcf audit --against paper.csv
    cupcf audit --against paper.csv --vary k=20/40/80 --out runs/audit
    cupcf audit cupcf --like 4
    """
    console = Console(format, quiet)
    completed_audit = audits.audit(config, reporter=console, **options.select_specified_arguments(arguments))
    result = completed_audit.result
    verdict = format_verdict(result)
    rerun_lines = report.format_rerun_lines(result, completed_audit.rerun_commands)
    if format == "table":
        click.echo(f"{textwrap.fill(verdict, NOTE_WIDTH)}\n")
        console.show_tables(report.build_display_tables(result, include_verdict=False).values())
        if rerun_lines:
            click.echo("\n" + "\n".join(map(escape_control_characters, rerun_lines)))
        return
    for line in [verdict, *rerun_lines]:
        console.note(line)
    if console.is_human_readable:
        console.show_tables(report.build_display_tables(result).values())
    else:
        for note in completed_audit.notes:
            console.note(note)
        console.show_tables([report.build_variants_table(result)])
