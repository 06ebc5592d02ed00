import numpy as np
import pytest
from sklearn.linear_model import ElasticNet

from cupcf_cli.models.linear import slim
from support.dense_scores import X, compute_scores, keep_top_k


@pytest.mark.parametrize("precomputes_gram", [True, False])
def test_slim_matches_scikit_learn(tolerance, monkeypatch, precomputes_gram):
    monkeypatch.setattr(slim, "_should_precompute_gram", lambda *_: precomputes_gram)
    elastic_net = ElasticNet(0.08, l1_ratio=0.2, positive=True, fit_intercept=False, tol=1e-12)
    columns = [elastic_net.fit(X * (np.arange(25) != item), X[:, item]).coef_.copy() for item in range(25)]
    scores = compute_scores("slim:penalty=0.08,l1_ratio=0.2,k=5,tolerance=1e-6")
    assert scores == pytest.approx(X @ keep_top_k(columns, 5).T, abs=tolerance + 1e-5)
