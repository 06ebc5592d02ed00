"""Cell values: missing-value markers, numbers and dictionary-encoded columns."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cupcf_cli.data.dataset import normalize_id
from cupcf_cli.kernels.types import Array, BoolArray, FloatArray

MISSING_VALUES = {"", "?", "na", "n/a", "#n/a", "null", "nan", "none"}
MISSING_IDS = {"", "?", "#n/a"}
"""The cells that cannot be ids. The last is a spreadsheet's result for a failed lookup."""
MISSING_MATRIX_VALUES = MISSING_VALUES | {"-", "–"}
_NUMBER = re.compile(r"[-+−]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?")

type Row = list[str]


def is_number(text: str) -> bool:
    """Return whether `text` is a number, with a decimal point or a decimal comma."""
    return _NUMBER.fullmatch(text) is not None


def is_missing(text: str) -> bool:
    return text.lower() in MISSING_VALUES


def parse_number(text: str) -> float:
    """Convert `text` to a float, or to NaN if it is not a number."""
    return float(text.replace(",", ".").replace("−", "-")) + 0.0 if is_number(text) else np.nan


def create_value_matcher(values: Collection[str]) -> Callable[[str], bool]:
    """Return a case-insensitive predicate for the cells that equal one of `values`. 99 also matches 99.0."""
    texts = {normalize_id(value).lower() for value in values}
    numbers = {number for number in map(parse_number, texts) if abs(number) < 2**53}  # Larger ones are rounded.
    return lambda text: text.lower() in texts or (bool(numbers) and parse_number(text) in numbers)


class CategoricalColumn(NamedTuple):
    """A dictionary-encoded column, so that a check runs once for each distinct text and not for each row.

    Attributes:
        codes: Each row's index into `texts`.
        texts: The distinct values as text.
        original_values: The value from which each text was formatted.
    """

    codes: Array
    texts: list[str]
    original_values: Sequence[Any] = ()

    @classmethod
    def from_series(cls, series: pd.Series[Any]) -> CategoricalColumn:
        """Encode a series of any dtype."""
        if series.dtype == np.int64 and len(series) and series.min() >= 0 and series.max() < 4 * len(series):
            return cls._from_small_integers(series.to_numpy())
        if series.dtype.kind == "f" and getattr(series.dtype, "itemsize", 8) < 8:
            series = series.astype(np.float32)  # Also from half precision, and from pandas' and Arrow's dtypes.
        try:
            codes, uniques = pd.factorize(series, use_na_sentinel=False, size_hint=1 << 13)
        except TypeError, NotImplementedError:  # JSON and Arrow can nest lists and records, which are unhashable.
            hashables = [str(value) if pd.api.types.is_list_like(value) else value for value in series]
            codes, uniques = pd.factorize(pd.Series(hashables, dtype=object), use_na_sentinel=False)
        original_values = uniques.tolist()
        if series.dtype == np.float32:  # Its 3.7 is 3.70000005 as a Python float.
            texts = [normalize_id(float(str(value))) for value in uniques.to_numpy()]
        else:
            texts = list(map(str if uniques.dtype.kind in "iu" else normalize_id, original_values))
        for code in np.flatnonzero(pd.isna(uniques)).tolist():
            texts[code] = ""
        return cls(codes, texts, original_values)

    @classmethod
    def _from_small_integers(cls, integers: Array) -> CategoricalColumn:
        """Encode by counting, which is three times as fast as hashing."""
        is_present = np.bincount(integers) > 0
        uniques = np.flatnonzero(is_present).tolist()
        return cls((np.cumsum(is_present) - 1).take(integers), list(map(str, uniques)), uniques)

    def match_rows(self, predicate: Callable[[str], object]) -> BoolArray:
        """Return a mask of the rows whose text satisfies `predicate`."""
        is_match = np.fromiter(map(bool, map(predicate, self.texts)), bool, len(self.texts))
        return is_match.take(self.codes) if is_match.any() else np.zeros(len(self.codes), bool)

    def count_values(self) -> dict[str, int]:
        """Return the number of rows of each text, in descending order."""
        row_counts = Counter[str]()
        for text, count in zip(self.texts, np.bincount(self.codes).tolist(), strict=False):
            row_counts[text] += count
        return dict(row_counts.most_common())

    def to_numbers(self) -> FloatArray:
        """Return each row's number, or NaN."""
        return np.array([parse_number(text) for text in self.texts], np.float64).take(self.codes)

    def to_list(self) -> list[str]:
        """Return each row's text."""
        return [self.texts[code] for code in self.codes.tolist()]

    def take(self, rows: Array) -> CategoricalColumn:
        """Select rows by their indices or by a mask."""
        return self._replace(codes=self.codes[rows])
