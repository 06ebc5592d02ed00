"""The random baseline is uniform, seeded, and independent of the batch."""

import numpy as np
import pytest
from scipy import stats

from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.parallel.context import Context
from cupcf_cli.similarity import TrainingSet
from support.samples import build_method, generate_rows, to_dataset


@pytest.fixture
def train():
    """A training set in which the first five users and items have no ratings."""
    dataset = to_dataset(generate_rows(50, 60, seed=1))
    return TrainingSet.from_dataset(dataset, (dataset.user_indices >= 5) & (dataset.item_indices >= 5))


def create_batch(train):
    return UserBatch(train, np.arange(train.n_users, dtype=np.uint32))


def compute_scores(spec, users):
    return build_method(spec).fit(users.train, Context()).score(users).to_dense()


def test_every_pair_gets_a_distinct_uniform_score(train):
    scores = compute_scores("random", create_batch(train))
    assert len(np.unique(scores)) == train.n_users * train.n_items
    assert scores.min() > 0
    assert stats.kstest(scores.ravel(), "uniform").pvalue > 0.01


def test_seed_changes_every_score(train):
    users = create_batch(train)
    assert (compute_scores("random:seed=1", users) != compute_scores("random:seed=2", users)).all()


@pytest.mark.parametrize("is_new", [False, True])
def test_scores_do_not_depend_on_the_batch(train, is_new):
    def score_rows(rows):
        users = create_batch(train)[rows]
        return compute_scores("random", UserBatch.from_new_users(train, users.ratings) if is_new else users)

    rows = np.array([30, 2, 11])
    assert np.array_equal(score_rows(rows), score_rows(slice(None))[rows])
    assert len(np.unique(score_rows(rows)[:, 0])) == len(rows)
