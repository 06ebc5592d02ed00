"""Read feature tables and trust links, and check them against the ids of the ratings."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cupcf_cli.data.dataset import Dataset, normalize_id, reindex_by_id
from cupcf_cli.data.readers.cells import MISSING_IDS, CategoricalColumn, Row, is_number
from cupcf_cli.data.readers.column_names import NamePattern, find_named_roles
from cupcf_cli.data.readers.feature_columns import encode_features
from cupcf_cli.data.readers.formats import open_table
from cupcf_cli.data.readers.interactions import validate_id_format
from cupcf_cli.data.readers.raw_table import RawTable
from cupcf_cli.data.readers.source import Source, locate_source
from cupcf_cli.data.scale import MAX_MAGNITUDE
from cupcf_cli.data.side_information import SIDE_INPUT_ROLES, FeatureTable, SideInput, TrustGraph
from cupcf_cli.errors import DataError, Parameter
from cupcf_cli.text.formatting import format_count, quote_value

_LATIN_1_FILE_NAMES = ("u.item", "movies.dat")
"""GroupLens's files that may not be UTF-8. Only their titles are affected, which are not features."""


class _Column(NamedTuple):
    """A column's cells below any header. `name` is None for a column to skip."""

    name: str | None
    cells: list[str]


def read_side_input(key: str, source: Any, dataset: Dataset, encoding: str = "utf-8") -> SideInput:
    """Read the path or DataFrame of the setting `key`. Raise DataError unless it has an id of `dataset`."""
    if isinstance(source, str | os.PathLike):
        source = locate_source(Path(source))
    elif not isinstance(source, Source | pd.DataFrame):
        raise DataError(t"{Parameter(key)} must be a path or a DataFrame with ids, and not {type(source).__name__}.")
    if isinstance(source, Source) and source.name in _LATIN_1_FILE_NAMES:
        encoding = "latin-1"
    table = open_table(source, encoding, 2, _is_header, has_list_cells=key != "trust")
    if isinstance(source, pd.DataFrame):
        table.name = f"The DataFrame of {key}"
    role = SIDE_INPUT_ROLES[key]
    known_ids = dataset.get_ids(role)
    has_header = _has_header(table, set(known_ids))
    body = table.read_body(has_header, range(table.width))
    names = table.first_rows[0] if has_header else _name_columns(table, role)
    columns = [_Column(name, _format_cells(body[index])) for index, name in enumerate(names)]
    if key == "trust":
        return _read_trust(table, body, columns, known_ids)
    return _read_features(table, body, columns, role, known_ids)


def _is_header(row: Row) -> bool:
    """Whether `row` names an id column. A word such as "student" or "book" elsewhere in it may be a category."""
    if len(row) < 2 or not row[1]:
        return False
    names_ids = any(map(NamePattern.ENTITY_ID.matches, row)) and not any(map(is_number, row))
    return names_ids or NamePattern.ENTITY_ID.matches(row[0]) or NamePattern.TRUSTER.matches(row[0])


def _has_header(table: RawTable, known_ids: set[str]) -> bool:
    first_row, *other_rows = table.first_rows
    if table.has_schema or _is_header(first_row):
        return True
    recurs = any(
        cell == other_cell for row in other_rows for cell, other_cell in zip(first_row, row, strict=True) if cell
    )
    return not (recurs or any(is_number(cell) or cell in known_ids for cell in first_row))


def _name_columns(table: RawTable, role: str) -> Sequence[str | None]:
    """Name the columns of a file without a header: by their meaning in MovieLens's layouts, or else by number."""
    match role, table.first_rows[0]:
        case "user", [_, age, "M" | "F", _, _] if age.isdigit():
            return ["id", "age", "gender", "occupation", None]
        case "user", [_, "M" | "F", age, occupation, _] if age.isdigit() and occupation.isdigit():
            return ["id", "gender", "age", "occupation", None]
        case "item", [_, _, _, "", url, *genres] if url.startswith("http") and len(genres) == 19:
            return ["id", "title", None, None, None, *(f"genre {number}" for number in range(1, 20))]
        case "item", [_, title, _] if title.endswith(")"):
            return ["id", "title", "genres"]
    return ["id", *(f"column {number}" for number in range(2, table.width + 1))]


def _format_cells(cells: pd.Series[Any]) -> list[str]:
    if cells.dtype.kind == "O":
        cells = cells.map(lambda cell: "|".join(map(normalize_id, cell)) if pd.api.types.is_list_like(cell) else cell)
    return CategoricalColumn.from_series(cells).to_list()


def _read_features(
    table: RawTable, body: pd.DataFrame, columns: list[_Column], role: str, known_ids: list[str]
) -> FeatureTable:
    id_column = _select_id_column(table, columns, role, set(known_ids))
    _validate_ids(table, role, known_ids, id_column.cells)
    rows_by_id: dict[str, int] = {}
    for row, entity_id in enumerate(id_column.cells):
        if entity_id.lower() not in MISSING_IDS and rows_by_id.setdefault(entity_id, row) != row:
            raise DataError(
                f"{table.locate_row(body.index[row])}: the {role} {quote_value(entity_id)} has a second row. Keep one "
                f"row for each {role}, and join several values of a column with |."
            )
    _, ids = reindex_by_id(np.arange(len(rows_by_id)), list(rows_by_id))
    rows = list(map(rows_by_id.__getitem__, ids))
    named_cells = [
        (column.name, [column.cells[row] for row in rows])
        for column in columns
        if column is not id_column and column.name is not None
    ]
    features = encode_features(ids, named_cells)
    if not features.columns:
        details = "; ".join(features.notes) or "it has only ids"
        raise DataError(f"{table.name} has no numeric or categorical column: {details}. Add one, such as genres.")
    return features


