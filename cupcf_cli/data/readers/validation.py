"""Check properties that nearly all real data has. A layout that violates one is rejected, however it was inferred."""

import re
from typing import Any

import numpy as np
import pandas as pd

from cupcf_cli.data.readers.cells import CategoricalColumn, is_missing, parse_number
from cupcf_cli.data.readers.interactions import RawInteractions
from cupcf_cli.data.readers.raw_table import PREVIEW_ROW_COUNT
from cupcf_cli.data.readers.timestamps import are_timestamps
from cupcf_cli.errors import DataError, Message
from cupcf_cli.text.formatting import quote_value

MIN_ROWS_FOR_FREQUENCY_CHECKS = 30
"""A smaller file can fail a check on the frequencies of its values by chance."""
MIN_ROWS_FOR_FORMAT_CHECKS = 12
JOINED_IDS = re.compile(r"(?=.*[0-9])([\w.-]+([,;|][\w.-]+)+|\[?[0-9]+([,;|\s]+[0-9]+)+\]?)|\[[0-9]+\]")
"""Matches a cell that holds several ids."""

type Overrides = dict[str, Any]
"""New values for some fields of `ReadOptions`."""


class AmbiguousSchemaError(DataError):
    """The input cannot be interpreted safely, but other read options may resolve that.

    Attributes:
        fixes: The overrides to try first.
        try_layouts: Whether to try other layouts after those.
    """

    def __init__(self, message: Message, *fixes: Overrides, try_layouts: bool = True) -> None:
        super().__init__(message)
        self.fixes = fixes
        self.try_layouts = try_layouts


def validate_id_columns(interactions: RawInteractions, is_inferred: bool) -> None:
    """Raise if the user or item column is implausible. `is_inferred` means that no header names them."""
    if len(interactions) < MIN_ROWS_FOR_FORMAT_CHECKS:
        return
    for role, ids in (("user", interactions.users), ("item", interactions.items)):
        row_counts = np.bincount(ids.codes, minlength=len(ids.texts))
        used_codes = np.flatnonzero(row_counts)
        sample = [ids.texts[code][:1000] for code in used_codes[:: 1 + len(used_codes) // PREVIEW_ROW_COUNT]]
        joined_ids = list(filter(JOINED_IDS.fullmatch, sample))
        is_row_counter = is_inferred and role == "user" and are_consecutive(sample)
        if 3 * len(joined_ids) > len(sample):
            reason = f"the {role} {quote_value(joined_ids[0])} looks like several ids"
        elif is_inferred and are_timestamps(sample):
            reason = f"the {role} {quote_value(sample[0])} looks like a timestamp"
        elif row_counts.max() == 1 and (len(interactions) >= MIN_ROWS_FOR_FREQUENCY_CHECKS or is_row_counter):
            reason = f"no {role} would have two rows, so {quote_value(sample[0])} may not be an id"
        else:
            continue
        raise AmbiguousSchemaError(f"{interactions.name}: {reason}.")


def are_consecutive(cells: list[str]) -> bool:
    """Return whether `cells` are numbers that increase by one, as row numbers do."""
    numbers = list(map(parse_number, cells))
    return len(numbers) > 2 and all(number == numbers[0] + index for index, number in enumerate(numbers))


def validate_distinct_pairs(interactions: RawInteractions) -> None:
    """Raise if most rows repeat a pair. Users seldom rate an item twice, so the inferred columns must be wrong."""
    if interactions.ratings is None or interactions.has_constant_ratings:
        return
    users = interactions.users.codes[:100_000]  # More rows would only slow the parsing of a large file.
    pair_keys = users.astype(np.int64) * len(interactions.items.texts) + interactions.items.codes[: len(users)]
    if 2 * len(pd.unique(pair_keys)) < len(pair_keys):
        raise AmbiguousSchemaError(
            f"Most rows of {interactions.name} repeat a (user, item) pair, so its columns may be misread."
        )


def find_placeholder_id(ids: CategoricalColumn) -> str | None:
    """Return an id such as NA if it is so frequent that it must represent all unknown users or items."""
    if len(ids.codes) < MIN_ROWS_FOR_FREQUENCY_CHECKS:
        return None
    row_counts = np.bincount(ids.codes, minlength=len(ids.texts))
    most_frequent_id = ids.texts[int(row_counts.argmax())]
    fraction = row_counts.max() / len(ids.codes)
    is_dominant = fraction > 0.3 or fraction > max(0.02, 3 / np.count_nonzero(row_counts))
    return most_frequent_id if is_dominant and is_missing(most_frequent_id) else None
