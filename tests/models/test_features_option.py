"""The option `features=use` of `bayes-mf`, `ease` and `cupcf-plus`."""

import numpy as np
import pandas as pd
import pytest

import cupcf_cli as cf
from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import Queries, UserBatch
from cupcf_cli.kernels.csr import create_empty_rows
from cupcf_cli.models.base import Task
from cupcf_cli.models.ensemble.plus import create_ranking_blend
from cupcf_cli.models.model_cache import ModelCache
from cupcf_cli.parallel.context import Context
from support.samples import (
    build_method,
    create_feature_table,
    create_side_information,
    generate_rows,
    to_dataframe,
    to_dataset,
)

ROWS = generate_rows(30, 20, seed=1)
BAYES_SPEC = "bayes-mf:features=use,epochs=30"


def generate_group_rows():
    """Draw ratings around 4 where the user's and the item's `group` feature are equal, and around 2 elsewhere."""
    rng = np.random.default_rng(0)
    is_rated = rng.random((150, 90)) < 0.2
    return [(user, item, rng.normal(2 + 2 * (user % 3 == item % 3), 0.3)) for user, item in np.argwhere(is_rated)]


def create_cold_start_set():
    """Create a training set in which the first three users and items have features and no ratings."""
    dataset = to_dataset(generate_group_rows())
    return TrainingSet.from_dataset(dataset, (dataset.user_indices >= 3) & (dataset.item_indices >= 3)), dataset


def predict_block(model, users, items):
    return model.predict(users, Queries.from_matrix(np.tile(np.uint32(items), (len(users), 1))))


@pytest.mark.parametrize("users", [[0, 1, 2], [3, 4, 5]])
@pytest.mark.parametrize("items", [[0, 1, 2], [3, 4, 5]])
def test_bayes_mf_predicts_and_scores_users_and_items_without_ratings(users, items):
    train, _ = create_cold_start_set()
    model = build_method(BAYES_SPEC).fit(train, Context())
    batch = UserBatch(train, np.uint32(users))
    prediction = predict_block(model, batch, items)
    assert prediction.value == pytest.approx((2 + 2 * np.eye(3)).ravel(), abs=0.5)
    assert prediction.votes.all()
    scores = model.score(batch)
    assert scores.to_dense()[:, items].ravel() == pytest.approx(prediction.unclipped)
    assert scores.neighbor_counts[:, :-1].all()
    assert not scores.neighbor_counts[:, -1].any()


def test_bayes_mf_folds_in_held_out_users_with_their_features():
    train, dataset = create_cold_start_set()
    model = build_method(BAYES_SPEC).fit(train, Context())
    histories = TrainingSet.from_dataset(dataset, dataset.user_indices >= 3)
    held_out = predict_block(model, UserBatch.from_histories(train, histories, np.uint32([0, 1, 2])), [3, 4, 5])
    assert held_out.value == pytest.approx((2 + 2 * np.eye(3)).ravel(), abs=0.5)
    anonymous = predict_block(model, UserBatch.from_new_users(train, create_empty_rows(3)), [3])
    assert np.ptp(anonymous.value) == 0
    assert not anonymous.votes.any()


def test_bayes_mf_slopes_are_a_ridge_regression_of_the_residuals(monkeypatch):
    train = TrainingSet.from_dataset(to_dataset(ROWS))
    model = build_method(BAYES_SPEC).fit(train, Context())
    user = UserBatch(train, np.uint32([4]))
    actual = model.score(user).to_dense()[0, :-1]
    monkeypatch.setattr("cupcf_cli.models.factorization.bayes.method.SLOPE_PENALTY", 1e15)
    without_slopes = model.score(user).to_dense()[0, :-1]

    features = train.item_features.toarray()[:-1]
    features /= np.sqrt(np.mean(features**2))
    inputs = np.column_stack([features - features[train.items].mean(axis=0), np.ones(len(features))])
    _, items, ratings = user.ratings
    gram = inputs[items].T @ inputs[items] + 60 * 5 * np.eye(5)
    slopes = np.linalg.solve(gram, inputs[items].T @ (ratings - without_slopes[items]))
    assert actual - without_slopes == pytest.approx(inputs @ slopes, abs=1e-9)


@pytest.mark.parametrize(
    "item_features",
    [
        {"item": range(1, 21), "tags": ["|".join(f"t{4 * item + tag}" for tag in range(12)) for item in range(20)]},
        {"item": [1, 2, 3, 4], "genre": ["Drama", "Drama", "Comedy", "Comedy"]},
    ],
)
@pytest.mark.parametrize("spec", [BAYES_SPEC, "ease:features=use"])
def test_wide_or_incomplete_features_give_finite_scores(spec, item_features):
    model = cf.fit(spec, to_dataframe(ROWS), item_features=pd.DataFrame(item_features))
    assert np.isfinite(model.recommend(2, n=3).score).all()


def test_bayes_mf_accepts_features_of_unrated_items_alone():
    dataset = to_dataset(ROWS, item_features=create_feature_table(["1"]))
    train = TrainingSet.from_dataset(dataset, dataset.item_indices > 0)
    model = build_method(BAYES_SPEC).fit(train, Context())
    prediction = predict_block(model, UserBatch(train, np.uint32([1])), [0])
    assert prediction.value == pytest.approx(train.user.mean[1], abs=1)
    assert prediction.votes == 1


@pytest.mark.parametrize("name", ["bayes-mf", "ease"])
def test_features_are_ignored_by_default(name):
    expected = cf.fit(name, to_dataframe(ROWS)).recommend(n=3)
    side_information = create_side_information()
    actual = cf.fit(name, to_dataframe(ROWS), item_features=side_information["item_features"]).recommend(n=3)
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


@pytest.mark.parametrize("name", ["bayes-mf", "ease", "cupcf-plus"])
def test_missing_features_error_names_the_flag(cupcf, ratings_file, name):
    assert "--item-features" in cupcf.read_error(f"evaluate --data {ratings_file} --method {name}:features=use -q")


def test_feature_weight_is_searched_only_with_features():
    assert "feature_weight" in build_method("ease:features=use").get_search_space(Task.RANKING)
    assert "feature_weight" not in build_method("ease").get_search_space(Task.RANKING)


@pytest.mark.parametrize("is_temporal", [False, True])
def test_ranking_blend_has_ease_with_features(is_temporal):
    blend = create_ranking_blend(TrainingSet.from_dataset(to_dataset(ROWS)), is_temporal, uses_features=True)
    assert [member.label for member in blend.members if member.method.capabilities.side_inputs] == ["ease"]


def test_cupcf_plus_passes_features_to_both_blends(monkeypatch):
    fitted_methods = set()
    original_fit = ModelCache.get_or_fit

    def record_fit(cache, methods, context):
        fitted_methods.update(methods)
        return original_fit(cache, methods, context)

    monkeypatch.setattr(ModelCache, "get_or_fit", record_fit)
    cf.fit("cupcf-plus:features=use", to_dataframe(ROWS), **create_side_information()).recommend(n=3)
    actual = {(type(method).__name__, method.features) for method in fitted_methods if hasattr(method, "features")}
    assert actual == {("BayesianFactorization", "use"), ("Ease", "use")}


def test_cupcf_plus_rejects_user_features_alone_on_implicit_data():
    user_features = create_side_information()["user_features"]
    with pytest.raises(cf.ConfigError, match="through ease, which needs item_features="):
        cf.fit("cupcf-plus:features=use", to_dataframe(ROWS), implicit=True, user_features=user_features).recommend(n=3)
