"""The count, mean and standard deviation of each user's or item's ratings, and the view that formulas get of them."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from cupcf_cli.data.tracing import pure
from cupcf_cli.kernels.arrays import make_read_only, sum_by_key
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray

type Feature = Callable[[Any], Array]
"""A function from the `TrainingSet` to an array."""


def statistic[Function: Callable[..., Any]](function: Function) -> Function:
    """Evaluate a function once for each training set and each combination of its options, on any number of threads.

    Args:
        function: A function of the `TrainingSet` and of hashable options, such as numbers. It may return any object.

    Returns:
        A wrapper that behaves like `function`. Its callers share the result, so they must not modify it.

    Example:
        >>> @statistic
        ... def count_high_ratings(train, minimum):
        ...     return train.sum_by_user(train.values >= minimum)
    """
    signature = inspect.signature(function)

    @functools.wraps(function)
    def get_or_compute(*args: Any, **kwargs: Any) -> Any:
        arguments = signature.bind(*args, **kwargs)
        arguments.apply_defaults()
        train, *options = arguments.args

        def compute_statistic() -> Any:
            result = function(*args, **kwargs)
            return make_read_only(result) if isinstance(result, np.ndarray) else result

        return train.cached((function, *options, frozendict(arguments.kwargs)), compute_statistic)

    return cast(Function, pure(get_or_compute))


class RatingSummary(NamedTuple):
    """The count, mean and population standard deviation of the ratings of each user, or of each item."""

    size: FloatArray
    mean: FloatArray
    std: FloatArray

    @classmethod
    def from_ratings(cls, keys: IndexArray, ratings: FloatArray, key_count: int, default_mean: float) -> RatingSummary:
        """Summarize the ratings of each key in `range(key_count)`. A key without ratings gets `default_mean`."""
        counts = np.bincount(keys, minlength=key_count).astype(np.float64)
        divisors = np.maximum(counts, 1)
        means = np.where(counts > 0, sum_by_key(keys, ratings, key_count) / divisors, default_mean)
        stds = np.sqrt(sum_by_key(keys, (ratings - means.take(keys)) ** 2, key_count) / divisors)
        stds[stds < 1e-12 * np.abs(means)] = 0  # Constant ratings leave only rounding error.
        return cls(make_read_only(counts), make_read_only(means), make_read_only(stds))


class Statistics:
    """The statistics of some users or items, in the shape of the other arrays in a formula."""

    def __init__(
        self, summary: RatingSummary, gather: Callable[[Array], Array], compute_feature: Callable[[Feature], Array]
    ) -> None:
        self._summary = summary
        self._gather = gather
        self._compute_feature = compute_feature

    def of(self, feature: Feature) -> Array:
        """Evaluate a custom feature for these users or items.

        Args:
            feature: A function from the `TrainingSet` to an array with an entry, or a row, for each user or item.

        Returns:
            The entries or rows of that array for these users or items.
        """
        return self._gather(self._compute_feature(feature))

    @property
    def count(self) -> FloatArray:
        """The number of training ratings."""
        return self._gather(self._summary.size)

    @property
    def mean(self) -> FloatArray:
        """The mean of the training ratings."""
        return self._gather(self._summary.mean)

    @property
    def std(self) -> FloatArray:
        """The population standard deviation of the training ratings."""
        return self._gather(self._summary.std)
