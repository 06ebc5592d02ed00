"""A check against a run directory needs the same data, folds and measurement."""

import shutil
from pathlib import Path

import pytest

import cupcf_cli as cf
from cupcf_cli.errors import RunFolderError
from support.samples import ROOT, generate_rows, to_csv_text

SETTINGS = {"data": "small.csv", "methods": "bias", "folds": 2, "top_n": 3, "negatives": 2}


@pytest.fixture(autouse=True)
def _write_inputs(ratings_file, monkeypatch):
    Path("other.csv").write_text(to_csv_text(generate_rows(30, 20, seed=2)))
    shutil.copytree(ROOT / "tests" / "stored", "stored")
    monkeypatch.setattr("cupcf_cli.reporting.figures.iterate_charts", lambda run: [])


def evaluate(**settings):
    return cf.evaluate(**SETTINGS | settings)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"data": "other.csv"}, "data differ"),
        ({"seed": 1}, "folds differ"),
        ({"folds": 3, "only_fold": 1}, "folds differ"),
        ({"train_share": 0.5}, "folds differ"),
        ({"refit": False}, "'refit'"),
        ({"negatives": 3}, "'negatives'"),
        ({"rounding": "none"}, "'rounding'"),
    ],
)
def test_check_rejects_incomparable_run(settings, cause):
    evaluate(out="expected")
    results = evaluate(**settings)
    for options in ({}, {"no_worse": True}, {"means": True}):
        with pytest.raises(RunFolderError, match=rf"{cause}.*pass expected.metrics\.csv"):
            results.check("expected", **options)
    assert "ok" in set(results.check("expected/metrics.csv", tolerance=9).status)


def test_compare_exits_with_2_on_other_folds(cupcf):
    line = "--data small.csv --split per-user --method ease"
    cupcf(f"evaluate {line} --holdout 0.9 --out expected")
    assert "metrics.csv" in cupcf.read_error(f"compare {line} --holdout 0.3 --against expected --no-worse")


def test_check_accepts_subset_of_folds_but_not_its_mean():
    full = evaluate(out="full")
    single = evaluate(only_fold=2, out="single")
    assert set(full.check("single").status) == {"ok"}
    statuses = single.check("full").dropna(subset="expected").groupby("fold").status.agg(set)
    assert statuses.to_dict() == {1: {"missing"}, 2: {"ok"}}
    with pytest.raises(RunFolderError, match="folds differ"):
        single.check("full", means=True)
    with pytest.raises(RunFolderError, match="folds differ"):
        evaluate(only_fold=1).check("single")


def test_check_matches_conditions_by_data_and_folds():
    evaluate(out="one")
    both = evaluate(data=["other.csv", "small.csv"], out="both")
    assert both.check("one")[["data", "status"]].drop_duplicates().to_numpy().tolist() == [["small.csv", "ok"]]
    statuses = evaluate().check("both").dropna(subset="expected").groupby("data").status.agg(set)
    assert statuses.to_dict() == {"other.csv": {"missing"}, "small.csv": {"ok"}}
    Path("other.csv").write_text(to_csv_text(generate_rows(30, 20, seed=3)))
    with pytest.raises(RunFolderError, match="data differ"):
        evaluate(data=["other.csv", "small.csv"]).check("both")


@pytest.mark.parametrize(
    ("directory", "given"),
    [("format-1/run", None), ("format-1/given", [2, 4]), ("format-2/run", [2, "all"]), ("format-3/run", None)],
)
def test_check_compares_folds_of_every_stored_format(directory, given):
    def get_statuses(**settings):
        checks = evaluate(given=given, **settings).check(f"stored/{directory}", metric="mae")
        return set(checks.query("method == 'bias'").status)

    assert get_statuses() == {"ok"}
    assert get_statuses(only_fold=2) == {"ok", "missing"}
    for only_fold in (None, 2):
        with pytest.raises(RunFolderError, match="folds differ"):
            get_statuses(seed=1, only_fold=only_fold)
