"""Ids keep their exact text in every format."""

import json
import unicodedata
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.inference_inputs import read_pairs, read_profile
from cupcf_cli.data.readers.output_file import read_output_file
from cupcf_cli.errors import DataError
from cupcf_cli.text.escaping import escape_csv_formula
from support.input_files import load_content, read_rows
from support.samples import to_rows

LONG_IDS = [1234567890123456700 + index % 4 for index in range(12)]


def test_ids_are_text():
    assert load_content("10.0,1,1\n9.0,1,2\n").user_ids == ["9.0", "10.0"]
    assert load_content("007,NA,1\n7,null,2\n10,NA,3\n").user_ids == ["007", "7", "10"]
    assert load_content("9,NA,1\n10,null,2\nx,NA,3\n").user_ids == ["10", "9", "x"]
    assert to_rows(load_content("1,café,1\n2,NA,2\n".encode("cp1252"), encoding="cp1252")) == [
        ("1", "café", 1),
        ("2", "NA", 2),
    ]


def test_ids_are_normalized_to_nfc():
    assert load_content(f"1,Café,1\n2,{unicodedata.normalize('NFD', 'Café')},2\n").item_ids == ["Café"]


def test_null_does_not_round_long_ids():
    table = pa.table({"user": [*LONG_IDS, None], "item": [index // 4 for index in range(13)]})
    parquet.write_table(table, "log.parquet")
    Path("log.jsonl").write_text("\n".join(map(json.dumps, table.to_pylist())))
    for source in ("log.parquet", "log.jsonl", table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert [row[0] for row in read_rows(source)] == list(map(str, LONG_IDS))


def test_ids_that_were_already_rounded_are_rejected():
    frame = pd.DataFrame({"user": [*LONG_IDS, None], "item": range(13)})
    frame.to_csv("log.csv", index=False)
    frame.to_excel("log.xlsx", index=False)
    for source in (frame, "log.csv", "log.xlsx"):
        with pytest.raises(DataError, match="rounded to a floating-point number"):
            read_rows(source)


def test_every_reader_removes_the_formula_escape():
    ids = ["=2*1", "@A1", "+x", "-7", "'=a", "'Tis", "it's"]
    cells = list(map(escape_csv_formula, ids))
    pd.DataFrame({"user": cells, "item": cells, "prediction": 1}).to_csv("output.csv", index=False)
    Path("profile.csv").write_text("\n".join(["item", *cells]))
    Path("lists.txt").write_text(f"a {' '.join(cells)}\n")
    Path("matrix.csv").write_text(f"user,{','.join(cells)}\na{',1' * len(cells)}\n")
    output = read_output_file(Path("output.csv"), "utf-8", None)
    assert [row[:2] for row in read_rows("output.csv")] == list(zip(ids, ids, strict=True))
    assert read_pairs("output.csv", ReadOptions())[:2] == (ids, ids)
    assert read_profile("profile.csv", ReadOptions(implicit=True))[0] == ids
    assert output.users.to_list() == output.items.to_list() == ids
    assert [row[1] for row in read_rows("lists.txt", columns="lists")] == ids
    assert [row[1] for row in read_rows("matrix.csv", columns="matrix")] == ids


def test_dataframe_ids_are_not_unescaped():
    assert read_rows(pd.DataFrame({"user": ["'=a"], "item": ["b"]})) == [("'=a", "b", 1)]
