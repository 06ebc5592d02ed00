"""The splitters that hold out a fraction of each user's rows, or the latest of all rows."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.splitting.temporal import TemporalSplitter
from support.samples import to_dataset

ROW_COUNTS = {"a": 1, "b": 2, "c": 3, "d": 10, "e": 13}
EVENTS = pd.DataFrame(
    [(user, item, 1 + item % 5, 10**9 + 86_400 * item) for user, count in ROW_COUNTS.items() for item in range(count)],
    columns=["user", "item", "rating", "timestamp"],
)


def select_test_items(data=EVENTS, **settings):
    cf.split(data=data, out="folds", **settings)
    return pd.read_csv("folds/1/test.csv").groupby("user").item.agg(sorted).to_dict()


@pytest.mark.parametrize("split", ["per-user", "per-user-time"])
@pytest.mark.parametrize(
    ("holdout", "expected_counts"), [(None, {"c": 1, "d": 2, "e": 3}), (0.9, {"b": 1, "c": 2, "d": 9, "e": 12})]
)
def test_per_user_split_rounds_the_holdout_and_keeps_a_training_row(split, holdout, expected_counts):
    test_items = select_test_items(split=split, holdout=holdout)
    assert {user: len(items) for user, items in test_items.items()} == expected_counts


def test_per_user_split_is_determined_by_the_seed():
    test_items = select_test_items(split="per-user", seed=1)
    assert test_items == select_test_items(split="per-user", seed=1)
    assert test_items != select_test_items(split="per-user")


def test_per_user_time_split_holds_out_the_latest_rows():
    assert select_test_items(EVENTS[::-1], split="per-user-time") == {"c": [2], "d": [8, 9], "e": [10, 11, 12]}
    assert select_test_items(split="per-user-time", positive=4) == {"d": [9], "e": [9]}


def test_per_user_time_split_requires_timestamps_or_ordered_rows():
    events = EVENTS[::-1].drop(columns="timestamp")
    assert select_test_items(events, split="per-user-time", ordered=True) == {"c": [0], "d": [0, 1], "e": [0, 1, 2]}
    with pytest.raises(cf.DataError, match="no timestamps"):
        select_test_items(events, split="per-user-time")


@pytest.mark.parametrize(("test_fraction", "expected_rows"), [(0.2, [0]), (0.4, [0, 7, 8, 9])])
def test_temporal_split_keeps_equal_timestamps_together(test_fraction, expected_rows):
    timestamps = np.array([9.0, 1, 2, 3, 4, 5, 6, 7, 7, 7])
    dataset = to_dataset([(user, 1, user) for user in range(10)], timestamps=timestamps)
    split = TemporalSplitter(test_fraction=test_fraction).create_split(dataset, 0, dataset.select_all())
    assert np.flatnonzero(split.test_mask).tolist() == expected_rows


def test_temporal_split_tests_known_users_and_reports_the_actual_fraction(cupcf):
    rows = [
        (user, item, (user + item) % 5 + 1, 1000 + (min(item, 8) if user > 3 else item))
        for user in range(9)
        for item in range(10)
    ]
    rows += [(9, item, 5, 1009) for item in range(6)]
    pd.DataFrame(rows).to_csv("ratings.csv", header=False, index=False)
    command = "evaluate --data ratings.csv --holdout 0.15 --method user-mean --ranking none"

    output = cupcf(command).stdout
    assert "the latest 10.4% held out, less 6 ratings of users unknown in training" in output
    assert "mostly" not in output
    assert cupcf.read_frame(command).set_index("metric").value["coverage"] == 1

    command += " --unknown-users"
    assert cupcf.read_frame(command).set_index("metric").value["coverage"] == 0.4
    assert "mostly the fallback's" in cupcf(command).stdout.replace("\n", " ")
    assert "mostly the fallback's" in cupcf(f"{command} --format csv").stderr


@pytest.mark.parametrize("cut", ["2001-09-18", "2001-09-18T03:46:40+02:00", 10**9 + 9 * 86_400])
def test_temporal_split_tests_every_row_from_the_cut_on(cut):
    assert select_test_items(cut=cut) == {"d": [9], "e": [9, 10, 11, 12]}


@pytest.mark.parametrize(
    ("flags", "expected_text"),
    [
        ("--cut soon", "neither a number nor a date"),
        ("--cut 2001", "run from 1000000000 to 1001036800"),
        ("--cut 2001-09-18 --holdout 0.1", "Remove one"),
        ("--cut 2001-09-18 --split per-user-time", "does not go with"),
    ],
)
def test_invalid_cut_is_rejected_with_its_cause(cupcf, flags, expected_text):
    EVENTS.to_csv("events.csv", index=False)
    assert expected_text in cupcf.read_error(f"split --data events.csv --out folds {flags}")


def test_split_keywords_override_the_config_file():
    Path("per-user.yaml").write_text("split: per-user-time\nholdout: 0.5\n")
    Path("cut.yaml").write_text("cut: 2001-09-21\n")
    assert select_test_items(config="per-user.yaml", holdout=0.1) == {"d": [9], "e": [12]}
    assert select_test_items(config="per-user.yaml", cut="2001-09-21") == {"e": [12]}
    assert select_test_items(config="cut.yaml") == {"e": [12]}
    assert select_test_items(config="cut.yaml", holdout=0.1) == {"e": [11, 12]}
