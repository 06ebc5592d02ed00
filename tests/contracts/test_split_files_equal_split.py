"""A built-in split and its files, passed back as `--data` and `--test`, give the same numbers."""

from pathlib import Path

import pandas as pd

import cupcf_cli as cf
from support.contracts import (
    SECONDS_PER_DAY,
    assert_outputs_equal,
    create_arguments,
    create_interactions,
    create_interactions_with_special_ids,
    create_settings,
    get_reference_outputs,
    list_method_specs,
    parametrize_feedback,
    parametrize_splitter,
    partition_method_specs,
    run_evaluation,
)


def export_first_fold(cupcf, settings):
    """Write the split's files, and return the keywords that read fold 1 back. Later folds have other model seeds."""
    cupcf("split --with-times --out folds", *create_arguments(settings))
    files = {"data": "folds/1/train.csv", "test": "folds/1/test.csv", "history": "folds/1/history.csv"}
    return {key: path for key, path in files.items() if Path(path).exists()} | {
        "allow_repeats": settings.get("allow_repeats"),
        "unknown_users": settings.get("split") == "held-out-items",
    }


def select_first_fold(table):
    return table[table.fold == 1]


@parametrize_splitter
@parametrize_feedback
def test_split_files_give_the_same_outputs(cupcf, feedback, splitter):
    files = export_first_fold(cupcf, create_settings(feedback, splitter))
    actual = run_evaluation(feedback, methods=list_method_specs(feedback), **files)
    assert_outputs_equal(actual, get_reference_outputs(feedback, splitter), select_first_fold)


@parametrize_splitter
@parametrize_feedback
def test_split_files_give_the_same_search_without_refit(cupcf, feedback, splitter):
    options = {"refit": False, "trials": 2, "metric": "ndcg@5"}
    settings = create_settings(feedback, splitter)
    files = export_first_fold(cupcf, settings)
    methods = list(dict.fromkeys(["jaccard", *partition_method_specs(feedback, splitter)]))
    expected = run_evaluation(feedback, methods=methods, **settings, **options)
    actual = run_evaluation(feedback, methods=methods, **files, **options)
    assert_outputs_equal(actual, expected, select_first_fold)


@parametrize_splitter
@parametrize_feedback
def test_split_files_give_the_same_outputs_with_repeated_pairs(cupcf, feedback, splitter):
    interactions = create_interactions(feedback)
    repeats = interactions[::7].assign(timestamp=lambda rows: rows.timestamp + 3 * SECONDS_PER_DAY)
    if feedback == "explicit":
        repeats["rating"] = 6 - repeats.rating
    settings = create_settings(feedback, splitter, pd.concat([repeats, interactions], ignore_index=True))
    files = export_first_fold(cupcf, settings)
    methods = ["popular", "markov", "jaccard"]
    # `per-user-time` counts its fraction before repeats are dropped, so its files do not determine `--holdout`.
    if splitter != "per-user-time":
        methods.append("jaccard:k=2/8,tune=ndcg@5")
    expected = run_evaluation(feedback, methods=methods, **settings)
    assert_outputs_equal(run_evaluation(feedback, methods=methods, **files), expected, select_first_fold)


@parametrize_feedback
def test_split_files_give_the_same_outputs_when_the_split_drops_a_user_and_an_item(cupcf, feedback):
    """User 0 first appears in the test period, so `--split time` drops their row, the only one of item 100."""
    interactions = create_interactions(feedback)
    dropped_row = interactions[:1].assign(user="0", item="100", timestamp=interactions.timestamp.max())
    settings = create_settings(feedback, "time", pd.concat([interactions, dropped_row], ignore_index=True))
    files = export_first_fold(cupcf, settings)
    methods = list_method_specs(feedback)
    expected = run_evaluation(feedback, methods=methods, **settings)
    assert_outputs_equal(run_evaluation(feedback, methods=methods, **files), expected)


def test_split_files_give_the_same_outputs_with_special_ids():
    settings = create_settings("explicit", "per-user", create_interactions_with_special_ids())
    cf.split(out="folds", with_times=True, **settings)
    methods = ["bias", "markov"]
    actual = run_evaluation("explicit", methods=methods, data="folds/1/train.csv", test="folds/1/test.csv")
    assert_outputs_equal(actual, run_evaluation("explicit", methods=methods, **settings))
