"""Read tables of expected or published values, in the layout of `metrics.csv`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cupcf_cli.errors import DataError
from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.results.records import MetricValue, compute_mean
from cupcf_cli.text.formatting import quote_value
from cupcf_cli.text.labels import normalize_label_value
lazy from cupcf_cli.data.readers.named_columns import read_named_columns

DEFAULT_LABEL_NAMES = ("data", "given", "train_share")
"""The columns that are read as labels even when the run is not known."""


class Published(NamedTuple):
    """A paper's values, as means over its folds.

    Attributes:
        tables: For each value, the name of the paper's table, or an empty string.
        notes: The lines above the file's header.
    """

    values: list[MetricValue]
    tables: list[str]
    notes: list[str]


def read_published(path: Path) -> Published:
    """Read a table's defined means, each with its entry in the column `table`."""
    rows, notes = _read_rows(path, "utf-8", DEFAULT_LABEL_NAMES)
    table_names = {_get_mean_key(record): name for record, name in rows if name}
    means = [record for record in average_folds([record for record, _ in rows]) if not math.isnan(record.value)]
    return Published(means, [table_names.get(_get_mean_key(record), "") for record in means], notes)


def read_values(
    path: Path, encoding: str = "utf-8", label_names: Sequence[str] = DEFAULT_LABEL_NAMES
) -> tuple[list[MetricValue], list[str]]:
    """Read a table's distinct rows, and the lines above its header."""
    rows, notes = _read_rows(path, encoding, label_names)
    return [record for record, _ in rows], notes


def average_folds(values: Sequence[MetricValue]) -> list[MetricValue]:
    """Average `values` over folds and seeds."""
    return [
        mean_key._replace(value=compute_mean(record.value for record in records))
        for mean_key, records in group_by(values, _get_mean_key).items()
    ]


def _get_mean_key(record: MetricValue) -> MetricValue:
    return record._replace(fold=None, seed=None, value=0)


def _read_rows(
    path: Path, encoding: str, label_names: Sequence[str]
) -> tuple[list[tuple[MetricValue, str]], list[str]]:
    optional_names = ("fold", "threshold", "top_n", *label_names, "seed", "table")
    table = read_named_columns(path, encoding, ("method", "metric", "value"), optional_names)

    def read_integers(name: str) -> list[int | None]:
        return [None if math.isnan(number) else int(number) for number in table.parse_numbers(name, integer=True)]

    folds = read_integers("fold")
    list_lengths = read_integers("top_n")
    seeds = read_integers("seed")
    thresholds = [None if math.isnan(number) else float(number) for number in table.parse_numbers("threshold")]
    keys = map(MetricKey.from_csv_row, map(str.lower, table.get_texts("metric")), thresholds, list_lengths, strict=True)
    label_columns = {name: table.get_texts(name, required=False) for name in label_names if name in table}
    label_filters = [
        tuple(
            (name, normalize_label_value(name, cells[index])) for name, cells in label_columns.items() if cells[index]
        )
        for index in range(len(folds))
    ]
    table_names = table.get_texts("table", required=False) if "table" in table else [""] * len(folds)
    methods = table.get_texts("method")
    values = table.parse_numbers("value").tolist()

    rows: dict[MetricValue, tuple[MetricValue, str]] = {}
    for index, record in enumerate(map(MetricValue, methods, folds, keys, values, label_filters, seeds, strict=True)):
        first, _ = rows.setdefault(record._replace(value=0), (record, table_names[index]))
        if first.value != record.value and not (math.isnan(first.value) and math.isnan(record.value)):
            raise DataError(
                t"{table.locate_row(index)}: {record.key.csv_name} of {quote_value(record.method)} "
                t"is {record.value:g} here and {first.value:g} above. Keep one."
            )
    if all(map(math.isnan, values)):
        raise DataError(f"{path} has no values to compare with.")
    return list(rows.values()), list(table.title_lines)
