"""Every layout is validated, and every suggestion gives the counts that it reports."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.inference_inputs import read_pairs
from cupcf_cli.data.readers.reader import read_ratings
from cupcf_cli.errors import DataError, Parameter
from support.samples import generate_rows, load_file

ROWS = [(user, 100 + item, int(rating)) for user, item, rating in sorted(generate_rows(36, 14, seed=4, density=0.45))]
HISTORIES = {user: [str(row[1]) for row in ROWS if row[0] == user] for user, _, _ in ROWS}
ITEMS = sorted({str(item) for _, item, _ in ROWS})
ALL_COUNTS = (len(HISTORIES), len(ITEMS), len(ROWS))
DENSE_MATRIX = np.random.RandomState(0).randint(1, 6, (12, 6)).astype(str).tolist()
NAMES = ["Ash", "Elm", "Fir", "Oak", "Yew", "Box"]


def format_rows(template, header="", rows=ROWS):
    lines = (
        template.format(
            number=number,
            user=user,
            item=item,
            rating=rating,
            clicked=rating % 2,
            timestamp=1_700_000_000 + 977 * number,
            date=f"2024-03-{number % 28 + 1:02}",
        )
        for number, (user, item, rating) in enumerate(rows, 1)
    )
    return header + "".join(f"{line}\n" for line in lines)


def join_rows(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def count_rows(rows):
    return len({row[0] for row in rows}), len({row[1] for row in rows}), len(rows)


def parse_counts(text):
    match = re.search(r"([0-9,]+) users?, ([0-9,]+) items?, ([0-9,]+) ", text)
    return tuple(int(number.replace(",", "")) for number in match.groups())


GUEST_ROWS = [(user if user > 9 else "NULL", item, rating) for user, item, rating in ROWS]
KNOWN_USER_COUNTS = count_rows([row for row in ROWS if row[0] > 9])
UNAMBIGUOUS_FILES = {
    "dates second": (format_rows("{user};{date};{item}"), "--implicit", ALL_COUNTS),
    "dates first": (format_rows("{date}\t{user}\t{item}\t{rating}"), "", ALL_COUNTS),
    "row counter": (format_rows("{number},{user},{item},{date}", "fila,quien,que,cuando\n"), "--implicit", ALL_COUNTS),
    "from R": (format_rows('"{number}" {user} {item} {rating}', '"V1" "V2" "V3"\n'), "", ALL_COUNTS),
    "guests": (
        format_rows("{user},{item},{rating}", "user,item,rating\n", GUEST_ROWS).replace("NULL", ""),
        "",
        KNOWN_USER_COUNTS,
    ),
    "footnote": (format_rows("{user},{item},{rating}", "user,item,rating\n") + "Source: our survey\n", "", ALL_COUNTS),
    "any name for times": (
        format_rows("{user},{item},{timestamp}", "user,item,seen\n"),
        "--split time --implicit",
        ALL_COUNTS,
    ),
    "count first": (
        join_rows(([len(items), *items] for items in HISTORIES.values()), "\t"),
        "--columns lists",
        ALL_COUNTS,
    ),
    "count second": (
        join_rows(([user, len(items), *items] for user, items in HISTORIES.items()), " "),
        "--columns lists",
        ALL_COUNTS,
    ),
    "bars": (
        "who;what\n" + join_rows(([user, "|".join(items)] for user, items in HISTORIES.items()), ";"),
        "--columns lists",
        ALL_COUNTS,
    ),
    "titles between bars": (
        join_rows([f"u{user}", "|".join(f"Film {item}" for item in items)] for user, items in HISTORIES.items()),
        "--columns lists",
        ALL_COUNTS,
    ),
    "binary matrix": (
        join_rows(
            [["who", *ITEMS], *([user, *(int(item in HISTORIES[user]) for item in ITEMS)] for user in HISTORIES)]
        ).replace(",1", ",i1", 14),
        "--implicit",
        ALL_COUNTS,
    ),
}
AMBIGUOUS_FILES = {
    "counter without header": (format_rows("{number},{user},{item}"), "--implicit", ALL_COUNTS),
    "a short counter": (
        format_rows("{number};{user};{item}", "nr;wer;was\n", ROWS[:24]),
        "--implicit",
        count_rows(ROWS[:24]),
    ),
    "Unix times second": (format_rows("{user} {timestamp} {item}"), "--implicit", ALL_COUNTS),
    "dates among many": (format_rows("{user},{date},{rating}.25,{clicked}.5,{item}"), "--implicit", ALL_COUNTS),
    "unknown users": (format_rows("{user},{item},{rating}", "user,item,rating\n", GUEST_ROWS), "", KNOWN_USER_COUNTS),
    "clicked": (
        format_rows("{user},{item},{clicked}", "user,item,bought\n"),
        "--implicit",
        count_rows([row for row in ROWS if row[2] % 2]),
    ),
    "baskets": (join_rows(HISTORIES.values()), "--columns lists", ALL_COUNTS),
    "table as lists": (format_rows("{user},{item},{rating}"), "--columns lists", ALL_COUNTS),
    "joined items": (
        "user,items\n" + join_rows([user, " ".join(items)] for user, items in HISTORIES.items()),
        "",
        ALL_COUNTS,
    ),
    "quoted lists": (
        "user,items\n" + join_rows([user, f'"[{", ".join(items)}]"'] for user, items in HISTORIES.items()),
        "",
        ALL_COUNTS,
    ),
    "items in rows": (
        join_rows([["Film", *NAMES], *([f"Tale {number}", *row] for number, row in enumerate(DENSE_MATRIX))]),
        "--columns matrix",
        (6, 12, 72),
    ),
    "no users": (join_rows([NAMES, *DENSE_MATRIX], ";"), "--columns matrix", (12, 6, 72)),
    "a code": (format_rows("{user},{item},{rating}") + "1,999,99\n", "", ALL_COUNTS),
}


@pytest.mark.parametrize("name", UNAMBIGUOUS_FILES)
def test_unambiguous_file_is_read_without_a_suggestion(cupcf, name):
    content, flags, expected = UNAMBIGUOUS_FILES[name]
    Path("r.csv").write_text(content)
    assert parse_counts(cupcf(f"split --data r.csv --out folds {flags}").stderr) == expected


@pytest.mark.parametrize("name", AMBIGUOUS_FILES)
def test_first_suggestion_is_correct_and_every_suggestion_works(cupcf, name):
    content, flags, expected = AMBIGUOUS_FILES[name]
    Path("r.csv").write_text(content)
    message = cupcf.read_error(f"split --data r.csv --out folds {flags}")
    suggestions = re.findall(r"^  (--.*): (.*)$", message, re.MULTILINE)
    assert suggestions, message
    assert parse_counts(suggestions[0][1]) == expected, message
    for suggestion, summary in suggestions:
        base_flags = "" if "--columns" in flags and "--columns" in suggestion else flags
        result = cupcf(f"split --data r.csv --out folds {base_flags}", *shlex.split(suggestion))
        assert parse_counts(result.stderr) == parse_counts(summary)


def test_explicit_roles_skip_the_id_checks():
    Path("r.csv").write_text(format_rows("{number},{user},{item}"))
    assert len(load_file("r.csv", ReadOptions(columns="user,item")).user_ids) == len(ROWS)


def test_suggestions_are_typed_parameters():
    Path("r.csv").write_text(format_rows("{user},{item},{rating}") + "1,998,NS\n1,999,-1\n")
    with pytest.raises(DataError) as error:
        read_ratings("r.csv", ReadOptions(unrated=("NS",)))
    assert error.value.parameters == (Parameter("unrated", ["NS", "-1"]), Parameter("scale", (-1, 5)))
    assert "\n  unrated=['NS', '-1']: " in str(error.value)


def test_suggestion_for_pairs_names_pairs_columns():
    Path("pairs.csv").write_text(format_rows("{user},{item},{item}", "user,item,item\n"))
    with pytest.raises(DataError) as error:
        read_pairs("pairs.csv", ReadOptions())
    assert (error.value.parameter, error.value.value) == ("pairs_columns", "user,item")
