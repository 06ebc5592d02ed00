"""The human-readable tables of one condition.

To add a table, give `ConditionTables` a method that builds it from `create_pivot` and `build_notes`, and name it in
`contents.py`. Every output format, and the float for a paper, follow from that.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cupcf_cli.evaluation.metrics.base import EvaluationProtocol, Metric, MetricKey
from cupcf_cli.evaluation.metrics.rating_errors import COVERED, ERRORS
from cupcf_cli.evaluation.metrics.registry import PROTOCOLS, get_metric, list_metrics
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.reporting import captions
from cupcf_cli.reporting.captions import format_method, format_metric_title, format_threshold, join_with_and
from cupcf_cli.reporting.method_notes import build_method_notes
from cupcf_cli.reporting.notes import SWEEP_NOTE, build_notes, describe_marks, describe_test_scope
from cupcf_cli.reporting.pivot import Pivot, PivotColumn
from cupcf_cli.reporting.table import Cell, Row, Table
from cupcf_cli.results.comparison import Comparison, get_secondary_keys
from cupcf_cli.results.records import Condition, MethodInfo, Run, compute_deviation, compute_mean

MAX_DETAILED_METHODS = 4
"""With more methods, the Top-N tables give means only. `metrics.csv` always has every fold."""
DIAGNOSTIC_METRICS = ("coverage", "filler")
"""These say how much of a result is a method's own, and not how good it is, so they are never marked."""
CANDIDATE_TITLES = {"test-items": "test items", "catalogue": "the catalogue", "sampled": "sampled items"}
LIST_HEADINGS = {
    "precision": "Test items: precision",
    "catalogue_precision": "Catalogue: precision",
    "catalogue_recall": "Recall",
    "ndcg": "nDCG",
    "catalogue_coverage": "Item coverage",
}


def list_shown_metrics(run: Run, protocol: EvaluationProtocol) -> list[Metric]:
    """List the metrics of `protocol` that its tables have: those shown by default, and those in `metric`."""
    named_metrics = {get_metric(run.conditions[0].parse_key(text)) for text in run.config["metric"] or ()}
    metrics = list_metrics(protocol, run.plugin_metrics)
    return [metric for metric in metrics if metric.is_shown_by_default or metric in named_metrics]


