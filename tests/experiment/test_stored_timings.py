"""Timings are stored separately from the metrics, and do not change them."""

import pandas as pd

import cupcf_cli as cf
from cupcf_cli.reporting.csv_tables import build_timings_csv_table


def test_timed_run_has_equal_metrics_and_a_timing_for_each_method_and_fold(ratings_file):
    methods = ["cosine:k=1/3,tune=mae", "ease", "cupcf"]
    settings = {"data": ratings_file, "folds": 2, "methods": methods}
    timed_results = cf.evaluate(timings=True, out="timed", **settings)
    pd.testing.assert_frame_equal(timed_results.metrics, cf.evaluate(**settings).metrics)
    timings = build_timings_csv_table(cf.load_run("timed").run).to_frame()
    assert timings[["method", "fold"]].values.tolist() == [[method, fold] for method in methods for fold in (1, 2)]
    assert (timings[["fit_seconds", "answer_seconds"]] > 0).all(axis=None)
