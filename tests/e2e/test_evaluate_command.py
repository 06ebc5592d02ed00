"""`cupcf evaluate` and `cupcf methods`."""

import json
from pathlib import Path

import pytest

from cupcf_cli.experiment import partitioning
from cupcf_cli.models import model_cache


def test_evaluate_csv_has_a_row_for_each_fold_and_metric(cupcf, ratings_file):
    lines = cupcf(f"evaluate --data {ratings_file} --method cupcf:k=5,select=raters --format csv").stdout.splitlines()
    assert lines[0] == "method,fold,metric,threshold,top_n,value"
    assert lines[1].startswith('"cupcf:k=5,select=raters",1,mae,,,')
    assert lines[5].startswith('"cupcf:k=5,select=raters",1,accuracy,3,5,')
    assert len(lines) == 1 + 5 * (4 + 2 * 5 * 4)
    assert sorted(path.name for path in Path().iterdir() if path.name != "cache") == [ratings_file]


def test_evaluate_table_shows_folds_then_mean_and_deviation(cupcf, ratings_file):
    errors = cupcf.read_frame(f"evaluate --data {ratings_file}").query("metric == 'mae'").value
    rows = [line.split()[1:3] for line in cupcf(f"evaluate --data {ratings_file}").stdout.splitlines()[3:10]]
    expected = zip([*"12345", "Mean", "SD"], [*errors, errors.mean(), errors.std()], strict=True)
    assert rows == [[fold, f"{value:.4f}"] for fold, value in expected]


@pytest.mark.parametrize(
    "line", ["evaluate --method cupcf --method cupcf-plus --ranking catalogue", "similarity", "predict --top 3"]
)
def test_output_is_independent_of_jobs_and_work_item_size(cupcf, ratings_file, monkeypatch, line):
    single_threaded = cupcf(f"{line} --data {ratings_file} --format csv --jobs 1").stdout
    monkeypatch.setattr(partitioning, "WORK_ITEM_COST", 5000)
    monkeypatch.setattr(partitioning, "MAX_OUTPUT_ROWS", 20)
    monkeypatch.setattr(model_cache, "BLOCK_CELLS", 200)
    assert cupcf(f"{line} --data {ratings_file} --format csv --jobs 3").stdout == single_threaded


def test_another_seed_gives_other_folds(cupcf, ratings_file):
    assert (
        cupcf.read_frame(f"evaluate --data {ratings_file} --seed 1").value[0]
        != cupcf.read_frame(f"evaluate --data {ratings_file}").value[0]
    )


def test_undefined_values_are_null_in_json_and_empty_in_csv(cupcf, ratings_file):
    line = f"evaluate --data {ratings_file} --scale 1 9 --like 9 --format"
    records = json.loads(cupcf(line, "json").stdout, parse_constant=pytest.fail)
    assert {record["value"] for record in records if record["metric"] == "recall"} == {None}
    assert "cupcf,1,recall,9,5,\n" in cupcf(line, "csv").stdout


def test_methods_lists_options_and_formulas(cupcf):
    assert "threshold=75" in cupcf.read_frame("methods").set_index("method").options["relativeness"]
    assert "min(c, 50)/50" in cupcf("methods cf-hw").stdout
    assert "shrinkage" in cupcf("methods").stdout
