"""The command line, on CSV files, and the Python API, on DataFrames, give the same numbers."""

import pytest

import cupcf_cli as cf
from support.contracts import (
    SIDE_INFORMATION,
    assert_tables_equal,
    create_arguments,
    create_interactions,
    create_metric_settings,
    create_settings,
    get_reference_outputs,
    list_method_specs,
    parametrize_feedback,
    parametrize_splitter,
    partition_method_specs,
    read_csv,
    select_methods,
)


@parametrize_splitter
@parametrize_feedback
def test_evaluate_command_equals_api(cupcf, feedback, splitter):
    settings = create_settings(feedback, splitter) | create_metric_settings(feedback)
    settings |= {"methods": partition_method_specs(feedback, splitter), "lists": "lists.csv"}
    if feedback == "explicit":
        settings["predictions"] = "predictions.csv"
    metrics = cupcf.read_frame("evaluate", *create_arguments(settings))
    expected = select_methods(get_reference_outputs(feedback, splitter), metrics.method)
    assert metrics.method.nunique() == len(settings["methods"])
    assert_tables_equal(metrics, expected.metrics, "metrics")
    assert_tables_equal(read_csv("lists.csv"), expected.lists, "lists")
    if feedback == "explicit":
        assert_tables_equal(read_csv("predictions.csv"), expected.predictions, "predictions")


@parametrize_splitter
@parametrize_feedback
def test_compare_command_equals_api(cupcf, feedback, splitter):
    settings = create_settings(feedback, splitter) | create_metric_settings(feedback)
    settings |= {"methods": partition_method_specs(feedback, splitter), "seed": 7}
    expected = cf.evaluate(quiet=True, **settings).compare()
    assert_tables_equal(cupcf.read_frame("compare", *create_arguments(settings)), expected)


@pytest.mark.parametrize("spec", list_method_specs("explicit"))
def test_predict_and_similarity_commands_equal_api(cupcf, spec):
    assert_model_commands_equal_api(cupcf, "explicit", spec)


@pytest.mark.parametrize("spec", ["cosine", "popular", "ease", "markov", "cupcf-plus"])
def test_predict_and_similarity_commands_equal_api_on_implicit_data(cupcf, spec):
    assert_model_commands_equal_api(cupcf, "implicit", spec)


def assert_model_commands_equal_api(cupcf, feedback, spec):
    interactions = create_interactions(feedback)
    history = interactions[interactions.user == "5"].drop(columns="user")
    pairs = interactions[["user", "item"]][:12].assign(item=lambda rows: rows.item.to_numpy()[::-1]).drop_duplicates()
    pairs.iloc[0, 0] = "unknown"
    pairs.iloc[1, 1] = "unknown"
    arguments = create_arguments({"data": interactions, "methods": spec, "seed": 7, "jobs": 1, **SIDE_INFORMATION})
    model = cf.fit(spec, interactions, seed=7, jobs=1, **SIDE_INFORMATION)

    assert_tables_equal(cupcf.read_frame("predict --top 5", *arguments), model.recommend(n=5), "lists")

    actual = cupcf.read_frame("predict --top 5", *arguments, *create_arguments({"ratings": history}))
    assert_tables_equal(actual, model.recommend(ratings=history, n=5), "list of a new user")

    actual = cupcf.read_frame("predict", *arguments, *create_arguments({"pairs": pairs}))
    assert_tables_equal(actual, model.predict(pairs) if "prediction" in actual else model.score(pairs), "pairs")

    try:
        expected = model.similar(item="103", n=5)
    except cf.ConfigError as error:
        assert str(error) in cupcf.read_error("similarity --item 103 --top 5", *arguments)  # noqa: PT017
    else:
        assert_tables_equal(cupcf.read_frame("similarity --item 103 --top 5", *arguments), expected, "similar items")


@pytest.mark.parametrize("spec", ["cupcf", "cosine", "pearson:k=2/8,tune=mae"])
def test_similarity_command_equals_api_for_users(cupcf, spec):
    interactions = create_interactions("explicit")
    actual = cupcf.read_frame("similarity --top 5", *create_arguments({"data": interactions, "methods": spec}))
    assert_tables_equal(actual, cf.fit(spec, interactions).similar(n=5))
