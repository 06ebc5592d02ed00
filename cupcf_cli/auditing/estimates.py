"""Estimate, from the values on each fold, what a table would hold if it came from other folds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cupcf_cli.auditing.variants import Choices, ProtocolVariant
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.results.records import MetricValue

CURVE_FOLD_COUNTS = (5, 10)
"""These train on 80% and 90% of the ratings, which are the two measured points of the learning curve."""
EXTRAPOLATION_WEIGHT = math.log(1 / 0.9) / math.log(0.9 / 0.8)
"""The step from 90% to 100% as a multiple of that from 80% to 90%, if values are linear in the log of the fraction."""


class FoldValues(NamedTuple):
    """The values of one split.

    Attributes:
        values: Folds × variants × cells. NaN where a metric is undefined.
        fold_count: How many of the folds belong to the split. Any others repeat it under other seeds.
    """

    values: FloatArray
    fold_count: int

    def compute_means(self) -> FloatArray:
        """Return the means over the split's folds, without the undefined ones, as `evaluate` reports them."""
        return _average_defined(self.values[: self.fold_count])

    def compute_mean_variances(self) -> FloatArray:
        """Return the variance of each mean, as a multiple of its variance if no fold were undefined."""
        defined_counts = np.isfinite(self.values[: self.fold_count]).sum(axis=0)
        return np.asarray(self.fold_count / np.maximum(defined_counts, 1))


@dataclass(frozen=True)
class SplitEstimate:
    """The distribution of a table under each variant that has the same values of the split choices.

    Attributes:
        split: Those values.
        means: The expected table, as variants × cells.
        deviations: Variants × folds × cells. For each variant, DᵀD estimates the covariance of a mean over folds.
        variance_ratios: The variance of the table's difference from `means`, as a multiple of that mean's variance.
        fraction_effects: The change in `means` from 80% to 90% training, or zeros if that was not measured.
        k_effects: The change in `means` if every kNN method has half its k.
    """

    split: ProtocolVariant
    means: FloatArray
    deviations: FloatArray
    variance_ratios: FloatArray
    fraction_effects: FloatArray
    k_effects: FloatArray


@dataclass(frozen=True)
class VariantGrid:
    """Every protocol variant's estimates. They depend on which cells a table has, and not on its values.

    Attributes:
        data_description: The data set and the split, for titles.
        cells: The published values.
        choices: The choices that affect some cell, with the values that were tried.
        variants: The values of all choices but the split's, for each row of an estimate. The first has the defaults.
        estimates: One for each combination of the split choices.
        inert_choices: The names of the choices that were tried and affect no cell.
        unsupported_values: The values of standard choices that cannot be applied to these methods.
    """

    data_description: str
    cells: list[MetricValue]
    choices: Choices
    variants: list[ProtocolVariant]
    estimates: list[SplitEstimate]
    inert_choices: list[str]
    unsupported_values: dict[str, str]


def estimate_splits(
    splits: Sequence[ProtocolVariant], runs: dict[str, FoldValues], k_effects: FloatArray
) -> list[SplitEstimate]:
    """Return an estimate for each of `splits`, which share a splitter. `runs` is keyed by the choice `folds`."""
    deviations = _pool_deviations(list(runs.values()))
    means = {folds: run.compute_means() for folds, run in runs.items()}
    variances = {folds: run.compute_mean_variances() for folds, run in runs.items()}
    low, high = map(str, CURVE_FOLD_COUNTS)
    fraction_effects = np.zeros_like(deviations[:, 0])
    if low in runs and high in runs:
        fraction_effects = np.nan_to_num(means[high] - means[low])
        means["all"] = means[high] + EXTRAPOLATION_WEIGHT * (means[high] - means[low])
        variances["all"] = (1 + EXTRAPOLATION_WEIGHT) ** 2 * variances[high] + EXTRAPOLATION_WEIGHT**2 * variances[low]

    estimates = []
    for split in splits:
        folds = split["folds"]
        if folds == "all":  # Leaving out each rating in turn involves no random draw.
            ratios = variances[folds]
        elif split["test_sets"] == "one":
            ratios = variances[folds] + runs[folds].fold_count
        else:
            ratios = 2 * variances[folds]
        estimates.append(SplitEstimate(split, means[folds], deviations, ratios, fraction_effects, k_effects))
    return estimates


def _pool_deviations(runs: Sequence[FoldValues]) -> FloatArray:
    """Pool the folds' deviations from their means. A fold's variance is proportional to the number of folds."""
    deviations = np.concatenate(
        [(run.values - _average_defined(run.values)) / math.sqrt(run.fold_count) for run in runs]
    )
    degrees_of_freedom = sum(np.maximum(np.isfinite(run.values).sum(axis=0) - 1, 0) for run in runs)
    return np.asarray(np.nan_to_num(deviations) / np.sqrt(np.maximum(degrees_of_freedom, 1))).swapaxes(0, 1)


def _average_defined(values: FloatArray) -> FloatArray:
    with np.errstate(invalid="ignore"):  # `np.nanmean` warns if no fold is defined.
        return np.asarray(np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0))
