"""Invalid command lines, and the corrections that are suggested for them."""

import shlex
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("typed", "intended"),
    [
        ("evaluate --data small.csv --k 5", "evaluate --data small.csv --method cupcf:k=5"),
        ("evaluate pearson --data small.csv", "evaluate --method pearson --data small.csv"),
        ("evaluate small.csv", "evaluate --data small.csv"),
        (
            "evaluate pearson:k=5 small.csv --min-overlap=3",
            "evaluate --data small.csv --method pearson:k=5,min_overlap=3",
        ),
        ("compare cupcf bias --data small.csv", "compare --method cupcf --method bias --data small.csv"),
    ],
)
def test_suggested_command_gives_the_intended_results(cupcf, ratings_file, typed, intended):
    _, command, *arguments = shlex.split(cupcf.read_error(typed).partition("Try: ")[2])
    actual = cupcf.read_frame(command, *arguments).select_dtypes("number")
    expected = cupcf.read_frame(intended).select_dtypes("number")
    assert actual.size > 0
    assert actual.equals(expected)


def test_named_set_as_config_is_suggested_as_data(cupcf):
    assert cupcf.read_error("split ml-100k --out folds").endswith("Try: cupcf split --data ml-100k --out folds\n")


@pytest.mark.parametrize("line", ["evaluate mine.txt", "evaluate cupcf --folds 1", "evaluate --k", "split --k 5"])
def test_other_errors_get_no_suggested_command(cupcf, line):
    Path("mine.txt").write_text("folds: 1\n")
    assert "Try: " not in cupcf.read_error(line)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict --user 05 --top 3", "no user '05'"),
        ("predict --user 5 --item 99", "no item '99'"),
        ("predict --user 5", "Give one of"),
        ("predict --pairs absent.csv", "no file absent.csv"),
        ("predict --top 3 --method cos --method pip", "one method"),
        ("similarity --method bias", "no single similarity"),
        ("evaluate --folds 1000", "cannot fill 1000 folds"),
        ("evaluate --split time", "no timestamps"),
        ("evaluate --given 50", "Lower --given"),
        ("evaluate --like 7", "outside the scale"),
        ("evaluate --out small.csv", "not a writable directory"),
        ("evaluate cupfc", "Did you mean 'cupcf'?"),
        ("compare --reference bias", "not among the methods"),
        ("compare --tolerance 0.1", "need --against"),
    ],
)
def test_invalid_usage_reports_its_cause(cupcf, ratings_file, line, message):
    assert message in cupcf.read_error(line, "--data", ratings_file)
