"""Select the parts of a run that get tables and figures: some conditions, and a view along each dimension."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from cupcf_cli.evaluation.metrics.groups import ActivityRange
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.reporting.condition_tables import ConditionTables
from cupcf_cli.reporting.group_tables import GROUPINGS, GroupTables
from cupcf_cli.reporting.views import Tick, View
from cupcf_cli.results.comparison import Comparison, get_covered_keys, get_secondary_keys
from cupcf_cli.results.concatenation import concatenate_conditions
from cupcf_cli.results.dataset_ranks import DatasetRanks
from cupcf_cli.results.records import Condition, Run
from cupcf_cli.splitting.base import format_label
from cupcf_cli.text.labels import make_slug


@dataclass
class Study:
    """A run prepared for display. Tables and figures both start here, so they show the same things.

    Attributes:
        for_paper: As in `ConditionTables`.
    """

    run: Run
    for_paper: bool = False

    @cached_property
    def comparison(self) -> Comparison:
        """The methods, each paired with its reference."""
        return Comparison(self.run)

    @property
    def needs_summary(self) -> bool:
        """Whether a table of every method and fold would be too long to read."""
        return bool(self.run.dimensions or self.comparison.shared_options)

    @cached_property
    def main_conditions(self) -> list[Condition]:
        """For each data set, the last of the conditions with the most training ratings."""

        def get_training_size(condition: Condition) -> tuple[bool, int, float]:
            return condition.given_count is None, condition.given_count or 0, condition.train_fraction

        groups = group_by(self.run.conditions, lambda condition: condition.data.name)
        return [max(reversed(conditions), key=get_training_size) for conditions in groups.values()]

    @cached_property
    def summary_run(self) -> Run:
        """The run with each sweep at its default point, if it is too long to show whole."""
        if not self.needs_summary:
            return self.run
        default_points = map(self.comparison.select_point, self.comparison.groups)
        return replace(self.run, methods=list(filter(None, default_points)))

    @cached_property
    def dataset_ranks(self) -> DatasetRanks | None:
        """The methods' ranks by the primary metric, or None without two methods and two data sets.

        A data set counts once, by its main condition, since its other conditions are not independent of that. So does
        a sweep, by its default point, unless there is no other method.
        """
        methods = self.summary_run.methods if len(self.comparison.groups) > 1 else self.run.methods
        if len(methods) < 2:
            return None
        keys = {condition: self.comparison.get_primary_key(condition) for condition in self.main_conditions}
        ranks = DatasetRanks.from_conditions(methods, self.comparison.reference, keys)
        return ranks if len(ranks.keys) > 1 else None

    def get_file_suffix(self, condition: Condition) -> str:
        """Return what distinguishes the files of the condition's data set. It is empty if there is only one."""
        names = [main.data.name for main in self.main_conditions]
        if len(names) == 1:
            return ""
        slugs_are_unique = len(set(map(make_slug, names))) == len(names)
        return f"-{make_slug(condition.data.name) if slugs_are_unique else names.index(condition.data.name) + 1}"

    def get_main_tables(self) -> dict[str, ConditionTables]:
        """Return each data set's main condition, by file suffix."""
        return self._index_by_suffix(self.summary_run, self.main_conditions)

    def get_group_tables(self) -> dict[str, GroupTables]:
        """Return each data set's metrics by user activity and by item popularity, by file name.

        The values of `given` are ranges of activity, so that table pools them.
        """
        group_tables = {}
        for grouping in GROUPINGS:
            for main in self.main_conditions:
                condition = main
                if main.given_count is not None and grouping.group_type is ActivityRange:
                    condition = concatenate_conditions(self._select_along("given", main))
                tables = GroupTables(ConditionTables(self.summary_run, condition, for_paper=True), grouping)
                if tables.keys:
                    group_tables[grouping.file_name + self.get_file_suffix(main)] = tables
        return group_tables

    def get_draw_tables(self) -> dict[str, ConditionTables]:
        """Return the conditions that have draws, by file suffix."""
        return self._index_by_suffix(self.run, [condition for condition in self.run.conditions if condition.draws])

    def iterate_views(self, include_secondary: bool = False) -> Iterator[tuple[str, str, list[View]]]:
        """Yield each dimension and metric name, with a view for each data set. The view across data sets comes first.

        The metrics are the main ones, any covered errors and, with `include_secondary`, those usually reported beside
        them.
        """
        comparison = self.comparison
        main_metrics = self._get_data_ticks(include_secondary=False)
        for metric, data_ticks in self._get_data_ticks(include_secondary).items():
            if len(self.main_conditions) > 1:
                yield "data", metric, [View(comparison, "data", data_ticks)]
            for option in comparison.swept_options:
                if metric in main_metrics or option in comparison.shared_options or not comparison.shared_options:
                    views = [self._create_option_view(option, tick) for tick in data_ticks]
                    if views := [view for view in views if view.methods]:
                        yield option, metric, views
            for label in self.run.dimensions:
                if label != "data":
                    yield label, metric, [self._create_label_view(label, tick) for tick in data_ticks]

    def _get_data_ticks(self, include_secondary: bool) -> dict[str, list[Tick]]:
        """Return the metrics to show, by name, each with a tick for every data set that has it."""
        ticks = []
        for condition in self.main_conditions:
            keys = self.comparison.get_main_keys(condition) + get_covered_keys(condition)
            if include_secondary:
                keys += [*get_secondary_keys(condition, key) for key in keys]
            keys_by_name = {key.name: key for key in keys}
            ticks += [Tick(condition.data.name, condition, key) for key in keys_by_name.values()]
        return group_by(ticks, lambda tick: tick.key.name)

    def _create_option_view(self, option: str, main: Tick) -> View:
        values = self.comparison.swept_options[option]
        return View(
            self.comparison, option, [Tick(value, main.condition, main.key, {option: value}) for value in values]
        )

    def _create_label_view(self, label: str, main: Tick) -> View:
        conditions = self._select_along(label, main.condition)
        ticks = [Tick(format_label(condition.get_label(label)), condition, main.key) for condition in conditions]
        return View(self.comparison, label, ticks)

    def _select_along(self, label: str, main: Condition) -> list[Condition]:
        """Return the conditions that differ from `main` in at most `label`."""
        constant_labels = tuple((name, text) for name, text in self.run.get_label_filter(main) if name != label)
        return [condition for condition in self.run.conditions if condition.matches(constant_labels)]

    def _index_by_suffix(self, run: Run, conditions: list[Condition]) -> dict[str, ConditionTables]:
        return {
            self.get_file_suffix(condition): ConditionTables(run, condition, self.for_paper) for condition in conditions
        }
