"""`cupcf compare`."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from cupcf_cli.cli import options
from cupcf_cli.config.check_criteria import DEFAULT_TOLERANCE, CheckCriteria
from cupcf_cli.config.schema import SETTINGS
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.text.formatting import format_count
lazy from cupcf_cli.api.experiments import evaluate, load_run
lazy from cupcf_cli.api.results import Results
lazy from cupcf_cli.cli.console import Console
lazy from cupcf_cli.reporting.contents import build_compare_tables
lazy from cupcf_cli.reporting.csv_tables import build_check_table, build_comparison_csv_table
lazy from cupcf_cli.results.checks import Check
lazy from cupcf_cli.results.expected_values import ExpectedValues
lazy from cupcf_cli.results.records import Run
lazy from cupcf_cli.results.run_directory import MANIFEST, is_run_directory

MAX_SHOWN_CHECKS = 60
"""A longer table shows only the failures, which the passing rows would hide."""
SAVED_RUN_SETTINGS = {"reference", "metric", "ranking", "encoding"}
"""The settings that apply to a saved run."""


@click.command(short_help="Rank methods or saved runs, or check them against known values.")
@click.argument("sources", nargs=-1, metavar="[CONFIG | RUN_DIR...]")
@options.declare_option(
    "--against", metavar="FILE|RUN_DIR|published", help="Check against these values; exit 1 if they differ."
)
@options.declare_option(
    "--tolerance", metavar="X|X%", help=f"Largest difference, absolute or relative.  [default: {DEFAULT_TOLERANCE}]"
)
@options.declare_option(
    "--means", is_flag=True, help="Check the means of folds, as when a table's folds are not the same."
)
@options.declare_option("--no-worse", is_flag=True, help="Pass values that are better than expected too.")
@options.declare_option(
    "--significance-level", metavar="P", help="With --no-worse, fail only where a run's paired test gives p < P too."
)
@options.experiment_options
def compare(
    sources: tuple[str, ...],
    against: str | None,
    tolerance: str | None,
    means: bool,
    no_worse: bool,
    significance_level: str | None,
    format: str,
    quiet: bool,
    **arguments: Any,
) -> None:
    """Rank methods or saved runs by MAE or another metric, with paired tests, or check them against known values.

    \b
    cupcf compare baselines
    cupcf compare --method cupcf --method cupcf-plus --method bias
    cupcf compare runs/mine runs/theirs
    cupcf compare cupcf --against results/cupcf --tolerance 1e-6
    cupcf compare runs/new --against runs/old --no-worse --significance-level 0.05 --tolerance 2%
    """
    console = Console(format, quiet)
    overrides = options.select_specified_arguments(arguments)
    if against is None:
        if tolerance is not None or means or no_worse or significance_level is not None:
            raise ConfigError(
                t"{Parameter('tolerance')}, {Parameter('means')}, {Parameter('no_worse')} and "
                t"{Parameter('significance_level')} need {Parameter('against', 'FILE')} or "
                t"{Parameter('against', 'RUN_DIR')}."
            )
        _show_comparison(_load_or_evaluate(sources, overrides, [], console).run, console)
        return

    criteria = CheckCriteria.parse(
        DEFAULT_TOLERANCE if tolerance is None else tolerance, means, no_worse, significance_level
    )
    expected = ExpectedValues.read(against, criteria, overrides.get("encoding", "utf-8"))
    protected_paths = []
    if expected.path:
        protected_paths.append(expected.path / MANIFEST if expected.stored_run else expected.path)
    run = _load_or_evaluate(sources, overrides, protected_paths, console).run
    checks, notes = expected.check_run(run, filter_metrics="metric" in overrides)  # A config's own metric only ranks.
    _show_checks(run, checks, console)
    for note in [*notes, _summarize_checks(checks, against, criteria)]:
        console.note(note)
    if any(check.status != "ok" for check in checks):
        click.get_current_context().exit(1)


def _show_comparison(run: Run, console: Console) -> None:
    if console.is_human_readable:
        console.show_tables(build_compare_tables(run).values())
    else:
        console.show_run_notes(run)
        console.show_tables([build_comparison_csv_table(run)])


def _show_checks(run: Run, checks: list[Check], console: Console) -> None:
    shown_checks = checks
    if len(checks) > MAX_SHOWN_CHECKS and console.format == "table":
        shown_checks = [check for check in checks if check.status != "ok"]
    if shown_checks:
        with suppress(BrokenPipeError):  # The exit code must not depend on whether the table was read.
            console.show_tables([build_check_table(run, shown_checks, mark_reconstructions=console.is_human_readable)])


def _summarize_checks(checks: Sequence[Check], against: str, criteria: CheckCriteria) -> str:
    counts = Counter(check.status for check in checks)
    summary = f"{counts['ok']:,} of {format_count(len(checks), 'value')} within {criteria.tolerance} of {against}"
    if criteria.significance_level:
        summary += f", or not significantly worse (Holm-corrected p < {criteria.significance_level:g})"
    elif criteria.no_worse:
        summary += ", or better"
    if counts["ok"] < len(checks):
        verb = "are worse" if criteria.no_worse else "differ"
        summary += f"; {counts['differs']:,} {verb}, and the run lacks {counts['missing']:,}"
    return f"{summary}."


def _load_or_evaluate(
    sources: Sequence[str], overrides: dict[str, Any], protected_paths: list[Path], console: Console
) -> Results:
    """Load saved runs, or evaluate a config. A bare name is a config, unless a run directory has that name."""
    names_directory = any(
        is_run_directory(Path(source)) or ("/" in source and Path(source).is_dir()) for source in sources
    )
    if len(sources) <= 1 and not names_directory:
        overrides.setdefault("out", True)
        return evaluate(*sources, keep=protected_paths, reporter=console, **overrides)
    if fixed_keys := (overrides.keys() & SETTINGS.keys()) - SAVED_RUN_SETTINGS:
        raise ConfigError(
            t"{Parameter(min(fixed_keys))} cannot change a saved run. "
            t"Remove it, or pass a config in place of the run directories."
        )
    results = load_run(*sources)
    results = results.with_comparison(overrides.get("metric"), overrides.get("reference"), overrides.get("ranking"))
    if "out" in overrides:
        results.save(overrides["out"], keep=[*protected_paths, *(Path(source, MANIFEST) for source in sources)])
        console.note(f"Wrote {overrides['out']}")
    return results
