"""The base class of methods, and the types in its interface.

A method is a frozen dataclass whose fields are its options, and `fit` returns a `Model`. Methods that consist of other
methods derive from `CompositeMethod`.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, NamedTuple, Protocol, Self

from cupcf_cli.config.fields import Option, SearchSpace, get_options
from cupcf_cli.config.name_hints import NameKind, get_foreign_name_hint
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.errors import ConfigError
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.models.list_weights import Candidates
from cupcf_cli.models.model import Model
from cupcf_cli.models.neighbor_rule import NeighborRule
from cupcf_cli.models.prediction import Prediction
from cupcf_cli.parallel.context import Context


class Task(Enum):
    """The output that a method is asked for."""

    RATING_PREDICTION = "ratings"
    RANKING = "lists"


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a method supports and requires.

    Attributes:
        needs_ratings: Whether it rejects implicit feedback.
        ranks_by_prediction: Whether its lists are ordered by its predicted ratings.
        has_intervals: Whether its predictions have a `deviation`.
        uses_test_timestamps: Whether it gets the timestamps of the test ratings. No baseline does, so this is never
            a default.
        fitted_user_tasks: The tasks in which it knows users by their indices, and so cannot score them from a history
            that it was not fitted on.
        neighbor_rules: The distinct rules by which it and its members select neighbours.
        side_inputs: The side information that it reads, of "user_features", "item_features" and "trust". A method
            without members is rejected unless the data has at least one of its inputs.
    """

    predicts_ratings: bool = False
    ranks_items: bool = True
    needs_ratings: bool = False
    ranks_by_prediction: bool = False
    has_intervals: bool = False
    uses_test_timestamps: bool = False
    fitted_user_tasks: frozenset[Task] = frozenset()
    neighbor_rules: tuple[NeighborRule, ...] = ()
    side_inputs: frozenset[str] = frozenset()


class WorkEstimate(NamedTuple):
    """The estimated cost of a method's predictions.

    Attributes:
        costs: The cost of each user, or of each item if `by_item`.
        computation_key: Methods with equal keys share the computation, so its cost counts once.
    """

    costs: FloatArray
    by_item: bool
    computation_key: Hashable


class Validator(Protocol):
    """What a method may use to select its hyperparameters in one fold. It gives no access to any test rating.

    An empty `metric` argument means the run's primary metric.
    """

    @property
    def tasks(self) -> frozenset[Task]:
        """The tasks that the method will be run on."""

    @property
    def train(self) -> TrainingSet:
        """The fold's training set."""

    @property
    def seed(self) -> int:
        """The run's seed."""

    @property
    def is_temporal(self) -> bool:
        """Whether the split is by time or order, so that methods are evaluated on each user's later interactions."""

    def get_task(self, metric: str) -> Task:
        """Return the task that `metric` evaluates."""

    def clear_cache(self, best_method: Method | None) -> None:
        """Drop the models of finished trials, apart from the iterative ones of `best_method`, to bound memory."""

    def select_epoch(self, method: Method) -> int:
        """Train an `IterativeMethod` with early stopping, and return its best epoch. No method is trained twice."""

    def record_trials(
        self,
        labels: Sequence[str],
        losses: Sequence[float],
        metric: str,
        space: SearchSpace,
        boundary_options: Sequence[str],
    ) -> None:
        """Record the trials of a search, and the options whose selected value is on the boundary of `space`."""

    def get_ratings(self) -> FloatArray:
        """Return the validation ratings."""

    def predict_ratings(self, methods: Sequence[Method]) -> list[Prediction]:
        """Predict the validation ratings with each method, fitted on the other training ratings."""

    def get_candidates(self, methods: Sequence[Method]) -> Candidates:
        """Return the methods' top items for the validation users, with their scores and relevance."""

    def compute_losses(self, methods: Sequence[Method], metric: str) -> list[float]:
        """Compute each method's `metric` on the validation split, signed so that lower is better."""


