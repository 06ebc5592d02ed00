"""Pivot the long-format records into methods × columns, with the best values and significant differences marked.

Every table and figure of means is built from a `Pivot`.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.registry import get_metric
from cupcf_cli.evaluation.significance import SIGNIFICANCE_LEVEL, Estimate
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.reporting.table import AnnotatedValue, Cell
from cupcf_cli.results.comparison import compute_corrected_improvements
from cupcf_cli.results.records import Condition, compute_deviation


@dataclass(frozen=True)
class PivotColumn:
    """One metric under one condition.

    Attributes:
        methods: The label of the method in each row. The other rows are empty.
        references: The reference of each method that is tested. With None, the column has no marks.
        pool_folds: Whether the folds' sums are pooled, and not their values averaged, since a group's size varies.
    """

    condition: Condition
    key: MetricKey
    methods: Mapping[str, str]
    references: Mapping[str, str] | None = None
    pool_folds: bool = False

    def get_value(self, row: str) -> float:
        """Return the value in `row`, or NaN."""
        if row not in self.methods:
            return math.nan
        method = self.methods[row]
        if not self.pool_folds:
            return self.condition.get_mean(method, self.key)
        if sums := self.condition.user_sums.get((method, self.key)):
            return get_metric(self.key).aggregate(sums)
        if not self.condition.has_metric(self.key, method):
            return math.nan
        # Format 1 has no per-user sums of a group.
        power = 2 if get_metric(self.key).takes_square_root else 1
        errors = self.condition.get_values(method, self.key)
        counts = self.condition.get_values(method, self.key._replace(name="pairs"))
        total = sum(count.value * error.value**power for count, error in zip(counts, errors, strict=True))
        return float((total / sum(count.value for count in counts)) ** (1 / power))

    def get_deviation(self, row: str) -> float | None:
        """Return the standard deviation over seeds in `row`, or None if there is one seed."""
        if self.pool_folds or row not in self.methods or len(self.condition.split.seeds) == 1:
            return None
        return compute_deviation(self.condition.get_seed_means(self.methods[row], self.key).values())


@dataclass(frozen=True)
class Pivot:
    """A grid of means. A row is a method, or a sweep whose point may depend on the column."""

    rows: Sequence[str]
    columns: Sequence[PivotColumn]

    def get_values(self, row: str) -> list[float]:
        """Return a row's value in each column."""
        return [column.get_value(row) for column in self.columns]

    def build_cells(self) -> dict[str, list[Cell]]:
        """Return each row's cells. Those of a column compete for the best, or those of the row if there is only one."""
        values = {row: self.get_values(row) for row in self.rows}
        improvements = self._compute_improvements()
        cells: dict[str, list[Cell]] = {row: [] for row in self.rows}
        for index, column in enumerate(self.columns):
            competing_values = (
                values[self.rows[0]] if len(self.rows) == 1 else [values[row][index] for row in self.rows]
            )
            best_value = _find_best_value(competing_values, column.key)
            for row in self.rows:
                value = values[row][index]
                deviation = column.get_deviation(row)
                if column.references is not None:
                    sign = get_significance_sign(improvements.get((index, column.methods.get(row))))
                    cells[row].append(AnnotatedValue(value, round(value, 4) == best_value, sign, deviation))
                else:
                    cells[row].append(value if deviation is None else AnnotatedValue(value, deviation=deviation))
        return cells

    def _compute_improvements(self) -> dict[tuple[int, str | None], Estimate | None]:
        """Test the methods. Tests of one metric and condition against one reference are corrected together."""
        tests = [
            (index, label, (column.condition, column.key, reference))
            for index, column in enumerate(self.columns)
            for label, reference in (column.references or {}).items()
        ]
        improvements: dict[tuple[int, str | None], Estimate | None] = {}
        for (condition, key, reference), family in group_by(tests, lambda test: test[2]).items():
            estimates = compute_corrected_improvements(condition, key, {label: reference for _, label, _ in family})
            improvements |= {(index, label): estimates.get(label) for index, label, _ in family}
        return improvements


def get_significance_sign(improvement: Estimate | None) -> int:
    """Return 1 for a significant improvement, -1 for a significant loss, and otherwise 0."""
    if improvement is None or not improvement.p_value < SIGNIFICANCE_LEVEL:
        return 0
    return 1 if improvement.low > 0 else -1


def _find_best_value(values: Sequence[float], key: MetricKey) -> float | None:
    """Return the best value at the four decimals shown, so that ties are all marked."""
    select_best = max if get_metric(key).higher_is_better else min
    return select_best((round(value, 4) for value in values if not math.isnan(value)), default=None)
