"""The base class of methods that train in epochs, and that can select their number by early stopping."""

import copy
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from cupcf_cli.config.fields import Integer, Option, Range, get_options
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.errors import ConfigError, DivergenceError
from cupcf_cli.models.base import Method, Validator
from cupcf_cli.models.model import Model
from cupcf_cli.parallel.context import Context

_EPOCH_COUNT = Integer(1, 100_000)

Epochs = Annotated[int | None, Option(_EPOCH_COUNT, "Number of training epochs; auto is early stopping", "auto")]
MaxEpochs = Annotated[int, Option(_EPOCH_COUNT, "With epochs=auto, the maximum number of epochs")]
EarlyStoppingEpochs = Annotated[
    int, Option(_EPOCH_COUNT, "With epochs=auto, stop after this many epochs without a better validation value")
]
ValidationInterval = Annotated[int, Option(_EPOCH_COUNT, "With epochs=auto, the epochs between two validations")]
ScheduleEpochs = Annotated[
    int | None,
    Option(_EPOCH_COUNT, "The epochs that the schedule spans; auto is epochs, or max_epochs with epochs=auto", "auto"),
]

type ModelFactory = Callable[[], Model]
"""Builds the model of the latest epoch, or raises DivergenceError. The next epoch may overwrite that model's arrays."""


