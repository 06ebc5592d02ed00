"""The mean and bias baselines against the reference implementation."""

import numpy as np
import pytest
from hypothesis import given

from support.reference import ReferenceModel
from support.samples import ROWS_STRATEGY, predict_all, to_dataset


@given(rows=ROWS_STRATEGY)
def test_baselines_match_the_reference(rows):
    reference = ReferenceModel(rows)
    formulas = {
        "global-mean": lambda u, i: reference.global_mean,
        "user-mean": lambda u, i: reference.mu.get(u, reference.global_mean),
        "item-mean": lambda u, i: reference.item_mu.get(i, reference.global_mean),
        "bias": reference.predict_baseline,
    }
    for name, formula in formulas.items():
        expected = [[formula(u, i) for i in [*reference.raters, "unknown"]] for u in [*reference.r, "unknown"]]
        predictions, _ = predict_all(name, to_dataset(rows))
        assert predictions == pytest.approx(np.clip(expected, reference.low, reference.high))
