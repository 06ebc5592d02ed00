"""Paired comparison of two methods by any metric, over users and over fits.

Each user's numerator and denominator are pooled over the folds. Under the null hypothesis that two methods are equally
good, each user's contribution to their difference has either sign with equal probability. The p-value is the fraction
of sign assignments whose sum is at least as large as the observed one: a sign-flip test, which is exact if few users
differ and otherwise uses the normal approximation. For hits, it is McNemar's test.

All users share a fitted model, so they cannot show the randomness of training. If folds or seeds give several fits, the
variance over those is added to that over users, and Student's t replaces the normal distribution. This is two-way
clustering (Cameron, Gelbach and Miller 2011) without the subtraction of the user × fit term. Counting that term twice
is necessary: one fold's test pairs train the others, so a chance agreement of two users can enter the sum twice.
"""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy import special

from cupcf_cli.evaluation.metrics.base import Metric, PerUserRatio
from cupcf_cli.kernels.types import FloatArray

Z_95 = 1.959963984540054
"""95% of a normal distribution lies within this many standard deviations of its mean."""
RELATIVE_TOLERANCE = 1e-8
"""A smaller relative difference is rounding error."""
SIGNIFICANCE_LEVEL = 0.05
MAX_EXACT_USERS = 24
"""The test enumerates every sign flip if at most this many users differ."""
MIN_IMPROVEMENT_PERCENT = 0.005
"""A smaller improvement prints as 0.00, and is never significant."""


class Estimate(NamedTuple):
    """A value with its 95% confidence interval. A field that cannot be estimated is NaN."""

    value: float
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan
    """Two-sided, against a true value of 0."""


class FitVariance(NamedTuple):
    """The variance of a difference between two methods that their fits show."""

    value: float
    degrees_of_freedom: int


SINGLE_FIT = FitVariance(0.0, 0)
"""One fit shows no variance, so the test is over users alone."""


def estimate_metric_value(metric: Metric, ratio: PerUserRatio) -> Estimate:
    """Estimate one method's value of `metric`, with its confidence interval."""
    mean = ratio.numerators.sum() / ratio.denominators.sum()
    margin = Z_95 * np.linalg.norm(_compute_user_deviations(ratio, mean))
    mean_and_bounds = np.array([mean, max(mean - margin, 0), mean + margin])
    return Estimate(*_to_metric_scale(metric, mean_and_bounds).tolist())


def estimate_fit_variance(
    metric: Metric, values: FloatArray, reference_values: FloatArray, retest_rate: float = 0
) -> FitVariance:
    """Estimate the variance of the mean difference between two methods, from each fit's value of `metric`.

    For J fits with sample variance s², it is s² · (1/J + ρ/(1 − ρ)), where ρ is the mean fraction of test ratings that
    two fits have in common (Nadeau and Bengio 2003). A fit with an undefined value is omitted.

    Args:
        retest_rate: How often the other seeds' splits test a rating, on average.
    """
    exponent = 2 if metric.takes_square_root else 1
    differences = values**exponent - reference_values**exponent
    differences = differences[~np.isnan(differences)]
    if len(differences) < 2:
        return SINGLE_FIT
    overlap = retest_rate / (len(values) - 1)
    variance = differences.var(ddof=1) * (1 / len(differences) + overlap / (1 - overlap))
    return FitVariance(float(variance), len(differences) - 1)


def estimate_improvement(
    metric: Metric, ratio: PerUserRatio, reference: PerUserRatio, fit_variance: FitVariance = SINGLE_FIT
) -> Estimate:
    """Estimate the relative improvement of `ratio` over `reference`, in percent of the reference's value.

    If that value is 0, the improvement and one confidence bound are NaN, but there is still a p-value.
    """
    numerators = np.array([ratio.numerators.sum(), reference.numerators.sum()], float)
    denominators = np.array([ratio.denominators.sum(), reference.denominators.sum()], float)
    if not denominators.all():
        return Estimate(math.nan)
    mean, reference_mean = numerators / denominators
    pooled_mean = numerators.sum() / denominators.sum()
    differences = _compute_user_deviations(ratio, pooled_mean) - _compute_user_deviations(reference, pooled_mean)
    differences = differences[abs(differences) > RELATIVE_TOLERANCE * abs(pooled_mean) / denominators.max()]
    if not len(differences):
        return Estimate(0.0, 0.0, 0.0, 1.0) if reference_mean else Estimate(math.nan, p_value=1.0)

    p_value, margin = _run_sign_flip_test(differences, fit_variance)
    if min(ratio.numerators.min(), reference.numerators.min()) < 0:  # The quotient's interval assumes no negatives.
        mean_and_bounds = mean + np.array([0, -margin, margin])
        improvements = compute_improvement_percent(metric, mean_and_bounds, np.full(3, reference_mean))
    else:
        quotient_and_bounds = _to_metric_scale(metric, _estimate_quotient(mean, reference_mean, margin))
        improvements = compute_improvement_percent(metric, quotient_and_bounds, np.ones(3))
    improvements[1:].sort()  # If lower is better, the bounds have swapped.
    value, low, high = np.where(np.isfinite(improvements), improvements, np.nan).tolist()
    if abs(value) < MIN_IMPROVEMENT_PERCENT:
        return Estimate(value, min(low, 0.0), max(high, 0.0), 1.0)
    return Estimate(value, low, high, p_value)