@dataclass(frozen=True, kw_only=True)
class IterativeMethod(Method):
    """A method that is trained one epoch at a time. Subclasses implement `iterate_epochs` instead of `fit`.

    Attributes:
        schedule_epochs: A subclass whose epochs depend on `total_epochs`, as with a decaying learning rate, makes this
            an option. Early stopping sets it, so that the refit follows the schedule of the validation run.
        candidate_epochs: The ascending epoch counts that a search lets `epochs=auto` select from. All are validated.
        stopping_metric: The metric of the enclosing search. If it is empty, the run's primary metric applies.
    """

    epochs: Epochs = None
    max_epochs: MaxEpochs = 200
    early_stopping_epochs: EarlyStoppingEpochs = 10
    validation_interval: ValidationInterval = 1
    schedule_epochs: int | None = None
    candidate_epochs: tuple[int, ...] = ()
    stopping_metric: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epochs and not self.min_epochs <= self.epochs <= self.total_epochs:
            raise ConfigError(
                f"epochs={self.epochs} must be from {self.min_epochs} to {self.total_epochs} with "
                f"schedule_epochs={self.schedule_epochs}. Change it, or remove schedule_epochs."
            )

    @property
    def total_epochs(self) -> int:
        """The total that a schedule spans."""
        return self.schedule_epochs or self.epochs or self.max_epochs

    @property
    def min_epochs(self) -> int:
        """The first epoch that has a model."""
        return 1

    @property
    def batch_key(self) -> Hashable:
        """Methods that stop the same training run at different epochs share that run."""
        return self._with_epochs(None)

    def get_params(self) -> dict[str, tuple[Option, list[Any]]]:
        """List the method's own options, and then those that set the number of epochs."""
        common_options = {*get_options(IterativeMethod), "schedule_epochs"}
        return dict(sorted(super().get_params().items(), key=lambda param: param[0] in common_options))

    def iterate_epochs(self, train: TrainingSet, context: Context) -> Iterator[ModelFactory]:
        """Train one more epoch on each iteration, whatever `epochs` is.

        Args:
            train: The training set.
            context: The threads to run on.

        Yields:
            A function that builds that epoch's model. Calling it does not affect later epochs.
        """
        raise NotImplementedError

    def copy_model(self, model: Model) -> Model:
        """Return a deep copy of `model`, which later epochs leave unchanged. It shares the training set."""
        return copy.deepcopy(model, {id(model.train): model.train})

    def iterate_models(self, train: TrainingSet, context: Context, epochs: Sequence[int]) -> Iterator[Model]:
        """Yield the model after each of the ascending `epochs`, from one training run."""
        last_epoch = epochs[-1]
        requested_epochs = set(epochs)
        factories = self.iterate_epochs(train, context)
        for step in context.iterate_steps(last_epoch):
            build_model = next(factories)
            epoch = step + 1
            context.progress.set_status(f"epoch {epoch} of {last_epoch}")
            if epoch == last_epoch:
                yield build_model()
            elif epoch in requested_epochs:
                yield self.copy_model(build_model())

    def fit(self, train: TrainingSet, context: Context) -> Model:
        return self.fit_batch([self], train, context)[self]

    def fit_batch(self, methods: Sequence[Self], train: TrainingSet, context: Context) -> dict[Method, Model]:
        """Fit `methods`, which have this method's `batch_key`, in one training run."""
        methods_by_epoch = {method.epochs: method for method in methods if method.epochs}
        if not methods_by_epoch:
            raise ConfigError("epochs=auto needs a validation split. Fit the method with cupcf_cli.fit().")
        epochs = sorted(methods_by_epoch)
        models = dict(zip(epochs, self.iterate_models(train, context, epochs), strict=True))
        return {method: models[method.epochs] for method in methods if method.epochs}

    def with_candidate_epochs(self, domain: Range | Sequence[int | None]) -> Self:
        """Return a copy with `epochs=auto` that selects from `domain`. A schedule spans its maximum by default."""
        if isinstance(domain, Range):
            domain = [*range(int(domain.low), int(domain.high), self.validation_interval), int(domain.high)]
        epochs = sorted(set(filter(None, domain)))
        longest = replace(self, epochs=epochs[-1])
        return replace(longest._with_epochs(None), candidate_epochs=tuple(epochs))

    def list_validation_epochs(self) -> list[int]:
        """List the epochs that `epochs=auto` selects from, in ascending order."""
        interval = self.validation_interval
        last_epoch = min(self.max_epochs, self.total_epochs)
        epochs = self.candidate_epochs or [*range(interval, last_epoch, interval), last_epoch]
        if epochs[-1] < self.min_epochs:
            raise ConfigError(f"max_epochs={last_epoch} is below {self.min_epochs}, the first epoch that has a model.")
        return [epoch for epoch in epochs if epoch >= self.min_epochs]

    def search_epochs(
        self, train: TrainingSet, context: Context, compute_loss: Callable[[Method, Model], float]
    ) -> tuple[dict[int, float], dict[Method, Model]]:
        """Train until the validation loss has not improved for `early_stopping_epochs`, or training diverges.

        Args:
            train: The training rows of the validation split.
            context: The threads to run on.
            compute_loss: Returns the validation loss of an epoch's method and model.

        Returns:
            The loss of each validated epoch, which is NaN for one that diverged, and the best epoch's method and model.
        """
        epochs = self.list_validation_epochs()
        models = self.iterate_models(train, context, epochs)
        losses: dict[int, float] = {}
        best_epoch = epochs[0]
        best_model: dict[Method, Model] = {}
        for epoch in epochs:
            method = self._with_epochs(epoch)
            try:
                model = next(models)
                losses[epoch] = compute_loss(method, model)
            except DivergenceError:
                if not best_model:
                    raise
                losses[epoch] = math.nan
            if not math.isfinite(losses[epoch]):
                losses[epoch] = math.nan
                break
            if not best_model or losses[epoch] < losses[best_epoch]:
                best_epoch = epoch
                best_model = {method: model}
            elif epoch - best_epoch >= self.early_stopping_epochs and not self.candidate_epochs:
                break
        if not best_model:
            raise ConfigError(
                f"epochs=auto found no finite validation value at epoch {best_epoch}: training diverged, or the metric "
                "is undefined on the validation split. Set epochs to a number, or change the metric."
            )
        return losses, best_model

    def select_params(self, validator: Validator) -> tuple[Method, list[str]]:
        if self.epochs:
            return self, []
        method = self._with_epochs(validator.select_epoch(self))
        schedule = f",schedule_epochs={method.schedule_epochs}" if method.schedule_epochs else ""
        return method, [f"epochs={method.epochs}{schedule}"]

    def _with_epochs(self, epochs: int | None) -> Self:
        """Return the method that stops this method's training run after `epochs`."""
        schedule_epochs = self.total_epochs if "schedule_epochs" in get_options(type(self)) else None
        return replace(self, epochs=epochs, schedule_epochs=schedule_epochs, candidate_epochs=(), stopping_metric="")
