"""Delimited text as a table: detect the delimiter and the title lines, and parse the body."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import islice

import pandas as pd

from cupcf_cli.data.readers.cells import CategoricalColumn, Row, is_number
from cupcf_cli.data.readers.csv_parser import DOUBLE_COLON, PARSER_ERRORS, CSVParser
from cupcf_cli.data.readers.raw_table import PREVIEW_ROW_COUNT, RawTable
from cupcf_cli.errors import DataError
from cupcf_cli.text.escaping import unescape_csv_formula
from cupcf_cli.text.formatting import quote_value

MAX_TITLE_ROWS = 30
DELIMITERS = (DOUBLE_COLON, "\t", ";", ",", "|", " ")
"""In order of precedence among delimiters with equal scores."""
_ESCAPED_FORMULA = re.compile(r"'\s*[^\w\s]")
"""Matches wherever `unescape_csv_formula` could change a cell, and not in ordinary words such as "it's"."""


class DelimitedTable(RawTable):
    """A table in delimited text. It caches its parsed body, so that trying other read options is cheap."""

    def __init__(
        self,
        name: str,
        text: str,
        min_width: int,
        is_header: Callable[[Row], bool],
        delimiter: str = "",
        has_list_cells: bool = False,
    ) -> None:
        self.name = name
        self._text = text
        self._body_cache: dict[bool, tuple[pd.DataFrame, set[int]]] = {}
        self.delimiter = delimiter or self._detect_delimiter(_score_uniformity if has_list_cells else _score_delimiter)
        sample = self._sample_rows(self.delimiter)
        rows = list(sample.values())
        if not rows:
            raise DataError(f"{name} is empty.")
        if min_width > 1 and not _compute_regularity(rows, min_width):
            first_line = quote_value(text.lstrip()[:80].partition("\n")[0])
            raise DataError(
                f"{name} does not have {min_width} columns: its first line is {first_line}. "
                "Separate the columns by commas, tabs, semicolons, spaces or '::'."
            )
        title_row_count = _count_title_rows(rows, is_header)
        self.title_lines = [" ".join(_trim_row(row)) for row in rows[:title_row_count]]
        self._line_indices = list(sample)[title_row_count:]
        rows = rows[title_row_count:]
        self._field_count = max(map(len, rows))
        self.row_lengths = [len(_trim_row(row)) for row in rows]
        if self.delimiter != "," and _lacks_index_header(rows):
            rows[0].insert(0, "")
        has_header = is_header(rows[0])
        width = max(len(_trim_row(rows[0])), min_width, 0 if has_header else _get_modal_width(rows))
        self._unnamed_columns = range(width, len(rows[0]) if has_header else width)
        self.first_rows = [(row + [""] * width)[:width] for row in rows]

    def read_body(
        self, has_header: bool, text_columns: Collection[int], numeric_columns: Collection[int] = ()
    ) -> pd.DataFrame:
        frame, exact_columns = self._body_cache.get(has_header, (None, set()))
        if frame is None or not all(
            index in exact_columns or self._is_lossless(frame, index) for index in text_columns
        ):
            exact_columns = exact_columns | set(text_columns)
            frame = self._parse_body(has_header, exact_columns, numeric_columns)
            self._body_cache[has_header] = frame, exact_columns
        return frame

    def iterate_ragged_rows(self) -> Iterator[Row]:
        if self.delimiter == " " and '"' not in self._text and "'" not in self._text:
            return map(str.split, self._text.split("\n"))
        return (list(filter(None, row)) for _, row in self._iterate_records(self.delimiter, strict=True))

    def locate_row(self, row_number: int) -> str:
        line_index = self._body_line_index + row_number
        if '"' in self._text:  # Only a quoted cell can span lines, and counting them is slow.
            records = self._iterate_records(self.delimiter, self._body_line_index)
            line_index, _ = next(islice(records, row_number, None), (line_index, []))
        return f"{self.name}, line {line_index + 1}"

    def _is_lossless(self, frame: pd.DataFrame, column_index: int) -> bool:
        """Return whether a column that was not parsed as text has kept its text nevertheless."""
        cells = (row[column_index] for row in self.first_rows)
        has_leading_zero = any(cell.startswith("0") and len(cell) > 1 for cell in cells)
        return frame[column_index].dtype.kind != "f" and not has_leading_zero

    def _parse_body(
        self, has_header: bool, text_columns: Collection[int], numeric_columns: Collection[int]
    ) -> pd.DataFrame:
        if has_header and len(self._line_indices) < 2:
            raise DataError(f"{self.name} has a header but no rows below it.")
        self._body_line_index = self._line_indices[int(has_header)]
        frame = self._parse_records(text_columns, numeric_columns)
        for column_index in range(self.width, frame.shape[1]):
            self._validate_extra_column(frame, column_index, follows_number=column_index - 1 in numeric_columns)
        if "'" in self._text and _ESCAPED_FORMULA.search(self._text):
            for column_index in text_columns:
                frame[column_index] = _unescape_formulas(frame[column_index])
        return _drop_blank_rows(frame, self.width)

    def _parse_records(self, text_columns: Collection[int], numeric_columns: Collection[int]) -> pd.DataFrame:
        offset = sum(map(len, islice(self._iterate_lines(), self._body_line_index)))

        def parse_fields(field_count: int) -> pd.DataFrame:
            return CSVParser(self.delimiter, field_count, text_columns, numeric_columns).parse(self._text, offset)

        try:
            frame = parse_fields(max(self._field_count, self.width))
        except PARSER_ERRORS:  # There is an unclosed quote, or a row that is wider than any sampled one.
            field_count = min(max(self._scan_max_row_length(), self.width), 2 * self._field_count + 100)
            try:
                frame = parse_fields(field_count)
            except PARSER_ERRORS as error:
                raise DataError(f"{self.name} is not a table: {str(error).strip()}") from error
        if '"' in self._text and len(frame) < self._text.rstrip("\n").count("\n") + 1 - self._body_line_index:
            self._scan_max_row_length()  # A cell spans lines, which is valid only if its quoting is.
        return frame

    def _scan_max_row_length(self) -> int:
        """Return the length of the body's longest record, and raise on invalid quoting."""
        records = self._iterate_records(self.delimiter, self._body_line_index, strict=True)
        return max((len(row) for _, row in records), default=0)

    def _validate_extra_column(self, frame: pd.DataFrame, column_index: int, follows_number: bool) -> None:
        """Raise for a cell beyond the table's width, unless its header is empty and it cannot be a decimal part."""
        column = CategoricalColumn.from_series(frame[column_index])
        if column_index in self._unnamed_columns:
            has_decimal_comma = follows_number and self.delimiter == ","
            is_invalid = column.match_rows(lambda text: has_decimal_comma and text.isdigit())
        else:
            is_invalid = column.match_rows(bool)
        if cell := self.find_cell(frame, is_invalid, column_index):
            raise DataError(
                f"{cell.location}: {cell.text} is beyond the {self.width} columns that the file starts with. "
                "Quote any cell that contains the delimiter, such as a decimal comma."
            )

    def _detect_delimiter(self, score_delimiter: Callable[[str, list[Row]], tuple[float, float]]) -> str:
        prefix = self._text[: 1 << 20]
        samples = {
            delimiter: list(self._sample_rows(delimiter).values())
            for delimiter in DELIMITERS
            if delimiter.replace(DOUBLE_COLON, "::") in prefix
        }
        if _is_tab_padding(samples.get("\t", [])):
            del samples["\t"]
        scores = {delimiter: score_delimiter(delimiter, rows) for delimiter, rows in samples.items()}
        has_one_column = not any(map(any, scores.values()))
        if has_one_column or _is_tab_separated(samples.get("\t", [])):
            return "\t"
        return max(scores, key=scores.__getitem__)

    def _sample_rows(self, delimiter: str) -> dict[int, Row]:
        """Return the first non-blank rows by the index of their first line."""
        sample: dict[int, Row] = {}
        records = ((line_index, row) for line_index, row in self._iterate_records(delimiter) if any(row))
        with suppress(DataError):  # The delimiter may be wrong. If it is not, parsing the body raises the error again.
            sample.update(islice(records, PREVIEW_ROW_COUNT))
        return sample

    def _iterate_lines(self) -> Iterator[str]:
        return (match[0] for match in re.finditer(r"[^\n]*\n|[^\n]+", self._text))

    def _iterate_records(self, delimiter: str, start: int = 0, strict: bool = False) -> Iterator[tuple[int, Row]]:
        """Yield each record from line `start` on with its line index. This is slow: use it for samples and errors."""
        lines: Iterator[str] = islice(self._iterate_lines(), start, None)
        if delimiter == DOUBLE_COLON:
            lines = (line.replace("::", delimiter) for line in lines)
        elif delimiter == " ":
            lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
        line_index = start
        try:
            for row in reader:
                yield line_index, [unescape_csv_formula(cell.strip()) for cell in row]
                line_index = start + reader.line_num
        except csv.Error as error:
            raise DataError(
                f"{self.name}, line {line_index + 1}: a quotation mark opens here and does not close at the end of a "
                f"cell, or a cell has over {csv.field_size_limit():,} characters. Close or remove it."
            ) from error


