"""Infer a table's layout, for ratings, test files, pairs and user profiles alike.

Each rule inspects the preview. It returns a layout, raises an error, or returns None to defer to the next rule.
"""

import re
from collections.abc import Callable

from cupcf_cli.config.suggestions import suggest_similar
from cupcf_cli.data.readers.cells import is_number, parse_number
from cupcf_cli.data.readers.column_names import ROLES, NamePattern, find_named_roles, is_known_header, is_range_header
from cupcf_cli.data.readers.indicators import is_binary
from cupcf_cli.data.readers.layout import BASKETS, LIST_SHAPES, LISTS, LONG, MATRIX_SHAPES, RATINGS_SCHEMA, Layout
from cupcf_cli.data.readers.matrix_layout import create_explicit_layout, infer_matrix_layout
from cupcf_cli.data.readers.preview import TablePreview
from cupcf_cli.data.readers.timestamps import are_dates, may_be_timestamps
from cupcf_cli.errors import DataError, Parameter
from cupcf_cli.text.formatting import quote_value


def infer_layout(preview: TablePreview) -> Layout:
    """Return the layout from the first of `RULES` that applies."""
    id_roles = preview.schema.id_roles
    if preview.width < len(id_roles) and preview.column_tokens not in ([LISTS], [BASKETS]):
        raise DataError(f"{preview.table.name}: it needs a column for each of {', '.join(id_roles)}.")
    return next(layout for rule in RULES if (layout := rule(preview)))


def _parse_columns_option(preview: TablePreview) -> Layout | None:
    """Return the layout that the `columns` option gives, if it is set."""
    tokens = preview.column_tokens
    if not tokens:
        return None
    if len(tokens) == 1 and tokens[0].lower() in (*MATRIX_SHAPES, *LIST_SHAPES) and preview.schema == RATINGS_SCHEMA:
        return create_explicit_layout(preview, tokens[0].lower())
    names = [cell.lower() for cell in preview.first_row]
    is_mapping = all("=" in token for token in tokens)
    if is_mapping:  # user=buyer,item=3
        assignments = (token.partition("=") for token in tokens)
        references = [(role.strip().lower(), reference.strip()) for role, _, reference in assignments]
    elif all(token.lower() in (*ROLES, "-", "_", "") for token in tokens):  # item,-,user
        references = [
            (token.lower(), str(preview.column_indices[position] + 1) if position < preview.width else token)
            for position, token in enumerate(tokens)
            if token.lower() in ROLES
        ]
        names = []  # A role beyond the last column is an error, even if the header has its name.
    else:  # buyer,product,stars
        references = list(zip([*preview.schema.id_roles, "rating", "timestamp"], tokens, strict=False))

    roles, uses_names = _resolve_references(preview, references, names)
    if is_mapping and (uses_names or is_known_header(preview.first_row)):  # The header may name the other roles.
        named_roles = {
            role: positions[0]
            for role, positions in find_named_roles(preview.first_row).items()
            if len(positions) == 1 and positions[0] not in roles.values()
        }
        roles = named_roles | roles
        if "timestamp" not in roles and (position := preview.find_timestamp_column(roles.values())) is not None:
            roles["timestamp"] = position
    for role in preview.schema.id_roles:
        if role not in roles:
            raise preview.create_error(f"no column is given as the {role}")
    has_header = uses_names or preview.has_header(roles.get("rating", roles["item"]))
    return Layout(LONG, has_header, preview.to_column_indices(roles), is_explicit=True)


def _resolve_references(
    preview: TablePreview, references: list[tuple[str, str]], names: list[str]
) -> tuple[dict[str, int], bool]:
    """Convert each role's column number or name to a position. Also return whether any reference was a name."""
    parameter = Parameter(preview.options.columns_parameter)
    roles = {}
    uses_names = False
    for role, reference in references:
        if role not in ROLES:
            raise DataError(t"{parameter}: {quote_value(role)} is not a role. {suggest_similar(role, ROLES)}")
        if re.fullmatch("[0-9]{1,6}", reference) and int(reference) - 1 in preview.column_indices:
            roles[role] = preview.column_indices.index(int(reference) - 1)
        elif reference.lower() in names:
            roles[role] = names.index(reference.lower())
            uses_names = True
        else:
            raise DataError(
                t"{parameter}: {preview.table.name} has no column {quote_value(reference)}; "
                t"it starts {preview.quote_first_row()}."
            )
    if len(set(roles.values())) < len(references):
        raise preview.create_error("each role needs a separate column")
    return roles, uses_names


def _reject_ragged_rows(preview: TablePreview) -> None:
    """Raise for rows of many different lengths: they may be item lists, with or without a user, or a damaged table."""
    if preview.schema == RATINGS_SCHEMA and preview.is_ragged:
        lengths = preview.table.row_lengths
        raise preview.create_error(f"its lines have from {min(lengths)} to {max(lengths)} cells")


