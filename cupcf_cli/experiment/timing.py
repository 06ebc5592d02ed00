"""Measure each method's training time and inference time.

An evaluation shares work between methods and runs folds concurrently, so its wall time says nothing about one
method. Each method is therefore run again afterwards, alone and in this process.
"""

import os
import platform
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cupcf_cli.config.schema import ExecutionConfig
from cupcf_cli.evaluation.external_outputs import find_output_files
from cupcf_cli.experiment.executors import open_executor
from cupcf_cli.experiment.fold import Fold
from cupcf_cli.experiment.fold_loop import run_folds
from cupcf_cli.experiment.fold_runner import FoldRunner, get_tasks
from cupcf_cli.experiment.planner import Plan
from cupcf_cli.experiment.session import Session
from cupcf_cli.models.base import Method, NamedMethod, Task
from cupcf_cli.models.composite import get_base_methods, map_base_methods
from cupcf_cli.models.iterative import IterativeMethod
from cupcf_cli.models.model_cache import ModelCache
from cupcf_cli.splitting.fold_spec import FoldSpec
from cupcf_cli.text.formatting import format_count


class FoldTiming(NamedTuple):
    """One method's times on one fold, and the hardware that they were measured on."""

    spec: FoldSpec
    method_label: str
    fit_seconds: float
    inference_seconds: float
    environment: str


def measure_timings(
    session: Session, plan: Plan, selected_methods: Mapping[FoldSpec, Sequence[Method]]
) -> list[FoldTiming]:
    """Time every method on every fold, with its selected hyperparameters. External outputs are skipped."""

    def time_fold(runner: FoldRunner) -> list[FoldTiming]:
        spec = runner.fold.spec
        fold_timings = []
        for named, method in zip(plan.methods, selected_methods[spec], strict=True):
            if find_output_files([named]):
                continue
            if spec == plan.folds[0]:  # An untimed pass keeps imports and compilation out of the times.
                _time_method(plan, runner, map_base_methods(_limit_to_one_epoch, NamedMethod("", method)).method)
            fold_timings.append(FoldTiming(spec, named.label, *_time_method(plan, runner, method), environment))
        return fold_timings

    timings: list[FoldTiming] = []
    with (
        session.reporter.track_progress(f"Timing on {plan.data_name}", len(plan.folds)) as progress,
        open_executor(ExecutionConfig(jobs=plan.config.execution.jobs), session.plugins, progress) as executor,
    ):
        environment = describe_environment(executor.context.thread_count + 1)
        run_folds(time_fold, timings.extend, plan.data, plan.folds, executor, max_concurrency=1)
    return timings


def _limit_to_one_epoch(method: Method) -> Method:
    return method.with_params({"epochs": 1, "schedule_epochs": 1}) if isinstance(method, IterativeMethod) else method


def _time_method(plan: Plan, shared_runner: FoldRunner, method: Method) -> tuple[float, float]:
    shared_fold = shared_runner.fold
    shared_fold.train.clear_cache()  # Nothing that an earlier method computed from the training set may be reused.
    fold = Fold(shared_fold.data, shared_fold.spec, ModelCache(shared_fold.train, store={}))
    runner = FoldRunner(fold, shared_runner.executor)
    _ = fold.test  # Building the test set is no part of either time.
    is_supported = {
        Task.RATING_PREDICTION: method.capabilities.predicts_ratings,
        Task.RANKING: method.capabilities.ranks_items,
    }
    tasks = [task for task in Task if is_supported[task] and task in get_tasks(plan.protocols)]
    start_time = time.perf_counter()
    fold.models.get_or_fit(get_base_methods([method], *tasks), runner.executor.context)
    fitted_time = time.perf_counter()
    runner.compute_outputs([method], plan.protocols, max(plan.metric_config.list_lengths), None)
    return round(fitted_time - start_time, 6), round(time.perf_counter() - fitted_time, 6)


def describe_environment(thread_count: int) -> str:
    """Describe the threads, processor and operating system, without a host name or a path."""
    processor = platform.processor() or platform.machine()
    with suppress(OSError):  # On Linux, `platform` gives only the architecture.
        if match := re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            processor = " ".join(match[1].split())
    cpu_count = format_count(os.cpu_count() or 1, "logical core")
    return f"{format_count(thread_count, 'thread')} on {processor} ({cpu_count}, {platform.system()})"
