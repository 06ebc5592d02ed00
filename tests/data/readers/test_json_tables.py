"""Nested JSON is flattened to one row for each rating."""

import json
from pathlib import Path

import pandas as pd
import pytest

from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.inference_inputs import read_profile
from cupcf_cli.errors import DataError
from support.input_files import BOOK_FRAME, BOOK_ROWS, read_rows

RECORDS = BOOK_FRAME.to_dict("records")
HISTORIES = {user: [row[1:] for row in BOOK_ROWS if row[0] == user] for user in BOOK_FRAME.user}
JSON_DOCUMENTS = {
    "wrapped": {"count": 18, "meta": {"page": 1}, "reviews": RECORDS},
    "wrapped twice": {"response": {"reviews": RECORDS}},
    "ratings by user": {user: dict(history) for user, history in HISTORIES.items()},
    "wrapped ratings by user": {"ratings": {user: dict(history) for user, history in HISTORIES.items()}},
    "pairs by user": HISTORIES,
    "records by user": {
        user: [{"item": item, "stars": rating} for item, rating in history] for user, history in HISTORIES.items()
    },
    "full records by user": {user: [row for row in RECORDS if row["user"] == user] for user in HISTORIES},
    "nested ratings": [{"user_id": user, "ratings": dict(history)} for user, history in HISTORIES.items()],
    "lists by column": BOOK_FRAME.to_dict("list"),
    **{
        orient: json.loads(BOOK_FRAME.to_json(orient=orient))
        for orient in ("records", "columns", "index", "split", "table", "values")
    },
}


@pytest.mark.parametrize("name", JSON_DOCUMENTS)
def test_json_structure_is_flattened(name):
    Path("ratings.json").write_text(json.dumps(JSON_DOCUMENTS[name], indent=2))
    assert read_rows("ratings.json") == BOOK_ROWS


def test_json_sequences_keep_their_order():
    Path("sequences.json").write_text('{"0": [7, 3, 5], "1": [5, 7]}')
    assert [row[:2] for row in read_rows("sequences.json")] == [tuple(pair) for pair in ("07", "03", "05", "15", "17")]


@pytest.mark.parametrize("orient", ["list", "dict"])
def test_json_columns_with_unfamiliar_names_are_not_users(orient):
    Path("columns.json").write_text(
        json.dumps(
            pd.DataFrame([(user, item) for user in range(8) for item in range(5)], columns=["wer", "was"]).to_dict(
                orient
            )
        )
    )
    assert read_rows("columns.json") == [(str(user), str(item), 1) for user in range(8) for item in range(5)]


def test_json_with_several_tables_is_rejected():
    Path("split.json").write_text(json.dumps({"train": RECORDS[:9], "test": RECORDS[9:]}))
    with pytest.raises(DataError, match="'train', 'test'"):
        read_rows("split.json")


def test_json_profile_maps_items_to_ratings():
    Path("profile.json").write_text('{"Book 1": 4, "Book 2": 2}')
    items, values = read_profile("profile.json", ReadOptions())
    assert (items, values.tolist()) == (["Book 1", "Book 2"], [4, 2])
