"""Metrics over groups of users and items match plain references, and work wherever a metric is named."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.evaluation.metrics.parsing import format_metric, parse_metric
from support.samples import generate_rows, to_dataframe

RATINGS = to_dataframe(generate_rows(60, 30, seed=2, density=0.4))
TEST = RATINGS[:200]
# Only six items keep more than 11 ratings, so no tie in popularity is at the boundary of the head.
TRAIN = RATINGS[200:]
TRAIN = TRAIN[(TRAIN.item <= 6) | (TRAIN.groupby("item").cumcount() < 11)]
SETTINGS = {"data": TRAIN, "test": TEST, "top_n": 5, "like": [3, 4], "quiet": True}


def compute_user_table(lists, test):
    """Return the hit count, relevant count, DCG and activity of each user who has a relevant item in `test`."""
    relevant = test[(test.rating >= 4) & test.user.isin(TRAIN.user)]
    hits = lists.merge(relevant)
    table = relevant.groupby("user").size().to_frame("relevant")
    table["hits"] = hits.groupby("user").size()
    table["dcg"] = (1 / np.log2(1 + hits["rank"])).groupby(hits.user).sum()
    table["activity"] = TRAIN.groupby("user").size()
    return table.fillna(0)


def test_grouped_metrics_match_plain_references():
    metric_names = ["capped_recall[3-8]", "nmae[tail]"]
    results = cf.evaluate(
        method="cosine",
        by_profile=True,
        by_popularity=True,
        metric=metric_names,
        lists="l.csv",
        predictions="p.csv",
        **SETTINGS,
    )
    values = results.metrics.query("threshold != 3").set_index("metric").value
    lists = pd.read_csv("l.csv")
    users = compute_user_table(lists, TEST)
    ideal_dcg = [sum(1 / math.log2(2 + index) for index in range(min(count, 5))) for count in users.relevant]
    capped_recall = users.hits / users.relevant.clip(upper=5)
    assert values["capped_recall"] == pytest.approx(capped_recall.mean())
    assert values["capped_recall[3-8]"] == pytest.approx(capped_recall[users.activity.between(3, 8)].mean())
    assert values["ndcg[6-10]"] == pytest.approx((users.dcg / ideal_dcg)[users.activity.between(6, 10)].mean())

    item_counts = TRAIN.item.value_counts()
    head_size = math.ceil(len(item_counts) / 5)
    assert item_counts.iloc[head_size - 1] > item_counts.iloc[head_size]
    head_items = item_counts.index[:head_size]
    for name, test in (("head", TEST[TEST.item.isin(head_items)]), ("tail", TEST[~TEST.item.isin(head_items)])):
        users = compute_user_table(lists, test)
        assert values[f"catalogue_recall[{name}]"] == pytest.approx((users.hits / users.relevant).mean())

    predictions = pd.read_csv("p.csv").merge(TEST)
    normalized_errors = abs(predictions.prediction - predictions.rating) / 4
    assert values["nmae"] == pytest.approx(normalized_errors.mean())
    assert values["nmae[tail]"] == pytest.approx(normalized_errors[~predictions.item.isin(head_items)].mean())


def test_only_usual_and_named_metrics_are_grouped_at_the_highest_threshold():
    metrics = cf.evaluate(method="ease", by_profile=True, metric="mrr", **SETTINGS).metrics
    grouped = metrics[metrics.metric.str.endswith("]")]
    assert set(grouped.metric.str.partition("[")[0]) == {"catalogue_recall", "ndcg", "mrr"}
    assert set(grouped.threshold) == {4}


@pytest.mark.parametrize("text", ["ndcg[6-10]@10", "ndcg@10[6-10]", " NDCG[06-10]@10"])
def test_group_and_length_parse_in_either_order(text):
    assert format_metric(parse_metric(text)) == "ndcg[6-10]@10"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ndcg[10-6]", "invalid group"),
        ("ndcg[cold]", "invalid group"),
        ("ndcg[1][2]", "is not a metric"),
        ("gini[3-5]", "no value for each user"),
        ("novelty[tail]", "cannot be restricted to a group of items"),
        ("recall[tail]@5", r"write catalogue_recall\[tail\]@5"),
    ],
)
def test_invalid_grouped_names_are_rejected(text, message):
    with pytest.raises(cf.ConfigError, match=message):
        cf.evaluate(method="ease", metric=text, **SETTINGS)


def test_tuning_for_a_group_uses_its_value_and_rejects_an_empty_group():
    def tune(metric):
        return cf.evaluate(method=f"ease:penalty=1/100,tune={metric}", **SETTINGS).trials

    assert tune("ndcg[0+]@5").value.tolist() == tune("ndcg@5").value.tolist()
    trials = tune("ndcg@5[6-10]")
    assert set(trials.metric) == {"ndcg[6-10]@5"}
    assert trials.value.tolist() != tune("ndcg@5").value.tolist()
    with pytest.raises(cf.ConfigError, match=r"no pair in the group \[500\+\]"):
        tune("ndcg[500+]")


def test_saved_implicit_run_has_group_tables_tests_and_gate(cupcf):
    settings = SETTINGS | {"implicit": True, "like": None, "by_profile": True, "by_popularity": True}
    results = cf.evaluate(methods=["popular", "ease"], out="run", **settings)
    assert Path("run/profile.png").exists()
    tail_value = results.metrics.query("metric == 'catalogue_recall[tail]' and method == 'ease'").value.item()
    assert pd.read_csv("run/popularity.csv").set_index("Method")["tail"]["ease"] == pytest.approx(tail_value)
    table = cupcf.read_frame("compare run --metric recall@5[tail]").set_index("method")
    assert table.value["ease"] == tail_value
    assert 0 < table.p_value["ease"] < 0.05
    checks = results.check("run", no_worse=True, significance_level=0.05, metric="ndcg[6-10]")
    assert checks[["metric", "status", "p_value"]].values.tolist() == [["ndcg[6-10]", "ok", 1]] * 2


def test_new_metrics_are_in_tables_only_if_named(cupcf, ratings_file):
    command = f"evaluate --data {ratings_file} --folds 2 --method bias --ranking catalogue"
    default_output = cupcf(command).stdout
    for name, title in (("nmae", "NMAE"), ("capped_recall", "Capped recall")):
        assert title not in default_output
        assert title in cupcf(f"{command} --metric {name}").stdout
