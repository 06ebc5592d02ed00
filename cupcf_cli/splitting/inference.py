"""Infer how a test file was split off, so that the validation split can have the same shape.

Only the test rows' users and timestamps are read, and whether all their items are new. Their ratings never are.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from cupcf_cli.data.dataset import Dataset
from cupcf_cli.data.repeats import select_distinct_pairs
from cupcf_cli.kernels.types import Array, BoolArray
from cupcf_cli.splitting.base import VALIDATION_FRACTION, RandomHoldoutSplitter, Split, Splitter
from cupcf_cli.splitting.held_out_items import HeldOutItemsSplitter
from cupcf_cli.splitting.held_out_users import HeldOutUsersSplitter, round_count_down
from cupcf_cli.splitting.leave_one_out import LeaveOneOutSplitter
from cupcf_cli.splitting.per_user import PerUserSplitter, PerUserTemporalSplitter, round_count_half_up
from cupcf_cli.splitting.temporal import TemporalSplitter

MIN_CONFORMING_FRACTION = 0.95
"""Other programs' filters leave a few exceptions, so a shape need only fit this fraction of the users or rows."""


def infer_splitter(dataset: Dataset, split: Split, seed: int, unknown_users: bool) -> Splitter:
    """Return a validation splitter whose test rows and history rows have the shape of those of `split`."""
    test_mask = split.test_mask
    is_temporal = _follows_training_rows(dataset, test_mask)
    counted_mask = dataset.select_all()
    if not (is_temporal or dataset.allows_repeats):
        counted_mask = select_distinct_pairs(dataset, counted_mask, priorities=test_mask)
    train_counts, test_counts, history_counts = (
        np.bincount(dataset.user_indices[mask & counted_mask], minlength=len(dataset.user_ids)) for mask in split
    )
    is_tested = test_counts > 0
    if history_counts.any() and is_tested.any():
        if is_temporal and _is_mostly_true(test_counts[is_tested] == 1):
            if _has_global_cut(dataset, ~split.train_mask):
                return TemporalSplitter(
                    seed=seed, test_fraction=VALIDATION_FRACTION, targets_last=True, allows_unknown_users=unknown_users
                )
        elif _is_mostly_true(train_counts[is_tested] == 0):
            return _infer_held_out_users(dataset, test_counts, history_counts, seed)
    train_counts += history_counts
    total_counts = train_counts + test_counts
    is_splittable = (train_counts > 0) & (total_counts > 1)
    test_counts = test_counts[is_splittable]
    total_counts = total_counts[is_splittable]
    if not test_counts.any():
        return RandomHoldoutSplitter(seed=seed)

    is_global_cut = is_temporal and _has_global_cut(dataset, test_mask)
    # Rounding to the nearest count is this package's own rule. Other programs round up or down.
    test_fraction = _infer_test_fraction(test_counts, total_counts, (round_count_half_up, np.ceil, np.floor))
    # Some protocols test one row of only a sample of the users. After a global cut, the others are just inactive.
    if _is_mostly_true(test_counts == 1) or (test_counts.max() == 1 and not is_global_cut):
        has_test_timestamps = dataset.timestamps is not None and not np.isnan(dataset.timestamps[test_mask]).all()
        return LeaveOneOutSplitter(seed=seed, use_timestamps=is_temporal or not has_test_timestamps)
    if is_global_cut and test_fraction is None:
        return TemporalSplitter(seed=seed, test_fraction=VALIDATION_FRACTION, allows_unknown_users=unknown_users)
    if is_temporal:
        return PerUserTemporalSplitter(
            seed=seed, test_fraction=test_fraction or float(test_counts.sum() / total_counts.sum())
        )
    if test_fraction is not None:
        return PerUserSplitter(seed=seed, test_fraction=test_fraction)
    return RandomHoldoutSplitter(seed=seed)


def infer_held_out_items(dataset: Dataset, split: Split, seed: int) -> Splitter:
    """Return the splitter that holds out as many items as `split`, by the fraction with the fewest decimal digits."""
    test_item_count = len(np.unique(dataset.item_indices[split.test_mask]))
    item_count = len(np.unique(dataset.item_indices))
    fractions = (round(test_item_count / item_count, digits) for digits in itertools.count(1))
    test_fraction = next(fraction for fraction in fractions if round(fraction * item_count) == test_item_count)
    return HeldOutItemsSplitter(seed=seed, test_fraction=test_fraction)


def _infer_held_out_users(dataset: Dataset, test_counts: Array, history_counts: Array, seed: int) -> Splitter:
    total_counts = test_counts + history_counts
    is_tested = test_counts > 0
    test_fraction = _infer_test_fraction(test_counts[is_tested], total_counts[is_tested], (round_count_down,))
    splitter = HeldOutUsersSplitter(
        seed=seed,
        test_users=int(np.count_nonzero(total_counts)),
        test_fraction=test_fraction or float(test_counts.sum() / total_counts[is_tested].sum()),
    )
    return splitter.get_validation_splitter(dataset)


def _is_mostly_true(mask: BoolArray) -> bool:
    return bool(mask.mean() >= MIN_CONFORMING_FRACTION)


def _follows_training_rows(dataset: Dataset, test_mask: BoolArray) -> bool:
    """Whether test rows follow their users' training rows. A test file without timestamps gives no evidence of that."""
    if dataset.timestamps is None:
        return False
    last_training_timestamps = np.full(len(dataset.user_ids), -np.inf)
    np.fmax.at(last_training_timestamps, dataset.user_indices[~test_mask], dataset.timestamps[~test_mask])
    delays = dataset.timestamps[test_mask] - last_training_timestamps[dataset.user_indices[test_mask]]
    delays = delays[np.isfinite(delays)]
    return bool((delays > 0).any()) and _is_mostly_true(delays >= 0)


def _has_global_cut(dataset: Dataset, test_mask: BoolArray) -> bool:
    timestamps = dataset.global_timestamps
    return timestamps is not None and bool(timestamps[test_mask].min() >= timestamps[~test_mask].max())


def _infer_test_fraction(
    test_counts: Array, total_counts: Array, roundings: Sequence[Callable[[Array], Array]]
) -> float | None:
    """Find the fraction of each user's rows that is tested, if there is one. Prefer the fewest decimal digits."""
    estimate = float(test_counts.sum() / total_counts.sum())
    for round_count in roundings:
        for grid_size in (10, 20, 100, 1000):
            candidates = np.arange(1, grid_size) / grid_size
            for test_fraction in candidates[np.argsort(abs(candidates - estimate))[:20]].tolist():
                expected_counts = np.minimum(round_count((test_fraction * total_counts).round(9)), total_counts - 1)
                if (expected_counts == test_counts).all():
                    return float(test_fraction)
    residuals = abs(test_counts - estimate * total_counts)
    # A random split's counts have the binomial variance. A per-user split has far less.
    binomial_variance = estimate * (1 - estimate) * total_counts.mean()
    return estimate if (residuals**2).mean() < binomial_variance / 4 else None
