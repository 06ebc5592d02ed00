"""Relative tolerances, and the check that fails on significant regressions alone."""

from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.config.check_criteria import CheckCriteria
from cupcf_cli.results.expected_values import ExpectedValues
from cupcf_cli.results.regressions import ConditionPair, apply_paired_tests

GATE = "--no-worse --significance-level 0.05"


@pytest.fixture(autouse=True)
def _skip_figure_rendering(monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *args, **kwargs: None)


def generate_ratings(seed=0):
    """Generate ratings with item biases, so that `bias` is clearly better than `global-mean`."""
    generator = np.random.default_rng(seed)
    users, items = np.nonzero(generator.random((100, 40)) < 0.5)
    ratings = generator.normal(generator.uniform(2, 4, 40)[items], 0.7).round().clip(1, 5)
    return pd.DataFrame({"user": users, "item": items, "rating": ratings})


def evaluate_model(method, **settings):
    settings = {"data": generate_ratings(), "ranking": "none"} | settings
    return cf.evaluate(methods=[{"name": method, "label": "model"}], **settings)


def test_relative_tolerance_is_a_percentage_of_the_expected_value(cupcf):
    results = evaluate_model("bias", out="run")
    mae = results.compare().mae[0]
    for factor, status in [(1 / 1.0201, "differs"), (1 / 1.02, "ok"), (1 / 0.9801, "ok"), (1 / 0.9799, "differs")]:
        Path("paper.csv").write_text(f"method,metric,value\nmodel,mae,{mae * factor}\n")
        assert results.check("paper.csv", tolerance="2%").status.tolist() == [status]
        assert (
            "within 2% of" in cupcf("compare run --against paper.csv --tolerance 2%", code=int(status != "ok")).stderr
        )


def test_gate_fails_only_if_significantly_worse_and_beyond_the_tolerance(cupcf):
    evaluate_model("bias", out="good")
    worse = evaluate_model("global-mean", out="worse")

    frame = cupcf.read_frame(f"compare worse --against good {GATE} --tolerance 2%", code=1).set_index("metric")
    assert frame.status[["mae", "rmse"]].tolist() == ["differs", "differs"]
    assert (frame.columns[-1], frame.fold.isna().all(), frame.p_value["mae"] < 0.001) == ("p_value", True, True)
    api_frame = worse.check("good", "2%", no_worse=True, significance_level=0.05).set_index("metric")
    pd.testing.assert_frame_equal(api_frame, frame, check_dtype=False)

    cupcf(f"compare worse --against good {GATE} --tolerance 90% --metric mae")
    cupcf(f"compare good --against worse {GATE} --metric mae")
    frame = cupcf.read_frame(f"compare good --against good {GATE}")
    assert set(frame.p_value) == {1}

    cupcf("compare worse --against good --no-worse --significance-level 1e-300")
    assert "p_value" not in cupcf.read_frame("compare good --against good")


def test_p_values_are_the_paired_tests_corrected_over_the_changed_values():
    evaluate_model("bias", out="old")
    results = evaluate_model("item-mean")
    both = cf.evaluate(data=generate_ratings(), ranking="none", methods=["bias", "item-mean"])
    p_values = sorted(both.compare(metric).p_value.max() for metric in ("mae", "rmse", "nmae"))
    corrected_p_values = np.maximum.accumulate(np.multiply(p_values, [3, 2, 1]))
    frame = results.check("old", no_worse=True, significance_level=0.05)
    assert sorted(frame.p_value) == pytest.approx([*corrected_p_values, 1], rel=1e-6, abs=0)


def test_rounding_error_does_not_count_toward_the_correction():
    old_run = evaluate_model("global-mean").run
    new_run = evaluate_model("bias").run
    criteria = CheckCriteria.parse(0, means=True, no_worse=True, significance_level=0.05)
    checks, _ = ExpectedValues(criteria, Path(), stored_run=old_run).check_run(new_run, filter_metrics=False)
    assert any(check.actual == check.expected.value for check in checks)

    pairs = {checks[0].expected.label_filter: ConditionPair(*old_run.conditions, *new_run.conditions)}
    perturbed_checks = [check._replace(actual=check.actual * (1 + 1e-12)) for check in checks]
    p_values = [check.p_value for check in apply_paired_tests(perturbed_checks, pairs, 0.05)]
    assert p_values == [check.p_value for check in checks]


