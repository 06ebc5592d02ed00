"""Search with a tree-structured Parzen estimator (TPE) and a budget of trials, which `--trials` requests."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from cupcf_cli.config.fields import Range, SearchSpace
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.errors import ConfigError, PluginError
from cupcf_cli.models.base import Capabilities, Method, NamedMethod, Task, Validator
from cupcf_cli.models.iterative import IterativeMethod
from cupcf_cli.tuning.base import HyperparameterSearch, Params, find_best_trial, find_boundary_options
from cupcf_cli.tuning.sampler import Sampler

BATCH_SIZE = 4
"""Trials are proposed in batches, so that they can share work and cores. The size never depends on `--jobs`."""
TRIAL_ERRORS = (ConfigError, PluginError, MemoryError, np.linalg.LinAlgError)
"""The errors that fail one trial and let the search continue."""


class TrialOutcome(NamedTuple):
    """A trial's validation loss, and its method with every choice made. They are NaN and None if it failed."""

    loss: float
    method: Method | None


@dataclass(frozen=True, kw_only=True)
class TPESearch(HyperparameterSearch):
    """A search over the options of its only member. The first trial has the member's defaults.

    Attributes:
        trial_count: The budget. No point is tried twice, so the search ends earlier if it exhausts the space.
        space_overrides: The user's ranges and grids, which override the member's default ones.
    """

    trial_count: int
    space_overrides: tuple[tuple[str, Range | tuple[Any, ...]], ...] = ()

    @property
    def capabilities(self) -> Capabilities:
        capabilities = super().capabilities
        if "k" in self._target.fixed_params and "k" not in dict(self.space_overrides):
            return capabilities
        rules = [rule._replace(k=None) for rule in capabilities.neighbor_rules]
        return replace(capabilities, neighbor_rules=tuple(dict.fromkeys(rules)))

    def validate_training_set(self, train: TrainingSet) -> None:
        """Accept any training set. The defaults are only one trial, and each trial is validated separately."""

    def select_params(self, validator: Validator) -> tuple[Method, list[str]]:
        method = self._target.method
        auto_values = method.get_auto_values(validator.train)
        space = self._resolve_space(validator.get_task(self.metric), auto_values)
        if self._epoch_domain:
            del space["epochs"]
        if not space:
            return self._select_nested_params({}, validator)
        options = {name: option for name, (option, _) in method.get_params().items()}
        sampler = Sampler(space, options, auto_values, self.trial_count, validator.seed)
        points, losses = self._run_search(sampler, self._get_initial_params(space), validator)

        best_index = find_best_trial(losses)
        labels = [
            ",".join(f"{name}={options[name].format_value(value)}" for name, value in params.items())
            for params in points
        ]
        boundary_options = find_boundary_options(points[best_index], space, method)
        validator.record_trials(labels, losses, self.metric, space, boundary_options)
        best_method, nested_choices = self._select_nested_params(points[best_index], validator)
        return best_method, [labels[best_index], *nested_choices]

    @property
    def _target(self) -> NamedMethod:
        (member,) = self.members
        return member

    @property
    def _epoch_domain(self) -> Range | tuple[Any, ...] | None:
        """The user's epoch counts, if they are not sampled because each trial's training run validates all of them."""
        domain = dict(self.space_overrides).get("epochs")
        has_auto = isinstance(domain, tuple) and None in domain
        return domain if isinstance(self._target.method, IterativeMethod) and not has_auto else None

    def _select_nested_params(self, params: Params, validator: Validator) -> tuple[Method, list[str]]:
        """Let the method at the point `params` make its own choices, such as its epochs or a blend's weights."""
        method = self._target.method.with_params(params)
        if isinstance(method, IterativeMethod) and self._epoch_domain:
            method = method.with_candidate_epochs(self._epoch_domain)
        return self._apply_stopping_metric(replace(self._target, method=method)).select_params(validator)

    def _resolve_space(self, task: Task, auto_values: Mapping[str, float]) -> SearchSpace:
        space = self._target.drop_fixed_params(self._target.method.get_search_space(task))
        for name, domain in space.items():
            if isinstance(domain, Range) and domain.is_relative_to_auto and name in auto_values:
                space[name] = domain.scale_bounds(auto_values[name])
        return space | dict(self.space_overrides)

    def _get_initial_params(self, space: SearchSpace) -> Params:
        """Return the member's defaults, moved into the ranges and grids of `space_overrides`."""
        overrides = dict(self.space_overrides)
        default_params = self._target.method.get_params()
        params = {}
        for name, domain in space.items():
            option, (default, *_) = default_params[name]
            if name not in overrides:
                params[name] = default
            elif not isinstance(domain, Range):
                params[name] = default if default in domain else domain[0]
            elif isinstance(default, int | float):
                params[name] = option.round_to_type(min(max(default, domain.low), domain.high))
            else:
                params[name] = option.round_to_type(domain.midpoint)
        return params

    def _run_search(
        self, sampler: Sampler, initial_params: Params, validator: Validator
    ) -> tuple[list[Params], list[float]]:
        """Return the point and the loss of every trial. If all of them fail, raise the first one's error."""
        points: list[Params] = []
        outcomes: list[TrialOutcome] = []
        errors: list[Exception] = []
        sampler.add_point(initial_params)
        for start in range(0, self.trial_count, BATCH_SIZE):
            batch = [initial_params] if start == 0 else []
            batch += sampler.propose_points(min(BATCH_SIZE, self.trial_count - start) - len(batch))
            if not batch:
                break
            points += batch
            outcomes += self._run_trials(batch, validator, errors)
            losses = [outcome.loss for outcome in outcomes]
            sampler.report_losses(batch, losses[-len(batch) :])
            validator.clear_cache(outcomes[find_best_trial(losses)].method)
        if errors and np.isnan(losses).all():
            raise errors[0]
        return points, losses

    def _run_trials(
        self, points: Sequence[Params], validator: Validator, errors: list[Exception]
    ) -> list[TrialOutcome]:
        """Return the outcome at each point. The error of a trial that fails is appended to `errors`."""
        try:
            for params in points:
                self._target.method.with_params(params).validate_training_set(validator.train)
            methods = [self._select_nested_params(params, validator)[0] for params in points]
            return list(map(TrialOutcome, validator.compute_losses(methods, self.metric), methods, strict=True))
        except TRIAL_ERRORS as error:
            if len(points) == 1:
                errors.append(error.with_traceback(None))
                return [TrialOutcome(math.nan, None)]
        return [*self._run_trials([params], validator, errors) for params in points]
