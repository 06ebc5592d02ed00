"""Typed options. An `Annotated` type declares each option of a method or a plug-in, and each setting of a run.

The same Click type then validates a value whether it comes from a flag, a config file or Python.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import click

from cupcf_cli.config.suggestions import suggest_similar
from cupcf_cli.errors import ConfigError, Message
from cupcf_cli.text.formatting import quote_value


class Number(click.FloatRange):
    """A finite number in a range. Click's own range accepts NaN."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = float(super().convert(value, param, ctx))
        if not math.isfinite(number):
            self.fail(f"{quote_value(value)} is not a finite number.", param, ctx)
        return number + 0.0  # Converts -0.0 to 0.0.


class Integer(click.IntRange):
    """An integer in a range."""

    name = "whole number"


class OneOf(click.Choice[str]):
    """One of a fixed set of strings. The error for any other suggests the most similar choice."""

    def __init__(self, *choices: str) -> None:
        super().__init__(choices)

    def get_invalid_choice_message(self, value: Any, ctx: click.Context | None) -> str:
        return f"{quote_value(value)} is not known. {suggest_similar(str(value), self.choices)}"


class ColumnCondition(click.types.StringParamType):
    """Text of the form COLUMN=VALUE."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        column, separator, _ = str(value).partition("=")
        if not (column.strip() and separator):
            self.fail(f"{quote_value(value)} is not text of the form COLUMN=VALUE, as in event=purchase.", param, ctx)
        return str(value)


SEED = Integer(0, 2**32 - 1)
BOOLEAN = click.BOOL
STRING = click.STRING


@dataclass(frozen=True)
class Range:
    """The interval in which `trials` searches for an option's value. A wide positive one is searched on a log scale.

    In a plug-in, write it as in `penalty: Annotated[float, Range(1, 1000)] = 100`.

    Args:
        low: The lower bound.
        high: The upper bound.
        is_relative_to_auto: Whether the bounds are multiples of the value that `auto` resolves to on the training set.
        is_coarse: Whether to try only 1, 2 and 5 times a power of ten. This suits a costly method with a flat optimum.
    """

    low: float
    high: float
    is_relative_to_auto: bool = False
    is_coarse: bool = False

    def __post_init__(self) -> None:
        if not -math.inf < self.low < self.high < math.inf:
            raise ConfigError(f"the range {self} must go from a lower number to a higher one.")

    @property
    def is_logarithmic(self) -> bool:
        """Whether the search is uniform on a log scale."""
        return self.low > 0 and self.high >= 10 * self.low

    @property
    def midpoint(self) -> float:
        """The rounded midpoint, on the scale of the search."""
        return self.round_value(math.sqrt(self.low * self.high) if self.is_logarithmic else (self.low + self.high) / 2)

    def scale_bounds(self, auto_value: float) -> Range:
        """Multiply the bounds by `auto_value`. They are rounded, so that they seldom differ between folds."""
        return Range(
            _round_to_125(self.low * auto_value), _round_to_125(self.high * auto_value), is_coarse=self.is_coarse
        )

    def round_value(self, value: float) -> float:
        """Round `value` for reporting: to three significant digits, or more if the bounds share their leading ones."""
        if self.is_coarse and value > 0:
            value = _round_to_125(value)
        else:
            magnitude = max(abs(self.low), abs(self.high))
            shared_digit_count = max(0, math.floor(math.log10(magnitude / (self.high - self.low))))
            value = float(f"{value:.{min(3 + shared_digit_count, 12)}g}")
        return min(max(value, self.low), self.high)

    def create_grid(self, step_count: int = 10_000) -> list[float]:
        """Return values from `low` to `high`, evenly spaced on the scale of the search."""
        fractions = (step / step_count for step in range(step_count + 1))
        if self.is_logarithmic:
            return [self.low * (self.high / self.low) ** fraction for fraction in fractions]
        return [self.low + (self.high - self.low) * fraction for fraction in fractions]

    def find_nearby_bound(self, value: float) -> float | None:
        """Return the bound that `value` is within 5% of the range from, on the scale of the search, or None."""
        if not self.low <= value <= self.high:
            return None
        transform = math.log if self.is_logarithmic else float
        margin = (transform(self.high) - transform(self.low)) / 20
        for bound in (self.low, self.high):
            if abs(transform(value) - transform(bound)) <= margin:
                return bound
        return None

    def __str__(self) -> str:
        return f"{self.low:g}..{self.high:g}" + (" × auto" if self.is_relative_to_auto else "")


def _round_to_125(value: float) -> float:
    """Round to 1, 2 or 5 times a power of ten, whichever is nearest on a log scale."""
    exponent = math.floor(math.log10(value))
    candidates = (float(f"{mantissa}e{exponent}") for mantissa in (1, 2, 5, 10))
    return min(candidates, key=lambda candidate: abs(math.log(candidate / value)))


SearchSpace = dict[str, Range | tuple[Any, ...]]
"""The range, or the candidate values, of each option that is searched."""


@dataclass(frozen=True)
class Option:
    """The type and the description of an option.

    Args:
        value_type: A Click type, or None to accept any Python object.
        help: The description.
        none_keyword: The keyword that stands for None, such as `all` for k.
        search_domain: The range or the values that `trials` searches, if any.
    """

    value_type: Any
    help: str
    none_keyword: str = ""
    search_domain: Range | tuple[Any, ...] | None = None

    def round_to_type(self, number: float) -> float:
        """Round `number` if the option is an integer."""
        return round(number) if isinstance(self.value_type, Integer) else float(number)

    def parse_value(self, value: Any, name: Message) -> Any:
        """Convert a string or a Python value to the option's type, or raise a ConfigError that starts with `name`."""
        if self.value_type is None:
            return value
        if self.none_keyword and (value is None or value == self.none_keyword):
            return None
        try:
            return self.value_type.convert(str(value), None, None)
        except click.BadParameter as error:
            raise ConfigError(t"{name}: {error.message}") from None

    def format_value(self, value: Any) -> str:
        """Format `value` as a user would write it."""
        match value:
            case None:
                return self.none_keyword
            case bool():
                return str(value).lower()
            case float():
                return f"{value:.12g}"
            case frozendict():
                return ",".join(f"{key}={member}" for key, member in value.items())
        return str(value)


def get_options(dataclass_type: type[Any]) -> Mapping[str, Option]:
    """Return the `Option` of each field that is annotated as in `Annotated[int, Option(...)]`."""
    return {
        field.name: metadata
        for field in fields(dataclass_type)
        for metadata in getattr(field.type, "__metadata__", ())
        if isinstance(metadata, Option)
    }
