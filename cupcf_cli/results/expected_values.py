"""The values that a run is checked against: those of a stored run, of a table, or its own published ones."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

from cupcf_cli.config.check_criteria import CheckCriteria
from cupcf_cli.errors import ConfigError, DataError, Message, Parameter, RunFolderError
from cupcf_cli.results.checks import (
    Check,
    check_values,
    explain_missing_values,
    filter_by_metrics,
    get_checkable_values,
    join_names,
)
from cupcf_cli.results.compatibility import find_check_difference, has_pooled_given
from cupcf_cli.results.concatenation import concatenate_conditions
from cupcf_cli.results.migrations.option_names import migrate_values
from cupcf_cli.results.records import LabelFilter, MetricValue, Run, sort_label_names
from cupcf_cli.results.regressions import ConditionPair, apply_paired_tests
from cupcf_cli.results.run_directory import METRICS
from cupcf_cli.results.value_tables import DEFAULT_LABEL_NAMES, read_values
lazy from cupcf_cli.results.serialization import load_run


class CheckResult(NamedTuple):
    """The check of each expected value, with notes on those that are missing or untested."""

    checks: list[Check]
    notes: Sequence[Message]


@dataclass(frozen=True)
class ExpectedValues:
    """The argument `against` and its criteria, validated before the run to check is computed.

    Attributes:
        path: The run directory or table. None stands for the published values of the run to check.
        stored_run: The run in `path`, if that is a directory.
        table_values: The rows of `path`, if that is a table.
    """

    criteria: CheckCriteria
    path: Path | None = None
    encoding: str = "utf-8"
    stored_run: Run | None = None
    table_values: list[MetricValue] = field(default_factory=list)

    @classmethod
    def read(cls, against: str | os.PathLike[str], criteria: CheckCriteria, encoding: str = "utf-8") -> Self:
        """Read a run directory or a table, unless `against` is `"published"`."""
        path = None if against == "published" else Path(against)
        if path and path.is_dir():
            return cls(criteria, path, stored_run=load_run(path))
        table_values = read_values(path, encoding)[0] if path else []
        if criteria.significance_level:
            raise ConfigError(
                t"{Parameter('significance_level')} needs each user's results, which a table lacks. "
                t"Pass a run directory as {Parameter('against', 'RUN_DIR')}, or check by the tolerance alone."
            )
        return cls(criteria, path, encoding, table_values=table_values)

    def check_run(self, run: Run, filter_metrics: bool) -> CheckResult:
        """Check `run` against each expected value.

        Args:
            run: The run to check.
            filter_metrics: Whether to check only the metrics of the run's setting `metric`.

        Raises:
            RunFolderError: The stored run has other data or folds, or was measured differently.
            DataError: `run` has no published values to be checked against.
            ConfigError: There is a significance level, and a metric that was asked for has no paired test.
        """
        values, pairs = self._get_values(run)
        checks = check_values(run, filter_by_metrics(run, values) if filter_metrics else values, self.criteria)
        notes: list[Message] = [*explain_missing_values(run, checks)]
        if self.criteria.significance_level:
            checks = apply_paired_tests(checks, pairs, self.criteria.significance_level)
            notes += _explain_untested_metrics(checks, is_error=filter_metrics)
        return CheckResult(checks, notes)

    def _get_values(self, run: Run) -> tuple[list[MetricValue], dict[LabelFilter, ConditionPair]]:
        """Return the values that `run` should have and, if they are a stored run's, the conditions of both runs."""
        if self.path is None:
            if not run.published:
                raise DataError(t"This run has no published values. Pass them as {Parameter('against', 'FILE')}.")
            return run.published, {}
        if self.stored_run is not None:
            return _match_conditions(run, self.stored_run, self.path, self.criteria)
        values = self.table_values
        if splitter_labels := [name for name in run.dimensions if name not in DEFAULT_LABEL_NAMES]:
            values, _ = read_values(
                self.path, self.encoding, sort_label_names([*DEFAULT_LABEL_NAMES, *splitter_labels])
            )
        return run.bind_plugins(migrate_values(values, run)), {}


def _explain_untested_metrics(checks: Sequence[Check], is_error: bool) -> list[Message]:
    """Name the metrics that could not fail. Raise ConfigError instead if `is_error`, or if nothing was tested."""
    compared_checks = [check for check in checks if not math.isnan(check.actual - check.expected.value)]
    untested_names = [check.expected.key.csv_name for check in compared_checks if math.isnan(check.p_value)]
    if not untested_names:
        return []
    message = (
        t"There is no paired test of {join_names(untested_names)}, for lack of per-user sums. "
        t"Only a check without {Parameter('significance_level')} can fail on such a metric."
    )
    if is_error or len(untested_names) == len(compared_checks):
        raise ConfigError(message)
    return [message]


def _match_conditions(
    run: Run, stored_run: Run, path: Path, criteria: CheckCriteria
) -> tuple[list[MetricValue], dict[LabelFilter, ConditionPair]]:
    """Return the stored run's values and conditions, labelled as the conditions of `run` with their data and folds.

    A stored condition that `run` lacks keeps its labels, so that the check reports its values as missing.
    """
    conditions = run.conditions
    if has_pooled_given(stored_run) and run.dimensions == ["given"]:
        conditions = [concatenate_conditions(conditions)]
    stored_conditions = {stored_run.get_label_filter(condition): condition for condition in stored_run.conditions}
    has_matching_labels = any(condition.matches(labels) for condition in conditions for labels in stored_conditions)
    new_labels: dict[LabelFilter, LabelFilter] = {}
    pairs = {}
    for labels, stored_condition in stored_conditions.items():
        candidates = [condition for condition in conditions if condition.matches(labels) or not has_matching_labels]
        differences = [
            find_check_difference(run, condition, stored_run, stored_condition, allow_subset=not criteria.means)
            for condition in candidates
        ]
        if differences and all(differences):
            hint = t" without {Parameter('significance_level')}" if criteria.significance_level else ""
            raise RunFolderError(
                t"Cannot check this run against {path}: {differences[0]}. "
                t"To compare the values anyway{hint}, pass {path / METRICS} instead."
            )
        match = candidates[differences.index("")] if differences.count("") == 1 else None
        new_labels[labels] = run.get_label_filter(match) if match and len(candidates) > 1 else labels
        pairs[new_labels[labels]] = ConditionPair(stored_condition, match)
    values = [
        record._replace(label_filter=new_labels[record.label_filter]) for record in get_checkable_values(stored_run)
    ]
    return values, pairs
