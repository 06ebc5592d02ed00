"""A run's results, as long-format records grouped by experimental condition."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cupcf_cli.evaluation.metrics.base import Metric, MetricKey, PerUserRatio
from cupcf_cli.evaluation.metrics.parsing import bind_plugin, parse_metric, resolve_key
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.results.descriptions import DataInfo, FoldId, SplitInfo
from cupcf_cli.splitting.base import Labels, format_label
from cupcf_cli.version import __version__

type LabelFilter = tuple[tuple[str, str], ...]
"""Names of labels with their formatted values. It selects the conditions that have all of them."""


class MetricValue(NamedTuple):
    """A row of `metrics.csv`. A published value may have no fold or seed, and an undefined value is NaN."""

    method: str
    fold: int | None
    key: MetricKey
    value: float
    label_filter: LabelFilter = ()
    seed: int | None = None


class MethodInfo(NamedTuple):
    """The description of a method that is stored with its results.

    Attributes:
        is_reconstruction: Whether the paper that defines it could not be read.
        sweep: For a point of a parameter sweep, the label of the whole sweep.
        point: The options that the sweep varies, with their values at this point.
        defaults: Those options of `point` that are at the method's default.
        list_order: Its ranking score: its `prediction`, the `sum` of its neighbours' votes, or a ranker's `score`.
        spec: The method as the user wrote it, if the user also gave it a label.
        shared_options: The values of the run's `options` that apply to it.
        trial_count: The run's budget of `trials`.
        min_votes: The run's `min_votes`, if that applies to it.
        version: The version of cupcf that computed its results.
        side_inputs: The keys of the side information that it read.
    """

    label: str
    is_reconstruction: bool = False
    sweep: str = ""
    point: Sequence[Sequence[str]] = ()
    defaults: Sequence[str] = ()
    neighbor_rule: str = ""
    list_order: str = ""
    spec: str = ""
    shared_options: Mapping[str, Sequence[Any]] = frozendict()
    trial_count: int | None = None
    min_votes: int | None = None
    version: str = __version__
    side_inputs: Sequence[str] = ()

    @property
    def group(self) -> str:
        """The label of its sweep. A method without one is a group of its own."""
        return self.sweep or self.label

    @property
    def base_name(self) -> str:
        """The method's name or the user's label, without the options that a sweep appends. A label may have colons."""
        if not self.point:
            return self.group
        return self.label.rpartition(f":{self.point[0][0]}=")[0] or self.label.partition(":")[0]

    @property
    def params(self) -> dict[str, str]:
        """`point` as a mapping."""
        return {pair[0]: pair[1] for pair in self.point}


class SearchDomain(NamedTuple):
    """The values that a search could give one option. A range has its two ends as `values`."""

    name: str
    values: tuple[str, ...]
    is_range: bool = False
    is_logarithmic: bool = False


class Choice(NamedTuple):
    """The hyperparameters and weights that a method selected on one fold's validation split.

    Attributes:
        at_edge: The options whose selected value is on the boundary of `search_space`.
    """

    method: str
    fold: FoldId
    chosen: str
    at_edge: Sequence[str] = ()
    search_space: tuple[SearchDomain, ...] = ()


class Trial(NamedTuple):
    """One point of a search, with its value of `metric` on one fold's validation split. That is NaN if it failed."""

    method: str
    fold: FoldId
    number: int
    options: str
    value: float
    metric: str


class LearningCurve(NamedTuple):
    """The training run that selected a method's epochs on one fold's validation split.

    Attributes:
        member: The label of the ensemble's member that was trained, or "" for the method itself.
        values: The value of `metric` after each validated epoch. The last one is NaN if training diverged.
        max_epochs: The last epoch that could be selected.
        early_stopping_epochs: The epochs without improvement that stop training, or None if a search listed the epochs.
    """

    method: str
    fold: FoldId
    member: str
    metric: str
    values: dict[int, float]
    best_epoch: int
    max_epochs: int
    early_stopping_epochs: int | None
    validation_interval: int

    @property
    def label(self) -> str:
        """The label of the method, followed by that of any member."""
        return f"{self.method}: {self.member}" if self.member else self.method


class Timing(NamedTuple):
    """A method's times on one fold, measured in isolation and after any tuning.

    Attributes:
        environment: The thread count and the hardware. Formats before 4 do not record them.
    """

    method: str
    fold: FoldId
    fit_seconds: float
    inference_seconds: float
    environment: str = ""


