"""Metrics and evaluation protocols.

A metric returns a numerator and a denominator for each user, which are also the input of the significance test.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from cupcf_cli.evaluation.method_output import MethodOutput, OutputKind
from cupcf_cli.evaluation.metrics.groups import ActivityRange, Group, parse_group
from cupcf_cli.evaluation.test_set import TestSet
from cupcf_cli.kernels.types import Array, BoolArray

type MetricFunction = Callable[[Any], PerUserRatio | float]
type MetricResults = dict[MetricKey, PerUserRatio | float]


class PerUserRatio(NamedTuple):
    """Each test user's contribution to a metric, whose value is Σ numerators / Σ denominators."""

    numerators: Array
    denominators: Array


class MetricKey(NamedTuple):
    """A metric at one relevance threshold and list length.

    Attributes:
        group: The users or items that it is restricted to.
        plugin: Its description, if a plug-in defines it. It is then never equal to a built-in's key of the same name.
    """

    name: str
    threshold: float | None = None
    top_n: int | None = None
    group: Group | None = None
    plugin: Metric | None = None

    @property
    def csv_name(self) -> str:
        """The value of the CSV column `metric`."""
        return f"{self.name}[{self.group}]" if self.group else self.name

    @classmethod
    def from_csv_row(cls, csv_name: str, threshold: float | None, top_n: int | None) -> Self:
        """Create the key of a row of `metrics.csv`."""
        name, _, group_text = csv_name.removesuffix("]").partition("[")
        group = parse_group(group_text)
        return cls(name if group else csv_name, threshold, top_n, group)


@dataclass(frozen=True)
class MetricConfig:
    """The settings that metrics depend on.

    Attributes:
        thresholds: The relevance thresholds. Implicit feedback has the single threshold None.
        step: Predictions are rounded to a multiple of this before they are compared with a threshold.
        plugins: The plug-ins' metrics. The `repr`, which `resume` hashes, omits them, since it would have addresses.
        named_keys: The metrics of the setting `metric`.
        uses_exact_activity: Whether each distinct activity is a separate range.
    """

    thresholds: tuple[float | None, ...]
    list_lengths: tuple[int, ...]
    step: float | None = None
    _: KW_ONLY
    plugins: Mapping[Metric, MetricFunction] = field(default=frozendict(), repr=False)
    named_keys: tuple[MetricKey, ...] = ()
    by_profile: bool = False
    by_popularity: bool = False
    uses_exact_activity: bool = False


@dataclass(frozen=True)
class Metric:
    """The description of a metric. It has no code, so a stored run can describe a plug-in's metric.

    Attributes:
        uses_threshold: Whether it depends on the test pairs, and so, for lists, on the relevance threshold.
        takes_square_root: Whether the value is the square root of the ratio.
        is_per_user: Whether its function returns a `PerUserRatio`, and not a float.
        is_shown_by_default: Whether tables of its protocol have it even if the setting `metric` does not name it.
        needs_item_features: Whether it reads the item features. It is then computed only if `metric` names it.
    """

    name: str
    title: str = field(compare=False)
    protocol: EvaluationProtocol
    _: KW_ONLY
    higher_is_better: bool = True
    uses_threshold: bool = True
    takes_square_root: bool = False
    is_per_user: bool = True
    is_shown_by_default: bool = True
    needs_item_features: bool = False
    is_plugin: bool = False

    def create_key(self, threshold: float | None = None, top_n: int | None = None) -> MetricKey:
        """Create its key over all users and items."""
        plugin = self if self.is_plugin else None
        return MetricKey(self.name, threshold if self.uses_threshold else None, top_n, plugin=plugin)

    def accepts_group(self, group: Group) -> bool:
        """Whether it can be restricted to `group`. For items, it must be known to be a function of the test pairs."""
        return self.is_per_user and (isinstance(group, ActivityRange) or (self.uses_threshold and not self.is_plugin))

    def aggregate(self, result: PerUserRatio | float) -> float:
        """Aggregate a result of its function over all users. The value is NaN if the denominators sum to 0."""
        if not isinstance(result, PerUserRatio):
            return float(result)
        denominator = result.denominators.sum()
        ratio = float(result.numerators.sum() / denominator) if denominator else math.nan
        return math.sqrt(ratio) if self.takes_square_root else ratio


@dataclass(eq=False)
class EvaluationProtocol:
    """A set of metrics, and the preprocessing of a method's output that they share.

    Attributes:
        needs: The field of `MethodOutput` that it evaluates.
        iterate_inputs: Yields the metrics' input at each threshold and list length, with a key whose name is empty.
            Only the test pairs in its last argument, a mask, count.
        metrics: The built-in metrics, with their functions of one input.
    """

    name: str
    needs: OutputKind
    iterate_inputs: Callable[[MethodOutput, TestSet, MetricConfig, BoolArray], Iterator[tuple[MetricKey, Any]]] = field(
        repr=False
    )
    metrics: dict[Metric, MetricFunction] = field(default_factory=dict, repr=False)

    def metric[Function: MetricFunction](self, name: str, title: str, **flags: bool) -> Callable[[Function], Function]:
        """Return a decorator that registers a function as a metric of this protocol. `flags` are those of `Metric`."""

        def register_metric(function: Function) -> Function:
            self.metrics[Metric(name, title, self, **flags)] = function
            return function

        return register_metric

    def compute_metrics(
        self,
        output: MethodOutput,
        test: TestSet,
        config: MetricConfig,
        metrics: Mapping[Metric, MetricFunction] | None = None,
        pair_mask: BoolArray | None = None,
    ) -> MetricResults:
        """Compute `metrics`, or the built-in ones, on the pairs in `pair_mask`, or on all.

        The result is empty if `output` lacks the field `needs`.
        """
        if metrics is None:
            metrics = {metric: function for metric, function in self.metrics.items() if not metric.needs_item_features}
        if getattr(output, self.needs) is None or not metrics:
            return {}
        pair_mask = np.ones(len(test.ratings), bool) if pair_mask is None else pair_mask
        results: MetricResults = {}
        for input_key, metric_input in self.iterate_inputs(output, test, config, pair_mask):
            for metric, compute in metrics.items():
                key = metric.create_key(input_key.threshold, input_key.top_n)
                if key not in results:
                    results[key] = compute(metric_input)
        return results
