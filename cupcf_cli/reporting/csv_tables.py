"""The machine-readable tables, whose columns are fixed."""

import math
from collections.abc import Sequence

from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.parsing import format_metric
from cupcf_cli.reporting import captions
from cupcf_cli.reporting.notes import build_notes, describe_test_scope
from cupcf_cli.reporting.table import Cell, Row, Table
from cupcf_cli.reporting.tuning import get_boundary_options
from cupcf_cli.results.checks import Check
from cupcf_cli.results.comparison import Comparison, get_covered_keys
from cupcf_cli.results.dataset_ranks import DatasetRanks
from cupcf_cli.results.records import Condition, MetricValue, Run, sort_label_names
from cupcf_cli.splitting.base import format_label

VALUE_COLUMNS = ("method", "fold", "metric", "threshold", "top_n", "value")
ERROR_COLUMNS = ("mae", "rmse", "coverage")
IMPROVEMENT_COLUMNS = ("gain", "gain_low", "gain_high", "p_value")
RANK_COLUMNS = ("method", "average_rank", "wins", "ties", "losses", "p_value", "friedman_p_value")


class _LabelColumns:
    """The columns that identify a row's condition and, if the run has several, its seed."""

    def __init__(self, run: Run, include_seed: bool = True) -> None:
        dimensions = run.dimensions
        self._has_seed = include_seed and run.has_several_seeds
        self._cells = {
            condition: [_convert_label(condition.get_label(name)) for name in dimensions]
            for condition in run.conditions
        }
        self.names = [*dimensions, "seed"] if self._has_seed else dimensions

    def get_cells(self, condition: Condition, seed: int | None = None) -> Row:
        return [*self._cells[condition], seed] if self._has_seed else self._cells[condition]


def build_metrics_csv_table(run: Run) -> Table:
    """Tabulate every value, as `metrics.csv` does."""
    labels = _LabelColumns(run)
    rows = [
        (*_get_value_cells(record), *labels.get_cells(condition, record.seed))
        for condition in run.conditions
        for record in run.sort_values(condition)
    ]
    return Table.from_rows("", [*VALUE_COLUMNS, *labels.names], rows)


def build_draws_csv_table(run: Run) -> Table:
    """Tabulate every draw, as `draws.csv` does."""
    labels = _LabelColumns(run, include_seed=False)
    rows = [
        (draw.method, draw.number, draw.covered_count, draw.mae, draw.rmse, *labels.get_cells(condition))
        for condition in run.conditions
        for draw in condition.draws
    ]
    return Table.from_rows("", ["method", "draw", "covered", "mae", "rmse", *labels.names], rows)


def build_choices_csv_table(run: Run) -> Table:
    """Tabulate what was selected on each fold's validation split."""
    labels = _LabelColumns(run)
    rows = [
        (
            choice.method,
            choice.fold.number,
            choice.chosen,
            *labels.get_cells(condition, choice.fold.seed),
            ",".join(get_boundary_options(condition, choice)),
        )
        for condition in run.conditions
        for choice in condition.choices
    ]
    return Table.from_rows("", ["method", "fold", "chosen", *labels.names, "at_edge"], rows)


def build_trials_csv_table(run: Run) -> Table:
    """Tabulate every trial with its value on the validation split, as `trials.csv` does."""
    labels = _LabelColumns(run)
    rows = [
        (method, fold.number, number, options, value, *labels.get_cells(condition, fold.seed), metric)
        for condition in run.conditions
        for method, fold, number, options, value, metric in condition.trials
    ]
    return Table.from_rows("", ["method", "fold", "trial", "options", "value", *labels.names, "metric"], rows)


def build_learning_curves_csv_table(run: Run) -> Table:
    """Tabulate the validation value after each validated epoch, as `learning-curves.csv` does."""
    labels = _LabelColumns(run)
    rows = [
        (
            curve.method,
            curve.fold.number,
            *point,
            *labels.get_cells(condition, curve.fold.seed),
            curve.metric,
            curve.member,
        )
        for condition in run.conditions
        for curve in condition.learning_curves
        for point in curve.values.items()
    ]
    return Table.from_rows("", ["method", "fold", "epoch", "value", *labels.names, "metric", "member"], rows)


