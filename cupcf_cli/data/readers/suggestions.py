"""Search for read options under which a rejected file passes validation, and suggest them with their counts."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pandas as pd

from cupcf_cli.data.dataset import FileRole
from cupcf_cli.data.filters import filter_by_rating
from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.cells import is_number, parse_number
from cupcf_cli.data.readers.column_names import NamePattern, find_named_roles
from cupcf_cli.data.readers.interactions import RawInteractions, build_dataset
from cupcf_cli.data.readers.layout import (
    BARE_MATRIX,
    BASKETS,
    ITEMS_MATRIX,
    LIST_SHAPES,
    LISTS,
    MATRIX,
    MATRIX_SHAPES,
    RATINGS_SCHEMA,
)
from cupcf_cli.data.readers.preview import TablePreview
from cupcf_cli.data.readers.row_filter import RowFilterError
from cupcf_cli.data.readers.timestamps import are_timestamps
from cupcf_cli.data.readers.validation import JOINED_IDS, AmbiguousSchemaError, Overrides
from cupcf_cli.data.repeats import select_distinct_pairs
from cupcf_cli.data.scale import Scale
from cupcf_cli.errors import DataError, Message, Parameter, join_messages
from cupcf_cli.text.formatting import format_count

MAX_TRIALS = 30
MAX_SUGGESTIONS = 6
MAX_EXTENSIONS = 4
MAX_SUGGESTED_ROWS = 2_000_000
"""The search stops when the suggestions have this many rows in total, so that a large file is rejected quickly."""

type TrialReader = Callable[[ReadOptions, bool], RawInteractions]
"""Reads the file with other options. The second argument is `_Candidate.is_guess`."""


class _Candidate(NamedTuple):
    """Overrides to try.

    Attributes:
        is_guess: Whether the search proposed the layout, which must then pass the checks that a user's would skip.
        extension_count: How many fixes were added to the initial overrides.
    """

    overrides: Overrides
    is_guess: bool
    extension_count: int = 0


class _Suggestion(NamedTuple):
    overrides: Overrides
    summary: str


def add_suggestions(error: AmbiguousSchemaError, preview: TablePreview, read_trial: TrialReader) -> DataError:
    """Return an error with the message of `error`, and one indented line for each suggestion."""
    options = preview.options
    columns = Parameter(options.columns_parameter)
    suggestions = _search_suggestions(error, preview, read_trial)
    if not suggestions:
        alternative = t", or give each column's role with {columns}" if error.try_layouts else ""
        return DataError(t"{error.message} Correct the file{alternative}.")
    instruction: Message = "add its options"
    if options.columns and any("columns" in suggestion.overrides for suggestion in suggestions):
        instruction = t"use its options, where {columns} replaces yours"
    lines = (t"\n  {_format_overrides(overrides, options)}: {summary}" for overrides, summary in suggestions)
    return DataError(
        t"{error.message} If one of these interpretations is correct, {instruction}:{join_messages('', lines)}"
    )


def _search_suggestions(
    error: AmbiguousSchemaError, preview: TablePreview, read_trial: TrialReader
) -> list[_Suggestion]:
    queue = deque(_Candidate(fix, is_guess=False) for fix in error.fixes)
    if error.try_layouts:
        layouts = (*_iterate_shapes(preview), *_iterate_role_assignments(preview))
        queue.extend(_Candidate({"columns": columns}, is_guess=True) for columns in layouts)
    suggestions: list[_Suggestion] = []
    row_count = 0
    for _ in range(MAX_TRIALS):
        if not queue or len(suggestions) == MAX_SUGGESTIONS or row_count >= MAX_SUGGESTED_ROWS:
            break
        candidate = queue.popleft()
        if not _is_worth_trying(candidate, preview, suggestions):
            continue
        options = replace(preview.options, **candidate.overrides)
        try:
            interactions = read_trial(options, candidate.is_guess)
            suggestion = _Suggestion(candidate.overrides, _format_counts(interactions, options))
        except AmbiguousSchemaError as trial_error:
            queue.extendleft(reversed(_extend_candidate(candidate, trial_error.fixes)))
        except RowFilterError:
            raise
        except DataError:
            continue
        else:
            row_count += len(interactions)
            if suggestion not in suggestions:
                suggestions.append(suggestion)
    return suggestions


def _is_worth_trying(candidate: _Candidate, preview: TablePreview, suggestions: list[_Suggestion]) -> bool:
    if not preview.options.is_main_file and candidate.overrides.keys() - {"columns", "unrated"}:
        return False  # Other options would also change how the main file is read.
    # Any three columns of a wide matrix would pass as the long format.
    is_long_guess = candidate.is_guess and candidate.overrides["columns"] not in (*MATRIX_SHAPES, *LIST_SHAPES)
    is_matrix = any(suggestion.overrides.get("columns") in MATRIX_SHAPES for suggestion in suggestions)
    return not (is_long_guess and is_matrix and preview.width > 5)


def _extend_candidate(candidate: _Candidate, fixes: tuple[Overrides, ...]) -> list[_Candidate]:
    """Add the `fixes` of a failed trial. One option can reveal the need for another, as a matrix's unrated code."""
    overrides, is_guess, extension_count = candidate
    if threshold_fixes := [fix for fix in fixes if "positive" in fix]:
        overrides = {key: value for key, value in overrides.items() if key != "implicit"}
        return [_Candidate(overrides | fix, is_guess, extension_count + 1) for fix in threshold_fixes]
    if extension_count >= MAX_EXTENSIONS or (is_guess and overrides["columns"] not in MATRIX_SHAPES):
        return []
    for fix in fixes:
        if fix.keys() <= {"unrated", "skip_column", "implicit"} and overrides | fix != overrides:
            return [_Candidate(overrides | fix, is_guess, extension_count + 1)]
    return []


