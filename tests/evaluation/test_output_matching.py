"""Another program's lists count as a ranking of the catalogue only if they are one."""

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from support.samples import generate_rows, to_dataframe

RATINGS = to_dataframe(generate_rows(60, 80, seed=5, density=0.15))


@pytest.fixture
def fold():
    cf.split(data=RATINGS, split="per-user", out="folds")
    train = pd.read_csv("folds/1/train.csv")
    unrated = pd.merge(train[["user"]].drop_duplicates(), train[["item"]].drop_duplicates(), how="cross")
    unrated = unrated.merge(train, how="left_anti")[["user", "item"]]
    return train, pd.read_csv("folds/1/test.csv")[["user", "item"]], unrated


def evaluate_file(table, method="ease"):
    table.to_csv("theirs.csv", index=False)
    methods = [method, "file:path=theirs.csv"]
    metrics = cf.evaluate(data=RATINGS, split="per-user", methods=methods, top_n=3, ranking="catalogue").metrics
    return metrics.query("metric == 'ndcg' and threshold == 4").value.tolist()


@pytest.mark.parametrize("column", ["score", "rank"])
def test_file_with_only_test_pairs_is_rejected(fold, column):
    _, test_pairs, _ = fold
    with pytest.raises(cf.DataError, match="every listed pair is a test pair"):
        evaluate_file(test_pairs.assign(**{column: test_pairs.groupby("user").cumcount() + 1}))


def test_file_with_test_pairs_and_sampled_negatives_is_rejected(fold):
    train, test_pairs, unrated = fold
    negatives = unrated.merge(test_pairs, how="left_anti").groupby("user").sample(5, random_state=0)
    with pytest.raises(cf.DataError, match="sampled negatives"):
        evaluate_file(cf.fit("ease", train).score(pd.concat([test_pairs, negatives])))


@pytest.mark.parametrize("method", ["ease", "popular", "global-mean", "rp3beta:k=1"])
def test_file_with_scores_of_the_whole_catalogue_equals_the_method(fold, method):
    train, test_pairs, unrated = fold
    is_test_pair = pd.MultiIndex.from_frame(unrated).isin(pd.MultiIndex.from_frame(test_pairs))
    test_pairs_first = unrated.iloc[np.argsort(~is_test_pair, kind="stable")]
    expected, actual = evaluate_file(cf.fit(method, train).score(test_pairs_first), method)
    assert actual == expected


@pytest.mark.parametrize("column", ["prediction", "score"])
def test_blend_of_a_file_with_itself_equals_the_file(fold, column):
    train, test_pairs, unrated = fold
    model = cf.fit("bias", train)
    table = model.predict(test_pairs) if column == "prediction" else model.score(unrated)
    table[["user", "item", column]].to_csv("theirs.csv", index=False)
    methods = ["file:path=theirs.csv", "blend:of=file(path=theirs.csv)+file(path=./theirs.csv)"]
    metrics = cf.evaluate(data=RATINGS, split="per-user", methods=methods).metrics
    expected, actual = metrics.query("metric in ['mae', 'ndcg']").groupby("method").value.agg(list)[methods]
    assert actual == pytest.approx(expected)
