"""Detect unread columns that say what kind of row each is, so that no row counts as an interaction unnoticed.

A column that marks negative rows, such as `clicked`, is an error. One of event types, all of which may be intended, is
a warning. Neither applies to a column that `where` filters on.
"""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from cupcf_cli.data.readers.cells import CategoricalColumn, is_missing
from cupcf_cli.data.readers.column_names import NamePattern, find_named_roles
from cupcf_cli.data.readers.layout import RATINGS_SCHEMA, Layout
from cupcf_cli.data.readers.preview import TablePreview
from cupcf_cli.data.readers.rating_values import create_unrated_fix, parse_value
from cupcf_cli.data.readers.raw_table import RawTable
from cupcf_cli.data.readers.row_filter import MAX_LISTED_VALUES, format_value_counts
from cupcf_cli.data.readers.validation import MIN_ROWS_FOR_FREQUENCY_CHECKS, AmbiguousSchemaError, Overrides
from cupcf_cli.errors import DataError, Message, Parameter, join_messages
from cupcf_cli.text.formatting import quote_value


def is_binary(cells: list[str]) -> bool:
    """Return whether `cells` are all booleans, all 0 or 1, or all -1 or 1."""
    values = {parse_value(cell) for cell in cells if not is_missing(cell)}
    return values <= {0, 1} or values <= {-1, 1}


def validate_indicators(
    preview: TablePreview,
    layout: Layout,
    frame: pd.DataFrame,
    id_columns: list[CategoricalColumn],
    is_implicit: bool,
    is_guess: bool,
) -> None:
    """Raise if a column marks some rows as negative, and `layout` would ignore that.

    Args:
        preview: The table's first rows and read options.
        layout: The role of each column.
        frame: The table's rows.
        id_columns: The user and item columns.
        is_implicit: Whether every row would be an interaction, whatever its rating.
        is_guess: Whether `layout` is a candidate for a suggestion.
    """
    table = preview.table
    names = table.first_rows[0] if layout.has_header else [""] * table.width
    named_ratings = find_named_roles(names).get("rating", [])
    rating_index = layout.roles.get("rating")
    if not is_implicit and (rating_index in named_ratings or (layout.is_explicit and not is_guess)):
        return
    used_indices = {index for role, index in layout.roles.items() if not (is_implicit and role == "rating")}
    used_indices.update(preview.filter_columns.values())
    negative_masks = {}
    fixes = []
    for position, index in enumerate(preview.column_indices):
        if index in used_indices or NamePattern.METADATA.matches(names[index]):
            continue
        is_outcome = NamePattern.OUTCOME.matches(names[index])
        is_count = is_implicit and NamePattern.COUNT.matches(names[index])
        # Under another name only a binary column qualifies, and not beside a column that is named as the rating.
        is_candidate = (
            (is_implicit or is_guess)
            and (index == rating_index or index in named_ratings or not named_ratings)
            and preview.schema == RATINGS_SCHEMA
            and len(frame) >= MIN_ROWS_FOR_FREQUENCY_CHECKS
            and len(set(preview.get_values(position))) <= 4
        )
        if not (is_outcome or is_count or is_candidate):
            continue
        column = CategoricalColumn.from_series(frame[index])
        if is_outcome or index in named_ratings:
            _validate_labels(table, frame, index, column)
        values = np.array(list(map(parse_value, column.texts)))
        is_negative = values <= 0
        if is_outcome and index != rating_index:
            is_negative |= np.array(list(map(is_missing, column.texts)))
        if not (is_negative.any() and (values > 0).any()):
            continue
        is_named = is_outcome or is_count
        if not is_named and (not is_binary(column.texts) or any(_is_attribute(column, ids) for ids in id_columns)):
            continue
        fix: Overrides = {}
        if index != rating_index:
            fix["columns"] = preview.format_columns_option(layout.roles | {"rating": index})
        if NamePattern.NEGATIVE_OUTCOME.matches(names[index]):
            is_negative = values > 0
            fix |= {"implicit": True} | create_unrated_fix(column.texts[is_negative.argmax()], preview.options)
        else:
            fix["positive"] = min(1.0, float(values[values > 0].min()))
        negative_masks[index] = is_negative.take(column.codes)
        fixes.append(fix)
    for index, negative_mask in negative_masks.items():
        if cell := table.find_cell(frame, negative_mask, index):
            label = f"the column {quote_value(names[index])}" if names[index] else "this column"
            raise AmbiguousSchemaError(
                t"{cell.location}: {label} has {cell.text} in {negative_mask.sum():,} of {len(frame):,} rows, which "
                t"may not be interactions. To ignore it, list the roles of the other columns in "
                t"{Parameter(preview.options.columns_parameter)}.",
                *fixes,
                try_layouts=False,
            )


