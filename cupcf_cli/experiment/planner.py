"""Plan the work on one data set: its folds, and the protocols that evaluate them."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cupcf_cli.config.schema import Config, EvaluationConfig
from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.datasets.catalog import find_dataset_spec
from cupcf_cli.data.scale import RatingLevels
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.evaluation.external_outputs import find_output_files
from cupcf_cli.evaluation.method_output import OutputKind
from cupcf_cli.evaluation.metrics.base import EvaluationProtocol, MetricConfig
from cupcf_cli.evaluation.metrics.catalogue import create_missing_features_error
from cupcf_cli.evaluation.metrics.parsing import disambiguate_metric, parse_metric
from cupcf_cli.evaluation.metrics.registry import PROTOCOLS, get_metric
from cupcf_cli.evaluation.negative_sampling import FileNegatives, Negatives, create_negatives
from cupcf_cli.experiment.built_in import create_built_in_registry
from cupcf_cli.experiment.fold_runner import get_tasks
from cupcf_cli.models.base import NamedMethod, Task
from cupcf_cli.models.composite import get_base_methods
from cupcf_cli.models.neighbor_rule import serialize_rules
from cupcf_cli.splitting.base import Labels, PreparedData
from cupcf_cli.splitting.fold_spec import FoldSpec
from cupcf_cli.splitting.registry import create_splitter
from cupcf_cli.text.formatting import quote_value
lazy from cupcf_cli.results.records import MethodInfo


@dataclass(frozen=True)
class Plan:
    """The work on one data set under one seed, with the defaults that depend on the data or methods filled in."""

    index: int
    config: Config
    data: PreparedData
    methods: Sequence[NamedMethod]
    folds: list[FoldSpec]
    protocols: list[EvaluationProtocol]
    metric_config: MetricConfig
    negatives: Negatives | None

    @classmethod
    def from_config(cls, index: int, config: Config, data: PreparedData, methods: Sequence[NamedMethod]) -> Plan:
        """Create the plan, or raise ConfigError if `config` does not suit the data. It has one data set and seed."""
        dataset = data.dataset
        validate_feedback_type(methods, dataset, config.data.sources[0].name)
        config = _limit_lengths_to_external_lists(config, methods)
        negatives = _load_negatives(config, dataset, methods)
        if not dataset.implicit:
            for threshold in config.evaluation.like:
                if not dataset.scale.low <= threshold <= dataset.scale.high:
                    raise ConfigError(
                        t"The relevance threshold {Parameter('like', threshold)} is outside the scale, {dataset.scale}."
                    )
            for text in config.evaluation.metric:
                disambiguate_metric(text, config.evaluation.ranking, config.evaluation.plugin_metrics)
        metric_config = create_metric_config(config.evaluation, None if dataset.implicit else dataset.levels)
        protocols = _select_protocols(config.evaluation, dataset, methods, negatives is not None)
        for key in metric_config.named_keys:
            if get_metric(key).needs_item_features and dataset.item_features is None:
                raise create_missing_features_error(key.name)
        folds = plan_folds(config)
        _validate_history_support(methods, folds[0], get_tasks(protocols))
        return cls(index, config, data, methods, folds, protocols, metric_config, negatives)

    @property
    def data_name(self) -> str:
        """The data set's name in tables."""
        return self.config.data.sources[0].name

    @property
    def seed(self) -> int:
        """The seed of the split, tuning and models."""
        return self.config.training.seeds[0]

    @property
    def fold_count(self) -> int:
        """The number of folds of all the splitter's variants, whether or not they are run."""
        return sum(splitter.split_count for splitter, _ in create_splitter(self.config).expand_variants())


def plan_folds(config: Config) -> list[FoldSpec]:
    """List the folds of one data set and seed. Each variant's fold numbers continue from the previous variant's."""
    split_config = config.split
    folds = []
    first_fold_number = 1
    for splitter, variant_labels in create_splitter(config).expand_variants():
        split_indices = [split_config.only_fold - 1] if split_config.only_fold else range(splitter.split_count)
        train_fractions = split_config.train_share
        if None in split_config.given and variant_labels["given"] != "all":
            train_fractions = train_fractions[-1:]  # The fraction varies only under `given: all`, on its own.
        for train_fraction, split_index in itertools.product(train_fractions, split_indices):
            labels: Labels = frozendict(
                data=config.data.sources[0].name,
                **variant_labels,
                train_share=train_fraction,
                seed=splitter.seed,
                fold=first_fold_number + split_index,
            )
            folds.append(FoldSpec(splitter, split_index, train_fraction, config.evaluation.refit, labels=labels))
        first_fold_number += splitter.split_count
    return folds


def get_varying_labels(plans: Sequence[Plan]) -> list[str]:
    """Return the names of the labels, apart from `fold`, that have several values among the plans' folds."""
    all_labels = [spec.labels for plan in plans for spec in plan.folds]
    names = dict.fromkeys(name for labels in all_labels for name in labels if name != "fold")
    return [name for name in names if len({labels.get(name) for labels in all_labels}) > 1]


def create_method_info(named: NamedMethod) -> MethodInfo:
    """Create the description of a method that results store."""
    capabilities = named.method.capabilities
    if capabilities.ranks_by_prediction:
        list_order = "prediction"
    elif capabilities.neighbor_rules:
        list_order = "sum"
    else:
        list_order = "score"
    return MethodInfo(
        named.label,
        named.is_reconstruction,
        named.grid_label,
        named.grid_point,
        named.default_params,
        serialize_rules(capabilities.neighbor_rules),
        list_order,
    )


