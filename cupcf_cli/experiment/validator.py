"""Select methods' hyperparameters and ensemble weights on a fold's validation split."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from cupcf_cli.config.fields import SearchSpace
from cupcf_cli.config.schema import Config
from cupcf_cli.data.scale import RatingLevels
from cupcf_cli.errors import ConfigError
from cupcf_cli.evaluation.method_output import OutputKind
from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.parsing import disambiguate_metric, format_metric, parse_metric, resolve_key
from cupcf_cli.evaluation.metrics.registry import get_metric
from cupcf_cli.experiment.early_stopping import LossCurve, Objective, compute_loss_curve, get_loss_sign
from cupcf_cli.experiment.fold_runner import FoldRunner, get_tasks
from cupcf_cli.experiment.planner import create_metric_config
from cupcf_cli.experiment.work_items import CandidateScores, score_candidates
from cupcf_cli.kernels.arrays import encode_pairs, find_sorted
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.models.base import Method, NamedMethod, Task
from cupcf_cli.models.composite import iterate_base_members
from cupcf_cli.models.iterative import IterativeMethod
from cupcf_cli.models.list_weights import Candidates
from cupcf_cli.models.prediction import Prediction
from cupcf_cli.models.ranking import infer_relevance_threshold

MAX_CANDIDATE_USERS = 8000
"""Ranking weights are learned on at most this many users. More would cost time and change little."""


class SearchResult(NamedTuple):
    """The trials of one grid search or TPE search.

    Attributes:
        metric: The metric that the trials were compared by.
        trial_values: Each trial's parameters as text, and its value of `metric`, which is NaN if it failed.
        space: The ranges and values that were searched.
        boundary_options: The options whose selected value is on the boundary of `space`.
    """

    metric: MetricKey
    trial_values: list[tuple[str, float]]
    space: SearchSpace
    boundary_options: Sequence[str]


class EpochSearch(NamedTuple):
    """The training run that selected a base method's epochs.

    Attributes:
        method: The method before the selection.
        metric: The metric that the epochs were compared by.
        values: The value of `metric` after each validated epoch.
        best_epoch: The selected epoch.
    """

    method: IterativeMethod
    metric: MetricKey
    values: dict[int, float]
    best_epoch: int

    @property
    def is_on_boundary(self) -> bool:
        """Whether a better epoch may lie beyond `max_epochs`, or beyond an end of a search's range or grid."""
        epochs = self.method.list_validation_epochs()
        return self.best_epoch == epochs[-1] or (
            bool(self.method.candidate_epochs) and 1 < self.best_epoch == epochs[0]
        )


@dataclass(frozen=True)
class Selection:
    """A method with its hyperparameters selected, a description of each choice, and the searches behind them.

    Attributes:
        epoch_searches: The early stopping of each member of an ensemble by label, or of the method itself under "".
    """

    method: Method
    choices: list[str]
    searches: list[SearchResult]
    epoch_searches: dict[str, EpochSearch]


