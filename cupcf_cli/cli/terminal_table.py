"""Lay a table out for a terminal."""

import shutil
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

lazy from rich import box
lazy from rich.console import Console as RichConsole
lazy from rich.table import Table as RichTable
lazy from rich.text import Text

from cupcf_cli.reporting.renderers.cell_style import PLAIN_STYLE, SIGNIFICANCE_SYMBOLS
from cupcf_cli.reporting.renderers.text import render_aligned_text
from cupcf_cli.reporting.renderers.width import PAGE_WIDTH_CHARACTERS, split_wide_table
from cupcf_cli.reporting.table import AnnotatedValue, Batch, CategoricalColumn, Table, is_numeric, map_cells
from cupcf_cli.text.escaping import escape_control_characters

MAX_RICH_CELLS = 3000
"""A larger table is streamed as plain columns, since Rich would take seconds to lay it out."""
UNLIMITED_WIDTH = 1 << 14
PADDING_CHARACTER = "\u2800"
"""Replaces the space that aligns an unmarked number with the marked ones, which Rich would strip."""


def render_for_terminal(table: Table, note_width: int) -> Iterator[str]:
    """Yield the table's text. One that is wider than the terminal is divided between its columns."""
    batches = iter(table.batches)
    buffered_batches: list[Batch] = []
    cell_count = 0
    for batch in batches:
        buffered_batches.append(batch)
        cell_count += len(batch) * len(batch[0].codes if isinstance(batch[0], CategoricalColumn) else batch[0])
        if cell_count > MAX_RICH_CELLS:
            yield from render_aligned_text(replace(table, batches=chain(buffered_batches, batches)))
            return
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else PAGE_WIDTH_CHARACTERS
    sections = list(split_wide_table(replace(table, batches=buffered_batches), width))
    for index, section in enumerate(sections):
        title = section.title if index == 0 else ""
        notes = section.notes if index == len(sections) - 1 else ()
        yield _render_with_rich(replace(section, title=title, notes=notes), note_width)


def _render_with_rich(table: Table, note_width: int) -> str:
    grid = _build_grid(table)
    console = RichConsole(width=None if sys.stdout.isatty() else UNLIMITED_WIDTH, highlight=False)
    if sys.stdout.isatty() and console.measure(grid).maximum >= console.width:
        grid.padding = (0, 0)
    with console.capture() as capture:
        console.print(Text(escape_control_characters(table.title), "bold"))
        console.print(grid)
        for note in table.notes:
            text = textwrap.fill(
                escape_control_characters(note), min(console.width, note_width), break_on_hyphens=False
            )
            console.print(Text(text, "dim"))
    return "".join(line.replace(PADDING_CHARACTER, " ").rstrip() + "\n" for line in capture.get().splitlines())


def _build_grid(table: Table) -> RichTable:
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(table.columns):
        heading_lines = table.headings[index] if table.headings else [name]
        has_numbers = any(is_numeric(batch[index]) for batch in table.batches)
        heading = Text("\n".join(map(escape_control_characters, heading_lines)))
        grid.add_column(heading, justify="right" if has_numbers else "left", overflow="fold")
    style = replace(PLAIN_STYLE, significance_symbols=SIGNIFICANCE_SYMBOLS | {0: PADDING_CHARACTER})
    for batch in table.batches:
        style_columns = [map_cells(column, _get_cell_style) for column in batch]
        for row, cell_styles in zip(style.format_rows(table, batch), zip(*style_columns, strict=True), strict=True):
            grid.add_row(*map(Text, row, cell_styles, strict=True), style="bold" if "Mean" in row[1:2] else None)
    return grid


def _get_cell_style(cell: object) -> str:
    return "bold" if isinstance(cell, AnnotatedValue) and cell.is_best else ""
