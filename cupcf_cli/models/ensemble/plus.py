"""`cupcf-plus`: CUPCF's blending applied to stronger members, for rating prediction and for ranking."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from cupcf_cli.config.fields import SEED, Integer, OneOf, Option, SearchSpace, get_options
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.models.base import Capabilities, Method, NamedMethod, Task, Validator
from cupcf_cli.models.baselines.means import Bias
from cupcf_cli.models.baselines.popular import Popular
from cupcf_cli.models.ensemble.base import Ensemble
from cupcf_cli.models.ensemble.blend import Blend
from cupcf_cli.models.factorization.bayes.method import BayesianFactorization
from cupcf_cli.models.factorization.ials import ImplicitALS
from cupcf_cli.models.factorization.mf import MatrixFactorisation
from cupcf_cli.models.graph.rp3beta import RP3Beta
from cupcf_cli.models.graph.spectral import GraphFilter
from cupcf_cli.models.knn.method import Neighbours
from cupcf_cli.models.knn.presets import ITEM_KNN
from cupcf_cli.models.linear.ease import Ease
from cupcf_cli.models.linear.slim import Slim, estimate_slim_cost
from cupcf_cli.models.rating import MIN_VOTES_HELP
from cupcf_cli.models.registry import register
from cupcf_cli.models.sequential.ridge import NextRidge
from cupcf_cli.models.sequential.rules import SequentialRules
from cupcf_cli.similarity.classic import cosine
from cupcf_cli.similarity.measure import get_measure

MAX_EASE_ITEMS = 5000
MIN_DENSE_SCORE_BUDGET = 1e8
DENSE_SCORES_PER_RATING = 5000
"""Members that score every user-item pair are included while that does not cost far more than reading the ratings."""
MAX_SLIM_OPERATIONS = 4e10
MAX_COSINE_OPERATIONS = 4e9
"""Each of these two limits is about half a minute on two cores."""

_RATING_BLEND = Blend(
    members=(
        NamedMethod("bayes-mf", BayesianFactorization()),
        ITEM_KNN,
        NamedMethod("mf", MatrixFactorisation()),
        NamedMethod("bias", Bias()),
    ),
    weights="learned",
    has_intervals=True,
).with_params({"rank": "prediction"})


def create_ranking_blend(train: TrainingSet, is_temporal: bool = False, uses_features: bool = False) -> Blend:
    """Blend the rankers whose cost the size of `train` allows. On ratings, most are fitted on the relevant items."""
    members: dict[str, Method] = {}
    ease = Ease(lower=0.0 if train.implicit else 0.5)
    if train.catalogue_size <= MAX_EASE_ITEMS:
        members["ease"] = ease
    if estimate_slim_cost(train) <= MAX_SLIM_OPERATIONS:
        members["slim"] = Slim(tolerance=0.01)
    if train.population * train.catalogue_size <= MIN_DENSE_SCORE_BUDGET + DENSE_SCORES_PER_RATING * len(train.values):
        members |= {"ials": ImplicitALS(), "graph-filter": GraphFilter()}
    if np.sum(train.similarity_term_counts) <= MAX_COSINE_OPERATIONS:
        members["cosine"] = Neighbours(measure=get_measure(cosine), k=100)
    if train.implicit:
        members |= {"rp3beta": RP3Beta(), "popular": Popular()}
    else:
        members |= {"rp3beta": RP3Beta(positive=None), "popular": Popular(positive=None), "most-liked": Popular()}
    if is_temporal:
        members["sequential-rules"] = SequentialRules()
        if "ease" in members:
            # Like EASE, next-ridge inverts an items × items matrix. Omitting three members offsets its larger cost.
            for label in ("ease", "graph-filter", "cosine"):
                members.pop(label, None)
            members["next-ridge"] = NextRidge()
    # EASE is the only ranker that reads features. With them, it is also fitted on the items without ratings.
    if uses_features and train.item_features is not None and train.n_items - 1 <= MAX_EASE_ITEMS:
        members["ease"] = replace(ease, features="use")
    return Blend(members=tuple(NamedMethod(label, method) for label, method in members.items()), weights="learned")


@register("cupcf-plus")
@dataclass(frozen=True, kw_only=True)
class CupcfPlus(Ensemble):
    """CUPCF's blending, applied to the strongest methods here, with weights learned on a validation split.

    Ratings: w₁ · bayes-mf + w₂ · item-knn + w₃ · mf + w₄ · bias + w₀.
    Lists: a weighted sum of those of ease, slim, ials, graph-filter, cosine, rp3beta and popular that the data's size
    allows, and of sequential-rules and next-ridge if the split is by time or order.
    The seed goes to every member, features to bayes-mf and ease, and other options to those that predict ratings.
    """

    rank: Annotated[
        str | None,
        Option(
            OneOf("sum", "prediction"),
            "Ranking score: the sum of the rankers' scores, or the prediction; auto is sum, unless min_votes is set",
            none_keyword="auto",
        ),
    ] = None
    min_votes: Annotated[int | None, Option(Integer(1, 10**9), MIN_VOTES_HELP, none_keyword="none")] = None
    seed: Annotated[int, Option(SEED, "Seed of the members' random numbers")] = 42
    members: tuple[NamedMethod, ...] = (NamedMethod("ratings", _RATING_BLEND),)
    """The blend that predicts ratings, to which `select_params` appends the blend of rankers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rank == "sum" and self.min_votes:
            raise ConfigError("min_votes applies to rank=prediction. Remove one of the two.")

    @property
    def capabilities(self) -> Capabilities:
        by_prediction = self.rank == "prediction" or self.min_votes is not None
        return Capabilities(
            predicts_ratings=True,
            has_intervals=True,
            needs_ratings=by_prediction,
            ranks_by_prediction=by_prediction,
            side_inputs=super().capabilities.side_inputs,
        )

    def select_params(self, validator: Validator) -> tuple[Method, list[str]]:
        train = validator.train
        ranks_by_prediction = self.capabilities.ranks_by_prediction
        rating_blend = self.members[0].method
        choices: list[str] = []
        predicts_ratings = ranks_by_prediction or (Task.RATING_PREDICTION in validator.tasks and not train.implicit)
        if predicts_ratings:
            rating_blend = rating_blend.with_params({"min_votes": self.min_votes, "seed": self.seed})
            rating_blend, choices = rating_blend.select_params(validator)
        elif option_name := self._find_changed_rating_option():
            reason = "implicit data has none" if train.implicit else "only lists are requested"
            raise ConfigError(f"cupcf-plus's option {option_name} is for predicting ratings, and {reason}. Remove it.")
        members = [NamedMethod("ratings", rating_blend)]
        if Task.RANKING in validator.tasks and not ranks_by_prediction:
            uses_features = bool(self.capabilities.side_inputs)
            rankers = create_ranking_blend(train, validator.is_temporal, uses_features).with_params({"seed": self.seed})
            if uses_features and not (predicts_ratings or rankers.capabilities.side_inputs):
                raise ConfigError(
                    t"cupcf-plus's lists read features through ease, which needs {Parameter('item_features')} and at "
                    t"most {MAX_EASE_ITEMS:,} items. Remove features=use, or meet those conditions."
                )
            ranking_blend, ranking_choices = rankers.select_params(validator)
            members.append(NamedMethod("lists", ranking_blend))
            choices += ranking_choices
        return replace(self, members=tuple(members)), choices

    def get_search_space(self, task: Task) -> SearchSpace:
        return {}  # It learns its weights on the validation split instead.

    def get_members(self, task: Task) -> Sequence[NamedMethod]:
        rating_blend, *ranking_blends = self.members
        if task is Task.RATING_PREDICTION or self.capabilities.ranks_by_prediction:
            return [rating_blend]
        return ranking_blends

    def _find_changed_rating_option(self) -> str | None:
        """Return an option that only the rating blend takes and that does not have its default value, if any."""
        default_params = CupcfPlus().get_params()
        for name, param in self.get_params().items():
            if name not in {*get_options(type(self)), "features"} and param != default_params.get(name):
                return name
        return None
