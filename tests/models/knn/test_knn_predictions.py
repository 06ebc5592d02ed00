"""kNN rating predictions against the reference implementation, and their invariants."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cupcf_cli as cf
from support.reference import ReferenceModel
from support.samples import ROWS_STRATEGY, predict_all, to_dataframe, to_dataset

PREDICTION_OPTIONS = st.fixed_dictionaries(
    {"k": st.sampled_from([1, 2, 5, 300])},
    optional={
        "select": st.sampled_from(["global", "raters"]),
        "negatives": st.just("drop"),
        "threshold": st.sampled_from([-0.5, 0, 0.25]),
        "predictor": st.sampled_from(["average", "residual"]),
    },
)
WEIGHTING_OPTIONS = st.fixed_dictionaries({}, optional={"min_overlap": st.just(2), "shrinkage": st.just(3)})


@pytest.mark.parametrize("name", ["pearson", "nhsm", "cos", "jaccard", "relativeness"])
@given(rows=ROWS_STRATEGY, options=PREDICTION_OPTIONS, weighting_options=WEIGHTING_OPTIONS)
def test_predictions_match_the_reference(name, rows, options, weighting_options):
    if name == "relativeness":
        options = {"select": "global"} | options | {"threshold": 75, "predictor": "average"}
    elif options.get("predictor") == "residual":
        options |= {"damping": 0.2}
    reference = ReferenceModel(rows)
    option_text = ",".join(f"{key}={value}" for key, value in (options | weighting_options).items())
    values, neighbor_counts = predict_all(f"{name}:{option_text}", to_dataset(rows))
    for row, user in enumerate([*reference.r, "unknown"]):
        candidates = reference.rank_neighbors(name, user, **weighting_options) if user in reference.r else []
        expected = [reference.predict(candidates, user, item, **options) for item in [*reference.raters, "unknown"]]
        assert neighbor_counts[row].tolist() == [count for _, count in expected]
        assert values[row] == pytest.approx([value for value, _ in expected], abs=1e-8)


@pytest.mark.parametrize("option", ["predictor=average", "min_overlap=2", "side=item", "select=global"])
@given(rows=ROWS_STRATEGY)
def test_k_all_equals_a_k_above_the_user_count(option, rows):
    dataset = to_dataset(rows)
    expected = predict_all(f"pearson:k=1000,{option}", dataset)
    assert np.array_equal(predict_all(f"pearson:k=all,{option}", dataset), expected)


def test_aggregation_by_neighbor_skips_users_of_similarity_zero():
    """User 1 has few neighbours and the items have many raters, so the aggregation traverses the neighbours."""
    rows = [(1, 1, 5), (1, 2, 3), (2, 1, 4), (2, 2, 2), (2, 3, 5), (3, 1, 3), (3, 3, 3), (3, 4, 3)]
    rows += [(user, item, 1 + user * item % 5) for user in range(4, 60) for item in (3, 4, 5)]
    predictions = cf.fit("pearson:k=all,predictor=average", to_dataframe(rows)).predict([(1, 3), (1, 4)])
    assert predictions.prediction.tolist() == [5, 4]
    assert predictions.votes.tolist() == [1, 0]


@given(rows=ROWS_STRATEGY)
def test_item_based_knn_equals_user_based_knn_on_transposed_ratings(rows):
    item_based, _ = predict_all("cupcf:side=item,k=3", to_dataset(rows))
    user_based, _ = predict_all("cupcf:k=3", to_dataset([(item, user, rating) for user, item, rating in rows]))
    assert np.array_equal(item_based[:, :-1], user_based.T[:, :-1])
    # The unknown item gets the global mean, whose last bit depends on the order of summation.
    assert item_based[:, -1] == pytest.approx(user_based[-1], abs=1e-13)
