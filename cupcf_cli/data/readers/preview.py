"""The first rows of a table, from which its layout is inferred."""

import re
from collections.abc import Collection, Mapping

from cupcf_cli.config.suggestions import suggest_similar
from cupcf_cli.data.read_options import ReadOptions, parse_conditions
from cupcf_cli.data.readers.cells import MISSING_MATRIX_VALUES, is_number, parse_number
from cupcf_cli.data.readers.column_names import (
    NamePattern,
    find_named_roles,
    is_axis_label,
    is_known_header,
    is_range_header,
)
from cupcf_cli.data.readers.layout import RATINGS_SCHEMA, ExpectedSchema
from cupcf_cli.data.readers.raw_table import RawTable
from cupcf_cli.data.readers.timestamps import are_timestamps
from cupcf_cli.data.readers.validation import AmbiguousSchemaError, Overrides, are_consecutive
from cupcf_cli.errors import DataError, Parameter
from cupcf_cli.text.formatting import quote_value

HEADER_TOKENS = {"header": True, "no-header": False}


class TablePreview:
    """The first rows of a table, without its skipped columns.

    A `position` counts only the preview's columns, and a `column_index` counts all of the table's.

    Attributes:
        column_tokens: The comma-separated parts of `options.columns`, without a final `header` or `no-header`.
        explicit_header: The meaning of that final token, or None.
        column_indices: The column index at each position.
        first_row: The row that may be a header.
        body: The other rows.
        filter_columns: The column index of each name or number in `options.where` that the table has.
    """

    def __init__(self, table: RawTable, options: ReadOptions, schema: ExpectedSchema) -> None:
        self.table = table
        self.options = options
        self.schema = schema
        self.column_tokens = [token.strip() for token in options.columns.split(",")] if options.columns else []
        self.explicit_header = HEADER_TOKENS.get(self.column_tokens[-1].lower()) if self.column_tokens else None
        if self.explicit_header is not None:
            self.column_tokens.pop()
        skipped_indices = _find_skipped_columns(table, options.skip_column)
        self._unskipped_indices = [index for index in range(table.width) if index not in skipped_indices]
        self.column_indices = self._unskipped_indices
        if not options.columns and not any(map(is_number, table.first_rows[0])):
            # Spreadsheets may have empty spacer columns between the named ones.
            self.column_indices = [
                index for index in self.column_indices if any(row[index] for row in table.first_rows)
            ]
        self.width = len(self.column_indices)
        self.first_row, *self.body = ([row[index] for index in self.column_indices] for row in table.first_rows)
        self._unrated_cells = MISSING_MATRIX_VALUES | {code.lower() for code in options.unrated}
        self.filter_columns = _find_filter_columns(table, options, schema)

    def is_unrated(self, cell: str) -> bool:
        return cell.lower() in self._unrated_cells

    def get_values(self, position: int) -> list[str]:
        """Return a column's cells in `body`, without those that mean unrated."""
        return [row[position] for row in self.body if not self.is_unrated(row[position])]

    def is_numeric(self, position: int) -> bool:
        """Return whether most of a column's values are numbers."""
        values = self.get_values(position)
        return 2 * sum(map(is_number, values)) > len(values)

    def has_event_types(self, position: int) -> bool:
        """Return whether most of a column's cells are well-known event types, such as view or purchase."""
        cells = [row[position] for row in self.body]
        return 2 * sum(cells.count(cell) for cell in set(cells) if NamePattern.EVENT_TYPE.matches(cell)) > len(cells)

    def may_be_event_column(self, position: int) -> bool:
        """Return whether a column has the name or the values of a column of event types."""
        return NamePattern.EVENT_COLUMN.matches(self.first_row[position]) or self.has_event_types(position)

    def is_label_column(self, position: int) -> bool:
        """Return whether a column classifies the rows, and so is not the rating unless a name or an option says so."""
        return self.column_indices[position] in self.filter_columns.values() or self.may_be_event_column(position)

    def find_timestamp_column(self, excluded_positions: Collection[int]) -> int | None:
        """Return the position of the only column of timestamps, under any name but an id's or a release date's."""
        positions = [
            position
            for position, name in enumerate(self.first_row)
            if position not in excluded_positions
            and not (NamePattern.ID.matches(name) or NamePattern.METADATA_DATE.matches(name))
            and are_timestamps(self.get_values(position))
        ]
        return positions[0] if len(positions) == 1 else None

    @property
    def has_row_counter(self) -> bool:
        """Whether the first column increases by one in each row."""
        return are_consecutive(self.get_values(0))

    @property
    def has_unique_first_column(self) -> bool:
        return len({row[0] for row in self.body}) == len(self.body)

    @property
    def is_ragged(self) -> bool:
        """Whether the rows have many different lengths and no missing values, as lists of items do."""
        lengths = self.table.row_lengths
        if len(set(lengths)) <= 2 or 2 * max(map(lengths.count, set(lengths))) > len(lengths):
            return False
        cells = (*row[:length] for row, length in zip(self.table.first_rows, lengths, strict=True))
        return not is_known_header(self.first_row) and not any(map(self.is_unrated, cells))

    @property
    def has_row_labels(self) -> bool:
        """Whether a matrix's first column holds ids, and not more ratings."""
        corner = self.first_row[0]
        labels = self.get_values(0)
        if is_axis_label(corner) or NamePattern.ID.matches(corner) or self.has_row_counter or len(labels) < 3:
            return True
        ratings = [parse_number(cell) for row in self.body for cell in row[1:] if is_number(cell)]
        low = min(ratings, default=0) - 1
        high = max(ratings, default=0) + 1
        return not all(low <= parse_number(label) <= high for label in labels)

    def has_header(self, numeric_position: int) -> bool:
        """Return whether the first row is a header, even of unknown names, and not a row with an invalid value."""
        first_row = self.first_row
        if self.explicit_header is not None:
            return self.explicit_header
        if self.table.has_schema or is_known_header(first_row):
            return True
        if is_range_header(first_row):
            return self._is_range_a_header()
        if any(map(is_number, first_row)) or self.is_unrated(first_row[numeric_position]):
            return False
        if self.width == 1:
            return bool(find_named_roles(first_row))
        # Ids such as u17 resemble each other. A header resembles no cell below it, and precedes numbers or ids.
        resembles_body = any(
            cell and _mask_digits(cell) == _mask_digits(row[position])
            for row in self.body
            for position, cell in enumerate(first_row)
        )
        precedes_digits = bool(self.body and re.search("[0-9]", "".join(self.body[0])))
        is_id_pair = self.width == 2 and re.search("[0-9]{3}", "".join(first_row))
        return precedes_digits and not resembles_body and not is_id_pair

    def _is_range_a_header(self) -> bool:
        """Distinguish pandas' default header 0, 1, 2 from a row in which user 0 gives item 1 the rating 2."""
        if not self.first_row[0] or self.width > 3 or self.first_row[:2] in [row[:2] for row in self.body]:
            return True
        values = (*self.get_values(position) for position in range(self.width))
        if "0" not in self.get_values(0) or not all(map(str.isdigit, values)):
            return bool(self.body)
        if self.table.delimiter == " ":
            return False
        fixes = ({"columns": ",".join([*self.column_tokens, token])} for token in HEADER_TOKENS)
        reason = f"its first row, {self.quote_first_row()}, could be data or a header of numbers"
        raise self.create_error(reason, *fixes, try_layouts=False)

    def to_column_indices(self, positions: Mapping[str, int | None]) -> dict[str, int]:
        """Convert the position of each role that has one to its column index."""
        return {role: self.column_indices[position] for role, position in positions.items() if position is not None}

    def format_columns_option(self, roles: Mapping[str, int]) -> str:
        """Return the value of `columns` that assigns each role to its column index."""
        role_by_index = {index: role for role, index in roles.items()}
        # Empty columns are ignored only without the option, so its value must count them.
        tokens = [role_by_index.get(index, "-") for index in self._unskipped_indices]
        header_tokens = [token for token, has_header in HEADER_TOKENS.items() if has_header == self.explicit_header]
        return ",".join([",".join(tokens).rstrip(",-"), *header_tokens])

    def quote_first_row(self) -> str:
        return quote_value(", ".join(self.first_row))

    def create_error(self, reason: str, *fixes: Overrides, try_layouts: bool = True) -> AmbiguousSchemaError:
        return AmbiguousSchemaError(f"{self.table.name}: {reason}.", *fixes, try_layouts=try_layouts)


