"""A tuned method and a parameter sweep give the results of the corresponding single runs."""

import pandas as pd
import pytest


def test_tuned_method_reports_and_uses_its_selected_value(cupcf, ratings_file):
    result = cupcf(f"evaluate --data {ratings_file} --method pearson:k=1/2/300,tune=mae --out run --format csv")
    tuned_errors = pd.read_csv("run/metrics.csv").query("metric == 'mae'").value
    sweep = cupcf.read_frame(f"evaluate --data {ratings_file} --method pearson:k=1/2/300")
    sweep_errors = sweep.query("metric == 'mae'").set_index(["method", "fold"]).value
    choices = pd.read_csv("run/choices.csv")
    expected = [sweep_errors[f"pearson:{options}", fold] for _, fold, options, *_ in choices.to_numpy()]
    assert tuned_errors.tolist() == pytest.approx(expected)
    assert choices.Chosen.mode().item() == "k=300"
    assert "fold 5: chose k=" in result.stderr


def test_sweep_equals_its_single_runs(cupcf, ratings_file):
    sweep = cupcf.read_frame(f"evaluate --data {ratings_file} --method cupcf:k=2/25/5,threshold=none/0.001")
    assert sweep.method.nunique() == 6
    for label, rows in sweep.groupby("method"):
        assert rows.reset_index(drop=True).equals(cupcf.read_frame(f"evaluate --data {ratings_file} --method {label}"))


def test_sweep_table_states_that_it_is_not_tuned(cupcf, ratings_file):
    assert "not a tuned result" in cupcf(f"compare --data {ratings_file} --method cupcf:k=2/5 --format markdown").stdout
