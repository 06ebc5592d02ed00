"""Prediction formulas, which aggregate the neighbours' ratings of an item into a predicted rating."""

from typing import NamedTuple, Protocol

import numpy as np

from cupcf_cli.data.statistics import RatingSummary
from cupcf_cli.data.tracing import pure
from cupcf_cli.data.training_set import Rated, TrainingSet
from cupcf_cli.data.transforms import get_raw_ratings, subtract_baseline, subtract_user_mean
from cupcf_cli.kernels.aggregation import (
    AggregationRule,
    aggregate_by_item,
    aggregate_by_neighbor,
    list_contributing_neighbors,
)
from cupcf_cli.kernels.csr import CSRMatrix, CSRPattern, expand_indptr
from cupcf_cli.kernels.neighbors import UNLIMITED_K
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray
from cupcf_cli.models.prediction import Contributions
from cupcf_cli.similarity.pairs import Transform

type NamedTerms = dict[str, float | Array]


class Neighborhoods(NamedTuple):
    """The input of a prediction formula, for a block of target users.

    For item-based kNN, both training sets are transposed, so that items take the role of the users.

    Attributes:
        target_data: The ratings that give the target users' statistics.
        user_indices: The target users' indices in `target_data`.
        training_indices: The target users' indices in `neighbor_data`.
        query_items: For each target user, the items to predict.
        candidates: For each target user, the candidate neighbours with their similarities.
        neighbor_data: The neighbours' ratings.
        rule: The selection among the candidates who rated an item.
        damping: A constant added to the denominator.
    """

    target_data: TrainingSet
    user_indices: IndexArray
    training_indices: IndexArray
    query_items: CSRPattern
    candidates: CSRMatrix
    neighbor_data: TrainingSet
    rule: AggregationRule
    damping: float

    @property
    def query_users(self) -> IndexArray:
        """The user index of each query."""
        return self.user_indices.take(expand_indptr(self.query_items.indptr))

    def list_contributors(self) -> CSRMatrix:
        """Return a row for each query with its neighbours' weights, indexed by entry of `neighbor_data.by_item`."""
        train = self.neighbor_data
        by_item = train.by_item.with_values(train.transform_ratings(get_raw_ratings, by_item=True))
        return list_contributing_neighbors(
            self.training_indices, self.candidates, self.query_items, by_item, self.rule, train.n_users
        )

    def build_contributions(self, contributors: CSRMatrix, intercept: float, values: FloatArray) -> Contributions:
        """Build the explanation of a single query, where each of `contributors` adds one of `values` to `intercept`."""
        train = self.neighbor_data
        neighbor_indices = train.by_item.indices[contributors.indices]
        ratings = train.values[train.rating_indices_by_item[contributors.indices]]
        return Contributions("user", intercept, neighbor_indices, contributors.data, ratings, values)

    def aggregate_ratings(self, transform: Transform, is_unweighted: bool) -> FloatArray:
        """Return three rows: Σ weight · transformed rating, Σ|weight| and the neighbour count of each query.

        It traverses the neighbours' ratings or the items' raters, whichever are fewer.
        """
        train = self.neighbor_data
        if self.rule.k == UNLIMITED_K and self.rule.min_similarity == -np.inf:
            cost_by_neighbor = train.user.size.take(self.candidates.indices).sum() + train.n_items
            cost_by_item = train.item.size.take(self.query_items.indices).sum()
            if cost_by_neighbor < cost_by_item:
                by_user = train.by_user.with_values(train.transform_ratings(transform))
                return aggregate_by_neighbor(self.candidates, self.query_items, by_user, is_unweighted, train.n_items)
        by_item = train.by_item.with_values(train.transform_ratings(transform, by_item=True))
        rule = self.rule._replace(unweighted=is_unweighted)
        return aggregate_by_item(self.training_indices, self.candidates, self.query_items, by_item, rule, train.n_users)


class PredictionFormula(Protocol):
    """The interface of built-in and plug-in predictors."""

    def predict(self, neighborhoods: Neighborhoods, /) -> tuple[FloatArray, FloatArray]:
        """Return each query's unclipped prediction and its neighbour count."""

    def compute_contributions(self, neighborhoods: Neighborhoods, contributors: CSRMatrix, /) -> Contributions:
        """Decompose a single query's prediction into an intercept and one contribution for each neighbour."""


