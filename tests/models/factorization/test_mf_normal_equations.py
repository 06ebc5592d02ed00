"""Matrix factorisation against its closed-form update."""

import numpy as np
import pytest

from cupcf_cli.parallel.context import Context
from cupcf_cli.similarity import TrainingSet
from support.reference import ReferenceModel
from support.samples import build_method, generate_rows, to_dataset


def test_item_factors_solve_the_regularized_normal_equations():
    rows = generate_rows(40, 30, seed=2)
    reference = ReferenceModel(rows)
    train = TrainingSet.from_dataset(to_dataset(rows))
    model = build_method("mf:factors=3,penalty=2,epochs=30").fit(train, Context())
    user_factors = model.user_factors[:, :3]
    item_factors = model.item_factors[:, :3]
    residual_std = np.std([rating - reference.predict_baseline(u, i) for u, i, rating in rows])
    for item, raters in reference.raters.items():
        p = user_factors[[u - 1 for u in raters]]
        residuals = np.array([rating - reference.predict_baseline(u, item) for u, rating in raters.items()])
        expected = np.linalg.solve(p.T @ p + (2 + 0.03 * len(raters)) * np.eye(3), p.T @ (residuals / residual_std))
        assert item_factors[item - 1] == pytest.approx(expected, abs=1e-6)
    assert abs(item_factors).max() > 0.1
