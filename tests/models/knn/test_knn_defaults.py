"""The default neighbour selection and seed of kNN methods."""

import numpy as np
import pytest

import cupcf_cli as cf
from cupcf_cli.models.neighbor_rule import serialize_rules
from support.samples import (
    build_method,
    generate_rows,
    predict_all,
    to_dataframe,
    to_dataset,
)

ROWS = generate_rows(60, 25, seed=5, density=0.3)


def predict_ratings(spec):
    return predict_all(spec, to_dataset(ROWS))[0]


def recommend_items(spec):
    return cf.fit(spec, to_dataframe(ROWS), ordered=True).recommend(n=5)[["user", "item", "score"]]


@pytest.mark.parametrize(
    ("name", "default", "alternative"),
    [
        ("nhsm", "raters", "global"),
        ("pearson", "raters", "global"),
        ("cupcf", "global", "raters"),
        ("relativeness", "global", "raters"),
    ],
)
def test_select_defaults_to_global_only_for_the_papers_methods(name, default, alternative):
    predictions = predict_ratings(f"{name}:k=4")
    assert np.array_equal(predictions, predict_ratings(f"{name}:k=4,select={default}"))
    assert not np.allclose(predictions, predict_ratings(f"{name}:k=4,select={alternative}"))
    assert serialize_rules(build_method(name).capabilities.neighbor_rules).startswith(f"select={default}")


@pytest.mark.parametrize(
    ("rank", "default", "alternative"), [("sum", "global", "raters"), ("prediction", "raters", "global")]
)
def test_rank_determines_the_default_select_for_lists(rank, default, alternative):
    spec = f"cosine:side=item,k=4,rank={rank}"
    recommendations = recommend_items(spec)
    assert recommendations.equals(recommend_items(f"{spec},select={default}"))
    assert not recommendations.equals(recommend_items(f"{spec},select={alternative}"))
    (rule,) = build_method(spec).capabilities.neighbor_rules
    assert rule.select == ("auto" if rank == "sum" else "raters")


def test_seed_controls_the_clustering_of_neighbors():
    predictions = predict_ratings("pearson:clusters=4")
    assert np.array_equal(predictions, predict_ratings("pearson:clusters=4,seed=42"))
    assert not np.allclose(predictions, predict_ratings("pearson:clusters=4,seed=1"))
