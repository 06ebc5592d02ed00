"""Read interactions from files and Python objects. Dropped rows are counted, and ambiguous input is rejected."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cupcf_cli.data.dataset import Dataset, FileRole
from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.cells import is_missing, is_number
from cupcf_cli.data.readers.column_names import find_named_roles, is_known_header
from cupcf_cli.data.readers.delimited import DelimitedTable
from cupcf_cli.data.readers.formats import open_table
from cupcf_cli.data.readers.interactions import RawInteractions, build_dataset
from cupcf_cli.data.readers.layout import LIST_SHAPES, LONG, PROFILE_SCHEMA, RATINGS_SCHEMA, ExpectedSchema
from cupcf_cli.data.readers.layout_inference import infer_layout
from cupcf_cli.data.readers.list_reader import read_lists
from cupcf_cli.data.readers.long_reader import read_long_format
from cupcf_cli.data.readers.matrix_reader import read_matrix
from cupcf_cli.data.readers.movielens import add_movielens_metadata
from cupcf_cli.data.readers.preview import TablePreview
from cupcf_cli.data.readers.raw_table import RawTable
from cupcf_cli.data.readers.source import Source, decode_text, locate_source
from cupcf_cli.data.readers.suggestions import add_suggestions
from cupcf_cli.data.readers.timestamps import format_timestamp
from cupcf_cli.data.readers.validation import AmbiguousSchemaError, validate_distinct_pairs, validate_id_columns
from cupcf_cli.errors import DataError, Parameter
from cupcf_cli.parallel.progress import log_warning
from cupcf_cli.text.formatting import format_count, quote_value


def read_ratings(
    data: Any,
    options: ReadOptions,
    split_files: Mapping[FileRole, Any] = frozendict(),
    test_options: ReadOptions | None = None,
) -> tuple[Dataset, list[str]]:
    """Read a file, a Python object or a loaded named set, and append the rows of `split_files`. Also return notes."""
    source = locate_source(Path(data)) if isinstance(data, str | os.PathLike) else data
    if isinstance(source, Dataset):
        train = RawInteractions.from_dataset("the named set", source)
        options = replace(options, scale=source.declared_scale)
    else:
        train = read_interactions(source, options)
    files = {FileRole.TRAIN: train}
    for role in sorted(split_files):
        file_options = replace(test_options or options, scale=options.scale)
        if role != FileRole.TEST:
            file_options = replace(file_options, test_sheet=None)
        file = read_interactions(split_files[role], file_options, is_test=True)
        # An assumption that the files share is reported once, but dropped rows are counted for each.
        earlier_notes = [*earlier_file.notes for earlier_file in files.values()]
        file.notes = [note for note in file.notes if note in file.drop_notes or note not in earlier_notes]
        files[role] = file
    dataset, notes = build_dataset(files, options)
    if isinstance(source, Source):
        dataset = add_movielens_metadata(dataset, source)
    elif isinstance(source, Dataset):
        dataset = dataset.with_side_inputs(source.side_inputs)
    return dataset, notes


def read_interactions(
    data: Any, options: ReadOptions, schema: ExpectedSchema = RATINGS_SCHEMA, is_test: bool = False
) -> RawInteractions:
    """Read the rows of one input. If it is ambiguous, the error suggests options that resolve that."""
    has_lists = (options.columns or "").split(",")[0] in LIST_SHAPES
    min_width = 1 if has_lists else len(schema.id_roles)
    table = open_table(data, options.encoding, min_width, is_known_header, options.sheet_parameter)
    if schema == PROFILE_SCHEMA and _is_split_within_titles(table):
        source = data if isinstance(data, Source) else locate_source(Path(data))
        table = DelimitedTable(
            table.name, decode_text(source, source.read_bytes(), options.encoding), 1, is_known_header, "\t"
        )

    def read_trial(trial_options: ReadOptions, is_guess: bool) -> RawInteractions:
        return _read_and_validate(TablePreview(table, trial_options, schema), is_test, is_guess)

    preview = TablePreview(table, options, schema)
    try:
        interactions = _read_and_validate(preview, is_test, is_guess=False)
    except AmbiguousSchemaError as error:
        table.locates_cells = False  # The messages of failed trials are never shown.
        raise add_suggestions(error, preview, read_trial) from None
    for warning in interactions.warnings:
        log_warning(warning)
    interactions.is_in_memory = not isinstance(data, Source | str | os.PathLike)
    return interactions


def _read_and_validate(preview: TablePreview, is_test: bool, is_guess: bool) -> RawInteractions:
    """Infer the layout and read the rows. `is_guess` means that `columns` is a candidate, and not the user's value."""
    table = preview.table
    layout = infer_layout(preview)
    if layout.shape == LONG:
        if not preview.schema.allows_rating:
            layout.roles.pop("rating", None)
        interactions = read_long_format(preview, layout, is_test, is_guess)
    elif preview.options.where and preview.options.is_main_file and not is_guess:
        shape = "lists of items" if layout.shape in LIST_SHAPES else "a matrix"
        raise DataError(t"{Parameter('where')} needs a row for each interaction, but {table.name} is read as {shape}.")
    elif layout.shape in LIST_SHAPES:
        interactions = read_lists(preview, layout)
    elif preview.options.ordered and not is_test:
        raise DataError(t"{table.name} is a matrix, which has no order in time. Remove {Parameter('ordered', True)}.")
    else:
        interactions = read_matrix(preview, layout, is_test)
    if not len(interactions):
        raise DataError(f"{table.name} holds no ratings.")

    are_roles_confirmed = layout.shape == LONG and layout.is_explicit and not is_guess
    if preview.schema == RATINGS_SCHEMA and not are_roles_confirmed:
        if not is_test:  # A test file may have one row for each user.
            validate_id_columns(interactions, is_inferred=not layout.has_named_ids)
        if layout.shape == LONG and not layout.has_named_ids and not preview.options.implicit:
            validate_distinct_pairs(interactions)

    interactions.notes = list(filter(None, [*table.notes, layout.note, *interactions.notes]))
    if table.title_lines and layout.shape not in LIST_SHAPES:
        interactions.notes.append(f"{format_count(len(table.title_lines), 'title line')} skipped")
    if not layout.has_named_ids:
        interactions.notes.append(_describe_first_record(interactions))
    return interactions


def _describe_first_record(interactions: RawInteractions) -> str:
    """Format the first record as it was parsed, so that a wrong choice of columns is visible."""
    user = interactions.users.texts[interactions.users.codes[0]]
    item = interactions.items.texts[interactions.items.codes[0]]
    fields = [f"user {quote_value(user)}", f"item {quote_value(item)}"]
    if interactions.ratings is not None:
        fields.append(f"rating {interactions.ratings[0]:g}")
    if interactions.timestamps is not None:
        fields.append(f"timestamp {format_timestamp(interactions.timestamps[0])}")
    return f"first record: {', '.join(fields)}"


def _is_split_within_titles(table: RawTable) -> bool:
    """Return whether a single column of titles was split at spaces or commas. Real columns have a header or numbers."""
    if table.delimiter not in (" ", ",") or is_known_header(table.first_rows[0]):
        return False
    rows = table.first_rows[1:] or table.first_rows
    has_numbers = all(any(is_number(cell) or (cell and is_missing(cell)) for cell in row[1:]) for row in rows)
    if table.delimiter == ",":
        return not has_numbers and len(table.title_lines) == 1 and "item" in find_named_roles(list(table.title_lines))
    return not has_numbers or len(set(table.row_lengths)) > 1
