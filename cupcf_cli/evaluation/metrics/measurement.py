"""Compute the built-in and plug-in metrics of a method's output, over everything and over groups of users or items."""

from collections.abc import Iterable
from dataclasses import replace

from cupcf_cli.evaluation.method_output import MethodOutput
from cupcf_cli.evaluation.metrics.base import (
    EvaluationProtocol,
    Metric,
    MetricConfig,
    MetricKey,
    MetricResults,
    PerUserRatio,
)
from cupcf_cli.evaluation.metrics.groups import ActivityRange, Group, PopularityGroup, list_activity_ranges
from cupcf_cli.evaluation.metrics.rating_errors import ERRORS, PAIR_COUNT
from cupcf_cli.evaluation.metrics.registry import get_metric, list_metrics
from cupcf_cli.evaluation.test_set import TestSet

DEFAULT_GROUPED_METRICS = {
    ActivityRange: ("mae", "rmse", "catalogue_recall", "ndcg", "sampled_hit_rate", "sampled_ndcg"),
    PopularityGroup: ("catalogue_recall",),
}
"""Each group adds an array of per-user sums for every metric and length, so other metrics are grouped only if named."""


def measure_output(
    output: MethodOutput, test: TestSet, protocols: Iterable[EvaluationProtocol], config: MetricConfig
) -> MetricResults:
    """Compute every metric of `protocols`, and then the grouped ones for each group that has a test pair."""
    groups = _list_groups(test, config)
    named_metrics = {*map(get_metric, config.named_keys), *config.plugins}
    results: MetricResults = {}
    for protocol in protocols:
        metrics = list_metrics(protocol, config.plugins)
        metrics = [metric for metric in metrics if metric in named_metrics or not metric.needs_item_features]
        overall_results = _compute_metrics(output, test, config, protocol, metrics)
        results |= overall_results
        for group in groups:
            grouped_metrics = [
                metric
                for metric in metrics
                if metric.accepts_group(group)
                and (metric in named_metrics or metric.name in DEFAULT_GROUPED_METRICS[type(group)])
            ]
            group_results = _compute_for_group(output, test, config, protocol, grouped_metrics, group, overall_results)
            results |= group_results
            if protocol is ERRORS and group_results:
                results[MetricKey(PAIR_COUNT.name, group=group)] = float(group.get_pair_mask(test).sum())
    return results


def measure_key(output: MethodOutput, test: TestSet, key: MetricKey, config: MetricConfig) -> float:
    """Compute the value of one resolved key. It is NaN if it is undefined, or if `output` lacks its input."""
    metric = get_metric(key)
    config = replace(config, thresholds=config.thresholds[-1:], list_lengths=(key.top_n or 1,))
    results = _compute_metrics(output, test, config, metric.protocol, [metric])
    if key.group:
        results = _compute_for_group(output, test, config, metric.protocol, [metric], key.group, results)
    return metric.aggregate(results.get(key, float("nan")))


def _list_groups(test: TestSet, config: MetricConfig) -> list[Group]:
    """List the nonempty groups. A named metric's group also turns on the standard groups of its type."""
    named_groups = [key.group for key in config.named_keys if key.group]
    named_types = set(map(type, named_groups))
    groups: list[Group] = []
    if config.by_profile or ActivityRange in named_types:
        groups += list_activity_ranges(test, config.uses_exact_activity)
    if config.by_popularity or PopularityGroup in named_types:
        groups += PopularityGroup
    return [group for group in dict.fromkeys(groups + named_groups) if group.get_pair_mask(test).any()]


def _compute_metrics(
    output: MethodOutput,
    test: TestSet,
    config: MetricConfig,
    protocol: EvaluationProtocol,
    metrics: list[Metric],
    items: PopularityGroup | None = None,
) -> MetricResults:
    functions = {**protocol.metrics, **config.plugins}
    pair_mask = items.get_pair_mask(test) if items else None
    return protocol.compute_metrics(output, test, config, {metric: functions[metric] for metric in metrics}, pair_mask)


def _compute_for_group(
    output: MethodOutput,
    test: TestSet,
    config: MetricConfig,
    protocol: EvaluationProtocol,
    metrics: list[Metric],
    group: Group,
    overall_results: MetricResults,
) -> MetricResults:
    """Compute `metrics` at the highest threshold. For a group of users, that only selects from `overall_results`."""
    if isinstance(group, PopularityGroup):
        config = replace(config, thresholds=config.thresholds[-1:])
        results = _compute_metrics(output, test, config, protocol, metrics, group)
    else:
        user_mask = group.get_user_mask(test)
        results = {
            key: PerUserRatio(ratio.numerators * user_mask, ratio.denominators * user_mask)
            for key, ratio in overall_results.items()
            if isinstance(ratio, PerUserRatio)
            and get_metric(key) in metrics
            and key.threshold in (None, config.thresholds[-1])
        }
    return {key._replace(group=group): result for key, result in results.items()}
