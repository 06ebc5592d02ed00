"""Under every splitter, a metric and its restatement as a plug-in agree, and groups partition the users."""

from pathlib import Path

import numpy as np
import pytest

from support.contracts import create_settings, parametrize_feedback, parametrize_splitter, run_evaluation

PLUGIN = Path(__file__).with_name("restated_metrics.py")


@parametrize_splitter
@parametrize_feedback
def test_plugin_metric_gives_the_same_values_tests_and_choices(feedback, splitter):
    methods = [
        "popular",
        {"name": "ease", "penalty": [1, 100], "tune": "capped_recall@5", "label": "built-in"},
        {"name": "ease", "penalty": [1, 100], "tune": "restated_capped_recall@5", "label": "plug-in"},
    ]
    settings = create_settings(feedback, splitter) | {"by_profile": True, "metric": "capped_recall"}
    outputs = run_evaluation(feedback, methods=methods, plugins=PLUGIN, **settings)

    metrics = outputs.metrics.set_index("metric").value
    expected = metrics[metrics.index.str.startswith("capped_recall")]
    actual = metrics[metrics.index.str.startswith("restated_capped_recall")]
    assert actual.index.tolist() == [f"restated_{name}" for name in expected.index]
    np.testing.assert_allclose(actual, expected)
    trial_values = outputs.trials.groupby("method").value.agg(list)
    np.testing.assert_allclose(trial_values["plug-in"], trial_values["built-in"])
    p_values = [outputs.results.compare(name).p_value for name in ("capped_recall", "restated_capped_recall")]
    np.testing.assert_allclose(*p_values)

    (condition,) = outputs.results.run.conditions
    key = condition.resolve_key("ndcg")
    group_sums = [
        sums
        for (label, other), sums in condition.user_sums.items()
        if label == "popular" and other.group and other._replace(group=None) == key
    ]
    assert np.sum(group_sums, axis=0) == pytest.approx(np.array(condition.user_sums["popular", key]))
