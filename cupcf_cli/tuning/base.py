"""The base class of hyperparameter searches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cupcf_cli.config.fields import Range, SearchSpace
from cupcf_cli.models.base import Method, NamedMethod, Task
from cupcf_cli.models.composite import CompositeMethod, map_base_methods
from cupcf_cli.models.iterative import IterativeMethod

type Params = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class HyperparameterSearch(CompositeMethod):
    """A placeholder that `select_params` replaces with the best trial's method, so it has no output of its own.

    Attributes:
        metric: The metric that trials are compared by. If it is empty, the run's primary metric applies.
    """

    metric: str

    def get_search_space(self, task: Task) -> SearchSpace:
        return {}  # An enclosing search must not tune its options again.

    def _apply_stopping_metric(self, member: NamedMethod) -> Method:
        """Return the member's method, with early stopping for the metric of this search."""

        def set_metric(method: Method) -> Method:
            if isinstance(method, IterativeMethod) and not method.stopping_metric and not method.epochs:
                return replace(method, stopping_metric=self.metric)
            return method

        return map_base_methods(set_metric, member).method


def find_best_trial(losses: Sequence[float]) -> int:
    """Return the index of the lowest loss. The first wins a tie, so the defaults are kept unless a trial is better."""
    return int(np.argmin(np.nan_to_num(losses, nan=np.inf)))


def find_boundary_options(params: Params, space: SearchSpace, method: Method) -> list[str]:
    """Return the options whose value in `params` is on the boundary of `space`, though their type allows more."""
    names = []
    for name, domain in space.items():
        option, _ = method.get_params()[name]
        value = option.parse_value(params[name], name)
        if type(value) not in (int, float):
            continue
        if isinstance(domain, Range):
            boundary = domain.find_nearby_bound(value)
        else:
            grid_values = [option.parse_value(grid_value, name) for grid_value in domain]
            numbers = {number for number in grid_values if type(number) in (int, float)}
            is_unbounded_above = option.none_keyword == "all" and None in grid_values
            is_on_boundary = value == min(numbers) or (value == max(numbers) and not is_unbounded_above)
            boundary = value if is_on_boundary and len(numbers) > 1 else None
        if boundary not in (None, getattr(option.value_type, "min", None), getattr(option.value_type, "max", None)):
            names.append(name)
    return names
