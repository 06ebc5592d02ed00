"""Partition a fold's predictions and lists into work items, run them, and assemble the results."""

from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cupcf_cli.evaluation.method_output import MethodOutput, OutputKind, SampledScores
from cupcf_cli.evaluation.metrics.base import EvaluationProtocol
from cupcf_cli.evaluation.negative_sampling import Negatives
from cupcf_cli.experiment import work_items
from cupcf_cli.experiment.checkpoint import Checkpoint
from cupcf_cli.experiment.fold import Fold
from cupcf_cli.experiment.partitioning import partition_pairs, partition_users
from cupcf_cli.experiment.work_items import ListRequest, Recommendations, WorkItem, concatenate_results
from cupcf_cli.kernels.csr import CSRPattern, expand_indptr
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.kernels.types import BoolArray, FloatArray, IndexArray
from cupcf_cli.models.base import Method, Task, group_by_batch_key
from cupcf_cli.models.composite import get_base_methods
from cupcf_cli.models.ensemble.base import combine_base_predictions
from cupcf_cli.models.prediction import Prediction
from cupcf_cli.parallel.executor import Executor


def get_tasks(protocols: Collection[EvaluationProtocol]) -> frozenset[Task]:
    """Return the tasks whose output `protocols` evaluate."""
    return frozenset(
        Task.RATING_PREDICTION if protocol.needs is OutputKind.PREDICTION else Task.RANKING for protocol in protocols
    )