def _drop_blank_rows(frame: pd.DataFrame, width: int) -> pd.DataFrame:
    if frame[0].dtype.kind != "O":
        return frame
    blank_rows = frame
    for column_index in range(width):
        blank_rows = blank_rows[~CategoricalColumn.from_series(blank_rows[column_index]).match_rows(bool)]
        if blank_rows.empty:
            return frame
    return frame.drop(blank_rows.index)


def _unescape_formulas(cells: pd.Series) -> pd.Series:
    """Remove the apostrophe that cupcf's CSV output puts before text that a spreadsheet would run as a formula."""
    escaped = [cell for cell in cells.unique() if isinstance(cell, str) and cell.startswith("'")]
    if not escaped:
        return cells
    return cells.mask(cells.isin(escaped), cells.map({cell: unescape_csv_formula(cell) for cell in escaped}))


def _trim_row(row: Row) -> Row:
    """Remove trailing empty cells."""
    return row[: max((index + 1 for index, cell in enumerate(row) if cell), default=0)]


def _get_modal_length(rows: list[Row]) -> int:
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def _get_modal_width(rows: list[Row]) -> int:
    """Return the largest trimmed length among the rows of the most common length."""
    modal_length = _get_modal_length(rows)
    return max(len(_trim_row(row)) for row in rows if len(row) == modal_length)


