"""Grid search with the option `tune`."""

import pytest

import cupcf_cli as cf
from cupcf_cli.models.neighbor_rule import deserialize_rules, serialize_rules
from support.samples import build_method, generate_rows, to_dataframe

RATINGS = to_dataframe(generate_rows(60, 40, seed=3))


@pytest.mark.parametrize(("grid", "expected"), [("2/3/30", ["k"]), ("2/3/all", []), ("2/30/1000", [])])
def test_selected_value_on_the_boundary_of_the_grid_is_flagged(grid, expected):
    method = f"pearson:k={grid},negatives=drop,tune=mae"
    results = cf.evaluate(data=RATINGS[200:], test=RATINGS[:200], methods=method, metric="ndcg@5")
    assert list(results.run.conditions[0].choices[0].at_edge) == expected


@pytest.mark.parametrize(
    ("method", "stored_rule"),
    [
        ("cupcf:k=5/10", "select=global, tuned"),
        ("cos:select=global/raters,k=all", "k=all, tuned"),
        ("cos:select=global/raters,k=5/10", "tuned"),
        ("cos:damping=0/1", "select=raters (global for lists), k=300"),
        ("blend:of=cupcf(k=5)+cos,k=1/2", "select=global, k=5 and select=raters (global for lists), tuned"),
        ("mf:factors=1/2", ""),
    ],
)
def test_neighbor_rules_omit_the_tuned_values(method, stored_rule):
    rules = build_method(f"{method},tune=mae").capabilities.neighbor_rules
    assert serialize_rules(rules) == stored_rule
    assert deserialize_rules(stored_rule) == rules
