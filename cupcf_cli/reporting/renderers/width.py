"""Estimate the width of a table, and split one that is too wide."""

from itertools import groupby

from cupcf_cli.reporting.renderers.cell_style import PLAIN_STYLE
from cupcf_cli.reporting.table import Table

PAGE_WIDTH_CHARACTERS = 135
"""The approximate number of characters that fit across a page."""
_COLUMN_PADDING = 2


def estimate_width(table: Table) -> int:
    """Return the approximate width in characters of `table`, which must have one batch."""
    (batch,) = table.batches
    headers = [name for _, name in table.headings] or table.columns
    columns = zip(headers, PLAIN_STYLE.format_columns(table, batch), strict=True)
    return sum(max(map(len, [header, *cells])) + _COLUMN_PADDING for header, cells in columns)


def split_wide_table(table: Table, max_width: int) -> list[Table]:
    """Split `table` between column groups, into subtables of up to `max_width` characters that repeat column 0."""
    if not table.headings:
        return [table]
    subtable_indices = [[0]]
    for _, group in groupby(range(1, len(table.columns)), lambda index: table.headings[index][0]):
        group_indices = list(group)
        indices = subtable_indices[-1]
        if len(indices) > 1 and estimate_width(table.select_columns(indices + group_indices)) > max_width:
            subtable_indices.append([0])
        subtable_indices[-1] += group_indices
    return list(map(table.select_columns, subtable_indices))
