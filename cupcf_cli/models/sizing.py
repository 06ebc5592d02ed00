"""The size of a model's arrays: their dtype, their compact indices and their memory limit."""

from typing import Annotated, Any

import numpy as np

from cupcf_cli.config.fields import Number, Option
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.kernels.types import Array, IndexArray

MAX_FLOAT64_ITEMS = 2500
"""Up to this many items, models use float64, so that BLAS's rounding on another processor cannot reorder a list.
Above it they use float32, which is twice as fast in half the memory."""

MemoryLimit = Annotated[float, Option(Number(0, 1e6, min_open=True), "Memory limit of one fit, in gigabytes")]


def build_compact_indices(counts: Array) -> IndexArray:
    """Index the users or items with nonzero `counts` consecutively. All the others share the next index."""
    is_present = counts > 0
    return np.where(is_present, np.cumsum(is_present) - 1, np.count_nonzero(counts)).astype(np.uint32)


def select_dtype(train: TrainingSet) -> Any:
    """Select the floating-point type in which to fit a model on `train`."""
    return np.float64 if train.catalogue_size <= MAX_FLOAT64_ITEMS else np.float32


def validate_memory(method_name: str, item_count: int, required_gb: float, limit_gb: float, alternatives: str) -> None:
    """Raise a ConfigError that recommends the methods in `alternatives` if `required_gb` exceeds `limit_gb`."""
    if required_gb > limit_gb:
        raise ConfigError(
            t"{method_name} needs {required_gb:,.1f} GB for {item_count:,} items, and its limit is "
            t"memory={limit_gb:g}. Use {alternatives}, whose cost scales with the number of interactions; "
            t"or drop rare items with {Parameter('core')}; or raise the limit."
        )
