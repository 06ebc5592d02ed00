"""The data cache, which has one verified and parsed file for each named data set.

Format 2 has no side information but the users' `attributes`. Format 1 also lacks the test mask and the negatives, which
none of its data sets has.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

from cupcf_cli.data.dataset import IMPLICIT_SCALE, Dataset, FileRole
from cupcf_cli.data.datasets.catalog import DatasetSpec
from cupcf_cli.data.side_information import FeatureColumn, FeatureTable, SideInput, TrustGraph
from cupcf_cli.errors import DownloadError
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.storage.files import get_cache_directory, save_arrays

FORMAT_VERSION = 3


def get_dataset_path(spec: DatasetSpec) -> Path:
    """Return the path of the data set's cache file."""
    return get_cache_directory() / f"{spec.name}.npz"


def write_dataset(spec: DatasetSpec, dataset: Dataset) -> None:
    """Write `dataset` to the cache."""
    metadata = {
        "format": FORMAT_VERSION,
        "users": dataset.user_ids,
        "items": dataset.item_ids,
        "titles": dataset.titles,
        "negatives": dataset.negatives_text,
        "side_inputs": {key: _encode_side_input(side_input) for key, side_input in dataset.side_inputs.items()},
    }
    arrays = {
        "text": np.frombuffer(json.dumps(metadata).encode(), np.uint8),
        "users": dataset.user_indices,
        "items": dataset.item_indices,
        "values": dataset.ratings.astype(np.float32),
        "times": dataset.timestamps,
        "is_test": dataset.test_file_mask,
    }
    save_arrays(
        get_dataset_path(spec), {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}
    )


def read_dataset(spec: DatasetSpec) -> Dataset | None:
    """Return the cached data set, or None if it is absent or corrupt. The archive's checksums detect corruption."""
    path = get_dataset_path(spec)
    try:
        with np.load(path) as archive:
            metadata = json.loads(archive["text"].tobytes())
            if metadata["format"] > FORMAT_VERSION:
                raise DownloadError(f"{path} is from a later release. Upgrade, or delete that file.")
            side_inputs = {key: _decode_side_input(entry) for key, entry in metadata.get("side_inputs", {}).items()}
            if "attributes" in archive:
                side_inputs["user_features"] = _convert_attributes(metadata["users"], archive["attributes"])
            return Dataset(
                archive["users"],
                archive["items"],
                archive["values"].astype(np.float64),
                metadata["users"],
                metadata["items"],
                archive.get("times"),
                spec.scale or IMPLICIT_SCALE,
                implicit=spec.scale is None,
                file_roles=archive["is_test"] * np.uint8(FileRole.TEST) if "is_test" in archive else None,
                negatives_text=metadata.get("negatives", ""),
                titles=metadata["titles"],
            ).with_side_inputs(side_inputs)
    except DownloadError:
        raise
    except Exception:  # A corrupt archive raises exceptions of many types.
        return None


def _encode_side_input(side_input: SideInput) -> dict[str, Any]:
    entry: dict[str, Any] = {"ids": side_input.ids, "notes": side_input.notes}
    if isinstance(side_input, TrustGraph):
        arrays = side_input.trusters, side_input.trustees, side_input.weights
        return entry | {"links": [array.tolist() for array in arrays]}
    columns = [
        [name, is_numeric, rows.tolist(), values.tolist()] for name, is_numeric, rows, values in side_input.columns
    ]
    return entry | {"columns": columns}


def _decode_side_input(entry: dict[str, Any]) -> SideInput:
    if "links" in entry:
        trusters, trustees, weights = map(np.array, entry["links"])
        return TrustGraph(entry["ids"], trusters, trustees, weights, entry["notes"])
    columns = [
        FeatureColumn(name, is_numeric, np.array(rows), np.array(values))
        for name, is_numeric, rows, values in entry["columns"]
    ]
    return FeatureTable(entry["ids"], columns, entry["notes"])


def _convert_attributes(user_ids: list[str], attributes: FloatArray) -> FeatureTable:
    """Convert each user's age and category indices of gender and occupation to the table that the files give."""
    ages, *category_columns = attributes.T
    columns = [FeatureColumn("age", True, np.arange(len(ages)), ages)]
    for name, categories in zip(("gender", "occupation"), category_columns, strict=True):
        rows = np.argsort(categories, kind="stable")
        columns.append(FeatureColumn(name, False, rows, categories[rows].astype(np.int64)))
    return FeatureTable(user_ids, columns)