@dataclass(frozen=True, kw_only=True)
class Method:
    """An algorithm that predicts ratings or ranks items, with its option values. Equal methods are computed once."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Reject another library's name for an option with a hint, which the generated `__init__` would not give."""
        for name in kwargs.keys() - cls.__dataclass_fields__.keys():
            if hint := get_foreign_name_hint(name, NameKind.OPTION, get_options(cls)):
                raise ConfigError(t"{cls.__name__} has no option '{name}'. {hint}")
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name, option in get_options(type(self)).items():
            object.__setattr__(self, name, option.parse_value(getattr(self, name), name))

    @property
    def capabilities(self) -> Capabilities:
        """What the method supports and requires. By default it ranks items, on explicit or implicit feedback."""
        return Capabilities()

    @property
    def batch_key(self) -> Hashable:
        """Methods with equal keys are run as one batch, as the points of a grid over k are."""
        return self

    def get_params(self) -> dict[str, tuple[Option, list[Any]]]:
        """List the options that can be set.

        Returns:
            Each option with its current values. It has several if the members of an ensemble differ in it.
        """
        return {name: (option, [getattr(self, name)]) for name, option in get_options(type(self)).items()}

    def with_params(self, params: Mapping[str, Any]) -> Self:
        """Set options on a copy of the method.

        Args:
            params: The new values by name. Names that are not options are ignored.

        Returns:
            The copy, or the method itself if `params` has none of its options.
        """
        changes = {name: params[name] for name in get_options(type(self)) if name in params}
        # A copy loses its cached properties, so `file:` would read its file again.
        return replace(self, **changes) if changes else self

    def get_search_space(self, task: Task) -> SearchSpace:
        """Return the default search space of `--trials`.

        Args:
            task: The task that the method is tuned for.

        Returns:
            The range or the values of each searched option.
        """
        return {name: option.search_domain for name, (option, _) in self.get_params().items() if option.search_domain}

    def get_auto_values(self, train: TrainingSet) -> dict[str, float]:
        """Resolve `auto` for the searched options that default to it.

        Args:
            train: The training set that the values depend on.

        Returns:
            The value of each such option.
        """
        return {}

    def validate_training_set(self, train: TrainingSet) -> None:
        """Raise an error if the method cannot handle a training set. This runs before any method is fitted.

        Args:
            train: The training set.
        """

    def select_params(self, validator: Validator) -> tuple[Method, list[str]]:
        """Select hyperparameters on the validation split.

        Args:
            validator: Evaluates methods on the fold's validation split.

        Returns:
            The method to fit, and a description of each choice.
        """
        return self, []

    def fit(self, train: TrainingSet, context: Context) -> Model:
        """Fit the method.

        Args:
            train: The training set.
            context: The threads to run on, and the progress bar.

        Returns:
            The fitted model.
        """
        raise TypeError(f"{type(self).__name__} consists of other methods. Fit it with cupcf_cli.fit().")

    def estimate_work(self, train: TrainingSet) -> WorkEstimate | None:
        """Estimate the cost of predicting, for a method whose fitting is trivial.

        Args:
            train: The training set.

        Returns:
            The estimate, or None if fitting dominates the cost.
        """
        return None


@dataclass(frozen=True)
class NamedMethod:
    """A method with its label.

    Attributes:
        is_reconstruction: Whether its paper could not be read, which tables mark.
        fixed_params: The options that were set explicitly, which an enclosing blend does not override.
        grid_label: For a point of a grid, the label of the whole grid.
        grid_point: The options that vary in that grid, with their values at this point.
        default_params: The options in `grid_point` that have the method's default value.
    """

    label: str
    method: Method
    is_reconstruction: bool = False
    fixed_params: frozenset[str] = frozenset()
    grid_label: str = ""
    grid_point: tuple[tuple[str, str], ...] = ()
    default_params: tuple[str, ...] = ()

    def drop_fixed_params[T](self, params: Mapping[str, T]) -> dict[str, T]:
        """Return the entries of `params` whose names are not in `fixed_params`."""
        return {name: value for name, value in params.items() if name not in self.fixed_params}

    def with_params(self, params: Mapping[str, Any]) -> NamedMethod:
        """Return a copy with `params` set, apart from those in `fixed_params`."""
        return replace(self, method=self.method.with_params(self.drop_fixed_params(params)))


def group_by_batch_key(base_methods: Sequence[Method]) -> list[list[Method]]:
    """Group `base_methods` into the batches that are run together."""
    return list(group_by(base_methods, lambda method: method.batch_key).values())
