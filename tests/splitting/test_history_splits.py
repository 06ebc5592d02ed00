"""Held-out users, time windows, `target: last` and own validation files, each against a plain statement."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

import cupcf_cli as cf


def generate_log(seed, row_count=600, user_count=40, item_count=60):
    """Generate clicks with revisits and distinct timestamps. New users and items keep appearing."""
    random = np.random.RandomState(seed)
    growth = np.linspace(0.5, 1, row_count)
    users = (random.rand(row_count) * growth * user_count).astype(int)
    items = (random.rand(row_count) ** 2 * growth * item_count).astype(int)
    return pd.DataFrame({"user": users, "item": items, "timestamp": 10**9 + np.arange(row_count)})


def read_fold(fold=1):
    """Return the rows of each of a fold's files, as sorted (timestamp, user, item) lists."""
    return {path.stem: to_rows(pd.read_csv(path)) for path in Path(f"folds/{fold}").glob("*.csv")}


def split_log(**settings):
    cf.split(out="folds", with_times=True, **settings)
    return read_fold()


def to_rows(frame):
    return sorted(frame[["timestamp", "user", "item"]].values.tolist())


def get_users(rows):
    return {user for _, user, _ in rows}


def is_new_pair(log):
    return ~log.duplicated(["user", "item"])


@hypothesis_settings(max_examples=10)
@given(seed=st.integers(0, 10**6), test_users=st.sampled_from([0.25, 7]), holdout=st.sampled_from([0.2, 0.5]))
def test_held_out_users_match_the_definition(seed, test_users, holdout):
    log = generate_log(seed).drop_duplicates(["user", "item"])
    files = split_log(data=log, test_users=test_users, holdout=holdout, seed=seed)
    is_training = log.user.isin(get_users(files["train"]))
    assert files["train"] == to_rows(log[is_training])
    user_count = log.user.nunique()
    assert log[~is_training].user.nunique() == (7 if test_users == 7 else round(user_count / 4))
    held_out = log[~is_training & log.item.isin(log[is_training].item)]
    assert sorted(files["history"] + files["test"]) == to_rows(held_out)
    sizes = np.bincount(held_out.user, minlength=40)
    test_counts = np.bincount([user for _, user, _ in files["test"]], minlength=40)
    assert test_counts.tolist() == np.where(sizes >= 5, np.floor(holdout * sizes), 0).tolist()


def test_activity_and_plugin_metrics_read_the_history_of_held_out_users():
    @cf.metric("history_size")
    def count_history(lists):
        return lists.history_matrix.sum(axis=1)

    settings = {"data": generate_log(0).drop_duplicates(["user", "item"]), "test_users": 10}
    files = split_log(**settings)
    sizes = [sum(row[1] == user for row in files["history"]) for user in get_users(files["test"])]
    metrics = cf.evaluate(methods=["popular"], plugins=[count_history], by_profile=True, top_n=5, **settings).metrics
    assert metrics.query("metric == 'history_size'").value.item() == pytest.approx(np.mean(sizes))
    assert "ndcg[6-10]" in set(metrics.metric)
    assert "ndcg[0]" not in set(metrics.metric)


def test_held_out_users_validate_on_as_many_other_users():
    log = generate_log(0).drop_duplicates(["user", "item"])
    full = split_log(data=log, test_users=6)
    files = split_log(data=log, test_users=6, with_validation=True)
    validation_users = get_users(files["validation"] + files["validation-history"])
    assert len(validation_users) == 6
    assert validation_users.isdisjoint(get_users(files["train"]))
    assert sorted(files["train"] + files["validation"] + files["validation-history"]) == full["train"]


@hypothesis_settings(max_examples=10)
@given(seed=st.integers(0, 10**6))
def test_windows_match_the_definition(seed):
    log = generate_log(seed)
    cf.split(data=log, split="time", folds=3, holdout=0.1, out="folds", with_times=True)
    for fold, start in enumerate([420, 480, 540], 1):
        window = log[is_new_pair(log)].loc[start : start + 59]
        expected = {"train": to_rows(log[:start]), "test": to_rows(window[window.user.isin(log.user[:start])])}
        assert read_fold(fold) == expected