class FoldRunner:
    """Run methods on one fold. Their hyperparameters must already be selected."""

    def __init__(
        self, fold: Fold, executor: Executor[Fold], checkpoint: Checkpoint | None = None, name: str = ""
    ) -> None:
        """Create a runner that saves its work items in `checkpoint`, in files whose names start with `name`."""
        self.fold = fold
        self.executor = executor
        self._checkpoint = checkpoint
        self._name = name
        self._test_predictions: dict[Method, Prediction] = {}

    def create_validation_runner(self) -> FoldRunner:
        """Return a runner for the fold's validation split. Without refitting, the two share their models."""
        spec = replace(self.fold.spec, is_validation=True)
        fold = Fold(self.fold.data, spec, None if spec.refit else self.fold.models)
        return FoldRunner(fold, self.executor, self._checkpoint, f"{self._name}-validation")

    def clear_cache(self) -> None:
        """Drop the cached models and predictions, so that memory does not grow with the number of trials."""
        self.fold.models.clear_with_training_cache()
        self._test_predictions = {}

    def compute_outputs(
        self,
        methods: Sequence[Method],
        protocols: Collection[EvaluationProtocol],
        list_length: int,
        negatives: Negatives | None,
    ) -> list[MethodOutput]:
        """Compute each method's output for the test set, as far as `protocols` need it."""
        tasks = get_tasks(protocols)
        outputs = dict.fromkeys(methods, MethodOutput())
        if Task.RATING_PREDICTION in tasks:
            predictors = [method for method in outputs if method.capabilities.predicts_ratings]
            outputs |= zip(predictors, map(MethodOutput, self.predict_test_pairs(predictors)), strict=True)
        if Task.RANKING not in tasks:
            return [outputs[method] for method in methods]

        test = self.fold.test
        request = ListRequest(list_length)
        negative_items = None
        if negatives and any(protocol.needs is OutputKind.SAMPLED for protocol in protocols):
            negative_items = negatives.select_items(test, self.fold.data.dataset)
            scored_items, is_negative = _concatenate_rows(test.queries.pattern, negative_items)
            request = ListRequest(list_length, scored_items)
        rankers = [method for method in outputs if method.capabilities.ranks_items]
        for method, recommendations in self.recommend(rankers, test.users, request).items():
            sampled = None
            if negative_items and (scores := recommendations.requested_scores) is not None:
                sampled = SampledScores(scores[~is_negative], negative_items, scores[is_negative])
            outputs[method] = replace(outputs[method], lists=recommendations.lists, sampled=sampled)
        return [outputs[method] for method in methods]

    def predict_test_pairs(self, methods: Sequence[Method]) -> list[Prediction]:
        """Predict the test pairs with each method. Predictions are cached, so no base method runs twice."""
        test = self.fold.test
        base_methods = get_base_methods(methods, Task.RATING_PREDICTION)
        uncached = [method for method in base_methods if method not in self._test_predictions]
        for uses_timestamps in (True, False):
            group = [method for method in uncached if method.capabilities.uses_test_timestamps == uses_timestamps]
            timestamps = test.timestamps if uses_timestamps else None
            self._test_predictions |= self.predict(group, test.pair_users, test.queries.items, timestamps)
        scale = self.fold.full_train.scale
        return [combine_base_predictions(method, self._test_predictions, scale) for method in methods]

    def predict(
        self, base_methods: Sequence[Method], users: IndexArray, items: IndexArray, timestamps: FloatArray | None
    ) -> dict[Method, Prediction]:
        """Predict the pairs (`users`, `items`) with methods that are not ensembles."""
        partitions = [
            (group, rows)
            for group in group_by_batch_key(base_methods)
            for rows in partition_pairs(self.fold.get_users(users).histories, group, users, items)
        ]
        pending_items = [
            partial(
                work_items.predict_pairs,
                methods=group,
                users=users[rows],
                items=items[rows],
                timestamps=None if timestamps is None else timestamps[rows],
            )
            for group, rows in partitions
        ]
        predictions = {
            method: Prediction.allocate(len(users), method.capabilities.has_intervals) for method in base_methods
        }
        for (group, rows), results in zip(partitions, self.run_work_items(pending_items, Prediction), strict=True):
            for method, result in zip(group, results, strict=True):
                for destination, source in zip(predictions[method], result, strict=True):
                    if destination is not None and source is not None:
                        destination[rows] = source
        return predictions

    def recommend(
        self, methods: Sequence[Method], users: IndexArray, request: ListRequest
    ) -> dict[Method, Recommendations]:
        """Compute each method's lists for `users`."""
        groups = group_by(dict.fromkeys(methods), _get_ranking_batch_keys)
        histories = self.fold.get_users(users).histories
        partitions = [
            (group, rows)
            for group in groups.values()
            for rows in partition_users(
                histories, get_base_methods(group, Task.RANKING), users, request.list_length, streaming=False
            )
        ]
        pending_items = [
            partial(work_items.recommend, methods=group, users=users[rows], request=request.slice_users(rows))
            for group, rows in partitions
        ]
        chunks: dict[Method, list[Recommendations]] = {method: [] for method in methods}
        for (group, _), results in zip(partitions, self.run_work_items(pending_items, Recommendations), strict=True):
            for method, result in zip(group, results, strict=True):
                chunks[method].append(result)
        return {method: concatenate_results(method_chunks) for method, method_chunks in chunks.items()}

    def run_work_items[T](
        self, items: Sequence[WorkItem[T]], result_type: type[T], streaming: bool = False
    ) -> Iterator[list[T]]:
        """Yield the work items' results in order. With `streaming`, only a few are pending at a time."""
        pending = deque[Callable[[], list[T]]]()
        for work_item in items:
            pending.append(self._submit_work_item(work_item, result_type))
            if streaming and len(pending) >= self.executor.capacity:
                yield pending.popleft()()
        while pending:
            yield pending.popleft()()

    def _submit_work_item[T](self, work_item: WorkItem[T], result_type: type[T]) -> Callable[[], list[T]]:
        """Start a work item unless the checkpoint has its result. Return a function that waits for the result."""
        checkpoint = self._checkpoint
        if checkpoint and (saved_result := checkpoint.load(self._name, work_item, result_type)) is not None:
            return lambda: saved_result
        wait_for_result = self.executor.submit(work_item, self.fold)

        def collect_result() -> list[T]:
            result = wait_for_result()
            if checkpoint:
                checkpoint.save(self._name, work_item, result)
            self.executor.context.progress.count_work_item()
            return result

        return collect_result


def _get_ranking_batch_keys(method: Method) -> frozenset[object]:
    return frozenset(base_method.batch_key for base_method in get_base_methods([method], Task.RANKING))


def _concatenate_rows(left: CSRPattern, right: CSRPattern) -> tuple[CSRPattern, BoolArray]:
    """Append each row of `right` to that row of `left`. Also return which entries came from `right`."""
    order = np.argsort(np.append(expand_indptr(left.indptr), expand_indptr(right.indptr)), kind="stable")
    pattern = CSRPattern(left.indptr + right.indptr, np.append(left.indices, right.indices)[order])
    return pattern, order >= len(left.indices)
