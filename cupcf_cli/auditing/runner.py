"""Run the methods of a published table under every combination of the protocol choices."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cupcf_cli.auditing.choice_selection import enumerate_splits, get_unsupported_values, select_choices
from cupcf_cli.auditing.estimates import CURVE_FOLD_COUNTS, FoldValues, VariantGrid, estimate_splits
from cupcf_cli.auditing.evaluation import VariantEvaluator, select_free_params
from cupcf_cli.auditing.published_table import select_cells
from cupcf_cli.auditing.variants import (
    EVALUATION_CHOICES,
    SPLIT_KEYS,
    Choices,
    ProtocolVariant,
    enumerate_variants,
    is_method_option,
)
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.evaluation.external_outputs import find_output_files
from cupcf_cli.evaluation.metrics.registry import METRICS
from cupcf_cli.experiment.executors import open_executor
from cupcf_cli.experiment.fold import Fold
from cupcf_cli.experiment.fold_loop import run_folds
from cupcf_cli.experiment.fold_runner import FoldRunner, get_tasks
from cupcf_cli.experiment.planner import Plan, get_varying_labels, plan_folds
from cupcf_cli.experiment.recording import describe_split
from cupcf_cli.experiment.session import Session
from cupcf_cli.experiment.validator import FoldValidator
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.models.base import Method
from cupcf_cli.models.composite import map_base_methods
from cupcf_cli.models.knn.method import Neighbours
from cupcf_cli.parallel.executor import Executor
from cupcf_cli.results.records import MetricValue
from cupcf_cli.splitting.fold_spec import FoldSpec

MAX_VALUE_COUNT = 20_000_000
"""The limit on variants × cells."""
SINGLE_SPLIT_REPEATS = 5
"""A random split with one test set is drawn this many times, to measure its variance."""


def evaluate_variants(sessions: Sequence[Session], rows: Sequence[MetricValue], varied_choices: Choices) -> VariantGrid:
    """Evaluate the cells of a table under every protocol variant.

    Args:
        sessions: One for each varied value of `split`.
        rows: The values in the table.
        varied_choices: Additional choices, and replacements for the values of standard ones.
    """
    session = sessions[0]
    plans = [*split_session.create_plans() for split_session in sessions]
    if len(plans) > len(sessions) or get_varying_labels(plans[:1]):
        raise ConfigError(
            t"An audit takes one data set, and one value each of {Parameter('given')} and {Parameter('train_share')}."
        )
    if find_output_files(plans[0].methods):
        raise ConfigError("A file of results cannot be run under other protocol variants. Audit the other methods.")
    cells = select_cells(plans[0], rows, session.reporter)
    methods = [named for named in plans[0].methods if named.label in {cell.method for cell in cells}]
    plans = [replace(plan, methods=methods) for plan in plans]
    choices = select_choices(cells, methods, varied_choices)
    splits_by_plan = enumerate_splits(plans, cells, varied_choices)
    splits = [*plan_splits for plan_splits in splits_by_plan]
    if math.prod(map(len, choices.values())) * len(splits) * len(cells) > MAX_VALUE_COUNT:
        raise ConfigError(
            t"The protocol variants would have over {MAX_VALUE_COUNT:,} values. Narrow them with {Parameter('vary')}."
        )

    runs_by_plan, k_effects = _evaluate_splits(session, plans, splits_by_plan, cells, choices)
    all_values = [run.values for runs in runs_by_plan for run in runs.values()]
    effective_choices = {name: choices[name] for name in choices if _has_effect(name, choices, all_values)}
    variants = enumerate_variants(choices, get_axis_names(choices))
    indices = [index for index, variant in enumerate(variants) if _is_canonical(variant, choices, effective_choices)]
    estimates = []
    for plan_splits, runs in zip(splits_by_plan, runs_by_plan, strict=True):
        canonical_runs = {folds: run._replace(values=run.values[:, indices]) for folds, run in runs.items()}
        estimates += estimate_splits(plan_splits, canonical_runs, k_effects[indices])
    split_choices = {key: tuple(dict.fromkeys(split[key] for split in splits if split[key])) for key in SPLIT_KEYS}
    return VariantGrid(
        data_description=_describe_data(plans, splits),
        cells=cells,
        choices=effective_choices | {key: values for key, values in split_choices.items() if len(values) > 1},
        variants=[variants[index] for index in indices],
        estimates=estimates,
        inert_choices=[name for name, values in choices.items() if len(values) > 1 and name not in effective_choices],
        unsupported_values=get_unsupported_values(methods, varied_choices),
    )


def get_axis_names(choices: Choices) -> list[str]:
    """Return the names of `choices` in the order in which `evaluate_folds` enumerates the variants."""
    return [*filter(is_method_option, choices), *EVALUATION_CHOICES]


def evaluate_folds(
    plan: Plan,
    specs: Sequence[FoldSpec],
    cells: Sequence[MetricValue],
    choices: Choices,
    executor: Executor[Fold],
    k_factor: float = 1,
) -> FloatArray:
    """Return the values, as folds × variants × cells.

    Methods are tuned anew under each combination of options. Then `k_factor` multiplies the k of every kNN method.
    """
    option_variants = enumerate_variants(choices, list(filter(is_method_option, choices)))
    tasks = get_tasks([METRICS[cell.key.name].protocol for cell in cells])
    methods = {
        (option_index, named.label): named.with_params(select_free_params(named, variant))
        for option_index, variant in enumerate(option_variants)
        for named in plan.methods
    }
    distinct_methods = list(dict.fromkeys(methods.values()))

    def scale_k(method: Method) -> Method:
        if isinstance(method, Neighbours) and method.k and k_factor != 1:
            return method.with_params({"k": math.ceil(k_factor * method.k)})
        return method

    def evaluate_fold(runner: FoldRunner) -> FloatArray:
        selections = FoldValidator(runner, plan.config, tasks).select_params(distinct_methods)
        selected_methods = {
            named: map_base_methods(scale_k, replace(named, method=selection.method)).method
            for named, selection in zip(distinct_methods, selections, strict=True)
        }
        grid = {key: selected_methods[named] for key, named in methods.items()}
        values = VariantEvaluator(runner, cells, choices).evaluate_methods(grid, len(option_variants))
        return values.reshape(-1, len(cells))

    fold_values: list[FloatArray] = []
    # A fold holds the predictions of all its variants in memory, so few folds run at a time.
    run_folds(evaluate_fold, fold_values.append, plan.data, specs, executor, max_concurrency=2)
    return np.array(fold_values)


def _evaluate_splits(
    session: Session,
    plans: Sequence[Plan],
    splits_by_plan: Sequence[Sequence[ProtocolVariant]],
    cells: Sequence[MetricValue],
    choices: Choices,
) -> tuple[list[dict[str, FoldValues]], FloatArray]:
    """Return each plan's values by the choice `folds`, and the effect of halving k on the first fold's values."""
    specs_by_plan = [_plan_runs(plan, splits) for plan, splits in zip(plans, splits_by_plan, strict=True)]
    total_fold_count = 1 + sum(len(specs) for runs in specs_by_plan for specs, _ in runs.values())
    with (
        session.reporter.track_progress("Auditing", total_fold_count) as progress,
        open_executor(session.config.execution, session.plugins, progress) as executor,
    ):
        runs_by_plan = [
            {
                folds: FoldValues(evaluate_folds(plan, specs, cells, choices, executor), fold_count)
                for folds, (specs, fold_count) in runs.items()
            }
            for plan, runs in zip(plans, specs_by_plan, strict=True)
        ]
        folds, (specs, _) = next(iter(specs_by_plan[0].items()))
        (halved_values,) = evaluate_folds(plans[0], specs[:1], cells, choices, executor, k_factor=0.5)
    return runs_by_plan, np.nan_to_num(halved_values - runs_by_plan[0][folds].values[0])


def _plan_runs(plan: Plan, splits: Sequence[ProtocolVariant]) -> dict[str, tuple[list[FoldSpec], int]]:
    """Return the folds to run and the `fold_count` of their `FoldValues`, by the choice `folds`."""
    fold_counts = [split["folds"] for split in splits]
    if "all" in fold_counts:
        fold_counts += map(str, CURVE_FOLD_COUNTS)
    runs = {}
    for folds in dict.fromkeys(count for count in fold_counts if count != "all"):
        specs = plan_folds(plan.config.with_values(folds=int(folds))) if folds else plan.folds
        fold_count = len(specs)
        splitter = specs[0].splitter
        if fold_count == 1 and splitter.is_random and not splitter.is_temporal(plan.data.dataset):
            seeds = [(splitter.seed + offset) % 2**32 for offset in range(SINGLE_SPLIT_REPEATS)]
            specs = [replace(specs[0], splitter=replace(splitter, seed=seed)) for seed in seeds]
        runs[folds] = (specs, fold_count)
    return runs


def _has_effect(name: str, choices: Choices, all_values: Sequence[FloatArray]) -> bool:
    """Return whether the choice `name` changes a value in any of the results of `evaluate_folds`."""
    axis_names = get_axis_names(choices)
    for values in all_values:
        grid = values.reshape(len(values), *(len(choices[axis_name]) for axis_name in axis_names), -1)
        if not np.allclose(grid, grid.take([0], 1 + axis_names.index(name)), rtol=0, atol=1e-12, equal_nan=True):
            return True
    return False


def _is_canonical(variant: ProtocolVariant, choices: Choices, effective_choices: Choices) -> bool:
    """Return whether `variant` represents its equivalents: each choice without effect has its first value."""
    ineffective_names = choices.keys() - effective_choices.keys()
    if "top_n_average" in effective_choices and variant["top_n_average"] == "pooled":
        ineffective_names.add("undefined")  # Pooled counts have no per-user ratio.
    return all(variant[name] == choices[name][0] for name in ineffective_names)


def _describe_data(plans: Sequence[Plan], splits: Sequence[ProtocolVariant]) -> str:
    plan = plans[0]
    fold_counts = {split["folds"] for split in splits}
    description = plan.data_name
    if len(plans) == 1 and fold_counts <= {"", str(plan.config.split.folds)}:
        description += f", {describe_split(plan, plan.folds[0], [plan.seed])}"
    if (train_fraction := plan.folds[0].train_fraction) < 1:
        description += f", {train_fraction:.0%} of the training ratings"
    return description
