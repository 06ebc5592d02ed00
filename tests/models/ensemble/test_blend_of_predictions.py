"""A blend's predictions against those of its members."""

import numpy as np
import pytest
from hypothesis import given

from support.samples import ROWS_STRATEGY, predict_all, to_dataset


@given(rows=ROWS_STRATEGY)
def test_blend_averages_the_members_predictions(rows):
    dataset = to_dataset(rows)
    nhsm, nhsm_counts = predict_all("nhsm:k=2,select=global", dataset)
    pearson, pearson_counts = predict_all("pearson:k=2,select=global", dataset)
    cupcf, cupcf_counts = predict_all("cupcf:k=2", dataset)
    assert cupcf == pytest.approx((nhsm + pearson) / 2)
    assert np.array_equal(cupcf_counts > 0, (nhsm_counts > 0) | (pearson_counts > 0))

    available_mean = np.where(nhsm_counts == 0, pearson, np.where(pearson_counts == 0, nhsm, cupcf))
    assert predict_all("cupcf:k=2,combine=available", dataset)[0] == pytest.approx(available_mean)

    bias, _ = predict_all("bias", dataset)
    blend, _ = predict_all("blend:of=nhsm+pearson(k=2)+bias,k=2,select=global", dataset)
    assert blend == pytest.approx((nhsm + pearson + bias) / 3)
