"""Read files in which each line lists one user's items."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from cupcf_cli.data.readers.cells import CategoricalColumn, Row
from cupcf_cli.data.readers.column_names import find_named_roles
from cupcf_cli.data.readers.interactions import RawInteractions
from cupcf_cli.data.readers.layout import BASKETS, LISTS, Layout
from cupcf_cli.data.readers.preview import TablePreview
from cupcf_cli.data.readers.raw_table import PREVIEW_ROW_COUNT
from cupcf_cli.data.readers.validation import JOINED_IDS
from cupcf_cli.text.formatting import quote_value

_RATED_ITEM = re.compile(r"[0-9]+:-?[0-9]{1,3}(\.[0-9]+)?")
"""An item and its rating, as in the LIBSVM format."""


def read_lists(preview: TablePreview, layout: Layout) -> RawInteractions:
    """Read one user's items from each line, which may start with the user id, the item count, or both."""
    table = preview.table
    rows = [row for row in table.iterate_ragged_rows() if row and not row[0].startswith("#")]
    if _has_user_prefix(rows[1:]):
        if layout.shape == BASKETS:
            reason = "each line starts with a user id and a colon, so the lines are not baskets"
            raise preview.create_error(reason, {"columns": LISTS}, try_layouts=False)
        rows = [list(filter(None, [*map(str.strip, row[0].split(":", 1)), *row[1:]])) for row in rows]
    rows = _split_joined_cells(rows, table.delimiter, layout.shape)
    notes = []
    if not table.has_schema and (header_row_count := _count_header_rows(rows, layout, preview.explicit_header)):
        rows = rows[header_row_count:]
        notes.append("header skipped")

    first_cells = pd.Index([row[0] for row in rows])
    # Users 1, 2 and 3 may have that many items by chance, but item counts repeat.
    starts_with_count = _is_item_count(rows, 0) and first_cells.has_duplicates
    are_pairs = all(len(row) == 2 for row in rows)  # A table of pairs means the same when it is read as lists.
    if starts_with_count or layout.shape == BASKETS:
        user_ids = [str(index + 1) for index in range(len(rows))]
        first_item_index = int(starts_with_count)
        notes.append("users numbered by line")
    elif len(rows) >= 10 and not are_pairs and first_cells.duplicated().mean() > 0.05:
        duplicate = quote_value(first_cells[first_cells.duplicated()][0])
        raise preview.create_error(f"several lines start with {duplicate}, but in lists each user has one line")
    else:
        user_ids = first_cells.tolist()
        first_item_index = 2 if _is_item_count(rows, 1) else 1
    if starts_with_count or first_item_index == 2:
        notes.append("each line's count of items skipped")

    users = CategoricalColumn.from_series(pd.Series(user_ids, dtype=object))
    cells = [*row[first_item_index:] for row in rows]
    ratings = None
    if cells and all(map(_RATED_ITEM.fullmatch, cells)):
        ratings = np.array([float(cell.partition(":")[2]) for cell in cells])
        cells = [cell.partition(":")[0] for cell in cells]
    items = CategoricalColumn.from_series(pd.Series(cells, dtype=object))
    row_indices = np.repeat(np.arange(len(rows)), [len(row) - first_item_index for row in rows])
    return RawInteractions(table.name, users.take(row_indices), items, ratings, notes=notes)


def _has_user_prefix(rows: list[Row]) -> bool:
    """Return whether each row starts with a distinct id and a colon, as in `1:4 9 14`, and has no other colon."""
    sample = rows[:PREVIEW_ROW_COUNT]
    return (
        len({row[0].partition(":")[0] for row in sample}) == len(sample) > 1
        and all(":" in row[0] for row in sample)
        and 2 * sum(any(":" in cell for cell in row[1:]) for row in sample) < len(sample)
    )


def _split_joined_cells(rows: list[Row], delimiter: str, shape: str) -> list[Row]:
    """Split cells at a second separator, as in `7,1|2|3`. A comma in a title is not a separator."""
    rows = [[row[0], *row[2:]] if len(row) > 1 and row[1] in (":", "->", "=>") else row for row in rows]
    sample = rows[:PREVIEW_ROW_COUNT]
    for is_joined, separators in ((JOINED_IDS.fullmatch, r"[][,;|\s]+"), (re.compile(r".*\S\|\S").match, r"\|")):
        if 3 * sum(any(is_joined(cell[:1000]) for cell in row[:2]) for row in sample) > len(sample):
            rows = [[token for cell in row for token in re.split(separators, cell) if token] for row in rows]
            return list(filter(None, rows))
    if delimiter == "|" and all(re.search(r"[,;\t]\S", row[0]) for row in sample):
        return [[*re.split(r"[,;\t]", row[0], maxsplit=1), *row[1:]] for row in rows]
    # If no line has two item cells and no user has two lines, that cell must hold all of a user's items.
    width = 1 if shape == BASKETS else 2
    if all(len(row) == width for row in rows) and (shape == BASKETS or len({row[0] for row in rows}) == len(rows)):
        for separator in ";, ":
            if 3 * sum(separator in row[-1] for row in sample) > len(sample):
                return [[*row[:-1], *filter(None, map(str.strip, row[-1].split(separator)))] for row in rows]
    return rows


def _count_header_rows(rows: list[Row], layout: Layout, explicit_header: bool | None) -> int:
    """Count the rows above the data: the header, and a one-cell title above it."""
    if explicit_header is not None:
        return int(explicit_header)
    if rows and len(rows[0]) == 1 and " " in rows[0][0] and _starts_with_header(rows[1:]):
        return 2
    return int(layout.has_header or _starts_with_header(rows))


def _starts_with_header(rows: list[Row]) -> bool:
    """Return whether the first row names the columns."""
    if len(rows) < 2:
        return False
    first_row, *body = rows
    has_digits = [any(map(str.isdigit, "".join(row))) for row in rows[:10]]
    if len(has_digits) > 4 and not has_digits[0] and all(has_digits[1:]):
        return True
    if len(first_row) == 2 and "user" in find_named_roles([first_row[0]]):
        return True
    if len(first_row) == 1 and re.fullmatch("(?i)(item|product|basket|transaction)s?", first_row[0]):
        return True
    labels = first_row[1:]
    if len(first_row) < max(map(len, rows)) or any(not set(row).isdisjoint(labels) for row in body):
        return False
    # The row spans every column and its cells never recur. They are names if they are numbered, or if items do recur.
    if len({re.sub("[0-9]+$", "#", label) for label in labels}) == 1:
        numbers = [int(match[0]) for label in labels if (match := re.search("[0-9]{1,6}$", label))]
        if len(numbers) > 1 and numbers[0] <= 2 and numbers == list(range(numbers[0], numbers[0] + len(numbers))):
            return True
    item_counts = Counter(item for row in body for item in row[1:])
    singleton_count = sum(count == 1 for count in item_counts.values())
    return len(first_row) > 2 and not has_digits[0] and 20 * singleton_count < item_counts.total()


def _is_item_count(rows: list[Row], index: int) -> bool:
    """Return whether the cell at `index` of each row is the number of cells after it."""
    return len(rows) > 3 and all(index < len(row) and row[index] == str(len(row) - index - 1) for row in rows)
