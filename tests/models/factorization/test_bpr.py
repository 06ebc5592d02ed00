import numpy as np
import pytest

from cupcf_cli.errors import ConfigError
from cupcf_cli.models.factorization.bpr import FOLD_IN_EPOCHS, INITIAL_STD
from support.dense_scores import X, compute_scores
from support.samples import generate_rows


def compute_reference_scores(factors, penalty, learning_rate, epochs, seed):
    """Fit and fold in every user, one SGD step at a time."""
    rng = np.random.default_rng(seed)
    user_count, item_count = X.shape
    p = np.zeros((user_count, factors))
    q = rng.normal(0, INITIAL_STD, (item_count, factors))
    b = np.zeros(item_count)

    def take_step(u, i, j, rate, updates_items):
        if X[u, j]:
            return
        error = 1 / (1 + np.exp(p[u] @ (q[i] - q[j]) + b[i] - b[j]))
        previous_p = p[u].copy()
        p[u] += rate * (error * (q[i] - q[j]) - penalty * p[u])
        if updates_items:
            for item, sign in ((i, 1), (j, -1)):
                q[item] += rate * (sign * error * previous_p - penalty * q[item])
                b[item] += rate * (sign * error - penalty * b[item])

    pairs = np.argwhere(X)
    for epoch in range(epochs):
        user_order = rng.permutation(user_count)
        negatives = rng.choice(item_count, len(pairs))
        for u in user_order:
            for i, j in zip(np.flatnonzero(X[u]), negatives[pairs[:, 0] == u], strict=True):
                take_step(u, i, j, learning_rate * (1 - epoch / epochs), updates_items=True)
    p[:] = 0
    for epoch, negatives in enumerate(rng.choice(item_count, (FOLD_IN_EPOCHS, item_count))):
        for u, i in pairs:
            take_step(u, i, negatives[i], learning_rate * (1 - epoch / FOLD_IN_EPOCHS), updates_items=False)
    return (p @ q.T + b) * X.any(axis=1, keepdims=True)


@pytest.mark.parametrize("params", [(5, 0.02, 0.3, 12, 42), (40, 0, 0.1, 3, 7)])
def test_bpr_matches_reference_sgd(tolerance, params):
    scores = compute_scores("bpr:factors={},penalty={},learning_rate={},epochs={},seed={}".format(*params))
    assert scores == pytest.approx(compute_reference_scores(*params), abs=max(tolerance, 1e-7))


def test_bpr_reports_divergence():
    with pytest.raises(ConfigError, match="diverged at learning_rate=1"):
        compute_scores("bpr:learning_rate=1,penalty=0,epochs=100", generate_rows(200, 150, seed=6, density=0.3))