class FoldValidator:
    """The `Validator` of one fold. It holds the validation split's models, so discard it after `select_params`."""

    def __init__(self, runner: FoldRunner, config: Config, tasks: frozenset[Task]) -> None:
        self.tasks = tasks
        self.train = runner.fold.full_train
        self.seed = runner.fold.spec.splitter.seed
        self._runner = runner
        self._config = config
        self._default_metric = ""
        self._searches: list[SearchResult] = []
        self._epoch_searches: dict[Hashable, EpochSearch] = {}
        self._curves: dict[tuple[Method, Objective], LossCurve] = {}
        self._selected_methods: frozenset[Method] = frozenset()

    def select_params(self, methods: Sequence[NamedMethod]) -> list[Selection]:
        """Give each method the fold's seed, and let it select its hyperparameters."""
        seeded_methods = [named.with_params({"seed": self._runner.fold.spec.model_seed}).method for named in methods]
        for method in seeded_methods:  # An error should not wait for another method's search.
            method.validate_training_set(self.train)
        fallback_metric = "mae" if self._can_predict_ratings(seeded_methods) else "ndcg@10"
        self._default_metric = next(iter(self._config.evaluation.metric), fallback_metric)
        selections = []
        for method in seeded_methods:
            self._searches = []
            self._epoch_searches = {}
            selected_method, choices = method.select_params(self)
            epoch_searches = {
                member.label: search
                for member in iterate_base_members(NamedMethod("", selected_method))
                if (search := self._find_epoch_search(member.method))
            }
            selections.append(Selection(selected_method, choices, self._searches, epoch_searches))
            if epoch_searches:  # A later blend needs these models, and so does the test without refitting.
                self._selected_methods = self._pin_models(selected_method)
        return selections

    @cached_property
    def is_temporal(self) -> bool:
        dataset = self._runner.fold.data.dataset
        return self._runner.fold.spec.splitter.get_validation_splitter(dataset).is_temporal(dataset)

    def get_task(self, metric: str) -> Task:
        (task,) = get_tasks([get_metric(self._parse_metric(metric)).protocol])
        return task

    def clear_cache(self, best_method: Method | None) -> None:
        if best_method:
            self._pin_models(best_method)
        self._validation_runner.clear_cache()

    def select_epoch(self, method: Method) -> int:
        assert isinstance(method, IterativeMethod)
        metric = method.stopping_metric or self._get_stopping_metric(method)
        objective = self._create_objective([method], metric)
        method = replace(method, stopping_metric="")
        if (method, objective) not in self._curves:
            work_item = partial(compute_loss_curve, method=method, objective=objective)
            [[self._curves[method, objective]]] = self._validation_runner.run_work_items([work_item], LossCurve)
        epochs, losses = self._curves[method, objective]
        best_epoch = int(epochs[np.nanargmin(losses)])
        values = dict(zip(epochs.tolist(), (get_loss_sign(objective.key) * losses).tolist(), strict=True))
        self._epoch_searches[method.batch_key, best_epoch] = EpochSearch(method, objective.key, values, best_epoch)
        return best_epoch

    def record_trials(
        self,
        labels: Sequence[str],
        losses: Sequence[float],
        metric: str,
        space: SearchSpace,
        boundary_options: Sequence[str],
    ) -> None:
        choice = self._parse_metric(metric)
        values = [get_loss_sign(choice) * loss for loss in losses]
        self._searches.append(SearchResult(choice, list(zip(labels, values, strict=True)), space, boundary_options))

    def get_ratings(self) -> FloatArray:
        return self._validation_runner.fold.test.ratings

    def predict_ratings(self, methods: Sequence[Method]) -> list[Prediction]:
        return self._validation_runner.predict_test_pairs(methods)

    def get_candidates(self, methods: Sequence[Method]) -> Candidates:
        test = self._validation_runner.fold.test
        is_relevant = test.get_relevance_mask(infer_relevance_threshold(self.train))
        relevant_counts = test.sum_by_user(is_relevant)
        history_sizes = test.history_sizes
        is_usable = (relevant_counts > 0) & (history_sizes > 0)
        rows = np.flatnonzero(is_usable) if is_usable.any() else np.arange(len(test.users))
        rows = rows[:: math.ceil(len(rows) / MAX_CANDIDATE_USERS)]
        work_item = partial(score_candidates, methods=list(methods), users=test.users[rows])
        [[candidates]] = self._validation_runner.run_work_items([work_item], CandidateScores)
        relevant_pairs = encode_pairs(test.pair_user_positions, test.queries.items)[is_relevant]
        _, is_hit = find_sorted(relevant_pairs, encode_pairs(rows[:, None], candidates.items))
        return Candidates(candidates.scores.swapaxes(0, 1), is_hit, relevant_counts[rows], history_sizes[rows])

    def compute_losses(self, methods: Sequence[Method], metric: str) -> list[float]:
        objective = self._create_objective(methods, metric)
        losses = {
            method: get_loss_sign(search.metric) * search.values[search.best_epoch]
            for method in methods
            if (search := self._find_epoch_search(method)) and search.metric == objective.key
        }
        if unscored := [method for method in methods if method not in losses]:
            losses |= zip(unscored, objective.compute_losses(self._validation_runner, unscored), strict=True)
        return [losses[method] for method in methods]

    def _find_epoch_search(self, method: Method) -> EpochSearch | None:
        """Return the search that selected the epochs of `method`, if there was one."""
        if not isinstance(method, IterativeMethod):
            return None
        return self._epoch_searches.get((method.batch_key, method.epochs))

    def _pin_models(self, method: Method) -> frozenset[Method]:
        """Keep the early-stopped models of `method` and of the finished selections cached, and return their methods."""
        base_methods = (member.method for member in iterate_base_members(NamedMethod("", method)))
        models = self._validation_runner.fold.models
        models.pinned_methods = self._selected_methods.union(filter(self._find_epoch_search, base_methods))
        return models.pinned_methods

    def _get_stopping_metric(self, method: Method) -> str:
        """Return the run's first metric that `method` has a value of."""
        metrics = self._config.evaluation.metric or [self._default_metric]
        if not self._can_predict_ratings([method]):
            metrics = [metric for metric in metrics if self.get_task(metric) is Task.RANKING]
        return next(iter(metrics), "ndcg@10")

    def _create_objective(self, methods: Sequence[Method], metric: str) -> Objective:
        """Resolve `metric`, or raise ConfigError if it has no value for `methods` on the validation split."""
        choice = self._parse_metric(metric)
        protocol = get_metric(choice).protocol
        if protocol.needs is OutputKind.PREDICTION and not self._can_predict_ratings(methods):
            raise ConfigError(
                t"tune={metric or choice.name} needs predicted ratings, and there are none here. Use tune=ndcg@10."
            )
        runner = self._validation_runner
        # The thresholds and the rounding come from the training ratings, so that no test rating affects a choice.
        levels = (
            None
            if self.train.implicit
            else RatingLevels.from_ratings(self.train.values, runner.fold.data.dataset.declared_scale)
        )
        metric_config = create_metric_config(self._config.evaluation, levels)
        key = resolve_key(choice, metric_config.thresholds, metric_config.list_lengths)
        test = runner.fold.test
        if key.group and not key.group.get_pair_mask(test).any():
            raise ConfigError(
                f"Cannot tune for {format_metric(key)}: the validation split has no pair in the group [{key.group}]. "
                "Name a wider group."
            )
        return Objective(format_metric(key), key, metric_config)

    @cached_property
    def _validation_runner(self) -> FoldRunner:
        return self._runner.create_validation_runner()

    def _can_predict_ratings(self, methods: Sequence[Method]) -> bool:
        return not self.train.implicit and all(method.capabilities.predicts_ratings for method in methods)

    def _parse_metric(self, text: str) -> MetricKey:
        text = text or self._default_metric
        config = self._config.evaluation
        if not self.train.implicit:
            text = disambiguate_metric(text, config.ranking, config.plugin_metrics)
        return parse_metric(text, implicit=self.train.implicit, plugins=config.plugin_metrics)
