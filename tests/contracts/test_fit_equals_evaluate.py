"""An evaluation and a model that is fitted to its training file give the same lists and predictions."""

import re

import pandas as pd

import cupcf_cli as cf
from support.contracts import (
    LIST_LENGTH,
    SIDE_INFORMATION,
    assert_tables_equal,
    create_interactions,
    create_settings,
    list_method_specs,
    parametrize_feedback,
    read_csv,
    run_evaluation,
)


@parametrize_feedback
def test_fitted_model_gives_the_evaluated_lists_and_predictions(feedback):
    """User 0 and item 100 occur only in the test file. Their ids sort first, so they shift every other index."""
    interactions = create_interactions(feedback)
    training = interactions[50:]
    test = pd.concat([interactions[:50], interactions[:1].assign(user="0"), interactions[:1].assign(item="100")])
    specs = list_method_specs(feedback)
    expected = run_evaluation(feedback, methods=specs, data=training, test=test)
    lists = []
    predictions = []
    for spec, label in zip(specs, expected.metrics.method.unique(), strict=True):
        model = cf.fit(spec, training, jobs=1, top_n=LIST_LENGTH, **SIDE_INFORMATION)
        lists.append(model.recommend(test.user.unique().tolist(), n=LIST_LENGTH).assign(method=label, fold=1))
        if feedback == "explicit" and label in set(expected.predictions.method):
            predictions.append(model.predict(test[["user", "item"]]).assign(method=label, fold=1))
    assert_tables_equal(pd.concat(lists)[expected.lists.columns], expected.lists, "lists")
    if feedback == "explicit":
        assert_tables_equal(pd.concat(predictions)[expected.predictions.columns], expected.predictions, "predictions")


@parametrize_feedback
def test_held_out_user_gets_the_list_of_a_new_user(feedback):
    """A model that is fitted to `train.csv` has never seen the held-out users, so this also rules out a leak."""
    settings = create_settings(feedback, "held-out-users", create_interactions(feedback, has_tied_timestamps=False))
    cf.split(out="folds", with_times=True, **settings)
    histories = read_csv("folds/1/history.csv")
    # Without a split, a model has another validation split.
    # A new user has no id, and so no features or trust links.
    pattern = "tune=|learned|cupcf-plus|feature-cosine$|moletrust|(bayes-mf).*features=use"
    specs = [spec for spec in list_method_specs(feedback) if not re.search(pattern, spec)]
    expected = run_evaluation(feedback, methods=specs, **settings).lists
    lists = []
    for spec, label in zip(specs, expected.method.unique(), strict=True):
        model = cf.fit(spec, "folds/1/train.csv", jobs=1, **SIDE_INFORMATION)
        for user in expected.user.unique():
            recommendations = model.recommend(ratings=histories[histories.user == user], n=LIST_LENGTH)
            lists.append(recommendations.assign(method=label, fold=1, user=user))
    assert_tables_equal(pd.concat(lists)[expected.columns], expected, "lists")
