"""Read the long format, which has one row for each interaction."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.cells import (
    MISSING_IDS,
    MISSING_VALUES,
    CategoricalColumn,
    create_value_matcher,
    parse_number,
)
from cupcf_cli.data.readers.column_names import NamePattern
from cupcf_cli.data.readers.indicators import describe_event_columns, validate_indicators
from cupcf_cli.data.readers.interactions import RawInteractions
from cupcf_cli.data.readers.layout import RATINGS_SCHEMA, Layout
from cupcf_cli.data.readers.preview import TablePreview
from cupcf_cli.data.readers.rating_values import (
    create_unrated_fix,
    find_rating_issue,
    parse_ratings,
)
from cupcf_cli.data.readers.raw_table import RawTable
from cupcf_cli.data.readers.row_filter import filter_rows
from cupcf_cli.data.readers.timestamps import try_read_timestamps
from cupcf_cli.data.readers.validation import AmbiguousSchemaError, find_placeholder_id
from cupcf_cli.errors import DataError
from cupcf_cli.kernels.types import BoolArray, FloatArray
from cupcf_cli.text.formatting import format_count


def read_long_format(preview: TablePreview, layout: Layout, is_test: bool, is_guess: bool) -> RawInteractions:
    """Read a table, which is one user's if it has no user column. `is_guess` marks a candidate for a suggestion."""
    table = preview.table
    options = preview.options
    roles = layout.roles
    notes = []
    frame = _read_body(table, layout, preview.filter_columns.values())
    if not layout.has_header and _starts_with_size_line(frame, roles):
        frame = frame[1:]
        notes.append("1 line of sizes skipped")
    frame, drop_notes = filter_rows(preview, frame, layout.has_header)

    id_columns: dict[str, CategoricalColumn] = {
        role: CategoricalColumn.from_series(frame[roles[role]]) for role in ("user", "item") if role in roles
    }
    if preview.schema == RATINGS_SCHEMA and (lacks_id := _find_missing_ids(preview, layout, frame, id_columns)).any():
        drop_notes.append(f"{format_count(int(lacks_id.sum()), 'row')} without a user or an item dropped")
        frame = frame[~lacks_id]
        id_columns = {role: CategoricalColumn.from_series(frame[roles[role]]) for role in id_columns}
    for role, ids in id_columns.items():
        validate_ids(table, frame, roles[role], ids, role)
    users = id_columns.get("user", CategoricalColumn(np.zeros(len(frame), int), [""]))
    items = id_columns["item"]
    titles = _read_titles(frame, layout, items)

    ratings = None
    if (rating_index := roles.get("rating")) is not None:
        ratings, is_rated = _read_rating_column(table, frame, rating_index, options)
        if not is_rated.all():
            noun = "unrated row" if options.unrated else "empty rating"
            drop_notes.append(f"{format_count(int((~is_rated).sum()), noun)} dropped")
            users = users.take(is_rated)
            items = items.take(is_rated)
            frame = frame[is_rated]
            ratings = None if ratings is None else ratings[is_rated]
        if ratings is not None:
            _validate_ratings(preview, layout, frame, ratings, is_test)

    interactions = RawInteractions(
        table.name, users, items, ratings, titles=titles, notes=notes + drop_notes, drop_notes=drop_notes
    )
    interactions.warnings = list(describe_event_columns(preview, layout, frame, [users, items]))
    # Roles that the user lists for every column to read take precedence.
    are_roles_listed = layout.is_explicit and not is_guess and "=" not in preview.column_tokens[0]
    if preview.schema.allows_rating and options.positive is None and not are_roles_listed and len(frame):
        is_implicit = options.implicit or ratings is None or interactions.has_constant_ratings
        validate_indicators(preview, layout, frame, [users, items], is_implicit, is_guess)
    if "timestamp" in roles:
        interactions.timestamps, interactions.timestamp_error = try_read_timestamps(
            table, frame, roles["timestamp"], options.dates
        )
    return interactions


