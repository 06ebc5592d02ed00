"""Folds and predictions are exported to other tools, and those tools' outputs are evaluated."""

from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
import surprise

from cupcf_cli.data.readers import output_file
from support.samples import generate_rows, to_dataframe

ID_DTYPES = {"user": str, "item": str}


def test_surprise_on_exported_folds_matches_slope_one(cupcf, ratings_file):
    cupcf(f"split --data {ratings_file} --out folds")
    rows = []
    for fold in range(1, 6):
        train, test = (pd.read_csv(f"folds/{fold}/{name}.csv", dtype=ID_DTYPES) for name in ("train", "test"))
        model = surprise.SlopeOne().fit(surprise.Dataset.load_from_df(train, surprise.Reader()).build_full_trainset())
        rows += [(fold, user, item, model.predict(user, item).est) for user, item, _ in test.to_numpy()]
    pd.DataFrame(rows, columns=["fold", "user", "item", "prediction"]).to_csv("external.csv", index=False)
    table = cupcf.read_frame(f"compare --data {ratings_file} --method slope-one --method file:path=external.csv")
    assert table.mae[0] == pytest.approx(table.mae[1], abs=1e-9)
    assert table.p_value.dropna().tolist() == [1]


def test_exported_folds_reproduce_the_metrics(cupcf, ratings_file):
    split = f"--data {ratings_file} --given 2 --given all --train-share 0.5 --train-share 1 --folds 2 --seed 3"
    assert len(cupcf.read_frame(f"split {split} --out folds")) == 6
    expected = cupcf.read_frame(f"evaluate {split}").query("fold == 4 and train_share == 0.5").value.tolist()
    files = "--data folds/share-0.5/4/train.csv --test folds/share-0.5/4/test.csv --seed 3"
    assert cupcf.read_frame(f"evaluate {files}").value.tolist() == pytest.approx(expected)
    assert Path("folds/share-0.5/4/test.csv").read_text() == Path("folds/share-1/4/test.csv").read_text()


def test_exported_folds_with_times_reproduce_a_time_aware_method(cupcf):
    frame = to_dataframe(generate_rows(30, 20, seed=2))
    frame.assign(timestamp=10**9 + 60 * frame.index).to_csv("timed.csv", index=False)
    cupcf("split --data timed.csv --with-times --out folds")
    expected, exported = (
        cupcf.read_frame(f"evaluate --method bayes-mf --ranking none {data}").value.tolist()
        for data in ("--data timed.csv --only-fold 1", "--data folds/1/train.csv --test folds/1/test.csv")
    )
    assert exported == pytest.approx(expected, rel=1e-9)
    Path("plain.csv").write_text(frame.to_csv(index=False))
    assert "no timestamps" in cupcf.read_error("split --data plain.csv --with-times --out other")


def test_split_replaces_only_its_own_files(cupcf, ratings_file):
    cupcf(f"split --data {ratings_file} --out folds")
    Path("folds/5/notes.txt").write_text("mine")
    cupcf(f"split --data {ratings_file} --out folds --folds 3")
    assert sorted(map(str, Path("folds").glob("[45]/*"))) == ["folds/5/notes.txt"]
    assert not Path("folds/4").exists()
    assert "is an input" in cupcf.read_error("split --data folds/1/train.csv --out folds")
    Path("folds/5/test.csv").write_text("mine")
    assert "not written by an earlier run" in cupcf.read_error(f"split --data {ratings_file} --out folds -q")


def test_exported_predictions_reproduce_the_metrics(cupcf, ratings_file):
    arguments = f"--data {ratings_file} --train-share 0.5 --train-share 1"
    expected = cupcf.read_frame(f"evaluate {arguments} --method nhsm --method bias --predictions p.csv")
    assert Path("p.csv").read_text().startswith("method,fold,user,item,prediction,train_share\nnhsm,1,")
    assert "method=nhsm" in cupcf.read_error(f"evaluate {arguments} --method file:path=p.csv -q")
    actual = cupcf.read_frame(f"evaluate {arguments} --method file:path=p.csv,method=nhsm").query(
        "metric != 'coverage'"
    )
    assert actual.value.tolist() == expected.query("method == 'nhsm' and metric != 'coverage'").value.tolist()
    assert "is an input" in cupcf.read_error(f"evaluate {arguments} --predictions {ratings_file}")


