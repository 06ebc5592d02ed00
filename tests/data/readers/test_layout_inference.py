"""Each common layout gives the correct rows, or an error whose suggestions work."""

import io
import json
import re
import shlex
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import io as scipy_io
from scipy import sparse

from cupcf_cli.cli.messages import format_with_flags
from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.inference_inputs import read_pairs, read_profile
from cupcf_cli.errors import DataError
from support.input_files import load_content, to_bytes
from support.samples import generate_rows, load_file, to_csv_text, to_dataframe, to_rows

ROWS = sorted(generate_rows(20, 8, seed=2, density=0.6))
FRAME = to_dataframe(ROWS)
MATRIX = FRAME.pivot_table(index="user", columns="item", values="rating").astype("Int64")
LABELED_MATRIX = MATRIX.rename(index="Rater {}".format, columns="Film {}".format).rename_axis(
    index="Name", columns=None
)
UNRATED_PAIRS = [(user, item) for user in MATRIX.index for item in MATRIX if pd.isna(MATRIX[item][user])]
SIZES = f"20 users, 8 items, {len(ROWS)}"


def to_numeric_rows(dataset):
    """Return the sorted rows with only the number in each id, so that `Film 3` and `3` compare equal."""
    search_number = re.compile("[0-9]+").search
    rows = to_rows(dataset)
    return sorted((int(search_number(user)[0]), int(search_number(item)[0]), rating) for user, item, rating in rows)


def to_xlsx(frame, **options):
    buffer = io.BytesIO()
    frame.to_excel(buffer, **options)
    return buffer.getvalue()


def create_matrix_market():
    buffer = io.BytesIO()
    scipy_io.mmwrite(buffer, sparse.coo_matrix((FRAME.rating, (FRAME.user - 1, FRAME.item - 1))))
    return buffer.getvalue()


def create_json_lines(names):
    records = (
        dict(zip(names, [f"A{user}", f"B{item}", rating, 'Fine, "thanks"\n'], strict=True))
        for user, item, rating in ROWS
    )
    return "".join(json.dumps(record) + "\n" for record in records)


HEADERLESS_CSV = FRAME.to_csv(index=False, header=False)
UNAMBIGUOUS_FILES = {
    "numbered header.csv": FRAME.set_axis(range(3), axis=1).to_csv(index=False),
    "numbered header and rows.csv": FRAME.set_axis(range(3), axis=1).to_csv(),
    "items in rows.csv": LABELED_MATRIX.T.rename_axis(index="Movie").to_csv(),
    "users in rows.csv": LABELED_MATRIX.to_csv(),
    "note under no name.csv": "UserId,ProductId,Rating,\n"
    + HEADERLESS_CSV.replace("\n", ",\n").replace(",\n", ",see me\n", 1),
    "sub-ratings.csv": FRAME.set_axis(["userID", "placeID", "rating"], axis=1)
    .assign(food_rating=1, service_rating=2)
    .to_csv(index=False),
    "spacer.csv": to_csv_text(ROWS).replace(",", ",,"),
    "nan.csv": to_csv_text([*ROWS, (*UNRATED_PAIRS[0], "NaN")]),
    "counts above.dat": f"20\n{len(ROWS)}\n" + HEADERLESS_CSV.replace(",", "\t"),
    "sizes above.txt": f"20 8 {len(ROWS)}\n" + HEADERLESS_CSV.replace(",", " "),
    "matrix.mtx": create_matrix_market(),
    "amazon.jsonl": create_json_lines(["reviewerID", "asin", "overall", "reviewText"]),
    "yelp.json": create_json_lines(["user_id", "business_id", "stars", "text"]),
    "json.txt": create_json_lines(["user", "item", "rating", "text"]),
    "table.xlsx": to_xlsx(FRAME, index=False),
    "survey.xlsx": to_xlsx(LABELED_MATRIX, startrow=2),
}


@pytest.mark.parametrize("name", UNAMBIGUOUS_FILES)
def test_unambiguous_file_needs_no_options(name):
    assert to_numeric_rows(load_content(UNAMBIGUOUS_FILES[name], name)) == ROWS


