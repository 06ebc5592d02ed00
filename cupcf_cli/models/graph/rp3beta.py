"""RP3β: a three-step random walk from the user, with a popularity discount (Paudel et al. 2016)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from cupcf_cli.config.fields import BOOLEAN, Integer, Number, Option, Range
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.graphs import multiply_top_k
from cupcf_cli.models.model import Model
from cupcf_cli.models.ranking import Ranker, SparseItemModel, compute_degrees
from cupcf_cli.models.registry import register
from cupcf_cli.models.sizing import select_dtype
from cupcf_cli.parallel.context import Context


@register("rp3beta", status="S")
@dataclass(frozen=True, kw_only=True)
class RP3Beta(Ranker):
    """A random walk from item to user to item, with a popularity discount (Paudel et al. 2016).

    XW, with W_ji = d_j^−α · Σ_v X_vj d_v^−α X_vi · d_i^−β and a zero diagonal. Each row j keeps its k largest.
    With normalise, each row is then scaled to sum to 1. With prune_columns, each column then keeps its k largest.
    Both are on by default, as in the code behind Ferrari Dacrema et al.'s tables. beta=0 is P3α.
    Time and memory scale with the nonzero entries, so it suits any number of items.
    """

    k: Annotated[int, Option(Integer(1, 10**9), "Number of neighbours per item", search_domain=Range(20, 1000))] = 500
    alpha: Annotated[
        float, Option(Number(0, 4), "Exponent of the transition probability", search_domain=Range(0, 1.6))
    ] = 0.6
    beta: Annotated[float, Option(Number(0, 4), "Exponent of the popularity discount", search_domain=Range(0, 0.7))] = (
        0.3
    )
    normalise: Annotated[
        bool, Option(BOOLEAN, "Whether to L1-normalize each row of W", search_domain=(False, True))
    ] = True
    prune_columns: Annotated[
        bool | None,
        Option(
            BOOLEAN, "Whether each column of W keeps only its k largest; auto equals normalise", none_keyword="auto"
        ),
    ] = None

    def fit_resolved(self, train: TrainingSet, context: Context) -> Model:
        item_count = train.n_items
        interactions = self.build_interactions(train, select_dtype(train))
        user_degrees, item_degrees = compute_degrees(interactions, item_count)
        item_to_user = interactions.transpose(item_count).scale(rows=item_degrees**-self.alpha)
        user_to_item = interactions.scale(rows=user_degrees**-self.alpha, columns=item_degrees**-self.beta)
        items = np.arange(item_count, dtype=np.uint32)
        weights = multiply_top_k(item_to_user, user_to_item, items, item_count, self.k, context)
        if self.normalise:
            weights = weights.scale(rows=1 / np.maximum(weights.sum_rows(), 1e-300))

        prunes_columns = self.normalise if self.prune_columns is None else self.prune_columns
        if prunes_columns:
            identity = CSRMatrix(np.arange(item_count + 1), items, np.ones(item_count, interactions.data.dtype))
            columns = multiply_top_k(identity, weights.transpose(item_count), items, item_count, self.k, context)
            weights = columns.transpose(item_count)
        return SparseItemModel(train, self, weights)
