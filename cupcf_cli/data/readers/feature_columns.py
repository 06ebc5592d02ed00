"""Infer how to encode each column of a feature table: as numbers, as categories, or not at all."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from cupcf_cli.data.readers.cells import is_missing, parse_number
from cupcf_cli.data.readers.column_names import NamePattern
from cupcf_cli.data.side_information import FeatureColumn, FeatureTable

MIN_PARSED_FRACTION = 0.75
"""A column is numeric if this fraction of its cells are numbers. The others count as missing."""
MAX_MAGNITUDE = 1e100
"""The variance of larger numbers can overflow."""
MAX_UNCHECKED_CATEGORY_COUNT = 20
"""With more categories than this, a column in which they average under two rows is an identifier."""
MAX_MEAN_WORD_COUNT = 5
"""A column with longer values than this is free text."""

_BOOLEANS = {"0": False, "0.0": False, "false": False, "no": False, "1": True, "1.0": True, "true": True, "yes": True}
_TITLE_YEAR = re.compile(r".*\(([12][0-9]{3})\)")
_DATE_YEAR = re.compile(r"(?=[0-9]{1,4}[-/. ]\w+[-/. ][0-9]+($|[ T])).*?\b([12][0-9]{3})\b")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?")
_CODE_NAME = re.compile(r"(^|[\W_])(?i:id|code)$|[a-z](Id|ID|Code)$")


def encode_features(ids: list[str], named_cells: Sequence[tuple[str, list[str]]]) -> FeatureTable:
    """Create a table from each column's name and its cell for each of `ids`. The numeric columns come first."""
    columns = []
    notes = []
    indicators = {}
    has_year = any("year" in name.lower() for name, _ in named_cells)
    for typed_name, raw_cells in named_cells:
        name = re.sub(r":(token|float)(_seq)?$", "", typed_name)  # RecBole's headers have types.
        cells = {row: cell for row, cell in enumerate(raw_cells) if not _is_empty(cell)}
        years = {row: float(match[1]) for row, cell in cells.items() if (match := _TITLE_YEAR.match(cell))}
        distinct_cells = set(cells.values())
        if len(distinct_cells) < 2 and len(cells) in (0, len(ids)):
            notes.append(f"{name} ignored ({'constant' if cells else 'empty'})")
        elif 2 * len(years) > len(cells):
            notes.append(f"{name} ignored (titles)")
            if not has_year:
                columns.append(_create_numeric_column("year", years))
                has_year = True
        elif NamePattern.TITLE.matches(name) or NamePattern.FREE_TEXT.matches(name):
            notes.append(f"{name} ignored ({'titles' if NamePattern.TITLE.matches(name) else 'free text'})")
        elif NamePattern.ROW_COUNTER.matches(name):
            notes.append(f"{name or 'an unnamed column'} ignored (row numbers)")
        elif all(cell.lower() in _BOOLEANS for cell in distinct_cells) and not NamePattern.CATEGORY.matches(name):
            if true_rows := [row for row, cell in cells.items() if _BOOLEANS[cell.lower()]]:
                indicators[name] = true_rows
            else:
                notes.append(f"{name} ignored (never true)")
        elif numbers := _parse_numbers(name, typed_name, cells):
            columns.append(_create_numeric_column(name, numbers))
            if invalid_count := len(cells) - len(numbers):
                notes.append(f"{invalid_count:,} of the cells of {name} taken as missing (not numbers)")
        else:
            cells |= {row: cell for row, cell in enumerate(raw_cells) if cell.lower() == "none"}  # It is a category.
            rows_by_category = _group_rows(cells, _find_separator(name, typed_name, distinct_cells))
            if reason := _find_exclusion_reason(rows_by_category):
                notes.append(f"{name} ignored ({reason})")
            else:
                columns.append(_create_categorical_column(name, list(rows_by_category.values())))
    if indicators:
        first_name, *other_names = indicators
        name = f"{first_name} and {len(other_names)} more 0/1 columns" if other_names else first_name
        columns.append(_create_categorical_column(name, list(indicators.values())))
    return FeatureTable(ids, sorted(columns, key=lambda column: not column.is_numeric), notes)


