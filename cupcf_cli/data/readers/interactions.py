"""The parsed rows of input files, and their conversion to a `Dataset`."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cupcf_cli.data.dataset import Dataset, FileRole, reindex_by_id
from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.cells import CategoricalColumn
from cupcf_cli.errors import DataError, Message, Parameter
from cupcf_cli.kernels.types import Array, FloatArray
from cupcf_cli.text.formatting import quote_value


@dataclass
class RawInteractions:
    """The rows of one input, before its ids are indexed and its duplicates are dropped.

    Attributes:
        ratings: None if there is no rating column.
        timestamp_error: Why the timestamp column could not be parsed.
        notes: What was assumed, skipped or dropped, for the user.
        drop_notes: Those of `notes` that count dropped rows.
        warnings: Columns of several event types, which the user may have meant to filter on.
        is_in_memory: Whether the input was a Python object, whose ids keep their original types.
    """

    name: str
    users: CategoricalColumn
    items: CategoricalColumn
    ratings: FloatArray | None
    timestamps: FloatArray | None = None
    timestamp_error: Message = ""
    titles: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    drop_notes: list[str] = field(default_factory=list)
    warnings: list[Message] = field(default_factory=list)
    is_in_memory: bool = False

    def __len__(self) -> int:
        return len(self.users.codes)

    @classmethod
    def from_dataset(cls, name: str, dataset: Dataset) -> RawInteractions:
        users = CategoricalColumn(dataset.user_indices, dataset.user_ids)
        items = CategoricalColumn(dataset.item_indices, dataset.item_ids)
        return cls(name, users, items, dataset.ratings, dataset.timestamps, titles=dataset.titles)

    @property
    def has_constant_ratings(self) -> bool:
        return self.ratings is not None and _is_constant(self.ratings)


def build_dataset(files_by_role: dict[FileRole, RawInteractions], options: ReadOptions) -> tuple[Dataset, list[str]]:
    """Combine the training file and any other files of a split into a data set. Return it with the notes of all."""
    files = list(files_by_role.values())
    train = files[0]
    for test in files[1:]:
        validate_id_format("user", train.users.texts, test.users.texts, test.name)
        validate_id_format("item", train.items.texts, test.items.texts, test.name)
        if test.ratings is None and train.ratings is not None and np.ptp(train.ratings) and not options.implicit:
            raise DataError(
                t"{test.name} has no ratings, but {train.name} has. Add them, or use {Parameter('implicit', True)}."
            )
    user_indices, user_ids = _index_ids([file.users for file in files])
    item_indices, item_ids = _index_ids([file.items for file in files])
    row_count = len(user_indices)
    rating_arrays = [file.ratings for file in files if file.ratings is not None]
    has_ratings = len(rating_arrays) == len(files)
    dataset = Dataset(
        user_indices=user_indices,
        item_indices=item_indices,
        ratings=_concatenate(rating_arrays) if has_ratings else np.ones(row_count),
        user_ids=user_ids,
        item_ids=item_ids,
        timestamps=_concatenate_timestamps(files),
        declared_scale=options.scale,
        file_roles=np.repeat(np.array(list(files_by_role), np.uint8), list(map(len, files)))
        if len(files) > 1
        else None,
        timestamp_error=next((file.timestamp_error for file in files if file.timestamp_error), ""),
        titles=train.titles,
        original_user_ids=_map_original_ids([file.users for file in files if file.is_in_memory]),
        original_item_ids=_map_original_ids([file.items for file in files if file.is_in_memory]),
    )
    for role, file in files_by_role.items():
        if role != FileRole.TEST and file.timestamps is None and dataset.timestamps is not None:
            error = file.timestamp_error or f"{file.name} has no timestamps, but {train.name} has"
            dataset = replace(dataset, timestamps=None, timestamp_error=error)
    notes = [*file.notes for file in files]
    if options.positive is None and not options.implicit and _is_constant(dataset.ratings):
        notes.append(f"every rating is {dataset.ratings[0]:g}" if has_ratings else "no rating column")
        dataset = dataset.to_implicit()
    elif not has_ratings:
        dataset = dataset.to_implicit()
    if options.ordered:
        if dataset.timestamps is not None or dataset.timestamp_error:
            raise DataError(
                t"{train.name} has timestamps. Remove {Parameter('ordered', True)}, or drop them with "
                t"{Parameter('skip_column')}."
            )
        dataset = replace(dataset, timestamps=np.arange(row_count, dtype=np.float64), has_positional_timestamps=True)
    return dataset, notes


def validate_id_format(role: str, train_ids: Collection[str], ids: Collection[str], source_name: str) -> None:
    """Raise if `ids` are `train_ids` reformatted. A spreadsheet turns 007 into 7, and a float column 7 into 7.0."""
    unknown_ids = set(ids).difference(train_ids)
    if 10 * len(unknown_ids) <= len(ids):  # Too few for the threshold below, so `train_ids` need no normalization.
        return
    train_formats = {_normalize_number(text): text for text in train_ids}
    reformatted_ids = [text for text in unknown_ids if _normalize_number(text) in train_formats]
    if 2 * len(reformatted_ids) > len(unknown_ids) and 10 * len(reformatted_ids) > len(ids):
        example = min(reformatted_ids)
        train_example = train_formats[_normalize_number(example)]
        raise DataError(
            f"Ids are matched as text, and the {role} ids are formatted differently: {source_name} has "
            f"{quote_value(example)}, and the training set {quote_value(train_example)}. Save both with the same ids."
        )


def _normalize_number(text: str) -> str:
    return re.sub(r"^0+(?=[0-9]+(\.0+)?$)|(?<=[0-9])\.0+$", "", text[:100])


def _is_constant(ratings: FloatArray) -> bool:
    return bool(np.ptp(ratings) < 1e-6)


def _index_ids(columns: list[CategoricalColumn]) -> tuple[Array, list[str]]:
    """Return the index of each row of the concatenated `columns`, and the id at each index."""
    codes = []
    texts: list[str] = []
    for column in columns:
        codes.append(column.codes + len(texts) if texts else column.codes)
        texts += column.texts
    return reindex_by_id(_concatenate(codes), texts)


def _concatenate_timestamps(files: list[RawInteractions]) -> FloatArray | None:
    if files[0].timestamps is None:
        return None
    return _concatenate([np.full(len(file), np.nan) if file.timestamps is None else file.timestamps for file in files])


def _concatenate(arrays: list[Array]) -> Array:
    """Concatenate `arrays`, without copying a single one."""
    return np.concatenate(arrays) if len(arrays) > 1 else arrays[0]


def _map_original_ids(columns: list[CategoricalColumn]) -> dict[str, Any]:
    """Map each id's text to its original value. The first column takes precedence."""
    return dict([*zip(column.texts, column.original_values, strict=False) for column in reversed(columns)])
