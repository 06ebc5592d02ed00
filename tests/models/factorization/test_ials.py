import numpy as np
import pytest

from cupcf_cli.data.training_set import TrainingSet
from cupcf_cli.parallel.context import Context
from support.dense_scores import ROWS, X, compute_scores
from support.samples import build_method, to_dataset


def test_ials_auto_unobserved_depends_on_the_density():
    sparse_rows = [(user, item, 1) for user in range(1, 501) for item in (user, user % 500 + 1)]
    scores = compute_scores("ials:factors=4", sparse_rows)
    assert scores == pytest.approx(compute_scores("ials:factors=4,unobserved=0.2", sparse_rows))
    assert scores != pytest.approx(compute_scores("ials:factors=4,unobserved=0.3", sparse_rows))
    assert compute_scores("ials:factors=4") == pytest.approx(compute_scores("ials:factors=4,unobserved=0.3"))


def test_ials_converges_to_exact_alternating_least_squares(tolerance):
    def solve_exactly(interactions, fixed):
        unobserved_gram = 0.2 * fixed.T @ fixed
        factors = []
        for row in interactions:
            penalty = 0.03 * (row.sum() + 0.2 * len(fixed))
            matrix = unobserved_gram + (fixed.T * row) @ fixed + penalty * np.eye(3)
            factors.append(np.linalg.solve(matrix, row @ fixed))
        return np.array(factors)

    spec = "ials:factors=3,penalty=0.03,unobserved=0.2,epochs=400"
    model = build_method(spec).fit(TrainingSet.from_dataset(to_dataset(ROWS)), Context())
    item_factors = model.items.factors[:-1, :3].astype(float)
    user_factors = solve_exactly(X, item_factors)
    assert solve_exactly(X.T, user_factors) == pytest.approx(item_factors, abs=tolerance + 1e-4)
    assert compute_scores(spec) == pytest.approx(user_factors @ item_factors.T, abs=tolerance + 1e-6)
