"""Check a run against published values or an earlier run."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple
lazy from difflib import get_close_matches

from cupcf_cli.config.check_criteria import CheckCriteria
from cupcf_cli.errors import DataError
from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.parsing import format_metric, parse_metric
from cupcf_cli.evaluation.metrics.registry import get_metric
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.results.records import MetricValue, Run, compute_mean
from cupcf_cli.results.value_tables import average_folds
from cupcf_cli.text.formatting import format_count, quote_value

MAX_LISTED_NAMES = 6


class Check(NamedTuple):
    """An expected value, and the run's. `p_value` is NaN if the difference was not tested."""

    expected: MetricValue
    actual: float
    status: Literal["ok", "differs", "missing"]
    p_value: float = math.nan


def get_checkable_values(run: Run) -> list[MetricValue]:
    """Return the run's values, and then its draws', as the metrics `draw_mae` and so on with the draw as the fold."""
    values = []
    draw_values = []
    for condition in run.conditions:
        labels = run.get_label_filter(condition)
        values += [
            MetricValue(record.method, record.fold, record.key, record.value, labels, record.seed)
            for record in run.sort_values(condition)
        ]
        draw_values += [
            MetricValue(draw.method, draw.number, MetricKey(f"draw_{name}"), float(value), labels)
            for draw in condition.draws
            for name, value in (("covered", draw.covered_count), ("mae", draw.mae), ("rmse", draw.rmse))
        ]
    return values + draw_values


def filter_by_metrics(run: Run, expected_values: Sequence[MetricValue]) -> list[MetricValue]:
    """Return the expected values of the run's setting `metric`. A metric without @N stands for every list length."""
    keys = dict.fromkeys(record.key for record in expected_values if not math.isnan(record.value))
    selected_keys: set[MetricKey] = set()
    for text in run.config["metric"]:
        named_keys = {
            parse_metric(text, implicit=condition.data.is_implicit, plugins=run.plugin_metrics)
            for condition in run.conditions
        }
        matches = {
            key
            for key in keys
            if named_keys & {key._replace(threshold=None, top_n=top_n) for top_n in (key.top_n, None)}
        }
        if not matches:
            raise DataError(f"No expected value is of {text}. They are of {join_names(map(format_metric, keys))}.")
        selected_keys |= matches
    return [record for record in expected_values if record.key in selected_keys]


def check_values(run: Run, expected_values: Sequence[MetricValue], criteria: CheckCriteria) -> list[Check]:
    """Compare each expected value with the run's for the same fold and seed, or with the mean if it names none."""
    if all(math.isnan(record.value) for record in expected_values):
        raise DataError("There are no values to compare with.")
    actual_values = group_by(get_checkable_values(run), lambda record: (record.method, record.key))
    conditions = {run.get_label_filter(condition): condition for condition in run.conditions}
    checks = []
    for expected in average_folds(expected_values) if criteria.means else expected_values:
        matches = [
            record
            for record in actual_values.get((expected.method, expected.key), [])
            if expected.fold in (None, record.fold)
            and (record.seed is None or expected.seed in (None, record.seed))
            and conditions[record.label_filter].matches(expected.label_filter)
        ]
        condition_count = len({record.label_filter for record in matches})
        if condition_count > 1 and run.dimensions != ["given"]:
            raise DataError(
                f"The run has {expected.key.csv_name} of {quote_value(expected.method)} under "
                f"{format_count(condition_count, 'condition')}. "
                f"Say which with the column {' and '.join(run.dimensions)}."
            )
        actual = compute_mean(record.value for record in matches)
        if math.isnan(actual):
            checks.append(Check(expected, actual, "ok" if matches and math.isnan(expected.value) else "missing"))
        else:
            is_close = criteria.tolerance.accepts_value(actual, expected.value)
            is_ok = is_close or (criteria.no_worse and _is_better(actual, expected))
            checks.append(Check(expected, actual, "ok" if is_ok else "differs"))
    return checks


def explain_missing_values(run: Run, checks: Sequence[Check]) -> list[str]:
    """Return each reason for the status `missing` once."""
    missing_values = [check.expected for check in checks if check.status == "missing"]
    missing_by_method = group_by(missing_values, lambda record: record.method)
    notes = [_describe_unknown_label(run, label) for label in missing_by_method if label not in run.method_labels]
    measured_metrics = {(record.method, record.key) for record in get_checkable_values(run)}
    for label in run.method_labels:
        keys = [record.key for record in missing_by_method.get(label, ())]
        if absent_names := [_format_with_threshold(key) for key in keys if (label, key) not in measured_metrics]:
            measured_keys = [*condition.keys_by_method.get(label, ()) for condition in run.conditions]
            hint = _suggest_nearest(absent_names[0], list(map(_format_with_threshold, measured_keys)))
            notes.append(f"The run has no {join_names(absent_names)} for {quote_value(label)}. {hint}")
        if undefined_names := [format_metric(key) for key in keys if (label, key) in measured_metrics]:
            notes.append(
                f"{join_names(undefined_names)} of {quote_value(label)}: "
                "the run lacks that fold, seed or condition, or a value."
            )
    return notes


def explain_unmatched_published(run: Run) -> list[str]:
    """Return a warning if published values cannot be shown, because the run lacks their method."""
    unknown_labels = [quote_value(record.method) for record in run.published if record.method not in run.method_labels]
    if not unknown_labels:
        return []
    labels = join_names(map(quote_value, run.method_labels))
    return [f"The published values of {join_names(unknown_labels)} are not shown: the run's labels are {labels}."]


def _is_better(actual: float, expected: MetricValue) -> bool:
    key = expected.key
    name = key.name.removeprefix("draw_")
    if name == "pairs":  # The size of the test set is neither good nor bad.
        return False
    higher_is_better = key.name == "draw_covered" or get_metric(key._replace(name=name)).higher_is_better
    return actual > expected.value if higher_is_better else actual < expected.value


def _describe_unknown_label(run: Run, label: str) -> str:
    namesakes = [known for known in run.method_labels if known.partition(":")[0] == label.partition(":")[0]]
    hint = _suggest_nearest(label, namesakes or run.method_labels)
    return f"The run has no method labelled {quote_value(label)}. {hint}"


def _suggest_nearest(name: str, known_names: Sequence[str]) -> str:
    matches = get_close_matches(name, known_names, n=1, cutoff=0)
    return f"The nearest is {quote_value(matches[0])}." if matches else ""


def _format_with_threshold(key: MetricKey) -> str:
    return format_metric(key) + ("" if key.threshold is None else f" at T = {key.threshold:g}")


def join_names(names: Iterable[str]) -> str:
    """List the first distinct names, and count the others."""
    distinct_names = list(dict.fromkeys(names))
    text = ", ".join(distinct_names[:MAX_LISTED_NAMES])
    omitted_count = len(distinct_names) - MAX_LISTED_NAMES
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text
