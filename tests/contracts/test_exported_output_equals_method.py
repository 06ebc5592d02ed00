"""A method and its exported output, read back through `file:`, give the same numbers."""

from itertools import product

import pytest

import cupcf_cli as cf
from support.contracts import (
    ITEM_COUNT,
    LIST_LENGTH,
    SPLITTER_SETTINGS,
    assert_tables_equal,
    create_interactions_with_special_ids,
    create_settings,
    get_reference_outputs,
    parametrize_feedback,
    parametrize_splitter,
)


def evaluate_export(export, **settings):
    """Write each method's rows to a file, and return the metrics of those files under the methods' labels."""
    methods = []
    for index, (label, rows) in enumerate(export.groupby("method")):
        rows.to_csv(f"export-{index}.csv", index=False)
        methods.append({"name": "file", "path": f"export-{index}.csv", "label": label})
    return cf.evaluate(methods=methods, top_n=LIST_LENGTH, jobs=1, quiet=True, **settings).metrics


@parametrize_splitter
def test_exported_predictions_give_the_same_metrics(splitter):
    reference = get_reference_outputs("explicit", splitter)
    actual = evaluate_export(reference.predictions, ranking="test-items", **create_settings("explicit", splitter))
    # The file does not mark fallback predictions, so `coverage` cannot be recovered.
    selection = "metric in ['mae', 'rmse', 'accuracy', 'precision', 'recall', 'f1']"
    assert_tables_equal(actual.query(selection), reference.metrics.query(selection))


@parametrize_splitter
@parametrize_feedback
def test_exported_lists_give_the_same_metrics(feedback, splitter):
    reference = get_reference_outputs(feedback, splitter)
    actual = evaluate_export(reference.lists, ranking="catalogue", **create_settings(feedback, splitter))
    # The file does not mark backfilled items, so `filler` cannot be recovered.
    list_metrics = set(actual.metric) - {"filler"}
    assert {"ndcg", "catalogue_recall", "novelty"} <= list_metrics
    expected = reference.metrics[reference.metrics.metric.isin(list_metrics)]
    assert_tables_equal(actual[actual.metric.isin(list_metrics)], expected)


@pytest.mark.parametrize(("export", "metric"), [("predictions", "mae"), ("lists", "ndcg")])
def test_exported_file_gives_the_same_metric_with_special_ids(export, metric):
    settings = create_settings("explicit", "per-user", create_interactions_with_special_ids())
    settings |= {"metric": metric, "top_n": LIST_LENGTH}
    expected = cf.evaluate(methods=["bias"], **{export: "export.csv"}, **settings).metrics
    actual = cf.evaluate(methods=[{"name": "file", "path": "export.csv", "label": "bias"}], **settings).metrics
    assert_tables_equal(actual[actual.metric == metric], expected[expected.metric == metric])


@pytest.mark.parametrize(
    ("splitter", "list_length"), [*product(SPLITTER_SETTINGS, [1, ITEM_COUNT // 2]), ("per-user", ITEM_COUNT)]
)
def test_exported_lists_of_any_length_are_accepted(splitter, list_length):
    """A real ranking is accepted even if most of it is hits, or every user has fewer candidates than `top_n`."""
    settings = create_settings("implicit", splitter) | {"top_n": list_length}
    expected = cf.evaluate(methods=["ease"], lists="lists.csv", **settings).metrics
    actual = cf.evaluate(methods=[{"name": "file", "path": "lists.csv", "label": "ease"}], **settings).metrics
    assert_tables_equal(actual.query("metric != 'filler'"), expected.query("metric != 'filler'"))
