"""One interrupt ends a run whose plug-in never returns."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import CancelledError
from pathlib import Path

import pytest

from cupcf_cli.parallel.thread_pool import DaemonThreadPool
from support.samples import COMMAND

HANGING_PLUGIN = """
import pathlib, time
import cupcf_cli as cf

@cf.method("hanging")
class Hanging:
    def __init__(self, train):
        pathlib.Path("started").touch()
        time.sleep(600)

    def predict(self, users, items): ...

@cf.measure("spinning")
def spinning(p):
    pathlib.Path("started").touch()
    while True:
        pass
"""


def interrupt_once(command):
    Path("hanging.py").write_text(HANGING_PLUGIN)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            deadline = time.monotonic() + 120
            while not Path("started").exists():
                assert process.poll() is None, process.stderr.read()
                assert time.monotonic() < deadline
                time.sleep(0.02)
            process.send_signal(signal.SIGINT)
            stdout, stderr = process.communicate(timeout=60)
        finally:
            process.kill()
    return process.returncode, stdout, stderr.strip()


@pytest.mark.parametrize(
    "arguments",
    [
        "evaluate --method hanging --jobs 2",
        "evaluate --method spinning --trials 2 --jobs 1",
        "predict --method spinning --top 1 --jobs 2",
        "audit --method hanging --against table.csv",
    ],
)
def test_command_exits_with_130_after_one_interrupt(ratings_file, arguments):
    Path("table.csv").write_text("method,fold,metric,value\nhanging,,mae,1.2\n")
    exit_code, _, stderr = interrupt_once(
        [*COMMAND, *arguments.split(), "--data", ratings_file, "--plugin=hanging.py", "-q"]
    )
    assert (exit_code, stderr) == (130, "Interrupted.")


def test_api_raises_keyboard_interrupt_and_the_interpreter_can_exit(ratings_file):
    script = f"""
import signal
import cupcf_cli as cf
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
try:
    cf.evaluate(data={ratings_file!r}, methods="hanging", plugins="hanging.py")
except KeyboardInterrupt:
    print(cf.evaluate(data={ratings_file!r}, methods="global-mean", ranking="none").compare().method[0])
"""
    assert interrupt_once([sys.executable, "-c", script]) == (0, "global-mean\n", "")


def test_thread_pool_shutdown_releases_waiters_of_running_and_queued_calls():
    started = threading.Event()
    release = threading.Event()
    pool = DaemonThreadPool(1, initializer=lambda: None)
    futures = [pool.submit(lambda: (started.set(), release.wait())) for _ in range(2)]
    started.wait()
    pool.shutdown(wait=False, cancel_futures=True)
    for future in futures:
        with pytest.raises(CancelledError):
            future.result(timeout=0)
    release.set()
    pool.shutdown()
