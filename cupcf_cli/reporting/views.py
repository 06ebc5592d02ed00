"""A study's views: one metric of every method along one dimension, while the other dimensions are held constant.

A dimension is a label in which the conditions differ, such as the data set, or an option that sweeps vary. Each view
becomes a table of methods × values, and a figure.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.reporting import captions
from cupcf_cli.reporting.notes import build_notes, describe_marks, describe_test_scope
from cupcf_cli.reporting.pivot import Pivot, PivotColumn
from cupcf_cli.reporting.table import Table
from cupcf_cli.results.comparison import Comparison
from cupcf_cli.results.records import Condition, MethodInfo

LABEL_TITLES = {"data": "data set", "given": "ratings given", "train_share": "share of training ratings"}
"""A label without an entry is shown by its name."""


class Tick(NamedTuple):
    """One value of a dimension, with the condition, metric and options that it selects."""

    text: str
    condition: Condition
    key: MetricKey
    params: Mapping[str, str] = frozendict()


@dataclass
class View:
    """One metric along one dimension."""

    comparison: Comparison
    dimension: str
    ticks: list[Tick]

    @property
    def is_option(self) -> bool:
        """Whether the dimension is an option of the methods, and not a label of the conditions."""
        return bool(self.ticks[0].params)

    @cached_property
    def methods(self) -> dict[str, list[MethodInfo | None]]:
        """For each group that has the metric, its method at each tick."""
        comparison = self.comparison
        groups = comparison.get_sweeping_groups(self.dimension) if self.is_option else []
        # An option of one method says nothing about the others, so its view omits them if there is a shared sweep.
        if len(groups) != 1 or not comparison.shared_options:
            groups = list(comparison.groups)
        rows = {group: [self._select_method(group, tick) for tick in self.ticks] for group in groups}
        return {group: row for group, row in rows.items() if any(row)}

    @cached_property
    def pivot(self) -> Pivot:
        """Groups × ticks."""
        columns = []
        for index, (tick, reference) in enumerate(zip(self.ticks, self._references, strict=True)):
            labels = {group: method.label for group, row in self.methods.items() if (method := row[index])}
            is_testable = tick.condition.has_metric(tick.key, reference.label)
            references = dict.fromkeys(labels.values(), reference.label) if is_testable else {}
            columns.append(PivotColumn(tick.condition, tick.key, labels, references))
        return Pivot(list(self.methods), columns)

    @property
    def metric_title(self) -> str:
        """The metric's heading."""
        return captions.format_metric_title(self.ticks[0].key)

    @property
    def dimension_title(self) -> str:
        """The dimension's name within a sentence."""
        return self.dimension if self.is_option else LABEL_TITLES.get(self.dimension, self.dimension)

    @property
    def title(self) -> str:
        """The metric, the dimension, and what is held constant."""
        conditions = [tick.condition for tick in self.ticks]
        thresholds = [tick.key.threshold for tick in self.ticks]
        constants = []
        if len(set(thresholds)) > 1:  # They go with the columns.
            constants.append(f"T = {' / '.join('–' if value is None else f'{value:g}' for value in thresholds)}")
        elif thresholds[0] is not None:
            constants.append(f"T = {thresholds[0]:g}")
        label = None if self.is_option else self.dimension
        if label != "data":
            constants.append(conditions[0].data.name)
        if label in (None, "data", "train_share"):
            constants.append(captions.describe_splits(conditions))
        else:  # The splitter's variants each have their own description.
            fold_count = conditions[0].split.fold_count
            constants.append(f"{fold_count} folds each, {captions.format_seeds(self.comparison.run)}")
        suffix = "" if label == "train_share" else captions.format_train_fraction(conditions[0])
        return f"{self.metric_title} by {self.dimension_title}: {', '.join(constants)}{suffix}"

    def format_group(self, group: str) -> str:
        """Format a group's name for a row or a legend."""
        methods = self.comparison.groups[group]
        return captions.mark_label(captions.format_group(methods[0], self.comparison.run.methods), methods)

    def is_constant(self, group: str) -> bool:
        """Whether a group has the same result at every tick, because the dimension does not affect it."""
        return len({(column.methods.get(group), column.condition) for column in self.pivot.columns}) == 1

    def build_table(self) -> Table:
        """Tabulate groups × ticks, with the best of each column and the significant differences marked."""
        prefix = f"{self.dimension}=" if self.is_option else ""
        headings = ["Method", *(prefix + tick.text for tick in self.ticks)]
        rows = [[self.format_group(group), *cells] for group, cells in self.pivot.build_cells().items()]
        coverage_columns = [replace(column, key=MetricKey("coverage")) for column in self.pivot.columns]
        coverage = Pivot(self.pivot.rows, coverage_columns)
        coverage_ranges = [_format_range(coverage.get_values(group)) for group in coverage.rows]
        if any(coverage_ranges):
            headings.append(captions.format_coverage_title(self.ticks[0].key))
            rows = [[*row, text] for row, text in zip(rows, coverage_ranges, strict=True)]
        scope = describe_test_scope([tick.condition for tick in self.ticks])
        notes = [describe_marks(self._describe_references()), scope, *self.build_notes()]
        return Table.from_rows(self.title, headings, rows, notes)

    def build_notes(self, other_panels: Sequence[View] = ()) -> list[str]:
        """Return the notes on the constant options, the protocol and the methods."""
        methods = list({method.label: method for row in self.methods.values() for method in row if method}.values())
        notes = []
        if self.dimension == "given" and self.ticks[-1].text == "all":
            notes.append(
                "Each test user keeps that many ratings; all is ordinary cross-validation, on other test pairs."
            )
        constant_params = dict.fromkeys(
            f"{name}={value}" for method in methods for name, value in method.params.items() if name != self.dimension
        )
        if constant_params:
            notes.append(f"At {', '.join(constant_params)}.")
        ticks = [*view.ticks for view in (self, *other_panels)]
        conditions = list(dict.fromkeys(tick.condition for tick in ticks))
        keys = list(dict.fromkeys(tick.key for tick in ticks))
        return notes + build_notes(self.comparison.run, methods, conditions, keys, shows_sweeps=self.is_option)

    def _select_method(self, group: str, tick: Tick) -> MethodInfo | None:
        method = self.comparison.select_point(group, tick.params)
        return method if method and tick.condition.has_metric(tick.key, method.label) else None

    @property
    def _reference_group(self) -> str:
        group = self.comparison.reference.group
        return group if group in self.methods else next(iter(self.methods))

    @cached_property
    def _references(self) -> list[MethodInfo]:
        """Each column's reference. A sweep that is alone in its view is tested against its default point."""
        default_point = self.comparison.select_point(self._reference_group)
        assert default_point is not None
        if len(self.methods) == 1 and self.is_option:
            return [default_point] * len(self.ticks)
        return [method or default_point for method in self.methods[self._reference_group]]

    def _describe_references(self) -> str:
        if len(self.methods) == 1:
            return self._references[0].label
        description = f"{self.format_group(self._reference_group)} in the same column"
        row = self.methods[self._reference_group]
        if self.is_option and None in row:
            description += f", or {self._references[row.index(None)].label} where that is empty"
        return description


def _format_range(values: Sequence[float]) -> str:
    texts = sorted(f"{value:.2f}" for value in values if not math.isnan(value))
    return "–".join(dict.fromkeys([texts[0], texts[-1]])) if texts else ""
