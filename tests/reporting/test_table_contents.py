"""The tables show covered errors, ties in tuning and the hardware of timings."""

import platform
from dataclasses import replace

import pytest

import cupcf_cli as cf
from cupcf_cli.reporting.contents import build_compare_tables
from cupcf_cli.results.merging import merge_runs
from support.samples import generate_rows, to_dataframe

DATA = to_dataframe(generate_rows(30, 20, seed=1))


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"metric": "rmse"},
        {"metric": ["mae", "rmse"]},
        {"methods": ["popular", "pearson:k=2"], "metric": "ndcg@5"},
        {"train_share": [0.5, 1]},
    ],
)
def test_compare_shows_covered_errors(settings):
    results = cf.evaluate(**{"data": DATA, "methods": ["bias", "pearson:k=2"], "covered": True, "folds": 2} | settings)
    for metric in ("mae_covered", "rmse_covered"):
        expected = results.run.conditions[-1].get_mean("pearson:k=2", metric)
        assert f"{expected:.4f}" in repr(results)
        assert results.compare().query("method == 'pearson:k=2'")[metric].iloc[-1] == expected


def test_tied_grid_is_reported_without_advice_to_widen_it():
    results = cf.evaluate(data=DATA, methods="pearson:k=50/100/200,tune=rmse", folds=2)
    (note,) = results.notes
    assert "tie" in note
    assert "k in 2 of 2 folds" in note
    assert "edge" not in repr(results)
    assert not results.choices.at_edge.any()


def test_tie_in_one_option_keeps_the_edge_of_another():
    results = cf.evaluate(data=DATA, methods="pearson:k=50/100,damping=0.1/0.2,tune=rmse", only_fold=1)
    table = build_compare_tables(results.run)["choices"].to_frame()
    assert table[["At an edge", "Tied"]].to_numpy().tolist() == [["damping", "k"]]


def test_timings_table_has_totals_and_each_methods_environment():
    settings = {"data": DATA, "only_fold": 1, "timings": True}
    first = cf.evaluate(methods="pearson", jobs=1, **settings).run
    second = cf.evaluate(methods="bias", jobs=3, **settings).run
    table = build_compare_tables(merge_runs({"a": first, "b": second}))["times"]
    for _, fit_seconds, inference_seconds, total_seconds in table.rows:
        assert total_seconds == fit_seconds + inference_seconds
    notes = " ".join(table.notes)
    assert "compute similarities during inference" in notes
    assert "Measured with 1 thread on " in notes
    assert f"{platform.system()}) for pearson; 3 threads on " in notes

    timings = [timing._replace(environment="") for timing in second.conditions[0].timings]
    old_run = replace(second, conditions=[replace(second.conditions[0], timings=timings)])
    assert build_compare_tables(old_run)["times"].notes[1:] == ["Measured with unrecorded hardware."]
