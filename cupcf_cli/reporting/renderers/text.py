"""Render tables as Markdown or as aligned plain text."""

from collections.abc import Iterable, Iterator

from cupcf_cli.reporting.renderers.cell_style import PLAIN_STYLE, CellStyle
from cupcf_cli.reporting.table import Table, is_numeric
from cupcf_cli.text.escaping import escape_control_characters, escape_markdown

_MARKDOWN_STYLE = CellStyle(escape_markdown, bold_pattern="**{}**")


def render_markdown(tables: Iterable[Table]) -> Iterator[str]:
    """Render tables as pipe tables, each below its title in bold."""
    for table_index, table in enumerate(tables):
        # The header waits for the first batch, which determines the alignment.
        pending_header = "\n" if table_index else ""
        pending_header += f"**{escape_markdown(table.title)}**\n\n"
        pending_header += _format_pipe_rows([map(escape_markdown, table.columns)])
        for batch in table.batches:
            if pending_header:
                yield pending_header + _format_pipe_rows([["--:" if is_numeric(column) else ":--" for column in batch]])
                pending_header = ""
            yield _format_pipe_rows(_MARKDOWN_STYLE.format_rows(table, batch))
        if pending_header:
            yield pending_header + _format_pipe_rows([[":--"] * len(table.columns)])
        if table.notes:
            yield f"\n{escape_markdown(' '.join(table.notes))}\n"


def render_aligned_text(table: Table) -> Iterator[str]:
    """Render a table that is too long to lay out as a whole. A column widens when a later batch needs it to."""
    yield escape_control_characters(table.title) + "\n"
    widths = [0] * len(table.columns)
    for batch_index, batch in enumerate(table.batches):
        columns = PLAIN_STYLE.format_columns(table, batch)
        if batch_index == 0:
            for name, cells in zip(table.columns, columns, strict=True):
                cells.insert(0, escape_control_characters(name))
        widths = [max(width, max(map(len, cells), default=0)) for width, cells in zip(widths, columns, strict=True)]
        row_pattern = "  ".join(
            f"%{width}s" if is_numeric(column) else f"%-{width}s" for column, width in zip(batch, widths, strict=True)
        )
        yield "".join([(row_pattern % row).rstrip() + "\n" for row in zip(*columns, strict=True)])
    yield "".join(escape_control_characters(note) + "\n" for note in table.notes)


def _format_pipe_rows(rows: Iterable[Iterable[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)
