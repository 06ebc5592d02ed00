"""The built-in neighbourhood methods: one for each measure, and the presets `user-knn` and `item-knn`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from cupcf_cli.config.declarations import find_declarations
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.models.base import Capabilities, NamedMethod
from cupcf_cli.models.knn.method import Neighbours
from cupcf_cli.models.knn.sum_ranking import ItemSumModel
from cupcf_cli.models.model import Model
from cupcf_cli.models.registry import RegistryEntry, register_preset
from cupcf_cli.parallel.context import Context
from cupcf_cli.similarity import classic
from cupcf_cli.similarity.measure import Measure, get_measure
from cupcf_cli.similarity.pairs import Pairs


def create_measure_entry(measure: Measure, **options: Any) -> RegistryEntry:
    """Create the registry entry of the kNN method that is named after `measure`, with the defaults `options`."""
    return RegistryEntry(measure.name, Neighbours(measure=measure, **options), measure.description, measure.status)


def register_measures(module: str, objects: Iterable[object]) -> None:
    """Register the measures among `objects` that `module` defines, skipping those that it only imports."""
    for declaration in find_declarations(objects):
        if declaration.function.__module__ == module:
            register_preset(module, create_measure_entry(get_measure(declaration)))


def _compute_knn_similarity(pairs: Pairs) -> FloatArray:
    """Compute the cosine of the bias residuals, or of the interactions on implicit data, which has no residuals."""
    return classic.cosine(pairs) if pairs.train.implicit else classic.residual_cosine(pairs)


@dataclass(frozen=True, kw_only=True)
class KNN(Neighbours):
    """`user-knn` and `item-knn`, for which `select=auto` is `raters` on ratings and `global` on implicit data.

    Unnormalized sums of residual similarities rank poorly, so item lists use plain cosine unless `vote=share`.
    """

    def fit(self, train: TrainingSet, context: Context) -> Model:
        if self.select is None and not train.implicit:
            return replace(self, select="raters").fit(train, context)
        if self.side == "user" or self.ranks_by_prediction or self.vote == "share":
            return super().fit(train, context)
        cosine_method = replace(self, measure=get_measure(classic.cosine), shrinkage=self.shrinkage or 0.0)
        return ItemSumModel(train, self.get_model_options(), cosine_method.get_model_options())

    @property
    def capabilities(self) -> Capabilities:
        if self.select is None and self.side == "item":
            return replace(self, select="raters").capabilities
        return super().capabilities


def _register_knn(side: str, k: int) -> NamedMethod:
    measure = Measure(name="residual", function=_compute_knn_similarity, maximum=1)
    method = KNN(measure=measure, side=side, k=k, negatives="drop", predictor="residual", shrinkage=None, damping=0.2)
    description = (
        f"The nearest {side}s by shrunk cosine of the bias residuals, or by plain cosine on implicit data.\n\n"
        "bias(u, i) + Σ w · residual / (Σ w + damping), with w = the measure residual · (c − 1)/(c + 99)\n"
        f"On ratings, select=auto is raters. On implicit data, the method equals cosine:side={side},k={k}."
    )
    if side == "item":
        description += "\nOn ratings too, its lists use plain cosine, unless vote=share."
    return register_preset(__name__, RegistryEntry(f"{side}-knn", method, description))


register_measures(classic.__name__, vars(classic).values())
_register_knn("user", 50)
ITEM_KNN = _register_knn("item", 30)
