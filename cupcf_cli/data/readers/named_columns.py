"""Read a table whose header must name its columns, such as one of published values."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cupcf_cli.data.readers.cells import CategoricalColumn, Row, is_missing, is_number
from cupcf_cli.data.readers.formats import open_table
from cupcf_cli.data.readers.raw_table import RawTable
from cupcf_cli.errors import DataError
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.text.formatting import quote_value


class NamedColumns:
    """Access to some columns of a table by name."""

    def __init__(self, table: RawTable, column_indices: dict[str, int]) -> None:
        self._table = table
        self._column_indices = column_indices
        self._frame = table.read_body(has_header=True, text_columns=column_indices.values())

    def __contains__(self, name: str) -> bool:
        return name in self._column_indices

    @property
    def title_lines(self) -> Sequence[str]:
        """The lines above the header."""
        return self._table.title_lines

    def locate_row(self, row_index: int) -> str:
        """Format the location of a row for a message."""
        return self._table.locate_row(self._frame.index[row_index])

    def get_column(self, name: str) -> CategoricalColumn:
        return CategoricalColumn.from_series(self._frame[self._column_indices[name]])

    def get_texts(self, name: str, required: bool = True) -> list[str]:
        """Return a column's cells. If `required`, raise for an empty one."""
        column = self.get_column(name)
        if required and (
            cell := self._table.find_cell(self._frame, ~column.match_rows(bool), self._column_indices[name])
        ):
            raise DataError(f"{cell.location}: the {name} is missing. Fill it in.")
        return column.to_list()

    def parse_numbers(self, name: str, integer: bool = False) -> FloatArray:
        """Return a column's numbers, with NaN for an empty cell or an absent column. `integer` rejects fractions."""
        if name not in self:
            return np.full(len(self._frame), np.nan)
        column = self.get_column(name)
        values = column.to_numbers()
        is_invalid = ~np.isfinite(values) & ~column.match_rows(is_missing)
        if integer:
            is_invalid |= values > np.floor(values)
        if cell := self._table.find_cell(self._frame, is_invalid, self._column_indices[name]):
            expected = "a whole number" if integer else "a number"
            raise DataError(f"{cell.location}: the {name} {cell.text} is not {expected}. Correct it or leave it empty.")
        return values


def read_named_columns(path: Path, encoding: str, required: Sequence[str], optional: Sequence[str]) -> NamedColumns:
    """Open a table that must have the `required` columns, and may have the `optional` ones."""

    def is_header(row: Row) -> bool:
        return set(_normalize_names(row)) >= set(required)

    table = open_table(path, encoding, len(required), is_header)
    header = _normalize_names(table.first_rows[0])
    known_names = (*required, *optional)
    if not is_header(header) or any(header.count(name) > 1 for name in known_names):
        raise DataError(
            f"{path} needs a header that names {', '.join(required)} once each; {', '.join(optional)} are optional."
        )
    for line, cells in zip(table.title_lines, filter(None, table.iterate_ragged_rows()), strict=False):
        if _is_data_row(cells, table):
            raise DataError(
                f"{path} has a row of values above its header: {quote_value(line)}. Move it below the header or, if "
                "it is a title, put it in quotation marks."
            )
    return NamedColumns(table, {name: header.index(name) for name in known_names if name in header})


def _normalize_names(row: Row) -> Row:
    return [cell.lower().replace("-", "_").replace(" ", "_") for cell in row]


def _is_data_row(cells: Row, table: RawTable) -> bool:
    """Return whether the non-empty `cells` of a line above the header are data, and not prose with commas."""
    if cells[0].startswith(("#", "%")):
        return False
    has_value = len(cells) >= 3 and any(is_number(cell) or is_missing(cell) for cell in cells)
    if table.delimiter == " ":  # Every word of a title is then a cell.
        return has_value and len(cells) <= table.width
    return has_value or (len(cells) >= 2 and not any(" " in cell for cell in cells))  # The value may be blank.