@pytest.mark.parametrize("filters", [{}, {"core": 4}, {"target": "last", "core": 3}])
def test_each_window_equals_a_single_cut_of_the_rows_up_to_its_end(filters):
    log = generate_log(1)
    settings = {"methods": ["markov", "ease:penalty=1/50,tune=ndcg@5"], "top_n": 5, **filters}
    metrics = cf.evaluate(data=log, cut=[10**9 + 500, 10**9 + 400], **settings).metrics
    for fold, (start, end) in enumerate([(400, 500), (500, 600)], 1):
        expected = cf.evaluate(data=log[:end], cut=10**9 + start, **settings).metrics
        assert metrics[metrics.fold == fold].value.tolist() == pytest.approx(expected.value.tolist())


@hypothesis_settings(max_examples=10)
@given(seed=st.integers(0, 10**6), allow_repeats=st.booleans())
def test_last_target_matches_the_definition(seed, allow_repeats):
    log = generate_log(seed)
    files = split_log(data=log, cut=10**9 + 500, target="last", allow_repeats=allow_repeats)
    is_last = ~log.duplicated("user", keep="last")
    is_target = is_last & log.duplicated("user") & (is_new_pair(log) | allow_repeats)
    expected = {"train": log[:500], "history": log[~is_last].loc[500:], "test": log[is_target].loc[500:]}
    assert files == {name: to_rows(rows) for name, rows in expected.items()}


def test_new_sessions_are_tested_on_their_last_click(cupcf):
    rows = [(session, (session + step) % 9, 10 * session + step) for session in range(30) for step in range(4)]
    log = pd.DataFrame(rows, columns=["session_id", "item_id", "timestamp"])
    log[:100].to_csv("train.csv", index=False)
    log[100:].to_csv("test.csv", index=False)
    assert "--target last" in cupcf.read_error("evaluate --data train.csv --test test.csv --method markov")
    for files in ({"data": "train.csv", "test": "test.csv"}, {"data": log, "cut": 250}):
        results = cf.evaluate(methods=["markov"], target="last", metric="hit_rate@1", core=2, **files)
        assert results.metrics.query("metric == 'hit_rate' and top_n == 1").value.tolist() == [1]
        assert "5 users and 5 pairs" in repr(results)


@pytest.mark.parametrize("refit", [True, False])
def test_validation_file_selects_hyperparameters_and_is_trained_on_only_when_refitting(refit):
    log = generate_log(2).drop_duplicates(["user", "item"])
    train, validation, test = log[:300], log[300:380], log[380:]
    validation = validation[validation.user.isin(train.user)]
    tuned = cf.evaluate(
        data=train, validation=validation, test=test, methods=["ease:penalty=1/50,tune=ndcg@10"], refit=refit
    )
    sweep = cf.evaluate(data=train, test=validation, methods=["ease:penalty=1/50"]).metrics
    assert tuned.trials.value.tolist() == pytest.approx(sweep.query("metric == 'ndcg' and top_n == 10").value.tolist())

    training_sizes = []

    @cf.method("recorder")
    class Recorder:
        def __init__(self, train):
            training_sizes.append(len(train.values))

        def score(self, users):
            return np.ones(users.matrix.shape)

    cf.evaluate(data=train, validation=validation, test=test, methods=["recorder"], plugins=[Recorder], refit=refit)
    assert training_sizes == [len(train) + refit * len(validation)]


def test_exported_validation_users_give_the_same_search_and_metrics():
    log = generate_log(3, item_count=25)
    settings = {"methods": ["ease:penalty=1/10/100,tune=ndcg@5"], "top_n": 5, "refit": False}
    names = split_log(data=log, test_users=8, with_validation=True)
    files = {name.replace("-", "_").replace("train", "data"): f"folds/1/{name}.csv" for name in names}
    actual = cf.evaluate(**files, **settings)
    expected = cf.evaluate(data=log, test_users=8, **settings)
    assert actual.trials.value.tolist() == pytest.approx(expected.trials.value.tolist())
    assert actual.metrics.query("metric == 'ndcg'").equals(expected.metrics.query("metric == 'ndcg'"))


