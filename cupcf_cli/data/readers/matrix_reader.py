"""Read a user-item matrix."""

import re

import numpy as np
import pandas as pd

from cupcf_cli.data.dataset import normalize_id
from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.cells import MISSING_IDS, MISSING_MATRIX_VALUES, CategoricalColumn, is_number
from cupcf_cli.data.readers.column_names import NamePattern
from cupcf_cli.data.readers.interactions import RawInteractions
from cupcf_cli.data.readers.layout import BARE_MATRIX, ITEMS_MATRIX, Layout
from cupcf_cli.data.readers.long_reader import validate_ids
from cupcf_cli.data.readers.preview import TablePreview
from cupcf_cli.data.readers.rating_values import ValidationIssue, find_column_outlier, find_rating_issue, parse_ratings
from cupcf_cli.data.readers.raw_table import RawTable
from cupcf_cli.data.readers.validation import AmbiguousSchemaError, Overrides
from cupcf_cli.errors import DataError
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.text.formatting import quote_value


def read_matrix(preview: TablePreview, layout: Layout, is_test: bool) -> RawInteractions:
    """Read a matrix of users × items, or of items × users."""
    table = preview.table
    options = preview.options
    has_labels = layout.shape != BARE_MATRIX
    is_transposed = layout.shape == ITEMS_MATRIX
    row_role, column_role = ("item", "user") if is_transposed else ("user", "item")
    label_indices = preview.column_indices[:1] if has_labels else []
    rating_indices = preview.column_indices[len(label_indices) :]
    if not rating_indices:
        raise DataError(f"{table.name} has no columns of ratings.")
    frame = table.read_body(layout.has_header, label_indices, rating_indices)
    if has_labels:
        row_ids = _read_row_labels(table, layout, frame, label_indices[0], row_role)
    else:
        row_ids = CategoricalColumn(np.arange(len(frame)), _generate_ids(len(frame)))
    if has_labels or (layout.has_header and not table.has_schema):
        column_ids = _read_column_labels(preview, layout, rating_indices, column_role)
    else:
        column_ids = _generate_ids(len(rating_indices))

    matrix = np.column_stack(
        [
            parse_ratings(
                table, frame, index, MISSING_MATRIX_VALUES, options, _create_skip_fix(preview, index, has_labels)
            )
            for index in rating_indices
        ]
    )
    is_dense = not np.isnan(matrix).any()
    ignores_values = options.implicit and options.positive is None
    if ignores_values and (is_dense or np.isin(matrix[~np.isnan(matrix)], (0, 1)).all()):
        matrix[matrix == 0] = np.nan  # In a dense or binary matrix, 0 means no interaction.
    rows, columns = np.nonzero(~np.isnan(matrix))
    ratings = matrix[rows, columns]

    issue = find_column_outlier(matrix, options) or find_rating_issue(
        ratings, options, is_test=is_test, is_dense=is_dense
    )
    if metadata_column := _find_count_column(matrix) or _find_off_scale_column(matrix, options, issue):
        column, reason = metadata_column
        label = quote_value(column_ids[column]) if has_labels else rating_indices[column] + 1
        fix = _create_skip_fix(preview, rating_indices[column], has_labels)
        raise preview.create_error(f"column {label} {reason}, so it holds no ratings", fix)
    if issue:
        for index, values in zip(rating_indices, matrix.T, strict=True):
            if cell := table.find_cell(frame, values == issue.value, index):
                raise issue.create_error(cell, ratings, options)

    original_ids = (
        [table.column_labels[index] for index in rating_indices] if has_labels and table.column_labels else ()
    )
    ids = {row_role: row_ids.take(rows), column_role: CategoricalColumn(columns, column_ids, original_ids)}
    note = f"read as a matrix of {row_role}s × {column_role}s"
    return RawInteractions(table.name, ids["user"], ids["item"], ratings, notes=[note])


