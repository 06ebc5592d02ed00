"""Features and trust links. They are keyed by id, so no filter or split has to maintain them."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from cupcf_cli.kernels.types import Array, FloatArray, IntArray
from cupcf_cli.text.formatting import format_count

SIDE_INPUT_TITLES = {"user_features": "user features", "item_features": "item features", "trust": "trust links"}
SIDE_INPUT_ROLES = {"user_features": "user", "item_features": "item", "trust": "user"}
MAX_DESCRIBED_COLUMN_COUNT = 12


class FeatureColumn(NamedTuple):
    """The cells of one column that are not missing. A multi-valued cell has an entry for each of its values.

    Attributes:
        rows: Each entry's row in the table.
        values: Each entry's number, or the index of its category in the order of first occurrence.
    """

    name: str
    is_numeric: bool
    rows: IntArray
    values: Array

    def describe_encoding(self) -> str:
        """Describe how the column is encoded."""
        if self.is_numeric:
            return f"{self.name} numeric, standardized"
        kind = "multi-valued" if np.bincount(self.rows).max() > 1 else "one-hot"
        return f"{self.name} {kind}, {format_count(int(self.values.max()) + 1, 'value')}"

    def encode(self, row_count: int) -> Any:
        """Return a sparse column of standardized numbers, or an indicator column for each category."""
        if self.is_numeric:
            z_scores = (self.values - self.values.mean()) / (self.values.std() or 1)
            return sparse.csr_array((z_scores, (self.rows, np.zeros_like(self.rows))), (row_count, 1))
        shape = row_count, self.values.max() + 1
        return sparse.csr_array((np.ones(len(self.rows)), (self.rows, self.values)), shape)


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """The features of users or of items, with a row for each of the sorted `ids`. `notes` say what was ignored."""

    ids: list[str]
    columns: list[FeatureColumn]
    notes: Sequence[str] = ()

    def describe_content(self) -> list[str]:
        """Describe how each column was taken."""
        descriptions = [column.describe_encoding() for column in self.columns[:MAX_DESCRIBED_COLUMN_COUNT]]
        if other_columns := self.columns[MAX_DESCRIBED_COLUMN_COUNT:]:
            numeric_count = sum(column.is_numeric for column in other_columns)
            descriptions.append(f"{format_count(len(other_columns), 'more column')}, {numeric_count:,} of them numeric")
        return [*descriptions, *self.notes]

    def to_matrix(self, ids: Sequence[str]) -> Any:
        """Return a row of features for each of `ids`. Numbers are standardized over the whole table."""
        matrix = sparse.hstack([column.encode(len(self.ids) + 1) for column in self.columns], format="csr")
        return _freeze_matrix(matrix[_find_indices(ids, self.ids)])

    def gather_values(self, name: str, ids: Sequence[str]) -> FloatArray | None:
        """Return the raw number or the category index of each of `ids`, or NaN. Return None if no column has `name`."""
        for column in self.columns:
            if column.name.lower() == name:
                values = np.full(len(self.ids) + 1, np.nan)
                values[column.rows] = column.values
                return values[_find_indices(ids, self.ids)]
        return None

    def compute_fingerprint(self) -> str:
        """Hash the content, independently of the file's format and row order."""
        arrays = [*([column.is_numeric], column.rows, column.values) for column in self.columns]
        return _hash_content(self.ids, arrays)


@dataclass(frozen=True, eq=False)
class TrustGraph:
    """Weighted links between users, as indices into the sorted `ids`, in ascending order."""

    ids: list[str]
    trusters: IntArray
    trustees: IntArray
    weights: FloatArray
    notes: Sequence[str] = ()

    def describe_content(self) -> list[str]:
        """Describe the links and their weights."""
        weights = (
            f"weights {self.weights.min():g} to {self.weights.max():g}" if (self.weights != 1).any() else "unweighted"
        )
        return [f"{format_count(len(self.weights), 'link')}, {weights}", *self.notes]

    def to_matrix(self, ids: Sequence[str]) -> Any:
        """Return the weights as a matrix with a row for each of `ids` as truster, and a column as trustee."""
        size = len(self.ids) + 1
        indices = _find_indices(ids, self.ids)
        matrix = sparse.csr_array((self.weights, (self.trusters, self.trustees)), (size, size))
        return _freeze_matrix(matrix[indices][:, indices])

    def compute_fingerprint(self) -> str:
        """Hash the content, independently of the file's format and row order."""
        return _hash_content(self.ids, [self.trusters, self.trustees, self.weights])


type SideInput = FeatureTable | TrustGraph


class Entities(NamedTuple):
    """The users or the items of a training set: the ids of its first indices, and their side information."""

    ids: Sequence[str] = ()
    features: FeatureTable | None = None
    trust: TrustGraph | None = None


def find_other_ids(ids: Sequence[str], side_inputs: Iterable[SideInput | None]) -> list[str]:
    """Return the distinct ids of `side_inputs` that are not among `ids`."""
    side_ids = dict.fromkeys(*side_input.ids for side_input in side_inputs if side_input)
    known_ids = set(ids) if side_ids else set()
    return [side_id for side_id in side_ids if side_id not in known_ids]


def _find_indices(ids: Sequence[str], table_ids: list[str]) -> IntArray:
    """Return the index of each of `ids` in `table_ids`, or else the first unused index."""
    indices = dict(zip(table_ids, range(len(table_ids)), strict=True))
    return np.fromiter(map(indices.get, ids, repeat(len(table_ids))), np.int64, len(ids))


def _freeze_matrix(matrix: Any) -> Any:
    """Make `matrix` canonical and its values read-only, since all methods of a fold share it."""
    matrix.eliminate_zeros()
    matrix.sum_duplicates()
    matrix.data.flags.writeable = False
    return matrix


def _hash_content(texts: list[str], arrays: Iterable[Any]) -> str:
    digest = hashlib.sha256("\0".join(texts).encode(errors="surrogatepass"))
    for array in arrays:
        digest.update(np.append(len(array), array).astype("<f8").data)
    return digest.hexdigest()
