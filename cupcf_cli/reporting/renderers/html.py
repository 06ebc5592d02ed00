"""Render tables as HTML, for notebooks."""

import html
from collections.abc import Iterable, Iterator

from cupcf_cli.reporting.renderers.cell_style import CellStyle
from cupcf_cli.reporting.renderers.templating import load_template
from cupcf_cli.reporting.table import Table, is_numeric
from cupcf_cli.text.escaping import escape_control_characters


def render_html(tables: Iterable[Table]) -> Iterator[str]:
    """Render tables as an HTML fragment."""
    style = CellStyle(_escape_html, bold_pattern="<b>{}</b>", minus_sign="−")
    template = load_template("tables.html", _escape_html)
    return template.generate(tables=tables, format_rows=style.format_rows, is_numeric=is_numeric)


def _escape_html(text: str) -> str:
    """Escape markup, and the dollar signs that a notebook would read as the delimiters of a formula."""
    return html.escape(escape_control_characters(text)).replace("$", "<span>$</span>")
