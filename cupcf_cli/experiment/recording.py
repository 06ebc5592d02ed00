"""Collect the results of folds, timings and draws into a `Run`."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from cupcf_cli.config.fields import Range
from cupcf_cli.config.method_spec import format_option_value
from cupcf_cli.data.repeats import count_interactions
from cupcf_cli.evaluation.metrics.base import PerUserRatio
from cupcf_cli.evaluation.metrics.parsing import format_metric
from cupcf_cli.evaluation.metrics.registry import get_metric
from cupcf_cli.experiment.draws import DrawResult
from cupcf_cli.experiment.fold_result import FoldResult
from cupcf_cli.experiment.planner import Plan
from cupcf_cli.experiment.provenance import describe_methods, serialize_config
from cupcf_cli.experiment.session import Session
from cupcf_cli.experiment.side_inputs import find_run_side_inputs
from cupcf_cli.experiment.timing import FoldTiming
from cupcf_cli.experiment.validator import EpochSearch, Selection
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.kernels.types import Array, BoolArray
from cupcf_cli.results.checks import explain_unmatched_published
from cupcf_cli.results.concatenation import concatenate_conditions
from cupcf_cli.results.descriptions import DataInfo, FoldId, NegativesInfo, SplitInfo, TestSize, combine_fingerprints
from cupcf_cli.results.records import (
    Choice,
    Condition,
    Draw,
    LearningCurve,
    MetricValue,
    Run,
    SearchDomain,
    Timing,
    Trial,
)
from cupcf_cli.splitting.base import Labels
from cupcf_cli.splitting.fold_spec import FoldSpec
from cupcf_cli.text.formatting import format_seeds


@dataclass
class _Accumulator:
    """One condition under one seed. Its split is complete only after `_finalize_condition`."""

    condition: Condition
    tested_user_mask: BoolArray
    pair_count: int = 0
    fold_fingerprints: dict[FoldId, str] = field(default_factory=dict)


class RunRecorder:
    """Accumulate results fold by fold, so that only the per-user sums over all folds stay in memory."""

    def __init__(self, session: Session, plans: Sequence[Plan]) -> None:
        self._session = session
        self._plans = plans
        self._accumulators: dict[tuple[Labels, int], _Accumulator] = {}
        # A seed that breaks ties can change who is in the k-core, so a data set's seeds share an index by user id.
        self._user_counts: dict[int, int] = {}
        self._shared_user_indices: dict[int, Array] = {}
        for seed_plans in group_by(plans, lambda plan: plan.data_name).values():
            user_ids = dict.fromkeys(user_id for plan in seed_plans for user_id in plan.data.dataset.user_ids)
            indices = {user_id: index for index, user_id in enumerate(user_ids)}
            for plan in seed_plans:
                self._user_counts[plan.index] = len(indices)
                self._shared_user_indices[plan.index] = np.array([indices[id_] for id_ in plan.data.dataset.user_ids])

    def add_fold(self, plan: Plan, result: FoldResult) -> None:
        """Record one fold's values, choices and trials, and add its per-user sums to the running ones."""
        accumulator = self._get_accumulator(plan, result.spec)
        condition = accumulator.condition
        fold = _get_fold_id(plan, result.spec)
        user_indices = self._shared_user_indices[plan.index][result.user_indices]
        accumulator.tested_user_mask[user_indices] = True
        accumulator.pair_count += result.pair_count
        accumulator.fold_fingerprints[fold] = result.fingerprint
        for named, selection, metrics in zip(plan.methods, result.selections, result.metrics, strict=True):
            _record_selection(condition, named.label, fold, selection)
            for key, ratio in metrics.items():
                value = _round_value(get_metric(key).aggregate(ratio))
                condition.values.append(MetricValue(named.label, fold.number, key, value, seed=fold.seed))
                if isinstance(ratio, PerUserRatio):
                    if (named.label, key) not in condition.user_sums:
                        zeros = (np.zeros(self._user_counts[plan.index], array.dtype) for array in ratio)
                        condition.user_sums[named.label, key] = PerUserRatio(*zeros)
                    for total, addend in zip(condition.user_sums[named.label, key], ratio, strict=True):
                        total[user_indices] += addend

    def add_timings(self, plan: Plan, timings: Sequence[FoldTiming]) -> None:
        """Record the plan's timings."""
        for spec, label, fit_seconds, inference_seconds, environment in timings:
            timing = Timing(label, _get_fold_id(plan, spec), fit_seconds, inference_seconds, environment)
            self._get_accumulator(plan, spec).condition.timings.append(timing)

    def add_draws(self, plan: Plan, draws: Sequence[DrawResult]) -> None:
        """Record the plan's draws with its first condition. Their numbers continue from the previous seed's."""
        offset = self._session.config.training.seeds.index(plan.seed) * plan.config.evaluation.draws
        self._get_accumulator(plan, plan.folds[0]).condition.draws.extend(
            Draw(label, offset + number, covered_count, _round_value(mae), _round_value(rmse))
            for label, number, covered_count, mae, rmse in draws
        )

    def build_run(self) -> Run:
        """Return the run, with one condition for all seeds of the same labels."""
        session = self._session
        for plan in self._plans:
            if plan.folds[0].splitter.drops_rows and plan.seed == session.config.training.seeds[0]:
                session.reporter.note(f"Split: {describe_split(plan, plan.folds[0], [plan.seed])}.")
        groups = group_by(self._accumulators.values(), lambda accumulator: accumulator.condition.labels)
        methods = self._plans[0].methods
        labels = [named.label for named in methods]
        published = session.get_published_values(methods)
        run = Run(
            config=serialize_config(session.config, methods),
            methods=describe_methods(session, methods, {*plan.data.dataset.side_inputs for plan in self._plans}),
            conditions=[_combine_seeds(accumulators, labels) for accumulators in groups.values()],
            published=published.values,
            published_tables=published.tables,
            published_notes=published.notes,
            plugins={
                declared.name: session.plugins.digest for declared in session.declarations if session.plugins.files
            },
        )
        for note in explain_unmatched_published(run):
            session.reporter.note(note)
        return run

    def _get_accumulator(self, plan: Plan, spec: FoldSpec) -> _Accumulator:
        key = (_get_condition_labels(spec), plan.seed)
        if key not in self._accumulators:
            condition = _create_condition(plan, spec, self._session.config.training.seeds)
            self._accumulators[key] = _Accumulator(condition, np.zeros(self._user_counts[plan.index], bool))
        return self._accumulators[key]


