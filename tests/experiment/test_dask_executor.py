"""Run on a real Dask scheduler and worker processes, on the loopback interface."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Client

from support.processes import SLOW_PLUGIN, read_directory, wait_until, write_compiled_plugin, write_slow_plugin
from support.samples import COMMAND, ROOT, generate_rows, to_csv_text


@pytest.fixture
def cluster():
    with ExitStack() as stack:

        def start_process(directory, *arguments):
            Path(directory).mkdir()  # A separate directory, without the ratings or the plug-in.
            command = [
                sys.executable,
                "-m",
                *arguments,
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ]
            process = subprocess.Popen(
                command, cwd=directory, env=os.environ | {"PAUSE": "0.3"}, stderr=subprocess.DEVNULL
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        start_process("scheduler", "distributed.cli.dask_scheduler", "--port", "0", "--scheduler-file", "address.json")
        address_path = Path("scheduler/address.json")
        wait_until(lambda: address_path.exists() and address_path.read_text().rstrip().endswith("}"))
        address = json.loads(address_path.read_text())["address"]

        def add_worker(name):
            return start_process(name, "distributed.cli.dask_worker", address, "--no-nanny", "--nthreads", "1")

        workers = [add_worker(name) for name in "ab"]
        with Client(address) as client:
            client.wait_for_workers(2, timeout=90)
        yield address, workers, add_worker


def test_cluster_results_equal_local_results_after_a_worker_is_killed(cupcf, ratings_file, cluster):
    address, workers, _ = cluster
    write_slow_plugin()
    Path("own_metrics.py").write_text((ROOT / "tests/contracts/restated_metrics.py").read_text())
    Path("other.csv").write_text(to_csv_text(generate_rows(20, 30, seed=9)))
    arguments = (
        f"evaluate --data {ratings_file} --data other.csv --plugin slow.py --method slow --method cupcf-plus "
        "--method pure-svd --ranking catalogue --negatives 5 --format csv "
        "--plugin own_metrics.py --method ease:penalty=1/100,tune=restated_miss_rate --by-profile --by-popularity "
        "--method ials:factors=2/3,epochs=auto,max_epochs=4,tune=restated_miss_rate --method mf:epochs=auto"
    )
    process = subprocess.Popen(
        [*COMMAND, *arguments.split(), "--scheduler", address], stdout=subprocess.PIPE, text=True
    )
    wait_until(lambda: Path("a/calls").exists() and Path("b/calls").exists())
    workers[0].kill()
    assert process.poll() is None
    remote_output = process.communicate(timeout=120)[0]
    assert not Path("calls").exists()
    assert remote_output == cupcf(arguments).stdout

    arguments = f"evaluate --data {ratings_file} --test-users 6 --method pearson:k=2/8,tune=mae --format csv"
    assert cupcf(arguments, "--scheduler", address).stdout == cupcf(arguments).stdout
    arguments = f"predict --data {ratings_file} --top 3 --format csv"
    assert cupcf(arguments, "--scheduler", address).stdout == cupcf(arguments).stdout
    Path("slow.py").write_text(SLOW_PLUGIN.replace("return pearson(p)", "return 1 / 0"))
    assert "'slow' in slow.py raised" in cupcf.read_error(
        f"evaluate --data {ratings_file} --plugin slow.py --method slow --scheduler {address}"
    )


def test_cluster_run_continues_after_every_worker_is_replaced(cupcf, ratings_file, cluster):
    address, workers, add_worker = cluster
    write_slow_plugin()
    arguments = f"evaluate --data {ratings_file} {write_compiled_plugin()} --plugin slow.py --method slow"
    arguments += " --folds 12 --format csv"
    process = subprocess.Popen(
        [*COMMAND, *arguments.split(), "--scheduler", address], stdout=subprocess.PIPE, text=True
    )
    wait_until(lambda: list(Path().glob("[ab]/calls")))
    for worker in workers:
        worker.kill()
    add_worker("c")
    assert process.communicate(timeout=120)[0] == cupcf(arguments).stdout
    assert Path("c/calls").exists()


FATAL_PLUGIN = """
import contextlib, os
from cupcf_cli.similarity import measure, pearson

@measure("fatal")
def fatal(p):
    with contextlib.suppress(FileNotFoundError):
        os.remove("../lose-a-worker")  # Only the workers have this path, and only one of them can remove it.
        os._exit(1)
    return pearson(p)
"""


def test_tuning_and_audit_on_a_cluster_equal_local_results_after_worker_loss(cupcf, ratings_file, cluster):
    address, workers, add_worker = cluster
    workers.append(add_worker("c"))
    Path("fatal.py").write_text(FATAL_PLUGIN)
    Path("paper.csv").write_text("method,fold,metric,value\nfatal,,mae,1.2\n")
    common_flags = f"--data {ratings_file} --plugin fatal.py --folds 2 --format csv"
    commands = {
        "trials.csv": f"compare {common_flags} --method fatal --method ease --ranking catalogue "
        "--trials 4 --seed 1 --seed 2",
        "tables.md": f"audit {common_flags} --against paper.csv --vary k=3/10",
    }
    for lost_count, (name, arguments) in enumerate(commands.items(), 1):
        local_output = cupcf(arguments, "--out", f"local-{lost_count}").stdout
        Path("lose-a-worker").touch()
        assert cupcf(arguments, "--out", f"remote-{lost_count}", "--scheduler", address).stdout == local_output
        assert sum(worker.poll() is not None for worker in workers) == lost_count
        assert name in read_directory(f"local-{lost_count}")
        assert read_directory(f"remote-{lost_count}") == read_directory(f"local-{lost_count}")


def test_unreachable_scheduler_is_reported(cupcf, ratings_file):
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))  # The port is reserved, and nothing listens on it.
        assert "Cannot reach" in cupcf.read_error(
            f"evaluate --data {ratings_file} --scheduler tcp://127.0.0.1:{reserved_socket.getsockname()[1]}"
        )
