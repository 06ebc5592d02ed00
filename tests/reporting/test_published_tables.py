"""A run with published values leads with the paper's tables, and reports any that it cannot show."""

from pathlib import Path

import pytest

import cupcf_cli as cf


def test_published_tables_fit_one_screen(cupcf, movielens):
    output = cupcf("evaluate cupcf --out run").stdout
    lines = output.splitlines()
    assert len(lines) <= 45
    assert max(map(len, lines)) <= 100
    assert [line[:7] for line in lines if "seed 42" in line] == ["Table 6", "Table 7", "MAE: ml"]
    assert "cupcf MAE 0.7361 0.7314 +0.0047 reproduced" in " ".join(output.split())
    assert "precision@5 0.7950 0.7565 +0.0385 differs" in " ".join(output.split())
    assert "inference" in output
    assert cf.load_run("run").run.published_tables.count("Table 7") == 15


@pytest.fixture
def command(ratings_file):
    Path("paper.csv").write_text("method,metric,value,table\ncupcf,mae,0.5,Table 2\n")
    return f"evaluate --data {ratings_file} --published paper.csv --ranking none"


def test_single_folds_need_every_fold_and_other_methods_still_show(cupcf, command):
    assert "Errors" not in cupcf(command).stdout
    assert "\ncupcf   1 " in cupcf(command, "--every-fold").stdout
    both = cupcf(command, "--method", "cupcf", "--method", "bias").stdout
    assert "\nbias    Mean" in both
    assert "\nbias    1 " not in both


@pytest.mark.parametrize("flags", ["--method cupcf:k=5/300", "--option k=5/300", "--method cupcf:k=300"])
def test_published_label_matches_its_point_of_a_sweep(cupcf, command, flags):
    rows = [line for line in cupcf(f"{command} {flags}").stdout.splitlines() if line.endswith("differs")]
    assert [row.split()[0] for row in rows] == ["cupcf:k=300"]


@pytest.mark.parametrize("method", ["cupcf:k=5/10", "cupcf:k=5/300,tune=mae", "cupcf:k=5/300,select=raters"])
def test_unmatched_published_label_gets_a_note(cupcf, command, method):
    result = cupcf(command, "--method", method)
    assert "Table 2" not in result.stdout
    assert "values of 'cupcf' are not shown: the run's labels are 'cupcf:k=5" in result.stderr
