"""Format the cells of a table for the human-readable formats."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from cupcf_cli.reporting.table import AnnotatedValue, Batch, Cell, Table, map_cells
from cupcf_cli.text.escaping import escape_control_characters

SIGNIFICANCE_SYMBOLS = frozendict({1: "△", -1: "▽", 0: ""})
"""The symbols for significantly better and significantly worse than the reference."""
DEFAULT_NUMBER_FORMAT = ".4f"


@dataclass(frozen=True)
class CellStyle:
    """The markup of cells in one format. The patterns are for `str.format`."""

    escape: Callable[[str], str]
    bold_pattern: str = "{}"
    deviation_pattern: str = " ± {}"
    minus_sign: str = "-"
    significance_symbols: Mapping[int, str] = SIGNIFICANCE_SYMBOLS

    def format_cell(self, number_format: str, cell: Cell) -> str:
        """Return the escaped text of `cell`, which is empty for None and NaN."""
        if isinstance(cell, str):
            return self.escape(cell)
        if isinstance(cell, AnnotatedValue):
            text = self.format_cell(number_format, cell.value)
            if cell.is_best:
                text = self.bold_pattern.format(text)
            if deviation := self.format_cell(number_format, cell.deviation):
                text += self.deviation_pattern.format(deviation)
            return text + self.significance_symbols[cell.sign]
        if cell is None or cell != cell:
            return ""
        text = format(cell, number_format) if isinstance(cell, float) else str(cell)
        return text.replace("-", self.minus_sign).replace("%", self.escape("%"))

    def format_columns(self, table: Table, batch: Batch) -> list[list[str]]:
        """Return the text of each cell of `batch`, by column."""
        return [
            map_cells(column, partial(self.format_cell, table.formats.get(name, DEFAULT_NUMBER_FORMAT)))
            for name, column in zip(table.columns, batch, strict=True)
        ]

    def format_rows(self, table: Table, batch: Batch) -> list[tuple[str, ...]]:
        """Return the text of each cell of `batch`, by row."""
        return list(zip(*self.format_columns(table, batch), strict=True))


PLAIN_STYLE = CellStyle(escape_control_characters, significance_symbols=SIGNIFICANCE_SYMBOLS | {0: " "})