def _is_empty(cell: str) -> bool:
    return is_missing(cell) or cell in ("-", "[]", "(no genres listed)")


def _parse_numbers(name: str, typed_name: str, cells: dict[int, str]) -> dict[int, float]:
    """Return the number, or the date's year, in each row. Return none if the column does not hold quantities."""
    is_token = typed_name.endswith((":token", ":token_seq")) and not NamePattern.AGE_OR_YEAR.matches(name)
    if is_token or _CODE_NAME.search(name) or NamePattern.CATEGORY.matches(name):
        return {}
    cells = {row: unicodedata.normalize("NFKC", cell).strip("$€£¥% ") for row, cell in cells.items()}
    has_thousands = all(_THOUSANDS.fullmatch(cell) for cell in cells.values() if "," in cell)
    numbers = {}
    for row, cell in cells.items():
        date = _DATE_YEAR.match(cell)
        number = float(date[2]) if date else parse_number(cell.replace(",", "") if has_thousands else cell)
        if abs(number) < MAX_MAGNITUDE:
            numbers[row] = number
    return numbers if len(numbers) >= MIN_PARSED_FRACTION * len(cells) else {}


def _find_separator(name: str, typed_name: str, distinct_cells: set[str]) -> str:
    """Return what separates the values within a cell, or "" if each cell is one value."""
    for separator in "|;,":
        if any(separator in cell for cell in distinct_cells):
            return separator
    # The words of a list recombine, or occur alone. Those of a name such as "New York" do neither.
    words = {*cell.split() for cell in distinct_cells if " " in cell}
    is_list = 2 * len(words) < len(distinct_cells) - MAX_UNCHECKED_CATEGORY_COUNT and _is_mostly_phrases(distinct_cells)
    occur_alone = 2 * len(words & distinct_cells) > len(words)
    return " " if is_list or occur_alone or typed_name.endswith("_seq") or NamePattern.TAGS.matches(name) else ""


def _is_mostly_phrases(distinct_cells: set[str]) -> bool:
    """Whether most cells have several words, but too few for prose."""
    word_counts = [cell.count(" ") + 1 for cell in distinct_cells]
    return bool(1 < np.median(word_counts) <= MAX_MEAN_WORD_COUNT)


def _group_rows(cells: dict[int, str], separator: str) -> dict[str, list[int]]:
    """Return the rows of each category. A cell may be a list as Python prints it."""
    rows_by_category: dict[str, list[int]] = {}
    for row, cell in cells.items():
        values = cell.split(separator) if separator else [cell]
        for category in {value.strip(" []'\"").casefold() for value in values} - {""}:
            rows_by_category.setdefault(category, []).append(row)
    return rows_by_category


def _find_exclusion_reason(rows_by_category: dict[str, list[int]]) -> str:
    entry_count = sum(map(len, rows_by_category.values()))
    word_count = sum(len(category.split()) * len(rows) for category, rows in rows_by_category.items())
    if not entry_count:
        return "empty"
    if word_count > MAX_MEAN_WORD_COUNT * entry_count:
        return "free text"
    return "nearly unique" if len(rows_by_category) > max(MAX_UNCHECKED_CATEGORY_COUNT, entry_count / 2) else ""


def _create_numeric_column(name: str, numbers: dict[int, float]) -> FeatureColumn:
    return FeatureColumn(name, True, np.array(list(numbers)), np.array(list(numbers.values())))


def _create_categorical_column(name: str, category_rows: list[list[int]]) -> FeatureColumn:
    """Order the categories by their rows, so that neither their spelling nor the file's layout affects the result."""
    category_rows = sorted(category_rows)
    categories = np.repeat(np.arange(len(category_rows)), list(map(len, category_rows)))
    return FeatureColumn(name, False, np.concatenate(category_rows), categories)