def create_csv_with_code(code):
    return to_csv_text([*ROWS, *((*pair, code) for pair in UNRATED_PAIRS)])


def prepend_column(name, values):
    return pd.concat([pd.Series(values, LABELED_MATRIX.index, name=name), LABELED_MATRIX], axis=1)


AMBIGUOUS_FILES = {
    "--skip-column Age": prepend_column("Age", range(19, 39)).to_csv(),
    "--skip-column Seen": prepend_column("Seen", LABELED_MATRIX.count(axis=1)).to_csv(),
    "--unrated -1": create_csv_with_code(-1),
    "--unrated 0": create_csv_with_code(0),
    "--unrated 99": create_csv_with_code(99),
    "--unrated 'Not seen'": LABELED_MATRIX.to_csv(na_rep="Not seen"),
    "--columns matrix --skip-column Timestamp": LABELED_MATRIX.reset_index()
    .set_axis(pd.Index([f"2/9/2025 18:{minute:02}:00" for minute in range(20)], name="Timestamp"))
    .to_csv(),
}


@pytest.mark.parametrize("flags", AMBIGUOUS_FILES)
def test_ambiguous_file_is_rejected_with_flags_that_work(cupcf, flags):
    Path("r.csv").write_text(AMBIGUOUS_FILES[flags])
    message = cupcf.read_error("evaluate --data r.csv")
    assert all(f"--{flag.strip()}" in message for flag in flags.split("--")[1:])
    assert f"{SIZES} ratings, scale 1 to 5" in cupcf("evaluate --data r.csv", *shlex.split(flags)).stderr


def test_suggestion_combines_the_flags_for_counts_and_an_unrated_code(cupcf):
    pd.concat([MATRIX.count(axis=1), MATRIX], axis=1).to_csv("r.csv", header=False, index=False, na_rep="99")
    flags = "--columns bare-matrix --unrated 99 --skip-column 1"
    assert f"{flags}: {SIZES} rows" in cupcf.read_error("evaluate --data r.csv")
    assert SIZES in cupcf(f"evaluate --data r.csv {flags}").stderr


def test_declared_scale_confirms_a_suspicious_value(cupcf):
    Path("r.csv").write_text(create_csv_with_code(0))
    assert "160 ratings, scale 0 to 5" in cupcf("evaluate --data r.csv --scale 0 5").stderr
    assert len(load_content(to_csv_text([*ROWS, (*UNRATED_PAIRS[0], 0)]))) == len(ROWS) + 1
    assert not load_content(to_csv_text([(user, item, int(rating > 3)) for user, item, rating in ROWS])).implicit


IMPLICIT_FILES = {
    "pairs": FRAME[["user", "item"]].to_csv(index=False, header=["user_id", "book_id"]),
    "bare pairs": FRAME[["user", "item"]].to_csv(index=False, header=False),
    "year": FRAME.assign(rating=FRAME.rating + 2015).to_csv(index=False, header=["user_id", "item_id", "year"]),
    "all equal": FRAME.assign(rating=5).to_csv(index=False),
    "events": "timestamp,visitorid,event,itemid,transactionid\n"
    + "".join(f"{1_500_000_000_000 + index},{user},view,{item},\n" for index, (user, item, _) in enumerate(ROWS * 3)),
}


