"""A built-in method and its restatement as a plug-in give the same numbers."""

from pathlib import Path

import pandas as pd
import pytest

import cupcf_cli as cf
from support.contracts import (
    HISTORY_SPLITTERS,
    assert_tables_equal,
    create_interactions,
    create_settings,
    parametrize_feedback,
    parametrize_splitter,
    run_evaluation,
)

PLUGINS = [Path(__file__).with_name("restated_methods.py")]

# In each specification, `{}` is empty for the built-in and `restated-` for the plug-in.
RANKER_SPECS = [
    "{}jaccard",
    "{}jaccard:side=item,k=4",
    "{}jaccard:k=2/8,tune=ndcg@5",
    "{}popular",
    "{}ease:penalty=10",
    "{}ease:penalty=1/100,tune=ndcg@5",
    "{}markov",
    "blend:of={0}jaccard+{0}markov",
    "blend:of={0}popular+{0}markov,weights=learned",
]
NEIGHBOR_SPECS = [
    "{}pearson:k=5",
    "{}pearson:k=5,select=global,rank=prediction",
    "{}pearson:side=item,shrinkage=10",
    "pearson:k=4,rank=prediction,predictor={}centred",
    "pearson:side=item,predictor={}centred",
]
# `predict(users, items)` identifies users by index, so it can serve neither a new user nor `--no-refit`.
RATING_MODEL_SPECS = ["{}bias"]
RATING_METRICS = ["mae", "rmse", "nmae", "coverage", "accuracy", "precision", "recall", "f1"]


def list_specs(feedback, has_new_rows):
    if feedback == "implicit":
        return RANKER_SPECS
    return RANKER_SPECS + NEIGHBOR_SPECS + ([] if has_new_rows else RATING_MODEL_SPECS)


def evaluate_specs(feedback, specs, prefix, **settings):
    """Evaluate the specifications with this prefix, under labels that do not have it."""
    outputs = run_evaluation(feedback, methods=[spec.format(prefix) for spec in specs], plugins=PLUGINS, **settings)
    return {name: table.replace("restated-", "", regex=True) for name, table in outputs.get_tables().items()}


@pytest.mark.parametrize("refit", [True, False], ids=["refit", "no-refit"])
@parametrize_splitter
@parametrize_feedback
def test_plugin_evaluation_equals_builtin(feedback, splitter, refit):
    specs = list_specs(feedback, has_new_rows=not refit or splitter in HISTORY_SPLITTERS)
    settings = create_settings(feedback, splitter) | {"refit": refit, "negatives": 3}
    expected = evaluate_specs(feedback, specs, "", **settings)
    actual = evaluate_specs(feedback, specs, "restated-", **settings)
    if feedback == "explicit":
        # The built-in `popular` also predicts ratings, and its restatement only ranks.
        expected["predictions"] = expected["predictions"].query("method != 'popular'")
        is_rating_metric = expected["metrics"].metric.isin(RATING_METRICS)
        expected["metrics"] = expected["metrics"][~(is_rating_metric & (expected["metrics"].method == "popular"))]
    for name, table in expected.items():
        assert_tables_equal(actual[name], table, name)


@pytest.mark.parametrize(
    ("feedback", "spec"),
    [(feedback, spec) for feedback in ["explicit", "implicit"] for spec in list_specs(feedback, has_new_rows=True)],
)
def test_plugin_recommendations_equal_builtin_for_known_and_new_users(feedback, spec):
    interactions = create_interactions(feedback)
    history = interactions[interactions.user == "5"].drop(columns="user")
    training = interactions[interactions.user != "5"]
    builtin = cf.fit(spec.format(""), training, jobs=1)
    plugin = cf.fit(spec.format("restated-"), training, jobs=1, plugins=PLUGINS)
    columns = ["user", "item", "rank", "score", "fallback"]
    for query in [{}, {"users": ["2", "unknown"]}, {"ratings": history}, {"ratings": history[:1]}, {"ratings": {}}]:
        # `ease` computes in single precision.
        assert_tables_equal(plugin.recommend(**query)[columns], builtin.recommend(**query)[columns], tolerance=1e-5)


@pytest.mark.parametrize("splitter", ["shuffled", "time", "leave-one-out"])
def test_iterative_plugin_has_the_learning_curve_of_the_builtin(splitter):
    specs = ["{}non-negative-mf:factors=3,epochs=auto,max_epochs=30", "{}non-negative-mf:epochs=2/5,tune=rmse"]
    expected, actual = (
        evaluate_specs("explicit", specs, prefix, **create_settings("explicit", splitter))
        for prefix in ("", "restated-")
    )
    assert len(expected["learning_curves"]) > 10
    for name in ["learning_curves", "trials", "choices"]:
        assert_tables_equal(actual[name], expected[name], name)


def test_plugin_measure_gives_no_vote_to_a_similarity_of_rounding_noise():
    """The covariance of users u and v is exactly 0, and its floating-point sum is not."""
    interactions = pd.DataFrame({"user": list("uuuvvvv"), "item": list("abcabcd"), "rating": [1, 1, 3, 1, 1, 1, 3]})
    expected = cf.fit("pearson", interactions).predict([("u", "d")])
    assert_tables_equal(cf.fit("restated-pearson", interactions, plugins=PLUGINS).predict([("u", "d")]), expected)
