"""Timestamps become seconds in true order, or an error names the cause."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.reader import read_ratings
from cupcf_cli.errors import DataError, Parameter, format_message

DAYS = [datetime(2021, 1, 3, tzinfo=UTC) + timedelta(days=index * 37 % 900) for index in range(120)]
SECONDS = [int(day.timestamp()) for day in DAYS]


def write_log(timestamps):
    rows = [(f"u{index % 7}", f"i{index // 7}", 1 + index % 5, cell) for index, cell in enumerate(timestamps)]
    pd.DataFrame(rows, columns=["user", "item", "rating", "timestamp"]).to_csv("log.csv", index=False)


def read_log(timestamps, **options):
    write_log(timestamps)
    return read_ratings("log.csv", ReadOptions(**options))[0]


@pytest.mark.parametrize("units", [[10**3], [10**6], [10**9], [1, 1, 1, 10**3], [1, 10**3, 10**6, 10**9]])
def test_unix_times_in_any_unit_become_seconds(units):
    timestamps = [seconds * units[index % len(units)] for index, seconds in enumerate(SECONDS)]
    assert read_log(timestamps).timestamps.tolist() == SECONDS


@pytest.mark.parametrize(
    "date_format", ["%d%m%Y", "%m%d%Y", "%Y%m%d", "%d%m%y", "%Y%m%d%H%M%S", "%d%m%Y%H%M", "%d/%m/%y", "%d.%m.%y %H:%M"]
)
def test_numeric_dates_become_seconds(date_format):
    cells = [day.strftime(date_format) for day in DAYS]
    assert read_log(cells).timestamps.tolist() == SECONDS
    assert read_log([cell.lstrip("0") for cell in cells]).timestamps.tolist() == SECONDS


@pytest.mark.parametrize(
    "numbers",
    [
        range(120),
        range(10101, 10199),
        range(0, 10**12, 10**9 + 7),
        [200001 + 100 * (n // 12) + n % 12 for n in range(120)],
        [int(day.strftime("%y%m%d")) for day in DAYS],
    ],
)
def test_numbers_that_sort_by_time_are_unchanged(numbers):
    assert read_log(numbers).timestamps.tolist() == list(numbers)


@pytest.mark.parametrize(
    ("text", "utc_time"),
    [
        ("Fri Mar 01 10:00:00 GMT+0100 2024", "09:00"),
        ("Fri Mar 01 2024 10:00:00 GMT-0500 (Eastern Standard Time)", "15:00"),
        ("2024-03-01 10:00:00 UTC+5:30", "04:30"),
        ("2024/03/01 10:00:00 AM GMT+2", "08:00"),
        ("2024-03-01 10:00:00 UTC", "10:00"),
        ("2024-03-01T10:00:00+01:00", "09:00"),
    ],
)
def test_utc_offset_is_subtracted(text, utc_time):
    assert read_log([text] * 8).timestamps[0] == pd.Timestamp(f"2024-03-01 {utc_time}", tz="UTC").timestamp()


def test_two_digit_year_that_may_come_first_requires_date_order():
    cells = [day.strftime("%y/%m/%d") for day in DAYS]
    dataset = read_log(cells)
    assert dataset.timestamps is None
    expected = (Parameter("dates", "day-first"), Parameter("dates", "year-first"))
    assert DataError(dataset.timestamp_error).parameters == expected
    assert read_log(cells, dates="year-first").timestamps.tolist() == SECONDS


def test_inconsistent_date_order_names_the_line():
    message = read_log(["25/01/2024"] * 3 + ["26/01/2024", "01/27/2024"] + ["25/01/2024"] * 3).timestamp_error
    assert "line 6, column 4: the timestamp '01/27/2024' is not a day-first date" in format_message(message)


@pytest.mark.parametrize(
    ("timestamps", "cut"),
    [
        ([1000 * seconds for seconds in SECONDS], "2022-08-01"),
        ([1000 * seconds for seconds in SECONDS], "1659312000000"),
        ([1000 * seconds for seconds in SECONDS], "1659312000"),
        ([day.strftime("%Y%m%d") for day in DAYS], "20220801"),
        ([day.strftime("%Y%m%d") for day in DAYS], "2022-08-01"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_cut_is_a_date_or_a_number_in_the_unit_of_the_file(cupcf, timestamps, cut):
    write_log(timestamps)
    sizes = cupcf.read_frame(f"split --data log.csv --cut {cut} --unknown-users --out folds")
    assert sizes.test[0] == (np.array(SECONDS) >= 1659312000).sum()


def test_time_split_title_says_that_it_counts_distinct_pairs(cupcf):
    rows = [f"u{index % 6},i{index % 11},{index + 1}" for index in range(60)]
    Path("log.csv").write_text("\n".join(["user,item,timestamp", *rows, *(f"u0,i0,{n}" for n in range(61, 76))]))
    output = cupcf("evaluate --data log.csv --holdout 0.4 --method popular").stdout
    assert "the latest 25% of distinct user-item pairs held out" in " ".join(output.split())
