"""A check passes only if it compared something, and explains each missing value."""

import json
from pathlib import Path

import pandas as pd
import pytest

from cupcf_cli import load_run


def test_check_rejects_blank_and_conflicting_expected_values(cupcf, ratings_file):
    cupcf(f"evaluate --data {ratings_file} --scale 1 9 --like 9 --out run")
    cupcf("compare run --against run/metrics.csv")

    def check(rows, code):
        Path("paper.csv").write_text(f"method,metric,value\n{rows}\n")
        return cupcf("compare run --against paper.csv --tolerance 9 --format csv", code=code).output

    assert "no values" in check("cupcf,mae,NA", 2)
    assert "differs" in check("cupcf,rmse,1\ncupcf,mae,NA", 1)
    assert "missing" in check("cupcf,rmse,1\ncupfc,mae,", 1)
    assert "line 3" in check("cupcf,mae,1\ncupcf,mae,2", 2)
    assert "1 of 1 value" in check("cupcf,mae,1\ncupcf,mae,1.0", 0)


@pytest.fixture
def run_with_draws(cupcf, ratings_file):
    Path("trial.yaml").write_text(f"data: {ratings_file}\ndraws: 4\nby_profile: true\nranking: none\nfolds: 2")
    cupcf("evaluate trial.yaml --out run")


def test_check_covers_draws(cupcf, run_with_draws):
    cupcf("compare trial.yaml --against run")
    draws = pd.read_csv("run/draws.csv")
    draws.loc[2, "mae"] += 0.1
    draws.to_csv("run/draws.csv", index=False)
    failed = cupcf.read_frame("compare trial.yaml --against run", code=1).query("status != 'ok'")
    assert failed[["metric", "fold"]].to_numpy().tolist() == [["draw_mae", 3]]


@pytest.mark.parametrize("name", ["metrics.csv", "draws.csv"])
def test_load_run_rejects_truncated_csv(cupcf, run_with_draws, name):
    text = Path("run", name).read_text()
    for length in (0, text.index("\n") + 1, text.rindex("\n", 0, -1) + 1, len(text) - 2):
        Path("run", name).write_text(text[:length])
        assert "not a complete run" in cupcf.read_error("compare trial.yaml --against run")


@pytest.mark.parametrize("label", ["a\rb", "  a ", "a\ud800", "a\0", "a\r\nb", "NA", "'=a"])
def test_any_method_label_survives_saving_and_checking(cupcf, ratings_file, label):
    methods = [{"name": "bias", "label": label}, "cupcf: k=5 "]
    Path("mine.yaml").write_text(json.dumps({"data": ratings_file, "methods": methods, "folds": 2, "ranking": "none"}))
    assert cupcf("compare mine.yaml --out run --format csv").stdout == cupcf("compare run --format csv").stdout
    cupcf("compare mine.yaml --against run")
    cupcf("compare run --against run/metrics.csv")


@pytest.mark.parametrize(
    ("row", "code"),
    [("mae,9", 0), ("mae,0", 1), ("coverage,0", 0), ("coverage,2", 1), ("ndcg,0", 1), ("mae,9\ncupcf,rmse,", 1)],
)
def test_no_worse_follows_each_metrics_direction(cupcf, ratings_file, row, code):
    Path("paper.csv").write_text(f"method,metric,value\ncupcf,{row}\n")
    cupcf(f"compare --data {ratings_file} --against paper.csv --no-worse", code=code)


def test_check_covers_only_configured_metrics(cupcf, ratings_file):
    cupcf(f"evaluate --data {ratings_file} --top-n 5 --metric rmse --metric ndcg@7 --metric mrr@3 --out run")
    assert set(cupcf.read_frame("compare run").metric) == {"rmse"}
    rows = cupcf.read_frame("compare run --against run --metric ndcg --metric mrr@3")
    assert set(zip(rows.metric, rows.top_n, strict=True)) == {("ndcg", 3), ("ndcg", 5), ("ndcg", 7), ("mrr", 3)}
    assert set(load_run("run").check("run", metric="mae", no_worse=True).metric) == {"mae"}
    assert "No expected value is of ndcg@9" in cupcf.read_error(
        "compare run --against run --metric mae --metric ndcg@9"
    )


def test_check_explains_missing_values(cupcf, ratings_file):
    Path("paper.csv").write_text("method,metric,fold,value\ncupcf,mae,,1\nbias,rsme,,1\nbias,mae,9,1\n")
    notes = cupcf(f"compare --data {ratings_file} --method bias --method cupcf:k=5 --against paper.csv", code=1).stderr
    assert "no method labelled 'cupcf'. The nearest is 'cupcf:k=5'" in notes
    assert "no rsme for 'bias'. The nearest is 'rmse'" in notes
    assert "lacks that fold" in notes
