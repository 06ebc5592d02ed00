"""Report what tuning tried and selected, as a table, as warnings and as prose."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator

from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.parsing import parse_metric
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.reporting import captions
from cupcf_cli.reporting.captions import join_with_and
from cupcf_cli.reporting.table import Cell, Table
from cupcf_cli.results.records import Choice, Condition, LearningCurve, Run, SearchDomain, Trial
from cupcf_cli.text.formatting import format_count

_PAPER_HEADINGS = {"data": "Data set", "given": "Ratings given", "train_share": "Training share", "seed": "Seed"}
_OPTION_SEPARATOR = re.compile(r",(?=\w+=)")


def get_trial_key(run: Run, trial: Trial | LearningCurve) -> MetricKey:
    """Return the metric that a trial, or each epoch of a learning curve, was scored by."""
    return parse_metric(trial.metric, plugins=run.plugin_metrics)


def get_tied_options(condition: Condition, choice: Choice) -> list[str]:
    """Return the options of which another value was as good on the validation split as the selected one."""
    trials = _get_trials(condition, choice)
    selected_points = {clause.rpartition(": ")[2] for clause in choice.chosen.split("; ")}
    tied_options: set[str] = set()
    for best_trial in (trial for trial in trials if trial.options in selected_points):
        best_params = _parse_params(best_trial)
        for params in (_parse_params(trial) for trial in trials if math.isclose(trial.value, best_trial.value)):
            if params.keys() == best_params.keys():  # Otherwise the trial is of another member of an ensemble.
                tied_options.update(name for name in params if params[name] != best_params[name])
    return sorted(tied_options)


def get_boundary_options(condition: Condition, choice: Choice) -> list[str]:
    """Return the options whose selected value is at an end of its range or grid, and beat the other values."""
    tied_options = get_tied_options(condition, choice)
    return [name for name in choice.at_edge if name not in tied_options]


def _get_trials(condition: Condition, choice: Choice) -> list[Trial]:
    return [trial for trial in condition.trials if (trial.method, trial.fold) == (choice.method, choice.fold)]


def _parse_params(trial: Trial) -> dict[str, str]:
    assignments = (assignment.partition("=") for assignment in _OPTION_SEPARATOR.split(trial.options))
    return {name: value for name, _, value in assignments}


def build_choice_table(run: Run, for_paper: bool = False) -> Table:
    """Tabulate what each method selected in each fold. Empty columns are omitted."""
    method_names = {method.label: captions.format_method(method) for method in run.methods}
    rows: list[dict[str, Cell]] = [
        {
            "Method": method_names[choice.method],
            "Fold": choice.fold.number,
            "Chosen": _OPTION_SEPARATOR.sub(", ", choice.chosen) if for_paper else choice.chosen,
            **dict(run.get_label_filter(condition)),
            "seed": choice.fold.seed if run.has_several_seeds else None,
            "At an edge": ", ".join(get_boundary_options(condition, choice)),
            "Skipped trials": sum(math.isnan(trial.value) for trial in _get_trials(condition, choice)) or None,
            "Tied": ", ".join(get_tied_options(condition, choice)),
        }
        for condition in run.conditions
        for choice in condition.choices
    ]
    columns = [name for name in rows[0] if any(row[name] not in ("", None) for row in rows)]
    headings = columns
    if for_paper:
        if all(row["Fold"] == 1 for row in rows):
            columns.remove("Fold")
        columns = [name for name in dict.fromkeys([*run.dimensions, "Method", "seed", *columns]) if name in columns]
        headings = [_PAPER_HEADINGS.get(name, name) for name in columns]
    title = "Chosen hyperparameters"
    if not run.dimensions:
        title += f": {captions.describe_conditions(run.conditions[0])}"
    notes = [_describe_validation(run)]
    if "At an edge" in columns:
        notes.append("At an edge: the value is at an end of its range or grid, so a better one may lie beyond.")
    if any(map(_reaches_max_epochs, _get_curves(run))):
        notes.append("With epochs=auto, the range of epochs ends at max_epochs.")
    if "Tied" in columns:
        notes.append("Tied: other values of the option tie with the chosen one on the validation split.")
    return Table.from_rows(title, headings, [[row[name] for name in columns] for row in rows], notes)


def build_tuning_warnings(run: Run) -> list[str]:
    """Report the selections that are on the boundary of the search space or tied, and the trials that failed."""
    failures = []
    for label in run.method_labels:
        values = [trial.value for condition in run.conditions for trial in condition.trials if trial.method == label]
        if failure_count := sum(map(math.isnan, values)):
            failures.append(f"{failure_count} of {len(values)} for {label}")
    details = {
        "Chosen at the edge of a range or grid, so a wider one may do better": _count_folds(run, get_boundary_options),
        "The best points tie on the validation split, so the first was chosen": _count_folds(run, get_tied_options),
        "Trials that could not run and were skipped": failures,
        "Training diverged, so the best earlier epoch was chosen": _count_curves(run, _has_diverged),
    }
    return [f"{summary}: {join_with_and(items)}." for summary, items in details.items() if items]


def _get_curves(run: Run) -> list[LearningCurve]:
    return [*condition.learning_curves for condition in run.conditions]


def _reaches_max_epochs(curve: LearningCurve) -> bool:
    return bool(curve.early_stopping_epochs) and curve.best_epoch == curve.max_epochs


def _has_diverged(curve: LearningCurve) -> bool:
    return any(map(math.isnan, curve.values.values()))


def _count_curves(run: Run, predicate: Callable[[LearningCurve], bool]) -> list[str]:
    """Describe, for each method or member, in how many folds its learning curve satisfies `predicate`."""
    return [
        f"{label} (in {count} of {format_count(len(curves), 'fold')})"
        for label, curves in group_by(_get_curves(run), lambda curve: curve.label).items()
        if (count := sum(map(predicate, curves)))
    ]


def _count_folds(run: Run, get_options: Callable[[Condition, Choice], list[str]]) -> list[str]:
    """Describe, for each method, in how many folds `get_options` returns each option."""
    descriptions = []
    for label in run.method_labels:
        fold_options = [
            set(get_options(condition, choice))
            for condition in run.conditions
            for choice in condition.choices
            if choice.method == label
        ]
        if counts := Counter(name for options in fold_options for name in options):
            fold_count = format_count(len(fold_options), "fold")
            details = join_with_and(f"{name} in {counts[name]} of {fold_count}" for name in sorted(counts))
            descriptions.append(f"{label} ({details})")
    return descriptions


def describe_tuning(run: Run) -> Iterator[str]:
    """Yield the sentences on the validation split, metric, budget, sampler and each method's search space."""
    choices = [*condition.choices for condition in run.conditions]
    if not choices:
        if not run.config.get("refit", True):
            yield _describe_validation(run)
        return
    yield f"Hyperparameters and any learned weights are chosen anew for each training set. {_describe_validation(run)}"
    trials = [*condition.trials for condition in run.conditions]
    if trials_by_metric := group_by(trials, lambda trial: captions.format_metric_title(get_trial_key(run, trial))):
        objectives = list(trials_by_metric)
        if len(objectives) > 1:
            objectives = [
                f"{metric} for {join_with_and(trial.method for trial in group)}"
                for metric, group in trials_by_metric.items()
            ]
        yield f"The values with the best validation {join_with_and(objectives)} are kept."
    tuned_labels = {trial.method for trial in trials}
    tuned_methods = [method for method in run.methods if method.label in tuned_labels]
    budgets = {
        method.label: format_count(method.trial_count, "trial") for method in tuned_methods if method.trial_count
    }
    if budgets:
        yield (
            f"Each search has a budget of {captions.describe_by_method(budgets, tuned_methods)}. The first trial is "
            "the method's defaults, and the others are proposed by Optuna's multivariate tree-structured Parzen "
            "estimator (TPE), with the run's seed. No point is tried twice."
        )
    if failure_count := sum(math.isnan(trial.value) for trial in trials):
        yield f"Of the {len(trials):,} trials, {failure_count:,} could not run and counted toward the budget."
    searches = [choice for choice in choices if choice.search_space]
    if choices_by_space := group_by(searches, lambda choice: join_with_and(map(_format_domain, choice.search_space))):
        clauses = (
            f"{space} for {join_with_and(choice.method for choice in group)}"
            for space, group in choices_by_space.items()
        )
        yield f"We search {'; '.join(clauses)}."
    for rule, curves in group_by(_get_curves(run), lambda curve: _describe_stopping_rule(run, curve)).items():
        yield f"For {join_with_and(curve.label for curve in curves)}, {rule}."


