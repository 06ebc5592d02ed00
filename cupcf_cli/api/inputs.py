"""Convert the arguments of a `Recommender` to user and item indices. An item may be named by its id or its title."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cupcf_cli.config.suggestions import suggest_similar
from cupcf_cli.data.dataset import Dataset, normalize_id
from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.errors import UnknownIdError
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.types import BoolArray, FloatArray, IndexArray
from cupcf_cli.parallel.progress import Reporter
from cupcf_cli.text.formatting import format_count, quote_value
lazy from cupcf_cli.data.readers.inference_inputs import read_pairs, read_profile
lazy from cupcf_cli.data.readers.interactions import validate_id_format


class UserItemPairs(NamedTuple):
    """Pairs to predict: their ids as the caller gave them, and their indices."""

    user_ids: Sequence[Any]
    item_ids: Sequence[Any]
    user_indices: IndexArray
    item_indices: IndexArray
    timestamps: FloatArray | None = None


def is_collection(ids: Any) -> bool:
    """Return whether `ids` is a collection of ids rather than a single id."""
    return isinstance(ids, Iterable) and not isinstance(ids, str | bytes)


def to_list(ids: Any) -> list[Any]:
    """Convert a single id or a collection of ids to a list."""
    return list(ids) if is_collection(ids) else [ids]


def get_known_indices(dataset: Dataset, side: str, ids: Sequence[Any] | None) -> IndexArray:
    """Return the indices of these users or items, or of all for None. Raise UnknownIdError for an unknown id."""
    known_ids = dataset.get_ids(side)
    if ids is None:
        return np.arange(len(known_ids), dtype=np.uint32)
    indices = dataset.get_indices(side, _replace_titles(dataset, ids) if side == "item" else ids)
    if (indices == len(known_ids)).any():
        unknown_id = ids[int(indices.argmax())]
        default_hint = f"Ids are matched as text, such as {', '.join(map(quote_value, known_ids[:3]))}."
        hint = suggest_similar(str(unknown_id), dataset.item_indices_by_title if side == "item" else (), default_hint)
        raise UnknownIdError(t"There is no {side} {quote_value(unknown_id)} in the data. {hint}")
    return indices


def parse_pairs(dataset: Dataset, source: Any, options: ReadOptions) -> UserItemPairs:
    """Read pairs from tuples, a DataFrame or a file. The ids of a single (user, item) tuple must be in the data."""
    if isinstance(source, tuple) and len(source) == 2 and not any(map(is_collection, source)):
        user_id, item_id = source
        users = get_known_indices(dataset, "user", [user_id])
        items = get_known_indices(dataset, "item", [item_id])
        return UserItemPairs([user_id], _replace_titles(dataset, [item_id]), users, items)

    user_ids, item_ids, timestamps = read_pairs(source, options)
    item_ids = _replace_titles(dataset, item_ids)
    users = dataset.get_indices("user", user_ids)
    items = dataset.get_indices("item", item_ids)
    if isinstance(source, str | os.PathLike):
        for side, ids, indices in (("user", user_ids, users), ("item", item_ids, items)):
            known_ids = dataset.get_ids(side)
            if (indices == len(known_ids)).sum() > len(indices) / 2:
                validate_id_format(side, known_ids, set(ids), str(source))
    return UserItemPairs(user_ids, item_ids, users, items, timestamps)


def parse_new_user(dataset: Dataset, source: Any, options: ReadOptions, reporter: Reporter) -> CSRMatrix:
    """Read a new user's ratings as one row, in their order, with any revisits."""
    scale = None if dataset.implicit else dataset.scale
    options = replace(options, implicit=dataset.implicit, scale=scale)
    item_ids, ratings = read_profile(source, options, dataset.allows_repeats)
    items, is_known = _find_items(dataset, item_ids, reporter)
    return CSRMatrix(np.array([0, is_known.sum()]), items[is_known], ratings[is_known])


def parse_candidate_items(dataset: Dataset, source: Any, options: ReadOptions, reporter: Reporter) -> BoolArray:
    """Read the items that may be recommended from ids, a DataFrame or a file, and return their mask."""
    if isinstance(source, os.PathLike) or hasattr(source, "columns"):
        item_ids, _ = read_profile(source, replace(options, implicit=True, positive=None))
    else:
        item_ids = to_list(source)
    items, is_known = _find_items(dataset, item_ids, reporter)
    return np.isin(np.arange(len(dataset.item_ids) + 1), items[is_known])


def _find_items(dataset: Dataset, item_ids: Sequence[Any], reporter: Reporter) -> tuple[IndexArray, BoolArray]:
    """Return the items' indices and a mask of the known ones. Raise UnknownIdError if all are unknown."""
    items = dataset.get_indices("item", _replace_titles(dataset, item_ids))
    is_known = items < len(dataset.item_ids)
    if not is_known.any():
        get_known_indices(dataset, "item", item_ids)
    if not is_known.all():
        example = quote_value(item_ids[int(is_known.argmin())])
        reporter.note(f"Dropped {format_count(int((~is_known).sum()), 'item')} not in the data, such as {example}.")
    return items, is_known


def _replace_titles(dataset: Dataset, ids_or_titles: Sequence[Any]) -> list[Any]:
    """Replace each title with its item's id. A value that is both an id and a title is taken as the id."""
    item_ids = list(ids_or_titles)
    if dataset.titles:
        for position in np.flatnonzero(dataset.get_indices("item", item_ids) == len(dataset.item_ids)).tolist():
            if (item := dataset.item_indices_by_title.get(normalize_id(item_ids[position]))) is not None:
                item_ids[position] = dataset.original_ids["item"][item]
    return item_ids
