"""Plug-ins and helpers for tests that start, interrupt or resume a process."""

import time
from pathlib import Path

COMPILED_PLUGIN = """
import numba
from cupcf_cli.similarity import measure, pure

@pure
@numba.njit(cache=True)
def distance(a, b, power):
    return ((a - b) * (a - b)) ** (power / 2)

@measure("compiled")
def compiled(p):
    from helpers.settings import POWER
    return 1 / (1 + p.sum(lambda r: distance(r.a, r.b, POWER)) / p.count)
"""


def write_compiled_plugin(power=2):
    """Write a plug-in that uses numba's cache and a sibling package, and return its flags. Power 2 gives `msd`."""
    Path("lab/helpers").mkdir(parents=True, exist_ok=True)
    Path("lab/compiled.py").write_text(COMPILED_PLUGIN)
    Path("lab/helpers/settings.py").write_text(f"POWER = {power}")
    return "--plugin lab/compiled.py --method compiled"


SLOW_PLUGIN = """
import os, time
import helper
from cupcf_cli.similarity import measure, pearson

@measure("slow")
def slow(p):
    with open("calls", "a") as calls:
        calls.write("x")
    time.sleep(float(os.environ.get("PAUSE", 0)))
    return pearson(p) * helper.FACTOR
"""


def write_slow_plugin(text=SLOW_PLUGIN, factor=1):
    """Write a plug-in that logs each call to the file `calls`, and sleeps for PAUSE seconds."""
    Path("slow.py").write_text(text)
    Path("helper.py").write_text(f"FACTOR = {factor}")


def read_directory(directory):
    """Read every visible file under `directory`, by relative path."""
    return {
        str(path.relative_to(directory)): path.read_bytes()
        for path in Path(directory).rglob("[!.]*")
        if path.is_file() and ".cupcf" not in str(path)
    }


def wait_until(condition, timeout=90):
    """Poll `condition` until it is true, and fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
