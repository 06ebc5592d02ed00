"""Lines above the header of a file of expected values: a title is skipped, and a row of values is an error."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("row", ["bias,mae,0.1", "bias,mae,NA", "bias,mae,", "my bias,mae,0.1,a note"])
def test_row_of_values_above_the_header_is_rejected(cupcf, ratings_file, row):
    Path("expected.csv").write_text(f"{row}\nmethod,metric,value\nbias,coverage,1\n")
    error = cupcf.read_error(f"compare --data {ratings_file} --method bias --against expected.csv -q")
    assert "row of values above its header" in error


@pytest.mark.parametrize(
    "title", ["Smith et al., 2020", '"Smith, Table 3, 2020"', "# Smith,Table 3,2020", "Results,,", "2020"]
)
@pytest.mark.parametrize(("coverage", "exit_code"), [(1, 0), (0.5, 1)])
def test_title_above_the_header_is_skipped(cupcf, ratings_file, title, coverage, exit_code):
    Path("expected.csv").write_text(f"{title}\n\nmethod,metric,value\nbias,coverage,{coverage}\n")
    cupcf(f"compare --data {ratings_file} --method bias --against expected.csv", code=exit_code)
