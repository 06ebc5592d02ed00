"""The options for parsing one input file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from cupcf_cli.data.scale import Scale
from cupcf_cli.errors import Parameter
from cupcf_cli.text.formatting import quote_value

DATE_ORDERS = {"day-first": (2, 1, 0), "month-first": (2, 0, 1), "year-first": (0, 1, 2)}
"""The values of `dates`, each with the indices of the year, month and day among a date's three numbers."""


@dataclass(frozen=True)
class ReadOptions:
    """The options for parsing one input file. docs/data.md explains each."""

    sheet: str | None = None
    test_sheet: str | None = None
    columns: str | None = None
    skip_column: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    unrated: tuple[str, ...] = ()
    encoding: str = "utf-8"
    dates: str | None = None
    ordered: bool = False
    scale: Scale | None = None
    implicit: bool = False
    positive: float | None = None
    columns_parameter: str = "columns"
    """The name of the parameter that sets `columns` for this file, such as `test_columns`."""

    @property
    def is_main_file(self) -> bool:
        """Whether the file is `data`, and not a test file or an input to a fitted model."""
        return self.columns_parameter == "columns"

    @property
    def sheet_parameter(self) -> Parameter | None:
        """The parameter that selects this file's worksheet, if any. None is inherited: a workbook may hold both."""
        if self.is_main_file:
            return Parameter("sheet", self.sheet)
        return Parameter("test_sheet", self.test_sheet) if self.columns_parameter == "test_columns" else None


def parse_conditions(where: Iterable[str]) -> dict[str, list[str]]:
    """Group conditions of the form COLUMN=VALUE into each lowercase column's accepted values."""
    values_by_column: dict[str, list[str]] = {}
    for condition in where:
        column, _, value = condition.partition("=")
        values_by_column.setdefault(column.strip().lower(), []).append(value.strip())
    return values_by_column


def format_conditions(values_by_column: Mapping[str, Iterable[str]]) -> str:
    """Format conditions as in "event is 'cart' or 'purchase' and column 4 is 'web'"."""
    return " and ".join(
        f"{'column ' if column.isdigit() else ''}{column} is {' or '.join(map(quote_value, values))}"
        for column, values in values_by_column.items()
    )