def test_each_condition_is_tested_against_its_own():
    data = [{"data": generate_ratings(seed), "label": f"set{seed}"} for seed in (1, 2)]
    evaluate_model("bias", data=data[1:], out="one")
    results = evaluate_model("bias", data=data, out="two")
    for directory in ("one", "two"):
        frame = results.check(directory, no_worse=True, significance_level=0.05)
        assert (set(frame.status), set(frame.p_value)) == ({"ok"}, {1})
    frame = cf.load_run("one").check("two", no_worse=True, significance_level=0.05)
    assert set(zip(frame.data, frame.status, strict=True)) == {("set1", "missing"), ("set2", "ok")}


def test_metric_without_per_user_sums_is_reported_and_cannot_be_requested(cupcf):
    evaluate_model("popular", ranking="catalogue", top_n=5, out="run")
    assert "no paired test of catalogue_coverage, gini" in cupcf(f"compare run --against run {GATE}").stderr
    assert "no paired test of gini" in cupcf.read_error(f"compare run --against run {GATE} --metric ndcg --metric gini")


def test_stored_run_without_per_user_sums_is_rejected():
    run = evaluate_model("bias").run
    stored_run = replace(run, conditions=[replace(run.conditions[0], user_sums={})])
    expected = ExpectedValues(CheckCriteria.parse(0, False, True, 0.05), Path("old"), stored_run=stored_run)
    with pytest.raises(cf.RunFolderError, match="no per-user sums of mae"):
        expected.check_run(run, filter_metrics=False)


def test_gate_needs_all_of_the_same_folds():
    evaluate_model("bias", only_fold=1, out="run")
    with pytest.raises(cf.RunFolderError, match=r"folds differ.*without significance_level="):
        evaluate_model("bias").check("run", no_worse=True, significance_level=0.05)


@pytest.mark.parametrize(("split", "seeds"), [("shuffled", [2, 1]), ("time", [1, 2, 3])])
def test_gate_needs_fits_that_can_be_paired(split, seeds):
    settings = {"data": generate_ratings().assign(timestamp=lambda rows: rows.index % 97), "split": split}
    evaluate_model("mf", seed=[1, 2], out="run", **settings)
    with pytest.raises(cf.RunFolderError, match="which has seeds 1, 2"):
        evaluate_model("mf", seed=seeds, **settings).check("run", no_worse=True, significance_level=0.05)


def test_check_of_one_fit_says_what_its_p_values_cover(cupcf):
    evaluate_model("bias", only_fold=1, out="run")
    assert "randomness of training" in cupcf(f"compare run --against run {GATE} --format markdown").stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (f"--against paper.csv {GATE}", "which a table lacks"),
        (f"--against published {GATE}", "which a table lacks"),
        ("--against paper.csv --significance-level 0.05", "needs --no-worse"),
        ("--against paper.csv --no-worse --significance-level 5", "not in the range"),
        ("--significance-level 0.05", "need --against"),
        *((f"--against paper.csv --tolerance {text}", "percentage such as 2%") for text in ("-1%", "2%%", "%", "nan")),
    ],
)
def test_invalid_criteria_are_rejected_before_any_data_is_read(cupcf, flags, message):
    Path("paper.csv").write_text("method,metric,value\ncupcf,mae,1\n")
    assert message in cupcf.read_error(f"compare --data absent.csv {flags}")


def test_gate_seldom_fails_on_a_new_seed_and_always_on_a_regression(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from gate_calibration import TEST_ONLY, TOLERANCE_AND_TEST, TOLERANCE_ONLY, compute_failure_rate, evaluate_seeds

    settings = {"data": generate_ratings(), "top_n": 5, "like": 4}
    runs = evaluate_seeds("kmeans:clusters=5", range(10), **settings)
    run_pairs = list(permutations(runs, 2))
    assert compute_failure_rate(run_pairs, TEST_ONLY) <= 0.05 < compute_failure_rate(run_pairs, TOLERANCE_ONLY)
    worse_run = evaluate_model("user-mean", ranking="test-items", **settings).run
    assert compute_failure_rate([(run, worse_run) for run in runs], TOLERANCE_AND_TEST) == 1