def describe_split(plan: Plan, spec: FoldSpec, seeds: Sequence[int]) -> str:
    """Describe the split that a fold belongs to, for table titles."""
    description = spec.splitter.describe(plan.data)
    if spec.splitter.is_random:
        description += f", {format_seeds(seeds)}"
    if plan.data.dataset.allows_repeats:
        description += ", repeats allowed"
    if only_fold := plan.config.split.only_fold:
        description += f", fold {only_fold} only"
    return description if spec.refit else f"{description}, without refitting"


def _get_fold_id(plan: Plan, spec: FoldSpec) -> FoldId:
    return FoldId(plan.seed, int(spec.labels["fold"]))


def _get_condition_labels(spec: FoldSpec) -> Labels:
    return frozendict({name: value for name, value in spec.labels.items() if name not in ("seed", "fold")})


def _combine_seeds(accumulators: Sequence[_Accumulator], method_labels: list[str]) -> Condition:
    """Concatenate a condition's seeds, and describe their splits together."""
    conditions = [_finalize_condition(accumulator, method_labels) for accumulator in accumulators]
    combined = concatenate_conditions(conditions)
    test_size = TestSize(
        round(statistics.fmean(accumulator.tested_user_mask.sum() for accumulator in accumulators)),
        round(statistics.fmean(accumulator.pair_count for accumulator in accumulators)),
    )
    is_fixed_split = len({condition.split.fingerprint for condition in conditions}) == 1
    other_seed_count = len(conditions) - 1
    retest_rate = 0.0 if is_fixed_split else other_seed_count * test_size.pair_count / combined.data.rating_count
    description = conditions[0].split.description
    split = replace(combined.split, description=description, test_size=test_size, retest_rate=retest_rate)
    return replace(combined, split=split)


