"""A data set in memory: its rows in their original order, with users and items indexed in the order of their ids."""

import hashlib
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from itertools import compress, repeat
from typing import Any

import numpy as np

from cupcf_cli.data.scale import RatingLevels, Scale
from cupcf_cli.data.side_information import SIDE_INPUT_ROLES, FeatureTable, SideInput, TrustGraph, find_other_ids
from cupcf_cli.errors import Message
from cupcf_cli.kernels.arrays import encode_pairs, group_by_key
from cupcf_cli.kernels.types import Array, BoolArray, FloatArray, IndexArray, IntArray

IMPLICIT_SCALE = Scale(0, 1)
_MAX_ID_DIGITS = 100
_INTEGER_ID = re.compile(rf"[+-]?[0-9]{{1,{_MAX_ID_DIGITS}}}(\.0+)?")  # Some tools write 7 as 7.0.


class FileRole(IntEnum):
    """The files of a predefined split, in the order of time."""

    TRAIN = 0
    VALIDATION_HISTORY = 1
    VALIDATION = 2
    HISTORY = 3
    TEST = 4

    @property
    def key(self) -> str:
        """The config key of the file, unless it is the training file."""
        return self.name.lower()


@dataclass(frozen=True, eq=False)
class Dataset:
    """User-item interactions, one per row. A method's `role` parameter is "user" or "item"."""

    user_indices: IndexArray
    item_indices: IndexArray
    ratings: FloatArray
    """All 1 if the data is implicit."""
    user_ids: list[str]
    item_ids: list[str]
    timestamps: FloatArray | None = None
    """Unix time in seconds, unless the file has step numbers. NaN in the rows of a test file without timestamps."""
    declared_scale: Scale | None = None
    implicit: bool = False
    file_roles: Array | None = None
    """Each row's `FileRole`, if the data was read from several files."""
    timestamp_error: Message = ""
    """Why the timestamps could not be parsed. It is reported only if a run needs them."""
    titles: dict[str, str] = field(default_factory=dict)
    """Item titles by id."""
    original_user_ids: dict[str, Any] = field(default_factory=dict)
    """For data from Python: each user's original id object, by its normalized id."""
    original_item_ids: dict[str, Any] = field(default_factory=dict)
    has_positional_timestamps: bool = False
    """Whether `timestamps` are only row positions, which order one user's rows but are not comparable across users."""
    negatives_text: str = ""
    """The content of the file of negative samples that was published with a named data set's test rows."""
    allows_repeats: bool = False
    """Whether a pair that the user already has can be a target, and be recommended."""
    user_features: FeatureTable | None = None
    item_features: FeatureTable | None = None
    trust: TrustGraph | None = None

    def __len__(self) -> int:
        return len(self.ratings)

    @property
    def global_timestamps(self) -> FloatArray | None:
        """The timestamps, if they are comparable across users."""
        return None if self.has_positional_timestamps else self.timestamps

    @property
    def test_file_mask(self) -> BoolArray | None:
        """The rows that were read from a separate test file, if there was one."""
        return None if self.file_roles is None else np.asarray(self.file_roles == FileRole.TEST)

    @property
    def side_inputs(self) -> dict[str, SideInput]:
        """The side information that is present, by the key of its setting."""
        return {key: side_input for key in SIDE_INPUT_ROLES if (side_input := getattr(self, key))}

    def with_side_inputs(self, side_inputs: Mapping[str, Any]) -> Dataset:
        """Return the data set with the side inputs of these keys replaced."""
        return replace(self, **side_inputs) if side_inputs else self

    def add_unrated_ids(self, keys: Collection[str]) -> Dataset:
        """Return the data set with an index for every id of the side inputs `keys`. The other indices are kept."""
        changes: dict[str, Any] = {}
        for role, original_ids in (("user", self.original_user_ids), ("item", self.original_item_ids)):
            side_inputs = [self.side_inputs.get(key) for key in sorted(keys) if SIDE_INPUT_ROLES[key] == role]
            if other_ids := find_other_ids(self.get_ids(role), side_inputs):
                changes[f"{role}_ids"] = self.get_ids(role) + other_ids
                if isinstance(next(iter(original_ids.values()), None), int):
                    integer_ids = {text: int(text) for text in other_ids if re.fullmatch("0|[1-9][0-9]{0,17}", text)}
                    changes[f"original_{role}_ids"] = original_ids | integer_ids
        return replace(self, **changes) if changes else self

    def select_all(self) -> BoolArray:
        """Return a mask of all rows."""
        return np.ones(len(self), bool)

    def select_rows(self, rows: Array) -> Dataset:
        """Return the data set of `rows`, a mask or indices. Users and items keep their indices."""
        return replace(
            self,
            user_indices=self.user_indices[rows],
            item_indices=self.item_indices[rows],
            ratings=self.ratings[rows],
            timestamps=None if self.timestamps is None else self.timestamps[rows],
            file_roles=None if self.file_roles is None else self.file_roles[rows],
        )

    def to_implicit(self) -> Dataset:
        """Return the same pairs, each with the value 1."""
        dataset = replace(self, ratings=np.ones(len(self)), declared_scale=IMPLICIT_SCALE, implicit=True)
        for name in vars(self).keys() & {"pair_order", "duplicate_rows"}:  # The pairs need not be sorted again.
            vars(dataset)[name] = vars(self)[name]
        return dataset

    def drop_unused_ids(self) -> Dataset:
        """Return the data set without the users and items that have no row."""
        user_mask = np.bincount(self.user_indices, minlength=len(self.user_ids)) > 0
        item_mask = np.bincount(self.item_indices, minlength=len(self.item_ids)) > 0
        return replace(
            self,
            user_indices=(np.cumsum(user_mask) - 1).astype(np.uint32).take(self.user_indices),
            item_indices=(np.cumsum(item_mask) - 1).astype(np.uint32).take(self.item_indices),
            user_ids=list(compress(self.user_ids, user_mask.tolist())),
            item_ids=list(compress(self.item_ids, item_mask.tolist())),
        )

    @cached_property
    def scale(self) -> Scale:
        """The declared scale, or else the range of all ratings."""
        return self.declared_scale or Scale.from_ratings(self.ratings)

    @cached_property
    def levels(self) -> RatingLevels:
        """The ratings' step and outlier-free range, which determine the protocol's defaults."""
        return RatingLevels.from_ratings(self.ratings, self.declared_scale)

    @cached_property
    def pair_order(self) -> IndexArray:
        """The row indices, sorted by user and then by item."""
        item_order, _ = group_by_key(self.item_indices, len(self.item_ids))
        user_order, _ = group_by_key(self.user_indices.take(item_order), len(self.user_ids))
        return item_order.take(user_order)

    @cached_property
    def duplicate_rows(self) -> tuple[IndexArray, IntArray]:
        """The rows whose pair occurs more than once, in `pair_order`, and their encoded pairs."""
        pairs = encode_pairs(self.user_indices, self.item_indices).take(self.pair_order)
        equals_next = pairs[1:] == pairs[:-1]
        duplicate_mask = np.append(False, equals_next) | np.append(equals_next, False)
        return self.pair_order[duplicate_mask], pairs[duplicate_mask]

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the users, items and ratings in row order, which is independent of the file format."""
        digest = hashlib.sha256()
        for ids in (self.user_ids, self.item_ids):
            digest.update("\0".join([*ids, ""]).encode(errors="surrogatepass") + b"\0")
        for column, dtype in ((self.user_indices, "<u4"), (self.item_indices, "<u4"), (self.ratings, "<f8")):
            digest.update(np.ascontiguousarray(column, dtype).data)
        return digest.hexdigest()

    @cached_property
    def original_ids(self) -> dict[str, list[Any]]:
        """For each role, the original id objects, so that integer ids are returned as integers."""
        return {
            "user": [self.original_user_ids.get(user_id, user_id) for user_id in self.user_ids],
            "item": [self.original_item_ids.get(item_id, item_id) for item_id in self.item_ids],
        }

    @cached_property
    def item_titles(self) -> list[str | None]:
        """Each item's title or None, followed by None for the unknown item."""
        return [*map(self.titles.get, self.item_ids), None]

    @cached_property
    def item_indices_by_title(self) -> dict[str, int]:
        """The item index for each normalized title. Of several items with one title, it is the most rated."""
        rating_counts = np.bincount(self.item_indices, minlength=len(self.item_ids))
        rarest_first = np.argsort(rating_counts, kind="stable").tolist()
        return {normalize_id(title): item for item in rarest_first if (title := self.item_titles[item])}

    @cached_property
    def _indices_by_id(self) -> dict[str, dict[str, int]]:
        return {role: {text: index for index, text in enumerate(self.get_ids(role))} for role in ("user", "item")}

    def get_ids(self, role: str) -> list[str]:
        """Return the user ids or the item ids."""
        return self.user_ids if role == "user" else self.item_ids

    def get_indices(self, role: str, ids: Iterable[Any]) -> IndexArray:
        """Return the index of each user or item id. An unknown id gets the first unused index."""
        indices = self._indices_by_id[role]
        return np.array([indices.get(normalize_id(raw_id), len(indices)) for raw_id in ids], np.uint32)


