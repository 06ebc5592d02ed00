"""A paper's main table: methods × metrics, on one data set or several."""

from collections.abc import Sequence

from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.reporting import captions
from cupcf_cli.reporting.captions import format_metric_title, join_with_and
from cupcf_cli.reporting.condition_tables import ConditionTables
from cupcf_cli.reporting.notes import build_notes
from cupcf_cli.reporting.pivot import Pivot, PivotColumn
from cupcf_cli.reporting.study import Study
from cupcf_cli.reporting.table import Table
from cupcf_cli.results.comparison import get_covered_keys, get_secondary_keys
from cupcf_cli.results.records import Condition


def build_summary_table(study: Study, by_length: bool = False) -> Table:
    """Tabulate a row for each method, and a column for each data set, metric and, with `by_length`, list length."""
    run = study.summary_run
    conditions = study.main_conditions
    builders = [ConditionTables(run, condition, for_paper=True) for condition in conditions]
    columns = [*builder.create_pivot(_select_keys(study, builder.condition, by_length)).columns for builder in builders]
    cells = Pivot(run.method_labels, columns).build_cells()
    rows = [(captions.format_method(method), *cells[method.label]) for method in run.methods]

    headings = [("", "Method")]
    flat_headings = ["Method"]
    for column in columns:
        key = column.key
        data_name = column.condition.data.name if len(conditions) > 1 else ""
        if by_length and key.top_n:
            group = ": ".join(filter(None, [data_name, format_metric_title(key._replace(top_n=None))]))
            headings.append((group, f"@{key.top_n}"))
            flat_headings.append(f"{group}@{key.top_n}")
        else:
            headings.append((data_name, format_metric_title(key)))
            flat_headings.append(f"{data_name} {format_metric_title(key)}".strip())

    keys = list(dict.fromkeys(column.key for column in columns))
    marks_notes = dict.fromkeys(note for builder in builders for note in builder.build_marks_notes(keys, conditions))
    notes = [*marks_notes, *build_notes(run, run.methods, conditions, keys, shows_sweeps=not study.needs_summary)]
    if by_length:
        subject = f"{join_with_and(format_metric_title(key._replace(top_n=None)) for key in keys)} by list length"
    else:
        subject = join_with_and(map(format_metric_title, keys))
    return Table(
        f"{subject}{_format_thresholds(columns)}: {captions.describe_conditions(*conditions)}",
        flat_headings,
        [[list(column) for column in zip(*rows, strict=True)]],
        notes,
        headings=headings if any(group for group, _ in headings) else (),
    )


def has_further_lengths(study: Study) -> bool:
    """Whether the main table omits list lengths that were measured."""
    return any(
        _select_keys(study, condition, by_length=True) != _select_keys(study, condition, by_length=False)
        for condition in study.main_conditions
    )


def _select_keys(study: Study, condition: Condition, by_length: bool) -> list[MetricKey]:
    """Return the configured metrics, if there are several, and otherwise those that papers usually report."""
    main_keys = study.comparison.get_main_keys(condition)  # This also rejects a first metric that a method lacks.
    metrics = study.run.config["metric"] or ()
    if len(metrics) > 1:
        keys = [*map(condition.parse_key, metrics), *get_covered_keys(condition)]
    else:
        keys = [*(key, *get_secondary_keys(condition, key)) for key in main_keys]
    if by_length:
        keys = [key._replace(top_n=top_n) if key.top_n else key for key in keys for top_n in condition.list_lengths]
    return list(filter(condition.has_metric, dict.fromkeys(keys)))


def _format_thresholds(columns: Sequence[PivotColumn]) -> str:
    thresholds = {
        column.condition.data.name: column.key.threshold for column in columns if column.key.threshold is not None
    }
    if len(set(thresholds.values())) > 1:
        return f", T = {join_with_and(f'{threshold:g} on {name}' for name, threshold in thresholds.items())}"
    return captions.format_threshold(next(iter(thresholds.values()), None))
