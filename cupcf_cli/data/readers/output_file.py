"""Read another tool's predictions or recommendation lists, before they are matched to a fold."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cupcf_cli.config.suggestions import suggest_similar
from cupcf_cli.data.readers.cells import CategoricalColumn
from cupcf_cli.data.readers.named_columns import NamedColumns, read_named_columns
from cupcf_cli.errors import DataError
from cupcf_cli.kernels.types import BoolArray, FloatArray
from cupcf_cli.text.formatting import format_count, quote_value
from cupcf_cli.text.labels import normalize_label_value

VALUE_COLUMNS = ("rank", "score", "prediction")
"""In order of precedence."""
DIMENSION_COLUMNS = ("data", "given", "train_share", "seed")


@dataclass(frozen=True)
class OutputFileRows:
    """One method's rows in an output file.

    Attributes:
        folds: Each row's fold number, or NaN if the file has no such column.
        values: The predictions, or scores that decrease along each list.
        dimensions: Those of `DIMENSION_COLUMNS` that the file has.
        max_list_length: The maximum list length, or None if the values are predictions.
        digest: A hash of the rows.
    """

    users: CategoricalColumn
    items: CategoricalColumn
    folds: FloatArray
    values: FloatArray
    dimensions: Mapping[str, CategoricalColumn]
    max_list_length: int | None
    digest: str

    def match_coordinates(self, coordinates: Mapping[str, str]) -> BoolArray:
        """Return a mask of the rows with these `coordinates`. A dimension without a column excludes no row."""
        row_mask = np.ones(len(self.values), bool)
        for name, column in self.dimensions.items():
            is_match = [normalize_label_value(name, text) == coordinates[name] for text in column.texts]
            row_mask &= np.take(is_match, column.codes)
        return row_mask


def read_output_file(path: Path, encoding: str, method: str | None) -> OutputFileRows:
    """Read the columns fold, user and item, and a value. `method` selects rows by the column of that name."""
    table = read_named_columns(path, encoding, ("user", "item"), ("fold", "method", *VALUE_COLUMNS, *DIMENSION_COLUMNS))
    value_name = next((name for name in VALUE_COLUMNS if name in table), None)
    if value_name is None:
        raise DataError(f"{path} needs a column named prediction, or for lists one named rank or score.")
    values = table.parse_numbers(value_name)
    folds = table.parse_numbers("fold", integer=True)
    _validate_method(path, table, method)
    row_mask = np.ones(len(values), bool) if method is None else table.get_column("method").match_rows(method.__eq__)
    if value_name == "score" and not np.isnan(values[row_mask]).all():
        values = np.where(np.isnan(values), -np.inf, values)  # Backfilled items have no score.
    for name, numbers in ((value_name, values), ("fold", folds)):
        is_missing = np.isnan(numbers) & row_mask
        if name in table and is_missing.any():
            location = table.locate_row(int(is_missing.argmax()))
            raise DataError(f"{location}: the {name} is missing, in {format_count(int(is_missing.sum()), 'row')}.")

    users = table.get_column("user").take(row_mask)
    items = table.get_column("item").take(row_mask)
    folds = folds[row_mask]
    values = -values[row_mask] if value_name == "rank" else values[row_mask]
    dimensions = {name: table.get_column(name).take(row_mask) for name in DIMENSION_COLUMNS if name in table}
    list_keys = np.column_stack([users.codes, np.nan_to_num(folds), *(column.codes for column in dimensions.values())])
    max_list_length = None if value_name == "prediction" else int(pd.DataFrame(list_keys).value_counts().max())
    digest = hashlib.sha256(repr((users.texts, items.texts, method, value_name)).encode())
    for array in (list_keys, items.codes, values):
        digest.update(array.tobytes())
    return OutputFileRows(users, items, folds, values, dimensions, max_list_length, digest.hexdigest())


def _validate_method(path: Path, table: NamedColumns, method: str | None) -> None:
    """Raise unless `method` is in the file, or is None and the file has at most one."""
    names = table.get_column("method").texts if "method" in table else []
    if method in names or (method is None and len(names) <= 1):
        return
    description = f"no method {quote_value(method)}" if method else format_count(len(names), "method")
    fallback = f"Choose one with an option such as method={names[0]}." if names else ""
    raise DataError(t"{path} has {description}. {suggest_similar(method or '', names, fallback)}")
