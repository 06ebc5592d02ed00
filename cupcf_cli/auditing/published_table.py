"""Select the rows of a published table that a plan can audit, and read how many decimals they were printed with."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from cupcf_cli.auditing.evaluation import AUDITED_PROTOCOLS
from cupcf_cli.config.suggestions import suggest_similar
from cupcf_cli.errors import DataError
from cupcf_cli.evaluation.method_output import OutputKind
from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.registry import LIST_PROTOCOLS, METRICS
from cupcf_cli.experiment.planner import Plan
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.models.base import NamedMethod
from cupcf_cli.parallel.progress import Reporter
from cupcf_cli.results.records import MetricValue
from cupcf_cli.splitting.base import format_label
from cupcf_cli.text.formatting import format_count, quote_value
lazy from cupcf_cli.data.readers.named_columns import read_named_columns


def select_cells(plan: Plan, rows: Sequence[MetricValue], reporter: Reporter) -> list[MetricValue]:
    """Return the rows that match the methods, data, thresholds and protocols of `plan`, with complete metric keys."""
    methods = {named.label: named for named in plan.methods}
    fold_labels = {"given": "all"} | {name: format_label(value) for name, value in plan.folds[0].labels.items()}
    cells = []
    for row in rows:
        if row.method not in methods or any(fold_labels[name] != text for name, text in row.label_filter):
            continue
        if not math.isnan(row.value) and (key := _resolve_metric_key(row.key, methods[row.method], plan)):
            cells.append(row._replace(key=key))
    if not cells:
        labels = list(dict.fromkeys(row.method for row in rows))
        examples = ", ".join(map(quote_value, labels[:5]))
        raise DataError(t"No row of the table matches these methods and settings. Its labels include {examples}.")
    if dropped_count := len(rows) - len(cells):
        reporter.note(f"Dropped {format_count(dropped_count, 'published value')} of other methods or settings.")
    return cells


def read_resolutions(path: Path, encoding: str, cells: Sequence[MetricValue]) -> FloatArray:
    """Return the unit of each cell's last printed digit.

    Spreadsheets drop trailing zeros, so all the cells of a metric get the largest number of decimals among them.
    """
    table = read_named_columns(path, encoding, ("metric", "value"), ())
    decimal_counts: dict[str, int] = {}
    for metric, text in zip(table.get_texts("metric"), table.get_texts("value", required=False), strict=True):
        name = metric.lower().removeprefix("catalogue_")
        fraction = re.search(r"[.,]([0-9]*)", text)
        decimal_counts[name] = max(decimal_counts.get(name, 1), len(fraction[1]) if fraction else 0)
    return np.array([10.0 ** -decimal_counts[cell.key.name.removeprefix("catalogue_")] for cell in cells])


def _resolve_metric_key(key: MetricKey, named: NamedMethod, plan: Plan) -> MetricKey | None:
    """Return `key` with the name and the threshold that `plan` implies, or None if its settings exclude the key."""
    evaluation = plan.config.evaluation
    is_implicit = plan.data.dataset.implicit
    name = key.name
    if f"catalogue_{name}" in METRICS and (is_implicit or evaluation.ranking == ("catalogue",)):
        name = f"catalogue_{name}"
    if name not in METRICS or key.group or not any(METRICS[name] in protocol.metrics for protocol in AUDITED_PROTOCOLS):
        audited_names = [metric.name for protocol in AUDITED_PROTOCOLS for metric in protocol.metrics]
        raise DataError(
            t"The metric {quote_value(key.csv_name)} cannot be audited. {suggest_similar(name, audited_names)}"
        )

    metric = METRICS[name]
    can_predict = named.method.capabilities.predicts_ratings and not is_implicit
    if metric.protocol.needs is OutputKind.PREDICTION and not can_predict:
        raise DataError(t"{quote_value(named.label)} predicts no ratings here, so it has no {name}. Remove that row.")
    if metric.protocol not in LIST_PROTOCOLS:
        return MetricKey(key.name)

    if evaluation.ranking == ("none",):
        return None
    if key.threshold is not None and evaluation.like and key.threshold not in evaluation.like:
        return None
    if not key.top_n or key.top_n < 1:
        raise DataError(t"The {name} of {quote_value(named.label)} needs its list length. Add the column top_n.")
    if is_implicit or not metric.uses_threshold:
        return MetricKey(name, None, key.top_n)
    threshold = plan.metric_config.thresholds[-1] if key.threshold is None else key.threshold
    return MetricKey(name, threshold, key.top_n)
