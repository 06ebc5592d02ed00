"""Find differences in data, folds or protocol that make two runs' values incomparable."""

from collections.abc import Mapping
from typing import Any

from cupcf_cli.data.side_information import SIDE_INPUT_TITLES
from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.parsing import bind_plugin
from cupcf_cli.evaluation.metrics.registry import METRICS, normalize_metric_name
from cupcf_cli.results.descriptions import combine_fingerprints
from cupcf_cli.results.records import Condition, Run


def has_pooled_given(run: Run) -> bool:
    """Whether a run has all its values of `given` in one condition, as format 1 does."""
    return len(run.conditions) == 1 and len(run.config["given"]) > 1


def find_check_difference(
    first_run: Run, first: Condition, second_run: Run, second: Condition, allow_subset: bool
) -> str:
    """Describe why the values of `first` cannot be checked against those of `second`. Empty if they can.

    With `allow_subset`, it is enough that the folds which both conditions have are identical.
    """
    if first.data.fingerprint != second.data.fingerprint:
        sides = [f"{data.name} ({data.fingerprint[:8]})" for data in (first.data, second.data)]
        return f"their data differ, {' against '.join(sides)}"
    for key, fingerprint in first.data.side_fingerprints.items():
        if (other_fingerprint := second.data.side_fingerprints.get(key, fingerprint)) != fingerprint:
            return f"their {SIDE_INPUT_TITLES[key]} differ, {fingerprint[:8]} against {other_fingerprint[:8]}"
    if not _have_same_folds(first_run, first, second_run, second, allow_subset):
        sides = [f"{split.description} ({split.fingerprint[:8]})" for split in (first.split, second.split)]
        return f"their folds differ, {' against '.join(sides)}"
    return _compare_settings(_get_measurement_settings(first_run, first), _get_measurement_settings(second_run, second))


def find_merge_difference(first_run: Run, second_run: Run) -> str:
    """Describe why one protocol cannot describe both runs. Empty if it can.

    One run may have measured further metrics, list lengths or lower thresholds, which change no other value.
    """
    first_count = len(first_run.conditions)
    second_count = len(second_run.conditions)
    if first_count != second_count:
        return f"their numbers of conditions differ, {first_count} against {second_count}"
    for first, second in zip(first_run.conditions, second_run.conditions, strict=True):
        differences = [find_check_difference(first_run, first, second_run, second, allow_subset=False)]
        if first.split.seeds != second.split.seeds:
            differences.append(f"their seeds differ, {first.split.seeds} against {second.split.seeds}")
        if any(differences):
            return ", and ".join(filter(None, differences))
        first_settings = _get_protocol_settings(first_run, first)
        if difference := _compare_settings(first_settings, _get_protocol_settings(second_run, second)):
            return difference
    if difference := _compare_plugin_metrics(first_run, second_run):
        return difference
    first_metrics = _get_search_metrics(first_run)
    second_metrics = _get_search_metrics(second_run)
    has_default_metric = not (first_run.config["metric"] or second_run.config["metric"])
    if has_default_metric and first_metrics and second_metrics and first_metrics.isdisjoint(second_metrics):
        return f"they were tuned for different metrics, {min(first_metrics)} against {min(second_metrics)}"
    return ""


def _compare_plugin_metrics(first_run: Run, second_run: Run) -> str:
    """Describe a name that stands for one metric in `first_run`, and for another in `second_run`."""
    for metric in (*first_run.plugin_metrics, *second_run.plugin_metrics):
        key = MetricKey(normalize_metric_name(metric.name))
        meanings = {
            bind_plugin(key, run.plugin_metrics).plugin or METRICS.get(key.name) for run in (first_run, second_run)
        }
        if len(meanings - {None}) > 1:
            return f"a plug-in defines the metric '{metric.name}' differently in one of them"
    return ""


def _get_search_metrics(run: Run) -> set[str]:
    """Return the metrics that the run's budget of trials was spent on. The default depends on all of its methods."""
    tuned_labels = {method.label for method in run.methods if method.trial_count}
    return {trial.metric for condition in run.conditions for trial in condition.trials if trial.method in tuned_labels}


def _get_measurement_settings(run: Run, condition: Condition) -> dict[str, Any]:
    """Return the settings, beyond the data and folds, that the condition's values depend on."""
    settings = {"refit": run.config.get("refit", True), "implicit": condition.data.is_implicit}
    settings["allow_repeats"] = run.get_settings(condition).get("allow_repeats", False)
    if not condition.data.is_implicit:
        settings["scale"] = list(condition.data.scale)
    if "test-items" in condition.protocols:
        settings["rounding"] = run.config["rounding"]
    if condition.split.negatives:
        settings["negatives"] = condition.split.negatives.identifier
    return settings


def _get_protocol_settings(run: Run, condition: Condition) -> dict[str, Any]:
    """Return the further settings that `protocol.tex` states once for all methods."""
    config = run.get_settings(condition)
    settings = {name: config.get(name) for name in ("split", "positive", "core", "rounding")}
    settings["where"] = sorted(config.get("where") or ())
    if condition.data.core_of:
        settings["core_of"] = condition.data.core_of
    return settings | {
        "negatives": "set" if config.get("negatives") else "unset",
        "like": condition.thresholds[-1],  # Methods are tuned and ranked at the highest threshold.
        "folds": [fold.number for fold in condition.split.folds],
    }


def _compare_settings(first: Mapping[str, Any], second: Mapping[str, Any]) -> str:
    """Describe each setting that both mappings have with different values."""
    return ", and ".join(
        f"their setting '{name}' differs, {value} against {second[name]}"
        for name, value in first.items()
        if value != second.get(name, value)
    )


def _have_same_folds(first_run: Run, first: Condition, second_run: Run, second: Condition, allow_subset: bool) -> bool:
    if first.split.fingerprint == second.split.fingerprint:
        return True
    first_folds = {fold: fingerprint for fold, fingerprint in first.split.folds.items() if fingerprint}
    second_folds = {fold: fingerprint for fold, fingerprint in second.split.folds.items() if fingerprint}
    if first_folds and second_folds:
        first_fingerprints = set(first_folds.values())
        second_fingerprints = set(second_folds.values())
        if not allow_subset:
            return first_fingerprints == second_fingerprints
        shared_folds_match = all(first_folds[fold] == second_folds[fold] for fold in first_folds.keys() & second_folds)
        return shared_folds_match and not first_fingerprints.isdisjoint(second_fingerprints)
    if not allow_subset:
        return False

    # Format 1 has one fingerprint for all its folds.
    known_folds = first_folds or second_folds
    old_split = second.split if first_folds else first.split
    if known_folds.keys() >= set(old_split.folds):
        return combine_fingerprints(known_folds[fold] for fold in old_split.folds) == old_split.fingerprint
    is_single_fold = bool(first_run.config["only_fold"]) != bool(second_run.config["only_fold"])
    has_same_split = all(first_run.config[key] == second_run.config[key] for key in ("split", "folds", "seed", "given"))
    return is_single_fold and has_same_split and first.train_fraction == second.train_fraction
