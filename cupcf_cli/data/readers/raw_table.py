"""A table of uninterpreted cells, independent of its file format."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

from cupcf_cli.data.dataset import normalize_id
from cupcf_cli.data.readers.cells import CategoricalColumn, Row
from cupcf_cli.errors import DataError
from cupcf_cli.kernels.types import Array
from cupcf_cli.text.formatting import quote_value

PREVIEW_ROW_COUNT = 200


class Cell(NamedTuple):
    """A cell's location and quoted text, for an error message."""

    location: str
    text: str


class RawTable(ABC):
    """A table of uninterpreted cells.

    Attributes:
        name: The table's name in messages.
        first_rows: The first non-blank rows below any title, padded or truncated to one width.
        row_lengths: The original length of each of those rows.
        title_lines: The lines above the table.
        notes: How the input was opened, for the user.
        column_labels: A DataFrame's column labels, in their original types.
        has_schema: Whether the first row is known to be a header.
        delimiter: The delimiter, if the table is text.
        locates_cells: Whether `find_cell` computes line numbers, which can be slow.
    """

    name: str
    first_rows: list[Row]
    row_lengths: Sequence[int] = ()
    title_lines: Sequence[str] = ()
    notes: Sequence[str] = ()
    column_labels: Sequence[Any] = ()
    has_schema = False
    delimiter = ""
    locates_cells = True

    @property
    def width(self) -> int:
        return len(self.first_rows[0])

    @abstractmethod
    def read_body(
        self, has_header: bool, text_columns: Collection[int], numeric_columns: Collection[int] = ()
    ) -> pd.DataFrame:
        """Return the non-blank rows below the header, indexed by their row numbers.

        `text_columns` keep their exact text, and `numeric_columns` their exact values.
        """

    @abstractmethod
    def iterate_ragged_rows(self) -> Iterator[Row]:
        """Yield the non-empty cells of every row, including those of any title."""

    @abstractmethod
    def locate_row(self, row_number: int) -> str:
        """Format the location of the row with `row_number` in the index of `read_body`'s result."""

    def find_cell(self, frame: pd.DataFrame, row_mask: Array, column_index: int) -> Cell | None:
        """Return the cell at `column_index` in the first row of `frame` that `row_mask` selects, if there is one."""
        if not row_mask.any():
            return None
        row_index = int(row_mask.argmax())
        location = self.locate_row(frame.index[row_index]) if self.locates_cells else self.name
        text = CategoricalColumn.from_series(frame[column_index].iloc[row_index : row_index + 1]).texts[0]
        return Cell(f"{location}, column {column_index + 1}", quote_value(text))


class DataFrameTable(RawTable):
    """A DataFrame, from the caller or from a library that parses a file format."""

    has_schema = True

    def __init__(self, name: str, frame: pd.DataFrame, notes: Sequence[str] = ()) -> None:
        if frame.columns.nlevels > 1:
            frame = frame.set_axis(_flatten_labels(name, frame.columns.tolist()), axis="columns")
        if frame.index.nlevels > 1 and frame.index.names[0] is None and len(frame.index.unique(0)) == 1:
            frame = frame.droplevel(0)  # In a transposed pivot table, this level holds the name of the values.
        has_row_labels = any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index)
        if has_row_labels and not set(frame.index.names) & set(frame.columns):
            frame = frame.rename_axis([level or "" for level in frame.index.names]).reset_index(allow_duplicates=True)
        if frame.empty:
            raise DataError(f"{name} is empty.")
        self.name = name
        self.notes = notes
        self.column_labels = frame.columns.tolist()
        self._frame = frame.reset_index(drop=True).set_axis(range(frame.shape[1]), axis="columns")
        head = self._frame.head(PREVIEW_ROW_COUNT)
        rows = zip(*(CategoricalColumn.from_series(head[column_index]).to_list() for column_index in head), strict=True)
        self.first_rows = [list(map(normalize_id, frame.columns)), *map(list, rows)]

    def read_body(
        self, has_header: bool, text_columns: Collection[int], numeric_columns: Collection[int] = ()
    ) -> pd.DataFrame:
        return self._frame

    def iterate_ragged_rows(self) -> Iterator[Row]:
        for row in self._frame.itertuples(index=False):
            values = [*(cell if pd.api.types.is_list_like(cell) else [cell]) for cell in row]
            yield [normalize_id(value) for value in values if pd.isna(value) is not True]

    def locate_row(self, row_number: int) -> str:
        return f"{self.name}, row {row_number + 1}"


def _flatten_labels(table_name: str, labels: list[Any]) -> list[Any]:
    """Reduce a pivot table's labels, such as (rating, 11), to the level that distinguishes the columns.

    A former index column, such as (user, ""), keeps its first level.
    """
    nested_labels = {label for label in labels if any(value != "" for value in label[1:])}
    for level in range(len(labels[0]) if labels else 1):
        if len({label[level] for label in nested_labels}) == len(nested_labels):
            return [label[level if label in nested_labels else 0] for label in labels]
    raise DataError(
        f"{table_name} has several levels of columns, and so several values for each pair. "
        "Select the ratings, as in frame['rating']."
    )
