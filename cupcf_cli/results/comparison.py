"""Compare methods with a reference, at equal values of the options that their sweeps share."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cupcf_cli.config.name_hints import suggest_typo_correction
from cupcf_cli.config.suggestions import suggest_similar
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.evaluation import significance
from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.parsing import format_metric
from cupcf_cli.evaluation.metrics.registry import PROTOCOLS, get_metric
from cupcf_cli.evaluation.significance import Estimate
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.results.records import Condition, MethodInfo, Run
from cupcf_cli.text.formatting import quote_value

SECONDARY_METRICS = {
    "errors": ("mae", "rmse"),
    "test-items": ("precision", "recall", "f1"),
    "catalogue": ("catalogue_precision", "catalogue_recall", "ndcg"),
    "sampled": ("sampled_hit_rate", "sampled_ndcg"),
}
"""For each protocol, the metrics that are usually reported together."""


def get_secondary_keys(condition: Condition, key: MetricKey) -> list[MetricKey]:
    """Return the measured metrics that are usually reported beside `key`."""
    names = () if key.group else SECONDARY_METRICS.get(get_metric(key).protocol.name, ())
    keys = list(filter(condition.has_metric, (condition.resolve_key(name)._replace(top_n=key.top_n) for name in names)))
    return keys if key.top_n else keys + get_covered_keys(condition)


def get_covered_keys(condition: Condition) -> list[MetricKey]:
    """Return the keys of the errors over covered pairs, if they were measured."""
    return list(filter(condition.has_metric, (MetricKey(metric.name) for metric in PROTOCOLS["covered"].metrics)))


def select_reference(methods: Sequence[MethodInfo], name: str | None) -> list[MethodInfo]:
    """Return the method called `name`, or every point of the sweep of that name. By default, the first of either."""
    name = name or methods[0].group
    matches = (
        [method for method in methods if method.label == name]
        or [method for method in methods if method.group == name]
        or [method for method in methods if method.base_name == name]
    )
    if not matches:
        hint = suggest_typo_correction(name, [method.label for method in methods])
        raise ConfigError(t"The reference {quote_value(name)} is not among the methods. {hint}")
    return [method for method in matches if method.group == matches[0].group]


class LeaderboardRow(NamedTuple):
    """A method's rank by one metric. A reference has no `improvement`."""

    method: MethodInfo
    rank: int
    value: float
    reference: str
    improvement: Estimate | None


