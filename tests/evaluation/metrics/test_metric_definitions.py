"""The metrics match worked examples, scikit-learn, and values computed from the output of `predict`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import average_precision_score, ndcg_score

import cupcf_cli as cf
from cupcf_cli.data.scale import Scale
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.evaluation.method_output import MethodOutput
from cupcf_cli.evaluation.metrics.base import MetricConfig
from cupcf_cli.evaluation.metrics.catalogue import CATALOGUE
from cupcf_cli.evaluation.metrics.registry import METRICS
from cupcf_cli.evaluation.metrics.test_items import TEST_ITEMS
from cupcf_cli.evaluation.test_set import TestSet
from cupcf_cli.models.model_cache import TopNLists
from cupcf_cli.models.prediction import Prediction
from support.samples import generate_rows, to_csv_text, to_dataset


def compute_metric_values(protocol, output, test_rows, config, train_rows=((0, 1, 1),)):
    dataset = to_dataset([*train_rows, *test_rows])
    test_mask = np.arange(len(dataset)) >= len(train_rows)
    test = TestSet.from_dataset(dataset, test_mask, TrainingSet.from_dataset(dataset, ~test_mask))
    results = protocol.compute_metrics(output, test, config)
    return {key.name: METRICS[key.name].aggregate(result) for key, result in results.items()}


@pytest.mark.parametrize(
    ("threshold", "step", "expected"),
    [(4, 1, [1 / 4, 1 / 2, 1 / 3]), (4, None, [0, 0, 0]), (6, 1, [1, np.nan, np.nan])],
)
def test_confusion_metrics_match_a_worked_example(threshold, step, expected):
    # The top 2 are user 1's 4.6 (not relevant) and first 3.5 (relevant), and both of user 2's items (relevant).
    test_rows = [(1, 1, 4), (1, 2, 3), (1, 3, 1), (2, 1, 5), (2, 2, 5)]
    output = MethodOutput(Prediction.from_unclipped(np.array([3.5, 4.6, 3.5, 2.0, 3.4]), np.ones(5), Scale(1, 5)))
    values = compute_metric_values(TEST_ITEMS, output, test_rows, MetricConfig((threshold,), (2,), step))
    np.testing.assert_array_equal([values["accuracy"], values["precision"], values["recall"]], expected)


@given(seed=st.integers(0, 999), top_n=st.integers(1, 12))
def test_catalogue_metrics_match_scikit_learn_and_their_definitions(seed, top_n):
    random = np.random.RandomState(seed)
    scores = random.rand(9, 12)
    ratings = random.randint(1, 6, (9, 12)) * (random.rand(9, 12) < 0.4)
    ratings[:, 0] = np.maximum(ratings[:, 0], 1)  # Every user has a test row.
    ratings[0, 0] = 5
    output = MethodOutput(lists=TopNLists(np.argsort(-scores).astype(np.uint32), -np.sort(-scores), np.full(9, 12)))
    test_rows = [(user, item, ratings[user, item]) for user, item in np.argwhere(ratings)]
    train_rows = [(9, item, 1) for item in range(12)]

    values = compute_metric_values(CATALOGUE, output, test_rows, MetricConfig((4,), (top_n,)), train_rows)

    is_relevant = ratings >= 4
    user_mask = is_relevant.any(axis=1)
    top_items = np.argsort(-scores)[:, :top_n]
    is_hit = np.take_along_axis(is_relevant, top_items, 1)[user_mask]
    hit_counts = is_hit.sum(axis=1)
    relevant_counts = is_relevant.sum(axis=1)[user_mask]
    recalls = hit_counts / relevant_counts
    # scikit-learn divides by the number of hits, and cupcf by the number of hits in an ideal list.
    average_precisions = [average_precision_score(row, -np.arange(len(row))) if row.any() else 0 for row in is_hit]
    exposure_counts = np.bincount(top_items.ravel(), minlength=12)
    # The items are equally popular, so the first three in the tie order are the most popular fifth.
    tail_items = np.argsort(np.random.default_rng([42, 4]).random(12))[3:]
    assert values == pytest.approx(
        {
            "ndcg": ndcg_score(is_relevant[user_mask], scores[user_mask], k=top_n),
            "catalogue_precision": hit_counts.mean() / top_n,
            "catalogue_recall": recalls.mean(),
            "capped_recall": np.mean(hit_counts / np.minimum(relevant_counts, top_n)),
            "catalogue_f1": stats.hmean([hit_counts / top_n, recalls]).mean(),
            "hit_rate": (hit_counts > 0).mean(),
            "map": np.mean(average_precisions * hit_counts / np.minimum(relevant_counts, top_n)),
            "mrr": np.mean([next((1 / rank for rank, hit in enumerate(row, 1) if hit), 0) for row in is_hit]),
            "catalogue_coverage": len(np.unique(top_items)) / 12,
            "novelty": 0,
            "filler": 0,
            "popularity": 1,
            "tail_share": np.isin(top_items, tail_items).mean(),
            "gini": abs(exposure_counts - exposure_counts[:, None]).mean() / (2 * exposure_counts.mean()),
        }
    )


def test_popularity_and_tail_share_match_a_worked_example():
    pairs = [(user, item) for item, users in enumerate(["abcd", "abc", "ab", "a", "e"]) for user in users]
    train = pd.DataFrame(pairs, columns=["user", "item"])
    test = pd.DataFrame([("d", 1), ("e", 1)], columns=["user", "item"])
    values = cf.evaluate(data=train, test=test, method="popular", top_n=2).metrics.set_index("metric").value
    # User d gets items 1 and 2, and user e gets 0 and 1. Item 0 alone is the most popular fifth.
    assert values.popularity == (3 + 2 + 4 + 3) / 4
    assert values.tail_share == 3 / 4


def test_metrics_match_values_computed_from_the_output_of_predict(cupcf):
    rows = generate_rows(25, 20, seed=6)
    Path("train.csv").write_text(to_csv_text(rows[50:]))
    Path("test.csv").write_text(to_csv_text(rows[:50]))
    command = "evaluate --data train.csv --test test.csv --ranking catalogue --like 4 --top-n 3 --by-profile --covered"

    values = cupcf.read_frame(command).set_index("metric").value

    test = pd.read_csv("test.csv", dtype={"user": str, "item": str})
    errors = abs(cupcf.read_frame("predict --data train.csv --pairs test.csv").prediction - test.rating)
    relevant_pairs = test[test.rating >= 4]
    hits = cupcf.read_frame("predict --data train.csv --top 3").merge(relevant_pairs)
    rating_counts = test.user.astype(int).map(pd.read_csv("train.csv").user.value_counts())
    assert values["mae"] == pytest.approx(errors.mean())
    assert values["mae[6-10]"] == pytest.approx(errors[rating_counts.between(6, 10)].mean())
    assert values["catalogue_precision"] == pytest.approx(len(hits) / 3 / relevant_pairs.user.nunique())
