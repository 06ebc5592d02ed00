"""Scores do not depend on users and items without training ratings, or on arbitrary choices of basis."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cupcf_cli.data.user_batch import UserBatch
from cupcf_cli.models.ensemble.plus import create_ranking_blend
from cupcf_cli.models.sizing import select_dtype
from cupcf_cli.parallel.context import Context
from cupcf_cli.similarity import TrainingSet
from support.samples import CORE_NAMES, ROWS_STRATEGY, build_method, generate_rows, score_users, to_dataset

ROWS = generate_rows(60, 25, seed=5, density=0.3)
METHOD_SPECS = [
    *(name for name in CORE_NAMES if name not in ("blend", "file", "cupcf-plus")),
    "pearson:k=2,rank=prediction,select=global",
    "pearson:clusters=2",
    "cosine:side=item,k=2",
    "ease:lower=0.5",
]


def to_ordered_dataset(rows):
    return to_dataset(rows, timestamps=np.arange(len(rows), dtype=float), has_positional_timestamps=True)


def build_train_with_cold_ids(rows, user_count, item_count, drops_cold_ids=False):
    """Build the training set of `rows`, with its ids interleaved with users and items that have only test ratings."""
    train_rows = [(2 * user, 2 * item, rating) for user, item, rating in rows]
    test_row_count = max(user_count, item_count)
    test_rows = [(2 * (index % user_count) + 1, 2 * (index % item_count) + 1, 3) for index in range(test_row_count)]
    dataset = to_ordered_dataset(train_rows + test_rows)
    train_mask = np.arange(len(dataset)) < len(rows)
    if drops_cold_ids:  # The features and trust links stay the same.
        return TrainingSet.from_dataset(dataset.select_rows(train_mask).drop_unused_ids())
    return TrainingSet.from_dataset(dataset, train_mask)


def score_warm_pairs(spec, train):
    users = UserBatch(train, np.flatnonzero(train.user.size).astype(np.uint32))
    return score_users(build_method(spec), users)[:, train.item.size > 0]


@pytest.mark.parametrize("spec", METHOD_SPECS)
@settings(max_examples=4)
@given(random_rows=ROWS_STRATEGY, user_count=st.integers(1, 40), item_count=st.integers(1, 40))
def test_cold_ids_do_not_change_scores(spec, random_rows, user_count, item_count):
    for rows in (random_rows, ROWS):
        expected = score_warm_pairs(spec, build_train_with_cold_ids(rows, user_count, item_count, drops_cold_ids=True))
        actual = score_warm_pairs(spec, build_train_with_cold_ids(rows, user_count, item_count))
        assert actual == pytest.approx(expected, abs=1e-7)


def test_cold_items_do_not_change_memory_use_or_automatic_choices():
    warm_train = TrainingSet.from_dataset(to_dataset(ROWS))
    train = build_train_with_cold_ids(ROWS, 5, 30_000)
    assert select_dtype(train) == select_dtype(warm_train)
    assert create_ranking_blend(train) == create_ranking_blend(warm_train)
    ease = build_method("ease:memory=0.001")
    ease.validate_training_set(train)
    assert ease.fit(train, Context()).weights.shape == (26, 26)


@pytest.mark.parametrize("name", ["graph-filter", "chebycf", "pure-svd"])
def test_scores_are_independent_of_the_seed_when_eigenvalues_tie_at_the_cutoff(name):
    rows = [(3 * block + user, 2 * block + item, 5) for block in range(3) for user in range(3) for item in (0, 1)]
    first_scores, second_scores = (
        score_warm_pairs(f"{name}:factors=2,seed={seed}", TrainingSet.from_dataset(to_ordered_dataset(rows)))
        for seed in (1, 2)
    )
    assert first_scores == pytest.approx(second_scores, abs=1e-9)