@dataclass
class Comparison:
    """A run's methods, each paired with its reference."""

    run: Run

    @cached_property
    def groups(self) -> dict[str, list[MethodInfo]]:
        """The points of each sweep. A method without a sweep is a group of one."""
        return group_by(self.run.methods, lambda method: method.group)

    @cached_property
    def swept_options(self) -> dict[str, list[str]]:
        """Each option that some sweep varies, with all its values."""
        groups = group_by([*method.point for method in self.run.methods], lambda pair: pair[0])
        return {name: sorted({pair[1] for pair in pairs}, key=_get_sort_key) for name, pairs in groups.items()}

    @cached_property
    def shared_options(self) -> list[str]:
        """The options that several sweeps vary."""
        return [name for name in self.swept_options if len(self.get_sweeping_groups(name)) > 1]

    @cached_property
    def reference(self) -> MethodInfo:
        """The run's reference. For an unnamed sweep that shares no option, in a single condition, its first point."""
        name = self.run.config["reference"]
        points = select_reference(self.run.methods, name)
        if name or self.shared_options or self.run.dimensions:
            return _select_default_point(points, {})
        return points[0]

    def get_sweeping_groups(self, option: str) -> list[str]:
        """Return the groups that vary `option`."""
        return [group for group, points in self.groups.items() if option in points[0].params]

    def select_point(self, group: str, params: Mapping[str, str] = frozendict()) -> MethodInfo | None:
        """Return a group's point at `params`, with its other options at the reference's or the default values.

        Returns None if the group varies one of those options, but not through that value.
        """
        points = [
            method
            for method in self.groups[group]
            if all(method.params.get(name, value) == value for name, value in params.items())
        ]
        return _select_default_point(points, self.reference.params) if points else None

    def get_primary_key(self, condition: Condition) -> MetricKey:
        """Return the metric to rank by: the configured one, else MAE if every method has it, else a list metric."""
        labels = self.run.method_labels
        if self.run.config["metric"]:
            text = self.run.config["metric"][0]
            key = condition.parse_key(text)
            for label in labels:
                if not condition.has_metric(key, label):
                    measured_metrics = dict.fromkeys(map(format_metric, condition.keys_by_method.get(label, ())))
                    hint = suggest_similar(text, measured_metrics)
                    if key.group and condition.has_metric(key._replace(group=None), label):
                        hint = (
                            t"A group needs test pairs, and the run must have been evaluated with "
                            t"{Parameter('metric', text)}. {hint}"
                        )
                    raise ConfigError(t"The run has no {text} for {quote_value(label)}. {hint}")
            return key
        for key in map(condition.resolve_key, ("mae", "ndcg", "sampled_ndcg")):
            if all(condition.has_metric(key, label) for label in labels):
                return key
        raise ConfigError(
            t"The methods have no metric in common. Run them all with {Parameter('ranking', 'catalogue')}."
        )

    def get_main_keys(self, condition: Condition) -> list[MetricKey]:
        """Return the primary metric and, if both errors and lists were measured, one metric of the other kind."""
        primary_key = self.get_primary_key(condition)
        other_names = ["mae"] if primary_key.top_n else ["ndcg", "sampled_ndcg", "f1", "precision"]
        other_keys = list(filter(condition.has_metric, map(condition.resolve_key, other_names)))
        return [primary_key, *other_keys[:1]]

    def get_references(self, condition: Condition, key: MetricKey) -> dict[str, str]:
        """Return the reference of each method with a metric. If the run's lacks it, the first that has it serves."""
        methods = [method for method in self.run.methods if condition.has_metric(key, method.label)]
        if not condition.has_metric(key, self.reference.label):
            return {method.label: methods[0].label for method in methods}
        references = {}
        for method in methods:
            params = {name: value for name, value in method.params.items() if name in self.shared_options}
            references[method.label] = (self.select_point(self.reference.group, params) or self.reference).label
        return references

    def rank_methods(self, condition: Condition, key: MetricKey) -> list[LeaderboardRow]:
        """Return the methods that have a metric, best first."""
        references = self.get_references(condition, key)
        improvements = compute_corrected_improvements(condition, key, references)
        means = {label: condition.get_mean(label, key) for label in references}
        sign = -1 if get_metric(key).higher_is_better else 1
        methods = [method for method in self.run.methods if method.label in references]
        methods.sort(key=lambda method: math.inf if math.isnan(means[method.label]) else sign * means[method.label])
        return [
            LeaderboardRow(method, rank, means[method.label], references[method.label], improvements.get(method.label))
            for rank, method in enumerate(methods, 1)
        ]


def compute_improvement(
    condition: Condition, key: MetricKey, label: str, reference: str, reference_condition: Condition | None = None
) -> Estimate:
    """Compute a method's relative improvement over `reference`. Without per-user sums it is untested.

    `reference_condition` holds the reference's results if they come from another run. It must have the same folds
    and users as `condition`.
    """
    reference_condition = reference_condition or condition
    metric = get_metric(key)
    sums = condition.user_sums.get((label, key))
    reference_sums = reference_condition.user_sums.get((reference, key))
    if sums is not None and reference_sums is not None:
        values = condition.get_fit_values(label, key)
        reference_values = reference_condition.get_fit_values(reference, key)
        fit_variance = significance.estimate_fit_variance(metric, values, reference_values, condition.split.retest_rate)
        return significance.estimate_improvement(metric, sums, reference_sums, fit_variance)
    mean = np.array(condition.get_mean(label, key))
    reference_mean = np.array(reference_condition.get_mean(reference, key))
    value = float(significance.compute_improvement_percent(metric, mean, reference_mean))
    return Estimate(value if math.isfinite(value) else math.nan)


def compute_corrected_improvements(
    condition: Condition, key: MetricKey, references: Mapping[str, str]
) -> dict[str, Estimate]:
    """Compute each method's improvement over its reference. The tests against one reference are Holm-corrected."""
    improvements: dict[str, Estimate] = {}
    for reference, labels in group_by(references, references.__getitem__).items():
        estimates = {
            label: compute_improvement(condition, key, label, reference) for label in labels if label != reference
        }
        improvements |= significance.apply_holm_correction(estimates)
    return improvements


def _select_default_point(points: list[MethodInfo], preferred_params: Mapping[str, str]) -> MethodInfo:
    """Take each option's preferred value, else the method's default, else the median. Never the best-scoring one."""
    for name in points[0].params:
        values = sorted({method.params[name] for method in points}, key=_get_sort_key)
        default_values = [method.params[name] for method in points if name in method.defaults]
        if preferred_params.get(name) in values:
            value = preferred_params[name]
        else:
            value = default_values[0] if default_values else values[len(values) // 2]
        points = [method for method in points if method.params[name] == value]
    return points[0]


def _get_sort_key(value: str) -> tuple[float, str]:
    """Order numbers by size, and words after them."""
    try:
        return float(value), value
    except ValueError:
        return math.inf, value