def _format_overrides(overrides: Overrides, options: ReadOptions) -> Message:
    parameters = []
    for key, value in overrides.items():
        if isinstance(value, Scale):
            value = (value.low, value.high)
        elif isinstance(value, tuple):
            value = list(value)
        parameters.append(Parameter(options.columns_parameter if key == "columns" else key, value))
    return join_messages(" ", (t"{parameter}" for parameter in parameters))


def _format_counts(interactions: RawInteractions, options: ReadOptions) -> str:
    """Format the counts that a run would report, after it drops duplicates and ratings below `options.positive`."""
    if options.positive is None:
        users, items = (
            pd.factorize(np.array(ids.texts, object))[0].take(ids.codes)
            for ids in (interactions.users, interactions.items)
        )
    else:
        dataset, _ = build_dataset({FileRole.TRAIN: interactions}, options)
        if dataset.implicit:
            raise DataError(t"{Parameter('positive')} needs ratings.")
        row_mask = select_distinct_pairs(dataset, dataset.select_all())
        dataset = dataset.select_rows(filter_by_rating(dataset, row_mask, options.positive).row_mask)
        users = dataset.user_indices.astype(np.int64)
        items = dataset.item_indices.astype(np.int64)
    counts = {
        "user": np.count_nonzero(np.bincount(users)),
        "item": np.count_nonzero(np.bincount(items)),
        "row": np.count_nonzero(np.diff(np.sort(users * (items.max() + 1) + items))) + 1,
    }
    return ", ".join(format_count(int(count), noun) for noun, count in counts.items())


def _iterate_shapes(preview: TablePreview) -> Iterator[str]:
    """Yield the list and matrix shapes that are consistent with the preview."""
    body = preview.body
    if preview.schema != RATINGS_SCHEMA or not body:
        return
    joined_count = sum(any(JOINED_IDS.fullmatch(cell[:1000]) and not is_number(cell) for cell in row) for row in body)
    if preview.is_ragged or 3 * joined_count > len(body):
        yield from [LISTS] if preview.has_row_counter else [LISTS, BASKETS]
        return
    if preview.width == 2 and preview.has_unique_first_column:
        yield LISTS
    if _may_be_matrix(preview):
        shapes = [MATRIX, ITEMS_MATRIX] if preview.has_unique_first_column and preview.has_row_labels else []
        if preview.is_numeric(0):
            shapes.append(BARE_MATRIX)
        yield from reversed(shapes) if is_number(preview.first_row[0]) else shapes
    # Lists may all have the same length.
    has_distinct_items = all(len(set(row[1:])) == preview.width - 1 for row in body)
    if preview.width > 3 and has_distinct_items and not find_named_roles(preview.first_row):
        if preview.has_unique_first_column:
            yield LISTS
        if preview.width > 5:
            yield BASKETS