def compute_improvement_percent(metric: Metric, values: FloatArray, reference_values: FloatArray) -> FloatArray:
    """Return the relative improvement of `values` over `reference_values`, in percent."""
    with np.errstate(all="ignore"):
        improvements = values - reference_values if metric.higher_is_better else reference_values - values
        return 100 * improvements / abs(reference_values)


def apply_holm_correction[Key](estimates: dict[Key, Estimate]) -> dict[Key, Estimate]:
    """Adjust the p-values of a family of tests by Holm's step-down method. NaN p-values are not counted."""
    p_values = {key: estimate.p_value for key, estimate in estimates.items() if not math.isnan(estimate.p_value)}
    adjusted_estimates = dict(estimates)
    adjusted_p_value = 0.0
    for rank, key in enumerate(sorted(p_values, key=lambda key: p_values[key])):
        adjusted_p_value = max(adjusted_p_value, min(1.0, (len(p_values) - rank) * p_values[key]))
        adjusted_estimates[key] = estimates[key]._replace(p_value=adjusted_p_value)
    return adjusted_estimates


def _run_sign_flip_test(differences: FloatArray, fit_variance: FitVariance) -> tuple[float, float]:
    """Return the two-sided p-value of the sum of `differences`, and the sum's 95% margin of error.

    The sum exceeds the margin exactly when the p-value is below `SIGNIFICANCE_LEVEL`.
    """
    statistic = abs(float(differences.sum()))
    user_variance = float((differences**2).sum())
    variance = user_variance + fit_variance.value
    standard_error = math.sqrt(variance)
    # Satterthwaite's formula. The variance over users is that of the sign flips, so it has no sampling error.
    degrees_of_freedom = math.inf
    if variance > user_variance:
        degrees_of_freedom = fit_variance.degrees_of_freedom * (variance / fit_variance.value) ** 2
    critical_value = float(special.stdtrit(degrees_of_freedom, 1 - SIGNIFICANCE_LEVEL / 2))
    continuity_correction = float(abs(differences).min())
    margin = critical_value * standard_error + continuity_correction
    if len(differences) > MAX_EXACT_USERS:
        t_score = max(statistic - continuity_correction, 0) / standard_error
        return 2 * float(special.stdtr(degrees_of_freedom, -t_score)), margin

    # Sign flips have only the variance over users, so compare them with the sum that is as extreme under that variance.
    z_score = -special.ndtri(special.stdtr(degrees_of_freedom, -statistic / standard_error))
    p_value = _compute_exact_p_value(differences, z_score * math.sqrt(user_variance))
    if (statistic > margin) != (p_value < SIGNIFICANCE_LEVEL):
        # The approximate margin contradicts the exact test, so derive it from p (Altman and Bland, BMJ 2011).
        margin = statistic * Z_95 / float(special.ndtri(1 - p_value / 2))
    return p_value, margin


def _compute_exact_p_value(differences: FloatArray, statistic: float) -> float:
    """Return the fraction of all sign flips whose sum is at least `statistic` in absolute value.

    Each half of `differences` is enumerated separately, so n users take 2^(n/2) steps.
    """
    threshold = statistic - RELATIVE_TOLERANCE * abs(differences).sum()  # Sums that tie with the statistic must count.
    first_sums = _enumerate_signed_sums(differences[::2])
    second_sums = np.sort(_enumerate_signed_sums(differences[1::2]))
    lower_tail_count = np.searchsorted(second_sums, -threshold - first_sums, side="right").sum()
    return min(1.0, 2 * float(lower_tail_count) / 2.0 ** len(differences))


def _enumerate_signed_sums(values: FloatArray) -> FloatArray:
    """Return the sum of `values` under every assignment of signs."""
    signed_sums = np.zeros(1)
    for value in values:
        signed_sums = np.concatenate([signed_sums - value, signed_sums + value])
    return signed_sums


def _compute_user_deviations(ratio: PerUserRatio, center: float) -> FloatArray:
    """Return each user's contribution to Σ numerators / Σ denominators − `center`."""
    return np.asarray((ratio.numerators - float(center) * ratio.denominators) / ratio.denominators.sum())


def _estimate_quotient(a: float, b: float, margin: float) -> FloatArray:
    """Return a / b, and the lowest and highest r for which |a − r · b| ≤ √r · margin.

    If r is the true quotient of two hit rates, a − r · b has r times the variance that the test uses. At r = 1 this is
    the test itself, so the interval excludes 1 exactly when p < 0.05. Its bounds are never negative.
    """
    q = margin + math.sqrt(margin**2 + 4 * a * b)  # The quadratic in √r has the solutions 2a / q and q / 2b.
    with np.errstate(divide="ignore"):
        return np.asarray(np.divide([a, 4 * a**2, q**2], [b, q**2, 4 * b**2]))


def _to_metric_scale(metric: Metric, ratios: FloatArray) -> FloatArray:
    return np.sqrt(ratios) if metric.takes_square_root else ratios