@pytest.mark.parametrize("settings", [{"test_users": 8}, {"target": "last"}, {"refit": False}])
def test_method_that_needs_fitted_users_is_rejected_before_any_fit(settings):
    @cf.method("by-index")
    class ByIndex:
        def __init__(self, train):
            pytest.fail("fitted")

        def score(self, batch):
            return self.scores[batch.codes]

    with pytest.raises(cf.ConfigError, match=r"'blend:of=popular\+by-index' knows users by their indices"):
        cf.evaluate(data=generate_log(0), methods=["blend:of=popular+by-index"], plugins=[ByIndex], **settings)


LOG = generate_log(4).drop_duplicates(["user", "item"])
PAIRS = LOG[["user", "item"]]
FILES = {"data": LOG[LOG.user < 20], "test": LOG[LOG.user.between(20, 24)]}


@pytest.mark.parametrize(
    ("settings", "parameter"),
    [
        (FILES | {"history": LOG[LOG.user > 24]}, "history"),
        (FILES | {"validation_history": LOG[LOG.user > 24]}, "validation_history"),
        (FILES | {"target": "last", "test": FILES["test"][["user", "item"]]}, "target"),
        ({"data": PAIRS[:300], "test": PAIRS[300:], "validation": PAIRS[:50]}, "validation"),
        ({"split": "time", "folds": 5}, "holdout"),
        ({"cut": [10**9 + 5, 10**9 + 9], "folds": 2}, "cut"),
        ({"data": LOG.assign(timestamp=LOG.timestamp // 300), "split": "time", "folds": 4}, "holdout"),
        ({"test_users": 40}, "test_users"),
        ({"test_users": 2.5}, "test_users"),
        ({"test_users": 5, "holdout": 0.01}, "holdout"),
        ({"split": "shuffled", "target": "last"}, "target"),
    ],
)
def test_invalid_split_names_its_setting(settings, parameter):
    with pytest.raises(cf.CupcfError) as error:
        cf.evaluate(**{"data": LOG, "methods": ["popular"]} | settings)
    assert error.value.parameter == parameter


def test_folds_of_a_config_do_not_become_windows():
    Path("mine.yaml").write_text("folds: 3\nmethods: [popular]\n")
    assert cf.evaluate("mine.yaml", data=LOG, split="time").metrics.fold.max() == 1


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"test_users": 8}, "8 held-out users, each tested on a random 20\\% of their items"),
        ({"split": "time", "folds": 2, "holdout": 0.1}, "held out in 2 adjacent windows"),
        ({"target": "last"}, "each user's last test row as the target"),
        ({"split": "time", "allow_repeats": True}, "repeats allowed"),
    ],
)
def test_protocol_text_states_the_split(settings, expected):
    cf.evaluate(data=generate_log(0), methods=["popular"], out="run", **settings)
    assert expected in " ".join(Path("run/paper/protocol.tex").read_text().split())


def test_test_user_outside_the_core_keeps_their_earlier_rows_as_input():
    log = generate_log(4).drop_duplicates(["user", "item"])
    cut = int(log.timestamp.iloc[-40])
    items = log.item.value_counts().index[:2]
    light_user = pd.DataFrame({"user": log.user.max() + 1, "item": items, "timestamp": [cut - 1, cut + 1]})
    files = split_log(data=pd.concat([log, light_user]), cut=cut, target="last", core=3)
    assert to_rows(light_user)[0] in files["history"]
    assert to_rows(light_user)[1] in files["test"]
    assert files["train"] == split_log(data=log, cut=cut, target="last", core=3)["train"]


def test_history_rows_that_the_data_also_contains_are_not_trained_on():
    log = generate_log(5)
    expected = split_log(data=log, test_users=8)
    test, history = (pd.read_csv(f"folds/1/{name}.csv").drop(columns="rating") for name in ("test", "history"))
    actual = split_log(data=log, test=test, history=history)
    assert actual["history"] == expected["history"]
    assert {(user, item) for _, user, item in actual["train"]}.isdisjoint(zip(history.user, history.item, strict=True))
