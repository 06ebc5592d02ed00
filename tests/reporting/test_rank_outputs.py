"""The comparison over several data sets, in the terminal, the run directory and the API."""

from pathlib import Path

import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.errors import ConfigError
from cupcf_cli.reporting.files import is_run_file
from support.samples import generate_rows, to_csv_text

SETTINGS = {"only_fold": 1, "ranking": "none"}


@pytest.fixture
def data():
    names = [f"set{seed}.csv" for seed in range(3)]
    for seed, name in enumerate(names):
        Path(name).write_text(to_csv_text(generate_rows(30, 20, seed)))
    return names


def test_terminal_files_and_api_agree(cupcf, data):
    methods = ["bias", {"name": "user-mean", "label": "=a_b & $c$"}, "global-mean"]
    results = cf.evaluate(data=data, methods=methods, out="run", **SETTINGS)
    frame = results.compare_datasets()
    assert ",".join(frame) == "method,average_rank,wins,ties,losses,p_value,friedman_p_value"
    assert (
        frame.set_index("method").average_rank.to_dict() == results.compare().groupby("method")["rank"].mean().to_dict()
    )
    pd.testing.assert_frame_equal(
        pd.read_csv("run/ranks.csv").replace("'=a_b & $c$", "=a_b & $c$"), frame, check_dtype=False
    )

    text = cupcf("compare run").stdout
    assert "Average rank over 3 data sets, by MAE" in text
    assert "With fewer than 6 data sets, a two-sided test cannot reach 0.05" in text
    names = ["ranks.csv", "ranks.png", "paper/ranks.tex", "paper/ranks.pdf", "paper/figure-ranks.tex"]
    assert all(Path("run", name).is_file() and is_run_file(name) for name in names)
    assert r"=a\_b \& \$c\$" in Path("run/paper/ranks.tex").read_text()


def test_metric_and_reference_can_be_chosen(data):
    results = cf.evaluate(data=data, methods=["bias", "user-mean"], **SETTINGS)
    values = results.compare("rmse").pivot(index="data", columns="method", values="value")
    frame = results.compare_datasets("rmse", reference="user-mean").set_index("method")
    assert frame.wins["bias"] == sum(values["bias"] < values["user-mean"])
    assert frame.loc["user-mean", "wins":].isna().all()


def test_each_dataset_and_sweep_counts_once(data):
    study = cf.evaluate(data=data, methods=["bias", "cos:k=2/3/4"], train_share=[0.5, 1], **SETTINGS)
    expected = cf.evaluate(data=data, methods=["bias", "cos:k=3"], **SETTINGS)
    pd.testing.assert_frame_equal(study.compare_datasets(), expected.compare_datasets())


def test_single_sweep_ranks_its_points(data):
    frame = cf.evaluate(data=data, methods=["cos:k=2/3/4"], **SETTINGS).compare_datasets()
    assert sorted(frame.method) == ["cos:k=2", "cos:k=3", "cos:k=4"]


def test_ratings_and_implicit_data_are_ranked_by_their_own_metrics(data):
    results = cf.evaluate(
        data=[data[0], {"path": data[1], "implicit": True}], methods=["cosine", "jaccard"], only_fold=1
    )
    assert "by MAE on set0.csv, and by nDCG@10 on set1.csv" in repr(results)


@pytest.mark.parametrize(("dataset_count", "methods"), [(1, ["bias", "user-mean"]), (2, ["bias"])])
def test_ranks_need_two_methods_and_two_datasets(data, dataset_count, methods):
    results = cf.evaluate(data=data[:dataset_count], methods=methods, train_share=[0.5, 1], **SETTINGS)
    assert "Average rank" not in repr(results)
    with pytest.raises(ConfigError, match="at least two methods, and two data sets"):
        results.compare_datasets()
