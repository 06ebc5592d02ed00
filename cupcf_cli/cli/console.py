"""Write results to standard output, and notes and progress to standard error."""

import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import islice

import click

from cupcf_cli.cli.messages import format_with_flags
from cupcf_cli.cli.terminal_table import render_for_terminal
from cupcf_cli.errors import Message
from cupcf_cli.parallel.progress import Progress, Reporter
from cupcf_cli.reporting.renderers.text import render_markdown
from cupcf_cli.reporting.table import Table
from cupcf_cli.text.escaping import escape_control_characters
lazy from cupcf_cli.reporting.method_notes import build_fallback_warnings
lazy from cupcf_cli.reporting.renderers.latex import render_latex
lazy from cupcf_cli.reporting.renderers.machine_readable import render_csv, render_json
lazy from cupcf_cli.reporting.tuning import build_tuning_warnings
lazy from cupcf_cli.results.records import Run

NOTE_WIDTH = 100


class Console(Reporter):
    """Prints in one of the output formats.

    Attributes:
        is_human_readable: Whether the format is human-readable, and so can hold several tables with titles and notes.
    """

    def __init__(self, format: str = "table", quiet: bool = False) -> None:
        super().__init__(quiet)
        self.format = format
        self.is_human_readable = format not in ("csv", "json")
        self._is_streaming_to_terminal = False

    def note(self, message: Message) -> None:
        if not self.quiet:
            with suppress(OSError):  # A closed standard error must not stop the work.
                click.echo(escape_control_characters(format_with_flags(message)), err=True)

    def track_progress(  # type: ignore[override]
        self, title: str, total: int | None = None, unit: str = "fold"
    ) -> AbstractContextManager[Progress]:
        return Reporter(self.quiet or self._is_streaming_to_terminal).track_progress(title, total, unit)

    def show_run_notes(self, run: Run) -> None:
        """Print the warnings and selected hyperparameters, for which CSV and JSON have no column."""
        for warning in build_fallback_warnings(run.methods, run.conditions) + build_tuning_warnings(run):
            self.note(warning)
        for condition in run.conditions:
            labels = "".join(f", {name} {value}" for name, value in run.get_label_filter(condition))
            for choice in condition.choices:
                seed = f", seed {choice.fold.seed}" if run.has_several_seeds else ""
                self.note(f"{choice.method}{labels}{seed}, fold {choice.fold.number}: chose {choice.chosen}")

    def show_tables(self, tables: Iterable[Table], streaming: bool = False) -> None:
        """Print tables. CSV and JSON hold only one. With `streaming`, a terminal shows no progress bar between rows."""
        tables = list(tables)
        self._is_streaming_to_terminal = streaming and sys.stdout.isatty()
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
        chunks = self._render(tables)
        # The heading waits for the first rows, so that a run that fails at once prints only its error.
        sys.stdout.write("".join(islice(chunks, 3)))
        sys.stdout.writelines(chunks)
        sys.stdout.flush()
        for table in tables:
            for warning in table.warnings:
                self.note(warning)

    def _render(self, tables: Sequence[Table]) -> Iterator[str]:
        match self.format:
            case "table":
                for index, table in enumerate(tables):
                    yield "\n" if index else ""
                    yield from render_for_terminal(table, NOTE_WIDTH)
            case "csv":
                (table,) = tables
                yield from render_csv(table, escape_controls=sys.stdout.isatty())
            case "json":
                (table,) = tables
                yield from render_json(table)
            case "latex":
                yield from render_latex(tables)
            case _:
                yield from render_markdown(tables)