def build_timings_csv_table(run: Run) -> Table:
    """Tabulate each method's seconds on each fold, as `timings.csv` does."""
    labels = _LabelColumns(run)
    rows = [
        (method, fold.number, fit_seconds, inference_seconds, *labels.get_cells(condition, fold.seed))
        for condition in run.conditions
        for method, fold, fit_seconds, inference_seconds, _ in condition.timings
    ]
    return Table.from_rows("", ["method", "fold", "fit_seconds", "answer_seconds", *labels.names], rows)


def build_comparison_csv_table(run: Run) -> Table:
    """Rank each condition's methods. Two more columns give the metric and its value, unless it is MAE by default."""
    comparison = Comparison(run)
    labels = _LabelColumns(run, include_seed=False)
    primary_keys = {condition: comparison.get_primary_key(condition) for condition in run.conditions}
    names_metric = bool(run.config["metric"]) or any(key.name != "mae" for key in primary_keys.values())
    covered_keys = list(dict.fromkeys([*get_covered_keys(condition) for condition in run.conditions]))
    side_columns = ["side_inputs"] if any(method.side_inputs for method in run.methods) else []
    rows = [
        (
            method.label,
            rank,
            *(condition.get_mean(method.label, name) for name in ERROR_COLUMNS),
            *(improvement or [None] * len(IMPROVEMENT_COLUMNS)),
            reference,
            int(method.is_reconstruction),
            run.get_published_value(condition, method.label, MetricKey("mae")),
            *((format_metric(primary_key), value) if names_metric else ()),
            *labels.get_cells(condition),
            *(condition.get_mean(method.label, key) for key in covered_keys),
            *(" ".join(method.side_inputs) for _ in side_columns),
        )
        for condition, primary_key in primary_keys.items()
        for method, rank, value, reference, improvement in comparison.rank_methods(condition, primary_key)
    ]
    columns = ["method", "rank", *ERROR_COLUMNS, *IMPROVEMENT_COLUMNS, "reference", "reconstruction", "published_mae"]
    if names_metric:
        columns += ["metric", "value"]
    return Table.from_rows("", [*columns, *labels.names, *(key.name for key in covered_keys), *side_columns], rows)


def build_ranks_csv_table(ranks: DatasetRanks) -> Table:
    """Tabulate the comparison over data sets, as `ranks.csv` does."""
    rows: list[Row] = [
        (row.method.label, row.average_rank, *(row.outcome_counts or [None] * 3), row.p_value, ranks.friedman_p_value)
        for row in ranks.rows
    ]
    return Table.from_rows("", RANK_COLUMNS, rows)


def build_check_table(run: Run, checks: Sequence[Check], mark_reconstructions: bool = False) -> Table:
    """Tabulate each expected value beside the run's, with the p-values last if any difference was tested."""
    method_names = {method.label: captions.format_method(method) for method in run.methods if mark_reconstructions}
    label_names = sort_label_names(name for check in checks for name, _ in check.expected.label_filter)
    if len({check.expected.seed for check in checks}) > 1:
        label_names.append("seed")
    extra_names = list(label_names)
    notes = build_notes(run, run.methods, run.conditions)
    if not all(math.isnan(check.p_value) for check in checks):
        extra_names.append("p_value")
        notes.insert(0, f"p is Holm-corrected over all changed values. {describe_test_scope(run.conditions)}")
    rows = []
    for expected, actual, status, p_value in checks:
        record = expected._replace(method=method_names.get(expected.method, expected.method), value=actual)
        cells: dict[str, Cell] = {**dict(expected.label_filter), "seed": expected.seed, "p_value": p_value}
        difference = actual - expected.value
        rows.append((*_get_value_cells(record), expected.value, difference, status, *map(cells.get, extra_names)))
    title = "Check" if run.dimensions else f"Check: {captions.describe_conditions(run.conditions[0])}"
    columns = [*VALUE_COLUMNS, "expected", "difference", "status", *extra_names]
    formats = {"difference": "+.2g", "p_value": ".2g"}
    return Table.from_rows(title, columns, rows, notes, formats)


def _get_value_cells(record: MetricValue) -> Row:
    key = record.key
    threshold = None if key.threshold is None else _simplify_number(key.threshold)
    return record.method, record.fold, key.csv_name, threshold, key.top_n, record.value


def _convert_label(value: int | float | str) -> Cell:
    return _simplify_number(float(format_label(value))) if isinstance(value, float) else value


def _simplify_number(number: float) -> int | float:
    return int(number) if number.is_integer() else number