def _read_body(table: RawTable, layout: Layout, filter_indices: Iterable[int]) -> pd.DataFrame:
    text_columns = {index for role, index in layout.roles.items() if role in ("user", "item", "title")}
    text_columns.update(filter_indices)
    if (rating_index := layout.roles.get("rating")) is None:
        return table.read_body(layout.has_header, text_columns)
    has_extra_cells = max(table.row_lengths, default=0) > table.width
    if has_extra_cells and any("." in row[rating_index] for row in table.first_rows):
        # The ratings have a decimal point, so an extra cell after one is not the rest of a decimal comma.
        return table.read_body(layout.has_header, text_columns | {rating_index})
    return table.read_body(layout.has_header, text_columns, {rating_index})


def _starts_with_size_line(frame: pd.DataFrame, roles: dict[str, int]) -> bool:
    """Return whether the first row gives the numbers of users, items and ratings, as in Matrix Market."""
    row_count = len(frame) - 1
    if row_count < 6 or not {"user", "rating"} <= roles.keys():
        return False
    sizes = {role: parse_number(str(frame[index].iloc[0])) for role, index in roles.items()}
    return bool(
        sizes["rating"] == row_count
        and all(sizes[role] >= frame[roles[role]][1:].nunique() for role in ("user", "item"))
        and (CategoricalColumn.from_series(frame[roles["rating"]]).to_numbers() == row_count).sum() == 1
    )


def _find_missing_ids(
    preview: TablePreview, layout: Layout, frame: pd.DataFrame, id_columns: dict[str, CategoricalColumn]
) -> BoolArray:
    """Return a mask of the rows without a user or an item, such as guest orders and footnotes.

    NA is an id, unless it is in `options.unrated`.
    """
    table = preview.table
    missing_ids = MISSING_IDS | (MISSING_VALUES & {code.lower() for code in preview.options.unrated})
    keep_layout = {"columns": preview.format_columns_option(layout.roles)}
    lacks_id = np.zeros(len(frame), bool)
    for role, ids in id_columns.items():
        column_index = layout.roles[role]
        if _has_only_integers(frame[column_index]):
            continue
        is_missing = ids.match_rows(lambda text: text.lower() in missing_ids)
        lacks_id |= is_missing
        if layout.is_explicit:
            continue
        # So many missing values in an inferred column indicate a matrix.
        may_be_matrix = role == "item" and not layout.has_named_ids and is_missing.mean() > 0.3
        if may_be_matrix and (cell := table.find_cell(frame, is_missing, column_index)):
            raise AmbiguousSchemaError(f"{cell.location}: the item is missing ({cell.text}) in many rows.", keep_layout)
        placeholder = find_placeholder_id(ids)
        if not placeholder or placeholder.lower() in missing_ids:
            continue
        is_placeholder = ids.match_rows(placeholder.__eq__)
        if cell := table.find_cell(frame, is_placeholder, column_index):
            raise AmbiguousSchemaError(
                f"{cell.location}: the {role} {cell.text} has {is_placeholder.sum():,} of the {len(frame):,} rows, so "
                f"it may represent unknown {role}s. Drop those rows, or keep it as an id by naming the columns.",
                create_unrated_fix(placeholder, preview.options),
                keep_layout,
            )
    if lacks_id.all():
        raise DataError(f"{table.name} has no row with both a user and an item.")
    return lacks_id


def _has_only_integers(series: pd.Series) -> bool:
    return series.dtype.kind in "iu" and not series.hasnans