def _finalize_condition(accumulator: _Accumulator, method_labels: list[str]) -> Condition:
    """Add the folds to the split, order the records by method, and round the per-user sums."""
    condition = accumulator.condition
    for records in (condition.choices, condition.trials, condition.learning_curves, condition.timings):
        records.sort(key=lambda record: method_labels.index(record.method))
    for sums in condition.user_sums.values():
        for array in sums:
            _round_in_place(array)
    folds = accumulator.fold_fingerprints
    split = replace(condition.split, folds=folds, fingerprint=combine_fingerprints(folds.values()))
    return replace(condition, split=split)


def _create_condition(plan: Plan, spec: FoldSpec, seeds: Sequence[int]) -> Condition:
    """Create a condition without folds or records."""
    dataset = plan.data.dataset
    used_keys = find_run_side_inputs(plan.methods, plan.config.evaluation)
    side_fingerprints = {
        key: value.compute_fingerprint() for key, value in dataset.side_inputs.items() if key in used_keys
    }
    data = DataInfo(
        name=plan.data_name,
        fingerprint=dataset.fingerprint,
        user_count=len(dataset.user_ids),
        item_count=len(dataset.item_ids),
        rating_count=count_interactions(dataset),
        scale=(dataset.scale.low, dataset.scale.high),
        step=dataset.levels.step,
        is_implicit=dataset.implicit,
        core_of=plan.data.core_of,
        side_fingerprints=frozendict(side_fingerprints),
    )
    negatives = None
    if plan.negatives:
        negatives = NegativesInfo(plan.negatives.describe(seeds), plan.negatives.identifier)
    split = SplitInfo(
        description=describe_split(plan, spec, seeds),
        folds={},
        fingerprint="",
        validation_rule=spec.splitter.get_validation_splitter(dataset).validation_rule,
        negatives=negatives,
    )
    return Condition(
        labels=_get_condition_labels(spec),
        data=data,
        split=split,
        protocols=[protocol.name for protocol in plan.protocols],
        thresholds=plan.metric_config.thresholds,
        list_lengths=plan.metric_config.list_lengths,
        plugin_metrics=tuple(plan.metric_config.plugins),
    )


def _record_selection(condition: Condition, label: str, fold: FoldId, selection: Selection) -> None:
    trials = [(search.metric, *trial) for search in selection.searches for trial in search.trial_values]
    for number, (metric, params, value) in enumerate(trials, 1):
        condition.trials.append(Trial(label, fold, number, params, _round_value(value), format_metric(metric)))
    for member, epoch_search in selection.epoch_searches.items():
        condition.learning_curves.append(_create_learning_curve(label, fold, member, epoch_search))
    if selection.choices:
        search_space = tuple(
            _describe_domain(name, domain) for search in selection.searches for name, domain in search.space.items()
        )
        boundary_options = [*search.boundary_options for search in selection.searches]
        if any(search.is_on_boundary for search in selection.epoch_searches.values()):
            boundary_options.append("epochs")
        condition.choices.append(Choice(label, fold, "; ".join(selection.choices), boundary_options, search_space))


def _create_learning_curve(label: str, fold: FoldId, member: str, search: EpochSearch) -> LearningCurve:
    method = search.method
    return LearningCurve(
        method=label,
        fold=fold,
        member=member,
        metric=format_metric(search.metric),
        values={epoch: _round_value(value) for epoch, value in search.values.items()},
        best_epoch=search.best_epoch,
        max_epochs=method.list_validation_epochs()[-1],
        early_stopping_epochs=None if method.candidate_epochs else method.early_stopping_epochs,
        validation_interval=method.validation_interval,
    )


def _describe_domain(name: str, domain: Range | Sequence[object]) -> SearchDomain:
    if isinstance(domain, Range):
        ends = (f"{domain.low:g}", f"{domain.high:g}")
        return SearchDomain(name, ends, is_range=True, is_logarithmic=domain.is_logarithmic)
    return SearchDomain(name, tuple(map(format_option_value, domain)))


def _round_value(value: float) -> float:
    """Round to 12 digits. The others differ between processors."""
    return float(f"{value:.12g}")


def _round_in_place(sums: Array) -> None:
    """Round floats to 32 bits. The other bits would differ between processors, and would not compress."""
    if sums.dtype.kind == "f":
        mantissas, exponents = np.frexp(sums)
        np.ldexp(np.rint(mantissas * 2.0**32), exponents - 32, out=sums)
