"""Negative rows are never interactions, under any suggested flag."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from cupcf_cli.data.dataset import FileRole
from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.reader import read_ratings
from cupcf_cli.errors import DataError

RANDOM = np.random.RandomState(0)
LOG = pd.DataFrame([(user, item) for user in range(30) for item in range(10)], columns=["user", "item"])
IS_POSITIVE = RANDOM.rand(len(LOG)) < 0.45
POSITIONS = RANDOM.randint(1, 20, len(LOG))


def count_rows_of_each_suggestion(cupcf, flags=""):
    command = f"split --data input.csv --out folds {flags}"
    suggestions = re.findall(r"^  (--.*): .*$", cupcf.read_error(command), re.MULTILINE)
    notes = [cupcf(command, *shlex.split(suggestion)).stderr for suggestion in suggestions]
    return [int(re.search(r"items, ([0-9]+) ", note)[1]) for note in notes]


@pytest.mark.parametrize(
    ("name", "cells", "other_columns", "flags"),
    [
        ("clicked", (1, 0), {"position": POSITIONS}, ""),
        ("clicked", (1, 0), {"position": POSITIONS}, "--implicit"),
        ("clicked", (True, False), {"position": POSITIONS}, ""),
        ("clicked", (True, False), {}, "--implicit"),
        ("clicked", (1, 0), {"rating": 1}, ""),
        ("clicked", ("yes", "no"), {}, ""),
        ("clicked", ("Y", ""), {}, ""),
        ("geklickt", ("yes", "no"), {}, ""),
        ("geklickt", (1, -1), {"position": POSITIONS}, "--implicit"),
        ("feedback", ("like", "dislike"), {}, ""),
        ("skipped", (False, True), {}, ""),
        ("rating", (1, 0), {}, "--implicit"),
        ("plays", (POSITIONS, 0), {}, "--implicit"),
    ],
)
def test_suggestions_keep_only_positive_rows(cupcf, name, cells, other_columns, flags):
    LOG.assign(**{name: np.where(IS_POSITIVE, *cells)}, **other_columns).to_csv("input.csv", index=False)
    assert count_rows_of_each_suggestion(cupcf, flags) == [IS_POSITIVE.sum()]


@pytest.mark.parametrize("name", ["clicked", "rating"])
def test_unknown_labels_get_no_flag_that_drops_their_column(cupcf, name):
    LOG.assign(**{name: np.where(IS_POSITIVE, "ja", "nein")}).to_csv("input.csv", index=False)
    assert count_rows_of_each_suggestion(cupcf) == []


def test_each_outcome_column_is_suggested(cupcf):
    is_purchase = IS_POSITIVE & (POSITIONS > 9)
    LOG.assign(clicked=IS_POSITIVE * 1, purchased=is_purchase * 1).to_csv("input.csv", index=False)
    assert count_rows_of_each_suggestion(cupcf) == [IS_POSITIVE.sum(), is_purchase.sum()]


def test_negative_row_below_the_preview_is_found():
    with pytest.raises(DataError, match="row 300, column 3: the column 'ok'"):
        read_ratings(LOG.assign(ok=LOG.index < 299), ReadOptions())


def test_negative_rows_of_a_test_file_are_rejected():
    with pytest.raises(DataError, match="the column 'label'"):
        read_ratings(LOG, ReadOptions(implicit=True), {FileRole.TEST: LOG.assign(label=IS_POSITIVE * 1)})


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"premium": LOG.user % 2 == 0}, {}),
        ({"rating": 1 + POSITIONS % 5, "verified": IS_POSITIVE}, {"implicit": True}),
        ({"clicked": IS_POSITIVE}, {"columns": "user,item"}),
        ({"clicked": True}, {}),
    ],
)
def test_boolean_column_that_does_not_select_rows_is_ignored(columns, options):
    assert len(read_ratings(LOG.assign(**columns), ReadOptions(**options))[0]) == len(LOG)


@pytest.mark.parametrize("flags", ["", "--columns bare-matrix"])
def test_count_column_does_not_hide_the_unrated_code(cupcf, flags):
    matrix = np.where(IS_POSITIVE, RANDOM.uniform(-10, 10, len(LOG)).round(2), 99).reshape(30, 10)
    percentages = np.minimum(100, 15 * (matrix != 99).sum(axis=1))
    pd.DataFrame(matrix, index=percentages).to_csv("input.csv", header=False)
    assert count_rows_of_each_suggestion(cupcf, flags) == [IS_POSITIVE.sum()]


def test_zero_in_a_dense_matrix_is_no_interaction():
    matrix = (IS_POSITIVE * (1 + POSITIONS % 5)).reshape(30, 10)
    titles = ["THE HARBOR CODE", *(f"{letter} ROAD" for letter in "ABCDEFGHI")]
    users = pd.Index([f"P{index}" for index in range(1, 31)], name="FILMS")
    pd.DataFrame(matrix, users, titles).to_csv("input.csv")
    dataset = read_ratings("input.csv", ReadOptions(implicit=True))[0]
    assert (len(dataset.user_ids), len(dataset.item_ids), len(dataset)) == (30, 10, IS_POSITIVE.sum())
