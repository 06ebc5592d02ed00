"""Select a worksheet of an Excel workbook, and convert it to tab-separated text."""

import csv
import io
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import pandas as pd
lazy from openpyxl import load_workbook  # type: ignore[import-untyped]

from cupcf_cli.data.readers.cells import Row
from cupcf_cli.data.readers.delimited import DelimitedTable
from cupcf_cli.data.readers.raw_table import PREVIEW_ROW_COUNT
from cupcf_cli.data.readers.source import Source, validate_uncompressed_size
from cupcf_cli.errors import DataError, Message, Parameter
from cupcf_cli.text.formatting import quote_value

MAX_ROWS = 1 << 20
MAX_CELLS = 100_000_000
FORMULA_ERRORS = ("#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!")
"""The values of failed formulas, apart from `#N/A`, which marks a missing value."""


class WorksheetTable(DelimitedTable):
    """A worksheet. Any text is a valid id, so formula errors in id columns must be rejected here."""

    def __init__(
        self, file_name: str, sheet_name: str, text: str, min_width: int, is_header: Callable[[Row], bool]
    ) -> None:
        super().__init__(f"{file_name}, sheet {quote_value(sheet_name)}", text, min_width, is_header, "\t")
        self.notes = [f"read the sheet {quote_value(sheet_name)}"]

    def _parse_body(
        self, has_header: bool, text_columns: Collection[int], numeric_columns: Collection[int]
    ) -> pd.DataFrame:
        frame = super()._parse_body(has_header, text_columns, numeric_columns)
        for column_index in text_columns:
            if cell := self.find_cell(frame, frame[column_index].isin(FORMULA_ERRORS).to_numpy(), column_index):
                raise DataError(f"{cell.location}: {cell.text} is a formula error. Correct it.")
        return frame


def read_worksheet(source: Source, content: bytes, parameter: Parameter | None) -> tuple[str, str]:
    """Return the name and the text of the worksheet that `parameter` selects, or else of the only visible table."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        validate_uncompressed_size(source, len(content), sum(member.file_size for member in archive.infolist()))
    # openpyxl gives either the formulas or their cached values, so the workbook is opened once for each.
    with (
        closing(load_workbook(io.BytesIO(content), read_only=True, keep_links=False)) as formulas,
        closing(load_workbook(io.BytesIO(content), read_only=True, keep_links=False, data_only=True)) as values,
    ):
        for sheet in (*formulas.worksheets, *values.worksheets):
            sheet.reset_dimensions()  # Some programs write wrong dimensions, which would truncate the rows.
        if parameter and parameter.value is not None:
            sheet = _get_sheet(source, formulas.worksheets, parameter)
        else:
            sheet = _find_only_table(source, formulas.worksheets, parameter)
        buffer = io.StringIO()
        csv.writer(buffer, delimiter="\t", lineterminator="\n").writerows(
            _read_rows(source, sheet, values[sheet.title])
        )
        return sheet.title, buffer.getvalue()


def _is_visible(sheet: Any) -> bool:
    return bool(sheet.sheet_state == "visible")


def _format_sheet_names(sheets: list[Any]) -> str:
    return ", ".join(quote_value(sheet.title) + ("" if _is_visible(sheet) else " (hidden)") for sheet in sheets)


def _get_sheet(source: Source, sheets: list[Any], parameter: Parameter) -> Any:
    """Look up a sheet by its case-insensitive name, or else by its number. Sheets are often named after years."""
    sheets_by_key = {str(number): sheet for number, sheet in enumerate(filter(_is_visible, sheets), 1)}
    sheets_by_key |= {sheet.title.strip().casefold(): sheet for sheet in sheets}
    if (sheet := sheets_by_key.get(str(parameter.value).strip().casefold())) is None:
        raise DataError(
            t"{source} has no sheet {quote_value(parameter.value)}. "
            t"Set {Parameter(parameter.name)} to one of {_format_sheet_names(sheets)}."
        )
    return sheet


def _find_only_table(source: Source, sheets: list[Any], parameter: Parameter | None) -> Any:
    """Return the only visible sheet with a table: two rows of at least two values, which a sheet of notes lacks."""
    row_widths = {sheet: _sample_row_widths(sheet) for sheet in filter(_is_visible, sheets)}
    tables = [sheet for sheet, widths in row_widths.items() if sum(width > 1 for width in widths) > 1]
    candidates = tables or [sheet for sheet, widths in row_widths.items() if widths]
    if len(candidates) == 1:
        return candidates[0]
    hint: Message = "Save the intended sheet as a separate file."
    if parameter:
        hint = t"Choose one with {Parameter(parameter.name, 'NAME')}."
    if candidates:
        raise DataError(t"{source} has several candidate sheets: {_format_sheet_names(candidates)}. {hint}")
    if hidden_sheets := [sheet for sheet in sheets if not _is_visible(sheet)]:
        names = _format_sheet_names(hidden_sheets)
        raise DataError(t"{source} has no cells on a visible sheet. Its other sheets are {names}. {hint}")
    raise DataError(f"{source} is empty.")


def _sample_row_widths(sheet: Any) -> list[int]:
    """Count the values in each of the first non-blank rows."""
    widths = (sum(cell.value not in (None, "") for cell in row) for row in _iterate_rows(sheet))
    return list(islice(filter(None, widths), PREVIEW_ROW_COUNT))


def _iterate_rows(sheet: Any) -> Iterator[tuple[Any, ...]]:
    cell_count = 0
    for row_count, row in enumerate(sheet.iter_rows(), 1):
        cell_count += len(row)
        _validate_size(row_count, cell_count)
        yield row


def _validate_size(row_count: int, cell_count: int) -> None:
    if row_count > MAX_ROWS or cell_count > MAX_CELLS:
        raise ValueError(f"a sheet spans more than the limit of {MAX_ROWS:,} rows or {MAX_CELLS:,} cells")


def _read_rows(source: Source, formula_sheet: Any, value_sheet: Any) -> list[Row]:
    """Return the rows as text, padded to one width. `value_sheet` is parsed only as far as the last formula."""
    value_rows = enumerate(value_sheet.iter_rows())
    rows = []
    for row_index, formula_row in enumerate(_iterate_rows(formula_sheet)):
        cells = formula_row
        if any(cell.data_type == "f" for cell in formula_row):
            cells = next(value_row for index, value_row in value_rows if index == row_index)
            for formula, cell in zip(formula_row, cells, strict=True):
                # A formula whose result is empty text has the type "str", and is an empty cell.
                if formula.data_type == "f" and cell.value is None and cell.data_type != "str":
                    raise DataError(
                        f"{source}, sheet {quote_value(formula_sheet.title)}, cell {formula.coordinate}: this formula "
                        "has no saved value. Open the workbook in a spreadsheet program and save it to compute them."
                    )
        row = [_format_value(cell.value) for cell in cells]
        while row and not row[-1]:
            row.pop()
        rows.append(row)
    width = max(map(len, rows), default=0)
    _validate_size(len(rows), width * len(rows))
    return [row + [""] * (width - len(row)) for row in rows]


def _format_value(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value)) if abs(value) < 2**53 else f"{value:.16e}"  # An exponent shows that digits were lost.
    return "" if value is None else str(value)