@dataclass
class ConditionTables:
    """Builds the tables of one condition.

    Attributes:
        for_paper: Whether to mark the best values and the significant differences, and give means only.
        show_folds: Whether tables list the single folds or seeds.
    """

    run: Run
    condition: Condition
    for_paper: bool = False
    show_folds: bool = True

    @cached_property
    def comparison(self) -> Comparison:
        """The methods, each paired with its reference."""
        return Comparison(self.run)

    @property
    def description(self) -> str:
        """The data and the split."""
        return captions.describe_conditions(self.condition)

    @property
    def list_keys(self) -> list[MetricKey]:
        """The measured metrics of `LIST_HEADINGS`, at the highest threshold and the list length nearest 10."""
        keys = map(self.condition.resolve_key, LIST_HEADINGS)
        return [key for key in keys if self.condition.has_metric(key) and not key.plugin]

    def get_methods(self, key: MetricKey) -> list[MethodInfo]:
        """Return the methods that have a metric."""
        return [method for method in self.run.methods if self.condition.has_metric(key, method.label)]

    def get_published_values(self, label: str, keys: Sequence[MetricKey]) -> list[float]:
        """Return a method's published value of each metric, or NaN."""
        return [self.run.get_published_value(self.condition, label, key) for key in keys]

    def get_published_errors(self, label: str) -> list[float]:
        """Return a method's published MAE and RMSE on covered pairs."""
        return self.get_published_values(label, [MetricKey("mae_covered"), MetricKey("rmse_covered")])

    def is_published(self, key: MetricKey) -> bool:
        """Whether every method that has a metric also has a published value of it."""
        values = (self.run.get_published_value(self.condition, method.label, key) for method in self.get_methods(key))
        return not any(map(math.isnan, values))

    def create_pivot(self, keys: Sequence[MetricKey], pool_folds: bool = False) -> Pivot:
        """Pivot methods × metrics. `pool_folds` is as in `PivotColumn`."""
        rows = {label: label for label in self.run.method_labels}
        columns = []
        for key in keys:
            references = None
            if self.for_paper and len(rows) > 1 and key.name not in DIAGNOSTIC_METRICS:
                references = self.comparison.get_references(self.condition, key) or None
            columns.append(PivotColumn(self.condition, key, rows, references, pool_folds))
        return Pivot(list(rows), columns)

    def describe_reference(self, key: MetricKey) -> str:
        """Name what a metric's improvements are relative to. It is not the run's reference if that lacks the metric."""
        references = list(dict.fromkeys(self.comparison.get_references(self.condition, key).values()))
        if len(references) == 1:
            return references[0]
        return f"{captions.format_group(self.comparison.reference, self.run.methods)} at the same options"

    def build_notes(self, *keys: MetricKey) -> list[str]:
        """Return the notes for a table or figure of these metrics: its marks, protocols, test set and methods."""
        notes = build_notes(self.run, self.run.methods, [self.condition], keys)
        return [*self.build_marks_notes(keys, [self.condition]), *notes] if self.for_paper else notes

    def build_marks_notes(self, keys: Sequence[MetricKey], conditions: Sequence[Condition]) -> list[str]:
        """Return the notes on each marked metric's reference, and on the test in all the table's `conditions`."""
        marked_keys = [key for key in keys if key.name not in DIAGNOSTIC_METRICS and len(self.get_methods(key)) > 1]
        groups = group_by(marked_keys, self.describe_reference)
        if not groups:
            return []
        clauses = [
            f"{reference} in {join_with_and(map(format_metric_title, group))}" if len(groups) > 1 else reference
            for reference, group in groups.items()
        ]
        return [describe_marks(", or ".join(clauses)), describe_test_scope(conditions)]

    def build_error_table(self) -> Table:
        """Tabulate each fold's errors."""
        metrics = [*list_shown_metrics(self.run, protocol) for protocol in (ERRORS, COVERED)]
        keys = list(filter(self.condition.has_metric, map(Metric.create_key, metrics)))
        notes = ["Errors are over all test pairs; coverage is the share that needed no fallback."]
        notes += [*self.build_notes(*keys), *self.run.published_notes]
        headings = ["Method", self._fold_heading, *map(format_metric_title, keys)]
        rows = self._iterate_fold_rows({(): keys}, self.show_folds)
        return Table.from_rows(f"Errors: {self.description}", headings, rows, notes)

    def build_top_n_table(self, protocol: str, threshold: float | None) -> Table:
        """Tabulate each fold's metrics of one Top-N protocol, by list length."""
        lengths = self.condition.list_lengths
        keys_by_stub: dict[tuple[str, ...], list[MetricKey]] = {}
        for metric in list_shown_metrics(self.run, PROTOCOLS[protocol]):
            keys = [metric.create_key(threshold, top_n) for top_n in lengths]
            if self.condition.has_metric(keys[0]):
                keys_by_stub[format_metric_title(metric.create_key()),] = keys
        rows = self._iterate_fold_rows(keys_by_stub, self.show_folds and len(self.run.methods) <= MAX_DETAILED_METHODS)
        notes = self.build_notes(*[*keys for keys in keys_by_stub.values()])
        coverages = [
            f"{method.label} {self.condition.get_mean(method.label, 'coverage'):.3f}"
            for method in self.get_methods(MetricKey("coverage"))
        ]
        if coverages and protocol == "test-items":
            notes.append(f"Coverage: {', '.join(coverages)}.")
        title = f"Top-N of {CANDIDATE_TITLES[protocol]}{format_threshold(threshold)}: {self.description}"
        headings = ["Method", self._fold_heading, "Metric", *(f"Top {top_n}" for top_n in lengths)]
        return Table.from_rows(title, headings, rows, notes)

    def build_leaderboard(self, primary_key: MetricKey) -> Table:
        """Rank the methods by a metric, with each one's relative improvement over the reference."""
        condition = self.condition
        candidate_keys = [*get_secondary_keys(condition, primary_key), primary_key, MetricKey("coverage")]
        keys = list(filter(condition.has_metric, dict.fromkeys(candidate_keys)))
        cells = self.create_pivot(keys).build_cells()
        published_keys = self._get_published_columns(primary_key, keys)
        rows = [
            (
                rank,
                format_method(method),
                *cells[method.label],
                *captions.format_improvement(improvement),
                *self.get_published_values(method.label, list(published_keys.values())),
            )
            for method, rank, _, _, improvement in self.comparison.rank_methods(condition, primary_key)
        ]
        direction = "higher" if get_metric(primary_key).higher_is_better else "lower"
        notes = [
            f"Relative improvement: how much {direction} the {format_metric_title(primary_key)} is than that of "
            f"{self.describe_reference(primary_key)}, on the same test pairs; "
            "p is Holm-corrected, the confidence intervals are not.",
            describe_test_scope([condition]),
            *self.build_notes(*keys),
        ]
        if published_keys:
            notes += self.run.published_notes
        metric_headings = [
            captions.format_coverage_title(primary_key) if key.name == "coverage" else format_metric_title(key)
            for key in keys
        ]
        headings = ["#", "Method", *metric_headings, "Improvement %", "95% CI", "p", *published_keys]
        metric_title = format_metric_title(primary_key) + format_threshold(primary_key.threshold)
        title = f"Methods by {metric_title}: {self.description}"
        return Table.from_rows(title, headings, rows, list(dict.fromkeys(notes)), {"Improvement %": "+z.2f"})

    def build_list_table(self) -> Table:
        """Tabulate both Top-N protocols side by side."""
        keys = self.list_keys
        cells = self.create_pivot(keys).build_cells()
        rows = [(format_method(method), *cells[method.label]) for method in self.run.methods]
        title = f"Top-{keys[0].top_n} lists{format_threshold(keys[0].threshold)}: {self.description}"
        headings = ["Method", *(LIST_HEADINGS[key.name] for key in keys)]
        return Table.from_rows(title, headings, rows, self.build_notes(*keys))

    def build_draw_table(self) -> Table:
        """Summarize the repetitions of the relativeness paper's experiment."""
        rows: list[Row] = []
        for method in self.run.methods:
            draw_errors = self.condition.get_draw_errors(method.label)
            if not len(draw_errors):
                continue
            covered_count = compute_mean(
                draw.covered_count for draw in self.condition.draws if draw.method == method.label
            )
            published_errors = self.get_published_errors(method.label)
            for name, errors, published in zip(("MAE", "RMSE"), draw_errors.T, published_errors, strict=True):
                fraction_as_low = None if math.isnan(published) else float((errors <= published).mean())
                low, high = np.quantile(errors, [0.025, 0.975]).tolist()
                interval = captions.format_interval(low, high, ".2f")
                rows.append(
                    (
                        format_method(method),
                        name,
                        float(errors.mean()),
                        interval,
                        covered_count,
                        published,
                        fraction_as_low,
                    )
                )
        config = self.run.config
        title = (
            f"{config['draws']} draws of {config['draw_users']} users and {config['draw_pairs']} held-out pairs: "
            f"{self.condition.data.name}, seed {config['seed']}"
        )
        headings = ["Method", "Metric", "Mean", "Middle 95%", "Pairs covered", "Published", "Draws as low"]
        notes = ["Neighbours come from the drawn users alone, and errors are over the covered pairs."]
        notes += build_method_notes(self.run.methods, [self.condition], ())
        if any(method.sweep for method in self.run.methods):
            notes.append(SWEEP_NOTE)
        return Table.from_rows(title, headings, rows, notes, {"Pairs covered": ".1f", "Draws as low": ".1%"})

    @property
    def _fold_heading(self) -> str:
        if self.for_paper:
            return ""
        return "Seed" if self.run.has_several_seeds else "Fold"

    def _iterate_fold_rows(
        self, keys_by_stub: Mapping[tuple[str, ...], Sequence[MetricKey]], show_folds: bool
    ) -> Iterator[Row]:
        """Yield each method's folds, mean, deviation and published values. Each has a row for every stub of cells."""
        all_keys = [*keys for keys in keys_by_stub.values()]
        mean_cells = self.create_pivot(all_keys).build_cells()
        for method in self.get_methods(all_keys[0]):
            cells = {
                key: self._get_fold_cells(method.label, key, mean_cell, show_folds)
                for key, mean_cell in zip(all_keys, mean_cells[method.label], strict=True)
            }
            for fold_name in cells[all_keys[0]]:
                for stub, keys in keys_by_stub.items():
                    yield format_method(method), fold_name, *stub, *(cells[key][fold_name] for key in keys)
            for stub, keys in keys_by_stub.items():
                published_values = self.get_published_values(method.label, keys)
                if not all(map(math.isnan, published_values)):
                    yield format_method(method), "Published", *stub, *published_values

    def _get_fold_cells(self, label: str, key: MetricKey, mean_cell: Cell, show_folds: bool) -> dict[str, Cell]:
        """Return a method's cells for one metric, by their text in the column Fold or Seed."""
        if self.for_paper:
            return {"": mean_cell}
        cells: dict[str, Cell]
        summary = {"Mean": mean_cell}
        if self.run.has_several_seeds:
            cells = {str(seed): mean for seed, mean in self.condition.get_seed_means(label, key).items()}
        else:
            values = {record.fold: record.value for record in self.condition.get_values(label, key)}
            cells = {str(fold.number): values.get(fold.number) for fold in self.condition.split.folds}
            if len(cells) == 1:
                return cells
            summary["SD"] = compute_deviation(values.values())
        return cells | summary if show_folds else summary

    def _get_published_columns(self, primary_key: MetricKey, keys: Sequence[MetricKey]) -> dict[str, MetricKey]:
        """Return the metrics with published values, by heading: the primary one and, for lists, those beside it."""
        labels = [method.label for method in self.get_methods(primary_key)]
        columns = {}
        for key in keys if primary_key.top_n else [primary_key]:
            if not all(math.isnan(self.run.get_published_value(self.condition, label, key)) for label in labels):
                suffix = f" {format_metric_title(key).removeprefix('Sampled ')}" if primary_key.top_n else ""
                columns[f"Published{suffix}"] = key
        return columns