class Draw(NamedTuple):
    """A method's errors in one repetition of the relativeness paper's experiment."""

    method: str
    number: int
    covered_count: int
    mae: float
    rmse: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Condition:
    """The records of the folds whose labels differ only in seed and fold. Only these are comparable with each other.

    Attributes:
        labels: The folds' other labels, such as `data` and `train_share`.
        protocols: The names of the evaluation protocols that were measured.
        thresholds: The relevance thresholds. Implicit data has the single threshold None.
        plugin_metrics: The metrics that plug-ins defined, whether or not they were measured.
        user_sums: For each method and metric, each user's sums over all folds.
    """

    labels: Labels
    data: DataInfo
    split: SplitInfo
    protocols: Sequence[str]
    thresholds: tuple[float | None, ...]
    list_lengths: tuple[int, ...]
    plugin_metrics: tuple[Metric, ...] = ()
    values: list[MetricValue] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    learning_curves: list[LearningCurve] = field(default_factory=list)
    timings: list[Timing] = field(default_factory=list)
    draws: list[Draw] = field(default_factory=list)
    user_sums: dict[tuple[str, MetricKey], PerUserRatio] = field(default_factory=dict)

    @property
    def given_count(self) -> int | None:
        """The number of ratings that each test user kept, under the split `given`."""
        count = self.labels.get("given")
        return count if isinstance(count, int) else None

    @property
    def train_fraction(self) -> float:
        """The fraction of the training ratings that was used."""
        return float(self.labels.get("train_share", 1))

    def get_label(self, name: str) -> int | float | str:
        """Return a label's value. A condition without the label covers "all" of its values."""
        return self.labels.get(name, "all")

    def matches(self, label_filter: LabelFilter) -> bool:
        """Whether the condition has every label of `label_filter`."""
        return all(format_label(self.get_label(name)) == text for name, text in label_filter)

    def resolve_key(self, name: str) -> MetricKey:
        """Return the key of the metric `name`, at the highest threshold and the list length nearest 10."""
        return resolve_key(bind_plugin(MetricKey(name), self.plugin_metrics), self.thresholds, self.list_lengths)

    def parse_key(self, text: str) -> MetricKey:
        """Return the key that a value of the setting `metric` stands for."""
        key = parse_metric(text, implicit=self.data.is_implicit, plugins=self.plugin_metrics)
        return resolve_key(key, self.thresholds, self.list_lengths)

    @cached_property
    def _values_by_metric(self) -> dict[tuple[str, MetricKey], list[MetricValue]]:
        return group_by(self.values, lambda record: (record.method, record.key))

    @cached_property
    def keys_by_method(self) -> dict[str, list[MetricKey]]:
        """Each method's measured metrics."""
        groups = group_by(self._values_by_metric, lambda pair: pair[0])
        return {method: [key for _, key in pairs] for method, pairs in groups.items()}

    def has_metric(self, key: MetricKey, method: str | None = None) -> bool:
        """Whether a metric was measured for `method`, or by default for any method."""
        methods = self.keys_by_method if method is None else [method]
        return any((label, key) in self._values_by_metric for label in methods)

    def get_values(self, method: str, key: MetricKey) -> list[MetricValue]:
        """Return a metric's record for each fold on which it was measured."""
        return self._values_by_metric.get((method, key), [])

    def get_mean(self, method: str, key: MetricKey | str) -> float:
        """Return a metric's mean over the folds, or NaN."""
        records = self.get_values(method, MetricKey(key) if isinstance(key, str) else key)
        return compute_mean(record.value for record in records)

    def get_seed_means(self, method: str, key: MetricKey) -> dict[int | None, float]:
        """Return each seed's mean over its folds."""
        groups = group_by(self.get_values(method, key), lambda record: record.seed)
        return {seed: compute_mean(record.value for record in records) for seed, records in groups.items()}

    def get_fit_values(self, method: str, key: MetricKey) -> FloatArray:
        """Return a metric's value for each of the split's `fits`, or NaN where it has none."""
        values = {(record.seed, record.fold): record.value for record in self.get_values(method, key)}
        return np.array([compute_mean(values.get(fold, math.nan) for fold in folds) for folds in self.split.fits])

    def get_draw_errors(self, method: str) -> FloatArray:
        """Return the MAE and RMSE, as two columns, of each draw in which `method` covered a pair."""
        errors = [(draw.mae, draw.rmse) for draw in self.draws if draw.method == method and draw.covered_count]
        return np.array(errors).reshape(-1, 2)


