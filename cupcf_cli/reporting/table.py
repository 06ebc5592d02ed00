"""A table, independent of any output format. It is stored in batches of columns, so its rows can be streamed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from cupcf_cli.kernels.types import Array


class AnnotatedValue(NamedTuple):
    """A metric value with its annotations in a comparison.

    Attributes:
        sign: 1 if the value is significantly better than the reference, and -1 if it is significantly worse.
        deviation: The standard deviation over seeds, if there are several.
    """

    value: float
    is_best: bool = False
    sign: int = 0
    deviation: float | None = None


class CategoricalColumn(NamedTuple):
    """A dictionary-encoded column of repeated cells, such as ids. Each row's code indexes the distinct cells."""

    codes: Array
    categories: Sequence[Any]


type Cell = str | int | float | AnnotatedValue | None
type Row = Sequence[Cell]
type Column = list[Any] | Array | CategoricalColumn
type Batch = Sequence[Column]


@dataclass(frozen=True)
class Table:
    """Rows under named columns. Only the human-readable formats show the title and the notes.

    Attributes:
        formats: Format specifications by column name, for the human-readable formats. The default is `.4f`.
        headings: For a two-level header, each column's group and its name within the group. Formats with a one-line
            header use `columns`.
        warnings: Advice that the terminal prints on standard error after the table, and that a paper would omit.
    """

    title: str
    columns: Sequence[str]
    batches: Iterable[Batch]
    notes: Sequence[str] = ()
    formats: Mapping[str, str] = frozendict()
    headings: Sequence[tuple[str, str]] = ()
    warnings: Sequence[str] = ()

    @classmethod
    def from_rows(
        cls,
        title: str,
        columns: Sequence[str],
        rows: Iterable[Row],
        notes: Sequence[str] = (),
        formats: Mapping[str, str] = frozendict(),
    ) -> Table:
        """Create a table with all of `rows` in one batch."""
        batch = [list(column) for column in zip(*rows, strict=True)]
        return cls(title, columns, [batch] if batch else [], notes, formats)

    @property
    def rows(self) -> list[tuple[Any, ...]]:
        """The rows of all the batches."""
        rows: list[tuple[Any, ...]] = []
        for batch in self.batches:
            rows += zip(*(map_cells(column, lambda cell: cell) for column in batch), strict=True)
        return rows

    def select_columns(self, indices: Sequence[int]) -> Table:
        """Return a copy with only the columns at `indices`."""
        return replace(
            self,
            columns=[self.columns[index] for index in indices],
            batches=[[batch[index] for index in indices] for batch in self.batches],
            headings=[self.headings[index] for index in indices] if self.headings else (),
        )

    def to_frame(self) -> pd.DataFrame:
        """Convert the table to a DataFrame. An empty cell becomes NaN, as it does when pandas reads the CSV."""
        frames = [pd.DataFrame(dict(enumerate(map(_to_series, batch)))) for batch in self.batches]
        frame = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=range(len(self.columns)))
        return frame.set_axis(list(self.columns), axis="columns")


def strip_annotations(cell: Cell) -> str | int | float | None:
    """Return the value of `cell` without its annotations."""
    return cell.value if isinstance(cell, AnnotatedValue) else cell


def map_cells(column: Column, convert: Callable[[Any], Any]) -> list[Any]:
    """Apply `convert` to the cells of `column`.

    Unless `column` is a list, `convert` is called once for each distinct cell, which makes long listings fast.
    """
    if isinstance(column, list):
        return list(map(convert, column))
    distinct_cells, codes = _factorize(column)
    converted = np.fromiter(map(convert, distinct_cells), object, len(distinct_cells))
    return list(converted[codes].tolist())


def is_numeric(column: Column) -> bool:
    """Return whether `column` holds numbers, which align to the right."""
    if isinstance(column, list):
        return any(isinstance(cell, int | float | AnnotatedValue) for cell in column)
    return not isinstance(column, CategoricalColumn)


def _factorize(column: Array | CategoricalColumn) -> tuple[list[Any], Array]:
    """Return the distinct cells that occur in `column`, and each row's index into them."""
    if isinstance(column, CategoricalColumn):
        used_codes, codes = _factorize(column.codes)
        return [column.categories[code] for code in used_codes], codes
    distinct_cells, codes = np.unique(column, return_inverse=True)
    return distinct_cells.tolist(), codes


def _to_series(column: Column) -> Any:
    if isinstance(column, CategoricalColumn):
        distinct_cells, codes = _factorize(column)
        return _to_series(distinct_cells).take(codes).reset_index(drop=True)
    if isinstance(column, np.ndarray):
        return pd.Series(column)
    return pd.Series([np.nan if cell is None else strip_annotations(cell) for cell in column])
