"""The tables, warnings and figures on tuning and running times."""

import math
from pathlib import Path

import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.reporting.contents import build_all_tables
from cupcf_cli.reporting.figures import iterate_charts
from cupcf_cli.reporting.files import is_run_file
from cupcf_cli.reporting.plotting import use_figure_style
from support.samples import generate_rows, to_csv_text, to_dataframe

DATA = to_dataframe(generate_rows(30, 20, seed=1))


def test_selection_on_grid_boundary_is_reported(cupcf, ratings_file):
    result = cupcf(f"compare --data {ratings_file} --method cos:k=3/4,tune=mae --method bias --out run")
    (note,) = [note for note in cf.load_run("run").notes if "edge" in note]
    assert note.endswith("cos:k=3/4,tune=mae (k in 5 of 5 folds).")
    assert note in result.stderr
    assert note in cupcf("compare run --format csv").stderr
    assert pd.read_csv("run/choices.csv")["At an edge"].tolist() == ["k"] * 5
    assert r"k in \{3, 4\} for cos" in " ".join(Path("run/paper/protocol.tex").read_text().split())
    pd.testing.assert_frame_equal(pd.read_csv("run/trials.csv"), cf.load_run("run").trials)


def test_failed_trials_are_counted_and_skipped_in_curve():
    results = cf.evaluate(data=DATA, methods=["cos"], trials=4, only_fold=1)
    trials = results.run.conditions[0].trials
    trials[:] = [trial._replace(value=value) for trial, value in zip(trials, [0.9, math.nan, 0.7, 0.8], strict=True)]
    assert "Trials that could not run and were skipped: 1 of 4 for cos." in results.notes
    assert build_all_tables(results.run)["choices"].to_frame()["Skipped trials"].tolist() == [1]
    with use_figure_style():
        (curve,) = dict(iterate_charts(results.run))["tuning"].figure.axes[0].lines
    assert curve.get_xydata().tolist() == [[1, 0.9], [2, 0.9], [3, 0.7], [4, 0.7]]


def test_timings_are_written_only_when_configured(cupcf, ratings_file):
    Path("other.csv").write_text(to_csv_text(generate_rows(25, 20, seed=2)))
    line = (
        f"compare --data {ratings_file} --data other.csv --method bias --method ease --trials 2 --only-fold 1 --out run"
    )
    assert "Running times" in cupcf(f"{line} --timings").stdout
    measured = cf.load_run("run").timings
    assert len(pd.read_csv("run/timings.csv")) == len(measured) == 4
    fits = pd.read_csv("run/times.csv")["other.csv Fit (s)"]
    assert fits.tolist() == pytest.approx(measured.query("data == 'other.csv'").fit_seconds.tolist())
    names = [path.relative_to("run").as_posix() for path in Path("run").rglob("*.*") if path.name[0] != "."]
    assert [name for name in names if not is_run_file(name)] == []
    assert "Running times" not in cupcf(line).stdout
    assert not Path("run/timings.csv").exists()
