"""`@method`: a user-defined model, which may wrap another library."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from cupcf_cli.config.declarations import Declaration, create_decorator
from cupcf_cli.config.fields import Option, get_options
from cupcf_cli.config.side_inputs import find_read_inputs, iterate_attribute_reads
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import Queries, UnfittedUsersError, UserBatch
from cupcf_cli.errors import DivergenceError, PluginError
from cupcf_cli.kernels.arrays import encode_pairs, find_sorted, partition_by_cost
from cupcf_cli.kernels.csr import CSRMatrix, expand_indptr
from cupcf_cli.kernels.scores import MAX_SCORE, MaskedScores, Scores, SparseScores
from cupcf_cli.kernels.types import BoolArray, FloatArray, IndexArray
from cupcf_cli.models.base import Capabilities, Method, Task
from cupcf_cli.models.iterative import IterativeMethod, ModelFactory
from cupcf_cli.models.model import BLOCK_CELLS, Model
from cupcf_cli.models.prediction import Contributions, Prediction
from cupcf_cli.models.rating import RatingModel
from cupcf_cli.parallel.cache import PicklableLock
from cupcf_cli.parallel.context import Context

MAX_PROBE_PAIRS = 100_000
"""A model that predicts none of the requested pairs is probed on this many others before it is rejected."""


@dataclass(frozen=True, kw_only=True)
class ModelDeclaration(Declaration):
    """A class under `@method`, with the values of its options."""

    kind = "method"
    cold_start: bool | None = None
    stopping_defaults: tuple[tuple[str, int], ...] = ()

    def create_method(self) -> Method:
        """Create the method with its default options. A class whose constructor takes `epochs` trains itself."""
        arguments = dict(self.arguments)
        if not hasattr(self.function, "train_epoch") or "epochs" in arguments:
            return PluginMethod(declaration=self)
        return IterativePluginMethod(declaration=self).with_params(arguments | dict(self.stopping_defaults))

    def serves_cold(self, *side_inputs: str) -> bool:
        """Whether `predict` accepts users or items without training ratings, which `side_inputs` describe."""
        if self.cold_start is not None:
            return self.cold_start
        return not (self.side_inputs | find_read_inputs(self.function)).isdisjoint(side_inputs)


def method[T: type](
    name: str,
    *,
    cold_start: bool | None = None,
    side_inputs: Iterable[str] = (),
    max_epochs: int | None = None,
    early_stopping_epochs: int | None = None,
    validation_interval: int | None = None,
) -> Callable[[T], T]:
    """Declare a class as a method. Its constructor fits the model, and its keyword arguments become options.

    `__init__` gets the `TrainingSet`. The class has `predict(users, items)`, which returns a rating for each pair of
    indices, or `score(users)`, which returns a users × items matrix for a `UserBatch`, or both. NaN means that there
    is no prediction or score, and so does an entry that a sparse matrix lacks.

    If the class has `train_epoch()`, its constructor only initializes the model. It then gets the option `epochs`,
    whose default `auto` is early stopping on the validation split. Its instances must support `copy.deepcopy`.

    Args:
        name: Its name in a method specification.
        cold_start: Whether `predict` gets users and items without training ratings. By default it gets such users
            if the class reads user features or trust, and such items if it reads item features.
        side_inputs: Those of "user_features", "item_features" and "trust" that it requires. Data that has none of
            them is rejected.
        max_epochs: The default of that option, which limits early stopping, if not 200.
        early_stopping_epochs: The default number of epochs without improvement that stops training, if not 10.
        validation_interval: The default number of epochs between two validations, if not 1.

    Returns:
        A decorator that returns the class itself.

    Example:
        >>> @method("co-occurrence")
        ... class CoOccurrence:
        ...     def __init__(self, train, power: float = 1.0):
        ...         self.weights = (train.matrix.T @ train.matrix).power(power)
        ...
        ...     def score(self, users):
        ...         return users.matrix @ self.weights
    """
    keywords = {
        "max_epochs": max_epochs,
        "early_stopping_epochs": early_stopping_epochs,
        "validation_interval": validation_interval,
    }
    options = get_options(IterativeMethod)
    defaults = tuple(
        (key, options[key].parse_value(value, f'@method("{name}"): {key}'))
        for key, value in keywords.items()
        if value is not None
    )
    declare = create_decorator(ModelDeclaration, name, side_inputs, cold_start=cold_start, stopping_defaults=defaults)

    def declare_class(model_class: T) -> T:
        if not inspect.isclass(model_class) or not (hasattr(model_class, "predict") or hasattr(model_class, "score")):
            raise PluginError(f'@method("{name}") needs a class that has predict(users, items) or score(users).')
        if defaults and not hasattr(model_class, "train_epoch"):
            raise PluginError(f'@method("{name}") sets {defaults[0][0]}, which needs a class that has train_epoch().')
        declare(model_class)
        return model_class

    return declare_class


@dataclass(frozen=True, kw_only=True)
class PluginMethod(Method):
    """The `Method` of a class under `@method`."""

    declaration: ModelDeclaration

    @property
    def capabilities(self) -> Capabilities:
        has_predict = hasattr(self.declaration.function, "predict")
        has_score = hasattr(self.declaration.function, "score")
        scores_histories = has_score and not _reads_user_codes(self.declaration.function)
        return Capabilities(
            predicts_ratings=has_predict,
            needs_ratings=not has_score,
            ranks_by_prediction=not has_score,
            fitted_user_tasks=frozenset(Task) - {Task.RANKING} if scores_histories else frozenset(Task),
            side_inputs=self.declaration.side_inputs,
        )

    def get_params(self) -> dict[str, tuple[Option, list[Any]]]:
        options = self.declaration.options
        return {name: (options[name], [value]) for name, value in self.declaration.arguments} | super().get_params()

    def with_params(self, params: Mapping[str, Any]) -> Self:
        return replace(super().with_params(params), declaration=self.declaration.with_params(params))

    def fit(self, train: TrainingSet, context: Context) -> Model:
        return self._create_adapter(train, self.declaration.call(train))

    def _create_adapter(self, train: TrainingSet, instance: Any) -> Model:
        adapter_class = _PredictAdapter if self.capabilities.ranks_by_prediction else _ScoreAdapter
        return adapter_class(train, self.declaration, instance)


@dataclass(frozen=True, kw_only=True)
class IterativePluginMethod(IterativeMethod, PluginMethod):
    """The `Method` of a class under `@method` that has `train_epoch`."""

    def iterate_epochs(self, train: TrainingSet, context: Context) -> Iterator[ModelFactory]:
        instance = self.declaration.call(train)
        while True:
            with self.declaration.wrap_exceptions():
                instance.train_epoch()
            yield partial(self._create_adapter, train, instance)

    def copy_model(self, model: Model) -> Model:
        try:
            return super().copy_model(model)
        except (TypeError, RuntimeError) as error:
            raise self.declaration.create_error(
                f"must support copy.deepcopy, which keeps an epoch's model ({error}). Define __deepcopy__, or set "
                "epochs to one number"
            ) from error


class _NaNOutputError(PluginError, DivergenceError):
    """A plug-in's model returned only NaN."""


