"""Exit code 1 means only that values differ. Bad input exits with 2, and an internal error with 3."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from support.samples import COMMAND


def run_with_closed_pipe(line):
    """Standard output and standard error both go to a pipe that is already closed."""
    read_end, write_end = os.pipe()
    os.close(read_end)
    with os.fdopen(write_end) as pipe:
        return subprocess.run([*COMMAND, *line.split()], stdout=pipe, stderr=pipe).returncode


def test_closed_pipe_changes_no_exit_code(ratings_file):
    assert run_with_closed_pipe(f"evaluate --data {ratings_file} --out run") == 0
    assert run_with_closed_pipe(f"compare --data {ratings_file} --against run") == 0
    assert run_with_closed_pipe(f"compare --data {ratings_file} --against run/metrics.csv --seed 1") == 1
    assert run_with_closed_pipe("evaluate --data absent.csv") == 2
    assert run_with_closed_pipe("evaluate --nonsense") == 2
    assert run_with_closed_pipe("--help") == 0


@pytest.mark.parametrize("error_type", [EOFError, RuntimeError])
def test_internal_error_exits_with_3(cupcf, ratings_file, monkeypatch, error_type):
    def fail(*_, **__):
        raise error_type

    monkeypatch.setattr("numpy.bincount", fail)
    assert "Traceback" in cupcf(f"evaluate --data {ratings_file}", code=3).stderr


def test_config_accepts_file_name_with_tilde(cupcf, ratings_file):
    Path("mine.yaml").write_text("data: ~ratings.csv")
    assert "neither a file" in cupcf.read_error("evaluate mine.yaml")
    Path(ratings_file).rename("~ratings.csv")
    cupcf("evaluate mine.yaml")


@pytest.mark.parametrize(
    "line",
    [
        "evaluate --folds 2 --folds 3",
        "evaluate --scale 1 5 --scale 0 5",
        "evaluate --covered --no-covered",
        "evaluate --format csv --format json",
        "predict --top 3 --user 1 --user 2",
        "predict --top 3 --data other.csv",
    ],
)
def test_flag_repeated_with_another_value_is_rejected(cupcf, ratings_file, line):
    assert "more than once" in cupcf.read_error(line, "--data", ratings_file)


def test_flag_repeated_with_same_value_is_accepted(cupcf, ratings_file):
    assert (
        cupcf(f"evaluate --data {ratings_file} --seed 7 --seed 7").stdout
        == cupcf(f"evaluate --data {ratings_file} --seed 7").stdout
    )


def test_similarity_matrix_keeps_row_ids_when_a_user_is_named_user(cupcf):
    Path("r.csv").write_text("user,item,rating\nuser,1,1\nuser,2,5\nann,1,2\nann,2,4\n")
    rows = json.loads(cupcf("similarity --data r.csv --method jaccard --matrix --format json").stdout)
    assert rows == [{"user": "ann", "ann": None, "user.1": 1}, {"user": "user", "ann": 1, "user.1": None}]
