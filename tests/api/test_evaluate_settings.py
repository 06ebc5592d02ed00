"""Each setting has one meaning, and applies to every method that it concerns."""

from pathlib import Path

import pytest

import cupcf_cli as cf
from cupcf_cli.methods import ImplicitALS
from support.samples import generate_rows, to_dataframe

ROWS = to_dataframe(generate_rows(40, 30, seed=2))


def test_run_seed_applies_to_methods_without_their_own():
    methods = ["ials:factors=8,epochs=1", "ials:factors=8,epochs=1,seed=7", ImplicitALS(factors=4, epochs=1, seed=7)]
    methods += ["blend:of=popular+ials(factors=8,epochs=1)", "ials:factors=8/9,epochs=1,tune=ndcg@10"]

    def compute_ndcg(seed):
        table = cf.evaluate(data=ROWS[100:], test=ROWS[:100], methods=methods, seed=seed).metrics
        return table.query("metric == 'ndcg'").groupby("method", sort=False).value.sum().tolist()

    first = compute_ndcg(1)
    second = compute_ndcg(7)
    assert [a == b for a, b in zip(first, second, strict=True)] == [False, True, True, False, False]
    assert second[0] == second[1]


def test_filler_metric_is_the_fraction_of_backfill():
    train = to_dataframe([("a", "x", 1), ("b", "x", 1), ("b", "y", 1), ("c", "z", 1), ("c", "w", 1), ("c", "v", 1)])
    results = cf.evaluate(data=train, test=to_dataframe([("a", "z", 1)]), methods=["rp3beta", "popular"], top_n=4)
    assert results.metrics.query("metric == 'filler'").value.tolist() == [0.75, 0]
    assert results.run.conditions[0].split.test_size == (1, 1)


@pytest.mark.parametrize("name", ["precision", "recall", "f1"])
def test_ambiguous_metric_requires_a_ranking_protocol(cupcf, ratings_file, name):
    line = f"compare --data {ratings_file} --method bias --method global-mean --metric {name}@10"
    for flags in ("", "--ranking catalogue --ranking test-items"):
        assert "two meanings" in cupcf.read_error(f"{line} {flags}")
    assert "two meanings" in cupcf.read_error(f"evaluate --data {ratings_file} --method pearson:k=1/2,tune={name}@10")
    assert set(cupcf.read_frame(f"{line} --ranking test-items").metric) == {f"{name}@10"}
    assert set(cupcf.read_frame(f"{line} --ranking catalogue").metric) == {f"catalogue_{name}@10"}


def test_ambiguous_metric_requires_a_ranking_protocol_on_a_saved_run(cupcf, ratings_file):
    protocols = "--ranking catalogue --ranking test-items"
    cupcf(f"evaluate --data {ratings_file} --method bias --method popular {protocols} --out run")
    assert "two meanings" in cupcf.read_error("compare run --metric recall@5")
    for ranking, metric in (("catalogue", "catalogue_recall@5"), ("test-items", "recall@5")):
        assert set(cupcf.read_frame(f"compare run --metric recall@5 --ranking {ranking}").metric) == {metric}


def test_only_fold_runs_that_fold_of_each_condition(cupcf, ratings_file):
    line = f"evaluate --data {ratings_file} --method bias --given 2 --given 5 --given all --ranking none"
    all_folds = cupcf.read_frame(line)
    one_fold = cupcf.read_frame(f"{line} --only-fold 2")
    assert one_fold.to_csv(index=False) == all_folds[all_folds.fold.isin([2, 7, 12])].to_csv(index=False)
    assert "at most 5" in cupcf.read_error(f"{line} --only-fold 6")


def test_config_options_survive_overrides_of_other_options_and_methods(cupcf, ratings_file):
    Path("c.yaml").write_text(f"data: {ratings_file}\nmethods: [pearson]\noptions: {{select: global}}")
    expected = cupcf.read_frame(f"compare --data {ratings_file} --method pearson:k=3,select=global").mae
    assert cupcf.read_frame("compare c.yaml --option k=3").mae.equals(expected)
    assert cupcf.read_frame("compare c.yaml --method bias").method.tolist() == ["bias"]
    assert "No method here" in cupcf.read_error("compare c.yaml --method bias --option select=raters")