def _generate_ids(count: int) -> list[str]:
    return [str(index + 1) for index in range(count)]


def _read_row_labels(
    table: RawTable, layout: Layout, frame: pd.DataFrame, column_index: int, role: str
) -> CategoricalColumn:
    labels = CategoricalColumn.from_series(frame[column_index])
    validate_ids(table, frame, column_index, labels, role)
    if cell := table.find_cell(frame, pd.Index(labels.to_list()).duplicated(), column_index):
        raise AmbiguousSchemaError(f"{cell.location}: the {role} {cell.text} has a second row.")
    are_inferred_items = role == "item" and not layout.is_explicit
    if are_inferred_items and (
        cell := table.find_cell(frame, labels.match_rows(NamePattern.METADATA.matches), column_index)
    ):
        raise DataError(f"{cell.location}: {cell.text} is not an item. Remove that row.")
    return labels


def _read_column_labels(preview: TablePreview, layout: Layout, column_indices: list[int], role: str) -> list[str]:
    labels = [normalize_id(preview.table.first_rows[0][index]) for index in column_indices]
    for index, label, is_duplicate in zip(column_indices, labels, pd.Index(labels).duplicated(), strict=True):
        is_metadata = NamePattern.METADATA.matches(label) and not layout.is_explicit
        if is_duplicate or is_metadata or label.lower() in MISSING_IDS or NamePattern.TOTAL.matches(label):
            raise preview.create_error(
                f"{quote_value(label)} in the first row cannot be {'an item' if role == 'item' else 'a user'}. "
                "A matrix has unique labels, and no totals or metadata",
                _create_skip_fix(preview, index, has_labels=True),
            )
    return labels


def _create_skip_fix(preview: TablePreview, column_index: int, has_labels: bool) -> Overrides:
    """Return the overrides that skip a column: by its name if that is unique and easy to type, or else by number."""
    header = preview.table.first_rows[0]
    name = header[column_index]
    is_usable = has_labels and re.fullmatch("[^'`\n]{1,59}", name) and not is_number(name) and header.count(name) == 1
    return {"skip_column": (*preview.options.skip_column, name if is_usable else str(column_index + 1))}


def _find_count_column(matrix: FloatArray) -> tuple[int, str] | None:
    """Return the index of a column that counts each row's ratings, with a description."""
    if _is_too_small_to_check(matrix):
        return None
    rating_counts = (~np.isnan(matrix)).sum(axis=1) - 1
    if np.ptp(rating_counts) and (is_count := (matrix == rating_counts[:, None]).all(axis=0)).any():
        return int(is_count.argmax()), "counts each row's ratings"
    return None


def _find_off_scale_column(
    matrix: FloatArray, options: ReadOptions, issue: ValidationIssue | None
) -> tuple[int, str] | None:
    """Return the index of a column whose values mostly exceed those of the others, with a description."""
    if _is_too_small_to_check(matrix) or options.scale or options.implicit:
        return None
    if issue and (matrix == issue.value).any(axis=0).sum() > 1:
        return None  # A code for unrated in several columns explains the large values.
    is_rated = ~np.isnan(matrix)
    maxima = np.where(is_rated, matrix, -np.inf).max(axis=0)
    if np.isfinite(maxima).sum() < 3:
        return None
    # The median of the column maxima is the top of the scale, even if several columns are off it.
    scale_high = float(np.median(maxima[np.isfinite(maxima)]))
    outlier_counts = (matrix > max(1.5 * scale_high, scale_high + 2)).sum(axis=0)
    is_off_scale = (2 * outlier_counts > is_rated.sum(axis=0)) & (outlier_counts > 2)
    if not is_off_scale.any():
        return None
    column = int(is_off_scale.argmax())
    return column, f"runs up to {maxima[column]:g}, and the others to about {scale_high:g}"


def _is_too_small_to_check(matrix: FloatArray) -> bool:
    return len(matrix) < 4 or matrix.shape[1] < 3
