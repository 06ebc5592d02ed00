"""Parse timestamps. Every date and every Unix time becomes seconds since 1970 here, and nowhere else."""

import re
import warnings
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from cupcf_cli.data.read_options import DATE_ORDERS
from cupcf_cli.data.readers.cells import CategoricalColumn, is_number, parse_number
from cupcf_cli.data.readers.raw_table import PREVIEW_ROW_COUNT, RawTable
from cupcf_cli.errors import DataError, Message, Parameter, join_messages
from cupcf_cli.kernels.types import FloatArray
from cupcf_cli.text.formatting import quote_value

_TICKS_PER_SECOND = np.array([1, 1e3, 1e6, 1e9])
_UNIX_RANGE = (3e8, 4.2e9)
"""1979 to 2103, in seconds. It spans less than a factor of 1,000, so a value's magnitude identifies its unit."""

_MONTH_NAME = r"\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b"
_DATE = re.compile(
    rf"[0-9]{{1,4}}[-/.][0-9]{{1,2}}[-/.][0-9]|[0-9]{{2}} [0-9]{{1,2}}, [0-9]{{4}}"
    rf"|.{{0,12}}{_MONTH_NAME}.{{0,20}}[0-9]{{2}}",
    re.IGNORECASE,
)
_UNORDERED_DATE = re.compile(r"([0-9]{1,2})[-/. ]+([0-9]{1,2})[-/., ]+([0-9]{4}|[0-9]{2})(?![0-9])")
"""A date whose field order depends on the locale."""
_GMT_OFFSET = re.compile(r"(?:GMT|UTC) ?([-+])([0-9]{1,2}):?([0-9]{2})?\b(?: \(.*\))?")

_YEAR = "((?:19|20)[0-9]{2})"
_MONTH = "(0[1-9]|1[0-2])"
_DAY = "(0[1-9]|[12][0-9]|3[01])"
_TIME = "(?:([01][0-9]|2[0-3])([0-5][0-9])([0-5][0-9])?)?"
_COMPACT_DATES = [re.compile(f"{_YEAR}{_MONTH}{_DAY}{_TIME}"), re.compile(f"{_DAY}{_DAY}{_YEAR}{_TIME}")]
_SIX_DIGIT_DATE = re.compile(f"(?!{_YEAR}{_MONTH}){_DAY}{_DAY}[0-9]{{2}}")

type DateFields = tuple[str, ...]
"""The three numbers of a date, as written."""


def may_be_timestamps(cells: list[str], strict: bool = False) -> bool:
    """Return whether `cells` could be timestamps. If `strict`, numbers must be too large to be anything else."""
    if not (cells and all(map(is_number, cells))):
        return any(_DATE.match(cell) or re.match("[0-9]{9}", cell) for cell in cells)
    numbers = list(map(parse_number, cells))
    if strict:
        return min(numbers) >= 1e7
    return min(numbers) >= 0 and (max(numbers) > 100 or max(numbers) == 0)


def are_dates(cells: list[str]) -> bool:
    """Return whether nearly all of `cells` are dates. A title or a code may start like a date, but does not parse."""
    candidates = [cell for cell in cells[:20] if _DATE.match(cell) and re.search("[0-9]{4}|/|:", cell)]
    if not candidates:
        return False
    seconds = _parse_with_format(pd.Series(candidates, dtype=object), "mixed")
    return bool(np.isfinite(seconds).sum() > 0.8 * len(cells[:20]))


def are_timestamps(cells: list[str]) -> bool:
    """Return whether `cells` are dates, or Unix times from 1992 to 2036 in any unit."""
    if not (cells and all(map(is_number, cells))):
        return are_dates(cells)
    numbers = np.array(list(map(parse_number, cells)))
    seconds = _scale_unix_times(numbers)
    # Sequential ids lie closer together than timestamps do.
    return bool(np.ptp(numbers) > 5 * len(cells) and seconds.min() >= 7e8 and seconds.max() <= 2.1e9)


def try_read_timestamps(
    table: RawTable, frame: pd.DataFrame, column_index: int, date_order: str | None
) -> tuple[FloatArray | None, Message]:
    """Return a column's timestamps, or None and an error message. Only runs that need them raise it."""
    try:
        seconds = parse_timestamps(frame[column_index], date_order)
    except _DateOrderError as error:
        return None, t"{table.locate_row(frame.index[error.row_index])}, column {column_index + 1}: {error.message}"
    if cell := table.find_cell(frame, ~np.isfinite(seconds), column_index):
        return None, f"{cell.location}: the timestamp {cell.text} is neither a number nor a date"
    return seconds, ""


