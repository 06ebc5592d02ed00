"""The criteria by which a check against expected values passes or fails."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from cupcf_cli.config.fields import Number, Option
from cupcf_cli.errors import ConfigError, Parameter
from cupcf_cli.text.formatting import quote_value

DEFAULT_TOLERANCE = 0.0001
_TOLERANCE = Option(Number(0), "")
_SIGNIFICANCE_LEVEL = Option(Number(0, 1, min_open=True, max_open=True), "")


class Tolerance(NamedTuple):
    """The largest difference that passes. If `is_relative`, `amount` is in percent of the expected value."""

    amount: float
    is_relative: bool = False

    @classmethod
    def parse(cls, value: float | str) -> Self:
        """Parse a number, or a percentage such as `2%`."""
        text = str(value).strip()
        try:
            return cls(_TOLERANCE.parse_value(text.removesuffix("%"), ""), text.endswith("%"))
        except ConfigError:
            raise ConfigError(
                t"{Parameter('tolerance')} must be a non-negative number such as 0.001, or a percentage such as 2%, "
                t"and not {quote_value(value)}."
            ) from None

    def accepts_value(self, actual: float, expected: float) -> bool:
        """Whether `actual` is close enough to `expected`. A difference on the boundary passes despite rounding."""
        max_difference = self.amount * abs(expected) / 100 if self.is_relative else self.amount
        return abs(actual - expected) <= max_difference * (1 + 1e-9)

    def __str__(self) -> str:
        return f"{self.amount:g}%" if self.is_relative else f"{self.amount:g}"


@dataclass(frozen=True)
class CheckCriteria:
    """The validated arguments of `Results.check`, and of `cupcf compare --against`."""

    tolerance: Tolerance
    means: bool = False
    no_worse: bool = False
    significance_level: float | None = None

    @classmethod
    def parse(cls, tolerance: float | str, means: bool, no_worse: bool, significance_level: float | str | None) -> Self:
        """Validate the arguments. A significance level implies `means`, since the paired test pools the folds."""
        if significance_level is None:
            return cls(Tolerance.parse(tolerance), means, no_worse)
        level = _SIGNIFICANCE_LEVEL.parse_value(significance_level, t"{Parameter('significance_level')}")
        if not no_worse:
            raise ConfigError(
                t"{Parameter('significance_level')} tests whether values are worse, so it needs "
                t"{Parameter('no_worse', True)}."
            )
        return cls(Tolerance.parse(tolerance), means=True, no_worse=True, significance_level=level)