def _describe_stopping_rule(run: Run, curve: LearningCurve) -> str:
    metric = captions.format_metric_title(get_trial_key(run, curve))
    if curve.early_stopping_epochs is None:
        epochs = f"{min(curve.values)} to {curve.max_epochs}"
        rule = f"each trial is one training run, whose epochs from {epochs} are compared by validation {metric}"
    else:
        interval = "epoch" if curve.validation_interval == 1 else f"{curve.validation_interval} epochs"
        rule = (
            f"we measure validation {metric} every {interval}, and stop early after "
            f"{format_count(curve.early_stopping_epochs, 'epoch')} without improvement, or at epoch {curve.max_epochs}"
        )
    if run.config.get("refit", True):
        return f"{rule}; retraining follows the same schedule up to the best epoch"
    return f"{rule}; the best epoch's model is tested"


def _format_domain(domain: SearchDomain) -> str:
    values = ", ".join(domain.values)
    if not domain.is_range:
        return f"{domain.name} in {{{values}}}"
    return f"{domain.name} in [{values}]" + (" (log scale)" if domain.is_logarithmic else "")


def _describe_validation(run: Run) -> str:
    rules = join_with_and(condition.split.validation_rule for condition in run.conditions)
    usage = "each method is then retrained on all the training ratings"
    if not run.config.get("refit", True):
        usage = "no method is trained on it, but each is given it as part of the users' histories"
    return f"The validation set is {rules}; {usage}."
