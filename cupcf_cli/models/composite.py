"""Methods that consist of other methods: ensembles and hyperparameter searches.

A composite method is never fitted. Only the base methods at the leaves of its tree are, so a base method that several
composites share is computed once.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from cupcf_cli.config.fields import Option, get_options
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.kernels.scores import Scores
from cupcf_cli.models.base import Capabilities, Method, NamedMethod, Task


class MemberWeight(NamedTuple):
    """A method's weight in a composite's output. For a constant term, `method` is None."""

    label: str
    method: Method | None
    weight: float


class ScoredUser(NamedTuple):
    """A batch of one user, with each base method's scores for them."""

    user: UserBatch
    base_scores: Mapping[Method, Scores]


@dataclass(frozen=True, kw_only=True)
class CompositeMethod(Method):
    """A method that has other methods as members, and forwards options to them."""

    members: tuple[NamedMethod, ...] = ()

    @property
    def capabilities(self) -> Capabilities:
        """It supports what all its members support, and requires what any of them requires."""
        members = [member.method.capabilities for member in self.members]
        return Capabilities(
            predicts_ratings=all(member.predicts_ratings for member in members),
            ranks_items=all(member.ranks_items for member in members),
            needs_ratings=any(member.needs_ratings for member in members),
            ranks_by_prediction=all(member.ranks_by_prediction for member in members),
            has_intervals=all(member.has_intervals for member in members),
            neighbor_rules=tuple(dict.fromkeys(*member.neighbor_rules for member in members)),
            side_inputs=frozenset(*member.side_inputs for member in members),
        )

    def get_params(self) -> dict[str, tuple[Option, list[Any]]]:
        """List its own options, and then its members' unfixed ones with their distinct values."""
        own_params = super().get_params()
        member_params: dict[str, tuple[Option, list[Any]]] = {}
        for member in self.members:
            for name, (option, values) in member.drop_fixed_params(member.method.get_params()).items():
                if name not in own_params:
                    _, distinct_values = member_params.setdefault(name, (option, []))
                    distinct_values += [value for value in values if value not in distinct_values]
        return own_params | member_params

    def with_params(self, params: Mapping[str, Any]) -> Self:
        """Set its own options, and forward the other `params` to every member."""
        member_params = {name: value for name, value in params.items() if name not in get_options(type(self))}
        members = tuple(member.with_params(member_params) for member in self.members)
        return replace(super().with_params(params), members=members)

    def get_auto_values(self, train: TrainingSet) -> dict[str, float]:
        """Merge the members' values. If several have an option, the first one's value applies."""
        return {**member.drop_fixed_params(member.method.get_auto_values(train)) for member in reversed(self.members)}

    def validate_training_set(self, train: TrainingSet) -> None:
        for member in self.members:
            member.method.validate_training_set(train)

    def get_members(self, task: Task) -> Sequence[NamedMethod]:
        """Return the members that `task` requires."""
        return self.members

    def get_member_weights(
        self, task: Task, has_votes: Sequence[bool], scored_user: ScoredUser | None
    ) -> list[MemberWeight]:
        """Return the members' weights for one user-item pair.

        Args:
            task: The task whose output is explained.
            has_votes: For each of `get_members(task)`, whether its output for the pair is not a fallback.
            scored_user: The user whose scores are explained. Without one, weights omit the normalization of scores.
        """
        return [MemberWeight(member.label, member.method, 1.0) for member in self.get_members(task)]


def get_base_methods(methods: Iterable[Method], *tasks: Task) -> list[Method]:
    """Return the distinct base methods that must be fitted to run `methods` on `tasks`."""
    base_methods: list[Method] = []
    for method in methods:
        for task in tasks:
            if isinstance(method, CompositeMethod):
                base_methods += get_base_methods((member.method for member in method.get_members(task)), task)
            else:
                base_methods.append(method)
    return list(dict.fromkeys(base_methods))


def map_base_methods(transform: Callable[[Method], Method], named: NamedMethod) -> NamedMethod:
    """Return a copy of `named` in which `transform` has replaced every base method."""
    if not isinstance(named.method, CompositeMethod):
        return replace(named, method=transform(named.method))
    members = tuple(map_base_methods(transform, member) for member in named.method.members)
    return replace(named, method=replace(named.method, members=members))


def distribute_weight(
    root: MemberWeight, task: Task, has_votes: Mapping[Method, bool], scored_user: ScoredUser | None = None
) -> list[MemberWeight]:
    """Distribute the weight of `root` for one user-item pair over its base methods, which key `has_votes`."""
    if not isinstance(root.method, CompositeMethod):
        return [root]
    member_has_votes = [
        any(map(has_votes.get, get_base_methods([member.method], task))) for member in root.method.get_members(task)
    ]
    return [
        *distribute_weight(member._replace(weight=member.weight * root.weight), task, has_votes, scored_user)
        for member in root.method.get_member_weights(task, member_has_votes, scored_user)
    ]


def iterate_base_members(named: NamedMethod) -> Iterator[NamedMethod]:
    """Yield every base method in the tree of `named`, with its label, whichever task it serves."""
    if isinstance(named.method, CompositeMethod):
        for member in named.method.members:
            yield from iterate_base_members(member)
    else:
        yield named
