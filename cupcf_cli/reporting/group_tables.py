"""The tables of metrics by user activity and by item popularity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.groups import ActivityRange, Group, PopularityGroup
from cupcf_cli.evaluation.metrics.rating_errors import PAIR_COUNT
from cupcf_cli.reporting.captions import format_method, format_metric_title, format_threshold, join_with_and
from cupcf_cli.reporting.condition_tables import ConditionTables
from cupcf_cli.reporting.pivot import Pivot
from cupcf_cli.reporting.table import Row, Table
from cupcf_cli.results.records import Condition


class Grouping(NamedTuple):
    """How the groups of one type are presented."""

    group_type: type[Group]
    file_name: str
    title: str
    definition: str

    def list_keys(self, condition: Condition) -> list[MetricKey]:
        """List the keys that were measured over a group of this type."""
        keys = dict.fromkeys([*keys for keys in condition.keys_by_method.values()])
        return [key for key in keys if isinstance(key.group, self.group_type)]


GROUPINGS = (
    Grouping(
        ActivityRange,
        "profile",
        "user activity (number of training ratings)",
        "Users are grouped by their number of training ratings in each fold, with any history rows.",
    ),
    Grouping(
        PopularityGroup,
        "popularity",
        "item popularity",
        "The head is the most popular fifth of the training items, and the tail is all other items. "
        "For each, the lists stay the same, and only its own test items count.",
    ),
)


def describe_groups(conditions: Sequence[Condition]) -> Iterator[str]:
    """Yield the definition of each type of group that was measured."""
    return (grouping.definition for grouping in GROUPINGS if any(map(grouping.list_keys, conditions)))


@dataclass
class GroupTables:
    """One condition's metrics over the groups of one type."""

    tables: ConditionTables
    grouping: Grouping

    @cached_property
    def groups(self) -> list[Group]:
        """The measured groups, in ascending order."""
        return sorted({key.group for key in self.grouping.list_keys(self.tables.condition) if key.group})

    @cached_property
    def keys(self) -> list[MetricKey]:
        """The grouped metrics without their groups, at the list lengths in `metric` or else the one nearest 10."""
        condition = self.tables.condition
        named_lengths = {condition.parse_key(text).top_n for text in self.tables.run.config["metric"] or ()} - {None}
        keys = dict.fromkeys(key._replace(group=None) for key in self.grouping.list_keys(condition))
        return [
            key
            for key in keys
            if key.name != PAIR_COUNT.name
            and key.top_n in {None, *(named_lengths or [condition.resolve_key(key.name).top_n])}
        ]

    def create_pivot(self, key: MetricKey) -> Pivot:
        """Pivot methods × groups for one of `keys`."""
        return self.tables.create_pivot([key._replace(group=group) for group in self.groups], pool_folds=True)

    def format_title(self, keys: Sequence[MetricKey]) -> str:
        """Format the title of a table or figure of `keys`."""
        subject = join_with_and(map(format_metric_title, keys)) if any(key.top_n for key in keys) else "Errors"
        threshold = next((key.threshold for key in keys if key.threshold is not None), None)
        return f"{subject} by {self.grouping.title}{format_threshold(threshold)}: {self.tables.description}"

    def build_table(self) -> Table:
        """Tabulate methods and metrics × groups, with the significant differences marked, and the groups' sizes."""
        rows: list[Row] = []
        for key in self.keys:
            cells = self.create_pivot(key).build_cells()
            title = format_metric_title(key)
            rows += [(format_method(method), title, *cells[method.label]) for method in self.tables.get_methods(key)]
        if error_key := next((key for key in self.keys if not key.top_n), None):
            rows.append(("", PAIR_COUNT.title, *(self._count_pairs(error_key, group) for group in self.groups)))
        if list_key := next((key for key in self.keys if key.top_n), None):
            rows.append(("", "Test users", *(self._count_users(list_key, group) for group in self.groups)))
        notes = ["Pooled over the folds.", self.grouping.definition, *self.tables.build_notes(*self.keys)]
        return Table.from_rows(self.format_title(self.keys), ["Method", "Metric", *map(str, self.groups)], rows, notes)

    def _count_pairs(self, key: MetricKey, group: Group) -> int:
        label = self.tables.get_methods(key)[0].label
        records = self.tables.condition.get_values(label, MetricKey(PAIR_COUNT.name, group=group))
        return int(sum(record.value for record in records))

    def _count_users(self, key: MetricKey, group: Group) -> int:
        """Count the users who enter the group's mean in at least one fold."""
        label = self.tables.get_methods(key)[0].label
        sums = self.tables.condition.user_sums.get((label, key._replace(group=group)))
        return int((sums.denominators > 0).sum()) if sums else 0
