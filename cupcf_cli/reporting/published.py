"""A paper's tables, with each published value beside the run's."""

import math
from dataclasses import replace

from cupcf_cli.evaluation.metrics.registry import get_metric
from cupcf_cli.reporting import captions
from cupcf_cli.reporting.method_notes import build_fallback_warnings
from cupcf_cli.reporting.notes import describe_protocol
from cupcf_cli.reporting.table import Row, Table
from cupcf_cli.results.records import Condition, MetricValue, Run

RELATIVE_TOLERANCE = 0.01


def is_reproduced(published: float, measured: float) -> bool:
    """Whether `measured` is within `RELATIVE_TOLERANCE` of `published`."""
    return abs(measured - published) <= RELATIVE_TOLERANCE * abs(published)


def format_verdict(published: float, measured: float) -> str:
    """Return the cell of the column Verdict."""
    return "reproduced" if is_reproduced(published, measured) else "differs"


def build_published_tables(run: Run, conditions: list[Condition]) -> dict[str, Table]:
    """Return a table for each that the published values name, and then one for the rest. The last has the notes."""
    tables = []
    for condition in conditions:
        records_by_table: dict[str, list[MetricValue]] = {}
        for record, table_name in zip(run.published, run.published_tables, strict=True):
            if condition.matches(record.label_filter) and not math.isnan(condition.get_mean(record.method, record.key)):
                records_by_table.setdefault(table_name, []).append(record)
        for table_name in sorted(records_by_table, key=lambda name: name == ""):
            tables.append(_build_table(run, condition, table_name, records_by_table[table_name]))
        if all_records := [*records for records in records_by_table.values()]:
            tables[-1] = replace(tables[-1], notes=_build_notes(run, condition, all_records))
    return {f"published-{number}": table for number, table in enumerate(tables, 1)}


def _build_table(run: Run, condition: Condition, table_name: str, records: list[MetricValue]) -> Table:
    method_names = {method.label: captions.format_method(method) for method in run.methods}
    thresholds = {record.key.threshold for record in records}
    rows: list[Row] = []
    for record in records:
        metric = captions.format_metric_title(record.key)
        if len(thresholds) > 1:
            metric += captions.format_threshold(record.key.threshold)
        measured = condition.get_mean(record.method, record.key)
        verdict = format_verdict(record.value, measured)
        rows.append((method_names[record.method], metric, measured, record.value, measured - record.value, verdict))
    title = table_name or captions.join_with_and(get_metric(record.key).title for record in records)
    if len(thresholds) == 1 and None not in thresholds:
        title += f", with the relevance threshold T = {thresholds.pop():g}"
    title += f": {captions.describe_conditions(condition)}"
    headings = ["Method", "Metric", "Reproduced", "Published", "Difference", "Verdict"]
    return Table.from_rows(title, headings, rows, (), {"Difference": "+z.4f"})


def _build_notes(run: Run, condition: Condition, records: list[MetricValue]) -> list[str]:
    labels = {record.method for record in records}
    methods = [method for method in run.methods if method.label in labels]
    keys = [record.key for record in records]
    protocols = dict.fromkeys(get_metric(key).protocol.name for key in keys)
    sentences = [
        f"A value is reproduced if the mean of the folds is within {RELATIVE_TOLERANCE:.0%} of the published one.",
        *(describe_protocol(run, [condition], protocol) for protocol in protocols),
        *run.published_notes,
    ]
    notes = [" ".join(filter(None, sentences)), *build_fallback_warnings(methods, [condition], keys)]
    return notes + captions.explain_marks(methods)