def _is_tab_padding(rows: list[Row]) -> bool:
    """Return whether the first tab of each row follows another delimiter, or lies in a quoted cell after one."""
    return bool(rows) and all(re.search(r'[,;|]$|[,;]"', row[0]) for row in rows[-3:])


def _is_tab_separated(rows: list[Row]) -> bool:
    """Return whether nearly all `rows`, which were split at tabs, have several cells."""
    split_rows = [row for row in rows if len(_trim_row(row)) > 1]
    # Columns of numbers may be aligned with any mix of tabs and spaces.
    is_whitespace = all(all(map(is_number, " ".join(row).split())) and " " in "".join(row) for row in split_rows[-3:])
    return len(split_rows) >= max(len(rows) / 2, 0.9 * len(rows) - 3) and not is_whitespace


def _score_delimiter(delimiter: str, rows: list[Row]) -> tuple[float, float]:
    """Return how regularly `delimiter` yields three columns, and how regularly two."""
    is_implausible = delimiter == " " and _are_spaces_within_cells(rows)
    return 0 if is_implausible else _compute_regularity(rows, 3), _compute_regularity(rows, 2)


def _score_uniformity(delimiter: str, rows: list[Row]) -> tuple[float, float]:
    """Return the fraction of rows of the most common length, and the regularity. Lists within cells vary in length."""
    lengths = Counter(len(row) for row in rows if len(row) > 1)
    return max(lengths.values(), default=0) / max(len(rows), 1), _compute_regularity(rows, 2)


def _are_spaces_within_cells(rows: list[Row]) -> bool:
    """Return whether `rows`, which were split at spaces, vary in length as titles do, or hold another delimiter."""
    if not rows:
        return True
    modal_length = _get_modal_length(rows[-20:])
    if sum(len(row) == modal_length for row in rows) < 0.7 * len(rows) - 2:
        return True
    unquoted_texts = (" ".join(cell for cell in row if " " not in cell) for row in rows[-3:])
    return all(re.search(r"[^0-9][,;\t|]|[,;\t|][^0-9]", text) for text in unquoted_texts)


def _compute_regularity(rows: list[Row], min_width: int) -> float:
    """Return the fraction of `rows` that have at least `min_width` cells, counting from the first that has."""
    is_wide = [len(row) >= min_width for row in rows]
    if not any(is_wide[:MAX_TITLE_ROWS]) or 2 * sum(is_wide) < len(rows) - 3:
        return 0
    return round(sum(is_wide) / (len(rows) - is_wide.index(True)), 1)


def _lacks_index_header(rows: list[Row]) -> bool:
    """Return whether the header has no cell above the row names, as in tables that R writes."""
    header, *body = rows
    has_extra_column = all(len(row) == len(header) + 1 for row in body) and any(row[-1] for row in body)
    has_unique_names = len({row[0] for row in body}) == len(body)
    return has_extra_column and has_unique_names and not any(map(is_number, header))


def _count_title_rows(rows: list[Row], is_header: Callable[[Row], bool]) -> int:
    """Count the rows above the table: a title, comments, or lines that give its size."""
    for index, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if is_header(row):
            follows_data = any(len(above) == len(row) and sum(map(is_number, above)) > 1 for above in rows[:index])
            return 0 if follows_data else index
    modal_length = _get_modal_length(rows)
    max_count = min(len(rows) - 1, MAX_TITLE_ROWS)
    for index, row in enumerate(rows[:max_count]):
        is_comment = row[0].startswith(("# ", "%")) or row[0] == "#"
        is_single_cell = len(_trim_row(row)) == 1 < modal_length and (len(row) == 1 or not is_number(row[0]))
        is_prose = (
            len(row) != modal_length and not any(map(is_number, row[:3])) and not _lacks_index_header(rows[index:])
        )
        if not (is_comment or is_single_cell or is_prose):
            return index
    return max_count
