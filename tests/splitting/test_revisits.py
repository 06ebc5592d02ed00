"""Sequence models see revisits, and `allow_repeats` makes them targets."""

import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.data.read_options import ReadOptions
from cupcf_cli.data.readers.reader import read_ratings
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.models.baselines.popular import UserPopularModel

# Each user visits A, B, A and then C, where C follows A for the other users too.
REVISITS = pd.DataFrame(
    [
        (user, f"{item}{user % 4}", 100 * user + step)
        for user in range(24)
        for step, item in enumerate("ABAC" if user < 12 else "ACDE")
    ],
    columns=["user", "item", "timestamp"],
)
ORDERS = pd.DataFrame(
    [
        (user, item, step)
        for user, items in enumerate(["xxyxzx", "yzyyxy", "zwzzyz"])
        for step, item in enumerate(items)
    ],
    columns=["user", "item", "timestamp"],
)


def get_hit_rate(**settings):
    return cf.evaluate(metric="hit_rate@1", top_n=1, **settings).metrics.query("metric == 'hit_rate'").value.item()


def test_markov_continues_from_a_revisited_item():
    cf.evaluate(data=REVISITS, methods=["markov"], split="leave-one-out", top_n=1, lists="lists.csv")
    assert pd.read_csv("lists.csv").item[:12].tolist() == [f"C{user % 4}" for user in range(12)]


def test_fitted_model_continues_from_a_revisited_item_for_known_and_new_users():
    model = cf.fit("markov", REVISITS.drop(index=3))
    assert model.recommend(0, n=1).item.tolist() == ["C0"]
    assert model.recommend(ratings=["A0", "B0", "A0"], n=1).item.tolist() == ["C0"]


@pytest.mark.parametrize("split", ["shuffled", "per-user", "leave-one-out"])
def test_copied_rows_are_not_revisits(split):
    settings = {"methods": ["markov", "ease"], "split": split}
    log = REVISITS.drop_duplicates(["user", "item"])
    copied = pd.concat([log, log.drop_duplicates("user")]).sort_index()
    assert cf.evaluate(data=copied, **settings).metrics.equals(cf.evaluate(data=log, **settings).metrics)


def test_revisits_of_a_tested_pair_stay_out_of_training():
    cf.split(data=ORDERS, folds=3, out="folds", with_times=True)
    for fold in (1, 2, 3):
        train, test = (pd.read_csv(f"folds/{fold}/{name}.csv") for name in ("train", "test"))
        assert train.merge(test, on=["user", "item"]).empty
        assert len(train) + len(ORDERS.merge(test, on=["user", "item"])) == len(ORDERS)


def test_repeat_purchases_are_targets_only_if_allowed():
    settings = {"data": ORDERS, "methods": ["user-popular"], "split": "leave-one-out"}
    assert get_hit_rate(allow_repeats=True, **settings) == 1
    with pytest.raises(cf.DataError, match="nothing to test"):
        get_hit_rate(**settings)


def test_user_popular_orders_by_count_and_then_by_popularity():
    model = cf.fit("user-popular", ORDERS.drop(columns="timestamp"), allow_repeats=True)
    assert model.recommend(2, n=4).item.tolist() == ["z", "y", "w", "x"]
    assert model.recommend(ratings=["x", "w", "w"], n=2).item.tolist() == ["w", "x"]


def test_runs_with_and_without_repeats_are_not_merged():
    log = REVISITS.drop_duplicates(["user", "item"])
    cf.evaluate(data=log, methods=["popular"], out="first")
    cf.evaluate(data=log, methods=["ease"], allow_repeats=True, out="second")
    with pytest.raises(cf.RunFolderError, match="allow_repeats"):
        cf.load_run("first", "second")


def test_test_file_that_selects_rows_of_the_data_keeps_the_earlier_repeats():
    test = ORDERS.groupby("user").tail(1)
    assert get_hit_rate(data=ORDERS, test=test, methods=["user-popular"], allow_repeats=True) == 1
    assert cf.split(data=ORDERS, test=test, allow_repeats=True, out="folds").train.tolist() == [15]


def test_explanation_omits_an_item_with_all_its_revisits():
    dataset, _ = read_ratings(ORDERS, ReadOptions())
    train = TrainingSet.from_dataset(dataset)
    user = UserBatch(train, dataset.get_indices("user", [0]))
    (explanation,) = UserPopularModel(train, 1).explain_scores(user, dataset.get_indices("item", ["x"]))
    # User 0 had x four times, and x has two of at most three users. No other item contributes.
    assert (explanation.start, explanation.values.tolist()) == (0, [4 + 2 / 4])