def _select_id_column(table: RawTable, columns: list[_Column], role: str, known_ids: set[str]) -> _Column:
    """Select by name, since any column of small integers matches some ids. The ratings may also use titles as ids."""
    names = [column.name or "" for column in columns]
    title_indices = [index for index, name in enumerate(names) if NamePattern.TITLE.matches(name)]
    named_roles = find_named_roles(["" if index in title_indices else name for index, name in enumerate(names)])
    other_role = "item" if role == "user" else "user"
    if role not in named_roles and named_roles.get(other_role) == [0]:
        raise DataError(
            t"{table.name} has a row for each {other_role}, in {quote_value(names[0])}. Pass it as "
            t"{Parameter(f'{other_role}_features')}."
        )
    first_index = int(NamePattern.ROW_COUNTER.matches(names[0]) and NamePattern.ID.matches(names[1]))
    bare_id_indices = [index for index, name in enumerate(names) if name.lower() == "id"]
    candidates = [
        columns[index] for index in [*(named_roles.get(role) or bare_id_indices or [first_index]), *title_indices]
    ]
    return next((column for column in candidates if not known_ids.isdisjoint(column.cells)), candidates[0])


def _validate_ids(table: RawTable, role: str, known_ids: list[str], ids: list[str]) -> None:
    validate_id_format(role, known_ids, set(ids), table.name)
    if set(known_ids).isdisjoint(ids):
        raise DataError(
            f"{table.name} matches no {role} of the ratings: it has ids such as {quote_value(ids[0])}, and the ratings "
            f"such as {quote_value(known_ids[0])}. Name its id column {role}_id, and use the same ids in both."
        )


def _read_trust(table: RawTable, body: pd.DataFrame, columns: list[_Column], known_ids: list[str]) -> TrustGraph:
    trusters, trustees, weight_column = _select_trust_columns(columns)
    _validate_ids(table, "user", known_ids, trusters + trustees)
    weights = np.ones(len(body))
    notes = []
    if weight_column:
        weights = CategoricalColumn.from_series(pd.Series(weight_column.cells)).to_numbers()
        if (weights > MAX_MAGNITUDE).all():
            notes.append(f"{weight_column.name} ignored (timestamps)")
            weights = np.ones(len(body))

    links = pd.DataFrame({"truster": trusters, "trustee": trustees, "weight": weights}, body.index)
    has_ids = ~links[["truster", "trustee"]].map(str.lower).isin(MISSING_IDS).any(axis="columns")
    links = links[has_ids & (links.truster != links.trustee)].drop_duplicates()
    problems = {
        "has a weight that is not a finite number": ~np.isfinite(links.weight),
        "has a second row, with another weight": links.duplicated(["truster", "trustee"]),
    }
    for problem, is_invalid in problems.items():
        for row_number, link in links[is_invalid].iterrows():
            raise DataError(
                f"{table.locate_row(int(str(row_number)))}: the link from {quote_value(link.truster)} to "
                f"{quote_value(link.trustee)} {problem}. Write each link once, as truster,trustee[,weight]."
            )
    if links.empty:
        raise DataError(f"{table.name} has no link between two users. Write each as truster,trustee[,weight].")
    if dropped_count := len(body) - len(links):
        notes.append(f"{format_count(dropped_count, 'row')} dropped (repeated, incomplete, or from a user to itself)")
    indices, ids = reindex_by_id(np.arange(2 * len(links)), [*links.truster, *links.trustee])
    pairs = indices.astype(np.int64).reshape(2, -1)
    order = np.lexsort(pairs[::-1])
    return TrustGraph(ids, pairs[0, order], pairs[1, order], links.weight.to_numpy()[order], notes)


def _select_trust_columns(columns: list[_Column]) -> tuple[list[str], list[str], _Column | None]:
    """Return the trusters, the trustees and any weights. Columns whose names give no role take them in this order."""
    columns = [column for column in columns if any(column.cells)]
    if len(columns) > 2 and NamePattern.ROW_COUNTER.matches(columns[0].name or ""):
        columns = columns[1:]
    patterns = NamePattern.TRUSTER, NamePattern.TRUSTEE, NamePattern.WEIGHT
    named = [next((column for column in columns if pattern.matches(column.name or "")), None) for pattern in patterns]
    unnamed = (column for column in columns if not any(column is other for other in named))
    remaining = [column for column in unnamed if "timestamp" not in find_named_roles([column.name or ""])]
    truster, trustee, weight = (column or (remaining.pop(0) if remaining else None) for column in named)
    if truster is None or trustee is None:
        raise DataError(t"{Parameter('trust')} needs two columns of users. Name them truster and trustee.")
    return truster.cells, trustee.cells, weight
