"""`@metric`: a user-defined metric, with a value for each user."""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
lazy from scipy import sparse

from cupcf_cli.config.declarations import Declaration, create_decorator
from cupcf_cli.errors import PluginError
from cupcf_cli.evaluation.metrics.base import Metric, MetricFunction, PerUserRatio
from cupcf_cli.evaluation.metrics.catalogue import CATALOGUE, TopNLists
from cupcf_cli.evaluation.metrics.rating_errors import ERRORS, PAIR_COUNT, PairErrors
from cupcf_cli.evaluation.metrics.registry import normalize_metric_name
from cupcf_cli.kernels.arrays import encode_pairs, find_sorted
from cupcf_cli.kernels.types import Array, FloatArray
from cupcf_cli.text.escaping import sanitize_label
from cupcf_cli.text.formatting import quote_value

_PROTOCOLS_BY_INPUT = {"lists": CATALOGUE, "ratings": ERRORS}
MAX_MAGNITUDE = 1e100
"""The significance test squares the values, which must not overflow."""


class UserLists:
    """The argument of a metric over lists; see docs/plugins.md. Its arrays are copies, with a row for each user."""

    def __init__(self, lists: TopNLists) -> None:
        self._test = lists.test
        self.train = lists.train
        self.top_n = lists.top_n
        self.users = lists.test.users.astype(np.int64)
        self.items = np.where(lists.valid_mask, lists.items, lists.train.n_items - 1).astype(np.int64)
        self.is_listed = lists.valid_mask.copy()
        self.is_hit = lists.is_hit.copy()
        self.relevant_counts = lists.relevant_counts.astype(np.int64)

    @cached_property
    def ratings(self) -> FloatArray:
        """The test rating of each entry of `items`, or NaN."""
        test_pairs = encode_pairs(self._test.pair_users, self._test.queries.items)
        positions, is_rated = find_sorted(test_pairs, encode_pairs(self.users[:, None], self.items))
        return np.where(is_rated & self.is_listed, self._test.ratings.take(positions, mode="clip"), np.nan)

    @cached_property
    def test_matrix(self) -> Any:
        """All test ratings, as a SciPy CSR array with a column for each item."""
        queries = self._test.queries
        shape = len(self.users), self.train.n_items
        return sparse.csr_array((self._test.ratings, queries.items, queries.indptr), shape, copy=True)

    @cached_property
    def history_matrix(self) -> Any:
        """The ratings that the lists were computed from, in the same form. Held-out users have none in `train`."""
        return sparse.csr_array(self._test.histories.matrix[self.users])


class UserPredictions:
    """The argument of a metric over ratings; see docs/plugins.md. Its arrays are copies."""

    def __init__(self, pairs: PairErrors) -> None:
        self._test = pairs.test
        self.train = pairs.test.train
        self.users = pairs.test.users.astype(np.int64)
        self.rows = pairs.test.pair_user_positions.astype(np.int64)
        self.items = pairs.test.queries.items.astype(np.int64)
        self.ratings = pairs.test.ratings.copy()
        self.predictions = pairs.predictions.copy()
        self.is_covered = pairs.is_covered.copy()

    def sum_by_user(self, values: Array) -> FloatArray:
        """Sum `values`, which has an entry for each test pair, over each user's pairs."""
        return np.bincount(self.rows, values, len(self.users))

    def mean_by_user(self, values: Array) -> FloatArray:
        """Average `values`, which has an entry for each test pair, over each user's pairs."""
        return np.asarray(self.sum_by_user(values) / np.diff(self._test.queries.indptr))


@dataclass(frozen=True, kw_only=True)
class MetricDeclaration(Declaration):
    """A function under `@metric`."""

    kind = "metric"
    metric: Metric

    @property
    def registry_key(self) -> tuple[str, str]:
        return self.kind, normalize_metric_name(self.name)

    def compute_ratio(self, metric_input: TopNLists | PairErrors) -> PerUserRatio:
        """Call the function, and validate its result. Each user whose value is not NaN has the same weight."""
        argument = UserLists(metric_input) if isinstance(metric_input, TopNLists) else UserPredictions(metric_input)
        with np.errstate(divide="ignore", invalid="ignore"):  # 0 / 0 is the usual way to omit a user.
            result = self.call(argument)
        try:
            values = np.asarray(result, np.float64)
        except TypeError, ValueError:
            values = None
        user_count = len(metric_input.test.users)
        if values is None or values.shape != (user_count,):
            actual = f"the shape {values.shape}" if values is not None and values.ndim else quote_value(result)
            raise self.create_error(f"returned {actual}, and not one number for each of the {user_count:,} users")
        if (abs(values) > MAX_MAGNITUDE).any():
            raise self.create_error(f"returned infinity or a value beyond {MAX_MAGNITUDE:g}. Return NaN to omit a user")
        is_included = ~np.isnan(values)
        return PerUserRatio(np.where(is_included, values, 0.0), is_included.astype(np.int32))


def metric[Function: Callable[..., Any]](
    name: str, *, over: Literal["lists", "ratings"] = "lists", higher_is_better: bool = True, title: str = ""
) -> Callable[[Function], Function]:
    """Declare a function as a metric. It returns one value for each test user, or NaN to omit that user from the mean.

    A call has the metric only if its `plugins` has the function or its file.

    Args:
        name: Its name in `metric`, `tune` and `metrics.csv`.
        over: `"lists"` to be given the Top-N lists from the catalogue, or `"ratings"` for the predicted ratings.
        higher_is_better: The direction of rankings, tuning and checks.
        title: Its heading in tables and figures. The default is `name`.

    Returns:
        A decorator that returns the function itself.

    Example:
        >>> @metric("first_hit")
        ... def first_hit(lists):
        ...     return lists.is_hit[:, 0]
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII):
        raise PluginError('Give the metric a name of letters, digits and underscores, as in @metric("my_name").')
    if re.fullmatch(rf"{PAIR_COUNT.name}|draw_(covered|mae|rmse)", normalize_metric_name(name)):
        raise PluginError(f'@metric("{name}") has a name that results reserve. Choose another.')
    if over not in _PROTOCOLS_BY_INPUT:
        raise PluginError(f'@metric("{name}") has over={over!r}. Use over="lists" or over="ratings".')
    title = sanitize_label(str(title or name))
    description = Metric(
        name, title, _PROTOCOLS_BY_INPUT[over], higher_is_better=bool(higher_is_better), is_plugin=True
    )
    declare = create_decorator(MetricDeclaration, name, metric=description)

    def declare_function(function: Function) -> Function:
        if not inspect.isfunction(function):
            raise PluginError(f'@metric("{name}") needs a function of one argument.')
        declare(function)
        return function

    return declare_function


def collect_plugin_metrics(declarations: Iterable[Declaration]) -> dict[Metric, MetricFunction]:
    """Return the metrics among `declarations`, with their functions."""
    return {
        declaration.metric: declaration.compute_ratio
        for declaration in declarations
        if isinstance(declaration, MetricDeclaration)
    }
