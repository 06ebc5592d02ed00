"""Weighted blends of methods: CUPCF's Eq. 13, for any members."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import click
import numpy as np

from cupcf_cli.config.fields import Number, OneOf, Option
from cupcf_cli.data.scale import Scale
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.errors import ConfigError
from cupcf_cli.kernels.products import compute_weighted_sum
from cupcf_cli.kernels.scores import DenseScores, Scores
from cupcf_cli.kernels.types import Array, FloatArray
from cupcf_cli.models.base import Capabilities, Method, NamedMethod, Task, Validator
from cupcf_cli.models.composite import MemberWeight, ScoredUser
from cupcf_cli.models.ensemble.base import Ensemble, combine_base_scores
from cupcf_cli.models.list_weights import ListWeight, compute_score_ranges, fit_list_weights
from cupcf_cli.models.prediction import Prediction
from cupcf_cli.models.registry import register
from cupcf_cli.text.formatting import quote_value

RIDGE_PENALTY = 10
"""Learned weights are regularized toward equal ones with the strength of this many validation ratings."""
HUBER_THRESHOLD = 1.5
"""Errors beyond this many standard deviations count linearly: Huber's own compromise between RMSE and MAE."""
REWEIGHTING_ITERATIONS = 10


class _KeywordOrWeight(Number):
    def convert(self, value: Any, param: Any, ctx: Any) -> Any:
        if value in ("equal", "learned"):
            return value
        try:
            return super().convert(value, param, ctx)
        except click.BadParameter:
            self.fail(f"{quote_value(value)} is not equal, learned, or the first member's weight from 0 to 1.")


