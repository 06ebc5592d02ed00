"""The kNN method: a similarity measure, a neighbour selection rule, and a prediction formula."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from cupcf_cli.config.declarations import Declaration
from cupcf_cli.config.fields import SEED, Integer, Number, OneOf, Option, Range, SearchSpace, get_options
from cupcf_cli.config.side_inputs import TRANSPOSED_INPUTS
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.errors import ConfigError
from cupcf_cli.kernels.neighbors import UNLIMITED_K
from cupcf_cli.models.base import Capabilities, Task, WorkEstimate
from cupcf_cli.models.knn.models import ItemPredictionModel, KNNModel, KNNOptions
from cupcf_cli.models.knn.plugin_predictor import PREDICTOR_OPTION
from cupcf_cli.models.knn.predictors import PREDICTORS
from cupcf_cli.models.knn.search import AUTO_SHRINKAGE, NeighborSelection, SimilarityWeighting, get_auto_shrinkage
from cupcf_cli.models.knn.sum_ranking import ItemSumModel, UserSumModel
from cupcf_cli.models.model import Model
from cupcf_cli.models.neighbor_rule import NeighborRule
from cupcf_cli.models.rating import MIN_VOTES_HELP, RANK_HELP, RatingMethod
from cupcf_cli.parallel.context import Context
from cupcf_cli.similarity.measure import Measure, get_measure

DAMPED_PREDICTORS = "centred", "residual", "zscore"
"""The predictors that add `damping` to their denominator."""


@dataclass(frozen=True, kw_only=True)
class Neighbours(RatingMethod):
    """User-based kNN collaborative filtering, or item-based with `side="item"`.

    Args:
        measure: A function decorated with `@measure`, such as `cupcf_cli.similarity.pearson`. The other fields are
            the options that `cupcf methods pearson` lists.
    """

    measure: Measure
    k: Annotated[
        int | None,
        Option(Integer(1, 10**9), "Number of neighbours, or all", none_keyword="all", search_domain=Range(10, 1000)),
    ] = 300
    threshold: Annotated[
        float | None, Option(Number(-1e12, 1e12), "A neighbour's similarity must exceed this", none_keyword="none")
    ] = None
    select: Annotated[
        str | None,
        Option(
            OneOf("global", "raters"),
            "global: one set for each user; raters: among the item's raters; auto is raters, but global under rank=sum",
            none_keyword="auto",
        ),
    ] = None
    negatives: Annotated[
        str,
        Option(OneOf("keep", "drop"), "keep or drop neighbours of negative similarity", search_domain=("keep", "drop")),
    ] = "keep"
    predictor: Annotated[Any, PREDICTOR_OPTION] = "centred"
    damping: Annotated[
        float, Option(Number(0, 1e9), "Added to the predictor's denominator", search_domain=(0.0, 0.03, 0.2, 1.0, 5.0))
    ] = 0.0
    side: Annotated[str, Option(OneOf("user", "item"), "user for user-based kNN, or item for item-based")] = "user"
    min_overlap: Annotated[int, Option(Integer(0, 10**9), "Similarity is 0 with fewer co-rated items")] = 0
    shrinkage: Annotated[
        float | None,
        Option(
            Number(0, 1e9),
            f"Multiplies similarity by (c − 1)/(c − 1 + shrinkage); auto is {AUTO_SHRINKAGE:g}, but 0 on implicit data",
            none_keyword="auto",
            search_domain=(0.0, 2.0, 10.0, 100.0, 500.0),
        ),
    ] = 0.0
    clusters: Annotated[
        int, Option(Integer(1, 1000), "Number of k-means clusters; neighbours come from the user's cluster")
    ] = 1
    seed: Annotated[int, Option(SEED, "With clusters: the seed of their random initialization")] = 42
    star: Annotated[
        float | None,
        Option(Number(1e-9, 1e9), "The rating unit, for formulas that assume five stars", none_keyword="auto"),
    ] = None
    rank: Annotated[
        str | None,
        Option(OneOf("sum", "prediction"), f"{RANK_HELP}; auto is sum, unless min_votes is set", none_keyword="auto"),
    ] = None
    vote: Annotated[
        str | None,
        Option(
            OneOf("share", "similarity"),
            "Under rank=sum, share normalises the neighbours' weights to sum to 1, and similarity does not; "
            "auto is share, but similarity with side=item",
            none_keyword="auto",
            search_domain=("share", "similarity"),
        ),
    ] = None
    min_votes: Annotated[int | None, Option(Integer(1, 10**9), MIN_VOTES_HELP, none_keyword="none")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "measure", get_measure(self.measure))
        # A formula may declare `seed` too. One value then serves both it and the clustering.
        reserved_names = get_options(type(self)).keys() - {"seed"}
        for component in self._components:
            if conflicts := reserved_names & component.options.keys():
                raise component.create_error(
                    f"has a parameter '{min(conflicts)}', which is a reserved kNN option. Rename it"
                )
        if self.threshold is not None and self.threshold > self.measure.maximum:
            raise ConfigError(
                f"threshold={self.threshold:g} exceeds the maximum {self.measure.name} similarity, "
                f"{self.measure.maximum:g}. Lower the threshold."
            )
        if self.side == "item" and "trust" in self.measure.side_inputs:
            raise ConfigError(f"{self.measure.name} needs trust links, which only users have. Remove side=item.")
        if self.rank == "sum" and self.min_votes:
            raise ConfigError("min_votes applies to rank=prediction. Remove one of the two.")
        if self.damping and self.predictor not in DAMPED_PREDICTORS:
            raise ConfigError("damping applies to the predictors centred, residual and zscore. Remove it.")

    def fit(self, train: TrainingSet, context: Context) -> Model:
        options = self.get_model_options()
        if self.side == "item":
            return ItemPredictionModel(train, options) if self.ranks_by_prediction else ItemSumModel(train, options)
        return KNNModel(train, options) if self.ranks_by_prediction else UserSumModel(train, options)

    def get_model_options(self) -> KNNOptions:
        """Return the options that a model needs, with `predictor` and `vote=auto` resolved."""
        return KNNOptions(
            side=self.side,
            top_k=NeighborSelection(self.weighting, self.k or UNLIMITED_K, self._min_similarity),
            select=self.select,
            predictor=PREDICTORS[self.predictor] if isinstance(self.predictor, str) else self.predictor,
            damping=self.damping,
            min_votes=self.min_votes,
            vote=self.vote or ("similarity" if self.side == "item" else "share"),
        )

    @property
    def ranks_by_prediction(self) -> bool:
        """Whether items are ranked by predicted rating, and not by the weighted sum over the neighbours."""
        return self.rank == "prediction" or self.min_votes is not None

    @property
    def capabilities(self) -> Capabilities:
        default_select = "raters" if self.ranks_by_prediction else "auto"
        return Capabilities(
            predicts_ratings=True,
            needs_ratings=self.measure.needs_ratings or self.ranks_by_prediction,
            ranks_by_prediction=self.ranks_by_prediction,
            neighbor_rules=(NeighborRule(self.select or default_select, self.k or "all"),),
            side_inputs=self._side_inputs,
        )

    def get_params(self) -> dict[str, tuple[Option, list[Any]]]:
        component_params = {
            name: (component.options[name], [value])
            for component in self._components
            for name, value in component.arguments
        }
        method_params = {name: param for name, param in super().get_params().items() if name not in component_params}
        return component_params | method_params

    def get_search_space(self, task: Task) -> SearchSpace:
        """Return the search space without the hyperparameters that cannot affect `task`, so no trial is wasted."""
        ranks_by_sum = task is Task.RANKING and not self.ranks_by_prediction
        is_relevant = {
            "negatives": not ranks_by_sum,
            # Full-profile norms already penalise pairs with few co-rated items, and shrinkage gave no improvement.
            "shrinkage": not (ranks_by_sum and self.measure.is_product),
            "damping": not ranks_by_sum and self.predictor in DAMPED_PREDICTORS,
            "vote": ranks_by_sum and self.side == "item",  # User-based weights have the same sum for every item.
        }
        return {name: domain for name, domain in super().get_search_space(task).items() if is_relevant.get(name, True)}

    def get_auto_values(self, train: TrainingSet) -> dict[str, Any]:
        return {"shrinkage": get_auto_shrinkage(train), "vote": self.get_model_options().vote}

    def with_params(self, values: Mapping[str, Any]) -> Self:
        method = super().with_params(values)
        components: dict[str, Any] = {
            component.kind: component.with_params(dict(values)) for component in method._components
        }
        return replace(method, **components)

    @property
    def batch_key(self) -> Hashable:
        return Neighbours, self.side, self.measure.pair_set, self.ranks_by_prediction

    def estimate_work(self, train: TrainingSet) -> WorkEstimate:
        is_item_based = self.side == "item"
        costs = self.weighting.estimate_costs(train.transposed if is_item_based else train)
        return WorkEstimate(costs, is_item_based, self.weighting)

    @property
    def weighting(self) -> SimilarityWeighting:
        """The measure with the options that adjust its values."""
        seed = self.seed if self.clusters > 1 else 0  # An unused seed must not stop methods from sharing similarities.
        return SimilarityWeighting(self.measure, self.min_overlap, self.shrinkage, self.clusters, self.star, seed)

    @property
    def _components(self) -> list[Declaration]:
        """The measure, and the predictor if it declares options."""
        return [component for component in (self.measure, self.predictor) if isinstance(component, Declaration)]

    @property
    def _side_inputs(self) -> frozenset[str]:
        """The side information that the formulas require. With `side=item`, their users' features are the items'."""
        names = frozenset(*component.side_inputs for component in self._components)
        return frozenset(TRANSPOSED_INPUTS.get(name, name) for name in names) if self.side == "item" else names

    @property
    def _min_similarity(self) -> float:
        """The exclusive lower bound that `threshold` and `negatives` impose on a neighbour's similarity."""
        # The margin exceeds what rounding could add to a similarity that equals the threshold.
        bound = -np.inf if self.threshold is None else self.threshold + abs(self.threshold) * 2.0**-39
        return max(bound, 0.0) if self.negatives == "drop" else bound
