"""SVD++ and NMF against plain NumPy references, for fitted and folded-in users."""

import numpy as np
import pytest

from cupcf_cli.data.user_batch import Queries, UserBatch
from cupcf_cli.errors import ConfigError
from cupcf_cli.kernels.csr import CSRMatrix
from cupcf_cli.models.factorization.svdpp import INITIAL_STD
from cupcf_cli.parallel.context import Context
from cupcf_cli.similarity import TrainingSet
from support.samples import LEVELS, build_method, generate_rows, to_dataset

NEW_ITEMS = np.array([1, 4, 7], np.uint32)
NEW_RATINGS = np.array([2.0, 1.0, 2.0])

parametrize_levels = pytest.mark.parametrize("levels", ["stars", "continuous"])


def build_training_set(levels="stars"):
    return TrainingSet.from_dataset(to_dataset(generate_rows(15, 12, seed=2, levels=LEVELS[levels])))


def create_new_user(train, items=NEW_ITEMS, ratings=NEW_RATINGS):
    return UserBatch.from_new_users(train, CSRMatrix(np.array([0, len(items)]), items, ratings))


def predict_known_items(model, users):
    """Return the unclipped predictions, after checking that they equal the scores."""
    items = np.tile(np.arange(model.train.n_items, dtype=np.uint32), (len(users), 1))
    predictions = model.predict(users, Queries.from_matrix(items)).unclipped.reshape(items.shape)
    assert model.score(users).to_dense() == pytest.approx(predictions)
    return predictions[:, :-1]


def predict_fitted_and_new_users(model):
    fitted_users = UserBatch(model.train, np.arange(model.train.population, dtype=np.uint32))
    return np.vstack([predict_known_items(model, users) for users in (fitted_users, create_new_user(model.train))])


def compute_svdpp_reference(train, factors, penalty, rate, epochs, seed):
    """Update every y_j at every step, as Koren does. The last row is the new user's."""
    rng = np.random.default_rng(seed)
    unit = np.ptp(train.values) / 4
    user_count = train.population
    q = rng.normal(0, INITIAL_STD, (train.catalogue_size, factors))
    y = np.zeros_like(q)
    p = np.zeros((user_count + 1, factors))
    item_biases = np.zeros(len(q))
    user_biases = np.zeros(len(p))
    histories = [{} for _ in range(user_count)] + [dict(zip(NEW_ITEMS, NEW_RATINGS, strict=True))]
    for index in rng.permutation(len(train.values)):
        histories[train.users[index]][train.items[index]] = train.values[index]

    def compute_user_vector(u):
        return p[u] + y[list(histories[u])].sum(axis=0) / np.sqrt(len(histories[u]))

    def predict_ratings(u):
        return train.mean + unit * (user_biases[u] + item_biases + q @ compute_user_vector(u))

    def train_user(u, updates_items):
        rated_items = list(histories[u])
        for i, rating in histories[u].items():
            error = (rating - predict_ratings(u)[i]) / unit
            q_i = q[i].copy()
            if updates_items:
                q[i] += rate * (error * compute_user_vector(u) - penalty * q_i)
                y[rated_items] += rate * (error * q_i / np.sqrt(len(rated_items)) - penalty * y[rated_items])
                item_biases[i] += rate * (error - penalty * item_biases[i])
            p[u] += rate * (error * q_i - penalty * p[u])
            user_biases[u] += rate * (error - penalty * user_biases[u])

    for _ in range(epochs):
        for u in rng.permutation(user_count):
            train_user(u, updates_items=True)
    for _ in range(epochs):
        train_user(user_count, updates_items=False)
    return np.array([predict_ratings(u) for u in range(len(p))])


def compute_nmf_reference(train, factors, penalty, epochs, seed):
    """Apply the multiplicative updates to dense matrices. The last row is the new user's."""
    rng = np.random.default_rng(seed)
    low = train.values.min()
    unit = np.ptp(train.values) / 4
    p = rng.random((train.population, factors))
    q = rng.random((train.catalogue_size, factors))
    stars = np.zeros((len(p) + 1, len(q)))
    stars[train.users, train.items] = 1 + (train.values - low) / unit
    stars[-1, NEW_ITEMS] = 1 + (NEW_RATINGS - low) / unit

    def update_factors(ratings, left, right):
        mask = ratings > 0
        left *= ratings @ right / ((mask * (left @ right.T)) @ right + penalty * mask.sum(axis=1)[:, None] * left)

    for _ in range(epochs):
        update_factors(stars[:-1], p, q)
        update_factors(stars[:-1].T, q, p)
    new_p = p.mean(axis=0, keepdims=True)
    for _ in range(epochs):
        update_factors(stars[-1:], new_p, q)
    return low + unit * (np.vstack([p, new_p]) @ q.T - 1)


@parametrize_levels
@pytest.mark.parametrize("params", [(5, 0.02, 0.05, 25, 42), (8, 0, 0.1, 3, 7)])
def test_svdpp_matches_reference_sgd(levels, params):
    train = build_training_set(levels)
    method = build_method("svdpp:factors={},penalty={},learning_rate={},epochs={},seed={}".format(*params))
    actual = predict_fitted_and_new_users(method.fit(train, Context()))
    assert actual == pytest.approx(compute_svdpp_reference(train, *params), abs=1e-9)


@parametrize_levels
@pytest.mark.parametrize("params", [(5, 0.1, 30, 42), (8, 0, 3, 7)])
def test_nmf_matches_reference_updates(levels, params):
    train = build_training_set(levels)
    model = build_method("non-negative-mf:factors={},penalty={},epochs={},seed={}".format(*params)).fit(
        train, Context()
    )
    assert predict_fitted_and_new_users(model) == pytest.approx(compute_nmf_reference(train, *params), abs=1e-9)
    assert min(model.user_factors.min(), model.item_factors.min()) >= 0


def test_nmf_falls_back_to_biases_if_no_item_of_a_history_is_known():
    train = build_training_set()
    user = create_new_user(train, np.array([train.n_items - 1], np.uint32), np.array([5.0]))
    actual, expected = (
        predict_known_items(build_method(name).fit(train, Context()), user) for name in ("non-negative-mf", "bias")
    )
    assert actual == pytest.approx(expected)


def test_svdpp_reports_divergence():
    with pytest.raises(ConfigError, match="diverged at learning_rate=1"):
        build_method("svdpp:learning_rate=1,penalty=0,epochs=100").fit(build_training_set(), Context())