@dataclass
class Run:
    """Every method's results under every condition.

    Attributes:
        config: The settings by config key, with file names in place of paths.
        published: A paper's values, to show beside the results.
        published_tables: For each of them, the name of the paper's table, or an empty string.
        plugins: A hash of each plug-in's source.
        source: Identifies the config file that wrote the run directory, unless flags changed the config.
    """

    config: dict[str, Any]
    methods: list[MethodInfo]
    conditions: list[Condition]
    published: list[MetricValue] = field(default_factory=list)
    published_tables: list[str] = field(default_factory=list)
    published_notes: list[str] = field(default_factory=list)
    plugins: dict[str, str] = field(default_factory=dict)
    source: str = ""

    def __post_init__(self) -> None:
        self.published = self.bind_plugins(self.published)

    @property
    def plugin_metrics(self) -> tuple[Metric, ...]:
        """The metrics that plug-ins defined, which are the same in every condition."""
        return self.conditions[0].plugin_metrics

    def bind_plugins(self, values: Iterable[MetricValue]) -> list[MetricValue]:
        """Return the rows of a table, in which a name of one of `plugin_metrics` stands for that metric."""
        return [record._replace(key=bind_plugin(record.key, self.plugin_metrics)) for record in values]

    @property
    def method_labels(self) -> list[str]:
        """The methods' labels."""
        return [method.label for method in self.methods]

    @property
    def dimensions(self) -> list[str]:
        """The names of the labels in which the conditions differ."""
        return get_dimensions(self.conditions)

    @property
    def has_several_seeds(self) -> bool:
        """Whether the run was repeated, so that tables of folds need a column `seed`."""
        return any(len(condition.split.seeds) > 1 for condition in self.conditions)

    def get_settings(self, condition: Condition) -> dict[str, Any]:
        """Return the run's settings, overridden by those of the condition's data set."""
        entries = self.config["data"] if isinstance(self.config["data"], list) else []
        overrides = {entry["name"]: entry for entry in entries if isinstance(entry, dict)}
        return {**self.config, **overrides.get(condition.data.name, {})}

    def get_label_filter(self, condition: Condition) -> LabelFilter:
        """Return the filter that selects `condition` among the run's conditions."""
        return tuple((name, format_label(condition.get_label(name))) for name in self.dimensions)

    def get_published_value(self, condition: Condition, method: str, key: MetricKey) -> float:
        """Return a metric's published value, or NaN."""
        return compute_mean(
            record.value
            for record in self.published
            if (record.method, record.key) == (method, key) and condition.matches(record.label_filter)
        )

    def sort_values(self, condition: Condition) -> list[MetricValue]:
        """Return the condition's values in the order of `metrics.csv`: by method, seed, fold and metric."""
        fold_indices: dict[tuple[int | None, int | None], int] = {
            fold: index for index, fold in enumerate(condition.split.folds)
        }
        values = []
        for method in self.method_labels:
            records = [*condition.get_values(method, key) for key in condition.keys_by_method.get(method, ())]
            values += sorted(records, key=lambda record: fold_indices[record.seed, record.fold])
        return values


def get_dimensions(conditions: Sequence[Condition]) -> list[str]:
    """Return the names of the labels in which `conditions` differ."""
    names = dict.fromkeys(name for condition in conditions for name in condition.labels)
    return sort_label_names(name for name in names if len({condition.get_label(name) for condition in conditions}) > 1)


def sort_label_names(names: Iterable[str]) -> list[str]:
    """Return the distinct names in column order: `data`, then the splitter's labels, then `train_share`."""
    return sorted(dict.fromkeys(names), key=lambda name: (name != "data", name == "train_share"))


def compute_mean(values: Iterable[float]) -> float:
    """Return the mean of the values that are not NaN, or NaN if there are none."""
    defined_values = [value for value in values if not math.isnan(value)]
    return statistics.fmean(defined_values) if defined_values else math.nan


def compute_deviation(values: Iterable[float]) -> float:
    """Return the sample standard deviation of the values that are not NaN, or NaN if there are fewer than two."""
    defined_values = [value for value in values if not math.isnan(value)]
    if len(defined_values) < 2:
        return math.nan
    mean = statistics.fmean(defined_values)
    return math.sqrt(sum((value - mean) ** 2 for value in defined_values) / (len(defined_values) - 1))