def _infer_from_default_header(preview: TablePreview) -> Layout | None:
    """Recognize the default header of pandas or R, 0,1,2 or V1,V2,V3, optionally after an index column."""
    header = preview.first_row
    start = 0 if header[0] else 1
    has_missing_ids = any(preview.is_unrated(cell) for row in preview.body for cell in row[start : start + 2])
    if preview.width - start > 4 or has_missing_ids:
        return None
    is_r_header = start and preview.has_row_counter and all(re.fullmatch("[VX][0-9]", name) for name in header[1:])
    if is_r_header or (is_range_header(header) and preview.has_header(preview.width - 1)):
        return _assign_roles_in_order(preview, has_header=True, start=start)
    return None


def _infer_from_names(preview: TablePreview) -> Layout | None:
    """Assign roles by their known names. A role without one gets the only column that could have it."""
    header = preview.first_row
    schema = preview.schema
    named_roles = find_named_roles(header) if preview.has_header(preview.width - 1) else {}
    for role in (*schema.id_roles, "rating") if schema.allows_rating else schema.id_roles:
        if len(named_roles.get(role, ())) > 1:
            names = " and ".join(quote_value(header[position]) for position in named_roles[role][:2])
            raise preview.create_error(f"both {names} could be the {role} column")
    roles = {role: positions[0] for role, positions in named_roles.items()}
    if not roles.keys() - {"title"}:
        return None
    unassigned = [
        position
        for position in range(1 if _has_index_column(preview) else 0, preview.width)
        if position not in roles.values() and not NamePattern.METADATA.matches(header[position])
    ]
    for role in schema.id_roles:
        if role not in roles:
            roles[role] = _select_id_column(preview, role, roles, unassigned)
            unassigned.remove(roles[role])
    needs_rating = schema.allows_rating and "rating" not in roles
    if needs_rating and (position := _select_rating_column(preview, unassigned)) is not None:
        roles["rating"] = position
    if "timestamp" not in roles and (position := preview.find_timestamp_column(roles.values())) is not None:
        roles["timestamp"] = position
    inferred_roles = [role for role in roles if role not in named_roles]
    note = ", ".join(f"column {quote_value(header[roles[role]])} taken as the {role}" for role in inferred_roles)
    has_named_ids = {"user", "item"}.isdisjoint(inferred_roles)
    return Layout(LONG, True, preview.to_column_indices(roles), note, has_named_ids=has_named_ids)


def _has_index_column(preview: TablePreview) -> bool:
    """Return whether the first column has the name of a row number, and distinct integers."""
    values = preview.get_values(0)
    is_unique = len(set(values)) == len(values)
    return NamePattern.ROW_NUMBER.matches(preview.first_row[0]) and is_unique and all(map(str.isdigit, values))


def _select_id_column(preview: TablePreview, role: str, roles: dict[str, int], unassigned: list[int]) -> int:
    """Return the position among `unassigned` of the user or item column, which the header does not name."""
    unassigned = [position for position in unassigned if not preview.has_event_types(position)]
    columns = {position: preview.get_values(position) for position in unassigned}
    id_positions = [
        position
        for position, values in columns.items()
        if NamePattern.ID.matches(preview.first_row[position]) and len(set(values)) < max(len(values), 3)
    ]
    if len(id_positions) == 1:
        return id_positions[0]
    has_default_order = all(roles.get(name, position) == position for position, name in enumerate(ROLES[:3]))
    if has_default_order and unassigned and unassigned[0] == ROLES.index(role):
        return unassigned[0]
    # User ids repeat. If no candidate column has a repeated value, the file is one user's export.
    are_unique = all(len(set(values)) == len(values) > 5 for values in columns.values())
    if role == "user" and preview.schema == RATINGS_SCHEMA and are_unique:
        raise DataError(
            t"{preview.table.name}: there is no user column in {preview.quote_first_row()}, and one user's ratings "
            t"are not enough for training. To recommend for that user, pass the file as "
            t"{Parameter('ratings', 'FILE')} with other data. If a column is the user, name it with "
            t"{Parameter(preview.options.columns_parameter, 'user=NAME')}."
        )
    if len(unassigned) != 1:
        raise preview.create_error(f"no column in {preview.quote_first_row()} is named as the {role}")
    return unassigned[0]


def _select_rating_column(preview: TablePreview, unassigned: list[int]) -> int | None:
    """Return the position among `unassigned` of the rating column, which the header does not name, or None."""
    header = preview.first_row
    columns = {position: preview.get_values(position) for position in unassigned}
    candidates = [
        position
        for position, values in columns.items()
        if preview.is_numeric(position)
        and not preview.is_label_column(position)
        and not NamePattern.ID.matches(header[position])
        and not may_be_timestamps(values, strict=True)
    ]
    binary_positions = [position for position, values in columns.items() if values and is_binary(values)]
    outcome_positions = [position for position in binary_positions if NamePattern.OUTCOME.matches(header[position])]
    if preview.options.positive is not None:
        candidates = outcome_positions or candidates or binary_positions
    elif preview.options.implicit or (outcome_positions and candidates != [outcome_positions[0]]):
        return None  # `validate_indicators` rejects the table if a column marks some rows as negative.
    elif len(candidates) == 1 and NamePattern.QUANTITY.matches(header[candidates[0]]) and not preview.options.scale:
        return None  # An order log is implicit feedback.
    if len(candidates) > 1:
        reason = f"no column in {preview.quote_first_row()} is named as the rating"
        raise preview.create_error(reason, {"implicit": True})
    return candidates[0] if candidates else None


