"""No CSV output has a cell that a spreadsheet would run as a formula."""

import csv
import io
import json
from pathlib import Path

from support.samples import generate_rows, to_csv_text

FORMULAS = ["=1+1", "@SUM(A1)", "+A1", "-1+1", "-A1"]
ITEM_IDS = [*FORMULAS, "-7", "'Til"]
ESCAPED_ITEM_IDS = {*(f"'{formula}" for formula in FORMULAS), "-7", "'Til"}


def read_column(text, name):
    return {row[name] for row in csv.DictReader(io.StringIO(text))}


def test_commands_escape_csv_but_not_json(cupcf):
    rows = [(user, ITEM_IDS[item - 1], rating) for user, item, rating in generate_rows(20, len(ITEM_IDS), seed=1)]
    Path("ratings.csv").write_text(to_csv_text(rows))
    methods = [{"name": "bias", "label": "=mine"}]
    Path("config.yaml").write_text(json.dumps({"data": "ratings.csv", "methods": methods, "folds": 2}))

    predict = "predict --data ratings.csv --method popular --top 7 --format"
    assert read_column(cupcf(f"{predict} csv").stdout, "item") == ESCAPED_ITEM_IDS
    assert {row["item"] for row in json.loads(cupcf(f"{predict} json").stdout)} == set(ITEM_IDS)

    output = cupcf("evaluate config.yaml --ranking catalogue --predictions p.csv --lists l.csv --format csv").stdout
    assert read_column(output, "method") == read_column(Path("p.csv").read_text(), "method") == {"'=mine"}
    cupcf("split config.yaml --out folds")
    for path in ("p.csv", "l.csv", "folds/1/train.csv"):
        assert read_column(Path(path).read_text(), "item") == ESCAPED_ITEM_IDS
