"""Convert a run to and from the content of `run.json`.

Every stored name is written out here, so that no Python name is part of the format. The first condition's entries are
at the top level, and the others are under `further_conditions`. Values, draws and per-user sums have their own files.
"""

import math
from typing import Any

from cupcf_cli.evaluation.metrics.base import Metric, MetricKey
from cupcf_cli.evaluation.metrics.registry import get_protocol
from cupcf_cli.results.descriptions import DataInfo, FoldId, NegativesInfo, SplitInfo, TestSize
from cupcf_cli.results.records import (
    Choice,
    Condition,
    LearningCurve,
    MethodInfo,
    MetricValue,
    Run,
    SearchDomain,
    Timing,
    Trial,
)

type JsonObject = dict[str, Any]


def encode_run(run: Run) -> JsonObject:
    """Return the manifest's entries that describe `run`."""
    first_condition, *further_conditions = map(_encode_condition, run.conditions)
    return {
        "config": run.config,
        "source": run.source,
        **first_condition,
        "further_conditions": further_conditions,
        "methods": list(map(_encode_method, run.methods)),
        "plugins": run.plugins,
        "published": [
            [method, fold, key.csv_name, key.threshold, key.top_n, value, *labels]
            for method, fold, key, value, labels, _ in run.published
        ],
        "published_notes": run.published_notes,
        "published_tables": run.published_tables,
    }


def decode_run(manifest: JsonObject) -> Run:
    """Return the run that `manifest` describes, without values, draws and per-user sums."""
    return Run(
        config=manifest["config"],
        source=manifest["source"],
        conditions=list(map(_decode_condition, [manifest, *manifest["further_conditions"]])),
        methods=list(map(_decode_method, manifest["methods"])),
        plugins=manifest["plugins"],
        published=[
            MetricValue(
                method, fold, MetricKey.from_csv_row(metric, threshold, top_n), value, tuple(map(tuple, labels))
            )
            for method, fold, metric, threshold, top_n, value, *labels in manifest["published"]
        ],
        published_notes=manifest["published_notes"],
        published_tables=manifest["published_tables"],
    )


def _encode_method(method: MethodInfo) -> JsonObject:
    return {
        "label": method.label,
        "reconstruction": method.is_reconstruction,
        "sweep": method.sweep,
        "point": method.point,
        "defaults": method.defaults,
        "neighbour_rule": method.neighbor_rule,
        "list_order": method.list_order,
        "spec": method.spec,
        "shared_options": dict(method.shared_options),
        "trial_count": method.trial_count,
        "min_votes": method.min_votes,
        "version": method.version,
        "side_inputs": method.side_inputs,
    }


def _decode_method(entry: JsonObject) -> MethodInfo:
    return MethodInfo(
        label=entry["label"],
        is_reconstruction=entry["reconstruction"],
        sweep=entry["sweep"],
        point=entry["point"],
        defaults=entry["defaults"],
        neighbor_rule=entry["neighbour_rule"],
        list_order=entry["list_order"],
        spec=entry["spec"],
        shared_options=entry["shared_options"],
        trial_count=entry["trial_count"],
        min_votes=entry["min_votes"],
        version=entry["version"],
        side_inputs=entry.get("side_inputs", []),
    )


def _encode_condition(condition: Condition) -> JsonObject:
    return {
        "labels": dict(condition.labels),
        "data": _encode_data(condition.data),
        "split": _encode_split(condition.split),
        "protocols": condition.protocols,
        "likes": condition.thresholds,
        "lengths": condition.list_lengths,
        "plugin_metrics": list(map(_encode_metric, condition.plugin_metrics)),
        "choices": list(map(_encode_choice, condition.choices)),
        "trials": [
            [method, *fold, number, options, None if math.isnan(value) else value, metric]
            for method, fold, number, options, value, metric in condition.trials
        ],
        "learning_curves": list(map(_encode_curve, condition.learning_curves)),
        "timings": [
            [timing.method, *timing.fold, timing.fit_seconds, timing.inference_seconds, timing.environment]
            for timing in condition.timings
        ],
    }


def _decode_condition(entry: JsonObject) -> Condition:
    return Condition(
        labels=frozendict(entry["labels"]),
        data=_decode_data(entry["data"]),
        split=_decode_split(entry["split"]),
        protocols=entry["protocols"],
        thresholds=tuple(entry["likes"]),
        list_lengths=tuple(entry["lengths"]),
        plugin_metrics=tuple(map(_decode_metric, entry["plugin_metrics"])),
        choices=list(map(_decode_choice, entry["choices"])),
        trials=[
            Trial(method, FoldId(seed, fold), number, options, math.nan if value is None else value, metric)
            for method, seed, fold, number, options, value, metric in entry["trials"]
        ],
        learning_curves=list(map(_decode_curve, entry["learning_curves"])),
        timings=[
            Timing(method, FoldId(seed, fold), fit_seconds, inference_seconds, environment)
            for method, seed, fold, fit_seconds, inference_seconds, environment in entry["timings"]
        ],
    )


