"""The rating scale: its bounds, its step and its default relevance thresholds."""

from dataclasses import dataclass

import numpy as np

from cupcf_cli.kernels.types import FloatArray

MAX_STEP_COUNT = 100
"""A scale with more steps than this is continuous."""
MAX_MAGNITUDE = 1e6
"""No rating is this large, so such a number must be a timestamp or an id."""
MAX_OFF_STEP_FRACTION = 0.01
"""Up to this fraction of the ratings may lie between the steps without changing the step."""
MAX_EXTREME_OUTLIER_FRACTION = 1 / 20_000
"""A highest or lowest rating that is this rare, or occurs once, may be an outlier."""


@dataclass(frozen=True)
class Scale:
    """The range of the ratings.

    Attributes:
        low: The lowest rating.
        high: The highest rating.
        star_override: The size of a star, if the method's `star` option sets it.
    """

    low: float
    high: float
    star_override: float | None = None

    @classmethod
    def from_ratings(cls, ratings: FloatArray) -> Scale:
        """Create the scale from the lowest to the highest of `ratings`."""
        return cls(float(ratings.min()), float(ratings.max()))

    @property
    def mid(self) -> float:
        """The midpoint."""
        return (self.low + self.high) / 2

    @property
    def span(self) -> float:
        """The highest rating minus the lowest."""
        return self.high - self.low

    @property
    def star(self) -> float:
        """The unit for formulas whose constants assume five stars: 1 on a span of 3 to 5, else a quarter of it."""
        if self.star_override:
            return self.star_override
        return 1.0 if 3 <= self.span <= 5 or not self.span else self.span / 4

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}"

    def compute_exact_step(self, ratings: FloatArray) -> float | None:
        """Return the greatest common divisor of `ratings`, or None if they are continuous."""
        step = float(np.gcd.reduce(np.rint(np.unique(ratings) * 1e6).astype(np.int64))) / 1e6
        return step if step and self.span / step <= MAX_STEP_COUNT else None


@dataclass(frozen=True)
class RatingLevels:
    """The discrete levels of the ratings, estimated so that a few outliers do not change them."""

    inlier_scale: Scale
    """The declared scale, or else the range of the ratings without outliers."""
    step: float | None
    """None if the ratings are continuous."""
    outlier_count: int
    """The number of ratings between the steps or outside `inlier_scale`."""

    @classmethod
    def from_ratings(cls, ratings: FloatArray, declared_scale: Scale | None = None) -> RatingLevels:
        """Infer the levels of `ratings`. A declared scale fixes the bounds, and the step must divide them."""
        levels, counts = np.unique(ratings, return_counts=True)
        rarest_first = np.argsort(counts, kind="stable")
        max_outlier_count = max(MAX_OFF_STEP_FRACTION * len(ratings), 1 if len(ratings) >= 50 else 0)
        common_levels = levels[rarest_first[np.cumsum(counts[rarest_first]) > max_outlier_count]]
        bounds = [declared_scale.low, declared_scale.high] if declared_scale else []
        scale = declared_scale or Scale.from_ratings(levels)
        step = scale.compute_exact_step(np.append(common_levels if len(common_levels) > 1 else levels, bounds))
        if step is None:
            return cls(scale, None, 0)

        inlier_mask = abs(round_half_up(levels, step) - levels) < 1e-6
        if not declared_scale and inlier_mask.sum() > 2:
            for positions in ([0, 1], [-1, -2]):
                extreme, adjacent = np.flatnonzero(inlier_mask)[positions]
                is_rare = counts[extreme] <= max(1, MAX_EXTREME_OUTLIER_FRACTION * len(ratings))
                if is_rare and counts[adjacent] >= 50 * counts[extreme]:
                    inlier_mask[extreme] = False
        return cls(declared_scale or Scale.from_ratings(levels[inlier_mask]), step, int(counts[~inlier_mask].sum()))

    @property
    def relevance_thresholds(self) -> tuple[float, ...]:
        """The points at 50% and 75% of the scale, rounded to the step: 3 and 4 on MovieLens."""
        thresholds = round_half_up(self.inlier_scale.low + self.inlier_scale.span * np.array([0.5, 0.75]), self.step)
        return tuple(np.unique(thresholds.round(9)).tolist())


def round_half_up(values: FloatArray, step: float | None) -> FloatArray:
    """Round to the nearest multiple of `step`. If it is None, return `values` unchanged."""
    if step is None:
        return values
    # The tolerance rounds a computed 3.4999999999999996 like the 3.5 that it approximates.
    return (np.floor(values / step + (0.5 + 1e-9)) * step).round(9)