def parse_timestamps(cells: pd.Series, date_order: str | None = None) -> FloatArray:
    """Convert `cells` to seconds since 1970, with NaN for a cell that is neither a number nor a date.

    Numbers that are neither Unix times nor dates, such as step counters, are returned unchanged.

    Args:
        cells: Numbers, datetimes or text.
        date_order: One of `DATE_ORDERS`, or None to infer the order of dates such as 03/04/2024.
    """
    if cells.dtype.kind == "M":
        return _convert_datetimes(pd.to_datetime(cells, utc=True))
    if cells.dtype.kind in "iuf":
        numbers = cells.to_numpy(np.float64, na_value=np.nan)
        if not _find_compact_date_width(numbers):
            return _scale_unix_times(numbers)
    column = CategoricalColumn.from_series(cells)
    numbers = np.array(list(map(parse_number, column.texts)))
    if width := _find_compact_date_width(numbers):
        column = column._replace(texts=[_separate_date_fields(text.zfill(width)) for text in column.texts])
        numbers[numbers != 0] = np.nan
    seconds = _scale_unix_times(numbers)
    if np.isnan(seconds).any():
        _parse_dates(column, date_order, seconds)
    return seconds.take(column.codes)


def parse_timestamp(number: float, date_order: str | None) -> float:
    """Convert `number` to seconds as a column of such numbers would be, or return it unchanged if it is no date."""
    try:
        seconds = float(parse_timestamps(pd.Series([number]), date_order)[0])
    except _DateOrderError as error:
        raise DataError(t"{Parameter('cut')}: {error.message}.") from None
    return seconds if np.isfinite(seconds) else number


def format_timestamp(seconds: float) -> str:
    """Format a Unix time as a UTC date and time, and a number that is not one as it is."""
    if 1e8 <= seconds < 1e10:
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"
    return f"{seconds:.15g}"


class _DateOrderError(DataError):
    """The order of day, month and year is ambiguous or inconsistent."""

    def __init__(self, message: Message, row_index: int) -> None:
        super().__init__(message)
        self.row_index = row_index


def _scale_unix_times(numbers: FloatArray) -> FloatArray:
    """Convert Unix times in seconds, milliseconds, microseconds or nanoseconds, which may be mixed, to seconds."""
    low, high = _UNIX_RANGE
    if not (numbers >= high).any():
        return numbers
    unit_indices = np.searchsorted(high * _TICKS_PER_SECOND[:-1], numbers, side="right")
    seconds = numbers / _TICKS_PER_SECOND[unit_indices]
    is_unix_time = (seconds >= low) & (seconds < high)
    if is_unix_time.sum() < 0.99 * (numbers > 0).sum():
        return numbers
    modal_unit_index = np.bincount(unit_indices[is_unix_time]).argmax()
    unit_indices[~is_unix_time] = modal_unit_index
    return np.asarray(numbers / _TICKS_PER_SECOND[unit_indices])


