"""ChebyCF: a Chebyshev filter of the item graph, plus an ideal low-pass filter (Kim et al. 2025)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from cupcf_cli.config.fields import SEED, Integer, Number, Option, Range
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.kernels.linalg import SVD_TOLERANCE
from cupcf_cli.kernels.polynomials import GraphPolynomial
from cupcf_cli.kernels.types import Array, FloatArray
from cupcf_cli.models.graph.low_rank import (
    LowRankModel,
    build_normalized_interactions,
    choose_factor_count,
    compute_item_eigenpairs,
)
from cupcf_cli.models.model import Model
from cupcf_cli.models.ranking import Ranker
from cupcf_cli.models.registry import register
from cupcf_cli.parallel.context import Context


@register("chebycf", status="S")
@dataclass(frozen=True, kw_only=True)
class ChebyCF(Ranker):
    """A Chebyshev filter of the full item graph, plus an ideal low-pass filter (Kim et al. 2025).

    X D_i^−beta (h(I − 2RᵀR) + alpha · VVᵀ) D_i^beta, where R = D_u^−½ X D_i^−½ and V holds R's leading right
    singular vectors. h is the polynomial that interpolates ½ − ½ sign(z) |z|^flatness at the Chebyshev nodes.
    Scoring one user takes 2 × degree passes over the interactions.
    """

    degree: Annotated[int, Option(Integer(1, 64), "Degree of the polynomial", search_domain=(4, 8))] = 4
    flatness: Annotated[
        float, Option(Number(0, 100, min_open=True), "Flatness of the filter's plateau", search_domain=Range(1, 20))
    ] = 4.0
    factors: Annotated[
        int | None,
        Option(
            Integer(0, 2048),
            "Number of eigenvectors; auto depends on the data size",
            none_keyword="auto",
            search_domain=Range(4, 512),
        ),
    ] = None
    alpha: Annotated[
        float, Option(Number(0, 100), "Weight of the ideal low-pass filter", search_domain=Range(0, 1))
    ] = 0.3
    beta: Annotated[float, Option(Number(-2, 2), "Exponent of the popularity boost", search_domain=Range(0, 0.7))] = 0.3
    seed: Annotated[int, Option(SEED, "Seed of the eigensolver")] = 42

    def get_auto_values(self, train: TrainingSet) -> dict[str, float]:
        return {"factors": choose_factor_count(train)}

    def fit_resolved(self, train: TrainingSet, context: Context) -> Model:
        normalized, item_degrees = build_normalized_interactions(self, train)
        if self.factors != 0 and self.alpha and len(normalized.indices):
            factor_count = self.factors or choose_factor_count(train)
            _, eigenvectors = compute_item_eigenpairs(
                normalized, train, factor_count, self.seed, context, SVD_TOLERANCE
            )
        else:
            eigenvectors = np.zeros((train.n_items, 0), normalized.data.dtype)
        polynomial = GraphPolynomial.from_matrix(self._compute_coefficients(), normalized, train.n_items)
        item_scales = (item_degrees**self.beta).astype(eigenvectors.dtype)
        return ChebyCFModel(train, self, eigenvectors, polynomial, item_scales)

    def _compute_coefficients(self) -> FloatArray:
        """Compute h in the Chebyshev basis. Like the authors' code, sample the plateau beside the nodes and round."""
        node_indices = np.arange(self.degree + 1)
        nodes = np.cos((node_indices + 0.5) * np.pi / len(node_indices))
        z = np.cos(node_indices * np.pi / self.degree).round(3)
        plateau = (0.5 - 0.5 * np.sign(z) * abs(z) ** self.flatness).round(3)
        return np.asarray(np.polynomial.chebyshev.chebfit(nodes, plateau, self.degree), np.float64)


class ChebyCFModel(LowRankModel):
    """Adds the polynomial filter to the low-rank one. `item_scales` is the diagonal of D_i^beta."""

    def __init__(
        self, train: TrainingSet, method: ChebyCF, eigenvectors: Array, polynomial: GraphPolynomial, item_scales: Array
    ) -> None:
        encoder = eigenvectors * (method.alpha / item_scales)[:, None]
        decoder = eigenvectors * item_scales[:, None]
        super().__init__(train, method, encoder, decoder)
        self.polynomial = polynomial
        self.item_scales = item_scales

    def apply_weights(self, rows: CSRMatrix) -> Array:
        scores = super().apply_weights(rows)
        self.polynomial.add_product(rows.scale(columns=1 / self.item_scales), self.item_scales, scores)
        return scores
