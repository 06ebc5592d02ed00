"""Store each user's sums for every method and metric, which the paired tests need, as `user-errors.npz`.

The array `index` holds JSON with an entry for each condition, method and metric. The entry names the array and
row of its numerators, and those of its denominators.
"""

import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cupcf_cli.evaluation.metrics.base import MetricKey, PerUserRatio
from cupcf_cli.evaluation.metrics.groups import parse_group
from cupcf_cli.evaluation.metrics.parsing import bind_plugin
from cupcf_cli.kernels.types import Array
from cupcf_cli.results.records import Condition


def serialize_user_sums(conditions: Sequence[Condition]) -> bytes:
    """Return the .npz file. Each distinct row is stored once, since many metrics share their denominators."""
    row_indices_by_array: dict[str, dict[bytes, int]] = {}
    index = []
    for condition_index, condition in enumerate(conditions):
        for (method, key), sums in condition.user_sums.items():
            entry: list[Any] = [condition_index, method, [key.name, key.threshold, key.top_n, str(key.group or "")]]
            for row in (sums.numerators, sums.denominators):
                compact_row = row if row.dtype.kind == "f" else row.astype(np.min_scalar_type(row.max()))
                array_name = f"{condition_index}-{compact_row.dtype}"
                row_indices = row_indices_by_array.setdefault(array_name, {})
                entry += [array_name, row_indices.setdefault(compact_row.tobytes(), len(row_indices))]
            index.append(entry)
    arrays = {
        name: np.frombuffer(b"".join(rows), dtype=name.partition("-")[2]).reshape(len(rows), -1)
        for name, rows in row_indices_by_array.items()
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:  # NumPy's level takes seconds.
        for name, array in {"index": encode_index(index), **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, array)
    return buffer.getvalue()


def encode_index(index: list[Any]) -> Array:
    """Encode the index as an array of bytes."""
    return np.frombuffer(json.dumps(index).encode(), np.uint8)


def load_user_sums(arrays: Mapping[str, Array], conditions: Sequence[Condition]) -> None:
    """Add the sums in `arrays` to the conditions that they belong to."""
    for condition_index, method, (name, threshold, top_n, group), *locations in json.loads(arrays["index"].tobytes()):
        numerator_array, numerator_row, denominator_array, denominator_row = locations
        sums = PerUserRatio(arrays[numerator_array][numerator_row], arrays[denominator_array][denominator_row])
        condition = conditions[condition_index]
        key = bind_plugin(MetricKey(name, threshold, top_n, parse_group(group)), condition.plugin_metrics)
        condition.user_sums[method, key] = sums
