"""A temporal split precedes the filters, so that test rows cannot affect the training rows or tuning."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, reject
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

import cupcf_cli as cf

COLUMNS = ["user", "item", "rating", "timestamp"]


def generate_events(random, row_count, start_time, item_count=12, levels=(1, 2, 3, 4, 5)):
    """Generate rows in time order, with duplicate pairs."""
    return pd.DataFrame(
        {
            "user": random.randint(10, size=row_count),
            "item": random.randint(item_count, size=row_count),
            "rating": random.choice(levels, row_count),
            "timestamp": 10**9 + start_time + np.arange(row_count),
        }
    )


def split_rows(**settings):
    cf.split(out="folds", with_times=True, **settings)
    return [pd.read_csv(f"folds/1/{name}.csv").values.tolist() for name in ("train", "test")]


def create_split_settings(split, past, future):
    if split == "files":
        return {"data": past, "test": future}
    if split == "cut":
        return {"data": pd.concat([past, future]), "cut": future.timestamp.min()}
    return {"data": pd.concat([past, future]), "split": split}


@hypothesis_settings(max_examples=35)
@given(
    seed=st.integers(0, 10**6),
    split=st.sampled_from(["time", "cut", "leave-one-out", "per-user-time", "files"]),
    implicit_settings=st.sampled_from([{}, {"implicit": True}, {"positive": 3}]),
    core=st.sampled_from([None, 3]),
)
def test_future_rows_affect_neither_training_rows_nor_tuning(seed, split, implicit_settings, core):
    assume(implicit_settings or split != "files")
    methods = ["rp3beta:k=1/2/4/8,tune=ndcg@3", "blend:of=popular+ials(factors=2),weights=learned"]
    if not implicit_settings:
        methods += ["pearson:k=1/2/4/8,tune=accuracy@2", "blend:of=bias+mf,weights=learned"]
    random = np.random.RandomState(seed)
    past = generate_events(random, 120, 0)
    outcomes = []
    for item_count, levels in ((14, (3, 4, 5)), (25, (3, 6.5, 10))):
        future = generate_events(random, 30, 120, item_count, levels)
        if split == "leave-one-out":
            future = future[:10].assign(user=range(10))
        if split == "per-user-time":  # Each user gains a quarter as many rows, which is a fifth of the total.
            positives = past[past.rating >= implicit_settings.get("positive", 0)]
            users = positives.user[positives.groupby("user").cumcount() % 4 == 1].to_numpy()
            future = generate_events(random, len(users), 120, item_count, levels).assign(user=users)
        settings = create_split_settings(split, past, future) | implicit_settings | {"core": core}
        try:
            train_rows, test_rows = split_rows(**settings)
        except cf.DataError as error:
            if error.parameter == "core":  # The k-core is empty.
                reject()
            raise
        assume(test_rows)
        outcomes.append((train_rows, cf.evaluate(methods=methods, **settings).choices.chosen.tolist()))
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("metric", ["ndcg@3", "accuracy@2"])
def test_tuning_thresholds_are_independent_of_test_ratings(seed, metric):
    events = generate_events(np.random.RandomState(seed), 400, 0, item_count=60).drop_duplicates(["user", "item"])
    choices = set()
    for factor in (1, 0.25, 2):
        test = events[-40:].assign(rating=events.rating[-40:] * factor)
        results = cf.evaluate(data=events[:-40], test=test, method=f"cosine:k=1/2/4/8,tune={metric}")
        choices.add(results.choices.chosen[0])
    assert len(choices) == 1


@pytest.mark.parametrize("flags", ["--split time --holdout 0.3", "--split leave-one-out"])
def test_duplicate_pair_stays_in_training_and_is_reported(cupcf, flags):
    Path("events.csv").write_text("user,item,timestamp\na,x,1\nb,x,2\nb,y,3\na,y,4\nb,x,5\nb,z,6\na,x,7\n")
    notes = cupcf(f"split --data events.csv {flags} --with-times --out folds").stderr
    train, test = (pd.read_csv(f"folds/1/{name}.csv").drop(columns="rating") for name in ("train", "test"))
    assert train.values.tolist() == [["a", "x", 1], ["b", "x", 2], ["b", "y", 3], ["a", "y", 4], ["b", "x", 5]]
    assert test.values.tolist() == [["b", "z", 6]]
    assert "1 test row dropped for repeating a training pair; 1 repeated pair dropped" in notes


def test_future_of_only_duplicates_leaves_no_test_rows(cupcf):
    Path("events.csv").write_text("user,item,timestamp\na,x,1\nb,x,2\nb,y,3\na,y,4\na,x,5\n")
    assert cupcf.read_frame("split --data events.csv --split time --out folds").values.tolist() == [["folds/1", 4, 0]]
    assert "nothing to test" in cupcf.read_error("evaluate --data events.csv --split time --method popular")


def test_deduplication_keeps_the_latest_rating_before_the_cut():
    rows = [("a", "x", 5, 1), ("a", "x", 2, 2), ("a", "y", 4, 3), ("b", "x", 4, 4), ("a", "y", 1, 5), ("b", "y", 5, 6)]
    events = pd.DataFrame(rows, columns=COLUMNS)
    cf.split(data=events, holdout=0.34, out="folds")
    assert pd.read_csv("folds/1/train.csv").values.tolist() == [["a", "x", 2], ["a", "y", 4], ["b", "x", 4]]
    train_rows, test_rows = split_rows(data=events, holdout=0.34)
    assert train_rows == [["a", "x", 5, 1], ["a", "x", 2, 2], ["a", "y", 4, 3], ["b", "x", 4, 4]]
    assert test_rows == [["b", "y", 5, 6]]
    train_rows, _ = split_rows(data=events, holdout=0.34, positive=4)
    assert train_rows == [["a", "y", 1, 3], ["b", "x", 1, 4]]


@pytest.mark.parametrize(("test_text", "expected_row_counts"), [("a,x\na,y\n", [4, 1]), ("a,x\n", [3, 1])])
def test_implicit_test_file_is_the_future_unless_it_is_a_subset_of_the_data(cupcf, test_text, expected_row_counts):
    Path("train.csv").write_text("user,item\na,x\nb,x\nb,y\na,z\n")
    Path("test.csv").write_text(f"user,item\n{test_text}")
    summary = cupcf.read_frame("split --data train.csv --test test.csv --out folds")
    assert summary.values[0, 1:].tolist() == expected_row_counts


def test_k_core_counts_only_training_rows_by_default(cupcf):
    rows = "a,x,1 b,x,2 a,y,3 b,y,4 c,x,5 c,y,6 a,v,7 b,v,8 a,z,9 c,v,10 b,z,11"
    Path("events.csv").write_text("\n".join(["user,item,timestamp", *rows.split()]))
    for flags, expected_row_counts in (("", [8, 1]), ("--core-of all", [9, 2])):
        summary = cupcf.read_frame(f"split --data events.csv --core 2 --split time {flags} --out folds")
        assert summary.values[0, 1:].tolist() == expected_row_counts
    assert "split by time" in cupcf.read_error("split --data events.csv --core 2 --core-of training --out folds")
    assert "needs --core" in cupcf.read_error("split --data events.csv --core-of all --out folds")


def test_test_file_without_timestamps_keeps_the_training_timestamps():
    events = generate_events(np.random.RandomState(0), 300, 0, item_count=40).drop_duplicates(["user", "item"])

    def compute_mae(times, test):
        return cf.evaluate(data=events[20:], test=test, methods=[f"bayes-mf:times={times}"]).compare().mae[0]

    timed_test = events[:20]
    untimed_test = timed_test.drop(columns="timestamp")
    expected = compute_mae("training", untimed_test)
    assert compute_mae("use", untimed_test) == expected
    assert compute_mae("training", timed_test) == expected
    assert compute_mae("ignore", untimed_test) != expected
    assert compute_mae("use", timed_test) != expected