def test_predictions_file_is_read_once_for_all_seeds(cupcf, ratings_file, monkeypatch):
    arguments = f"evaluate --data {ratings_file} --seed 1 --seed 2"
    cupcf(f"{arguments} --method bias --predictions p.csv")
    read = Mock(wraps=output_file.read_output_file)
    monkeypatch.setattr(output_file, "read_output_file", read)
    cupcf(f"{arguments} --method file:path=p.csv")
    assert read.call_count == 1


def test_invalid_predictions_are_counted_by_cause(cupcf, ratings_file):
    cupcf(f"evaluate --data {ratings_file} --predictions p.csv")
    rows = pd.read_csv("p.csv", dtype=ID_DTYPES)
    line = f"compare --data {ratings_file} --method file:path=p.csv -q"
    pd.concat([rows[3:], rows[3:5], rows[-1:].assign(fold=1), rows[:1].assign(user="x")]).to_csv("p.csv", index=False)
    message = cupcf.read_error(line)
    for cause in (
        "3 test pairs missing",
        "2 pairs repeated",
        "1 pair not in the test set",
        "1 pair with an unknown id",
    ):
        assert cause in message
    rows.assign(fold=rows.fold - 1).to_csv("p.csv", index=False)
    assert "other folds than 1 to 5" in cupcf.read_error(line)
    rows.to_csv("p.csv", index=False)
    assert "test folds alone" in cupcf.read_error(
        line.replace("file:path=p.csv", "blend:of=bias+file(path=p.csv),weights=learned")
    )
    assert "test folds alone" in cupcf.read_error(f"predict --data {ratings_file} --method file:path=p.csv --top 1 -q")


@pytest.mark.parametrize("column", ["rank", "score"])
def test_external_lists_reproduce_the_metrics_and_reject_training_items(cupcf, ratings_file, column):
    cupcf(f"split --data {ratings_file} --folds 2 --out folds")
    lists = pd.concat(
        cupcf.read_frame(f"predict --data folds/{fold}/train.csv --method ease:positive=none --top 5").assign(fold=fold)
        for fold in (1, 2)
    )[["fold", "user", "item", column]]
    lists.sample(frac=1, random_state=0).to_csv("l.csv", index=False)
    line = f"evaluate --data {ratings_file} --folds 2 -q --method file:path=l.csv"
    both = cupcf.read_frame(f"{line} --method ease:positive=none")
    assert set(both.top_n) == {5}
    assert (
        both[both.method == "ease:positive=none"].value.tolist()
        == both[both.method != "ease:positive=none"].value.tolist()
    )
    assert "--top-n 5" in cupcf.read_error(f"{line} --top-n 10")
    seen = pd.read_csv("folds/1/train.csv")[:2].assign(fold=1, **{column: 0.5})
    pd.concat([lists[5:], seen[lists.columns].query("user != 1")]).to_csv("l.csv", index=False)
    assert "1 tested user missing; 2 pairs with an item that the user has in training" in cupcf.read_error(line)


@pytest.mark.parametrize("method", ["pearson:k=1", "cupcf:k=1"])
def test_exported_lists_with_backfill_reproduce_the_metrics(cupcf, ratings_file, method):
    cupcf(f"split --data {ratings_file} --folds 2 --out folds")
    Path("l.csv").write_text(cupcf(f"predict --data folds/1/train.csv --method {method} --top 5 --format csv").stdout)
    lists = pd.read_csv("l.csv", dtype=str)
    assert 0 < lists.score.isna().sum() < len(lists)
    lists.drop(columns="rank").to_csv("scores.csv", index=False)
    line = "evaluate --data folds/1/train.csv --test folds/1/test.csv --ranking catalogue --top-n 5 -q --method"
    row_filter = "top_n == 5 and metric != 'filler'"  # External lists get no backfill.
    expected = cupcf.read_frame(f"{line} {method}").query(row_filter).value.tolist()
    for name in ("l.csv", "scores.csv"):
        assert cupcf.read_frame(f"{line} file:path={name}").query(row_filter).value.tolist() == expected
    lists[["user", "item"]].assign(score="").to_csv("scores.csv", index=False)
    assert "the score is missing" in cupcf.read_error(f"{line} file:path=scores.csv")