def _may_be_matrix(preview: TablePreview) -> bool:
    """Return whether the numeric columns could share one scale, which those of the long format do not."""
    columns = (filter(is_number, preview.get_values(position)) for position in range(1, preview.width))
    maxima = [max(map(parse_number, column), default=np.nan) for column in columns]
    maxima = list(filter(np.isfinite, maxima))
    if len(maxima) < 2:
        return False
    level_count = len({*row[1:] for row in preview.body})
    return preview.width > 6 or len(preview.body) < 3 or (max(maxima) <= 3 * min(maxima) and level_count <= 21)


def _iterate_role_assignments(preview: TablePreview) -> Iterator[str]:
    """Yield the most likely values of `columns` for the long format."""
    if preview.is_ragged or preview.width > 40:
        return
    options = preview.options
    named_roles = find_named_roles(preview.first_row)
    timestamp_position = preview.find_timestamp_column(())
    positions = [
        position
        for position in range(1 if preview.has_row_counter else 0, preview.width)
        if not are_timestamps(preview.get_values(position))
    ]
    numeric_positions = [
        position
        for position in positions
        if preview.is_numeric(position) and not NamePattern.ID.matches(preview.first_row[position])
    ]
    uses_ratings = preview.schema.allows_rating and (not options.implicit or options.positive is not None)
    for id_positions in _select_id_assignments(preview, positions, named_roles):
        unassigned = [position for position in numeric_positions if position not in id_positions]
        rating_positions: list[int | None] = [*named_roles.get("rating", unassigned)[:3]] if uses_ratings else []
        # A test file or a user profile needs ratings if the main file has them.
        if options.is_main_file or not rating_positions:
            rating_positions.append(None)
        for rating_position in rating_positions:
            roles = {"timestamp": timestamp_position, "rating": rating_position}
            roles.update(zip(preview.schema.id_roles, id_positions, strict=True))
            yield preview.format_columns_option(preview.to_column_indices(roles))


def _select_id_assignments(
    preview: TablePreview, positions: list[int], named_roles: dict[str, list[int]]
) -> list[tuple[int, ...]]:
    """Return up to four assignments of the id roles to `positions`, whose penalties are within 1 of the lowest."""
    id_roles = preview.schema.id_roles
    positions = [position for position in positions if position not in named_roles.get("rating", ())]
    column_penalties = {
        (role, position): _compute_penalty(preview, named_roles, role, position)
        for role in id_roles
        for position in positions
    }
    penalties = {}
    for assignment in permutations(positions, len(id_roles)):
        is_reversed = assignment[0] > assignment[-1] and "user" not in named_roles
        penalty = sum(column_penalties[key] for key in zip(id_roles, assignment, strict=True))
        penalties[assignment] = penalty + 2 * is_reversed
    best = sorted(penalties, key=penalties.__getitem__)[:4]
    return [assignment for assignment in best if penalties[assignment] <= penalties[best[0]] + 1]


def _compute_penalty(preview: TablePreview, named_roles: dict[str, list[int]], role: str, position: int) -> int:
    """Score how unlikely the column at `position` is to have the id `role`."""
    name = preview.first_row[position]
    values = preview.get_values(position)
    has_id_name = NamePattern.ID.matches(name)
    name_bonus = 2 if position in named_roles.get(role, ()) else int(has_id_name)
    resembles_ratings = position > 1 and len(set(values)) <= 10 and not has_id_name
    has_fractions = any(is_number(value) and parse_number(value) % 1 for value in values)
    has_other_role = any(position in named_roles[other_role] for other_role in named_roles.keys() - {role, "title"})
    is_implausible = has_fractions or has_other_role or NamePattern.METADATA.matches(name)
    return 2 * resembles_ratings + 4 * is_implausible - name_bonus
