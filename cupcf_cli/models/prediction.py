"""Predicted ratings, and the contributions that explain a prediction or a score."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cupcf_cli.data.scale import Scale
from cupcf_cli.kernels.types import Array, FloatArray, IndexArray

INTERVAL_Z_SCORE = 1.2815515655446004
"""80% of a normal distribution lies within this many standard deviations of its mean."""


class Prediction(NamedTuple):
    """The predicted ratings of some user-item pairs.

    Attributes:
        value: The predictions, clipped to the rating scale.
        votes: The number of neighbours or ratings that support each prediction. 0 marks a fallback.
        unclipped: The predictions before clipping.
        deviation: The predictive standard deviations, if the method has prediction intervals.
    """

    value: FloatArray
    votes: IndexArray
    unclipped: FloatArray
    deviation: FloatArray | None = None

    @classmethod
    def from_unclipped(
        cls, unclipped: FloatArray, votes: Array, scale: Scale, deviation: FloatArray | None = None
    ) -> Prediction:
        """Create a prediction by clipping `unclipped` to `scale`."""
        return cls(np.clip(unclipped, scale.low, scale.high), votes.astype(np.uint32), unclipped, deviation)

    @classmethod
    def allocate(cls, pair_count: int, has_intervals: bool) -> Prediction:
        """Allocate uninitialized arrays for `pair_count` predictions."""
        deviation = np.empty(pair_count) if has_intervals else None
        return cls(np.empty(pair_count), np.empty(pair_count, np.uint32), np.empty(pair_count), deviation)

    def compute_interval(self, scale: Scale) -> list[FloatArray]:
        """Return the lower and upper bounds of the 80% prediction intervals, or an empty list without `deviation`."""
        if self.deviation is None:
            return []
        margin = INTERVAL_Z_SCORE * self.deviation
        return [np.clip(bound, scale.low, scale.high) for bound in (self.unclipped - margin, self.unclipped + margin)]


class Contributions(NamedTuple):
    """One prediction or score, decomposed into `start` plus one contribution for each neighbour.

    Attributes:
        side: Whether the neighbours are users or items.
        formula: How to recompute the result, in terms of the explanation's column names.
        terms: Further operands of `formula` by name: a scalar, or an array with an entry for each neighbour.
    """

    side: str
    start: float
    neighbor_indices: IndexArray
    weights: FloatArray
    ratings: FloatArray
    values: FloatArray
    formula: str = "start + Σ contribution"
    terms: Mapping[str, float | Array] = frozendict()