class WeightedMean:
    """The similarity-weighted mean of the neighbours' ratings. Without neighbours, it predicts the user's mean.

    Attributes:
        formula: The formula as an explanation displays it, without damping.
        transform: The normalisation of the ratings that are averaged.
        is_unweighted: Whether every neighbour has weight 1.
    """

    formula = "Σ weight × rating / Σ|weight|"
    transform: Transform = staticmethod(get_raw_ratings)
    is_unweighted = False

    def predict(self, neighborhoods: Neighborhoods) -> tuple[FloatArray, FloatArray]:
        weighted_sums, weight_sums, counts = neighborhoods.aggregate_ratings(self.transform, self.is_unweighted)
        return self._combine_sums(neighborhoods, weighted_sums, weight_sums, counts), counts

    def compute_contributions(self, neighborhoods: Neighborhoods, contributors: CSRMatrix) -> Contributions:
        weights = np.ones(len(contributors.data)) if self.is_unweighted else contributors.data
        weight_sum = abs(weights).sum()
        summands = (
            weights * neighborhoods.neighbor_data.transform_ratings(self.transform, by_item=True)[contributors.indices]
        )
        # The formula is affine in the weighted sum, so it is evaluated at 0 and at each summand.
        values = self._combine_sums(neighborhoods, np.append(0, summands), weight_sum, np.array(len(summands)))
        contributions = neighborhoods.build_contributions(contributors, float(values[0]), values[1:] - values[0])
        formula = self.formula
        terms = self._get_named_terms(neighborhoods, contributions.neighbor_indices)
        if not self.is_unweighted:
            terms["weight_sum"] = weight_sum
        if neighborhoods.damping:
            formula = formula.replace("Σ|weight|", "(Σ|weight| + damping)")
            terms["damping"] = neighborhoods.damping
        return contributions._replace(formula=formula, terms=terms)

    def _combine_sums(
        self, neighborhoods: Neighborhoods, weighted_sums: FloatArray, weight_sums: FloatArray, counts: FloatArray
    ) -> FloatArray:
        denominators = np.maximum(weight_sums + neighborhoods.damping, 1e-300)  # Without neighbours, the mean is 0.
        means = self._get_scale_factors(neighborhoods) * weighted_sums / denominators
        return np.asarray(means + self._get_intercepts(neighborhoods, counts))

    def _get_intercepts(self, neighborhoods: Neighborhoods, counts: FloatArray) -> FloatArray:
        """Return the value that is added to each query's weighted mean."""
        return np.asarray(neighborhoods.target_data.user.mean.take(neighborhoods.query_users) * (counts == 0))

    def _get_scale_factors(self, neighborhoods: Neighborhoods) -> FloatArray | float:
        """Return the factor by which each query's weighted mean is multiplied."""
        return 1.0

    def _get_named_terms(self, neighborhoods: Neighborhoods, neighbor_indices: IndexArray) -> NamedTerms:
        """Return the statistics that `formula` names, for a single query."""
        return {}


class UnweightedMean(WeightedMean):
    """The arithmetic mean of the neighbours' ratings."""

    formula = "Σ rating / votes"
    is_unweighted = True


class MeanCentering(WeightedMean):
    """Resnick's formula: the user's mean plus the weighted mean of the neighbours' mean-centred ratings."""

    formula = "mean + Σ weight × (rating − neighbour_mean) / Σ|weight|"
    transform = staticmethod(subtract_user_mean)

    def _get_intercepts(self, neighborhoods: Neighborhoods, counts: FloatArray) -> FloatArray:
        return neighborhoods.target_data.user.mean.take(neighborhoods.query_users)

    def _get_named_terms(self, neighborhoods: Neighborhoods, neighbor_indices: IndexArray) -> NamedTerms:
        return {
            "mean": neighborhoods.target_data.user.mean[neighborhoods.user_indices[0]],
            "neighbour_mean": neighborhoods.neighbor_data.user.mean[neighbor_indices],
        }


class BaselineResidual(WeightedMean):
    """The baseline of user and item biases, plus the weighted mean of the neighbours' residuals from theirs."""

    formula = "baseline + Σ weight × (rating − neighbour_baseline) / Σ|weight|"
    transform = staticmethod(subtract_baseline)

    def _get_intercepts(self, neighborhoods: Neighborhoods, counts: FloatArray) -> FloatArray:
        return neighborhoods.target_data.predict_baseline(neighborhoods.query_users, neighborhoods.query_items.indices)

    def _get_named_terms(self, neighborhoods: Neighborhoods, neighbor_indices: IndexArray) -> NamedTerms:
        item = neighborhoods.query_items.indices
        return {
            "baseline": neighborhoods.target_data.predict_baseline(neighborhoods.user_indices, item)[0],
            "neighbour_baseline": neighborhoods.neighbor_data.predict_baseline(neighbor_indices, item),
        }


def _get_deviations(users: RatingSummary, training_users: RatingSummary) -> FloatArray:
    """Return each user's standard deviation, or that of all training ratings where it is 0, as Surprise does."""
    global_mean = np.average(training_users.mean, weights=training_users.size)
    mean_squares = training_users.std**2 + (training_users.mean - global_mean) ** 2
    global_std = np.sqrt(np.average(mean_squares, weights=training_users.size))
    return np.where(users.std > 0, users.std, global_std if global_std > 1e-12 * abs(global_mean) else 1.0)


@pure
def _standardize_ratings(r: Rated) -> FloatArray:
    # The z-scores are multiplied by the span, so that the tolerance for rounding error applies to them too.
    return subtract_user_mean(r) * (r.scale.span / _get_deviations(r.train.user, r.train.user)).take(r.train.users)


class ZScore(MeanCentering):
    """Resnick's formula with z-score normalisation."""

    formula = "mean + deviation × Σ weight × (rating − neighbour_mean) / neighbour_deviation / Σ|weight|"
    transform = staticmethod(_standardize_ratings)

    def _get_scale_factors(self, neighborhoods: Neighborhoods) -> FloatArray:
        deviations = _get_deviations(neighborhoods.target_data.user, neighborhoods.neighbor_data.user)
        return deviations.take(neighborhoods.query_users) / (neighborhoods.neighbor_data.scale.span or 1)

    def _get_named_terms(self, neighborhoods: Neighborhoods, neighbor_indices: IndexArray) -> NamedTerms:
        training_users = neighborhoods.neighbor_data.user
        return super()._get_named_terms(neighborhoods, neighbor_indices) | {
            "deviation": _get_deviations(neighborhoods.target_data.user, training_users)[neighborhoods.user_indices[0]],
            "neighbour_deviation": _get_deviations(training_users, training_users)[neighbor_indices],
        }


PREDICTORS = {
    "centred": MeanCentering(),
    "average": UnweightedMean(),
    "weighted": WeightedMean(),
    "residual": BaselineResidual(),
    "zscore": ZScore(),
}
