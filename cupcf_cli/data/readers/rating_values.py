"""Parse cells as ratings, and detect numbers that are not ratings."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.cells import CategoricalColumn, create_value_matcher, parse_number
from cupcf_cli.data.readers.raw_table import Cell, RawTable
from cupcf_cli.data.readers.validation import AmbiguousSchemaError, Overrides
from cupcf_cli.data.scale import MAX_MAGNITUDE, Scale
from cupcf_cli.errors import DataError, Message, Parameter
from cupcf_cli.kernels.types import Array, BoolArray, FloatArray

_THOUSANDS_COMMA = re.compile("-?[1-9][0-9]{0,2},[0-9]{3}")
_BOOLEANS = {
    **dict.fromkeys(["true", "t", "yes", "y", "like", "liked", "positive", "up"], 1.0),
    **dict.fromkeys(["false", "f", "no", "n", "dislike", "disliked", "negative", "down"], 0.0),
}


def parse_value(text: str) -> float:
    """Convert a number or a boolean to a float, and any other `text` to NaN."""
    return _BOOLEANS.get(text.lower(), parse_number(text))


def create_unrated_fix(code: str, options: ReadOptions) -> Overrides:
    """Return the overrides that add `code` to `options.unrated`."""
    return {"unrated": (*options.unrated, code)}


def parse_ratings(
    table: RawTable,
    frame: pd.DataFrame,
    column_index: int,
    missing_values: Collection[str],
    options: ReadOptions,
    *column_fixes: Overrides,
) -> FloatArray:
    """Parse a column of ratings, with NaN for unrated cells. `column_fixes` apply if it is the wrong column."""
    column = CategoricalColumn.from_series(frame[column_index])
    matches_unrated = create_value_matcher(options.unrated)
    is_unrated = np.array([text.lower() in missing_values or matches_unrated(text) for text in column.texts], bool)
    values = np.array(list(map(parse_value, column.texts)), np.float64)
    values[is_unrated] = np.nan

    def find_cell(text_mask: BoolArray) -> Cell | None:
        return table.find_cell(frame, text_mask.take(column.codes), column_index) if text_mask.any() else None

    def reject_values(text_mask: BoolArray, reason: Message, fix: Overrides | None = None) -> None:
        """Raise for the first selected value. The default `fix` declares it as a code for unrated."""
        if cell := find_cell(text_mask):
            raise AmbiguousSchemaError(
                t"{cell.location}: the rating {cell.text} {reason}.",
                fix or create_unrated_fix(column.texts[text_mask.argmax()], options),
                *column_fixes,
                try_layouts=bool(text_mask.take(column.codes).mean() > 0.5),
            )

    reject_values(~np.isfinite(values) & ~is_unrated, "is not a finite number")
    if table.delimiter == "," or any("." in text for text in column.texts):
        is_ambiguous = np.array([bool(_THOUSANDS_COMMA.fullmatch(text)) for text in column.texts], bool)
        if cell := find_cell(is_ambiguous & ~is_unrated):
            raise DataError(
                f"{cell.location}: the rating {cell.text} could have a decimal or a thousands comma. "
                "Write it with a decimal point or without a separator."
            )
    if scale := options.scale:
        reason = t"is outside the scale, {scale}, that {Parameter('scale')} or the data gives"
        reject_values((values < scale.low) | (values > scale.high), reason)
    elif not options.implicit and options.positive is None:
        reject_values(abs(values) >= MAX_MAGNITUDE, "looks like a timestamp or an id", {"implicit": True})
    return values.take(column.codes)


class ValidationIssue(NamedTuple):
    """Evidence that some numbers are not ratings.

    Attributes:
        value: The number that shows it.
        reason: The end of a sentence about `value`.
        is_unrated_code: Whether only `value` is suspect, as a code for unrated. Otherwise the whole column is.
        may_be_rating: Whether a scale that includes `value` is plausible enough to suggest.
    """

    value: float
    reason: str
    is_unrated_code: bool = True
    may_be_rating: bool = True

    def create_error(self, cell: Cell, ratings: FloatArray, options: ReadOptions) -> AmbiguousSchemaError:
        """Return the error for a `cell` with `value`. Its fixes accept the issue, or declare the scale."""
        if self.is_unrated_code:
            message = f"{cell.location}: the rating {cell.text} {self.reason}, so it may mean unrated."
            fixes = [create_unrated_fix(f"{self.value:.15g}", options)]
        else:
            message = f"{cell.location}: {cell.text} {self.reason}, not a rating."
            fixes = [{"implicit": True}]
        if self.may_be_rating and abs(ratings).max() < MAX_MAGNITUDE:
            fixes.append({"scale": Scale(float(ratings.min()), float(ratings.max()))})
        return AmbiguousSchemaError(message, *fixes, try_layouts=not self.is_unrated_code)


def find_rating_issue(
    ratings: FloatArray, options: ReadOptions, *, is_test: bool, is_named_as_count: bool = False, is_dense: bool = False
) -> ValidationIssue | None:
    """Return the first issue with `ratings`, if any. A declared scale overrides them all.

    Args:
        ratings: The parsed values, without NaN.
        options: The read options.
        is_test: Whether they are from a test file. That may be small or selected, so only an outlier counts.
        is_named_as_count: Whether their column has a name such as `plays`.
        is_dense: Whether they fill a matrix without missing values.
    """
    if options.scale or options.implicit:
        return None
    histogram = pd.Series(ratings).value_counts(sort=False).sort_index()
    levels = histogram.index.to_numpy()
    counts = histogram.to_numpy()
    if len(levels) < 2:
        return None
    count_issue = _detect_counts(levels, counts, is_named_as_count)
    if options.positive is not None:
        return None if count_issue else _detect_outlier(levels)
    if is_test:
        return _detect_outlier(levels)
    return (
        _detect_years(levels)
        or count_issue
        or _detect_outlier(levels)
        or _detect_negative_code(levels)
        or _detect_zero_code(levels, counts, is_dense)
    )


def find_column_outlier(matrix: FloatArray, options: ReadOptions) -> ValidationIssue | None:
    """Find a code for unrated that is an outlier in most columns. A column of counts can hide it in the whole."""
    if options.scale:
        return None
    issues = [_detect_outlier(np.unique(column[~np.isnan(column)])) for column in matrix.T[:50]]
    for value, column_count in Counter(issue.value for issue in issues if issue).most_common(1):
        if 2 * column_count > len(issues):
            return ValidationIssue(value, "is far from the other values in most columns", may_be_rating=False)
    return None


# Below, `levels` are the distinct ratings in ascending order, and `counts` their frequencies.


def _detect_years(levels: FloatArray) -> ValidationIssue | None:
    if levels[0] >= 1850 and levels[-1] <= 2100 and (levels == levels.round()).all():
        return ValidationIssue(levels[-1], "looks like a year", is_unrated_code=False)
    return None


def _detect_counts(levels: FloatArray, counts: Array, is_named_as_count: bool) -> ValidationIssue | None:
    """Detect plays or clicks, which are mostly small and have a long tail. Ratings are skewed the other way."""
    if levels[0] < 0:
        return None
    counts = counts[levels > 0]
    levels = levels[levels > 0]
    median = levels[np.searchsorted(np.cumsum(counts), counts.sum() / 2)]
    if is_named_as_count or (len(levels) > 5 and levels[-2] > 10 and median < levels[-2] / 4):
        return ValidationIssue(levels[-1], "looks like a count of plays or clicks", is_unrated_code=False)
    return None


def _detect_outlier(levels: FloatArray) -> ValidationIssue | None:
    """Detect a maximum or minimum that is far from all other values, such as 99."""
    if len(levels) <= 3:
        return None
    for extreme, others in ((levels[-1], levels[:-1]), (levels[0], levels[1:])):
        if abs(extreme - others).min() > 2 * np.ptp(others) and abs(extreme) > max(10, 3 * abs(others).max()):
            reason = f"is far from all others, which run from {Scale(others[0], others[-1])}"
            return ValidationIssue(extreme, reason, may_be_rating=False)
    return None


def _detect_negative_code(levels: FloatArray) -> ValidationIssue | None:
    """Detect a single negative integer below an otherwise non-negative scale."""
    lowest = levels[0]
    is_only_negative = lowest <= -1 and lowest == round(lowest) and levels[1] >= 0
    if is_only_negative and len(levels) > 2 and levels[-1] >= 3 and levels[-1] != -lowest:
        return ValidationIssue(lowest, "is the only negative one")
    return None


def _detect_zero_code(levels: FloatArray, counts: Array, is_dense: bool) -> ValidationIssue | None:
    """Detect zeros that are far more frequent than the lowest rating of a scale ever is."""
    fraction = counts[levels == 0].sum() / counts.sum()
    if is_dense and fraction > 0.3:
        return ValidationIssue(0, "fills much of a matrix that has no missing values")
    if levels[0] != 0 or len(levels) <= 2 or levels[-1] <= 2 or counts[0] < 10:
        return None
    ratio_to_next_level = counts[0] / counts[1]
    if fraction > 0.4 or (fraction > 0.25 and ratio_to_next_level > 2) or (fraction > 0.1 and ratio_to_next_level > 4):
        return ValidationIssue(0, f"makes up {fraction:.0%} of the ratings")
    return None
