"""Evaluate the methods under the relativeness paper's protocol of small random draws."""

from typing import NamedTuple

from cupcf_cli.config.schema import ExecutionConfig
from cupcf_cli.evaluation.method_output import MethodOutput
from cupcf_cli.evaluation.metrics.rating_errors import COVERED
from cupcf_cli.evaluation.metrics.registry import get_metric
from cupcf_cli.experiment.executors import open_executor
from cupcf_cli.experiment.fold_loop import run_folds
from cupcf_cli.experiment.fold_runner import FoldRunner
from cupcf_cli.experiment.planner import Plan
from cupcf_cli.experiment.session import Session
from cupcf_cli.experiment.validator import FoldValidator
from cupcf_cli.models.base import Task
from cupcf_cli.splitting.base import PreparedData
from cupcf_cli.splitting.fold_spec import FoldSpec
from cupcf_cli.splitting.subsample import SubsampleSplitter


class DrawResult(NamedTuple):
    """A method's errors on the pairs of one draw that needed no fallback. Draws are numbered from 1."""

    method_label: str
    draw_number: int
    covered_count: int
    mae: float
    rmse: float


def run_draws(session: Session, plan: Plan) -> list[DrawResult]:
    """Evaluate every method that predicts ratings on each draw. Draws are tiny, so they run on one local thread."""
    config = plan.config.evaluation
    splitter = SubsampleSplitter(
        seed=plan.seed, draw_count=config.draws, user_count=config.draw_users, test_row_count=config.draw_pairs
    )
    specs = [FoldSpec(splitter, draw_index) for draw_index in range(config.draws)]
    predictors = [named for named in plan.methods if named.method.capabilities.predicts_ratings]

    def evaluate_draw(runner: FoldRunner) -> list[DrawResult]:
        selections = FoldValidator(runner, plan.config, frozenset([Task.RATING_PREDICTION])).select_params(predictors)
        predictions = runner.predict_test_pairs([selection.method for selection in selections])
        draw_number = (runner.fold.spec.split_index or 0) + 1
        draw_results = []
        for named, prediction in zip(predictors, predictions, strict=True):
            ratios = COVERED.compute_metrics(MethodOutput(prediction), runner.fold.test, plan.metric_config)
            mae, rmse = (get_metric(key).aggregate(ratio) for key, ratio in ratios.items())
            draw_results.append(DrawResult(named.label, draw_number, int((prediction.votes > 0).sum()), mae, rmse))
        return draw_results

    results: list[DrawResult] = []
    with (
        session.reporter.track_progress("Drawing", len(specs), "draw") as progress,
        open_executor(ExecutionConfig(jobs=1), session.plugins, progress) as executor,
    ):
        run_folds(evaluate_draw, results.extend, PreparedData(plan.data.dataset), specs, executor)
    return results
