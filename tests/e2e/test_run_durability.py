"""Failures, interrupts and concurrent runs lose no results."""

import errno
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from support.processes import SLOW_PLUGIN, read_directory, wait_until, write_slow_plugin
from support.samples import COMMAND, ROOT, generate_rows, to_csv_text


@pytest.fixture
def previous_files(cupcf, ratings_file):
    """The files of a previous run directory, which also has a user's file."""
    cupcf(f"evaluate --data {ratings_file} --out run")
    Path("run/notes.csv").write_text("mine")
    return read_directory("run")


def test_repeated_run_writes_identical_files(cupcf, ratings_file, previous_files):
    cupcf(f"evaluate --data {Path(ratings_file).absolute()} --out run --jobs 1")
    assert read_directory("run") == previous_files


def test_rerun_removes_stale_tables_and_keeps_user_files(cupcf, ratings_file, previous_files):
    cupcf(f"evaluate --data {ratings_file} --like 2 --out run")
    assert read_directory("run").keys() ^ previous_files.keys() == {
        name for like in (2, 3, 4) for name in (f"test-items-t{like}.csv", f"paper/test-items-t{like}.tex")
    }


@pytest.mark.parametrize("name", ["metrics.csv", "run.json", "errors.csv"])
def test_run_does_not_overwrite_a_user_file(cupcf, ratings_file, name):
    Path("out").mkdir()
    Path("out", name).write_text('{"files": ["metrics.csv"]}')
    assert "not written by an earlier run" in cupcf.read_error(f"evaluate --data {ratings_file} --out out")
    assert list(read_directory("out")) == [name]


def test_run_does_not_overwrite_an_input(cupcf, ratings_file, previous_files):
    shutil.copy(ratings_file, "run/errors.csv")
    assert "is an input" in cupcf.read_error("evaluate --data run/errors.csv --out run")


def test_manifest_cannot_delete_files_outside_the_run_directory(cupcf, ratings_file, previous_files):
    Path("run/run.json").write_text(
        previous_files["run.json"].decode().replace('"files": [', '"files": ["../small.csv",')
    )
    cupcf(f"evaluate --data {ratings_file} --out run")
    assert Path(ratings_file).exists()


def test_failed_run_or_full_disk_keeps_the_previous_results(cupcf, ratings_file, previous_files, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    cupcf.read_error(f"evaluate --data {ratings_file} --folds 999 --out run")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    assert "No space left" in cupcf.read_error(f"evaluate --data {ratings_file} --seed 1 --out run")
    assert read_directory("run") == previous_files


def test_next_reader_completes_an_interrupted_commit(cupcf, ratings_file, previous_files, monkeypatch):
    cupcf(f"evaluate --data {ratings_file} --like 2 --out expected")
    original_replace = Path.replace
    moved_paths = []

    def interrupt_second_move(source, target):
        if target.parent.name == "run":
            if moved_paths:
                raise KeyboardInterrupt
            moved_paths.append(source)
        return original_replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", interrupt_second_move)
        cupcf(f"evaluate --data {ratings_file} --like 2 --out run", code=130)
    cupcf("compare run")
    assert read_directory("run") == read_directory("expected") | {"notes.csv": b"mine"}


def test_concurrent_runs_leave_one_complete_run(cupcf, ratings_file):
    command_lines = [f"evaluate --data {ratings_file} --like {like} -q --out" for like in (2, 3, 4)]
    processes = [
        subprocess.Popen([*COMMAND, *command_line.split(), "run"], stdout=subprocess.DEVNULL)
        for command_line in command_lines
    ]
    for index, command_line in enumerate(command_lines):
        cupcf(command_line, index)
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert read_directory("run") in [read_directory(str(index)) for index in range(3)]


@pytest.mark.parametrize(("stop_signal", "exit_code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_resumed_run_writes_identical_files(cupcf, ratings_file, previous_files, stop_signal, exit_code):
    write_slow_plugin()
    command_line = (
        f"evaluate --data {ratings_file} --plugin slow.py --method slow --method cupcf-plus --folds 8 --jobs 1 --out"
    )
    process = subprocess.Popen(
        [*COMMAND, *command_line.split(), "run"], env=os.environ | {"PAUSE": "0.3"}, stderr=subprocess.PIPE
    )
    wait_until(lambda: len(list(Path("cache").glob("unfinished/*/*.npz"))) > 10)
    process.send_signal(stop_signal)
    assert b"Traceback" not in process.communicate()[1]
    assert (process.returncode, read_directory("run")) == (exit_code, previous_files)

    assert "had other config" in cupcf(f"evaluate --data {ratings_file} --plugin slow.py --resume").stderr
    for edit in ({"text": SLOW_PLUGIN + "# edited"}, {"factor": -1}):
        write_slow_plugin(**edit)
        assert "had other code" in cupcf(f"{command_line} edited --resume").stderr
    write_slow_plugin()
    call_counts = []
    for arguments in ("resumed --resume", "unbroken"):
        Path("calls").write_text("")
        cupcf(f"{command_line} {arguments}")
        call_counts.append(len(Path("calls").read_text()))
    assert call_counts[0] < call_counts[1]
    assert read_directory("resumed") == read_directory("unbroken")
    assert list(Path("cache").glob("unfinished/*")) == []


def test_closed_pipe_exits_without_an_error():
    Path("many.csv").write_text(to_csv_text(generate_rows(400, 10, seed=1)))
    command_line = "similarity --data many.csv --top 399 --format csv --quiet"
    process = subprocess.Popen([*COMMAND, *command_line.split()], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert process.stdout.readline().startswith(b"user,")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_evaluate_runs_without_a_writable_cache_directory(ratings_file):
    """Files occupy the paths of the cache directories, which blocks even the superuser."""
    shutil.copytree(ROOT / "cupcf_cli", "cupcf_cli", ignore=shutil.ignore_patterns("__pycache__"))
    for blocking_file in [
        *(path.with_name("__pycache__") for path in Path("cupcf_cli").glob("**/__init__.py")),
        Path("home"),
    ]:
        blocking_file.touch()
    env = {"HOME": str(Path("home").absolute()), "PATH": os.environ["PATH"]}
    result = subprocess.run(
        [*COMMAND, "evaluate", "--data", ratings_file, "--out", "run"], env=env, capture_output=True, text=True
    )
    assert (result.returncode, "Mean" in result.stdout) == (0, True)
    assert result.stderr.count("Set NUMBA_CACHE_DIR") == 1
    assert "Warning" not in result.stderr
