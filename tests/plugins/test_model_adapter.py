"""Classes under `@method`."""

import numpy as np
import pytest

import cupcf_cli as cf
from support.samples import ROOT, generate_rows, to_dataframe

RATINGS = to_dataframe(generate_rows(20, 15, seed=8))


def test_class_with_predict_equals_the_built_in_and_rejects_new_users():
    @cf.method("mean")
    class Mean:
        def __init__(self, train, shift: float = 0.0):
            self.means = np.asarray(train.matrix.sum(axis=0))[0] / np.maximum(train.matrix.getnnz(axis=0), 1) + shift

        def predict(self, users, items):
            return self.means[items]

    results = cf.evaluate(data=RATINGS, methods=["item-mean", {"name": Mean, "shift": [0, 1]}], ranking="catalogue")
    values = results.metrics.groupby("method").value.agg(list)
    assert values["mean:shift=0"] == pytest.approx(values["item-mean"]) != values["mean:shift=1"]
    with pytest.raises(cf.ConfigError, match="'mean'"):
        cf.fit(Mean, RATINGS).recommend(ratings={1: 5})


def test_class_with_score_serves_new_users_and_has_its_shape_validated():
    @cf.method("co-occurrence")
    class CoOccurrence:
        def __init__(self, train, columns: int = 99):
            self.weights = (train.matrix.T @ train.matrix)[:, :columns]

        def score(self, users):
            return users.matrix @ self.weights

    history = RATINGS[RATINGS.user == 4]
    matrix = RATINGS.pivot_table(index="user", columns="item", values="rating", fill_value=0)
    expected = (matrix.loc[4] @ (matrix.T @ matrix)).drop(history.item).nlargest(3)
    model = cf.fit(CoOccurrence, RATINGS)
    for recommendations in (model.recommend(4, n=3), model.recommend(ratings=history[["item", "rating"]], n=3)):
        assert recommendations.set_index("item").score.to_dict() == expected.to_dict()
    with pytest.raises(cf.PluginError, match="shape"):
        cf.fit("co-occurrence:columns=2", RATINGS)


def test_documented_scikit_learn_wrapper_beats_popularity(cupcf, movielens):
    table = cupcf.read_frame(f"compare --plugin {ROOT}/docs/wrapped.py --method popular --method nmf --only-fold 1")
    assert table.method[0] == "nmf"
    assert table.p_value[0] < 0.001