def _infer_from_order(preview: TablePreview) -> Layout:
    """Assume the order user, item, rating, timestamp, after any column of row numbers."""
    id_count = len(preview.schema.id_roles)
    last_position = id_count if preview.schema.allows_rating else id_count - 1
    if not preview.has_header(min(last_position, preview.width - 1)):
        return _assign_roles_in_order(preview, has_header=False, start=0)
    # Under any name, a counter is not the user if two id columns follow it.
    precedes_ids = preview.width > 3 and all(
        NamePattern.ID.matches(preview.first_row[position]) or len(set(preview.get_values(position))) > 10
        for position in (1, 2)
    )
    has_index = (preview.width > id_count and _has_index_column(preview)) or (preview.has_row_counter and precedes_ids)
    return _assign_roles_in_order(preview, has_header=True, start=int(has_index))


def _assign_roles_in_order(preview: TablePreview, has_header: bool, start: int) -> Layout:
    """Assign the roles to the columns from position `start` on. Raise if another column could be the rating."""
    id_roles = preview.schema.id_roles
    event_positions = list(filter(preview.has_event_types, range(start, preview.width)))
    date_position = _find_date_column(preview, start, is_event_log=bool(event_positions))
    positions = [
        position for position in range(start, preview.width) if position not in (*event_positions, date_position)
    ]
    if len(positions) < len(id_roles):
        raise preview.create_error("it has too few columns besides its row numbers")
    roles = dict(zip(id_roles, positions, strict=False))
    if preview.schema.allows_rating:
        if date_position is not None:
            roles["timestamp"] = date_position
        rows = preview.body if has_header else [preview.first_row, *preview.body]
        for position in positions[len(id_roles) :]:
            cells = [row[position] for row in rows if row[position]]
            is_text_label = preview.is_label_column(position) and not any(map(is_number, cells))
            if is_text_label or (event_positions and date_position is not None and may_be_timestamps(cells)):
                continue  # The large numbers in an event log, apart from its timestamps, are ids such as a category's.
            if role := _infer_value_role(preview, roles, position, cells):
                roles[role] = position
            if role == "rating" and event_positions and not preview.options.implicit and may_be_timestamps(cells):
                column_number = preview.column_indices[position] + 1
                raise preview.create_error(f"column {column_number} of this event log could be a rating or an id")
    roles = {role: roles[role] for role in sorted(roles, key=roles.__getitem__)}
    if has_header:
        names = ", ".join(quote_value(preview.first_row[position]) for position in roles.values())
        note = f"columns {names} taken as {', '.join(roles)}"
    else:
        note = f"no header, so the order {', '.join(roles)} was assumed"
    return Layout(LONG, has_header, preview.to_column_indices(roles), note)


def _find_date_column(preview: TablePreview, start: int, is_event_log: bool) -> int | None:
    """Return the position of a column of dates, or of an event log's Unix times.

    If it precedes an id, the order of many columns cannot be inferred.
    """
    position = preview.find_timestamp_column(range(start))
    if position is None or not (is_event_log or are_dates(preview.get_values(position))):
        return None
    id_count = len(preview.schema.id_roles)
    return position if position >= start + id_count or id_count < preview.width - start <= 4 else None


def _infer_value_role(preview: TablePreview, roles: dict[str, int], position: int, cells: list[str]) -> str | None:
    """Return the role of a column after the ids, or None to ignore it."""
    follows_item = roles["item"] == position - 1
    follows_rating = roles.get("rating") == position - 1
    if "timestamp" not in roles and cells:
        if follows_rating and (may_be_timestamps(cells) or _is_step_counter(preview, position)):
            return "timestamp"
        if follows_item and preview.options.implicit and may_be_timestamps(cells, strict=True):
            return "timestamp"
    if follows_item:
        return "rating"
    if not preview.options.implicit and any(is_number(cell) or cell == "?" for cell in cells):
        raise preview.create_error(f"cannot tell which of the columns {preview.quote_first_row()} is the rating")
    return None


def _is_step_counter(preview: TablePreview, position: int) -> bool:
    """Return whether a last column, such as a day number, exceeds any star scale and follows star ratings."""
    ratings = set(map(parse_number, preview.get_values(position - 1)))
    steps = set(map(parse_number, preview.get_values(position)))
    are_stars = (len(ratings) > 3 or ratings == {1}) and all(rating <= 5 for rating in ratings)
    return position == preview.width - 1 and are_stars and max(steps, default=0) > 10


RULES: tuple[Callable[[TablePreview], Layout | None], ...] = (
    _parse_columns_option,
    _reject_ragged_rows,
    _infer_from_default_header,
    infer_matrix_layout,
    _infer_from_names,
    _infer_from_order,
)
