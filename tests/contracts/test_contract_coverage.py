"""The contracts cover every registered splitter and method, and their comparison detects a difference."""

import re

import pytest

import cupcf_cli as cf
from support.contracts import (
    BUILTIN_NAMES,
    SPLITTER_SETTINGS,
    create_interactions,
    find_differences,
    get_reference_outputs,
    list_method_specs,
    parametrize_feedback,
    partition_method_specs,
)


def test_every_registered_splitter_has_settings():
    with pytest.raises(cf.ConfigError, match="Choose from: ") as error:
        cf.split(data=create_interactions("explicit"), split="zzzzzz", out="folds")
    registered_names = re.findall(r"[\w-]+", str(error.value).partition("Choose from: ")[2])
    assert {"shuffled", "held-out-users"} <= set(registered_names) <= SPLITTER_SETTINGS.keys()


def test_every_registered_method_has_a_spec():
    covered_names = {spec.partition(":")[0] for spec in list_method_specs("explicit")}
    assert covered_names == set(BUILTIN_NAMES) - {"file"}


def test_implicit_specs_include_each_documented_family():
    assert {"cosine", "jaccard", "popular", "ease", "markov", "cupcf-plus"} <= set(list_method_specs("implicit"))


@parametrize_feedback
def test_partition_assigns_every_method_to_one_splitter(feedback):
    specs = [spec for splitter in SPLITTER_SETTINGS for spec in partition_method_specs(feedback, splitter)]
    assert sorted(specs) == sorted(list_method_specs(feedback))


@parametrize_feedback
def test_reference_run_has_lists_of_every_method(feedback):
    assert get_reference_outputs(feedback, "time").lists.method.nunique() == len(list_method_specs(feedback))


def test_find_differences_reports_changed_undefined_and_missing_rows():
    expected = get_reference_outputs("explicit", "time").predictions
    actual = expected.drop(index=2)
    actual.loc[0, "prediction"] += 1e-6
    actual.loc[1, "prediction"] = None
    assert len(find_differences(actual, expected)) == 3