def create_metric_config(config: EvaluationConfig, levels: RatingLevels | None) -> MetricConfig:
    """Resolve the thresholds, list lengths and rounding. `levels` is None for implicit data."""
    plugins = config.plugin_metrics
    named_keys = tuple(parse_metric(text, implicit=levels is None, plugins=plugins) for text in config.metric)
    return MetricConfig(
        thresholds=(None,) if levels is None else config.like or levels.relevance_thresholds,
        list_lengths=tuple(sorted({*config.top_n, *(key.top_n for key in named_keys if key.top_n)})),
        step=levels.step if levels is not None and config.rounding == "half-up" else None,
        plugins=plugins,
        named_keys=named_keys,
        by_profile=config.by_profile,
        by_popularity=config.by_popularity,
    )


def validate_feedback_type(methods: Sequence[NamedMethod], dataset: Dataset, dataset_name: str) -> None:
    """Raise ConfigError if a method needs ratings and `dataset` is implicit. The error lists those that need none."""
    labels = [named.label for named in methods if named.method.capabilities.needs_ratings]
    if dataset.implicit and labels:
        alternatives = [
            name
            for name, definition in create_built_in_registry().items()
            if not definition.method.capabilities.needs_ratings and name not in ("blend", "file")
        ]
        raise ConfigError(
            f"{quote_value(labels[0])} needs ratings, and {dataset_name} is implicit data: it has only interactions. "
            f"These methods do not: {', '.join(alternatives)}."
        )


def _validate_history_support(methods: Sequence[NamedMethod], spec: FoldSpec, tasks: frozenset[Task]) -> None:
    """Raise ConfigError if the fold gives users' histories as input to a method that cannot score them."""
    if spec.refit and not spec.splitter.has_histories:
        return
    cause = "this split" if spec.refit else t"{Parameter('refit', False)}"
    for named, task in itertools.product(methods, tasks):
        if task is Task.RATING_PREDICTION and not named.method.capabilities.predicts_ratings:
            continue
        if any(task in method.capabilities.fitted_user_tasks for method in get_base_methods([named.method], task)):
            raise ConfigError(
                t"Method {quote_value(named.label)} knows users by their indices, through predict() or users.codes, so "
                t"it cannot score them from a history, as {cause} requires. Give it a score() that reads users.matrix "
                t"or users.sequences, and measure only lists."
            )


def _load_negatives(config: Config, dataset: Dataset, methods: Sequence[NamedMethod]) -> Negatives | None:
    """Load the configured negatives, or else a named data set's own, unless an external output cannot score them."""
    if config.evaluation.negatives:
        return create_negatives(config.evaluation.negatives, config.training.seeds[0], dataset, config.data.encoding)
    spec = find_dataset_spec(config.data.sources[0].source)
    if spec and dataset.negatives_text and not find_output_files(methods):
        return FileNegatives.parse(Path(spec.negatives_file), dataset.negatives_text, dataset)
    return None


def _limit_lengths_to_external_lists(config: Config, methods: Sequence[NamedMethod]) -> Config:
    """Drop the default list lengths that exceed an external output's lists, which cannot be evaluated at them."""
    for external in find_output_files(methods):
        if config.evaluation.negatives:
            raise ConfigError(
                t"{Parameter('negatives')} needs a score for any item, which {external.path} does not have. Remove one."
            )
        max_length = external.output.max_list_length
        if max_length is not None and config.evaluation.top_n is EvaluationConfig.top_n:
            lengths = tuple(length for length in config.evaluation.top_n if length <= max_length)
            config = config.with_values(top_n=lengths or (max_length,))
    return config


def _select_protocols(
    config: EvaluationConfig, dataset: Dataset, methods: Sequence[NamedMethod], has_negatives: bool
) -> list[EvaluationProtocol]:
    ranking_only_labels = [
        named.label for named in methods if dataset.implicit or not named.method.capabilities.predicts_ratings
    ]
    has_predictors = len(ranking_only_labels) < len(methods)
    has_list_plugin = any(metric.protocol.name == "catalogue" for metric in config.plugin_metrics)
    is_enabled = {
        "errors": has_predictors,
        "covered": config.covered,
        "sampled": has_negatives,
        "test-items": has_predictors and not config.ranking,
        "catalogue": config.by_popularity or ((bool(ranking_only_labels) or has_list_plugin) and not config.ranking),
    }
    protocols_by_metric = {
        text: get_metric(parse_metric(text, implicit=dataset.implicit, plugins=config.plugin_metrics)).protocol
        for text in config.metric
    }
    requested_names = {*config.ranking, *(protocol.name for protocol in protocols_by_metric.values())}
    protocols = [protocol for name, protocol in PROTOCOLS.items() if is_enabled.get(name) or name in requested_names]

    reason = "The data is implicit"
    if ranking_only_labels and not dataset.implicit:
        reason = f"{quote_value(ranking_only_labels[0])} predicts no ratings"
    if ranking_only_labels and all(protocol.needs is OutputKind.PREDICTION for protocol in protocols):
        raise ConfigError(t"{reason}, so only its lists can be measured. Use {Parameter('ranking', 'catalogue')}.")
    for metric, protocol in protocols_by_metric.items():
        if protocol.name == "sampled" and not has_negatives:
            raise ConfigError(
                t"{metric} needs items to rank among. Add {Parameter('negatives', 99)}, or "
                t"{Parameter('negatives', 'FILE')}."
            )
        if protocol.needs is OutputKind.PREDICTION and not has_predictors:
            raise ConfigError(t"{reason}, so there is no {metric}. Use {Parameter('metric', 'ndcg@10')}.")
    return [protocol for protocol in protocols if has_predictors or protocol.needs is not OutputKind.PREDICTION]
