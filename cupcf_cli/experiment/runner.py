"""Evaluate every method on every fold of every plan."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from cupcf_cli.errors import DataError, Parameter
from cupcf_cli.evaluation.external_outputs import bind_external_outputs
from cupcf_cli.evaluation.method_output import MethodOutput
from cupcf_cli.evaluation.metrics.measurement import measure_output
from cupcf_cli.evaluation.test_set import TestSet
from cupcf_cli.experiment.checkpoint import Checkpoint
from cupcf_cli.experiment.draws import run_draws
from cupcf_cli.experiment.executors import open_executor
from cupcf_cli.experiment.fold_loop import run_folds
from cupcf_cli.experiment.fold_result import FoldResult, compute_fold_fingerprint
from cupcf_cli.experiment.fold_runner import FoldRunner, get_tasks
from cupcf_cli.experiment.planner import Plan, get_varying_labels
from cupcf_cli.experiment.recording import RunRecorder
from cupcf_cli.experiment.session import Session
from cupcf_cli.experiment.timing import measure_timings
from cupcf_cli.experiment.validator import FoldValidator
from cupcf_cli.models.base import Method
from cupcf_cli.results.records import Run
from cupcf_cli.splitting.base import Labels
from cupcf_cli.splitting.fold_spec import FoldSpec

type OutputSink = Callable[[Plan, Labels, TestSet, dict[str, MethodOutput]], None]
"""Called for each fold in order, with its labels, its test set, and each method's output by label."""


def run_experiment(
    session: Session, plans: Sequence[Plan], checkpoint: Checkpoint, sinks: Sequence[OutputSink] = ()
) -> Run:
    """Evaluate the plans, and add the timings and draws that the config asks for."""
    recorder = RunRecorder(session, plans)
    for plan in plans:
        selected_methods = _evaluate_plan(session, plan, get_varying_labels(plans), recorder, checkpoint, sinks)
        if plan.config.evaluation.timings:
            recorder.add_timings(plan, measure_timings(session, plan, selected_methods))
        if plan.config.evaluation.draws:
            recorder.add_draws(plan, run_draws(session, plan))
    return recorder.build_run()


def _evaluate_plan(
    session: Session,
    plan: Plan,
    varying_labels: Sequence[str],
    recorder: RunRecorder,
    checkpoint: Checkpoint,
    sinks: Sequence[OutputSink],
) -> dict[FoldSpec, list[Method]]:
    """Evaluate and record the plan's folds. Return each fold's methods, with their selected hyperparameters."""
    selected_methods = {}

    def record_fold(result: FoldResult) -> None:
        recorder.add_fold(plan, result)
        selected_methods[result.spec] = [selection.method for selection in result.selections]
        if result.outputs:
            for sink in sinks:
                sink(plan, result.spec.labels, *result.outputs)

    title = f"Evaluating on {plan.data_name}"
    if "seed" in varying_labels:
        title += f", seed {plan.seed}"
    evaluate_fold = partial(_evaluate_fold, plan=plan, varying_labels=varying_labels, keep_outputs=bool(sinks))
    with (
        session.reporter.track_progress(title, len(plan.folds)) as progress,
        open_executor(plan.config.execution, session.plugins, progress) as executor,
    ):
        prefix = str(plan.index)
        run_folds(
            evaluate_fold, record_fold, plan.data, plan.folds, executor, checkpoint=checkpoint, checkpoint_prefix=prefix
        )
    return selected_methods


def _evaluate_fold(runner: FoldRunner, plan: Plan, varying_labels: Sequence[str], keep_outputs: bool) -> FoldResult:
    """Select each method's hyperparameters, compute its output for the test set, and measure that."""
    spec = runner.fold.spec
    test = runner.fold.test
    if not len(test.users):
        raise DataError(t"Fold {spec.labels['fold']} has nothing to test. Change {Parameter('split')}.")
    list_length = max(plan.metric_config.list_lengths)
    named_methods = bind_external_outputs(
        plan.methods, plan.data.dataset, test, spec.labels, plan.fold_count, varying_labels, list_length
    )
    selections = FoldValidator(runner, plan.config, get_tasks(plan.protocols)).select_params(named_methods)

    metric_config = replace(plan.metric_config, uses_exact_activity=spec.splitter.fixes_history_size)
    methods = [selection.method for selection in selections]
    outputs = runner.compute_outputs(methods, plan.protocols, list_length, plan.negatives)
    metrics = [measure_output(output, test, plan.protocols, metric_config) for output in outputs]
    outputs_by_label = {named.label: output for named, output in zip(plan.methods, outputs, strict=True)}
    return FoldResult(
        spec=spec,
        fingerprint=compute_fold_fingerprint(runner.fold),
        user_indices=test.users,
        pair_count=len(test.ratings),
        selections=selections,
        metrics=metrics,
        outputs=(test, outputs_by_label) if keep_outputs else None,
    )
