"""Every dialect of delimited text gives the same rows, or an error that locates the cause."""

import csv
import gzip
import io
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cupcf_cli.cli.messages import format_with_flags
from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers import csv_parser
from cupcf_cli.data.readers.inference_inputs import read_pairs
from cupcf_cli.errors import DataError
from support.input_files import SMALL_CSV, SMALL_ROWS, load_content, read_rows
from support.samples import ROWS_STRATEGY, to_rows

HEADERS = [
    None,
    ("user", "item", "rating", "timestamp"),
    ("userId", "movieId", "Rating", "Date"),
    ("USER_ID", "ISBN", "stars", "time"),
]


@settings(max_examples=300)
@given(rows=ROWS_STRATEGY, data=st.data())
def test_any_csv_dialect_round_trips(rows, data):
    def draw_choice(*choices):
        return data.draw(st.sampled_from(choices))

    delimiter = draw_choice(",", "\t", ";", " ", "::")
    header = draw_choice(*HEADERS)
    newline = draw_choice("\n", "\r\n", "\r")
    user_format, item_format = (draw_choice("{}", "00{}", "u{}", "é {}") for _ in range(2))
    expected = [(user_format.format(user), item_format.format(item), float(rating)) for user, item, rating in rows]
    decimal_mark = "." if delimiter == "," else draw_choice(".", ",")
    format_time = draw_choice(None, str, lambda seconds: datetime.fromtimestamp(seconds, UTC).isoformat())
    column_order = list(range(4 if format_time else 3))
    table = [
        (user, item, str(rating).replace(".", decimal_mark), format_time and format_time(10**9 + index))
        for index, (user, item, rating) in enumerate(expected)
    ]
    if header:
        table = [(*header, "note"), *((*row, draw_choice("fine", 'a "b", c; d')) for row in table)]
        column_order = data.draw(st.permutations(column_order + draw_choice([], [4])))
    buffer = io.StringIO()
    quoting = draw_choice(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)
    writer = csv.writer(buffer, delimiter=delimiter.replace("::", "\x1f"), quoting=quoting, lineterminator="\n")
    writer.writerows([row[index] for index in column_order] for row in table)
    lines = [line + draw_choice("", delimiter) for line in buffer.getvalue().replace("\x1f", "::").splitlines()]
    lines.insert(data.draw(st.integers(0, len(lines))), draw_choice("", delimiter * 2))
    title_lines = draw_choice([], ["My ratings"], ["Export", ""])
    text = draw_choice("", "\ufeff") + newline.join([*title_lines, *lines]) + draw_choice("", newline)
    dataset = load_content(draw_choice(bytes, gzip.compress)(text.encode()))
    assert to_rows(dataset) == expected
    assert not format_time or dataset.timestamps.tolist() == [10**9 + index for index in range(len(rows))]


@pytest.mark.parametrize(
    "content",
    [
        "sep=;\nuser;item;rating\n1;10;4\n1;11;2,5\n2;10;0\n3;11;5\n",
        "Ratings of 2024,,\nExported by me, today\n,,\nuser,item,rating\n" + SMALL_CSV,
        "# user, item, rating as exported\n" + SMALL_CSV,
        "Benutzer,Werk,Note\n" + SMALL_CSV,
        "V1,V2,V3\n" + SMALL_CSV,
        " 1 , 10 , 4 \n 1 , 11 , 2.5\n2,10,0\n3,11,5e0",
        "  1   10  4\n  1   11  2.5\n  2   10  0\n  3   11  5\n",
        ",user,item,rating\n0,1,10,4\n1,1,11,2.5\n2,2,10,-0\n3,3,11,5\n",
        '"user" "item" "rating"\n"1" 1 10 4\n"2" 1 11 2.5\n"3" 2 10 0\n"4" 3 11 5\n',
        'user,item,rating,review\n1,10,4,"two\nlines"\n1,11,2.5,\n2,10,0\n3,11,5,a|b|c\n',
        "user,10,11\n1,4,2.5\n2,0,\n3,?,5\n",
        "\t10\t11\n1\t4\t2,5\n2\t0\tNaN\n3\t\t5\n",
    ],
)
def test_titles_padding_and_index_columns_are_ignored(content):
    assert to_rows(load_content(content)) == SMALL_ROWS


