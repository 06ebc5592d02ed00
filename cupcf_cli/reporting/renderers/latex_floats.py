"""Render LaTeX floats for a two-column article. They need the packages booktabs and graphicx."""

from collections.abc import Sequence

from cupcf_cli.reporting.renderers.cell_style import PLAIN_STYLE
from cupcf_cli.reporting.renderers.latex import render_tabulars
from cupcf_cli.reporting.renderers.templating import load_template
from cupcf_cli.reporting.renderers.width import estimate_width
from cupcf_cli.reporting.table import AnnotatedValue, Table
from cupcf_cli.text.escaping import escape_latex
lazy from cupcf_cli.reporting.plotting import COLUMN_WIDTH, Chart

MAX_SINGLE_COLUMN_CHARACTERS = 58
"""A wider table spans both columns of the page."""
FLOAT_PAGE_ROWS = 50


def render_table_float(name: str, table: Table) -> str:
    """Render `table` with its caption, its notes and the label `tab:NAME`. A long one continues in further floats."""
    table = _drop_empty_columns(table)
    pages: list[list[str]] = []
    for tabular in render_tabulars(table, FLOAT_PAGE_ROWS, booktabs=True):
        if not pages or "\n".join([*pages[-1], tabular]).count("\n") > FLOAT_PAGE_ROWS:
            pages.append([])
        pages[-1].append(tabular)
    notes = list(table.notes)
    if any(isinstance(cell, AnnotatedValue) and cell.is_best for row in table.rows for cell in row):
        notes.insert(0, "The best values are in bold.")
    environment = "table" if estimate_width(table) <= MAX_SINGLE_COLUMN_CHARACTERS else "table*"
    template = load_template("table_float.tex", escape_latex)
    return template.render(environment=environment, name=name, title=table.title, pages=pages, notes=notes)


def render_figure_float(name: str, chart: Chart) -> str:
    """Render the float that includes `NAME.pdf`, with the title and the notes of `chart` as its caption."""
    environment = "figure" if chart.figure.get_figwidth() <= COLUMN_WIDTH else "figure*"
    return load_template("figure_float.tex", escape_latex).render(environment=environment, name=name, chart=chart)


def render_preview(float_names: Sequence[str]) -> str:
    """Render an article that includes `protocol.tex` and every float."""
    return load_template("preview.tex", escape_latex).render(float_names=float_names)


def _drop_empty_columns(table: Table) -> Table:
    """Drop the columns whose cells are all blank. A table without rows keeps its header, above one blank row."""
    if not table.rows:
        return Table.from_rows(table.title, table.columns, [[None] * len(table.columns)], table.notes)
    (batch,) = table.batches
    columns = PLAIN_STYLE.format_columns(table, batch)
    return table.select_columns([index for index, cells in enumerate(columns) if any(map(str.strip, cells))])
