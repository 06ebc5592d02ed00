"""Small data sets, also as dense matrices, for comparing a method's scores with its formula."""

import numpy as np
import pandas as pd

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.data.user_batch import UserBatch
from support.samples import build_method, generate_rows, score_users, to_dataframe, to_dataset

ROWS = generate_rows(60, 25, seed=5, density=0.3)
R = to_dataframe(ROWS).pivot_table(index="user", columns="item", values="rating", fill_value=0).to_numpy(float)
"""The ratings, with 0 for a missing one."""
RATED = (R > 0) * 1.0
X = (R >= 4) * 1.0
"""The interactions under `positive=auto`."""
USER_DEGREES = X.sum(axis=1).clip(1)
ITEM_DEGREES = X.sum(axis=0).clip(1)

SEQUENCE_ROWS = generate_rows(15, 30, seed=3, density=0.6)
SEQUENCES = [
    [(item - 1, rating) for row_user, item, rating in SEQUENCE_ROWS if row_user == user] for user in range(1, 16)
]
"""Each user's (item index, rating) pairs, in the order of `SEQUENCE_ROWS`."""


def compute_scores(spec, rows=ROWS, **dataset_fields):
    """Fit the method `spec` on `rows`, and return every known user's score of every known item."""
    train = TrainingSet.from_dataset(to_dataset(rows, **dataset_fields))
    users = UserBatch(train, np.arange(train.n_users - 1, dtype=np.uint32))
    return score_users(build_method(spec), users)[:, :-1]


def keep_top_k(weights, k):
    """Zero all but each row's `k` largest off-diagonal weights. Ties go to the lower column."""
    weights = weights * (1 - np.eye(len(weights)))
    return weights * (np.argsort(np.argsort(-weights.round(11), kind="stable")) < k)


def generate_ring_walks(user_count=120, item_count=40, length=8):
    """Return a frame in which each user visits consecutive items of a ring, from a random start."""
    starts = np.random.RandomState(0).randint(item_count, size=user_count)
    steps = [(user, (start + step) % item_count) for user, start in enumerate(starts) for step in range(length)]
    return pd.DataFrame(steps, columns=["user", "item"])
