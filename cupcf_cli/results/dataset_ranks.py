"""Compare methods over several data sets, with the data sets as the sampling units.

Average ranks and Friedman's test follow Demšar (JMLR 2006). The post-hoc test is Wilcoxon's signed-rank test, since
Nemenyi's verdict on two methods depends on the other methods (Benavoli, Corani and Mangili, JMLR 2016).
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
lazy from scipy import stats

from cupcf_cli.evaluation.metrics.base import MetricKey
from cupcf_cli.evaluation.metrics.registry import get_metric
from cupcf_cli.evaluation.significance import SIGNIFICANCE_LEVEL, Estimate, apply_holm_correction
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.results.records import Condition, MethodInfo

RATING_UNIT_METRICS = ("mae", "rmse", "mae_covered", "rmse_covered")
"""These are divided by the span of the rating scale. Otherwise the widest scale would dominate Wilcoxon's test."""
TIE_DECIMALS = 9
"""A difference beyond this many decimals is rounding error, and counts as a tie."""


class RankRow(NamedTuple):
    """A method's rank on each data set, and its comparison with the reference.

    Attributes:
        outcome_counts: Its wins, ties and losses, or None for the reference.
        p_value: The Holm-corrected, two-sided p-value of Wilcoxon's test, or NaN for the reference.
    """

    method: MethodInfo
    ranks: FloatArray
    outcome_counts: tuple[int, int, int] | None = None
    p_value: float = math.nan

    @property
    def average_rank(self) -> float:
        """The mean of `ranks`."""
        return float(self.ranks.mean())


@dataclass(frozen=True)
class DatasetRanks:
    """The methods' ranks on several data sets.

    Attributes:
        keys: One condition of each data set, with the metric to rank by.
        scores: Data sets × methods. Higher is better.
        omitted_names: The data sets that are not in `keys`, because a method's value is undefined there.
    """

    methods: Sequence[MethodInfo]
    reference: MethodInfo
    keys: Mapping[Condition, MetricKey]
    scores: FloatArray
    omitted_names: Sequence[str] = ()

    @classmethod
    def from_conditions(
        cls, methods: Sequence[MethodInfo], reference: MethodInfo, keys: Mapping[Condition, MetricKey]
    ) -> Self:
        """Score `methods` on those conditions of `keys` in which all of them have a value."""
        all_scores = {condition: _compute_scores(condition, key, methods) for condition, key in keys.items()}
        omitted_names = [condition.data.name for condition, row in all_scores.items() if np.isnan(row).any()]
        complete_keys = {condition: key for condition, key in keys.items() if condition.data.name not in omitted_names}
        scores = np.array([all_scores[condition] for condition in complete_keys])
        return cls(methods, reference, complete_keys, scores, omitted_names)

    @cached_property
    def rows(self) -> list[RankRow]:
        """The methods in order of average rank. Tied methods share the mean of their ranks."""
        ranks = stats.rankdata(-self.scores, axis=1)
        reference_index = self.methods.index(self.reference)
        differences = (self.scores - self.scores[:, [reference_index]]).round(TIE_DECIMALS)
        estimates = {
            index: Estimate(math.nan, p_value=_run_wilcoxon_test(column))
            for index, column in enumerate(differences.T)
            if index != reference_index
        }
        rows = [RankRow(method, ranks[:, index]) for index, method in enumerate(self.methods)]
        for index, estimate in apply_holm_correction(estimates).items():
            signs = np.sign(differences[:, index]).tolist()
            outcome_counts = (signs.count(1), signs.count(0), signs.count(-1))
            rows[index] = rows[index]._replace(outcome_counts=outcome_counts, p_value=estimate.p_value)
        return sorted(rows, key=lambda row: row.average_rank)

    @cached_property
    def friedman_p_value(self) -> float:
        """The p-value of Friedman's test that all methods rank equally. It is NaN for two methods."""
        if len(self.methods) < 3:
            return math.nan
        if not np.ptp(self.scores, axis=1).any():  # The statistic would be 0 / 0.
            return 1.0
        return float(stats.friedmanchisquare(*self.scores.T).pvalue)


def get_min_dataset_count(comparison_count: int) -> int:
    """Return the fewest data sets on which one of `comparison_count` Holm-corrected tests can be significant.

    A method that wins on all n data sets has the two-sided p-value 2 / 2ⁿ.
    """
    return math.floor(math.log2(2 * comparison_count / SIGNIFICANCE_LEVEL)) + 1


def _compute_scores(condition: Condition, key: MetricKey, methods: Sequence[MethodInfo]) -> FloatArray:
    values = np.array([condition.get_mean(method.label, key) for method in methods])
    if key.name in RATING_UNIT_METRICS and not key.plugin:
        values /= np.ptp(condition.data.scale) or 1
    return np.round(values if get_metric(key).higher_is_better else -values, TIE_DECIMALS)


def _run_wilcoxon_test(differences: FloatArray) -> float:
    """Return the two-sided p-value. Ties are dropped first, so that SciPy can use the exact distribution."""
    nonzero_differences = differences[differences != 0]
    return float(stats.wilcoxon(nonzero_differences).pvalue) if len(nonzero_differences) else 1.0
