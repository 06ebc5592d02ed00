"""Accuracy on MovieLens. `expected/` holds the per-fold values of an independent, dense implementation."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import surprise

import cupcf_cli as cf
from support.samples import ROOT, to_rows

KEY_COLUMNS = ["method", "fold", "metric", "threshold", "top_n"]


@pytest.mark.parametrize("dataset_name", ["ml-100k", "ml-latest-small-2016"])
def test_metrics_match_the_independent_implementation(cupcf, movielens, dataset_name):
    expected = pd.read_csv(ROOT / "tests" / "expected" / f"{dataset_name}.csv")
    method_flags = [f"--method={name}" for name in expected.method.unique()]
    actual = cupcf.read_frame(f"evaluate --data {dataset_name} --option select=global", *method_flags)
    merged = expected.merge(actual, "left", KEY_COLUMNS, validate="1:1")
    # That implementation lets rounding error break exact ties, of which some baselines have many.
    error_tolerance = np.where(merged.method.isin(["cupcf", "nhsm", "pearson", "relativeness"]), 0.0001, 0.0002)
    tolerance = np.where(merged.metric.isin(["mae", "rmse"]), error_tolerance, 0.001)
    assert merged[~(abs(merged.value_x - merged.value_y) <= tolerance)].to_dict("records") == []


@pytest.mark.parametrize(
    ("spec", "algorithm"),
    [
        ("pearson-corated:select=raters,negatives=drop", surprise.KNNWithMeans(300, sim_options={"name": "pearson"})),
        ("msd:select=raters,k=all,predictor=zscore", surprise.KNNWithZScore(999)),
        ("slope-one", surprise.SlopeOne()),
    ],
    ids=["means", "zscore", "slope-one"],
)
def test_predictions_match_surprise(movielens, spec, algorithm):
    ratings = pd.DataFrame(to_rows(movielens), columns=["user", "item", "rating"])
    test_mask = ratings.index < 20_000
    train = ratings[~test_mask]
    test = ratings[test_mask & ratings.item.isin(train.item).to_numpy()]
    algorithm.fit(surprise.Dataset.load_from_df(train, surprise.Reader()).build_full_trainset())
    expected = [algorithm.predict(user, item).est for user, item, _ in test.to_numpy()]
    actual = cf.fit(spec, train).predict(test)
    assert len(expected) == 19_968
    assert abs(actual.prediction - expected).max() < 1e-9


@pytest.mark.parametrize(
    ("spec", "max_mae", "max_rmse"), [("cupcf-plus", 0.684, 0.875), ("cupcf-plus:times=use", 0.683, 0.872)]
)
def test_cupcf_plus_has_lower_error_than_cupcf(cupcf, movielens, spec, max_mae, max_rmse):
    best = cupcf.read_frame(f"compare --method cupcf --method {spec}").iloc[0]
    assert best.method == spec
    assert best.mae <= max_mae
    assert best.rmse <= max_rmse
    assert best.p_value < 0.001


def test_cupcf_plus_has_higher_ndcg_than_ease(cupcf, movielens):
    best = cupcf.read_frame("compare --method ease --method cupcf-plus --metric ndcg@10 --only-fold 1").iloc[0]
    assert best.method == "cupcf-plus"
    assert best.gain > 3
    assert best.p_value < 0.001


def test_min_votes_excludes_items_with_few_neighbors(cupcf, movielens):
    recommendations = cupcf.read_frame("predict --user 1 --top 10 --min-votes 20")
    assert recommendations.votes.min() >= 20
    assert "Casablanca (1942)" in recommendations.title.tolist()
    assert cupcf.read_frame("predict --user 1 --top 10 --min-votes 1").votes.min() == 1


def test_cupcf_matches_the_published_means_except_at_threshold_4(cupcf, movielens):
    checks = cupcf.read_frame("compare cupcf --against published --tolerance 0.01", code=1)
    assert set(checks[checks.threshold != 4].status) == {"ok"}
    recall_check = checks.query("threshold == 4 and top_n == 5 and metric == 'recall'")
    assert recall_check.difference.item() == pytest.approx(-0.05, abs=0.001)
    assert "Published" in Path("results/cupcf/tables.md").read_text()


def test_committed_report_is_up_to_date(cupcf):
    shutil.copytree(ROOT / "results", "results", ignore=shutil.ignore_patterns("README.md"))
    cupcf("report")
    assert Path("results/README.md").read_text() == (ROOT / "results" / "README.md").read_text()


def test_rankers_reach_the_expected_ndcg(movielens):
    expected = {
        "popular:positive=none": 0.1722,
        "pearson": 0.1480,
        "cupcf": 0.2779,
        "nhsm": 0.3235,
        "nhsm:k=50": 0.3445,
        "rp3beta:k=500,alpha=0.6,beta=0.3,positive=none": 0.3258,
        "ease:penalty=500,positive=none": 0.3634,
        "ease:penalty=200": 0.3737,
        "ease:penalty=250,lower=0.5": 0.3846,
    }
    leaderboard = cf.evaluate(methods=list(expected), metric="ndcg@10", like=4, top_n=10).compare()
    assert leaderboard.set_index("method").value.to_dict() == pytest.approx(expected, abs=0.001)
