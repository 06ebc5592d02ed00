"""Render tables as LaTeX tabulars, and as a standalone document."""

import re
from collections.abc import Iterable, Iterator
from itertools import batched, groupby
from typing import Any

from cupcf_cli.reporting.renderers.cell_style import SIGNIFICANCE_SYMBOLS, CellStyle
from cupcf_cli.reporting.renderers.templating import load_template
from cupcf_cli.reporting.renderers.width import PAGE_WIDTH_CHARACTERS, split_wide_table
from cupcf_cli.reporting.table import AnnotatedValue, Column, Table, is_numeric
from cupcf_cli.text.escaping import escape_latex

DOCUMENT_PAGE_ROWS = 42
_INTERVAL_MINUS = re.compile(r"^-(?=[0-9.]+ to )|(?<= to )-(?=[0-9])")
"""An interval is a text cell, such as "-0.5 to -0.1", whose hyphens are minus signs."""
_LATEX_STYLE = CellStyle(
    escape=lambda text: escape_latex(_INTERVAL_MINUS.sub("−", text)),
    bold_pattern=r"\textbf{{{}}}",
    deviation_pattern=r"{{\scriptsize$\,\pm\,${}}}",
    minus_sign="$-$",
    significance_symbols={
        sign: rf"\rlap{{{escape_latex(symbol)}}}" if symbol else "" for sign, symbol in SIGNIFICANCE_SYMBOLS.items()
    },
)


def render_latex(tables: Iterable[Table]) -> Iterator[str]:
    """Render tables as a document that needs no package. A long table continues in one tabular for each page."""
    sections = ((table, render_tabulars(table, DOCUMENT_PAGE_ROWS)) for table in tables)
    stream = load_template("document.tex", escape_latex).stream(sections=sections)
    stream.enable_buffering()  # The first chunk then includes rows, so nothing is printed if computing them fails.
    return stream


def render_tabulars(table: Table, rows_per_page: int, booktabs: bool = False) -> Iterator[str]:
    """Render a tabular for each page of `table`. A wide table is first split between its column groups."""
    macros: Any = load_template("tabular.tex", escape_latex).module
    for subtable in split_wide_table(table, PAGE_WIDTH_CHARACTERS):
        header = macros.header(subtable, _get_column_groups(subtable), booktabs)
        for batch in subtable.batches:
            column_spec = "".join(map(_get_column_spec, batch))
            # Cells are joined here, since a loop in the template is too slow for millions of rows.
            rows = map(" & ".join, _LATEX_STYLE.format_rows(subtable, batch))
            for page_rows in batched(rows, rows_per_page, strict=False):
                yield macros.tabular(column_spec, header, page_rows, booktabs)


def _get_column_groups(table: Table) -> list[tuple[str, list[int]]]:
    """Return the name of each group of adjacent columns, with their numbers. LaTeX counts columns from 1."""
    column_numbers = range(1, len(table.headings) + 1)
    groups = groupby(column_numbers, lambda number: table.headings[number - 1][0])
    return [(name, list(numbers)) for name, numbers in groups]


def _get_column_spec(column: Column) -> str:
    if isinstance(column, list) and any(isinstance(cell, AnnotatedValue) for cell in column):
        return r"r@{\hspace{1.3em}}"  # A significance symbol overhangs the right edge of its number.
    return "r" if is_numeric(column) else "l"