def _reads_user_codes(model_class: Any) -> bool:
    """Whether the class's `score` itself reads `users.codes`. A function that it calls raises when it runs."""
    code = getattr(inspect.unwrap(model_class.score), "__code__", None)
    if code is None or not code.co_argcount:
        return False
    parameter = code.co_varnames[min(code.co_argcount, 2) - 1]
    return any(read.is_local and read.receiver == parameter for read in iterate_attribute_reads(code, {"codes"}))


class _PredictAdapter(RatingModel):
    """Call the `predict` of the user's model from one thread at a time, and validate its results.

    A model that returns only NaN would be credited with the results of its fallback, so it is rejected. One call
    cannot establish that, since it may cover a single user. A call without any result therefore triggers a probe.
    """

    def __init__(self, train: TrainingSet, declaration: ModelDeclaration, instance: Any) -> None:
        super().__init__(train)
        self._declaration = declaration
        self._model = instance
        self._lock = PicklableLock()
        # Other libraries seldom handle a user or an item without training ratings, so they are skipped by default.
        self._served_user_mask = (train.user.size > 0) | declaration.serves_cold("user_features", "trust")
        self._served_item_mask = (train.item.size > 0) | declaration.serves_cold("item_features")

    def predict(self, users: UserBatch, queries: Queries) -> Prediction:
        train = self.train
        with self._add_name_to_errors():
            pair_users = users.codes.take(queries.row_indices)
        is_served = self._served_user_mask.take(pair_users) & self._served_item_mask.take(queries.items)
        predictions = np.full(len(pair_users), np.nan)
        if is_served.any():
            predictions[is_served] = self._call_predict(pair_users[is_served], queries.items[is_served])
        is_covered = np.isfinite(predictions)
        if is_served.any() and not is_covered.any() and self._predicts_only_nan:
            raise self._create_nan_error("predicted only NaN or infinity")
        predictions = np.where(is_covered, predictions, train.predict_baseline(pair_users, queries.items))
        return Prediction.from_unclipped(predictions, is_covered, train.scale)

    def _create_nan_error(self, predicate: str) -> PluginError:
        return self._declaration.create_error(f"{predicate}. Check whether its training diverged", _NaNOutputError)

    @contextmanager
    def _add_name_to_errors(self) -> Iterator[None]:
        try:
            yield
        except UnfittedUsersError as error:
            raise error.add_prefix(f"Method '{self._declaration.name}' ") from None

    def _call_predict(self, users: IndexArray, items: IndexArray) -> FloatArray:
        with self._lock, self._declaration.wrap_exceptions():
            predictions = np.asarray(self._model.predict(users.astype(np.int64), items.astype(np.int64)), np.float64)
        if predictions.shape != users.shape:
            raise self._declaration.create_error(f"predicted the shape {predictions.shape} for {len(users):,} pairs")
        return predictions

    @cached_property
    def _predicts_only_nan(self) -> bool:
        """Whether the model predicts no unrated pair in a fixed sample of up to `MAX_PROBE_PAIRS` pairs."""
        train = self.train
        served_users = np.flatnonzero(self._served_user_mask).astype(np.uint32)
        served_items = np.flatnonzero(self._served_item_mask).astype(np.uint32)
        pair_count = len(served_users) * len(served_items)
        sample = np.random.default_rng(0).choice(pair_count, min(pair_count, MAX_PROBE_PAIRS), replace=False)
        users = served_users[sample // len(served_items)]
        items = served_items[sample % len(served_items)]
        _, is_rated = find_sorted(encode_pairs(train.users, train.items), encode_pairs(users, items))
        return not is_rated.all() and not np.isfinite(self._call_predict(users[~is_rated], items[~is_rated])).any()


class _ScoreAdapter(_PredictAdapter):
    """The adapter for a model that has `score`."""

    def score(self, users: UserBatch) -> Scores:
        matrix = self._call_score(users)
        if not isinstance(matrix, np.ndarray) and (matrix.data > 0).all():
            # With only positive scores, 0 can mean "no score", so the matrix stays sparse.
            data = np.minimum(matrix.data.astype(np.float64), MAX_SCORE)
            rows = CSRMatrix(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), data)
            return SparseScores(rows, self.train.n_items)
        scores = _densify_with_nan(matrix)
        is_scored = ~np.isnan(scores)
        if not is_scored.all() and not (is_scored & self._get_candidate_mask(users)).any() and self._scores_only_nan:
            raise self._create_nan_error("scored only NaN")
        return MaskedScores.from_mask(np.clip(scores, -MAX_SCORE, MAX_SCORE, out=scores), is_scored)

    def explain_scores(self, user: UserBatch, items: IndexArray) -> list[Contributions | None]:
        try:
            return Model.explain_scores(self, user, items)
        except UnfittedUsersError:  # Ablation needs a model that can score a modified history.
            return [None] * len(items)

    def _call_score(self, users: UserBatch) -> Any:
        """Return a copy of the model's scores, as a NumPy array or a SciPy CSR matrix."""
        with self._lock, self._add_name_to_errors(), self._declaration.wrap_exceptions():
            result = self._model.score(users)
            matrix = result.tocsr(copy=True) if hasattr(result, "tocsr") else np.array(result, np.float64, order="C")
        expected_shape = len(users), self.train.n_items
        if matrix.shape != expected_shape:
            raise self._declaration.create_error(
                f"scored the shape {matrix.shape}, and not users × items, {expected_shape}"
            )
        if not isinstance(matrix, np.ndarray):
            matrix.sum_duplicates()
        return matrix

    def _get_candidate_mask(self, users: UserBatch) -> BoolArray:
        """Mark the scores that show whether a model works: those of known users for served items that they lack."""
        mask = np.outer(users.history_sizes > 0, self._served_item_mask)
        mask[expand_indptr(users.excluded_items.indptr), users.excluded_items.indices] = False
        return mask

    @cached_property
    def _scores_only_nan(self) -> bool:
        """Whether the model returns NaN, and scores no candidate item for any training user."""
        known_users = np.flatnonzero(self.train.user.size).astype(np.uint32)
        has_nan = False
        for rows in partition_by_cost(np.full(len(known_users), self.train.n_items), BLOCK_CELLS):
            users = UserBatch(self.train, known_users[rows])
            matrix = self._call_score(users)
            candidate_mask = self._get_candidate_mask(users)
            if (candidate_mask & ~np.isnan(_densify_with_nan(matrix))).any():
                return False
            has_nan |= bool(np.isnan(matrix[candidate_mask] if isinstance(matrix, np.ndarray) else matrix.data).any())
        return has_nan


def _densify_with_nan(matrix: Any) -> FloatArray:
    """Convert a SciPy CSR matrix to an array with NaN for its absent entries, and return an array unchanged."""
    if isinstance(matrix, np.ndarray):
        return matrix
    dense = np.full(matrix.shape, np.nan)
    dense[expand_indptr(matrix.indptr), matrix.indices] = matrix.data
    return dense