def _mask_digits(text: str) -> str:
    return re.sub("[0-9]+", "0", text)


def _find_columns(table: RawTable, reference: str) -> list[int]:
    """Return the indices of the columns that `reference` gives by name or by number."""
    if re.fullmatch("[0-9]{1,6}", reference) and 1 <= int(reference) <= table.width:
        return [int(reference) - 1]
    return [index for index, name in enumerate(table.first_rows[0]) if name.lower() == reference.strip().lower()]


def _find_skipped_columns(table: RawTable, references: Collection[str]) -> set[int]:
    indices = set()
    for reference in references:
        if not (matches := _find_columns(table, reference)):
            names = map(str.lower, table.first_rows[0])
            hint = suggest_similar(reference, names, "Give a name from the first row, or a number from 1.")
            raise DataError(t"{Parameter('skip_column')}: {table.name} has no column {quote_value(reference)}. {hint}")
        indices.update(matches)
    return indices


def _find_filter_columns(table: RawTable, options: ReadOptions, schema: ExpectedSchema) -> dict[str, int]:
    filter_columns = {}
    for reference, values in parse_conditions(options.where).items():
        if not (indices := _find_columns(table, reference)):
            continue
        if reference.isdigit() and not options.is_main_file:
            # A number counts the main file's columns. Only a file of interactions can share that layout.
            has_other_type = is_number(table.first_rows[-1][indices[0]]) and not any(map(is_number, values))
            if schema != RATINGS_SCHEMA or has_other_type:
                continue
        if len(indices) > 1:
            raise DataError(
                t"{Parameter('where')}: {table.name} has several columns named {quote_value(reference)}. Give a number."
            )
        filter_columns[reference] = indices[0]
    return filter_columns
