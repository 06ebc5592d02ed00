"""Slope One (Lemire and Maclachlan 2005), as item-based kNN whose weights encode the mean rating differences."""

from dataclasses import dataclass

import numpy as np

from cupcf_cli.data.scale import Scale
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.transforms import get_raw_ratings
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.models.base import WorkEstimate
from cupcf_cli.models.knn.method import Neighbours
from cupcf_cli.models.knn.plugin_predictor import Predictor
from cupcf_cli.models.knn.predictors import Neighborhoods
from cupcf_cli.models.model import Model
from cupcf_cli.models.prediction import Contributions
from cupcf_cli.models.rating import RatingMethod
from cupcf_cli.models.registry import register
from cupcf_cli.parallel.context import Context
from cupcf_cli.similarity.measure import Measure
from cupcf_cli.similarity.pairs import Pairs


def _get_offset(scale: Scale) -> float:
    """Return the constant that makes every mean difference positive, since a neighbour of weight 0 is dropped."""
    return 2 * scale.span or 1.0


def _compute_offset_difference(p: Pairs) -> FloatArray:
    return p.sum(lambda r: r.a - r.b) / p.count + _get_offset(p.scale)


class _SlopeOnePredictor(Predictor):
    """The user's mean plus the mean of the differences. The data is transposed, so `item` has the users' statistics."""

    def predict(self, neighborhoods: Neighborhoods) -> tuple[FloatArray, FloatArray]:
        _, weight_sums, counts = neighborhoods.aggregate_ratings(get_raw_ratings, is_unweighted=False)
        offset = _get_offset(neighborhoods.target_data.scale)
        # Weights are rounded to 12 digits. Rounding their mean to 10 stops that error from breaking ties.
        differences = offset * ((weight_sums / offset - counts) / np.maximum(counts, 1)).round(10)
        return neighborhoods.target_data.item.mean.take(neighborhoods.query_items.indices) + differences, counts

    def compute_contributions(self, neighborhoods: Neighborhoods, contributors: CSRMatrix) -> Contributions:
        differences = contributors._replace(data=contributors.data - _get_offset(neighborhoods.target_data.scale))
        user_mean = float(neighborhoods.target_data.item.mean[neighborhoods.query_items.indices[0]])
        contributions = neighborhoods.build_contributions(
            differences, user_mean, differences.data / len(differences.data)
        )
        return contributions._replace(formula="start + Σ weight / votes")


_EQUIVALENT_KNN = Neighbours(
    measure=Measure(name="slope-one", function=_compute_offset_difference),
    predictor=_SlopeOnePredictor(name="slope-one", function=_compute_offset_difference),
    side="item",
    select="raters",
    k=None,
    rank="prediction",
)


@register("slope-one", status="S")
@dataclass(frozen=True, kw_only=True)
class SlopeOne(RatingMethod):
    """The user's mean plus the item's mean rating difference from the user's items, as in Surprise.

    μ_u + the mean, over u's items j that share a rater with i, of the mean of r_vi − r_vj over those raters v
    """

    def fit(self, train: TrainingSet, context: Context) -> Model:
        return _EQUIVALENT_KNN.with_params({"min_votes": self.min_votes}).fit(train, context)

    def estimate_work(self, train: TrainingSet) -> WorkEstimate:
        return _EQUIVALENT_KNN.estimate_work(train)