@register("blend")
@dataclass(frozen=True, kw_only=True)
class Blend(Ensemble):
    """Eq. 13 for any methods, as in blend:of=nhsm+pip(k=50)+bias.

    Σ member / members, or with weights=w, w · first + (1 − w) · second.
    For lists, w applies to scores divided by their range, unless both members rank by prediction.
    """

    combine: Annotated[
        str, Option(OneOf("mean", "available"), "mean of all members, or of those available without fallback")
    ] = "mean"
    weights: Annotated[
        str | float,
        Option(
            _KeywordOrWeight(0, 1), "equal, learned on a validation split, or the weight of the first of two members"
        ),
    ] = "equal"
    has_intervals: bool = False
    """Whether the blend uses its first member's `deviation`, which is valid if that member dominates."""
    rating_weights: tuple[float, ...] = ()
    """The learned weight of each member's prediction."""
    intercept: float = 0.0
    """The learned constant term of the prediction."""
    list_weights: tuple[ListWeight, ...] = ()
    """The learned weight of each member's scores, unless lists are ordered by the blend's prediction."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights == "learned" and self.combine != "mean":
            raise ConfigError("combine=available needs weights=equal or a number. Remove one of the two.")
        if isinstance(self.weights, float) and len(self.members) > 2:
            raise ConfigError(
                f"weights={self.weights:g} needs two members, and this blend has {len(self.members)}. Use "
                "weights=learned, or nest blends, as in blend:of=a+blend(of=b+c,weights=0.5),weights=0.2."
            )

    @property
    def methods(self) -> list[Method]:
        """The members without their labels."""
        return [member.method for member in self.members]

    @property
    def capabilities(self) -> Capabilities:
        return replace(super().capabilities, has_intervals=self.has_intervals)

    def select_params(self, validator: Validator) -> tuple[Method, list[str]]:
        members = []
        choices = []
        for member in self.members:
            method, member_choices = member.method.select_params(validator)
            members.append(replace(member, method=method))
            choices += [f"{member.label}: {choice}" for choice in member_choices]
        blend = replace(self, members=tuple(members))
        if self.weights != "learned":
            return blend, choices

        capabilities = blend.capabilities
        predicts_ratings = Task.RATING_PREDICTION in validator.tasks and capabilities.predicts_ratings
        if predicts_ratings or capabilities.ranks_by_prediction:
            weights, intercept = _fit_rating_weights(validator.predict_ratings(blend.methods), validator.get_ratings())
            blend = replace(blend, rating_weights=weights, intercept=intercept)
            terms = [f"{member.label} {weight:.3f}" for member, weight in zip(members, weights, strict=True)]
            choices.append(f"{', '.join(terms)}, constant {intercept:.3f}")
        if Task.RANKING in validator.tasks and not capabilities.ranks_by_prediction:
            blend = replace(blend, list_weights=fit_list_weights(validator.get_candidates(blend.methods)))
            terms = [f"{member.label} {weight.share:.3f}" for member, weight in blend._get_weighted_rankers()]
            choices.append(f"lists: {', '.join(terms)}")
        return blend, choices

    def get_members(self, task: Task) -> Sequence[NamedMethod]:
        if task is Task.RANKING:
            return [member for member, _ in self._get_weighted_rankers()]
        return [member for member, weight in zip(self.members, self._fixed_weights, strict=True) if weight]

    def combine_predictions(self, member_predictions: Sequence[Prediction], scale: Scale) -> Prediction:
        votes = [prediction.votes for prediction in member_predictions]
        # The paper blends clipped predictions.
        value = self._sum_predictions([prediction.value for prediction in member_predictions], votes)
        unclipped = self._sum_predictions([prediction.unclipped for prediction in member_predictions], votes)
        deviation = member_predictions[0].deviation if self.has_intervals else None
        return Prediction(np.clip(value, scale.low, scale.high), np.maximum.reduce(votes), unclipped, deviation)

    def combine_scores(self, member_scores: Sequence[Scores], users: UserBatch) -> Scores:
        if 0 in self._fixed_weights:
            return super().combine_scores(member_scores, users)
        if self.capabilities.ranks_by_prediction:
            votes = [scores.neighbor_counts for scores in member_scores if scores.neighbor_counts is not None]
            predictions = self._sum_predictions([scores.to_dense() for scores in member_scores], votes)
            return DenseScores(predictions, np.maximum.reduce(votes))
        weights = self._compute_list_weights(member_scores, users)
        return compute_weighted_sum(member_scores, weights, users.histories.n_items)

    def get_member_weights(
        self, task: Task, has_votes: Sequence[bool], scored_user: ScoredUser | None
    ) -> list[MemberWeight]:
        members = self.get_members(task)
        weights: Sequence[FloatArray | float]
        sums_predictions = task is Task.RATING_PREDICTION or self.capabilities.ranks_by_prediction
        if sums_predictions:
            weights = self._get_prediction_weights(list(map(np.array, has_votes)))
        elif scored_user is None or 0 in self._fixed_weights:
            weights = [weight.share for _, weight in self._get_weighted_rankers()]
        else:
            user, base_scores = scored_user
            member_scores = [combine_base_scores(member.method, base_scores, user) for member in members]
            weights = [user_weights[0] for user_weights in self._compute_list_weights(member_scores, user)]
        member_weights = [
            MemberWeight(member.label, member.method, float(weight))
            for member, weight in zip(members, weights, strict=True)
        ]
        if sums_predictions and self.rating_weights:
            member_weights.append(MemberWeight("constant", None, self.intercept))
        return member_weights

    @property
    def _fixed_weights(self) -> list[float]:
        """The members' relative weights, which learned ones override. A member of weight 0 is never fitted."""
        return [self.weights, 1 - self.weights] if isinstance(self.weights, float) else [1.0] * len(self.members)

    def _compute_list_weights(self, member_scores: Sequence[Scores], users: UserBatch) -> list[FloatArray]:
        """Compute each member's weight for each of `users`."""
        if isinstance(self.weights, float):
            pairs = zip(self._fixed_weights, member_scores, strict=True)
            return [weight / compute_score_ranges(scores, users) for weight, scores in pairs]
        return [weight.compute_weights(users.history_sizes) for _, weight in self._get_weighted_rankers()]

    def _get_weighted_rankers(self) -> list[tuple[NamedMethod, ListWeight]]:
        """Return the members that have a nonzero weight in the lists, with those weights."""
        shares = [weight / sum(self._fixed_weights) for weight in self._fixed_weights]
        weights = self.list_weights or [ListWeight(share, share) for share in shares]
        return [(member, weight) for member, weight in zip(self.members, weights, strict=True) if weight.share]

    def _get_prediction_weights(self, votes: Sequence[Array]) -> Sequence[FloatArray | float]:
        if self.rating_weights:
            return self.rating_weights
        weights: list[Any] = [weight for weight in self._fixed_weights if weight]
        if self.combine == "available":
            has_votes = np.array(votes) > 0
            is_included = has_votes | ~has_votes.any(axis=0)
            weights = [weight * mask for weight, mask in zip(weights, is_included, strict=True)]
        total = sum(weights)
        return [weight / total for weight in weights]

    def _sum_predictions(self, member_values: Sequence[Array], votes: Sequence[Array]) -> FloatArray:
        total = np.full(member_values[0].shape, self.intercept)
        for weight, values in zip(self._get_prediction_weights(votes), member_values, strict=True):
            total += weight * values
        return total


def _fit_rating_weights(predictions: Sequence[Prediction], ratings: FloatArray) -> tuple[tuple[float, ...], float]:
    """Fit a weight for each of `predictions`, and an intercept, by ridge regression with the Huber loss.

    The coefficients are the differences from equal weights, so that the penalty shrinks toward the unweighted mean.
    """
    member_count = len(predictions)
    features = np.column_stack([prediction.value for prediction in predictions])
    feature_mean = features.mean()
    errors = ratings - features.mean(axis=1)
    error_std = float(errors.std()) or 1.0
    design = np.column_stack([(features - feature_mean) / error_std, np.ones(len(ratings))])
    penalty = RIDGE_PENALTY * np.eye(member_count + 1)
    sample_weights = np.ones(len(ratings))
    for _ in range(REWEIGHTING_ITERATIONS):
        weighted_design = design.T * sample_weights
        coefficients = np.linalg.solve(weighted_design @ design + penalty, weighted_design @ errors / error_std)
        sample_weights = HUBER_THRESHOLD / np.maximum(abs(errors / error_std - design @ coefficients), HUBER_THRESHOLD)
    *weight_deltas, offset = coefficients.round(8)  # The last digits depend on the processor's BLAS.
    weights = tuple(float(1 / member_count + delta) for delta in weight_deltas)
    return weights, float(offset * error_std - feature_mean * sum(weight_deltas))
