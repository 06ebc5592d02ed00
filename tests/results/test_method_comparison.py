"""Each method is tested against the reference at equal options, at the nominal error rate."""

import numpy as np
import pytest

import cupcf_cli as cf
from cupcf_cli.results.comparison import Comparison, compute_improvement
from cupcf_cli.results.records import MethodInfo, Run
from support.samples import generate_rows, to_dataframe


def test_methods_are_tested_at_equal_option_values(cupcf, ratings_file):
    line = f"compare --data {ratings_file} --method pearson --method cos"
    study = cupcf.read_frame(f"{line} --option k=2/9 --given 2 --given 4")
    alone = cupcf.read_frame(f"{line} --option k=9 --given 2 --given 4")
    at_nine = study.query("method == 'cos:k=9'")
    assert at_nine.reference.tolist() == ["pearson:k=9"] * 2
    assert at_nine[["given", "mae", "p_value"]].to_numpy().tolist() == (
        alone.query("method == 'cos'")[["given", "mae", "p_value"]].to_numpy().tolist()
    )
    assert "No method here has the option 'kk'" in cupcf.read_error(f"{line} --option kk=3")


@pytest.mark.parametrize(
    ("values", "default", "reference", "expected"),
    [
        (["5", "10", "300"], "300", None, "300"),
        (["5", "100", "20"], None, None, "20"),
        (["5", "10", "300", "40"], "300", "40", "40"),
        (["5", "10", "300"], "300", "7", "300"),
    ],
)
def test_select_point_prefers_reference_value_then_default_then_median(values, default, reference, expected):
    first = MethodInfo(f"a:k={reference}", sweep="a", point=[("k", reference)]) if reference else MethodInfo("a")
    grid = [MethodInfo(f"b:k={k}", sweep="b", point=[("k", k)], defaults=["k"] * (k == default)) for k in values]
    assert Comparison(Run({"reference": None}, [first, *grid], [])).select_point("b").label == f"b:k={expected}"


def test_paired_test_keeps_false_positive_rate():
    """Each pair of methods differs only by its noise, which is the same in all of a user's folds."""

    @cf.method("noisy")
    class Noisy:
        def __init__(self, train, seed: int = 0):
            random = np.random.RandomState(seed)
            self.predictions = train.item.mean + random.normal(size=(train.n_users, train.n_items))
            self.predictions += random.normal(0, 0.5, (train.n_users, 1))

        def predict(self, users, items):
            return self.predictions[users, items]

    results = cf.evaluate(
        data=to_dataframe(generate_rows(150, 30, seed=0)),
        methods=[{"name": Noisy, "seed": range(600)}],
        ranking=["test-items", "catalogue"],
        like=4,
        top_n=5,
        folds=2,
    )
    (condition,) = results.run.conditions
    labels = results.run.method_labels
    for name in ("mae", "rmse", "precision", "f1", "ndcg", "map", "hit_rate"):
        p_values = [
            compute_improvement(condition, condition.resolve_key(name), *pair).p_value
            for pair in zip(labels[::2], labels[1::2], strict=True)
        ]
        assert 0 < np.mean(np.array(p_values) < 0.05) <= 0.075, name
