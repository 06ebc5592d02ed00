"""Infer whether a table is a matrix, and whether its rows are users or items."""

import re

from cupcf_cli.data.readers.cells import is_number
from cupcf_cli.data.readers.column_names import (
    NamePattern,
    find_named_roles,
    get_row_axis_name,
    is_axis_label,
    is_known_header,
)
from cupcf_cli.data.readers.layout import (
    BARE_MATRIX,
    ITEMS_MATRIX,
    LIST_SHAPES,
    MATRIX,
    RATINGS_SCHEMA,
    USERS_MATRIX,
    Layout,
)
from cupcf_cli.data.readers.preview import TablePreview
from cupcf_cli.text.formatting import quote_value


def infer_matrix_layout(preview: TablePreview) -> Layout | None:
    """Recognize one row for each user or item, with ratings and missing values below a row of labels."""
    if preview.schema != RATINGS_SCHEMA or not _has_matrix_labels(preview) or not _has_matrix_cells(preview):
        return None
    if timestamp_positions := find_named_roles(preview.first_row).get("timestamp"):
        if timestamp_positions[0] == 0:
            fix = {"columns": MATRIX, "skip_column": (*preview.options.skip_column, preview.first_row[0])}
            raise preview.create_error("it looks like the responses to a form", fix, try_layouts=False)
        if is_known_header(preview.first_row):
            return None
    row_roles = _infer_row_roles(preview)
    if len(row_roles) > 1:
        raise preview.create_error("its rows could be users or items")
    if not preview.has_row_labels:
        raise preview.create_error(_describe_missing_labels(preview))
    note = "" if row_roles else "users were assumed to be in the rows"
    return Layout(ITEMS_MATRIX if "item" in row_roles else MATRIX, has_header=True, note=note)


def create_explicit_layout(preview: TablePreview, shape: str) -> Layout:
    """Return the layout for a `shape` from the `columns` option. Raise if the labels contradict it."""
    if shape == MATRIX and not preview.has_row_labels:
        reason = _describe_missing_labels(preview)
        raise preview.create_error(reason, {"columns": BARE_MATRIX}, {"columns": USERS_MATRIX}, try_layouts=False)
    if shape == MATRIX and _infer_row_roles(preview) == {"item"}:
        reason = "its labels indicate that the rows are items"
        raise preview.create_error(reason, {"columns": ITEMS_MATRIX}, {"columns": USERS_MATRIX}, try_layouts=False)
    if shape not in (*LIST_SHAPES, BARE_MATRIX):
        has_header = True
    elif preview.explicit_header is not None:
        has_header = preview.explicit_header
    else:
        is_text = not any(is_number(cell) or preview.is_unrated(cell) for cell in preview.first_row)
        has_header = (shape == BARE_MATRIX and is_text and preview.is_numeric(0)) or is_known_header(preview.first_row)
    return Layout(shape, has_header, is_explicit=True)


def _describe_missing_labels(preview: TablePreview) -> str:
    return f"its first column, {quote_value(preview.first_row[0])}, looks like ratings and not like users"


def _has_matrix_labels(preview: TablePreview) -> bool:
    """Return whether the first row and the first column could label the axes of a matrix."""
    corner, *labels = preview.first_row
    if not preview.body or len(labels) < 2 or not preview.has_unique_first_column:
        return False
    named_roles = find_named_roles(preview.first_row)
    if "rating" in named_roles or ({"user", "item"} <= named_roles.keys() and NamePattern.ID.matches(labels[0])):
        return False
    return not is_number(corner) and (is_axis_label(corner) or not any(map(is_number, labels)))


def _has_matrix_cells(preview: TablePreview) -> bool:
    """Return whether enough cells are numbers, in a pattern that the long format does not have."""
    corner, *labels = preview.first_row
    cells = [cell for row in preview.body for cell in row[1:] if not preview.is_unrated(cell)]
    if 3 * sum(map(is_number, cells)) <= len(cells):
        return False
    is_wide = len(labels) > 3
    stems = {re.sub(r"[0-9]+$|(?<= )[A-Z]$", "", label[:100]) for label in labels}
    has_numbered_labels = is_axis_label(corner) and len(stems) == 1 and (stems != {""} or is_wide)
    has_unrated_text = is_wide and len({cell for cell in cells if not is_number(cell)}) == 1  # Such as "Not seen".
    is_binary = is_wide and set(cells) == {"0", "1"}
    labels_name_roles = any(max(positions) > 0 for positions in find_named_roles(preview.first_row).values())
    has_few_levels = len(set(cells)) <= min(11, len(cells) / 4)
    has_one_scale = is_wide and is_axis_label(corner) and has_few_levels and not labels_name_roles
    # In the long format only the rating column has missing values.
    sparse_positions = {
        position for row in preview.body for position, cell in enumerate(row) if preview.is_unrated(cell)
    }
    sparse_positions.discard(0)
    is_sparse = 1 in sparse_positions or len(sparse_positions) > 1 or bool(sparse_positions and not corner)
    return has_numbered_labels or has_unrated_text or is_binary or has_one_scale or is_sparse


def _infer_row_roles(preview: TablePreview) -> set[str]:
    """Return the roles that a matrix's labels indicate for its rows: "user", "item", both or neither."""
    corner, *column_labels = preview.first_row
    row_labels = [row[0] for row in preview.body]
    roles = set()
    if _are_user_labels(row_labels) or _are_item_labels(column_labels):
        roles.add("user")
    if _are_item_labels(row_labels) or _are_user_labels(column_labels):
        roles.add("item")
    # Above participants such as P1, a plural corner such as "Films" names the columns.
    are_participants = all(re.fullmatch("[Pp] ?[0-9]+", label) for label in row_labels) and corner[:1] not in "Pp"
    if (roles or are_participants) and "item" not in roles and re.fullmatch(r"(?i)\w+s", corner):
        return {"user"}
    row_axis = get_row_axis_name(corner)
    if not roles or row_axis == corner:
        if NamePattern.USER_LABEL.matches(row_axis):
            roles.add("user")
        if NamePattern.ITEM_LABEL.matches(row_axis):
            roles.add("item")
    return roles


def _are_user_labels(labels: list[str]) -> bool:
    return 2 * sum(map(NamePattern.USER_LABEL.matches, labels)) > len(labels)


def _are_item_labels(labels: list[str]) -> bool:
    title_count = sum(bool(re.search(r"\((19|20)[0-9]{2}\)$", label)) for label in labels)
    return 2 * max(title_count, sum(map(NamePattern.ITEM_LABEL.matches, labels))) > len(labels)