def normalize_id(raw_id: Any) -> str:
    """Convert an id to the text by which it is matched: stripped, and in Unicode normal form NFC."""
    # pandas converts an integer column with missing values to floats.
    if isinstance(raw_id, (float, np.floating)) and float(raw_id).is_integer():
        raw_id = int(raw_id)
    elif isinstance(raw_id, bytes):
        raw_id = raw_id.decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", str(raw_id).strip())


def reindex_by_id(indices: Array, ids: Sequence[str]) -> tuple[IndexArray, list[str]]:
    """Sort the distinct ids that `indices` refer to, numerically if all are integers. Return new indices and ids."""
    used_ids = compress(ids, np.bincount(indices, minlength=len(ids)).tolist())
    sorted_ids = sorted(dict.fromkeys(used_ids))  # Unlike a set, a dict keeps the order, which is often nearly sorted.
    is_decimal = all(map(str.isdecimal, sorted_ids)) and "".join(sorted_ids).isascii()
    if is_decimal and max(map(len, sorted_ids), default=0) <= _MAX_ID_DIGITS:
        sorted_ids.sort(key=int)  # A fast path for the most common case of the next branch.
    elif all(map(_INTEGER_ID.fullmatch, sorted_ids)):
        sorted_ids.sort(key=lambda text: int(text.partition(".")[0]))
    new_indices = dict(zip(sorted_ids, range(len(sorted_ids)), strict=True))
    return np.array(list(map(new_indices.get, ids, repeat(0))), np.uint32).take(indices), sorted_ids