@pytest.mark.parametrize("header", ["", "user\titem\n"])
@pytest.mark.parametrize("title", ["Red Bridge {}", "Good, Bad, Ugly {}", "a; b; c{}", "x::y::z {}"])
def test_tab_takes_precedence_over_other_separators(header, title):
    pairs = [(f"v{index % 4}", title.format(index % 5)) for index in range(10)]
    Path("pairs.tsv").write_text(header + "".join(f"{user}\t{item}\n" for user, item in pairs))
    assert read_rows("pairs.tsv") == [(*pair, 1) for pair in pairs]
    assert list(zip(*read_pairs("pairs.tsv", ReadOptions())[:2], strict=True)) == pairs


@pytest.mark.parametrize("line", ["{},\t{},\t{}\n", "{},{},{}\t\n", "{}\t{} {}\n"])
def test_tab_as_padding_is_not_the_separator(line):
    Path("padded.txt").write_text(line.format(1, 10, 4) + line.format(2, 11, 2.5))
    assert read_rows("padded.txt") == [("1", "10", 4), ("2", "11", 2.5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("user,item,rating\n", "no rows"),
        ("just_some_words\n", "2 columns"),
        ("Title\n\nuser,item,rating\n1,1,3\n\n1,2,good\n", "line 6, column 3: the rating 'good'"),
        ('user,item,rating,note\n1,1,3,"a\nb"\n1,2,inf,c\n', "line 4, column 3: the rating 'inf'"),
        ("1,1,oops\n" + SMALL_CSV, "line 1, column 3: the rating 'oops'"),
        (SMALL_CSV + "4,10,1e999\n", "'1e999' is not a finite"),
        (SMALL_CSV + "4,10,99\n", "line 5, column 3: the rating '99' is far from all others"),
        (SMALL_CSV + "Total,10,11.5\n", "totals row"),
        (SMALL_CSV + "4,10,3,5\n", "line 5, column 4"),
        ("user,item,rating\n1,10,4\n" + "".join(f"{n},1,2\n" for n in range(300)) + "2,3,3,5\n", "line 303, column 4"),
        ("user,item,rating\n1,10,4,5\n2,10,3,5\n", "decimal comma"),
        (SMALL_CSV + '4,"10,3\n5,10,3\n', "line 5: a quotation mark"),
        ('user,item,rating,note\n1,1,3,"so\n1,2,4,x\n2,1,5,"so" good\n2,2,1,y\n', "line 2: a quotation mark"),
        ("1;1;2.5\n1;2;1,234\n", "thousands"),
        ("1,10,881250949,3\n2,10,881250950,4\n", "--columns"),
        ("1,10,881250949\n2,10,881250950\n", "looks like a timestamp"),
        ("1,2,3,4,5\n5,4,3,2,1\n", "--columns bare-matrix"),
        ("1,2,3\n1,2,4\n1,2,5\n2,2,1\n2,2,3\n", "repeat a"),
        ("user,i1,i2,Total\n1,4,,4\n2,,3,3\n", "no totals"),
        ("user,i1,i2,i3\n1,4,0,0\n2,0,3,0\n", "--unrated 0"),
        ("user,item,rating,rating\n1,1,2,3\n", "could be the rating"),
        ("user,item,rating,date\n1,1,3,01/02/2024\n1,1,4,02/01/2024\n", "line 2, column 4: day and month"),
        ("1,1,3\n2,caf\xe9,4\n".encode("latin-1"), "line 2: this is not utf-8 text. Name its encoding with --encoding"),
        (SMALL_CSV.encode("utf-16-le"), "--encoding"),
        (b"PK\x05\x06" + bytes(4) + b"\x01\x00\x01\x00\x34" + bytes(9), "zip archive"),
        (gzip.compress(SMALL_CSV.encode())[:-9], "cannot be unpacked"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_error_names_the_file_and_the_cause(content, message):
    with pytest.raises(DataError) as error:
        load_content(content)
    assert message in format_with_flags(error.value.message)
    assert "ratings.txt" in str(error.value)


def test_chunks_are_concatenated_without_changing_ids(monkeypatch):
    monkeypatch.setattr(csv_parser, "CHUNK_SIZE", 1)
    assert to_rows(load_content("\n1,10,4,200\n1,11,2.5,300\n\n\n2,10,0,400\n3,11,5,500\n")) == SMALL_ROWS
    assert load_content("7::1::4\n07::1::3\n7.0::1::2\n7::2::0.1\na:b::2::5\n+7::2::5\n").user_ids == [
        "+7",
        "07",
        "7",
        "7.0",
        "a:b",
    ]
    with pytest.raises(DataError, match="line 301, column 4"):
        load_content("".join(f"{user},1,{user % 5}\n" for user in range(300)) + "2,3,3,5\n")
