"""Worksheet selection, formulas and error cells."""

import io
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest

from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.reader import read_ratings
from support.samples import to_csv_text

HEADER = ["user", "item", "rating"]


def create_rows(user_count):
    return [
        HEADER,
        *([user, 10 + item, 1 + (user + item) % 5] for user in range(1, user_count + 1) for item in range(6)),
    ]


def save_workbook(sheets, hidden=(), replace=None):
    workbook = openpyxl.Workbook()
    buffer = io.BytesIO()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
    workbook.active = next(index for index, name in enumerate(sheets) if name not in hidden)
    workbook.save(buffer)
    with zipfile.ZipFile(buffer) as source, zipfile.ZipFile("w.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(*replace) if replace else source.read(name))


def get_read_note(cupcf, flags=""):
    return cupcf(f"evaluate --method popular --data w.xlsx {flags}").stderr


def test_hidden_sheets_and_sheets_of_notes_are_skipped(cupcf):
    save_workbook(
        {"Old": create_rows(4), "Notes": [["About"], ["Made by", "us"]], "Data": create_rows(7), "Blank": []},
        hidden=["Old"],
    )
    for flags in ("", "--sheet 2", "--sheet data"):
        assert "7 users" in (line := get_read_note(cupcf, flags))
        assert "the sheet 'Data'" in line
    assert "4 users" in get_read_note(cupcf, "--sheet Old")
    assert "'Old' (hidden), 'Notes', 'Data'" in cupcf.read_error("evaluate --data w.xlsx --sheet 4")
    save_workbook({"Old": create_rows(4), "Blank": []}, hidden=["Old"])
    assert "'Old' (hidden). Choose one with --sheet NAME" in cupcf.read_error("evaluate --data w.xlsx")


def test_workbook_with_several_tables_requires_a_sheet_for_each_file(cupcf):
    save_workbook({"2": [*create_rows(5), [5, 99, 1]], "Later": [HEADER, [1, 99, 4], [2, 99, 3]]})
    assert "'2', 'Later'. Choose one with --sheet NAME" in cupcf.read_error("evaluate --data w.xlsx")
    assert "--test-sheet NAME" in cupcf.read_error("evaluate --data w.xlsx --sheet 2 --test w.xlsx")
    assert "5 users, 7 items, 33 ratings" in get_read_note(cupcf, "--sheet 2 --test w.xlsx --test-sheet Later")
    Path("pairs.csv").write_text("user,item\n1,10\n")
    assert len(cupcf.read_frame("predict --data w.xlsx --sheet 2 --pairs pairs.csv")) == 1
    assert "is for Excel workbooks" in cupcf.read_error("evaluate --data pairs.csv --sheet 1")


def test_formulas_are_read_as_their_saved_values(cupcf):
    sheets = {"Data": [*create_rows(5), [6, 10, "=2+2"]]}
    save_workbook(sheets)
    assert "sheet 'Data', cell C32: this formula has no saved value" in cupcf.read_error("evaluate --data w.xlsx")
    with zipfile.ZipFile("w.xlsx") as archive:  # The markup of an empty value depends on the XML library.
        empty = re.search(rb"><f>2\+2</f>.*?(?=</c>)", archive.read("xl/worksheets/sheet1.xml"))[0]
    save_workbook(sheets, replace=(empty, b"><f>2+2</f><v>4</v>"))
    assert "31 ratings" in get_read_note(cupcf)
    save_workbook(sheets, replace=(empty, b' t="str"><f>""</f><v></v>'))
    assert "1 empty rating" in get_read_note(cupcf)


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!"])
def test_error_cells_are_rejected_with_their_location(cupcf, error):
    save_workbook({"Data": [*create_rows(5), [6, 10, error]]})
    assert f"line 32, column 3: the rating '{error}'" in cupcf.read_error("evaluate --data w.xlsx")
    save_workbook({"Data": [*create_rows(5), [5, error, 3]]})
    assert f"line 32, column 2: '{error}' is a formula error" in cupcf.read_error("evaluate --data w.xlsx")


@pytest.mark.parametrize("file", ["w.xlsx", "w.csv"])
def test_failed_lookup_is_a_missing_id(file):
    rows = [*create_rows(5), [5, "#N/A", 3]]
    save_workbook({"Data": rows})
    Path("w.csv").write_text(to_csv_text(rows[1:]))
    dataset, notes = read_ratings(file, ReadOptions())
    assert (len(dataset.item_ids), len(dataset)) == (6, 30)
    assert "1 row without a user or an item dropped" in notes