def _encode_metric(metric: Metric) -> JsonObject:
    return {
        "name": metric.name,
        "title": metric.title,
        "protocol": metric.protocol.name,
        "higher_is_better": metric.higher_is_better,
    }


def _decode_metric(entry: JsonObject) -> Metric:
    protocol = get_protocol(entry["protocol"])
    return Metric(entry["name"], entry["title"], protocol, higher_is_better=entry["higher_is_better"], is_plugin=True)


def _encode_data(data: DataInfo) -> JsonObject:
    return {
        "name": data.name,
        "fingerprint": data.fingerprint,
        "users": data.user_count,
        "items": data.item_count,
        "ratings": data.rating_count,
        "scale": data.scale,
        "step": data.step,
        "implicit": data.is_implicit,
        "core_of": data.core_of,
        "side_fingerprints": dict(data.side_fingerprints),
    }


def _decode_data(entry: JsonObject) -> DataInfo:
    return DataInfo(
        name=entry["name"],
        fingerprint=entry["fingerprint"],
        user_count=entry["users"],
        item_count=entry["items"],
        rating_count=entry["ratings"],
        scale=tuple(entry["scale"]),
        step=entry["step"],
        is_implicit=entry["implicit"],
        core_of=entry["core_of"],
        side_fingerprints=frozendict(entry.get("side_fingerprints", {})),
    )


def _encode_split(split: SplitInfo) -> JsonObject:
    size = split.test_size
    negatives = split.negatives
    return {
        "description": split.description,
        "folds": [fold.number for fold in split.folds],
        "fold_seeds": [fold.seed for fold in split.folds],
        "fold_fingerprints": list(split.folds.values()),
        "fingerprint": split.fingerprint,
        "validation": split.validation_rule,
        "tested": size and {"users": size.user_count, "pairs": size.pair_count},
        "negatives": negatives and {"description": negatives.description, "id": negatives.identifier},
        "retests": split.retest_rate,
    }


def _decode_split(entry: JsonObject) -> SplitInfo:
    size = entry["tested"]
    negatives = entry["negatives"]
    folds = map(FoldId, entry["fold_seeds"], entry["folds"], strict=True)
    return SplitInfo(
        description=entry["description"],
        folds=dict(zip(folds, entry["fold_fingerprints"], strict=True)),
        fingerprint=entry["fingerprint"],
        validation_rule=entry["validation"],
        test_size=size and TestSize(size["users"], size["pairs"]),
        negatives=negatives and NegativesInfo(negatives["description"], negatives["id"]),
        retest_rate=entry["retests"],
    )


def _encode_choice(choice: Choice) -> JsonObject:
    return {
        "method": choice.method,
        "seed": choice.fold.seed,
        "fold": choice.fold.number,
        "chosen": choice.chosen,
        "at_edge": choice.at_edge,
        "search_space": [
            {"name": domain.name, "values": domain.values, "range": domain.is_range, "log": domain.is_logarithmic}
            for domain in choice.search_space
        ],
    }


def _decode_choice(entry: JsonObject) -> Choice:
    search_space = tuple(
        SearchDomain(domain["name"], tuple(domain["values"]), domain["range"], domain["log"])
        for domain in entry["search_space"]
    )
    return Choice(
        entry["method"], FoldId(entry["seed"], entry["fold"]), entry["chosen"], entry["at_edge"], search_space
    )


def _encode_curve(curve: LearningCurve) -> JsonObject:
    return {
        "method": curve.method,
        "seed": curve.fold.seed,
        "fold": curve.fold.number,
        "member": curve.member,
        "metric": curve.metric,
        "values": {str(epoch): None if math.isnan(value) else value for epoch, value in curve.values.items()},
        "best_epoch": curve.best_epoch,
        "max_epochs": curve.max_epochs,
        "early_stopping_epochs": curve.early_stopping_epochs,
        "validation_interval": curve.validation_interval,
    }


def _decode_curve(entry: JsonObject) -> LearningCurve:
    return LearningCurve(
        method=entry["method"],
        fold=FoldId(entry["seed"], entry["fold"]),
        member=entry["member"],
        metric=entry["metric"],
        values={int(epoch): math.nan if value is None else value for epoch, value in entry["values"].items()},
        best_epoch=entry["best_epoch"],
        max_epochs=entry["max_epochs"],
        early_stopping_epochs=entry["early_stopping_epochs"],
        validation_interval=entry["validation_interval"],
    )