def _find_compact_date_width(numbers: FloatArray) -> int:
    """Return the digit count of dates without separators, such as 31012024, or 0 if `numbers` are not such dates."""
    sample = numbers[:: 1 + len(numbers) // PREVIEW_ROW_COUNT]
    sample = np.unique(sample[np.isfinite(sample) & (sample > 0)])
    if not len(sample) or (sample % 1).any():
        return 0
    width = len(f"{np.median(sample):.0f}")
    width += width % 2  # An integer column has lost the leading zero.
    texts = [f"{number:0{width}.0f}" for number in sample]
    if width == 6:
        # Six digits are weak evidence, and YYMMDD and YYYYMM already sort by time as numbers.
        dates = [(text[:2], text[2:4], text[4:]) for text in texts if _SIX_DIGIT_DATE.fullmatch(text)]
        year_count = len({date[2] for date in dates})
        is_match = len(dates) > max(0.9 * len(texts), 2 * year_count) and "year-first" not in _infer_date_orders(dates)
    else:
        is_match = any(
            sum(pattern.fullmatch(text) is not None for text in texts) > 0.9 * len(texts) for pattern in _COMPACT_DATES
        )
    return width if is_match else 0


def _separate_date_fields(digits: str) -> str:
    """Insert separators into a compact date, so that it is parsed like any other."""
    if _SIX_DIGIT_DATE.fullmatch(digits):
        return f"{digits[:2]}/{digits[2:4]}/{digits[4:]}"
    for pattern in _COMPACT_DATES:
        if match := pattern.fullmatch(digits):
            fields = match.groups("00")
            return f"{'-'.join(fields[:3])} {':'.join(fields[3:])}" if match[4] else "-".join(fields[:3])
    return digits


def _parse_dates(column: CategoricalColumn, date_order: str | None, seconds: FloatArray) -> None:
    """Replace each NaN in `seconds` with the time of the same entry of `column.texts`, if that is a date."""
    is_pending = np.isnan(seconds)
    seconds[is_pending] = _parse_with_format(pd.Series(column.texts, dtype=object)[is_pending], "ISO8601")
    if not np.isnan(seconds).any():
        return
    texts = pd.Series(_rewrite_as_iso(column, date_order), dtype=object)
    # pandas also accepts "May" or "12:30", so it gets only texts that have a day, a month and a year.
    is_date = np.array([_DATE.match(text) is not None for text in texts])
    # One format for all texts is fast. Inferring each text's own format is slow, so it comes last.
    for date_format in ("ISO8601", None, "mixed"):
        if (is_pending := is_date & np.isnan(seconds)).any():
            seconds[is_pending] = _parse_with_format(texts[is_pending], date_format)


def _parse_with_format(texts: pd.Series, date_format: str | None) -> FloatArray:
    with warnings.catch_warnings(action="ignore"):  # pandas warns when it infers a format, and of unknown time zones.
        return _convert_datetimes(pd.to_datetime(texts, format=date_format, utc=True, errors="coerce"))


def _convert_datetimes(datetimes: pd.Series) -> FloatArray:
    elapsed = datetimes.dt.as_unit("ms") - pd.Timestamp("1970-01-01", tz="UTC").as_unit("ms")
    return np.asarray(elapsed.dt.total_seconds().to_numpy(np.float64))


def _rewrite_as_iso(column: CategoricalColumn, date_order: str | None) -> list[str]:
    """Return `column.texts` with numeric dates as YYYY-MM-DD, since pandas would guess each date's order separately."""
    texts = list(map(_rewrite_gmt_offset, column.texts))
    matches = {code: match for code, match in enumerate(map(_UNORDERED_DATE.match, texts)) if match}
    if not matches:
        return texts
    first_codes: dict[DateFields, int] = {}
    for code, match in matches.items():
        first_codes.setdefault(match.groups(), code)
    orders = [date_order] if date_order else _infer_date_orders(list(first_codes))
    iso_dates = {date: _format_iso_date(date, orders[0]) for date in first_codes}
    for date, iso_date in iso_dates.items():
        if iso_date is None or any(_format_iso_date(date, order) != iso_date for order in orders[1:]):
            raise _create_date_order_error(column, first_codes[date], orders, is_ambiguous=iso_date is not None)
    for code, match in matches.items():
        texts[code] = f"{iso_dates[match.groups()]}{match.string[match.end() :]}"
    return texts


def _rewrite_gmt_offset(text: str) -> str:
    """Replace `GMT+0100` with `+01:00`. pandas reverses the sign after `GMT`, as POSIX does."""
    if "GMT" not in text and "UTC" not in text:
        return text
    return _GMT_OFFSET.sub(lambda match: f"{match[1]}{match[2]:0>2}:{match[3] or '00'}", text)


def _create_date_order_error(
    column: CategoricalColumn, code: int, orders: list[str], is_ambiguous: bool
) -> _DateOrderError:
    text = quote_value(column.texts[code])
    message: Message = f"the timestamp {text} is not a {orders[0]} date, which the column's dates must be"
    if is_ambiguous:
        fields = "day, month and year" if "year-first" in orders else "day and month"
        choices = join_messages(" or ", (t"{Parameter('dates', order)}" for order in orders))
        message = t"{fields} have an ambiguous order in the timestamp {text}; set it with {choices}"
    return _DateOrderError(message, row_index=int((column.codes == code).argmax()))


def _infer_date_orders(dates: Sequence[DateFields]) -> list[str]:
    """Return the field orders under which the most `dates` are valid."""
    iso_dates = {order: list(filter(None, (_format_iso_date(date, order) for date in dates))) for order in DATE_ORDERS}
    valid_count = max(map(len, iso_dates.values()))
    orders = [order for order in DATE_ORDERS if len(iso_dates[order]) == valid_count]
    # Most dd/mm/yy dates are also valid as yy/mm/dd, but their days then become dozens of years.
    if "year-first" in orders and _count_years(iso_dates["year-first"]) > max(12, _count_years(iso_dates[orders[0]])):
        orders.remove("year-first")
    return orders


def _count_years(iso_dates: Iterable[str]) -> int:
    return len({date[:4] for date in iso_dates})


def _format_iso_date(date: DateFields, order: str) -> str | None:
    """Return `date` as YYYY-MM-DD, or None if its month or day is out of range under `order`."""
    year, month, day = (date[index] for index in DATE_ORDERS[order])
    if len(year) == 1 or not (1 <= int(month) <= 12 and 1 <= int(day) <= 31):
        return None
    if len(year) == 2:
        year = f"{19 if year >= '69' else 20}{year}"  # The pivot year of strptime.
    return f"{year}-{month:0>2}-{day:0>2}"
