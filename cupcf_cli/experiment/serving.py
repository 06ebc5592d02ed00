"""Inference with a method that is fitted on a whole data set. Users and items are indices here, and ids in `api`."""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cupcf_cli.config.schema import Config
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import Queries, UserBatch
from cupcf_cli.errors import ConfigError, join_messages
from cupcf_cli.experiment import work_items
from cupcf_cli.experiment.executors import open_executor
from cupcf_cli.experiment.fold import Fold
from cupcf_cli.experiment.fold_runner import FoldRunner
from cupcf_cli.experiment.partitioning import partition_neighbor_queries, partition_users
from cupcf_cli.experiment.validator import FoldValidator
from cupcf_cli.experiment.work_items import ListRequest, Recommendations
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray
from cupcf_cli.models.base import Method, NamedMethod, Task
from cupcf_cli.models.composite import MemberWeight, ScoredUser, distribute_weight, get_base_methods
from cupcf_cli.models.ensemble.base import combine_base_predictions
from cupcf_cli.models.knn.method import Neighbours
from cupcf_cli.models.knn.neighbor_lists import RankedNeighbors, list_similar_items
from cupcf_cli.models.model_cache import FittedModels, ModelCache, predict_all, score_all
from cupcf_cli.models.prediction import Contributions, Prediction
from cupcf_cli.parallel.context import Context
from cupcf_cli.parallel.progress import Reporter
from cupcf_cli.plugins.loader import PluginSnapshot
from cupcf_cli.splitting.base import PreparedData
from cupcf_cli.splitting.fold_spec import FoldSpec
from cupcf_cli.splitting.registry import create_splitter
from cupcf_cli.text.formatting import quote_value
from cupcf_cli.tuning.base import HyperparameterSearch

type UserInput = IndexArray | CSRMatrix
"""The indices of training users, or one row of ratings for each new user."""


class MemberOutput(NamedTuple):
    """One base method's term in a prediction or a score, which is the sum of `weight * value` over all members."""

    label: str
    weight: float
    value: float
    vote_count: int | None
    contributions: Contributions | None


class PersistentFold(Fold):
    """A fold that never evicts a fitted model, and keeps its models when it is pickled."""

    def __init__(self, data: PreparedData, spec: FoldSpec, train: TrainingSet, fitted_models: FittedModels) -> None:
        super().__init__(data, spec, ModelCache(train, fitted_models))
        self.fitted_models = fitted_models

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.data, self.spec, self.train, self.fitted_models)


