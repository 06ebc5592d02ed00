"""Exported lists and predictions, and the files that the method `file:` accepts for a run."""

from pathlib import Path

import pandas as pd
import pytest


@pytest.mark.parametrize(("flag", "ranking"), [("--lists", "catalogue"), ("--predictions", "test-items")])
def test_export_of_several_seeds_reproduces_the_metrics(cupcf, ratings_file, flag, ranking):
    command = f"evaluate --data {ratings_file} --folds 2 --top-n 2 --top-n 5 --ranking {ranking}"
    command += " --seed 7 --seed 4000000001"
    expected = cupcf.read_frame(f"{command} --method cosine:k=3 {flag} rows.csv")
    actual = cupcf.read_frame(f"{command} --method file:path=rows.csv")
    joined = actual.merge(expected, on=["fold", "metric", "threshold", "top_n", "seed"])
    joined = joined[~joined.metric.isin(["filler", "coverage"])]  # A file does not record where the method fell back.
    assert len(joined) >= 0.8 * len(actual) > 0
    assert joined.value_x.tolist() == pytest.approx(joined.value_y.tolist(), nan_ok=True)

    pd.read_csv("rows.csv").query("seed == 7").drop(columns="seed").to_csv("rows.csv", index=False)
    assert "column named seed" in cupcf.read_error(f"{command} --method file:path=rows.csv")


def test_invalid_export_is_rejected_before_any_file_is_written(cupcf, ratings_file):
    for flags, expected_text in (
        (f"--lists {ratings_file}", "is an input"),
        ("--lists run/metrics.csv --out run", "of its own"),
        ("--lists a.csv --predictions a.csv", "the same file"),
        ("--lists a.csv", "--ranking catalogue"),
    ):
        assert expected_text in cupcf.read_error(f"evaluate --data {ratings_file} --method bias {flags}")
    assert not Path("a.csv").exists()


def test_external_file_may_have_a_title_but_no_values_above_its_header(cupcf, ratings_file):
    path = Path("predictions.csv")
    cupcf(f"evaluate --data {ratings_file} --method bias --predictions {path}")
    text = path.read_text()
    command = f"evaluate --data {ratings_file} --method file:path={path} -q"
    path.write_text(f"Predictions of version 2\n{text}")
    cupcf(command)
    path.write_text(f"ann,film,3.5\n{text}")
    assert "row of values above its header" in cupcf.read_error(command)


def test_external_file_needs_a_column_for_each_varying_condition(cupcf, ratings_file):
    cupcf(f"evaluate --data {ratings_file} --method bias --predictions predictions.csv")
    command = f"compare --data {ratings_file} --method file:path=predictions.csv -q"
    assert "column named train_share" in cupcf.read_error(f"{command} --train-share 0.1 --train-share 1")
    Path(ratings_file).copy("copy.csv")
    assert "column named data" in cupcf.read_error(f"{command} --data copy.csv")


def test_external_file_needs_no_column_for_given(cupcf, ratings_file):
    command = f"evaluate --data {ratings_file} --given 2 --given all"
    expected = cupcf.read_frame(f"{command} --method bias --predictions predictions.csv").query("metric == 'mae'")
    pd.read_csv("predictions.csv", dtype=str).drop(columns="given").to_csv("predictions.csv", index=False)
    actual = cupcf.read_frame(f"{command} --method file:path=predictions.csv").query("metric == 'mae'")
    assert actual.value.tolist() == expected.value.tolist()
