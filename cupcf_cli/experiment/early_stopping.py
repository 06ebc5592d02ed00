"""The validation loss, and the work item that computes it after each epoch of one training run."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cupcf_cli.evaluation.metrics.base import MetricConfig, MetricKey
from cupcf_cli.evaluation.metrics.measurement import measure_key
from cupcf_cli.evaluation.metrics.registry import get_metric
from cupcf_cli.evaluation.negative_sampling import DEFAULT_NEGATIVE_COUNT, SampledNegatives
from cupcf_cli.experiment.fold import Fold
from cupcf_cli.experiment.fold_runner import FoldRunner
from cupcf_cli.kernels.types import FloatArray, IntArray
from cupcf_cli.models.base import Method
from cupcf_cli.models.iterative import IterativeMethod
from cupcf_cli.models.model import Model
from cupcf_cli.models.model_cache import ModelCache
from cupcf_cli.parallel.context import Context
from cupcf_cli.parallel.executor import InlineExecutor


@dataclass(frozen=True)
class Objective:
    """A metric on the validation split. Within one run, `name` determines the other fields."""

    name: str
    key: MetricKey = field(compare=False)
    metric_config: MetricConfig = field(compare=False)

    def compute_losses(self, runner: FoldRunner, methods: Sequence[Method]) -> list[float]:
        """Compute the metric for each method on the runner's fold, signed so that lower is better."""
        key = self.key
        fold = runner.fold
        negatives = SampledNegatives(DEFAULT_NEGATIVE_COUNT, fold.spec.splitter.seed)
        outputs = runner.compute_outputs(methods, [get_metric(key).protocol], key.top_n or 1, negatives)
        return [get_loss_sign(key) * measure_key(output, fold.test, key, self.metric_config) for output in outputs]


class LossCurve(NamedTuple):
    """The validated epochs of a training run, and their losses. The last loss is NaN if training diverged."""

    epochs: IntArray
    losses: FloatArray


def get_loss_sign(metric: MetricKey) -> int:
    """Return the factor that converts a value of `metric` to a loss, and back."""
    return -1 if get_metric(metric).higher_is_better else 1


def compute_loss_curve(fold: Fold, context: Context, method: IterativeMethod, objective: Objective) -> list[LossCurve]:
    """Train `method` on a validation fold with early stopping, and add the best epoch's model to the fold's cache."""
    scoring_fold = copy.copy(fold)  # Other work items use `fold.models` meanwhile.

    def compute_loss(epoch_method: Method, model: Model) -> float:
        scoring_fold.models = ModelCache(fold.train, {epoch_method: model})
        (loss,) = objective.compute_losses(FoldRunner(scoring_fold, InlineExecutor(context)), [epoch_method])
        return loss

    losses, best_model = method.search_epochs(fold.train, context, compute_loss)
    fold.models.add_models(best_model)
    return [LossCurve(np.array(list(losses)), np.array(list(losses.values())))]
