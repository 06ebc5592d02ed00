"""Apply the option `where`, which keeps the rows of a long-format table that have given values."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from cupcf_cli.data.read_options import format_conditions, parse_conditions
from cupcf_cli.data.readers.cells import CategoricalColumn, create_value_matcher
from cupcf_cli.data.readers.preview import TablePreview
from cupcf_cli.errors import DataError, Parameter
from cupcf_cli.text.formatting import format_count, quote_value

MAX_LISTED_VALUES = 20


class RowFilterError(DataError):
    """`where` does not match the table, whatever the roles of its columns."""


def filter_rows(preview: TablePreview, frame: pd.DataFrame, has_header: bool) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows of `frame` that satisfy `where`, and notes on the others.

    The main file must have every column and every value. Any other file is filtered on the columns that it has.
    """
    table = preview.table
    is_main_file = preview.options.is_main_file
    row_mask = np.ones(len(frame), bool)
    applied_conditions = {}
    notes = []
    for reference, values in parse_conditions(preview.options.where).items():
        if reference not in preview.filter_columns:
            if is_main_file:
                raise _create_unknown_column_error(preview, reference, has_header)
            notes.append(f"{table.name} is not filtered on column {quote_value(reference)}, which it lacks")
            continue
        column = CategoricalColumn.from_series(frame[preview.filter_columns[reference]])
        absent_values = [value for value in values if not any(map(create_value_matcher([value]), column.texts))]
        if absent_values and (is_main_file or absent_values == values):
            raise RowFilterError(
                t"{Parameter('where')}: no row of {table.name} has {quote_value(absent_values[0])} in column "
                t"{quote_value(reference)}. Its values are {format_value_counts(column.count_values())}."
            )
        row_mask &= column.match_rows(create_value_matcher(values))
        applied_conditions[reference] = values
    if not applied_conditions:
        return frame, notes
    description = format_conditions(applied_conditions)
    if not row_mask.any():
        raise RowFilterError(t"{Parameter('where')}: {table.name} has no row where {description}. Remove a condition.")
    dropped_rows = format_count(int((~row_mask).sum()), "row")
    return frame[row_mask], [*notes, f"{dropped_rows} dropped to keep those where {description}"]


def format_value_counts(row_counts: dict[str, int]) -> str:
    """List the first values of `row_counts`, each with its number of rows."""
    return _join_first(f"{quote_value(value)} ({count:,})" for value, count in row_counts.items())


def _join_first(texts: Iterable[str]) -> str:
    all_texts = list(texts)
    omitted_count = len(all_texts) - MAX_LISTED_VALUES
    return ", ".join(all_texts[:MAX_LISTED_VALUES]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")


def _create_unknown_column_error(preview: TablePreview, reference: str, has_header: bool) -> RowFilterError:
    table = preview.table
    cells = _join_first(map(quote_value, table.first_rows[0]))
    hint = f"Its columns are {cells}."
    if not has_header:
        hint = f"It has no header, so give a number from 1 to {table.width}. Its first row is {cells}."
    return RowFilterError(t"{Parameter('where')}: {table.name} has no column {quote_value(reference)}. {hint}")
