"""The protocol paragraphs state each data set's preprocessing and each method's options."""

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.reporting.protocol import render_protocol
from support.samples import generate_rows, to_dataframe

DATA = to_dataframe(generate_rows(30, 20, seed=1))


def evaluate_protocol_text(**settings):
    return " ".join(render_protocol(cf.evaluate(**{"methods": ["popular"]} | settings).run).split())


def write_timestamped_ratings(name, users):
    rows = [row[:3] for row in generate_rows(users, 20, seed=users)]
    frame = pd.DataFrame(rows, columns=["user", "item", "rating"])
    frame.assign(timestamp=10**9 + np.random.RandomState(0).permutation(len(frame))).to_csv(name, index=False)
    return name


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({}, "all rows before the split"),
        ({"split": "per-user"}, "all rows before the split"),
        ({"split": "time"}, "the training rows alone"),
        ({"split": "time", "core_of": "all"}, "all rows before the split"),
        ({"split": "per-user-time"}, "the training rows alone"),
        ({"split": "leave-one-out"}, "the training rows alone"),
    ],
)
def test_protocol_states_which_rows_k_core_counted(cupcf, settings, rows):
    assert f"take the 2-core of users and items, counting {rows}." in evaluate_protocol_text(
        data=write_timestamped_ratings("a.csv", 30), core=2, **settings
    )
    flags = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in settings.items())
    notes = cupcf(f"evaluate --data a.csv --method popular --core 2 {flags}").stderr
    assert ("core of the training rows" in notes) == ("training" in rows)


def test_protocol_states_each_data_sets_filters_and_split():
    data = [
        {"path": write_timestamped_ratings("a.csv", 30), "positive": 3},
        {"path": write_timestamped_ratings("b.csv", 41), "implicit": True},
    ]
    text = evaluate_protocol_text(data=data, split="time")
    assert "On a.csv, we keep the ratings of at least 3 as implicit feedback." in text
    assert "On b.csv, we treat every rating as implicit feedback" in text
    assert ("on a.csv, the latest" in text, "; on b.csv, the latest" in text) == (True, True)


def test_protocol_states_options_that_labels_hide():
    methods = [{"name": "cos:damping=2", "label": "mine"}, "pip"]
    text = evaluate_protocol_text(data=DATA, methods=methods, options={"shrinkage": 7, "select": "global"}, only_fold=1)
    assert "mine is cos:damping=2." in text
    assert "we use shrinkage = 7 and select = global." in text
    assert "Neighbours: the most similar overall, k = 300." in text


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"split": "per-user"}, [True, False, False]),
        ({}, [False, True, False]),
        ({"seed": [1, 2]}, [False, True, True]),
    ],
)
def test_protocol_cites_only_the_parts_of_the_test_that_apply(settings, expected):
    text = evaluate_protocol_text(data=DATA, methods=["bias", "item-mean"], **settings)
    assert [phrase in text for phrase in ("with one fit", "Cameron", "Nadeau")] == expected
