"""Test a run against an earlier run on the same folds, so that only significant regressions fail a check."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cupcf_cli.errors import Parameter, RunFolderError
from cupcf_cli.evaluation.metrics.parsing import format_metric
from cupcf_cli.evaluation.significance import RELATIVE_TOLERANCE, Estimate, apply_holm_correction
from cupcf_cli.results.checks import Check
from cupcf_cli.results.comparison import compute_improvement
from cupcf_cli.results.descriptions import SplitInfo
from cupcf_cli.results.records import Condition, LabelFilter
from cupcf_cli.text.formatting import format_seeds, quote_value


class ConditionPair(NamedTuple):
    """A stored run's condition, and the one on the same data and folds that is checked against it, if any."""

    expected: Condition
    actual: Condition | None


def apply_paired_tests(
    checks: Sequence[Check], pairs: Mapping[LabelFilter, ConditionPair], significance_level: float
) -> list[Check]:
    """Add p-values to checks of means, and pass each value that is not significantly worse.

    All tests are one family for Holm's correction, so `significance_level` bounds the probability that any of them
    fails by chance. A value that is unchanged up to rounding error cannot fail, and does not count toward the
    correction.

    Raises:
        RunFolderError: The runs' fits cannot be paired, or only one of the runs has a metric's per-user sums.
    """
    for expected, actual in pairs.values():
        if actual and not _have_same_fits(expected.split, actual.split):
            raise RunFolderError(
                t"{Parameter('significance_level')} pairs each fold of each seed with the stored run's, which has "
                t"{format_seeds(expected.split.seeds)}. Give the same values of {Parameter('seed')} in that order."
            )
    estimates = {index: _test_difference(check, pairs) for index, check in enumerate(checks)}
    changed_estimates = {
        index: estimates[index]
        for index, check in enumerate(checks)
        if not math.isclose(check.actual, check.expected.value, rel_tol=RELATIVE_TOLERANCE)
    }
    estimates |= apply_holm_correction(changed_estimates)
    tested_checks = []
    for check, estimate in zip(checks, estimates.values(), strict=True):
        is_regression = estimate.p_value < significance_level and not estimate.value > 0
        status = "ok" if check.status == "differs" and not is_regression else check.status
        tested_checks.append(check._replace(status=status, p_value=estimate.p_value))
    return tested_checks


def _have_same_fits(first: SplitInfo, second: SplitInfo) -> bool:
    """Whether the fits have the same test sets in the same order. Format 1 has no fingerprints to compare."""
    return len(first.fits) == len(second.fits) and all(
        len({first.folds[first_fit[0]], second.folds[second_fit[0]]} - {""}) <= 1
        for first_fit, second_fit in zip(first.fits, second.fits, strict=True)
    )


def _test_difference(check: Check, pairs: Mapping[LabelFilter, ConditionPair]) -> Estimate:
    """Estimate the improvement over the expected value. It is NaN without both values, or without per-user sums."""
    method, _, key, expected_value, labels, _ = check.expected
    expected, actual = pairs[labels]
    if actual is None or math.isnan(check.actual - expected_value):
        return Estimate(math.nan)
    has_sums = [(method, key) in condition.user_sums for condition in (expected, actual)]
    if all(has_sums):
        return compute_improvement(actual, key, method, method, expected)
    if any(has_sums):
        raise RunFolderError(
            t"One of the runs has no per-user sums of {format_metric(key)} for {quote_value(method)}, which "
            t"{Parameter('significance_level')} needs. Evaluate that run again with this version."
        )
    return Estimate(math.nan)
