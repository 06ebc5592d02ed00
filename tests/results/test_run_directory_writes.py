"""A run directory never loses earlier results or a user's files, even if another program has locked one."""

import errno
from pathlib import Path

import pytest

from support.processes import read_directory
from support.samples import generate_rows, to_csv_text


def test_two_configs_of_one_name_do_not_share_a_directory(cupcf):
    for seed, directory in enumerate("ab"):
        Path(directory).mkdir()
        Path(directory, "r.csv").write_text(to_csv_text(generate_rows(10, 10, seed)))
        Path(directory, "config.yaml").write_text("data: r.csv")
    cupcf("evaluate a/config.yaml")
    Path("a/config.yaml").write_text("data: r.csv\nfolds: 3")
    cupcf("evaluate a/config.yaml")
    before = Path("results/config/metrics.csv").read_text()
    assert "another config" in cupcf.read_error("evaluate b/config.yaml")
    assert Path("results/config/metrics.csv").read_text() == before


@pytest.mark.parametrize("name", ["errors.csv", "test-items-t4.csv", "test-items.png"])
def test_file_conflict_is_reported_before_evaluating(cupcf, ratings_file, name):
    Path("out").mkdir()
    Path("out", name).touch()
    assert cupcf.read_error(f"evaluate --data {ratings_file} --out out").startswith(
        f"Error: out/{name} was not written"
    )


def test_user_files_in_paper_directory_are_kept(cupcf, ratings_file):
    Path("run/paper").mkdir(parents=True)
    Path("run/paper/main.tex").write_text("mine")
    cupcf(f"evaluate --data {ratings_file} --out run")
    assert Path("run/paper/main.tex").read_text() == "mine"
    Path("run/paper/lists.tex").write_text("mine")
    assert "not written by an earlier run" in cupcf.read_error(f"evaluate --data {ratings_file} --out run")


@pytest.fixture
def locked_paths(monkeypatch):
    """The files that are open elsewhere. As on Windows, they can be read, but not moved, replaced or removed."""
    paths = set()

    def wrap_with_lock(call):
        def call_unless_locked(*arguments, **options):
            if paths & set(map(str, arguments)):
                raise PermissionError(errno.EACCES, "Access is denied", str(arguments[0]))
            return call(*arguments, **options)

        return call_unless_locked

    for name in ("rename", "replace", "unlink"):
        monkeypatch.setattr(Path, name, wrap_with_lock(getattr(Path, name)))
    return paths


@pytest.mark.parametrize("name", ["metrics.csv", "test-items-t4.csv"], ids=["replaced", "stale"])
def test_locked_file_keeps_earlier_run_and_new_run(cupcf, ratings_file, locked_paths, name):
    line = f"evaluate --data {ratings_file} --like 2 --out"
    cupcf(f"{line} expected")
    cupcf(f"evaluate --data {ratings_file} --out run")
    earlier = read_directory("run")
    output = cupcf("compare run").stdout
    locked_paths.add(f"run/{name}")
    message = cupcf.read_error(f"{line} run")
    assert all(fragment in message for fragment in (f"run/{name}:", "Close it", "are in run/results-2."))
    assert read_directory("run") == earlier | {
        f"results-2/{name}": content for name, content in read_directory("expected").items()
    }
    assert cupcf("compare run").stdout == output
    assert cupcf("compare run/results-2").stdout == cupcf("compare expected").stdout


def test_file_locked_after_commit_is_replaced_once_released(cupcf, ratings_file, locked_paths, monkeypatch):
    line = f"evaluate --data {ratings_file} --like 2 --out"
    cupcf(f"{line} expected")
    cupcf(f"evaluate --data {ratings_file} --out run")
    rename = Path.rename

    def open_on_commit(source, target):
        locked_paths.update(["run/metrics.csv"] if source.is_dir() else [])
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", open_on_commit)
    for command in (f"{line} run", "compare run"):
        assert "metrics.csv: Access is denied" in cupcf.read_error(command)
    locked_paths.clear()
    cupcf("compare run")
    assert read_directory("run") == read_directory("expected")


@pytest.mark.parametrize("names", [["p"], ["l"], ["p", "l"]])
def test_locked_export_does_not_prevent_other_files(cupcf, ratings_file, locked_paths, names):
    line = f"evaluate --data {ratings_file} --ranking catalogue"
    line += " --out {0}/run --predictions {0}/p.csv --lists {0}/l.csv"
    cupcf(line.format("expected"))
    expected = read_directory("expected")
    Path("new").mkdir()
    for name in names:
        Path(f"new/{name}.csv").write_text("earlier")
        locked_paths.add(f"new/{name}.csv")
        expected |= {f"{name}-2.csv": expected[f"{name}.csv"], f"{name}.csv": b"earlier"}
    message = cupcf.read_error(line.format("new"))
    assert all(f"replace new/{name}.csv:" in message and f"is new/{name}-2.csv." in message for name in names)
    assert read_directory("new") == expected
    assert not list(Path("new").glob(".*"))
