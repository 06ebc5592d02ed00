"""PureSVD, and a spectral filter of the item graph."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from cupcf_cli.config.fields import SEED, Integer, Number, Option, Range
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.kernels.graphs import multiply_top_k
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.models.graph.low_rank import (
    LowRankModel,
    build_normalized_interactions,
    choose_factor_count,
    compute_item_eigenpairs,
)
from cupcf_cli.models.model import Model
from cupcf_cli.models.ranking import Ranker, SparseItemModel
from cupcf_cli.models.registry import register
from cupcf_cli.models.sizing import select_dtype
from cupcf_cli.parallel.context import Context

PASSBAND_GAIN = 1.25
"""The graph filter maps each leading eigenvalue μ to PASSBAND_GAIN · μ_last + PASSBAND_SLOPE · (μ − μ_last)."""
PASSBAND_SLOPE = 0.2


@register("pure-svd", status="S")
@dataclass(frozen=True, kw_only=True)
class PureSVD(Ranker):
    """The projection of a user's history on the leading singular vectors (Cremonesi et al. 2010).

    XVVᵀ, where V holds the leading right singular vectors of X.
    If factors is at least the rank of X, this reproduces X, so all of a training user's unseen items tie at 0.
    """

    factors: Annotated[
        int | None,
        Option(
            Integer(1, 2048),
            "Number of singular vectors; auto depends on the data size",
            none_keyword="auto",
            search_domain=Range(4, 256),
        ),
    ] = None
    seed: Annotated[int, Option(SEED, "Seed of the eigensolver")] = 42

    def get_auto_values(self, train: TrainingSet) -> dict[str, float]:
        return {"factors": choose_factor_count(train)}

    def fit_resolved(self, train: TrainingSet, context: Context) -> Model:
        # In float32 the eigensolver would stall far enough from the true vectors to change most lists.
        interactions = self.build_interactions(train, np.float64)
        factor_count = self.factors or choose_factor_count(train)
        _, eigenvectors = compute_item_eigenpairs(interactions, train, factor_count, self.seed, context, tolerance=1e-6)
        eigenvectors = eigenvectors.astype(select_dtype(train), copy=False)
        return LowRankModel(train, self, eigenvectors, eigenvectors)


@register("graph-filter")
@dataclass(frozen=True, kw_only=True)
class GraphFilter(Ranker):
    """A sparse item graph whose leading eigenvalues are flattened, after GF-CF and ChebyCF.

    X D_i^−alpha (A + V F Vᵀ) D_i^beta, where A = LᵀL, L = D_u^−½ X D_i^−½, and each row of A keeps its k largest.
    V holds A's leading eigenvectors. F moves each of their eigenvalues μ to 1.25 μ_last + 0.2 (μ − μ_last),
    so that the first few components do not dominate the others. With factors=0 it is the sparse graph alone.
    """

    k: Annotated[int, Option(Integer(1, 10**9), "Number of neighbours per item", search_domain=Range(100, 2000))] = 1000
    factors: Annotated[
        int | None,
        Option(
            Integer(0, 2048),
            "Number of eigenvectors; auto depends on the data size",
            none_keyword="auto",
            search_domain=Range(8, 256),
        ),
    ] = None
    alpha: Annotated[
        float,
        Option(Number(-2, 2), "Exponent of the popularity discount on input items", search_domain=Range(-0.2, 0.6)),
    ] = 0.1
    beta: Annotated[
        float, Option(Number(-2, 2), "Exponent of the popularity boost on scored items", search_domain=Range(0, 0.7))
    ] = 0.35
    seed: Annotated[int, Option(SEED, "Seed of the eigensolver")] = 42

    def get_auto_values(self, train: TrainingSet) -> dict[str, float]:
        return {"factors": choose_factor_count(train)}

    def fit_resolved(self, train: TrainingSet, context: Context) -> Model:
        normalized, item_degrees = build_normalized_interactions(self, train)
        input_scales = item_degrees**-self.alpha
        output_scales = item_degrees**self.beta
        item_to_user = normalized.transpose(train.n_items).scale(rows=input_scales)
        user_to_item = normalized.scale(columns=output_scales)
        items = np.arange(train.n_items, dtype=np.uint32)
        graph = multiply_top_k(item_to_user, user_to_item, items, train.n_items, self.k, context)
        if self.factors == 0 or not len(normalized.indices):
            return SparseItemModel(train, self, graph)

        factor_count = self.factors or choose_factor_count(train)
        eigenvalues, eigenvectors = compute_item_eigenpairs(
            normalized, train, factor_count, self.seed, context, tolerance=0.03
        )
        cutoff = eigenvalues[-1:]
        corrections: FloatArray = PASSBAND_GAIN * cutoff + PASSBAND_SLOPE * (eigenvalues - cutoff) - eigenvalues
        dtype = eigenvectors.dtype
        encoder = eigenvectors * input_scales.astype(dtype)[:, None] * corrections.astype(dtype)
        eigenvectors *= output_scales.astype(dtype)[:, None]
        return LowRankModel(train, self, encoder, eigenvectors, graph)
