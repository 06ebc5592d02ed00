"""Concatenate the records of several conditions, whether they differ in seeds, folds or methods."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from cupcf_cli.evaluation.metrics.base import MetricKey, PerUserRatio
from cupcf_cli.kernels.grouping import group_by
from cupcf_cli.results.descriptions import SplitInfo, TestSize, combine_fingerprints
from cupcf_cli.results.records import Choice, Condition, LearningCurve, Timing, Trial, get_dimensions


def concatenate_conditions(conditions: Sequence[Condition]) -> Condition:
    """Return one condition with the folds and records of all, and with the labels that they share.

    The conditions must index the same users. Their other settings are taken from the first.
    """
    first = conditions[0]
    if len(conditions) == 1:
        return first
    dimensions = get_dimensions(conditions)
    split = _concatenate_splits([condition.split for condition in conditions])
    seeds = split.seeds

    def sort_by_seed[Record: (Choice, Trial, LearningCurve, Timing)](records: Iterable[Record]) -> list[Record]:
        return sorted(records, key=lambda record: seeds.index(record.fold.seed))

    return replace(
        first,
        labels=frozendict({name: value for name, value in first.labels.items() if name not in dimensions}),
        split=split,
        values=[*condition.values for condition in conditions],
        choices=sort_by_seed([*condition.choices for condition in conditions]),
        trials=sort_by_seed([*condition.trials for condition in conditions]),
        learning_curves=sort_by_seed([*condition.learning_curves for condition in conditions]),
        timings=sort_by_seed([*condition.timings for condition in conditions]),
        draws=sorted([*condition.draws for condition in conditions], key=lambda draw: draw.number),
        user_sums=_add_user_sums(conditions),
    )


def _concatenate_splits(splits: Sequence[SplitInfo]) -> SplitInfo:
    """Return the union of the folds. Splits with the same folds count once."""
    splits = [group[0] for group in group_by(splits, lambda split: tuple(split.folds)).values()]
    if len(splits) == 1:
        return splits[0]
    folds = {**split.folds for split in splits}
    sizes = [split.test_size for split in splits if split.test_size]
    test_size = None
    if sizes:
        test_size = TestSize(max(size.user_count for size in sizes), sum(size.pair_count for size in sizes))
    return replace(
        splits[0],
        description="; ".join(split.description for split in splits),
        folds=folds,
        fingerprint=combine_fingerprints(folds.values()),
        test_size=test_size,
    )


def _add_user_sums(conditions: Sequence[Condition]) -> dict[tuple[str, MetricKey], PerUserRatio]:
    totals: dict[tuple[str, MetricKey], PerUserRatio] = {}
    for condition in conditions:
        for metric, sums in condition.user_sums.items():
            if metric in totals:
                # `np.sum` widens the small integer types of stored counts, which `+` would overflow.
                sums = PerUserRatio(*(np.sum(pair, axis=0) for pair in zip(totals[metric], sums, strict=True)))
            totals[metric] = sums
    return totals
