"""ItemKNN and UserKNN lists against their NumPy definitions."""

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.similarity import TrainingSet
from support.samples import build_method, generate_rows, predict_all, score_users, to_dataframe, to_dataset

INTERACTIONS = (np.random.default_rng(0).random((70, 45)) < 0.2) * 1.0
CLICKS = pd.DataFrame(np.argwhere(INTERACTIONS), columns=["user", "item"])
RATING_ROWS = generate_rows(60, 40, seed=5)
RESIDUAL_OPTIONS = "select=raters,negatives=drop,predictor=residual,shrinkage=100,damping=0.2"


def compute_scores(spec, dataset):
    train = TrainingSet.from_dataset(dataset)
    return score_users(build_method(spec), UserBatch(train, np.arange(train.n_users - 1, dtype=np.uint32)))[:, :-1]


def compute_implicit_scores(spec):
    return compute_scores(spec, to_dataset([(user, item, 1) for user, item in CLICKS.to_numpy()], implicit=True))


def compute_top_k_cosine(matrix, k):
    unit_rows = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
    similarities = unit_rows @ unit_rows.T
    np.fill_diagonal(similarities, 0)
    return similarities * (np.argsort(np.argsort(-similarities.round(11), kind="stable")) < k)


@pytest.mark.parametrize(("spec", "k"), [("cosine:side=item", 300), ("item-knn", 30), ("item-knn:k=5", 5)])
def test_item_knn_sums_the_similarities_of_the_users_items(spec, k):
    assert compute_implicit_scores(spec) == pytest.approx(INTERACTIONS @ compute_top_k_cosine(INTERACTIONS.T, k).T)


@pytest.mark.parametrize(("spec", "k"), [("cosine", 300), ("user-knn", 50), ("user-knn:k=5", 5)])
def test_user_knn_weights_neighbors_by_their_share_of_similarity(spec, k):
    weights = compute_top_k_cosine(INTERACTIONS, k)
    assert compute_implicit_scores(spec) == pytest.approx(weights @ INTERACTIONS / weights.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("option", ["shrinkage=100", "select=raters", "vote=share"])
def test_item_knn_applies_explicit_options_on_implicit_data(option):
    expected = compute_implicit_scores(f"cosine:side=item,k=30,{option}")
    assert compute_implicit_scores(f"item-knn:{option}") == pytest.approx(expected)
    assert compute_implicit_scores("item-knn") != pytest.approx(expected)


@pytest.mark.parametrize(("side", "k"), [("user", 50), ("item", 30)])
def test_knn_uses_the_shrunk_residual_cosine_on_ratings(side, k):
    dataset = to_dataset(RATING_ROWS)
    definition = f"residual:side={side},k={k},{RESIDUAL_OPTIONS}"
    assert np.array_equal(predict_all(f"{side}-knn", dataset), predict_all(definition, dataset))
    expected = compute_scores(f"{definition},vote=share", dataset)
    assert np.array_equal(compute_scores(f"{side}-knn:vote=share", dataset), expected)


def test_item_knn_ranks_by_plain_cosine_on_ratings():
    matrix = (
        to_dataframe(RATING_ROWS).pivot_table(index="user", columns="item", values="rating", fill_value=0).to_numpy()
    )
    expected = np.maximum(matrix - 1, 0) / 4 @ compute_top_k_cosine(matrix.T, 30)
    assert compute_scores("item-knn", to_dataset(RATING_ROWS)) == pytest.approx(expected)


@pytest.mark.parametrize(("side", "matrix"), [("user", INTERACTIONS), ("item", INTERACTIONS.T)])
def test_knn_lists_cosine_neighbors_on_implicit_data(side, matrix):
    neighbors = cf.fit(f"{side}-knn", CLICKS).similar(**{side: 3}, n=5)
    assert neighbors.similarity.tolist() == pytest.approx(np.sort(compute_top_k_cosine(matrix, 5)[3])[::-1][:5])


@pytest.mark.parametrize("spec", ["cosine:side=item", "cosine:side=item,select=raters", "item-knn", "user-knn"])
@pytest.mark.parametrize("data", [CLICKS, to_dataframe(RATING_ROWS)], ids=["implicit", "ratings"])
def test_explanation_contributions_sum_to_the_score(spec, data):
    explanation = cf.fit(spec, data).recommend(5, n=3, explain=True).groupby("item")
    assert explanation.contribution.sum().tolist() == pytest.approx(explanation.score.first().tolist())


@pytest.mark.parametrize("spec", ["cosine:side=item", "item-knn"])
def test_trials_search_vote_for_item_lists(spec):
    results = cf.evaluate(data=CLICKS, methods=spec, trials=12, only_fold=1)
    options = {option for trial in results.run.conditions[0].trials for option in trial.options.split(",")}
    assert {"vote=share", "vote=similarity"} <= options


def test_knn_rejects_ranking_by_prediction_on_implicit_data():
    with pytest.raises(cf.ConfigError, match="needs ratings"):
        cf.fit("item-knn:rank=prediction", CLICKS)
