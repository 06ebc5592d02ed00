"""Fitted kNN models can be copied and pickled."""

import copy
import pickle

import numpy as np
import pytest

from cupcf_cli.data.user_batch import Queries, UserBatch
from cupcf_cli.parallel.context import Context
from cupcf_cli.similarity import TrainingSet
from support.samples import (
    build_method,
    generate_rows,
    to_dataset,
)


def pickle_round_trip(value):
    return pickle.loads(pickle.dumps(value))


def fit_and_prepare(spec):
    train = TrainingSet.from_dataset(to_dataset(generate_rows(20, 12, seed=6)))
    model = build_method(spec).fit(train, Context())
    model.prepare(None, Context())
    return model


@pytest.mark.parametrize("clone", [copy.deepcopy, pickle_round_trip])
@pytest.mark.parametrize(
    "spec",
    ["nhsm:predictor=zscore", "user-knn", "item-knn", "cosine:side=item,k=4", "cos:side=item,min_votes=1", "slope-one"],
)
def test_cloned_model_gives_the_same_outputs(clone, spec):
    model = fit_and_prepare(spec)
    train = model.train
    known_users = UserBatch(train, np.arange(3, dtype=np.uint32))
    queries = Queries.from_matrix(np.tile(np.arange(12, dtype=np.uint32), (3, 1)))

    def compute_outputs(model, users):
        return model.predict(users, queries).value, model.score(users).gather(queries.pattern)

    for users in (known_users, UserBatch.from_new_users(train, known_users.ratings)):
        expected = compute_outputs(model, users)
        assert np.array_equal(compute_outputs(*clone((model, users))), expected, equal_nan=True)
    assert np.array_equal(clone(train.transposed).biases[0], train.biases[1])


def test_pickling_keeps_the_item_weights():
    model = fit_and_prepare("cosine:side=item,k=4")
    assert len(pickle_round_trip(model).item_weights.data) == 12 * 4
