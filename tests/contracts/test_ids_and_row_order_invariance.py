"""Apart from seeded ties and draws, relabelled ids and permuted rows give the same numbers."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from support.contracts import (
    FEEDBACK_TYPES,
    SIDE_INFORMATION,
    SPLITTER_SETTINGS,
    assert_outputs_equal,
    assert_tables_equal,
    create_interactions,
    create_settings,
    get_reference_outputs,
    list_method_specs,
    parametrize_feedback,
    parametrize_splitter,
    partition_method_specs,
    run_evaluation,
    select_methods,
)

TEMPORAL_SPLITTERS = ["time", "leave-one-out", "per-user-time"]

# These draw their initial state by user and item index, so permuted ids act as another seed.
SEEDED_NAMES = {"mf", "bayes-mf", "ials", "bpr", "kmeans", "graph-filter", "cupcf-plus"}
SEEDED_NAMES |= {"svdpp", "non-negative-mf", "random"}


def depends_on_id_order(spec):
    """Return whether the method's definition refers to the order of the ids."""
    name = spec.partition(":")[0]
    # Equal similarities at the k-th neighbour go to the lower id. The default k exceeds the number of users here.
    # `kmeans-leader` ranks users on a graph of nearest neighbours.
    has_neighbor_ties = "k=" in spec or name == "kmeans-leader"
    # Coordinate descent visits the items in index order, and stops before it converges.
    return name in SEEDED_NAMES or has_neighbor_ties or name == "slim"


def rename_ids(table, new_ids):
    """Map the user and item columns through `new_ids`."""
    return table.assign(**{column: table[column].map(new_ids) for column in ["user", "item"]})


def rename_side_information(new_ids):
    id_columns = dict.fromkeys(["user", "item", "truster", "trustee"], new_ids)
    return {key: table.replace(id_columns) for key, table in SIDE_INFORMATION.items()}


def list_ids(interactions):
    return sorted({*interactions.user, *interactions.item})


def permute_ids(interactions):
    """Return a mapping from each id to another, in an unrelated order."""
    ids = list_ids(interactions)
    return dict(zip(ids, np.random.default_rng(1).permutation(ids).tolist(), strict=True))


def assert_relabeled_outputs_equal(feedback, splitter, specs, new_ids):
    settings = create_settings(feedback, splitter, rename_ids(create_interactions(feedback), new_ids))
    actual = run_evaluation(feedback, methods=specs, **settings | rename_side_information(new_ids))
    expected = select_methods(get_reference_outputs(feedback, splitter), actual.metrics.method)
    renamed = {name: rename_ids(table, new_ids) for name, table in expected.get_tables().items() if "item" in table}
    assert_outputs_equal(actual, replace(expected, **renamed))


@parametrize_splitter
@parametrize_feedback
def test_order_preserving_relabeling_gives_the_same_outputs(feedback, splitter):
    """Integer ids become text ids with the same sort order, so even the seeded draws are equal."""
    new_ids = {old_id: f"id-{7 * int(old_id):04}" for old_id in list_ids(create_interactions(feedback))}
    assert_relabeled_outputs_equal(feedback, splitter, partition_method_specs(feedback, splitter), new_ids)


# `given` draws its test users by index, so permuted ids change its test set by definition.
@pytest.mark.parametrize("splitter", [splitter for splitter in SPLITTER_SETTINGS if splitter != "given"])
@parametrize_feedback
def test_permuted_ids_give_the_same_outputs(feedback, splitter):
    """The lists are equal too, since the order of equal scores does not follow the ids."""
    specs = ["jaccard", "markov", *partition_method_specs(feedback, splitter)]
    specs = [spec for spec in dict.fromkeys(specs) if not depends_on_id_order(spec)]
    assert_relabeled_outputs_equal(feedback, splitter, specs, permute_ids(create_interactions(feedback)))


# The other splitters draw rows by index, so permuted rows change their test set by definition.
@pytest.mark.parametrize("splitter", TEMPORAL_SPLITTERS)
def test_permuted_rows_give_the_same_predictions(splitter):
    """Timestamps are distinct and lists are not compared, since both kinds of tie are broken by a draw of rows."""
    interactions = create_interactions("explicit", has_tied_timestamps=False)
    permuted = interactions.sample(frac=1, random_state=1)
    specs = list_method_specs("explicit")[TEMPORAL_SPLITTERS.index(splitter) :: len(TEMPORAL_SPLITTERS)]
    # Tuning for a list metric depends on the order of equal scores.
    specs = [spec for spec in specs if "ndcg" not in spec]
    expected = run_evaluation("explicit", methods=specs, **create_settings("explicit", splitter, interactions))
    actual = run_evaluation("explicit", methods=specs, **create_settings("explicit", splitter, permuted))
    assert_tables_equal(actual.predictions, expected.predictions)


def list_untuned_specs(feedback):
    """List the specifications that use no validation split, which is a draw of rows."""
    specs = list_method_specs(feedback)
    return [spec for spec in specs if "tune=" not in spec and "learned" not in spec and "cupcf-plus" not in spec]


@pytest.mark.parametrize(
    ("feedback", "spec"), [(feedback, spec) for feedback in FEEDBACK_TYPES for spec in list_untuned_specs(feedback)]
)
def test_permuted_rows_and_ids_give_the_same_scores(feedback, spec):
    interactions = create_interactions(feedback, has_tied_timestamps=False)
    new_ids = permute_ids(interactions)
    if depends_on_id_order(spec):
        new_ids = {old_id: old_id for old_id in new_ids}
    permuted = rename_ids(interactions, new_ids).sample(frac=1, random_state=1)
    pairs = itertools.product(interactions.user.unique(), interactions.item.unique())
    pairs = pd.DataFrame(pairs, columns=["user", "item"])
    expected = rename_ids(cf.fit(spec, interactions, jobs=1, **SIDE_INFORMATION).score(pairs), new_ids)
    actual = cf.fit(spec, permuted, jobs=1, **rename_side_information(new_ids)).score(rename_ids(pairs, new_ids))
    # Some rankers compute in single precision, where the order of summation shows.
    assert_tables_equal(actual, expected, tolerance=1e-5)
