"""Measure the time and peak memory of whole processes."""

import io
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pandas as pd

SCRIPT_DIRECTORY = Path(__file__).parent.absolute()
CUPCF_COMMAND = [sys.executable, "-m", "cupcf_cli"]
TIME_BUDGET_SECONDS = 20
MAXRSS_UNITS_PER_MEGABYTE = 1e6 if sys.platform == "darwin" else 1e3
# cupcf and the peers both run without these variables. The first two pin BLAS to slower code. The last would make a
# checkout compile its Python files at every start, which no installed package does.
UNSET_VARIABLES = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in UNSET_VARIABLES}
# A child inherits its parent's peak memory, so a small intermediate process launches and measures the command.
LAUNCHER_SOURCE = """import resource, subprocess, sys, time
start = time.perf_counter()
exit_code = subprocess.call(sys.argv[2:])
seconds = time.perf_counter() - start
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
open(sys.argv[1], "w").write(f"{seconds} {usage.ru_utime + usage.ru_stime} {usage.ru_maxrss}")
sys.exit(exit_code)"""


class Measurement(NamedTuple):
    """One run of a command. Measurements sort by wall time, and `peak_megabytes` is that of the largest process."""

    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    stdout: str

    def parse_last_number(self):
        """Return the number that ends the output of a benchmark script."""
        return float(self.stdout.split()[-1])

    def parse_metric_mean(self, metric):
        """Return the mean of `metric` in the output of `cupcf evaluate --format csv`."""
        metrics = pd.read_csv(io.StringIO(self.stdout))
        return metrics.value[metrics.metric == metric].mean()


def measure_once(command, directory, capture_stdout=True, **environment_variables):
    """Run `command` in `directory`, and exit if it fails."""
    usage_path = directory / "resource-usage"
    process = subprocess.run(
        [sys.executable, "-S", "-c", LAUNCHER_SOURCE, usage_path, *command],
        cwd=directory,
        env=ENVIRONMENT | environment_variables,
        stdout=subprocess.PIPE if capture_stdout else subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    if process.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{process.stderr}")
    seconds, cpu_seconds, max_rss = map(float, usage_path.read_text().split())
    return Measurement(seconds, cpu_seconds, max_rss / MAXRSS_UNITS_PER_MEGABYTE, process.stdout)


def measure_interleaved(commands, directory, max_run_count=5, **options):
    """Return the measurements of each command. No round starts after TIME_BUDGET_SECONDS per command in total.

    The commands alternate, so that a temporary load on the machine does not bias one of them.
    """
    rounds = []
    elapsed_seconds = 0
    while len(rounds) < max_run_count and elapsed_seconds < TIME_BUDGET_SECONDS * len(commands):
        measurements = [measure_once(command, directory, **options) for command in commands]
        elapsed_seconds += sum(measurement.seconds for measurement in measurements)
        rounds.append(measurements)
    return list(zip(*rounds, strict=True))


def measure_command(command, directory, **options):
    """Return the fastest run of `command`. The first run warms the caches."""
    [measurements] = measure_interleaved([command], directory, **options)
    return min(measurements)


def measure_cupcf(arguments, directory, **options):
    """Return the fastest run of cupcf with `arguments`, a string that is split at spaces."""
    return measure_command([*CUPCF_COMMAND, *arguments.split()], directory, **options)
