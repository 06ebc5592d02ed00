"""Convert JSON or JSON Lines to a table. Columns have the object dtype, so no id passes through a float."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any

import pandas as pd

from cupcf_cli.data.readers.column_names import find_named_roles, is_known_header
from cupcf_cli.errors import DataError
from cupcf_cli.text.formatting import quote_value

_WHITESPACE = re.compile(r"\s*")


def parse_json_table(name: str, text: str) -> tuple[pd.DataFrame, list[str]]:
    """Return the table in the JSON `text` of the file `name`, and notes on how its structure was interpreted."""
    documents = list(_parse_documents(name, text))
    content = documents[0] if len(documents) == 1 else documents
    notes: list[str] = []
    while isinstance(content, dict) and (key := _find_wrapped_table(name, content)) is not None:
        if isinstance(content.get("columns"), list) and key == "data" and isinstance(content[key][0], list):
            return pd.DataFrame(content[key], columns=content["columns"], dtype=object), notes  # orient="split"
        notes.append(f"read the JSON key {quote_value(key)}")
        content = content[key]
    if not isinstance(content, dict):
        rows = _wrap_in_list(content)
        if not (rows and (keys := _find_history_keys(rows[0])) and all(isinstance(row, dict) for row in rows)):
            return _convert_rows(rows, ["item"]), notes
        return _convert_histories(name, ((row.get(keys[0]), row.get(keys[1])) for row in rows)), notes
    values = list(content.values())
    if _are_column_names(content) or _are_long_columns(values):
        if all(map(_is_container, values)):
            return _convert_columns(name, content), notes
        return _convert_rows([content]), notes
    if not any(map(_is_container, values)):
        return _convert_rows(list(map(list, content.items())), ["item", "rating"]), notes
    if all(isinstance(value, dict) for value in values) and _are_column_names(values[0]):
        return _convert_rows(values), notes  # orient="index"
    return _convert_histories(name, content.items()), [*notes, "JSON keys taken as users"]


def _parse_documents(name: str, text: str) -> Iterator[Any]:
    """Yield each top-level value: one for JSON, and one per line for JSON Lines."""
    decoder = json.JSONDecoder()
    offset = 0
    try:
        while (offset := _WHITESPACE.match(text, offset).end()) < len(text):  # type: ignore[union-attr]
            document, offset = decoder.raw_decode(text, offset)
            yield document
    except json.JSONDecodeError as error:
        raise DataError(f"{name}, line {error.lineno}, column {error.colno}: invalid JSON ({error.msg}).") from error


def _is_container(value: Any) -> bool:
    return isinstance(value, dict | list)


def _are_column_names(mapping: dict[str, Any]) -> bool:
    return len(mapping) <= 100 and is_known_header(list(mapping))


def _are_long_columns(values: list[Any]) -> bool:
    """Return whether `values` are a few long columns of a table, whose first repeats its ids, and not users."""
    if not (2 <= len(values) <= 6 and all(map(_is_container, values))):
        return False
    first_column = values[0]
    if isinstance(first_column, dict):
        if not all(map(str.isdigit, first_column)):
            return False
        first_column = first_column.values()
    cells = list(map(str, first_column))
    return len(set(map(len, values))) == 1 and len(cells) >= 30 and len(set(cells)) < len(cells)


def _find_history_keys(record: Any) -> tuple[str, str] | None:
    """Return the keys of the user and of the nested items in a record such as {"user": 1, "items": [2, 3]}."""
    if not isinstance(record, dict):
        return None
    keys = list(record)
    roles = {role: keys[indices[0]] for role, indices in find_named_roles(keys).items()}
    nested_keys = [key for key, value in record.items() if _is_container(value)]
    if "user" not in roles or len(nested_keys) != 1 or nested_keys[0] == roles["user"]:
        return None
    has_flat_rating = any(roles[role] != nested_keys[0] for role in roles.keys() & {"item", "rating"})
    return None if has_flat_rating else (roles["user"], nested_keys[0])


def _convert_histories(name: str, histories: Iterable[tuple[Any, Any]]) -> pd.DataFrame:
    rows = [row for user, history in histories for row in _flatten_history(name, user, history)]
    return _convert_rows(rows, ["user", "item", "rating", "timestamp"])


def _find_wrapped_table(name: str, mapping: dict[str, Any]) -> str | None:
    """Return the key whose value is the whole table, as in {"count": 2, "reviews": [...]}, or None."""
    if isinstance(mapping.get("data"), list) and mapping["data"] and "columns" in mapping:
        return "data"
    record_keys = [
        key
        for key, value in mapping.items()
        if isinstance(value, list) and value and isinstance(value[0], dict) and _has_user_and_item(value[0])
    ]
    if len(record_keys) == 1:
        return record_keys[0]
    if record_keys and not all(key in map(str, mapping[key][0].values()) for key in record_keys):
        keys = ", ".join(map(quote_value, record_keys[:5]))
        raise DataError(f"{name} has several arrays of records, under the keys {keys}. Save each as its own file.")
    container_keys = [key for key, value in mapping.items() if _is_container(value)]
    if len(container_keys) != 1:
        return None
    container = mapping[container_keys[0]]
    children = container.values() if isinstance(container, dict) else container
    return container_keys[0] if any(map(_is_container, children)) else None


def _has_user_and_item(record: dict[str, Any]) -> bool:
    roles = find_named_roles(list(record))
    return "user" in roles and bool(roles.keys() & {"item", "rating"})


def _flatten_history(name: str, user: Any, history: Any) -> Iterator[Any]:
    """Yield a row for each entry of `history`: item -> rating or record, or a list of items, arrays or records."""
    if isinstance(history, dict):
        for item, value in history.items():
            if isinstance(value, dict):
                yield {"user": user, "item": item} | value
            else:
                yield [user, item, *_wrap_in_list(value)]
    elif isinstance(history, list):
        for entry in history:
            if not isinstance(entry, dict):
                yield [user, *_wrap_in_list(entry)]
            else:
                yield entry if _has_user_and_item(entry) else {"user": user} | entry
    elif history is not None:
        raise DataError(f"{name}: the items of the user {quote_value(user)} must be an object or an array.")


def _convert_columns(name: str, columns: dict[str, Any]) -> pd.DataFrame:
    if len(set(map(len, columns.values()))) > 1:
        raise DataError(f"{name}: the columns {', '.join(map(quote_value, columns))} must have the same length.")
    return pd.DataFrame({key: pd.Series(values, dtype=object) for key, values in columns.items()})


def _wrap_in_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _convert_rows(rows: list[Any], default_names: list[str] | None = None) -> pd.DataFrame:
    """Build a table from records, or from arrays, whose columns get `default_names` if there are enough of those."""
    if all(isinstance(row, dict) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return pd.DataFrame({name: pd.Series([row.get(name) for row in rows], dtype=object) for name in names})
    columns = zip_longest(*map(_wrap_in_list, rows))
    frame = pd.DataFrame({index: pd.Series(column, dtype=object) for index, column in enumerate(columns)})
    if default_names and frame.shape[1] <= len(default_names):
        return frame.set_axis(default_names[: frame.shape[1]], axis="columns")
    return frame
