"""One run of all methods and two merged runs of half of them give the same numbers."""

from contextlib import suppress

import pytest

import cupcf_cli as cf
from support.contracts import (
    assert_tables_equal,
    create_settings,
    parametrize_feedback,
    parametrize_splitter,
    partition_method_specs,
    run_evaluation,
)
from support.samples import generate_rows, to_dataframe


@pytest.fixture(autouse=True)
def _skip_figure_rendering(monkeypatch):
    """Rendering would take most of the time of saving a run, and no number comes from a figure."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *args, **kwargs: None)


@parametrize_splitter
@parametrize_feedback
def test_merged_runs_give_the_same_metrics_choices_and_significance(cupcf, feedback, splitter):
    specs = ["jaccard:k=2/8,tune=ndcg@5", *partition_method_specs(feedback, splitter)]
    middle = len(specs) // 2
    settings = create_settings(feedback, splitter)
    run_evaluation(feedback, methods=specs[:middle], out="first", **settings)
    run_evaluation(feedback, methods=specs[middle:], out="second", **settings)
    merged = cf.load_run("first", "second")
    expected = run_evaluation(feedback, methods=specs, **settings).results
    for name in ["metrics", "choices", "trials"]:
        assert_tables_equal(getattr(merged, name), getattr(expected, name), name)
    comparison = expected.compare("ndcg@5")
    assert_tables_equal(merged.compare("ndcg@5"), comparison, "compare")
    assert_tables_equal(cupcf.read_frame("compare first second --metric ndcg@5"), comparison, "cupcf compare")


def test_merged_runs_give_the_same_ranks_over_datasets():
    data = [{"data": to_dataframe(generate_rows(30, 20, seed)), "label": f"set{seed}"} for seed in range(3)]
    settings = {"data": data, "only_fold": 1, "ranking": "none"}
    cf.evaluate(methods=["bias"], out="first", **settings)
    cf.evaluate(methods=["user-mean", "pearson:k=2/3/4"], out="second", **settings)
    expected = cf.evaluate(methods=["bias", "user-mean", "pearson:k=2/3/4"], **settings)
    assert_tables_equal(cf.load_run("first", "second").compare_datasets(), expected.compare_datasets())


def test_merged_runs_equal_one_run_or_are_rejected_without_a_tuning_metric():
    """Without `metric`, a run's other methods may decide which metric a method is tuned for."""
    settings = create_settings("explicit", "per-user") | {"trials": 3, "ranking": "catalogue", "quiet": True}
    cf.evaluate(methods=["pearson"], out="first", **settings)
    cf.evaluate(methods=["ease"], out="second", **settings)
    expected = cf.evaluate(methods=["pearson", "ease"], **settings)
    with suppress(cf.RunFolderError):
        assert_tables_equal(cf.load_run("first", "second").trials, expected.trials, "trials")
