"""Merge saved runs that have the same data, folds and protocol."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from cupcf_cli.errors import RunFolderError
from cupcf_cli.evaluation.method_output import OutputKind
from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.registry import LIST_PROTOCOLS, PROTOCOLS, get_metric
from cupcf_cli.results.compatibility import find_merge_difference, has_pooled_given
from cupcf_cli.results.concatenation import concatenate_conditions
from cupcf_cli.results.records import Condition, MetricValue, Run
from cupcf_cli.results.renaming import rename_methods


def merge_runs(runs: dict[str, Run]) -> Run:
    """Merge runs, given by name, into the run that would have evaluated all their methods together.

    Raises:
        RunFolderError: The runs differ in data, folds or protocol.
    """
    if len(runs) == 1:
        return next(iter(runs.values()))
    if any(map(has_pooled_given, runs.values())):
        runs = {name: replace(run, conditions=[concatenate_conditions(run.conditions)]) for name, run in runs.items()}
    for (first_name, first), (second_name, second) in combinations(runs.items(), 2):
        if difference := find_merge_difference(first, second):
            raise RunFolderError(
                f"Cannot pair {first_name} with {second_name}: {difference}. "
                "Run both on the same data and folds, with the same protocol."
            )
    renamed_runs = _make_labels_unique(runs)
    config = _merge_configs([run.config for run in renamed_runs])
    published: dict[MetricValue, tuple[MetricValue, str]] = {}
    for run in renamed_runs:
        for record, table_name in zip(run.published, run.published_tables, strict=True):
            published.setdefault(record._replace(value=0), (record, table_name))
    return Run(
        config=config,
        methods=[*run.methods for run in renamed_runs],
        conditions=[
            _merge_conditions(conditions, keep_draws=bool(config["draws"]))
            for conditions in zip(*(run.conditions for run in renamed_runs), strict=True)
        ],
        published=[record for record, _ in published.values()],
        published_tables=[table_name for _, table_name in published.values()],
        published_notes=list(dict.fromkeys(note for run in renamed_runs for note in run.published_notes)),
        plugins={**run.plugins for run in renamed_runs},
    )


def _make_labels_unique(runs: dict[str, Run]) -> list[Run]:
    """Append its run's name to each label that several runs have. All points of a sweep are renamed together."""
    label_counts = Counter(label for run in runs.values() for label in run.method_labels)
    if max(label_counts.values()) == 1:
        return list(runs.values())
    renamed_runs = {}
    for name, run in runs.items():
        groups = {method.group for method in run.methods if label_counts[method.label] > 1}
        labels = groups | {method.label for method in run.methods if method.group in groups}
        renamed_runs[name] = rename_methods(run, {label: f"{label} ({name})" for label in labels})
    return _make_labels_unique(renamed_runs)  # A run that was merged before may already have one of the new labels.


def _merge_configs(configs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the first config, without the method settings and draws that the others do not share."""
    first = configs[0]
    merged = first | {"reference": None, "methods": [*config["methods"] for config in configs]}
    for name in ("options", "trials", "min_votes"):
        if any(config.get(name) != first.get(name) for config in configs):
            merged[name] = None
    if any(config[name] != first[name] for config in configs for name in ("draws", "draw_users", "draw_pairs")):
        merged["draws"] = 0
    return merged


def _merge_conditions(conditions: Sequence[Condition], keep_draws: bool) -> Condition:
    """Concatenate one condition of each run, and keep the metrics, thresholds and lengths that all measured."""
    merged = concatenate_conditions(conditions)
    shared_lengths = {*merged.list_lengths}.intersection(*(condition.list_lengths for condition in conditions))
    shared_thresholds = {*merged.thresholds}.intersection(*(condition.thresholds for condition in conditions))
    protocols = _intersect_protocols(conditions, has_lengths=bool(shared_lengths))

    def is_shared(key: MetricKey) -> bool:
        in_range = key.top_n is None or (key.top_n in shared_lengths and key.threshold in (None, *shared_thresholds))
        protocol = get_metric(key).protocol.name
        is_optional = key.group or key.plugin
        is_missing = is_optional and any(
            protocol in condition.protocols and not condition.has_metric(key) for condition in conditions
        )
        return protocol in protocols and in_range and not is_missing

    side_fingerprints = frozendict({**condition.data.side_fingerprints for condition in conditions})
    return replace(
        merged,
        data=replace(merged.data, side_fingerprints=side_fingerprints),
        protocols=protocols,
        thresholds=tuple(threshold for threshold in merged.thresholds if threshold in shared_thresholds),
        list_lengths=tuple(sorted(shared_lengths)) or merged.list_lengths,
        plugin_metrics=tuple(dict.fromkeys([*condition.plugin_metrics for condition in conditions])),
        values=[record for record in merged.values if is_shared(record.key)],
        draws=merged.draws if keep_draws else [],
        user_sums={(method, key): sums for (method, key), sums in merged.user_sums.items() if is_shared(key)},
    )


def _intersect_protocols(conditions: Sequence[Condition], has_lengths: bool) -> list[str]:
    """Return the protocols that every condition measured if it could. One with only rankers has no predictions."""
    predicting_conditions = [condition for condition in conditions if "errors" in condition.protocols]
    names = []
    for name, protocol in PROTOCOLS.items():
        eligible_conditions = predicting_conditions if protocol.needs is OutputKind.PREDICTION else conditions
        is_shared = bool(eligible_conditions) and all(name in condition.protocols for condition in eligible_conditions)
        if is_shared and (has_lengths or protocol not in LIST_PROTOCOLS):
            names.append(name)
    return names
