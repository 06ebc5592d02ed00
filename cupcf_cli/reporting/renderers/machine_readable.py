"""Render a table as CSV or JSON, without its title, notes and annotations."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count

from cupcf_cli.reporting.table import Cell, Table, map_cells, strip_annotations
from cupcf_cli.text.escaping import escape_control_characters, escape_csv_formula

_CSV_SPECIAL_CHARACTER = re.compile('[,"\r\n]')


def render_csv(table: Table, *, escape_controls: bool = False, digits: int | None = None) -> Iterator[str]:
    """Render a table as CSV with a header, escaping every cell that a spreadsheet would run as a formula.

    Args:
        table: The table to render.
        escape_controls: Whether to write control characters as escape sequences, which readers do not undo.
        digits: The number of significant digits of floats. By default they have full precision.
    """

    # Unlike csv.writer, this formats each distinct cell only once.
    def format_cell(cell: Cell) -> str:
        if isinstance(cell, str):
            text = escape_csv_formula(escape_control_characters(cell) if escape_controls else cell)
            return '"' + text.replace('"', '""') + '"' if _CSV_SPECIAL_CHARACTER.search(text) else text
        number = strip_annotations(cell)
        if number is None or number != number:
            return ""
        return f"{number:.{digits}g}" if digits and isinstance(number, float) else str(number)

    yield ",".join(map(format_cell, table.columns)) + "\n"
    for batch in table.batches:
        columns = (map_cells(column, format_cell) for column in batch)
        if lines := list(map(",".join, zip(*columns, strict=True))):
            yield "\n".join(lines) + "\n"


def render_json(table: Table) -> Iterator[str]:
    """Render a table as a JSON array with an object for each row. A non-finite number becomes null."""
    key_prefixes = [f"{json.dumps(key)}: " for key in _number_duplicate_names(table.columns)]
    is_empty = True
    for batch in table.batches:
        columns = (
            map_cells(column, partial(_format_json_member, key_prefix))
            for key_prefix, column in zip(key_prefixes, batch, strict=True)
        )
        if records := list(map(", ".join, zip(*columns, strict=True))):
            yield ("[\n{" if is_empty else ",\n{") + "},\n{".join(records) + "}"
            is_empty = False
    yield "[]\n" if is_empty else "\n]\n"


def _format_json_member(key_prefix: str, cell: Cell) -> str:
    value = strip_annotations(cell)
    if isinstance(value, float):
        return key_prefix + (repr(value) if math.isfinite(value) else "null")
    return key_prefix + json.dumps(value)


def _number_duplicate_names(names: Sequence[str]) -> list[str]:
    """Add a suffix to repeated names, as pandas does. In a matrix, an id can equal the name of the first column."""
    unique_names: dict[str, None] = {}
    for name in names:
        if name in unique_names:
            candidates = (f"{name}.{number}" for number in count(1))
            name = next(candidate for candidate in candidates if candidate not in names)
        unique_names[name] = None
    return list(unique_names)
