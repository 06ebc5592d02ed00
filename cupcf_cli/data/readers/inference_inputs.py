"""Read the inputs to a fitted model: user-item pairs to predict, and a new user's ratings."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.cells import CategoricalColumn
from cupcf_cli.data.readers.layout import PAIRS_SCHEMA, PROFILE_SCHEMA
from cupcf_cli.data.readers.reader import read_interactions
from cupcf_cli.errors import DataError
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.parallel.progress import log_warning
from cupcf_cli.text.formatting import quote_value


def read_pairs(data: Any, options: ReadOptions) -> tuple[list[Any], list[Any], FloatArray | None]:
    """Return the users and the items of some pairs in their original types, and their timestamps if they have any."""
    if isinstance(data, str | os.PathLike | pd.DataFrame):
        rows = read_interactions(data, replace(options, columns_parameter="pairs_columns"), PAIRS_SCHEMA)
        if rows.is_in_memory:
            return _get_original_ids(rows.users), _get_original_ids(rows.items), rows.timestamps
        return rows.users.to_list(), rows.items.to_list(), rows.timestamps
    if isinstance(data, np.ndarray):
        data = data.tolist()
    pairs = list(data) if isinstance(data, Iterable) else [data]
    if not all(isinstance(pair, tuple | list) and len(pair) >= 2 for pair in pairs):
        raise DataError("Pairs must be a DataFrame, a file, or a list of (user, item) tuples.")
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs], None


def _get_original_ids(column: CategoricalColumn) -> list[Any]:
    return [column.original_values[code] for code in column.codes.tolist()]


def read_profile(data: Any, options: ReadOptions, allows_repeats: bool = False) -> tuple[list[Any], FloatArray]:
    """Read one user's items and ratings, in time order if they have timestamps, and otherwise in input order.

    `options` has the training data's scale, and says whether that data is implicit. Unless `allows_repeats` is set,
    rows with one item and one timestamp count once, as in the training data.
    """
    items, ratings = _parse_profile(data, options, allows_repeats)
    if options.implicit:
        if ratings is not None and options.positive is not None:
            items = list(compress(items, ratings >= options.positive))
        return items, np.ones(len(items))
    if ratings is None:
        raise DataError("The data has ratings, so a new user needs a rating for each item, as in item,rating.")
    if scale := options.scale:
        is_valid = (ratings >= scale.low) & (ratings <= scale.high)
        if not is_valid.all():
            item = quote_value(items[int(is_valid.argmin())])
            raise DataError(f"The rating of {item} is not a number, or is outside the scale, {scale}. Correct it.")
    return items, ratings


def _parse_profile(data: Any, options: ReadOptions, allows_repeats: bool) -> tuple[list[Any], FloatArray | None]:
    if isinstance(data, str | os.PathLike | pd.DataFrame):
        options = replace(options, columns_parameter="ratings_columns")
        rows = read_interactions(data, options, PROFILE_SCHEMA, is_test=True)
        if np.ptp(rows.users.codes):
            raise DataError(f"{rows.name} has the ratings of several users. Keep one user's.")
        if rows.timestamp_error:
            log_warning(t"{rows.timestamp_error}. Next-item methods will take the rows in file order.")
        order = np.arange(len(rows)) if rows.timestamps is None else np.argsort(rows.timestamps, kind="stable")
        if rows.timestamps is not None and not allows_repeats:
            events = pd.DataFrame({"item": rows.items.codes, "timestamp": rows.timestamps})
            order = order[~events.duplicated(keep="last").to_numpy()[order]]
        return rows.items.take(order).to_list(), None if rows.ratings is None else rows.ratings[order]
    if isinstance(data, Mapping | pd.Series):
        values = pd.Series([value for _, value in data.items()], dtype=object)
        return list(data.keys()), np.asarray(pd.to_numeric(values, errors="coerce"), float)
    if isinstance(data, Iterable):
        return list(data), None
    raise DataError("A new user's ratings must be a mapping from item to rating, a DataFrame or a file.")