@pytest.mark.parametrize("name", IMPLICIT_FILES)
def test_files_without_ratings_are_implicit(name):
    dataset = load_content(IMPLICIT_FILES[name])
    revisit_count = 3 if name == "events" else 1
    assert dataset.implicit
    assert to_numeric_rows(dataset) == [(user, item, 1) for user, item, _ in ROWS for _ in range(revisit_count)]


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (
            "".join(f"{user} {' '.join(map(str, group.item))}\n" for user, group in FRAME.groupby("user")),
            "--columns lists",
        ),
        (
            "userID\tartistID\tweight\n"
            + "".join(f"{user}\t{item}\t{user * item**rating}\n" for user, item, rating in ROWS),
            "--implicit",
        ),
    ],
    ids=["lists", "plays"],
)
def test_lists_and_play_counts_require_a_flag(cupcf, content, flags):
    Path("r.txt").write_text(content)
    assert flags in cupcf.read_error("evaluate --data r.txt --method popular")
    assert f"{SIZES} interactions" in cupcf(f"evaluate --data r.txt --method popular {flags}").stderr


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("r.mat", b"MATLAB 5.0 MAT-file", "MATLAB"),
        ("r.xls", b"\xd0\xcf\x11\xe0", "old Excel"),
        ("r.txt", "101:\n2,5,2004-03-02\n3,5,2004-03-03\n", "Netflix"),
        ("r.jsonl", '{"user": 1, "item": 2\n', "line 2, column 1: invalid JSON"),
        ("r.xlsx", "user,item,rating\n", "cannot be read as an Excel workbook"),
        (
            "r.csv",
            "Date,Name,Year,Rating\n" + "".join(f"2023-01-0{n},Film {n},199{n},4\n" for n in range(1, 9)),
            "one user",
        ),
    ],
)
def test_unsupported_or_invalid_file_is_rejected_with_its_cause(name, content, cause):
    with pytest.raises(DataError, match=cause):
        load_content(content, name)


def test_note_reports_an_assumed_column_order(cupcf):
    Path("r.csv").write_text(HEADERLESS_CSV)
    assert "the order user, item, rating was assumed" in cupcf("evaluate --data r.csv").stderr


def test_columns_option_maps_the_title(cupcf):
    FRAME.assign(label=FRAME.item.map("Lamp {}".format)).to_csv("r.csv", index=False)
    recommendations = cupcf.read_frame("predict --data r.csv --columns title=label --top 2")
    assert recommendations.title.tolist() == [f"Lamp {item}" for item in recommendations.item]


def test_test_file_with_reformatted_ids_is_rejected(cupcf):
    FRAME[::2].to_csv("train.csv", index=False)
    FRAME[1::2].astype(float).to_csv("test.csv", index=False)
    assert "formatted differently" in cupcf.read_error("evaluate --data train.csv --test test.csv")
    assert "formatted differently" in cupcf.read_error("predict --data train.csv --pairs test.csv")


def test_suggestions_name_the_columns_flag_of_each_file(cupcf):
    FRAME[::2].to_csv("r.csv", index=False)
    expected = cupcf.read_frame("predict --data r.csv --pairs r.csv")
    for indexed in (FRAME[::2].set_axis(range(3), axis=1).to_csv(), FRAME[::2].to_csv(index_label="Id")):
        Path("pairs.csv").write_text(indexed)
        assert cupcf.read_frame("predict --data r.csv --pairs pairs.csv").equals(expected)
    FRAME[::2].assign(other=1).to_csv("pairs.csv", index=False, header=["user", "item", "x", "item"])
    assert "--pairs-columns" in cupcf.read_error("predict --data r.csv --pairs pairs.csv")
    assert cupcf.read_frame("predict --data r.csv --pairs pairs.csv --pairs-columns user,item").equals(expected)

    FRAME[1::2].to_csv("clean.csv", index=False)
    FRAME[1::2].assign(other=2).iloc[:, [0, 1, 3, 2]].to_csv("test.csv", index=False, header=False)
    assert "--test-columns user,item,-,rating" in cupcf.read_error("evaluate --data r.csv --test test.csv")
    actual = cupcf.read_frame("evaluate --data r.csv --test test.csv --test-columns user,item,-,rating")
    assert actual.equals(cupcf.read_frame("evaluate --data r.csv --test clean.csv"))

    Path("clean.csv").write_text("item,rating\n1,5\n2,1\n")
    Path("me.csv").write_text("1,3,5\n2,4,1\n")
    assert "--ratings-columns item,-,rating" in cupcf.read_error("predict --data r.csv --ratings me.csv --top 3")
    actual = cupcf.read_frame("predict --data r.csv --ratings me.csv --top 3 --ratings-columns item,-,rating")
    assert actual.equals(cupcf.read_frame("predict --data r.csv --ratings clean.csv --top 3"))


