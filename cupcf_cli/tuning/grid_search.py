"""Grid search, which the option `tune` requests."""

from dataclasses import dataclass, replace

from cupcf_cli.config.fields import SearchSpace
from cupcf_cli.models.base import Capabilities, Method, Validator
from cupcf_cli.models.neighbor_rule import NeighborRule
from cupcf_cli.tuning.base import HyperparameterSearch, find_best_trial, find_boundary_options


@dataclass(frozen=True, kw_only=True)
class GridSearch(HyperparameterSearch):
    """An exhaustive search over `members`, which are the points of a grid."""

    @property
    def capabilities(self) -> Capabilities:
        """A neighbour rule keeps the values that every point has, and the others count as tuned."""
        rules_by_point = [member.method.capabilities.neighbor_rules for member in self.members]
        common_values = set.intersection(*({*rule for rule in point} for point in rules_by_point))
        rules = [
            NeighborRule(select if select in common_values else None, k if k in common_values else None)
            for select, k in rules_by_point[0]
        ]
        return replace(super().capabilities, neighbor_rules=tuple(dict.fromkeys(rules)))

    def select_params(self, validator: Validator) -> tuple[Method, list[str]]:
        candidates = [self._apply_stopping_metric(member).select_params(validator) for member in self.members]
        losses = validator.compute_losses([method for method, _ in candidates], self.metric)
        best_index = find_best_trial(losses)
        points = [dict(member.grid_point) for member in self.members]
        labels = [",".join(f"{name}={value}" for name, value in params.items()) for params in points]
        grid: SearchSpace = {name: tuple(dict.fromkeys(params[name] for params in points)) for name in points[0]}
        boundary_options = find_boundary_options(points[best_index], grid, self.members[best_index].method)
        validator.record_trials(labels, losses, self.metric, grid, boundary_options)
        best_method, nested_choices = candidates[best_index]
        return best_method, [labels[best_index], *nested_choices]