def validate_ids(table: RawTable, frame: pd.DataFrame, column_index: int, ids: CategoricalColumn, role: str) -> None:
    """Raise if a user or item column has rounded ids, a totals row, a missing id or a line break."""
    if _has_only_integers(frame[column_index]):
        return
    is_rounded = _find_rounded_ids(frame[column_index], ids)
    if is_rounded.mean() > 0.01 and (cell := table.find_cell(frame, is_rounded, column_index)):
        raise DataError(
            f"{cell.location}: the {role} {cell.text} was rounded to a floating-point number, so distinct ids may "
            "have merged. Load or export the column again as text, in pandas with dtype=str."
        )
    if (column_index == 0 or role == "user") and (cell := table.find_cell(frame, _find_totals(ids), column_index)):
        raise DataError(f"{cell.location}: {cell.text} starts a totals row. Remove that row.")
    if cell := table.find_cell(frame, ids.match_rows(lambda text: text.lower() in MISSING_IDS), column_index):
        raise AmbiguousSchemaError(f"{cell.location}: the {role} is missing ({cell.text}).")
    if cell := table.find_cell(frame, ids.match_rows(lambda text: "\n" in text), column_index):
        raise DataError(f"{cell.location}: the {role} {cell.text} spans lines. Close or remove the quotation mark.")


def _find_rounded_ids(series: pd.Series, ids: CategoricalColumn) -> BoolArray:
    """Return a mask of the ids that lost digits in an earlier conversion to floating point."""
    if series.dtype.kind == "f":
        exact_limit = 2**53 if getattr(series.dtype, "itemsize", 8) == 8 else 2**24
        return np.asarray(np.abs(series.to_numpy(np.float64, na_value=np.nan)) >= exact_limit)
    return ids.match_rows(lambda text: "+" in text and re.fullmatch(r"[0-9][.,][0-9]+[eE]\+[0-9]{2}", text))


def _find_totals(ids: CategoricalColumn) -> BoolArray:
    """Return a mask of the totals rows. Among text ids "mean" could be a name, so there only the last row counts."""
    if all(text.isdigit() or not text or NamePattern.TOTAL.matches(text) for text in ids.texts):
        return ids.match_rows(lambda text: text[:1].isalpha())
    last_id = ids.texts[ids.codes[-1]]
    is_total = np.zeros(len(ids.codes), bool)
    is_total[-1] = last_id[:1].isalpha() and NamePattern.TOTAL.matches(last_id)
    return is_total


def _read_titles(frame: pd.DataFrame, layout: Layout, items: CategoricalColumn) -> dict[str, str]:
    """Return each item's title. An inferred column that varies within an item has review titles, and is ignored."""
    title_index = layout.roles.get("title")
    if title_index in (None, layout.roles["item"]):
        return {}
    titles = CategoricalColumn.from_series(frame[title_index])
    _, first_rows, item_indices = np.unique(items.codes, return_index=True, return_inverse=True)
    if not layout.is_explicit and (titles.codes != titles.codes[first_rows][item_indices]).mean() > 0.1:
        return {}
    return dict(zip(items.take(first_rows).to_list(), titles.take(first_rows).to_list(), strict=True))


def _read_rating_column(
    table: RawTable, frame: pd.DataFrame, column_index: int, options: ReadOptions
) -> tuple[FloatArray | None, BoolArray]:
    """Return the ratings, or None if their values are not needed, and a mask of the rated rows."""
    if options.implicit and options.positive is None:
        column = CategoricalColumn.from_series(frame[column_index])
        return None, ~column.match_rows(create_value_matcher(options.unrated))
    ratings = parse_ratings(table, frame, column_index, MISSING_VALUES, options)
    return ratings, ~np.isnan(ratings)


def _validate_ratings(
    preview: TablePreview, layout: Layout, frame: pd.DataFrame, ratings: FloatArray, is_test: bool
) -> None:
    column_index = layout.roles["rating"]
    name = preview.table.first_rows[0][column_index]
    is_named_as_count = layout.has_header and not layout.is_explicit and NamePattern.COUNT.matches(name)
    issue = find_rating_issue(ratings, preview.options, is_test=is_test, is_named_as_count=is_named_as_count)
    if issue and (cell := preview.table.find_cell(frame, ratings == issue.value, column_index)):
        raise issue.create_error(cell, ratings, preview.options)