DAYS = [datetime(2023, 11, 2) + timedelta(days=index * 37 % 200) for index in range(len(ROWS))]


@pytest.mark.parametrize(
    "date_format",
    [
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%m/%d/%y",
        "%Y/%m/%d",
        "%d %b %Y",
        "%B %d, %Y",
        "%m %d, %Y",
        "%d-%b-%y",
        "%m/%d/%Y %I:%M %p",
        "%a %b %d %H:%M:%S +0000 %Y",
    ],
)
def test_date_formats_match_iso_dates(date_format):
    def read_timestamps(pattern):
        frame = FRAME.assign(date=[day.strftime(pattern) for day in DAYS])
        return load_content(frame.to_csv(index=False)).timestamps.tolist()

    assert read_timestamps(date_format) == read_timestamps("%Y-%m-%d")


def test_ambiguous_day_and_month_require_the_dates_option(cupcf):
    days = [datetime(2024, 1 + index % 12, 1 + index % 7) for index in range(len(ROWS))]
    FRAME.assign(date=days).to_csv("iso.csv", index=False)
    FRAME.assign(date=days).to_csv("r.csv", index=False, date_format="%d/%m/%Y")
    assert "--dates day-first" in cupcf.read_error("evaluate --data r.csv --split time")
    actual = cupcf.read_frame("evaluate --data r.csv --split time --dates day-first")
    assert actual.equals(cupcf.read_frame("evaluate --data iso.csv --split time"))


@given(data=st.data())
def test_explicit_roles_read_any_column_order(data):
    cells = {"user": FRAME.user, "item": FRAME.item, "rating": FRAME.rating, "-": FRAME.user * 7, "_": "x y"}
    order = data.draw(st.permutations(list(cells)))
    header = data.draw(st.sampled_from([False, ["a", "b", "c", "d", "e"], ["rating", "user", "id", "item", "age"]]))
    content = pd.DataFrame(cells)[order].to_csv(index=False, header=header, sep=data.draw(st.sampled_from(",;\t")))
    assert to_numeric_rows(load_content(content, columns=",".join(order))) == ROWS


SAMPLE_FILES = [
    *UNAMBIGUOUS_FILES.items(),
    *(("r.csv", content) for content in (*AMBIGUOUS_FILES.values(), *IMPLICIT_FILES.values())),
]
FUZZ_TOKENS = [
    "",
    '"',
    ",",
    ";",
    "\t",
    " ",
    "::",
    "\n",
    "\r",
    "\0",
    "\ufeff",
    "-",
    "1e999",
    "nan",
    "é",
    "{",
    "[",
    "%",
    "#",
]


@settings(max_examples=400)
@given(sample=st.sampled_from(SAMPLE_FILES), data=st.data())
def test_corrupted_file_gives_a_result_or_a_one_line_error(sample, data):
    name, content = sample
    content = bytearray(to_bytes(content))
    for _ in range(data.draw(st.integers(1, 4))):
        start = data.draw(st.integers(0, 60) | st.integers(0, len(content)))
        end = start + data.draw(st.sampled_from([0, 1, 5, 10**6]))
        content[start:end] = data.draw(st.sampled_from(FUZZ_TOKENS)).encode()
    columns = data.draw(st.sampled_from([None, None, "matrix", "items-matrix", "bare-matrix", "lists", "item,-,user"]))
    Path(name).write_bytes(content)
    for reader in (read_pairs, read_profile, load_file):
        try:
            result = reader(name, ReadOptions(columns=columns))
        except DataError as error:
            assert "\n" not in format_with_flags(error.message).replace("\n  --", "")  # noqa: PT017 - either outcome is valid
        else:
            assert np.isfinite(result.ratings).all() if reader is load_file else len(result[0]) == len(result[1])