class InferenceEngine:
    """Runs one method on a fold whose training set is all the data. Models are fitted and tuned on first use."""

    def __init__(
        self, named_method: NamedMethod, data: PreparedData, config: Config, plugins: PluginSnapshot, reporter: Reporter
    ) -> None:
        self.named_method = named_method
        self.config = config
        self.reporter = reporter
        train = TrainingSet.from_dataset(data.dataset, seed=config.training.seeds[0])
        self.fold = PersistentFold(data, FoldSpec(create_splitter(config)), train, {})
        self._plugins = plugins
        self._selected_methods: dict[frozenset[Task], Method] = {}

    @property
    def tasks(self) -> list[Task]:
        """The tasks that both the method and the data support."""
        if self.named_method.method.capabilities.predicts_ratings and not self.fold.data.dataset.implicit:
            return [Task.RATING_PREDICTION, Task.RANKING]
        return [Task.RANKING]

    def fit_models(self) -> None:
        """Select hyperparameters and fit every base model. On a cluster, the workers fit their own models instead."""
        with self._open_runner("Fitting") as runner:
            method = self._select_params(runner, *self.tasks)
            if not self.config.execution.scheduler:
                context = runner.executor.context
                for model in self.fold.models.get_or_fit(get_base_methods([method], *self.tasks), context).values():
                    model.prepare(None, context)

    def predict_pairs(self, users: IndexArray, items: IndexArray, timestamps: FloatArray | None) -> Prediction:
        """Predict the rating of each pair."""
        with self._open_runner("Predicting") as runner:
            method = self._select_params(runner, Task.RATING_PREDICTION)
            predictions = runner.predict(get_base_methods([method], Task.RATING_PREDICTION), users, items, timestamps)
            return combine_base_predictions(method, predictions, self.fold.train.scale)

    def score_pairs(self, users: IndexArray, items: IndexArray) -> FloatArray:
        """Return the ranking score of each pair, or NaN where the method has none."""
        train = self.fold.train
        scores = np.full(len(users), np.nan)
        if len(users):
            distinct_users, queries, order = Queries.from_pairs(users, items, train.n_users)
            with self._open_runner("Scoring") as runner:
                method = self._select_params(runner, Task.RANKING)
                recommendations = runner.recommend([method], distinct_users, ListRequest(1, queries.pattern))
            scores[order] = recommendations[method].requested_scores
        return np.where((scores > -np.inf) & (items < len(self.fold.data.dataset.item_ids)), scores, np.nan)

    def iterate_lists(self, users: UserInput, request: ListRequest) -> Iterator[Recommendations]:
        """Yield the lists of `users` in order, in chunks of bounded size."""
        with self._open_runner("Recommending") as runner:
            method = self._select_params(runner, *self.tasks)
            if isinstance(users, CSRMatrix):
                new_users = self._create_user_batch(users)
                yield from work_items.recommend(self.fold, runner.executor.context, [method], new_users, request)
                return
            base_methods = get_base_methods([method], Task.RANKING)
            pending_items = [
                partial(work_items.recommend, methods=[method], users=users[rows], request=request)
                for rows in partition_users(self.fold.train, base_methods, users, request.list_length, streaming=True)
            ]
            for chunks in runner.run_work_items(pending_items, Recommendations, streaming=True):
                yield from chunks

    def get_knn_members(self) -> list[tuple[str, Neighbours]]:
        """Return the labeled base methods that have a similarity measure, on the same side as the first of them."""
        method = self.named_method.method
        if isinstance(method, HyperparameterSearch) and self._find_knn_members(method):
            with self._open_runner("Tuning") as runner:  # The measure depends on the selected hyperparameters.
                method = self._select_params(runner, *self.tasks)
        return self._find_knn_members(method)

    def iterate_neighbors(self, side: str, indices: IndexArray, n: int) -> Iterator[RankedNeighbors]:
        """Yield the `n` nearest neighbors of users or items in chunks, by each measure of `get_knn_members`.

        A method without a measure uses the item similarities of its fitted model, if that has any.
        """
        weightings = [method.weighting for _, method in self.get_knn_members()]
        with self._open_runner("Ranking") as runner:
            if weightings:
                train = self.fold.train.transposed if side == "item" else self.fold.train
                pending_items = [
                    partial(
                        work_items.find_nearest_neighbors,
                        weightings=weightings,
                        side=side,
                        indices=indices[rows],
                        neighbor_count=n,
                    )
                    for rows in partition_neighbor_queries(train, weightings, indices, n)
                ]
                for chunks in runner.run_work_items(pending_items, RankedNeighbors, streaming=True):
                    yield from chunks
                return
            if side == "item":
                base_methods = get_base_methods([self._select_params(runner, Task.RANKING)], Task.RANKING)
                for model in self.fold.models.get_or_fit(base_methods, runner.executor.context).values():
                    if model.compute_item_similarities(indices[:1]) is not None:
                        yield from list_similar_items(model, indices, n)
                        return
        label = quote_value(self.named_method.label)
        raise ConfigError(f"{label} has no single similarity of {side}s to show. Choose a measure, such as pearson.")

    def explain_outputs(self, user: UserInput, items: IndexArray, task: Task) -> list[list[MemberOutput]]:
        """Decompose one user's prediction or score of each item into the outputs of the method's members."""
        user_batch = self._create_user_batch(user)
        queries = Queries.from_matrix(items[None])
        values: dict[Method, FloatArray] = {}
        votes: dict[Method, Array | None] = {}
        contributions: dict[Method, Sequence[Contributions | None]] = {}
        with self._open_runner("Explaining") as runner:
            method = self._select_params(runner, task)
            models = self.fold.models.get_or_fit(get_base_methods([method], task), Context())
            scored_user = None
            if task is Task.RATING_PREDICTION:
                for member, prediction in predict_all(models, user_batch, queries, Context()).items():
                    values[member] = prediction.value
                    votes[member] = prediction.votes
                    model = models[member]
                    contributions[member] = [model.explain_prediction(user_batch, item) for item in items.tolist()]
            else:
                scored_user = ScoredUser(user_batch, score_all(models, user_batch))
                for member, scores in scored_user.base_scores.items():
                    values[member] = scores.gather(queries.pattern)
                    votes[member] = None if scores.neighbor_counts is None else scores.neighbor_counts[0, items]
                    contributions[member] = models[member].explain_scores(user_batch, items)

        def iterate_members(index: int) -> Iterator[MemberOutput]:
            vote_counts = {member: None if counts is None else int(counts[index]) for member, counts in votes.items()}
            has_votes = {member: count != 0 for member, count in vote_counts.items()}
            root = MemberWeight(self.named_method.label, method, 1.0)
            for label, member, weight in distribute_weight(root, task, has_votes, scored_user):
                if member is None:  # The weight of a constant term is its value.
                    yield MemberOutput(label, 1.0, weight, 0, None)
                else:
                    value = float(values[member][index])
                    yield MemberOutput(label, weight, value, vote_counts[member], contributions[member][index])

        return [list(iterate_members(index)) for index in range(len(items))]

    def __getstate__(self) -> dict[str, Any]:
        if not self._plugins.files:
            return vars(self)
        with (
            self._plugins.enable_imports()
        ):  # pickle can look up a plug-in's classes only while its source is importable.
            return {"plugins": self._plugins, "pickled_state": pickle.dumps(vars(self))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if plugins := state.get("plugins"):
            with plugins.enable_imports():
                plugins.load()
                state = pickle.loads(state["pickled_state"]) | {"_plugins": plugins}
        vars(self).update(state)

    @contextmanager
    def _open_runner(self, progress_title: str) -> Iterator[FoldRunner]:
        """Start an executor for one call, so that the engine holds no threads or connections between calls."""
        with (
            self.reporter.track_progress(progress_title) as progress,
            open_executor(self.config.execution, self._plugins, progress) as executor,
        ):
            yield FoldRunner(self.fold, executor)

    def _select_params(self, runner: FoldRunner, *tasks: Task) -> Method:
        """Return the method with its hyperparameters selected for `tasks`, reusing any selection that covers them."""
        for selected_tasks, method in self._selected_methods.items():
            if selected_tasks.issuperset(tasks):
                return method
        [selection] = FoldValidator(runner, self.config, frozenset(tasks)).select_params([self.named_method])
        self._selected_methods[frozenset(tasks)] = selection.method
        if selection.choices:
            self.reporter.note(t"Chose on a validation split: {join_messages('; ', selection.choices)}")
        return selection.method

    def _create_user_batch(self, users: UserInput) -> UserBatch:
        if isinstance(users, CSRMatrix):
            return UserBatch.from_new_users(self.fold.train, users)
        return self.fold.get_users(users)

    def _find_knn_members(self, method: Method) -> list[tuple[str, Neighbours]]:
        task = self.tasks[0]
        has_votes = dict.fromkeys(get_base_methods([method], task), True)
        members = distribute_weight(MemberWeight(self.named_method.label, method, 1.0), task, has_votes)
        knn_members = [(label, member) for label, member, _ in members if isinstance(member, Neighbours)]
        return [(label, member) for label, member in knn_members if member.side == knn_members[0][1].side]
