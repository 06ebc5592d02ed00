"""Read options, notes and the rows of a test file."""

from pathlib import Path

import numpy as np
import pytest

from cupcf_cli.data.dataset import FileRole
from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.reader import read_ratings
from cupcf_cli.splitting.leave_one_out import LeaveOneOutSplitter
from support.input_files import BOOK_FRAME, SMALL_CSV, SMALL_ROWS, load_content
from support.samples import load_file, prepare_fold, to_rows


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("4,x,10,1\n2.5,x,11,1\n0,x,10,2\n5,x,11,3\n", "rating,-,item,user"),
        ("a,b,c,d\n7,1,10,4\n7,1,11,2.5\n7,2,10,0\n7,3,11,5\n", "b,c,d"),
        ("a,b,c,d\n7,1,10,4\n7,1,11,2.5\n7,2,10,0\n7,3,11,5\n", "rating=d,user=2,item=C"),
        ("0,10,11\n1,4,2.5\n2,0,\n3,,5\n", "matrix"),
    ],
)
def test_columns_option_resolves_an_ambiguous_layout(content, columns):
    assert to_rows(load_content(content, columns=columns)) == SMALL_ROWS


def test_bare_matrix_has_numbered_ids():
    assert to_rows(load_content("?,5,4\n1,?,?\n", columns="bare-matrix")) == [
        ("1", "2", 5),
        ("1", "3", 4),
        ("2", "1", 1),
    ]


def test_rating_outside_the_declared_scale_is_rejected(cupcf):
    Path("r.csv").write_text(SMALL_CSV)
    assert "r.csv, line 3, column 3: the rating '0' is outside" in cupcf.read_error("evaluate --data r.csv --scale 1 5")


def test_notes_count_dropped_rows(cupcf):
    Path("r.csv").write_text(
        "Title\nuser,item,rating,date\n1,1,5,2024-03-01\n1,1,2,2024-01-01\n1,2,,\n2,1,1,2024-01-01\n"
    )
    assert cupcf("similarity --data r.csv").stderr == (
        "Read r.csv: 2 users, 1 item, 2 ratings, scale 1 to 5 (observed); 1 empty rating dropped; "
        "1 title line skipped; 1 repeated pair dropped (1 in conflict; kept the latest); "
        "next-item methods still see 1 revisit.\n"
    )
    assert to_rows(load_content("1,1,5,2824-05-05\n2,1,1,2024-01-01\n"))[0] == ("1", "1", 5)
    assert to_rows(load_content("1,1,5\n2,1,1\n1,1,2\n")) == [("2", "1", 1), ("1", "1", 2)]


def test_pair_in_both_files_is_only_a_test_row():
    Path("train.csv").write_text(SMALL_CSV)
    Path("test.csv").write_text("1,10,3\n9,10,2\n")
    dataset = load_file("train.csv", ReadOptions(), "test.csv")
    assert (to_rows(dataset), dataset.test_file_mask.sum()) == ([*SMALL_ROWS[1:], ("1", "10", 3), ("9", "10", 2)], 2)


def test_notes_count_the_dropped_rows_of_each_file():
    Path("r.csv").write_text(f"Title\nuser,item,rating\n{SMALL_CSV}3,10,\n")
    _, notes = read_ratings("r.csv", ReadOptions(), {FileRole.TEST: "r.csv"})
    assert notes == ["1 empty rating dropped", "1 title line skipped", "1 empty rating dropped"]


def test_ordered_option_orders_only_each_users_rows(cupcf):
    Path("r.csv").write_text("a,z,1\nb,x,2\na,x,3\nb,z,4\na,y,5\n")
    for seed in range(4):
        dataset = load_file("r.csv", ReadOptions(ordered=True))
        test_rows = np.sort(prepare_fold(dataset, LeaveOneOutSplitter(seed=seed)).test.row_numbers)
        assert to_rows(dataset.select_rows(test_rows)) == [("b", "z", 4), ("a", "y", 5)]
    assert dataset.global_timestamps is None
    assert "only each user's own rows" in cupcf.read_error("evaluate --data r.csv --ordered --split time")


@pytest.mark.parametrize("columns", [None, "item,user,rating,timestamp"])
def test_note_shows_the_first_record_unless_the_header_names_the_columns(columns):
    Path("input.csv").write_text("a,b,4,1000000000\nb,a,2,1000000001\n")
    user, item = "ba" if columns else "ab"
    expected = f"first record: user '{user}', item '{item}', rating 4, timestamp 2001-09-09 01:46:40"
    assert expected in read_ratings("input.csv", ReadOptions(columns=columns))[1]
    assert not any("first record" in note for note in read_ratings(BOOK_FRAME, ReadOptions())[1])
