"""K-means on ratings with a known clustering."""

import numpy as np
import pytest

from support.samples import predict_all, to_dataset


@pytest.mark.parametrize("name", ["kmeans", "kmeans-leader"])
def test_kmeans_separates_two_anticorrelated_clusters(name):
    rows = [(u, i, 5 if (u + i) % 2 else 1) for u in range(1, 21) for i in range(1, 11) if (u, i) != (1, 1)]
    predictions, _ = predict_all(f"{name}:clusters=2", to_dataset(rows))
    user_mean = np.mean([5] * 5 + [1] * 4)
    assert predictions[0, 0] == pytest.approx(user_mean - 2, abs=0.01)