def describe_event_columns(
    preview: TablePreview, layout: Layout, frame: pd.DataFrame, id_columns: Collection[CategoricalColumn]
) -> Iterator[Message]:
    """Yield a warning for each unread column with several event types, such as view, cart and purchase."""
    if not preview.schema.allows_rating:
        return
    used_indices = {*layout.roles.values(), *preview.filter_columns.values()}
    for position, index in enumerate(preview.column_indices):
        if index in used_indices or not preview.may_be_event_column(position):
            continue
        column = CategoricalColumn.from_series(frame[index])
        row_counts = {text: count for text, count in column.count_values().items() if not is_missing(text)}
        if not 2 <= len(row_counts) <= MAX_LISTED_VALUES:
            continue
        # Under such a name a column may instead be the genre Action, or the type of an item.
        if not any(map(NamePattern.EVENT_TYPE.matches, row_counts)) and (
            is_binary(column.texts) or any(_is_constant_per_id(column, ids) for ids in id_columns)
        ):
            continue
        reference = preview.first_row[position] if layout.has_header else ""
        example = Parameter("where", f"{reference or index + 1}={max(reversed(row_counts), key=_is_purchase)}")
        yield (
            t"{preview.table.name}: column {quote_value(reference) if reference else index + 1} has several event "
            t"types, and all count as interactions: {format_value_counts(row_counts)}. "
            t"To keep only some, use a condition such as {example}."
        )


def _is_purchase(event_type: str) -> bool:
    return event_type.lower().startswith(("purchase", "buy", "order", "transaction"))


def _validate_labels(table: RawTable, frame: pd.DataFrame, column_index: int, column: CategoricalColumn) -> None:
    """Raise if `column` has two labels that are not booleans, since either could mark the negative rows."""
    labels = sorted({text for text in column.texts if not is_missing(text)})
    if len(labels) != 2 or not np.isnan(list(map(parse_value, labels))).any():
        return
    if cell := table.find_cell(frame, column.match_rows(labels.__contains__), column_index):
        name = table.first_rows[0][column_index]
        choices = join_messages(" or ", (t"{Parameter('where', f'{name}={label}')}" for label in labels))
        raise DataError(
            t"{cell.location}: the column {quote_value(name)} has the values "
            t"{' and '.join(map(quote_value, labels))}, so some rows may not be interactions. "
            t"Select the rows to keep with {choices}, or with both."
        )


def _is_attribute(column: CategoricalColumn, ids: CategoricalColumn) -> bool:
    """Return whether `column` is constant for each id, and so describes the user or the item, not the row."""
    return _is_constant_per_id(column, ids) and 2 * len(pd.unique(ids.codes)) <= len(ids.codes)


def _is_constant_per_id(column: CategoricalColumn, ids: CategoricalColumn) -> bool:
    pair_keys = ids.codes.astype(np.int64) * len(column.texts) + column.codes
    return len(pd.unique(pair_keys)) == len(pd.unique(ids.codes))
